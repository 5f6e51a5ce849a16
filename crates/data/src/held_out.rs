//! Examples for a hold-out certificate, compared with all that the model is known to have seen.

use std::collections::HashSet;

use gengap_core::backend::Network;
use gengap_core::record::Warning;
use gengap_core::{Dataset, Error, Observer, Record, Result, Sampling, bail, refuse};
use serde_json::{Map, Value};

use crate::keys::inputs_of;
use crate::repeats::Repeats;
use crate::seen::{Seen, in_sketches, overlap};
use crate::split::{GROUPED, IF_NATURAL, Purpose};
use crate::twins::have_twins;
use crate::{Data, DataOptions, Loaded, is_named, own_examples};

pub struct HeldOut {
    pub examples: Dataset,
    /// The model's training examples, where they can be read.
    pub train: Option<Dataset>,
    /// `None` where the training examples are unknown.
    pub repeats: Option<Repeats>,
    /// Whether some are among the test examples of the run that trained the model.
    pub was_tested_on: bool,
    pub sampling: Sampling,
    pub spec: Map<String, Value>,
    pub warnings: Vec<Warning>,
}

impl HeldOut {
    /// The options' `test` is held out, and their `data` is what the model was trained on. `run` is
    /// the record of the run that trained it, and `seen` what that run stored of its examples.
    pub fn read(
        options: &DataOptions,
        model: &dyn Network,
        (run, seen): (Option<&Record>, Option<Seen>),
        observer: &dyn Observer,
    ) -> Result<Self> {
        let name = options.test.as_ref().map(ToString::to_string).unwrap_or_default();
        let mut lost = None;
        let (held, train) = match (run, &options.data) {
            // Only the training file knows the order of an imported model's columns and categories.
            (None, Some(_)) => {
                let loaded = Loaded::read(options, Some(model), observer)?;
                let mut train = loaded.prepare_for(Purpose::Holdout, options, Some(model), 0)?;
                (train.take_test()?, Some(train))
            }
            _ => {
                let alone =
                    DataOptions { data: options.test.clone(), test: None, ..options.clone() };
                let loaded = Loaded::read_test(&alone, model, observer)?;
                let held = loaded.prepare_for(Purpose::Holdout, &alone, Some(model), 0)?;
                if model.is_imported() && held.sampling.categorical {
                    bail!(
                        "a text column's categories would be read from the held-out examples; give \
                         the training table with --data"
                    );
                }
                let given = DataOptions { data: options.data.clone(), ..Default::default() };
                let own =
                    run.map(|run| own_examples(&given, model, (run, seen.as_ref()), observer));
                match own.transpose() {
                    Ok(train) => (held, train),
                    Err(error) if seen.is_some() && given.data.is_none() => {
                        lost = Some(error).filter(|_| !options.allow_repeats);
                        (held, None)
                    }
                    Err(error) => return Err(needs_training(error, observer)),
                }
            }
        };
        let Data { train: examples, seen: own, sampling, spec, warnings, .. } = held;
        let inputs = inputs_of(&own.train);
        let seen = seen.or(train.as_ref().map(|train| train.seen.clone()));
        let copied = own.copied || seen.as_ref().is_some_and(|seen| seen.copied);
        let repeats = seen.as_ref().map(|seen| overlap(&seen.inputs(), &inputs, copied));
        let train = train.map(|train| train.train);
        if !repeats.is_some_and(|repeats| repeats.beyond_chance) {
            let preprocessing = model.preprocessing();
            if in_sketches(&preprocessing.sketches, &inputs)
                || preprocessing.trained_on == Some(examples.fingerprint())
            {
                refuse!(
                    &name,
                    "the model's file shows that it was trained on some of these examples; the \
                     bound needs examples that it never saw"
                );
            }
            // Hashes find exact copies alone.
            if let Some(error) = lost {
                return Err(needs_training(error, observer));
            }
            if !options.allow_repeats && train.iter().any(|it| have_twins(&examples, Some(it))) {
                refuse!(
                    &name,
                    "many of these examples are near copies of training examples, or of one group \
                     with them, and the bound needs others; {IF_NATURAL}"
                );
            }
        }
        if !options.allow_repeats && !is_named(&name) && have_twins(&examples, None) {
            refuse!(&name, "{GROUPED}; {IF_NATURAL}");
        }
        let tested: HashSet<u64> = seen.iter().flat_map(|seen| inputs_of(&seen.test)).collect();
        let was_tested_on = inputs.iter().any(|input| tested.contains(input));
        Ok(Self { examples, train, repeats, was_tested_on, sampling, spec, warnings })
    }
}

fn needs_training(error: Error, observer: &dyn Observer) -> Error {
    observer.check().err().unwrap_or_else(|| Error::input(format!(
        "the run's training examples are needed, to check that none is held out, not even rounded \
         ({error}); give them with --data"
    )))
}
