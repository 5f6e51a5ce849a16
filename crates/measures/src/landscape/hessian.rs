//! The Hessian of the mean training loss, known only through its exact products with vectors.

use std::ops::Range;

use gengap_core::model::Layer;
use gengap_core::random::{Rng, Stream, stream};
use gengap_core::{Loss, Observer};
use gengap_kernels::vectorized;

use crate::lanczos::{Lanczos, Ritz, Stop, add_scaled, dot};
use crate::probe::{
    Crew, Importance, Mean, Picks, Worker, forward_cost, parameters, tensors, tensors_mut,
};
use crate::{Computed, Context, Skip};

/// A product over the picks is split into at most this many jobs, of whole batches.
const JOBS: usize = 64;
/// The first, rough search for an eigenvector uses this many times fewer examples, if that leaves
/// `ROUGH_LEAST`.
const ROUGH_FACTOR: usize = 24;
const ROUGH_LEAST: usize = 256;
const ROUGH: Stop = Stop { residual: 2e-2, gain: 0.0, max_steps: 24 };
/// How many examples share one probe of the trace.
pub(super) const PROBE_EXAMPLES: usize = 64;

pub(super) struct Hessian<'a> {
    pub layers: &'a [Layer],
    pub importance: Importance,
    /// About the multiply-adds of one example's part in one product.
    pub cost: f64,
    loss: Loss,
    seed: u64,
    crew: Crew<'a>,
    direction: Vec<Layer>,
    observer: &'a dyn Observer,
}

/// The largest eigenvalue of a sample's Hessian.
pub(super) struct Top {
    pub ritz: Ritz,
    /// Of the sampling; zero where the sample is everything.
    pub standard_error: f64,
}

impl<'a> Hessian<'a> {
    pub fn of(context: &Context<'a>, task: &'static str) -> Computed<Self> {
        let (model, observer) = (context.model()?, context.observer);
        Ok(Self {
            layers: &model.layers,
            importance: Importance::of(context)?,
            cost: 6.0 * forward_cost(model),
            loss: context.loss()?,
            seed: context.options.seed,
            crew: Crew::new(task, &model.graph, &model.layers, context.train()?, observer),
            direction: model.layers.iter().map(Layer::zeroed).collect(),
            observer,
        })
    }

    /// Makes the progress that is shown span about this many products, or rounds of probes.
    pub fn expect(&mut self, products: usize) {
        self.crew.expect(products);
    }

    /// The largest eigenvalue of the diagonal block that belongs to the layers `block`.
    pub fn top(&mut self, sample: &Picks, block: Range<usize>, stop: Stop) -> Computed<Top> {
        let size = parameters(&self.layers[block.clone()]);
        let mut start = Lanczos::gaussian(size, &mut stream(self.seed, "hessian top", 0));
        // Most steps from a random start go to finding the few sharp directions at all, and a
        // small sample does that as well as the whole.
        let rough = sample.picks.len() / ROUGH_FACTOR;
        if rough >= ROUGH_LEAST {
            let rough = self.importance.sample(rough);
            let ritz = self.largest(&rough, &block, start.clone(), ROUGH)?;
            start = self.vector(&rough, &block, start, &ritz)?;
        }
        let ritz = self.largest(sample, &block, start.clone(), stop)?;
        let mut standard_error = 0.0;
        if !sample.is_everything() {
            let vector = self.vector(sample, &block, start, &ritz)?;
            standard_error = sample.mean(&self.curvatures(sample, &block, &vector)?).1;
        }
        Ok(Top { ritz, standard_error })
    }

    /// Gauss quadrature's (eigenvalue, weight) pairs for the spectrum as one random vector sees it.
    pub fn quadrature(
        &mut self,
        sample: &Picks,
        probe: u64,
        steps: usize,
    ) -> Computed<Vec<[f64; 2]>> {
        let (size, all) = (parameters(self.layers), 0..self.layers.len());
        let start = Lanczos::gaussian(size, &mut stream(self.seed, "hessian density", probe));
        let nodes = Lanczos::new(start).quadrature(steps, |x, y| self.apply(sample, &all, x, y));
        self.or_skip(nodes)
    }

    /// Adds more of Hutchinson's draws zᵀHz to `means`: each layer's part, then the whole.
    ///
    /// Each draw has its own random signs z and its own few examples. That costs a sliver of a
    /// full product, and is hardly noisier than one.
    pub fn probe_trace(&mut self, draws: usize, means: &mut [Mean]) -> Computed<()> {
        let Self { layers, loss, seed, ref importance, .. } = *self;
        let done = means[0].count;
        let draw = |worker: &mut Worker, job: usize| {
            let mut stream = stream(seed, "hessian trace", (done + job) as u64);
            let picks: Vec<_> = (0..PROBE_EXAMPLES).map(|_| importance.draw(&mut stream)).collect();
            worker.clear_sums(layers);
            worker.with_spare(layers, |worker, signs| {
                tensors_mut(signs).for_each(|tensor| fill_with_signs(tensor, &mut stream));
                for batch in picks.chunks(worker.batch) {
                    worker.add_hessian_product(layers, loss, batch, signs);
                }
                let scale = (PROBE_EXAMPLES * importance.examples()) as f64;
                let parts = signs.chunks(1).zip(worker.sums.chunks(1));
                parts.map(|(signs, product)| inner(signs, product) / scale).collect::<Vec<f64>>()
            })
        };
        Ok(self.crew.run(draws, draw, |_, parts| {
            let whole = parts.iter().sum();
            means
                .iter_mut()
                .zip(parts.into_iter().chain([whole]))
                .for_each(|(mean, part)| mean.add(part));
        })?)
    }

