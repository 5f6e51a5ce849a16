//! What the costly measures share: workers that run the network, samples of examples, and means.

mod budget;
#[cfg(test)]
pub(crate) mod cases;
mod sample;
mod vectors;
mod workers;

pub(crate) use budget::Budget;
use gengap_core::Targets;
pub(crate) use gengap_core::backend::Weighted;
pub(crate) use gengap_core::model::{tensors, tensors_mut};
pub(crate) use sample::{Importance, Sample};
pub(crate) use vectors::{inner, parameters};
pub(crate) use workers::{Worker, Workers};

use crate::{Computed, skip};

/// How many things of this `cost` a `budget` buys, kept between `least` and `most`. Where
/// `least` would cost over twenty budgets, it goes down as far as 16.
pub(crate) fn affordable(budget: f64, cost: f64, [least, most]: [usize; 2]) -> usize {
    let least = least.min(((20.0 * budget / cost) as usize).max(16));
    ((budget / cost) as usize).max(least).min(most)
}

pub(crate) fn labels(targets: &Targets) -> Computed<&[u32]> {
    match targets {
        Targets::Classes { labels, .. } => Ok(labels),
        Targets::Values { .. } => skip("needs classes, and this is regression"),
    }
}

/// The mean of independent draws, kept by Welford's recurrence.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    pub count: usize,
    pub value: f64,
    squares: f64,
}

impl Mean {
    pub fn add(&mut self, draw: f64) {
        self.count += 1;
        let deviation = draw - self.value;
        self.value += deviation / self.count as f64;
        self.squares += deviation * (draw - self.value);
    }

    /// NaN with fewer than two draws.
    pub fn standard_error(&self) -> f64 {
        let count = self.count as f64;
        (self.squares / (count * (count - 1.0))).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_has_its_textbook_standard_error() {
        let mut mean = Mean::default();
        [1.0, 2.0, 3.0, 6.0].into_iter().for_each(|draw| mean.add(draw));
        assert_eq!(mean.value, 3.0);
        assert!((mean.standard_error() - (14.0_f64 / 12.0).sqrt()).abs() < 1e-15);
    }
}
