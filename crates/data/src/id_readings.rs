//! The ways in which a column of ids may name groups: whole, by a part, or by a time's day.

use std::iter::once;
use std::ops::Range;
use std::path::PathBuf;

use gengap_formats::table::Cell;
use itertools::Itertools;

use crate::bookkeeping::names_examples;
use crate::group_ids::{folders_of, hashed, id_of, moment, names_of, owner};

/// So many of an id's parts are compared with the labels.
const MOST_PARTS: usize = 16;
/// A name with more runs of letters and of digits is a hash.
const MOST_RUNS: usize = 10;
/// A text with more spaces is prose.
const MOST_SPACES: usize = 3;
/// The start of a number that takes fewer values may be a visit or a year.
const MOST_STARTS: usize = 40;
/// The digits of a [`moment`] that follow its date.
const WITHIN_A_DAY: f64 = 1e7;

/// A way to read a column, with its name and an id for each row.
type Reading = (String, Vec<f64>);

/// The places of the stretches of `text` whose characters are of one `kind`.
fn stretches(text: &str, kind: impl Fn(char) -> Option<bool>) -> Vec<Range<usize>> {
    let mut found = Vec::<Range<usize>>::new();
    let mut last = None;
    for (at, letter) in text.char_indices() {
        let (own, end) = (kind(letter), at + letter.len_utf8());
        match found.last_mut() {
            Some(open) if own.is_some() && own == last => open.end = end,
            _ => found.extend(own.map(|_| at..end)),
        }
        last = own;
    }
    found
}

/// Gives `row` an id at each of the first `levels`.
fn push_levels(levels: &mut Vec<Vec<f64>>, row: usize, ids: impl Iterator<Item = f64>) {
    for (level, id) in ids.enumerate() {
        levels.resize(levels.len().max(level + 1), Vec::new());
        levels[level].resize(row, f64::NAN);
        levels[level].push(id);
    }
}

/// For each place in a compound id, each row's id up to that piece, and that piece alone.
#[derive(Default)]
struct Pieces {
    starts: Vec<Vec<f64>>,
    later: Vec<Vec<f64>>,
}

impl Pieces {
    fn push(&mut self, row: usize, text: &str, pieces: &[Range<usize>]) {
        let starts = pieces.iter().dropping_back(1).map(|it| hashed(&text[..it.end]));
        push_levels(&mut self.starts, row, starts);
        push_levels(
            &mut self.later,
            row,
            pieces.iter().skip(1).map(|it| hashed(&text[it.clone()])),
        );
    }

    fn readings(self, piece: &'static str) -> impl Iterator<Item = Reading> {
        let starts = (1..).map(move |it| format!("up to its {piece} {it}")).zip(self.starts);
        starts.chain((2..).map(move |it| format!("in its {piece} {it}")).zip(self.later))
    }
}

/// A column that may name groups.
#[derive(Default)]
pub(crate) struct IdColumn {
    name: String,
    whole: Vec<f64>,
    /// What separators part, as in `P7_V2`.
    parts: Pieces,
    /// The runs of letters and of digits after the last slash, as in `P7V2`.
    runs: Pieces,
    /// One list, if it has texts with digits: the last number in each.
    numbers: Vec<Vec<f64>>,
    /// One list, if it has times.
    days: Vec<Vec<f64>>,
}

impl IdColumn {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn push(&mut self, cell: Cell, text: &str) {
        let row = self.whole.len();
        self.whole.push(id_of(cell, owner(text)));
        if let Some(moment) = moment(text.trim()) {
            let day = text.contains(':').then(|| (moment / WITHIN_A_DAY).floor());
            push_levels(&mut self.days, row, day.into_iter());
        } else if cell == Cell::Text && text.matches(' ').count() <= MOST_SPACES {
            let split = |text| stretches(text, |it| it.is_alphanumeric().then_some(true));
            let parts = split(text);
            self.parts.push(row, text, &parts[..parts.len().min(MOST_PARTS)]);
            let name = text.rsplit(['/', '\\']).next().unwrap_or(text);
            let runs = stretches(name, |it| it.is_alphanumeric().then(|| it.is_ascii_digit()));
            if runs.len() <= MOST_RUNS && runs.len() > split(name).len() {
                self.runs.push(row, name, &runs);
            }
            let last = runs.iter().rev().find_map(|it| name[it.clone()].parse::<u32>().ok());
            push_levels(&mut self.numbers, row, last.map(f64::from).into_iter());
        }
    }

