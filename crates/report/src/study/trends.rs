//! How the gap and the measures move with each setting.

use std::collections::BTreeMap;

use gengap_core::stats::quantile;
use gengap_core::study::{Column, Ranking, Results, Setting};

use super::words;
use crate::chart::{Axis, PENS, Pen, Plot, Series};
use crate::document::{self, Section, figure, grid, wrapped};
use crate::html::Html;
use crate::text::shortened;

/// With more values than this a setting is as good as continuous, and each run is drawn.
const MAX_LEVELS: usize = 60;
const MAX_TICKS: usize = 12;
/// The explorer shows the rest.
const MAX_SETTINGS: usize = 10;

pub fn section(results: &Results, ranking: Option<&Ranking>) -> Section {
    let is_small = results.factors.len() <= 2;
    let scores: &[&str] = if is_small { &["gap", "test_error"] } else { &["gap"] };
    let mut columns: Vec<&Column> = scores.iter().filter_map(|name| results.column(name)).collect();
    columns.extend(words::featured(results, ranking, if is_small { 4 } else { 1 }));
    let charts = results.factors.iter().take(MAX_SETTINGS).map(|along| {
        let mut others = results.factors.iter().filter(|other| other.name != along.name);
        let split = others.find(|other| is_small && other.values.len() <= PENS);
        let charts = grid(columns.iter().map(|column| chart(results, column, along, split)));
        wrapped(charts, |charts| html!("<h3>As {} changes</h3>{}", along.name, charts))
    });
    let [test, train] = ["test_error", "train_error"].map(|name| words::name(results, name));
    let explained = |charts| html!("<p>The gap is the {} less the {}.</p>{}", test, train, charts);
    document::section("Trends", [wrapped(charts.collect(), explained)])
}

/// The known values of a group of runs.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.retain(|value| value.is_finite());
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    /// A quantile; NaN if there are no values.
    pub fn at(&self, share: f64) -> f64 {
        quantile(&self.0, share)
    }
}

/// Where a setting's values stand on an axis.
pub struct Layout {
    pub positions: Vec<f64>,
    pub is_log: bool,
    /// `None` where the values are numbers, and too many to label.
    pub ticks: Option<Vec<(f64, String)>>,
}

impl Layout {
    /// Numbers stand to scale, unless that crowds them as it does 0, 0.0001 and 0.01.
    pub fn of(setting: &Setting) -> Self {
        let count = setting.values.len();
        let numbers = setting.numbers().filter(|numbers| !numbers.is_empty());
        let is_log = numbers.as_ref().is_some_and(|n| n[0] > 0.0 && n[count - 1] >= 8.0 * n[0]);
        let is_roomy =
            |n: &Vec<f64>| n.windows(2).all(|two| 16.0 * (two[1] - two[0]) >= n[count - 1] - n[0]);
        let to_scale = numbers.filter(|numbers| is_log || count > MAX_TICKS || is_roomy(numbers));
        let is_labelled = to_scale.is_none() || count <= MAX_TICKS;
        let positions = to_scale.unwrap_or_else(|| (0..count).map(|level| level as f64).collect());
        let labels = setting.values.iter().map(|value| shortened(value, 18));
        let ticks = positions.iter().copied().zip(labels).step_by(count.div_ceil(MAX_TICKS).max(1));
        Self { ticks: is_labelled.then(|| ticks.collect()), positions, is_log }
    }

    fn axis(&self, label: &str) -> Axis {
        let axis = if self.is_log { Axis::log(label) } else { Axis::linear(label) };
        self.ticks.iter().fold(axis, |axis, ticks| axis.ticked(ticks.clone()))
    }
}

fn chart(results: &Results, column: &Column, along: &Setting, split: Option<&Setting>) -> Html {
    let (label, unit) = words::axis(results, &column.name);
    let layout = Layout::of(along);
    let mut curves: BTreeMap<usize, BTreeMap<usize, Vec<f64>>> = BTreeMap::new();
    for (run, value) in column.values.iter().enumerate().filter(|(_, value)| value.is_finite()) {
        let curve = curves.entry(split.map_or(0, |split| split.levels[run])).or_default();
        curve.entry(along.levels[run]).or_default().push(unit * value);
    }
    let has_repeats = curves.values().flat_map(BTreeMap::values).any(|values| values.len() > 1);
    let pools_seeds_alone = results.only_seeds_differ([along].into_iter().chain(split));
    let (caption, [low, high]) = match (has_repeats, pools_seeds_alone) {
        _ if along.values.len() > MAX_LEVELS => ("A point for each run.", [0.0, 1.0]),
        (false, _) => ("A point for each run.", [0.0, 1.0]),
        (true, true) => {
            ("The median over seeds, in a band from the least to the greatest.", [0.0, 1.0])
        }
        (true, false) => (
            "The median over all other settings, in a band that holds half of the runs.",
            [0.25, 0.75],
        ),
    };
    let (mut bands, mut marks, mut heights) = (Vec::new(), Vec::new(), Vec::new());
    for (level, curve) in curves {
        let name = split.map(|s| format!("{} {}", s.name, s.values[level])).unwrap_or_default();
        let spreads: Vec<_> =
            curve.into_iter().map(|(x, ys)| (layout.positions[x], Spread::of(ys))).collect();
        let spans: Vec<_> = spreads.iter().map(|(x, ys)| (*x, ys.at(low), ys.at(high))).collect();
        heights.extend(spans.iter().flat_map(|&(_, low, high)| [low, high]));
        if along.values.len() > MAX_LEVELS {
            let points = spreads.iter().flat_map(|(x, ys)| ys.0.iter().map(|&y| (*x, y)));
            marks.push(Series::dots(Pen(level), points).named(&name));
        } else {
            bands.push(Series::band(Pen(level), &spans));
            marks.push(
                Series::curve(Pen(level), spreads.iter().map(|(x, ys)| (*x, ys.at(0.5))))
                    .named(&name),
            );
        }
    }
    let plot =
        Plot::new(layout.axis(&along.name), Axis::suiting(&label, heights)).with(bands).with(marks);
    figure(&format!("{} by {}", words::name(results, &column.name), along.name), caption, plot)
}
