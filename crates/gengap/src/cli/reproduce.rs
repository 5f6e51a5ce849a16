//! `gengap reproduce`.

use std::ffi::OsString;
use std::path::PathBuf;

use gengap_core::record::DOCUMENT_FORMAT;
use serde_json::json;

use super::terminal::Common;
use crate::study::reproduce::{Outcome, RECIPES, Recipe, RecipeOptions, reproduce, sooner};
use crate::study::sweep::forecast;
use crate::{Error, Result, SweepOptions};

const EXAMPLES: &str = "Examples:
  gengap reproduce
  gengap reproduce three-layer --scale laptop --out three-layer
  gengap reproduce dropout-deep --scale paper --dry-run
  gengap reproduce dropout-shallow --print > mine.toml
  gengap reproduce dropout-shallow --study mine.toml --out mine --executor slurm";

/// Run one of the papers' experiments, draw its figures and judge its claims
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Reproduce {
    /// The recipe; without one, they are listed
    name: Option<String>,
    /// The folder for the report, the figures and the runs. Trials that have ended there are reused
    #[arg(long, value_name = "DIR", requires = "name")]
    out: Option<PathBuf>,
    #[command(flatten)]
    choice: RecipeOptions,
    /// Print the recipe's study file, and run nothing
    #[arg(long, requires = "name", conflicts_with = "dry_run")]
    print: bool,
    /// Check the data, and list the trials with their estimated time and memory
    #[arg(long, requires = "name")]
    dry_run: bool,
    #[command(flatten)]
    options: SweepOptions,
    #[command(flatten)]
    common: Common,
}

impl Reproduce {
    pub fn run(self, worker: Vec<OsString>) -> Result<()> {
        let Self { name, out, choice, print, dry_run, options, common } = self;
        let Some(name) = name else {
            return common.show(&json!({"format": DOCUMENT_FORMAT, "recipes": RECIPES}), &[], list);
        };
        let (recipe, options) = (Recipe::named(&name)?, SweepOptions { worker, ..options });
        if print {
            let text = choice.study(recipe)?.text;
            return common
                .show(&json!({"format": DOCUMENT_FORMAT, "study": text}), &[], || text.clone());
        }
        if dry_run {
            let study = choice.study(recipe)?;
            let found = common.run(|seen| forecast(&options, &study, out.as_deref(), seen))?;
            return common
                .show(&found, &[], || found.to_string() + &sooner(recipe, &study, &found));
        }
        let out = out.ok_or_else(|| Error::input("give --out DIR, or --print or --dry-run"))?;
        let outcome =
            common.run(|observer| reproduce(recipe, &choice, &options, &out, observer))?;
        let Outcome { trials, failed, found, table, .. } = &outcome;
        common.show(&outcome, &found.warnings, || table.clone())?;
        match failed {
            0 => Ok(()),
            _ => Err(Error::failed(format!(
                "{failed} of {trials} trials failed; results.csv says why"
            ))),
        }
    }
}

fn list() -> String {
    let lines = RECIPES.map(|Recipe { name, summary, .. }| format!("{name:20}{summary}\n"));
    lines.concat()
        + "\nRun one with: gengap reproduce NAME --out DIR [--scale quick|laptop|paper]\n"
}
