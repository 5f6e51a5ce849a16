//! The classes in a table of predictions, however they are spelt.

use gengap_core::Result;
use gengap_core::stats::placeholder;
use gengap_formats::table::Cell;
use hashbrown::{HashMap, HashSet};

use crate::Spelling;
use crate::sheet::Entry;
use crate::spelling::unified;

/// Beyond this, a float no longer tells whole numbers apart.
const LARGEST_WHOLE: f64 = 9e15;

/// Numbers the spellings of a table's classes as they are met.
#[derive(Default)]
pub(crate) struct Spellings {
    numbers: HashMap<u64, usize>,
    texts: HashMap<String, usize>,
    /// How often each was met.
    counts: Vec<usize>,
}

impl Spellings {
    pub fn of(&mut self, entry: &Entry) -> Result<usize, String> {
        let (next, is) = (self.counts.len(), |word| entry.text().eq_ignore_ascii_case(word));
        let number = match entry.cell {
            Cell::Number(it) if it.fract() != 0.0 => {
                return Err(format!(
                    "{} is no class; give classes and not their probabilities, or for a regression give --range",
                    entry.text()
                ));
            }
            Cell::Number(it) if it.abs() < LARGEST_WHOLE => Some(it + 0.0),
            Cell::Number(_) if !entry.has_text() => {
                return Err("this class is too large a number; give the classes as text".to_owned());
            }
            _ => (is("true") || is("false")).then(|| f64::from(is("true"))),
        };
        let place = match number {
            Some(number) => *self.numbers.entry(number.to_bits()).or_insert(next),
            None => *self.texts.entry_ref(&*entry.text()).or_insert(next),
        };
        self.counts.resize(next.max(place + 1), 0);
        self.counts[place] += 1;
        Ok(place)
    }

    /// A code for a missing value, if there is one among these `labels`.
    pub fn placeholder(&self, labels: &[usize]) -> Option<f64> {
        let code = placeholder(self.numbers.keys().map(|&it| f64::from_bits(it)))?;
        labels.contains(&self.numbers[&code.to_bits()]).then_some(code)
    }

    /// The values that these `labels` take, if all are numbers.
    pub fn numbers(&self, labels: &[usize]) -> Option<Vec<f64>> {
        let places: HashSet<&usize> = labels.iter().collect();
        let own = self.numbers.iter().filter(|(_, place)| places.contains(place));
        Some(Vec::from_iter(own.map(|(&bits, _)| f64::from_bits(bits))))
            .filter(|it| it.len() == places.len())
    }

    /// For each spelling, the one that stands for its class, by the rule of training.
    pub fn classes(&self, rule: Option<Spelling>) -> Result<Vec<usize>> {
        let mut texts =
            Vec::from_iter(self.texts.iter().map(|(text, &at)| (&**text, self.counts[at])));
        texts.sort_unstable();
        let mut classes = Vec::from_iter(0..self.counts.len());
        for ((text, _), chosen) in texts.iter().zip(unified(&texts, &[], rule)?) {
            classes[self.texts[*text]] = self.texts[&chosen];
        }
        Ok(classes)
    }
}
