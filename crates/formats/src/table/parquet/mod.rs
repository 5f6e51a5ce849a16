//! Parquet files, decoded a block of rows at a time.

mod column;
mod durations;

use std::fs::File;
use std::path::Path;

use column::Column;
use durations::durations;
use gengap_core::{Error, Result, bail};
use parquet::basic::Compression;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use super::records::{Opened, Records};
use super::split::Cells;
use crate::archive::check_unpacked;
use crate::guard::{damaged, guarded};

/// About how many cells are decoded at a time. So many stay in the cache.
const BLOCK: usize = 1 << 15;

struct Parquet {
    file: SerializedFileReader<File>,
    columns: Vec<Column>,
    /// The next row group, and the rows of the present one that are not yet decoded.
    group: usize,
    left: usize,
    /// The block's numbers, row after row, and the next of its rows.
    numbers: Vec<f64>,
    next: usize,
    /// The columns that have texts in this block.
    worded: Vec<usize>,
    given: u64,
}

pub(super) fn is_parquet(head: &[u8]) -> bool {
    matches!(head, [b'P', b'A', b'R', b'1' | b'E', ..] if head.iter().any(|&it| it < 9 || it == 0x15))
}

pub(super) fn open(path: &Path) -> Result<Opened> {
    let file = File::open(path).map_err(|error| Error::reading(path, error))?;
    let file = SerializedFileReader::new(file).map_err(|error| {
        Error::input(format!("the file is damaged, cut short or encrypted ({error})"))
    })?;
    let (about, groups) = (file.metadata().file_metadata(), file.metadata().row_groups());
    let schema = about.schema_descr();
    let leaves = (0..schema.num_columns()).filter(|&at| {
        at == 0 || schema.get_column_root_idx(at) != schema.get_column_root_idx(at - 1)
    });
    let mut columns = Vec::from_iter(leaves.map(|at| Column::new(schema, at)));
    let noted =
        |key: &str| about.key_value_metadata()?.iter().find(|it| it.key == key)?.value.as_deref();
    let [pandas, hub]: [Value; 2] = ["pandas", "huggingface"]
        .map(|key| noted(key).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default());
    for column in &mut columns {
        let names = hub["info"]["features"][&column.name]["names"].clone();
        column.classes = serde_json::from_value(names).unwrap_or_default();
    }
    for (at, decimals) in noted("ARROW:schema").and_then(durations).unwrap_or_default() {
        columns.iter_mut().skip(at).take(1).for_each(|it| it.read_in_seconds(decimals));
    }
    // pandas stores its index last, and writes it first into a CSV file.
    let index = pandas["index_columns"].as_array().into_iter().flatten();
    let index = Vec::from_iter(index.filter_map(Value::as_str));
    columns.sort_by_key(|it| (!it.is_unnamed_index(), !index.contains(&&*it.name)));
    if columns.iter().all(Column::is_unnamed_index) {
        bail!("it has no columns");
    }
    let chunks = || groups.iter().flat_map(|it| it.columns());
    if chunks().any(|it| matches!(it.compression(), Compression::BROTLI(_) | Compression::LZO)) {
        bail!("it is packed with Brotli or LZO; save it with snappy, zstd, gzip or lz4");
    }
    let rows: u128 = groups.iter().map(|it| u128::from(it.num_rows().unsigned_abs())).sum();
    let pages: u128 = chunks().map(|it| u128::from(it.uncompressed_size().unsigned_abs())).sum();
    check_unpacked(pages.max(4 * rows * columns.len() as u128), path)?;
    // Once it has freed a block this large, glibc keeps the pages' buffers between row groups. To
    // fault them in anew takes a third of the time.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
    let names = columns.iter().map(|it| it.name.clone()).collect();
    let (numbers, worded) = Default::default();
    Ok((
        names,
        Box::new(Parquet { file, columns, group: 0, left: 0, numbers, next: 0, worded, given: 0 }),
    ))
}

impl Parquet {
    /// Leaves `numbers` empty at the end of the file.
    fn decode(&mut self) -> Result<()> {
        while self.left == 0 && self.group < self.file.num_row_groups() {
            let group = self.file.get_row_group(self.group).map_err(damaged)?;
            self.columns.iter_mut().try_for_each(|it| it.start(&*group))?;
            self.left = group.metadata().num_rows().try_into().map_err(damaged)?;
            self.group += 1;
        }
        let width = self.columns.len();
        let rows = (BLOCK / width).max(64).min(self.left);
        (self.left, self.next) = (self.left - rows, 0);
        self.numbers.clear();
        self.numbers.resize(rows * width, f64::NAN);
        self.worded.clear();
        for (at, column) in self.columns.iter_mut().enumerate().filter(|_| rows > 0) {
            column
                .decode(rows, (&mut self.numbers[at..], width))
                .map_err(|error| error.at(format!("column {:?}", column.name)))?;
            self.worded.extend((!column.texts.is_empty()).then_some(at));
        }
        Ok(())
    }
}

impl Records for Parquet {
    #[inline]
    fn next(&mut self, cells: &mut Cells) -> Result<bool> {
        let width = self.columns.len();
        if self.next * width == self.numbers.len() {
            guarded(|| self.decode())?;
        }
        let Some(row) = self.numbers.get(self.next * width..(self.next + 1) * width) else {
            return Ok(false);
        };
        cells.numbers.copy_from_slice(row);
        for &at in self.worded.iter().filter(|&&at| row[at].is_nan()) {
            cells.set_text(at, self.columns[at].text(self.next));
        }
        (self.next, self.given) = (self.next + 1, self.given + 1);
        Ok(true)
    }

    fn place(&self) -> u64 {
        self.given
    }

    fn index_cells(&self) -> usize {
        self.columns.iter().take_while(|it| it.is_unnamed_index()).count()
    }

    fn class_names(&self, column: usize) -> &[String] {
        &self.columns[column].classes
    }

    fn unfit(&self, column: usize) -> Option<&'static str> {
        self.columns[column].unfit()
    }
}
