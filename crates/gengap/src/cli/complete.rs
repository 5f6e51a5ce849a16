//! `gengap complete` and `gengap sense`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::{CompleteOptions, Result, SenseOptions, complete, sense};

/// Complete a matrix of ratings, and measure it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap complete ratings.csv --out run
  gengap complete ml-100k --test-fraction 0.1 --range 1,5 --out run
  gengap complete reviews.tsv --columns reviewer,asin,stars --test later.tsv --out run
  gengap complete ml-1m --solver sgd --dropout 0.2 --ridge 0 --no-bias --no-implicit --out run
  gengap predict run --user 196 --top 10")]
pub struct Complete {
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    options: CompleteOptions,
    #[command(flatten)]
    common: Common,
}

/// Recover a low-rank matrix from linear measurements, and measure it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap sense measurements.npz --rank 6 --out run
  gengap sense measurements.npz --solver sgd --dropout 0.2 --ridge 0 --out run")]
pub struct Sense {
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    options: SenseOptions,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Out {
    /// The run folder. If it holds the same run, that is reused
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace gengap's own files in a folder that already holds something
    #[arg(long)]
    overwrite: bool,
}

impl Complete {
    pub fn run(self) -> Result<()> {
        let Self { out, options, common } = self;
        let record =
            common.run(|observer| complete(&options, &out.out, out.overwrite, observer))?;
        common.show_record(&record, Some(&out.out))
    }
}

impl Sense {
    pub fn run(self) -> Result<()> {
        let Self { out, options, common } = self;
        let record = common.run(|observer| sense(&options, &out.out, out.overwrite, observer))?;
        common.show_record(&record, Some(&out.out))
    }
}
