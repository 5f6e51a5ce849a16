//! A source's examples as it holds them, for a network that gengap does not run.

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
}

/// The first `most` of the training examples, and of the test examples if there are any.
pub fn raw(options: &DataOptions, most: usize, observer: &dyn Observer) -> Result<Vec<Raw>> {
    let raw = |mut part: Examples| {
        if let Some(column) = part.columns().iter().find(|column| !column.categories.is_empty()) {
            return Err(
                part.error(format!("column {:?} is text; a module needs numbers", column.name))
            );
        }
        part.rows.truncate(most);
        let labels = part.labels()?;
        let targets = labels.values[..part.rows.len() * labels.width].to_vec();
        let classes = || part.rows.iter().filter_map(|&row| part.class(row).ok());
        let words = match classes().any(|class| matches!(class, Class::Word(_))) {
            true => classes().map(|class| labels.spelling(&class)).collect(),
            false => Vec::new(),
        };
        Ok(Raw { shape: part.shape.clone(), inputs: part.into_inputs(), targets, words })
    };
    let keep = vec!["*".to_owned()];
    let options = DataOptions { normalize: Normalize::None, keep, ..options.clone() };
    Loaded::read_as(&options, None, true, observer)?.parts.into_iter().map(raw).collect()
}
