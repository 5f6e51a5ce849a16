//! `gengap train`, `complete` and `sense`, which each fit a model into a run folder.

use std::path::{Path, PathBuf};

use super::terminal::Common;
use crate::{Observer, Record, Result};

pub const TRAIN_USAGE: &str = "gengap train --data <SRC> --arch <ARCH> --out <DIR> [OPTIONS]";

pub const TRAIN: &str = "Examples:
  gengap train --data digits --arch mlp:128 --out run
  gengap train --data mnist --arch mlp:1024,1024 --stop-loss 0.01 --out run
  gengap train --data mnist --arch mlp:512 --loss squared --dropout 0.5 \\
      --dropout-form explicit --out run
  gengap train --data cifar-10 --arch alexnet:512 --augment shift:4,flip --cosine --out run
  gengap train --data patients.csv --label outcome --arch mlp:64 --dropout auto --out run";

pub const COMPLETE: &str = "Examples:
  gengap complete ratings.csv --out run
  gengap complete ml-100k --test-fraction 0.1 --range 1,5 --out run
  gengap complete reviews.tsv --columns reviewer,asin,stars --test later.tsv --out run
  gengap complete ml-1m --solver sgd --dropout 0.2 --ridge 0 --no-bias --no-implicit --out run
  gengap predict run --user 196 --top 10";

pub const SENSE: &str = "Examples:
  gengap sense measurements.npz --rank 6 --out run
  gengap sense measurements.npz --solver sgd --dropout 0.2 --ridge 0 --out run";

#[derive(clap::Args)]
pub struct Fit<O: clap::Args> {
    /// The run folder. If it holds the same run, that is resumed or reused
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace gengap's own files in a folder that already holds something
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    options: O,
    #[command(flatten)]
    common: Common,
}

impl<O: clap::Args + Sync> Fit<O> {
    pub fn run(self, fit: fn(&O, &Path, bool, &dyn Observer) -> Result<Record>) -> Result<()> {
        let Self { out, overwrite, options, common } = self;
        let record = common.run(|observer| fit(&options, &out, overwrite, observer))?;
        common.show_record(&record, Some(&out))
    }
}
