//! Finding the examples of the run that trained a model.

use std::path::Path;

use gengap_core::model::Model;
use serde_json::{Map, Value};

use super::seen::Seen;
use super::split::Purpose;
use super::{Data, DataOptions, Loaded};
use crate::folder::holds;
use crate::{Error, Observer, Record, Result, places};

/// A record's `spec`, as this release reads it.
pub(crate) fn recorded(record: &Record) -> Map<String, Value> {
    let mut spec = places::revealed(&record.spec);
    // In format 1, `limit` kept the first examples.
    if record.format == 1 && spec.contains_key("limit") {
        spec.insert("shuffled".to_owned(), true.into());
    }
    spec
}

/// The training and test examples of `run`, from its own files or from those that are `given`. They
/// are known by their hashes, so their order and any other rows beside them do not matter.
pub(crate) fn own_examples(
    given: &DataOptions,
    model: &Model,
    (run, seen): (&Record, Option<&Seen>),
    observer: &dyn Observer,
) -> Result<Data> {
    let seed = run.spec.get("seed").and_then(Value::as_u64).unwrap_or(0);
    let own = given.or_recorded(&recorded(run))?;
    let loaded = Loaded::read(&own, Some(model), observer)?;
    let drawn;
    let seen = match seen {
        Some(seen) => seen,
        // A run that stored no hashes draws its split again, which the fingerprint must confirm.
        None => {
            let DataOptions {
                classes,
                test_fraction,
                limit,
                shuffled,
                random_labels,
                symmetrize,
                ..
            } = DataOptions::from_spec(&recorded(run))?;
            let draw = |allow_repeats| {
                let options = DataOptions {
                    classes: classes.clone(),
                    test_fraction,
                    limit,
                    shuffled,
                    random_labels,
                    symmetrize,
                    allow_repeats,
                    ..own.clone()
                };
                let purpose = Purpose::Measure(Some(&Seen::default()));
                let data = loaded.clone().prepare_for(purpose, &options, Some(model), seed)?;
                let is_own = Some(data.train.fingerprint()) == model.preprocessing.trained_on;
                Ok::<_, Error>(is_own.then_some(data.seen))
            };
            let with_copies = || Ok(draw(true)?.map(Seen::with_copies));
            let found = draw(own.allow_repeats)?
                .map_or_else(with_copies, |seen| Ok::<_, Error>(Some(seen)))?;
            let cause = "it has changed: its examples are not the ones that the run was trained on";
            drawn = found.ok_or_else(|| {
                Error::input(cause)
                    .in_file(own.check().map(ToString::to_string).unwrap_or_default())
            })?;
            &drawn
        }
    };
    let options = DataOptions { limit: given.limit, ..own.clone() };
    let mut data = loaded.prepare_for(Purpose::Recall(seen), &options, Some(model), seed)?;
    let DataOptions { test_fraction, .. } = DataOptions::from_spec(&run.spec)?;
    data.spec = DataOptions { test_fraction, ..own }.spec();
    Ok(data)
}

/// In format 1, `limit` kept the first examples. If `out` holds another run than `id`, it may be
/// such a one, which these options would find.
pub(crate) fn with_first_examples(
    options: &DataOptions,
    out: &Path,
    id: &str,
) -> Option<DataOptions> {
    let may_differ =
        options.limit.is_some() && !options.shuffled && out.exists() && !holds(out, id);
    may_differ.then(|| DataOptions { shuffled: true, ..options.clone() })
}
