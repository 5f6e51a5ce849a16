//! One feature column while it is read: numbers, or text that becomes categories.

use std::collections::HashMap;

use gengap_core::model::Column;
use gengap_core::record::Warning;
use gengap_core::{Error, Result, warn};
use gengap_formats::table::{Cell, is_code};
use indexmap::IndexSet;

use super::request::Request;
use crate::{Normalize, Spelling};

/// A text column with more values than this is refused as ids.
const MAX_CATEGORIES: usize = 1000;
/// With no more values than this, a column is never taken for ids merely because rows are few.
const FEW_CATEGORIES: usize = 20;
/// Up to here 32-bit floats hold every whole number.
pub(crate) const LONGEST_CODE: f64 = 16_777_216.0;
/// Where a column's range is under this share of its values, 32 bits keep under four digits of it.
const NARROW: f64 = 1e-4;

/// Its numbers go straight into the inputs.
#[derive(Default)]
pub(crate) struct Feature {
    /// Whether it is text, where training has decided that.
    pub is_text: Option<bool>,
    offset: Option<f64>,
    /// Every number so far, while the column may yet need an offset.
    exact: Option<Vec<f64>>,
    pub numbers: usize,
    /// Whether training had `False` and `True` here as categories.
    has_flags: bool,
    words: IndexSet<String>,
    /// Each row that has a word, and the word's index.
    worded: Vec<(usize, u32)>,
    /// How often each number was written with leading zeros, by its bits; `None` if that is nothing.
    padded: Option<HashMap<u32, usize>>,
    /// The error to give if this turns out to be a column of numbers.
    first_word: Option<Error>,
    /// The error to give if it turns out to be text, whose numbers are spelt from their 32 bits.
    first_rounded: Option<Error>,
}

fn flag(text: &str) -> Option<bool> {
    text.to_lowercase().parse().ok()
}

/// One column of a matrix in C order.
pub(crate) struct Strided<'a> {
    pub values: &'a mut [f32],
    pub width: usize,
}

impl Strided<'_> {
    fn numbers(&mut self) -> impl Iterator<Item = &mut f32> {
        self.values.iter_mut().step_by(self.width).filter(|value| !value.is_nan())
    }
}

impl Feature {
    /// The feature with this index among the inputs.
    pub fn new(index: usize, request: &Request) -> Self {
        let known = request.known.and_then(|known| known.columns.get(index));
        let is_centred = matches!(request.options.normalize, Normalize::Auto | Normalize::Standard);
        let is_loose = request.options.reading.spelling == Some(Spelling::Loose);
        Self {
            is_text: known.map(|column| !column.categories.is_empty()),
            has_flags: known.is_some_and(|it| {
                !it.categories.is_empty() && it.categories.iter().all(|it| flag(it).is_some())
            }),
            offset: known.and_then(|column| column.offset),
            exact: (is_centred && request.known.is_none()).then(Vec::new),
            padded: (!is_loose).then(HashMap::new),
            ..Self::default()
        }
    }

    /// Whether a number that is short and no code needs only to be counted.
    pub fn is_plain(&self) -> bool {
        self.offset.is_none() && self.exact.is_none()
    }

    /// Notes a number that was written as `text`, and gives it as an input. `error` places a cause
    /// at its cell.
    #[inline]
    pub fn add_number(
        &mut self,
        number: f64,
        text: &str,
        error: impl Fn(&str) -> Error,
    ) -> Result<f32> {
        let input = (number - self.offset.unwrap_or(0.0)) as f32;
        if input.is_infinite() {
            return Err(error(&format!("{number:e} is too large for 32 bits")));
        }
        if number.abs() > LONGEST_CODE && f64::from(input) != number {
            let cause = "this code is too long to tell from others in a text column; put a letter \
                         before it, or leave the column out with --ignore";
            self.first_rounded.get_or_insert_with(|| error(cause));
        }
        if let Some(exact) = &mut self.exact {
            exact.push(number);
            if (number - exact[0]).abs() >= NARROW * number.abs() {
                self.exact = None;
            }
        }
        if let Some(padded) = self.padded.as_mut().filter(|_| is_code(text))
            && padded.len() <= MAX_CATEGORIES
        {
            *padded.entry(input.to_bits()).or_default() += 1;
        }
        self.numbers += 1;
        Ok(input)
    }

