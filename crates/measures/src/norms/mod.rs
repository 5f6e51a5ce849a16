//! Measures made of the layers' norms, and path norms.

/// Two measures: the one described, whose `compute` gives a [`Finding`](crate::Finding) in logs,
/// and its `_over_margin` form. The caller's `FAMILY` has what is left out, and its `OVER_MARGIN` the
/// second one's invariances.
macro_rules! with_over_margin {
    (id: $id:literal, needs: [$($need:expr),*], $($field:ident: $value:expr,)*) => { const {
        const PLAIN: Measure = Measure { id: $id, needs: &[$($need),*], $($field: $value,)* ..FAMILY };
        let over_margin = Measure {
            id: concat!($id, "_over_margin"),
            summary: concat!($id, " divided by the margin"),
            formula: concat!($id, "/γ"),
            needs: &[$($need,)* Need::Margin],
            invariances: OVER_MARGIN,
            compute: |context| Ok((PLAIN.compute)(context)?.over(context.margin()?)),
            ..PLAIN
        };
        [PLAIN, over_margin]
    }};
}

pub(crate) mod paths;
pub(crate) mod products;
mod propagate;
pub(crate) mod sums;

use crate::layers::{Known, LayerNorms};
use crate::{Computed, Context, Skip};

/// One number for each layer.
pub(crate) fn each(
    context: &Context,
    number: impl Fn(&LayerNorms) -> Known<f64>,
) -> Computed<Vec<f64>> {
    context.layers()?.iter().map(|layer| number(layer).map_err(Skip::Because)).collect()
}

pub(crate) fn spectral_norms(context: &Context) -> Computed<Vec<f64>> {
    each(context, |layer| layer.spectral.clone())
}

/// The spectral norms, for a formula that divides by them.
pub(crate) fn nonzero_spectral_norms(context: &Context) -> Computed<Vec<f64>> {
    each(context, |layer| match layer.spectral.clone()? {
        0.0 => Err(format!("layer {:?} is all zeros", layer.name)),
        norm => Ok(norm),
    })
}

pub(crate) fn frobenius_norms(context: &Context) -> Computed<Vec<f64>> {
    each(context, |layer| Ok(layer.frobenius))
}

pub(crate) fn distances(context: &Context) -> Computed<Vec<f64>> {
    each(context, |layer| from_init(layer.distance))
}

/// A part of [`LayerNorms`] that is there only with the initial weights.
pub(crate) fn from_init(part: Option<f64>) -> Known<f64> {
    part.ok_or_else(|| crate::context::NO_INIT.to_owned())
}

pub(crate) fn ln_product(factors: &[f64]) -> f64 {
    factors.iter().map(|factor| factor.ln()).sum()
}

/// The Euclidean length.
pub(crate) fn length(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}
