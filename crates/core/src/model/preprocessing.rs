//! How a user's values became a model's inputs, kept so that new data is treated alike.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Sketch;

#[skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// A table's feature columns, in the order of the inputs. Empty for arrays.
    pub columns: Vec<Column>,
    /// The name of a table's label column.
    pub label: Option<String>,
    /// Its index among the table's columns, for new tables that have no header.
    pub label_position: Option<usize>,
    /// The name of the column that had the examples' groups.
    pub group: Option<String>,
    /// The names of several targets, or of one-hot columns, in the outputs' order.
    pub targets: Vec<String>,
    /// How many of the table's columns were left out, if any were.
    pub ignored: Option<usize>,
    /// Each input's mean over the training examples, before normalization, to stand in for
    /// missing values. Empty for arrays that had none.
    pub means: Vec<f32>,
    pub normalization: Normalization,
    /// The usual size of the training inputs that are not 0, as a power of 2, where neither a divisor nor a table's columns show it.
    pub magnitude: Option<i32>,
    /// For each of a table's inputs, the usual size of the values that are not 0, as a power of 2 in
    /// quarters. It is coarse, so that it is no cell of the data.
    pub sizes: Vec<Option<i32>>,
    /// A training example's shape, and whether its channels were moved from last to first for that.
    pub layout: Option<(Vec<usize>, bool)>,
    /// A fixed transform of each example, after the normalization.
    pub features: Option<Features>,
    /// The classes in the user's spelling, by output index. Empty in regression, and for an
    /// imported model, whose labels are output indices.
    pub classes: Vec<String>,
    /// Whether an imported model's outputs for one example had several axes before they were flattened.
    #[serde(skip)]
    pub has_output_axes: bool,
    /// The fingerprint of the examples that the model was trained on.
    pub trained_on: Option<String>,
    /// Whether the initial weights are known to come from an earlier training. Their own file says
    /// so, and not the model's.
    #[serde(skip)]
    pub init_was_trained: bool,
    /// Whether training started from weights that gengap did not draw.
    #[serde(skip)]
    pub init_is_foreign: bool,
    /// One for each training that the weights have been through, so that a copy or an export of the
    /// model still knows its examples. Coarse examples, which repeat by chance, get none.
    pub sketches: Vec<Sketch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Normalization {
    #[default]
    None,
    /// `x / by`, a constant that does not depend on the sample.
    Divide { by: f32 },
    /// `(x − mean) / deviation` for each input value, estimated on the training examples.
    Standard { mean: Vec<f32>, deviation: Vec<f32> },
}

/// Stored models depend on each of these staying as it is. A better transform gets a new name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Features {
    /// Histograms of edge directions, of images with these channels, height and width.
    Edges { image: [usize; 3] },
    /// What a frozen network makes of each example, scaled to a mean square of 1.
    Backbone(Backbone),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backbone {
    /// A Hugging Face name, a folder, or what Python calls a module in its memory.
    pub name: String,
    pub sha256: String,
    /// The columns that it reads, if it reads texts.
    pub text: Vec<String>,
    pub image_size: Option<usize>,
}

impl Preprocessing {
    /// Whether somebody else trained the model, so that nothing is known of its examples.
    pub fn is_imported(&self) -> bool {
        self.trained_on.is_none()
    }

    /// Without what is kept only to check later examples by, which a stored model may lack.
    pub fn applied(&self) -> Self {
        Self {
            magnitude: None,
            sizes: Vec::new(),
            layout: None,
            sketches: Vec::new(),
            ..self.clone()
        }
    }

    pub fn backbone(&self) -> Option<&Backbone> {
        if let Some(Features::Backbone(backbone)) = &self.features { Some(backbone) } else { None }
    }
}

/// A column of the table that a model was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// A text column becomes one input for each of these. Empty for a column of numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// Subtracted in 64 bits before anything else, where 32 would lose the column's variation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<f64>,
}
