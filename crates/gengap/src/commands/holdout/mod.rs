//! A certificate for a finished model, from examples that it never saw.

pub(crate) mod claims;
mod independence;
mod losses;
mod matrix;
mod network;
mod predictions;
mod squared;

use gengap_core::model::Model;
use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::bail;
use gengap_core::options::to_spec;
use gengap_core::record::{Entry, Status, Warning, WarningKind};
use gengap_data::{DataOptions, HeldOut, Source, places};
use gengap_measures::certificate::HOLDOUT;
use serde::Deserialize;
use serde_json::json;
use smart_default::SmartDefault;

use crate::commands::completion::holds_matrix;
use crate::commands::options::recorded_range;
use crate::run::{Folder, MODEL, RECORD, certify_range, digest, read_record, run_id, tries};
use crate::{MeasureOptions, Observer, Record, Result, stored};
use claims::Confidence;
pub(crate) use independence::{independence, unseen};
pub(crate) use losses::{losses_of, scale_of};
pub(crate) use network::certify_test;
pub(crate) use predictions::scale;
pub use predictions::{PredictionsOptions, certify_predictions};

pub(crate) const IN_STUDY: &str = "the runs of a study share their test examples; `gengap certify RUN --holdout` pays for the choice among them";

/// The held-out examples for a finished model, and how to read them and it.
#[derive(Clone, Debug, Deserialize, SmartDefault)]
#[non_exhaustive]
#[serde(default)]
pub struct HoldoutOptions {
    /// The examples. A source with a training and a test split gives the test split.
    #[default("".into())]
    pub holdout: Source,
    /// How to read them. Its `data` names the model's training examples, which the held-out ones
    /// are compared with; a run folder knows its own.
    #[serde(rename = "+data")]
    pub data: DataOptions,
    /// `mlp` says that a bare weight file is a chain of dense layers with ReLU between them.
    pub arch: Option<String>,
    /// For a completed matrix: the user, item and rating columns, if they are not as in training.
    pub columns: Vec<String>,
    /// The chance that the certificate may fail.
    #[default(MeasureOptions::default().delta)]
    pub delta: f64,
    /// How many models the reported one is picked from; δ is shared among them.
    #[default(1)]
    pub best_of: usize,
    /// The ends of the targets' scale, without which a squared error cannot be certified.
    pub range: Option<[f64; 2]>,
    /// A folder for the record and the report, which [`verify`](crate::verify()) can check.
    pub out: Option<PathBuf>,
    /// Replace gengap's own files in an `out` that already holds something.
    pub overwrite: bool,
}

impl HoldoutOptions {
    /// The default options for these examples.
    pub fn new(holdout: impl Into<Source>) -> Self {
        Self { holdout: holdout.into(), ..Self::default() }
    }

    pub(crate) fn confidence(&self) -> Confidence {
        Confidence { delta: self.delta, best_of: self.best_of }
    }

    pub(crate) fn measures(&self) -> MeasureOptions {
        MeasureOptions { delta: self.delta, range: self.range, ..MeasureOptions::default() }
    }
}

/// Bounds the error of the model in a run folder or a model file, as the measure
/// `holdout_certificate`. The record's `test` is the model on the held-out examples.
///
/// Where the training examples are known, held-out ones that repeat them are counted, and the
/// bound is refused if chance does not explain them.
pub fn certify_holdout(
    model: &Path,
    options: &HoldoutOptions,
    observer: &dyn Observer,
) -> Result<Record> {
    let record = certify_finished(Finished::at(model), options, observer)?;
    let is_certified =
        record.measures[HOLDOUT].measurement().map(|it| it.status) == Some(Status::Certified);
    let run =
        read_record(&model.join(RECORD)).ok().filter(|_| is_certified && record.classes.is_none());
    if let Some((run, range)) = run.zip(recorded_range(&record.spec))
        && recorded_range(&run.spec) != Some(range)
    {
        certify_range(model, range)?;
        observer.note("the bound is for clipped predictions, so `predict` now clips this run's");
    }
    Ok(record)
}

/// A finished model, which may have been written to `file` only to be certified.
pub(crate) struct Finished<'a> {
    pub file: &'a Path,
    /// What the record calls it.
    pub name: String,
    /// What runs it, where that is not gengap.
    pub network: Option<&'a dyn Network>,
    /// What its owner has to add to the record's.
    pub warnings: &'a [String],
}

impl<'a> Finished<'a> {
    pub fn at(file: &'a Path) -> Self {
        Self { file, name: file.display().to_string(), network: None, warnings: &[] }
    }
}

/// A network in a file or a run folder, with the examples that it is to be judged on.
pub(crate) struct Opened {
    pub model: Model,
    pub held: HeldOut,
    pub warnings: Vec<Warning>,
    /// Among how many runs of a study those examples may have picked it.
    pub tries: usize,
}

