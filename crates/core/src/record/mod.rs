//! The versioned JSON document that every computing command gives.

mod completion;
mod entry;
mod finding;
mod layer;
mod warning;

pub use completion::Completion;
pub use entry::{Entry, Measurement, Status};
pub use finding::{Baseline, Finding, FindingKind};
use indexmap::IndexMap;
pub use layer::{LayerRecord, Summary, Update};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use smart_default::SmartDefault;
pub use warning::{Assumption, Demotion, Warning, WarningKind, messages};

/// The version of the record's layout.
pub const FORMAT: u32 = 2;
/// The version of the layout of all else that `--json` prints.
#[doc(hidden)]
pub const DOCUMENT_FORMAT: u32 = 1;

/// All that is known of one model: what `--json` prints and `record.json` holds.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, SmartDefault)]
#[non_exhaustive]
pub struct Record {
    /// The version of this layout.
    #[default(FORMAT)]
    pub format: u32,
    /// The command that made the record: `train`, `measure`, `certify`, `complete` or `sense`.
    #[serde(default)]
    pub command: String,
    /// A hash of the settings and the data's content, for a run.
    pub id: Option<String>,
    /// The settings that decided the result, under the long options' names.
    #[serde(default)]
    pub spec: serde_json::Map<String, serde_json::Value>,
    /// Those of the settings in `spec` whose values the run chose for itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chosen: Vec<String>,
    /// A hash of all the data that a run read, before any split or limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_fingerprint: Option<String>,
    /// The number of classes, in classification.
    pub classes: Option<usize>,
    /// The finished model on its training data, with dropout off.
    pub train: Option<Evaluation>,
    /// The finished model on the test data, with dropout off.
    pub test: Option<Evaluation>,
    /// Test less train.
    pub gap: Option<Scores>,
    /// What a constant prediction scores.
    pub baseline: Option<Baseline>,
    /// With `--control`: the same training on random labels, scored on those labels.
    pub control: Option<Evaluation>,
    /// What is likely to be wrong, the gravest first.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Training, epoch by epoch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Epoch>,
    /// The settings tried on a validation slice, where any were chosen that way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub validation: Vec<Candidate>,
    /// The matrix and its factors, in completion and sensing.
    pub completion: Option<Completion>,
    /// Each weight matrix, from input to output.
    #[serde(default)]
    pub layers: Vec<LayerRecord>,
    /// The catalog's measures and bounds by id, in the catalog's order.
    #[serde(default)]
    pub measures: IndexMap<String, Entry>,
    /// The spread of margins over the training examples.
    pub train_margins: Option<Histogram>,
    /// The spread of margins over the test examples, on the same bins.
    pub test_margins: Option<Histogram>,
    /// The SHA-256 of each file of weights in the run's folder.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub files: IndexMap<String, String>,
    /// What a reader should know before trusting the numbers.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The kind of each warning. The first release stored none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warning_kinds: Vec<WarningKind>,
}

impl Record {
    /// An empty record of `command`.
    #[doc(hidden)]
    pub fn new(command: &str) -> Self {
        Self { command: command.to_owned(), ..Self::default() }
    }

    /// Adds those of `warnings` that are new.
    #[doc(hidden)]
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = Warning>) {
        for (kind, message) in warnings {
            if !self.warnings.contains(&message) {
                self.warning_kinds.push(kind);
                self.warnings.push(message);
            }
        }
    }

    /// Puts the settings that won on the validation slice into the `spec`.
    #[doc(hidden)]
    pub fn adopt_choice(&mut self) {
        for (name, &value) in
            self.validation.iter().filter(|it| it.chosen).flat_map(|it| &it.settings)
        {
            self.spec.insert(name.clone(), value.into());
            self.chosen.push(name.clone());
        }
    }

    /// A stored record with the fields that later releases added.
    #[doc(hidden)]
    pub fn migrated(mut self) -> Self {
        self.measures.values_mut().for_each(Entry::migrate);
        self
    }

    /// The value of the measure `id`, unless it is absent, skipped or too large for an `f64`.
    pub fn value(&self, id: &str) -> Option<f64> {
        self.measures.get(id)?.measurement()?.value
    }
}

