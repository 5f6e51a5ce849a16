//! A network's predictions for new examples.

use std::io::{self, Write};
use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::model::Model;
use gengap_core::record::messages;
use gengap_core::score::each;
use gengap_core::{bail, predicted_class};
use gengap_data::{DataOptions, Missing, Normalize, ReadOptions, Repeats, Seen, Source, Task};
use serde::{Deserialize, Serialize};

use crate::commands::options::{ends, recorded_range};
use crate::commands::scale::check_is_no_probability;
use crate::run::certified_range;
use crate::spreadsheet::{inert, io_error};
use crate::{MeasureOptions, Observer, Result, stored};

/// How to read a network and its new inputs.
#[derive(clap::Args, Clone, Debug, Default, Deserialize)]
#[command(next_help_heading = "Networks", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct PredictOptions {
    /// `mlp` says that a bare weight file is a chain of dense layers with ReLU between them
    #[arg(long)]
    pub arch: Option<String>,
    /// Predict a source's training split, not its test split
    #[arg(long)]
    pub train_split: bool,
    /// Give the network's outputs (the logits) after each class
    #[arg(long)]
    pub outputs: bool,
    /// What an imported model predicts [default: classification, where it has several outputs or
    /// ends in a sigmoid]
    #[arg(long, value_enum)]
    pub task: Option<Task>,
    /// In regression, clip the predictions to these ends, as a certificate does [default: the run's
    /// own]
    #[arg(long, value_name = "LOW,HIGH", value_parser = ends, allow_hyphen_values = true)]
    pub range: Option<[f64; 2]>,
    /// A label column to pass over, where it cannot be told from the features
    #[arg(long, value_name = "COLUMN")]
    pub label: Option<String>,
    /// Other columns to pass over, by name or position
    #[arg(long, value_name = "COLUMN,COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// How to scale the inputs
    #[arg(long, value_enum, default_value_t)]
    pub normalize: Normalize,
    /// What to do about missing values; a dropped row gets an empty prediction
    #[arg(long, value_enum)]
    pub missing: Option<Missing>,
    /// Scale a folder's images to N × N pixels [default: as in training]
    #[arg(long, value_name = "N")]
    pub image_size: Option<usize>,
    /// How to read a table.
    #[command(flatten)]
    #[serde(rename = "+reading")]
    pub reading: ReadOptions,
    /// The predictions are for a guarantee, so the run's training examples are refused.
    #[doc(hidden)]
    #[arg(skip)]
    pub held_out: bool,
    /// Only the outputs will be read, so they may be of any kind.
    #[doc(hidden)]
    #[arg(skip)]
    pub outputs_only: bool,
}

/// What a network says of each example, in the input's order.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Predictions {
    /// The version of this layout.
    pub format: u32,
    /// `None` for a row that is empty, or that `missing` dropped.
    pub predictions: Vec<Option<Prediction>>,
    /// For a folder of images, each one's file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// What a reader should know before trusting them.
    pub warnings: Vec<String>,
}

/// What a network says of one example.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The class as the training data spelled it, or an imported model's output index. `None` in
    /// regression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    /// The predicted values, or the logits if they were asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<f32>,
}

