//! A certificate for a finished model, from examples that it never saw.

mod independence;
mod matrix;
mod network;
mod squared;

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::bail;
use gengap_core::options::to_spec;
use gengap_core::record::{Entry, Status};
use gengap_data::{DataOptions, Source, places};
use gengap_measures::certificate::HOLDOUT;
use serde::Deserialize;
use serde_json::json;
use smart_default::SmartDefault;

use super::options::Confidence;
use crate::commands::completion::holds_matrix;
use crate::commands::options::recorded_range;
use crate::run::{Folder, MODEL, RECORD, certify_range, digest, read_record, run_id, tries};
use crate::{MeasureOptions, Observer, Record, Result, stored};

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

    pub(super) fn confidence(&self) -> Confidence {
        Confidence { delta: self.delta, best_of: self.best_of }
    }

    fn measures(&self) -> MeasureOptions {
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
}

impl<'a> Finished<'a> {
    pub fn at(file: &'a Path) -> Self {
        Self { file, name: file.display().to_string(), network: None }
    }
}

pub(crate) fn certify_finished(
    Finished { file: model, name, network }: Finished,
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
    let weights = if model.is_dir() { model.join(MODEL) } else { model.to_owned() };
    found.details.extend(digest(&weights).ok().map(|hash| ("model_sha256".into(), hash.into())));
    let identity = ["model_sha256", "data_fingerprint"].map(|name| found.details.get(name));
    record.id = Some(run_id(&json!({"command": "certify", "holdout": identity}))?);
    record.gap = record.test.zip(record.train).map(|(test, train)| test.scores.less(&train.scores));
    record.measures.insert(HOLDOUT.to_owned(), Entry::Measured(found));

    places::conceal(&mut record.spec);
    if let (Some(out), Some(id)) = (&options.out, &record.id) {
        let folder = Folder::open_for_results(out, id, options.overwrite)?;
        folder.conclude_merged(folder.record(), &mut record, true)?;
    }
    Ok(record)
}
