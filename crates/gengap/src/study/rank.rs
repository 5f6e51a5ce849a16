//! `rank`: which measure predicts the gap.

use std::path::{Path, PathBuf};

use gengap_core::study::{Column, Ranking, Results};
use gengap_core::{bail, nearest};
use gengap_data::TableOptions;
use gengap_formats::table::squeezed;
use gengap_measures::ranking;
use serde::Deserialize;

use crate::study::results::{gather, is_from_test_data, read_table, training_accuracy};
use crate::{Error, Observer, Result};

const MAX_RESAMPLES: usize = 10_000;
/// Above this training error a run is worth a warning.
const UNFIT: f64 = 0.1;

/// The options of [`rank`].
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "Ranking")]
#[non_exhaustive]
#[serde(default)]
pub struct RankOptions {
    /// The column that the measures should predict [default: gap]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// The settings that were varied [default: in folders, all that vary but the seed]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub settings: Vec<String>,
    /// Leave out runs whose train_error, or 1 − training accuracy, is above this, such as 0.01
    #[arg(long, value_name = "E")]
    pub max_train_error: Option<f64>,
    /// Leave out runs whose train_loss is above this
    #[arg(long, value_name = "L")]
    pub max_train_loss: Option<f64>,
    /// The test set's size, so that sign errors discount its noise; 0 weighs all pairs alike
    /// [default: that of the runs in folders, for an error rate]
    #[arg(long, value_name = "N")]
    pub test_examples: Option<usize>,
    /// The effective pairs of runs that a sign error needs; its authors ask for 12 [default: 1]
    #[arg(long, value_name = "N")]
    pub min_pairs: Option<usize>,
    /// Bootstrap resamples; 0 for no intervals [default: 1000, down to 200 for 10,000 runs]
    #[arg(long, value_name = "N")]
    pub resamples: Option<usize>,
    /// The seed of the bootstrap
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// How a table of runs is laid out.
    #[command(flatten)]
    #[serde(rename = "+table")]
    pub table: TableOptions,
}

/// Ranks the measures of a sweep's folder, a folder of runs, or a table with a row for each run.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let table = folder.path().join("results.csv");
/// std::fs::write(&table, "gap,norm,noise\n0.1,3,7\n0.2,5,2\n0.3,8,4\n").unwrap();
/// let best = &gengap::rank(&Default::default(), &table, &gengap::Silent)?.ranking[0];
/// assert_eq!((&*best.measure, best.kendall_tau), ("norm", 1.0));
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn rank(options: &RankOptions, source: &Path, observer: &dyn Observer) -> Result<Ranking> {
    let (options, mut results) = options.read(&[source.to_owned()], observer)?;
    let in_source = |error: Error| error.in_file(source);
    options.select(&mut results).map_err(in_source)?;
    let mut ranking = options.rank(&results, observer).map_err(in_source)?;
    if ranking.ranking.is_empty() && ranking.skipped.is_empty() {
        return Err(in_source(Error::input(
            "there is no numeric column to rank beside the target",
        )));
    }
    if !results.failures.is_empty() {
        let ((run, why), count) = (&results.failures[0], results.failures.len());
        results.warnings.push(format!(
            "runs without a result are left out ({count}); the first is {run}: {why}"
        ));
    }
    ranking.warnings.splice(..0, results.warnings);
    Ok(ranking)
}

impl RankOptions {
    fn target(&self) -> &str {
        self.target.as_deref().unwrap_or("gap")
    }