/// Runs the network in a run folder or a model file on `input`, which is prepared as its training
/// data was. A source with a training and a test split gives the test split.
pub fn predict(
    model: &Path,
    input: impl Into<Source>,
    options: &PredictOptions,
    observer: &dyn Observer,
) -> Result<Predictions> {
    let path = model;
    MeasureOptions { range: options.range, ..MeasureOptions::default() }.checked(None, 0)?;
    let opened = stored::open(path, options.arch.as_deref())?.for_task(options.task)?;
    let spec = opened.record.as_ref().map(|run| run.spec.clone()).unwrap_or_default();
    let range = options.range.or_else(|| certified_range(path).or(recorded_range(&spec)));
    let recorded = |name| spec.get(name)?.as_str();
    let normalize = match (options.normalize, recorded("normalize")) {
        (Normalize::Auto, Some("none")) => Normalize::None,
        (given, _) => given,
    };
    let na = options.reading.na.clone().or(recorded("na").map(str::to_owned));
    let (model, mut warnings) = opened.into_network()?;
    let classes = class_names(&model, options.task).map_err(|error| error.in_file(path))?;
    if options.range.is_some() && !classes.is_empty() {
        bail!("--range is for regression, and this model predicts classes");
    }
    let input = input.into();
    let mut files = gengap_data::image_files(input.to_string().as_ref(), options.train_split);
    let mut data = DataOptions::of(input);
    data.image_size =
        options.image_size.or_else(|| Some(spec.get("image_size")?.as_u64()? as usize));
    (data.label, data.ignore) = (options.label.clone(), options.ignore.clone());
    (data.normalize, data.missing) = (normalize, options.missing);
    data.reading = options.reading.clone();
    data.reading.na = na;
    // A table to predict for may have its groups, and need not.
    data.ignore
        .extend(recorded("group").filter(|it| it.parse::<usize>().is_err()).map(str::to_owned));
    data.test_is_unlabeled = options.held_out;
    let read = gengap_data::for_prediction(&data, options.train_split, &model, observer)?;
    if options.held_out
        && let Some(seen) = Seen::by(&model, path)?
        && let Repeats { count, beyond_chance: true } = seen.repeats(&read.hashes)
    {
        bail!(
            "{count} of {} held-out examples repeat training examples of a run inside the \
             predictor; the bound needs examples that it never saw",
            read.hashes.len()
        );
    }
    warnings.extend(read.warnings);
    let examples = read.encoded.without_targets()?;
    let range = range.filter(|_| classes.is_empty()).unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
    let clipped = |output: &f32| output.max(range[0] as f32).min(range[1] as f32);
    let found = each(&*model.on(&examples), observer, |_, outputs| {
        let prediction = outputs.iter().all(|it| it.is_finite()).then(|| Prediction {
            class: classes.get(predicted_class(outputs)).cloned(),
            outputs: outputs
                .iter()
                .filter(|_| classes.is_empty() || options.outputs)
                .map(clipped)
                .collect(),
        });
        (prediction, outputs[0])
    })?;
    let (found, firsts): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    if !(classes.is_empty() || options.outputs_only) {
        check_is_no_probability(&model, &firsts).map_err(|error| error.in_file(path))?;
    }
    if let Some(at) = found.iter().position(Option::is_none) {
        bail!("example {} overflows the network", at + 1);
    }
    drop(examples);
    let mut found = found.into_iter().flatten();
    let predictions = read.kept.iter().map(|&kept| kept.then(|| found.next())?).collect();
    files.truncate(if files.len() == read.kept.len() { files.len() } else { 0 });
    Ok(Predictions { format: 1, predictions, files, warnings: messages(warnings) })
}

/// Empty in regression.
fn class_names(model: &Model, task: Option<Task>) -> Result<Vec<String>> {
    let (stored, outputs) = (&model.preprocessing.classes, model.graph.outputs());
    if !model.is_imported() {
        let trained = if stored.is_empty() { Task::Regression } else { Task::Classification };
        if task.is_some_and(|task| task != trained) {
            bail!("--task is not the task that the model was trained for");
        }
        return Ok(stored.clone());
    }
    // A final sigmoid, which shows a classifier, is what gives an imported model a loss.
    if task.is_none() && outputs == 1 && model.loss.is_none() {
        bail!(
            "its one output may be a quantity or the logit of two classes; give --task regression \
             or --task classification"
        );
    }
    if task == Some(Task::Regression) {
        return gengap_data::check_regression(model).map(|()| Vec::new());
    }
    // Outputs with several axes name no one class.
    if task.is_none() && model.preprocessing.has_output_axes {
        return Ok(Vec::new());
    }
    gengap_data::check_classifier(model)?;
    let indices = || (0..outputs.max(2)).map(|index| index.to_string()).collect();
    Ok(if stored.is_empty() { indices() } else { stored.clone() })
}

impl Predictions {
    /// Writes a header, then a row for each example.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let first = self.predictions.iter().flatten().next();
        let (has_class, outputs) =
            first.map_or((true, 0), |it| (it.class.is_some(), it.outputs.len()));
        let name = |index| match (has_class, outputs) {
            (true, _) => format!("output_{index}"),
            (false, 1) => "prediction".to_owned(),
            (false, _) => format!("prediction_{index}"),
        };
        let header: Vec<String> = has_class
            .then(|| "prediction".to_owned())
            .into_iter()
            .chain((0..outputs).map(name))
            .collect();
        let mut writer = csv::Writer::from_writer(out);
        writer
            .write_record(
                header.iter().map(String::as_str).chain(self.files.first().map(|_| "file")),
            )
            .map_err(io_error)?;
        for (at, prediction) in self.predictions.iter().enumerate() {
            let mut cells: Vec<String> = match prediction {
                Some(Prediction { class, outputs }) => {
                    (class.iter().map(|class| inert(class).into()))
                        .chain(outputs.iter().map(f32::to_string))
                        .collect()
                }
                None => vec![String::new(); header.len()],
            };
            cells.extend(self.files.get(at).map(|it| inert(it).into()));
            writer.write_record(cells).map_err(io_error)?;
        }
        writer.flush()
    }
}
