//! The hold-out certificate of a network.

use gengap_core::model::Model;
use gengap_core::record::{Evaluation, Measurement, Scores};
use gengap_core::{Dataset, Loss, Targets};
use gengap_measures::certificate::{Evidence, Repeats, Tally, keys, outputs};

use super::HoldoutOptions;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::certify::assess::{about_examples, measurement};
use crate::data::{self, DataOptions, Missing, Normalize};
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
    let held = data::held_out(&reading, &model, observer)?;
    record.warnings.extend(held.warnings.iter().cloned());
    let (examples, fingerprint) = (&held.train, held.train.fingerprint());
    if model.preprocessing.trained_on.as_ref() == Some(&fingerprint) {
        let cause = "these are the very examples that the model was trained on";
        return Err(Error::input(cause).in_file(options.holdout.to_string()));
    }
    let training = training_examples(&model, run, own, given, &mut record.warnings, observer)?;
    let held_keys = keys(examples);
    let repeats = training.as_ref().map(|train| Repeats::among(&keys(train), &held_keys));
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
    // Signs would hide a copy, and the test examples are not needed.
    let options = DataOptions { limit, symmetrize: false, test: None, ..own };
    match data::for_model(&options, model, recorded("seed").unwrap_or(0), observer) {
        Ok(found) => {
            let trained_on = model.preprocessing.trained_on.as_ref();
            let is_plain = given.classes.is_empty()
                && !run.is_some_and(|run| run.spec.contains_key("symmetrize"));
            if is_plain && trained_on.is_some_and(|own| *own != found.train.fingerprint()) {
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
