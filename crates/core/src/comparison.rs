//! Several predictors on the same examples, with intervals that all hold together.

use serde::{Deserialize, Serialize};

use crate::Record;

/// What `gengap compare` finds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The version of this layout.
    pub format: u32,
    /// How many examples there are.
    pub examples: usize,
    /// How many groups they come in, if they do. Every mean is then over the groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<usize>,
    /// The chance that any of the intervals misses.
    pub delta: f64,
    /// What is compared: `error`, `squared error` or `loss`. Less is better.
    pub quantity: String,
    /// Each predictor's own mean.
    pub models: Vec<Compared>,
    /// Their differences, example by example.
    pub pairs: Vec<Difference>,
    /// What the intervals take on trust.
    pub assumptions: Vec<String>,
    /// What a reader should know before trusting them.
    pub warnings: Vec<String>,
    /// Each model's own measures, where models were given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<Record>,
}

/// One predictor's mean loss.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Compared {
    /// Its column, or its file.
    pub name: String,
    /// On the examples at hand.
    pub mean: f64,
    /// The least that it can be on new examples.
    pub lower: f64,
    /// The most.
    pub upper: f64,
}

/// The loss of `a` less that of `b`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The first predictor's name.
    pub a: String,
    /// The second's.
    pub b: String,
    /// On the examples at hand.
    pub difference: f64,
    /// The least that it can be on new examples. Above 0, `b` is the better.
    pub lower: f64,
    /// The most. Below 0, `a` is the better.
    pub upper: f64,
}
