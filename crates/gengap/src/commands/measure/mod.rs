//! Measuring a model that exists already.

mod examples;

use gengap_measures::diagnosis::{ESTIMATED_ERROR, estimated_error};
use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::options::{keys, to_spec};
use gengap_core::record::WarningKind;
use gengap_core::score::outputs;
use gengap_core::{Dataset, bail};
use gengap_data::{Data, DataOptions, Source, hub, places};
use gengap_measures::{Subject, Supplied};
use serde::Deserialize;
use serde_json::{Value, json};

use super::completion;
use super::holdout::{IN_STUDY, certify_test};
use super::options::recorded_range;
use crate::run::{Folder, INIT, MEASURING, RECORD, read_record, reuse_measures, run_id, tries};
use crate::stored::{self, Content, fingerprint};
use crate::{Error, Loss, MeasureOptions, Observer, Record, Result, Silent};

/// What is known of a model beyond its file, and what to measure.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "Model", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct ModelOptions {
    /// `mlp` says that a bare weight file is a chain of dense layers with ReLU between them
    #[arg(long)]
    pub arch: Option<String>,
    /// The weights that training started from, or an adapter's base: a file or a Hugging Face name
    /// [default: a run's own]
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,
    /// One network of a checkpoint that holds several, by what its tensors' names start with
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    pub select: Vec<String>,
    /// The probability of dropping a unit that it was trained with [default: a run's own]
    #[arg(long, value_name = "P")]
    pub dropout: Option<f64>,
    /// What it was trained to minimize [default: a run's own; else cross-entropy, or squared for
    /// regression]
    #[arg(long)]
    pub loss: Option<Loss>,
    /// For the measures that draw random numbers [default: a run's own, else 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Of a Hugging Face model, the parameters that curvature, flatness and gradients are taken in:
    /// all, trainable, or patterns such as *.attention.* [default: all]
    #[arg(long, value_name = "GLOB,GLOB", value_delimiter = ',')]
    pub parameters: Vec<String>,
    /// The time that measuring may take; a costly measure that would pass it is skipped
    /// [default: 10 with --all, else no limit]
    #[arg(long, value_name = "MINUTES")]
    pub budget: Option<f64>,
    /// Inputs without labels, on which to estimate the error
    #[arg(long, value_name = "SRC")]
    pub unlabeled: Option<Source>,
    /// One of your own hyper-parameters, to keep in the record for `rank` and `report`
    #[arg(long, value_name = "KEY=VALUE")]
    pub setting: Vec<String>,
    /// Also write record.json and report.html into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace gengap's own files in an --out that already holds something
    #[arg(long, requires = "out")]
    pub overwrite: bool,
    /// The examples that it was trained and is tested on. A run folder knows its own.
    #[command(flatten)]
    #[serde(rename = "+data")]
    pub data: DataOptions,
    /// What to measure.
    #[command(flatten)]
    #[serde(rename = "+measures")]
    pub measures: MeasureOptions,
}

impl ModelOptions {
    pub(crate) fn located_init(&self, observer: &dyn Observer) -> Result<Option<PathBuf>> {
        self.init.as_ref().map(|init| hub::locate(init, observer)).transpose()
    }

    fn has_some_parameters(&self) -> bool {
        self.parameters.iter().any(|it| it != "all")
    }
}

/// A module that another framework runs.
pub(crate) struct Live<'a> {
    pub network: &'a dyn Network,

    /// What the record calls its task, if it has a loss of its own.
    pub task: Option<&'a str>,
}

