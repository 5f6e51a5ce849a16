//! Telling files of data apart by their content.

use std::path::Path;

use gengap_core::Result;

use crate::archive::{Archive, SIGNATURE};
use crate::idx;
use crate::npy::Arrays;
use crate::source::Source;
use crate::table::{Dialect, Table};

/// A file of data. Only a table may come through a pipe, because only it is opened just once.
pub enum DataFile {
    Table(Box<Table>),
    Arrays(Arrays),
    /// For [`idx::read`].
    Idx,
    /// For [`crate::cifar::read`]. These have no signature, and are known by their name.
    Cifar,
}

impl DataFile {
    /// `dialect` and `names` are as in [`Table::open_as`].
    pub fn open(path: &Path, dialect: Dialect, names: &[&str]) -> Result<Self> {
        let source = Source::open(path)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(if name.contains("_batch") && name.trim_end_matches(".gz").ends_with(".bin") {
            Self::Cifar
        } else if idx::is_idx(&source.head) {
            Self::Idx
        } else if source.head.starts_with(b"\x93NUMPY")
            || name.ends_with(".npz")
            || name.ends_with(".npy")
            || source.head.starts_with(SIGNATURE)
                && (source.is_gzipped || Archive::open(path)?.has_arrays())
        {
            Self::Arrays(Arrays::open(path)?)
        } else {
            Self::Table(Box::new(Table::new(path, source, dialect, names)?))
        })
    }
}
