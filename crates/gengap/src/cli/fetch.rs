//! `gengap fetch`.

use gengap_data as data;

use super::terminal::Common;
use crate::Result;

/// Download a named data set now, for offline work later
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap fetch mnist
  GENGAP_CACHE=/scratch/sets gengap fetch cifar-10
  GENGAP_MIRROR=https://mirror.example/sets gengap fetch ml-1m")]
pub struct Fetch {
    /// mnist, fashion-mnist, cifar-10, ml-100k, ml-1m, ml-10m or ml-latest-small
    name: String,
    #[command(flatten)]
    common: Common,
}

impl Fetch {
    pub fn run(self) -> Result<()> {
        let found = self.common.run(|observer| data::fetch(&self.name, observer))?;
        self.common.show(&found, &[], || {
            let place =
                found.path.as_ref().map_or("gengap itself".into(), |at| at.to_string_lossy());
            format!("{} is in {place}\nIt is by {}.\n", found.name, found.credit)
        })
    }
}
