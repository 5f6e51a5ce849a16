//! Labels as they were written.

use std::collections::HashMap;

use gengap_core::{Error, Result, bail};
use gengap_formats::table::{Cell, is_code};
use indexmap::IndexSet;

use crate::Spelling;
use crate::spelling::unified;

pub(crate) const MAX_CLASSES: usize = 100_000;
/// From here on, 64-bit floats skip whole numbers.
const LONGEST_CLASS: f64 = (1_u64 << 53) as f64;

#[derive(Clone, Default)]
pub(crate) struct Labels {
    /// `width` for each example. NaN is a missing label.
    pub values: Vec<f64>,
    pub width: usize,
    /// The examples whose label is a word, with its index in `words`.
    pub worded: HashMap<usize, usize>,
    pub words: IndexSet<String>,
    /// How each number was first written, by its bits.
    spellings: HashMap<u64, String>,
    /// A bit for each small whole number whose plain spelling has been noted.
    noted: u64,
    /// Two codes that are one number, such as `038` and `38`, or `1.1` and `1.10`.
    clash: Option<[String; 2]>,
    /// The name of each of the `width` columns, where they have names.
    pub names: Vec<String>,
}

/// What makes two labels the same class: `3` and `3.0` are. Numbers sort before words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Class<'a> {
    Number(u64),
    Word(&'a str),
}

impl<'a> Class<'a> {
    pub fn spelled(text: &'a str) -> Self {
        match Cell::of(text) {
            Cell::Number(number) => Self::of(number),
            _ => Self::Word(text.trim()),
        }
    }

    fn of(number: f64) -> Self {
        // Adding zero turns −0 into 0.
        Self::Number((number + 0.0).to_bits())
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(bits) = self { Some(f64::from_bits(*bits)) } else { None }
    }

    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => a.cmp(b),
            _ => {
                let place = |class: &Self| class.number().unwrap_or(f64::INFINITY);
                place(self).total_cmp(&place(other))
            }
        }
    }
}

