//! Which examples a model is measured on: those given, or those of the run that trained it.

use gengap_core::{Dataset, bail};
use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::record::WarningKind;
use gengap_data::{Data, DataOptions, Seen, Source};

use crate::stored::{Likeness, base_of, likeness};
use crate::{Observer, Record, Result};

/// `None` if no examples were given and no run's can be found. `run` is the folder and the record of
/// the run that trained the model, and `seed` decides any split.
pub fn find(
    given: &DataOptions,
    model: &dyn Network,
    run: Option<(&Path, &Record)>,
    seed: u64,
    observer: &dyn Observer,
    record: &mut Record,
) -> Result<Option<Data>> {
    let nothing_given = given.spec().is_empty();
    let Some((folder, run)) = run else {
        return (!nothing_given)
            .then(|| gengap_data::for_model(given, (model, None), seed, observer))
            .transpose();
    };
    let seen = Seen::by(model, folder)?;
    let own =
        |run: &Record| gengap_data::own_examples(given, model, (run, seen.as_ref()), observer);
    let error = match own(run) {
        Ok(data) => {
            let base = given.test.as_ref().and_then(|_| base_of(run));
            base.map(|base| check_test(&base, (&data, model), seen.as_ref(), observer))
                .transpose()?;
            return Ok(Some(data));
        }
        Err(error) => observer.check().map(|()| error)?,
    };
    if given.test.is_none() && run.spec.contains_key("test") {
        let mut untested = run.clone();
        untested.spec.remove("test");
        if let Ok(mut data) = own(&untested) {
            observer.note(&error.to_string());
            data.warnings.push((
                WarningKind::Skipped,
                "the run's test data cannot be read; see --test".to_owned(),
            ));
            return Ok(Some(data));
        }
    }
    if nothing_given {
        observer.note(&error.to_string());
        record.warn([(WarningKind::Skipped, "the run's data cannot be read, or has changed; give --data for the measures that need it"
                .to_owned())]);
        return Ok(None);
    }
    if given.data.is_none() {
        return Err(error);
    }
    // For other examples than the run's own, only the options that say how to read them carry over.
    let mut other = given.or_recorded(&gengap_data::recorded(run))?;
    other.draw_as(given);
    other.test.clone_from(&given.test);
    let data = gengap_data::for_model(&other, (model, seen.as_ref()), seed, observer)?;
    check_test(folder, (&data, model), seen.as_ref(), observer)?;
    Ok(Some(data))
}

/// Refuses test examples that are near copies of those behind the `weights`.
fn check_test(
    weights: &Path,
    (data, model): (&Data, &dyn Network),
    seen: Option<&Seen>,
    observer: &dyn Observer,
) -> Result<()> {
    if let Some(test) = data.may_repeat(seen)
        && likeness(weights, (test, model), observer)? == Likeness::NearCopies
    {
        bail!(
            "many test examples are near copies of those that the run was trained on; give others \
             as --test, or --allow-repeats if they are independent"
        );
    }
    Ok(())
}

/// The inputs of `source`, prepared for `model`.
pub fn unlabelled(
    source: &Source,
    (given, data): (&DataOptions, &Data),
    model: &dyn Network,
    observer: &dyn Observer,
    record: &mut Record,
) -> Result<Dataset> {
    let mut options = DataOptions::of(source.clone());
    (options.reading, options.ignore) = (given.reading.clone(), given.ignore.clone());
    (options.normalize, options.missing) = (given.normalize, given.missing);
    let (encoded, warnings) = if model.is_imported() && !data.preprocessing.columns.is_empty() {
        (options.test, options.data) = (options.data.take(), given.data.clone());
        options.label.clone_from(&given.label);
        options.ignore.extend(given.group.clone());
        gengap_data::beside_training(&options, model, observer)?
    } else {
        let read = gengap_data::for_prediction(&options, false, model, observer)?;
        (read.encoded, read.warnings)
    };
    record.warn(warnings);
    encoded.without_targets()
}
