//! Workers that keep their buffers from one pass over the examples to the next.

use gengap_core::model::{Graph, Layer};
use gengap_core::{Dataset, Engine, Loss, Observer, Result, margin};
use rayon::prelude::*;

use super::{Pick, parameters, tensors_mut};

/// All workers' copies of the weights stay under this many bytes, however many threads there are.
const CREW_BYTES: usize = 4 << 30;
/// Smaller derivatives count as zero: they lead to denormal products, which are very slow.
const NEGLIGIBLE: f32 = 1e-24;
/// Progress is told in this many parts of a pass.
const PARTS: usize = 1000;

/// A worker for each thread.
pub(crate) struct Crew<'a> {
    workers: Vec<Worker<'a>>,
    task: &'static str,
    /// How many calls of [`Self::run`] have ended, and about how many the task takes.
    passes: usize,
    expected: usize,
    observer: &'a dyn Observer,
}

/// One engine with its buffers.
pub(crate) struct Worker<'a> {
    pub engine: Engine,
    /// The most examples that it takes at once.
    pub batch: usize,
    pub inputs: Vec<f32>,
    /// Those of the last forward pass.
    pub outputs: Vec<f32>,
    /// The derivatives of some objective in the outputs.
    pub slopes: Vec<f32>,
    /// Where gradients are added up, once [`Self::clear_sums`] has made it.
    pub sums: Vec<Layer>,
    /// Room for weights or a direction of the job's own.
    spare: Vec<Layer>,
    data: &'a Dataset,
    width: usize,
}

impl<'a> Crew<'a> {
    pub fn new(
        task: &'static str,
        graph: &Graph,
        layers: &[Layer],
        data: &'a Dataset,
        observer: &'a dyn Observer,
    ) -> Self {
        let room = CREW_BYTES / (2 * size_of::<f32>() * parameters(layers));
        let count = rayon::current_num_threads().min(room).max(1);
        let workers = (0..count).map(|_| Worker::new(graph, data)).collect();
        Self { workers, task, passes: 0, expected: 1, observer }
    }

    /// Makes one bar of progress span about this many passes. If there are more, it slows down.
    pub fn expect(&mut self, passes: usize) {
        self.expected = passes;
    }

    pub fn batch(&self) -> usize {
        self.workers[0].batch
    }

