//! The hold-out bound on squared error, which needs a bounded scale.

use gengap_core::record::{Assumption, Measurement};
use gengap_measures::certificate::Units;

use super::HoldoutOptions;
use super::claims::measurement;
use super::losses::scale_of;
use crate::Result;

/// The bound from the squared errors of predictions for these `targets`.
pub fn of_squared_error(
    units: &Units,
    targets: impl Iterator<Item = f64> + Clone,
    options: &HoldoutOptions,
    assumptions: &[String],
) -> Result<Measurement> {
    let ([low, high], count) =
        (scale_of(targets.clone(), options.range)?, targets.clone().count() as f64);
    let centre = targets.clone().sum::<f64>() / count;
    let variance = targets.map(|target| (target - centre).powi(2)).sum::<f64>() / count;
    let covers = format!("this model, with its predictions clipped to the range {low} to {high}");
    let mut found =
        measurement(units.evidence(options.confidence().each()), &covers, variance, assumptions)?;
    found.assumptions.push(format!("every target lies between {low} and {high}"));
    if options.range.is_none() {
        let why = "the scale's ends were read from these examples; --range states them";
        found.demote(Assumption::FixedRange, why);
    }
    Ok(found)
}
