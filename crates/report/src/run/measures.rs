//! Every measure, with its small print or the reason that it was skipped.

use gengap_core::Record;
use gengap_core::record::{Measurement, Status};
use gengap_core::study::typed;
use serde_json::Value;

use super::terminal::MAIN;
use super::{Titles, words};
use crate::document::{self, Column, Section, badge, cells, folded, items, prose, wrapped};
use crate::html::Html;
use crate::number::{measured, number};

pub fn section(record: &Record, titles: Titles) -> Section {
    let row = |(id, measure): (&str, &Measurement)| {
        let [start, random] = [measure.at_init, measure.at_random_labels].map(|it| it.map(number));
        let status = (measure.status != Status::Measure).then(|| badge(measure.status));
        cells([
            &words::titled(id, titles),
            &measured(measure),
            &start,
            &random,
            &status,
            &small_print(measure),
        ])
    };
    let columns = [
        Column::Prose("Measure"),
        Column::Number("Value"),
        Column::Number("At the start"),
        Column::Number("On random labels"),
        Column::Name("Status"),
        Column::Prose("Notes"),
    ];
    let few = words::computed(record).count() <= MAIN.len();
    let (main, others): (Vec<_>, Vec<_>) =
        words::computed(record).partition(|(id, _)| few || MAIN.contains(id));
    let [main, others] = [main, others]
        .map(|all| document::table(&columns, &Vec::from_iter(all.into_iter().map(row))));
    document::section("Measures", [main, folded("All the other measures", others), skipped(record)])
}

fn small_print(measure: &Measurement) -> Html {
    let list = |texts: &[String]| wrapped(items(texts), |items| html!("<ul>{}</ul>", items));
    let part = |(name, value): (&String, &Value)| match value {
        Value::Number(value) => Some(format!("{name} = {}", number(value.as_f64()?))),
        Value::String(_) | Value::Bool(_) => Some(format!("{name} = {}", typed(value))),
        _ => None,
    };
    let parts: Vec<String> = measure.details.iter().filter_map(part).collect();
    let assumptions =
        wrapped(list(&measure.assumptions), |list| html!("<div>Assumes:{}</div>", list));
    let note = prose(measure.note.as_deref().unwrap_or_default());
    html!("{}{}{}", note, assumptions, folded("Made from", list(&parts)))
}

fn skipped(record: &Record) -> Html {
    let row = |(reason, ids): (&str, Vec<&str>)| {
        cells([&reason, &html!("<code>{}</code>", ids.join(", "))])
    };
    let rows: Vec<_> = words::skipped(record).into_iter().map(row).collect();
    let table = document::table(&[Column::Prose("Why"), Column::Prose("Measures")], &rows);
    folded("Skipped measures", table)
}
