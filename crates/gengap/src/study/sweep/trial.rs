//! One trial, and the one function by which every executor runs it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gengap_core::Fault;
use gengap_core::memory::Gauge;
use gengap_core::options::{Given, Settings};
use gengap_data::{is_named, places};
use gengap_formats::files::{remove, write_json};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::blame::{blame, label, values};
use super::file::Study;
use super::jobs::Command;
use super::setting::{PATHS, Setting};
use crate::run::{
    self, Cache, Context, Cost, FAILURE, Failure, Folder, Job, MODEL, Outline, RECORD, RUNS,
    check_weights, measuring, read_record, run_id,
};
use crate::{Error, ErrorKind, Observer, Record, Result};

/// All that a worker in another process needs, beside the sweep's folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    /// Its folder's name: the id, and a suffix if an earlier trial differs only in what it measures.
    pub name: String,
    id: String,
    /// The settings that the grid gave it.
    pub label: String,
    command: String,
    #[serde(alias = "arguments", deserialize_with = "of_any_format")]
    pub(super) settings: Settings,
    pub(super) spec: Map<String, Value>,
    /// How many trials the study has, with those that were tried in its folder before.
    trials: usize,
    keep_weights: bool,
    #[serde(skip)]
    pub cost: Cost,
}

/// A list of trials in format 1 has the words of a command line.
fn of_any_format<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Settings, D::Error> {
    let stored = Value::deserialize(from)?;
    let Ok(words) = Vec::<String>::deserialize(&stored) else {
        return Settings::deserialize(stored).map_err(serde::de::Error::custom);
    };
    let setting = |word: &String| {
        let (key, value) = word.split_once('=').unzip();
        let key = key.unwrap_or(word).trim_start_matches('-').replace('-', "_");
        (key, value.map_or(Given::Switch(true), |text| Given::Text(text.to_owned())))
    };
    Ok(words.iter().map(setting).collect())
}

#[derive(Clone, Debug)]
pub enum State {
    Unfinished,
    Finished,
    Failed(Failure),
}

/// A trial's options, and the settings that they come from.
type Checked<'a> = (Box<dyn Job>, Vec<&'a Setting>);

/// Each of the study's combinations, checked as far as it can be without its data.
pub fn checked_jobs(study: &Study) -> impl Iterator<Item = Result<Checked<'_>>> {
    let mut gauge = Gauge::default();
    study.combinations().enumerate().map(move |(index, settings)| {
        if index % 16 == 15 {
            gauge.check("split the study").map_err(|error| error.in_file(&study.path))?;
        }
        let job = study.command.job(&values(study, &settings));
        Ok((job.map_err(|error| blame(study, &settings, error))?, settings))
    })
}

impl Trial {
    /// The study's distinct trials. Every value is checked before any data is read. `earlier`
    /// names the runs that its folder has seen, among which the best may have been picked too.
    pub fn all(
        study: &Study,
        earlier: &BTreeSet<String>,
        cache: &Cache,
        observer: &dyn Observer,
    ) -> Result<Vec<Self>> {
        let own = study.combinations().count();
        let trials = Self::outlined(study, &Context { cache, trials: own, observer })?;
        match earlier.len() - trials.iter().filter(|it| earlier.contains(&it.name)).count() {
            0 => Ok(trials),
            others => Self::outlined(study, &Context { cache, trials: own + others, observer }),
        }
    }

    fn outlined(study: &Study, context: &Context) -> Result<Vec<Self>> {
        let jobs = checked_jobs(study).collect::<Result<Vec<_>>>()?;
        let (count, observer) = (jobs.len() as u64, context.observer);
        let mut measured: HashMap<String, HashSet<String>> = HashMap::new();
        let mut trials = Vec::new();
        for (index, (job, settings)) in jobs.into_iter().enumerate() {
            observer.check()?;
            observer.progress("planning", index as u64, count, "");
            let plan = job.plan(context).map_err(|error| blame(study, &settings, error))?;
            let Outline { id, spec, cost } = plan.outline().clone();
            let (ways, way) = (measured.entry(id.clone()).or_default(), run_id(&measuring(&spec))?);
            let name = if ways.is_empty() { id.clone() } else { format!("{id}-{}", &way[..8]) };
            if ways.insert(way) {
                trials.push(Self {
                    name,
                    id,
                    label: label(study.varied(&settings)),
                    command: study.command.name.to_owned(),
                    settings: values(study, &settings),
                    spec,
                    trials: context.trials,
                    keep_weights: study.keep_weights,
                    cost,
                });
            }
        }
        Ok(trials)
    }

    /// The files and folders that it reads, as they were typed.
    pub(super) fn paths(&self) -> Vec<&str> {
        let typed = PATHS.iter().filter_map(|&key| match self.settings.get(key)? {
            Given::Text(typed) => Some(typed.as_str()),
            _ => None,
        });
        typed.filter(|typed| !is_named(typed)).collect()
    }

    pub fn folder(&self, sweep: &Path) -> PathBuf {
        sweep.join(RUNS).join(&self.name)
    }

    /// What the trial's folder shows. A damaged file counts as absent.
    pub fn state(&self, sweep: &Path) -> State {
        self.look(&self.folder(sweep)).0
    }

