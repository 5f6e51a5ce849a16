//! Whether later inputs are in the units and the places of the training inputs.

use std::iter::repeat_n;

use gengap_core::model::{Normalization, Preprocessing};
use gengap_core::{Inputs, Result, bail};
use itertools::Itertools;

use crate::encoded::Encoded;

/// A column is in another unit if its first values are so many times too small, or deviations away.
const OTHER_UNIT: f32 = 30.0;
const UNITS_SAMPLE: usize = 500;

/// Each input's [`Preprocessing::sizes`], where it has enough different values.
pub(crate) fn sizes(encoded: &Encoded) -> Vec<Option<i32>> {
    let (Inputs::Floats(values), width) = (&encoded.inputs, encoded.width()) else {
        return Vec::new();
    };
    let step = width * (values.len() / width).div_ceil(UNITS_SAMPLE).max(1);
    let size = |at: usize| {
        let own = values.iter().skip(at).step_by(step).filter(|it| it.is_normal());
        let own = Vec::from_iter(own.map(|it| f64::from(it.abs().log2())));
        let is_telling = own.iter().map(|it| it.to_bits()).unique().nth(29).is_some();
        is_telling.then(|| (4.0 * own.iter().sum::<f64>() / own.len() as f64).round() as i32)
    };
    (0..width).map(size).collect()
}

/// The mean binary exponent of some of the inputs that are not 0, if there are enough.
pub(crate) fn magnitude(encoded: &Encoded) -> Option<i32> {
    let places = (0..encoded.inputs.count()).step_by((1 + encoded.inputs.count() / 100_000) | 1);
    let values = places.map(|at| match &encoded.inputs {
        Inputs::Bytes { values, .. } => f32::from(values[at]),
        Inputs::Floats(values) => values[at],
    });
    let (count, sum) = values.filter(|it| it.is_normal()).fold((0, 0), |(count, sum), it| {
        (count + 1, sum + (it.abs().to_bits() >> 23) as i32 - 127)
    });
    (count >= 30).then(|| sum.div_euclid(count))
}

/// Whether the columns' means fit training's `mean` and `deviation` far better one place further on or back.
fn are_shifted(values: &[f32], mean: &[f32], deviation: &[f32]) -> bool {
    let width = mean.len();
    let rows =
        values.chunks_exact(width).step_by((values.len() / width).div_ceil(UNITS_SAMPLE).max(1));
    let count = rows.len() as f32;
    let own = |at: usize| rows.clone().map(|row| row[at]).sum::<f32>() / count;
    let own = Vec::from_iter((0..width).map(own));
    let [back, same, on] = [0, 1, 2].map(|shift| {
        let misfit = |at: usize| ((own[at + shift - 1] - mean[at]).abs() / deviation[at]).min(1.0);
        (1..width - 1).map(misfit).sum::<f32>()
    });
    let best = back.min(on);
    same > 2.0 * best && (same - best) * count.sqrt() > 6.0 * (width as f32).sqrt()
}

/// Refuses examples whose inputs, or one of them, seem to be in other units than in training.
pub(crate) fn check_units(encoded: &Encoded, fitted: &Preprocessing) -> Result<()> {
    if let Some((own, other)) = fitted.magnitude.and_then(|it| Some((magnitude(encoded)?, it)))
        && own.abs_diff(other) > OTHER_UNIT.log2().ceil() as u32
    {
        bail!(
            "these inputs are scaled otherwise than the training inputs, as where only one was divided by 255; \
             scale them alike, or give --normalize pixels to divide them, or --normalize none"
        );
    }
    let (Normalization::Standard { mean, deviation }, Inputs::Floats(values)) =
        (&fitted.normalization, &encoded.inputs)
    else {
        return Ok(());
    };
    let are_numbered = fitted.columns.iter().all(|it| it.name.parse::<usize>().is_ok());
    // A feature with a size, or with a mean near its deviation, was seldom 0.
    let lacks_first = || {
        let was_common =
            matches!(fitted.sizes.first(), Some(Some(_))) || 3.0 * mean[0].abs() > deviation[0];
        let rows = || values.chunks_exact(mean.len());
        fitted.columns[0].name == "0"
            && was_common
            && rows().len() >= 50
            && rows().all(|it| it[0] == 0.0)
            && rows().any(|it| it.last() != Some(&0.0))
    };
    if are_numbered
        && !fitted.columns.is_empty()
        && (lacks_first() || are_shifted(values, mean, deviation))
    {
        bail!(
            "the columns seem to have moved by one place since training, as where one file's features count from 0 \
             and the other's from 1; save both alike, or give --normalize standard if they have not"
        );
    }
    let names = fitted.columns.iter().flat_map(|it| repeat_n(&it.name, it.categories.len().max(1)));
    let sizes = sizes(encoded);
    for (at, name) in names.enumerate() {
        let own =
            values[at..].iter().step_by(mean.len()).filter(|it| it.is_finite()).take(UNITS_SAMPLE);
        let is_far = |it: &&f32| (*it - mean[at]).abs() > OTHER_UNIT * deviation[at];
        // A mean that a few huge values made says nothing of the others.
        let is_tiny = |it: &f32| {
            OTHER_UNIT * it.abs() < mean[at].abs() && 2.0 * mean[at].abs() > deviation[at]
        };
        // Standardized values, and those from 0 to 1, lie about 0.
        let centre = own.clone().sum::<f32>() / own.clone().count() as f32;
        let is_scaled = centre.abs() < 0.7
            && own.clone().all(|it| it.abs() < 10.0)
            && (mean[at] - centre).abs() > (2.0 * deviation[at]).max(3.0);
        let both = sizes[at].zip(fitted.sizes.get(at).copied().flatten());
        let is_resized = both.is_some_and(|(a, b)| a.abs_diff(b) as f32 > 4.0 * OTHER_UNIT.log2());
        let is_fine = own.clone().map(|it| it.to_bits()).unique().nth(9).is_some();
        let is_off = 10 * own.clone().filter(is_far).count() > 7 * own.clone().count()
            || own.clone().all(is_tiny);
        // A flag, which has no unit, has one value beside 0.
        let has_unit =
            own.clone().filter(|it| **it != 0.0).map(|it| it.to_bits()).unique().nth(1).is_some();
        if is_off && has_unit && own.clone().count() >= 10 || (is_scaled || is_resized) && is_fine {
            bail!(
                "column {name:?} lies on another scale than in training, as where its unit has \
                 changed or it was standardized; write both alike, or give --normalize standard if its values are right"
            );
        }
    }
    Ok(())
}
