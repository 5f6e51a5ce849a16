//! The options that settle what a table does not show.

use gengap_core::options::Given;
use gengap_core::{Result, bail};
use gengap_formats::table::{Cell, Delimiter, Dialect};
use serde::{Deserialize, Serialize};

/// How a table is laid out.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default)]
#[non_exhaustive]
pub struct TableOptions {
    /// What separates a table's cells: a character, tab, space or :: [default: inferred]
    #[arg(long, value_name = "C")]
    pub delimiter: Option<String>,
    /// Whether a table's first row names its columns [default: inferred]
    #[arg(long, value_enum)]
    #[serde(deserialize_with = "yes_or_no")]
    pub header: Option<Header>,
    /// A workbook's sheet [default: the only one that has cells]
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "gengap_core::options::some_parsed")]
    pub sheet: Option<String>,
}

/// Whether a table has a header.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Header {
    /// The first row names the columns
    Yes,
    /// The first row is data
    No,
}

/// Python and study files say it with true or false too.
fn yes_or_no<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Header>, D::Error> {
    match Given::deserialize(from)? {
        Given::Switch(has) => Ok(Some(if has { Header::Yes } else { Header::No })),
        word => Header::deserialize(word).map(Some).map_err(serde::de::Error::custom),
    }
}

/// How a table is laid out, and what its words mean.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[command(about = None, long_about = None)]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The layout.
    #[command(flatten)]
    #[serde(rename = "+table")]
    pub table: TableOptions,
    /// The only texts that mean a missing value, besides an empty cell [default: NA, ?, nan, …]
    #[arg(long, value_name = "TEXT,TEXT", allow_hyphen_values = true)]
    #[serde(deserialize_with = "gengap_core::options::some_parsed")]
    pub na: Option<String>,
    /// When two texts are one class or category [default: loose, but stop at codes such as Aa
    /// beside AA]
    #[arg(long, value_enum)]
    pub spelling: Option<Spelling>,
    /// Go on even where many rows have categories that training never had
    #[arg(long)]
    pub allow_new_categories: bool,
}

/// When two texts are one class or category.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Spelling {
    /// Only if they are written alike, or are one number as 3 and 3.0 are
    Exact,
    /// Also if they differ in letter case, spaces, a final period, Unicode form, or leading or trailing zeros
    Loose,
}

impl ReadOptions {
    /// What `text` means under `na`, if it is `cell` by default.
    #[inline]
    pub(crate) fn meaning(&self, cell: Cell, text: &str) -> Cell {
        let Some(na) = &self.na else { return cell };
        let is_it = |it: &str| it == text || cell.number().is_some() && Cell::of(it) == cell;
        match cell {
            _ if text.is_empty() && cell == Cell::Missing => cell,
            _ if na.split_terminator(',').any(is_it) => Cell::Missing,
            Cell::Missing => Cell::Text,
            _ => cell,
        }
    }
}

impl TableOptions {
    #[doc(hidden)]
    pub fn dialect(&self) -> Result<Dialect<'_>> {
        let delimiter = self.delimiter.as_deref().map(|typed| match typed.as_bytes() {
            b"tab" | b"\\t" => Ok(Delimiter::Byte(b'\t')),
            b"space" | b" " => Ok(Delimiter::Spaces),
            b"::" => Ok(Delimiter::DoubleColon),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(Delimiter::Byte(byte)),
            _ => bail!("--delimiter takes one ASCII character, tab, space or ::, not {typed:?}"),
        });
        let header = self.header.map(|header| header == Header::Yes);
        Ok(Dialect {
            delimiter: delimiter.transpose()?,
            header,
            sheet: self.sheet.as_deref(),
            features: None,
        })
    }
}
