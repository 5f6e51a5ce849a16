//! `report`: one page for runs that are already on disk.

use std::path::{Path, PathBuf};

use gengap_core::record::DOCUMENT_FORMAT;
use gengap_core::study::{Ranked, Ranking, Results};
use gengap_core::{bail, refuse};
use gengap_formats::files::write_whole;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::results::{rows, run_folders, tabulate, write_csv};
use crate::run::{
    CLAIMS, Manifest, RECORD, REPORT, RESULTS, RUNS_PAGE, is_free_for_page, read_record,
    write_html, write_own,
};
use crate::{Error, ErrorKind, Observer, RankOptions, Record, Result};

/// The options of [`report`].
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
#[serde(default)]
pub struct ReportOptions {
    /// The page to write [default: report.html, inside the folder if there is just one]
    #[arg(long, value_name = "FILE.html")]
    pub out: Option<PathBuf>,
    /// Also save every chart in this folder, as an SVG file
    #[arg(long, value_name = "DIR")]
    pub figures: Option<PathBuf>,
    /// Which runs to show, and how to rank their measures.
    #[command(flatten)]
    #[serde(rename = "+ranking")]
    pub ranking: RankOptions,
}

/// Writes one run's page, or a study's page for a sweep, several runs or a table of runs.
pub fn report(
    options: &ReportOptions,
    folders: &[PathBuf],
    observer: &dyn Observer,
) -> Result<StudySummary> {
    let summary = draw(options, folders, observer)?;
    if let Some(folder) = &options.figures {
        let page = std::fs::read_to_string(&summary.report)
            .map_err(|error| Error::reading(summary.report.as_ref(), error))?;
        std::fs::create_dir_all(folder).map_err(|error| Error::writing(folder, error))?;
        for (name, svg) in gengap_report::figures(&page) {
            let file = folder.join(name);
            if std::fs::read(&file)
                .is_ok_and(|it| !it.starts_with(gengap_report::FIGURE_START.as_bytes()))
            {
                refuse!(
                    file,
                    "this file is not a chart of gengap's; choose another folder for --figures"
                );
            }
            write_whole(&file, |out| out.write_all(svg.as_bytes()))?;
        }
    }
    Ok(summary)
}

fn draw(
    options: &ReportOptions,
    folders: &[PathBuf],
    observer: &dyn Observer,
) -> Result<StudySummary> {
    let is_table = matches!(folders, [only] if only.is_file());
    let runs = if is_table { Vec::new() } else { run_folders(folders)? };
    let (home, title) = match folders {
        [] => bail!("name at least one folder of a run or a sweep"),
        [one] => (if is_table { Path::new("") } else { one }, title(one)),
        _ => (Path::new(""), "Runs compared".to_owned()),
    };
    // A reproduction's report holds its verdicts.
    let name = if home.join(CLAIMS).exists() { RUNS_PAGE } else { REPORT };
    let file = options.out.clone().unwrap_or_else(|| home.join(name));
    refuse_if_foreign(&file)?;
    if runs != [home] {
        let (ranking, results) = options.ranking.read(folders, observer)?;
        return write_page(&file, &title, results, &ranking, observer);
    }
    let record = read_record(&home.join(RECORD))?;
    write_whole(&file, |file| file.write_all(crate::run::pages::page(&record).as_bytes()))?;
    Ok(StudySummary::of(&file, gengap_report::table(&record), 1, record.warnings))
}

fn title(folder: &Path) -> String {
    if let Ok(Some(manifest)) = Manifest::read(folder) {
        return manifest.title;
    }
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    folder.file_name().unwrap_or(folder.as_os_str()).to_string_lossy().into_owned()
}

/// A page replaces only an earlier page, or an empty file.
fn refuse_if_foreign(file: &Path) -> Result<()> {
    if file.is_dir() {
        refuse!(file, "--out must be a file, and this is a folder");
    }
    if is_free_for_page(file) {
        return Ok(());
    }
    Err(Error::input("this file is not a gengap report; choose another --out").in_file(file))
}

/// What a study's page shows, in short.
#[derive(Clone, Debug, Serialize, SmartDefault)]
#[non_exhaustive]
pub struct StudySummary {
    /// The version of this layout.
    #[default(DOCUMENT_FORMAT)]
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
        Self { table, ..Self::default() }
    }

    pub(crate) fn of(page: &Path, table: String, runs: usize, warnings: Vec<String>) -> Self {
        let report = page.display().to_string();
        let table = format!("{table}\nThe charts are in {report}\n");
        Self { runs, report, warnings, table, ..Self::default() }
    }
}

/// Writes a sweep's `results.csv` and `report.html`, which also shows `certificate`.
pub fn publish(
    sweep: &Path,
    manifest: &Manifest,
    certificate: Option<&Record>,
    observer: &dyn Observer,
) -> Result<StudySummary> {
    let rows = rows(&manifest.folders(sweep), observer)?;
    let mut table = Vec::new();
    write_csv(&rows, &mut table).map_err(Error::failed)?;
    write_own(sweep, RESULTS, &table, observer)?;
    let mut results = tabulate(rows);
    results.certificate = certificate.cloned().map(Box::new);
    results.warnings.extend(manifest.others(sweep));
    write_page(&sweep.join(REPORT), &manifest.title, results, &RankOptions::default(), observer)
}

fn write_page(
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
