//! Checks of an option's value. Each names the option without its dashes, and passes where no value
//! was given.

use std::fmt::Display;

use crate::{Result, bail};

/// Refuses a `value` of which `holds` is false. `wanted` says that in words.
pub fn require<T: Copy + Display>(
    option: &str,
    value: Option<T>,
    wanted: &str,
    holds: impl Fn(T) -> bool,
) -> Result<()> {
    match value.filter(|&value| !holds(value)) {
        Some(value) => bail!("--{option} must be {wanted}, not {value}"),
        None => Ok(()),
    }
}

/// A probability of dropping or of holding out, which must leave something, in 32 bits too.
pub fn require_share(option: &str, value: Option<f64>) -> Result<()> {
    require(option, value, "at least 0 and below 1", |share| share >= 0.0 && (share as f32) < 1.0)
}

/// The settings of a bound.
pub fn require_terms(delta: f64, range: Option<[f64; 2]>) -> Result<()> {
    require("delta", Some(delta), "between 0 and 1", |delta| delta > 0.0 && delta < 1.0)?;
    match range.filter(|&[low, high]| !(low < high && (high - low).is_finite())) {
        Some([low, high]) => bail!("--range must be LOW,HIGH with LOW first, not {low},{high}"),
        None => Ok(()),
    }
}
