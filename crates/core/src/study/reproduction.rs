//! A paper's experiment, run again: its figures, and the verdicts on its claims.

use std::fmt;

use serde::Serialize;

/// All that a reproduction's page shows.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Reproduction {
    pub title: String,
    /// The paper, and the part of it.
    pub source: String,
    pub claims: Vec<Claim>,
    /// How the runs differ from the paper's, and what was assumed where it is silent.
    pub departures: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub figures: Vec<Figure>,
    /// The study file's text.
    #[serde(skip)]
    pub study: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    pub claim: String,
    pub verdict: Verdict,
    pub evidence: String,
    /// When it holds, and when it fails.
    pub rule: String,
    /// The verdict if the widths that do not reach the study's stopping loss count too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_range: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_range_evidence: Option<String>,
}

/// Ordered so that the verdict on several parts is the least of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fails,
    /// Within the noise between seeds.
    Unclear,
    Holds,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fails => "fails",
            Self::Unclear => "unclear",
            Self::Holds => "holds",
        })
    }
}

/// Panels that are read together, row by row.
#[derive(Clone, Debug)]
pub struct Figure {
    /// Its file's name, without the ending.
    pub name: &'static str,
    pub title: &'static str,
    pub caption: &'static str,
    pub columns: usize,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Debug)]
pub struct Panel {
    pub title: String,
    pub x: Dimension,
    pub y: Dimension,
    pub traces: Vec<Trace>,
}

/// What one axis shows.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub label: &'static str,
    pub is_log: bool,
}

/// A line through the means over seeds.
#[derive(Clone, Debug)]
pub struct Trace {
    pub name: String,
    /// Traces of one number look alike in every panel. One without is a guide, and no result.
    pub style: Option<usize>,
    /// At each x: the least value, the mean and the greatest.
    pub points: Vec<(f64, [f64; 3])>,
}
