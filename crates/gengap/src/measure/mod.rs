//! Measuring a model that exists already.

mod examples;
mod options;
mod out;
mod stand_in;

use std::path::{Path, PathBuf};

use gengap_measures::{Subject, Supplied};
use serde_json::{Value, json};

pub use options::MeasureOptions;
pub(crate) use options::ends;
pub(crate) use stand_in::StandIn;

use crate::data::{Data, DataOptions};
use crate::folder::{Folder, INIT, RECORD, read_record, reuse_measures};
use crate::spec::given;
use crate::stored::{self, Content};
use crate::{Error, Loss, Observer, Record, Result, completion, places};

/// What is known of a model beyond its file, and what to measure.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Model", about = None, long_about = None)]
#[non_exhaustive]
pub struct ModelOptions {
    /// `mlp` says that a bare weight file is a chain of dense layers with ReLU between them
    #[arg(long)]
    pub arch: Option<String>,
    /// The weights that training started from [default: a run's own]
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,
    /// The probability of dropping a unit that it was trained with [default: a run's own]
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    pub dropout: Option<f64>,
    /// What it was trained to minimize [default: a run's own; else cross-entropy, or squared for
    /// regression]
    #[arg(long, value_parser = crate::train::LOSSES)]
    pub loss: Option<Loss>,
    /// For the measures that draw random numbers [default: a run's own, else 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Also write record.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace gengap's own files in an --out that already holds something
    #[arg(long, requires = "out")]
    pub overwrite: bool,
    /// The examples that it was trained and is tested on. A run folder knows its own.
    #[command(flatten)]
    pub data: DataOptions,
    /// What to measure.
    #[command(flatten)]
    pub measures: MeasureOptions,
}

/// Measures the model in a run folder, or in a safetensors, ONNX, PyTorch or npz file.
///
/// A measure that needs what is not known, such as the graph, the data or the initial weights, is
/// recorded as skipped, with the reason.
///
/// ```
/// # let cases = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/cases");
/// # let (weights, examples) = (cases.join("trained.safetensors"), cases.join("digits.npz"));
/// let mut options = gengap::ModelOptions::default();
/// options.arch = Some("mlp".into());
/// options.data.data = Some(examples.into());
/// let record = gengap::measure(&weights, &options, &gengap::Silent)?;
/// assert!(record.value("margin").unwrap() > 1.0);
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn measure(model: &Path, options: &ModelOptions, observer: &dyn Observer) -> Result<Record> {
    options.measures.checked(options.dropout, 0)?;
    if completion::holds_matrix(model) {
        return of_matrix(model, options, observer);
    }
    let opened =
        stored::open(model, options.arch.as_deref())?.with_init(options.init.as_deref())?;
    let opened = opened.for_task(options.data.task)?;
    let mut record = Record::new("measure");
    record.spec.insert("model".to_owned(), model.display().to_string().into());
    record.warnings = opened.warnings;
    let run = opened.record.as_ref().map(|run| (model, run));
    measure_content((opened.content, None), run, record, options, observer)
}

/// A matrix is measured as it is fitted, so all that can be given is its run's record.
fn of_matrix(run: &Path, options: &ModelOptions, observer: &dyn Observer) -> Result<Record> {
    let ModelOptions { data, measures, out, .. } = options;
    let is_plain =
        data.spec().is_empty() && *measures == MeasureOptions::default() && out.is_none();
    if !is_plain || !run.is_dir() {
        let cause = "matrix factors are measured as they are fitted; give their run folder with no \
                     options, or give the options to gengap complete";
        return Err(Error::input(cause).in_file(run));
    }
    observer.note("this is the run's own record; matrix factors are measured as they are fitted");
    read_record(&run.join(RECORD))
}

