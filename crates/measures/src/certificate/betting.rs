//! A bound on the mean of values from 0 to 1, by betting (Waudby-Smith and Ramdas 2024).
//!
//! The capital is shared among fixed bets, so the order of the values plays no part. Bets that learn
//! as they go are a little tighter, but fail on a table that was sorted by its losses, even after a
//! seeded shuffle: that is the same shuffle for every sample.

use std::array::from_fn;

const BETS: usize = 8;
const BOLDEST: f64 = 2.0;
/// A bet never risks more than this share of its capital.
const STAKE: f64 = 0.95;
/// So many factors cannot leave the range of a float.
const RUN: usize = 128;

/// The least mean that a gambler who bets on `values` can refute at `delta`; or 1. It is rounded up.
pub fn betting_bound(values: &[f64], delta: f64) -> f64 {
    // This bet suits the greatest variance that such values can have.
    let meekest = f64::sqrt(-8.0 * delta.ln() / values.len() as f64);
    let bets: [f64; BETS] =
        from_fn(|at| meekest * (BOLDEST / meekest).powf(at as f64 / (BETS - 1) as f64));
    let refutes = |mean: f64| {
        let (bets, mut logs) = (bets.map(|it| it.min(STAKE / (1.0 - mean))), [0.0; BETS]);
        for run in values.chunks(RUN) {
            let mut capitals = [1.0_f64; BETS];
            for value in run {
                for at in 0..BETS {
                    capitals[at] *= 1.0 + bets[at] * (mean - value);
                }
            }
            logs = from_fn(|at| logs[at] + capitals[at].ln());
        }
        logs.iter().map(|it| it.exp()).sum::<f64>() >= BETS as f64 / delta
    };
    let (mut low, mut high) = (0.0, 1.0);
    while high - low > 1e-8 * high && high > 1e-12 {
        let middle = 0.5 * (low + high);
        if refutes(middle) { high = middle } else { low = middle }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::betting_bound;

    #[test]
    fn the_bound_is_numpys_in_any_order() {
        let mut values =
            Vec::from_iter((1..=200).map(|i| (f64::from(37 * i % 101) / 100.0).powi(4)));
        assert!((values.iter().sum::<f64>() / 200.0 - 0.204_194).abs() < 1e-6);
        for _ in 0..2 {
            assert!((betting_bound(&values, 0.05) - 0.263_221).abs() < 1e-6);
            values.sort_by(f64::total_cmp);
        }
        assert_eq!(betting_bound(&[1.0; 50], 0.05), 1.0);
    }

    #[test]
    fn on_sorted_errors_it_is_never_below_the_exact_bound() {
        for (count, errors) in [500, 1000].into_iter().flat_map(|n| (0..40).map(move |k| (n, k))) {
            let values = Vec::from_iter((0..count).map(|at| f64::from(at + errors >= count)));
            let exact = crate::certificate::evidence::binomial_bound(errors, count, 0.05);
            assert!((exact..1.7 * exact).contains(&betting_bound(&values, 0.05)), "{errors}");
        }
    }
}
