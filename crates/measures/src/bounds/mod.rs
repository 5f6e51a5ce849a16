//! Bounds on a network's error, and on the Rademacher complexity of its class.

pub(crate) mod distance;
pub(crate) mod dropout;
pub(crate) mod earlier;
pub(crate) mod rademacher;
pub(crate) mod three_layer;
mod trust;
pub(crate) mod whitened_path;
mod whitening;

use gengap_core::Targets;
pub(crate) use trust::confronted;
pub use trust::contradiction;

use crate::{Computed, Context};

const CERTIFIED: &str = "Certified bounds";
const PAPERS: &str = "Bounds of the two papers";

/// The error of guessing, which a bound must beat to say anything.
fn chance(context: &Context) -> Computed<f64> {
    Ok(1.0 - 1.0 / context.classes()? as f64)
}

/// ln(1/δ).
fn ln_inverse_delta(context: &Context) -> f64 {
    -context.options.delta.ln()
}

/// ln(exp(`ln`) + `rest`), for a main term that may be too large for an f64.
fn ln_plus(ln: f64, rest: f64) -> f64 {
    let (high, low) = (ln.max(rest.ln()), ln.min(rest.ln()));
    high + (low - high).exp().ln_1p()
}

/// Each example's target as one number: ∓1 for two classes.
fn scalar_targets(targets: &Targets) -> Vec<f64> {
    match targets {
        Targets::Classes { labels, .. } => {
            labels.iter().map(|&label| if label == 0 { -1.0 } else { 1.0 }).collect()
        }
        Targets::Values { values, .. } => values.iter().map(|&value| f64::from(value)).collect(),
    }
}

/// The squared error of an output clipped to `[low, high]`.
fn clipped_square(output: f64, target: f64, [low, high]: [f64; 2]) -> f64 {
    (output.clamp(low, high) - target).powi(2)
}

/// The squared error of always predicting the mean, which a bound in regression must beat.
fn variance(targets: &[f64]) -> f64 {
    let mean = targets.iter().sum::<f64>() / targets.len() as f64;
    targets.iter().map(|target| (target - mean).powi(2)).sum::<f64>() / targets.len() as f64
}
