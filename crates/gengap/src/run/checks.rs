//! Whether a folder's weights are the ones that its record describes.

use std::fs::File;
use std::io;
use std::path::Path;

use gengap_formats::safetensors::Safetensors;
use sha2::{Digest, Sha256};

use super::{MODEL, RECORD};
use crate::{Error, Record, Result};

/// A file's SHA-256.
pub fn digest(file: &Path) -> Result<String> {
    let mut hash = Sha256::new();
    let copied = File::open(file).and_then(|mut opened| io::copy(&mut opened, &mut hash));
    copied.map_err(|error| Error::reading(file, error))?;
    Ok(format!("{:x}", hash.finalize()))
}

/// Refuses a file in `folder` that was cut short, changed or swapped after `record` was written.
/// One that was removed is no fault.
pub fn check_weights(folder: &Path, record: &Record) -> Result<()> {
    let changed = |name: &str| {
        let cause = format!(
            "it is not the file that the {RECORD} beside it describes: it was changed, cut short or \
             swapped; the run's command makes it again"
        );
        Err(Error::input(cause).in_file(folder.join(name)))
    };
    for (name, hash) in &record.files {
        let file = folder.join(Path::new(name).file_name().unwrap_or_default());
        if file.is_file() && digest(&file)? != *hash {
            return changed(name);
        }
    }
    let is_unhashed = record.files.is_empty() && record.command == "train";
    if is_unhashed && folder.join(MODEL).exists() && !has_recorded_norms(folder, record) {
        return changed(MODEL);
    }
    Ok(())
}

/// A record of format 1 has no hashes, but it has each layer's Frobenius norm.
fn has_recorded_norms(folder: &Path, record: &Record) -> bool {
    let Ok(file) = Safetensors::open(&folder.join(MODEL)) else { return false };
    record.layers.iter().all(|layer| {
        file.values(&format!("{}.weight", layer.name), &layer.shape).is_ok_and(|weights| {
            let norm = weights.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>().sqrt();
            (norm - layer.frobenius).abs() <= 1e-6 * norm
        })
    })
}
