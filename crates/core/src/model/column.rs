//! A column of the table that a model was trained on.

use serde::{Deserialize, Serialize};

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
