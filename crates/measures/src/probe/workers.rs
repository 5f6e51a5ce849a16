//! Workers that run a back end, and keep their buffers from one pass over the examples to the next.

use std::time::{Duration, Instant};

use gengap_core::backend::{Backend, Batch, Evaluator, Objective, Weighted, Weights, scale};
use gengap_core::model::{Layer, tensors_mut};
use gengap_core::{Observer, Result, margin};
use rayon::prelude::*;

use super::budget::Budget;
use super::sample::Sample;
use super::vectors::parameters;

/// All workers' copies of the weights stay under this many bytes, however many threads there are.
const MAX_BYTES: usize = 4 << 30;
/// Work that takes longer than this says so.
const LONG: Duration = Duration::from_secs(60);
/// Progress is told in this many parts of a pass.
const PARTS: usize = 1000;

/// A worker for each thread.
pub(crate) struct Workers<'a> {
    workers: Vec<Worker<'a>>,
    task: &'static str,
    /// How many calls of [`Self::run`] have ended, and about how many the task takes.
    passes: usize,
    expected: usize,
    observer: &'a dyn Observer,
    budget: Budget,
    /// When the task began, until its length has been told.
    started: Option<Instant>,
}

/// One evaluator with its buffers.
pub(crate) struct Worker<'a> {
    pub evaluator: Box<dyn Evaluator + 'a>,
    /// The most examples that it takes at once.
    pub batch: usize,
    /// Those of the last forward pass.
    pub outputs: Vec<f32>,
    /// The derivatives of some objective in the outputs.
    pub d_outputs: Vec<f32>,
    /// Where gradients are added up, once [`Self::clear_sums`] has made it.
    pub sums: Vec<Layer>,
    /// Room for weights or a direction of the job's own.
    spare: Vec<Layer>,
    backend: &'a dyn Backend,
    parameters: &'a [Layer],
}

impl<'a> Workers<'a> {
    /// `task` names the bar of progress.
    pub fn new(
        task: &'static str,
        backend: &'a dyn Backend,
        observer: &'a dyn Observer,
        budget: Budget,
    ) -> Result<Self> {
        budget.allows(Duration::ZERO, None)?;
        let layers = backend.parameters()?;
        let room = MAX_BYTES / (2 * size_of::<f32>() * parameters(layers)).max(1);
        let worker = |_| Worker {
            evaluator: backend.evaluator(),
            batch: backend.batch_size(),
            outputs: Vec::new(),
            d_outputs: Vec::new(),
            sums: Vec::new(),
            spare: Vec::new(),
            backend,
            parameters: layers,
        };
        let workers = (0..backend.threads().min(room).max(1)).map(worker).collect();
        Ok(Self {
            workers,
            task,
            passes: 0,
            expected: 1,
            observer,
            budget,
            started: Some(Instant::now()),
        })
    }

    /// Makes one bar of progress span about this many passes. If there are more, it slows down.
    pub fn expect(&mut self, passes: usize) {
        self.expected = passes;
    }

    /// Whether each job should take as many examples as it can.
    pub fn is_remote(&self) -> bool {
        self.workers[0].backend.is_remote()
    }

    pub fn batch(&self) -> usize {
        self.workers[0].batch
    }

    /// [`Evaluator::along`] for each member of `sample`.
    pub fn along(
        &mut self,
        loss: Objective,
        sample: &Sample,
        direction: &[Layer],
    ) -> Result<Vec<[f64; 2]>> {
        let examples = Weighted::examples(&sample.members);
        let size = if self.is_remote() { examples.len() } else { self.batch() };
        let (jobs, mut all) = (Vec::from_iter(examples.chunks(size)), Vec::new());
        let work =
            |worker: &mut Worker, job: usize| worker.evaluator.along((loss, jobs[job]), direction);
        self.run(jobs.len(), work, |_, found| all.extend(found)).map(|()| all)
    }

