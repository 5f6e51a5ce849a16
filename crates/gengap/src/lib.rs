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
//! | bound any predictor's loss, or compare several | [`certify_predictions`], [`certify_disagreement`], [`compare()`] |
//! | use it | [`predict()`], [`export()`] |
//! | complete a matrix | [`completion`] |
//! | find which measure predicts the gap | [`sweep()`], [`rank()`], [`report()`] |
//! | learn what a measure is | [`explain()`], [`catalog`] |
//!
//! Nothing here prints. An [`Observer`] hears the progress of long work and can stop it, and
//! [`with_threads`] limits the threads. The options implement `clap`'s and `serde`'s traits for
//! gengap's own use, and a later release may change that.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
#[doc(hidden)]
pub mod cli;
mod commands;
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod run;
mod spreadsheet;
mod stored;
mod study;
mod threads;

/// Examples for training, measuring and predicting: where they come from, and how they are prepared.
pub mod data {
    pub use gengap_data::{
        DataOptions, Examples, Fetched, Header, Missing, Normalize, ReadOptions, Source, Spelling,
        TableOptions, Task, fetch,
    };
}

pub use commands::certify::{
    Certificate, CertifyOptions, DisagreementOptions, Features, Recomputed, Verification,
    VerifyOptions, certify, certify_disagreement, verify,
};
pub use commands::compare::{CompareOptions, compare, compare_models};
pub use commands::completion::{self, CompleteOptions, SenseOptions, complete, sense};
pub use commands::explain::{Explanation, catalog, explain};
pub use commands::export::{ExportOptions, Exported, export};
pub use commands::holdout::{
    HoldoutOptions, PredictionsOptions, certify_holdout, certify_predictions,
};
pub use commands::measure::{ModelOptions, measure};
pub use commands::options::{Dropout, MeasureOptions};
pub use commands::predict::{PredictOptions, Prediction, Predictions, predict};
pub use commands::train::{DropoutLayers, TrainOptions, train};
pub use gengap_core::comparison::{Compared, Comparison, Difference};
pub use gengap_core::model::Architecture;
pub use gengap_core::study::{Ranked, Ranking};
pub use gengap_core::{About, Error, ErrorKind, Loss, Observer, Record, Result, Silent, record};
pub use gengap_train::{Augment, DropoutForm, Optimizer};
pub use study::rank::{RankOptions, rank};
pub use study::report::{ReportOptions, StudySummary, report};
pub use study::sweep::{Executor, SweepOptions, SweepSummary, sweep};
pub use threads::with_threads;
