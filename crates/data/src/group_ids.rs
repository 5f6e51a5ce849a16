//! What identifies a patient, user or document.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gengap_formats::table::{Cell, folded, is_code};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::labels::are_two_codes;

/// So many columns that are no inputs are read, to see whether they name groups.
pub(crate) const MOST_IDS: usize = 16;
/// So many of a compound id's first parts may name its group.
pub(crate) const MOST_PARTS: usize = 5;
/// So many of its parts are compared with the labels.
const MOST_RUNS: usize = 16;
/// A text with more spaces is prose.
const MOST_SPACES: usize = 3;
/// The digits of a [`moment`] that follow its date.
const WITHIN_A_DAY: f64 = 1e7;
const SEPARATORS: [char; 5] = ['_', '-', '/', '\\', '.'];

/// One source's groups, with the first spelling of each.
#[derive(Default)]
pub(crate) struct Groups(HashMap<u64, String>);

impl Groups {
    /// The hash of this id's group. Two ids that may or may not name one are refused.
    pub fn of(&mut self, id: &str) -> Result<u64, String> {
        let id = owner(id).trim();
        let group = hash_of(id).ok_or("the group is missing")?;
        let first = self.0.entry(group).or_insert_with(|| id.to_owned());
        if first != id && may_be_two(first, id) {
            return Err(format!(
                "{first:?} and {id:?} may be one group or two; write them alike, or else number the groups"
            ));
        }
        Ok(group)
    }
}

/// Whether two spellings of one id differ as codes do: `1.1` and `1.10`, `07` and `7`, `aB3` and `ab3`.
fn may_be_two(one: &str, other: &str) -> bool {
    let has_hump =
        |it: &str| it.chars().tuple_windows().any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    let is_cased = |it: &str| has_hump(it) || it.len() <= 2 && it.chars().all(char::is_alphabetic);
    match Cell::of(one) {
        Cell::Number(_) => are_two_codes(one, other) || is_code(one) || is_code(other),
        _ => one.eq_ignore_ascii_case(other) && (is_cased(one) || is_cased(other)),
    }
}

/// The same for `7`, `7.0` and `007`, so that no other file's spelling hides a shared group.
fn hash_of(id: &str) -> Option<u64> {
    let is_long = id.len() > 15;
    match Cell::of(id) {
        Cell::Missing if id.is_empty() => None,
        Cell::Number(number) if !is_long => Some(xxh3_64(&(number + 0.0).to_le_bytes())),
        _ => Some(xxh3_64(folded(id).as_bytes())),
    }
}

/// Whose a file is, as `patient7` of `patient7_visit3.wav`. Any other text is its own.
fn owner(text: &str) -> &str {
    let is_ending = |it: &str| {
        (3..=4).contains(&it.len())
            && it.starts_with(char::is_alphabetic)
            && it.chars().all(char::is_alphanumeric)
    };
    let stem = text.rsplit_once('.').filter(|it| is_ending(it.1) && !text.contains('@'));
    stem.and_then(|it| start_of(it.0))
        .filter(|it| it.rsplit('/').next().is_some_and(|last| last.contains(char::is_numeric)))
        .unwrap_or(text)
}

/// A file's name without its ending, less its last part.
pub(crate) fn start_of(stem: &str) -> Option<&str> {
    stem.rsplit_once(['_', '-', '/', ' ']).or_else(|| stem.rsplit_once('.')).map(|it| it.0)
}

/// A cell of a column that may name groups, as a number that keeps the order of numbers and dates.
pub(crate) fn id_of(cell: Cell, text: &str) -> f64 {
    match cell {
        Cell::Missing => f64::NAN,
        Cell::Number(number) if text.len() <= 15 || number.fract() != 0.0 => number,
        _ => moment(text.trim()).unwrap_or_else(|| hashed(text.trim())),
    }
}

/// The ids that a compound one starts with, shortest first: `P7` and `P7_V2` of `P7_V2_left`. These
/// are plain enough to count even if only their repeats show that they name groups.
pub(crate) fn starts(cell: Cell, text: &str) -> impl Iterator<Item = f64> {
    let is_plain = text.contains(char::is_numeric) && !text.contains(' ');
    let most = if is_plain && is_compound(cell, text) { MOST_PARTS } else { 0 };
    text.match_indices(SEPARATORS).take(most).map(|(at, _)| hashed(&text[..at]))
}

/// The places of a compound id's runs of letters and digits, whatever parts them.
fn parts(cell: Cell, text: &str) -> Vec<Range<usize>> {
    let most = if is_compound(cell, text) { MOST_RUNS } else { 0 };
    let runs = text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
    let start = |run: &str| run.as_ptr().addr() - text.as_ptr().addr();
    runs.take(most).map(|it| start(it)..start(it) + it.len()).collect()
}

/// What an id without separators starts with, up to its first and its last letter after a digit: `S7`
/// and `S7V1` of `S7V1T02`.
fn unmarked_starts(cell: Cell, text: &str) -> impl Iterator<Item = f64> {
    let pairs = text.char_indices().tuple_windows().filter(move |_| cell == Cell::Text);
    let mut ends = pairs.filter(|(a, b)| a.1.is_ascii_digit() && b.1.is_alphabetic());
    let first = ends.next();
    first.into_iter().chain(ends.last().or(first)).map(|(_, (at, _))| hashed(&text[..at]))
}

