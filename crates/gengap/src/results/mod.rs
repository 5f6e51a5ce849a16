//! A study's runs as one table, read from their folders or from anybody's CSV, and written out.
//!
//! A sweep ends with [`publish`], whose [`StudySummary`] the command prints.

mod files;
mod folders;
mod manifest;
mod row;
mod rows;
mod scores;
mod table;

use std::path::Path;

use gengap_core::record::DOCUMENT_FORMAT;
use gengap_core::study::{Ranked, Ranking, Results};
use serde::Serialize;

pub use files::{is_free_for_page, write_html, write_own};
pub use folders::{read_rows, run_folders};
pub use manifest::{Failure, Manifest, tried, tries};
pub use row::Row;
pub use rows::tabulate;
pub use scores::is_from_test_data;
pub use table::read_table;

use crate::folder::{REPORT, RESULTS};
use crate::{Error, ErrorKind, Observer, RankOptions, Record, Result};

/// The folder in a sweep's that holds a folder for each run.
pub const RUNS: &str = "runs";

/// What a study's page shows, in short.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StudySummary {
    /// The version of this layout.
    pub format: u32,
    /// How many runs have a result.
    pub runs: usize,
    /// How many have none.
    pub failed: usize,
    /// The page that was written.
    pub report: String,
    /// The measures, best first; empty unless some runs differ in their gap.
    pub ranking: Vec<Ranked>,
    /// What a reader should know before trusting the numbers.
    pub warnings: Vec<String>,
    /// The same for a terminal.
    #[serde(skip)]
    pub(crate) table: String,
}

impl StudySummary {
    /// No results and no page, for the reason that `table` gives.
    pub(crate) fn none(table: String) -> Self {
        Self { table, ..Self::of(Path::new(""), String::new(), 0, Vec::new()) }
    }

    pub(crate) fn of(page: &Path, table: String, runs: usize, warnings: Vec<String>) -> Self {
        let report = page.display().to_string();
        let table = format!("{table}\nThe charts are in {report}\n");
        Self {
            format: DOCUMENT_FORMAT,
            runs,
            failed: 0,
            report,
            ranking: Vec::new(),
            warnings,
            table,
        }
    }
}

/// Writes a sweep's `results.csv` and `report.html`, which also shows `certificate`.
pub fn publish(
    sweep: &Path,
    manifest: &Manifest,
    certificate: Option<&Record>,
    observer: &dyn Observer,
) -> Result<StudySummary> {
    let rows = folders::rows(&manifest.folders(sweep), observer)?;
    let mut table = Vec::new();
    rows::write_csv(&rows, &mut table).map_err(Error::failed)?;
    write_own(sweep, RESULTS, &table, observer)?;
    let mut results = tabulate(rows);
    results.certificate = certificate.cloned().map(Box::new);
    results.warnings.extend(manifest.others(sweep));
    write_page(&sweep.join(REPORT), &manifest.title, results, &RankOptions::default(), observer)
}

pub fn write_page(
    file: &Path,
    title: &str,
    mut results: Results,
    options: &RankOptions,
    observer: &dyn Observer,
) -> Result<StudySummary> {
    options.select(&mut results)?;
    // Runs with nothing to predict still make a page.
    let ranking = match options.rank(&results, observer) {
        Err(error) if error.kind() == ErrorKind::Input && options.target.is_none() => None,
        ranking => Some(ranking?),
    };
    let page = gengap_report::study_page(title, &results, ranking.as_ref());
    write_html(file, page.as_bytes(), observer)?;
    let table = gengap_report::study_table(title, &results, ranking.as_ref());
    let Ranking { ranking, warnings, .. } = ranking.unwrap_or_default();
    let summary =
        StudySummary::of(file, table, results.runs.len(), [results.warnings, warnings].concat());
    Ok(StudySummary { failed: results.failures.len(), ranking, ..summary })
}
