//! What the Python crate calls beyond the public API. None of it is stable, and nothing here imports it.

use std::path::Path;

pub use crate::run::pages::{comparison_page, page};
use gengap_core::memory;
use gengap_formats::table::{SUMS_UP, Table, summary_row};
pub use gengap_formats::weights::{ALL_APPLIED, may_be_left_out};
pub use gengap_report::{comparison_table, history_page, ranking_table, table};
use serde::Serialize;

pub use crate::cli::as_keywords;
pub use crate::commands::completion::spelling::check_numbering;
pub use crate::commands::module::{Module, has_parameters, in_parameters, products};
pub use crate::commands::pixels::check_scaling;
pub use crate::commands::scale::check_logits;
pub use crate::host::{Cluster, Ended, Files, Host, install};
use crate::run::{self, Folder, RECORD, SWEEP};
pub use crate::study::sweep::dask::Worker;
use crate::study::sweep::{Study, forecast};
use crate::{Error, Observer, Record, Result, StudySummary, SweepOptions};

/// Refuses to copy `bytes` of data if they cannot fit in memory.
pub fn check_memory(bytes: usize) -> Result<()> {
    let advice = "give fewer examples, or measure a module with engine=\"torch\", which keeps none";
    memory::check(bytes, memory::limit(), advice)
}

/// The record in a run folder.
pub fn read_record(folder: &Path) -> Result<Record> {
    run::read_record(&folder.join(RECORD))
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

/// The classes of a run's network, in the order of its outputs.
pub fn classes(run: &Path) -> Result<Vec<String>> {
    Ok(crate::stored::open(run, None)?.into_network()?.0.preprocessing.classes)
}

/// Marks `out` as a sweep's, so that its data can be put there before it starts.
pub fn claim_sweep(out: &Path, overwrite: bool) -> Result<()> {
    Folder::claim(out, SWEEP, overwrite).map(drop)
}

/// What `gengap sweep` prints with `--json`, and without.
pub fn sweep(
    options: &SweepOptions,
    (study, out): (&Path, &Path),
    dry_run: bool,
    observer: &dyn Observer,
) -> Result<(String, String)> {
    if dry_run {
        let forecast = forecast(options, &Study::read(study)?, Some(out), observer)?;
        return Ok((json(&forecast)?, forecast.to_string()));
    }
    let summary = crate::sweep(options, study, out, observer)?;
    Ok((json(&summary)?, summary.results.table))
}

/// What `gengap report` prints without `--json`.
pub fn study_table(summary: StudySummary) -> String {
    summary.table
}

/// A result as the command's `--json` has it.
pub fn json(result: &impl Serialize) -> Result<String> {
    serde_json::to_string(result).map_err(Error::failed)
}

/// Refuses a frame with a row that sums up others. `titles` has each row's name, or is empty.
pub fn check_no_totals(titles: &[String], columns: &[Vec<f64>]) -> Result<()> {
    summary_row(titles, columns).map_or(Ok(()), |row| {
        let place = format!("row {row} (counting from 0)");
        Err(Error::input(SUMS_UP).at(place).in_file("(data frame in memory)"))
    })
}
