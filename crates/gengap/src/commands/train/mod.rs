//! Training a network into a run folder, and measuring it.

mod checkpoint;
mod engine;
mod execute;
mod fit;
mod options;
mod plan;

mod target_scale;

use std::path::Path;

pub(crate) use fit::TRAINING;
use gengap_core::refuse;
pub use options::{DropoutLayers, TrainOptions};
pub(crate) use plan::Plan;

use crate::run::{self, CHECKPOINT, Context, INIT, Job, MODEL};
use crate::{Loss, Observer, Record, Result};

/// Trains a network, measures it, and writes the run folder `out`.
///
/// If `out` holds the same run, it is resumed or reused. If it holds anything else it is refused,
/// unless `overwrite` is set, which replaces gengap's own files and no others, once the new run
/// has finished.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let out = folder.path();
/// let mut options = gengap::TrainOptions::new("digits", "mlp:32")?;
/// options.epochs = Some(5);
/// let record = gengap::train(&options, out, false, &gengap::Silent)?;
/// assert!(record.test.unwrap().scores.error.unwrap() < 0.2);
/// assert!(record.value("path_norm_l2").is_some());
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn train(
    options: &TrainOptions,
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    refuse_own_init(options, out)?;
    run::start(options, out, overwrite, observer)
}

impl Job for TrainOptions {
    fn check(&self) -> Result<()> {
        self.data.check()?;
        self.check_engine()?;
        self.measures.checked(None, self.seed)?;
        self.settings(Loss::Squared).map(drop)
    }

    fn plan(&self, context: &Context) -> Result<Box<dyn run::Plan>> {
        let data = context.cache.examples(&self.data, self.seed, context.observer)?;
        Ok(Box::new(Plan::new(self, data)?.in_study(context.trials > 1)))
    }

    fn in_format_1(&self) -> Option<Box<dyn Job>> {
        Some(Box::new(Self { data: self.data.as_in_format_1()?, ..self.clone() }))
    }
}

/// `--overwrite` would delete an `--init` that is one of the folder's own files.
fn refuse_own_init(options: &TrainOptions, out: &Path) -> Result<()> {
    let Some(init) = options.init.as_ref().and_then(|file| file.canonicalize().ok()) else {
        return Ok(());
    };
    let own = [out.to_owned(), out.join(MODEL), out.join(INIT), out.join(CHECKPOINT)];
    if own.iter().any(|own| own.canonicalize().is_ok_and(|own| own == init)) {
        refuse!(init, "--init is a file that this run would replace; choose another --out");
    }
    Ok(())
}
