//! The types that gengap's crates share.

mod about;
pub mod confidence;
mod dataset;
mod engine;
mod error;
mod loss;
mod memo;
pub mod memory;
pub mod model;
mod observer;
pub mod random;
pub mod record;
mod spelling;
pub mod study;

pub use about::About;
pub use dataset::{Dataset, Inputs, Targets};
pub use engine::{Convolution, Engine, Pool};
pub use error::{Error, ErrorKind, Result};
pub use loss::{Loss, margin, predicted_class};
pub use observer::{Observer, Silent};
pub use record::Record;
pub use spelling::nearest;
