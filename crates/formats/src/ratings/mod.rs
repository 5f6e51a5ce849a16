//! Tables of ratings, and of the pairs to predict: which columns hold what, and each row's cells.

mod roles;

use std::path::Path;

use gengap_core::{Error, Result, refuse};
use roles::{ROLES, SAMPLE, choose, confirm};
use serde::{Deserialize, Serialize};

use crate::table::{Cell, Dialect, Row, Table};

/// Where a file had its user, item and rating, so that later files can be read alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns {
    positions: Vec<usize>,
    /// Empty if the file had no header.
    names: Vec<String>,
    /// How many columns it had.
    width: usize,
}

/// How to read a file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// `--columns`: names or positions counted from 1. May be empty.
    pub typed: &'a [String],
    /// The training file's columns. Where this file has their names, they come before `typed`.
    pub like: Option<&'a Columns>,
    /// Whether to skip and count the rows that are ragged or lack a value.
    pub drop_missing: bool,
    pub dialect: Dialect<'a>,
}

/// What reading a file found, beside its rows.
#[derive(Clone, Debug)]
pub struct Summary {
    pub columns: Columns,
    pub notes: Vec<String>,
    /// For each row of empty cells, how many rows were given before it.
    pub gaps: Vec<usize>,
}

/// Gives `each` the user, item and rating of every row. Its errors are put at the rating's cell.
pub fn read_ratings(
    path: &Path,
    request: Request<'_>,
    mut each: impl FnMut(&str, &str, f64) -> Result<()>,
) -> Result<Summary> {
    read(path, request, |row, [user, item, rating]| {
        let value = match row.cell(rating) {
            Cell::Number(value) => value,
            Cell::Missing if request.drop_missing => return Ok(false),
            Cell::Missing => return Err(missing(row, rating)),
            Cell::Text => return Err(row.error(rating, row.complaint(rating))),
        };
        each(row.text(user), row.text(item), value).map_err(|error| match error.kind() {
            gengap_core::ErrorKind::Input => row.error(rating, error.cause()),
            _ => error,
        })?;
        Ok(true)
    })
}

/// Gives `each` the user and item of every row.
pub fn read_pairs(
    path: &Path,
    request: Request<'_>,
    mut each: impl FnMut(&str, &str) -> Result<()>,
) -> Result<Summary> {
    read(path, request, |row, [user, item]| each(row.text(user), row.text(item)).map(|()| true))
}

/// The positions of the user, the item and the rating among the columns of a data frame, which
/// starts with `rows`.
pub fn columns_of(header: &Table, typed: &[String], rows: &[Vec<String>]) -> Result<Vec<usize>> {
    let request = Request { typed, ..Request::default() };
    let (found, guessed) =
        choose(header, request, ROLES.len()).map_err(|error| error.in_file(header.path()))?;
    if guessed {
        let cells = |row: &Vec<String>| row.iter().map(|it| (it.clone(), Cell::of(it))).collect();
        confirm(header, &found, &Vec::from_iter(rows.iter().map(cells)), false)?;
    }
    Ok(found)
}

/// `take` gets each row whose ids are there, and says whether it kept the row.
fn read<const WANTED: usize>(
    path: &Path,
    request: Request<'_>,
    mut take: impl FnMut(Row<'_>, [usize; WANTED]) -> Result<bool>,
) -> Result<Summary> {
    let like = request.like.iter().flat_map(|like| &like.names);
    let expected: Vec<&str> = request.typed.iter().chain(like).map(String::as_str).collect();
    let mut table = Table::open_as(path, request.dialect, &expected)?;
    let mut notes = table.notes().to_vec();
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let (positions, guessed) =
        choose(&table, request, WANTED).map_err(|error| error.in_file(path))?;
    let named = positions.iter().filter(|_| table.has_header());
    let names: Vec<String> = named.map(|&at| table.names()[at].clone()).collect();
    if guessed && table.has_header() {
        let roles = ROLES[..WANTED].join(", ");
        notes
            .push(format!("{file}: columns {names:?} were taken as {roles}; --columns can say so"));
    }
    let wanted: [usize; WANTED] = std::array::from_fn(|role| positions[role]);
    let columns = Columns { positions, names, width: table.names().len() };

    let (mut kept, mut dropped, mut ids) = (0_u64, 0_u64, [const { Ids::Unknown(None) }; 2]);
    // A fault waits until the columns are confirmed, since a wrong guess may be its cause.
    let (mut sample, mut outcome, mut gaps) = (Vec::new(), Ok(()), Vec::new());
    while let Some(row) = table.next_row_even_if_ragged()? {
        let is_sampled = guessed && sample.len() < SAMPLE[0];
        if is_sampled && !row.is_ragged() {
            let cell = |at| (row.text(at).to_owned(), row.cell(at));
            sample.push((0..columns.width.min(SAMPLE[1])).map(cell).collect());
        }
        match outcome {
            Err(_) if is_sampled => continue,
            Err(_) => break,
            Ok(()) => {}
        }
        let fault = match row.is_ragged() {
            true => Some(row.ragged_error()),
            false => (0..2).find_map(|role| ids[role].gap(row, wanted[role], request.drop_missing)),
        };
        let taken = match fault {
            Some(fault) if !request.drop_missing => Err(fault),
            Some(_) => Ok(false),
            None => take(row, wanted),
        };
        gaps.resize(table.empty_rows().len(), kept as usize);
        outcome = taken.map(|taken| *if taken { &mut kept } else { &mut dropped } += 1);
    }
    if guessed {
        confirm(&table, &wanted, &sample, request.like.is_some())?;
    }
    outcome?;
    if kept == 0 {
        refuse!(path, "the table has no complete rows of data");
    }
    table.check_points(columns.positions.get(2).copied())?;
    notes.extend(table.closing_notes());
    if dropped > 0 {
        notes.push(format!(
            "{file}: {dropped} of {} rows lacked a value and were dropped",
            kept + dropped
        ));
    }
    Ok(Summary { columns, notes, gaps })
}

/// What a column's ids have been so far. `NA` or `nan` is a gap among numbers, and may be a name
/// among words.
enum Ids {
    /// With the error of the first such cell, which stands if a number follows.
    Unknown(Option<Error>),
    Numbers,
    Words,
}

impl Ids {
    /// The error of a missing id. A row that `may_drop` cannot wait for the rows after it.
    #[inline]
    fn gap(&mut self, row: Row<'_>, column: usize, may_drop: bool) -> Option<Error> {
        let id = row.text(column);
        if id.starts_with(|c: char| c.is_ascii_digit()) {
            let Self::Unknown(first) = self else { return None };
            let first = first.take();
            *self = Self::Numbers;
            return first;
        }
        if id.is_empty() || matches!(self, Self::Words) {
            return id.is_empty().then(|| missing(row, column));
        }
        match (row.cell(column), &mut *self) {
            (Cell::Missing, Self::Unknown(first)) if !may_drop => {
                first.get_or_insert_with(|| missing(row, column));
            }
            (Cell::Missing, _) => return Some(missing(row, column)),
            (Cell::Text, _) => *self = Self::Words,
            (Cell::Number(_), _) => {}
        }
        None
    }
}

fn missing(row: Row<'_>, column: usize) -> Error {
    row.error(column, format!("{}; --missing drop-rows skips such rows", row.complaint(column)))
}

#[cfg(test)]
mod tests;
