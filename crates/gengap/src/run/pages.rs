//! The report's pages, with each measure under the catalog's words for it.

use gengap_core::comparison::Comparison;
use gengap_measures::certificate::CERTIFICATES;
use gengap_measures::diagnosis::ESTIMATED_ERROR;
use gengap_measures::registry;

use crate::Record;

fn of_networks(id: &str) -> Option<&'static str> {
    let mut all = registry()
        .map(|it| it.about())
        .chain(CERTIFICATES.iter().copied())
        .chain([ESTIMATED_ERROR]);
    all.find(|it| it.id == id).map(|it| it.summary)
}

fn of_matrices(id: &str) -> Option<&'static str> {
    gengap_completion::catalog().into_iter().find(|it| it.id == id).map(|it| it.summary)
}

/// A record as one HTML file that needs no other.
pub fn page(record: &Record) -> String {
    gengap_report::page(record, if record.completion.is_some() { of_matrices } else { of_networks })
}

/// A comparison as one HTML file that needs no other.
pub fn comparison_page(found: &Comparison) -> String {
    gengap_report::comparison_page(found, of_networks)
}
