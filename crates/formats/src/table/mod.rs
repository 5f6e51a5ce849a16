//! One streaming reader for tables as people save them: training data, ratings, prediction inputs
//! and results.
//!
//! In delimited text, the encoding, the delimiter, titles and the header are inferred from the first
//! rows. Other formats say what their columns are, and give the same rows through one trait. After
//! that a row costs no allocation, and memory does not grow with the file.
//!
//! ```no_run
//! # use gengap_formats::table::Table;
//! let mut table = Table::open("ratings.csv".as_ref())?;
//! let rating = table.column("rating")?;
//! while let Some(row) = table.next_row()? {
//!     println!("{} gave {}", row.text(0), row.number(rating)?);
//! }
//! # Ok::<(), gengap_core::Error>(())
//! ```

mod arff;
mod cell;
mod json_lines;
mod layout;
mod libsvm;
mod market;
mod open;
mod parquet;
mod points;
mod records;
mod sample;
mod spelling;
mod split;
#[cfg(test)]
mod tests;
mod text;
mod totals;
mod workbook;

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub use cell::{Cell, complaint};
use gengap_core::{Error, Result, nearest};
use itertools::Itertools;
use layout::Layout;
pub use layout::squeezed;
use market::Market;
use points::Points;
use records::Records;
use spelling::is_spelt_like;
pub use spelling::{folded, is_code, is_formula};
pub use split::Delimiter;
use split::{BadRow, Cells, count_line_breaks, line_at};
pub use text::read_text;
use text::{MAX_ROW, Text};
use totals::Totals;
pub use totals::{SUMS_UP, summary_row};

use crate::diagnosis::truncated;
use crate::source::Source;

/// What the user has settled of a table's layout. The rest is inferred.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect<'a> {
    pub delimiter: Option<Delimiter>,
    pub header: Option<bool>,
    /// A workbook's sheet.
    pub sheet: Option<&'a str>,
    /// The first and the last feature that training had, which a LIBSVM file need not mention.
    pub features: Option<[usize; 2]>,
}

