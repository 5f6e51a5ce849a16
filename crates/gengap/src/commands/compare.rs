//! Which of several predictors is better, from their losses on the same examples.

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::checks::require_terms;
use gengap_core::comparison::{Compared, Comparison, Difference};
use gengap_core::record::{DOCUMENT_FORMAT, Warning, messages};
use gengap_core::{Sampling, bail, refuse};
use gengap_data::{DataOptions, Outcome, Source, fresh_rows, outcomes, places};
use gengap_formats::files::{write_json, write_whole};
use gengap_measures::certificate::{Scale, Units};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use smart_default::SmartDefault;

use super::certify::class_key;
use super::holdout::claims::about_examples;
use super::holdout::{HoldoutOptions, Opened, losses_of, scale};
use crate::run::{COMPARISON, Folder, RECORD, REPORT, read_record, run_id};
use crate::{MeasureOptions, ModelOptions, Observer, Result};

/// Each pair gets an interval, so more predictors than this need a baseline.
const MOST_PAIRED: usize = 50;
const CLIPPED: &str = "clipped squared error";

/// How to compare predictors.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(next_help_heading = "Comparison", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct CompareOptions {
    /// Compare each predictor with this one alone, which makes the intervals narrower
    #[arg(long, value_name = "COLUMN")]
    pub baseline: Option<String>,
    /// The ends of the losses' scale [default: 0,1]; or in regression, of the targets' scale
    #[arg(long, value_name = "LOW,HIGH", value_parser = super::options::ends, allow_hyphen_values = true)]
    pub range: Option<[f64; 2]>,
    /// The chance that any of the intervals misses
    #[arg(long, value_name = "D", default_value_t = Self::default().delta)]
    #[default(MeasureOptions::default().delta)]
    pub delta: f64,
    /// `mlp` says that bare weight files are chains of dense layers with ReLU between them
    #[arg(long)]
    pub arch: Option<String>,
    /// Also write comparison.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace gengap's own files in an --out that already holds something
    #[arg(long, requires = "out")]
    pub overwrite: bool,
    /// How to read the table. For models, `data` names examples that none of them saw.
    #[command(flatten)]
    #[serde(rename = "+data")]
    pub data: DataOptions,
    /// The inputs and the label of each of the table's rows, to find copies among them.
    #[doc(hidden)]
    #[arg(skip)]
    #[serde(skip)]
    pub inputs: Option<Source>,
}

/// Losses on the same examples.
struct Losses {
    names: Vec<String>,
    each: Vec<Vec<f64>>,
    groups: Vec<u64>,
    scale: Scale,
    quantity: &'static str,
    warnings: Vec<Warning>,
}

/// Compares the predictors in a table with a row for each example and a column for each of them:
/// predictions if there is a `label`, and else losses.
pub fn compare(
    table: impl Into<Source>,
    options: &CompareOptions,
    observer: &dyn Observer,
) -> Result<Comparison> {
    require_terms(options.delta, options.range)?;
    let table = table.into();
    if options.data.data.is_some() {
        bail!("--data is for two or more models; a table has their results already");
    }
    let found = outcomes(&table, &[], options.range, &options.data, observer)?;
    let quantity = match found.kind {
        Outcome::Class(_) => "error",
        Outcome::Value(_) => CLIPPED,
        Outcome::Loss(_) => "loss",
    };
    let (names, scale, warnings) = (found.names, scale(found.kind), found.warnings);
    let mut losses =
        Losses { names, each: found.losses, groups: found.groups, scale, quantity, warnings };
    if let Some(inputs) = &options.inputs {
        let mut reading = DataOptions::default();
        (reading.test, reading.allow_repeats, reading.task) = (
            Some(inputs.clone()),
            options.data.allow_repeats,
            options.data.task.or(found.kind.task()),
        );
        let held = fresh_rows(&reading, None, observer)?;
        losses
            .each
            .iter_mut()
            .for_each(|all| *all = held.rows.iter().map(|&row| all[row]).collect());
        (losses.groups, losses.warnings) = (held.groups, [losses.warnings, held.warnings].concat());
    }
    let found = intervals(losses, options, 1, observer)
        .map_err(|error| error.in_file(table.to_string()))?;
    store(found, options)
}

