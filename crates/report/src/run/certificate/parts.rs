//! What each certificate's bound is made of, as a chart and as a table.

use indexmap::IndexSet;

use super::Certificate;
use crate::chart::{Axis, Pen, Plot, Series};
use crate::document::{self, Column, figure};
use crate::html::Html;

fn step_names<'a>(all: &'a [Certificate]) -> IndexSet<&'a str> {
    all.iter().flat_map(|it| it.steps()).map(|(name, _)| name).collect()
}

/// Where the step `name` of a certificate starts and ends.
fn span(certificate: &Certificate, name: &str) -> Option<[f64; 2]> {
    let steps = certificate.steps();
    let at = steps.iter().position(|step| step.0 == name)?;
    Some([at.checked_sub(1).map_or(0.0, |before| steps[before].1), steps[at].1])
}

pub(super) fn chart(all: &[Certificate]) -> Html {
    let (label, unit) =
        if all[0].is_error { ("error (%)", 100.0) } else { ("mean squared error", 1.0) };
    let pens = [Pen::BLUE, Pen::PINK, Pen::GREEN, Pen::RED];
    let bars = step_names(all).into_iter().zip(pens).flat_map(|(name, pen)| {
        let spans =
            all.iter().enumerate().filter_map(move |(row, it)| Some((row as f64, span(it, name)?)));
        spans.enumerate().map(move |(index, (row, ends))| {
            let bar =
                Series::bar(pen, [(unit * ends[0], row - 0.35), (unit * ends[1], row + 0.35)]);
            if index == 0 { bar.named(name) } else { bar }
        })
    });
    let tests = all
        .iter()
        .enumerate()
        .filter_map(|(row, it)| Some((unit * it.detail("test_error")?, row as f64)));
    let names = all.iter().map(|it| it.id.trim_end_matches("_certificate").to_owned());
    let plot = Plot::new(Axis::linear(label).including(0.0), Axis::categories("", names))
        .with(bars)
        .with([Series::dots(Pen::GREY, tests).named("test error")]);
    let caption = "Each bar ends at its bound: what was measured on the bound's examples, and then \
                   what each allowance adds.";
    figure("What each bound is made of", caption, plot)
}

pub(super) fn table(all: &[Certificate]) -> Html {
    let row = |name: &str| {
        let added = all.iter().map(|it| span(it, name).map(|[from, to]| it.show(to - from)));
        [html!("{}", name)].into_iter().chain(added.map(|text| html!("{}", text))).collect()
    };
    let mut rows: Vec<Vec<Html>> = step_names(all).into_iter().map(row).collect();
    let limits = all.iter().map(|it| html!("<strong>{}</strong>", it.limit()));
    rows.push([html!("<strong>{}</strong>", "bound")].into_iter().chain(limits).collect());
    let names = all.iter().map(|it| Column::Number(it.id.trim_end_matches("_certificate")));
    document::table(&[Column::Name("part")].into_iter().chain(names).collect::<Vec<_>>(), &rows)
}
