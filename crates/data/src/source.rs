//! Where examples come from: a name, a path, memory, or an owner who copies them out on request.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use derive_more::{Display, From};
use gengap_core::Result;
use serde::{Deserialize, Serialize};

use crate::Examples;
use crate::examples::IN_MEMORY;

/// Where examples come from. Make one from a name, a path or [`Examples`] with `into()`.
#[derive(Clone, Debug, Display, From, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[from(PathBuf, &Path, String, &str, Examples, Borrowed)]
pub struct Source(pub(crate) Place);

#[derive(Clone, Debug, Display, From)]
pub(crate) enum Place {
    /// The name of a set, or else a path.
    #[display("{}", _0.display())]
    #[from(PathBuf, &Path, String, &str)]
    Typed(PathBuf),
    #[display("{IN_MEMORY}")]
    #[from(Examples)]
    Memory(Arc<Examples>),
    #[display("{}", _0.name)]
    #[from(Borrowed)]
    Borrowed(Arc<Borrowed>),
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

/// Examples that their owner copies out on request.
#[derive(derive_more::Debug)]
#[debug("{name}")]
pub struct Borrowed {
    /// What records and errors call them.
    pub name: String,
    /// The names of their several targets or one-hot columns, if those have any.
    pub targets: Vec<String>,
    /// Each one's group, if those come apart from them.
    pub groups: Vec<String>,
    /// What comes apart from them and may name groups, such as an index, with a number for each.
    pub ids: Vec<(String, Vec<f64>)>,
    /// How many of their last inputs are hashes that stand for a text, and so name no group.
    pub hashes: usize,
    /// Each one's tokens, if its inputs stand for a text.
    pub tokens: Arc<[Vec<u32>]>,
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
