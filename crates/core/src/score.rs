//! The one loop that runs a network over its examples, and the one way to count what it gets wrong.

use std::ops::{Add, Range};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::backend::{Backend, Batch, Evaluator};
use crate::record::{Evaluation, Scores};
use crate::{Loss, Observer, Result, Targets, margin, predicted_class};

/// More parts would balance threads better, but each one has its own buffers and sums.
const MAX_PARTS: usize = 64;

/// Sums over a network's predictions.
#[derive(Clone, Copy, Debug, Default, PartialEq, derive_more::Add)]
pub struct Tally {
    pub predictions: usize,
    /// What certificates count: a tie is an error, and so is an output that is not finite.
    pub errors: usize,
    /// The ties that went to the right class, which is the first of the largest outputs.
    won_ties: usize,
    /// The predictions whose loss was added up, and how many had an output that is not finite.
    losses: usize,
    overflows: usize,
    loss: f64,
    absolute_error: f64,
}

impl Tally {
    /// Counts the `outputs` of these `examples`, and their `loss` if one is given.
    pub fn count(
        &mut self,
        outputs: &[f32],
        targets: &Targets,
        examples: impl ExactSizeIterator<Item = usize>,
        loss: Option<Loss>,
    ) {
        let mut gradient = vec![0.0; outputs.len() / examples.len()];
        for (outputs, example) in outputs.chunks_exact(gradient.len()).zip(examples) {
            // An infinite output can leave the loss finite, and must not pass for a huge margin.
            let is_finite = outputs.iter().all(|output| output.is_finite());
            self.predictions += 1;
            self.overflows += usize::from(!is_finite);
            match targets {
                Targets::Classes { labels, .. } => {
                    let label = labels[example] as usize;
                    if !(is_finite && margin(outputs, label) > 0.0) {
                        self.errors += 1;
                        self.won_ties +=
                            usize::from(is_finite && predicted_class(outputs) == label);
                    }
                }
                Targets::Values { values, width } => {
                    for (&output, &target) in outputs.iter().zip(&values[example * width..]) {
                        self.absolute_error += (f64::from(output) - f64::from(target)).abs();
                    }
                }
            }
            if let Some(loss) = loss.filter(|_| is_finite) {
                self.loss += loss.at(outputs, targets, example, &mut gradient);
                self.losses += 1;
            }
        }
    }

    /// That of a network on all its examples.
    pub fn of(backend: &dyn Backend, loss: Loss, observer: &dyn Observer) -> Result<Self> {
        let parts = scan(backend, None, observer, |tally: &mut Self, _, examples, outputs| {
            tally.count(outputs, backend.targets(), examples, Some(loss));
            Ok(())
        });
        Ok(parts?.into_iter().sum())
    }

    /// The predictions of a wrong class.
    pub fn misses(&self) -> usize {
        self.errors - self.won_ties
    }

    pub fn error(&self) -> f64 {
        self.misses() as f64 / self.predictions as f64
    }

    /// Whether every output and the loss were finite.
    pub fn is_finite(&self) -> bool {
        self.overflows == 0 && self.loss.is_finite()
    }

    /// The scores of a back end that has this tally, in its own loss if it has one.
    pub fn scores(&self, backend: &dyn Backend) -> Result<Evaluation> {
        let usual = self.evaluation(backend.targets());
        let Some(mut own) = backend.own_scores()? else { return Ok(usual) };
        own.scores.error = usual.scores.error.or(own.scores.error);
        Ok(own)
    }

    /// The scores on the examples whose `targets` these are.
    pub fn evaluation(&self, targets: &Targets) -> Evaluation {
        let losses = self.losses.max(1) as f64;
        let scores = match *targets {
            Targets::Classes { .. } => Scores::classification(self.loss / losses, self.error()),
            Targets::Values { width, .. } => {
                let values = losses * width as f64;
                let rmse = (self.loss / values).sqrt();
                Scores::regression(self.loss / losses, rmse, self.absolute_error / values)
            }
        };
        Evaluation::new(targets.len(), scores)
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), Self::add)
    }
}

/// The outputs for each example in turn.
pub fn outputs(backend: &dyn Backend, observer: &dyn Observer) -> Result<Vec<f32>> {
    let parts = scan(backend, None, observer, |all: &mut Vec<f32>, _, _, outputs| {
        all.extend_from_slice(outputs);
        Ok(())
    })?;
    let mut all = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| all.extend(part));
    Ok(all)
}

/// What `judge` makes of each example's outputs, which are never all held at once.
pub fn each<T: Send>(
    backend: &dyn Backend,
    observer: &dyn Observer,
    judge: impl Fn(usize, &[f32]) -> T + Sync,
) -> Result<Vec<T>> {
    let parts = scan(backend, None, observer, |all: &mut Vec<T>, _, examples, outputs| {
        let each = outputs.chunks_exact(outputs.len() / examples.len());
        all.extend(examples.zip(each).map(|(example, outputs)| judge(example, outputs)));
        Ok(())
    })?;
    let mut all = Vec::with_capacity(backend.targets().len());
    parts.into_iter().for_each(|part| all.extend(part));
    Ok(all)
}

/// The class that these outputs predict, unless there is a tie or one of them is not finite.
pub fn decision(outputs: &[f32]) -> Option<usize> {
    let class = predicted_class(outputs);
    (outputs.iter().all(|it| it.is_finite()) && margin(outputs, class) > 0.0).then_some(class)
}

/// Runs every example, and has `add` put each batch's outputs into the `T` of its part. Progress is
/// told under the name `task`.
pub fn scan<T: Default + Send>(
    backend: &dyn Backend,
    task: Option<&str>,
    observer: &dyn Observer,
    add: impl Fn(&mut T, &mut dyn Evaluator, Range<usize>, &[f32]) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    in_parts(task, backend.targets().len(), backend.batch_size(), observer, |batches| {
        let (mut evaluator, mut part, mut outputs) =
            (backend.evaluator(), T::default(), Vec::new());
        for batch in batches {
            observer.check()?;
            let examples = Vec::from_iter(batch.clone());
            evaluator.forward(None, Batch::Examples(&examples))?.clone_into(&mut outputs);
            add(&mut part, &mut *evaluator, batch, &outputs)?;
        }
        Ok(part)
    })
}

/// Runs `work` on the batches of each part of `0..examples`, and gives the results in order. The
/// parts do not depend on the number of threads, so neither does a sum over them.
pub fn in_parts<T: Send>(
    task: Option<&str>,
    examples: usize,
    batch: usize,
    observer: &dyn Observer,
    work: impl Fn(&mut dyn Iterator<Item = Range<usize>>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let length = batch * examples.div_ceil(batch).div_ceil(MAX_PARTS).max(2);
    let (count, done) = (examples.div_ceil(length), AtomicU64::new(0));
    let parts = (0..count).into_par_iter().with_max_len(1).map(|index| {
        let end = examples.min((index + 1) * length);
        let result =
            work(&mut (index * length..end).step_by(batch).map(|at| at..end.min(at + batch)))?;
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        task.inspect(|task| observer.progress(task, done, count as u64, ""));
        observer.check().map(|()| result)
    });
    parts.collect()
}
