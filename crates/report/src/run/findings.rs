//! What is likely to be wrong, each with its evidence and what to try next.

use gengap_core::Record;
use gengap_core::record::FindingKind;

use crate::html::Html;
use crate::text::{blocks, hanging, paragraph};

const NONE: &str = "No check found anything wrong.";

fn title(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Leakage => "Leakage",
        FindingKind::Shift => "Shift between the training and the test data",
        FindingKind::NoBetterThanBaseline => "Hardly better than a constant answer",
        FindingKind::Overfitting => "Overfitting",
        FindingKind::Underfitting => "Underfitting",
        FindingKind::Mislabelled => "Labels that seem wrong",
        FindingKind::Memorization => "Memorized labels",
        FindingKind::Imbalance => "Imbalanced classes",
        FindingKind::Miscalibration => "Poor calibration",
        _ => "Too small a test set",
    }
}

/// `about` goes before each title.
pub fn cards(record: &Record, about: &str) -> Html {
    if record.findings.is_empty() && record.baseline.is_some() && about.is_empty() {
        return html!(r#"<p class="clear">{}</p>"#, NONE);
    }
    let card = |it: &gengap_core::record::Finding| {
        html!(
            r#"<div class="finding alert"><strong>{}{}</strong> {}<p><b>What to try.</b> {}</p></div>"#,
            about,
            title(it.kind),
            it.message,
            it.advice
        )
    };
    record.findings.iter().map(card).collect()
}

pub fn text(record: &Record) -> String {
    if record.findings.is_empty() && record.baseline.is_some() {
        return paragraph(NONE);
    }
    blocks(record.findings.iter().map(|it| {
        paragraph(&format!("{}. {}", title(it.kind), it.message)) + &hanging("  Try: ", &it.advice)
    }))
}
