//! Finding the examples of the run that trained a model.

use gengap_core::backend::Network;
use gengap_core::options::from_spec;
use gengap_core::{Error, Observer, Record, Result};
use serde_json::{Map, Value};

use crate::seen::Seen;
use crate::split::Purpose;
use crate::{Data, DataOptions, Loaded, places};

/// A record's `spec`, as this release reads it.
pub fn recorded(record: &Record) -> Map<String, Value> {
    let mut spec = places::revealed(&record.spec);
    // In format 1, `limit` kept the first examples.
    if record.format == 1 && spec.contains_key("limit") {
        spec.insert("shuffled".to_owned(), true.into());
    }
    spec
}

/// The training and test examples of `run`, from its own files or from those that are `given`. They
/// are known by their hashes, so their order and any other rows beside them do not matter.
pub fn own_examples(
    given: &DataOptions,
    model: &dyn Network,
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
            let then: DataOptions = from_spec(&recorded(run))?;
            let draw = |allow_repeats| {
                let mut options =
                    DataOptions { classes: then.classes.clone(), allow_repeats, ..own.clone() };
                options.draw_as(&then);
                let purpose = Purpose::Measure(Some(&Seen::default()));
                let data = loaded.clone().prepare_for(purpose, &options, Some(model), seed)?;
                let is_own = Some(data.train.fingerprint()) == model.preprocessing().trained_on;
                Ok::<_, Error>(is_own.then_some(data.seen))
            };
            let with_copies = || Ok(draw(true)?.map(|seen| Seen { copied: true, ..seen }));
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
    let mut data = loaded.prepare_for(
        Purpose::Recall { seen, has_new_test: given.test.is_some() },
        &options,
        Some(model),
        seed,
    )?;
    let DataOptions { test_fraction, .. } = from_spec(&run.spec)?;
    data.spec = DataOptions { test_fraction, ..own }.spec();
    Ok(data)
}

/// As [`own_examples`], for the training examples alone. Their hashes spare reading a test file.
pub fn own_training(
    given: &DataOptions,
    model: &dyn Network,
    (run, seen): (&Record, Option<&Seen>),
    observer: &dyn Observer,
) -> Result<Data> {
    let mut run = run.clone();
    run.spec.retain(|name, _| name != "test" || seen.is_none());
    own_examples(given, model, (&run, seen), observer)
}

#[doc(hidden)]
impl DataOptions {
    /// The options that give these ones' examples of format 1, if those were others.
    pub fn as_in_format_1(&self) -> Option<Self> {
        (self.limit.is_some() && !self.shuffled).then(|| Self { shuffled: true, ..self.clone() })
    }
}
