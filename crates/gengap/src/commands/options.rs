//! Options that several commands have.

use std::str::FromStr;

use gengap_core::options::to_spec;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use smart_default::SmartDefault;

use crate::{Error, Result};

/// Which measures to compute, and with what settings.
#[derive(clap::Args, Clone, Debug, PartialEq, Deserialize, SmartDefault)]
#[command(next_help_heading = "Measures", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct MeasureOptions {
    /// The margin that bounds divide by [default: the 5th percentile of the training margins]
    #[arg(long, value_name = "G")]
    pub margin: Option<f64>,
    /// The chance that a bound may fail
    #[arg(long, value_name = "D", default_value_t = Self::default().delta)]
    #[default(gengap_measures::Options::default().delta)]
    pub delta: f64,
    /// Compute only these measures; `gengap explain` lists the ids
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    pub only: Vec<String>,
    /// Add the costly measures: sharpness, the Hessian and Rademacher estimates
    #[arg(long)]
    pub all: bool,
    /// The relative error at which a sampled or iterative measure stops [default: each has a budget]
    #[arg(long, value_name = "R")]
    pub tolerance: Option<f64>,
    /// How many eigenvalues hessian_eigenvalues finds [default: 5]
    #[arg(long, value_name = "K")]
    pub eigenvalues: Option<usize>,
    /// In regression, the ends of the targets' scale, known before the data was seen
    #[arg(long, value_name = "LOW,HIGH", value_parser = ends, allow_hyphen_values = true)]
    pub range: Option<[f64; 2]>,
    /// Vouch that --init was fixed before the examples were seen, so that bounds may rely on it
    #[arg(long)]
    pub trust_init: bool,
}

pub(crate) fn ends(text: &str) -> Result<[f64; 2]> {
    let number = |text: &str| text.trim().parse().ok();
    let ends = text.split_once(',').and_then(|(low, high)| Some([number(low)?, number(high)?]));
    ends.ok_or_else(|| Error::input("write two numbers, such as 0,1"))
}

/// The range in a record's settings.
pub(crate) fn recorded_range(spec: &Map<String, Value>) -> Option<[f64; 2]> {
    ends(spec.get("range")?.as_str()?).ok()
}

impl MeasureOptions {
    /// The catalog's settings, checked. `dropout` is the rate that the network was trained with.
    /// The caller fills in `sampling`.
    pub(crate) fn checked(
        &self,
        dropout: Option<f64>,
        seed: u64,
    ) -> Result<gengap_measures::Options> {
        let Self { margin, delta, all, range, trust_init, tolerance, eigenvalues, .. } = *self;
        let ids = self.only.iter().map(|id| id.trim().to_owned());
        let options = gengap_measures::Options {
            margin,
            delta,
            only: ids.filter(|id| !id.is_empty()).collect(),
            all,
            dropout,
            range,
            seed,
            trust_init,
            tolerance,
            eigenvalues,
            ..Default::default()
        };
        gengap_measures::check(&options).map(|()| options)
    }

    /// The minutes that `measure` has without `--budget`.
    pub(crate) fn usual_budget(&self) -> Option<f64> {
        (self.all && self.only.is_empty()).then_some(10.0)
    }

    /// The settings for a record's `spec`. Those that were not given are left out, but for `delta`.
    pub(crate) fn spec(&self) -> Map<String, Value> {
        to_spec(json!({
            "margin": self.margin,
            "delta": self.delta,
            "only": self.only,
            "tolerance": self.tolerance,
            "eigenvalues": self.eigenvalues,
            "all": self.all.then_some(true),
            "trust_init": self.trust_init.then_some(true),
            "range": self.range.map(|[low, high]| format!("{low},{high}")),
        }))
    }
}

/// How much dropout to train with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Dropout {
    /// The probability of dropping a unit.
    Rate(f64),
    /// The rate that does best on a validation slice of the training data.
    Auto,
}

impl FromStr for Dropout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(rate) => Ok(Self::Rate(rate)),
            Err(_) if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            Err(_) => Err(Error::input("write a probability, such as 0.5, or auto")),
        }
    }
}
