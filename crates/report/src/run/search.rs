//! The settings that were tried on a validation slice.

use gengap_core::Record;
use gengap_core::record::Candidate;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use crate::chart::{Axis, PENS, Pen, Plot, Point, Series};
use crate::document::{self, Column, Section, cells, figure, grid};
use crate::html::Html;
use crate::number::{number, percent};

pub fn section(record: &Record) -> Section {
    document::section("Validation", [grid([chart(&record.validation), table(&record.validation)])])
}

/// "dropout 0.3, ridge 20".
pub fn settings(candidate: &Candidate) -> String {
    settings_but(candidate, "")
}

fn settings_but(candidate: &Candidate, left_out: &str) -> String {
    let kept = candidate.settings.iter().filter(|(name, _)| *name != left_out);
    let rounded = |value: f64| number(value).parse().unwrap_or(value);
    kept.map(|(name, &value)| format!("{name} {}", rounded(value))).join(", ")
}

fn score(candidate: &Candidate) -> (&'static str, f64) {
    match (candidate.scores.error, candidate.scores.rmse) {
        (Some(error), _) => ("validation error (%)", 100.0 * error),
        (_, Some(rmse)) => ("validation RMSE", rmse),
        _ => ("validation loss", candidate.scores.loss),
    }
}

/// The setting with the most values runs along x, with a curve for each value of the others.
fn chart(candidates: &[Candidate]) -> Html {
    let values = |name: &str| -> IndexSet<u64> {
        candidates.iter().filter_map(|c| Some(c.settings.get(name)?.to_bits())).collect()
    };
    let names = candidates.iter().flat_map(|candidate| candidate.settings.keys());
    let Some(along) = names.max_by_key(|name| values(name).len()) else { return Html::default() };
    let point = |c: &Candidate| (c.settings.get(along).copied().unwrap_or(f64::NAN), score(c).1);
    let mut curves: IndexMap<String, Vec<Point>> = IndexMap::new();
    for candidate in candidates {
        curves.entry(settings_but(candidate, along)).or_default().push(point(candidate));
    }
    let named = curves.len() <= PENS;
    let series = curves.into_iter().enumerate().map(|(i, (name, mut points))| {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if named {
            Series::curve(Pen(i), points).named(&name)
        } else {
            Series::curve(Pen::BLUE, points)
        }
    });
    let chosen = candidates.iter().filter(|candidate| candidate.chosen);
    let x = Axis::suiting(along, candidates.iter().map(|c| point(c).0));
    let y = Axis::suiting(score(&candidates[0]).0, candidates.iter().map(|c| point(c).1));
    let plot = Plot::new(x, y)
        .with(series)
        .with(chosen.map(|candidate| Series::ring(Pen::GREY, point(candidate)).named("chosen")));
    figure(
        "Validation search",
        "Scored on a slice of the training data. The test data played no part in the choice.",
        plot,
    )
}

fn table(candidates: &[Candidate]) -> Html {
    let row = |candidate: &Candidate| {
        let scores = candidate.scores;
        let chosen = candidate.chosen.then(|| html!("<b>chosen</b>"));
        cells([
            &settings(candidate),
            &number(scores.loss),
            &scores.error.map(percent),
            &scores.rmse.map(number),
            &chosen,
        ])
    };
    let columns = [
        Column::Name("In the order tried"),
        Column::Number("Loss"),
        Column::Number("Error"),
        Column::Number("RMSE"),
        Column::Number(""),
    ];
    document::table(&columns, &candidates.iter().map(row).collect::<Vec<_>>())
}
