//! What completion and sensing have in common: a problem with factors that passes improve.

use gengap_core::Result;
use gengap_core::random::{Rng, Stream};
use gengap_core::record::Scores;

use crate::settings::Strength;

/// The standard deviation of the starting factors, for targets of spread 1.
pub const INITIAL_SPREAD: f64 = 0.1;
/// Each factor's solution moves on when the other follows it, so going past it halves the sweeps.
pub const RELAXATION: f64 = 1.55;

/// Factors in training, with their observations. Every value is in the targets' own units.
///
/// The objective is MSE + λ·R̂ + (ridge terms)/n.
pub trait Learner {
    /// Solves for all of the left factor, then all of the right. Each moves `relaxation` times as
    /// far as its solution lies.
    fn sweep(&mut self, strength: Strength, relaxation: f64);

    /// Zeroes all but the strongest components, where those stand out from what fitting errors of
    /// size `rmse` would leave. Gives how many are kept, or `None` if nothing was cut.
    fn cut_at_gap(&mut self, rmse: f64) -> Result<Option<usize>>;

    /// One shuffled pass with masks. Gives the mean squared error that its batches met.
    fn descend(&mut self, strength: Strength, steps: Steps, stream: &mut Stream) -> f64;

    /// All that passes change, for a checkpoint. It is empty where fits are too short to need one.
    fn state(&mut self) -> Vec<&mut [f32]> {
        Vec::new()
    }

    /// Shuffles as [`Self::descend`] would, and takes no step.
    fn skip_descent(&mut self, _stream: &mut Stream) {}

    /// Steps that are stable on this data, of `batch_size` observations if it is given.
    fn suitable_steps(&self, batch_size: Option<usize>) -> Steps;

    fn on_training(&self) -> Assessment;

    /// The scores on the test data or the validation slice, if there is any.
    fn on_held_out(&self) -> Option<Scores>;

    /// The objective's ridge terms, over the number of observations.
    fn ridge_terms(&self, strength: Strength) -> f64;

    /// The spectral norm of the observations' sum, were the targets noise alone. A ridge of this
    /// size just keeps the factors from fitting such noise, so the best ridge is seldom far above.
    fn noise_ridge(&self) -> f64;
}

/// The settings of SGD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    /// Multiplies the gradient of a batch's mean loss.
    pub lr: f64,
    pub batch_size: usize,
}

impl Steps {
    /// The paper's batch, where that leaves enough steps in a pass.
    const LARGEST_BATCH: usize = 2000;
    const LEAST_STEPS: usize = 200;
    /// How far one observation's error moves a row of a factor, and how far a whole batch's may.
    const MOVEMENT: f64 = 0.02;
    const MOST_MOVEMENT: f64 = 0.25;

    /// Stable steps for `count` observations of spread `unit`, at most `busiest` of which bear on
    /// one row of a factor.
    pub fn suited(count: usize, busiest: f64, unit: f64, batch_size: Option<usize>) -> Self {
        let batch_size =
            batch_size.unwrap_or((count / Self::LEAST_STEPS).clamp(1, Self::LARGEST_BATCH));
        let batch = batch_size.min(count) as f64;
        let movement = Self::MOVEMENT.min(Self::MOST_MOVEMENT * count as f64 / (batch * busiest));
        Self { lr: 0.5 * movement * batch / unit, batch_size }
    }

    /// The size of a full batch of `count` observations, and the step for each observation's
    /// error. A short last batch keeps that step, lest a few observations take huge ones.
    pub fn per_observation(self, count: usize, unit: f64) -> (usize, f64) {
        let size = self.batch_size.min(count);
        (size, 2.0 * self.lr * unit / size as f64)
    }
}

/// How factors do on their training data, with dropout off.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assessment {
    /// Of the predictions as users get them, clipped to the scale.
    pub scores: Scores,
    /// Of the predictions as the solvers see them, unclipped.
    pub mse: f64,
    /// R̂, the sum over factor columns of each one's mean squared contribution.
    pub penalty: f64,
}

/// Sums of errors.
#[derive(Clone, Copy, Debug, Default)]
pub struct Errors {
    count: usize,
    squares: f64,
    magnitudes: f64,
}

impl Errors {
    #[inline]
    pub fn add(&mut self, error: f64) {
        self.count += 1;
        self.squares += error * error;
        self.magnitudes += error.abs();
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.squares += other.squares;
        self.magnitudes += other.magnitudes;
    }

    /// The scores, where an error of 1 stands for `unit`. `None` if there were no errors.
    pub fn scores(&self, unit: f64) -> Option<Scores> {
        let count = self.count as f64;
        let mse = self.squares / count * unit * unit;
        (self.count > 0)
            .then(|| Scores::regression(mse, mse.sqrt(), self.magnitudes / count * unit))
    }
}

impl FromIterator<f64> for Errors {
    fn from_iter<I: IntoIterator<Item = f64>>(errors: I) -> Self {
        let mut sums = Self::default();
        errors.into_iter().for_each(|error| sums.add(error));
        sums
    }
}

/// The spread that the solvers divide by, so that they see the same problem on any scale. Where
/// there is none, any unit will do.
pub fn unit_of(mean_square: f64) -> f64 {
    if mean_square > 1e-60 { mean_square.sqrt() } else { 1.0 }
}

/// `value` to three significant digits, so that a person can type a chosen setting back in.
pub fn rounded(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

/// Sets each of `mask` to 0 with probability `dropout`, and to 1/(1 − `dropout`) otherwise.
pub fn draw_mask(dropout: f64, stream: &mut Stream, mask: &mut [f32]) {
    let kept = (1.0 - dropout).recip() as f32;
    mask.fill_with(|| if dropout > 0.0 && stream.random_bool(dropout) { 0.0 } else { kept });
}