/// Measures the model in a run folder, in a safetensors, ONNX, PyTorch, GGUF or npz file, or under a
/// Hugging Face name.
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
    if !options.data.text.is_empty() || options.has_some_parameters() {
        bail!(
            "--text and --parameters are for a live module or a Hugging Face model with --data, which \
             the Python package runs; install gengap[transformers] with pip, and use its command"
        );
    }
    if completion::holds_matrix(model) {
        return of_matrix(model, options, observer);
    }
    let opened = stored::open_part(
        &hub::locate(model, observer)?,
        options.arch.as_deref(),
        &options.select,
    )?;
    let opened = opened
        .with_init(options.located_init(observer)?.as_deref())?
        .for_task(options.data.task)?;
    let mut record = Record::new("measure");
    record.spec.insert("model".to_owned(), model.display().to_string().into());
    record.warn(opened.warnings());
    let folded = "the file's layers have batch norm or constant scales folded in, so curvature, flatness, \
                  gradients and distances are in those weights; a live module gives them in its own";
    record.warn(opened.is_folded.then(|| (WarningKind::Folded, folded.to_owned())));
    let run = opened.record.as_ref().map(|run| (model, run));
    measure_content(opened.content, None, run, record, options, observer)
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

/// Measures a model in memory, and adds what it finds to `record`. `module` runs a network whose graph
/// is unknown. `run` is the folder and the record of the run
/// that trained it. The caller has applied the options' `arch` and `init`.
pub(crate) fn measure_content(
    mut content: Content,
    module: Option<Live>,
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
    let range = options.measures.range.or_else(|| recorded_range(&run?.1.spec));
    let is_vouched = options.init.is_none() && recorded("trust_init").is_some();
    let trust_init = options.measures.trust_init || is_vouched;
    let measures = MeasureOptions { range, trust_init, ..options.measures.clone() };
    let mut settings = measures.checked(dropout, seed)?;
    settings.budget = options.budget.or(measures.usual_budget());
    gengap_measures::check(&settings)?;
    let init = options.init.clone().or(run.map(|(folder, _)| folder.join(INIT)));
    settings.trust_init |= init.is_some_and(|file| stored::was_drawn(&file));

    let (network, task) = module.as_ref().map(|it| (it.network, it.task)).unzip();
    let task = task.flatten();
    settings.has_own_loss = task.is_some();
    settings.has_some_parameters = options.has_some_parameters();
    let mut find = |network: &dyn Network| {
        examples::find(&options.data, network, run, run_seed.unwrap_or(seed), observer, &mut record)
    };
    let data = match (&mut content, network) {
        (Content::Network(model), _) => {
            let data = find(model)?;
            data.iter().try_for_each(|data| {
                super::scale::check_loss(model, data, options.loss, observer)
            })?;
            model.loss = options.loss.or(model.loss);
            data
        }
        (_, Some(network)) => {
            let data = find(network)?;
            data.iter().try_for_each(|data| {
                super::scale::check_loss(network, data, options.loss, observer)
            })?;
            data
        }
        (Content::Weights { no_graph, .. }, None) => {
            if options.data.data.is_some() || options.data.test.is_some() {
                record.warn([(WarningKind::Skipped, format!("the data was not used: {no_graph}"))]);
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
        record.warn(warnings.iter().cloned());
    }
    record.spec.extend(to_spec(json!({
           "arch": options.arch.as_ref().filter(|_| run.is_none()),
           "init": options.init.as_ref().map(|file| file.display().to_string()),
           "select": options.select,
    "loss": options.loss,
           "task": task,
           "parameters": options.has_some_parameters().then_some(&options.parameters),
           "dropout": dropout,
           "seed": run_seed.unwrap_or(seed),
           "measure_seed": run_seed.filter(|&own| own != seed).map(|_| seed),
       })));
    record.spec.extend(measures.spec());
    record.spec.extend(to_spec(json!({"unlabeled": options.unlabeled})));
    record
        .spec
        .extend(options.setting.iter().map(|it| own_setting(it)).collect::<Result<Vec<_>>>()?);
    places::conceal(&mut record.spec);

    let subject = match &content {
        Content::Network(model) => Subject::Model {
            model,
            train: data.as_ref().map(|data| &data.train),
            test: data.as_ref().and_then(|data| data.test.as_ref()),
        },
        Content::Weights { layers, init, no_graph } => Subject::Weights {
            layers,
            init: init.as_deref().map(|init| init as _),
            no_graph,
            supplied: network.zip(data.as_ref()).map(|(network, data)| Supplied {
                network,
                loss: options.loss,
                train: &data.train,
                test: data.test.as_ref(),
            }),
        },
    };
    let claim = |path| claim(path, options.overwrite, subject, &mut record);
    let folder = options.out.as_deref().map(claim).transpose()?;
    let stored = folder.as_ref().and_then(Folder::record);
    reuse_measures(stored.as_ref(), &mut record);
    gengap_measures::measure(subject, &settings, observer, &mut record)?;
    if let Content::Network(model) = &content {
        gengap_measures::at_init(model, None, &settings, observer, &mut record)?;
    }
    let own = if let Content::Network(model) = &content { Some(model as _) } else { network };
    if let Some((network, data)) = own.zip(data.as_ref()) {
        let unfit = [
            (run.is_some_and(|(folder, _)| tries(folder) > 1), IN_STUDY),
            (
                run.is_none() && data.spec.contains_key("test_fraction"),
                "the test examples were split off after training; give others as --test",
            ),
            (
                task.is_some() && data.train.classes().is_none(),
                "needs one class for each example; for a language model, see gengap.certify",
            ),
        ];
        let unfit = unfit.into_iter().find_map(|(holds, why)| holds.then_some(why));
        let doubt =
            run.map(|run| stored::doubt_of_start(run, trust_init, (data, network))).transpose()?;
        certify_test((network, data), &measures, unfit.or(doubt.flatten()), &mut record, observer)?;
    }
    if let Some(source) = &options.unlabeled {
        let (Some(network), Some(data)) = (own, &data) else {
            bail!("--unlabeled needs a model that can be run, and its labelled --data")
        };
        let inputs =
            examples::unlabelled(source, (&options.data, data), network, observer, &mut record)?;
        let test = data
            .test
            .as_ref()
            .filter(|_| data.why_no_holdout().is_none())
            .map(|test| network.on(test));
        let entry = estimated_error(test.as_deref(), &*network.on(&inputs), observer)?;
        record.measures.insert(ESTIMATED_ERROR.id.to_owned(), entry);
    }
    data.iter().for_each(|data| data.withhold_gap(&mut record));
    folder.map(|folder| folder.conclude_merged(stored, &mut record, true)).transpose()?;
    Ok(record)
}

/// A user's `KEY=VALUE`. The keys that say how the model was measured are gengap's own.
fn own_setting(typed: &str) -> Result<(String, Value)> {
    let is_taken = |key: &str| {
        [
            &keys::<DataOptions>()[..],
            &MEASURING,
            &["model", "init", "holdout", "via", "predictions"],
        ]
        .concat()
        .contains(&key)
    };
    match typed.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, _)) if is_taken(key) => {
            bail!("the setting {key:?} is one of gengap's own; give yours another name")
        }
        Some((key, value)) if !key.is_empty() => Ok((
            key.to_owned(),
            serde_json::from_str::<serde_json::Number>(value).map_or(value.into(), Value::Number),
        )),
        _ => bail!("--setting takes KEY=VALUE, and not {typed:?}"),
    }
}

/// A run's settings without those of its data and its measuring, which may differ this time.
fn training_settings(run: &Record) -> impl Iterator<Item = (String, Value)> {
    let others = [&keys::<DataOptions>()[..], &MEASURING].concat();
    run.spec.clone().into_iter().filter(move |(name, _)| !others.contains(&&**name))
}

/// Takes `path` for this measurement, whose id goes into `record`.
fn claim(path: &Path, overwrite: bool, subject: Subject, record: &mut Record) -> Result<Folder> {
    let (layers, init) = subject.weights();
    let mut identity = json!({ "command": "measure",
        "weights": fingerprint(layers)?,
        "init": init.map(fingerprint).transpose()?,
        "data": subject.examples().map(|part| part.map(Dataset::fingerprint)),
    });
    // A module is more than its weight matrices.
    if let Subject::Weights { supplied: Some(Supplied { network, train, .. }), .. } = subject {
        identity["outputs"] = json!(outputs(&*network.on(train), &Silent)?);
    }
    Folder::open_for_results(path, record.id.insert(run_id(&identity)?), overwrite)
}
