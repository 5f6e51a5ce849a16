//! Finding runs on disk.

use gengap_core::study::Results;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use gengap_core::refuse;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::row::{Row, only_measures};
use super::scores::restore_ties;
use crate::run::{FAILURE, Failure, Manifest, RECORD, RUNS, read_record};
use crate::{Error, Observer, Result};

/// The settings that decide which examples a source gives, starting with its two names.
const READING: &str = "data ratings test label ignore group classes task columns missing na spelling \
    delimiter header sheet image_size exact_ids allow_repeats";

/// The run folders that `paths` name, each once. A path is a run's folder, a sweep's, or a folder
/// of runs.
pub fn run_folders(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    let has_ended = |run: &PathBuf| [RECORD, FAILURE].iter().any(|name| run.join(name).exists());
    for path in paths {
        fs::metadata(path).map_err(|error| Error::reading(path, error))?;
        let found = match Manifest::read(path)? {
            Some(manifest) => manifest.folders(path),
            _ if !path.is_dir() => Vec::new(),
            _ if path.join(RECORD).exists() => vec![path.clone()],
            _ if path.join(RUNS).is_dir() => folders_in(&path.join(RUNS))?,
            _ => folders_in(path)?.into_iter().filter(has_ended).collect(),
        };
        if found.is_empty() {
            refuse!(path, "expected a sweep's folder, or a run's with its {RECORD}");
        }
        folders.extend(found);
    }
    let mut seen = HashSet::new();
    folders.retain(|folder| seen.insert(fs::canonicalize(folder).unwrap_or(folder.clone())));
    Ok(folders)
}

fn folders_in(parent: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(parent).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut folders: Vec<PathBuf> = entries.map_err(|error| Error::reading(parent, error))?;
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    Ok(folders)
}

/// The results of the runs that `paths` name. A study that varies its data does so on purpose.
/// Other runs on different data are refused, unless `settings` name the data.
pub fn gather(paths: &[PathBuf], settings: &[String], observer: &dyn Observer) -> Result<Results> {
    let (rows, copies) = distinct(read_rows(&run_folders(paths)?, observer)?);
    let is_meant = settings.iter().any(|it| it == "data")
        || matches!(paths, [only] if Manifest::read(only)?.is_some());
    let task = |row: &Row| {
        let source = ["data", "ratings"].iter().find_map(|it| row.settings.get(*it));
        (source.map(|it| it.rsplit('/').next().unwrap_or(it).to_owned()), row.classes)
    };
    let mut scored = rows.iter().filter(|row| !row.scores.is_empty() && !is_meant);
    if let Some(first) = scored.next()
        && let Some(other) = scored.find(|row| {
            row.is_classification == first.is_classification && task(row) != task(first)
        })
    {
        gengap_core::bail!(
            "the runs {} and {} have other data or other classes, so their gaps cannot be pooled; give \
             each task's runs on their own, or name data in --settings to set them side by side",
            first.name,
            other.name
        );
    }
    let labels = rows.iter().filter_map(|row| row.settings.get("label")).unique();
    if let Some((one, other)) = labels.tuples().next()
        && !is_meant
        && !settings.iter().any(|it| it == "label")
    {
        gengap_core::bail!(
            "some runs predict {one:?} and others {other:?}, so their gaps cannot be pooled; give \
             each task's runs on their own, or name label in --settings to set them side by side"
        );
    }
    if !is_meant {
        check_same_content(&rows)?;
    }
    let has_errors = rows.iter().any(|row| row.is_classification);
    let mut results = super::rows::tabulate(rows);
    let gaps = results.scores.iter_mut().filter(|it| has_errors && it.name == "gap");
    gaps.for_each(|it| restore_ties(&mut it.values, 4.0 * f64::EPSILON));
    results.warnings.extend((copies > 0).then(|| format!("copies of a run ({copies}) count once")));
    Ok(results)
}

/// Each model once, in the record that has most measures of it; and how many others there were.
fn distinct(rows: Vec<Row>) -> (Vec<Row>, usize) {
    let (count, mut kept) = (rows.len(), IndexMap::<_, Row>::new());
    for (at, row) in rows.into_iter().enumerate() {
        let own = row.settings.iter().filter(|(name, _)| *name != "model" && !only_measures(name));
        let key = (
            row.norms.is_empty().then_some(at),
            row.norms.clone(),
            Vec::from_iter(row.scores.iter().map(|it| it.1.to_bits())),
            Vec::from_iter(own.map(|(name, value)| (name.clone(), value.clone())).sorted()),
        );
        let found = |row: &Row| row.measures.iter().filter(|it| it.status.is_some()).count();
        if kept.get(&key).is_none_or(|first| found(first) < found(&row)) {
            kept.insert(key, row);
        }
    }
    let copies = count - kept.len();
    (kept.into_values().collect(), copies)
}

/// Refuses runs that read one file in one way, and found other examples in it.
fn check_same_content(rows: &[Row]) -> Result<()> {
    let mut firsts = HashMap::new();
    for row in rows.iter().filter(|row| row.source_fingerprint.is_some()) {
        let reading = Vec::from_iter(READING.split(' ').map(|name| row.settings.get(name)));
        // Data in memory has a name in brackets, which all such data shares.
        let is_file = reading[..2].iter().flatten().all(|name| !name.starts_with('('));
        let first: &Row = firsts.entry(reading).or_insert(row);
        if is_file && first.source_fingerprint != row.source_fingerprint {
            gengap_core::bail!(
                "the data changed between the runs {} and {}, so their gaps cannot be pooled; give \
                 the runs of one version of it, or name data in --settings",
                first.name,
                row.name
            );
        }
    }
    Ok(())
}

/// A row for each folder, of which at least one must have a result.
pub fn read_rows(folders: &[PathBuf], observer: &dyn Observer) -> Result<Vec<Row>> {
    let rows = rows(folders, observer)?;
    match rows.first().and_then(|row| row.failure.as_ref()) {
        Some(why) if rows.iter().all(|row| row.failure.is_some()) => {
            Err(Error::input(format!("no run has a result: {why}")).in_file(&folders[0]))
        }
        _ => Ok(rows),
    }
}

/// A row for each folder. One without a whole record counts as failed.
pub fn rows(folders: &[PathBuf], observer: &dyn Observer) -> Result<Vec<Row>> {
    let are_siblings = folders.iter().all(|folder| folder.parent() == folders[0].parent());
    let row = |folder: &PathBuf| {
        observer.check()?;
        let name = folder.file_name().filter(|_| are_siblings).unwrap_or(folder.as_os_str());
        let (name, file) = (gengap_data::places::hide(name.as_ref()), folder.join(RECORD));
        if let Some(Failure { spec, error, .. }) = Failure::read(folder) {
            return Ok(Row::failed(&name, &spec, &error));
        }
        Ok(match read_record(&file) {
            Ok(record) => Row::of(&name, &record),
            Err(error) if file.exists() => Row::failed(&name, &Default::default(), error.cause()),
            Err(_) => Row::failed(&name, &Default::default(), "it has not finished"),
        })
    };
    folders.par_iter().map(row).collect()
}
