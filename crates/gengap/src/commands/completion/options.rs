//! The options of completion and sensing, and the settings that they resolve to.

use gengap_completion::{DEFAULT_RANK, Measurements, RatingSettings, Ratings, Repeats, Settings};
use gengap_core::bail;
use gengap_core::checks::require_share;
use gengap_core::options::parsed;
use gengap_core::record::{Warning, WarningKind};
use gengap_data::{Missing, TableOptions};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use smart_default::SmartDefault;

use super::Input;
use crate::commands::options::ends;
use crate::{Dropout, Result};

/// How the factors are fitted.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[serde(rename_all = "kebab-case")]
pub enum Solver {
    /// Alternating least squares on dropout's exact expectation
    #[default]
    Als,
    /// The dropout paper's gradient descent, with a fresh mask for each step
    Sgd,
}

/// The options that completion and sensing share.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(next_help_heading = "Factors", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct FactorOptions {
    /// The number of factor columns [default: 30; fewer if the matrix is smaller, or if the search
    /// for both dropout and ridge finds a clearly lower rank]
    #[arg(long, value_name = "K")]
    pub rank: Option<usize>,
    /// The probability of dropping a factor column, or auto to choose it on a validation slice
    #[arg(long, value_name = "P", default_value = "auto")]
    #[serde(deserialize_with = "parsed")]
    #[default(Dropout::Auto)]
    pub dropout: Dropout,
    /// The weight of the factors' squares against the sum of squared errors [default: chosen on a
    /// validation slice]
    #[arg(long, value_name = "R")]
    pub ridge: Option<f64>,
    /// How the factors are fitted
    #[arg(long, value_enum, default_value_t)]
    pub solver: Solver,
    /// Passes over the data [default: 12 for als, and more with a small ridge; 60 for sgd, and
    /// more on little data]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// The rate of sgd, for a batch's mean loss [default: suited to the data]
    #[arg(long)]
    pub lr: Option<f64>,
    /// Observations in a step of sgd [default: suited to the data, and at most 2000]
    #[arg(long, value_name = "N")]
    pub batch_size: Option<usize>,
    /// Decides the splits, the initial factors, the order and the masks
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Take observations that repeat as independent draws: keep copies, and score test observations
    /// that training has too
    #[arg(long)]
    pub allow_repeats: bool,
}

/// Which ratings to complete, and how.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct CompleteOptions {
    /// A table of user, item and rating, or ml-100k, ml-1m, ml-10m or ml-latest-small
    #[default("".into())]
    pub ratings: Input<Ratings>,
    /// Ratings to score the model on; they play no part in fitting it
    #[arg(long, value_name = "FILE", help_heading = "Ratings")]
    pub test: Option<Input<Ratings>>,
    /// In place of --test, hold out this share of the ratings at random
    #[arg(long, value_name = "F", help_heading = "Ratings")]
    pub test_fraction: Option<f64>,
    /// The three columns, by name or by position from 1 [default: found by name, else by order]
    #[arg(long, value_name = "USER,ITEM,RATING", value_delimiter = ',', help_heading = "Ratings")]
    pub columns: Vec<String>,
    /// Keep ids apart that differ only in letter case, in spacing, or as 7.0 does from 7
    #[arg(long, help_heading = "Ratings")]
    pub exact_ids: bool,
    /// How the tables are laid out.
    #[command(flatten)]
    #[serde(rename = "+table")]
    pub table: TableOptions,
    /// Skip and count the rows that lack an id or a rating
    #[arg(long, value_enum, hide_possible_values = true, value_name = "drop-rows")]
    #[arg(help_heading = "Ratings")]
    pub missing: Option<Missing>,
    /// The scale's ends, known before the ratings were seen [default: read from the ratings]
    #[arg(long, value_name = "LOW,HIGH", value_parser = ends, allow_hyphen_values = true)]
    #[arg(help_heading = "Ratings")]
    pub range: Option<[f64; 2]>,
    /// The factors and their solver.
    #[command(flatten)]
    #[serde(rename = "+factors")]
    pub factors: FactorOptions,
    /// Leave out the mean and the users' and items' biases
    #[arg(long, help_heading = "Biases and priors")]
    pub no_bias: bool,
    /// The weight of the biases' squares [default: 8, and less with a small ridge]
    #[arg(long, value_name = "R")]
    #[arg(help_heading = "Biases and priors")]
    pub bias_ridge: Option<f64>,
    /// Pull the factors towards zero, and not towards what the choice of rated items suggests
    #[arg(long, help_heading = "Biases and priors")]
    pub no_implicit: bool,
    /// The ridge of the regression that gives the implicit priors [default: 1]
    #[arg(long, value_name = "C")]
    #[arg(help_heading = "Biases and priors")]
    pub implicit_ridge: Option<f64>,
    /// The chance that a bound may fail
    #[arg(long, value_name = "D", default_value_t = Self::default().delta)]
    #[arg(help_heading = "Bounds")]
    #[default(RatingSettings::default().delta)]
    pub delta: f64,
}

