//! Training a network into a run folder, and measuring it.

mod checkpoint;
mod engine;
mod fit;
mod options;
mod plan;
mod run;
mod target_scale;

use std::path::Path;

pub(crate) use options::LOSSES;
pub use options::{Dropout, TrainOptions};
pub(crate) use plan::Plan;
pub(crate) use run::Keep;

use crate::folder::{Folder, holds};
use crate::{Observer, Record, Result, data};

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
    options.check()?;
    let data = data::for_training(&options.data, options.seed, observer)?;
    let plan = Plan::new(options, &data)?;
    plan.refuse_own_init(out)?;
    if !overwrite
        && let Some(first) = data::with_first_examples(&options.data, out, &plan.id)
        && let options = (TrainOptions { data: first, ..options.clone() })
        && let Ok(data) = data::for_training(&options.data, options.seed, observer)
        && let Some(plan) = Plan::new(&options, &data).ok().filter(|plan| holds(out, &plan.id))
    {
        return plan.run(&Folder::open(out, &plan.id, false)?, Keep::ALL, observer);
    }
    plan.run(&Folder::open(out, &plan.id, overwrite)?, Keep::ALL, observer)
}
