//! The Hessian's trace for a chain of dense layers and ReLU, with no random probes.
//!
//! The outputs are piecewise linear in any one weight, so the Hessian's diagonal is that of JᵀCJ,
//! with J the outputs' Jacobian and C the loss's Hessian in the outputs. Write C = Σ rrᵀ. A dense
//! layer's part of Jᵀr is the outer product of its input and the gradient at its output, and so the
//! squared length of that part is the product of theirs.

use gengap_core::Loss;
use gengap_kernels::vectorized;

use crate::lanczos::dot;
use crate::probe::{Crew, Picks, Worker};
use crate::{Computed, Context};

/// Smaller entries of r count as zero: they lead to denormal products, which are very slow.
const NEGLIGIBLE: f64 = 1e-20;

/// For each layer, and then for all together, each pick's trace.
pub(super) fn by_example(context: &Context, sample: &Picks) -> Computed<Vec<Vec<f64>>> {
    let (model, loss) = (context.model()?, context.loss()?);
    let (layers, width) = (&model.layers, model.graph.outputs());
    let nodes = model.graph.nodes().iter().enumerate();
    let dense: Vec<_> = nodes.filter(|(_, node)| node.operation.layer().is_some()).collect();
    let mut crew =
        Crew::new("Hessian's trace", &model.graph, layers, context.train()?, context.observer);
    let batches: Vec<_> = sample.picks.chunks(crew.batch()).collect();
    let work = |worker: &mut Worker, job: usize| {
        let (count, mut values) = (batches[job].len(), Vec::new());
        worker.forward(layers, batches[job].iter().map(|pick| pick.example));
        let chances: Vec<_> = worker.outputs.chunks(width).map(chances).collect();
        let mut traces = vec![vec![0.0; count]; layers.len()];
        for output in 0..width {
            for (slopes, chances) in worker.slopes.chunks_mut(width).zip(&chances) {
                for (index, slope) in slopes.iter_mut().enumerate() {
                    let entry = root(loss, chances, output, index);
                    *slope = if entry.abs() < NEGLIGIBLE { 0.0 } else { entry as f32 };
                }
            }
            worker.engine.backward(layers, &worker.slopes, None, None);
            for (&(node, _), traces) in dense.iter().zip(&mut traces) {
                worker.engine.read_gradient(node, &mut values);
                add_squares(&values, traces);
            }
        }
        for (((_, node), layer), traces) in dense.iter().zip(layers).zip(&mut traces) {
            let mut inputs = vec![f64::from(layer.bias.is_some()); count];
            worker.engine.read(node.inputs[0], &mut values);
            add_squares(&values, &mut inputs);
            traces.iter_mut().zip(inputs).for_each(|(trace, input)| *trace *= input);
        }
        traces
    };
    let mut all = vec![Vec::new(); layers.len()];
    crew.run(batches.len(), work, |_, traces| {
        all.iter_mut().zip(traces).for_each(|(all, traces)| all.extend(traces));
    })?;
    let whole = (0..sample.picks.len()).map(|pick| all.iter().map(|layer| layer[pick]).sum());
    all.push(whole.collect());
    Ok(all)
}

/// The softmax. A lone output is the logit of one class of two.
fn chances(outputs: &[f32]) -> Vec<f64> {
    let logits = if let [output] = outputs { &[*output, 0.0] } else { outputs };
    let top = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
    let weights: Vec<f64> = logits.iter().map(|&logit| (f64::from(logit) - top).exp()).collect();
    let total: f64 = weights.iter().sum();
    let mut chances: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
    chances.truncate(outputs.len());
    chances
}

/// Entry `index` of the r that belongs to `output`.
fn root(loss: Loss, chances: &[f64], output: usize, index: usize) -> f64 {
    let own = f64::from(index == output);
    match (loss, chances) {
        (Loss::CrossEntropy, [chance]) => (chance * (1.0 - chance)).sqrt(),
        (Loss::CrossEntropy, _) => chances[output].sqrt() * (own - chances[index]),
        _ => own * std::f64::consts::SQRT_2,
    }
}

/// Adds each row's squared length to its sum.
fn add_squares(rows: &[f32], sums: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || {
            for (row, sum) in rows.chunks(rows.len() / sums.len()).zip(sums) {
                *sum += dot(row, row);
            }
        },
    );
}
