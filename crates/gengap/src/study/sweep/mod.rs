//! `sweep`: a study's trials, run here or on a cluster, and their results as a table and a page.
//!
//! The folder is the only state. Executors differ in where they call [`Trial::run`], and what they
//! leave behind is read back as `rank` and `report` read it.

mod blame;
pub(crate) mod dask;
mod file;
mod forecast;
mod jobs;
mod local;
mod sbatch;
mod setting;
mod slurm;
mod trial;

use std::ffi::OsString;
use std::path::Path;

pub(crate) use file::Study;
pub(crate) use forecast::{Forecast, duration, forecast};
use gengap_core::bail;
use gengap_formats::files::remove;
use local::Machine;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
pub(crate) use setting::Setting;
pub(crate) use slurm::work;
pub(crate) use trial::checked_jobs;
use trial::{State, Trial};

use crate::run::{Cache, FAILURE, Folder, Manifest, RECORD, SWEEP, plan, read_record, tried};
use crate::study::report::{StudySummary, publish};
use crate::{CertifyOptions, Error, Observer, Record, Result, certify, host};

/// The folder of the certifying run with which the demo ends.
const CERTIFIED: &str = "certified";

/// How to run a study.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct SweepOptions {
    /// Where the trials run
    #[arg(long, value_enum, default_value_t)]
    pub executor: Executor,
    /// Dask's scheduler, as an address or a scheduler file [default: DASK_SCHEDULER_ADDRESS, else a
    /// cluster on this machine]
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) scheduler: Option<String>,
    /// Run at most this many trials, or Slurm tasks, at once [default: one for each thread; on a
    /// cluster, as many as it allows]
    #[arg(long, value_name = "N")]
    pub jobs: Option<usize>,
    /// On Slurm, leave once the jobs are submitted; the same command reattaches
    #[arg(long)]
    pub detach: bool,
    /// Run every trial again, and accept a folder that holds other files, which are left alone
    #[arg(long)]
    pub overwrite: bool,
    /// The program and first arguments that start gengap on a cluster's node. If there are none, it
    /// is `gengap` on the `PATH`.
    #[arg(skip)]
    #[serde(skip)]
    pub worker: Vec<OsString>,
}

/// Where trials run.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "kebab-case")]
pub enum Executor {
    /// On this machine's threads
    #[default]
    Local,
    /// As job arrays, submitted with sbatch
    Slurm,
    /// On a Dask cluster; it comes with the Python package
    Dask,
}

/// How a sweep ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SweepSummary {
    /// How many distinct trials the study has.
    pub trials: usize,
    /// How many of them had ended before this call.
    pub reused: usize,
    /// How many are still with the cluster, after detaching.
    pub pending: usize,
    /// The certifying run with which the demo ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Record>,
    /// The results. While trials are pending there are none, and nothing is written.
    #[serde(flatten)]
    pub results: StudySummary,
}

/// Runs those trials of the file `study` that have not ended in the folder `out`, and writes
/// `results.csv` and `report.html` there. A trial that fails is counted in the summary and is no
/// error.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let (study, out) = (folder.path().join("widths.toml"), folder.path().join("out"));
/// let text = "run = { data = 'digits', limit = 200, epochs = 2 }\n\
///             grid = { arch = ['mlp:8', 'mlp:16'], seed = [0, 1] }";
/// std::fs::write(&study, text).unwrap();
/// let summary = gengap::sweep(&Default::default(), &study, &out, &gengap::Silent)?;
/// assert_eq!((summary.results.runs, summary.results.failed), (4, 0));
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn sweep(
    options: &SweepOptions,
    study: &Path,
    out: &Path,
    observer: &dyn Observer,
) -> Result<SweepSummary> {
    run(options, &Study::read(study)?, None, out, observer)
}

