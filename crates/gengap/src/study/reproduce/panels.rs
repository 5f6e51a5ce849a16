//! The kinds of panel that the papers' figures are made of.

use gengap_core::stats::ends;
use gengap_core::study::reproduction::{Dimension, Panel, Trace};
use indexmap::IndexSet;

use super::runs::{Along, Cell, Reading, Run, curves, sampled};

pub const WIDTH: Dimension = log("width");
pub const RATE: Dimension = linear("dropout rate p");

/// What a panel has on its y axis.
pub type Quantity = (Dimension, Reading);

pub const fn linear(label: &'static str) -> Dimension {
    Dimension { label, is_log: false }
}

pub const fn log(label: &'static str) -> Dimension {
    Dimension { label, is_log: true }
}

pub fn trace<'a>(name: &str, style: usize, cells: impl IntoIterator<Item = &'a Cell>) -> Trace {
    let point = |cell: &Cell| {
        let [low, high] = ends(cell.by_seed.values().copied());
        (cell.x, [low, cell.mean(), high])
    };
    Trace {
        name: name.to_owned(),
        style: Some(style),
        points: cells.into_iter().map(point).collect(),
    }
}

/// A grey line that shows a formula of x, wherever `panel` has its first trace.
pub fn with_guide(mut panel: Panel, name: &str, formula: fn(f64) -> f64) -> Panel {
    let known = panel.traces.first().into_iter().flat_map(|trace| &trace.points);
    let points = known.map(|&(x, _)| (x, [formula(x); 3])).collect();
    panel.traces.push(Trace { name: name.to_owned(), style: None, points });
    panel
}

pub fn data_sets<'a>(runs: impl Iterator<Item = &'a Run>) -> IndexSet<&'a str> {
    runs.map(|run| run.data.as_str()).collect()
}

/// A number for a dropout rate that is the same in every panel.
pub fn style_of_rate(runs: &[Run], rate: f64) -> usize {
    let lower = runs.iter().filter(|run| run.dropout < rate);
    lower.map(|run| run.dropout.to_bits()).collect::<IndexSet<_>>().len()
}

/// A quantity by width on one data set, with a trace for each dropout rate.
pub fn by_width(runs: &[Run], data: &str, (y, read): Quantity) -> Panel {
    let curves = curves(sampled(runs).filter(|run| run.data == data), Along::Width, read);
    let traces = curves.iter().map(|c| trace(&c.name, style_of_rate(runs, c.held), &c.cells));
    Panel { title: data.to_owned(), x: WIDTH, y, traces: traces.collect() }
}

/// Several quantities of the same runs, with a trace for each. Measures get their status.
pub fn together(
    title: &str,
    runs: &[&Run],
    along: Along,
    y: Dimension,
    readings: &[(&str, Reading)],
) -> Panel {
    let traces = readings.iter().enumerate().filter_map(|(style, &(name, read))| {
        let entries = runs.iter().filter_map(|run| run.record.measures.get(name)?.measurement());
        let statuses: IndexSet<String> = entries.map(|found| found.status.to_string()).collect();
        let name = match Vec::from_iter(statuses).join(" or ") {
            statuses if statuses.is_empty() => name.to_owned(),
            statuses => format!("{name} ({statuses})"),
        };
        Some(trace(&name, style, &curves(runs.iter().copied(), along, read).first()?.cells))
    });
    let x = if along == Along::Width { WIDTH } else { RATE };
    Panel { title: title.to_owned(), x, y, traces: traces.collect() }
}

/// Sampled and explicit dropout by rate, at the data set and width of the first explicit run.
pub fn both_forms(runs: &[Run], names: [&str; 2], quantities: &[Quantity]) -> Vec<Panel> {
    let Some(first) = runs.iter().find(|run| run.is_explicit) else { return Vec::new() };
    let alike = runs.iter().filter(|run| run.data == first.data && run.width == first.width);
    let panel = |&(y, read): &Quantity| {
        let traces = [false, true].into_iter().filter_map(|is_explicit| {
            let runs = alike.clone().filter(|run| run.is_explicit == is_explicit);
            let style = usize::from(is_explicit);
            Some(trace(names[style], style, &curves(runs, Along::Dropout, read).first()?.cells))
        });
        let title = format!("{}, {}", first.data, first.at(Along::Width).0);
        Panel { title, x: RATE, y, traces: traces.collect() }
    };
    quantities.iter().map(panel).collect()
}