impl Opened {
    /// Examples that the model is seen to have been trained on are refused.
    pub fn new(file: &Path, options: &HoldoutOptions, observer: &dyn Observer) -> Result<Self> {
        let folder = if file.is_dir() { Some(file) } else { file.parent() };
        let run = folder.and_then(|folder| read_record(&folder.join(RECORD)).ok());
        let (model, warnings) = stored::open(file, options.arch.as_deref())?
            .for_task(options.data.task)?
            .into_network()?;
        let held = network::read((&model, file), run.as_ref(), options, observer)?;
        let mut record = Record::new("certify");
        record.warn([warnings, held.warnings.clone()].concat());
        independence(held.repeats, held.examples.examples(), options, &mut record)?;
        let tries = folder.filter(|_| held.was_tested_on).map_or(1, tries);
        Ok(Self {
            model,
            held,
            warnings: record.warning_kinds.into_iter().zip(record.warnings).collect(),
            tries,
        })
    }

    /// The classes, by output.
    pub fn classes(&self, options: &DataOptions) -> Vec<String> {
        let count = self.held.examples.classes().unwrap_or(0);
        let mut listed = [&self.model.preprocessing.classes, &options.classes].into_iter();
        listed
            .find(|it| it.len() == count)
            .cloned()
            .unwrap_or_else(|| (0..count).map(|it| it.to_string()).collect())
    }
}

/// Stores `record` in `out`, under the id of all that it rests on.
pub(crate) fn conclude(
    record: &mut Record,
    identity: &serde_json::Value,
    (out, overwrite): (Option<&Path>, bool),
    beside: impl FnOnce(&Folder) -> Result<()>,
) -> Result<()> {
    let id = record.id.insert(run_id(identity)?).clone();
    places::conceal(&mut record.spec);
    let Some(out) = out else { return Ok(()) };
    let folder = Folder::open_for_results(out, &id, overwrite)?;
    beside(&folder)?;
    folder.conclude_merged(folder.record(), record, true)
}

/// The SHA-256 of the weights in a file or a run folder.
pub(crate) fn weights_hash(model: &Path) -> Result<String> {
    digest(&if model.is_dir() { model.join(MODEL) } else { model.to_owned() })
}

pub(crate) fn certify_finished(
    Finished { file: model, name, network, warnings }: Finished,
    options: &HoldoutOptions,
    observer: &dyn Observer,
) -> Result<Record> {
    options.confidence().check()?;
    options.measures().checked(None, 0)?;
    let given = &options.data;
    if given.test.is_some()
        || given.test_fraction.is_some()
        || given.random_labels != 0.0
        || given.symmetrize
    {
        bail!("--test, --test-fraction, --random-labels and --symmetrize are not for --holdout");
    }
    let folder = if model.is_dir() { Some(model) } else { model.parent() };
    let mut run = folder.and_then(|folder| read_record(&folder.join(RECORD)).ok());
    // The run's scores are those of its own model, on all of its classes.
    let has_its_scores = (model.is_dir() || model.ends_with(MODEL)) && given.classes.is_empty();
    if let Some(run) = run.as_mut().filter(|_| !has_its_scores) {
        run.train = None;
    }
    let range = options.range.or_else(|| recorded_range(&run.as_ref()?.spec));
    let options = &HoldoutOptions { range, ..options.clone() };

    let mut record = Record::new("certify");
    record.warn(warnings.iter().map(|it| (WarningKind::Reading, it.clone())));
    record.spec = to_spec(json!({"model": name, "holdout": options.holdout, "arch": options.arch}));
    record.spec.extend(given.spec().into_iter().chain(options.measures().spec()));
    record.spec.extend(to_spec(json!({"best_of": options.best_of, "columns": options.columns})));
    let mut found = if holds_matrix(model) {
        matrix::certify(model, run.as_ref(), options, &mut record, observer)?
    } else {
        let open =
            || stored::open(model, options.arch.as_deref())?.for_task(given.task)?.into_network();
        let opened;
        let network = match network {
            Some(network) => network,
            None => {
                opened = open()?;
                record.warn(opened.1.clone());
                &opened.0
            }
        };
        let run = (run.as_ref(), folder.map_or(1, tries));
        network::certify((network, model), run, options, &mut record, observer)?
    };
    found.details.extend(weights_hash(model).ok().map(|hash| ("model_sha256".into(), hash.into())));
    let identity = ["model_sha256", "data_fingerprint"].map(|name| found.details.get(name));
    let identity = json!({"command": "certify", "holdout": identity});
    record.gap = record.test.zip(record.train).map(|(test, train)| test.scores.less(&train.scores));
    record.measures.insert(HOLDOUT.to_owned(), Entry::Measured(found));
    conclude(&mut record, &identity, (options.out.as_deref(), options.overwrite), |_| Ok(()))?;
    Ok(record)
}
