//! `gengap report`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::{ReportOptions, Result};

/// Draw runs or sweeps as one offline page
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gengap report my-sweep --max-train-error 0.01 --out fitted.html
  gengap report narrow wide wider --out widths.html
  gengap report exported.csv --settings width,lr --figures figures")]
pub struct Report {
    /// Folders of runs or of sweeps, or a table with a row for each run
    #[arg(value_name = "DIR|TABLE.csv", required = true)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    options: ReportOptions,
    #[command(flatten)]
    common: Common,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let summary =
            self.common.run(|observer| crate::report(&self.options, &self.folders, observer))?;
        self.common.show(&summary, &summary.warnings, || summary.table.clone())
    }
}
