//! The folder that keeps a measurement's record and report.

use std::path::Path;

use gengap_core::Dataset;
use gengap_core::model::LayerStore;
use gengap_measures::Subject;
use serde_json::json;

use crate::folder::{Folder, run_id};
use crate::spec::fingerprint;
use crate::{Record, Result};

/// Takes `path` for this measurement, whose id goes into `record`.
pub fn claim(
    path: &Path,
    overwrite: bool,
    subject: Subject,
    record: &mut Record,
) -> Result<Folder> {
    let (layers, init, data): (&dyn LayerStore, _, _) = match subject {
        Subject::Model { model, train, test } => {
            (&model.layers, model.init.as_ref().map(|init| init as _), [train, test])
        }
        Subject::Weights { layers, init, supplied, .. } => {
            (layers, init, supplied.map_or([None; 2], |given| [Some(given.train), given.test]))
        }
    };
    let id = run_id(&json!({
        "command": "measure",
        "weights": fingerprint(layers)?,
        "init": init.map(fingerprint).transpose()?,
        "data": data.map(|part| part.map(Dataset::fingerprint)),
    }))?;
    let folder = Folder::open_for_results(path, &id, overwrite)?;
    record.id = Some(id);
    Ok(folder)
}
