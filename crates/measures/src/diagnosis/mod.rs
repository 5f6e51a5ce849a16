//! What a model's scores are to be held against, and what is likely to be wrong. docs/findings.md
//! states each rule.

mod fit;
mod inputs;
mod labels;
mod unlabelled;

use std::collections::HashMap;

use gengap_core::record::{Baseline, Evaluation};
use gengap_core::{Dataset, Loss, Record, Targets};
pub use unlabelled::{ESTIMATED_ERROR, estimated_error};

use crate::Context;
use crate::certificate::binomial_bound;
use crate::context::{Pass, TrainPass};

/// A model on its training or its test examples.
#[derive(Clone, Copy)]
struct Side<'a> {
    scores: Evaluation,
    pass: &'a Pass,
    targets: &'a Targets,
    /// Where gengap has the inputs themselves.
    data: Option<&'a Dataset>,
    groups: &'a [u64],
}

impl Side<'_> {
    /// The error, or else the mean squared error.
    fn loss(&self) -> f64 {
        self.scores.scores.error.unwrap_or(self.scores.scores.rmse.unwrap_or(f64::NAN).powi(2))
    }

    /// How many examples are independent for certain.
    fn units(&self) -> usize {
        let distinct = std::collections::HashSet::<_>::from_iter(self.groups).len();
        if distinct > 0 { distinct } else { self.scores.examples }
    }

    /// Where the error on new examples lies at 95%. Examples in groups count for as many
    /// independent ones as would give their variance.
    fn interval(&self) -> Option<[f64; 2]> {
        let (error, mut count) = (self.scores.scores.error?, self.scores.examples as f64);
        let mut excesses: HashMap<u64, f64> = HashMap::new();
        for (&group, &margin) in self.groups.iter().zip(&self.pass.margins) {
            *excesses.entry(group).or_default() += f64::from(margin <= 0.0) - error;
        }
        if !excesses.is_empty() {
            let mut squares = Vec::from_iter(excesses.values().map(|it| (it / count).powi(2)));
            squares.sort_by(f64::total_cmp);
            count = (error * (1.0 - error) / squares.iter().sum::<f64>())
                .max(excesses.len() as f64)
                .min(count);
        }
        let upper = |share: f64| {
            binomial_bound((share * count).round() as usize, count.round() as usize, 0.025)
                .max(share)
        };
        Some([1.0 - upper(1.0 - error), upper(error)])
    }
}

/// How many examples have each class.
fn class_counts(targets: &Targets) -> Vec<usize> {
    let Targets::Classes { labels, count } = targets else { return Vec::new() };
    let mut counts = vec![0; *count];
    labels.iter().for_each(|&label| counts[label as usize] += 1);
    counts
}

/// The error, or the mean squared error, on `scored` of the best constant for `train`.
fn constant_loss(train: &Targets, scored: &Targets) -> f64 {
    match (train, scored) {
        (Targets::Values { values, width }, Targets::Values { values: others, .. }) => {
            let mean = |at| {
                values[at..].iter().step_by(*width).map(|&it| f64::from(it)).sum::<f64>()
                    / train.len() as f64
            };
            let means = Vec::from_iter((0..*width).map(mean));
            let squares = others
                .iter()
                .zip(means.iter().cycle())
                .map(|(&it, mean)| (f64::from(it) - mean).powi(2));
            squares.sum::<f64>() / others.len() as f64
        }
        _ => {
            let counts = class_counts(train);
            let commonest = (0..counts.len()).rev().max_by_key(|&class| counts[class]).unwrap_or(0);
            1.0 - class_counts(scored)[commonest] as f64 / scored.len() as f64
        }
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Fills the record's baseline, the interval of its gap, and its findings.
pub(crate) fn diagnose(context: &Context, test: Option<&Pass>, record: &mut Record) {
    let Ok(train) = context.shared::<TrainPass>() else { return };
    let (sampling, model) = (&context.options.sampling, context.model().ok());
    let side = |at: usize, pass| {
        let (scores, backend) = ([record.train, record.test][at]?, context.backends()[at]?);
        let data = context.subject.examples()[at].filter(|_| model.is_some());
        Some(Side { scores, pass, targets: backend.targets(), data, groups: &sampling.groups[at] })
    };
    let (Some(train), test) = (side(0, &train.0), test.and_then(|pass| side(1, pass))) else {
        return;
    };
    let is_classes = train.targets.classes().is_some();
    if context.options.has_own_loss && !is_classes {
        return;
    }
    let mut baseline = Baseline::default();
    let constant = constant_loss(train.targets, test.unwrap_or(train).targets);
    (baseline.error, baseline.rmse) =
        (is_classes.then_some(constant), (!is_classes).then(|| constant.sqrt()));
    let has_probabilities = is_classes && context.loss().is_ok_and(|it| it == Loss::CrossEntropy);
    let columns = model.map_or(&[][..], |it| &it.preprocessing.columns);
    let shift = test
        .filter(|_| !sampling.symmetrized)
        .and_then(|test| inputs::shift(&train, &test, columns, sampling.random_labels == 0.0));
    let overfitting = test
        .filter(|_| shift.is_none())
        .and_then(|test| fit::overfitting(&train, &test, constant, &record.history));
    let found = [
        inputs::repeats(sampling.leaked, test.as_ref()),
        inputs::giveaway(&train, columns),
        shift,
        fit::no_better(&test.unwrap_or(train), constant),
        overfitting,
        fit::underfitting(&train, test.as_ref(), &record.history),
    ];
    let others = [
        labels::imbalance(&train, test.as_ref()),
        test.filter(|_| has_probabilities).and_then(|test| fit::miscalibration(&test)),
        test.and_then(|test| fit::small_test_set(&test)),
    ];
    let noise = labels::noise(&train, test.as_ref());
    record.findings = found.into_iter().chain(noise).chain(others).flatten().collect();
    record.baseline = Some(baseline);
    if let Some(gap) = &mut record.gap {
        gap.interval =
            test.and_then(|test| test.interval()).map(|ends| ends.map(|end| end - train.loss()));
    }
}
