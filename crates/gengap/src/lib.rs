//! Why a model generalizes, and how well it is guaranteed to.
//!
//! Each command of `gengap` is a function here, and its long options are the fields of that
//! function's options. Start from the options' `new` or `default`, and set what you need.
//!
//! ```
//! use gengap::{Dropout, Silent, TrainOptions};
//! # let folder = tempfile::tempdir().unwrap();
//! # let (run, onnx) = (folder.path().join("run"), folder.path().join("model.onnx"));
//!
//! let mut options = TrainOptions::new("digits", "mlp:64")?;
//! options.dropout = Dropout::Rate(0.25);
//! options.epochs = Some(5);
//! let record = gengap::train(&options, &run, false, &Silent)?;
//! assert!(record.gap.unwrap().error.unwrap() < 0.1);
//! assert!(record.value("path_norm_l2").unwrap() > 0.0);
//!
//! gengap::export(&run, &onnx, &Default::default())?;
//! let found = gengap::predict(&onnx, "digits", &Default::default(), &Silent)?;
//! assert_eq!(found.predictions.len(), 1797);
//! # Ok::<(), gengap::Error>(())
//! ```
//!
//! | to | call |
//! | --- | --- |
//! | train a network, or measure a model in a file | [`train()`], [`measure()`] |
//! | bound its error, and check the bound | [`certify()`], [`certify_holdout`], [`verify`] |
//! | use it | [`predict()`], [`export()`] |
//! | complete a matrix | [`completion`] |
//! | find which measure predicts the gap | [`sweep()`], [`rank()`], [`report()`] |
//! | learn what a measure is | [`explain()`], [`catalog`] |
//!
//! Nothing here prints. An [`Observer`] hears the progress of long work and can stop it, and
//! [`with_threads`] limits the threads. The options implement `clap`'s traits for the command's own
//! use, and a later release may change that.

#![warn(missing_docs)]

mod certify;
mod choices;
#[doc(hidden)]
pub mod cli;
pub mod completion;
pub mod data;
mod explain;
mod export;
mod folder;
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod host;
mod measure;
mod places;
mod predict;
mod rank;
mod report;
mod reproduce;
mod results;
mod spec;
mod spreadsheet;
mod stored;
mod sweep;
mod threads;
mod train;

use gengap_core::memory;

pub use certify::{
    CertifyOptions, Features, HoldoutOptions, Recomputed, Verification, VerifyOptions, certify,
    certify_holdout, verify,
};
pub use completion::{CompleteOptions, SenseOptions, complete, sense};
pub use explain::{Explanation, catalog, explain};
pub use export::{ExportOptions, Exported, export};
pub use gengap_core::model::Architecture;
pub use gengap_core::record;
pub use gengap_core::study::{Ranked, Ranking};
pub use gengap_core::{About, Error, ErrorKind, Loss, Observer, Record, Result, Silent};
pub use gengap_train::{Augment, DropoutForm, Optimizer};
pub use measure::{MeasureOptions, ModelOptions, measure};
pub use predict::{PredictOptions, Prediction, Predictions, predict};
pub use rank::{RankOptions, rank};
pub use report::{ReportOptions, report};
pub use results::StudySummary;
pub use sweep::{Executor, SweepOptions, SweepSummary, sweep};
pub use threads::with_threads;
pub use train::{Dropout, TrainOptions, train};
