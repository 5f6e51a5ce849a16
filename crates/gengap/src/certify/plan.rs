//! A certifying run that has been checked against its data, and its way to a finished folder.

use gengap_core::model::Layer;
use gengap_core::record::Entry;
use gengap_measures::certificate::DISINTEGRATED;
use serde_json::{Map, Value, json};

use super::assess::assess;
use super::choose::{choose, size_of_inputs, usual_epochs};
use super::files::{Manifest, save_weights};
use super::options::settings;
use super::parts::{Stack, data_free_mean, seed_of};
use super::{CertifyOptions, Terms};
use crate::data::Split;
use crate::folder::{Folder, run_id};
use crate::train::{self, Keep};
use crate::{Observer, Record, Result, TrainOptions, memory};

/// What remains of the training settings where no prior is trained.
const UNTRAINED: &[&str] = &["arch", "loss", "no_bias"];

pub(crate) struct Plan<'a> {
    /// Decided by all but δ and `best_of`, which change no network.
    pub id: String,
    pub spec: Map<String, Value>,
    /// The estimated peak memory in bytes, beyond the data itself.
    pub memory: usize,
    /// The multiply-adds of training, roughly.
    pub multiply_adds: f64,
    /// The plan for the prior's mean.
    pub prior: train::Plan<'a>,
    options: &'a CertifyOptions,
    split: &'a Split,
    terms: Terms,
    epochs: usize,
}

impl<'a> Plan<'a> {
    /// `training` is the options' [`CertifyOptions::prior_training`].
    pub fn new(
        options: &'a CertifyOptions,
        training: &'a TrainOptions,
        split: &'a Split,
    ) -> Result<Self> {
        let prior = train::Plan::new(training, split.prior.as_ref().unwrap_or(&split.all))?;
        let (terms, examples) = (options.terms(), split.bound_rows.len());
        let epochs = options.given_posterior_epochs();
        let epochs = epochs.unwrap_or(usual_epochs(examples, terms.is_learned()));

        // The lifted examples twice over, and the posterior with its optimizer.
        let layers = prior.initial_layers()?;
        let first = terms.first_random(layers.len());
        let width = prior.graph.nodes()[prior.graph.input_of(first)].width();
        let random: usize = layers[first..].iter().map(Layer::parameters).sum();
        let bytes = 4 * (2 * width * split.all.train.examples() + 24 * random);
        memory::check(bytes, memory::limit(), "choose a smaller --arch or --posterior-layers")?;

        let memory = prior.memory.max(bytes);
        let multiply_adds =
            prior.multiply_adds + 8.0 * random as f64 * examples as f64 * epochs as f64;

        let mut spec = prior.spec.clone();
        if !terms.is_learned() {
            spec.retain(|name, _| {
                UNTRAINED.contains(&&**name) || split.all.spec.contains_key(name)
            });
        }
        spec.extend(settings(terms));
        spec.extend(
            options.given_posterior_epochs().map(|it| ("posterior_epochs".into(), it.into())),
        );
        let id = run_id(&json!({
            "command": "certify",
            "prior": prior.id,
            "data": split.all.identity(),
            "posterior": [split.bound_rows.len(), first, epochs],
        }))?;
        Ok(Self { id, spec, memory, multiply_adds, prior, options, split, terms, epochs })
    }

    /// Brings the run in `folder` to its end. A finished run with another δ is only counted again.
    /// The weights are always kept, because nothing could be verified without them.
    pub fn run(&self, folder: &Folder, keep: Keep, observer: &dyn Observer) -> Result<Record> {
        let mut record = Record::new("certify");
        (record.id, record.spec) = (Some(self.id.clone()), self.spec.clone());
        let finished = folder.finished().zip(Manifest::read(folder.path()).ok());
        let bound = self.split.bound()?;
        let (stack, choice) = match finished {
            Some((finished, _))
                if self.has_same_confidence(&finished) && self.stands(&finished) =>
            {
                observer.note("this run had already finished; --overwrite would do it again");
                if keep.report {
                    folder.restore_report(&finished)?;
                }
                return Ok(finished);
            }
            Some((finished, manifest)) => {
                observer.note("this network was already trained; counting its errors again");
                (record.history, record.validation) = (finished.history, finished.validation);
                let (stack, choice) = manifest.load(folder.path(), self.terms)?;
                let lifted = stack.lift(&bound, observer)?;
                assess(&stack, &choice, (self.split, &lifted), &mut record, observer)?;
                (stack, choice)
            }
            None => {
                let stack = self.trained_prior(folder, &mut record, observer)?;
                let lifted = stack.lift(&bound, observer)?;
                let (choice, history) = choose(&stack, &lifted, self.epochs, observer)?;
                if !self.terms.is_learned() {
                    record.history = history;
                }
                let drawn = assess(&stack, &choice, (self.split, &lifted), &mut record, observer)?;
                save_weights(folder, (&stack, &choice), drawn, &self.options.train.arch)?;
                (stack, choice)
            }
        };
        let chosen = record.validation.iter().find(|candidate| candidate.chosen);
        if let Some(&rate) = chosen.and_then(|chosen| chosen.settings.get("dropout")) {
            record.spec["dropout"] = rate.into();
            record.chosen = vec!["dropout".to_owned()];
        }
        record.warnings = self.warnings();
        if choice.seed != seed_of(&choice.posterior) {
            let skipped = "its draw followed from the run's seed, and cannot be checked; \
                           --overwrite makes a new one";
            record.measures[DISINTEGRATED] = Entry::Skipped { skipped: skipped.to_owned() };
        }
        self.prior.store_examples(folder)?;
        let manifest = Manifest::write(folder, (&stack, &choice), self.split, &record)?;
        folder.conclude_with(Some(manifest), &mut record, keep.report).map(|()| record)
    }

    /// Format 1 lost the noise of the draws on inputs so small that their squares underflow.
    fn stands(&self, record: &Record) -> bool {
        record.format > 1 || size_of_inputs(&self.split.all.train) > -30
    }

    fn trained_prior(
        &self,
        folder: &Folder,
        record: &mut Record,
        observer: &dyn Observer,
    ) -> Result<Stack> {
        if self.terms.is_learned() {
            return Stack::new(self.prior.fit(folder, record, observer)?, self.terms);
        }
        let mean = data_free_mean(&self.prior.initial_layers()?, self.terms.seed);
        let mut model = self.prior.model(mean)?;
        model.init = Some(model.layers.clone());
        Stack::new(model, self.terms)
    }

    fn has_same_confidence(&self, record: &Record) -> bool {
        settings(self.terms.confidence).iter().all(|(name, it)| record.spec.get(name) == Some(it))
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.split.all.warnings.clone();
        if self.options.has_idle_settings() {
            warnings.push(
                "a data-free prior is not trained, so the options for training it, such as --lr, \
                 had no effect"
                    .to_owned(),
            );
        }
        warnings
    }
}
