//! Columns that say which example a row is, or how an experiment used it.

use std::iter::once;

use gengap_formats::names::{HELD_OUT, TRAINING};
use gengap_formats::table::{Table, squeezed};
use hashbrown::HashMap;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::group_ids::{MOST_PARTS, id_of, starts};
use crate::options::IF_NATURAL;
use crate::sheet::Entry;
use crate::sides::Sides;

/// Names of columns that say how an experiment uses a row.
pub(crate) const BOOKKEEPING: [&str; 5] = ["fold", "kfold", "partition", "split", "subset"];
/// More such names, which a label may have too.
const STAGES: [&str; 4] = ["dataset", "phase", "set", "stage"];
/// Words that make a column an id where none of its values repeats.
const SERIALS: &str = "account case customer idx index key mrn no nr num number participant patient pid \
    record row sample serial sid subject uid user";
/// Names of columns that tell several results for one example apart.
const ROUNDS: [&str; 12] = [
    "checkpoint",
    "epoch",
    "fold",
    "kfold",
    "model",
    "rep",
    "repeat",
    "repetition",
    "replicate",
    "run",
    "seed",
    "trial",
];
/// Parts of the names of other columns that say which example or group a row is of.
const EXAMPLES: &str = "filename filepath question prompt patient subject speaker";
/// Names of columns that say whose a row is.
const OWNERS: &str = "animal customer donor individual mouse participant patient person speaker subj subject user volunteer";
const MOST_WITNESSES: usize = 16;
/// An id has more values than a model's or a class's would.
const FEWEST_IDS: usize = 20;

pub(crate) fn is_id(name: &str) -> bool {
    name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|it| it == "id")
        || name.ends_with("Id")
        || name.ends_with("ID")
}

/// Whether a column of this name says which example, person or group a row is of.
pub(crate) fn names_examples(name: &str) -> bool {
    is_id(name) || EXAMPLES.split(' ').any(|it| squeezed(name).contains(it))
}

/// Whether a name is that of an id or a group. One such as `patient_type`, which an input may have, is not.
pub fn names_owners(name: &str) -> bool {
    is_id(name) || OWNERS.split(' ').any(|it| it == squeezed(name))
}

/// Whether a column of this name keeps the order in which its rows were recorded.
pub(crate) fn is_clock(name: &str) -> bool {
    ["time", "date", "index", "frame", "second", "step"]
        .iter()
        .any(|it| squeezed(name).contains(it))
}

/// Whether values of this name, beside arrays of inputs, may show that the examples are not independent.
pub fn shows_dependence(name: &str) -> bool {
    let singular = name.strip_suffix('s').unwrap_or(name);
    names_owners(singular) || singular == "group" || is_clock(name)
}

/// Whether the last word of `name` may number its rows, as in `PassengerNo`.
pub(crate) fn is_serial(name: &str) -> bool {
    let last = name.trim_end_matches('.').rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or("");
    let from_capital = &last[last.rfind(char::is_uppercase).unwrap_or(0)..];
    [last, from_capital].iter().any(|word| SERIALS.split(' ').any(|it| it == word.to_lowercase()))
}

/// Whether these are the names of a training split and some others.
pub(crate) fn are_splits(names: &[String]) -> bool {
    let is_held_out = |name: &String| HELD_OUT.contains(&&*squeezed(name));
    names.iter().any(is_held_out)
        && names
            .iter()
            .filter(|it| !is_held_out(it))
            .exactly_one()
            .is_ok_and(|it| says_training(it))
}

fn says_training(split: &str) -> bool {
    let word = squeezed(split);
    word.starts_with("train") || ["tr", "trn", "fit", "insample"].contains(&&*word)
}

/// The columns beside a predictor's results that can show its rows to be no fresh, independent examples.
pub(crate) struct Witnesses {
    pub columns: Vec<usize>,
    kinds: Vec<Witness>,
    index: Option<Values>,
    /// Of each of `columns`, and then of the index.
    sides: Vec<Sides>,
    rows: usize,
}

