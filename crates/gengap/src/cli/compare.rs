//! `gengap compare`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::run::REPORT;
use crate::{CompareOptions, Result, compare, compare_models};

/// Find which of several predictors is better, with intervals that hold together
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gengap compare predictions.csv --label y --group patient
  gengap compare losses.csv --range 0,10 --baseline old
  gengap compare run other.onnx --data fresh.csv --out compared")]
pub struct Compare {
    /// A table with a row for each example and a column for each predictor, which holds predictions
    /// if there is a --label and else losses; or two or more models
    #[arg(value_name = "TABLE|MODEL", required = true)]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    options: CompareOptions,
    #[command(flatten)]
    common: Common,
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let found = self.common.run(|observer| match &self.sources[..] {
            [table] => compare(&**table, &self.options, observer),
            all => compare_models(
                &Vec::from_iter(all.iter().map(|it| (it.display().to_string(), it.clone()))),
                &self.options,
                observer,
            ),
        })?;
        let report = self
            .options
            .out
            .as_ref()
            .map(|out| format!("Report: {}\n\n", out.join(REPORT).display()));
        self.common.show(&found, &found.warnings, || {
            report.unwrap_or_default() + &gengap_report::comparison_table(&found)
        })
    }
}
