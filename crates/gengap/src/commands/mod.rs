//! The commands. Each supplies its options and its own work, and leaves folders to [`crate::run`].

pub mod certify;
pub mod compare;
pub mod completion;
pub mod explain;
pub mod export;
pub mod holdout;
pub mod measure;
pub mod module;
pub mod options;
pub mod pixels;
pub mod predict;
mod probe;
pub(crate) mod scale;
pub mod train;
mod units;
