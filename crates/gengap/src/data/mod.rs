//! Examples for training, measuring and predicting: where they come from, and how they are prepared.

mod certifying;
mod columns;
mod copies;
mod download;
mod edges;
mod encode;
mod examples;
mod feature;
mod fit_to_model;
mod from_arrays;
mod from_table;
mod held_out;
mod keys;
mod labels;
pub(crate) mod lent;
mod loaded;
mod named;
mod options;
mod own;
mod prepare;
mod preprocess;
mod read;
mod reading;
mod roles;
mod seen;
mod select;
mod spelling;
mod split;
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
pub(crate) use held_out::HeldOut;
pub(crate) use loaded::{Loaded, for_prediction};
pub(crate) use named::{is_named, largest_movielens, ratings_file};
pub(crate) use own::{own_examples, recorded, with_first_examples};
pub(crate) use seen::Seen;

use crate::{Error, Observer, Record, Result};
use split::Purpose;

/// Examples that a network can take.
#[derive(Debug)]
pub(crate) struct Data {
    pub train: Dataset,
    pub test: Option<Dataset>,
    /// What made the source's values into inputs and targets. A new model keeps it.
    pub preprocessing: Preprocessing,
    /// What was done to the training examples, for the measures.
    pub sampling: Sampling,
    /// Each example's hash.
    pub seen: Seen,
    /// Why the scores on `train` and `test` make no gap, if they do not.
    no_gap: Option<&'static str>,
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

    /// Takes the gap out of a record of these examples, if they make none.
    pub fn withhold_gap(&self, record: &mut Record) {
        if let Some(reason) = self.no_gap {
            record.gap = None;
            record.warnings.push(reason.to_owned());
        }
    }

    /// Takes out the test examples, as the `train` of data of their own.
    fn take_test(&mut self) -> Result<Self> {
        let train = self.test.take().ok_or_else(|| Error::input("there are no test examples"))?;
        let seen = Seen { train: std::mem::take(&mut self.seen.test), ..self.seen.clone() };
        Ok(Self { seen, warnings: self.warnings.clone(), ..self.alike(train) })
    }

    /// Other examples that were prepared in the same way.
    fn alike(&self, train: Dataset) -> Self {
        Self {
            train,
            test: None,
            preprocessing: self.preprocessing.clone(),
            sampling: self.sampling.clone(),
            seen: self.seen.clone(),
            no_gap: self.no_gap,
            warnings: Vec::new(),
            spec: self.spec.clone(),
            test_fingerprint: OnceLock::new(),
        }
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
/// unless `test_fraction` is given.
pub(crate) fn for_model(
    options: &DataOptions,
    model: &Model,
    seed: u64,
    observer: &dyn Observer,
) -> Result<Data> {
    Loaded::read(options, Some(model), observer)?.prepare(options, Some(model), seed)
}

/// As [`for_model`], with no test example that the model has `seen`.
pub(crate) fn for_run(
    options: &DataOptions,
    (model, seen): (&Model, Option<&Seen>),
    seed: u64,
    observer: &dyn Observer,
) -> Result<Data> {
    let loaded = Loaded::read(options, Some(model), observer)?;
    loaded.prepare_for(Purpose::Measure(seen), options, Some(model), seed)
}
