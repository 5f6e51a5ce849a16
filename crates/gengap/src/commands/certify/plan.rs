//! A certifying run that has been checked against its data, and its way to a finished folder.

use std::sync::Arc;

use gengap_core::memory;
use gengap_core::model::Layer;
use gengap_core::options::to_spec;
use gengap_core::record::{Entry, WarningKind};
use gengap_data::{Split, places};
use gengap_formats::files::Partial;
use gengap_measures::certificate::DISINTEGRATED;
use serde_json::json;

use super::assess::assess;
use super::choose::{choose, size_of_inputs, usual_epochs};
use super::files::{Manifest, save_weights};
use super::parts::{Stack, data_free_mean, seed_of};
use super::{CertifyOptions, Terms};
use crate::commands::train;
use crate::run::{self, Attempt, Cost, Folder, Outline, Resuming, run_id};
use crate::{Record, Result};

/// What remains of the training settings where no prior is trained.
const UNTRAINED: &[&str] = &["arch", "loss", "no_bias"];

pub(crate) struct Plan {
    /// Its id is decided by all but δ and `best_of`, which change no network.
    outline: Outline,
    /// The plan for the prior's mean.
    prior: train::Plan,
    options: CertifyOptions,
    split: Arc<Split>,
    terms: Terms,
    epochs: usize,
}

impl Plan {
    pub fn new(options: CertifyOptions, split: Arc<Split>) -> Result<Self> {
        let data = Arc::clone(split.prior.as_ref().unwrap_or(&split.all));
        let prior = train::Plan::new(&options.prior_training(), data)?;
        let (terms, examples) = (options.terms(), split.bound_rows.len());
        let epochs = options.given_posterior_epochs();
        let usual = usual_epochs(examples, terms.is_learned());
        let epochs = if terms.has_no_posterior() { 0 } else { epochs.unwrap_or(usual) };

        // The lifted examples twice over, and the posterior with its optimizer and its checkpoints.
        let layers = prior.initial_layers()?;
        let first = terms.first_random(layers.len());
        let width = prior.graph.nodes()[prior.graph.input_of(first)].width();
        let random: usize = layers[first..].iter().map(Layer::parameters).sum();
        let bytes = 4 * (2 * width * split.all.train.examples() + 48 * random);
        memory::check(bytes, memory::limit(), "choose a smaller --arch or --posterior-layers")?;

        let cost = Cost {
            work: prior.multiply_adds + 8.0 * random as f64 * examples as f64 * epochs as f64,
            memory: prior.outline.cost.memory.max(bytes),
            weights: 2 * prior.outline.cost.weights,
        };

        let mut spec = prior.outline.spec.clone();
        if !terms.is_learned() {
            spec.retain(|name, _| {
                UNTRAINED.contains(&&**name) || split.all.spec.contains_key(name)
            });
        }
        spec.extend(to_spec(terms));
        spec.extend(to_spec(json!({"features": options.features})));
        places::conceal(&mut spec);
        spec.extend(
            options.given_posterior_epochs().map(|it| ("posterior_epochs".into(), it.into())),
        );
        let id = run_id(&json!({
            "command": "certify",
            "prior": prior.outline.id,
            "data": split.all.identity(),
            "posterior": (!terms.has_no_posterior()).then_some([split.bound_rows.len(), first, epochs]),
        }))?;
        Ok(Self { outline: Outline { id, spec, cost }, prior, options, split, terms, epochs })
    }
}

impl run::Plan for Plan {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    /// Format 1 lost the noise of the draws on inputs so small that their squares underflow.
    fn stands(&self, finished: &Record, folder: &Folder) -> Result<bool> {
        let is_sound = finished.format > 1 || size_of_inputs(&self.split.all.train) > -30;
        Ok(is_sound && Manifest::read(folder.path()).is_ok())
    }

    /// A finished run with another δ is only counted again. The weights are always kept, because
    /// nothing could be verified without them.
    fn execute(&self, attempt: &Attempt) -> Result<(Record, Option<Partial>)> {
        let Attempt { folder, finished, observer, .. } = *attempt;
        let (mut record, bound) = (self.outline.record("certify"), self.split.bound()?);
        let (stack, selection) = match finished.cloned().zip(Manifest::read(folder.path()).ok()) {
            Some((finished, manifest)) => {
                observer.note("this network was already trained; counting its errors again");
                (record.history, record.validation) = (finished.history, finished.validation);
                record.adopt_choice();
                let (stack, selection) = manifest.load(folder.path(), self.terms)?;
                let lifted = stack.lift(&bound, observer)?;
                assess(&stack, &selection, (&self.split, &lifted), &mut record, observer)?;
                (stack, selection)
            }
            None => {
                let stack = self.trained_prior(attempt, &mut record)?;
                let lifted = stack.lift(&bound, observer)?;
                let resuming = Resuming::new(folder, &self.outline.id, observer);
                let (selection, history) = choose(&stack, &lifted, self.epochs, &resuming)?;
                if !self.terms.is_learned() {
                    record.history = history;
                }
                let drawn =
                    assess(&stack, &selection, (&self.split, &lifted), &mut record, observer)?;
                save_weights(folder, (&stack, &selection), drawn, &self.options.train.arch)?;
                (stack, selection)
            }
        };
        record.warn(self.split.all.warnings.clone());
        let idle = "a data-free prior is not trained, so the options for training it, such as --lr, \
                    had no effect";
        record.warn(
            self.options.has_idle_settings().then(|| (WarningKind::NoEffect, idle.to_owned())),
        );
        if selection.seed != seed_of(&selection.posterior)
            && record.measures.contains_key(DISINTEGRATED)
        {
            let skipped = "its draw followed from the run's seed, and cannot be checked; \
                           --overwrite makes a new one";
            record.measures[DISINTEGRATED] = Entry::Skipped { skipped: skipped.to_owned() };
        }
        self.prior.store_examples(folder)?;
        let manifest = Manifest::write(folder, (&stack, &selection), &self.split, &record)?;
        Ok((record, Some(manifest)))
    }
}

impl Plan {
    fn trained_prior(&self, attempt: &Attempt, record: &mut Record) -> Result<Stack> {
        if self.terms.is_learned() {
            let unsaved = Attempt { finished: None, keep_weights: false, ..*attempt };
            return Stack::new(self.prior.fit(&unsaved, record)?, self.terms);
        }
        let mean = data_free_mean(&self.prior.initial_layers()?, self.terms.seed);
        let mut model = self.prior.model(mean)?;
        model.init = Some(model.layers.clone());
        Stack::new(model, self.terms)
    }
}
