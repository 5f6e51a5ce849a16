//! A bound on the mean of values from 0 to 1, by betting (Waudby-Smith and Ramdas 2024).

/// A bet never risks more than this share of the capital.
const STAKE: f64 = 0.75;
/// The capital is kept between this and its inverse, by counting how often it was multiplied so.
const SMALL: f64 = 1e-100;

/// The least mean that a gambler who bets on `values`, in their order, can refute at `delta`; or 1.
/// It is rounded up.
pub fn betting_bound(values: &[f64], delta: f64) -> f64 {
    let (mut sum, mut squares, mut count) = (0.5, 0.25, 1.0);
    let size = -2.0 * delta.ln() / values.len() as f64;
    let bet = |&value: &f64| {
        let bet = f64::sqrt(size * count / squares);
        (sum, count) = (sum + value, count + 1.0);
        squares += (value - sum / count).powi(2);
        bet
    };
    let bets: Vec<f64> = values.iter().map(bet).collect();
    let refutes = |mean: f64| {
        let (most, goal, mut capital, mut debts) = (STAKE / (1.0 - mean), 1.0 / delta, 1.0, 0);
        for (value, &bet) in values.iter().zip(&bets) {
            capital *= 1.0 + if bet < most { bet } else { most } * (mean - value);
            if debts == 0 && capital >= goal {
                return true;
            } else if capital < SMALL {
                (capital, debts) = (capital / SMALL, debts + 1);
            } else if debts > 0 && capital > 1.0 {
                (capital, debts) = (capital * SMALL, debts - 1);
            }
        }
        false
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
    #[test]
    fn the_bound_matches_a_vector_worked_elsewhere() {
        let values: Vec<f64> =
            (1..=200).map(|i| (f64::from(37 * i % 101) / 100.0).powi(4)).collect();
        assert!((values.iter().sum::<f64>() / 200.0 - 0.204_194).abs() < 1e-6);
        assert!((super::betting_bound(&values, 0.05) - 0.258_018).abs() < 1e-6);
        assert_eq!(super::betting_bound(&[1.0; 50], 0.05), 1.0);
    }
}
