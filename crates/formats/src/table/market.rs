//! MatrixMarket coordinate files, read as tables of `user`, `item` and `rating`.

use gengap_core::{Error, Result, bail};

use super::cell::Marks;
use super::layout::Layout;
use super::split::{Delimiter, line_at};

/// What the file's preamble promises, and how much of it has been read.
pub(super) struct Market {
    pub declared: u64,
    pub read: u64,
    /// Whether each entry off the diagonal stands for its mirror image too.
    pub symmetric: bool,
    pub mirror_is_due: bool,
}

impl Market {
    /// `None` unless `text` starts with MatrixMarket's banner.
    pub fn preamble(text: &str) -> Result<Option<(Self, Layout)>> {
        let (banner, mut start) = line_at(text, 0);
        let banner = banner.to_lowercase();
        let symmetric = match banner.split_whitespace().collect::<Vec<_>>()[..] {
            [
                "%%matrixmarket",
                "matrix",
                "coordinate",
                "real" | "integer" | "double" | "unsigned-integer",
                symmetry @ ("general" | "symmetric"),
            ] => symmetry == "symmetric",
            ["%%matrixmarket", ..] => {
                let cause = "only coordinate matrices of real or integer values, general or \
                             symmetric, can be read from MatrixMarket files";
                return Err(Error::input(cause).at("line 1"));
            }
            _ => return Ok(None),
        };
        let mut sizes = "";
        while start < text.len() && (sizes.is_empty() || sizes.starts_with('%')) {
            (sizes, start) = line_at(text, start);
            sizes = sizes.trim();
        }
        let sizes: Vec<_> = sizes.split_whitespace().map(str::parse::<u64>).collect();
        let [Ok(_), Ok(_), Ok(declared)] = sizes[..] else {
            bail!("the line that counts rows, columns and entries is missing");
        };
        let layout = Layout {
            delimiter: Delimiter::Spaces,
            marks: Marks::EITHER,
            start,
            index_cells: 0,
            names: ["user", "item", "rating"].map(String::from).to_vec(),
            numeric: vec![true; 3],
            has_header: true,
            notes: Vec::new(),
        };
        Ok(Some((Self { declared, read: 0, symmetric, mirror_is_due: false }, layout)))
    }
}
