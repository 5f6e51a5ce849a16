//! What a study keeps of one run: little enough to hold tens of thousands.

use gengap_core::record::{Scores, Status};
use gengap_core::study::{CHOSEN, typed};
use gengap_measures::certificate::HOLDOUT;
use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::Record;
use crate::run::MEASURING;

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub(super) name: String,
    pub(super) settings: IndexMap<String, String>,
    pub(super) failure: Option<String>,
    pub(super) scores: Vec<(&'static str, f64)>,
    pub(super) measures: Vec<Reading>,
    pub(super) is_classification: bool,
    pub(super) classes: Option<usize>,
    pub(super) source_fingerprint: Option<String>,
    pub(super) is_guaranteed: bool,
    pub(super) test_examples: Option<usize>,
    /// The bits of each layer's norm, by which one model is known in two records.
    pub(super) norms: Vec<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub id: String,
    /// Absent if the measure was skipped.
    pub status: Option<Status>,
    pub value: Option<f64>,
    pub log10: Option<f64>,
}

impl Row {
    /// A finished run. `name` is its folder's.
    pub fn of(name: &str, record: &Record) -> Self {
        let (train, test) =
            (record.train.map(|part| part.scores), record.test.map(|part| part.scores));
        type Score = fn(Scores) -> Option<f64>;
        let kinds: [([&str; 3], Score); 4] = [
            (["train_error", "test_error", "gap"], |scores| scores.error.or(scores.rmse)),
            (["train_loss", "test_loss", "gap_loss"], |scores| Some(scores.loss)),
            (["train_rmse", "test_rmse", "gap_rmse"], |scores| scores.rmse),
            (["train_mae", "test_mae", "gap_mae"], |scores| scores.mae),
        ];
        let scores = kinds.into_iter().flat_map(|(names, score)| {
            let parts = names.into_iter().zip([train, test, record.gap]);
            parts.filter_map(move |(name, part)| Some((name, score(part?)?)))
        });
        // The test examples' own certificate would pass for the best of all measures.
        let readings = record
            .measures
            .iter()
            .filter(|(id, _)| record.command == "certify" || *id != HOLDOUT)
            .map(|(id, entry)| Reading {
                id: id.clone(),
                status: entry.measurement().map(|found| found.status),
                value: entry.measurement().and_then(|found| found.value),
                log10: entry.measurement().and_then(|found| found.log10),
            });
        let mut found = record.measures.values().filter_map(|entry| entry.measurement());
        Self {
            name: name.to_owned(),
            settings: asked_for(record),
            failure: None,
            scores: scores.collect(),
            measures: readings.collect(),
            classes: record.classes,
            source_fingerprint: record.source_fingerprint.clone(),
            is_classification: train.or(test).is_some_and(|scores| scores.error.is_some()),
            is_guaranteed: found.any(|m| m.status == Status::Certified && m.vacuous == Some(false)),
            test_examples: record.test.map(|test| test.examples),
            norms: record.layers.iter().map(|it| it.frobenius.to_bits()).collect(),
        }
    }

    /// A run that gave no record, with as much of its `spec` as is known.
    pub fn failed(name: &str, spec: &Map<String, Value>, why: &str) -> Self {
        let failure = Some(why.to_owned());
        Self { name: name.to_owned(), settings: settings(spec), failure, ..Self::default() }
    }
}

/// Whether a setting says only how a model was measured. A range also clips a completion's predictions.
pub(super) fn only_measures(setting: &str) -> bool {
    setting != "range" && MEASURING.contains(&setting)
}

/// The record's settings, with `auto` for those that the run chose. Their values are outcomes,
/// and as settings they would split every group of repeats.
fn asked_for(record: &Record) -> IndexMap<String, String> {
    let mut settings = settings(&record.spec);
    for name in &record.chosen {
        let chosen = settings.insert(name.clone(), "auto".to_owned());
        settings.extend(chosen.map(|chosen| (format!("{CHOSEN}{name}"), chosen)));
    }
    settings
}

fn settings(spec: &Map<String, Value>) -> IndexMap<String, String> {
    let mut spec = spec.clone();
    gengap_data::places::conceal(&mut spec);
    spec.iter().map(|(name, value)| (name.clone(), typed(value))).collect()
}
