//! What decides a fit, and the checks on it.

use gengap_core::{Error, Result, bail};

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
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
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

impl Default for Settings {
    fn default() -> Self {
        let solver = Solver::Als;
        Self {
            rank: DEFAULT_RANK,
            may_lower_rank: false,
            dropout: None,
            ridge: None,
            solver,
            epochs: None,
            seed: 0,
            repeats: Repeats::Independent,
        }
    }
}

/// The settings of completion alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatingSettings {
    /// Whether the model has a mean and a bias for each user and item.
    pub biases: bool,
    /// Follows the ridge if `None`.
    pub bias_ridge: Option<f64>,
    /// The ridge of the implicit priors' regression; `None` turns them off.
    pub implicit_ridge: Option<f64>,
    /// The scale's ends, if they were known before the ratings were seen.
    pub range: Option<[f64; 2]>,
    /// The chance that a bound may fail.
    pub delta: f64,
}

impl Default for RatingSettings {
    fn default() -> Self {
        Self { biases: true, bias_ridge: None, implicit_ridge: Some(1.0), range: None, delta: 0.05 }
    }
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

fn require<T: Copy + std::fmt::Display>(
    option: &str,
    value: Option<T>,
    wanted: &str,
    holds: impl Fn(T) -> bool,
) -> Result<()> {
    match value.filter(|&value| !holds(value)) {
        Some(value) => Err(Error::input(format!("--{option} must be {wanted}, not {value}"))),
        None => Ok(()),
    }
}

fn require_count(option: &str, value: Option<usize>, most: usize) -> Result<()> {
    require(option, value, &format!("from 1 to {most}"), |count| (1..=most).contains(&count))
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        require_count("rank", Some(self.rank), MAX_RANK)?;
        require_count("epochs", self.epochs, MAX_EPOCHS)?;
        require("dropout", self.dropout, "at least 0 and below 1", |p| (0.0..1.0).contains(&p))?;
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
        require("delta", Some(self.delta), "between 0 and 1", |d| d > 0.0 && d < 1.0)?;
        match self.range {
            Some([low, high]) if !(low < high && (high - low).is_finite()) => {
                bail!("--range must be two finite numbers, the lower first, not {low},{high}")
            }
            _ => Ok(()),
        }
    }
}