    /// As [`Self::state`], and gives a finished run the paths by which the study now names its files.
    /// The id ignores paths, so two spellings of one would pass for a setting that varies.
    pub fn take_up(&self, sweep: &Path) -> Result<State> {
        let folder = self.folder(sweep);
        let (state, record) = self.look(&folder);
        if let Some(mut record) = record {
            let paths = self.spec.iter().filter(|(name, _)| PATHS.contains(&name.as_str()));
            let moved = paths.filter(|&(name, path)| record.spec.get(name) != Some(path));
            let moved: Vec<_> = moved.map(|(name, path)| (name.clone(), path.clone())).collect();
            if !moved.is_empty() {
                record.spec.extend(moved);
                write_json(&folder.join(RECORD), &record)?;
            }
        }
        Ok(state)
    }

    /// The state, with the record of a finished run.
    fn look(&self, folder: &Path) -> (State, Option<Record>) {
        if let Some(failure) = Failure::read(folder) {
            return (State::Failed(failure), None);
        }
        let record = read_record(&folder.join(RECORD)).ok().filter(|record| {
            record.id.as_ref() == Some(&self.id)
                && has_measured(&record.spec, &self.spec)
                && (!self.keep_weights || folder.join(MODEL).exists())
                && check_weights(folder, record).is_ok()
        });
        (if record.is_some() { State::Finished } else { State::Unfinished }, record)
    }

    /// Brings the trial to a record or to a noted failure, from wherever it stands. It can be called
    /// any number of times, also by several processes at once, which then take turns.
    ///
    /// An error means that the sweep cannot go on: it was interrupted, or a write was refused.
    pub fn run(&self, sweep: &Path, cache: &Cache, observer: &dyn Observer) -> Result<State> {
        let folder = self.claim(sweep, false, observer)?;
        match self.state(sweep) {
            State::Unfinished => {}
            ended => return Ok(ended),
        }
        remove(&folder.file(FAILURE))?;
        let context = Context { cache, trials: self.trials, observer };
        match catch_unwind(AssertUnwindSafe(|| self.attempt(&context, &folder))) {
            Ok(Ok(())) => Ok(State::Finished),
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::Io | ErrorKind::Interrupted) => {
                Err(error)
            }
            Ok(Err(error)) => self.fail(&folder, &error),
            Err(_) => self.fail(&folder, &Error::failed("gengap crashed, which is a bug")),
        }
    }

    /// Notes a failure that no worker could, unless the trial has ended after all.
    pub fn give_up(&self, sweep: &Path, why: &Error, observer: &dyn Observer) -> Result<State> {
        let folder = self.claim(sweep, false, observer)?;
        match self.state(sweep) {
            State::Unfinished => self.fail(&folder, why),
            ended => Ok(ended),
        }
    }

    /// Removes the trial's own files, so that it runs anew.
    pub fn clear(&self, sweep: &Path, observer: &dyn Observer) -> Result<()> {
        self.claim(sweep, true, observer).map(drop)
    }

    /// Tells the observer if `state` is a failure.
    pub fn announce(&self, state: &State, observer: &dyn Observer) {
        if let State::Failed(Failure { error, .. }) = state {
            observer.note(&format!("{} {} failed: {error}", self.name, self.label));
        }
    }

    fn attempt(&self, context: &Context, folder: &Folder) -> Result<()> {
        let plan = Command::named(&self.command)?.job(&self.settings)?.plan(context)?;
        if plan.outline().id != self.id {
            return Err(Error::failed(
                "its data, its --init or gengap itself differs from what the sweep was planned with",
            ));
        }
        run::finish(&*plan, folder, self.keep_weights, context.observer).map(drop)
    }

    pub(super) fn fail(&self, folder: &Folder, error: &Error) -> Result<State> {
        let mut failure = Failure::new(&self.spec, error);
        for path in self.paths() {
            failure.error = failure.error.replace(path, &places::hide(path.as_ref()));
        }
        failure.error = without_places(&failure.error);
        failure.write(folder).map(|()| State::Failed(failure))
    }

    pub(super) fn claim(
        &self,
        sweep: &Path,
        overwrite: bool,
        observer: &dyn Observer,
    ) -> Result<Folder> {
        let claim = |overwrite| Folder::claim(&self.folder(sweep), &self.id, overwrite);
        loop {
            // The folder's name says whose it is, even if its marker and its record are damaged.
            let anew = |error: Error| match error.kind() {
                ErrorKind::Input => claim(true),
                _ => Err(error),
            };
            match claim(overwrite).or_else(anew) {
                Err(error) if error.is(Fault::Locked) => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                claimed => return claimed,
            }
            observer.check()?;
        }
    }
}

/// Whether a run with the settings `held` has all that `asked` would measure.
fn has_measured(held: &Map<String, Value>, asked: &Map<String, Value>) -> bool {
    let mut less = held.clone();
    if held.contains_key("all") && !held.contains_key("only") && !asked.contains_key("only") {
        less.remove("all");
    }
    [held, &less].into_iter().any(|spec| measuring(spec) == measuring(asked))
}

/// Another program's message without the folders of absolute paths, or the credentials of addresses.
fn without_places(message: &str) -> String {
    let word = |word: &str| {
        let bare = word.trim_start_matches(['\'', '"', '(', '[']);
        match (word.split_once("://"), word.rsplit_once('@')) {
            (Some((scheme, _)), Some((_, host))) => format!("{scheme}://{host}"),
            _ if Path::new(bare).has_root() => {
                let name = Path::new(bare).file_name().unwrap_or_default().display();
                format!("{}{name}", &word[..word.len() - bare.len()])
            }
            _ => word.to_owned(),
        }
    };
    message.split(' ').map(word).join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_failure_names_no_folder_and_no_password() {
        let message = "lost '/home/ann/a.csv' at tls://ann:p@ss@head:8786, after 1/2";
        assert_eq!(super::without_places(message), "lost 'a.csv' at tls://head:8786, after 1/2");
    }
}