/// Which measurements to recover a matrix from, and how.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct SenseOptions {
    /// An npz file with a (n × rows × columns) and y, and perhaps a_test and y_test
    #[default("".into())]
    pub measurements: Input<Measurements>,
    /// Measurements to score the matrix on, in place of a_test and y_test
    #[arg(long, value_name = "FILE")]
    pub test: Option<Input<Measurements>>,
    /// The factors and their solver.
    #[command(flatten)]
    #[serde(rename = "+factors")]
    pub factors: FactorOptions,
}

impl FactorOptions {
    /// The checked settings for a matrix of this shape.
    pub(super) fn settings(&self, [rows, columns]: [usize; 2]) -> Result<Settings> {
        let Self { rank, dropout, ridge, solver, epochs, lr, batch_size, seed, .. } = *self;
        let settings = Settings {
            rank: rank.unwrap_or(DEFAULT_RANK.min(rows).min(columns).max(1)),
            may_lower_rank: rank.is_none() && ridge.is_none() && dropout == Dropout::Auto,
            dropout: if let Dropout::Rate(rate) = dropout { Some(rate) } else { None },
            ridge,
            solver: match solver {
                Solver::Als => gengap_completion::Solver::Als,
                Solver::Sgd => gengap_completion::Solver::Sgd { lr, batch_size },
            },
            epochs,
            seed,
            ..Settings::default()
        };
        settings.check()?;
        Ok(settings)
    }

    /// A warning for each option that was given to no effect.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let given = [("lr", self.lr.is_some()), ("batch-size", self.batch_size.is_some())];
        let ignored = given.into_iter().filter(|&(_, given)| given && self.solver == Solver::Als);
        ignored.map(|(name, _)| {
            (WarningKind::NoEffect, format!("--{name} is for --solver sgd, and had no effect"))
        })
    }
}

/// `settings` under the long options' names. What the fit will choose is `"auto"`.
pub(super) fn spec_of(settings: &Settings) -> Map<String, Value> {
    let or_auto = |given: Option<Value>| given.unwrap_or_else(|| json!("auto"));
    let mut spec = vec![
        ("rank", or_auto((!settings.may_lower_rank).then(|| settings.rank.into()))),
        ("dropout", or_auto(settings.dropout.map(Value::from))),
        ("ridge", or_auto(settings.ridge.map(Value::from))),
        ("solver", json!("als")),
        ("epochs", or_auto(settings.epochs.map(Value::from))),
    ];
    if let gengap_completion::Solver::Sgd { lr, batch_size } = settings.solver {
        spec.push(("solver", json!("sgd")));
        spec.push(("lr", or_auto(lr.map(Value::from))));
        spec.push(("batch_size", or_auto(batch_size.map(Value::from))));
    }
    spec.push(("seed", settings.seed.into()));
    spec.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// What decides a run beside its settings and its data: how it takes repeats, if that matters.
pub(super) fn identity(mut of: Value, settings: &Settings, is_split: bool) -> Value {
    let is_searched = settings.dropout.is_none() || settings.ridge.is_none();
    match settings.repeats {
        Repeats::Unclear => of["repeats"] = json!("unclear"),
        Repeats::Grouped if is_split || is_searched => of["repeats"] = json!("grouped"),
        _ => {}
    }
    of
}

impl CompleteOptions {
    /// The default options for these ratings: a path, the name of a set, or [`Ratings`].
    pub fn new(ratings: impl Into<Input<Ratings>>) -> Self {
        Self { ratings: ratings.into(), ..Self::default() }
    }

    /// The settings of completion alone, after refusing any value that no ratings could suit.
    pub(crate) fn settings(&self) -> Result<RatingSettings> {
        self.factors.settings([1, 1])?;
        require_share("test-fraction", self.test_fraction)?;
        if self.test.is_some() && self.test_fraction.is_some() {
            bail!("give --test or --test-fraction, not both");
        }
        let implicit_ridge = self.implicit_ridge.or(RatingSettings::default().implicit_ridge);
        let settings = RatingSettings {
            biases: !self.no_bias,
            bias_ridge: self.bias_ridge,
            implicit_ridge,
            range: self.range,
            delta: self.delta,
        };
        settings.check()?;
        Ok(RatingSettings {
            bias_ridge: self.bias_ridge.filter(|_| !self.no_bias),
            implicit_ridge: implicit_ridge.filter(|_| !self.no_implicit),
            ..settings
        })
    }

    /// A warning for each option that was given to no effect.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let pairs = [
            ("bias", self.no_bias && self.bias_ridge.is_some()),
            ("implicit", self.no_implicit && self.implicit_ridge.is_some()),
        ];
        let ignored = pairs.into_iter().filter(|&(_, is_ignored)| is_ignored);
        let own = ignored.map(|(part, _)| {
            (WarningKind::NoEffect, format!("--{part}-ridge had no effect with --no-{part}"))
        });
        self.factors.warnings().chain(own)
    }
}

impl SenseOptions {
    /// The default options for these measurements: a path, or [`Measurements`].
    pub fn new(measurements: impl Into<Input<Measurements>>) -> Self {
        Self { measurements: measurements.into(), ..Self::default() }
    }
}
