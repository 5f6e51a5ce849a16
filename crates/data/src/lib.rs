//! Examples for training, measuring and predicting: where they come from, and how they are prepared.

pub mod backbone;
mod bookkeeping;
mod certifying;
mod class_numbers;
mod classes;
mod copies;
mod download;
mod edges;
mod encode;
mod encoded;
mod examples;
mod fit_to_model;
mod group_ids;
mod held_out;
mod hidden_groups;
mod http;
pub mod hub;
mod id_readings;
mod joint_groups;
mod keys;
mod label_shift;
mod labels;
mod leading_spaces;
mod loaded;
mod loss_groups;
mod named;
mod one_hot;
mod options;
mod outcomes;
mod own;
mod passages;
pub mod places;
mod prepare;
mod preprocess;
mod raw;
mod read;
mod reading;
mod repeats;
mod respell;
mod roles;
mod score_names;
mod seen;
mod select;
mod series;
mod shared_ids;
mod sheet;
mod sides;
mod source;
mod spelling;
mod split;
#[cfg(test)]
mod tests;
mod texts;
mod twins;
mod units;
mod windows;

use std::collections::HashSet;
use std::sync::OnceLock;

pub use bookkeeping::{names_owners, shows_dependence};
pub use certifying::{Sharing, Split};
pub use edges::length as edge_features;
pub use examples::Examples;
pub use fit_to_model::{check_classifier, check_regression};
use gengap_core::backend::Network;
use gengap_core::model::Preprocessing;
use gengap_core::record::{FindingKind, Warning, WarningKind};
use gengap_core::{Dataset, Error, Observer, Record, Result, Sampling};
pub use group_ids::may_be_two;
pub use held_out::{HeldOut, fresh_rows};
pub use id_readings::{file_ids, id_readings, number_readings};
pub use loaded::{Loaded, beside_training, for_prediction};
pub use loss_groups::UnnamedIds;
pub use named::{Fetched, fetch, is_named, largest_movielens, ratings_file};
pub use options::{DataOptions, Missing, Normalize, Task};
pub use outcomes::{Outcome, Outcomes, outcomes};
pub use own::{own_examples, own_training, recorded};
pub use passages::words;
pub use raw::{Raw, raw};
pub use read::image_files;
pub use reading::{Header, ReadOptions, Spelling, TableOptions};
pub use repeats::Repeats;
pub use seen::{EXAMPLES, Seen};
use serde_json::{Map, Value, json};
pub use sides::mark_training;
pub use source::{Borrowed, Cells, Layout, Source};
use split::Purpose;
pub use texts::texts;

/// Examples that a network can take.
#[derive(Debug)]
pub struct Data {
    pub train: Dataset,
    pub test: Option<Dataset>,
    /// What made the source's values into inputs and targets. A new model keeps it.
    pub preprocessing: Preprocessing,
    /// What was done to the training examples, for the measures.
    pub sampling: Sampling,
    /// Each example's hash.
    pub seen: Seen,
    /// The source's row of each training and each test example.
    pub rows: [Vec<usize>; 2],
    /// Whether nobody has vouched that the examples are independent.
    is_checked: bool,
    /// Those of `train`, where it is to be compared with examples that are read apart.
    ids: shared_ids::LabelledIds,
    /// Those of `test`, or else of `train`.
    pub last_ids: UnnamedIds,
    /// Whether the test examples are overlapping windows.
    tests_windows: bool,
    /// Why the scores on `train` and `test` make no gap, if they do not.
    no_gap: Option<NoGap>,
    /// Whether the labels were taken as the indices of an imported model's classes.
    pub has_indices: bool,
    /// Of all the examples that were read, in any order, before any split or limit.
    pub source_fingerprint: String,
    pub warnings: Vec<Warning>,
    /// The data options for the record, from which they can be made again.
    /// It holds paths, so a run's id comes from [`Self::identity`] instead.
    pub spec: Map<String, Value>,
    test_fingerprint: OnceLock<Option<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
enum NoGap {
    #[display(
        "the examples of --data are not the ones that this model was trained on, so there is \
         no gap; new examples go under --test"
    )]
    Foreign,
    #[display("{}", split::TESTS_TRAINING)]
    TestsTraining,
    #[display(
        "the test examples were split off after training, so there is no gap; give others as --test"
    )]
    SplitAfter,
    #[display(
        "the training examples come with random transforms, which raise their error and hide any that are tested on, so there is no gap; give a loader without those"
    )]
    Augmented,
}

impl Data {
    /// All that a training run takes from its data: the content, and no path.
    pub fn identity(&self) -> Value {
        let test = self.test_fingerprint.get_or_init(|| Some(self.test.as_ref()?.fingerprint()));
        let preprocessing = Preprocessing { group: None, ..self.preprocessing.applied() };
        let mut identity = json!({ "test": test, "preprocessing": preprocessing });
        if self.sampling.grouped {
            let groups = self.seen.groups.iter().flatten().flat_map(|it| it.to_le_bytes());
            identity["groups"] = xxhash_rust::xxh3::xxh3_64(&Vec::from_iter(groups)).into();
        }
        identity
    }

