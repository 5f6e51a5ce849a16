//! The hold-out certificate of a network.

use std::path::Path;

use gengap_core::model::Model;
use gengap_core::record::{Evaluation, Measurement, Scores};
use gengap_core::{Dataset, Loss, Targets};
use gengap_measures::certificate::{Evidence, Tally, outputs};

use super::HoldoutOptions;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::certify::assess::{about_examples, measurement};
use crate::data::{self, DataOptions, HeldOut, Missing, Normalize, Seen};
use crate::{Error, Observer, Record, Result};

/// Fills `record`'s scores and warnings. `run` is the record of the run that trained the model in
/// `file`, and `tries` the number of runs that its test examples may have picked it from.
pub fn certify(
    (model, file): (&Model, &Path),
    (run, tries): (Option<&Record>, usize),
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    if !options.columns.is_empty() {
        return Err(Error::input("--columns is for a completed matrix; see --label and --ignore"));
    }
    let (given, is_imported) = (&options.data, data::is_imported(model));
    if is_imported
        && (given.normalize == Normalize::Standard || given.missing == Some(Missing::Mean))
    {
        return Err(Error::input(
            "--normalize standard and --missing mean would be fitted on the held-out examples, so \
             the model would not be fixed in advance; prepare them as its training data was",
        ));
    }
    let run = run.filter(|_| !is_imported);
    let reading = run.map_or(Ok(given.clone()), |run| given.or_recorded(&data::recorded(run)))?;
    let reading = DataOptions {
        data: given.data.clone(),
        test: Some(options.holdout.clone()),
        test_fraction: None,
        limit: given.limit,
        shuffled: given.shuffled,
        random_labels: 0.0,
        symmetrize: false,
        ..reading
    };
    let seen = Seen::by(model, file)?;
    let held = HeldOut::read(&reading, model, (run, seen), observer)?;
    let (examples, mut options) = (&held.examples, options.clone());
    record.warnings.extend(held.warnings.iter().cloned());
    if held.was_tested_on && tries > options.best_of {
        options.best_of = tries;
        record.spec["best_of"] = tries.into();
    }
    let mut assumptions = about_examples(&held.sampling, &held.spec);
    assumptions.extend(independence(
        held.repeats,
        examples.examples(),
        &options,
        &mut record.warnings,
    )?);

    let loss = model.loss.unwrap_or(Loss::CrossEntropy);
    let run_on = |data: &Dataset| outputs(&model.graph, &model.layers, data, observer);
    let found = run_on(examples)?;
    (record.test, record.classes) = (Some(evaluation(&found, examples, loss)), examples.classes());
    record.train = match (run, &held.train) {
        (Some(run), _) => run.train.filter(|_| run.command == "train"),
        (None, Some(train)) => Some(evaluation(&run_on(train)?, train, loss)),
        (None, None) => None,
    };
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
            of_squared_error(&pairs.collect::<Vec<_>>(), count, &options, &assumptions)?
        }
    };
    certificate.details.extend(held.repeats.map(|it| ("repeats".to_owned(), it.count.into())));
    certificate.details.insert("data_fingerprint".to_owned(), examples.fingerprint().into());
    Ok(certificate)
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
