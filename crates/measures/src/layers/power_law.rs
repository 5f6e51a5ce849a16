//! A power law fitted to the tail of a layer's eigenvalues (Clauset, Shalizi and Newman 2009).

use gengap_core::random::{Rng, stream};

use super::Known;

/// Eigenvalues under this share of the largest are left out.
const FLOOR: f64 = 1e-9;
/// Fewer eigenvalues than this get no fit.
const FEWEST: usize = 10;
/// A fit counts towards the network's mean only with this many eigenvalues, and this many in its
/// tail.
const SOUND_SPECTRUM: usize = 20;
const SOUND_TAIL: usize = 8;

/// With this many resamples, the third from each end bounds 95%.
const RESAMPLES: usize = 119;

/// The density x^(−alpha), from `from` upwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PowerLaw {
    pub alpha: f64,
    /// The least eigenvalue of the tail.
    pub from: f64,
    /// The largest eigenvalue.
    pub largest: f64,
    /// How many eigenvalues the tail has.
    pub tail: usize,
    /// How many eigenvalues there were to choose it from.
    pub eigenvalues: usize,
}

impl PowerLaw {
    /// The maximum-likelihood exponent of the tail whose Kolmogorov–Smirnov distance from its own
    /// fit is least. `eigenvalues` come largest first.
    pub(super) fn fit(eigenvalues: &[f64]) -> Known<Self> {
        let largest = eigenvalues[0];
        let kept = eigenvalues.iter().take_while(|&&value| value > FLOOR * largest);
        let logs: Vec<f64> = kept.map(|value| (value / largest).ln()).collect();
        if logs.len() < FEWEST {
            return Err(format!("a fit needs {FEWEST} eigenvalues, and there are {}", logs.len()));
        }
        let (mut best, mut least) = (None, 1.0);
        let mut sum = 0.0;
        for tail in 2..=logs.len() {
            sum += logs[tail - 1];
            let mean_excess = sum / tail as f64 - logs[tail - 1];
            // Eigenvalues that differ only by the weights' rounding are no tail.
            if mean_excess > 1e-5
                && let Some(distance) = distance_within(&logs[..tail], 1.0 / mean_excess, least)
            {
                (best, least) = (Some((tail, 1.0 + 1.0 / mean_excess)), distance);
            }
        }
        let (tail, alpha) = best.ok_or("the eigenvalues are all alike")?;
        Ok(Self { alpha, from: eigenvalues[tail - 1], largest, tail, eigenvalues: logs.len() })
    }

    /// A 95% interval for the exponent, from resamples of the eigenvalues that each choose their own
    /// tail. It is widened where it would leave out the fit itself.
    pub(super) fn interval(&self, eigenvalues: &[f64]) -> Option<[f64; 2]> {
        let (kept, mut draws) = (&eigenvalues[..self.eigenvalues], stream(0, "tail", 0));
        let refit = |_| {
            let mut times = vec![0; kept.len()];
            kept.iter().for_each(|_| times[draws.random_range(0..kept.len())] += 1);
            let again = kept
                .iter()
                .zip(times)
                .flat_map(|(&value, times)| std::iter::repeat_n(value, times));
            Some(Self::fit(&Vec::from_iter(again)).ok()?.alpha)
        };
        let mut all: Vec<f64> = (0..RESAMPLES).filter_map(refit).collect();
        all.sort_by(f64::total_cmp);
        Some([all.get(2)?.min(self.alpha), all[all.len() - 3].max(self.alpha)])
    }

    pub fn standard_error(&self) -> f64 {
        (self.alpha - 1.0) / (self.tail as f64).sqrt()
    }

    /// Whether it rests on enough eigenvalues to count towards the network's mean.
    pub fn is_sound(&self) -> bool {
        self.eigenvalues >= SOUND_SPECTRUM && self.tail >= SOUND_TAIL
    }
}

/// max |1 − (xᵢ/x_min)^(−rate) − i/m| over the tail in rising order, unless that exceeds `limit`.
fn distance_within(logs: &[f64], rate: f64, limit: f64) -> Option<f64> {
    let m = logs.len();
    let gap = |i: usize| {
        (1.0 - (rate * (logs[m - 1] - logs[m - 1 - i])).exp() - i as f64 / m as f64).abs()
    };
    // A few spread-out points reject most tails, which keeps the search far from quadratic.
    let coarse = (0..m).step_by(m.div_ceil(16));
    coarse
        .chain(0..m)
        .map(gap)
        .try_fold(0.0, |worst: f64, gap| (gap <= limit).then(|| worst.max(gap)))
}
