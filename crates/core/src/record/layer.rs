//! What a record says of one weight matrix.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// One layer's norms. Norms ignore biases. What could not be computed is absent.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LayerRecord {
    /// The tensor's name without `.weight`.
    pub name: String,
    /// Outputs first, as PyTorch stores it.
    pub shape: Vec<usize>,
    /// The Frobenius norm.
    pub frobenius: f64,
    /// The operator norm: for a convolution in a known graph, that of the true operator.
    pub spectral: Option<f64>,
    /// For a convolution, the spectral norm of the kernel reshaped to out × the rest.
    pub spectral_reshaped: Option<f64>,
    /// The Frobenius distance from the initial weights.
    pub distance: Option<f64>,
    /// That distance over the initial weights' Frobenius norm.
    pub relative_distance: Option<f64>,
    /// The change from the initial weights, if there is any. Of an adapter alone, the layer itself.
    pub update: Option<Update>,
    /// The squared ratio of the Frobenius norm to the spectral norm of the weight matrix.
    pub stable_rank: Option<f64>,
    /// The exponent of a power law fitted to the tail of the eigenvalues.
    pub power_law_alpha: Option<f64>,
    /// The standard error of that exponent.
    pub power_law_standard_error: Option<f64>,
    /// A 95% bootstrap interval of that exponent, which allows for the choice of the tail.
    pub power_law_interval: Option<[f64; 2]>,
    /// How many eigenvalues lie above the largest that the same entries give once shuffled.
    pub outliers: Option<usize>,
    /// How many eigenvalues of the shuffled entries lie above the Marchenko–Pastur edge.
    pub traps: Option<usize>,
    /// How many eigenvalues that tail has.
    pub power_law_tail: Option<usize>,
    /// How far each hidden unit's incoming weights moved from their start.
    pub unit_capacity: Option<Summary>,
    /// The length of each hidden unit's outgoing weights.
    pub unit_impact: Option<Summary>,
    /// (capacity, impact) of up to 256 evenly spaced units, for plotting.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<[f32; 2]>,
    /// Eigenvalues (squared singular values) as (rank from 1, value) at up to 64 ranks, for
    /// plotting.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spectrum: Vec<(usize, f32)>,
    /// What looks wrong with this layer, in plain words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The singular values of a layer's change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Update {
    /// The largest.
    pub spectral: f64,
    /// The sum of their squares, over the square of the largest.
    pub stable_rank: f64,
    /// How many of them hold 90% of that sum.
    pub rank_90: usize,
    /// Their squares, as a layer's own `spectrum` has them.
    pub spectrum: Vec<(usize, f32)>,
}

/// The spread of one quantity over a layer's units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The least value.
    pub min: f64,
    /// The middle value, or the mean of the middle two.
    pub median: f64,
    /// The mean.
    pub mean: f64,
    /// The greatest value.
    pub max: f64,
}

impl Summary {
    /// `None` if there are no values.
    #[doc(hidden)]
    pub fn of(values: &[f64]) -> Option<Self> {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let n = sorted.len();
        Some(Self {
            min: *sorted.first()?,
            median: 0.5 * (sorted[(n - 1) / 2] + sorted[n / 2]),
            mean: values.iter().sum::<f64>() / n as f64,
            max: sorted[n - 1],
        })
    }
}
