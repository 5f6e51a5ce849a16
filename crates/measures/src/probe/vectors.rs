//! A network's parameters, or a gradient or a direction, as one long vector.

use gengap_core::model::{Layer, tensors};
use gengap_kernels::vectorized;

use crate::lanczos::dot;

pub(crate) fn parameters(layers: &[Layer]) -> usize {
    layers.iter().map(Layer::parameters).sum()
}

/// The inner product over all weights and biases.
pub(crate) fn inner(a: &[Layer], b: &[Layer]) -> f64 {
    tensors(a).zip(tensors(b)).map(|(a, b)| vectorized!(dot(a, b))).sum()
}
