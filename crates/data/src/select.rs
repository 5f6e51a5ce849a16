//! Which examples are used, and what chance does to them.

use std::collections::HashSet;

use gengap_core::random::{Rng, permutation, sign, stream};
use gengap_core::record::Warning;
use gengap_core::{Dataset, Inputs, Result, Targets, warn};

use crate::classes::{check_present, classes_of};
use crate::labels::Class;
use crate::{DataOptions, Examples, Missing};

impl Examples {
    /// Applies `--missing`. The rows that stay get their means later.
    pub(crate) fn drop_incomplete(
        &mut self,
        missing: Option<Missing>,
        warnings: &mut Vec<Warning>,
    ) -> usize {
        let Some(missing) = missing else { return 0 };
        let (before, mut filled) = (self.rows.len(), 0);
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|&row| {
            let holes = self.floats_of(row).iter().filter(|value| !value.is_finite()).count();
            let lacks_label = self.labels.as_ref().is_some_and(|labels| labels.is_missing(row));
            let most = if missing == Missing::Mean { self.width() - 1 } else { 0 };
            let stays = !lacks_label && holes <= most;
            filled += if stays { holes } else { 0 };
            stays
        });
        self.rows = rows;
        let (name, dropped) = (self.name(), before - self.rows.len());
        if dropped > 0 {
            warn!(
                warnings,
                Missing, "{name}: dropped {dropped} of {before} rows for missing values"
            );
        }
        if filled > 0 {
            warn!(warnings, Missing, "{name}: filled {filled} missing values with training means");
        }
        filled
    }

    pub(crate) fn keep_classes(&mut self, classes: &[String]) -> Result<()> {
        let wanted: HashSet<Class> = classes.iter().map(|text| Class::spelled(text)).collect();
        let mut rows = Vec::new();
        for &row in &self.rows {
            rows.extend(wanted.contains(&self.class(row)?).then_some(row));
        }
        self.rows = rows;
        Ok(())
    }
}

/// Applies `--missing` and `--classes` to each part, and says whether any value needs a mean.
pub(crate) fn filter(
    parts: &mut [Examples],
    options: &DataOptions,
    for_model: bool,
    warnings: &mut Vec<Warning>,
) -> Result<bool> {
    let holes = parts.iter_mut().map(|part| part.drop_incomplete(options.missing, warnings));
    let holes: usize = holes.sum();
    if !options.classes.is_empty() {
        // A list that leaves no class out may be a model's, of which the examples have some.
        let present = classes_of(parts.iter())?;
        if !(for_model && check_present(&present, &options.classes).is_ok()) {
            check_present(&options.classes, &present)?;
        }
        for part in parts.iter_mut() {
            let before = part.rows.len();
            part.keep_classes(&options.classes)?;
            if let (true, others @ 1..) = (for_model, before - part.rows.len()) {
                let name = part.name();
                warn!(
                    warnings,
                    Reading,
                    "{name}: {others} of {before} examples are of other classes, and were left out"
                );
            }
        }
    }
    match parts.iter().find(|part| part.rows.is_empty()) {
        Some(part) => Err(part.error("no example is left after --missing and --classes")),
        None => Ok(holes > 0),
    }
}

/// Applies `--random-labels` and `--symmetrize` to training examples.
pub(crate) fn perturb(train: Dataset, options: &DataOptions, seed: u64) -> Result<Dataset> {
    let (count, width) = (train.examples(), train.width());
    let (shape, mut inputs, mut targets) = train.into_parts();
    if options.random_labels > 0.0 {
        // A larger share redraws the same examples in the same way, and some more.
        let mut stream = stream(seed, "random-labels", 0);
        let mut redrawn = permutation(count, &mut stream);
        redrawn.truncate((count as f64 * options.random_labels).round() as usize);
        match &mut targets {
            Targets::Classes { labels, count } => {
                redrawn.iter().for_each(|&at| labels[at] = stream.random_range(0..*count as u32));
            }
            Targets::Values { values, width } => {
                let (before, width) = (values.clone(), *width);
                for at in redrawn {
                    let other = &before[stream.random_range(0..count) * width..][..width];
                    values[at * width..][..width].copy_from_slice(other);
                }
            }
        }
    }
    if options.symmetrize {
        let mut values = match inputs {
            Inputs::Floats(values) => values,
            Inputs::Bytes { values, divisor } => {
                values.into_iter().map(|value| f32::from(value) / divisor).collect()
            }
        };
        let mut stream = stream(seed, "symmetrize", 0);
        for row in values.chunks_exact_mut(width) {
            let sign = sign(&mut stream);
            row.iter_mut().for_each(|value| *value *= sign);
        }
        inputs = Inputs::Floats(values);
    }
    Dataset::new(shape, inputs, targets)
}
