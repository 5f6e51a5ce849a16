//! Tables of ratings, and of the pairs to predict: which columns hold what, and each row's cells.

use std::path::Path;

use gengap_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::table::{Cell, Row, Table, squeezed};

const ROLES: [&str; 3] = ["user", "item", "rating"];
/// The headers that each role goes by, after [`squeezed`] and without a final `id`.
const KNOWN_NAMES: [&[&str]; 3] = [
    &["user", "u", "username", "customer", "reviewer", "rater", "member", "person", "row"],
    &["item", "i", "movie", "film", "product", "book", "isbn", "asin", "song", "column", "col"],
    &["rating", "ratings", "bookrating", "score", "stars", "overall", "value"],
];
/// Columns that often stand beside ratings, and must not be taken for them by position.
const BYSTANDERS: &[&str] = &["timestamp", "time", "date", "index", "id"];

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
}

/// What reading a file found, beside its rows.
#[derive(Clone, Debug)]
pub struct Summary {
    pub columns: Columns,
    pub notes: Vec<String>,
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

/// The positions of the user, the item and the rating among a data frame's columns.
pub fn columns_of(header: &Table, typed: &[String]) -> Result<Vec<usize>> {
    let request = Request { typed, ..Request::default() };
    Ok(choose(header, request, ROLES.len()).map_err(|error| error.in_file(header.path()))?.0)
}

/// `take` gets each row whose ids are there, and says whether it kept the row.
fn read<const WANTED: usize>(
    path: &Path,
    request: Request<'_>,
    mut take: impl FnMut(Row<'_>, [usize; WANTED]) -> Result<bool>,
) -> Result<Summary> {
    let like = request.like.iter().flat_map(|like| &like.names);
    let expected: Vec<&str> = request.typed.iter().chain(like).map(String::as_str).collect();
    let mut table = Table::open_expecting(path, &expected)?;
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

    let (mut kept, mut dropped, mut are_numbers) = (0_u64, 0_u64, [false; 2]);
    while let Some(row) = table.next_row_even_if_ragged()? {
        let fault = match row.is_ragged() {
            true => Some(row.ragged_error()),
            false => (0..2)
                .find(|&role| lacks_id(row, wanted[role], &mut are_numbers[role], kept == 0))
                .map(|role| missing(row, wanted[role])),
        };
        match fault {
            Some(fault) if !request.drop_missing => return Err(fault),
            None if take(row, wanted)? => kept += 1,
            _ => dropped += 1,
        }
    }
    if kept == 0 {
        return Err(Error::input("the table has no complete rows of data").in_file(path));
    }
    notes.extend(table.closing_notes());
    if dropped > 0 {
        notes.push(format!(
            "{file}: {dropped} of {} rows lacked a value and were dropped",
            kept + dropped
        ));
    }
    Ok(Summary { columns, notes })
}

/// Whether an id is missing. `NA` or `nan` is a gap where all ids so far `are_numbers`, and may be
/// a name among words.
#[inline]
fn lacks_id(row: Row<'_>, column: usize, are_numbers: &mut bool, is_first: bool) -> bool {
    let id = row.text(column);
    if id.starts_with(|c: char| c.is_ascii_digit()) {
        *are_numbers |= is_first;
        return false;
    }
    if id.is_empty() || !*are_numbers {
        return id.is_empty();
    }
    let cell = row.cell(column);
    *are_numbers = cell != Cell::Text;
    cell == Cell::Missing
}

fn missing(row: Row<'_>, column: usize) -> Error {
    row.error(column, format!("{}; --missing drop-rows skips such rows", row.complaint(column)))
}

/// The columns of the first `wanted` roles, and whether their order alone spoke for them.
fn choose(table: &Table, request: Request<'_>, wanted: usize) -> Result<(Vec<usize>, bool)> {
    let (names, roles) = (table.names(), ROLES[..wanted].join(","));
    if names.len() < wanted {
        let found = names.len();
        return Err(Error::input(format!("it needs the columns {roles}, and has only {found}")));
    }
    let distinct =
        |found: &Vec<usize>| (1..found.len()).all(|at| !found[..at].contains(&found[at]));
    let alike = request.like.filter(|like| like.width == names.len());
    let alike = alike.and_then(|like| like.positions.get(..wanted)).map(<[usize]>::to_vec);
    let alike = alike.filter(|found| distinct(found) && found.iter().all(|&at| at < names.len()));
    let by_name =
        |like: &Columns| like.names.get(..wanted)?.iter().map(|name| table.find(name)).collect();
    if let Some(found) = request.like.and_then(by_name).filter(distinct) {
        return Ok((found, false));
    }
    if !request.typed.is_empty() {
        if !(wanted..=ROLES.len()).contains(&request.typed.len()) {
            return Err(Error::input(format!(
                "--columns takes {wanted} names or positions: {roles}"
            )));
        }
        match request.typed[..wanted].iter().map(|typed| table.column(typed)).collect() {
            Ok(found) if distinct(&found) => return Ok((found, false)),
            Ok(_) => return Err(Error::input("--columns names one column twice")),
            Err(error) if table.has_header() || alike.is_none() => return Err(error),
            Err(_) => {}
        }
    }
    if !table.has_header() {
        return Ok((alike.unwrap_or_else(|| (0..wanted).collect()), true));
    }
    by_header(names, wanted).filter(|(found, _)| distinct(found)).ok_or_else(|| {
        Error::input(format!(
            "it is unclear which of the columns {names:?} are {roles}; give --columns"
        ))
    })
}

/// Roles go to the columns that are named for them. The others take the columns left over, in
/// order, if no named one is out of its usual place or no other column could be meant.
fn by_header(names: &[String], wanted: usize) -> Option<(Vec<usize>, bool)> {
    let bare: Vec<String> = names.iter().map(|name| squeezed(name)).collect();
    let called = |known: &str| -> Vec<usize> {
        let is_it =
            |name: &str| name.strip_prefix(known).is_some_and(|end| matches!(end, "" | "id"));
        (0..bare.len()).filter(|&at| is_it(&bare[at])).collect()
    };
    let mut named = [None; 3];
    for (role, known) in named.iter_mut().zip(KNOWN_NAMES) {
        let mut found = known.iter().flat_map(|known| called(known));
        let Some(first) = found.next() else { continue };
        if bare.iter().filter(|name| **name == bare[first]).count() > 1 {
            return None;
        }
        *role = Some(first);
    }
    let is_spare = |at: &usize| !named.contains(&Some(*at)) && !BYSTANDERS.contains(&&*bare[*at]);
    let mut spare: Vec<usize> = (0..bare.len()).filter(is_spare).collect();
    let open = named[..wanted].iter().filter(|role| role.is_none()).count();
    let is_forced = open == 0 || (open == 1 && spare.len() == 1);
    spare.reverse();
    let found: Vec<usize> =
        named[..wanted].iter().map(|role| role.or_else(|| spare.pop())).collect::<Option<_>>()?;
    (is_forced || found.iter().copied().eq(0..wanted)).then_some((found, open > 0))
}

#[cfg(test)]
mod tests;
