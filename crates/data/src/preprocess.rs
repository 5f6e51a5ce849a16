//! Turning a source's values into a network's inputs, with what was fitted on the training rows.

use std::collections::HashMap;

use gengap_core::model::{Column, Normalization, Preprocessing};
use gengap_core::record::Warning;
use gengap_core::{Inputs, Result, memory, warn};

use crate::encoded::Encoded;
use crate::labels::Class;
use crate::{Examples, Normalize};

/// A shorter vector is not taken for a flattened image.
const FEWEST_PIXELS: usize = 36;

/// The examples' columns, each text column with the categories that their rows have, sorted.
pub(crate) fn fit_columns(examples: &Examples) -> Vec<Column> {
    let fit = |(index, column): (usize, &Column)| {
        let mut seen = vec![false; column.categories.len()];
        for &row in examples.rows.iter().take_while(|_| !column.categories.is_empty()) {
            let code = examples.floats_of(row)[index];
            seen[code as usize] |= !code.is_nan();
        }
        let kept = column.categories.iter().zip(seen).filter(|(_, seen)| *seen);
        let mut categories: Vec<String> = kept.map(|(category, _)| category.clone()).collect();
        categories.sort_by(|a, b| Class::spelled(a).order(&Class::spelled(b)));
        categories.dedup();
        if categories.is_empty() {
            categories.extend(column.categories.first().cloned());
        }
        Column { name: column.name.clone(), categories, offset: column.offset }
    };
    examples.columns().iter().enumerate().map(fit).collect()
}

impl Encoded {
    /// The examples' inputs, with text columns made one-hot over the categories of `columns`.
    pub(crate) fn of(
        examples: Examples,
        columns: &[Column],
        warnings: &mut Vec<Warning>,
    ) -> Result<Self> {
        let has_text = columns.iter().any(|column| !column.categories.is_empty());
        if examples.table.is_none() || !has_text {
            return Ok(Self { shape: examples.shape.clone(), inputs: examples.into_inputs() });
        }
        let width = columns.iter().map(|column| column.categories.len().max(1)).sum();
        let advice = "each value of a text column is an input; --ignore leaves a column out";
        memory::check_more(4 * examples.rows.len() * width, advice)
            .map_err(|error| error.in_file(&examples.origin))?;
        let (mut values, mut start) = (vec![0.0; examples.rows.len() * width], 0);
        for (index, (column, own)) in columns.iter().zip(examples.columns()).enumerate() {
            let places: HashMap<&String, usize> = column.categories.iter().zip(0..).collect();
            let places: Vec<_> = own.categories.iter().map(|text| places.get(text)).collect();
            let (span, mut unseen) = (column.categories.len().max(1), 0);
            for (&row, into) in examples.rows.iter().zip(values.chunks_exact_mut(width)) {
                let (value, into) = (examples.floats_of(row)[index], &mut into[start..][..span]);
                if column.categories.is_empty() || value.is_nan() {
                    into.fill(value);
                } else if let Some(&place) = places[value as usize] {
                    into[place] = 1.0;
                } else {
                    unseen += 1;
                }
            }
            if unseen > 0 {
                warn!(
                    warnings,
                    Unseen,
                    "{}: column {:?} has a text that training did not have, in {unseen} of its \
                     rows; it counts as none of the known ones",
                    examples.name(),
                    column.name
                );
            }
            start += span;
        }
        Ok(Self { shape: vec![width], inputs: Inputs::Floats(values) })
    }

    pub(crate) fn lacks_values(&self) -> bool {
        matches!(&self.inputs, Inputs::Floats(values) if values.iter().any(|v| !v.is_finite()))
    }

    /// The mean of `f(input, value)` for each input, over the values that are there; 0 if none is.
    fn average(&self, f: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![(0.0, 0_usize); self.width()];
        let mut add = |row: &mut dyn Iterator<Item = f64>| {
            for (input, value) in row.enumerate().filter(|(_, value)| value.is_finite()) {
                sums[input] = (sums[input].0 + f(input, value), sums[input].1 + 1);
            }
        };
        match &self.inputs {
            Inputs::Floats(values) => (values.chunks_exact(self.width()))
                .for_each(|row| add(&mut row.iter().copied().map(f64::from))),
            Inputs::Bytes { values, .. } => (values.chunks_exact(self.width()))
                .for_each(|row| add(&mut row.iter().copied().map(f64::from))),
        }
        sums.into_iter().map(|(sum, count)| sum / count.max(1) as f64).collect()
    }