/// Measures a model in memory, and adds what it finds to `record`. `run` is the folder and the
/// record of the run that trained it. `arch` and `init` of the options have been applied by the caller. With a
/// stand-in, the options' examples are not the model's inputs but what it made of them.
pub(crate) fn measure_content(
    (mut content, stand_in): (Content, Option<&StandIn>),
    run: Option<(&Path, &Record)>,
    mut record: Record,
    options: &ModelOptions,
    observer: &dyn Observer,
) -> Result<Record> {
    let recorded = |name: &str| run?.1.spec.get(name);
    let run_seed = recorded("seed").and_then(Value::as_u64);
    let seed = options.seed.or(run_seed).unwrap_or(0);
    let dropout = options.dropout.or_else(|| recorded("dropout")?.as_f64());
    // The ends of the scale are a fact about the data; the other measuring options are choices.
    let range = options.measures.range.or_else(|| options::ends(recorded("range")?.as_str()?).ok());
    let is_vouched = options.init.is_none() && recorded("trust_init").is_some();
    let trust_init = options.measures.trust_init || is_vouched;
    let measures = MeasureOptions { range, trust_init, ..options.measures.clone() };
    let mut settings = measures.checked(dropout, seed)?;
    let init = options.init.clone().or(run.map(|(folder, _)| folder.join(INIT)));
    settings.trust_init |= init.is_some_and(|file| stored::was_drawn(&file));

    let data = match (&mut content, stand_in) {
        (Content::Network(model), _) => {
            let (seed, warnings) = (run_seed.unwrap_or(seed), &mut record.warnings);
            let data = examples::find(&options.data, model, run, seed, observer, warnings)?;
            model.loss = options.loss.or(model.loss);
            data
        }
        (_, Some(StandIn { model, .. })) => {
            examples::find(&options.data, model, None, seed, observer, &mut record.warnings)?
        }
        (Content::Weights { no_graph, .. }, None) => {
            if options.data.data.is_some() || options.data.test.is_some() {
                record.warnings.push(format!("the data was not used: {no_graph}"));
            }
            None
        }
    };
    if let Some((_, run)) = run {
        (record.history, record.validation) = (run.history.clone(), run.validation.clone());
        record.chosen = run.chosen.iter().filter(|_| options.dropout.is_none()).cloned().collect();
        record.spec.extend(training_settings(run));
    }
    if let Some(Data { sampling, spec, warnings, .. }) = &data {
        settings.sampling = sampling.clone();
        record.spec.extend(spec.clone());
        record.warnings.extend(warnings.iter().cloned());
    }
    record.spec.extend(given(json!({
        "arch": options.arch.as_ref().filter(|_| run.is_none()),
        "init": options.init.as_ref().map(|file| file.display().to_string()),
        "loss": options.loss,
        "dropout": dropout,
        "seed": run_seed.unwrap_or(seed),
        "measure_seed": run_seed.filter(|&own| own != seed).map(|_| seed),
    })));
    record.spec.extend(measures.spec());
    places::conceal(&mut record.spec);

    let subject = match &content {
        Content::Network(model) => Subject::Model {
            model,
            train: data.as_ref().map(|data| &data.train),
            test: data.as_ref().and_then(|data| data.test.as_ref()),
        },
        Content::Weights { layers, init, no_graph } => Subject::Weights {
            layers: &**layers,
            init: init.as_deref().map(|init| init as _),
            no_graph,
            supplied: stand_in.zip(data.as_ref()).map(|(stand_in, data)| Supplied {
                stand_in: &stand_in.model,
                head: stand_in.head.as_ref(),
                train: &data.train,
                test: data.test.as_ref(),
            }),
        },
    };
    let claim = |path| out::claim(path, options.overwrite, subject, &mut record);
    let folder = options.out.as_deref().map(claim).transpose()?;
    let stored = folder.as_ref().and_then(Folder::record);
    reuse_measures(stored.as_ref(), &mut record);
    gengap_measures::measure(subject, &settings, observer, &mut record)?;
    record.measures.extend(stand_in.and_then(|stand_in| stand_in.certificate.clone()));
    data.iter().for_each(|data| data.withhold_gap(&mut record));
    folder.map(|folder| folder.conclude_beside(stored, &mut record, true)).transpose()?;
    Ok(record)
}

/// A run's settings without those of its data and its measuring, which may differ this time.
fn training_settings(run: &Record) -> impl Iterator<Item = (String, Value)> {
    let data = json!(DataOptions::default());
    let is_training =
        move |name: &str| data.get(name).is_none() && !MeasureOptions::KEYS.contains(&name);
    run.spec.clone().into_iter().filter(move |(name, _)| is_training(name))
}
