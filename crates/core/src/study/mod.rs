//! Many runs side by side, and the ranking of their measures.

mod ranking;
pub mod reproduction;

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
pub use ranking::{Ranked, Ranking};

use crate::record::Status;

/// Before the name of a setting, for the value that a run chose for itself.
pub const CHOSEN: &str = "chosen_";

/// A table with a row for each run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results {
    /// The runs' names.
    pub runs: Vec<String>,
    /// The settings that the study varies on purpose. Runs that agree in all of them are repeats.
    pub factors: Vec<Setting>,
    /// The other settings: fixed ones, and the seed.
    pub other_settings: Vec<Setting>,
    /// How well the runs did: `train_error`, `test_error`, `gap` and the like.
    pub scores: Vec<Column>,
    pub measures: Vec<Column>,
    /// Whether `train_error`, `test_error` and `gap` are shares of examples, and not RMSEs.
    pub is_classification: bool,
    /// Whether they are shares in some runs and RMSEs in others.
    pub is_mixed: bool,
    /// Whether each run has a certified bound that is better than guessing.
    pub guaranteed: Vec<bool>,
    /// The size of the smallest test set.
    pub test_examples: Option<usize>,
    /// The runs that gave no record, and have no row, with the reason.
    pub failures: Vec<(String, String)>,
    /// A certifying run to show beside the runs' own bounds.
    pub certificate: Option<Box<crate::Record>>,
    pub warnings: Vec<String>,
}

impl Results {
    /// Whether runs that agree in `held` differ in the seed, and else only in what they chose.
    pub fn only_seeds_differ<'a>(&self, held: impl IntoIterator<Item = &'a Setting>) -> bool {
        let is_given = |it: &&Setting| it.name != "seed" && !it.name.starts_with(CHOSEN);
        let given =
            Vec::from_iter(self.factors.iter().chain(&self.other_settings).filter(is_given));
        let (held, mut firsts) = (Vec::from_iter(held), HashMap::new());
        self.are_told_apart()
            && (0..self.runs.len()).all(|run| {
                let levels = Vec::from_iter(held.iter().map(|setting| setting.levels[run]));
                let first = *firsts.entry(levels).or_insert(run);
                given.iter().all(|setting| setting.levels[run] == setting.levels[first])
            })
    }

    /// Whether any two runs differ in a setting. Imported models of one name do not.
    pub fn are_told_apart(&self) -> bool {
        let settings = || self.factors.iter().chain(&self.other_settings);
        let mut seen = HashSet::new();
        (0..self.runs.len())
            .all(|run| seen.insert(Vec::from_iter(settings().map(|it| it.levels[run]))))
    }

    /// The scores, then the measures.
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.scores.iter().chain(&self.measures)
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns().find(|column| column.name == name)
    }

    /// Drops the runs for which `keep` is false.
    pub fn retain(&mut self, keep: &[bool]) {
        fn retain<T>(cells: &mut Vec<T>, keep: &[bool]) {
            let mut keep = keep.iter();
            cells.retain(|_| keep.next() == Some(&true));
        }
        retain(&mut self.runs, keep);
        retain(&mut self.guaranteed, keep);
        for setting in self.factors.iter_mut().chain(&mut self.other_settings) {
            retain(&mut setting.levels, keep);
            let cells: Vec<&str> = (0..setting.levels.len()).map(|run| setting.of(run)).collect();
            *setting = Setting::new(&setting.name, &cells);
        }
        for column in self.scores.iter_mut().chain(&mut self.measures) {
            retain(&mut column.values, keep);
        }
    }
}

/// A number for each run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub name: String,
    /// NaN where a run has none.
    pub values: Vec<f64>,
    /// For a measure from records: what it is worth in the run where it is worth least.
    pub status: Option<Status>,
}

impl Column {
    /// The status of a bound or a formula. A plain measure claims nothing.
    pub fn claim(&self) -> Option<Status> {
        self.status.filter(|&status| status != Status::Measure)
    }
}

/// The status that is worth least.
pub fn weakest(statuses: impl IntoIterator<Item = Status>) -> Option<Status> {
    statuses.into_iter().min_by_key(|&it| (it != Status::Refuted, it == Status::Certified))
}

/// One option's value in each run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    pub name: String,
    /// The distinct values as they would be typed, in rising order.
    pub values: Vec<String>,
    /// Each run's index into `values`.
    pub levels: Vec<usize>,
}

impl Setting {
    /// From each run's value.
    pub fn new(name: &str, cells: &[impl AsRef<str>]) -> Self {
        let mut values: Vec<&str> = cells.iter().map(AsRef::as_ref).collect();
        values.sort_unstable();
        values.dedup();
        values.sort_by(|a, b| natural_order(a, b));
        let level: std::collections::HashMap<&str, usize> =
            values.iter().copied().zip(0..).collect();
        Self {
            name: name.to_owned(),
            levels: cells.iter().map(|cell| level[cell.as_ref()]).collect(),
            values: values.into_iter().map(str::to_owned).collect(),
        }
    }

    pub fn of(&self, run: usize) -> &str {
        &self.values[self.levels[run]]
    }

    /// The values as numbers, if all of them are.
    pub fn numbers(&self) -> Option<Vec<f64>> {
        self.values.iter().map(|value| value.parse().ok().filter(|n: &f64| n.is_finite())).collect()
    }
}

/// Numbers by size, then words, in which `mlp:64` comes before `mlp:128`.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn pieces(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let pieces = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        pieces.map(|piece| (if piece[0].is_ascii_digit() { piece.len() } else { 0 }, piece))
    }
    match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => a.total_cmp(&b),
        (Err(_), Err(_)) => pieces(a).cmp(pieces(b)),
        (a, b) => a.is_err().cmp(&b.is_err()),
    }
}

/// A JSON value as it would be typed after its option.
pub fn typed(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string().trim_end_matches(".0").to_owned(),
        Value::Array(items) => items.iter().map(typed).join(","),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_values_rise() {
        let cells = ["mlp:128", "0.25", "auto", "mlp:64,64", "1e-3", "mlp:64", "0.25", "-1"];
        let setting = Setting::new("any", &cells);
        assert_eq!(
            setting.values,
            ["-1", "1e-3", "0.25", "auto", "mlp:64", "mlp:64,64", "mlp:128"]
        );
        assert!((0..cells.len()).all(|run| setting.of(run) == cells[run]));
    }
}
