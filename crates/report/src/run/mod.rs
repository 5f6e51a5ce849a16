//! One record, as a terminal table and as a page.

mod blocks;
mod bounds;
pub(crate) mod certificate;
mod curvature;
mod factors;
pub(crate) mod findings;
mod fit;
pub(crate) mod layers;
mod measures;
mod search;
mod terminal;
mod verdict;
pub(crate) mod words;

use gengap_core::Record;
use gengap_core::study::typed;
pub use terminal::{summary, table};

/// What a measure is called in words, by its id.
pub type Titles = fn(&str) -> Option<&'static str>;

use crate::document::{self, Column, cells, document, section};
use crate::html::Html;
use crate::number::number;

/// The record as one HTML file that needs no other.
pub fn page(record: &Record, titles: Titles) -> String {
    let verdict = certificate::verdict(record).unwrap_or_else(|| verdict::verdict(record));
    let opening = [
        tiles(record),
        document::wrapped(html!("{}", words::standing(record)), |it| html!("<p>{}</p>", it)),
        document::finding(verdict.informative, verdict.headline, &verdict.explanation),
        findings::cards(record, ""),
        document::warnings(&record.warnings),
    ];
    let sections = [
        fit::section(record),
        certificate::section(record, Html::default()),
        bounds::section(record),
        factors::section(record),
        search::section(record),
        blocks::changes(&record.layers),
        layers::section(&record.layers),
        curvature::section(record),
        measures::section(record, titles),
        section("Settings", [settings(record)]),
    ];
    document(&words::title(record), opening.into_iter().collect(), &sections, Html::default())
}

fn tiles(record: &Record) -> Html {
    let mut tiles = Vec::new();
    let given = if words::has_other_data(record) { "Data" } else { "Train" };
    for (name, part) in [(given, record.train), ("Test", record.test)] {
        if let Some(part) = part {
            let (score, value) = words::main_score(&part.scores);
            tiles.push((format!("{name} {score}, n = {}", part.examples), value));
        }
    }
    tiles.extend(record.gap.map(|gap| ("Gap: test − train".to_owned(), words::main_score(&gap).1)));
    let perplexities = [("Training", record.train), ("Test", record.test)]
        .map(|(name, part)| Some((format!("{name} perplexity"), number(part?.scores.perplexity?))));
    tiles.extend(perplexities.into_iter().flatten());
    let baseline = record.completion.as_ref().and_then(|matrix| matrix.baseline_test?.rmse);
    tiles.extend(baseline.map(|rmse| ("Baseline test RMSE".to_owned(), number(rmse))));
    let constant =
        record.baseline.and_then(|it| it.error.map(crate::number::percent).or(it.rmse.map(number)));
    tiles.extend(constant.map(|it| ("A constant answer".to_owned(), it)));
    let measures = [
        ("margin", "Margin"),
        ("parameters", "Parameters"),
        ("power_law_alpha", "Mean tail exponent"),
        ("weight_norm", "Weight norm"),
        ("equalization", "Equalization"),
    ];
    let known =
        measures.iter().filter_map(|&(id, label)| Some((label.into(), number(record.value(id)?))));
    tiles.extend(known.take(5_usize.saturating_sub(tiles.len())));
    document::tiles(&tiles)
}

fn settings(record: &Record) -> Html {
    let given = record.spec.iter().map(|(name, value)| (name.as_str(), typed(value)));
    let all = given.chain(record.id.clone().map(|id| ("run id", id)));
    let rows: Vec<_> = all
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| cells([&name, &value]))
        .collect();
    let (left, right) = rows.split_at(rows.len().div_ceil(2));
    let half = |rows| document::table(&[Column::Name("Setting"), Column::Name("Value")], rows);
    document::grid([half(left), half(right)])
}