    pub fn readings(self) -> impl Iterator<Item = Reading> {
        let (name, rows) = (self.name.clone(), self.whole.len());
        let numbers = self.numbers.into_iter();
        let others = (self.parts.readings("part").chain(self.runs.readings("letters or digits")))
            .chain(numbers.flat_map(|it| by_digits("in its number", &it)))
            .chain(self.days.into_iter().map(|it| ("by its day".to_owned(), it)));
        number_readings(&self.name, self.whole).into_iter().chain(others.map(
            move |(how, mut ids)| {
                ids.resize(rows, f64::NAN);
                (format!("{name}, {how}"), ids)
            },
        ))
    }
}

/// The units below which the digits of `ids` only count, as in 7001, 7002 and 8001, or 7.1, 7.2 and 8.1.
pub(crate) fn counted_below(name: &str, ids: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let ids = ids.filter(|it| !it.is_nan());
    let only_count = |&unit: &f64| {
        let mut ends = ids.clone().map(|it| it % unit);
        // Inputs have only 32 bits.
        let is_count = |it: f64| {
            let count = if unit == 1.0 { 100.0 * it } else { it };
            (count - count.round()).abs() < 0.1 && (0.0..0.6 * unit).contains(&it)
        };
        (unit == 1.0 && names_examples(name) || ends.clone().all(is_count))
            && ends.any(|it| it > 0.0)
            && ids.clone().any(|it| it >= unit)
    };
    [1.0, 10.0, 100.0, 1e3, 1e4].into_iter().filter(only_count).collect()
}

/// The leading digits of `ids` whose last ones only count, and the last digits of those whose leading
/// ones take a few values, as a year does in 20190007.
fn by_digits(name: &str, ids: &[f64]) -> Vec<Reading> {
    let leading = |unit: f64| ids.iter().map(move |it| (it / unit).floor());
    let starts = counted_below(name, ids.iter().copied()).into_iter();
    let starts =
        starts.map(|unit| (format!("{name}, rounded down to {unit}s"), leading(unit).collect()));
    let has_few_starts = |digits: &i32| {
        let unit = 10_f64.powi(*digits);
        let starts = leading(unit).filter(|it| !it.is_nan()).map(f64::to_bits);
        // A row number runs through all its last digits.
        !ids.iter().any(|it| it % unit >= 0.9 * unit)
            && (2..MOST_STARTS).contains(&starts.unique().take(MOST_STARTS).count())
    };
    let is_whole = ids.iter().all(|it| it.is_nan() || it.fract() == 0.0);
    let ends = (2..=6).filter(|_| is_whole).filter(has_few_starts).map(|digits| {
        let ends = ids.iter().map(|it| it % 10_f64.powi(digits));
        (format!("{name}, in its last {digits} digits"), ends.collect())
    });
    starts.chain(ends).collect()
}

/// Each way to read a column of numbers.
pub fn number_readings(name: &str, ids: Vec<f64>) -> Vec<Reading> {
    let parts = by_digits(name, &ids);
    once((name.to_owned(), ids)).chain(parts).collect()
}

/// Each way to read a column of texts.
pub fn id_readings(name: &str, texts: &[String]) -> Vec<Reading> {
    let mut column = IdColumn::new(name);
    texts.iter().for_each(|text| column.push(Cell::of(text), text));
    column.readings().collect()
}

/// What in the paths of examples from so many `classes` may name groups, with a number for each.
pub fn file_ids(files: &[PathBuf], classes: usize) -> Vec<Reading> {
    let id = |text: &String| id_of(Cell::Text, text);
    let whole = [("folder", folders_of(files)), ("name", names_of(files))];
    let whole = whole.map(|(name, all)| (name.to_owned(), Vec::from_iter(all.iter().map(id))));
    let stems = Vec::from_iter(
        files.iter().map(|it| it.file_stem().unwrap_or_default().display().to_string()),
    );
    let ways = whole.into_iter().chain(id_readings("name", &stems).into_iter().skip(1));
    ways.filter(|(_, ids)| ids.iter().map(|it| it.to_bits()).unique().count() > 2 * classes)
        .collect()
}
