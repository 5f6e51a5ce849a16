//! Output folders, and whose they are.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use gengap_core::{Fault, refuse};
use gengap_data::places;
use gengap_formats::files::{PARTIAL_PREFIX, Partial, remove};
use itertools::Itertools;

use super::checks::{check_weights, digest};
use super::names::*;
use crate::{Error, Record, Result};

/// What claims a sweep's folder, as an id does a run's. Any study may go on in it.
pub const SWEEP: &str = "sweep";

/// All that a run may write. The record goes first, because it marks a finished run.
pub const OWN_FILES: &[&str] = &[
    RECORD,
    MODEL,
    INIT,
    REPORT,
    PRIOR,
    POSTERIOR,
    CERTIFICATE,
    EXAMPLES,
    RANGE,
    LOSSES,
    COMPARISON,
    CHECKPOINT,
    PROGRESS,
    FAILURE,
];
/// Holds the id of the folder's run from its first moment, and carries the lock.
const MARKER: &str = ".gengap";
/// With an id after it, the folder in which a run grows until it can replace the one that is there.
const STAGE_PREFIX: &str = ".gengap-next-";

/// A folder that this process alone may write one run into.
#[derive(Debug)]
pub struct Folder {
    /// Where the run's files go, and where they end up. The two differ while it replaces another.
    path: PathBuf,
    home: PathBuf,
    id: String,
    /// `None` in a folder that cannot be written.
    marker: Option<File>,
}

impl Folder {
    /// Takes `path` for the run `id`. A folder that holds anything else is refused, unless
    /// `overwrite` is set. Even then, what it holds stays whole until the run is concluded.
    pub fn open(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        let stage = path.join(format!("{STAGE_PREFIX}{id}"));
        let replaces = overwrite || stage.exists() && !holds(path, id);
        let mut folder = Self::lock(path, id, replaces)?;
        if replaces
            && replaced(id, &held_id(path).unwrap_or_default()).any(|it| path.join(it).exists())
        {
            fs::create_dir_all(&stage).map_err(|error| Error::writing(&stage, error))?;
            remove_partials(&stage)?;
            folder.path = stage;
            return Ok(folder);
        }
        folder.mark().map(|()| folder)
    }

    /// As [`Self::open`], but `overwrite` removes gengap's own files at once. It is for a sweep's
    /// folder, whose files are made from its runs, and for its trials.
    pub fn claim(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        let folder = Self::lock(path, id, overwrite)?;
        if overwrite {
            folder.clear()?;
        }
        folder.mark().map(|()| folder)
    }

    /// As [`Self::open`], for results about a model that lies elsewhere. A folder with weights is
    /// refused: `overwrite` would delete them, and they may be that very model's.
    pub fn open_for_results(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        if let Some(name) = [MODEL, INIT, CHECKPOINT].iter().find(|name| path.join(name).exists()) {
            refuse!(path, "this folder holds {name}, which must be kept; choose another --out");
        }
        Self::open(path, id, overwrite)
    }

    fn lock(path: &Path, id: &str, overwrite: bool) -> Result<Self> {
        if path.exists() && !path.is_dir() {
            refuse!(path, "--out must be a folder, and this is a file");
        }
        if !overwrite {
            refuse_if_foreign(path, id)?;
        }
        let mut folder =
            Self { path: path.to_owned(), home: path.to_owned(), id: id.to_owned(), marker: None };
        let mut options = File::options();
        options.read(true).write(true).create(true);
        let marker = match fs::create_dir_all(path).and_then(|()| options.open(path.join(MARKER))) {
            Ok(marker) => marker,
            // A finished run can still be shown, and any write says for itself that it fails.
            Err(_) if !overwrite && folder.record().is_some() => return Ok(folder),
            Err(error) => return Err(Error::writing(path, error)),
        };
        // Some cluster file systems have no locks. Renames keep every file whole there too.
        if let Err(TryLockError::WouldBlock) = marker.try_lock() {
            let cause = "another gengap process is writing here";
            return Err(Error::failed(cause).because(Fault::Locked).in_file(path));
        }
        folder.marker = Some(marker);
        remove_partials(path).map(|()| folder)
    }

