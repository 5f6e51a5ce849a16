//! The Hessian's trace for a chain of dense layers and ReLU, with no random probes.
//!
//! The outputs are piecewise linear in any one weight, so the Hessian's diagonal is that of JᵀCJ,
//! with J the outputs' Jacobian and C the loss's Hessian in the outputs. Write C = Σ rrᵀ. A dense
//! layer's part of Jᵀr is the outer product of its input and the gradient at its output, and so the
//! squared length of that part is the product of theirs.

use gengap_core::Loss;
use gengap_core::backend::{Backend, Batch, Evaluator, Native, NativeEvaluator};
use gengap_core::score::in_parts;
use gengap_kernels::vectorized;

use crate::lanczos::dot;
use crate::probe::{Sample, Weighted};
use crate::{Computed, Context};

/// Smaller entries of r count as zero: they lead to denormal products, which are very slow.
const NEGLIGIBLE: f64 = 1e-20;

/// For each layer, and then for all together, each example's trace.
pub(super) fn by_example(context: &Context, sample: &Sample) -> Computed<Vec<Vec<f64>>> {
    let (model, loss) = (context.model()?, context.loss()?);
    let (layers, width) = (&model.layers, model.graph.outputs());
    let nodes = model.graph.nodes().iter().enumerate();
    let dense: Vec<_> = nodes.filter(|(_, node)| node.operation.layer().is_some()).collect();
    let backend = Native::new(&model.graph, layers, context.train()?);
    let of_batch = |worker: &mut NativeEvaluator, batch: &[Weighted]| {
        let (count, mut values) = (batch.len(), Vec::new());
        let outputs = worker.forward(None, Batch::Examples(&Weighted::examples(batch)))?;
        let probabilities: Vec<_> = outputs.chunks(width).map(probabilities).collect();
        let mut roots = vec![0.0; count * width];
        let mut traces = vec![vec![0.0; count]; layers.len()];
        for output in 0..width {
            for (d_outputs, probabilities) in roots.chunks_mut(width).zip(&probabilities) {
                for (index, d_output) in d_outputs.iter_mut().enumerate() {
                    let entry = root(loss, probabilities, output, index);
                    *d_output = if entry.abs() < NEGLIGIBLE { 0.0 } else { entry as f32 };
                }
            }
            worker.engine.backward(layers, &roots, None, None);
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
        Ok(traces)
    };
    let (task, count) = (Some("Hessian's trace"), sample.members.len());
    let parts = in_parts(task, count, backend.batch_size(), context.observer, |batches| {
        let mut worker = backend.native_evaluator();
        batches.map(|batch| of_batch(&mut worker, &sample.members[batch])).collect()
    });
    let mut all = vec![Vec::new(); layers.len()];
    for traces in parts?.into_iter().flat_map(Vec::<Vec<Vec<f64>>>::into_iter) {
        all.iter_mut().zip(traces).for_each(|(all, traces)| all.extend(traces));
    }
    let whole = (0..sample.members.len()).map(|pick| all.iter().map(|layer| layer[pick]).sum());
    all.push(whole.collect());
    Ok(all)
}

/// The softmax. A lone output is the logit of one class of two.
fn probabilities(outputs: &[f32]) -> Vec<f64> {
    let logits = if let [output] = outputs { &[*output, 0.0] } else { outputs };
    let top = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
    let weights: Vec<f64> = logits.iter().map(|&logit| (f64::from(logit) - top).exp()).collect();
    let total: f64 = weights.iter().sum();
    let mut probabilities: Vec<f64> = weights.iter().map(|weight| weight / total).collect();
    probabilities.truncate(outputs.len());
    probabilities
}

/// Entry `index` of the r that belongs to `output`.
fn root(loss: Loss, probabilities: &[f64], output: usize, index: usize) -> f64 {
    let own = f64::from(index == output);
    match (loss, probabilities) {
        (Loss::CrossEntropy, [chance]) => (chance * (1.0 - chance)).sqrt(),
        (Loss::CrossEntropy, _) => probabilities[output].sqrt() * (own - probabilities[index]),
        _ => own * std::f64::consts::SQRT_2,
    }
}

/// Adds each row's squared length to its sum.
fn add_squares(rows: &[f32], sums: &mut [f64]) {
    vectorized!({
        for (row, sum) in rows.chunks(rows.len() / sums.len()).zip(sums) {
            *sum += dot(row, row);
        }
    });
}
