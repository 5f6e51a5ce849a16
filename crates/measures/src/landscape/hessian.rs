//! The Hessian or the Gauss–Newton matrix of the mean training loss, known only through its exact products with vectors.

use std::ops::Range;

use gengap_core::backend::{Curvature, Objective};
use gengap_core::model::Layer;
use gengap_core::random::{Rng, Stream, stream};
use gengap_kernels::vectorized;

use crate::lanczos::{Lanczos, Ritz, Stop, add_scaled, dot};
use crate::probe::{
    Importance, Mean, Sample, Worker, Workers, inner, parameters, tensors, tensors_mut,
};
use crate::{Computed, Context};

/// A product over a sample is split into at most this many jobs, of whole batches.
const JOBS: usize = 64;
/// The first, rough search for an eigenvector uses this many times fewer examples, if that leaves
/// `ROUGH_LEAST`. A remote back end, whose products cost more, makes do with half of that.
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
    /// How many times coarser than f32 the products are.
    pub coarseness: f64,
    matrix: Curvature,
    loss: Objective,
    seed: u64,
    workers: Workers<'a>,
    direction: Vec<Layer>,
    /// The eigenpairs that products leave out.
    found: Vec<(f64, Vec<f32>)>,
}

/// The largest eigenvalue of a sample's Hessian.
pub(super) struct Top {
    pub ritz: Ritz,
    /// Of the sampling; zero where the sample is everything.
    pub standard_error: f64,
}

impl<'a> Hessian<'a> {
    pub fn of(context: &'a Context, matrix: Curvature, task: &'static str) -> Computed<Self> {
        let (backend, layers) = (context.backend()?, context.backend()?.parameters()?);
        Ok(Self {
            layers,
            importance: context.importance()?,
            cost: 6.0 * backend.forward_cost(),
            coarseness: backend.epsilon() / f64::from(f32::EPSILON),
            matrix,
            loss: context.objective()?,
            found: Vec::new(),
            seed: context.options.seed,
            workers: context.workers(task)?,
            direction: layers.iter().map(Layer::zeroed).collect(),
        })
    }

    /// Makes the progress that is shown span about this many products, or rounds of probes.
    pub fn expect(&mut self, products: usize) {
        self.workers.expect(products);
    }

    /// The largest eigenvalue of the diagonal block that belongs to the layers `block`.
    /// With `removes`, later products leave its eigenvector out, so that the next one comes to the top.
    pub fn top(
        &mut self,
        sample: &Sample,
        block: Range<usize>,
        stop: Stop,
        removes: bool,
    ) -> Computed<Top> {
        let size = parameters(&self.layers[block.clone()]);
        let mut start =
            Lanczos::gaussian(size, &mut stream(self.seed, "hessian top", self.found.len() as u64));
        // Most steps from a random start go to finding the few sharp directions at all, and a
        // small sample does that as well as the whole.
        let (count, is_remote) = (sample.members.len(), self.workers.is_remote());
        let rough = (count / ROUGH_FACTOR).max(if is_remote { ROUGH_LEAST / 2 } else { 0 });
        let is_worth = if is_remote { count >= 8 * rough } else { rough >= ROUGH_LEAST };
        if is_worth && self.found.is_empty() {
            let rough = self.importance.sample(rough);
            let ritz = Lanczos::new(start.clone())
                .largest(ROUGH, |x, y| self.apply(&rough, &block, x, y))?;
            start = Lanczos::new(start).replay(&ritz, |x, y| self.apply(&rough, &block, x, y))?;
        }
        let ritz =
            Lanczos::new(start.clone()).largest(stop, |x, y| self.apply(sample, &block, x, y))?;
        let mut standard_error = 0.0;
        if removes || !sample.is_everything() {
            let vector =
                Lanczos::new(start).replay(&ritz, |x, y| self.apply(sample, &block, x, y))?;
            if !sample.is_everything() {
                // Along a top eigenvector, nearly all of an example's curvature is Gauss–Newton's.
                self.aim(&block, &vector);
                let found = self.workers.along(self.loss, sample, &self.direction)?;
                standard_error = sample.mean(&Vec::from_iter(found.iter().map(|it| it[1]))).1;
            }
            let length = dot(&vector, &vector).sqrt();
            let unit = || vector.iter().map(|it| (it / length) as f32).collect();
            self.found.extend(removes.then(|| (ritz.value, unit())));
        }
        Ok(Top { ritz, standard_error })
    }

    /// Makes products whole again.
    pub fn forget(&mut self) {
        self.found.clear();
    }

    /// Gauss quadrature's (eigenvalue, weight) pairs for the spectrum as one random vector sees it.
    pub fn quadrature(
        &mut self,
        sample: &Sample,
        probe: u64,
        steps: usize,
    ) -> Computed<Vec<[f64; 2]>> {
        let (size, all) = (parameters(self.layers), 0..self.layers.len());
        let start = Lanczos::gaussian(size, &mut stream(self.seed, "hessian density", probe));
        Lanczos::new(start).quadrature(steps, |x, y| self.apply(sample, &all, x, y))
    }

