//! Telling a table's format from its content.

use std::path::Path;

use gengap_core::Result;

use super::cell::Marks;
use super::records::Opened;
use super::text::Text;
use super::{Dialect, Table, arff, json_lines, libsvm, parquet, workbook};
use crate::archive::{self, Archive};
use crate::guard::guarded;
use crate::source::Source;

impl Table {
    pub(crate) fn new(
        path: &Path,
        source: Source,
        dialect: Dialect,
        names: &[&str],
    ) -> Result<Self> {
        Self::of_any(path, source, dialect, names).map_err(|error| error.in_file(path))
    }

    fn of_any(path: &Path, mut source: Source, dialect: Dialect, names: &[&str]) -> Result<Self> {
        let is_plain = !source.is_gzipped && source.most < u64::MAX;
        if is_plain && parquet::is_parquet(&source.head) {
            return Self::of_records(path, guarded(|| parquet::open(path))?, "row");
        }
        if is_plain && source.head.starts_with(archive::SIGNATURE) {
            let mut archive = Archive::open(path)?;
            archive.check(path)?;
            if archive.is_workbook() {
                archive.verify(path)?;
                let sheet = guarded(|| workbook::as_csv(path, dialect.sheet))?;
                let text =
                    Text::new(path, Source::new(path, std::io::Cursor::new(sheet), u64::MAX)?)?;
                let delimiter = Some(super::Delimiter::Byte(b','));
                let mut table =
                    Self::delimited(path, text, Dialect { delimiter, ..dialect }, names)?;
                (table.layout.marks, table.unit) = (Marks::POINT, "row");
                return Ok(table);
            }
            source = archive.into_only_file(path)?;
        }
        let text = Text::new(path, source)?;
        let opened = match dialect.delimiter {
            None if json_lines::is_json(&text) => json_lines::open(text),
            None if arff::is_arff(&text) => arff::open(text),
            None if libsvm::is_libsvm(&text) => libsvm::open(text, dialect.features),
            _ => return Self::delimited(path, text, dialect, names),
        };
        Self::of_records(path, opened?, "line")
    }

    fn of_records(path: &Path, (names, records): Opened, unit: &'static str) -> Result<Self> {
        let mut table = Self::of_names("", names[records.index_cells()..].to_vec())?;
        table.layout.index_cells = records.index_cells();
        (table.path, table.records, table.unit) = (path.to_owned(), Some(records), unit);
        table.layout.marks = Marks::POINT;
        Ok(table)
    }
}
