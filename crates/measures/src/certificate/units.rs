//! A predictor's losses on independent units, which are examples or groups of them.

use gengap_core::{Result, bail};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::Evidence;
use super::betting::betting_bound;
use super::evidence::binomial_bound;

/// With fewer groups than this, no bound says anything.
pub const FEWEST_GROUPS: usize = 10;

/// What a loss can be, as far as that is known before any is seen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    ZeroOrOne,
    Between([f64; 2]),
}

impl Scale {
    pub fn ends(self) -> [f64; 2] {
        if let Self::Between(ends) = self { ends } else { [0.0, 1.0] }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Units {
    /// In an order which is the same for any two predictors on the same examples.
    losses: Vec<f64>,
    scale: Scale,
}

impl Units {
    /// From each example's loss and group. With no groups, each example is a unit.
    pub fn new(mut losses: Vec<f64>, groups: &[u64], mut scale: Scale) -> Result<Self> {
        if !groups.is_empty() {
            let mut sums: IndexMap<u64, [f64; 2]> = IndexMap::new();
            for (&group, loss) in groups.iter().zip(&losses) {
                let [sum, count] = sums.entry(group).or_default();
                (*sum, *count) = (*sum + loss, *count + 1.0);
            }
            if sums.len() < FEWEST_GROUPS {
                bail!(
                    "there are only {} groups, and a bound needs at least {FEWEST_GROUPS}",
                    sums.len()
                );
            }
            (losses, scale) = (
                sums.values().map(|[sum, count]| sum / count).collect(),
                Scale::Between(scale.ends()),
            );
        }
        Ok(Self { losses, scale })
    }

    pub fn count(&self) -> usize {
        self.losses.len()
    }

    pub fn mean(&self) -> f64 {
        self.losses.iter().sum::<f64>() / self.count() as f64
    }

    /// This predictor's losses less another's on the same units.
    pub fn less(&self, other: &Self) -> Self {
        let ([low, high], losses) = (self.scale.ends(), self.losses.iter().zip(&other.losses));
        Self {
            losses: losses.map(|(a, b)| a - b).collect(),
            scale: Scale::Between([low - high, high - low]),
        }
    }

    /// What the bound from above on the true mean follows from.
    pub fn evidence(&self, delta: f64) -> Evidence {
        let (examples, mean, [low, high]) = (self.count(), self.mean(), self.scale.ends());
        match self.scale {
            Scale::ZeroOrOne => Evidence::Binomial { examples, errors: self.ones(), delta },
            Scale::Between(_) => {
                let limit = (low + (high - low) * self.reach(delta, |share| share)).max(mean);
                Evidence::Betting { examples, mean, low, high, limit, delta }
            }
        }
    }

    /// An interval for the true mean, which fails with a chance of at most `delta`.
    pub fn interval(&self, delta: f64) -> [f64; 2] {
        let ([low, high], count, each) = (self.scale.ends(), self.count(), delta / 2.0);
        let lower = match self.scale {
            Scale::ZeroOrOne => 1.0 - binomial_bound(count - self.ones(), count, each),
            Scale::Between(_) => high - (high - low) * self.reach(each, |share| 1.0 - share),
        };
        [lower.min(self.mean()), self.evidence(each).bound()]
    }

    fn ones(&self) -> usize {
        self.losses.iter().filter(|&&loss| loss != 0.0).count()
    }

    fn reach(&self, delta: f64, side: impl Fn(f64) -> f64) -> f64 {
        let [low, high] = self.scale.ends();
        let shares =
            self.losses.iter().map(|loss| side(((loss - low) / (high - low)).clamp(0.0, 1.0)));
        betting_bound(&Vec::from_iter(shares), delta)
    }
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, Stream, stream};

    use super::*;

    /// Checks that `fails` holds in no more of 2,000 simulations than δ = 0.05 allows.
    fn seldom(name: &str, fails: impl Fn(&mut Stream) -> bool) {
        let count = (0..2000).filter(|&seed| fails(&mut stream(seed, name, 0))).count();
        println!("{name}: {count} of 2000");
        assert!(count <= 100, "{name}: {count}");
    }

    fn plain(losses: impl Iterator<Item = f64>, scale: Scale) -> Units {
        Units::new(losses.collect(), &[], scale).unwrap()
    }

    const UNIT: Scale = Scale::Between([0.0, 1.0]);

    #[test]
    fn bounds_on_skewed_and_sorted_losses_fail_seldom() {
        seldom("skewed", |draws| {
            let mut losses = Vec::from_iter((0..200).map(|_| draws.random::<f64>().powi(8)));
            losses.sort_by(f64::total_cmp);
            plain(losses.into_iter(), UNIT).evidence(0.05).bound() < 1.0 / 9.0
        });
        // A smoothed cross-entropy is like this: mostly small, and seldom at its far end.
        seldom("rare and large", |draws| {
            let losses = (0..150).map(|_| if draws.random_bool(0.02) { 15.0 } else { 3.0 });
            plain(losses, Scale::Between([0.01, 15.0])).evidence(0.05).bound() < 3.24
        });
    }

    #[test]
    fn groups_are_needed_and_enough() {
        // Each group is all right or all wrong, and the wrong ones are the smaller.
        let sample = |draws: &mut Stream| {
            let group = |group| {
                if draws.random_bool(0.3) { vec![(1.0, group); 2] } else { vec![(0.0, group); 9] }
            };
            (0..60_u64).flat_map(group).unzip::<_, _, Vec<f64>, Vec<u64>>()
        };
        seldom("grouped", |draws| {
            let (losses, groups) = sample(draws);
            Units::new(losses, &groups, Scale::ZeroOrOne).unwrap().evidence(0.05).bound() < 0.3
        });
        let (losses, groups) = sample(&mut stream(0, "once", 0));
        assert!(plain(losses.iter().copied(), Scale::ZeroOrOne).evidence(0.05).bound() < 0.2);
        assert!(Units::new(losses[..9].to_vec(), &groups[..9], UNIT).is_err());
    }

    #[test]
    fn paired_intervals_and_disagreement_fail_seldom() {
        // One is wrong below 0.2, and the other from 0.03 to 0.26.
        let sample = |draws: &mut Stream, wrong: &[fn(f64) -> bool]| {
            let points = Vec::from_iter((0..300).map(|_| draws.random::<f64>()));
            Vec::from_iter(
                wrong
                    .iter()
                    .map(|is| plain(points.iter().map(|&it| f64::from(is(it))), Scale::ZeroOrOne)),
            )
        };
        seldom("paired", |draws| {
            let both = sample(draws, &[|it| it < 0.2, |it| (0.03..0.26).contains(&it)]);
            let found =
                [(both[0].clone(), 0.2), (both[1].clone(), 0.23), (both[0].less(&both[1]), -0.03)];
            found.iter().any(|(units, truth)| {
                let [low, high] = units.interval(0.05 / 3.0);
                !(low..=high).contains(truth)
            })
        });
        // The model is wrong wherever the certified one is, and wherever the two differ.
        seldom("disagreement", |draws| {
            let certified = sample(draws, &[|it| it < 0.1])[0].evidence(0.025).bound();
            let errors = sample(draws, &[|it| it > 0.95])[0].ones();
            let rate = binomial_bound(errors, 300, 0.025);
            Evidence::Disagreement {
                examples: 300,
                mean: errors as f64 / 300.0,
                limit: rate,
                certified,
                delta: 0.025,
            }
            .bound()
                < 0.15
        });
    }
}
