//! `gengap demo`.

use std::path::PathBuf;

use super::sweep::show;
use super::terminal::Common;
use crate::study::sweep::{self, Study};
use crate::{CertifyOptions, Observer, Result, SweepOptions, TrainOptions};

/// Train small networks on built-in digits, and see how width and dropout move the gap
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap demo
  gengap rank gengap-demo
  gengap verify gengap-demo/certified")]
pub struct Demo {
    /// The folder for report.html, results.csv and the runs
    #[arg(long, value_name = "DIR", default_value = "gengap-demo")]
    out: PathBuf,
    /// Run every trial again, and accept a folder that holds other files, which are left alone
    #[arg(long)]
    overwrite: bool,
    /// The first of the seeds with which each network is trained
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    #[command(flatten)]
    common: Common,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let options = SweepOptions { overwrite: self.overwrite, ..SweepOptions::default() };
        let seeds = [0, 1, 2].map(|offset| u64::from(self.seed) + offset);
        let study = format!("{}seed = {seeds:?}\n", include_str!("../../assets/demo.toml"));
        let mut closing = CertifyOptions::new("digits", "mlp:100")?;
        closing.train.seed = self.seed.into();
        let study = Study::parse(study, "demo.toml".as_ref())?;
        let run = |observer: &dyn Observer| {
            sweep::run(&options, &study, Some(&closing), &self.out, observer)
        };
        let mut summary = self.common.run(run)?;
        let (mut noisy, out) = (TrainOptions::new("digits", "mlp:256")?, self.out.join("noisy"));
        (noisy.data.limit, noisy.data.random_labels, noisy.seed) =
            (Some(1000), 0.2, self.seed.into());
        (noisy.epochs, noisy.lr) = (Some(200), 0.1);
        let record =
            self.common.run(|observer| crate::train(&noisy, &out, self.overwrite, observer))?;
        let (own, page) = (gengap_report::summary(&record), out.join(crate::run::REPORT));
        summary.results.table += &format!(
            "\nLast, one network that was trained on labels with mistakes in them:\n\n{own}\nIts report is {}\n",
            page.display()
        );
        show(&self.common, &summary)
    }
}
