//! Where ratings or measurements come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use derive_more::{Display, From};
use gengap_completion::{Measurements, Ratings};

/// A file, the name of a set, or data in memory. Make one with `into()`.
#[derive(Clone, Debug, Display, From, serde::Deserialize)]
#[serde(from = "PathBuf", bound = "")]
#[display("{_0}")]
#[from(PathBuf, &Path, &str)]
pub struct Input<T>(pub(super) Place<T>);

#[derive(Clone, Debug, Display, From)]
pub(super) enum Place<T> {
    #[display("{}", _0.display())]
    #[from(PathBuf, &Path, &str)]
    Typed(PathBuf),
    #[display("(data in memory)")]
    Memory(Arc<T>),
}

impl From<Ratings> for Input<Ratings> {
    fn from(ratings: Ratings) -> Self {
        Self(Place::Memory(Arc::new(ratings)))
    }
}

impl From<Measurements> for Input<Measurements> {
    fn from(measurements: Measurements) -> Self {
        Self(Place::Memory(Arc::new(measurements)))
    }
}
