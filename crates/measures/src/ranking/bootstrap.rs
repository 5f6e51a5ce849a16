//! Resampling runs, and the intervals that come of it.

use gengap_core::random::{Rng, stream};
use gengap_core::stats::quantile;

use super::pairs::{LANES, Weights};

/// Batches of samples, each with the weight of all `rows`. The first sample is `runs` itself, the
/// next `resamples` are drawn from it with replacement, and any left in the last batch are empty.
pub fn weights(runs: &[usize], rows: usize, resamples: usize, seed: u64) -> Vec<Vec<Weights>> {
    let mut batches = vec![vec![[0_u8; LANES]; rows]; (resamples + 1).div_ceil(LANES)];
    runs.iter().for_each(|&run| batches[0][run][0] = 1);
    for sample in 1..=resamples {
        let mut random = stream(seed, "bootstrap", sample as u64);
        for _ in runs {
            let run = runs[random.random_range(0..runs.len())];
            batches[sample / LANES][run][sample % LANES] += 1;
        }
    }
    batches
}

/// The 95% interval of the score `samples[0]`, which cannot be below `least` or above 1.
///
/// It is the middle 95% of the resamples, moved so that their median falls on the score: repeated
/// runs make every group look more orderly than it is, which would push the interval off it.
pub fn interval(samples: &[Option<f64>], least: f64) -> Option<[f64; 2]> {
    let score = samples[0]?;
    let resampled: Vec<f64> = samples[1..].iter().flatten().copied().collect();
    let median = quantile(&resampled, 0.5);
    let end = |share| (score + (quantile(&resampled, share) - median)).clamp(least, 1.0);
    (!resampled.is_empty()).then(|| [0.025, 0.975].map(end))
}