/// Compares networks in run folders or model files, each under its name, on the options' `data`.
pub fn compare_models(
    models: &[(String, PathBuf)],
    options: &CompareOptions,
    observer: &dyn Observer,
) -> Result<Comparison> {
    require_terms(options.delta, options.range)?;
    let Some(holdout) = options.data.data.clone() else {
        bail!("models are compared on examples that none of them saw; give --data")
    };
    let mut terms = HoldoutOptions {
        arch: options.arch.clone(),
        data: options.data.clone(),
        ..HoldoutOptions::new(holdout)
    };
    (terms.data.data, terms.data.hashes_suffice) = (None, true);
    let names = Vec::from_iter(models.iter().map(|it| places::hide(it.0.as_ref())));
    let mut losses = Losses {
        names,
        each: Vec::new(),
        groups: Vec::new(),
        scale: Scale::ZeroOrOne,
        quantity: "error",
        warnings: Vec::new(),
    };
    let (mut first, mut label, mut records, mut tries) = (None, None, Vec::new(), 1);
    for (name, file) in models {
        let opened = Opened::new(file, &terms, observer)
            .map_err(|error| error.reworded(|cause| format!("for {name}, {cause}")))?;
        let classes =
            Vec::from_iter(opened.classes(&terms.data).iter().map(|it| class_key(it)).sorted());
        if classes.is_empty() && options.range.is_none() {
            bail!("squared errors can be compared only on a bounded scale; give --range");
        }
        let (expected, rows) =
            first.get_or_insert_with(|| (classes.clone(), opened.held.rows.clone()));
        if *expected != classes {
            refuse!(file, "its classes {classes:?} are not those of {}, {expected:?}", models[0].0);
        } else if *rows != opened.held.rows {
            refuse!(
                file,
                "it keeps other rows than {} does; give rows that are complete and distinct for both",
                models[0].0
            );
        }
        if let Some(own) = &opened.model.preprocessing.label {
            let targets = opened.held.examples.targets();
            let (other, expected) = label.get_or_insert_with(|| (own.clone(), targets.clone()));
            if own != other && targets != expected {
                refuse!(
                    file,
                    "it predicts the column {own:?}, and an earlier model predicts {other:?}"
                );
            }
        }
        let (own, scale) =
            losses_of(&*opened.model.on(&opened.held.examples), options.range, observer)?;
        let gathering = opened.held.ids.check(&own, opened.held.examples.classes());
        gathering.map_err(|it| it.reworded(|cause| format!("for {name}, {cause}")))?;
        let record = record_of(file, options, observer)?;
        if opened.held.by_hashes {
            check_by_test(&own, &record)
                .map_err(|it| it.reworded(|cause| format!("for {name}, {cause}")))?;
        }
        losses.each.push(own);
        losses.warnings.extend(opened.warnings);
        (losses.scale, losses.groups, tries) = (scale, opened.held.groups, opened.tries.max(tries));
        losses.quantity = if classes.is_empty() { CLIPPED } else { "error" };
        records.push(record);
    }
    let mut found = intervals(losses, options, tries, observer)?;
    found.records = records;
    store(found, options)
}

/// Hashes miss rounded copies of training examples. Those would give smaller `losses` than the run's
/// own test examples did.
fn check_by_test(losses: &[f64], run: &crate::Record) -> Result<()> {
    let (gone, way_on) =
        ("the training examples are gone", "if these are fresh, give --allow-repeats");
    let Some(test) = run.test else {
        bail!(
            "{gone} and the run had no test examples, so nothing shows that these are no near copies of them; {way_on}"
        )
    };
    let (count, tested) = (losses.len() as f64, test.examples as f64);
    let mean = losses.iter().sum::<f64>() / count;
    let (expected, variance) = match test.scores.error {
        Some(error) => {
            let pooled = (error * tested + mean * count) / (tested + count);
            (error, pooled * (1.0 - pooled))
        }
        None => {
            let expected = test.scores.rmse.unwrap_or(0.0).powi(2);
            let variance = losses.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / count;
            // The squares of normal errors have twice their mean's square for a variance.
            (expected, variance.max(2.0 * expected * mean))
        }
    };
    if expected - mean > 3.0 * (variance * (1.0 / count + 1.0 / tested)).sqrt() {
        bail!(
            "{gone}, and it does far better on these than on its own test examples, as it would on near copies of them; {way_on}"
        );
    }
    Ok(())
}

