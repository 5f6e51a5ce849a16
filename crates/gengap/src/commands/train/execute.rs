//! Bringing a planned run to its finished folder, from wherever it stands.

use crate::commands::holdout::{IN_STUDY, certify_test};
use gengap_core::Targets;
use gengap_core::backend::Network;
use gengap_core::model::Model;
use gengap_core::record::{Entry, Status, Warning, WarningKind};
use gengap_core::score::Tally;
use gengap_formats::files::{Partial, remove};
use gengap_measures::{Options, Subject};
use gengap_train::DROPOUT_RATES;

use super::Plan;
use super::checkpoint::{self, Checkpoint, Progress};
use super::fit::Fit;
use crate::run::{
    self, Attempt, CHECKPOINT, EXAMPLES, Folder, INIT, MODEL, Outline, reuse_measures,
};
use crate::{Dropout, Error, ErrorKind, Observer, Record, Result, TrainOptions, stored};

impl run::Plan for Plan {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn stands(&self, finished: &Record, folder: &Folder) -> Result<bool> {
        if folder.file(MODEL).exists() && folder.is_writable() && !folder.file(EXAMPLES).exists() {
            self.store_examples(folder)?;
        }
        Ok(!promises_unchecked(finished))
    }

    fn execute(&self, attempt: &Attempt) -> Result<(Record, Option<Partial>)> {
        let Attempt { folder, keep_weights, observer, .. } = *attempt;
        let mut record = self.outline.record("train");
        let model = self.fit(attempt, &mut record)?;
        let dropout = record.spec["dropout"].as_f64().unwrap_or(self.settings.dropout);
        record.warn(self.data.warnings.clone());

        let mut measures = self.options.measures.checked(Some(dropout), self.settings.seed)?;
        measures.sampling = self.data.sampling.clone();
        measures.trust_init |= !self.init_is_foreign;
        reuse_measures(folder.record().as_ref(), &mut record);
        let subject = Subject::Model {
            model: &model,
            train: Some(&self.data.train),
            test: self.data.test.as_ref(),
        };
        gengap_measures::measure(subject, &measures, observer, &mut record)?;
        let train = Some(&self.data.train).filter(|_| self.options.control);
        gengap_measures::at_init(&model, train, &measures, observer, &mut record)?;
        if self.options.control {
            self.control(dropout, &measures, &mut record, observer)?;
        }
        let unfit = self.is_in_study.then_some(IN_STUDY).or(self.doubt);
        certify_test((&model, &self.data), &self.options.measures, unfit, &mut record, observer)?;
        self.data.withhold_gap(&mut record);
        record.source_fingerprint = Some(self.data.source_fingerprint.clone());
        record.warn(self.warnings(&record));
        if keep_weights && folder.is_writable() {
            self.store_examples(folder)?;
        }
        Ok((record, None))
    }
}

impl Plan {
    /// Trains alike on random labels, and sets each measure's value there beside its own.
    fn control(
        &self,
        dropout: f64,
        measures: &Options,
        record: &mut Record,
        observer: &dyn Observer,
    ) -> Result<()> {
        observer.note("training again on random labels, for --control");
        let options = TrainOptions { dropout: Dropout::Rate(dropout), ..self.options.clone() };
        let plan = Self::new(&options, self.data.with_random_labels(options.seed)?.into())?;
        let scratch =
            tempfile::tempdir().map_err(|error| Error::writing(&std::env::temp_dir(), error))?;
        let fit =
            Fit { plan: &plan, observer, path: scratch.path().join(CHECKPOINT), resumed: None };
        let (model, train) = (plan.model(fit.run()?.0)?, &plan.data.train);
        record.control = Some(
            Tally::of(&*model.on(train), plan.settings.loss, observer)?.evaluation(train.targets()),
        );
        let subject = Subject::Model { model: &model, train: Some(train), test: None };
        for (id, value) in gengap_measures::values(subject, measures, record, observer)? {
            if let Entry::Measured(found) = &mut record.measures[&id] {
                found.at_random_labels = Some(value);
            }
        }
        Ok(())
    }

    /// Trains the network, and notes in `record` how that went.
    pub fn fit(&self, attempt: &Attempt, record: &mut Record) -> Result<Model> {
        let (model, progress) = self.trained(attempt)?;
        (record.history, record.validation) = (progress.position.history, progress.validation);
        record.adopt_choice();
        Ok(model)
    }

