//! `gengap measure`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::{ModelOptions, Result, measure};

const EXAMPLES: &str = "\
Examples:
  gengap measure run --all
  gengap measure checkpoint.pt --out measured
  gengap measure model.onnx --data cifar-10
  gengap measure trained.safetensors --arch mlp --init start.safetensors --data digits.npz
  gengap measure my-finetune --data train.csv --test test.csv --text text
  gengap measure distilbert/distilgpt2 --data article.txt";

/// Measure a run's network, or a model in a file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Measure {
    /// A run folder, a safetensors, ONNX, PyTorch or npz file, or a folder that holds one model
    model: PathBuf,
    #[command(flatten)]
    options: ModelOptions,
    #[command(flatten)]
    common: Common,
}

impl Measure {
    pub fn run(self) -> Result<()> {
        let record = self.common.run(|observer| measure(&self.model, &self.options, observer))?;
        self.common.show_record(&record, self.options.out.as_deref())
    }
}
