//! Output folders, and whose they are.

mod files;

use std::fs::{self, File, TryLockError};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use gengap_core::record::FORMAT;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub use files::{parse_versioned, read_versioned, remove, write_json, write_whole};

use crate::{Error, Record, Result};
use files::PARTIAL_PREFIX;

pub const RECORD: &str = "record.json";
pub const MODEL: &str = "model.safetensors";
pub const INIT: &str = "init.safetensors";
pub const REPORT: &str = "report.html";
pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const PRIOR: &str = "prior.safetensors";
pub const POSTERIOR: &str = "posterior.safetensors";
pub const CERTIFICATE: &str = "certificate.json";
/// Stands in place of the record of a sweep's trial that failed.
pub const FAILURE: &str = "failure.json";
pub const MANIFEST: &str = "sweep.json";
pub const RESULTS: &str = "results.csv";
pub const CLAIMS: &str = "claims.json";
/// Where a sweep's own page goes, to make room for a reproduction's.
pub const RUNS_PAGE: &str = "runs.html";

/// What claims a sweep's folder, as an id does a run's. Any study may go on in it.
pub const SWEEP: &str = "sweep";

/// All that a run may write. The record goes first, because it marks a finished run.
pub const OWN_FILES: &[&str] =
    &[RECORD, MODEL, INIT, REPORT, PRIOR, POSTERIOR, CERTIFICATE, CHECKPOINT, FAILURE];
/// Holds the id of the folder's run from its first moment, and carries the lock.
const MARKER: &str = ".gengap";
const LOCKED: &str = "another gengap process is writing here";

/// The id of the run that `identity` decides: its settings and its data's fingerprints.
pub fn run_id(identity: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(identity).map_err(Error::failed)?;
    value.sort_all_objects();
    Ok(format!("{:x}", Sha256::digest(value.to_string()))[..16].to_owned())
}

/// A folder that this process alone may write one run into.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    id: String,
    _lock: File,
}

impl Folder {
    /// Takes `path` for the run `id`. A folder that holds anything else is refused and left as it
    /// was, unless `overwrite` is set, which removes gengap's own files, even the same run's.
    pub fn claim(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            return Err(Error::input("--out must be a folder, and this is a file").in_file(path));
        }
        if !overwrite {
            refuse_if_foreign(path, id)?;
        }
        let writing = |error| Error::writing(path, error);
        fs::create_dir_all(path).map_err(writing)?;
        let mut options = File::options();
        let mut marker =
            options.read(true).write(true).create(true).open(path.join(MARKER)).map_err(writing)?;
        // Some cluster file systems have no locks. Renames keep every file whole there too.
        if let Err(TryLockError::WouldBlock) = marker.try_lock() {
            return Err(Error::failed(LOCKED).in_file(path));
        }
        let mut held = String::new();
        let _ = marker.read_to_string(&mut held);
        for name in names_in(path)?.into_iter().filter(|name| name.starts_with(PARTIAL_PREFIX)) {
            remove(&path.join(name))?;
        }
        if overwrite {
            replaced(id, &held).try_for_each(|name| remove(&path.join(name)))?;
        }
        if held != id {
            marker.set_len(0).and_then(|()| marker.rewind()).map_err(writing)?;
            marker.write_all(id.as_bytes()).map_err(writing)?;
        }
        Ok(Self { path: path.to_owned(), id: id.to_owned(), _lock: marker })
    }

    /// As [`Self::claim`], for results about a model that lies elsewhere. A folder with weights is
    /// refused: `overwrite` would delete them, and they may be that very model's.
    pub fn claim_for_results(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        if let Some(name) = [MODEL, INIT, CHECKPOINT].iter().find(|name| path.join(name).exists()) {
            let cause =
                format!("this folder holds {name}, which must be kept; choose another --out");
            return Err(Error::input(cause).in_file(path));
        }
        Self::claim(path, id, overwrite)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The record, if the run has finished. A damaged record counts as unfinished.
    pub fn finished(&self) -> Option<Record> {
        read_record(&self.file(RECORD)).ok().filter(|record| record.id.as_ref() == Some(&self.id))
    }

    /// Writes the record, which marks the run as finished, so it comes after every other file.
    pub fn finish(&self, record: &Record) -> Result<()> {
        write_json(&self.file(RECORD), record)?;
        remove(&self.file(CHECKPOINT))
    }
}

/// Whether [`Folder::claim`] gave `error` because the folder is in use.
pub fn is_locked(error: &Error) -> bool {
    error.cause() == LOCKED
}

/// What `--overwrite` removes for `id` from a folder that `held` has claimed. A sweep's runs have
/// folders of their own, so it leaves any weights alone.
fn replaced(id: &str, held: &str) -> impl Iterator<Item = &'static str> + use<> {
    let own = if id == SWEEP { &[REPORT, RESULTS, MANIFEST] } else { OWN_FILES };
    let earlier = (held == SWEEP && id != SWEEP).then_some([MANIFEST, CLAIMS]);
    own.iter().copied().chain(earlier.into_iter().flatten())
}

fn refuse_if_foreign(path: &Path, id: &str) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let marked = fs::read_to_string(path.join(MARKER)).ok().filter(|held| !held.is_empty());
    let held = marked.or_else(|| read_record(&path.join(RECORD)).ok()?.id);
    // A run that failed before it stored anything leaves only its marker, which guards nothing.
    let is_empty =
        names_in(path)?.iter().all(|name| name == MARKER || name.starts_with(PARTIAL_PREFIX));
    let holds = match held.as_deref() {
        _ if is_empty => return Ok(()),
        Some(held) if held == id => return Ok(()),
        Some(SWEEP) => "a sweep",
        Some(_) if id == SWEEP => "a single run",
        Some(_) => "a run with other settings or data",
        None => "files that are not a gengap run",
    };
    let lost = replaced(id, &held.unwrap_or_default()).filter(|name| path.join(name).exists());
    let effect = match lost.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "leaves those files alone".to_owned(),
        lost => format!("removes {lost} and no other file"),
    };
    let advice = format!("choose another --out, or give --overwrite, which {effect}");
    Err(Error::input(format!("this folder holds {holds}; {advice}")).in_file(path))
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let names = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    });
    names.map_err(|error| Error::reading(folder, error))
}

/// Reads a `record.json` of this or any earlier format.
pub fn read_record(file: &Path) -> Result<Record> {
    read_versioned(file, "record", FORMAT)
}