fn record_of(
    file: &Path,
    options: &CompareOptions,
    observer: &dyn Observer,
) -> Result<crate::Record> {
    let own = read_record(&file.join(RECORD)).ok().filter(|it| it.command == "train");
    own.map_or_else(
        || {
            crate::measure(
                file,
                &ModelOptions { arch: options.arch.clone(), ..ModelOptions::default() },
                observer,
            )
        },
        Ok,
    )
}

/// `tries` is the number of a study's runs from which these examples may have picked the models.
fn intervals(
    losses: Losses,
    options: &CompareOptions,
    tries: usize,
    observer: &dyn Observer,
) -> Result<Comparison> {
    let Losses { names, each, groups, scale, quantity, warnings } = losses;
    if names.len() < 2 || !names.iter().all_unique() {
        bail!(
            "a comparison needs two or more predictors with different names, and these are {names:?}"
        );
    }
    let find = |name: &String| {
        names
            .iter()
            .position(|it| it.eq_ignore_ascii_case(name) || *it == places::hide(name.as_ref()))
    };
    let pairs: Vec<(usize, usize)> = match options.baseline.as_ref().map(|name| (name, find(name)))
    {
        Some((_, Some(base))) => {
            (0..names.len()).filter(|&at| at != base).map(|at| (at, base)).collect()
        }
        Some((name, None)) => bail!("--baseline {name} is none of {names:?}"),
        None if names.len() > MOST_PAIRED => {
            bail!("more than {MOST_PAIRED} predictors need a --baseline")
        }
        None => (0..names.len()).flat_map(|a| (a + 1..names.len()).map(move |b| (a, b))).collect(),
    };
    let mut found = Comparison::default();
    (found.format, found.examples, found.delta) = (DOCUMENT_FORMAT, each[0].len(), options.delta);
    let units = each
        .into_iter()
        .map(|losses| Units::new(losses, &groups, scale))
        .collect::<Result<Vec<_>>>()?;
    let delta = options.delta / (names.len() + pairs.len()).max(tries * (tries + 1) / 2) as f64;
    let model = |(name, units): (&String, &Units)| {
        let mut model = Compared::default();
        (model.name, model.mean, [model.lower, model.upper]) =
            (name.clone(), units.mean(), units.interval(delta));
        model
    };
    let pair = |&(a, b): &(usize, usize)| {
        let (mut pair, less) = (Difference::default(), units[a].less(&units[b]));
        (pair.a, pair.b, pair.difference) = (names[a].clone(), names[b].clone(), less.mean());
        [pair.lower, pair.upper] = less.interval(delta);
        observer.check().map(|()| pair)
    };
    found.models = names.par_iter().zip(&units).map(model).collect();
    found.pairs = pairs.par_iter().map(pair).collect::<Result<_>>()?;
    found.groups = (!groups.is_empty()).then(|| units[0].count());
    found.assumptions = about_examples(
        &Sampling { grouped: found.groups.is_some(), ..Sampling::default() },
        &options.data.spec(),
    );
    found
        .assumptions
        .push("no training, tuning or choice of these predictors used these examples".to_owned());
    found.assumptions.extend(options.range.filter(|_| quantity == CLIPPED).map(|[low, high]| {
        format!("each prediction is clipped to the range {low} to {high} before it is used")
    }));
    (found.quantity, found.warnings) = (quantity.to_owned(), messages(warnings));
    Ok(found)
}

fn store(found: Comparison, options: &CompareOptions) -> Result<Comparison> {
    if let Some(out) = &options.out {
        let folder = Folder::open_for_results(
            out,
            &run_id(&(&found.models, &found.pairs))?,
            options.overwrite,
        )?;
        write_json(&folder.file(COMPARISON), &found)?;
        write_whole(&folder.file(REPORT), |out| {
            out.write_all(crate::run::pages::comparison_page(&found).as_bytes())
        })?;
        folder.settle()?;
    }
    Ok(found)
}
