//! `gengap train`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::{Result, TrainOptions, train};

const USAGE: &str = "gengap train --data <SRC> --arch <ARCH> --out <DIR> [OPTIONS]";

const EXAMPLES: &str = "\
Examples:
  gengap train --data digits --arch mlp:128 --out run
  gengap train --data mnist --arch mlp:1024,1024 --stop-loss 0.01 --out run
  gengap train --data mnist --arch mlp:512 --loss squared --dropout 0.5 \\
      --dropout-form explicit --out run
  gengap train --data cifar-10 --arch alexnet:512 --augment shift:4,flip --cosine --out run
  gengap train --data patients.csv --label outcome --arch mlp:64 --dropout auto --out run";

/// Train a network and measure it
#[derive(clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub struct Train {
    /// The run folder. If it holds the same run, that is resumed or reused
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace gengap's own files in a folder that already holds something
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    options: TrainOptions,
    #[command(flatten)]
    common: Common,
}

impl Train {
    pub fn run(self) -> Result<()> {
        let record = self
            .common
            .run(|observer| train(&self.options, &self.out, self.overwrite, observer))?;
        self.common.show_record(&record, Some(&self.out))
    }
}
