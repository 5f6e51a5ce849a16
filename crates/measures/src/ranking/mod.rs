//! Which measure predicts the gap: rank statistics over the runs of a study.

mod bootstrap;
mod design;
mod pairs;
mod scores;
mod sign_error;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};

use design::Design;
use gengap_core::record::DOCUMENT_FORMAT;
use gengap_core::study::{Column, Ranked, Ranking, Setting};
use gengap_core::{Observer, Result, bail};
use rayon::prelude::*;
pub use scores::FEWEST_FOR_INTERVALS;

/// Any measure orders two runs perfectly, one way or the other.
const FEWEST: usize = 3;

/// The settings of [`rank`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    /// By default 1000, falling to 200 for the largest studies. 0 gives no intervals.
    pub resamples: Option<usize>,
    pub seed: u64,
    /// The size of the test set on which the target, an error rate, was estimated.
    pub test_examples: Option<usize>,
    /// The least effective number of pairs for a sign error to count.
    pub min_pairs: usize,
}

/// Scores each measure against `target`, over the runs that have both.
pub fn rank(
    target: &Column,
    settings: &[Setting],
    measures: &[&Column],
    options: &Options,
    observer: &dyn Observer,
) -> Result<Ranking> {
    let runs: Vec<usize> =
        (0..target.values.len()).filter(|&run| !target.values[run].is_nan()).collect();
    if runs.iter().all(|&run| target.values[run] == target.values[runs[0]]) {
        bail!(
            "a ranking needs runs that differ in {:?}, and no two of the {} here do",
            target.name,
            runs.len()
        );
    }
    let resamples = options.resamples.unwrap_or((2_000_000 / runs.len()).clamp(200, 1000));
    let weights = bootstrap::weights(&runs, target.values.len(), resamples, options.seed);
    let design = Design::new(runs, settings);

    let done = AtomicU64::new(0);
    let score = |measure: &&Column| {
        let scored = scores::score(measure, target, &design, &weights, observer);
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        observer.progress("ranking", done, measures.len() as u64, "");
        scored
    };
    let scored: Vec<_> = measures.par_iter().map(score).collect::<Result<_>>()?;
    let errors = sign_error::sign_errors(measures, &target.values, &design, options, observer)?;

    let (mut ranking, mut taus) = (Ranking::default(), std::collections::HashMap::new());
    for ((measure, scored), errors) in measures.iter().zip(scored).zip(errors) {
        let is_rare = |ranked: &Ranked| {
            ranked.runs < FEWEST || ranked.runs < FEWEST_FOR_INTERVALS.min(design.runs.len() / 2)
        };
        match scored.filter(|(ranked, _)| !is_rare(ranked)) {
            Some((mut ranked, tau)) => {
                taus.insert(ranked.measure.clone(), tau);
                ranked.status = measure.claim();
                ranked.environments = errors.count;
                ranked.worst_sign_error = (errors.count > 0).then_some(errors.worst);
                ranked.mean_sign_error =
                    (errors.count > 0).then(|| errors.sum / errors.count as f64);
                ranking.ranking.push(ranked);
            }
            None => drop(
                ranking.skipped.insert(measure.name.clone(), why_not(measure, target, &design)),
            ),
        }
    }
    ranking.ranking.sort_by(|a, b| b.kendall_tau.total_cmp(&a.kendall_tau));
    ranking.ranking.sort_by_key(|ranked| ranked.is_partial(design.runs.len()));
    let best = ranking.ranking.first().map(|best| &taus[&best.measure]);
    for ranked in ranking.ranking.iter_mut().filter(|it| it.kendall_tau_interval.is_some()) {
        let pairs = taus[&ranked.measure].iter().zip(best.into_iter().flatten());
        let differences = Vec::from_iter(pairs.map(|(&own, &best)| Some(own? - best?)));
        ranked.difference_to_best = bootstrap::interval(&differences, -2.0);
    }
    ranking.format = DOCUMENT_FORMAT;
    ranking.target = target.name.clone();
    ranking.runs = design.runs.len();
    ranking.settings = design.settings.iter().map(|setting| setting.name.clone()).collect();
    ranking.resamples = resamples;
    ranking.test_examples = options.test_examples;
    Ok(ranking)
}

/// Why a measure is not ranked.
fn why_not(measure: &Column, target: &Column, design: &Design) -> String {
    let runs = design.runs.iter().copied().filter(|&run| !measure.values[run].is_nan());
    let runs: Vec<usize> = runs.collect();
    let is_constant = |of: &Column| runs.iter().all(|&run| of.values[run] == of.values[runs[0]]);
    match runs.len() {
        0 | 1 => "fewer than two runs have it".to_owned(),
        _ if is_constant(measure) => "it is the same in every run".to_owned(),
        _ if is_constant(target) => "the runs that have it all have the same target".to_owned(),
        few => format!("only {few} runs have it, which chance alone could put in order"),
    }
}