    /// Does jobs `0..jobs` side by side, and gathers each one's result, with its worker as the job
    /// left it, in the jobs' order. So no sum depends on the number of threads.
    pub fn run<T: Send>(
        &mut self,
        jobs: usize,
        work: impl Fn(&mut Worker<'a>, usize) -> T + Sync,
        mut gather: impl FnMut(&Worker<'a>, T),
    ) -> Result<()> {
        for first in (0..jobs).step_by(self.workers.len()) {
            self.observer.check()?;
            let busy = self.workers.par_iter_mut().zip(first..jobs);
            let results: Vec<T> = busy.map(|(worker, job)| work(worker, job)).collect();
            let done = PARTS * self.passes + PARTS * (first + results.len()) / jobs;
            let total = (PARTS * self.expected).max(done + PARTS * self.expected / 20);
            self.workers.iter().zip(results).for_each(|(worker, result)| gather(worker, result));
            self.observer.progress(self.task, done as u64, total as u64, "");
        }
        self.passes += 1;
        Ok(())
    }
}

impl<'a> Worker<'a> {
    fn new(graph: &Graph, data: &'a Dataset) -> Self {
        let batch = Engine::batch_for(graph);
        Self {
            engine: Engine::new(graph, batch),
            batch,
            inputs: Vec::new(),
            outputs: Vec::new(),
            slopes: Vec::new(),
            sums: Vec::new(),
            spare: Vec::new(),
            data,
            width: graph.outputs(),
        }
    }

    /// Runs at most a batch of examples.
    pub fn forward(&mut self, layers: &[Layer], examples: impl ExactSizeIterator<Item = usize>) {
        self.inputs.resize(examples.len() * self.data.width(), 0.0);
        self.data.gather(examples, &mut self.inputs);
        self.outputs.clear();
        self.outputs.extend_from_slice(self.engine.forward(layers, &self.inputs));
        self.slopes.resize(self.outputs.len(), 0.0);
    }

    /// The margin of each of any number of examples.
    pub fn margins(&mut self, layers: &[Layer], examples: &[usize], labels: &[u32]) -> Vec<f64> {
        let mut margins = Vec::with_capacity(examples.len());
        for batch in examples.chunks(self.batch) {
            self.forward(layers, batch.iter().copied());
            let rows = self.outputs.chunks_exact(self.width).zip(batch);
            margins
                .extend(rows.map(|(outputs, &example)| margin(outputs, labels[example] as usize)));
        }
        margins
    }

    /// Runs at most a batch, and sets the slopes to those of each example's own loss.
    pub fn loss_slopes(&mut self, layers: &[Layer], loss: Loss, picks: &[Pick]) {
        self.forward(layers, picks.iter().map(|pick| pick.example));
        let rows = self.outputs.chunks_exact(self.width).zip(self.slopes.chunks_mut(self.width));
        for ((outputs, slopes), pick) in rows.zip(picks) {
            loss.at(outputs, self.data.targets(), pick.example, slopes);
            scale(slopes, 1.0);
        }
    }

    /// Adds to the sums the weighted loss's Hessian, over at most a batch, times `direction`.
    pub fn add_hessian_product(
        &mut self,
        layers: &[Layer],
        loss: Loss,
        picks: &[Pick],
        direction: &[Layer],
    ) {
        self.loss_slopes(layers, loss, picks);
        let mut curved = self.engine.tangent(layers, direction).to_vec();
        for (index, pick) in picks.iter().enumerate() {
            let row = index * self.width..(index + 1) * self.width;
            loss.curve(&self.outputs[row.clone()], &mut curved[row.clone()]);
            scale(&mut curved[row.clone()], pick.weight as f32);
            scale(&mut self.slopes[row], pick.weight as f32);
        }
        self.engine.hessian_product(layers, direction, &self.slopes, &curved, &mut self.sums);
    }

    /// Adds to the sums the gradient of the examples' total loss.
    pub fn add_loss_gradient(&mut self, layers: &[Layer], loss: Loss, examples: &[usize]) {
        for batch in examples.chunks(self.batch) {
            let picks = Vec::from_iter(batch.iter().map(|&example| Pick { example, weight: 1.0 }));
            self.loss_slopes(layers, loss, &picks);
            self.engine.backward(layers, &self.slopes, Some(&mut self.sums), None);
        }
    }

    /// Adds to the sums the gradient of Σ φ(margin), where `slope(example, margin)` is φ′.
    pub fn add_margin_gradient(
        &mut self,
        layers: &[Layer],
        examples: &[usize],
        labels: &[u32],
        mut slope: impl FnMut(usize, f64) -> f64,
    ) {
        for batch in examples.chunks(self.batch) {
            self.forward(layers, batch.iter().copied());
            self.slopes.fill(0.0);
            let rows =
                self.outputs.chunks_exact(self.width).zip(self.slopes.chunks_mut(self.width));
            for ((outputs, slopes), &example) in rows.zip(batch) {
                let label = labels[example] as usize;
                let slope = slope(example, margin(outputs, label)) as f32;
                let others =
                    (0..outputs.len()).filter(|&class| class != label && outputs.len() > 1);
                match others.max_by(|&a, &b| outputs[a].total_cmp(&outputs[b])) {
                    Some(rival) => (slopes[label], slopes[rival]) = (slope, -slope),
                    None => slopes[0] = if label == 0 { -slope } else { slope },
                }
                scale(slopes, 1.0);
            }
            self.engine.backward(layers, &self.slopes, Some(&mut self.sums), None);
        }
    }

    /// Makes the sums zeros of the shapes of `layers`.
    pub fn clear_sums(&mut self, layers: &[Layer]) {
        if self.sums.is_empty() {
            self.sums = layers.iter().map(Layer::zeroed).collect();
        }
        tensors_mut(&mut self.sums).for_each(|tensor| tensor.fill(0.0));
    }

    /// Lends out the spare layers, shaped as `layers` and holding anything.
    pub fn with_spare<T>(
        &mut self,
        layers: &[Layer],
        work: impl FnOnce(&mut Self, &mut [Layer]) -> T,
    ) -> T {
        let mut spare = std::mem::take(&mut self.spare);
        if spare.is_empty() {
            spare = layers.to_vec();
        }
        let result = work(self, &mut spare);
        self.spare = spare;
        result
    }
}

fn scale(values: &mut [f32], factor: f32) {
    for value in values {
        *value = if value.abs() < NEGLIGIBLE { 0.0 } else { *value * factor };
    }
}
