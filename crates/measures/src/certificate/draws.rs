//! Counting the errors of a predictor that draws its weights anew for each prediction.
//!
//! Given its input, each sum of a dense layer is an independent Gaussian, so drawing the sums is
//! exactly drawing the layer's weights for that example alone. A convolution's positions share
//! their weights; those are drawn for real, once for each small block of examples, and it is then
//! the blocks that are independent.

use gengap_core::model::{Graph, Layer, Posterior};
use gengap_core::random::{Stream, normal, stream};
use gengap_core::score::Tally;
use gengap_core::{Dataset, Engine, Loss, Observer, Result};
use gengap_kernels::{Operand, Start, Target, Team, product};
use rayon::prelude::*;

/// How many examples share one draw of the convolutions.
const SHARED_BLOCK: usize = 16;
/// How many examples one task takes.
const BATCH: usize = 256;
/// The loss is only reported, and is averaged over this many passes at most.
const LOSS_PASSES: usize = 4;
/// A Gaussian number costs about as much as this many multiply-adds.
const DRAW_COST: f64 = 100.0;
/// The multiply-adds that the passes may take: a few seconds.
const BUDGET: f64 = 3e11;
const MOST_PASSES: f64 = 1500.0;
/// Outside this range a variance may have lost terms to underflow or overflow in 32 bits, and
/// draws without their noise would certify anything. It is then summed in 64 bits.
const SAFE: std::ops::Range<f32> = 1e-25..1e25;

/// A posterior over every layer of a graph that an `Architecture` built, ready to predict.
pub struct Randomized<'a> {
    graph: &'a Graph,
    posterior: &'a Posterior,
    convolutions: usize,
    variance: Vec<Layer>,
    has_safe_variances: bool,
}

/// The means and deviations of a dense layer's sums.
#[derive(Default)]
struct Sums {
    mean: Vec<f32>,
    deviation: Vec<f32>,
}

impl Sums {
    fn draw(&self, stream: &mut Stream, values: &mut Vec<f32>) {
        let sums = self.mean.iter().zip(&self.deviation);
        values.clear();
        values.extend(sums.map(|(mean, deviation)| mean + deviation * normal(stream) as f32));
    }
}

/// `out = rows · weightsᵀ + bias`, where the rows of both are `width` long.
pub(crate) fn times(
    rows: &[f32],
    weights: &[f32],
    width: usize,
    bias: Option<&[f32]>,
    out: &mut Vec<f32>,
) {
    let (count, units) = (rows.len() / width, weights.len() / width);
    out.resize(count * units, 0.0);
    let (rows, weights) =
        (Operand::matrix(rows, count, width), Operand::matrix(weights, units, width));
    let out = Target::matrix(out, count, units);
    product(&Team::default(), rows, weights.transposed(), Start::bias(bias), out);
}

impl<'a> Randomized<'a> {
    pub fn new(graph: &'a Graph, posterior: &'a Posterior) -> Self {
        let mut variance = posterior.deviation.clone();
        variance.iter_mut().flat_map(Layer::values_mut).for_each(|value| *value *= *value);
        let has_safe_variances =
            variance.iter().flat_map(Layer::values).all(|it| SAFE.contains(it));
        Self { graph, posterior, convolutions: graph.convolutions(), variance, has_safe_variances }
    }

    /// How many examples' errors may depend on each other.
    pub fn block(&self) -> usize {
        if self.convolutions > 0 { SHARED_BLOCK } else { 1 }
    }

    /// How many passes over `examples` make `wanted` independent draws for each, or as many as
    /// the budget allows. It looks at no draw, so the count is fixed in advance.
    pub fn passes(&self, examples: usize, wanted: f64) -> usize {
        let cost = |node: &gengap_core::model::Node| {
            let Some(index) = node.operation.layer() else { return 0.0 };
            let (layer, sums) = (&self.posterior.mean[index], node.width() as f64);
            match index {
                _ if index < self.convolutions => {
                    let drawing = DRAW_COST * (layer.parameters() / SHARED_BLOCK) as f64;
                    sums * layer.columns() as f64 + drawing
                }
                0 => sums * DRAW_COST,
                _ => sums * (DRAW_COST + 2.0 * layer.columns() as f64),
            }
        };
        let pass = examples as f64 * self.graph.nodes().iter().map(cost).sum::<f64>();
        (wanted * self.block() as f64).min(MOST_PASSES).min(BUDGET / pass).ceil().max(1.0) as usize
    }

