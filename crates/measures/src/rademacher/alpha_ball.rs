//! The dropout paper's class: one hidden layer, with Σ|u_j|·â_j at most α.
//!
//! The supremum is linear in the shares |u_j|·â_j, so one unit reaches it. What is left is to find
//! the v that maximizes |Σ ε_i·σ(vᵀx_i)| / √(n·Σ σ(vᵀx_i)²), a least-squares fit of one ReLU.

use gengap_core::backend::Native;
use gengap_core::model::{Graph, Layer};
use gengap_core::random::{normal, stream};
use gengap_linalg::Matrix;

use super::Signs;
use crate::dropout::TopLayer;
use crate::inputs::gram;
use crate::lanczos::add_scaled;
use crate::probe::{Mean, Worker, Workers, affordable};
use crate::{Computed, Context, Finding, skip};

/// In multiply-adds.
const BUDGET: f64 = 5e11;
const MAX_FEATURES: usize = 4096;
/// For each pattern and its opposite: one from the linear fit, the others from noisy ones.
const STARTS: usize = 2;
const PAIRS: usize = 16;
const MOMENTUM: f64 = 0.8;
const JOBS: usize = 16;

pub(super) fn estimate(context: &Context) -> Computed<Finding> {
    let (model, data) = (context.model()?, context.train()?);
    let (examples, width) = (data.examples(), data.width());
    if width > MAX_FEATURES {
        return skip(format_args!("needs at most {MAX_FEATURES} input features, not {width}"));
    }
    let signs = Signs::new(context, examples, PAIRS);
    let patterns: Vec<_> = (0..signs.pairs).map(|pair| signs.pattern(pair)).collect();
    // Every search is one unit of a layer, so that they all share each pass over the inputs.
    let starts = affordable(1e6, (examples * width * signs.pairs) as f64, [STARTS, 8]);
    let units = 2 * starts * signs.pairs;
    let target = |unit: usize, example: usize| {
        let sign = patterns[unit / (2 * starts)][example];
        if unit.is_multiple_of(2) { sign } else { -sign }
    };
    let biased = model.layers[0].bias.is_some();
    let mut layer = [Layer {
        name: String::new(),
        shape: vec![units, width],
        weight: vec![0.0; units * width],
        bias: biased.then(|| vec![0.0; units]),
    }];
    let whitening = whitening(context, biased)?;
    let (graph, zeros) = (Graph::chain(&layer)?, layer.clone());
    let backend = Native::new(&graph, &zeros, data);
    let mut workers = Workers::new("random signs", &backend, context.observer, context.budget)?;
    let length = examples.div_ceil(JOBS).max(workers.batch());

    let mut weights = Matrix::zeros(units, whitening.rows());
    let mut trend = weights.clone();
    let mut best = vec![0.0_f64; units];
    let steps = affordable(BUDGET, 2.0 * (units * width) as f64 * examples as f64, [8, 60]);
    workers.expect(steps);
    for step in 0..steps {
        let work = |worker: &mut Worker, job: usize| {
            let mut stream = stream(signs.seed, "rademacher starts", job as u64);
            let (mut fits, end) = (vec![[0.0; 2]; units], examples.min((job + 1) * length));
            worker.clear_sums();
            for first in (job * length..end).step_by(worker.batch) {
                worker
                    .forward(Some(&layer), &Vec::from_iter(first..end.min(first + worker.batch)))?;
                let rows = worker.outputs.chunks(units).zip(worker.d_outputs.chunks_mut(units));
                for (example, (outputs, residuals)) in (first..).zip(rows) {
                    for (unit, (&output, residual)) in outputs.iter().zip(residuals).enumerate() {
                        let (active, sign) = (f64::from(output.max(0.0)), target(unit, example));
                        fits[unit] = [
                            fits[unit][0] + f64::from(sign) * active,
                            fits[unit][1] + active * active,
                        ];
                        *residual = match step {
                            0 if unit % (2 * starts) < 2 => sign,
                            0 => sign - 0.5 + normal(&mut stream) as f32,
                            _ if output > 0.0 => sign - output,
                            _ => 0.0,
                        };
                    }
                }
                worker.evaluator.add_vjp(Some(&layer), &worker.d_outputs, &mut worker.sums)?;
            }
            Ok(fits)
        };
        let (mut fits, mut gradient) =
            (vec![[0.0; 2]; units], Matrix::zeros(units, weights.columns()));
        workers.run(examples.div_ceil(length), work, |worker, part| {
            add_scaled(fits.as_flattened_mut(), 1.0, part.as_flattened());
            for (unit, sum) in worker.sums[0].weight.chunks(width).enumerate() {
                add_scaled(gradient.row_mut(unit), 1.0, sum);
                worker.sums[0]
                    .bias
                    .iter()
                    .for_each(|bias| gradient[(unit, width)] += f64::from(bias[unit]));
            }
        })?;
        for (best, [along, square]) in best.iter_mut().zip(fits).filter(|(_, fit)| fit[1] > 0.0) {
            *best = best.max(along.abs() / (examples as f64 * square).sqrt());
        }
        let keep = if step < 2 { 0.0 } else { MOMENTUM };
        trend.values_mut().iter_mut().for_each(|value| *value *= keep);
        add_scaled(trend.values_mut(), 1.0, gradient.times(&whitening).values());
        add_scaled(weights.values_mut(), 1.0, trend.values());
        store(&weights, &mut layer[0]);
    }
    let mut scores = Mean::default();
    best.chunks(2 * starts).for_each(|pair| scores.add(pair.iter().copied().fold(0.0, f64::max)));
    let finding = signs.finding(scores, context.shared::<TopLayer>()?.alpha, "dropout");
    Ok(match model.graph.outputs() {
        1 => finding,
        _ => finding.note("the class has one output; only its radius comes from this network"),
    })
}

/// The inverse of Σxxᵀ, with a slight ridge. A step through it is a whole least-squares fit.
fn whitening(context: &Context, biased: bool) -> Computed<Matrix> {
    let data = context.train()?;
    let mut gram = gram(data, &Vec::from_iter(0..data.examples()), biased, context.observer)?;
    let side = gram.rows();
    for i in 0..side {
        gram[(i, i)] = if gram[(i, i)] > 0.0 { gram[(i, i)] * (1.0 + 1e-5) } else { 1.0 };
    }
    let identity = Matrix::from_fn(side, side, |i, j| f64::from(i == j));
    gram.solve_positive_definite(&identity)
        .map_or_else(|| skip("the inputs cannot be whitened"), Ok)
}

/// Each row of `weights` becomes a unit, whose bias is the row's last entry.
fn store(weights: &Matrix, layer: &mut Layer) {
    let width = layer.columns();
    for (unit, row) in layer.weight.chunks_mut(width).enumerate() {
        row.iter_mut().zip(weights.row(unit)).for_each(|(weight, &exact)| *weight = exact as f32);
        layer.bias.iter_mut().for_each(|bias| bias[unit] = weights[(unit, width)] as f32);
    }
}
