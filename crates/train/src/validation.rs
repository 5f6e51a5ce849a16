//! Choosing the dropout rate on a slice of the training data.

use gengap_core::backend::Native;
use gengap_core::model::{Graph, Layer};
use gengap_core::random::{permutation, stream};
use gengap_core::record::{Candidate, Scores};
use gengap_core::score::Tally;
use gengap_core::{Dataset, Loss, Result, Silent, bail};

/// The rates that `--dropout auto` tries.
pub const DROPOUT_RATES: [f64; 5] = [0.0, 0.1, 0.25, 0.5, 0.75];
/// One example in this many is held out.
const HELD_OUT: usize = 5;

/// The training examples, split into those to fit and those to judge the fit on.
pub struct Validation {
    pub fitted: Dataset,
    held_out: Dataset,
}

impl Validation {
    /// Refuses data that is too small to split.
    pub fn check(data: &Dataset) -> Result<()> {
        match data.examples() {
            n if n >= 2 * HELD_OUT => Ok(()),
            n => {
                bail!("--dropout auto needs {} training examples, and there are {n}", 2 * HELD_OUT)
            }
        }
    }

    pub fn split(data: &Dataset, seed: u64) -> Result<Self> {
        let mut order = permutation(data.examples(), &mut stream(seed, "validation", 0));
        let (held_out, fitted) = order.split_at_mut(data.examples() / HELD_OUT);
        // The file's order is kept, for `--no-shuffle`.
        fitted.sort_unstable();
        Ok(Self { fitted: data.select(fitted)?, held_out: data.select(held_out)? })
    }

    /// A network's scores on the held-out examples with dropout off, unless they are not finite.
    pub fn score(&self, graph: &Graph, layers: &[Layer], loss: Loss) -> Option<Scores> {
        let tally = Tally::of(&Native::new(graph, layers, &self.held_out), loss, &Silent).ok()?;
        tally.is_finite().then(|| tally.evaluation(self.held_out.targets()).scores)
    }
}

/// Marks the candidate with the least error, or on a tie or in regression the least loss, and gives
/// its dropout rate.
pub fn choose(candidates: &mut [Candidate]) -> Option<f64> {
    let key =
        |candidate: &Candidate| [candidate.scores.error.unwrap_or(0.0), candidate.scores.loss];
    let best = candidates
        .iter_mut()
        .reduce(|best, next| if key(next) < key(best) { next } else { best })?;
    best.chosen = true;
    best.settings.get("dropout").copied()
}
