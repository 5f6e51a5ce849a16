//! What decides a fit, and the checks on it.

use gengap_core::Result;
use gengap_core::checks::{require, require_share, require_terms};
use smart_default::SmartDefault;

use crate::Repeats;

/// With its two bias lanes, a row of this rank fills whole cache lines.
pub const DEFAULT_RANK: usize = 30;
const MAX_RANK: usize = 2048;
const MAX_EPOCHS: usize = 1_000_000;
/// Keeps every penalty finite in `f32` arithmetic.
pub(crate) const MAX_PENALTY: f64 = 1e12;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Solver {
    /// Alternating least squares on dropout's exact expectation.
    #[default]
    Als,
    /// The paper's: a fresh mask over the factor columns for each step. What is `None` is suited
    /// to the data.
    Sgd { lr: Option<f64>, batch_size: Option<usize> },
}

/// The settings that completion and sensing share.
#[derive(Clone, Copy, Debug, PartialEq, SmartDefault)]
pub struct Settings {
    #[default(DEFAULT_RANK)]
    pub rank: usize,
    /// Whether a search for both the dropout rate and the ridge may also choose a lower rank.
    pub may_lower_rank: bool,
    /// Chosen on a validation slice if `None`.
    pub dropout: Option<f64>,
    /// In the targets' own units. Chosen on a validation slice if `None`.
    pub ridge: Option<f64>,
    pub solver: Solver,
    pub epochs: Option<usize>,
    pub seed: u64,
    pub repeats: Repeats,
}

/// The settings of completion alone.
#[derive(Clone, Copy, Debug, PartialEq, SmartDefault)]
pub struct RatingSettings {
    /// Whether the model has a mean and a bias for each user and item.
    #[default(true)]
    pub biases: bool,
    /// Follows the ridge if `None`.
    pub bias_ridge: Option<f64>,
    /// The ridge of the implicit priors' regression; `None` turns them off.
    #[default(Some(1.0))]
    pub implicit_ridge: Option<f64>,
    /// The scale's ends, if they were known before the ratings were seen.
    pub range: Option<[f64; 2]>,
    /// The chance that a bound may fail.
    #[default(0.05)]
    pub delta: f64,
}

/// How hard the factors are held back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Strength {
    pub dropout: f64,
    /// In the targets' own units.
    pub ridge: f64,
}

impl Strength {
    /// λ = p/(1 − p), the weight of the dropout penalty in the expected loss.
    pub fn penalty_weight(self) -> f64 {
        self.dropout / (1.0 - self.dropout)
    }
}

fn require_count(option: &str, value: Option<usize>, most: usize) -> Result<()> {
    require(option, value, &format!("from 1 to {most}"), |count| (1..=most).contains(&count))
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        require_count("rank", Some(self.rank), MAX_RANK)?;
        require_count("epochs", self.epochs, MAX_EPOCHS)?;
        require_share("dropout", self.dropout)?;
        require("ridge", self.ridge, "finite and 0 or more", |r| r >= 0.0 && r.is_finite())?;
        let Solver::Sgd { lr, batch_size } = self.solver else { return Ok(()) };
        require("lr", lr, "finite and above 0", |lr| lr > 0.0 && lr.is_finite())?;
        require("batch-size", batch_size, "at least 1", |size| size > 0)
    }
}

impl RatingSettings {
    pub fn check(&self) -> Result<()> {
        let is_penalty = |ridge| (0.0..=MAX_PENALTY).contains(&ridge);
        let wanted = format!("from 0 to {MAX_PENALTY:e}");
        require("bias-ridge", self.bias_ridge, &wanted, is_penalty)?;
        require("implicit-ridge", self.implicit_ridge, &wanted, is_penalty)?;
        require_terms(self.delta, self.range)
    }
}
