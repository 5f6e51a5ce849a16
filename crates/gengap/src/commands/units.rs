//! Whether an imported regressor's outputs are in the units of its targets.

use gengap_core::stats::ends;
use gengap_core::{Targets, bail};

use super::probe::Probe;
use crate::Result;

/// Fewer examples could fit a transform by chance.
const FEWEST: usize = 32;
/// Outputs follow their targets if they leave less than this share of the variance unexplained.
const UNEXPLAINED: f64 = 0.6;

/// Refuses outputs that miss their targets, and fit them after a usual transform of either.
pub(super) fn check_units(probe: &Probe) -> Result<()> {
    let (Targets::Values { values: all, width }, Targets::Values { values, .. }) =
        (probe.examples.targets(), probe.sample.targets())
    else {
        return Ok(());
    };
    if probe.sample.examples() < FEWEST || *width != probe.network.outputs() {
        return Ok(());
    }
    let found = probe.outputs()?;
    let differ = |at: &usize| {
        let column =
            |all: &[f32]| Vec::from_iter(all[*at..].iter().step_by(*width).map(|&it| it.into()));
        are_in_other_units(&column(found), &column(values), &column(all))
    };
    if 2 * (0..*width).filter(differ).count() > *width {
        bail!(
            "the outputs miss the targets, and follow them once either is standardized, scaled to end at 1 \
             or has logarithms; give the targets as in training, or --task regression to score these"
        );
    }
    Ok(())
}

/// `targets` are those of the `outputs`, and some of `all`.
fn are_in_other_units(outputs: &[f64], targets: &[f64], all: &[f64]) -> bool {
    // Early in training, growing outputs pass by the transformed targets, but seldom meet their mean.
    let fits = |targets: &Vec<f64>| {
        let ([own, _], [mean, variance]) = (moments(outputs), moments(targets));
        unexplained(outputs, targets) < UNEXPLAINED && (own - mean).powi(2) < 0.02 * variance
    };
    let is_fitted = |outputs: &Vec<f64>| unexplained(outputs, targets) < UNEXPLAINED;
    let missed = unexplained(outputs, targets);
    // An untrained network's outputs are small, and may run with standardized targets by chance.
    missed > 1.0 && transforms(targets, all).iter().any(fits)
        || missed > 10.0 && transforms(outputs, outputs).iter().any(is_fitted)
}

/// The mean and the variance.
fn moments(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    [mean, values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / values.len() as f64]
}

/// 1 − R², which is no number where a transform is not defined.
fn unexplained(outputs: &[f64], targets: &[f64]) -> f64 {
    let squares = outputs.iter().zip(targets).map(|(output, target)| (output - target).powi(2));
    squares.sum::<f64>() / targets.len() as f64 / moments(targets)[1]
}

/// `values` after each of the usual transforms, as fitted to `all`.
fn transforms(values: &[f64], all: &[f64]) -> [Vec<f64>; 6] {
    let ([mean, variance], [low, high]) = (moments(all), ends(all.iter().copied()));
    let each = |through: &dyn Fn(f64) -> f64| values.iter().map(|&it| through(it)).collect();
    [
        each(&|it| (it - mean) / variance.sqrt()),
        each(&|it| (it - low) / (high - low)),
        each(&|it| it / high),
        each(&f64::ln),
        each(&f64::ln_1p),
        each(&f64::log10),
    ]
}