/// A column of numbers, and also its leading digits if the last ones only count, as in 7001, 7002 and 8001.
pub fn number_readings(name: &str, ids: Vec<f64>) -> Vec<(String, Vec<f64>)> {
    let only_count = |unit: &f64| {
        let mut ends = ids.iter().filter(|it| !it.is_nan()).map(|it| it % unit);
        ends.clone().all(|it| it.fract() == 0.0 && (0.0..0.6 * unit).contains(&it))
            && ends.any(|it| it > 0.0)
            && ids.iter().any(|it| it >= unit)
    };
    let leading = [100.0, 1e3, 1e4].into_iter().filter(only_count).map(|unit| {
        (format!("{name}, divided by {unit}"), ids.iter().map(|it| (it / unit).floor()).collect())
    });
    let leading = Vec::from_iter(leading);
    std::iter::once((name.to_owned(), ids)).chain(leading).collect()
}

fn is_compound(cell: Cell, text: &str) -> bool {
    cell == Cell::Text && text.matches(' ').count() <= MOST_SPACES && moment(text).is_none()
}

/// Gives `row` an id at each of the first `levels`.
fn push_levels(levels: &mut Vec<Vec<f64>>, row: usize, ids: impl Iterator<Item = f64>) {
    for (level, id) in ids.enumerate() {
        levels.resize(levels.len().max(level + 1), Vec::new());
        levels[level].resize(row, f64::NAN);
        levels[level].push(id);
    }
}

/// A column that may name groups, by its values or by their parts.
pub(crate) struct IdColumn {
    name: String,
    whole: Vec<f64>,
    starts: Vec<Vec<f64>>,
    later_parts: Vec<Vec<f64>>,
    unmarked_starts: Vec<Vec<f64>>,
    /// One list, if it has times.
    days: Vec<Vec<f64>>,
}

impl IdColumn {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            whole: Vec::new(),
            starts: Vec::new(),
            later_parts: Vec::new(),
            unmarked_starts: Vec::new(),
            days: Vec::new(),
        }
    }

    pub fn push(&mut self, cell: Cell, text: &str) {
        let parts = parts(cell, text);
        let starts = parts.iter().dropping_back(1).map(|it| hashed(&text[..it.end]));
        push_levels(&mut self.starts, self.whole.len(), starts);
        let later = parts.iter().skip(1).map(|it| hashed(&text[it.clone()]));
        push_levels(&mut self.later_parts, self.whole.len(), later);
        push_levels(&mut self.unmarked_starts, self.whole.len(), unmarked_starts(cell, text));
        let day = moment(text.trim()).map(|it| (it / WITHIN_A_DAY).floor());
        push_levels(
            &mut self.days,
            self.whole.len(),
            day.filter(|_| text.contains(':')).into_iter(),
        );
        self.whole.push(id_of(cell, owner(text)));
    }

    /// Each way to read it, with its name and an id for each row.
    pub fn readings(self) -> impl Iterator<Item = (String, Vec<f64>)> {
        let (name, rows) = (self.name.clone(), self.whole.len());
        let starts = (1..).map(|it| format!("up to its part {it}")).zip(self.starts);
        let later = (2..).map(|it| format!("in its part {it}")).zip(self.later_parts);
        let unmarked = ["first", "last"].map(|it| format!("before its {it} letter after a digit"));
        let all = starts.chain(later).chain(unmarked.into_iter().zip(self.unmarked_starts));
        let all = all.chain(self.days.into_iter().map(|it| ("by its day".to_owned(), it)));
        let parts = all.map(move |(how, mut ids)| {
            ids.resize(rows, f64::NAN);
            (format!("{name}, {how}"), ids)
        });
        number_readings(&self.name, self.whole).into_iter().chain(parts)
    }
}

/// Each way to read a column of ids, with its name and a number for each row.
pub fn id_readings(name: &str, texts: &[String]) -> Vec<(String, Vec<f64>)> {
    let mut column = IdColumn::new(name);
    texts.iter().for_each(|text| column.push(Cell::of(text), text));
    column.readings().collect()
}

fn part(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn folders_of(files: &[PathBuf]) -> Vec<String> {
    files.iter().map(|it| part(it.parent().and_then(Path::file_name))).collect()
}

/// Each file's name, as [`start_of`] shortens it.
pub(crate) fn names_of(files: &[PathBuf]) -> Vec<String> {
    let start = |stem: String| start_of(&stem).unwrap_or(&stem).to_owned();
    files.iter().map(|it| start(part(it.file_stem()))).collect()
}

/// What in the paths of examples from so many `classes` may name groups, with a number for each.
pub fn file_ids(files: &[PathBuf], classes: usize) -> Vec<(String, Vec<f64>)> {
    let names = names_of(files);
    let id = |text: &String| id_of(Cell::Text, text);
    let whole = [("folder", folders_of(files)), ("name", names)];
    let whole = whole.map(|(name, all)| (name.to_owned(), Vec::from_iter(all.iter().map(id))));
    let stems = Vec::from_iter(files.iter().map(|it| part(it.file_stem())));
    let ways = whole.into_iter().chain(id_readings("name", &stems).into_iter().skip(1));
    ways.filter(|(_, ids)| ids.iter().map(|it| it.to_bits()).unique().count() > 2 * classes)
        .collect()
}

fn hashed(text: &str) -> f64 {
    (xxh3_64(text.as_bytes()) >> 11) as f64
}

/// The digits of a date that starts with its year, to a tenth of a second, as one number.
fn moment(text: &str) -> Option<f64> {
    let is_date =
        matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..])
            && text.bytes().all(|it| it.is_ascii_digit() || b"-/:.+ TZ".contains(&it));
    let digits = text.chars().filter_map(|it| it.to_digit(10)).chain(std::iter::repeat(0));
    is_date.then(|| digits.take(15).fold(0.0, |number, it| 10.0 * number + f64::from(it)))
}
