//! The types that gengap's crates share.

mod about;
pub mod backend;
pub mod checks;
pub mod comparison;
pub mod confidence;
mod dataset;
mod engine;
mod error;
mod loss;
mod memo;
pub mod memory;
pub mod model;
mod observer;
pub mod options;
pub mod random;
pub mod record;
pub mod score;
mod spelling;
pub mod stats;
pub mod study;

pub use about::About;
pub use dataset::{Dataset, Inputs, Sampling, Targets};
pub use engine::{Convolution, Engine, Pool};
pub use error::{Error, ErrorKind, Fault, Result};
pub use loss::{Loss, margin, predicted_class};
pub use observer::{Observer, Silent, Snapshot};
pub use record::Record;
pub use spelling::{nearest, options_in, unknown};