    /// Notes the word in the row `index`, and gives its input for now. `error` says why it cannot stand
    /// among numbers. A frame's flags are numbers, and a file of that frame has them as words.
    pub fn add_word(&mut self, index: usize, text: &str, error: impl Fn() -> Error) -> Result<f32> {
        if self.is_text == Some(false) {
            return flag(text).map(f32::from).ok_or_else(error);
        }
        self.first_word.get_or_insert_with(error);
        let known = self.words.get_index_of(text);
        let word = known.unwrap_or_else(|| self.words.insert_full(text.to_owned()).0);
        self.worded.push((index, word as u32));
        Ok(f32::NAN)
    }

    /// Takes a round number near them off values whose variation 32 bits would lose.
    fn centre(&self, cells: &mut Strided) -> Option<f64> {
        let exact = self.exact.as_ref()?;
        let [low, high] = [f64::min, f64::max].map(|end| exact.iter().copied().reduce(end));
        let (low, range) = (low?, high? - low?);
        if range <= 1e-14 * low.abs() || exact.iter().all(|&it| f64::from(it as f32) == it) {
            return None;
        }
        let step = range.log2().ceil().exp2();
        let offset = (low / step).floor() * step;
        cells.numbers().zip(exact).for_each(|(cell, number)| *cell = (number - offset) as f32);
        Some(offset)
    }

    /// Decides whether the column is text, and if so puts its categories' indices in `cells`.
    pub fn settle(
        mut self,
        name: &str,
        mut cells: Strided,
        warnings: &mut Vec<Warning>,
    ) -> Result<Column> {
        let name = name.to_owned();
        if self.is_text != Some(true) && self.worded.is_empty() {
            let offset = self.offset.or_else(|| self.centre(&mut cells));
            return Ok(Column { name, categories: Vec::new(), offset });
        }
        let refuse = |cause: String| Err(Error::input(cause).at(format!("column {name:?}")));
        let (words, all) = (self.worded.len(), self.worded.len() + self.numbers);
        let (are_whole, mut unpadded) = (cells.numbers().all(|it| it.fract() == 0.0), None);
        for cell in cells.numbers() {
            match self.padded.as_mut().and_then(|padded| padded.get_mut(&cell.to_bits())) {
                Some(0) => unpadded = Some(*cell),
                Some(left) => *left -= 1,
                None => {}
            }
            let text = match *cell {
                0.0 | 1.0 if self.has_flags => (*cell == 1.0).to_string(),
                _ => cell.to_string(),
            };
            *cell = self.words.insert_full(text).0 as f32;
        }
        self.worded.iter().for_each(|&(row, word)| cells.values[row * cells.width] = word as f32);
        let distinct = self.words.len();
        // `2, 3, 4, 5more` are categories; one `n.a.` among numbers is a slip.
        let is_scale = are_whole && words >= 3 && 10 * words >= all && distinct <= FEW_CATEGORIES;
        let looks_like_ids = distinct > MAX_CATEGORIES
            || (distinct > FEW_CATEGORIES && 2 * distinct > all)
            || (distinct == all && all > 5);
        let example =
            String::from_iter(self.words.first().iter().flat_map(|it| it.chars()).take(40));
        let is_amount = |text: &String| {
            let bare = text.trim_matches(|c: char| "$€£¥% ".contains(c));
            bare != text && matches!(Cell::of(bare), Cell::Number(_))
        };
        match self.first_word {
            _ if self.is_text == Some(true) => {}
            Some(error) if 2 * words <= all && !is_scale => return Err(error),
            _ if distinct > FEW_CATEGORIES / 2 && self.words.iter().all(is_amount) => {
                return refuse(format!(
                    "its numbers have a unit, as {example:?} does; save them without it, or leave \
                     the column out with --ignore"
                ));
            }
            _ if looks_like_ids => {
                return refuse(format!(
                    "it looks like an id, with {distinct} different texts such as {example:?} in \
                     {all} rows; {}leave it out with --ignore",
                    if 10 * distinct < 9 * all {
                        "name it with --group if its rows belong together, or "
                    } else {
                        ""
                    }
                ));
            }
            _ => {
                warn!(warnings, Reading, "text column {name:?} is one-hot: an input for each value")
            }
        }
        self.first_rounded.map_or(Ok(()), Err)?;
        if let Some(code) = unpadded {
            return refuse(crate::labels::padded_twice(&code.to_string()));
        }
        // A column of missing values alone must still count as text.
        self.words.extend((distinct == 0).then(String::new));
        Ok(Column { name, categories: self.words.into_iter().collect(), offset: None })
    }
}