enum Witness {
    /// It may name each row's split.
    Split,
    /// It does, perhaps by a number, and here is the first row's.
    NumberedSplit(Option<f64>),
    /// It has this value in the training rows, and the opposite in the others.
    Flag(bool),
    /// It says for how many examples a row stands.
    Count,
    /// It names each row's epoch, seed or fold, and here is the first row's.
    Round(Option<String>),
    /// Its values, and then their first parts.
    Id(Vec<Values>),
}

/// The values of a column that may name examples.
#[derive(Clone, Default)]
struct Values {
    /// Whether its name says that it does, so that any repeat counts.
    is_named: bool,
    /// For each, a hash of the results in its first row.
    firsts: HashMap<u64, u64>,
    repeats: usize,
    /// Whether it has turned out to name none.
    is_cleared: bool,
    /// Where the rows have groups, each group's value.
    of_groups: HashMap<u64, u64>,
}

impl Values {
    fn add(&mut self, value: f64, results: impl FnOnce() -> u64) {
        if self.is_cleared || value.is_nan() {
            return;
        }
        let (results, known) = (results(), self.firsts.len());
        let first = *self.firsts.entry(value.to_bits()).or_insert(results);
        self.repeats += usize::from(self.firsts.len() == known);
        // Under any other name, only copies count.
        self.is_cleared = !self.is_named && (first != results || value.fract() != 0.0);
    }

    /// Counts a group's value once. Only a column that has one value for each group can gather groups.
    fn add_for(&mut self, group: u64, value: f64) {
        match self.of_groups.insert(group, value.to_bits()) {
            Some(earlier) => self.is_cleared |= earlier != value.to_bits(),
            None if self.is_named => self.add(value, || 0),
            None => {}
        }
    }

    fn repeat(&self, rows: usize) -> bool {
        let rows = if self.of_groups.is_empty() { rows } else { self.of_groups.len() };
        let fewest = FEWEST_IDS.max(if self.is_named { 0 } else { rows / 20 });
        let most = if self.is_named { rows / 100 } else { FEWEST_IDS.max(rows / 10) };
        !self.is_cleared && self.firsts.len() >= fewest && self.repeats > most
    }
}

impl Witnesses {
    /// Ids count where the rows, or their groups, are to be `independent`.
    pub fn among(table: &Table, unused: impl Iterator<Item = usize>, independent: bool) -> Self {
        let witness = |at: usize| {
            let (name, bare) = (&table.names()[at], squeezed(&table.names()[at]));
            let has = |words: &str| words.split(' ').any(|it| bare.contains(it));
            let kind = match bare.trim_start_matches("is").trim_start_matches("in") {
                it if TRAINING.contains(&it) => Witness::Flag(true),
                _ if bare == "insample" => Witness::Flag(true),
                _ if ROUNDS.contains(&&*bare) => Witness::Round(None),
                it if HELD_OUT.contains(&it) => Witness::Flag(false),
                "count" | "freq" | "frequency" => Witness::Count,
                "split" | "partition" => Witness::NumberedSplit(None),
                _ if BOOKKEEPING.iter().chain(&STAGES).any(|it| *it == bare) => Witness::Split,
                _ if !independent || !is_id(name) && has("label class pred") => return None,
                _ if names_examples(name) => {
                    Witness::Id(vec![
                        Values { is_named: true, ..Values::default() };
                        1 + MOST_PARTS
                    ])
                }
                _ => Witness::Id(vec![Values::default()]),
            };
            table.check_columns([at].into_iter()).is_ok().then_some((at, kind))
        };
        let is_plain = |it: &(usize, Witness)| matches!(&it.1, Witness::Id(it) if !it[0].is_named);
        let (columns, kinds): (Vec<_>, _) =
            unused.filter_map(witness).sorted_by_key(is_plain).take(MOST_WITNESSES).unzip();
        let sides = vec![Sides::default(); columns.len() + 1];
        Self { columns, kinds, index: independent.then(Values::default), sides, rows: 0 }
    }

