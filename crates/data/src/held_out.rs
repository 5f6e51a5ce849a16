//! Examples for a hold-out certificate, compared with all that the model is known to have seen.

use gengap_core::model::Sketch;
use std::collections::HashSet;

use gengap_core::backend::Network;
use gengap_core::record::Warning;
use gengap_core::{Dataset, Error, Observer, Record, Result, Sampling, bail, refuse};
use serde_json::{Map, Value};

use crate::keys::inputs_of;
use crate::label_shift::check_alike;
use crate::options::IF_NATURAL;
use crate::repeats::Repeats;
use crate::seen::{Seen, in_sketches, overlap};
use crate::split::{GROUPED, Purpose};
use crate::twins::have_twins;
use crate::{Data, DataOptions, Loaded, UnnamedIds, is_named, own_training};

const NEEDS_GROUPS: &str =
    "the model's training examples came in groups, so these need theirs too; see --group";

pub struct HeldOut {
    pub examples: Dataset,
    /// The model's training examples, where they can be read.
    pub train: Option<Dataset>,
    /// `None` where the training examples are unknown.
    pub repeats: Option<Repeats>,
    /// Whether only the hashes of the training examples were left to compare, which miss near copies.
    pub by_hashes: bool,
    /// Whether some are among the test examples of the run that trained the model.
    pub was_tested_on: bool,
    /// Each example's group, if they come in groups, and its row in the source.
    pub groups: Vec<u64>,
    pub rows: Vec<usize>,
    pub ids: UnnamedIds,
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
        if options.augmented {
            bail!(
                "the training examples come with random transforms, which would hide any that are held out; give a loader without those"
            );
        }
        let (mut lost, mut by_hashes) = (None, false);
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
                // A run that was told of no groups may have had their column all the same.
                let group = options
                    .group
                    .clone()
                    .filter(|_| run.is_some_and(|it| !it.spec.contains_key("group")));
                let is_ungrouped = seen.as_ref().is_none_or(|it| it.groups[0].is_empty());
                let given = DataOptions {
                    data: options.data.clone(),
                    group: group.filter(|_| is_ungrouped),
                    ..Default::default()
                };
                let own =
                    run.map(|run| own_training(&given, model, (run, seen.as_ref()), observer));
                match own.transpose() {
                    Ok(train) => {
                        if let Some(train) = &train {
                            let sets = [train, &held].map(|it| it.train.targets());
                            check_alike(sets, held.sampling.grouped, options)?;
                        }
                        (held, train)
                    }
                    Err(error) if seen.is_some() && given.data.is_none() => {
                        lost = Some(error).filter(|_| !options.allow_repeats);
                        by_hashes = lost.take_if(|_| options.hashes_suffice).is_some();
                        (held, None)
                    }
                    Err(error) => return Err(needs_training(error, observer)),
                }
            }
        };
        let stored = model.preprocessing();
        if stored.group.is_some() && held.seen.groups[0].is_empty() {
            bail!("{NEEDS_GROUPS}");
        }
        Self::checked(
            options,
            (held, train),
            (seen, lost),
            (&stored.sketches, stored.trained_on.as_ref()),
            observer,
        )
        .map(|held| Self { by_hashes, ..held })
    }

    /// `lost` is why the training examples could not be read, and `stored` what a model's file
    /// keeps of them.
    fn checked(
        options: &DataOptions,
        (held, train): (Data, Option<Data>),
        (seen, lost): (Option<Seen>, Option<Error>),
        (sketches, trained_on): (&[Sketch], Option<&String>),
        observer: &dyn Observer,
    ) -> Result<Self> {
        let name = options.test.as_ref().map(ToString::to_string).unwrap_or_default();
        let Data {
            train: examples,
            seen: own,
            ids,
            last_ids,
            sampling,
            spec,
            warnings,
            rows: [rows, _],
            ..
        } = held;
        let [groups, _] = own.groups.clone();
        let trained =
            seen.iter().chain(train.iter().map(|it| &it.seen)).flat_map(|it| &it.groups[0]);
        let trained: HashSet<&u64> = trained.collect();
        if groups.is_empty() && !trained.is_empty() {
            refuse!(&name, "{NEEDS_GROUPS}");
        }
        if let shared @ 1.. = groups.iter().filter(|it| trained.contains(it)).count() {
            refuse!(
                &name,
                "{shared} of these examples are of groups that the model was trained on, and the bound needs others"
            );
        }
        let inputs = inputs_of(&own.train);
        let seen = seen.or(train.as_ref().map(|train| train.seen.clone()));
        let copied = own.copied || seen.as_ref().is_some_and(|seen| seen.copied);
        let repeats = seen.as_ref().map(|seen| overlap(&seen.inputs(), &inputs, copied));
        let (train, trained_ids) = train.map(|train| (train.train, train.ids)).unzip();
        if !repeats.is_some_and(|repeats| repeats.beyond_chance) {
            if in_sketches(sketches, &inputs) || trained_on == Some(&examples.fingerprint()) {
                refuse!(
                    &name,
                    "the model's file shows that it was trained on some of these examples; the \
                     bound needs examples that it never saw"
                );
            }
            if let Some(trained) = trained_ids.filter(|_| !options.allow_repeats) {
                ids.check_new_to(&trained).map_err(|error| error.in_file(&name))?;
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
        if !options.allow_repeats
            && !is_named(&name)
            && groups.is_empty()
            && have_twins(&examples, None)
        {
            refuse!(&name, "{GROUPED}; {IF_NATURAL}");
        }
        let tested: HashSet<u64> = seen.iter().flat_map(|seen| inputs_of(&seen.test)).collect();
        let was_tested_on = inputs.iter().any(|input| tested.contains(input));
        Ok(Self {
            examples,
            train,
            repeats,
            by_hashes: false,
            was_tested_on,
            groups,
            rows,
            ids: last_ids,
            sampling,
            spec,
            warnings,
        })
    }
}

/// As [`HeldOut::read`], for a predictor that gengap does not run. The inputs are only compared.
pub fn fresh_rows(
    options: &DataOptions,
    seen: Option<Seen>,
    observer: &dyn Observer,
) -> Result<HeldOut> {
    let (data, test) = match &options.data {
        Some(_) => (options.data.clone(), options.test.clone()),
        None => (options.test.clone(), None),
    };
    let (keep, normalize) = (vec!["*".to_owned()], crate::Normalize::None);
    let own = DataOptions { data, test, keep, normalize, ..options.clone() };
    let mut first =
        Loaded::read(&own, None, observer)?.prepare_for(Purpose::Holdout, &own, None, 0)?;
    let sets = if own.test.is_some() { (first.take_test()?, Some(first)) } else { (first, None) };
    HeldOut::checked(options, sets, (seen, None), (&[], None), observer)
}

fn needs_training(error: Error, observer: &dyn Observer) -> Error {
    observer.check().err().unwrap_or_else(|| Error::input(format!(
        "the run's training examples are needed, to check that none is held out, not even rounded \
         ({error}); give them with --data"
    )))
}
