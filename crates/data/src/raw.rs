//! A source's examples as it holds them, for a network that gengap does not run.

use gengap_core::record::Warning;
use gengap_core::{Inputs, Observer, Result};

use crate::labels::Class;
use crate::{DataOptions, Examples, Loaded, Normalize};

/// A source's examples as it holds them, for a model that gengap does not run.
pub struct Raw {
    /// One example's.
    pub shape: Vec<usize>,
    /// Every example's values.
    pub inputs: Inputs,
    /// The same count of numbers for each example.
    pub targets: Vec<f64>,
    /// Each example's label, if any is a word; else empty.
    pub words: Vec<String>,
    /// Each example's group, if those are named.
    pub groups: Vec<u64>,
    /// What else may name groups, with a number for each example.
    pub ids: Vec<(String, Vec<f64>)>,
}

/// The first `most` of the training examples, and of the test examples if there are any; and
/// what was assumed or dropped in reading them.
pub fn raw(
    options: &DataOptions,
    most: usize,
    observer: &dyn Observer,
) -> Result<(Vec<Raw>, Vec<Warning>)> {
    let keep = vec!["*".to_owned()];
    let options = DataOptions { normalize: Normalize::None, keep, ..options.clone() };
    let Loaded { parts, mut warnings, .. } = Loaded::read_as(&options, None, true, observer)?;
    let raw = |mut part: Examples| {
        if part.drop_incomplete(options.missing, &mut warnings) > 0 {
            return Err(part.error("a module needs whole rows; give --missing drop-rows, or fill them as in its training"));
        }
        if let Some(column) = part.columns().iter().find(|column| !column.categories.is_empty()) {
            return Err(
                part.error(format!("column {:?} is text; a module needs numbers", column.name))
            );
        }
        part.rows.truncate(most);
        let labels = part.labels()?;
        let own = |&row: &usize| &labels.values[row * labels.width..][..labels.width];
        let targets = part.rows.iter().flat_map(own).copied().collect();
        let classes = || part.rows.iter().filter_map(|&row| part.class(row).ok());
        let words = match classes().any(|class| matches!(class, Class::Word(_))) {
            true => classes().map(|class| labels.spelling(&class)).collect(),
            false => Vec::new(),
        };
        let groups = part.rows.iter().filter_map(|&row| part.groups.get(row).copied()).collect();
        let own = |ids: &[f64]| part.rows.iter().map(|&row| ids[row]).collect();
        let ids = part.ids.iter().map(|(name, ids)| (name.clone(), own(ids))).collect();
        Ok(Raw {
            shape: part.shape.clone(),
            inputs: part.into_inputs(),
            targets,
            words,
            groups,
            ids,
        })
    };
    Ok((parts.into_iter().map(raw).collect::<Result<_>>()?, warnings))
}
