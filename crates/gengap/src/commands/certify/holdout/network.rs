//! The hold-out certificate of a network.

use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::record::Measurement;
use gengap_core::score::{Tally, outputs};
use gengap_core::{Dataset, Loss, Targets, bail};
use gengap_data::{HeldOut, Missing, Normalize, Seen, recorded};
use gengap_measures::certificate::Evidence;

use super::HoldoutOptions;
use super::independence::independence;
use super::squared::of_squared_error;
use crate::commands::certify::assess::{about_examples, measurement};
use crate::{Observer, Record, Result};

/// Fills `record`'s scores and warnings. `run` is the record of the run that trained the model in
/// `file`, and `tries` the number of runs that its test examples may have picked it from.
pub fn certify(
    (model, file): (&dyn Network, &Path),
    (run, tries): (Option<&Record>, usize),
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    if !options.columns.is_empty() {
        bail!("--columns is for a completed matrix; see --label and --ignore");
    }
    let (given, is_imported) = (&options.data, model.is_imported());
    if is_imported
        && (given.normalize == Normalize::Standard || given.missing == Some(Missing::Mean))
    {
        bail!(
            "--normalize standard and --missing mean would be fitted on the held-out examples, so \
             the model would not be fixed in advance; prepare them as its training data was"
        );
    }
    let run = run.filter(|_| !is_imported);
    let mut reading = run.map_or(Ok(given.clone()), |run| given.or_recorded(&recorded(run)))?;
    reading.draw_as(given);
    (reading.data, reading.test) = (given.data.clone(), Some(options.holdout.clone()));
    let seen = Seen::by(model, file)?;
    let held = HeldOut::read(&reading, model, (run, seen), observer)?;
    let (examples, mut options) = (&held.examples, options.clone());
    record.warn(held.warnings.iter().cloned());
    if held.was_tested_on && tries > options.best_of {
        options.best_of = tries;
        record.spec["best_of"] = tries.into();
    }
    let mut assumptions = about_examples(&held.sampling, &held.spec);
    assumptions.extend(independence(held.repeats, examples.examples(), &options, record)?);

    let loss = model.model().and_then(|model| model.loss).unwrap_or(Loss::CrossEntropy);
    let loss = if examples.classes().is_some() { loss } else { Loss::Squared };
    let score = |data: &Dataset| Tally::of(&*model.on(data), loss, observer);
    let tally = score(examples)?;
    (record.test, record.classes) = (Some(tally.scores(&*model.on(examples))?), examples.classes());
    record.train = match (run, &held.train) {
        (Some(run), _) => run.train.filter(|_| run.command == "train"),
        (None, Some(train)) => Some(score(train)?.scores(&*model.on(train))?),
        (None, None) => None,
    };
    let (count, delta) = (examples.examples(), options.confidence().each());
    let mut certificate = match examples.targets() {
        Targets::Classes { count: classes, .. } => {
            let evidence = Evidence::Binomial { examples: count, errors: tally.errors, delta };
            measurement(evidence, "this model", 1.0 - 1.0 / *classes as f64, &assumptions)?
        }
        Targets::Values { values, .. } => {
            let found = outputs(&*model.on(examples), observer)?;
            let pairs =
                found.iter().zip(values).map(|(&output, &target)| (output.into(), target.into()));
            of_squared_error(&pairs.collect::<Vec<_>>(), count, &options, &assumptions)?
        }
    };
    certificate.details.extend(held.repeats.map(|it| ("repeats".to_owned(), it.count.into())));
    certificate.details.insert("data_fingerprint".to_owned(), examples.fingerprint().into());
    Ok(certificate)
}
