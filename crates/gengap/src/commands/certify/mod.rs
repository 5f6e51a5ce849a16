//! Certificates: training a network together with one, giving one to a finished model, and
//! checking one.

mod agreement;
mod assess;
mod choose;
mod disagreement;
mod files;
mod options;
mod parts;
mod plan;
mod verify;

use std::path::Path;

pub(crate) use disagreement::class_key;
pub use disagreement::{DisagreementOptions, certify_disagreement};
pub(crate) use files::restate;
use options::Terms;
pub use options::{Certificate, CertifyOptions, Features};
pub use verify::{Recomputed, Verification, VerifyOptions, verify};

use crate::run::{self, Context, Job};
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
    run::start(options, out, overwrite, observer)
}

impl Job for CertifyOptions {
    fn check(&self) -> Result<()> {
        self.train.check()?;
        self.check_own()
    }

    /// A study is run to pick its best certificate, so each trial gets only its share of δ.
    fn plan(&self, context: &Context) -> Result<Box<dyn run::Plan>> {
        let options = Self { best_of: self.best_of.max(context.trials), ..self.clone() };
        let (sharing, backbone) = (self.terms().sharing(), self.backbone()?);
        let split = context.cache.split(
            &self.train.data,
            (sharing, backbone.as_ref()),
            context.observer,
        )?;
        Ok(Box::new(plan::Plan::new(options, split)?))
    }

    fn in_format_1(&self) -> Option<Box<dyn Job>> {
        let mut options = self.clone();
        options.train.data = self.train.data.as_in_format_1()?;
        Some(Box::new(options))
    }
}