    fn largest(
        &mut self,
        sample: &Picks,
        block: &Range<usize>,
        start: Vec<f64>,
        stop: Stop,
    ) -> Computed<Ritz> {
        let ritz = Lanczos::new(start).largest(stop, |x, y| self.apply(sample, block, x, y));
        self.or_skip(ritz)
    }

    fn vector(
        &mut self,
        sample: &Picks,
        block: &Range<usize>,
        start: Vec<f64>,
        ritz: &Ritz,
    ) -> Computed<Vec<f64>> {
        let vector = Lanczos::new(start).replay(ritz, |x, y| self.apply(sample, block, x, y));
        self.or_skip(vector)
    }

    /// Each pick's Gauss–Newton curvature along `vector`, which is nearly all of its curvature
    /// along a top eigenvector.
    fn curvatures(
        &mut self,
        sample: &Picks,
        block: &Range<usize>,
        vector: &[f64],
    ) -> Computed<Vec<f64>> {
        self.aim(block, vector);
        let Self { layers, loss, ref direction, .. } = *self;
        let batches: Vec<_> = sample.picks.chunks(self.crew.batch()).collect();
        let mut all = Vec::new();
        let work = |worker: &mut Worker, job: usize| {
            worker.forward(layers, batches[job].iter().map(|pick| pick.example));
            let width = worker.outputs.len() / batches[job].len();
            let rows = worker
                .engine
                .tangent(layers, direction)
                .chunks(width)
                .zip(worker.outputs.chunks(width));
            rows.map(|(tangent, outputs)| output_curvature(loss, outputs, tangent))
                .collect::<Vec<_>>()
        };
        self.crew.run(batches.len(), work, |_, curvatures| all.extend(curvatures))?;
        Ok(all)
    }

    /// y = H·x, within the layers `block`.
    fn apply(
        &mut self,
        sample: &Picks,
        block: &Range<usize>,
        x: &[f64],
        y: &mut [f64],
    ) -> Result<(), String> {
        self.aim(block, x);
        let Self { layers, loss, ref direction, .. } = *self;
        // Even batches, and at least two jobs, so that a small sample keeps two threads busy too.
        let batches = sample.picks.len().div_ceil(self.crew.batch()).next_multiple_of(2);
        let batch = sample.picks.len().div_ceil(batches);
        let in_job = batches.div_ceil(JOBS).max(batches.min(4) / 2);
        let jobs: Vec<_> = sample.picks.chunks(in_job * batch).collect();
        let work = |worker: &mut Worker, job: usize| {
            worker.clear_sums(layers);
            for batch in jobs[job].chunks(batch) {
                worker.add_hessian_product(layers, loss, batch, direction);
            }
        };
        y.fill(0.0);
        let gathered = self.crew.run(jobs.len(), work, |worker, ()| {
            let mut rest = &mut *y;
            for tensor in tensors(&worker.sums[block.clone()]) {
                let part = rest.split_off_mut(..tensor.len()).unwrap_or_default();
                vectorized(
                    #[inline(always)]
                    || add_scaled(part, 1.0 / sample.of as f64, tensor),
                );
            }
        });
        gathered.map_err(|error| error.to_string())
    }

    /// Makes the direction `x` on the layers `block`, and zero elsewhere.
    fn aim(&mut self, block: &Range<usize>, x: &[f64]) {
        tensors_mut(&mut self.direction).for_each(|tensor| tensor.fill(0.0));
        let mut x = x.iter();
        for tensor in tensors_mut(&mut self.direction[block.clone()]) {
            tensor.iter_mut().zip(&mut x).for_each(|(value, &x)| *value = x as f32);
        }
    }

    /// A failed iteration skips the measure, unless it failed because it was interrupted.
    fn or_skip<T>(&self, result: Result<T, String>) -> Computed<T> {
        self.observer.check()?;
        result.map_err(Skip::Because)
    }
}

/// tᵀ·(the loss's Hessian in the outputs)·t.
pub(super) fn output_curvature(loss: Loss, outputs: &[f32], tangent: &[f32]) -> f64 {
    let mut curved = tangent.to_vec();
    loss.curve(outputs, &mut curved);
    dot(tangent, &curved)
}

/// The inner product over all weights and biases.
pub(super) fn inner(a: &[Layer], b: &[Layer]) -> f64 {
    tensors(a)
        .zip(tensors(b))
        .map(|(a, b)| {
            vectorized(
                #[inline(always)]
                || dot(a, b),
            )
        })
        .sum()
}

fn fill_with_signs(values: &mut [f32], stream: &mut Stream) {
    vectorized(
        #[inline(always)]
        || {
            for chunk in values.chunks_mut(32) {
                let bits: u32 = stream.random();
                for (place, value) in chunk.iter_mut().enumerate() {
                    *value = if (bits >> place) & 1 == 0 { 1.0 } else { -1.0 };
                }
            }
        },
    );
}
