//! What is likely to be wrong with a model or its data, and what to hold its scores against.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What a finding is about. docs/findings.md has the rule for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// One input gives the label away, or test examples repeated training examples.
    Leakage,
    /// The test examples are unlike the training examples.
    Shift,
    /// A constant prediction does as well.
    NoBetterThanBaseline,
    /// It does much worse on the test examples.
    Overfitting,
    /// It does not fit even its training examples.
    Underfitting,
    /// Some labels seem to be wrong.
    Mislabelled,
    /// It has fitted those labels all the same.
    Memorization,
    /// Some class is rare.
    Imbalance,
    /// Its probabilities are too sure, or not sure enough.
    Miscalibration,
    /// The test score is too uncertain to be of use.
    SmallTestSet,
}

/// One thing that is likely to be wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it is about.
    pub kind: FindingKind,
    /// The evidence.
    pub message: String,
    /// What to try next.
    pub advice: String,
}

impl Finding {
    #[doc(hidden)]
    pub fn new(kind: FindingKind, message: String, advice: &str) -> Self {
        Self { kind, message, advice: advice.to_owned() }
    }
}

/// The score of a constant prediction: on the test data if there is any, else on the training data.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Baseline {
    /// Of always answering with the commonest training class.
    pub error: Option<f64>,
    /// Of always answering with the training targets' mean.
    pub rmse: Option<f64>,
}
