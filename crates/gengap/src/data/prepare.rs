//! The steps from a source's examples to [`Data`], in their order.

use std::sync::OnceLock;

use gengap_core::model::{Model, Normalization, Preprocessing};
use gengap_core::{Dataset, Targets};
use gengap_measures::Sampling;

use super::fit_to_model::{self, fit_shape, is_imported};
use super::labels::{Coding, classes_of, odd_classes};
use super::preprocess::{Encoded, fit_columns};
use super::read::Request;
use super::select::{filter, perturb};
use super::{Data, DataOptions, Examples, Task, task_of};
use crate::{Error, Observer, Result};

const TEST_FRACTION: f64 = 0.2;

/// Examples as they were read. A clone shares their memory, so one reading serves many runs.
#[derive(Clone)]
pub(crate) struct Loaded {
    /// The training examples, then the test examples if there are any.
    pub(super) parts: Vec<Examples>,
    warnings: Vec<String>,
}

impl Loaded {
    /// Only `data`, `test`, `label`, `ignore` and `missing` of the options matter here.
    pub fn read(
        options: &DataOptions,
        model: Option<&Model>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let request = Request {
            options,
            splits: [true, options.test.is_none()],
            labelled: true,
            known: model.map(|model| &model.preprocessing),
            input_shape: model.map(Model::example_shape),
            observer,
        };
        let (train, mut test) = request.read(options.check()?, &mut warnings)?;
        if let Some(source) = &options.test {
            let own = layout_of(&train);
            let known = request.known.filter(|known| !known.columns.is_empty()).or(Some(&own));
            let request = Request { splits: [false, true], known, ..request };
            test = Some(request.read(source, &mut warnings)?.0);
        }
        Ok(Self { parts: [train].into_iter().chain(test).collect(), warnings })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &gengap_core::Inputs> {
        self.parts.iter().map(|part| &*part.inputs)
    }

    /// A source's test split, or all that it has.
    pub fn read_test(
        options: &DataOptions,
        model: &Model,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let (known, input_shape) = (Some(&model.preprocessing), Some(model.example_shape()));
        let request = Request {
            options,
            splits: [false, true],
            labelled: true,
            known,
            input_shape,
            observer,
        };
        Ok(Self { parts: vec![request.read(options.check()?, &mut warnings)?.0], warnings })
    }

    /// Whether [`Self::prepare`] draws anything from its seed in training.
    pub fn needs_seed(&self, options: &DataOptions) -> bool {
        self.parts.len() == 1 || options.random_labels > 0.0 || options.symmetrize
    }

    pub fn prepare(self, options: &DataOptions, model: Option<&Model>, seed: u64) -> Result<Data> {
        self.prepare_with(options, model, seed, |parts, warnings| {
            encode(parts, options, model, warnings)
        })
    }

    /// As [`Self::prepare`], with another way to make the parts' inputs.
    pub(super) fn prepare_with(
        self,
        options: &DataOptions,
        model: Option<&Model>,
        seed: u64,
        encode: impl FnOnce(Vec<Examples>, &mut Vec<String>) -> Result<(Preprocessing, Vec<Encoded>)>,
    ) -> Result<Data> {
        let Self { mut parts, mut warnings } = self;
        let imputed = filter(&mut parts, options, &mut warnings)?;
        let coding = match model {
            Some(model) => fit_to_model::coding(model, &parts, options, &mut warnings)?,
            None => new_coding(&parts, options, &mut warnings)?,
        };
        let test_fraction = split(&mut parts, options, model, seed, &mut warnings)?;
        let targets: Vec<Targets> =
            parts.iter().map(|part| coding.targets(part)).collect::<Result<_>>()?;
        let (mut preprocessing, encoded) = encode(parts, &mut warnings)?;
        let mut sets = (encoded.into_iter().zip(targets))
            .map(|(Encoded { shape, inputs }, targets)| Dataset::new(shape, inputs, targets));
        let train = sets.next().ok_or_else(|| Error::input("there are no examples"))??;
        let (train, test) = (perturb(train, options, seed)?, sets.next().transpose()?);

        match (model, coding) {
            (None, Coding::Classes(classes)) => {
                warnings.extend(odd_classes(&train, &classes));
                preprocessing.classes = classes;
            }
            (Some(model), _) => check_against_training(&train, model, &mut warnings)?,
            _ => {}
        }
        if model.is_none() {
            preprocessing.trained_on = Some(train.fingerprint());
        }
        let sampling = Sampling {
            symmetrized: options.symmetrize,
            random_labels: options.random_labels,
            some_classes: !options.classes.is_empty(),
            standardized: matches!(preprocessing.normalization, Normalization::Standard { .. }),
            categorical: preprocessing.columns.iter().any(|column| !column.categories.is_empty()),
            imputed,
        };
        let spec = DataOptions { test_fraction, ..options.clone() }.spec();
        let warnings = without_repeats(warnings);
        let test_fingerprint = OnceLock::new();
        Ok(Data { train, test, preprocessing, sampling, warnings, spec, test_fingerprint })
    }
}

/// Inputs for `model`, without labels.
pub(crate) struct Unlabelled {
    pub encoded: Encoded,
    /// For each of the source's rows, whether it is among the inputs.
    pub kept: Vec<bool>,
    pub warnings: Vec<String>,
}

/// Reads the source's test split, or with `train_split` its training split, or all that it has.
pub(crate) fn for_prediction(
    options: &DataOptions,
    train_split: bool,
    model: &Model,
    observer: &dyn Observer,
) -> Result<Unlabelled> {
    let mut warnings = Vec::new();
    let request = Request {
        options,
        splits: [train_split, !train_split],
        labelled: false,
        known: Some(&model.preprocessing),
        input_shape: Some(model.example_shape()),
        observer,
    };
    let examples = Examples { labels: None, ..request.read(options.check()?, &mut warnings)?.0 };
    let (mut kept, mut parts) = (vec![false; examples.rows.len()], vec![examples]);
    filter(&mut parts, options, &mut warnings)?;
    parts[0].rows.iter().for_each(|&row| kept[row] = true);
    let encoded = encode(parts, options, Some(model), &mut warnings)?.1.remove(0);
    Ok(Unlabelled { encoded, kept, warnings: without_repeats(warnings) })
}

/// The names and places of the columns of `examples`, by which another table is read.
fn layout_of(examples: &Examples) -> Preprocessing {
    let Some(table) = &examples.table else { return Preprocessing::default() };
    Preprocessing {
        columns: table.columns.clone(),
        label: table.label.clone(),
        label_position: table.label_position,
        ignored: table.ignored,
        ..Preprocessing::default()
    }
}

/// The classes come from all examples, so that no seed or limit changes a network's outputs.
fn new_coding(
    parts: &[Examples],
    options: &DataOptions,
    warnings: &mut Vec<String>,
) -> Result<Coding> {
    if task_of(parts, options)? == Task::Regression {
        return Ok(Coding::Values);
    }
    let (train, classes) = (&parts[0], classes_of(parts.iter())?);
    if let [only] = &classes[..] {
        return Err(train.error(format!("every label is {only:?}; see --label and --classes")));
    }
    if let Some((row, word)) = train.labels()?.stray_word() {
        let cause = format!(
            "label {word:?} is a word among numbers; if it is a class, give --task \
                             classification"
        );
        options.task.ok_or_else(|| train.error_at(row, cause))?;
    }
    if options.task.is_none() && classes.len() > 20 && 10 * classes.len() > train.rows.len() {
        warnings.push(format!(
            "the labels make {} classes for {} examples; if they are quantities, give --task \
             regression",
            classes.len(),
            train.rows.len()
        ));
    }
    Ok(Coding::Classes(classes))
}

/// Holds out test examples where there are none, then applies `--limit`. Gives the share held out.
fn split(
    parts: &mut Vec<Examples>,
    options: &DataOptions,
    model: Option<&Model>,
    seed: u64,
    warnings: &mut Vec<String>,
) -> Result<Option<f64>> {
    let mut fraction = options.test_fraction.or(model.is_none().then_some(TEST_FRACTION));
    // What a run held out stays out of its training examples when another test set takes its place.
    let is_run = model.is_some_and(|model| model.preprocessing.trained_on.is_some());
    let keeps_split = is_run && options.test.is_some();
    if parts.len() > 1
        && !keeps_split
        && fraction.take().is_some()
        && options.test_fraction.is_some()
    {
        warnings.push("--test-fraction is not used, because there is test data".to_owned());
    }
    if let Some(fraction) = fraction.filter(|&fraction| fraction > 0.0) {
        let test = parts[0].hold_out(fraction, seed)?;
        if parts.len() == 1 {
            parts.push(test);
        }
    }
    let rows = &mut parts[0].rows;
    if let Some(limit) = options.limit.filter(|&limit| limit > rows.len()) {
        warnings.push(format!("--limit is {limit}, but only {} examples are left", rows.len()));
    }
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    Ok(fraction)
}

/// The inputs of each part. Whatever the model does not supply is fitted on the first part.
pub(super) fn encode(
    parts: Vec<Examples>,
    options: &DataOptions,
    model: Option<&Model>,
    warnings: &mut Vec<String>,
) -> Result<(Preprocessing, Vec<Encoded>)> {
    let is_table = parts[0].table.is_some();
    let stored = model.filter(|model| !is_imported(model)).map(|model| &model.preprocessing);
    let mut preprocessing = match stored {
        Some(stored) => stored.clone(),
        None => Preprocessing { columns: fit_columns(&parts[0]), ..layout_of(&parts[0]) },
    };
    // The test rows go first: they may share the training rows' memory, which is then free to move.
    let mut encoded = Vec::new();
    for part in parts.into_iter().rev() {
        let text = part.columns().iter().find(|column| !column.categories.is_empty());
        if let Some(column) = text.filter(|_| preprocessing.columns.is_empty()) {
            return Err(part.error(format!("column {:?} is text; training had none", column.name)));
        }
        let origin = part.origin.clone();
        encoded.insert(0, (Encoded::of(part, &preprocessing.columns, warnings)?, origin));
    }
    let first_shape = encoded[0].0.shape.clone();
    for (part, origin) in &mut encoded {
        match model {
            Some(model) => fit_shape(part, model),
            None => match_training(part, &first_shape),
        }
        .map_err(|error| error.in_file(origin))?;
    }
    let first = &mut encoded[0].0;
    if stored.is_none() && (is_table || options.missing.is_some()) {
        preprocessing.means = first.means();
        first.fill(&preprocessing.means);
    }
    preprocessing.normalization = match model {
        Some(model) => fit_to_model::normalization(model, first, options.normalize, warnings)?,
        None => first.fit(options.normalize, is_table),
    };
    for (part, origin) in &mut encoded {
        part.apply(&preprocessing).map_err(|error| error.in_file(origin))?;
    }
    Ok((preprocessing, encoded.into_iter().map(|(part, _)| part).collect()))
}

fn match_training(part: &mut Encoded, shape: &[usize]) -> Result<()> {
    let is_flat = part.shape.len() == 1 || shape.len() == 1;
    if part.shape != shape && !(is_flat && part.width() == shape.iter().product::<usize>()) {
        let own = &part.shape;
        return Err(Error::input(format!("test examples have shape {own:?}, not {shape:?}")));
    }
    part.shape = shape.to_vec();
    Ok(())
}

fn check_against_training(
    train: &Dataset,
    model: &Model,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let outputs = model.graph.outputs();
    if let Targets::Values { width, .. } = train.targets()
        && *width != outputs
    {
        return Err(Error::input(format!(
            "each example has {width} targets, and the model has {outputs} outputs; see --task"
        )));
    }
    let trained_on = model.preprocessing.trained_on.as_ref();
    if trained_on.is_some_and(|fingerprint| *fingerprint != train.fingerprint()) {
        warnings.push(
            "the examples under \"train\" are not the ones that this model was trained on, so the \
             gap is not its generalization gap; new examples go under --test"
                .to_owned(),
        );
    }
    Ok(())
}

fn without_repeats(warnings: Vec<String>) -> Vec<String> {
    warnings.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
