//! The statistics that certified bounds share, for networks and for matrices.

use std::f64::consts::LN_2;

/// A point 2^(k/8) of the grid on which a bound may pick a quantity after seeing the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridPoint(pub i32);

impl GridPoint {
    const STEP: f64 = LN_2 / 8.0;

    /// The least point, from 2⁻⁴⁰ up, whose natural logarithm is at least `ln`.
    pub fn above_ln(ln: f64) -> Self {
        Self(((ln / Self::STEP).ceil() as i32).max(-320))
    }

    /// The greatest point whose natural logarithm is at most `ln`.
    pub fn below_ln(ln: f64) -> Self {
        Self((ln / Self::STEP).floor() as i32)
    }

    pub fn ln(self) -> f64 {
        f64::from(self.0) * Self::STEP
    }

    pub fn value(self) -> f64 {
        (f64::from(self.0) / 8.0).exp2()
    }

    /// What picking this point adds to ln(1/δ). Over the grid, exp(−penalty) sums to 1.
    pub fn penalty(self) -> f64 {
        let k = f64::from(self.0).abs();
        (1.5 * (k + 1.0) * (k + 2.0)).ln()
    }
}

/// The confidence term of a Rademacher bound for losses in [0, 1]: 3·√(ln_inverse_delta/2n), where
/// `ln_inverse_delta` is ln(1/δ) with all penalties.
pub fn deviation(ln_inverse_delta: f64, examples: usize) -> f64 {
    3.0 * (ln_inverse_delta / (2.0 * examples as f64)).sqrt()
}

/// The largest p ≥ `mean` with kl(`mean` ‖ p) ≤ `budget`, rounded up.
pub fn kl_inverse(mean: f64, budget: f64) -> f64 {
    let part = |q: f64, p: f64| if q > 0.0 { q * (q / p).ln() } else { 0.0 };
    let (mut low, mut high) = (mean.min(1.0), 1.0);
    for _ in 0..64 {
        let middle = 0.5 * (low + high);
        if part(mean, middle) + part(1.0 - mean, 1.0 - middle) > budget {
            high = middle;
        } else {
            low = middle;
        }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kl_inverse_matches_known_values() {
        assert!((kl_inverse(0.1, 0.05) - 0.220_078_60).abs() < 1e-8);
        assert!((kl_inverse(0.0, 0.01) - 0.009_950_17).abs() < 1e-8);
        for (mean, budget) in [(1.0, 0.0), (1.5, 0.1), (0.2, f64::INFINITY), (0.2, f64::NAN)] {
            assert_eq!(kl_inverse(mean, budget), 1.0);
        }
    }

    #[test]
    fn the_grid_rounds_outwards_and_its_penalties_share_out_one() {
        assert_eq!(GridPoint::above_ln(3.0_f64.ln()), GridPoint(13));
        assert_eq!(GridPoint::below_ln(3.0_f64.ln()), GridPoint(12));
        assert_eq!(GridPoint::above_ln(f64::NEG_INFINITY).value(), 0.5_f64.powi(40));
        let total: f64 = (-100_000..=100_000).map(|k| (-GridPoint(k).penalty()).exp()).sum();
        assert!(total < 1.0 && total > 0.9999);
    }
}