    /// Takes a row's `results`, its `cells` in `columns`, its `index` and its `group`, and objects to a cell by its place.
    pub fn hear(
        &mut self,
        results: &[Entry],
        cells: &[Entry],
        ((index, index_text), group): ((f64, &str), Option<u64>),
    ) -> Result<(), (usize, String)> {
        self.rows += 1;
        let texts = cells.iter().map(Entry::written).chain([index_text]);
        self.sides.iter_mut().zip(texts).for_each(|(sides, text)| sides.add(text));
        let hash =
            || results.iter().fold(0, |seed, it| xxh3_64_with_seed(it.text().as_bytes(), seed));
        self.index
            .iter_mut()
            .filter(|_| group.is_none())
            .for_each(|values| values.add(index, hash));
        for (at, (entry, kind)) in cells.iter().zip(&mut self.kinds).enumerate() {
            let is_trained = match kind {
                Witness::Round(Some(first)) if *first != entry.text() => {
                    let cause = "the rows seem to be of several models, epochs, seeds or folds, and a bound is \
                                 for one predictor; keep one's rows, or rename this column if it says something else";
                    return Err((at, cause.to_owned()));
                }
                Witness::Round(first) => {
                    says_training(first.get_or_insert_with(|| entry.text().into()))
                }
                Witness::Split => says_training(&entry.text()),
                Witness::NumberedSplit(first) => match entry.cell.number() {
                    Some(own) if *first.get_or_insert(own) != own => {
                        let cause = "the rows are of several splits, and their numbers do not say which was \
                                     trained on; keep the held-out rows alone, and delete this column";
                        return Err((at, cause.to_owned()));
                    }
                    _ => says_training(&entry.text()),
                },
                Witness::Flag(trained) => {
                    let words = if *trained {
                        ["1", "1.0", "true", "yes"]
                    } else {
                        ["0", "0.0", "false", "no"]
                    };
                    words.contains(&&*entry.text().to_lowercase())
                }
                Witness::Count if entry.cell.number().is_some_and(|it| it > 1.0) => {
                    let cause = "this row seems to stand for several examples; give a row for each, \
                                 or rename this column if it says something else";
                    return Err((at, cause.to_owned()));
                }
                Witness::Count => false,
                Witness::Id(levels) => {
                    let text = entry.text();
                    let ids = once(id_of(entry.cell, &text)).chain(starts(entry.cell, &text));
                    for (values, value) in levels.iter_mut().zip(ids) {
                        match group {
                            Some(group) => values.add_for(group, value),
                            None => values.add(value, hash),
                        }
                    }
                    false
                }
            };
            if is_trained {
                let cause = "this row seems to be a training example; keep the held-out rows alone, \
                             or rename this column if it says something else";
                return Err((at, cause.to_owned()));
            }
        }
        Ok(())
    }

    /// The places in `columns` of those that may name examples or groups.
    pub fn ids(&self) -> impl Iterator<Item = usize> {
        self.kinds.iter().positions(|it| matches!(it, Witness::Id(_)))
    }

    /// The objection to ids that repeat, or to an index that names a split.
    pub fn objection(&self, table: &Table) -> Option<String> {
        if let Some(at) = self.sides.iter().position(Sides::mark_training) {
            let name = self.columns.get(at).map(|&it| format!("column {:?}", table.names()[it]));
            return Some(format!(
                "{} marks some rows as training examples; keep the held-out rows alone",
                name.as_deref().unwrap_or("its index")
            ));
        }
        let repeats = |(at, kind): (usize, &Witness)| match kind {
            Witness::Id(levels) => Some((at, levels.iter().position(|it| it.repeat(self.rows))?)),
            _ => None,
        };
        let cause = match self.kinds.iter().enumerate().find_map(repeats) {
            Some((at, 0)) => format!(
                "column {:?} seems to name examples or their groups, and its values repeat; name it with --group",
                table.names()[self.columns[at]]
            ),
            Some((at, parts)) => format!(
                "the ids in column {:?} repeat up to their part {parts}, which seems to name groups; make that a column for --group",
                table.names()[self.columns[at]]
            ),
            None if self.index.as_ref()?.repeat(self.rows) => {
                "its index repeats with the same results, so the rows seem to be copies; remove those".to_owned()
            }
            None => return None,
        };
        Some(format!("{cause}; {IF_NATURAL}"))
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
