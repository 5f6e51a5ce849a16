//! Certificates: training a network together with one, giving one to a finished model, and
//! checking one.

mod assess;
mod choose;
mod files;
mod holdout;
mod options;
mod parts;
mod plan;
mod verify;

use std::path::Path;

pub(crate) use files::restate;
pub(crate) use holdout::{Finished, certify_finished};
pub use holdout::{HoldoutOptions, certify_holdout};
pub(crate) use options::Terms;
pub use options::{CertifyOptions, Features};
pub(crate) use plan::Plan;
pub use verify::{Recomputed, Verification, VerifyOptions, verify};

use crate::data::{Loaded, Split, with_first_examples};
use crate::folder::{Folder, holds};
use crate::train::Keep;
use crate::{Observer, Record, Result};

/// Trains a prior and a Gaussian posterior, bounds their error, and writes the run folder `out`.
///
/// The record has the measures `pac_bayes_certificate`, for the predictor that draws new weights
/// each time; `disintegrated_certificate`, for the one network that the folder keeps; and with a
/// learned prior `holdout_certificate`, for the prior's mean. They hold together with probability
/// at least 1 − δ. `out` and `overwrite` are as in [`train`](crate::train()).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let out = folder.path();
/// let options = gengap::CertifyOptions::new("digits", "linear")?;
/// let record = gengap::certify(&options, out, false, &gengap::Silent)?;
/// assert!(record.value("pac_bayes_certificate").unwrap() < 0.15);
/// assert!(gengap::verify(out, &Default::default(), &gengap::Silent)?.verified);
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn certify(
    options: &CertifyOptions,
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    options.check()?;
    let read = |options: &CertifyOptions| {
        let data = &options.train.data;
        Split::new(Loaded::read(data, None, observer)?, data, &options.terms())
    };
    let (split, training) = (read(options)?, options.prior_training());
    let plan = Plan::new(options, &training, &split)?;
    if !overwrite && let Some(first) = with_first_examples(&options.train.data, out, &plan.id) {
        let mut options = options.clone();
        options.train.data = first;
        let training = options.prior_training();
        if let Ok(split) = read(&options)
            && let Ok(plan) = Plan::new(&options, &training, &split)
            && holds(out, &plan.id)
        {
            return plan.run(&Folder::open(out, &plan.id, false)?, Keep::ALL, observer);
        }
    }
    plan.run(&Folder::open(out, &plan.id, overwrite)?, Keep::ALL, observer)
}
