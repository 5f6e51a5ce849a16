//! The hold-out certificate of a network.

use std::collections::HashSet;

use gengap_core::model::Model;
use gengap_core::record::{Evaluation, Measurement, Scores};
use gengap_core::{Dataset, Loss, Targets};
use gengap_measures::certificate::{Evidence, Repeats, Tally, keys, outputs};

use super::HoldoutOptions;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::certify::assess::{about_examples, measurement};
use crate::data::{self, Data, DataOptions, Missing, Normalize};
use crate::{Error, ErrorKind, Observer, Record, Result};

/// Fills `record`'s scores and warnings. `run` is the record of the run that trained the model.
pub fn certify(
    (model, warnings): (Model, Vec<String>),
    run: Option<&Record>,
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    record.warnings = warnings;
    if !options.columns.is_empty() {
        return Err(Error::input("--columns is for a completed matrix; see --label and --ignore"));
    }
    let (given, run) = (&options.data, run.filter(|_| !data::is_imported(&model)));
    if data::is_imported(&model)
        && (given.normalize == Normalize::Standard || given.missing == Some(Missing::Mean))
    {
        return Err(Error::input(
            "--normalize standard and --missing mean would be fitted on the held-out examples, so \
             the model would not be fixed in advance; prepare them as its training data was",
        ));
    }
    let own = run.map_or(Ok(given.clone()), |run| given.or_recorded(&run.spec))?;
    let DataOptions { label, ignore, task, normalize, missing, classes, .. } = own.clone();
    let (data, limit) = (Some(options.holdout.clone()), given.limit);
    let reading = DataOptions {
        data,
        label,
        ignore,
        task,
        normalize,
        missing,
        classes,
        limit,
        ..Default::default()
    };
    let held = held_out(reading, given, &model, observer)?;
    record.warnings.extend(held.warnings.iter().cloned());
    let (examples, fingerprint) = (&held.train, held.train.fingerprint());
    if model.preprocessing.trained_on.as_ref() == Some(&fingerprint) {
        let cause = "these are the very examples that the model was trained on";
        return Err(Error::input(cause).in_file(options.holdout.to_string()));
    }
    let training = training_examples(&model, run, own, given, &mut record.warnings, observer)?;
    let held_keys = keys(examples);
    let repeats = training.as_ref().map(|train| {
        let mut seen = keys(train);
        // The test of chance takes both sets to be of one kind.
        if let (Targets::Classes { labels, .. }, Targets::Classes { labels: kept, .. }, [_, ..]) =
            (train.targets(), examples.targets(), &given.classes[..])
        {
            let (kept, mut labels) = (HashSet::<&u32>::from_iter(kept), labels.iter());
            seen.retain(|_| labels.next().is_some_and(|label| kept.contains(label)));
        }
        Repeats::among(&seen, &held_keys)
    });
    let mut assumptions = about_examples(&held.sampling, &held.spec);
    assumptions.extend(independence(repeats, &held_keys, options, &mut record.warnings)?);

    let loss = model.loss.unwrap_or(Loss::CrossEntropy);
    let run_on = |data: &Dataset| outputs(&model.graph, &model.layers, data, observer);
    let found = run_on(examples)?;
    (record.test, record.classes) = (Some(evaluation(&found, examples, loss)), examples.classes());
    if let Some(train) = training.filter(|_| run.is_none()) {
        record.train = Some(evaluation(&run_on(&train)?, &train, loss));
    }
    record.train =
        record.train.or(run.filter(|run| run.command == "train").and_then(|run| run.train));
    let (count, delta) = (examples.examples(), options.confidence().each());
    let mut certificate = match examples.targets() {
        Targets::Classes { count: classes, .. } => {
            let errors = Tally::of(&found, examples, loss).errors;
            let evidence = Evidence::Binomial { examples: count, errors, delta };
            measurement(evidence, "this model", 1.0 - 1.0 / *classes as f64, &assumptions)?
        }
        Targets::Values { values, .. } => {
            let pairs =
                found.iter().zip(values).map(|(&output, &target)| (output.into(), target.into()));
            of_squared_error(&pairs.collect::<Vec<_>>(), count, options, &assumptions)?
        }
    };
    certificate.details.extend(repeats.map(|it| ("repeats".to_owned(), it.count.into())));
    certificate.details.insert("data_fingerprint".to_owned(), fingerprint.into());
    Ok(certificate)
}