    /// The runs in folders or in one table, and these options as they apply to them.
    pub(crate) fn read(
        &self,
        sources: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<(Self, Results)> {
        match sources {
            [table] if !table.is_dir() => {
                let results =
                    read_table(table, self.table.dialect()?, self.target(), &self.settings)?;
                Ok((
                    Self {
                        settings: Vec::new(),
                        target: Some(results.scores[0].name.clone()),
                        ..self.clone()
                    },
                    results,
                ))
            }
            _ => Ok((self.clone(), gather(sources, &self.settings, observer)?)),
        }
    }

    /// Checks the options, drops the runs that did not fit, and makes `settings` the factors.
    pub(crate) fn select(&self, results: &mut Results) -> Result<()> {
        if let Some(resamples) = self.resamples.filter(|&resamples| resamples > MAX_RESAMPLES) {
            bail!("--resamples can be at most {MAX_RESAMPLES}, not {resamples}");
        }
        if let Some(limit) = self.max_train_error {
            drop_above(results, &training_errors(results, limit)?, limit)?;
        }
        if let Some(limit) = self.max_train_loss {
            drop_above(results, &column(results, "train_loss")?.clone(), limit)?;
        }
        if !self.settings.is_empty() {
            let mut all =
                [std::mem::take(&mut results.factors), results.other_settings.clone()].concat();
            if let Some(name) =
                self.settings.iter().find(|name| all.iter().all(|s| s.name != **name))
            {
                return Err(unknown("setting", name, all.iter().map(|setting| &setting.name)));
            }
            results.factors = all.extract_if(.., |s| self.settings.contains(&s.name)).collect();
            results.other_settings = all;
        }
        Ok(())
    }

    pub(crate) fn rank(&self, results: &Results, observer: &dyn Observer) -> Result<Ranking> {
        let target = column(results, self.target())?;
        if results.is_mixed {
            bail!(
                "these runs mix classification with regression, and a gap in error cannot be \
                 compared with a gap in RMSE; rank the runs of each task on their own"
            );
        }
        let is_error_rate =
            results.is_classification && matches!(&*target.name, "gap" | "test_error");
        let test_examples = self.test_examples.or(results.test_examples.filter(|_| is_error_rate));
        let options = ranking::Options {
            resamples: self.resamples,
            seed: self.seed,
            test_examples: test_examples.filter(|&examples| examples > 0),
            min_pairs: self.min_pairs.unwrap_or(1),
        };
        let measures = results.measures.iter().filter(|m| m.name != target.name);
        let is_tested = |m: &&Column| m.status.is_none() && is_from_test_data(m, target, results);
        let (tested, measures): (Vec<&Column>, Vec<_>) = measures.partition(is_tested);
        let mut ranking = ranking::rank(target, &results.factors, &measures, &options, observer)?;
        let why = "it comes from the test data, so it predicts nothing";
        ranking.skipped.extend(tested.iter().map(|column| (column.name.clone(), why.to_owned())));
        ranking.warnings = self.caveats(results, target, &ranking);
        Ok(ranking)
    }

    fn caveats(&self, results: &Results, target: &Column, ranking: &Ranking) -> Vec<String> {
        let mut caveats = Vec::new();
        if let Some(first) = target.values.iter().position(|value| value.is_nan()) {
            let (count, first) = (results.runs.len() - ranking.runs, &results.runs[first]);
            caveats.push(format!(
                "runs without {:?} are left out ({count}); the first is {first}",
                target.name
            ));
        }
        if ranking.runs < ranking::FEWEST_FOR_INTERVALS {
            caveats.push(format!(
                "{} runs are too few for intervals, and a measure may lead them by chance",
                ranking.runs
            ));
        }
        let is_scored =
            |name: &str| ranking.ranking.iter().any(|it| it.tau_by_setting.contains_key(name));
        let unscored = ranking.settings.iter().map(String::as_str).filter(|name| !is_scored(name));
        let unscored: Vec<&str> = unscored.collect();
        if (1..ranking.settings.len()).contains(&unscored.len()) {
            caveats.push(format!(
                "granulated τ leaves out {}: no runs with unequal targets differ in one of these \
                 alone; --settings chooses the settings",
                unscored.join(", ")
            ));
        }
        let partial: Vec<_> = ranking.ranking.iter().filter(|m| m.runs < ranking.runs).collect();
        if let Some(fewest) = partial.iter().min_by_key(|measure| measure.runs) {
            caveats.push(format!(
                "measures that some runs lack ({}) are scored on the rest, and come last if over a \
                 fifth do; {:?} is in {} of {}",
                partial.len(),
                fewest.measure,
                fewest.runs,
                ranking.runs
            ));
        }
        let errors = results.column("train_error").filter(|_| results.is_classification);
        let unfit = errors.map_or(0, |errors| errors.values.iter().filter(|&&e| e > UNFIT).count());
        if unfit > 0 && self.max_train_error.or(self.max_train_loss).is_none() {
            caveats.push(format!(
                "{unfit} of {} runs have a training error above {UNFIT}, which can make their gap \
                 small; `gengap rank --max-train-error` leaves such runs out",
                results.runs.len()
            ));
        }
        caveats
    }
}

/// The column `train_error`, or else the shares that the training accuracies leave.
fn training_errors(results: &Results, limit: f64) -> Result<Column> {
    let (accuracy, whole) = match (column(results, "train_error"), training_accuracy(results)) {
        (Err(_), Some(found)) => found,
        (errors, _) => return errors.cloned(),
    };
    if limit >= 1.0 {
        bail!("--max-train-error is a share here, such as 0.01 for an accuracy of 99%");
    }
    // Or 1 − 0.99 would exceed 0.01.
    let values =
        accuracy.values.iter().map(|it| ((1.0 - it / whole) * 1e6).round() / 1e6).collect();
    Ok(Column { name: format!("share of errors (by {:?})", accuracy.name), values, status: None })
}

fn drop_above(
    results: &mut Results,
    Column { name, values, .. }: &Column,
    limit: f64,
) -> Result<()> {
    let keep = Vec::from_iter(values.iter().map(|&value| value <= limit));
    let (all, kept) = (keep.len(), keep.iter().filter(|&&kept| kept).count());
    if kept == 0 {
        bail!("no run has a {name} of at most {limit}");
    }
    if kept < all {
        results.retain(&keep);
        results.warnings.push(format!(
            "only the {kept} of {all} runs with a {name} of at most {limit} are kept"
        ));
    }
    Ok(())
}

fn column<'a>(results: &'a Results, name: &str) -> Result<&'a Column> {
    let loosely = || results.columns().find(|column| squeezed(&column.name) == squeezed(name));
    let found = results.column(name).or_else(loosely);
    found.ok_or_else(|| unknown("column", name, results.columns().map(|column| &column.name)))
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let hint =
        nearest(name, known.map(String::as_str)).map(|near| format!("; did you mean {near:?}?"));
    Error::input(format!("there is no {kind} {name:?}{}", hint.unwrap_or_default()))
}
