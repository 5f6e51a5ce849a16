//! What can be checked of whether held-out examples are fresh and independent.

use super::claims::Confidence;
use gengap_core::record::{Evaluation, WarningKind};
use gengap_core::{bail, refuse};
use gengap_data::Repeats;

use super::HoldoutOptions;
use super::claims::about_picking;
use crate::{Record, Result};

/// What is assumed of the model's independence from the held-out examples, unless `repeats` refute it.
pub fn independence(
    repeats: Option<Repeats>,
    held_out: usize,
    options: &HoldoutOptions,
    record: &mut Record,
) -> Result<[String; 2]> {
    let told =
        |count| format!("{count} of the {held_out} held-out examples repeat training examples");
    match repeats {
        Some(Repeats { count, beyond_chance: true }) => {
            refuse!(options.holdout.to_string(), "{}, far more than chance would; the bound needs examples that the model never saw",
                told(count));
        }
        Some(Repeats { count: 0, .. }) => {}
        Some(Repeats { count, .. }) => {
            record.warn([(WarningKind::Repeats, format!("{}; chance explains that many, so they were kept", told(count)))]);
        }
        None => record.warn([(WarningKind::Skipped, "the held-out examples were not compared with the training examples; --data names those"
                .to_owned())]),
    }
    Ok(unseen(options.confidence()))
}

pub fn unseen(confidence: Confidence) -> [String; 2] {
    let unseen = "no training, tuning, early stopping or preprocessing of the model used them";
    [unseen.to_owned(), about_picking(confidence)]
}

/// Refuses held-out examples that seem to be the training examples under the other's name: they are no
/// fewer, and the model does clearly better on them.
pub fn check_not_swapped(train: Evaluation, held: Evaluation) -> Result<()> {
    let (own, other) = (held.examples as f64, train.examples as f64);
    let is_better = match held.scores.error.zip(train.scores.error) {
        Some((low, high)) => {
            let pooled = (own * low + other * high) / (own + other);
            high - low > 3.5 * (pooled * (1.0 - pooled) * (1.0 / own + 1.0 / other)).sqrt()
        }
        None => other >= 50.0 && (0.0..train.scores.loss / 2.0).contains(&held.scores.loss),
    };
    if is_better && own >= other {
        bail!(
            "the model does far better on the held-out examples than on the training examples, which are no more, so \
             the two seem to be swapped; if they are not, certify the held-out ones without --data"
        );
    }
    Ok(())
}
