//! A study's records, sorted into the curves that figures draw and rules judge.

use std::collections::{BTreeMap, HashSet};

use gengap_core::bail;
use gengap_core::record::LayerRecord;
use gengap_core::study::typed;
use indexmap::IndexMap;

use crate::{Record, Result};

/// A number that a record may have.
pub type Reading = fn(&Record) -> Option<f64>;

/// The two settings that every experiment varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Along {
    /// The top hidden layer's width, or a matrix's rank.
    Width,
    Dropout,
}

/// One finished run, and its place in the experiment.
#[derive(Clone, Debug)]
pub struct Run {
    /// The data, and whether it was symmetrized. Nothing is compared across these.
    pub data: String,
    pub width: f64,
    pub dropout: f64,
    pub seed: u64,
    /// Whether it was trained on dropout's expectation, which the papers' runs are not.
    pub is_explicit: bool,
    pub record: Record,
}

/// One setting's value for each seed.
#[derive(Clone, Debug)]
pub struct Cell {
    /// Such as `width 64`.
    pub name: String,
    pub x: f64,
    pub by_seed: BTreeMap<u64, f64>,
}

/// Cells that differ in one setting, in its rising order.
#[derive(Clone, Debug)]
pub struct Curve {
    pub data: String,
    /// The other setting, in words and as a number.
    pub name: String,
    pub held: f64,
    pub cells: Vec<Cell>,
}

impl Run {
    /// `None` for a model without a hidden layer or factors.
    pub fn of(mut record: Record) -> Option<Self> {
        gengap_data::places::conceal(&mut record.spec);
        let text = |key: &str| record.spec.get(key).map(typed).unwrap_or_default();
        let width = match &record.completion {
            Some(matrix) => matrix.rank,
            None => *record.layers.iter().nth_back(1)?.shape.first()?,
        };
        let signs = if text("symmetrize") == "true" { ", symmetrized" } else { "" };
        Some(Self {
            data: format!("{}{}{signs}", text("data"), text("ratings")),
            width: width as f64,
            dropout: record.spec.get("dropout")?.as_f64()?,
            seed: record.spec.get("seed")?.as_u64()?,
            is_explicit: text("dropout_form") == "explicit" || text("solver") == "als",
            record,
        })
    }

    /// This run's value of a setting, in words and as a number.
    pub fn at(&self, along: Along) -> (String, f64) {
        let word = if self.record.completion.is_some() { "rank" } else { "width" };
        match along {
            Along::Width => (format!("{word} {}", self.width), self.width),
            Along::Dropout => (format!("p = {}", self.dropout), self.dropout),
        }
    }
}

impl Cell {
    pub fn mean(&self) -> f64 {
        self.by_seed.values().sum::<f64>() / self.by_seed.len() as f64
    }
}

/// A curve for each data set and each value of the other setting. Runs that lack the reading are
/// left out.
pub fn curves<'a>(
    runs: impl IntoIterator<Item = &'a Run>,
    along: Along,
    read: impl Fn(&Record) -> Option<f64>,
) -> Vec<Curve> {
    let other = if along == Along::Width { Along::Dropout } else { Along::Width };
    let mut by_data: IndexMap<&str, Vec<Curve>> = IndexMap::new();
    for run in runs {
        let Some(value) = read(&run.record) else { continue };
        let ((name, held), curves) = (run.at(other), by_data.entry(&run.data).or_default());
        let at =
            curves.binary_search_by(|curve| curve.held.total_cmp(&held)).unwrap_or_else(|at| {
                curves.insert(at, Curve { data: run.data.clone(), name, held, cells: Vec::new() });
                at
            });
        let ((name, x), cells) = (run.at(along), &mut curves[at].cells);
        let at = cells.binary_search_by(|cell| cell.x.total_cmp(&x)).unwrap_or_else(|at| {
            cells.insert(at, Cell { name, x, by_seed: BTreeMap::new() });
            at
        });
        cells[at].by_seed.insert(run.seed, value);
    }
    by_data.into_values().flatten().collect()
}

/// The runs that a paper could have made.
pub fn sampled(runs: &[Run]) -> impl Iterator<Item = &Run> + Clone {
    runs.iter().filter(|run| !run.is_explicit)
}

pub fn layer(record: &Record, number: usize) -> Option<&LayerRecord> {
    record.layers.get(number - 1)
}

/// Refuses runs that share a place in the experiment, since one would hide the other.
pub fn check_distinct(runs: &[Run]) -> Result<()> {
    let mut places = HashSet::new();
    let place = |run: &Run| {
        let [width, rate] = [Along::Width, Along::Dropout].map(|along| run.at(along).0);
        (format!("{} at {width}, {rate} and seed {}", run.data, run.seed), run.is_explicit)
    };
    match runs.iter().map(place).find(|place| !places.insert(place.clone())) {
        Some((place, _)) => bail!(
            "several runs are on {place}, and claims cannot be judged over what else varies; keep \
             one value of it, or use `gengap sweep`. The runs are kept"
        ),
        None => Ok(()),
    }
}
