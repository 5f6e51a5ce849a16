//! `gengap sweep`, and the worker that its Slurm jobs start.

use std::ffi::OsString;
use std::path::PathBuf;

use super::terminal::Common;
use crate::study::sweep::{Study, forecast, work};
use crate::{Error, Result, SweepOptions, SweepSummary, sweep};

const EXAMPLES: &str = r#"Examples:
  gengap sweep study.toml --dry-run
  gengap sweep study.toml --out study
  gengap sweep study.toml --out study --executor slurm --jobs 100 --detach

A study file's keys are the long options of its command, with underscores:
  command = "train"
  keep_weights = false

  [run]
  data = "fashion-mnist"
  limit = 5000

  [grid]
  arch = ["mlp:64", "mlp:256", "mlp:1024"]
  dropout = [0.0, 0.25, 0.5]
  seed = [0, 1, 2]

  [slurm]
  partition = "short"
  time = "30:00"
  memory = "2G"
  extra = ["--qos=low"]"#;

/// Run a grid of settings, on this machine or a Slurm cluster, and rank the measures
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Sweep {
    /// The study file
    #[arg(value_name = "STUDY.toml")]
    study: PathBuf,
    /// The sweep's folder. Trials that have ended there are reused
    #[arg(long, value_name = "DIR", required_unless_present = "dry_run")]
    out: Option<PathBuf>,
    /// Check the study, and list its trials with their estimated time and memory
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: SweepOptions,
    #[command(flatten)]
    common: Common,
}

impl Sweep {
    pub fn run(self, worker: Vec<OsString>) -> Result<()> {
        let Self { study, out, dry_run, options, common } = self;
        let options = SweepOptions { worker, ..options };
        if let Some(out) = out.as_ref().filter(|_| !dry_run) {
            return show(&common, &common.run(|observer| sweep(&options, &study, out, observer))?);
        }
        let study = Study::read(&study)?;
        let found = common.run(|observer| forecast(&options, &study, out.as_deref(), observer))?;
        common.show(&found, &[], || found.to_string())
    }
}

/// Run one task of a sweep's job array
#[derive(clap::Args)]
pub struct Work {
    /// The array's list of trials, in the sweep's slurm folder
    list: PathBuf,
    /// The task's index in the array
    task: usize,
    #[command(flatten)]
    common: Common,
}

impl Work {
    pub fn run(self) -> Result<()> {
        match self.common.run(|observer| work(&self.list, self.task, observer))? {
            0 => Ok(()),
            failed => Err(Error::failed(format!("{failed} of this task's trials failed"))),
        }
    }
}

pub fn show(common: &Common, summary: &SweepSummary) -> Result<()> {
    let SweepSummary { trials, results, .. } = summary;
    common.show(summary, &results.warnings, || results.table.clone())?;
    match results.failed {
        0 => Ok(()),
        failed => Err(Error::failed(format!(
            "{failed} of {trials} trials failed; results.csv and the report say why"
        ))),
    }
}
