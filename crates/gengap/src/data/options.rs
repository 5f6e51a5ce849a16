//! The options that say which examples to use, and how.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lent::Lent;
use super::{Examples, ReadOptions};
use crate::{Error, Result};

/// Which examples to use, and how to prepare them.
#[derive(clap::Args, Clone, Debug, Default, Serialize, Deserialize)]
#[command(next_help_heading = "Data", about = None, long_about = None)]
#[serde(default)]
#[non_exhaustive]
pub struct DataOptions {
    /// digits, mnist, fashion-mnist, cifar-10, or the path of a table, an .npz file, or a folder of
    /// idx or CIFAR files
    #[arg(long, value_name = "SRC")]
    pub data: Option<Source>,
    /// Test data [default: the source's own test split, else --test-fraction of it]
    #[arg(long, value_name = "SRC")]
    pub test: Option<Source>,
    /// The share of the examples to hold out where there is no test data [default: 0.2 in
    /// training, else 0]
    #[arg(long, value_name = "F", allow_negative_numbers = true)]
    pub test_fraction: Option<f64>,
    /// A table's label column, by name or position [default: label, target, class, y, or the last,
    /// unless another is as likely]
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Columns of a table to leave out, by name or position
    #[arg(long, value_name = "COLUMN,COLUMN", value_delimiter = ',')]
    #[serde(with = "comma_separated")]
    pub ignore: Vec<String>,
    /// Columns that look like ids or row numbers and are features, by name or position; * is all
    #[arg(long, value_name = "COLUMN,COLUMN", value_delimiter = ',')]
    #[serde(with = "comma_separated")]
    pub keep: Vec<String>,
    /// How to read a table.
    #[command(flatten)]
    #[serde(flatten)]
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
    #[serde(with = "comma_separated")]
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
    #[arg(long, value_name = "F", default_value_t, allow_negative_numbers = true)]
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

/// Where examples come from. Make one from a name, a path or [`Examples`] with `into()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Source(pub(super) Place);

#[derive(Clone, Debug)]
pub(super) enum Place {
    /// The name of a set, or else a path.
    Typed(PathBuf),
    Memory(Arc<Examples>),
    Lent(Arc<Lent>),
}

/// What a record calls examples that were in memory.
pub(super) const IN_MEMORY: &str = "(arrays in memory)";

impl From<PathBuf> for Source {
    fn from(typed: PathBuf) -> Self {
        Self(Place::Typed(typed))
    }
}

impl From<&Path> for Source {
    fn from(typed: &Path) -> Self {
        typed.to_owned().into()
    }
}

impl From<String> for Source {
    fn from(typed: String) -> Self {
        PathBuf::from(typed).into()
    }
}

impl From<&str> for Source {
    fn from(typed: &str) -> Self {
        PathBuf::from(typed).into()
    }
}

impl From<Examples> for Source {
    fn from(examples: Examples) -> Self {
        Self(Place::Memory(Arc::new(examples)))
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Typed(typed) => typed.display().fmt(f),
            Place::Memory(_) => f.write_str(IN_MEMORY),
            Place::Lent(lent) => f.write_str(&lent.name),
        }
    }
}

impl DataOptions {
    /// The data options in a record's `spec`. With the record's seed, they give the run's own
    /// examples again.
    pub(crate) fn from_spec(spec: &Map<String, Value>) -> Result<Self> {
        Self::deserialize(spec).map_err(|error| {
            Error::input(format!("the record's data options cannot be read: {error}"))
        })
    }

    /// These options, with those of a record's `spec` for each that was not given.
    pub(crate) fn or_recorded(&self, spec: &Map<String, Value>) -> Result<Self> {
        let mut merged = spec.clone();
        merged.extend(self.spec());
        let recorded = Self::from_spec(&merged)?;
        let (data, test) =
            (self.data.clone().or(recorded.data), self.test.clone().or(recorded.test));
        Ok(Self { data, test, ..recorded })
    }

    /// The options that differ from their defaults.
    pub(crate) fn spec(&self) -> Map<String, Value> {
        let settings = |options: &Self| match serde_json::to_value(options) {
            Ok(Value::Object(settings)) => settings,
            _ => Map::new(),
        };
        let (mut spec, defaults) = (settings(self), settings(&Self::default()));
        spec.retain(|name, value| defaults.get(name) != Some(value));
        spec
    }

    /// Refuses values that no data could suit, and gives the source.
    pub(crate) fn check(&self) -> Result<&Source> {
        let refuse = |cause: String| Err(Error::input(cause));
        if let Some(share) = self.test_fraction.filter(|share| !(0.0..1.0).contains(share)) {
            return refuse(format!("--test-fraction must be at least 0 and below 1, not {share}"));
        }
        if !(0.0..=1.0).contains(&self.random_labels) {
            let share = self.random_labels;
            return refuse(format!("--random-labels must be from 0 to 1, not {share}"));
        }
        if self.limit == Some(0) {
            return refuse("--limit must be at least 1".to_owned());
        }
        if self.task == Some(Task::Regression) && !self.classes.is_empty() {
            return refuse("--classes needs classes, and --task regression has none".to_owned());
        }
        self.data.as_ref().ok_or_else(|| Error::input("--data is needed; try --data digits"))
    }
}

/// Lists are recorded as they are typed, so that each is one cell of a table of results.
mod comma_separated {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(items: &[String], into: S) -> Result<S::Ok, S::Error> {
        into.serialize_str(&items.join(","))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
        Ok(String::deserialize(from)?.split_terminator(',').map(str::to_owned).collect())
    }
}
