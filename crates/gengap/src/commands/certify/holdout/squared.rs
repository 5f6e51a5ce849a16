//! The hold-out bound on squared error, which needs a bounded scale.

use gengap_core::record::{Assumption, Measurement};
use gengap_core::refuse;
use gengap_core::stats::ends;
use gengap_measures::certificate::Evidence;

use super::HoldoutOptions;
use crate::Result;
use crate::commands::certify::assess::measurement;

/// The bound for (prediction, target) pairs, of which each of `examples` has as many.
pub fn of_squared_error(
    pairs: &[(f64, f64)],
    examples: usize,
    options: &HoldoutOptions,
    assumptions: &[String],
) -> Result<Measurement> {
    let targets = || pairs.iter().map(|&(_, target)| target);
    let seen = ends(targets());
    let [low, high] = options.range.unwrap_or(seen);
    // Targets are stored in 32 bits, so the ends are compared in 32 bits.
    if (seen[0] as f32) < low as f32 || seen[1] as f32 > high as f32 {
        let [least, most] = seen.map(|end| end as f32);
        refuse!(
            options.holdout.to_string(),
            "the targets run from {least} to {most}, outside --range {low},{high}"
        );
    }
    if low == high || pairs.iter().any(|(prediction, _)| !prediction.is_finite()) {
        refuse!(
            options.holdout.to_string(),
            "the targets are all the same, or an example overflows the model"
        );
    }
    let count = pairs.len() as f64;
    let square = |&(output, target): &(f64, f64)| (output.clamp(low, high) - target).powi(2);
    let (mean, centre) =
        (pairs.iter().map(square).sum::<f64>() / count, targets().sum::<f64>() / count);
    let (worst, delta) = ((high - low).powi(2), options.confidence().each());
    let variance = targets().map(|target| (target - centre).powi(2)).sum::<f64>() / count;
    let covers = format!("this model, with its predictions clipped to the range {low} to {high}");
    let evidence = Evidence::BoundedLoss { examples, mean, worst, delta };
    let mut found = measurement(evidence, &covers, variance, assumptions)?;
    found.assumptions.push(format!("every target lies between {low} and {high}"));
    if options.range.is_none() {
        let why = "the scale's ends were read from these examples; --range states them";
        found.demote(Assumption::FixedRange, why);
    }
    Ok(found)
}