    /// Takes the gap out of a record of these examples, if they make none.
    pub fn withhold_gap(&self, record: &mut Record) {
        record.gap.take_if(|_| self.no_gap.is_some());
        let is_foreign = self.no_gap == Some(NoGap::Foreign);
        record.findings.retain(|it| match it.kind {
            FindingKind::Overfitting => self.no_gap.is_none(),
            FindingKind::Underfitting | FindingKind::Memorization | FindingKind::Mislabelled => {
                !is_foreign
            }
            _ => true,
        });
        let kind = if is_foreign { WarningKind::OtherData } else { WarningKind::Skipped };
        record.warn(self.no_gap.map(|reason| (kind, reason.to_string())));
    }

    /// Why the test examples cannot give a guarantee, if that is seen.
    pub fn why_no_holdout(&self) -> Option<String> {
        let is_grouped =
            |test| self.is_checked && !self.sampling.grouped && twins::have_twins(test, None);
        match &self.test {
            None => Some("needs examples that the model never saw; give --test".to_owned()),
            Some(_) if self.tests_windows => {
                Some(format!("{}; {}", windows::OVERLAPPING, options::IF_NATURAL))
            }
            Some(test) if is_grouped(test) => {
                Some(format!("{}; {}", split::GROUPED, options::IF_NATURAL))
            }
            Some(_) => self.no_gap.map(|reason| reason.to_string()),
        }
    }

    /// The test examples, if they may be near copies of some that an `earlier` run was trained on.
    /// They cannot be if that run tested on them too.
    pub fn may_repeat(&self, earlier: Option<&Seen>) -> Option<&Dataset> {
        let tested: HashSet<u64> =
            earlier.iter().flat_map(|it| keys::inputs_of(&it.test)).collect();
        let is_open = self.is_checked && self.no_gap != Some(NoGap::TestsTraining);
        let is_new = || !keys::inputs_of(&self.seen.test).iter().all(|it| tested.contains(it));
        self.test.as_ref().filter(|_| is_open && is_new())
    }

    /// The training examples with all their labels drawn anew.
    pub fn with_random_labels(&self, seed: u64) -> Result<Self> {
        let options = DataOptions { random_labels: 1.0, ..DataOptions::default() };
        let mut data = self.alike(select::perturb(self.train.clone(), &options, seed)?);
        data.sampling.random_labels = 1.0;
        Ok(data)
    }

    /// The bytes that the examples take.
    pub fn bytes(&self) -> usize {
        self.test.iter().chain([&self.train]).map(|part| part.inputs().bytes()).sum()
    }

    /// Takes out the test examples, as the `train` of data of their own.
    fn take_test(&mut self) -> Result<Self> {
        let train = self.test.take().ok_or_else(|| Error::input("there are no test examples"))?;
        let groups = [std::mem::take(&mut self.seen.groups[1]), Vec::new()];
        let seen = Seen { train: std::mem::take(&mut self.seen.test), groups, ..self.seen.clone() };
        let rows = [std::mem::take(&mut self.rows[1]), Vec::new()];
        let last_ids = std::mem::take(&mut self.last_ids);
        Ok(Self { seen, rows, last_ids, warnings: self.warnings.clone(), ..self.alike(train) })
    }

    /// Other examples that were prepared in the same way.
    fn alike(&self, train: Dataset) -> Self {
        Self {
            train,
            test: None,
            preprocessing: self.preprocessing.clone(),
            sampling: self.sampling.clone(),
            seen: self.seen.clone(),
            rows: Default::default(),
            is_checked: self.is_checked,
            ids: Default::default(),
            last_ids: Default::default(),
            tests_windows: false,
            no_gap: self.no_gap,
            has_indices: self.has_indices,
            source_fingerprint: self.source_fingerprint.clone(),
            warnings: Vec::new(),
            spec: self.spec.clone(),
            test_fingerprint: OnceLock::new(),
        }
    }
}

/// Whether many of `examples` are near copies of `others`.
pub fn are_near_copies(examples: &Dataset, others: &Dataset) -> bool {
    twins::have_twins(examples, Some(others))
}

/// Reads examples, and prepares them as the model's training examples were. Nothing is held out
/// unless `test_fraction` is given, and no test example is one that the model has `seen`.
pub fn for_model(
    options: &DataOptions,
    (model, seen): (&dyn Network, Option<&Seen>),
    seed: u64,
    observer: &dyn Observer,
) -> Result<Data> {
    let loaded = Loaded::read(options, Some(model), observer)?;
    loaded.prepare_for(Purpose::Measure(seen), options, Some(model), seed)
}
