//! A network's loss on each example, on a scale whose ends are known.

use gengap_core::backend::Backend;
use gengap_core::score::{decision, each};
use gengap_core::stats::ends;
use gengap_core::{Targets, bail};
use gengap_measures::certificate::Scale;

use crate::{Observer, Result};

/// Errors, or else the mean squared errors of predictions that are clipped to `range`.
pub fn losses_of(
    backend: &dyn Backend,
    range: Option<[f64; 2]>,
    observer: &dyn Observer,
) -> Result<(Vec<f64>, Scale)> {
    match backend.targets() {
        Targets::Classes { labels, .. } => {
            let is_wrong = |at: usize, outputs: &[f32]| {
                f64::from(decision(outputs) != Some(labels[at] as usize))
            };
            Ok((each(backend, observer, is_wrong)?, Scale::ZeroOrOne))
        }
        Targets::Values { values, width } => {
            let range = scale_of(values.iter().map(|&it| it.into()), range)?;
            let loss = |at: usize, outputs: &[f32]| {
                let pairs = outputs.iter().zip(&values[at * width..]);
                pairs
                    .map(|(&output, &target)| square(output.into(), target.into(), range))
                    .sum::<f64>()
                    / *width as f64
            };
            Ok((each(backend, observer, loss)?, squares(range)))
        }
    }
}

/// `range`, unless some target lies outside it; or else the targets' own ends.
pub fn scale_of(targets: impl Iterator<Item = f64>, range: Option<[f64; 2]>) -> Result<[f64; 2]> {
    let seen = ends(targets);
    let [low, high] = range.unwrap_or(seen);
    // Targets are stored in 32 bits, so the ends are compared in 32 bits.
    if (seen[0] as f32) < low as f32 || seen[1] as f32 > high as f32 {
        let [least, most] = seen.map(|end| end as f32);
        bail!("the targets run from {least} to {most}, outside --range {low},{high}");
    }
    if low == high {
        bail!("the targets are all the same");
    }
    Ok([low, high])
}

/// A prediction that is no number has the worst loss.
pub fn square(prediction: f64, target: f64, [low, high]: [f64; 2]) -> f64 {
    if prediction.is_nan() { high - low } else { prediction.clamp(low, high) - target }.powi(2)
}

pub fn squares([low, high]: [f64; 2]) -> Scale {
    Scale::Between([0.0, (high - low).powi(2)])
}
