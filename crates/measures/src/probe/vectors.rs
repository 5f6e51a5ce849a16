//! A network's parameters, or a gradient or a direction, as one long vector.

use gengap_core::model::Layer;
use gengap_kernels::vectorized;

use crate::lanczos::dot;

pub(crate) fn parameters(layers: &[Layer]) -> usize {
    layers.iter().map(Layer::parameters).sum()
}

/// Each layer's weights, then its biases.
pub(crate) fn tensors(layers: &[Layer]) -> impl Iterator<Item = &[f32]> {
    layers.iter().flat_map(|layer| [&layer.weight].into_iter().chain(&layer.bias)).map(|t| &t[..])
}

pub(crate) fn tensors_mut(layers: &mut [Layer]) -> impl Iterator<Item = &mut [f32]> {
    let tensors = layers.iter_mut().flat_map(|l| [&mut l.weight].into_iter().chain(&mut l.bias));
    tensors.map(|tensor| &mut tensor[..])
}

/// The inner product over all weights and biases.
pub(crate) fn inner(a: &[Layer], b: &[Layer]) -> f64 {
    let product = |(a, b): (&[f32], &[f32])| {
        vectorized(
            #[inline(always)]
            || dot(a, b),
        )
    };
    tensors(a).zip(tensors(b)).map(product).sum()
}
