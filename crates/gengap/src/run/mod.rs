//! A run's life: it is planned, claims its folder, is reused or resumed or executed, and is recorded.
//!
//! A command supplies a [`Job`], which makes a [`Plan`]. Alone or as a study's trial, here or on a
//! cluster, every plan goes through [`finish`].

mod cache;
mod checks;
mod folder;
mod manifest;
mod merge;
mod names;
mod own_files;
pub mod pages;
mod range;
mod resume;

use std::path::Path;

pub use cache::Cache;
pub use checks::{check_weights, digest};
pub use folder::{Folder, OWN_FILES, SWEEP};
use gengap_formats::files::Partial;
pub use manifest::{Failure, Manifest, tried, tries};
pub use merge::reuse_measures;
pub use names::*;
pub use own_files::{is_free_for_page, write_html, write_own};
pub use range::{certified_range, certify_range};
pub use resume::Resuming;
use serde_json::{Map, Value};

use crate::{Observer, Record, Result};

/// The settings that change a run's record and leave its id as it is.
pub const MEASURING: [&str; 9] = [
    "control",
    "margin",
    "delta",
    "only",
    "all",
    "range",
    "trust_init",
    "tolerance",
    "eigenvalues",
];

/// One command's options, which decide one run.
pub trait Job {
    /// Refuses values that no data could suit.
    fn check(&self) -> Result<()>;

    /// Checks the options against the data, and writes nothing.
    fn plan(&self, context: &Context) -> Result<Box<dyn Plan>>;

    /// What these options meant in format 1, if that was another run.
    fn in_format_1(&self) -> Option<Box<dyn Job>> {
        None
    }
}

pub struct Context<'a> {
    pub cache: &'a Cache,
    /// How many trials the study has ever had, for a bound that must hold for the best of them.
    /// Outside a study there are none.
    pub trials: usize,
    pub observer: &'a dyn Observer,
}

/// A run that has been checked against its data.
pub trait Plan {
    fn outline(&self) -> &Outline;

    /// Whether a finished run stands as it is. One of an earlier format may gain what it lacks.
    fn stands(&self, _finished: &Record, _folder: &Folder) -> Result<bool> {
        Ok(true)
    }

    /// Does what is left to do, and writes the run's own files. A file that is given back changes
    /// together with the record.
    fn execute(&self, attempt: &Attempt) -> Result<(Record, Option<Partial>)>;
}

/// One go at a plan.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub folder: &'a Folder,
    /// The run's record under other measuring options.
    pub finished: Option<&'a Record>,
    pub keep_weights: bool,
    pub observer: &'a dyn Observer,
}

/// What is known of a run before it starts.
#[derive(Clone)]
pub struct Outline {
    /// Decided by the settings and the data's content. No path is part of it, and no [`MEASURING`].
    pub id: String,
    /// The record's `spec`, in which whatever is yet to be chosen is `"auto"`.
    pub spec: Map<String, Value>,
    pub cost: Cost,
}

/// Rough figures, which order a study's trials and estimate their time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The time, as the multiply-adds that dense training would do in it.
    pub work: f64,
    /// The peak bytes, beyond the data that trials share.
    pub memory: usize,
    /// The bytes of the stored weights.
    pub weights: usize,
}

impl Outline {
    /// The record of `command` as it starts.
    pub fn record(&self, command: &str) -> Record {
        let mut record = Record::new(command);
        (record.id, record.spec) = (Some(self.id.clone()), self.spec.clone());
        record
    }
}

/// The plan of a run outside any study.
pub fn plan(job: &dyn Job, observer: &dyn Observer) -> Result<Box<dyn Plan>> {
    job.check()?;
    job.plan(&Context { cache: &Cache::off(), trials: 0, observer })
}

/// Takes a run from its options to the finished folder `out`.
pub fn start(
    job: &dyn Job,
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    let mut planned = plan(job, observer)?;
    let is_held = |plan: &dyn Plan| folder::holds(out, &plan.outline().id);
    if !overwrite && out.exists() && !is_held(&*planned) {
        let earlier = job.in_format_1().and_then(|job| plan(&*job, observer).ok());
        planned = earlier.filter(|plan| is_held(&**plan)).unwrap_or(planned);
    }
    finish(&*planned, &Folder::open(out, &planned.outline().id, overwrite)?, true, observer)
}

/// Brings the run in `folder` to its end from wherever it stands. A run that keeps no weights gets
/// no page either.
pub fn finish(
    plan: &dyn Plan,
    folder: &Folder,
    keep_weights: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    let has_weights = folder.file(MODEL).exists() && folder.file(INIT).exists();
    let finished = folder.finished();
    if let Some(finished) = finished.as_ref().filter(|_| has_weights || !keep_weights)
        && measuring(&finished.spec) == measuring(&plan.outline().spec)
        && plan.stands(finished, folder)?
    {
        observer.note("this run had already finished; --overwrite would do it again");
        if keep_weights {
            folder.restore_report(finished)?;
        }
        return Ok(finished.clone());
    }
    let stored = folder.record();
    let attempt = Attempt { folder, finished: finished.as_ref(), keep_weights, observer };
    let (mut record, companion) = plan.execute(&attempt)?;
    match companion {
        _ if !folder.is_writable() => {}
        None => folder.conclude_merged(stored, &mut record, keep_weights)?,
        companion => folder.conclude(companion, &mut record, keep_weights)?,
    }
    Ok(record)
}

/// The values of [`MEASURING`], and the number of runs that share δ.
pub fn measuring(spec: &Map<String, Value>) -> Vec<Option<&Value>> {
    MEASURING.into_iter().chain(["best_of", "certificate"]).map(|name| spec.get(name)).collect()
}
