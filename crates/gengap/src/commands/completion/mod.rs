//! Matrix completion and sensing with dropout.
//!
//! [`complete`] and [`sense`] write a run folder, which [`open`] and [`open_factors`] read again.
//! [`fit`] and [`recover`] do the same work in memory.
//!
//! ```
//! use gengap::completion::{self, CompleteOptions, Ratings};
//!
//! let mut ratings = Ratings::new();
//! for (user, item) in (0..30).flat_map(|user| (0..20).map(move |item| (user, item))) {
//!     if (user, item) != (0, 0) {
//!         let stars = if user % 2 == item % 2 { 5.0 } else { 1.0 };
//!         ratings.push(&format!("u{user}"), &format!("i{item}"), stars)?;
//!     }
//! }
//! let (model, record) = completion::fit(&CompleteOptions::new(ratings), &gengap::Silent)?;
//! assert!(model.predict("u0", "i0") > 4.5);
//! assert_eq!(model.recommend("u0", 10)[0].0, "i0");
//! let least = model.factors().equalize()?.expected_penalty();
//! assert!((least / record.value("induced_regularizer").unwrap() - 1.0).abs() < 1e-4);
//! # Ok::<(), gengap::Error>(())
//! ```

mod fitting;
mod input;
mod loaded;
mod options;
mod plan;
mod predict;

mod sensing;
pub(crate) mod spelling;
mod stored;

use std::path::Path;

pub use gengap_completion::{Factors, Measurements, Ratings, Recommender};
pub use input::Input;
pub(crate) use loaded::{HeldOut, Loaded};
pub use options::{CompleteOptions, FactorOptions, SenseOptions, Solver};
pub(crate) use predict::{PairOptions, predict};
pub use sensing::{recover, sense};
pub(crate) use stored::holds_matrix;
pub use stored::{open, open_factors};

use crate::{Observer, Record, Result, run};

/// Completes a matrix of ratings, measures it, and writes the run folder `out`.
///
/// If `out` holds the same run, it is reused. If it holds anything else it is refused, unless
/// `overwrite` is set, which replaces gengap's own files and no others.
pub fn complete(
    options: &CompleteOptions,
    out: &Path,
    overwrite: bool,
    observer: &dyn Observer,
) -> Result<Record> {
    run::start(options, out, overwrite, observer)
}

/// As [`complete`], but it gives the model and writes nothing.
pub fn fit(options: &CompleteOptions, observer: &dyn Observer) -> Result<(Recommender, Record)> {
    options.settings()?;
    let data = Loaded::read(options, observer)?;
    let (mut model, record) =
        plan::Plan::new(options, data.into())?.fit(&mut |_| Ok(()), observer)?;
    if !options.exact_ids {
        model.fold_ids_by(gengap_formats::table::folded);
    }
    Ok((model, record))
}
