//! What identifies a patient, user or document.

use gengap_formats::table::{Cell, folded};
use xxhash_rust::xxh3::xxh3_64;

/// The hash of a group's id, however that is spelt: `7`, `7.0` and `007` are one group. Groups that
/// are merged by mistake only make a bound looser.
pub fn group_of(id: &str) -> Option<u64> {
    let id = owner(id);
    let is_long = id.trim().len() > 15;
    match Cell::of(id) {
        Cell::Missing if id.trim().is_empty() => None,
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
        _ => moment(text.trim()).unwrap_or_else(|| (xxh3_64(text.trim().as_bytes()) >> 11) as f64),
    }
}

/// The digits of a date that starts with its year, to a tenth of a second, as one number.
fn moment(text: &str) -> Option<f64> {
    let is_date =
        matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..])
            && text.bytes().all(|it| it.is_ascii_digit() || b"-/:.+ TZ".contains(&it));
    let digits = text.chars().filter_map(|it| it.to_digit(10)).chain(std::iter::repeat(0));
    is_date.then(|| digits.take(15).fold(0.0, |number, it| 10.0 * number + f64::from(it)))
}