/// An open table, before the row that [`Table::next_row`] gives next.
pub struct Table {
    path: PathBuf,
    layout: Layout,
    market: Option<Market>,
    /// What gives the rows, where they are no delimited text.
    records: Option<Box<dyn Records>>,
    /// What messages call a row's place.
    unit: &'static str,
    text: Text,
    /// Where the next row starts in the text, and on which line of the file.
    next: (usize, u64),
    cells: Cells,
    /// The line on which `cells` start.
    line: u64,
    totals: Totals,
    /// For each column, and how many more cells are looked at.
    points: (Vec<Points>, usize),
    /// The lines of rows of totals, and of whole rows behind a `#`.
    passed: [Vec<u64>; 2],
    /// The lines of rows of empty cells, of totals and of repeated headers.
    empty: Vec<u64>,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_expecting(path, &[])
    }

    /// As [`Self::open`], where a row with one of `names` is known to be the header. That settles
    /// tables of words alone.
    pub fn open_expecting(path: &Path, names: &[&str]) -> Result<Self> {
        Self::open_as(path, Dialect::default(), names)
    }

    /// As [`Self::open_expecting`], with what the user has settled.
    pub fn open_as(path: &Path, dialect: Dialect, names: &[&str]) -> Result<Self> {
        Self::new(path, Source::open(path)?, dialect, names)
    }

    /// A table in memory, which errors call `name`.
    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        let path = Path::new(name);
        let source = Source::new(path, std::io::Cursor::new(bytes), u64::MAX)?;
        Self::new(path, source, Dialect::default(), &[])
    }

    /// A header with no rows, by which a data frame's columns are chosen as a file's are.
    pub fn of_names(name: &str, names: Vec<String>) -> Result<Self> {
        let mut table = Self::from_bytes(name, "0\n")?;
        table.next_row()?;
        (table.layout.names, table.layout.has_header) = (names, true);
        table.totals = Totals::default();
        Ok(table)
    }

    fn delimited(path: &Path, mut text: Text, dialect: Dialect, names: &[&str]) -> Result<Self> {
        text.sample()?;
        let inferred = Market::preamble(&text.lines).and_then(|market| match market {
            Some((market, layout)) => Ok((Some(market), layout)),
            None => Ok((None, Layout::infer(&text.lines, dialect, names)?)),
        });
        let (market, mut layout) = inferred.map_err(|error| error.in_file(path))?;
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        layout.notes.iter_mut().for_each(|note| *note = format!("{file}: {note}"));
        let line = 1 + count_line_breaks(&text.lines.as_bytes()[..layout.start]);
        let next = (layout.start, line);
        Ok(Self {
            path: path.to_owned(),
            layout,
            market,
            records: None,
            unit: "line",
            text,
            next,
            cells: Cells::default(),
            line,
            totals: Totals::default(),
            points: (Vec::new(), totals::MAX_CELLS),
            passed: Default::default(),
            empty: Vec::new(),
        })
    }

    /// Refuses any of these columns that holds no single values, such as one of lists.
    pub fn check_columns(&self, mut columns: impl Iterator<Item = usize>) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        columns.try_for_each(|at| match records.unfit(self.layout.index_cells + at) {
            Some(what) => Err(Error::input(format!(
                "it holds {what}; leave it out with --ignore, or save each part as a column"
            ))
            .in_file(&self.path)
            .at(format!("column {:?}", self.names()[at]))),
            None => Ok(()),
        })
    }

    /// The classes that a column's numbers stand for, if the file names them.
    pub fn class_names(&self, column: usize) -> &[String] {
        self.records.as_ref().map_or(&[], |it| it.class_names(self.layout.index_cells + column))
    }

    /// From now on, [`Row::padded`] has the white space at a cell's ends.
    pub fn keep_padding(&mut self) {
        self.cells.padded = Some(Vec::new());
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The columns' names without padding or type; `1`, `2`, … where there is no header. An index
    /// column and empty trailing columns are not among them.
    pub fn names(&self) -> &[String] {
        &self.layout.names
    }

    /// Whether an unnamed first column was dropped as a row index.
    pub fn has_index(&self) -> bool {
        self.layout.index_cells > 0
    }

    pub fn has_header(&self) -> bool {
        self.layout.has_header
    }

    /// What was skipped or dropped, for the record's warnings. Each starts with the file's name.
    pub fn notes(&self) -> &[String] {
        &self.layout.notes
    }

    /// Once every row is read: which were passed over as no data.
    pub fn closing_notes(&self) -> Vec<String> {
        let file = self.path.file_name().unwrap_or_default().display();
        let note = |(lines, what): (&Vec<u64>, &str)| {
            let (first, count) = (lines.first()?, lines.len());
            Some(format!("{file}: {what} were passed over ({count}, from line {first})"))
        };
        let kinds = ["rows of totals", "rows behind a #"];
        self.passed.iter().zip(kinds).filter_map(note).collect()
    }

    /// The lines of the rows so far that hold no data and yet take a row's place in a spreadsheet.
    pub fn empty_rows(&self) -> &[u64] {
        &self.empty
    }

    /// The first column that the header calls `name`: exactly, else in any letter case, else
    /// with other spaces and punctuation too.
    pub fn find(&self, name: &str) -> Option<usize> {
        let names = || self.names().iter().filter(|_| self.has_header());
        let (lower, bare) = (name.trim().to_lowercase(), squeezed(name));
        (names().position(|other| other == name))
            .or_else(|| names().position(|other| other.to_lowercase() == lower))
            .or_else(|| names().position(|other| !bare.is_empty() && squeezed(other) == bare))
    }

    /// The column that a user means by a name, or by a position in the file counted from 1.
    pub fn column(&self, typed: &str) -> Result<usize> {
        let (names, skipped) = (self.names(), self.layout.index_cells);
        let cause = match (self.find(typed), typed.trim().parse::<usize>()) {
            (Some(found), _) if names[found + 1..].contains(&names[found]) => {
                format!("several columns are called {typed:?}; give its position instead")
            }
            (Some(found), _) => return Ok(found),
            (None, Ok(position)) if (skipped + 1..=skipped + names.len()).contains(&position) => {
                return Ok(position - skipped - 1);
            }
            (None, Ok(position)) => format!(
                "there is no column {position}; the data is in columns {} to {}",
                skipped + 1,
                skipped + names.len()
            ),
            (None, Err(_)) if !self.has_header() => format!(
                "there is no header, so no column {typed:?}; give a position from 1 to {}, or --header yes",
                names.len()
            ),
            (None, Err(_)) => {
                let near = nearest(typed, names.iter().map(String::as_str)).unwrap_or_default();
                format!("there is no column {typed:?}; did you mean {near:?}?")
            }
        };
        Err(Error::input(cause).in_file(&self.path))
    }

    /// The next row that is not blank or a comment. A ragged row is an error.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        match self.next_row_even_if_ragged()? {
            Some(row) if row.is_ragged() => Err(row.ragged_error()),
            row => Ok(row),
        }
    }

    /// As [`Self::next_row`], for a caller that asks [`Row::is_ragged`] before it reads a cell.
    #[inline]
    pub fn next_row_even_if_ragged(&mut self) -> Result<Option<Row<'_>>> {
        let found = match self.records {
            Some(_) => self.advance_in_records(),
            None if self.market.is_some() => self.advance_in_market(),
            None => self.advance(),
        };
        let found = found?;
        if found && self.points.1 > 0 && !(Row { table: self }).is_ragged() {
            let (mut points, width) = (std::mem::take(&mut self.points.0), self.names().len());
            points.resize(width, Points::default());
            let row = Row { table: self };
            points.iter_mut().enumerate().for_each(|(at, it)| it.note(self.line, row.text(at)));
            self.points = (points, self.points.1.saturating_sub(width));
        }
        Ok(found.then_some(Row { table: self }))
    }

    /// Once every row is read: refuses any of these columns whose points seem to separate thousands.
    pub fn check_points(&self, columns: impl IntoIterator<Item = usize>) -> Result<()> {
        columns.into_iter().try_for_each(|at| {
            match self.points.0.get(at).and_then(Points::doubted) {
                Some((line, text)) => Err(self.error_at(*line, at, complaint(text))),
                None => Ok(()),
            }
        })
    }

    #[inline]
    fn advance_in_records(&mut self) -> Result<bool> {
        while let Some(records) = &mut self.records {
            self.cells.blank(self.layout.index_cells + self.layout.names.len());
            let found = records.next(&mut self.cells);
            self.line = records.place();
            if !found.map_err(|error| error.in_file(&self.path))? {
                break;
            } else if !self.is_summary() {
                return Ok(true);
            }
            self.passed[0].push(self.line);
            self.empty.push(self.line);
        }
        self.end()
    }

    fn end(&mut self) -> Result<bool> {
        let Some(line) = self.totals.left_in() else { return Ok(false) };
        self.line = line;
        Err(self.error(SUMS_UP))
    }

    #[inline]
    fn advance(&mut self) -> Result<bool> {
        loop {
            let (start, line) = self.next;
            let lines = &self.text.lines;
            if start == lines.len() {
                if self.text.ended {
                    return self.end();
                }
                self.refill()?;
                continue;
            }
            self.line = line;
            if lines.as_bytes()[start] == b'#' && self.skip_comment() {
                continue;
            }
            let lines = &self.text.lines;
            match self.cells.split(lines, start, self.layout.delimiter) {
                Ok(extent) if extent.lines > 1 && self.swallows(&lines[start..extent.next]) => {
                    return Err(self.error(BadRow::Swallows.cause()));
                }
                Ok(extent) => self.next = (extent.next, line + extent.lines),
                Err(BadRow::Open) if !self.text.ended && lines.len() - start < MAX_ROW => {
                    self.refill()?;
                    continue;
                }
                Err(bad) => return Err(self.error(bad.cause())),
            }
            if self.cells.filled() == 0 || self.repeats_header()? {
                let is_row = self.cells.len() > 1 || self.layout.numeric.len() == 1;
                self.empty.extend(is_row.then_some(line));
            } else if self.market.is_none() && self.is_summary() {
                self.passed[0].push(line);
                self.empty.push(line);
            } else {
                return Ok(true);
            }
        }
    }

    /// Whether the row is the header again, as where files were joined. Its order must be the same.
    #[inline]
    fn repeats_header(&self) -> Result<bool> {
        let (row, names) = (Row { table: self }, &self.layout.names);
        let may_be = self.has_header() && names.len() > 1 && !row.is_ragged();
        if !may_be || row.cell(0) != Cell::Text {
            return Ok(false);
        }
        let is_name = |at| names.iter().any(|name| is_spelt_like(name, row.text(at)));
        if !(0..names.len()).all(is_name) {
            return Ok(false);
        }
        if (0..names.len()).all(|at| is_spelt_like(&names[at], row.text(at))) {
            return Ok(true);
        }
        match (0..names.len()).map(|at| squeezed(row.text(at))).all_unique() {
            true => Err(self.error(
                "this is the header again, in another order; give all parts of the table one order \
                 of columns",
            )),
            false => Ok(false),
        }
    }

    #[inline]
    fn is_summary(&mut self) -> bool {
        let mut cells = (0..self.cells.len()).map(|at| self.cells.get(&self.text.lines, at));
        let first = cells.find(|cell| !cell.is_empty()).unwrap_or_default();
        if self.totals.lets_pass(first, self.layout.names.len()) {
            return false;
        }
        let mut totals = std::mem::take(&mut self.totals);
        let is_last = || {
            self.records.is_none()
                && !self.text.lines[self.next.0..].contains(char::is_alphanumeric)
        };
        let row = Row { table: self };
        let numbers = (0..self.names().len()).map(|at| row.cell(at).number());
        let is_summary =
            totals.sums_up(self.line, first, (!row.is_ragged()).then_some(numbers), is_last);
        self.totals = totals;
        is_summary
    }

    /// Whether each of a row's several `lines` would be a row too, if its quotes were characters.
    fn swallows(&self, lines: &str) -> bool {
        let (plain, mut cells) = (lines.replace('"', "_"), Cells::default());
        let numeric = &self.layout.numeric;
        numeric.len() > 1
            && plain.split(['\n', '\r']).filter(|line| !line.is_empty()).all(|line| {
                cells.split(line, 0, self.layout.delimiter).is_ok()
                    && cells.filled() == numeric.len()
                    && self.has_its_numbers(&cells, line)
            })
    }

    /// Whether no word stands in a column of numbers.
    fn has_its_numbers(&self, cells: &Cells, text: &str) -> bool {
        let mut columns = (0..cells.len()).zip(&self.layout.numeric);
        columns.all(|(at, numeric)| !numeric || Cell::of(cells.get(text, at)) != Cell::Text)
    }

    /// Skips the next line, which starts with `#`, unless it is a row whose first text does.
    fn skip_comment(&mut self) -> bool {
        let (start, line) = self.next;
        let (comment, next) = line_at(&self.text.lines, start);
        let is_whole =
            self.cells.split(&self.text.lines[..next], start, self.layout.delimiter).is_ok()
                && !Row { table: self }.is_ragged();
        let fits = self.names().len() > 1 && self.has_its_numbers(&self.cells, &self.text.lines);
        let is_row = is_whole && (!comment.starts_with("# ") || fits);
        if !is_row {
            self.passed[1].extend(is_whole.then_some(line));
            self.next = (next, line + 1);
        }
        !is_row
    }

    /// Forgets the rows already given, and reads on. Doubling keeps a long quoted cell from being
    /// scanned once for each block.
    fn refill(&mut self) -> Result<()> {
        self.text.lines.drain(..std::mem::take(&mut self.next.0));
        let enough = 2 * self.text.lines.len();
        while !self.text.ended && self.text.lines.len() <= enough {
            self.text.extend()?;
        }
        Ok(())
    }

    fn advance_in_market(&mut self) -> Result<bool> {
        if self.market.as_mut().is_some_and(|market| std::mem::take(&mut market.mirror_is_due)) {
            self.cells.swap(0, 1);
            return Ok(true);
        }
        let found = self.advance()?;
        let cell = |index| self.cells.get(&self.text.lines, index);
        let off_diagonal = found && self.cells.len() > 1 && cell(0) != cell(1);
        let Some(market) = &mut self.market else { return Ok(found) };
        market.read += u64::from(found);
        market.mirror_is_due = market.symmetric && off_diagonal;
        let (read, declared) = (market.read, market.declared);
        if read > declared {
            return Err(self.error(format!("there are more than the {declared} entries declared")));
        }
        if !found && read < declared {
            return Err(truncated(&self.path, format!("it has {read} of {declared} entries")));
        }
        Ok(found)
    }

    fn error(&self, cause: impl Display) -> Error {
        Error::input(cause).in_file(&self.path).at(format!("{} {}", self.unit, self.line))
    }

    /// An error about a cell that was read earlier.
    pub fn error_at(&self, line: u64, column: usize, cause: impl Display) -> Error {
        let place = match self.has_header() {
            true => format!("{} {line}, column {:?}", self.unit, self.names()[column]),
            false => format!("{} {line}, column {}", self.unit, column + 1),
        };
        Error::input(cause).in_file(&self.path).at(place)
    }
}