    /// Adds more of Hutchinson's draws zᵀHz to `means`: each layer's part, then the whole.
    ///
    /// Each draw has its own random signs z and its own few examples. That costs a sliver of a
    /// full product, and is hardly noisier than one.
    pub fn probe_trace(&mut self, draws: usize, means: &mut [Mean]) -> Computed<()> {
        let Self { matrix, loss, seed, ref importance, .. } = *self;
        let done = means[0].count;
        let draw = |worker: &mut Worker, job: usize| {
            let mut stream = stream(seed, "hessian trace", (done + job) as u64);
            let drawn: Vec<_> = (0..PROBE_EXAMPLES).map(|_| importance.draw(&mut stream)).collect();
            worker.clear_sums();
            worker.with_spare(|worker, signs| {
                tensors_mut(signs).for_each(|tensor| fill_with_signs(tensor, &mut stream));
                worker.evaluator.add_product(matrix, (loss, &drawn), signs, &mut worker.sums)?;
                let scale = (PROBE_EXAMPLES * importance.examples()) as f64;
                let parts = signs.chunks(1).zip(worker.sums.chunks(1));
                Ok(Vec::from_iter(parts.map(|(signs, product)| inner(signs, product) / scale)))
            })
        };
        Ok(self.workers.run(draws, draw, |_, parts| {
            let whole = parts.iter().sum();
            means
                .iter_mut()
                .zip(parts.into_iter().chain([whole]))
                .for_each(|(mean, part)| mean.add(part));
        })?)
    }

    /// Each layer's part of the trace, from a product for each parameter.
    pub fn exact_traces(&mut self) -> Computed<Vec<f64>> {
        let (sample, layers) = (self.importance.sample(usize::MAX), self.layers.len());
        let of_layer = |layer: usize| {
            let block = layer..layer + 1;
            let size = parameters(&self.layers[block.clone()]);
            let (mut unit, mut column, mut trace) = (vec![0.0; size], vec![0.0; size], 0.0);
            for at in 0..size {
                unit[at] = 1.0;
                self.apply(&sample, &block, &unit, &mut column)?;
                (unit[at], trace) = (0.0, trace + column[at]);
            }
            Ok(trace)
        };
        (0..layers).map(of_layer).collect()
    }

    /// y = H·x, within the layers `block`.
    fn apply(
        &mut self,
        sample: &Sample,
        block: &Range<usize>,
        x: &[f64],
        y: &mut [f64],
    ) -> Computed<()> {
        self.aim(block, x);
        let Self { matrix, loss, ref direction, .. } = *self;
        // Even batches, and at least two jobs, so that a small sample keeps two threads busy too.
        let batches = sample.members.len().div_ceil(self.workers.batch()).next_multiple_of(2);
        let batch =
            sample.members.len().div_ceil(if self.workers.is_remote() { 1 } else { batches });
        let in_job = batches.div_ceil(JOBS).max(batches.min(4) / 2);
        let jobs: Vec<_> = sample.members.chunks(in_job * batch).collect();
        let work = |worker: &mut Worker, job: usize| {
            worker.clear_sums();
            let Worker { evaluator, sums, .. } = worker;
            jobs[job]
                .chunks(batch)
                .try_for_each(|batch| evaluator.add_product(matrix, (loss, batch), direction, sums))
        };
        y.fill(0.0);
        let gathered = self.workers.run(jobs.len(), work, |worker, ()| {
            let mut rest = &mut *y;
            for tensor in tensors(&worker.sums[block.clone()]) {
                let part = rest.split_off_mut(..tensor.len()).unwrap_or_default();
                vectorized!(add_scaled(part, 1.0 / sample.of as f64, tensor));
            }
        });
        for (value, vector) in &self.found {
            add_scaled(y, -value * dot(vector, x), vector);
        }
        Ok(gathered?)
    }

    /// Makes the direction `x` on the layers `block`, and zero elsewhere.
    fn aim(&mut self, block: &Range<usize>, x: &[f64]) {
        tensors_mut(&mut self.direction).for_each(|tensor| tensor.fill(0.0));
        let mut x = x.iter();
        for tensor in tensors_mut(&mut self.direction[block.clone()]) {
            tensor.iter_mut().zip(&mut x).for_each(|(value, &x)| *value = x as f32);
        }
    }
}

fn fill_with_signs(values: &mut [f32], stream: &mut Stream) {
    vectorized!({
        for chunk in values.chunks_mut(32) {
            let bits: u32 = stream.random();
            for (place, value) in chunk.iter_mut().enumerate() {
                *value = if (bits >> place) & 1 == 0 { 1.0 } else { -1.0 };
            }
        }
    });
}
