//! What `rank` finds.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::record::Status;

/// Which measures order a study's runs as their gaps do: what `rank --json` prints.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranking {
    /// The version of this layout.
    pub format: u32,
    /// The column that the measures should predict.
    pub target: String,
    /// How many runs have a target and passed the filters.
    pub runs: usize,
    /// The settings that vary. Runs that agree in all of them count as repeats.
    pub settings: Vec<String>,
    /// How many bootstrap resamples lie behind each interval.
    pub resamples: usize,
    /// The test set's size, if sign errors discount differences that its noise could explain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_examples: Option<usize>,
    /// The measures, from the greatest `kendall_tau` to the least. Those that over a fifth of the
    /// runs lack come after the others.
    pub ranking: Vec<Ranked>,
    /// The measures that could not be ranked, with the reason.
    #[serde(default)]
    pub skipped: IndexMap<String, String>,
    /// What a reader should know before trusting the numbers.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl Ranked {
    /// Whether it covers too few of `runs` for its scores to be set beside the others'.
    #[doc(hidden)]
    pub fn is_partial(&self, runs: usize) -> bool {
        5 * self.runs < 4 * runs
    }
}

/// One measure's scores. A score that the runs do not define is absent. Intervals are at 95%.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranked {
    /// The measure's id, or its column's name.
    pub measure: String,
    /// For a bound or a formula, what it is worth in the run where it is worth least.
    pub status: Option<Status>,
    /// How many of the runs have this measure.
    pub runs: usize,
    /// Kendall's τ-b with the target over all runs, from −1 to 1.
    pub kendall_tau: f64,
    /// The bootstrap interval of `kendall_tau`.
    pub kendall_tau_interval: Option<[f64; 2]>,
    /// Where its τ less the best measure's lies, from the same resamples. Below 0, it is the worse.
    pub difference_to_best: Option<[f64; 2]>,
    /// The mean of `tau_by_setting`.
    pub granulated_tau: Option<f64>,
    /// The bootstrap interval of `granulated_tau`.
    pub granulated_tau_interval: Option<[f64; 2]>,
    /// For each setting, the mean τ-b over the groups of runs in which it alone varies.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub tau_by_setting: IndexMap<String, f64>,
    /// The least share of the target's order that the measure reveals once up to two settings
    /// are known, from 0 to 1. It is blind to the direction.
    pub cmi: f64,
    /// The bootstrap interval of `cmi`.
    pub cmi_interval: Option<[f64; 2]>,
    /// The greatest share of pairs put in the wrong order, over all changes of one setting.
    pub worst_sign_error: Option<f64>,
    /// The mean of that share over the same changes.
    pub mean_sign_error: Option<f64>,
    /// How many changes of one setting the sign errors cover.
    #[serde(default)]
    pub environments: usize,
}