/// One row. Columns are indices into [`Table::names`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table,
}

impl<'a> Row<'a> {
    /// The line of the file on which the row starts, counted from 1 as an editor does.
    pub fn line(self) -> u64 {
        self.table.line
    }

    /// The row's unnamed index, or nothing.
    pub fn index(&self) -> &str {
        if self.table.has_index() { self.table.cells.get(&self.table.text.lines, 0) } else { "" }
    }

    /// The cell as written, without padding and quotes.
    #[inline]
    pub fn text(self, column: usize) -> &'a str {
        self.table.cells.get(&self.table.text.lines, self.table.layout.index_cells + column)
    }

    /// The cell with the white space at its ends, if it has some and the table keeps that.
    pub fn padded(self, column: usize) -> Option<&'a str> {
        let at = self.table.layout.index_cells + column;
        Some(&self.table.cells.padded.as_ref()?.iter().find(|it| it.0 == at)?.1)
    }

    #[inline]
    pub fn cell(self, column: usize) -> Cell {
        match self.numbers().get(column) {
            Some(&number) if !number.is_nan() => Cell::Number(number),
            _ => self.table.layout.marks.read(self.text(column)),
        }
    }

    /// For each column its number, where that is plainly written and no code; and else NaN. It is
    /// empty in a table whose points may separate thousands.
    #[inline]
    pub fn numbers(self) -> &'a [f64] {
        let Table { cells, layout, .. } = self.table;
        let numbers =
            cells.numbers.get(layout.index_cells..).filter(|_| layout.marks.point_is_decimal);
        numbers.unwrap_or_default()
    }

    /// The cell's finite number, or an error that names the line and the column.
    #[inline]
    pub fn number(self, column: usize) -> Result<f64> {
        match self.cell(column) {
            Cell::Number(number) => Ok(number),
            _ => Err(self.error(column, self.complaint(column))),
        }
    }

    /// Why the cell is no finite number.
    pub fn complaint(self, column: usize) -> String {
        complaint(self.text(column))
    }

    /// An error that names the file, this line and the column.
    pub fn error(self, column: usize, cause: impl Display) -> Error {
        self.table.error_at(self.line(), column, cause)
    }

    /// Whether the row has too few cells, or too many that are not empty.
    #[inline]
    pub fn is_ragged(self) -> bool {
        let Table { cells, layout, .. } = self.table;
        let width = layout.index_cells + layout.names.len();
        cells.len() < width || (cells.len() > width && cells.filled() > width)
    }

    /// Says in what way the row is ragged.
    pub fn ragged_error(self) -> Error {
        let Table { cells, layout, .. } = self.table;
        let (width, last) = (layout.index_cells + layout.names.len(), layout.names.len() - 1);
        if cells.len() < width {
            let cause = format!("the row ends early, with {} of {width} cells", cells.len());
            return self.error(cells.len().saturating_sub(layout.index_cells), cause);
        }
        let count = cells.filled();
        self.error(last, format!("the row goes on past it, with {count} cells in place of {width}"))
    }
}