/// How well a model does: `error` in classification, `rmse` and `mae` otherwise.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    /// The mean loss.
    pub loss: f64,
    /// The share of examples whose margin is not positive.
    pub error: Option<f64>,
    /// The root of the mean squared error.
    pub rmse: Option<f64>,
    /// The mean absolute error.
    pub mae: Option<f64>,
    /// With a label for each token: e to the loss.
    pub perplexity: Option<f64>,
    /// Of a gap in error: where it lies at 95%, given that the test examples are a sample.
    pub interval: Option<[f64; 2]>,
}

#[doc(hidden)]
impl Scores {
    pub fn classification(loss: f64, error: f64) -> Self {
        Self { loss, error: Some(error), ..Self::default() }
    }

    pub fn regression(loss: f64, rmse: f64, mae: f64) -> Self {
        Self { loss, rmse: Some(rmse), mae: Some(mae), ..Self::default() }
    }

    /// `self − train`, score by score.
    pub fn less(&self, train: &Self) -> Self {
        let less = |test: Option<f64>, train: Option<f64>| Some(test? - train?);
        Self {
            loss: self.loss - train.loss,
            error: less(self.error, train.error),
            rmse: less(self.rmse, train.rmse),
            mae: less(self.mae, train.mae),
            perplexity: less(self.perplexity, train.perplexity),
            interval: None,
        }
    }
}

/// Scores on one set of examples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// How many examples there are.
    pub examples: usize,
    /// With a label for each token: how many were scored. The scores are means over those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<usize>,
    /// The scores on them.
    #[serde(flatten)]
    pub scores: Scores,
}

impl Evaluation {
    #[doc(hidden)]
    pub fn new(examples: usize, scores: Scores) -> Self {
        Self { examples, tokens: None, scores }
    }
}

/// One pass over the training data.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch {
    /// Counted from 1.
    pub epoch: usize,
    /// The example-weighted mean of the objective over the epoch's batches.
    pub loss: f64,
    /// The time spent training in this epoch.
    pub seconds: f64,
    /// The share of examples misclassified as they were met, under dropout if there is any.
    pub error: Option<f64>,
    /// The error after the epoch, on the test data or on a fixed sample of it.
    pub test_error: Option<f64>,
    /// The loss on the same examples.
    pub test_loss: Option<f64>,
    /// Completion and sensing: the training RMSE after the epoch.
    pub train_rmse: Option<f64>,
    /// Completion and sensing: the test RMSE after the epoch.
    pub test_rmse: Option<f64>,
}

impl Epoch {
    #[doc(hidden)]
    pub fn new(epoch: usize, loss: f64, seconds: f64) -> Self {
        Self { epoch, loss, seconds, ..Self::default() }
    }
}

/// One setting tried on a validation slice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The values tried, such as `dropout`.
    pub settings: IndexMap<String, f64>,
    /// The scores on the slice.
    #[serde(flatten)]
    pub scores: Scores,
    /// Whether the final model uses these settings.
    pub chosen: bool,
}

impl Candidate {
    #[doc(hidden)]
    pub fn new(settings: &[(&str, f64)], scores: Scores) -> Self {
        let settings = settings.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        Self { settings, scores, chosen: false }
    }
}

/// Counts in equal bins from `low` to `high`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// The left end of the first bin.
    pub low: f64,
    /// The right end of the last bin.
    pub high: f64,
    /// How many values fell in each bin.
    pub counts: Vec<usize>,
}

impl Histogram {
    /// Values beyond the ends are counted in the first or the last bin.
    #[doc(hidden)]
    pub fn of(values: &[f64], low: f64, high: f64, bins: usize) -> Self {
        let mut counts = vec![0; bins];
        for value in values {
            counts[(((value - low) / (high - low) * bins as f64) as usize).min(bins - 1)] += 1;
        }
        Self { low, high, counts }
    }
}