    /// The trained network: the folder's, if training had ended there, and else a new one.
    fn trained(&self, attempt: &Attempt) -> Result<(Model, Progress)> {
        let Attempt { folder, finished, keep_weights, observer } = *attempt;
        let path = folder.file(CHECKPOINT);
        let mut resumed = Checkpoint::open(&path, &self.outline.id).unwrap_or_else(|error| {
            observer.note(&format!("starting again, because the checkpoint is damaged ({error})"));
            None
        });
        let ended =
            resumed.take_if(|checkpoint| checkpoint.is_trained()).map(|ended| ended.progress);
        let recorded = finished.cloned().map(|Record { history, validation, .. }| {
            let mut progress = Progress { validation, ..Progress::default() };
            progress.position.history = history;
            progress
        });
        if let Some(progress) = ended.or(recorded)
            && folder.file(INIT).exists()
            && let Ok((model, _)) =
                stored::open(&folder.file(MODEL), None).and_then(stored::Stored::into_network)
        {
            observer.note("this network was already trained; measuring it");
            return Ok((self.model(model.layers)?, progress));
        }

        if !folder.is_writable() {
            return Err(Error::writing(folder.path(), std::io::ErrorKind::PermissionDenied.into()));
        }
        let fitted = Fit { plan: self, observer, path: path.clone(), resumed }.run();
        // Going on would only diverge again, and the folder should be free for a lower rate.
        if fitted.as_ref().is_err_and(|error| error.kind() == ErrorKind::Diverged) {
            remove(&path)?;
        }
        let (layers, progress) = fitted?;
        let model = self.model(layers)?;
        if keep_weights {
            stored::save(folder, MODEL, &model, &self.options.arch)?;
            // Each file waits for the disk, which a sweep of many short trials would feel.
            let seconds: f64 = progress.position.history.iter().map(|epoch| epoch.seconds).sum();
            if seconds > 0.5 || path.exists() || !progress.validation.is_empty() {
                checkpoint::write(&path, &self.outline.id, progress.clone(), None)?;
            }
        }
        Ok((model, progress))
    }

    fn warnings(&self, record: &Record) -> impl Iterator<Item = Warning> + use<> {
        let idle = "--momentum is for sgd, and had no effect on adam";
        let idle =
            self.options.ignores_momentum().then(|| (WarningKind::NoEffect, idle.to_owned()));
        idle.into_iter()
            .chain(self.troubles(record).into_iter().map(|it| (WarningKind::Training, it)))
    }

    fn troubles(&self, record: &Record) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(scale) = &self.target_scale {
            let but = scale.loss_unit().map_or(", but for the history's loss", |_| "");
            warnings.push(format!(
                "the targets were standardized for training; the saved network and every score \
                 are in their own units{but}"
            ));
        }
        let diverged = DROPOUT_RATES.len() - record.validation.len();
        if self.options.dropout == Dropout::Auto && diverged > 0 {
            warnings.push(format!(
                "{diverged} of the dropout rates diverged; a lower --lr would let them compete"
            ));
        }
        let Some(last) = record.history.last() else { return warnings };
        if let Some(goal) = self.settings.stop_loss.filter(|&goal| last.loss >= goal) {
            warnings.push(format!(
                "the loss was still {:.4} after {} epochs, above --stop-loss {goal}",
                last.loss, last.epoch
            ));
        }
        if let Targets::Classes { labels, count } = self.data.train.targets() {
            let mut sizes = vec![0_usize; *count];
            labels.iter().for_each(|&label| sizes[label as usize] += 1);
            let guessing = 1.0 - sizes.into_iter().max().unwrap_or(0) as f64 / labels.len() as f64;
            if record
                .train
                .and_then(|train| train.scores.error)
                .is_some_and(|error| error > 0.97 * guessing)
            {
                warnings.push(
                    "the network fits its training data no better than always naming the commonest class; \
                     try a lower --lr, or more --epochs"
                        .to_owned(),
                );
            }
        }
        warnings
    }
}

/// Whether a record of format 1 has a guarantee that says something. Not all of its assumptions were
/// checked then, so it is measured again.
fn promises_unchecked(record: &Record) -> bool {
    let mut bounds = record.measures.values().filter_map(Entry::measurement);
    record.format == 1
        && bounds.any(|it| it.status == Status::Certified && it.vacuous == Some(false))
}
