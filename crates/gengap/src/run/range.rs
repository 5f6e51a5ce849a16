//! The range that a run's predictions are clipped to, once a certificate has been given for that.

use std::path::Path;

use gengap_formats::files::{read_versioned, write_json};
use serde::{Deserialize, Serialize};

use super::RANGE;
use crate::Result;

const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    range: [f64; 2],
}

/// The range of the certificates of the run whose folder is `model` or holds it.
pub fn certified_range(model: &Path) -> Option<[f64; 2]> {
    let file = if model.is_dir() { model.join(RANGE) } else { model.with_file_name(RANGE) };
    let Stored { range, .. } = read_versioned(&file, "range", FORMAT).ok()?;
    (range[0] <= range[1]).then_some(range)
}

/// Notes one more range. The targets lie in each, so clipping to their common part adds no error.
pub fn certify_range(run: &Path, [low, high]: [f64; 2]) -> Result<()> {
    let earlier = certified_range(run);
    let range = earlier.map_or([low, high], |[least, most]| [low.max(least), high.min(most)]);
    let range = if range[0] < range[1] { range } else { [low, high] };
    match earlier == Some(range) {
        true => Ok(()),
        false => write_json(&run.join(RANGE), &Stored { format: FORMAT, range }),
    }
}
