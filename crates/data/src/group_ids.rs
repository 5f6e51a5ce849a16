//! What identifies a patient, user or document.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use gengap_formats::table::{Cell, folded, is_code};
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use crate::labels::are_two_codes;

/// So many columns that are no inputs are read, to see whether they name groups.
pub(crate) const MOST_IDS: usize = 16;
/// So many of a compound id's first parts may name its group.
pub(crate) const MOST_PARTS: usize = 5;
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
pub fn may_be_two(one: &str, other: &str) -> bool {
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
pub(crate) fn owner(text: &str) -> &str {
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
    let most =
        if is_plain && cell == Cell::Text && moment(text).is_none() { MOST_PARTS } else { 0 };
    text.match_indices(SEPARATORS).take(most).map(|(at, _)| hashed(&text[..at]))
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

pub(crate) fn hashed(text: &str) -> f64 {
    (xxh3_64(text.as_bytes()) >> 11) as f64
}

/// The digits of a date that starts with its year, to a tenth of a second, as one number.
pub(crate) fn moment(text: &str) -> Option<f64> {
    let is_date =
        matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..])
            && text.bytes().all(|it| it.is_ascii_digit() || b"-/:.+ TZ".contains(&it));
    let digits = text.chars().filter_map(|it| it.to_digit(10)).chain(std::iter::repeat(0));
    is_date.then(|| digits.take(15).fold(0.0, |number, it| 10.0 * number + f64::from(it)))
}
