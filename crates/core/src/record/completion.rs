//! What a record says of a completed or sensed matrix.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Scores;

/// The matrix, its factors and the baseline that they should beat.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Completion {
    /// The distinct users in training; in sensing, the matrix's rows.
    pub users: usize,
    /// The distinct items in training; in sensing, the matrix's columns.
    pub items: usize,
    /// The number of factor columns.
    pub rank: usize,
    /// The probability of dropping a factor column, whether given or chosen.
    pub dropout: f64,
    /// The ridge on the factors, whether given or chosen.
    pub ridge: f64,
    /// The lowest and highest rating, to which predictions are clipped. Absent in sensing.
    pub range: Option<[f64; 2]>,
    /// Each factor column's share of `expected_penalty`, largest first. They sum to 1, and dropout
    /// pulls each towards 1/rank. Empty if every column is zero.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub column_shares: Vec<f64>,
    /// The training scores of the mean and biases alone; in sensing, of the targets' mean.
    pub baseline_train: Scores,
    /// The same baseline on the test data.
    pub baseline_test: Option<Scores>,
    /// Training ratings whose user had rated that item before. All are kept.
    #[serde(default)]
    pub repeated_pairs: usize,
    /// Test ratings by a user who is not in the training data.
    #[serde(default)]
    pub unseen_users: usize,
    /// Test ratings of an item that is not in the training data.
    #[serde(default)]
    pub unseen_items: usize,
}
