//! Operators with weights: dense layers and convolutions.

use gengap_core::model::{Layer, Operation};

use super::draft::Draft;
use super::names::layer_name;
use super::step::Step;
use super::value::{Constant, Signal, Translated, Value, unsupported};
use super::windows::Sliding;

/// `Gemm`, which is `alpha · A·B + beta · C`, and `MatMul`. The weights may be on either side.
pub fn dense(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let is_gemm = step.operator() == "Gemm";
    let factor = |name| is_gemm.then(|| step.float(name)).flatten().unwrap_or(1.0);
    let (alpha, beta) = (factor("alpha"), factor("beta"));
    let turned = ["transA", "transB"].map(|name| is_gemm && step.flag(name));
    let side = usize::from(step.input(1)?.is_constant());
    let (weights, signal) = (step.input(side)?, step.input(1 - side)?.signal()?);
    if !weights.is_constant() {
        return unsupported("it multiplies two values that are both computed from the input");
    }
    if weights.shape()?.len() != 2 || (is_gemm && signal.shape.len() != 2) {
        return unsupported("its operands are not matrices");
    }
    // Outputs come first in weights on the left, or in transposed weights on the right.
    let weights = weights.with_axes(if turned[side] == (side == 1) { &[0, 1] } else { &[1, 0] })?;
    let (rows, columns) = (weights.shape()?[0], weights.shape()?[1]);

    let mut shape = signal.shape.clone();
    if turned[1 - side] {
        shape.reverse();
    }
    let summed = shape.len().saturating_sub(2 - side);
    if shape.get(summed) != Some(&columns) || signal.count() != columns {
        return unsupported(format!(
            "it applies weights for {columns} inputs to a value of shape {:?}",
            signal.shape
        ));
    }
    shape[summed] = rows;

    draft.admit(&[rows, columns])?;
    let mut weight = weights.weights()?;
    weight.iter_mut().for_each(|weight| *weight *= alpha);
    let bias = step.optional(2).filter(|_| is_gemm).map(|bias| {
        let bias = Constant::floats(bias.shape()?, &bias.weights()?).expanded(&shape)?;
        Translated::Ok(bias.values.iter().map(|&bias| beta * bias as f32).collect())
    });
    let (name, bias) = (name(step, &weights, side), bias.transpose()?);
    let layer = draft.add_layer(Layer { name, shape: vec![rows, columns], weight, bias });
    let input = draft.shaped(signal.node, &[columns])?;
    Ok(Value::Signal(Signal { node: draft.push(Operation::Dense { layer }, &[input])?, shape }))
}

pub fn convolution(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let weights = step.input(1)?;
    let &[filters, channels, ref kernel @ ..] = weights.shape()? else {
        return unsupported("its weights are no kernel");
    };
    let sliding = Sliding::read(step, Some(kernel))?;
    if sliding.outer.value != 0.0 {
        return unsupported("it follows a Pad with a value other than zero");
    }
    let groups = usize::try_from(step.integer("group").unwrap_or(1)).unwrap_or(0);
    let bias = match step.optional(2) {
        // One exporter makes up zeros for a convolution that has no bias.
        Some(Value::Constant(made)) if made.values.iter().all(|&bias| bias == 0.0) => None,
        bias => bias.map(Value::weights).transpose()?,
    };
    let window = sliding.window;
    let shape = vec![filters, channels, window.kernel[0], window.kernel[1]];
    if !window.kernel.ends_with(kernel) {
        return unsupported(format!("its kernel_shape is not its weights' {kernel:?}"));
    }
    draft.admit(&shape)?;
    let layer = Layer { name: name(step, weights, 1), shape, weight: weights.weights()?, bias };
    let layer = draft.add_layer(layer);
    sliding.apply(draft, Operation::Convolution { layer, window, groups }).map(Value::Signal)
}

fn name(step: &Step<'_>, weights: &Value, input: usize) -> String {
    match weights {
        Value::Stored(tensor) => layer_name(step.node, &tensor.name),
        _ => layer_name(step.node, &step.node.input[input]),
    }
}