    fn sums(&self, layer: usize, input: &[f32], sums: &mut Sums) {
        let (mean, variance) = (&self.posterior.mean[layer], &self.variance[layer]);
        let (width, mut turned) = (mean.columns(), Vec::new());
        match &self.posterior.axes {
            Some(axes) if layer == 0 => times(input, axes, width, None, &mut turned),
            _ => turned.extend_from_slice(input),
        }
        let squares: Vec<f32> = turned.iter().map(|value| value * value).collect();
        times(input, &mean.weight, width, mean.bias.as_deref(), &mut sums.mean);
        times(&squares, &variance.weight, width, variance.bias.as_deref(), &mut sums.deviation);
        let Layer { weight, bias, .. } = &self.posterior.deviation[layer];
        let exactly = |example: usize, unit: usize| {
            let terms = turned[example * width..][..width].iter().zip(&weight[unit * width..]);
            let squares =
                terms.map(|(&value, &noise)| (f64::from(value) * f64::from(noise)).powi(2));
            let bias = bias.as_ref().map_or(0.0, |bias| f64::from(bias[unit]).powi(2));
            (squares.sum::<f64>() + bias).sqrt() as f32
        };
        let units = mean.rows();
        for (at, value) in sums.deviation.iter_mut().enumerate() {
            let is_safe = self.has_safe_variances && SAFE.contains(value);
            *value = if is_safe { value.sqrt() } else { exactly(at / units, at % units) };
        }
    }

    /// What the first dense layer reads, with new convolutions for each block.
    fn convolved(&self, engine: &mut Engine, inputs: &[f32], stream: &mut Stream) -> Vec<f32> {
        let Posterior { mean, deviation, .. } = self.posterior;
        let (mut drawn, mut outputs) = (mean[..self.convolutions].to_vec(), Vec::new());
        for block in inputs.chunks(SHARED_BLOCK * self.graph.nodes()[0].width()) {
            for (drawn, (mean, deviation)) in drawn.iter_mut().zip(mean.iter().zip(deviation)) {
                let values = drawn.values_mut().zip(mean.values().zip(deviation.values()));
                values.for_each(|(it, (mean, spread))| *it = mean + spread * normal(stream) as f32);
            }
            outputs.extend_from_slice(engine.forward(&drawn, block));
        }
        outputs
    }

    /// Predicts every example `passes` times, with the streams of `(seed, purpose)`.
    pub fn tally(
        &self,
        data: &Dataset,
        loss: Loss,
        passes: usize,
        (seed, purpose): (u64, &str),
        observer: &dyn Observer,
    ) -> Result<Tally> {
        let (first, lower) = (self.convolutions, self.graph.input_of(self.convolutions));
        let task = |engine: &mut Engine, task: usize| {
            let stream = &mut stream(seed, purpose, task as u64);
            let examples = task * BATCH..data.examples().min((task + 1) * BATCH);
            let mut inputs = vec![0.0; examples.len() * data.width()];
            data.gather(examples.clone(), &mut inputs);
            let [mut bottom, mut upper] = [Sums::default(), Sums::default()];
            let (mut tally, mut values) = (Tally::default(), Vec::new());
            for pass in 0..passes {
                observer.check()?;
                if first > 0 {
                    self.sums(first, &self.convolved(engine, &inputs, stream), &mut bottom);
                } else if pass == 0 {
                    self.sums(0, &inputs, &mut bottom);
                }
                bottom.draw(stream, &mut values);
                for layer in first + 1..self.variance.len() {
                    values.iter_mut().filter(|sum| **sum < 0.0).for_each(|sum| *sum = 0.0);
                    self.sums(layer, &values, &mut upper);
                    upper.draw(stream, &mut values);
                }
                let loss = (pass < LOSS_PASSES).then_some(loss);
                tally.count(&values, data.targets(), examples.clone(), loss);
            }
            Ok(tally)
        };
        let engine = || Engine::new(&self.graph.up_to(lower), SHARED_BLOCK);
        let tasks = (0..data.examples().div_ceil(BATCH)).into_par_iter();
        Ok(tasks.map_init(engine, task).collect::<Result<Vec<_>>>()?.into_iter().sum())
    }
}
