//! One certificate, beside the bounds that a study's runs have of themselves.

use gengap_core::Record;
use gengap_core::record::Status;
use gengap_core::study::Results;

use crate::document::{self, Section};
use crate::number::{number, rounded_up};
use crate::run::{certificate, words};
use crate::text::paragraph;

fn contrast(results: &Results, record: &Record) -> String {
    let certified = results.measures.iter().filter(|it| it.status == Some(Status::Certified));
    let values = certified.filter(|it| !it.name.starts_with("log10_")).flat_map(|it| &it.values);
    let least = values.copied().filter(|value| !value.is_nan()).reduce(f64::min).map(|least| {
        let worth = if least >= 1.0 { ", which is vacuous: no error is above 1" } else { "" };
        format!(
            "The lowest norm-based guarantee of these runs is {}{worth}. ",
            number(rounded_up(least))
        )
    });
    format!(
        "{}`gengap certify` trained {} with a certificate.",
        least.unwrap_or_default(),
        words::title(record)
    )
}

pub fn text(results: &Results) -> String {
    let both = |record| format!("{} {}", contrast(results, record), certificate::summary(record));
    paragraph(&results.certificate.as_deref().map(both).unwrap_or_default())
}

pub fn section(results: &Results) -> Section {
    match &results.certificate {
        Some(record) => certificate::section(
            record,
            html!("<p>{}</p>", contrast(results, record).replace('`', "")),
        ),
        None => document::section("Certificate", []),
    }
}
