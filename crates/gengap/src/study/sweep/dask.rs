//! The Dask executor. A trial goes out as JSON and its folder's files come back, so the workers
//! need no file system in common with the sweep.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use gengap_core::options::Given;
use gengap_formats::files::{remove, write_whole};

use super::SweepOptions;
use super::setting::PATHS;
use super::trial::{State, Trial};
use crate::commands::certify;
use crate::host::{self, Cluster, Files};
use crate::run::{CHECKPOINT, Cache, OWN_FILES, PROGRESS, RECORD, REPORT, read_record};
use crate::{Error, Observer, Result};

pub(super) const DASK: (&str, &str) = ("--executor dask", "dask");
const COUNT_EVERY: Duration = Duration::from_secs(5);

pub(super) fn connect(options: &SweepOptions) -> Result<Box<dyn Cluster>> {
    host::needed_for(DASK)?.cluster(options.scheduler.as_deref(), rayon::current_num_threads())
}

/// Runs each trial to its end, the longest first. It connects if there is no `cluster` yet.
pub(super) fn run(
    cluster: Option<Box<dyn Cluster>>,
    trials: &[&Trial],
    sweep: &Path,
    options: &SweepOptions,
    observer: &dyn Observer,
) -> Result<()> {
    if trials.is_empty() {
        return Ok(());
    }
    let mut cluster = cluster.map_or_else(|| connect(options), Ok)?;
    let mut trials = trials.to_vec();
    trials.sort_by(|a, b| b.cost.work.total_cmp(&a.cost.work));
    let (mut started, mut ended) = (0, 0);
    let (mut workers, mut count_at) = (None, Instant::now());
    while ended < trials.len() {
        observer.check()?;
        if started < trials.len() && options.jobs.is_none_or(|jobs| started - ended < jobs) {
            let trial = trials[started];
            let sent = serde_json::to_string(trial).map_err(Error::failed)?;
            cluster.submit(started, &sent, &trial.paths())?;
            started += 1;
            continue;
        }
        if Instant::now() >= count_at {
            let count = cluster.workers()?;
            if workers.replace(count) != Some(0) && count == 0 {
                observer.note("the Dask cluster has no worker; waiting for one");
            }
            count_at = Instant::now() + COUNT_EVERY;
        }
        let detail = format!("{} workers", workers.unwrap_or(0));
        observer.progress("on Dask", ended as u64, trials.len() as u64, &detail);
        let Some((index, files)) = cluster.wait()? else { continue };
        let trial = trials[index];
        let state = match files {
            Ok(files) => trial.receive(sweep, &files, observer)?,
            Err(why) => trial.give_up(sweep, &Error::failed(why), observer)?,
        };
        trial.announce(&state, observer);
        ended += 1;
    }
    Ok(())
}

impl Trial {
    /// Writes those of a worker's files that a run may have. The record comes last.
    fn receive(&self, sweep: &Path, files: &Files, observer: &dyn Observer) -> Result<State> {
        let folder = self.claim(sweep, false, observer)?;
        let stored = folder.finished();
        for &name in OWN_FILES.iter().rev().filter(|&&name| name != RECORD || stored.is_none()) {
            if let Some(bytes) = files.get(name) {
                write_whole(&folder.file(name), |file| file.write_all(bytes))?;
            }
        }
        // The worker started afresh, and lacks what was measured here before.
        let sent = files.get(RECORD).and_then(|bytes| serde_json::from_slice(bytes).ok());
        if let Some(mut record) = sent.filter(|_| stored.is_some()) {
            folder.conclude_merged(stored, &mut record, files.contains_key(REPORT))?;
        }
        match self.state(sweep) {
            State::Unfinished => self.fail(&folder, &Error::failed("its worker sent no result")),
            ended => {
                remove(&folder.file(CHECKPOINT)).and(remove(&folder.file(PROGRESS))).map(|()| ended)
            }
        }
    }
}

/// Runs one sweep's trials in a worker's process, where they share their data.
#[derive(Default)]
pub struct Worker(Cache);

impl Worker {
    /// Runs `trial` in the folder `scratch`. `moved` says where each of its paths lies here.
    pub fn run(
        &self,
        trial: &str,
        moved: &HashMap<String, String>,
        scratch: &Path,
        observer: &dyn Observer,
    ) -> Result<Files> {
        let mut trial: Trial = serde_json::from_str(trial).map_err(|error| {
            Error::failed(format!("the worker's gengap differs from the sweep's: {error}"))
        })?;
        for (_, value) in trial.settings.iter_mut().filter(|(key, _)| PATHS.contains(&key.as_str()))
        {
            if let Some(here) = moved.get(&value.to_string()) {
                *value = Given::Text(here.clone());
            }
        }
        let state = trial.run(scratch, &self.0, observer)?;
        let folder = trial.claim(scratch, false, observer)?;
        // The record should name the data as the study does, and not this machine's copy.
        if matches!(state, State::Finished) && !moved.is_empty() {
            let mut record = read_record(&folder.file(RECORD))?;
            let typed = trial.spec.iter().filter(|(key, _)| PATHS.contains(&key.as_str()));
            record.spec.extend(typed.map(|(key, path)| (key.clone(), path.clone())));
            certify::restate(&folder, &record)?;
            folder.conclude(None, &mut record, folder.file(REPORT).exists())?;
        }
        let kept =
            OWN_FILES.iter().filter(|&&name| name != CHECKPOINT && folder.file(name).exists());
        let read = |&name: &&str| {
            let file = folder.file(name);
            Ok((name.to_owned(), fs::read(&file).map_err(|error| Error::reading(&file, error))?))
        };
        kept.map(read).collect()
    }
}
