//! One measure in a record: a value with its status, or the reason that there is none.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use smart_default::SmartDefault;

use super::{Assumption, Demotion};

/// What stands before a demotion's reason in the note.
const DEMOTED: &str = "not certified: ";

/// What a number is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A quantity; no guarantee is claimed.
    Measure,
    /// A bound with sample values in place of population ones, a dropped constant, or radii
    /// chosen after training.
    Estimate,
    /// A published formula that is not a bound.
    Refuted,
    /// Holds with probability at least 1 − δ under the listed assumptions.
    Certified,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Measure => "measure",
            Self::Estimate => "estimate",
            Self::Refuted => "refuted",
            Self::Certified => "certified",
        })
    }
}

/// A measure's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[expect(clippy::large_enum_variant, reason = "most entries are measured")]
pub enum Entry {
    /// It could not be computed.
    Skipped {
        /// Why not.
        skipped: String,
    },
    /// It was computed.
    Measured(Measurement),
}

impl Entry {
    /// The result, unless the measure was skipped.
    pub fn measurement(&self) -> Option<&Measurement> {
        match self {
            Self::Measured(measurement) => Some(measurement),
            Self::Skipped { .. } => None,
        }
    }

    /// The first release had a demotion in the note alone.
    pub(super) fn migrate(&mut self) {
        if let Self::Measured(Measurement { note: Some(note), demotion: none @ None, .. }) = self {
            let reason = note.split_once(DEMOTED).map(|(_, reason)| reason.to_owned());
            *none = reason.map(|reason| Demotion { kind: Assumption::Unknown, reason });
        }
    }
}

/// A computed measure or bound.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[non_exhaustive]
pub struct Measurement {
    /// What the number is worth.
    #[default(Status::Measure)]
    pub status: Status,
    /// Absent only where an `f64` cannot hold it. A bound is not capped at 1.
    pub value: Option<f64>,
    /// The logarithm of a positive value.
    pub log10: Option<f64>,
    /// For a bound on error: whether it is no better than guessing.
    pub vacuous: Option<bool>,
    /// The standard error of a value estimated by sampling.
    pub standard_error: Option<f64>,
    /// The same measure of the initial weights.
    pub at_init: Option<f64>,
    /// With `--control`: the same measure after the same training on random labels.
    pub at_random_labels: Option<f64>,
    /// What a certified bound takes on trust.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
    /// A caveat, such as why the status is lower than the catalog's.
    pub note: Option<String>,
    /// Why a bound that the catalog calls certified is an estimate here. The note says so too.
    pub demotion: Option<Demotion>,
    /// The named parts that the value was made from.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub details: serde_json::Map<String, serde_json::Value>,
}

#[doc(hidden)]
impl Measurement {
    /// `None` unless `value` is finite.
    pub fn of(status: Status, value: f64) -> Option<Self> {
        let (log10, value) = ((value > 0.0).then(|| value.log10()), Some(value));
        value?.is_finite().then(|| Self { status, value, log10, ..Self::default() })
    }

    /// Adds a caveat, after any that are there.
    pub fn add_note(&mut self, note: impl fmt::Display) {
        let earlier = self.note.take().map(|earlier| earlier + "; ");
        self.note = Some(format!("{}{note}", earlier.unwrap_or_default()));
    }

    /// Lowers a certified bound to an estimate.
    pub fn demote(&mut self, kind: Assumption, reason: &str) {
        self.add_note(format_args!("{DEMOTED}{reason}"));
        self.status = Status::Estimate;
        self.demotion = Some(Demotion { kind, reason: reason.to_owned() });
    }

    /// From a natural logarithm, which may be −∞ for zero. `None` for NaN and +∞.
    pub fn of_ln(status: Status, ln: f64) -> Option<Self> {
        let value = ln.exp();
        if ln.is_finite() && !value.is_normal() {
            let log10 = Some(ln / std::f64::consts::LN_10);
            return Some(Self { value: None, log10, ..Self::of(status, 0.0)? });
        }
        Self::of(status, value)
    }
}
