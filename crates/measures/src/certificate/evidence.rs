//! The few numbers that each certificate follows from, and the arithmetic.

use gengap_core::confidence::kl_inverse;
use serde::{Deserialize, Serialize};
use statrs::function::factorial::ln_binomial;

/// All that a bound needs. `delta` is the bound's own share of the chance of failure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "bound", rename_all = "snake_case")]
pub enum Evidence {
    /// A fixed classifier's errors on examples that it never saw.
    Binomial { examples: usize, errors: usize, delta: f64 },
    /// A fixed predictor's losses from `low` to `high`, on such examples or groups of them. The
    /// `limit` is what betting on the losses gives.
    Betting { examples: usize, mean: f64, low: f64, high: f64, limit: f64, delta: f64 },
    /// How often a classifier differs from one whose error is at most `certified`, and the `limit`
    /// on that rate.
    Disagreement { examples: usize, mean: f64, limit: f64, certified: f64, delta: f64 },
    /// A squared error of at most `worst` on each example, as earlier certificates bounded it.
    BoundedLoss { examples: usize, mean: f64, worst: f64, delta: f64 },
    /// A posterior's errors over `passes` passes, with new weights for each `block` examples.
    Randomized {
        examples: usize,
        passes: usize,
        block: usize,
        errors: usize,
        kl: f64,
        /// What choosing the prior adds to ln(1/δ).
        penalty: f64,
        delta: f64,
        /// The chance that the draws mislead, beside `delta`.
        delta_draws: f64,
    },
    /// The errors of one network drawn from a posterior, and ln of its density over the prior's.
    Drawn { examples: usize, errors: usize, log_ratio: f64, penalty: f64, delta: f64 },
}

/// The exact upper bound on a chance that came true `hits` times in `trials` (Clopper and
/// Pearson), rounded up.
pub fn binomial_bound(hits: usize, trials: usize, delta: f64) -> f64 {
    if hits >= trials {
        return 1.0;
    }
    // From the sample's share up the terms fall from the last one down, so the sum ends early.
    let ln_tail = |p: f64| {
        let (mut term, mut sum) = (1.0, 1.0);
        for k in (1..=hits).rev() {
            term *= k as f64 / (trials - k + 1) as f64 * (1.0 - p) / p;
            sum += term;
            if term < 1e-18 {
                break;
            }
        }
        let ln_last = hits as f64 * p.ln() + (trials - hits) as f64 * (-p).ln_1p();
        ln_binomial(trials as u64, hits as u64) + ln_last + f64::ln(sum)
    };
    let (mut low, mut high) = (hits as f64 / trials as f64, 1.0);
    for _ in 0..64 {
        let middle = 0.5 * (low + high);
        if ln_tail(middle) < delta.ln() { high = middle } else { low = middle }
    }
    high
}

/// ln(2√n/δ), which Maurer's form of the bound adds to the divergence.
pub fn ln_inverse_delta(examples: usize, delta: f64) -> f64 {
    (2.0 * (examples as f64).sqrt()).ln() - delta.ln()
}

impl Evidence {
    pub fn bound(&self) -> f64 {
        self.steps().last().map_or(f64::INFINITY, |&(_, bound)| bound)
    }

    /// What was measured, then the bound as each allowance is added.
    pub fn steps(&self) -> Vec<(&'static str, f64)> {
        const MEASURED: &str = "measured";
        const SAMPLE: &str = "finite sample";
        const LEARNED: &str = "distance from the prior";
        let pac_bayes = |error: f64, examples: usize, divergence: f64, penalty: f64, delta: f64| {
            let bound = |divergence: f64| {
                let budget = divergence + penalty + ln_inverse_delta(examples, delta);
                // Not `max`, which would turn NaN into a budget of zero.
                kl_inverse(error, if budget < 0.0 { 0.0 } else { budget / examples as f64 })
            };
            [(SAMPLE, bound(divergence.min(0.0))), (LEARNED, bound(divergence))]
        };
        match *self {
            Self::Binomial { examples, errors, delta } => vec![
                (MEASURED, errors as f64 / examples as f64),
                (SAMPLE, binomial_bound(errors, examples, delta)),
            ],
            Self::Betting { mean, limit, .. } => vec![(MEASURED, mean), (SAMPLE, limit)],
            Self::Disagreement { mean, limit, certified, .. } => {
                vec![
                    (MEASURED, mean),
                    (SAMPLE, limit),
                    ("the certified network’s error", limit + certified),
                ]
            }
            Self::BoundedLoss { examples, mean, worst, delta } => vec![
                (MEASURED, mean),
                (SAMPLE, worst * kl_inverse(mean / worst, -delta.ln() / examples as f64)),
            ],
            Self::Randomized {
                examples,
                passes,
                block,
                errors,
                kl,
                penalty,
                delta,
                delta_draws,
            } => {
                // A short last block counts as a full one that is right on the examples it lacks.
                let blocks = examples.div_ceil(block.max(1)) as f64;
                let (draws, padded) = (passes as f64 * blocks, blocks * block as f64);
                let mean = errors as f64 / (passes as f64 * padded);
                let error = kl_inverse(mean, -delta_draws.ln() / draws) * padded / examples as f64;
                let measured = errors as f64 / (passes as f64 * examples as f64);
                let first = [(MEASURED, measured), ("finite draws", error.min(1.0))];
                [first, pac_bayes(error.min(1.0), examples, kl, penalty, delta)].concat()
            }
            Self::Drawn { examples, errors, log_ratio, penalty, delta } => {
                let error = errors as f64 / examples as f64;
                [&[(MEASURED, error)], &pac_bayes(error, examples, log_ratio, penalty, delta)[..]]
                    .concat()
            }
        }
    }
}
