//! The hold-out certificate of a network.

use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::record::{Entry, Measurement};
use gengap_core::score::Tally;
use gengap_core::{Dataset, Loss, Sampling, Targets, bail};
use gengap_data::{Data, HeldOut, Missing, Normalize, Seen, UnnamedIds, recorded};
use gengap_measures::certificate::{HOLDOUT, Units};

use super::HoldoutOptions;
use super::claims::{about_backbone, about_examples, about_groups, measurement};
use super::independence::{check_not_swapped, independence, unseen};
use super::losses::losses_of;
use super::squared::of_squared_error;
use crate::commands::scale::check_held_out;
use crate::stored::{Likeness, base_of, likeness};
use crate::{Error, ErrorKind, MeasureOptions, Observer, Record, Result};

/// The options' held-out examples, for the `model` in `file`. `run` is the record of the run that
/// trained it.
pub fn read(
    (model, file): (&dyn Network, &Path),
    run: Option<&Record>,
    options: &HoldoutOptions,
    observer: &dyn Observer,
) -> Result<HeldOut> {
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
    (reading.test_is_unlabeled, reading.hashes_suffice) =
        (given.test_is_unlabeled, given.hashes_suffice);
    let held = HeldOut::read(&reading, model, (run, Seen::by(model, file)?), observer)?;
    if let Some(base) = run.and_then(base_of)
        && !reading.allow_repeats
        && !held.repeats.is_some_and(|it| it.beyond_chance)
        && likeness(&base, (&held.examples, model), observer)? == Likeness::NearCopies
    {
        bail!(
            "many held-out examples are near copies of those that trained the run's --init, and the \
             bound needs others; if they are independent, give --allow-repeats"
        );
    }
    if is_imported && !given.test_is_unlabeled {
        check_held_out(model, (&held.examples, given), observer)?;
    }
    Ok(held)
}

/// Fills `record`'s scores and warnings. `tries` is the number of runs that the run's test examples
/// may have picked it from.
pub fn certify(
    (model, file): (&dyn Network, &Path),
    (run, tries): (Option<&Record>, usize),
    options: &HoldoutOptions,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Measurement> {
    let (held, run) =
        (read((model, file), run, options, observer)?, run.filter(|_| !model.is_imported()));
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
    if let (None, Some((train, held))) = (run, record.train.zip(record.test)) {
        check_not_swapped(train, held)?;
    }
    let found = bound(model, (examples, &held.groups, &held.ids), &options, assumptions, observer);
    let mut certificate = found.map_err(|error| error.in_file(options.holdout.to_string()))?;
    certificate.details.extend(held.repeats.map(|it| ("repeats".to_owned(), it.count.into())));
    certificate.details.insert("data_fingerprint".to_owned(), examples.fingerprint().into());
    Ok(certificate)
}

fn bound(
    model: &dyn Network,
    (examples, groups, ids): (&Dataset, &[u64], &UnnamedIds),
    options: &HoldoutOptions,
    mut assumptions: Vec<String>,
    observer: &dyn Observer,
) -> Result<Measurement> {
    assumptions.extend(about_backbone(model.preprocessing()));
    let (losses, scale) = losses_of(&*model.on(examples), options.range, observer)?;
    ids.check(&losses, examples.classes())?;
    let units = Units::new(losses, groups, scale)?;
    let mut found = match examples.targets() {
        Targets::Classes { count, .. } => measurement(
            units.evidence(options.confidence().each()),
            "this model",
            1.0 - 1.0 / *count as f64,
            &assumptions,
        )?,
        Targets::Values { values, .. } => {
            of_squared_error(&units, values.iter().map(|&it| it.into()), options, &assumptions)?
        }
    };
    about_groups(&mut found, !groups.is_empty());
    Ok(found)
}

/// Adds the certificate that a model's own test examples give, if `measures` ask for it. `unfit` is
/// why the caller knows them to be no hold-out.
pub fn certify_test(
    (model, data): (&dyn Network, &Data),
    measures: &MeasureOptions,
    unfit: Option<&str>,
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<()> {
    if !(measures.only.is_empty() || measures.only.iter().any(|id| id == HOLDOUT)) {
        return Ok(());
    }
    let mut options = HoldoutOptions {
        delta: measures.delta,
        range: measures.range,
        ..HoldoutOptions::default()
    };
    options.range.take_if(|_| data.train.classes().is_some());
    let is_unbounded = data.train.classes().is_none() && options.range.is_none();
    let unbounded = is_unbounded.then_some("needs the ends of the targets' scale; give --range");
    let sampling = Sampling { random_labels: 0.0, ..data.sampling.clone() };
    let assumptions =
        [about_examples(&sampling, &data.spec), unseen(options.confidence()).into()].concat();
    let found = match (
        &data.test,
        unfit.or(unbounded).map(str::to_owned).or_else(|| data.why_no_holdout()),
    ) {
        (Some(_), None) if sampling.grouped && data.seen.groups[1].is_empty() => {
            Err(Error::input("needs the test examples' groups; give --group"))
        }
        (Some(test), None) => {
            let scores = record.train.zip(record.test).filter(|_| model.is_imported());
            scores.map_or(Ok(()), |(train, test)| check_not_swapped(train, test)).and_then(|()| {
                bound(
                    model,
                    (test, &data.seen.groups[1], &data.last_ids),
                    &options,
                    assumptions,
                    observer,
                )
            })
        }
        (_, why) => Err(Error::input(why.unwrap_or_default())),
    };
    let entry = match found {
        Err(error) if error.kind() == ErrorKind::Input => {
            Entry::Skipped { skipped: error.cause().to_owned() }
        }
        found => Entry::Measured(found?),
    };
    record.measures.insert(HOLDOUT.to_owned(), entry);
    Ok(())
}
