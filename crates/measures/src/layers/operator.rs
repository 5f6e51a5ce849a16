//! The norm of a convolution as the linear map that it is, with its stride, padding and input size.

use gengap_core::model::{Graph, Layer, Operation};
use gengap_core::{Convolution, Observer};
use gengap_kernels::{Start, Team};

use super::{Known, entries};
use crate::lanczos::{Lanczos, Ritz, Stop};

/// The top of a convolution's spectrum is crowded, since neighbouring frequencies pass almost
/// alike. There the error falls as 1/steps², so it is about the last third's gain, and the norm's
/// is half of that.
const STOP: Stop = Stop { residual: 1e-5, gain: 2e-5, max_steps: 1000 };

/// The operator norm of `layer − less` as layer `index` of `graph`: the largest, if the graph uses
/// that layer more than once.
pub(super) fn norm(
    graph: &Graph,
    index: usize,
    layer: &Layer,
    less: Option<&Layer>,
    observer: &dyn Observer,
) -> Known<f64> {
    let less = less.map_or(&[][..], |less| &less.weight);
    let scale = entries::distance(&layer.weight, less);
    if scale == 0.0 {
        return Ok(0.0);
    }
    // Scaled to length 1, so that two passes through it stay within f32.
    let (filters, fan_in) = (layer.rows(), layer.columns());
    let mut kernel = vec![0.0; layer.weight.len()];
    for (at, &weight) in layer.weight.iter().enumerate() {
        let less = less.get(at).copied().unwrap_or(0.0);
        kernel[at % fan_in * filters + at / fan_in] =
            ((f64::from(weight) - f64::from(less)) / scale) as f32;
    }
    let mut largest = None;
    for node in graph.nodes() {
        if let Operation::Convolution { layer: used, window, groups } = node.operation
            && used == index
        {
            let from = &graph.nodes()[node.inputs[0]];
            let convolution = Convolution::new(window, groups, &from.shape, &node.shape);
            let ritz = top(&convolution, &kernel, [from.width(), node.width()], observer)?;
            largest = Some(ritz.norm_of(&layer.name)?.max(largest.unwrap_or(0.0)));
        }
    }
    let unused = || format!("the graph has no convolution that uses layer {:?}", layer.name);
    Ok(scale * largest.ok_or_else(unused)?)
}

/// The top of the Gram operator's spectrum, which does not depend on the order of the values.
fn top(
    convolution: &Convolution,
    kernel: &[f32],
    widths: [usize; 2],
    observer: &dyn Observer,
) -> Known<Ritz> {
    let (team, [mut input, mut output]) = (Team::default(), widths.map(|width| vec![0.0; width]));
    Lanczos::anywhere(input.len()).largest(STOP, |x, y| {
        observer.check().map_err(|error| error.to_string())?;
        input.iter_mut().zip(x).for_each(|(input, &x)| *input = x as f32);
        convolution.multiply(&team, 1, kernel, &input, Start::Zero, &mut output);
        convolution.vjp(&team, 1, kernel, &output, &mut input);
        y.iter_mut().zip(&input).for_each(|(y, &input)| *y = f64::from(input));
        Ok(())
    })
}
