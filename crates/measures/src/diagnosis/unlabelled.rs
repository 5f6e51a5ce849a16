//! The error on inputs that have no labels, by average thresholded confidence.

use gengap_core::backend::Backend;
use gengap_core::record::{Entry, Measurement, Status};
use gengap_core::score::{decision, each};
use gengap_core::{About, Observer, Result, Targets};

use crate::context::confidence;

pub const ESTIMATED_ERROR: About = About {
    id: "estimated_error",
    family: "Estimates without labels",
    summary: "Error on inputs that have no labels, estimated from the model's confidence",
    formula: "the share of those inputs whose largest probability lies below t, where the share of \
              the test examples below t is their error",
    source: "Garg, Balakrishnan, Lipton, Neyshabur and Sedghi 2022 (arXiv 2201.04234)",
    status: Status::Estimate,
    notes: "Computed by `gengap measure MODEL --unlabeled SRC`. No estimate without labels is right \
            for every shift: this one misses errors that the model is sure of.",
};

/// `test` has labelled examples that training never saw.
pub fn estimated_error(
    test: Option<&dyn Backend>,
    unlabelled: &dyn Backend,
    observer: &dyn Observer,
) -> Result<Entry> {
    let Some((test, Targets::Classes { labels, .. })) = test.map(|it| (it, it.targets())) else {
        return Ok(Entry::Skipped {
            skipped: "needs test examples with classes; give --test".to_owned(),
        });
    };
    // Near 1, probabilities round to the same number long before logits do.
    let sure =
        |outputs: &[f32]| (confidence(outputs), outputs.iter().copied().fold(f32::MIN, f32::max));
    let mut known = each(test, observer, |at, outputs| {
        (sure(outputs), decision(outputs) != Some(labels[at] as usize))
    })?;
    known.sort_by(|a, b| a.0.0.total_cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)));
    let threshold = known.get(known.iter().filter(|it| it.1).count()).map_or((2.0, 0.0), |it| it.0);
    let doubted = each(unlabelled, observer, |_, outputs| {
        decision(outputs).is_none() || sure(outputs) < threshold
    })?;
    let share = doubted.iter().filter(|&&it| it).count() as f64 / doubted.len() as f64;
    let mut found = Measurement::of(Status::Estimate, share).unwrap_or_default();
    found.details.extend([
        ("examples".to_owned(), doubted.len().into()),
        ("threshold".to_owned(), threshold.0.min(1.0).into()),
    ]);
    Ok(Entry::Measured(found))
}
