//! `report`: one page for runs that are already on disk.

use std::path::{Path, PathBuf};

use crate::folder::{CLAIMS, RECORD, REPORT, RUNS_PAGE, read_record, write_whole};
use crate::results::{
    Manifest, StudySummary, is_free_for_page, read_rows, run_folders, tabulate, write_page,
};
use crate::{Error, Observer, RankOptions, Result};

/// The options of [`report`].
#[derive(clap::Args, Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReportOptions {
    /// The page to write [default: report.html, inside the folder if there is just one]
    #[arg(long, value_name = "FILE.html")]
    pub out: Option<PathBuf>,
    /// Which runs to show, and how to rank their measures.
    #[command(flatten)]
    pub ranking: RankOptions,
}

/// Writes one run's page, or a study's page for a sweep or several runs.
pub fn report(
    options: &ReportOptions,
    folders: &[PathBuf],
    observer: &dyn Observer,
) -> Result<StudySummary> {
    let runs = run_folders(folders)?;
    let (home, title) = match folders {
        [] => return Err(Error::input("name at least one folder of a run or a sweep")),
        [one] => (one.as_path(), title(one)),
        _ => (Path::new(""), "Runs compared".to_owned()),
    };
    // A reproduction's report holds its verdicts.
    let name = if home.join(CLAIMS).exists() { RUNS_PAGE } else { REPORT };
    let file = options.out.clone().unwrap_or_else(|| home.join(name));
    refuse_if_foreign(&file)?;
    if runs != [home] {
        let results = tabulate(read_rows(&runs, observer)?);
        return write_page(&file, &title, results, &options.ranking, observer);
    }
    let record = read_record(&home.join(RECORD))?;
    write_whole(&file, |file| file.write_all(gengap_report::page(&record).as_bytes()))?;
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
        return Err(Error::input("--out must be a file, and this is a folder").in_file(file));
    }
    if is_free_for_page(file) {
        return Ok(());
    }
    Err(Error::input("this file is not a gengap report; choose another --out").in_file(file))
}
