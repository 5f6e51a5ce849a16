//! What a cell's text means.

use super::points::{Points, could_be_thousands};

/// Spellings of "no value", in any letter case. NaN and the infinities are parsed as numbers.
const MISSING: &[&str] = &["", "na", "n/a", "#n/a", "<na>", "null", "?"];
/// What a spreadsheet saves where a formula failed.
const FAILED: &[&str] = &["#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"];
/// What may separate thousands besides a comma or a point: no-break spaces and apostrophes.
const SEPARATORS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];
const MAX_NUMBER_LENGTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// Always finite.
    Number(f64),
    /// Empty, `NA`, `nan`, `inf` and the like.
    Missing,
    Text,
}

/// How to take `1,234` and `1.234`, in which the mark could separate thousands. In `3,5` and
/// `3.5` it cannot, so those are numbers in any file.
#[derive(Clone, Copy, Debug)]
pub(super) struct Marks {
    comma_is_decimal: bool,
    pub point_is_decimal: bool,
}

impl Marks {
    pub const EITHER: Self = Self { comma_is_decimal: true, point_is_decimal: true };

    pub const POINT: Self = Self { comma_is_decimal: false, point_is_decimal: true };

    /// Semicolons separate cells where the comma is the decimal mark, so they speak for it.
    pub fn infer<'a>(cells: impl Iterator<Item = &'a str>, semicolons: bool) -> Self {
        let (mut sure_comma, mut sure_point) = (false, false);
        let (mut comma_groups, mut point_groups) = (false, false);
        for cell in cells.filter(|cell| matches!(Self::EITHER.read(cell), Cell::Number(_))) {
            let plain = ungrouped(cell);
            let is_sure = |mark| match &plain {
                Some(plain) => plain.contains(mark),
                None => cell.contains(mark) && !could_be_thousands(cell, mark),
            };
            let groups = |mark| plain.is_some() && cell.contains(mark) && !is_sure(mark);
            sure_comma |= is_sure(',');
            sure_point |= is_sure('.');
            comma_groups |= groups(',');
            point_groups |= groups('.');
        }
        let comma_is_decimal = !comma_groups && (sure_comma || (semicolons && !sure_point));
        let point_is_decimal = !point_groups && (sure_point || !comma_is_decimal);
        Self { comma_is_decimal, point_is_decimal }
    }

    #[inline]
    pub fn read(self, text: &str) -> Cell {
        match text.parse::<f64>() {
            Ok(_) if !self.point_is_decimal && could_be_thousands(text, '.') => Cell::Text,
            Ok(number) if number.is_finite() => Cell::Number(number),
            Ok(_) => Cell::Missing,
            Err(_) => self.read_unusual(text.trim()),
        }
    }

    fn read_unusual(self, text: &str) -> Cell {
        if MISSING.iter().chain(FAILED).any(|word| text.eq_ignore_ascii_case(word)) {
            return Cell::Missing;
        }
        if text.len() > MAX_NUMBER_LENGTH
            || (!self.comma_is_decimal && could_be_thousands(text, ','))
        {
            return Cell::Text;
        }
        let ungrouped = ungrouped(text);
        let text = ungrouped.as_deref().unwrap_or(text);
        let mut plain = [0; MAX_NUMBER_LENGTH];
        let mut length = 0;
        for character in text.chars() {
            plain[length] = match character {
                ',' => b'.',
                '\u{2212}' => b'-',
                '0'..='9' | '.' | '+' | '-' | 'e' | 'E' => character as u8,
                _ => return Cell::Text,
            };
            length += 1;
        }
        match str::from_utf8(&plain[..length]).map(str::parse::<f64>) {
            Ok(Ok(number)) if number.is_finite() => Cell::Number(number),
            Ok(Ok(_)) => Cell::Missing,
            _ => Cell::Text,
        }
    }
}

impl Cell {
    /// The meaning of text that comes from no table, such as an option's value.
    pub fn of(text: &str) -> Self {
        Marks::EITHER.read(text)
    }

    /// The meanings of a column of texts, which show their own decimal mark.
    pub fn of_column(texts: &[String]) -> Vec<Self> {
        let (mut marks, mut points) =
            (Marks::infer(texts.iter().map(|it| it.trim()), false), Points::default());
        texts.iter().for_each(|it| points.note(0, it.trim()));
        marks.point_is_decimal &= points.doubted().is_none();
        texts.iter().map(|text| marks.read(text.trim())).collect()
    }

    pub fn number(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// Whether a line starts with a `#` that is not a spreadsheet's, as in `#N/A`.
pub(super) fn is_comment(line: &str) -> bool {
    let starts_with = |word: &&str| {
        word.starts_with('#')
            && line.get(..word.len()).is_some_and(|s| s.eq_ignore_ascii_case(word))
    };
    line.starts_with('#') && !MISSING.iter().chain(FAILED).any(starts_with)
}

/// `text` without its thousands separators, if it surely has some: `1,234.5`, `1.234.567`, `1'234`.
fn ungrouped(text: &str) -> Option<String> {
    let unsigned = text.trim_start_matches(['+', '-', '\u{2212}']);
    let (first, separator) = unsigned.char_indices().find(|(_, c)| !c.is_ascii_digit())?;
    let is_mark = matches!(separator, ',' | '.');
    if !(1..=3).contains(&first) || !(is_mark || SEPARATORS.contains(&separator)) {
        return None;
    }
    let (mut rest, mut groups) = (&unsigned[first..], 0);
    while let Some(group) = rest.strip_prefix(separator) {
        rest = group.trim_start_matches(|c: char| c.is_ascii_digit());
        groups += 1;
        if group.len() - rest.len() != 3 {
            return None;
        }
    }
    let has_fraction = rest.starts_with([',', '.']);
    let is_sure = has_fraction || (rest.is_empty() && (groups > 1 || !is_mark));
    (is_sure && !unsigned.starts_with('0')).then(|| text.replace(separator, ""))
}

/// Why `text`, which is not a finite number, cannot stand for one.
pub fn complaint(text: &str) -> String {
    let shown: String = text.chars().take(40).collect();
    match Cell::of(text) {
        Cell::Missing if text.is_empty() => "the cell is empty".to_owned(),
        Cell::Missing => format!("{shown:?} is a missing or infinite value"),
        Cell::Number(_) => format!(
            "{shown:?} could have a decimal mark or a thousands separator; save the table \
             without thousands separators"
        ),
        Cell::Text => format!("{shown:?} is not a number"),
    }
}
