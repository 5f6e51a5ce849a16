//! What the formats share that say what their columns are.

use chrono::{NaiveDateTime, NaiveTime};
use gengap_core::{Error, Result};

use super::split::{Cells, line_at};
use super::text::Text;

/// A table's rows.
pub(super) trait Records: Send {
    /// Fills `cells` with the next row, and says whether there was one.
    fn next(&mut self, cells: &mut Cells) -> Result<bool>;

    /// The line or the row of the last one, counted from 1.
    fn place(&self) -> u64;

    /// How many leading columns are an index, and no data.
    fn index_cells(&self) -> usize {
        0
    }

    /// The classes that a column's numbers stand for, if the file names them.
    fn class_names(&self, _column: usize) -> &[String] {
        &[]
    }

    /// What a column holds, if not single values. Its cells are then empty.
    fn unfit(&self, _column: usize) -> Option<&'static str> {
        None
    }
}

/// A table's column names, and its rows.
pub(super) type Opened = (Vec<String>, Box<dyn Records>);

/// The lines of a text that are not blank or comments.
pub(super) struct Lines {
    text: Text,
    comment: char,
    next: usize,
    pub number: u64,
}

/// The lines that are at hand of a text, without their padding, blank ones and comments.
pub(super) fn sampled(text: &Text, comment: char) -> impl Iterator<Item = &str> + Clone {
    let lines = text.lines.split(['\n', '\r']).map(str::trim);
    lines.filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

impl Lines {
    pub fn new(text: Text, comment: char) -> Self {
        Self { text, comment, next: 0, number: 0 }
    }

    /// Hands the next line to `read`, whose complaint gets the line's number.
    pub fn read<T>(&mut self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<Option<T>> {
        loop {
            if self.next < self.text.lines.len() {
                let (line, next) = line_at(&self.text.lines, self.next);
                (self.next, self.number) = (next, self.number + 1);
                let line = line.trim();
                if !line.is_empty() && !line.starts_with(self.comment) {
                    let place = |cause| Error::input(cause).at(format!("line {}", self.number));
                    return read(line).map(Some).map_err(place);
                }
            } else if self.text.ended {
                return Ok(None);
            } else {
                self.text.lines.drain(..std::mem::take(&mut self.next));
                self.text.extend()?;
            }
        }
    }
}

pub(super) fn flag(value: bool) -> &'static str {
    if value { "True" } else { "False" }
}

pub(super) fn is_midnight(time: NaiveDateTime) -> bool {
    time.time() == NaiveTime::MIN
}

/// A time as pandas writes it into a CSV file, where a column of midnights has dates alone.
pub(super) fn time_text(time: NaiveDateTime, has_dates: bool) -> String {
    if has_dates && is_midnight(time) { time.date().to_string() } else { time.to_string() }
}
