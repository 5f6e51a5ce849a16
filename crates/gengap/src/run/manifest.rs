//! What a sweep notes beside its runs' records: which runs are its own, and why some failed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gengap_formats::files::{read_versioned, write_json};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::own_files::set_aside;
use super::{FAILURE, Folder, MANIFEST, RECORD, RUNS};
use crate::{Error, ErrorKind, Observer, Result};

const FORMAT: u32 = 1;

/// The study that was last swept into a folder. Runs of earlier ones may lie there too.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub title: String,
    /// The study file's text.
    study: String,
    /// The folders under `runs`, in the study's order.
    runs: Vec<String>,
    /// The runs that earlier studies tried here, and that this one lacks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    earlier: BTreeSet<String>,
}

/// The names of all runs that were ever tried in the folder `sweep`, even if they are gone.
pub fn tried(sweep: &Path) -> BTreeSet<String> {
    let listed = Manifest::read(sweep).ok().flatten().into_iter();
    let listed = listed.flat_map(|manifest| manifest.runs.into_iter().chain(manifest.earlier));
    let found = fs::read_dir(sweep.join(RUNS)).into_iter().flatten().flatten();
    let found = found.filter(|run| run.path().join(RECORD).exists());
    listed.chain(found.filter_map(|run| run.file_name().into_string().ok())).collect()
}

/// How many runs were ever tried in the study that holds the folder `run`; 1 if none does.
pub fn tries(run: &Path) -> usize {
    let run = run.canonicalize().unwrap_or_default();
    let sweep = run.parent().filter(|runs| runs.ends_with(RUNS)).and_then(Path::parent);
    sweep.filter(|sweep| sweep.join(MANIFEST).exists()).map_or(1, |sweep| tried(sweep).len().max(1))
}

impl Manifest {
    /// `earlier` is what had been [`tried`] in the folder before.
    pub fn new(title: &str, study: &str, runs: Vec<String>, mut earlier: BTreeSet<String>) -> Self {
        for run in &runs {
            earlier.remove(run);
        }
        Self { format: FORMAT, title: title.to_owned(), study: study.to_owned(), runs, earlier }
    }

    pub fn read(sweep: &Path) -> Result<Option<Self>> {
        let file = sweep.join(MANIFEST);
        file.exists().then(|| read_versioned(&file, "list of runs", FORMAT)).transpose()
    }

    pub fn write(&self, sweep: &Path, observer: &dyn Observer) -> Result<()> {
        match Self::read(sweep) {
            Ok(Some(held)) if held == *self => return Ok(()),
            Ok(_) => {}
            Err(_) => set_aside(&sweep.join(MANIFEST), observer)?,
        }
        write_json(&sweep.join(MANIFEST), self)
    }

    pub fn folders(&self, sweep: &Path) -> Vec<PathBuf> {
        self.runs.iter().map(|run| sweep.join(RUNS).join(run)).collect()
    }

    /// A warning, if the folder holds runs that are not this study's.
    pub fn others(&self, sweep: &Path) -> Option<String> {
        let all = fs::read_dir(sweep.join(RUNS)).ok()?.flatten().filter(|run| run.path().is_dir());
        let others = all.count().checked_sub(self.runs.len()).filter(|&others| others > 0)?;
        Some(format!("runs of earlier studies ({others}) stay in the folder, and are left out"))
    }
}

/// Why a trial has no record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    format: u32,
    pub spec: Map<String, Value>,
    pub diverged: bool,
    pub error: String,
}

impl Failure {
    pub fn new(spec: &Map<String, Value>, error: &Error) -> Self {
        let diverged = error.kind() == ErrorKind::Diverged;
        Self { format: FORMAT, spec: spec.clone(), diverged, error: error.to_string() }
    }

    /// The failure in a run's folder, if there is a whole one.
    pub fn read(run: &Path) -> Option<Self> {
        read_versioned(&run.join(FAILURE), "note of a failure", FORMAT).ok()
    }

    pub fn write(&self, run: &Folder) -> Result<()> {
        write_json(&run.file(FAILURE), self)
    }
}
