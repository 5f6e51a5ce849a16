//! The sign error of Dziugaite et al. 2020.
//!
//! An environment is two configurations that differ in one setting. Its error is the weighted
//! share of its pairs of runs, one from each side, that the measure puts in the wrong order; a tie
//! in the measure is half wrong.

use gengap_core::study::Column;
use gengap_core::{Observer, Result};
use rayon::prelude::*;

use super::Options;
use super::design::{Design, split};
use super::pairs::{Group, LANES, Pairs};

/// Measures that share one pass over the pairs, and so one computation of each pair's weight.
const BLOCK: usize = 16;

/// One measure's errors over the environments that count for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignErrors {
    pub count: usize,
    pub sum: f64,
    pub worst: f64,
}

impl SignErrors {
    /// Counts each pair that differs in the target as an environment.
    fn add_pairs(&mut self, pairs: Pairs) {
        let tied = pairs.differing_in_target - pairs.concordant - pairs.discordant;
        self.count += pairs.differing_in_target as usize;
        self.sum += pairs.discordant + 0.5 * tied;
        self.worst = self.worst.max(pairs.discordant.min(1.0)).max(0.5 * tied.min(1.0));
    }
}

pub fn sign_errors(
    measures: &[&Column],
    target: &[f64],
    design: &Design,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Vec<SignErrors>> {
    // Each line holds the configurations that differ from one another in one setting alone.
    let partitions = design.settings.iter().zip(&design.varying);
    let lines: Vec<_> = partitions
        .flat_map(|(&s, groups)| groups.iter().map(move |runs| split(runs, &[s])))
        .collect();
    let of_block = |block: &[&Column]| {
        let value = |run: usize, lane: usize| block.get(lane).map_or(f64::NAN, |m| m.values[run]);
        let rows: Vec<[f64; BLOCK]> =
            (0..target.len()).map(|run| std::array::from_fn(|lane| value(run, lane))).collect();
        let mut errors = vec![SignErrors::default(); block.len()];
        let once = vec![[1; LANES]; target.len()];
        for line in &lines {
            // As in a random search: each environment is one pair, and all of them weigh alike.
            if options.test_examples.is_none() && line.iter().all(|runs| runs.len() == 1) {
                let runs = line.concat();
                for (errors, measure) in errors.iter_mut().zip(block) {
                    if options.min_pairs <= 1 {
                        errors.add_pairs(
                            Group::new(&runs, &measure.values, target)
                                .count(&once, &mut Vec::new())[0],
                        );
                    }
                }
                continue;
            }
            for (index, one) in line.iter().enumerate() {
                observer.check()?;
                for other in &line[..index] {
                    let tally = Tally::of(one, other, &rows, target, options.test_examples);
                    tally.add_to(&mut errors, options.min_pairs);
                }
            }
        }
        Ok(errors)
    };
    Ok(measures.par_chunks(BLOCK).map(of_block).collect::<Result<Vec<_>>>()?.concat())
}

/// How far a difference in the target can be trusted. With m test examples, Hoeffding's inequality
/// puts both gaps within half the difference of their true values with probability at least
/// χ = (1 − 2·exp(−m·difference²/2))², and the weight is what χ has above ½.
fn weight(difference: f64, test_examples: Option<usize>) -> f64 {
    let Some(examples) = test_examples else { return f64::from(difference != 0.0) };
    let one_is_close =
        (1.0 - 2.0 * (-0.5 * examples as f64 * difference * difference).exp()).max(0.0);
    (one_is_close * one_is_close - 0.5).max(0.0)
}

/// Sums over one environment's pairs, for each measure of a block.
#[derive(Default)]
struct Tally {
    weight: [f64; BLOCK],
    squared_weight: [f64; BLOCK],
    wrong: [f64; BLOCK],
}

impl Tally {
    fn of(
        one: &[usize],
        other: &[usize],
        rows: &[[f64; BLOCK]],
        target: &[f64],
        test_examples: Option<usize>,
    ) -> Self {
        let mut tally = Self::default();
        for (a, b) in one.iter().flat_map(|&a| other.iter().map(move |&b| (a, b))) {
            let weight = weight(target[a] - target[b], test_examples);
            let (low, high) = if target[a] < target[b] { (a, b) } else { (b, a) };
            for (lane, (low, high)) in rows[low].iter().zip(&rows[high]).enumerate() {
                let weight = if low.is_nan() | high.is_nan() { 0.0 } else { weight };
                tally.weight[lane] += weight;
                tally.squared_weight[lane] += weight * weight;
                tally.wrong[lane] +=
                    weight * 0.5 * (f64::from(low > high) + f64::from(low >= high));
            }
        }
        tally
    }

    /// An environment counts if its effective number of pairs, (Σw)²/Σw², reaches `min_pairs`.
    fn add_to(&self, errors: &mut [SignErrors], min_pairs: usize) {
        let least = min_pairs as f64 * (1.0 - 1e-9);
        for (lane, errors) in errors.iter_mut().enumerate() {
            let weight = self.weight[lane];
            if weight > 0.0 && weight * weight >= least * self.squared_weight[lane] {
                let error = self.wrong[lane] / weight;
                errors.count += 1;
                errors.sum += error;
                errors.worst = errors.worst.max(error);
            }
        }
    }
}
