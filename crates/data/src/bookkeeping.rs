//! Columns that say which example a row is, or how an experiment used it.

use gengap_formats::table::{Cell, Table, squeezed};
use hashbrown::HashSet;

use crate::group_ids::group_of;
use crate::options::IF_NATURAL;
use crate::sheet::Entry;

/// Names of columns that say how an experiment uses a row.
pub(crate) const BOOKKEEPING: [&str; 5] = ["fold", "kfold", "partition", "split", "subset"];
/// More such names, which a label may have too.
const STAGES: [&str; 4] = ["dataset", "phase", "set", "stage"];
/// Words that make a column an id where none of its values repeats.
const SERIALS: [&str; 10] =
    ["idx", "index", "key", "no", "nr", "num", "number", "record", "row", "serial"];
/// An id has more values than a model's or a class's would.
const FEWEST_IDS: usize = 20;

pub(crate) fn is_id(name: &str) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|it| it == "id")
        || name.ends_with("Id")
        || name.ends_with("ID")
}

/// Whether the last word of `name` may number its rows, as in `PassengerNo`.
pub(crate) fn is_serial(name: &str) -> bool {
    let last = name.trim_end_matches('.').rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or("");
    let from_capital = &last[last.rfind(char::is_uppercase).unwrap_or(0)..];
    [last, from_capital].iter().any(|word| SERIALS.contains(&&*word.to_lowercase()))
}

/// The columns beside a predictor's results that can show its rows to be no fresh, independent examples.
pub(crate) struct Witnesses {
    pub columns: Vec<usize>,
    /// For each column that is an id, its values so far.
    ids: Vec<Option<HashSet<u64>>>,
    rows: usize,
}

impl Witnesses {
    /// Ids count where the rows are to be `independent`.
    pub fn among(table: &Table, unused: impl Iterator<Item = usize>, independent: bool) -> Self {
        let witness = |at: usize| match &table.names()[at] {
            name if BOOKKEEPING.iter().chain(&STAGES).any(|it| *it == squeezed(name)) => {
                Some((at, None))
            }
            name => (independent && is_id(name)).then(|| (at, Some(HashSet::new()))),
        };
        let (columns, ids) = unused.filter_map(witness).unzip();
        Self { columns, ids, rows: 0 }
    }

    /// Takes a row's cells in `columns`, and objects to one by its place among them.
    pub fn hear(&mut self, cells: &[Entry]) -> Result<(), (usize, String)> {
        self.rows += 1;
        for (at, (entry, ids)) in cells.iter().zip(&mut self.ids).enumerate() {
            match ids {
                Some(ids) if entry.cell == Cell::Missing => drop(ids.insert(self.rows as u64)),
                Some(ids) => ids.extend(group_of(&entry.text())),
                None if entry.text().to_lowercase().starts_with("train") => {
                    let cause = "this row seems to be a training example; keep the held-out rows \
                                 alone, or --ignore this column if it says something else";
                    return Err((at, cause.to_owned()));
                }
                None => {}
            }
        }
        Ok(())
    }

    /// The objection to an id of which over one value in a hundred repeats.
    pub fn objection(&self, table: &Table) -> Option<String> {
        let repeats =
            |ids: &HashSet<u64>| ids.len() >= FEWEST_IDS && 100 * ids.len() < 99 * self.rows;
        let at = self.ids.iter().position(|it| it.as_ref().is_some_and(repeats))?;
        Some(format!(
            "the ids in column {:?} repeat, so the rows seem to be copies or groups; name it with \
             --group; {IF_NATURAL}",
            table.names()[self.columns[at]]
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_serial_number_is_known_by_its_last_word() {
        assert!(["PassengerNo", "record", "Serial No.", "ROW_NUM"].into_iter().all(is_serial));
        assert!(!["casino", "num_rooms", "Borrow", "NO2"].into_iter().any(is_serial));
    }
}