    /// Does jobs `0..jobs` side by side, and gathers each one's result, with its worker as the job
    /// left it, in the jobs' order. So no sum depends on the number of threads.
    pub fn run<T: Send>(
        &mut self,
        jobs: usize,
        work: impl Fn(&mut Worker<'a>, usize) -> Result<T> + Sync,
        mut gather: impl FnMut(&Worker<'a>, T),
    ) -> Result<()> {
        for first in (0..jobs).step_by(self.workers.len()) {
            self.observer.check()?;
            let round = Instant::now();
            let busy = self.workers.par_iter_mut().zip(first..jobs);
            let results =
                busy.map(|(worker, job)| work(worker, job)).collect::<Result<Vec<T>>>()?;
            let done = PARTS * self.passes + PARTS * (first + results.len()) / jobs;
            let total = (PARTS * self.expected).max(done + PARTS * self.expected / 20);
            self.workers.iter().zip(results).for_each(|(worker, result)| gather(worker, result));
            self.observer.progress(self.task, done as u64, total as u64, "");
            if let Some(started) = self.started.take_if(|it| it.elapsed() > LONG / 20) {
                let whole = started.elapsed().mul_f64(total as f64 / done.max(1) as f64);
                self.budget.allows(whole.saturating_sub(started.elapsed()), Some(whole))?;
                if whole > LONG {
                    let minutes = whole.as_secs().div_ceil(60);
                    self.observer
                        .note(&format!("{} will take up to about {minutes} min", self.task));
                }
            }
            if first + self.workers.len() < jobs || self.passes + 1 < self.expected {
                self.budget.allows(round.elapsed(), None)?;
            }
        }
        self.passes += 1;
        Ok(())
    }
}

impl Worker<'_> {
    /// Runs at most a batch of examples.
    pub fn forward(&mut self, weights: Weights, examples: &[usize]) -> Result<()> {
        self.evaluator.forward(weights, Batch::Examples(examples))?.clone_into(&mut self.outputs);
        self.d_outputs.resize(self.outputs.len(), 0.0);
        Ok(())
    }

    /// The margin of each of any number of examples.
    pub fn margins(
        &mut self,
        weights: Weights,
        examples: &[usize],
        labels: &[u32],
    ) -> Result<Vec<f64>> {
        let mut margins = Vec::with_capacity(examples.len());
        for batch in examples.chunks(self.batch) {
            self.forward(weights, batch)?;
            let rows = self.outputs.chunks_exact(self.backend.outputs()).zip(batch);
            margins.extend(rows.map(|(outputs, &at)| margin(outputs, labels[at] as usize)));
        }
        Ok(margins)
    }

    /// Adds to the sums the gradient of the examples' weighted loss, and gives that loss.
    pub fn add_gradient(
        &mut self,
        weights: Weights,
        loss: Objective,
        members: &[Weighted],
    ) -> Result<f64> {
        self.evaluator.add_gradient(weights, (loss, members), &mut self.sums)
    }

    /// Adds to the sums the gradient of Σ φ(margin), where `derivative(example, margin)` is φ′.
    pub fn add_margin_gradient(
        &mut self,
        weights: Weights,
        examples: &[usize],
        labels: &[u32],
        mut derivative: impl FnMut(usize, f64) -> f64,
    ) -> Result<()> {
        let width = self.backend.outputs();
        examples.chunks(self.batch).try_for_each(|batch| {
            self.forward(weights, batch)?;
            self.d_outputs.fill(0.0);
            let rows = self.outputs.chunks_exact(width).zip(self.d_outputs.chunks_mut(width));
            for ((outputs, d_outputs), &example) in rows.zip(batch) {
                let label = labels[example] as usize;
                let d_margin = derivative(example, margin(outputs, label)) as f32;
                let others = (0..width).filter(|&class| class != label && width > 1);
                match others.max_by(|&a, &b| outputs[a].total_cmp(&outputs[b])) {
                    Some(rival) => (d_outputs[label], d_outputs[rival]) = (d_margin, -d_margin),
                    None => d_outputs[0] = if label == 0 { -d_margin } else { d_margin },
                }
                scale(d_outputs, 1.0);
            }
            self.evaluator.add_vjp(weights, &self.d_outputs, &mut self.sums)
        })
    }

    /// Makes the sums zeros, shaped as the parameters.
    pub fn clear_sums(&mut self) {
        if self.sums.is_empty() {
            self.sums = self.parameters.iter().map(Layer::zeroed).collect();
        }
        tensors_mut(&mut self.sums).for_each(|tensor| tensor.fill(0.0));
    }

    /// Lends out the spare layers, shaped as the parameters and holding anything.
    pub fn with_spare<T>(&mut self, work: impl FnOnce(&mut Self, &mut [Layer]) -> T) -> T {
        let mut spare = std::mem::take(&mut self.spare);
        if spare.is_empty() {
            spare = self.parameters.to_vec();
        }
        let result = work(self, &mut spare);
        self.spare = spare;
        result
    }
}
