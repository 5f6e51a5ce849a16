//! What every certificate says: its confidence, its evidence and its assumptions.

use gengap_core::Sampling;
use gengap_core::checks::{require, require_terms};
use gengap_core::model::Preprocessing;
use gengap_core::record::Measurement;
use gengap_measures::certificate::Evidence;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The chance that any of the certificates of `best_of` runs fails.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Confidence {
    pub delta: f64,
    pub best_of: usize,
}

impl Confidence {
    pub fn check(self) -> Result<()> {
        require_terms(self.delta, None)?;
        require("best-of", Some(self.best_of), "at least 1", |runs| runs > 0)
    }

    /// One run's δ.
    pub fn each(self) -> f64 {
        self.delta / self.best_of as f64
    }
}

pub fn measurement(
    evidence: Evidence,
    covers: &str,
    trivial: f64,
    assumptions: &[String],
) -> Result<Measurement> {
    let found = evidence.measurement(covers, trivial);
    let mut found = found.ok_or_else(|| Error::failed("the bound is not a finite number"))?;
    found.assumptions = assumptions.to_vec();
    Ok(found)
}

/// What every certificate assumes of the examples that `sampling` and `spec` describe.
pub fn about_examples(
    sampling: &Sampling,
    spec: &serde_json::Map<String, serde_json::Value>,
) -> Vec<String> {
    let assumptions = [
        (
            !sampling.grouped,
            "the examples were drawn independently from the distribution of interest",
        ),
        (
            sampling.grouped,
            "the groups were drawn independently from the distribution of interest, and each counts the same, whatever its size",
        ),
        (
            sampling.copied,
            "the inputs that repeat are copies, so the examples of interest are the distinct ones",
        ),
        (sampling.some_classes, "the examples of interest are of the kept classes only"),
        (spec.contains_key("allow_repeats"), "examples that repeat do so by chance"),
        (spec.contains_key("missing"), "rows that --missing drops are of no interest"),
        (
            sampling.random_labels > 0.0,
            "labels are redrawn as in training; a bound that beats guessing holds for the original \
             labels too",
        ),
    ];
    assumptions.iter().filter(|(holds, _)| *holds).map(|(_, text)| (*text).to_owned()).collect()
}

pub fn about_backbone(preprocessing: &Preprocessing) -> Option<String> {
    let backbone = preprocessing.backbone()?;
    Some(format!(
        "the backbone {} (SHA-256 {}) was trained and chosen without these examples",
        backbone.name, backbone.sha256
    ))
}

/// What every certificate assumes of how it came to be the one reported.
pub fn about_picking(confidence: Confidence) -> String {
    match confidence.best_of {
        1 => "this result was not picked from several (--best-of pays for that)".into(),
        runs => format!("this result was picked from at most {runs}, all decided in advance"),
    }
}

/// Marks a bound that is on the mean over groups.
pub fn about_groups(found: &mut Measurement, is_grouped: bool) {
    found.details.extend(is_grouped.then(|| ("unit".to_owned(), "group".into())));
}
