//! Every bound on one log axis, beside what it bounds.

use gengap_core::Record;
use gengap_core::record::{Measurement, Scores, Status};

use super::words;
use crate::chart::{Axis, Pen, Plot, Series};
use crate::document::{self, Column, Section, badge, cells, figure, grid, wrapped};
use crate::html::Html;
use crate::number::{measured, number, percent};

pub fn section(record: &Record) -> Section {
    let bounds = words::bounds(record);
    let blocks = wrapped(grid([chart(record, &bounds), table(&bounds)]), |both| {
        html!("<p>{} {}</p>{}", words::gap_sentence(record), words::status_sentences(record), both)
    });
    let is_idle = bounds
        .iter()
        .all(|(id, bound)| bound.vacuous != Some(false) || *id == "holdout_certificate");
    let summary = "The bounds from norms, none of which is better than guessing here";
    let blocks = if is_idle && record.classes.is_some() {
        document::folded(summary, blocks)
    } else {
        blocks
    };
    document::section("Bounds", (record.command != "certify").then_some(blocks))
}

fn chart(record: &Record, bounds: &[(&str, &Measurement)]) -> Html {
    let kinds = [
        (Some(Status::Certified), Pen::GREEN),
        (Some(Status::Estimate), Pen::BLUE),
        (Some(Status::Refuted), Pen::RED),
        (None, Pen::GREY),
    ];
    let kind_of = |(id, bound): &(&str, &Measurement)| {
        (!words::is_complexity(id, bound)).then_some(bound.status)
    };
    let dots = kinds.map(|(kind, pen)| {
        let rows = bounds.iter().enumerate().filter(|(_, entry)| kind_of(entry) == kind);
        let points = rows.filter_map(|(row, (_, bound))| Some((bound.log10?, row as f64)));
        let name =
            kind.map_or("a complexity, not an error".to_owned(), |status| status.to_string());
        Series::dots(pen, points).named(&name)
    });
    let bounded = |scores: Scores| scores.error.unwrap_or(scores.loss);
    let quantity = if record.classes.is_some() { "error" } else { "squared error" };
    let gap = record.gap.map(bounded);
    let variance = bounds.iter().find_map(|(_, b)| b.details.get("target_variance")?.as_f64());
    let guessing = words::guessing(record).or(variance);
    let gap_name = if record.classes.is_some() { "gap" } else { "squared error’s gap" };
    let references = [
        (gap_name.to_owned(), gap, Pen::PINK, "none"),
        (
            format!("test {quantity}"),
            record.test.map(|test| bounded(test.scores)),
            Pen::GREY,
            "2 2",
        ),
        ("guessing".to_owned(), guessing, Pen::GREY, "7 3"),
    ];
    let lines = references.into_iter().filter_map(|(name, value, pen, dashes)| {
        let text = if record.classes.is_some() { percent } else { number };
        let name = format!("{name} {}", text(value?));
        Some(Series::vertical(pen, dashes, value?.log10()).named(&name))
    });
    let ceilings = bounds.iter().filter_map(|(id, bound)| {
        let excess = number(words::excess(bound)?);
        Some(format!("{id} saturates; its complexity term is {excess}."))
    });
    let ceilings = ceilings.collect::<Vec<_>>().join(" ");
    let caption = [
        (true, "Further left is tighter."),
        (guessing.is_some(), "A bound on error at or past the line of guessing is vacuous."),
        (variance.is_some(), "To guess is to predict the targets’ mean."),
        (!ceilings.is_empty(), &*ceilings),
        (
            gap.is_some_and(|gap| gap <= 0.0),
            "The gap is not positive, so a log axis has no place for it.",
        ),
    ];
    let caption: Vec<&str> =
        caption.iter().filter_map(|&(holds, text)| holds.then_some(text)).collect();
    let names = Axis::categories("", bounds.iter().map(|(id, _)| id.to_string()));
    let plot = Plot::new(Axis::exponents("value (log scale)"), names).with(dots).with(lines);
    figure("Bounds beside the gap", &caption.join(" "), plot)
}

fn table(bounds: &[(&str, &Measurement)]) -> Html {
    let row = |(id, bound): &(&str, &Measurement)| {
        cells([id, &measured(bound), &badge(bound.status), &words::vacuity(id, bound)])
    };
    let columns = [
        Column::Name("Bound"),
        Column::Number("Value"),
        Column::Name("Status"),
        Column::Text("Verdict"),
    ];
    document::table(&columns, &bounds.iter().map(row).collect::<Vec<_>>())
}