/// As [`sweep`]. It ends by certifying `closing`, in a folder of its own.
pub(crate) fn run(
    options: &SweepOptions,
    study: &Study,
    closing: Option<&CertifyOptions>,
    out: &Path,
    observer: &dyn Observer,
) -> Result<SweepSummary> {
    options.check()?;
    let cache = Cache::default();
    let earlier = tried(out);
    let trials = Trial::all(study, &earlier, &cache, observer)?;
    let cluster = (options.executor == Executor::Slurm).then(slurm::Cluster::find).transpose()?;
    // What --overwrite removes must not go before the cluster has answered.
    let is_dask = options.executor == Executor::Dask;
    let dask = (is_dask && options.overwrite).then(|| dask::connect(options)).transpose()?;
    let _lock = Folder::claim(out, SWEEP, options.overwrite)?;
    let names = trials.iter().map(|trial| trial.name.clone()).collect();
    let manifest = Manifest::new(&study.title, &study.shown(), names, earlier);
    manifest.write(out, observer)?;

    let due = due(&trials, out, options.overwrite, observer)?;
    let reused = trials.len() - due.len();
    if reused > 0 {
        let all = trials.len();
        observer.note(&format!("{reused} of {all} trials had already ended, and are reused"));
    }
    let pending = match cluster {
        Some(cluster) => slurm::run(&cluster, &due, out, &study.slurm, options, observer)?,
        None if is_dask => dask::run(dask, &due, out, options, observer).map(|()| 0)?,
        None => {
            local::run(&due, out, &cache, Machine::this(options.jobs, &cache), observer)?;
            0
        }
    };
    drop(cache);
    let certified = |closing| conclude(closing, &out.join(CERTIFIED), options.overwrite, observer);
    let certificate = closing.map(certified).transpose()?;
    let mut results = match pending {
        0 => publish(out, &manifest, certificate.as_ref(), observer)?,
        _ => StudySummary::none(format!(
            "{pending} of {} trials are with Slurm. The same command reattaches, and writes the\n\
             results when they have ended.\n",
            trials.len()
        )),
    };
    let repeats = study.combinations().count() - trials.len();
    results.warnings.extend((repeats > 0).then(|| {
        format!("combinations that give the same run as an earlier one ({repeats}) count once")
    }));
    Ok(SweepSummary { trials: trials.len(), reused, pending, certificate, results })
}

/// Certifies `closing` in `folder`, where it replaces the same run with another seed and no other.
fn conclude(
    closing: &CertifyOptions,
    folder: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    let held = read_record(&folder.join(RECORD)).ok();
    let seed = held.as_ref().and_then(|held| held.spec.get("seed")?.as_u64());
    let mut replaces = overwrite;
    if let Some(seed) = seed.filter(|&seed| seed != closing.train.seed) {
        let mut earlier = closing.clone();
        earlier.train.seed = seed;
        replaces |=
            held.and_then(|held| held.id) == Some(plan(&earlier, observer)?.outline().id.clone());
    }
    certify(closing, folder, replaces, observer)
}

/// A run that diverged would diverge again. Any other failure may have had a passing cause.
fn is_due(state: &State) -> bool {
    match state {
        State::Unfinished => true,
        State::Finished => false,
        State::Failed(failure) => !failure.diverged,
    }
}

/// The trials to run, cleared of their last failures.
fn due<'a>(
    trials: &'a [Trial],
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Vec<&'a Trial>> {
    let prepare = |trial: &'a Trial| {
        observer.check()?;
        if overwrite {
            trial.clear(out, observer)?;
        }
        if !is_due(&trial.take_up(out)?) {
            return Ok(None);
        }
        remove(&trial.folder(out).join(FAILURE)).map(|()| Some(trial))
    };
    trials.par_iter().map(prepare).filter_map(Result::transpose).collect()
}

impl SweepOptions {
    fn check(&self) -> Result<()> {
        match self {
            Self { jobs: Some(0), .. } => Err(Error::input("--jobs must be at least 1")),
            Self { detach: true, executor: Executor::Local | Executor::Dask, .. } => {
                bail!("--detach needs --executor slurm")
            }
            Self { executor: Executor::Dask, .. } => host::needed_for(dask::DASK).map(drop),
            Self { scheduler: Some(_), .. } => bail!("--scheduler needs --executor dask"),
            _ => Ok(()),
        }
    }
}
