//! Training a planned network to its end: the search for a dropout rate, progress and checkpoints.

use gengap_core::Silent;
use gengap_core::backend::Native;
use gengap_core::random::{permutation, stream};
use gengap_core::score::Tally;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gengap_core::Dataset;
use gengap_core::model::Layer;
use gengap_core::record::{Candidate, Epoch};
use gengap_train::{DROPOUT_RATES, Settings, Validation, choose};

use super::Plan;
use super::checkpoint::{self, Checkpoint, Progress};
use crate::{Dropout, Error, ErrorKind, Observer, Result};

/// Checkpoints come this often, or seldom enough to take a twentieth of the time.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(5);
/// The task under which the final network's progress is told.
pub const TRAINING: &str = "training";
const SHOW_EVERY: Duration = Duration::from_millis(100);

pub struct Fit<'a> {
    pub plan: &'a Plan,
    pub observer: &'a dyn Observer,
    /// Where checkpoints go.
    pub path: PathBuf,
    /// The checkpoint to go on from, until the first network takes it.
    pub resumed: Option<Checkpoint>,
}

impl Fit<'_> {
    /// The trained layers, and how they were reached.
    pub fn run(mut self) -> Result<(Vec<Layer>, Progress)> {
        let Plan { options, data, settings, graph, .. } = self.plan;
        let mut progress =
            self.resumed.as_ref().map(|resumed| resumed.progress.clone()).unwrap_or_default();
        let with_dropout = |dropout| Settings { dropout, ..settings.clone() };
        let mut dropout = settings.dropout;
        if options.dropout == Dropout::Auto {
            let validation = Validation::split(&data.train, settings.seed)?;
            while let Some(&rate) = DROPOUT_RATES.get(progress.tried) {
                let task = format!("trying dropout {rate}");
                match self.train(&task, &validation.fitted, &with_dropout(rate), &progress) {
                    Ok((layers, _)) => {
                        let scores = validation.score(graph, &layers, settings.loss);
                        progress
                            .validation
                            .extend(scores.map(|it| Candidate::new(&[("dropout", rate)], it)));
                    }
                    // Dropout's noise can be too much for a learning rate that suits lower rates.
                    Err(error) if error.kind() == ErrorKind::Diverged && rate > 0.0 => {}
                    Err(error) => return Err(error),
                }
                progress.tried += 1;
            }
            dropout = choose(&mut progress.validation).unwrap_or(dropout);
        }
        let (layers, history) =
            self.train(TRAINING, &data.train, &with_dropout(dropout), &progress)?;
        progress.position.history = history;
        Ok((layers, progress))
    }

    fn train(
        &mut self,
        task: &str,
        data: &Dataset,
        settings: &Settings,
        before: &Progress,
    ) -> Result<(Vec<Layer>, Vec<Epoch>)> {
        let (plan, observer) = (self.plan, self.observer);
        let scale = plan.target_scale.as_ref();
        let standardized = scale.map(|scale| scale.standardized(data.targets()));
        let targets = standardized.as_ref().unwrap_or(data.targets());
        let loss_unit = scale.and_then(|scale| scale.loss_unit()).unwrap_or(1.0);
        let stop_loss = settings.stop_loss.map(|loss| loss / loss_unit);
        let settings = &Settings { stop_loss, ..settings.clone() };
        let start = || plan.trainer(data, settings).map(|trainer| trainer.towards(targets));
        let mut trainer = start()?;
        if self.resumed.as_ref().is_some_and(|resumed| !resumed.rounds_alike) {
            observer.note(
                "the checkpoint is of another kind of CPU or version of gengap, so the weights will \
                 differ in rounding from an unbroken run's; --overwrite starts again",
            );
        }
        match self.resumed.take().map(|resumed| resumed.restore(&mut trainer)) {
            None => {}
            Some(Ok(())) => {
                observer.note(&format!("going on from step {} of {task}", trainer.steps()))
            }
            Some(Err(error)) => {
                observer
                    .note(&format!("starting again, because the checkpoint is damaged ({error})"));
                drop(trainer);
                trainer = start()?;
            }
        }
        let test = plan.data.test.as_ref().filter(|_| task == TRAINING);
        let mut watched = test
            .map(|test| Ok::<_, Error>((watched_part(test, data)?, plan.outlines()?)))
            .transpose()?;
        let (mut show_at, mut save_at) = (Instant::now(), Instant::now() + CHECKPOINT_EVERY);
        while !trainer.is_finished() {
            let (now, interrupted) = (Instant::now(), observer.interrupted());
            if interrupted || now >= save_at {
                let progress = Progress { position: trainer.position().clone(), ..before.clone() };
                checkpoint::write(&self.path, &plan.outline.id, progress, Some(&mut trainer))?;
                save_at = Instant::now() + CHECKPOINT_EVERY.max(20 * now.elapsed());
            }
            if interrupted {
                observer.resumable("a checkpoint is saved; the same command goes on from it");
                return Err(Error::interrupted());
            }
            if now >= show_at {
                let last = trainer.position().history.last();
                let detail = last
                    .map(|last| format!("epoch {}, loss {:.4}", last.epoch, last.loss * loss_unit));
                let (done, total) = (trainer.steps(), trainer.expected_steps());
                observer.progress(task, done, total, &detail.unwrap_or_default());
                show_at = now + SHOW_EVERY;
            }
            trainer.step()?;
            if let Some((test, layers)) = &mut watched
                && trainer.ended_epoch().is_some()
            {
                trainer.read_layers(layers)?;
                scale.inspect(|scale| scale.fold_into(layers));
                let tally =
                    Tally::of(&Native::new(&plan.graph, layers, test), settings.loss, &Silent)?;
                let scores =
                    Some(tally.evaluation(test.targets()).scores).filter(|_| tally.is_finite());
                if let Some((epoch, scores)) = trainer.ended_epoch().zip(scores) {
                    (epoch.test_error, epoch.test_loss) = (scores.error, Some(scores.loss));
                }
            }
        }
        let (mut layers, mut history) = trainer.finish()?;
        scale.inspect(|scale| scale.fold_into(&mut layers));
        history.iter_mut().for_each(|epoch| epoch.loss *= loss_unit);
        Ok((layers, history))
    }
}

/// The test examples that are scored after each epoch: all, or as many as take about a twentieth of it.
fn watched_part(test: &Dataset, train: &Dataset) -> Result<Dataset> {
    let mut places = permutation(test.examples(), &mut stream(0, "test curve", 0));
    places.truncate((train.examples() / 20).max(200));
    places.sort_unstable();
    test.select(&places)
}
