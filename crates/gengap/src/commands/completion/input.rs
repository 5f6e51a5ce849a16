//! Where ratings or measurements come from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gengap_completion::{Measurements, Ratings};

/// A file, the name of a set, or data in memory. Make one with `into()`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(from = "PathBuf", bound = "")]
pub struct Input<T>(pub(super) Place<T>);

#[derive(Clone, Debug)]
pub(super) enum Place<T> {
    Typed(PathBuf),
    Memory(Arc<T>),
}

impl<T> From<PathBuf> for Input<T> {
    fn from(typed: PathBuf) -> Self {
        Self(Place::Typed(typed))
    }
}

impl<T> From<&Path> for Input<T> {
    fn from(typed: &Path) -> Self {
        typed.to_owned().into()
    }
}

impl<T> From<&str> for Input<T> {
    fn from(typed: &str) -> Self {
        PathBuf::from(typed).into()
    }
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

impl<T> fmt::Display for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Typed(typed) => typed.display().fmt(f),
            Place::Memory(_) => f.write_str("(data in memory)"),
        }
    }
}
