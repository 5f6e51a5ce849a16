//! Bringing a planned run to its finished folder, from wherever it stands.

use std::path::Path;

use gengap_core::Targets;
use gengap_core::model::Model;
use gengap_core::record::{Entry, Status};
use gengap_measures::Subject;
use gengap_train::DROPOUT_RATES;

use super::checkpoint::{self, Checkpoint, Progress};
use super::fit::Fit;
use super::{Dropout, Plan};
use crate::folder::{CHECKPOINT, EXAMPLES, Folder, INIT, MODEL, remove, reuse_measures};
use crate::{Error, ErrorKind, MeasureOptions, Observer, Record, Result, stored};

/// Which files a finished run keeps beside its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Keep {
    pub weights: bool,
    pub report: bool,
}

impl Keep {
    pub const ALL: Self = Self { weights: true, report: true };
}

impl Plan<'_> {
    /// Brings the run in `folder` to its end from wherever it stands. A finished run is measured
    /// again only if the measuring options differ.
    pub fn run(&self, folder: &Folder, keep: Keep, observer: &dyn Observer) -> Result<Record> {
        let mut record = Record::new("train");
        (record.id, record.spec) = (Some(self.id.clone()), self.spec.clone());
        let has_weights = folder.file(MODEL).exists() && folder.file(INIT).exists();
        let finished = folder.finished();
        if let Some(finished) = &finished
            && self.is_measured_alike(finished)
            && (has_weights || !keep.weights)
            && !promises_unchecked(finished)
        {
            observer.note("this run had already finished; --overwrite would do it again");
            if keep.report {
                folder.restore_report(finished)?;
            }
            if has_weights && folder.is_writable() && !folder.file(EXAMPLES).exists() {
                self.store_examples(folder)?;
            }
            return Ok(finished.clone());
        }

        let stored = folder.record();
        let (model, progress) = self.trained(folder, finished, keep, observer)?;
        (record.history, record.validation) = (progress.position.history, progress.validation);
        let chosen = record.validation.iter().find(|candidate| candidate.chosen);
        let dropout = chosen.and_then(|chosen| chosen.settings.get("dropout").copied());
        let dropout = dropout.unwrap_or(self.settings.dropout);
        record.chosen.extend(chosen.map(|_| "dropout".to_owned()));
        record.spec["dropout"] = dropout.into();
        record.warnings = self.data.warnings.clone();

        let mut measures = self.options.measures.checked(Some(dropout), self.settings.seed)?;
        measures.sampling = self.data.sampling.clone();
        measures.trust_init |= !self.init_is_foreign;
        reuse_measures(stored.as_ref(), &mut record);
        let subject = Subject::Model {
            model: &model,
            train: Some(&self.data.train),
            test: self.data.test.as_ref(),
        };
        gengap_measures::measure(subject, &measures, observer, &mut record)?;
        self.data.withhold_gap(&mut record);
        record.warnings.extend(self.warnings(&record));
        if folder.is_writable() {
            if keep.weights {
                self.store_examples(folder)?;
            }
            folder.conclude_beside(stored, &mut record, keep.report)?;
        }
        Ok(record)
    }

    /// Trains the network for a caller that stores it, and notes in `record` how that went.
    pub fn fit(
        &self,
        folder: &Folder,
        record: &mut Record,
        observer: &dyn Observer,
    ) -> Result<Model> {
        let nothing = Keep { weights: false, report: false };
        let (model, progress) = self.trained(folder, None, nothing, observer)?;
        (record.history, record.validation) = (progress.position.history, progress.validation);
        Ok(model)
    }

    /// The trained network: the folder's, if training had ended there, and else a new one.
    fn trained(
        &self,
        folder: &Folder,
        finished: Option<Record>,
        keep: Keep,
        observer: &dyn Observer,
    ) -> Result<(Model, Progress)> {
        let path = folder.file(CHECKPOINT);
        let mut resumed = Checkpoint::open(&path, &self.id).unwrap_or_else(|error| {
            observer.note(&format!("starting again, because the checkpoint is damaged ({error})"));
            None
        });
        let ended =
            resumed.take_if(|checkpoint| checkpoint.is_trained()).map(|ended| ended.progress);
        let recorded = finished.map(|Record { history, validation, .. }| {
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
        if keep.weights {
            stored::save(folder, &model, &self.options.arch)?;
            // Each file waits for the disk, which a sweep of many short trials would feel.
            let seconds: f64 = progress.position.history.iter().map(|epoch| epoch.seconds).sum();
            if seconds > 0.5 || path.exists() || !progress.validation.is_empty() {
                checkpoint::write(&path, &self.id, progress.clone(), None)?;
            }
        }
        Ok((model, progress))
    }

    fn is_measured_alike(&self, record: &Record) -> bool {
        MeasureOptions::KEYS.iter().all(|&name| record.spec.get(name) == self.spec.get(name))
    }

    /// `--overwrite` would delete an `--init` that is one of the folder's own files.
    pub(super) fn refuse_own_init(&self, out: &Path) -> Result<()> {
        let Some(init) = self.options.init.as_ref().and_then(|file| file.canonicalize().ok())
        else {
            return Ok(());
        };
        let own = [out.to_owned(), out.join(MODEL), out.join(INIT), out.join(CHECKPOINT)];
        if own.iter().any(|own| own.canonicalize().is_ok_and(|own| own == init)) {
            return Err(Error::input(
                "--init is a file that this run would replace; choose another --out",
            )
            .in_file(init));
        }
        Ok(())
    }

    fn warnings(&self, record: &Record) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.options.ignores_momentum() {
            warnings.push("--momentum is for sgd, and had no effect on adam".to_owned());
        }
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