/// The held-out examples, as `train`. Of an imported model, only the training file knows the order
/// of a table's columns and their categories.
fn held_out(
    reading: DataOptions,
    given: &DataOptions,
    model: &Model,
    observer: &dyn Observer,
) -> Result<Data> {
    if !data::is_imported(model) || given.data.is_none() {
        let held = data::held_out(&reading, model, observer)?;
        if data::is_imported(model) && held.sampling.categorical {
            return Err(Error::input(
                "a text column's categories would be read from the held-out examples; give the \
                 training table with --data",
            ));
        }
        return Ok(held);
    }
    let (data, test) = (given.data.clone(), reading.data.clone());
    let both = DataOptions { data, test, limit: None, ..reading.clone() };
    let mut held = data::for_model(&both, model, 0, observer)?;
    let test = held.test.take().ok_or_else(|| Error::input("there are no held-out examples"))?;
    held.train = match reading.limit.filter(|&limit| limit < test.examples()) {
        Some(limit) => test.select(&Vec::from_iter(0..limit))?,
        None => test,
    };
    held.spec = reading.spec();
    Ok(held)
}

/// The examples that the model was trained on, where they can be had.
fn training_examples(
    model: &Model,
    run: Option<&Record>,
    own: DataOptions,
    given: &DataOptions,
    warnings: &mut Vec<String>,
    observer: &dyn Observer,
) -> Result<Option<Dataset>> {
    if own.data.is_none() {
        return Ok(None);
    }
    let recorded = |name: &str| run?.spec.get(name)?.as_u64();
    let limit = recorded("limit").map(|limit| limit as usize);
    // Other classes would change which rows the run's split and limit took.
    let classes = match run {
        Some(run) => DataOptions::from_spec(&run.spec)?.classes,
        None => own.classes.clone(),
    };
    let options = DataOptions { limit, classes, test: None, ..own };
    let load = |symmetrize| {
        let options = DataOptions { symmetrize, ..options.clone() };
        data::for_model(&options, model, recorded("seed").unwrap_or(0), observer)
    };
    // Signs would hide a copy.
    match load(false) {
        Ok(found) => {
            let fingerprint = match options.symmetrize {
                true => load(true)?.train.fingerprint(),
                false => found.train.fingerprint(),
            };
            let is_whole = run.is_some() || given.classes.is_empty();
            let trained_on = model.preprocessing.trained_on.as_ref();
            if is_whole && trained_on.is_some_and(|own| *own != fingerprint) {
                warnings.push(
                    "the training examples are no longer the ones that the model was trained on, \
                     so repeats of those may have been missed"
                        .to_owned(),
                );
            }
            Ok(Some(found.train))
        }
        Err(error) if given.data.is_none() && error.kind() == ErrorKind::Input => {
            warnings.push(format!("the run's training examples cannot be read ({error})"));
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

fn evaluation(outputs: &[f32], data: &Dataset, loss: Loss) -> Evaluation {
    let Targets::Values { values, width } = data.targets() else {
        return Tally::of(outputs, data, loss).evaluation(data.examples());
    };
    let mean = |power: i32| {
        let residuals = outputs.iter().zip(values).map(|(a, b)| f64::from(a - b).abs().powi(power));
        residuals.sum::<f64>() / values.len() as f64
    };
    Evaluation::new(
        data.examples(),
        Scores::regression(mean(2) * *width as f64, mean(2).sqrt(), mean(1)),
    )
}
