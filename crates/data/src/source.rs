//! Where examples come from: a name, a path, memory, or an owner who copies them out on request.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gengap_core::Result;
use serde::{Deserialize, Serialize};

use crate::Examples;
use crate::examples::IN_MEMORY;

/// Where examples come from. Make one from a name, a path or [`Examples`] with `into()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Source(pub(crate) Place);

#[derive(Clone, Debug)]
pub(crate) enum Place {
    /// The name of a set, or else a path.
    Typed(PathBuf),
    Memory(Arc<Examples>),
    Borrowed(Arc<Borrowed>),
}

impl From<PathBuf> for Source {
    fn from(typed: PathBuf) -> Self {
        Self(Place::Typed(typed))
    }
}

impl From<&Path> for Source {
    fn from(typed: &Path) -> Self {
        typed.to_owned().into()
    }
}

impl From<String> for Source {
    fn from(typed: String) -> Self {
        PathBuf::from(typed).into()
    }
}

impl From<&str> for Source {
    fn from(typed: &str) -> Self {
        PathBuf::from(typed).into()
    }
}

impl From<Examples> for Source {
    fn from(examples: Examples) -> Self {
        Self(Place::Memory(Arc::new(examples)))
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Typed(typed) => typed.display().fmt(f),
            Place::Memory(_) => f.write_str(IN_MEMORY),
            Place::Borrowed(borrowed) => f.write_str(&borrowed.name),
        }
    }
}

/// Examples that their owner copies out on request.
pub struct Borrowed {
    /// What records and errors call them.
    pub name: String,
    /// The names of their several targets or one-hot columns, if those have any.
    pub targets: Vec<String>,
    /// How they are laid out.
    pub layout: Layout,
}

/// How borrowed examples are laid out.
pub enum Layout {
    /// Inputs and labels, which are treated as those of an npz file are.
    Arrays(Box<dyn Fn() -> Result<Examples> + Send + Sync>),
    /// Named columns, which are treated as those of a table are.
    Frame {
        /// The columns' names.
        names: Vec<String>,
        /// The length of each column.
        rows: usize,
        /// Gives the column with this index. A label may have several numbers for each row.
        column: Box<dyn Fn(usize) -> Result<Cells> + Send + Sync>,
    },
}

/// One column of a data frame.
pub struct Cells {
    /// Numbers, or indices into `texts` if there are any. NaN is a missing value.
    pub values: Vec<f64>,
    /// The column's distinct texts.
    pub texts: Vec<String>,
    /// Whether even those of its texts that are numbers name categories.
    pub is_categorical: bool,
}

impl fmt::Debug for Borrowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl From<Borrowed> for Source {
    fn from(borrowed: Borrowed) -> Self {
        Self(Place::Borrowed(Arc::new(borrowed)))
    }
}
