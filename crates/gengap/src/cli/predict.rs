//! `gengap predict`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::commands::completion::{self, PairOptions};
use crate::{Error, PredictOptions, Result};

/// Print a model's predictions for new examples, as CSV
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap predict run new.csv > predictions.csv
  gengap predict run mnist --outputs
  gengap predict model.onnx images.npy
  gengap predict recommender pairs.csv
  gengap predict recommender --user 196 --top 10")]
pub struct Predict {
    /// A run folder or a model file
    model: PathBuf,
    /// A table with or without its label column, an npz, npy or idx file, or a named set. For a
    /// completed matrix, a table of users and items
    input: Option<PathBuf>,
    #[command(flatten)]
    network: PredictOptions,
    #[command(flatten)]
    pairs: PairOptions,
    #[command(flatten)]
    common: Common,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        let Self { model, input, network, pairs, common } = self;
        if completion::holds_matrix(&model) {
            let found = common.run(|observer| {
                completion::predict(&model, input.as_deref(), (&pairs, &network), observer)
            })?;
            return common.stream(&found, &found.warnings, |out| found.write_csv(out));
        }
        if pairs != PairOptions::default() {
            let cause =
                "--user, --top and --columns need a run of gengap complete, and this is none";
            return Err(Error::input(cause).in_file(model));
        }
        let input = input.ok_or_else(|| Error::input("give the INPUT to predict"))?;
        let found = common.run(|observer| crate::predict(&model, input, &network, observer))?;
        common.stream(&found, &found.warnings, |out| found.write_csv(out))
    }
}
