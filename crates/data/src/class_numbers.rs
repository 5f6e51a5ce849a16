//! The classes in a table of predictions, however they are spelt.

use gengap_core::Result;
use gengap_core::stats::{ends, placeholder};
use gengap_formats::table::{Cell, is_code};
use hashbrown::{HashMap, HashSet};

use crate::labels::{are_two_codes, in_two_spellings, padded_twice};
use crate::sheet::Entry;
use crate::spelling::unified;
use crate::{Spelling, Task};

/// Beyond this, a float no longer tells whole numbers apart.
pub(crate) const LARGEST_WHOLE: f64 = 9e15;
const PADDING: [&str; 6] = ["[pad]", "<pad>", "<|pad|>", "_pad_", "__pad__", "padding"];

/// Numbers the spellings of a table's classes as they are met.
#[derive(Default)]
pub(crate) struct Spellings {
    numbers: HashMap<u64, usize>,
    texts: HashMap<String, usize>,
    /// How often each was met.
    counts: Vec<usize>,
    /// The length of each whole number's digits where it was first met, with any leading zeros.
    lengths: HashMap<u64, usize>,
    /// How the labels first wrote each number, with a point and without.
    written: HashMap<(u64, bool), String>,
    rule: Option<Spelling>,
    /// Whether the labels are known to be classes, so that `401.9` is one too.
    are_classes: bool,
}

impl Spellings {
    pub fn new(rule: Option<Spelling>, task: Option<Task>) -> Self {
        Self { rule, are_classes: task == Some(Task::Classification), ..Self::default() }
    }

    /// Refuses a number that was met with another count of leading zeros.
    fn check_zeros(&mut self, number: f64, entry: &Entry) -> Result<(), String> {
        let length =
            if entry.has_text() && is_code(&entry.text()) { entry.text().len() } else { 0 };
        match *self.lengths.entry(number.to_bits()).or_insert(length) == length
            || self.rule.is_some()
        {
            true => Ok(()),
            false => Err(padded_twice(&format!("{:?}", entry.text()))),
        }
    }

    /// As [`Self::of`]. Labels that spell one number in several ways may be codes.
    pub fn of_label(&mut self, entry: &Entry) -> Result<usize, String> {
        let is_padding = |text: &str| PADDING.iter().any(|it| text.eq_ignore_ascii_case(it));
        if !self.are_classes && entry.cell == Cell::Text && is_padding(&entry.text()) {
            return Err("this label seems to be padding; leave such rows out, or give --task classification if it is a class".to_owned());
        }
        if let (Cell::Number(number), true, None) = (entry.cell, entry.has_text(), self.rule) {
            let text = entry.text();
            let first = self.written.entry((number.to_bits(), text.contains('.')));
            let first = first.or_insert_with(|| text.to_string());
            if *first != text && are_two_codes(first, &text) {
                return Err(in_two_spellings(first, &text));
            }
        }
        self.of(entry)
    }

    pub fn of(&mut self, entry: &Entry) -> Result<usize, String> {
        let (next, is) = (self.counts.len(), |word| entry.text().eq_ignore_ascii_case(word));
        let number = match entry.cell {
            Cell::Number(it) if it.fract() != 0.0 && self.are_classes && entry.has_text() => None,
            Cell::Number(it) if it.fract() != 0.0 => {
                return Err(format!(
                    "{} is no class; give classes and not their probabilities, or for a regression give --range",
                    entry.text()
                ));
            }
            Cell::Number(_) if self.rule == Some(Spelling::Exact) && is_code(&entry.text()) => None,
            Cell::Number(it) if it.abs() < LARGEST_WHOLE => {
                self.check_zeros(it, entry)?;
                Some(it + 0.0)
            }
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

    /// A code for a missing value, if there is one among these `labels`. Beside small classes, −1 or 255 is one if it is
    /// never predicted.
    pub fn placeholder(&self, labels: &[usize]) -> Option<f64> {
        let numbers = self.numbers.keys().map(|&it| f64::from_bits(it));
        let count = |code: f64| {
            let place = *self.numbers.get(&code.to_bits())?;
            Some((labels.iter().filter(|&&it| it == place).count(), self.counts[place]))
        };
        let is_alone = |&code: &f64| {
            numbers.clone().filter(|it| (0.0..200.0).contains(it)).count() + 1
                == self.numbers.len().max(3)
                && count(code).is_some_and(|(labels, all)| labels == all)
        };
        let code = placeholder(numbers.clone())
            .or_else(|| [-1.0, -100.0, 255.0].into_iter().find(is_alone))?;
        (count(code)?.0 > 0).then_some(code)
    }

    /// A row whose label and `predictions` stand nowhere else, in a table whose other classes are common.
    pub fn stray_row(&self, labels: &[usize], predictions: &[Vec<f64>]) -> Option<usize> {
        let is_alone = |place: usize| self.counts[place] == 1;
        let is_stray = |&row: &usize| {
            is_alone(labels[row]) && predictions.iter().all(|it| is_alone(it[row] as usize))
        };
        let strays = Vec::from_iter((0..labels.len()).filter(is_stray));
        let rare = self.counts.iter().filter(|&&count| count < 3).count();
        let are_all = rare == strays.len() * (predictions.len() + 1) && labels.len() > 5 * rare;
        strays.first().copied().filter(|_| are_all && !self.are_classes)
    }

    /// The values that these `labels` take, if all are numbers.
    pub fn numbers(&self, labels: &[usize]) -> Option<Vec<f64>> {
        let places: HashSet<&usize> = labels.iter().collect();
        let own = self.numbers.iter().filter(|(_, place)| places.contains(place));
        Some(Vec::from_iter(own.map(|(&bits, _)| f64::from_bits(bits))))
            .filter(|it| it.len() == places.len())
    }

    /// Whether `predictions` mostly miss these many numbers of `labels`, and narrowly, as a regression's do.
    pub fn are_near_misses(&self, labels: &[usize], predictions: &[f64]) -> bool {
        if self.are_classes || self.numbers.len() <= 20 {
            return false;
        }
        let values: HashMap<usize, f64> =
            self.numbers.iter().map(|(&bits, &at)| (at, f64::from_bits(bits))).collect();
        let apart = |a: usize, b: usize| Some((values.get(&a)? - values.get(&b)?).abs());
        let own =
            labels.iter().zip(predictions).filter_map(|(&label, &own)| apart(label, own as usize));
        let [least, most] = ends(values.values().copied());
        2 * own.filter(|&it| 0.0 < it && 10.0 * it <= most - least).count() > labels.len()
    }

    /// For each spelling, the one that stands for its class, by the rule of training.
    pub fn classes(&self) -> Result<Vec<usize>> {
        let mut texts =
            Vec::from_iter(self.texts.iter().map(|(text, &at)| (&**text, self.counts[at])));
        texts.sort_unstable();
        let mut classes = Vec::from_iter(0..self.counts.len());
        for ((text, _), chosen) in texts.iter().zip(unified(&texts, &[], self.rule)?) {
            classes[self.texts[*text]] = self.texts[&chosen];
        }
        Ok(classes)
    }
}