impl Labels {
    pub fn of_numbers(mut values: Vec<f64>, width: usize) -> Self {
        values.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = f64::NAN);
        Self { values, width, ..Self::default() }
    }

    pub fn of_texts(texts: impl IntoIterator<Item = String>) -> Self {
        let mut labels = Self::of_numbers(Vec::new(), 1);
        let texts = Vec::from_iter(texts);
        let cells = Cell::of_column(&texts);
        cells.into_iter().zip(&texts).for_each(|(cell, text)| labels.push(cell, text.trim()));
        labels
    }

    /// As [`Self::push`] for a number that is no code, whose `text` is seldom needed.
    #[inline]
    pub fn push_plain<'a>(&mut self, number: f64, text: impl FnOnce() -> &'a str) {
        let bit = if f64::from(number as u8 % 64) == number { 1 << number as u8 } else { 0 };
        if self.noted & bit != 0 || self.spellings.len() > MAX_CLASSES {
            return self.values.push(number);
        }
        self.noted |= bit;
        self.push(Cell::Number(number), text());
    }

    pub fn push(&mut self, cell: Cell, text: &str) {
        self.values.push(match cell {
            Cell::Missing => f64::NAN,
            Cell::Number(number) => {
                if self.spellings.len() <= MAX_CLASSES {
                    let first = self.spellings.entry((number + 0.0).to_bits());
                    let first = first.or_insert_with(|| text.into());
                    if first != text
                        && (is_code(first) || is_code(text) || are_two_codes(first, text))
                    {
                        self.clash.get_or_insert_with(|| [first.clone(), text.into()]);
                    }
                }
                number
            }
            Cell::Text => {
                let known = self.words.get_index_of(text);
                let word = known.unwrap_or_else(|| self.words.insert_full(text.to_owned()).0);
                self.worded.insert(self.values.len(), word);
                0.0
            }
        });
    }

    /// Gives each word its `known` or its commonest spelling, and says how many had another.
    pub fn respell(&mut self, known: &[String], rule: Option<Spelling>) -> Result<usize> {
        let bare = |code: &String| code.trim_start_matches('0').to_owned();
        self.clash.take_if(|[one, other]| {
            rule == Some(Spelling::Loose) && (bare(one) == bare(other) || are_two_codes(one, other))
        });
        let mut counted: Vec<_> = self.words.iter().map(|word| (&**word, 0)).collect();
        self.worded.values().for_each(|&word| counted[word].1 += 1);
        let spelt = unified(&counted, known, rule)?;
        let changed = spelt.iter().zip(&self.words).filter(|(new, old)| new != old).count();
        self.words.clear();
        let places: Vec<_> = spelt.into_iter().map(|it| self.words.insert_full(it).0).collect();
        self.worded.values_mut().for_each(|word| *word = places[*word]);
        Ok(changed)
    }

    pub fn words(&self) -> Vec<String> {
        self.words.iter().cloned().collect()
    }

    /// Puts named columns in the `known` order. One-hot columns may lack a class.
    pub fn arrange(&mut self, known: &[String]) -> Result<()> {
        if known.is_empty() || self.names.is_empty() || self.names == known {
            return Ok(());
        }
        let places: Vec<_> =
            known.iter().map(|name| self.names.iter().position(|own| own == name)).collect();
        let rows = 0..self.values.len() / self.width;
        let is_one_hot = rows.clone().all(|row| self.class(row).is_some());
        if places.iter().flatten().count() < self.width || places.contains(&None) && !is_one_hot {
            bail!(
                "the target columns are {}, and training had {}",
                listed(&self.names),
                listed(known)
            );
        }
        let arranged = |row| places.iter().map(move |place| place.map(|at| (row, at)));
        let values =
            rows.flat_map(arranged).map(|it| it.map_or(0.0, |(row, at)| self.row(row)[at]));
        (self.values, self.width, self.names) = (values.collect(), known.len(), known.to_vec());
        Ok(())
    }

    /// Refuses classes that their numbers do not tell apart.
    pub fn check_codes(&self) -> Result<()> {
        let is_long = |it: &f64| it.abs() >= LONGEST_CLASS;
        match &self.clash {
            Some([one, other]) if are_two_codes(one, other) => {
                Err(Error::input(in_two_spellings(one, other)))
            }
            Some([one, other]) if one.len().max(other.len()) <= 15 => {
                Err(Error::input(padded_twice(&format!("{one:?} or {other:?}"))))
            }
            None if !(self.spellings.is_empty() && self.values.iter().any(is_long)) => Ok(()),
            _ => bail!(
                "the labels have too many digits to tell them apart as numbers; put a letter \
                 before each"
            ),
        }
    }

    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn is_missing(&self, row: usize) -> bool {
        self.row(row).iter().any(|value| value.is_nan())
    }

    /// Whether the labels are numbers with fractions, but for a few stray words.
    pub fn suggest_regression(&self) -> bool {
        2 * self.worded.len() < self.values.len()
            && self.values.iter().any(|value| value.fract().abs() > 0.0)
    }

    /// The first label that is a word, if most are numbers.
    pub fn stray_word(&self) -> Option<(usize, &str)> {
        let (&row, &word) = self.worded.iter().min()?;
        (2 * self.worded.len() < self.values.len()).then(|| (row, self.words[word].as_str()))
    }

    /// `None` for several numbers that are not one-hot.
    pub fn class(&self, row: usize) -> Option<Class<'_>> {
        match (self.worded.get(&row), self.row(row)) {
            (Some(&word), _) => Some(Class::Word(&self.words[word])),
            (None, &[number]) => Some(Class::of(number)),
            (None, numbers) => {
                let hot = numbers.iter().position(|&number| number == 1.0)?;
                let others = numbers.iter().filter(|&&number| number != 0.0).count() - 1;
                (others == 0).then(|| Class::of(hot as f64))
            }
        }
    }

    pub fn spelling(&self, class: &Class) -> String {
        match class {
            Class::Word(word) => word.to_string(),
            Class::Number(bits) => {
                let written = self.spellings.get(bits).cloned();
                written.unwrap_or_else(|| f64::from_bits(*bits).to_string())
            }
        }
    }
}

/// Whether two spellings of one number may be two codes, as `1.1` and `1.10` or `1E2` and `10E1` may.
pub(crate) fn are_two_codes(one: &str, other: &str) -> bool {
    let has_letter = |it: &str| it.contains(['e', 'E']) && !it.contains(['.', '+', '-']);
    has_letter(one)
        || has_letter(other)
        || one.contains('.')
            && other.contains('.')
            && one.trim_end_matches('0') == other.trim_end_matches('0')
}

pub(crate) fn in_two_spellings(one: &str, other: &str) -> String {
    format!(
        "the labels have both {one:?} and {other:?}; give --spelling loose if that is one class, or else put a letter before each"
    )
}

pub(crate) fn padded_twice(code: &str) -> String {
    format!(
        "the code {code} is written both with leading zeros and without; give --spelling loose if \
         that is one code, or else put a letter before each"
    )
}

/// The first few of `classes`, for a message.
pub(crate) fn listed(classes: &[String]) -> String {
    let shown = classes[..classes.len().min(12)].join(", ");
    if classes.len() > 12 { format!("{shown}, …") } else { shown }
}
