//! The options that say which examples to use, and how.

use gengap_core::checks::{require, require_share};
use gengap_core::options::{from_spec, to_spec};
use gengap_core::{Error, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ReadOptions, Source};

pub(crate) const IF_NATURAL: &str = "if the examples are independent, give --allow-repeats";

/// Which examples to use, and how to prepare them.
#[derive(clap::Args, Clone, Debug, Default, Serialize, Deserialize)]
#[command(next_help_heading = "Data", about = None, long_about = None)]
#[serde(default)]
#[non_exhaustive]
pub struct DataOptions {
    /// digits, mnist, fashion-mnist, cifar-10, or the path of a table, an .npz file, or a folder of
    /// images for each class or of idx or CIFAR files. A table is CSV, Parquet, xlsx, JSON Lines,
    /// LIBSVM or ARFF
    #[arg(long, value_name = "SRC")]
    pub data: Option<Source>,
    /// Test data [default: the source's own test split, else --test-fraction of it]
    #[arg(long, value_name = "SRC")]
    pub test: Option<Source>,
    /// The share of the examples to hold out where there is no test data [default: 0.2 in
    /// training, else 0]
    #[arg(long, value_name = "F")]
    pub test_fraction: Option<f64>,
    /// A table's label column, by name or position [default: label, target, class, y, or the last,
    /// unless another is as likely]
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Columns of a table to leave out, by name or position
    #[arg(long, value_name = "COLUMN,COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Columns that look like ids or row numbers and are features, by name or position; * is all
    #[arg(long, value_name = "COLUMN,COLUMN", value_delimiter = ',')]
    pub keep: Vec<String>,
    /// The column, or an npz file's array, that names each example's patient, user or document; for
    /// images, `folder` or `name`. A group stays on one side of every split, and bounds count groups
    #[arg(long, value_name = "COLUMN")]
    pub group: Option<String>,
    /// The one or two columns that a Hugging Face model's tokenizer reads [default: the only one
    /// besides the label]
    #[arg(long, value_name = "COLUMN[,COLUMN]", value_delimiter = ',')]
    pub text: Vec<String>,
    /// Scale images to N × N pixels: those of a folder, or for a backbone
    #[arg(long, value_name = "N")]
    pub image_size: Option<usize>,
    /// Whether the test examples are read without their labels.
    #[doc(hidden)]
    #[arg(skip)]
    #[serde(skip)]
    pub test_is_unlabeled: bool,
    /// Whether a run's hashes must do if its training examples are gone, since nothing can name them.
    #[doc(hidden)]
    #[arg(skip)]
    #[serde(skip)]
    pub hashes_suffice: bool,
    /// Whether the training examples were changed at random as they were read.
    #[doc(hidden)]
    #[arg(skip)]
    pub augmented: bool,
    /// How to read a table.
    #[command(flatten)]
    #[serde(rename = "+reading")]
    pub reading: ReadOptions,
    /// What the labels are [default: classes, unless they are numbers with fractions or mostly
    /// distinct; stop where both are plausible]
    #[arg(long, value_enum)]
    pub task: Option<Task>,
    /// How to scale the inputs
    #[arg(long, value_enum, default_value_t)]
    pub normalize: Normalize,
    /// What to do about empty cells, NA, nan, inf and ragged rows [default: stop at the first]
    #[arg(long, value_enum)]
    pub missing: Option<Missing>,
    /// Keep only the examples of these classes
    #[arg(long, value_name = "A,B", value_delimiter = ',', allow_hyphen_values = true)]
    pub classes: Vec<String>,
    /// Repeated examples arose by chance, and each counts [default: copies count once]
    #[arg(long)]
    pub allow_repeats: bool,
    /// Keep only N training examples, drawn at random
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    /// The file is in random order, so --limit keeps its first examples
    #[arg(long)]
    pub shuffled: bool,
    /// Draw this share of the training labels anew, at random
    #[arg(long, value_name = "F", default_value_t)]
    pub random_labels: f64,
    /// Multiply each training input by a random sign, drawn once
    #[arg(long)]
    pub symmetrize: bool,
}

/// What a model predicts.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Task {
    /// One of several classes
    Classification,
    /// Numbers
    Regression,
}

/// How inputs are scaled.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Normalize {
    /// As the model was trained; else divide uint8 pixels by 255, standardize tables, leave other arrays
    #[default]
    Auto,
    /// Leave the values as they are
    None,
    /// Give each column, or each channel of an image, mean 0 and standard deviation 1
    Standard,
    /// Divide by 255, whatever the values' type
    Pixels,
}

/// A way to go on where values are missing.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Missing {
    /// Leave out each row that lacks a value
    DropRows,
    /// Fill in the training examples' mean, and leave out rows that are ragged or lack a label
    Mean,
}

#[doc(hidden)]
impl DataOptions {
    pub fn of(data: impl Into<Source>) -> Self {
        Self { data: Some(data.into()), ..Self::default() }
    }

    /// These options, with those of a record's `spec` for each that was not given.
    pub fn or_recorded(&self, spec: &Map<String, Value>) -> Result<Self> {
        let mut merged = spec.clone();
        merged.extend(self.spec());
        let recorded = from_spec::<Self>(&merged)?;
        let (data, test) =
            (self.data.clone().or(recorded.data), self.test.clone().or(recorded.test));
        Ok(Self { data, test, ..recorded })
    }

    /// Takes from `other` the options that say which examples are drawn and what chance does to them.
    pub fn draw_as(&mut self, other: &Self) {
        let Self { test_fraction, limit, shuffled, random_labels, symmetrize, .. } = *other;
        *self = Self { test_fraction, limit, shuffled, random_labels, symmetrize, ..self.clone() };
    }

    /// The options that differ from their defaults.
    pub fn spec(&self) -> Map<String, Value> {
        let (mut spec, defaults) = (to_spec(self), to_spec(Self::default()));
        spec.retain(|name, value| defaults.get(name) != Some(value));
        spec
    }

    /// The first option that was given and does not apply, as it is typed. `applies` takes its key.
    pub fn idle(&self, applies: impl Fn(&str) -> bool) -> Option<String> {
        self.spec().keys().find(|name| !applies(name)).map(|name| name.replace('_', "-"))
    }

    /// Refuses values that no data could suit, and gives the source.
    pub fn check(&self) -> Result<&Source> {
        require_share("test-fraction", self.test_fraction)?;
        require("random-labels", Some(self.random_labels), "from 0 to 1", |it| {
            (0.0..=1.0).contains(&it)
        })?;
        require("image-size", self.image_size, "from 1 to 4096", |size| {
            (1..=4096).contains(&size)
        })?;
        require("limit", self.limit, "at least 1", |limit| limit > 0)?;
        if self.task == Some(Task::Regression) && !self.classes.is_empty() {
            bail!("--classes needs classes, and --task regression has none");
        }
        self.data.as_ref().ok_or_else(|| Error::input("--data is needed; try --data digits"))
    }
}
