//! Weighted samples of the training examples, whose sums are unbiased for the sum over all.

use gengap_core::backend::Weighted;
use gengap_core::random::{Rng, Stream, permutation, stream};

use crate::Finding;

/// The share of the probabilities that is spread evenly, so that no weight is huge.
const EVEN_SHARE: f64 = 0.1;

/// How much each example is likely to matter to the loss's derivatives. Under cross-entropy they
/// all shrink with the logistic function of −margin, so a few hard examples carry nearly all.
pub(crate) struct Importance {
    /// They sum to 1.
    shares: Vec<f64>,
    running: Vec<f64>,
    seed: u64,
}

/// Distinct examples, each weighted by one over its chance of being picked.
pub(crate) struct Sample {
    pub members: Vec<Weighted>,
    /// How many examples there are in all.
    pub of: usize,
}

impl Importance {
    pub fn new(sizes: &[f64], seed: u64) -> Self {
        let (total, even) = (sizes.iter().sum::<f64>(), EVEN_SHARE / sizes.len() as f64);
        let shares: Vec<f64> =
            sizes.iter().map(|size| (1.0 - EVEN_SHARE) * size / total + even).collect();
        let running = shares.iter().scan(0.0, |sum, share| {
            *sum += share;
            Some(*sum)
        });
        Self { running: running.collect(), shares, seed }
    }

    pub fn examples(&self) -> usize {
        self.shares.len()
    }

    /// One example, independent of any other draw, that stands for all.
    pub fn draw(&self, stream: &mut Stream) -> Weighted {
        let point: f64 = stream.random();
        let example = self.running.partition_point(|&sum| sum < point).min(self.examples() - 1);
        Weighted { example, weight: 1.0 / self.shares[example] }
    }

    /// `count` examples, or all if there are no more, by systematic sampling in a random order.
    pub fn sample(&self, count: usize) -> Sample {
        let of = self.examples();
        if count >= of {
            return Sample {
                members: (0..of).map(|example| Weighted { example, weight: 1.0 }).collect(),
                of,
            };
        }
        // Chances follow the shares but stop at 1, and what they lose goes to the others.
        let mut falling = self.shares.clone();
        falling.sort_by(|a, b| b.total_cmp(a));
        let (mut places, mut rest) = (count as f64, 1.0);
        for share in falling.iter().take(count - 1) {
            if share * places < rest {
                break;
            }
            (places, rest) = (places - 1.0, rest - share);
        }
        let mut stream = stream(self.seed, "picks", count as u64);
        let mut credit: f64 = stream.random();
        let mut members = Vec::with_capacity(count);
        for example in permutation(of, &mut stream) {
            let chance = (self.shares[example] * places / rest).min(1.0);
            credit += chance;
            if credit >= 1.0 {
                credit -= 1.0;
                members.push(Weighted { example, weight: 1.0 / chance });
            }
        }
        Sample { members, of }
    }
}

impl Sample {
    pub fn is_everything(&self) -> bool {
        self.members.len() == self.of
    }

    /// The mean over all examples of a quantity with these values on the members, and its standard
    /// error (Horvitz and Thompson's estimate, with Hájek's variance).
    pub fn mean(&self, values: &[f64]) -> (f64, f64) {
        let terms = || {
            let pairs = self.members.iter().zip(values);
            pairs.map(|(pick, value)| (pick.weight * value, 1.0 - 1.0 / pick.weight))
        };
        let total: f64 = terms().map(|(term, _)| term).sum();
        let unsampled = terms().map(|(_, unsampled)| unsampled).sum::<f64>().max(f64::MIN_POSITIVE);
        let usual = terms().map(|(term, unsampled)| unsampled * term).sum::<f64>() / unsampled;
        let variance: f64 =
            terms().map(|(term, unsampled)| unsampled * (term - usual).powi(2)).sum();
        (total / self.of as f64, variance.sqrt() / self.of as f64)
    }

    /// Says in `finding` how many examples it rests on, with its standard error if not on all.
    pub fn disclosed(&self, finding: Finding, standard_error: f64) -> Finding {
        let (count, of) = (self.members.len(), self.of);
        let finding = finding.detail("examples", count);
        if self.is_everything() {
            return finding;
        }
        finding
            .standard_error(standard_error)
            .note(format_args!("from a weighted sample of {count} of the {of} training examples"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::Mean;

    #[test]
    fn samples_are_unbiased_and_know_their_error() {
        let sizes: Vec<f64> = (0..500).map(|i| (-0.02 * f64::from(i)).exp()).collect();
        let value = |example: usize| sizes[example] * (1 + example % 3) as f64;
        let exact = (0..500).map(value).sum::<f64>() / 500.0;
        let [mut sampled, mut claimed, mut drawn] = [Mean::default(); 3];
        for seed in 0..400 {
            let importance = Importance::new(&sizes, seed);
            let sample = importance.sample(100);
            assert_eq!(sample.members.len(), 100);
            let (mean, error) =
                sample.mean(&Vec::from_iter(sample.members.iter().map(|p| value(p.example))));
            sampled.add(mean);
            claimed.add(error);
            let pick = importance.draw(&mut stream(seed, "test", 0));
            drawn.add(pick.weight * value(pick.example) / 500.0);
        }
        for mean in [sampled, drawn] {
            assert!((mean.value - exact).abs() < 3.0 * mean.standard_error());
        }
        let spread = sampled.standard_error() * 20.0;
        assert!((claimed.value / spread - 1.0).abs() < 0.15, "{} for {spread}", claimed.value);
    }
}
