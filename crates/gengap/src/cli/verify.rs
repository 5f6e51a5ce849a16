//! `gengap verify`.

use std::path::PathBuf;

use super::terminal::Common;
use crate::{Error, Recomputed, Result, Verification, VerifyOptions, verify};

/// Recompute a certificate from its files and data
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap verify certified
  gengap verify certified --data moved/patients.csv")]
pub struct Verify {
    /// A folder that `gengap certify` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    options: VerifyOptions,
    #[command(flatten)]
    common: Common,
}

impl Verify {
    pub fn run(self) -> Result<()> {
        let found = self.common.run(|observer| verify(&self.folder, &self.options, observer))?;
        self.common.show(&found, &[], || text(&found))?;
        found.failure.map_or(Ok(()), |why| Err(Error::failed(format!("not verified: {why}"))))
    }
}

fn text(found: &Verification) -> String {
    if !found.verified {
        return gengap_report::list("Checked before the failure:", &found.checked);
    }
    let mut table =
        format!("{:27}{:>12}{:>12}  {:11}{:>8}\n", "", "recorded", "recomputed", "status", "δ");
    for Recomputed { id, recorded, recomputed, status, delta, .. } in &found.certificates {
        // Rounded up, so that what is printed is still a bound.
        let [recorded, recomputed, delta] =
            [recorded, recomputed, &(delta - 1e-15)].map(|it| (it * 1e6).ceil() / 1e6);
        table += &format!("{id:27}{recorded:>12.6}{recomputed:>12.6}  {status:11}{delta:>8}\n");
    }
    let covers = found.certificates.iter().map(|it| format!("{} covers {}", it.id, it.covers));
    table = format!("{table}\n{}", gengap_report::list("Of these:", &Vec::from_iter(covers)));
    let checked = gengap_report::list("Verified:", &found.checked);
    format!("{table}\n{checked}\n{}", gengap_report::list("Not checked:", &found.not_checked))
}