    pub(crate) fn means(&self) -> Vec<f32> {
        self.average(|_, value| value).into_iter().map(|mean| mean as f32).collect()
    }

    /// Replaces the missing values.
    pub(crate) fn fill(&mut self, means: &[f32]) {
        if let Inputs::Floats(values) = &mut self.inputs {
            let cells = values.iter_mut().zip(means.iter().cycle());
            cells.filter(|(value, _)| !value.is_finite()).for_each(|(value, mean)| *value = *mean);
        }
    }

    /// Whether these are bytes that are brightnesses, and not flags, counts or codes.
    fn has_pixels(&self) -> bool {
        let Inputs::Bytes { values, divisor } = &self.inputs else { return false };
        let is_flat = self.shape.len() == 1;
        let bright = if is_flat { divisor / 2.0 } else { 1.0 };
        (!is_flat || self.width() >= FEWEST_PIXELS)
            && values.iter().any(|&it| f32::from(it) > bright)
    }

    /// What `choice` means for these inputs. `auto` standardizes only if `is_table`.
    pub(crate) fn fit(&self, choice: Normalize, is_table: bool) -> Normalization {
        match (choice, &self.inputs) {
            (Normalize::Auto, &Inputs::Bytes { divisor, .. }) if self.has_pixels() => {
                Normalization::Divide { by: divisor }
            }
            (Normalize::Pixels, _) => Normalization::Divide { by: 255.0 },
            (Normalize::Auto, _) if !is_table => Normalization::None,
            (Normalize::None, _) => Normalization::None,
            (Normalize::Auto | Normalize::Standard, _) => {
                // The pixels of a channel share their statistics, as a convolution's weights do.
                let pixels = self.shape[1..].iter().product();
                let pooled = |each: Vec<f64>| -> Vec<f64> {
                    let means =
                        each.chunks(pixels).map(|all| all.iter().sum::<f64>() / pixels as f64);
                    means.flat_map(|mean| std::iter::repeat_n(mean, pixels)).collect()
                };
                let mean = pooled(self.average(|_, value| value));
                let variance = pooled(self.average(|input, value| (value - mean[input]).powi(2)));
                // A constant column's deviation is rounding error at most.
                let deviation = |(variance, mean): (&f64, &f64)| match variance.sqrt() as f32 {
                    spread if spread.is_normal() && f64::from(spread) > 1e-10 * mean.abs() => {
                        spread
                    }
                    _ => 1.0,
                };
                Normalization::Standard {
                    deviation: variance.iter().zip(&mean).map(deviation).collect(),
                    mean: mean.into_iter().map(|mean| mean as f32).collect(),
                }
            }
        }
    }

    pub(crate) fn normalize(&mut self, normalization: &Normalization) {
        match (&mut self.inputs, normalization) {
            (Inputs::Floats(_), Normalization::None) => {}
            (Inputs::Bytes { divisor, .. }, Normalization::None) => *divisor = 1.0,
            (Inputs::Bytes { divisor, .. }, Normalization::Divide { by }) => *divisor = *by,
            (Inputs::Floats(values), Normalization::Divide { by }) => {
                values.iter_mut().for_each(|value| *value /= by);
            }
            (Inputs::Bytes { values, .. }, Normalization::Standard { .. }) => {
                self.inputs = Inputs::Floats(values.iter().copied().map(f32::from).collect());
                self.normalize(normalization);
            }
            (Inputs::Floats(values), Normalization::Standard { mean, deviation }) => {
                for row in values.chunks_exact_mut(mean.len()) {
                    for ((value, mean), deviation) in row.iter_mut().zip(mean).zip(deviation) {
                        *value = (*value - mean) / deviation;
                    }
                }
            }
        }
    }

    /// Fills, normalizes and transforms as `preprocessing` says. The widths must agree.
    pub(crate) fn apply(&mut self, preprocessing: &Preprocessing) -> Result<()> {
        if let (Inputs::Bytes { values, .. }, Normalization::Standard { .. }) =
            (&self.inputs, &preprocessing.normalization)
        {
            memory::check_more(4 * values.len(), "bytes that are only divided take a quarter")?;
        }
        self.fill(&preprocessing.means);
        self.normalize(&preprocessing.normalization);
        if self.lacks_values() {
            let cause = "a value overflows when it is normalized, or is missing where training \
                         left no mean to fill in; try --missing drop-rows";
            return Err(gengap_core::Error::input(cause));
        }
        preprocessing.features.iter().try_for_each(|_| crate::edges::transform(self))
    }
}
