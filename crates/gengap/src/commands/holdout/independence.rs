//! What can be checked of whether held-out examples are fresh and independent.

use super::claims::Confidence;
use gengap_core::record::WarningKind;
use gengap_core::refuse;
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
