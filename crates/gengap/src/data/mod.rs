//! Examples for training, measuring and predicting: where they come from, and how they are prepared.

mod certifying;
mod columns;
mod download;
mod edges;
mod encode;
mod examples;
mod fit_to_model;
mod from_arrays;
mod from_table;
mod labels;
pub(crate) mod lent;
mod loaded;
mod named;
mod options;
mod prepare;
mod preprocess;
mod read;
mod reading;
mod select;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use gengap_core::Dataset;
use gengap_core::model::{Model, Preprocessing};
use gengap_measures::Sampling;
use serde_json::{Map, Value, json};

pub use examples::Examples;
pub use named::{Fetched, fetch};
pub use options::{DataOptions, Missing, Normalize, Source, Task};
pub use reading::{Header, ReadOptions, Spelling, TableOptions};

pub(crate) use certifying::Split;
pub(crate) use edges::length as edge_features;
pub(crate) use fit_to_model::{check_regression, is_imported};
pub(crate) use loaded::{Loaded, for_prediction};
pub(crate) use named::{is_named, largest_movielens, ratings_file};

use crate::{Observer, Result};

/// Examples that a network can take.
#[derive(Debug)]
pub(crate) struct Data {
    pub train: Dataset,
    pub test: Option<Dataset>,
    /// What made the source's values into inputs and targets. A new model keeps it.
    pub preprocessing: Preprocessing,
    /// What was done to the training examples, for the measures.
    pub sampling: Sampling,
    pub warnings: Vec<String>,
    /// The data options for the record, from which [`DataOptions::from_spec`] makes them again.
    /// It holds paths, so a run's id comes from [`Self::identity`] instead.
    pub spec: Map<String, Value>,
    test_fingerprint: OnceLock<Option<String>>,
}

impl Data {
    /// All that a training run takes from its data: the content, and no path.
    pub fn identity(&self) -> Value {
        let test = self.test_fingerprint.get_or_init(|| Some(self.test.as_ref()?.fingerprint()));
        json!({ "test": test, "preprocessing": self.preprocessing })
    }
}

/// Reads examples, and fits their preprocessing on the training rows.
pub(crate) fn for_training(
    options: &DataOptions,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Data> {
    Loaded::read(options, None, observer)?.prepare(options, None, seed)
}

/// Reads examples, and prepares them as the model's training examples were. Nothing is held out
/// unless `test_fraction` is given, as it is in the `spec` of a run that held some out.
pub(crate) fn for_model(
    options: &DataOptions,
    model: &Model,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Data> {
    Loaded::read(options, Some(model), observer)?.prepare(options, Some(model), seed)
}

/// As [`for_model`], of a source's test split if it has one. The examples are under `train`.
pub(crate) fn held_out(
    options: &DataOptions,
    model: &Model,
    observer: &dyn Observer,
) -> Result<Data> {
    // They are meant to be other examples than the model's own, which needs no warning.
    let preprocessing = Preprocessing { trained_on: None, ..model.preprocessing.clone() };
    let model = &Model { preprocessing, ..model.clone() };
    Loaded::read_test(options, model, observer)?.prepare(options, Some(model), 0)
}
