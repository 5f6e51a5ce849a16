//! One job array: the file that lists its trials, its script, and the worker that the script starts.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use gengap_formats::files::{read_versioned, write_json, write_whole};
use serde::{Deserialize, Serialize};

use crate::run::Cache;
use crate::study::sweep::trial::{State, Trial};
use crate::{Error, Observer, Result};

/// The folder in a sweep's that holds each batch's list, script and logs.
const FOLDER: &str = "slurm";
const FORMAT: u32 = 2;

/// It never changes once written, so a study can grow while its jobs wait.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    format: u32,
    /// The job's name and the files' stem, which no other batch has.
    pub name: String,
    pub tasks: Vec<Vec<Trial>>,
}

impl Batch {
    pub fn new(tasks: Vec<Vec<Trial>>) -> Self {
        let name = format!("gengap-{:012x}", RandomState::new().hash_one(()) >> 16);
        Self { format: FORMAT, name, tasks }
    }

    /// The batches that were ever submitted from `sweep`, but for any that is damaged.
    pub fn all(sweep: &Path) -> Vec<Self> {
        let files = fs::read_dir(sweep.join(FOLDER)).into_iter().flatten().flatten();
        let lists =
            files.map(|file| file.path()).filter(|f| f.extension() == Some("json".as_ref()));
        lists.filter_map(|list| Self::read(&list).ok()).collect()
    }

    fn read(file: &Path) -> Result<Self> {
        read_versioned(file, "list of trials", FORMAT)
    }

    /// Writes the list and the script, and gives the last arguments of sbatch.
    pub fn write(&self, sweep: &Path, worker: &[OsString]) -> Result<[OsString; 3]> {
        let folder = sweep.join(FOLDER);
        let folder = fs::create_dir_all(&folder)
            .and_then(|()| folder.canonicalize())
            .map_err(|error| Error::writing(&folder, error))?;
        let here = std::env::current_dir().map_err(|error| Error::reading(".".as_ref(), error))?;
        let [list, script] = ["json", "sh"].map(|end| folder.join(&self.name).with_extension(end));
        write_json(&list, self)?;
        write_whole(&script, |file| file.write_all(&script_text(&here, worker, &list)))?;
        Ok([format!("--job-name={}", self.name).into(), "--output=/dev/null".into(), script.into()])
    }

    pub fn log(&self, sweep: &Path, task: usize) -> PathBuf {
        sweep.join(FOLDER).join(format!("{}-{task}.log", self.name))
    }
}

/// The script opens its own log, because Slurm reads a `%` or a backslash in a path as a pattern.
fn script_text(here: &Path, worker: &[OsString], list: &Path) -> Vec<u8> {
    let words: Vec<Vec<u8>> = worker.iter().map(|word| quoted(word)).collect();
    let worker = if words.is_empty() { b"gengap".into() } else { words.join(&b' ') };
    let parts: [&[u8]; 9] = [
        b"#!/bin/sh\ntask=${SLURM_ARRAY_TASK_ID:-0}\nexec >>",
        &quoted(list.with_extension("").as_os_str()),
        b"\"-$task.log\" 2>&1\ncd ",
        &quoted(here.as_os_str()),
        b" || exit\nexec ",
        &worker,
        b" work ",
        &quoted(list.as_os_str()),
        b" \"$task\" --threads \"${SLURM_CPUS_PER_TASK:-1}\"\n",
    ];
    parts.concat()
}

/// Between single quotes a shell gives no character a meaning, but for the quote itself.
fn quoted(word: &OsStr) -> Vec<u8> {
    let pieces: Vec<&[u8]> = word.as_encoded_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&b"'\\''"[..])[..], b"'"].concat()
}

/// Runs one task of the batch whose list is the file `list`, and counts the trials that failed.
pub fn work(list: &Path, task: usize, observer: &dyn Observer) -> Result<usize> {
    let (batch, cache) = (Batch::read(list)?, Cache::default());
    let absent = || Error::input(format!("there is no task {task}")).in_file(list);
    let list = list.canonicalize().map_err(|error| Error::reading(list, error))?;
    let sweep = list.ancestors().nth(2).ok_or_else(absent)?;
    let mut failed = 0;
    for trial in batch.tasks.get(task).ok_or_else(absent)? {
        observer.check()?;
        observer.note(&format!("starting {} {}", trial.name, trial.label));
        let state = trial.run(sweep, &cache, observer)?;
        trial.announce(&state, observer);
        failed += usize::from(matches!(state, State::Failed(_)));
    }
    Ok(failed)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_every_name_as_text() {
        let scratch = tempfile::tempdir().unwrap();
        let name = "it's $(echo a) `echo b` \"c\" \\ *\n; %a";
        let here = scratch.path().join(name);
        fs::create_dir(&here).unwrap();
        let script = scratch.path().join("job.sh");
        let worker = ["printf", "%s|", name].map(OsString::from);
        fs::write(&script, script_text(&here, &worker, &here.join("list.json"))).unwrap();
        let mut shell = std::process::Command::new("sh");
        shell.arg(script).env("SLURM_ARRAY_TASK_ID", "7").env_remove("SLURM_CPUS_PER_TASK");
        assert!(shell.status().unwrap().success());
        let logged = fs::read_to_string(here.join("list-7.log")).unwrap();
        assert_eq!(logged, format!("{name}|work|{}/list.json|7|--threads|1|", here.display()));
    }
}
