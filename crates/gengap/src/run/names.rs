//! What runs and their files are called.

use std::path::Path;

use gengap_core::record::FORMAT;
pub use gengap_data::EXAMPLES;
use gengap_formats::files::read_versioned;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::{Error, Record, Result};

pub const RECORD: &str = "record.json";
pub const MODEL: &str = "model.safetensors";
pub const INIT: &str = "init.safetensors";
pub const REPORT: &str = "report.html";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
/// The checkpoint of a completion's fit or of a posterior.
pub const PROGRESS: &str = "progress.safetensors";
pub const PRIOR: &str = "prior.safetensors";
pub const POSTERIOR: &str = "posterior.safetensors";
pub const CERTIFICATE: &str = "certificate.json";
/// The losses that a certificate rests on, where gengap did not run the predictor.
pub const LOSSES: &str = "losses.json";
pub const COMPARISON: &str = "comparison.json";
pub const RANGE: &str = "range.json";
/// Stands in place of the record of a sweep's trial that failed.
pub const FAILURE: &str = "failure.json";
pub const MANIFEST: &str = "sweep.json";
pub const RESULTS: &str = "results.csv";
pub const CLAIMS: &str = "claims.json";
/// Where a sweep's own page goes, to make room for a reproduction's.
pub const RUNS_PAGE: &str = "runs.html";

/// The folder in a sweep's that holds a folder for each run.
pub const RUNS: &str = "runs";

/// The id of the run that `identity` decides: its settings and its data's fingerprints.
pub fn run_id(identity: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(identity).map_err(Error::failed)?;
    value.sort_all_objects();
    Ok(format!("{:x}", Sha256::digest(value.to_string()))[..16].to_owned())
}

/// Reads a `record.json` of this or any earlier format.
pub fn read_record(file: &Path) -> Result<Record> {
    read_versioned(file, "record", FORMAT).map(Record::migrated)
}
