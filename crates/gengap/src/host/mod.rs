//! What the Python package needs beyond the public API, and what it gives back. None of it is
//! stable.

mod keywords;
mod module;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gengap_formats::table::Table;
use serde::Serialize;

pub use gengap_core::{Inputs, Targets};
pub use gengap_report::{page, ranking_table, table};
pub use gengap_train::{Batch, Device};
pub use keywords::{Keyword, Keywords, UNEXPECTED};
pub use module::{Holdout, Module, Outputs};

pub use crate::data::lent::{Cells, Layout, Lent, Raw, raw};
pub use crate::sweep::dask::{Cluster, Ended, Files, Worker};

use crate::folder::{Folder, SWEEP};
use crate::{Error, Observer, Record, ReportOptions, Result, SweepOptions, memory};

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// The interpreter that gengap runs in, and through which it reaches PyTorch and Dask.
pub trait Host: Sync {
    /// PyTorch's twin of the network that the JSON text `network` describes.
    fn device(&self, network: &str) -> Result<Box<dyn Device>>;

    /// The Dask cluster at `scheduler`, or else the default one.
    fn cluster(&self, scheduler: Option<&str>, threads: usize) -> Result<Box<dyn Cluster>>;
}

/// Makes `--engine torch` and `--executor dask` work in this process.
pub fn install(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

/// The host, or an error that names the package's `extra` that `option` needs.
pub(crate) fn needed_for((option, extra): (&str, &str)) -> Result<&'static dyn Host> {
    HOST.get().copied().ok_or_else(|| {
        Error::input(format!(
            "{option} comes with the Python package, and this is the plain Rust build; install \
             gengap[{extra}] with pip, and use its `gengap` command or `python -m gengap`"
        ))
    })
}

/// Refuses to copy `bytes` of data if they cannot fit in memory.
pub fn check_memory(bytes: usize) -> Result<()> {
    let advice = "give fewer examples, or measure a module with engine=\"torch\", which keeps none";
    memory::check(bytes, memory::limit(), advice)
}

/// The record in a run folder.
pub fn read_record(folder: &Path) -> Result<Record> {
    crate::folder::read_record(&folder.join(crate::folder::RECORD))
}

/// The positions of the user, the item and the rating among a data frame's columns, as its first
/// `rows` confirm them.
pub fn rating_columns(
    frame: &str,
    names: Vec<String>,
    typed: &[String],
    rows: &[Vec<String>],
) -> Result<Vec<usize>> {
    gengap_formats::ratings::columns_of(&Table::of_names(frame, names)?, typed, rows)
}

/// Marks `out` as a sweep's, so that its data can be put there before it starts.
pub fn claim_sweep(out: &Path, overwrite: bool) -> Result<()> {
    Folder::claim(out, SWEEP, overwrite).map(drop)
}

/// What `gengap sweep` prints with `--json`, and without. `worker` starts gengap on a Slurm node.
pub fn sweep(
    options: SweepOptions,
    (study, out): (&Path, &Path),
    dry_run: bool,
    worker: Vec<OsString>,
    observer: &dyn Observer,
) -> Result<(String, String)> {
    let options = SweepOptions { worker, ..options };
    if dry_run {
        let study = crate::sweep::Study::read(study)?;
        let forecast = crate::sweep::forecast(&options, &study, Some(out), observer)?;
        return Ok((json(&forecast)?, forecast.to_string()));
    }
    let summary = crate::sweep(&options, study, out, observer)?;
    Ok((json(&summary)?, summary.results.table))
}

/// What `gengap report` prints with `--json`, and without.
pub fn report(
    options: &ReportOptions,
    folder: PathBuf,
    observer: &dyn Observer,
) -> Result<(String, String)> {
    let summary = crate::report(options, &[folder], observer)?;
    Ok((json(&summary)?, summary.table))
}

/// A result as the command's `--json` has it.
pub fn json(result: &impl Serialize) -> Result<String> {
    serde_json::to_string(result).map_err(Error::failed)
}