    /// Says in the marker whose the folder is.
    fn mark(&self) -> Result<()> {
        let write = |mut marker: &File| {
            let mut held = String::new();
            let _ = marker.read_to_string(&mut held);
            if held != self.id {
                marker.set_len(0).and_then(|()| marker.rewind())?;
                marker.write_all(self.id.as_bytes())?;
            }
            io::Result::Ok(())
        };
        self.marker.iter().try_for_each(write).map_err(|error| Error::writing(&self.home, error))
    }

    /// Removes the files of whatever run was there.
    fn clear(&self) -> Result<()> {
        let held = held_id(&self.home).unwrap_or_default();
        replaced(&self.id, &held).try_for_each(|name| remove(&self.home.join(name)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Whether anything can be stored here.
    pub fn is_writable(&self) -> bool {
        self.marker.is_some()
    }

    /// This run's record, unless there is none or it is damaged.
    pub fn record(&self) -> Option<Record> {
        read_record(&self.file(RECORD)).ok().filter(|record| record.id.as_ref() == Some(&self.id))
    }

    /// The record, if the run has finished and its weights are still its own.
    pub fn finished(&self) -> Option<Record> {
        self.record().filter(|record| check_weights(&self.path, record).is_ok())
    }

    /// Draws a finished run's page again, if it is gone.
    pub fn restore_report(&self, record: &Record) -> Result<()> {
        match self.is_writable() && !self.file(REPORT).exists() {
            true => self.report(record)?.keep(),
            false => Ok(()),
        }
    }

    fn report(&self, record: &Record) -> Result<Partial> {
        Partial::write(&self.file(REPORT), |out| {
            out.write_all(super::pages::page(record).as_bytes())
        })
    }

    /// Gives the record the hashes of the folder's weights, and stores it. That marks the run as
    /// finished, so it comes after every other file.
    /// `other` must change together with the record. Nothing is replaced until all is written.
    pub fn conclude(
        &self,
        other: Option<Partial>,
        record: &mut Record,
        with_report: bool,
    ) -> Result<()> {
        places::conceal(&mut record.spec);
        let weights =
            [MODEL, INIT, PRIOR, POSTERIOR].into_iter().filter(|it| self.file(it).exists());
        let hashed = |name: &str| Ok((name.to_owned(), digest(&self.file(name))?));
        record.files = weights.map(hashed).collect::<Result<_>>()?;
        let report = with_report.then(|| self.report(record)).transpose()?;
        let files = [other, report, Some(Partial::json(&self.file(RECORD), record)?)];
        files.into_iter().flatten().try_for_each(Partial::keep)?;
        remove(&self.file(CHECKPOINT)).and(remove(&self.file(PROGRESS)))?;
        self.settle()
    }

    /// Puts the finished files in place of the run that they replace, if there is one.
    pub fn settle(&self) -> Result<()> {
        if self.path != self.home {
            self.clear()?;
            for name in OWN_FILES.iter().rev().filter(|name| self.file(name).exists()) {
                let file = self.home.join(name);
                fs::rename(self.file(name), &file).map_err(|error| Error::writing(&file, error))?;
            }
            self.mark()?;
            let stages =
                names_in(&self.home)?.into_iter().filter(|it| it.starts_with(STAGE_PREFIX));
            stages.for_each(|stage| drop(fs::remove_dir_all(self.home.join(stage))));
        }
        Ok(())
    }
}

impl Drop for Folder {
    /// A stage in which nothing was stored goes. Closing alone would leave the lock to any process that
    /// was forked meanwhile.
    fn drop(&mut self) {
        self.marker.iter().for_each(|marker| drop(marker.unlock()));
        if self.path != self.home {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Whether `folder` is the run `id`'s.
pub fn holds(folder: &Path, id: &str) -> bool {
    held_id(folder).is_some_and(|held| held == id)
}

fn held_id(folder: &Path) -> Option<String> {
    let marked = fs::read_to_string(folder.join(MARKER)).ok().filter(|held| !held.is_empty());
    marked.or_else(|| read_record(&folder.join(RECORD)).ok()?.id)
}

fn remove_partials(folder: &Path) -> Result<()> {
    let mut partials = names_in(folder)?.into_iter().filter(|it| it.starts_with(PARTIAL_PREFIX));
    partials.try_for_each(|name| remove(&folder.join(name)))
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
    let held = held_id(path);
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
    let mut lost = replaced(id, &held.unwrap_or_default()).filter(|name| path.join(name).exists());
    let effect = match lost.join(", ") {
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
