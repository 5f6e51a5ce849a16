//! Making examples suit a model that exists already.

use gengap_core::Inputs;
use gengap_core::model::{Model, Normalization, Preprocessing};

use super::labels::{Class, Coding, classes_of, listed};
use super::preprocess::Encoded;
use super::{DataOptions, Examples, Normalize, Task};
use crate::{Error, Loss, Result};

/// Whether nothing is known of how the model's training data was prepared.
pub(crate) fn is_imported(model: &Model) -> bool {
    let init_was_trained = model.preprocessing.init_was_trained;
    model.preprocessing == Preprocessing { init_was_trained, ..Preprocessing::default() }
}

/// Refuses regression with an imported model whose last step was left off. Only such a model comes
/// with a loss.
pub(crate) fn check_regression(model: &Model) -> Result<()> {
    if is_imported(model) && model.loss == Some(Loss::CrossEntropy) {
        return Err(Error::input(match model.graph.outputs() {
            1 => {
                "the model ends in a sigmoid, which gengap leaves off a classifier; give --task \
                  regression to keep it"
            }
            _ => {
                "the model ends in a softmax, which gengap leaves off, so its outputs are logits \
                  and cannot be used in regression; for classes give --task classification"
            }
        }));
    }
    Ok(())
}

/// How the labels of `parts` become targets for `model`.
pub(super) fn coding(
    model: &Model,
    parts: &[Examples],
    options: &DataOptions,
    warnings: &mut Vec<String>,
) -> Result<Coding> {
    let stored = &model.preprocessing.classes;
    let task = match is_imported(model) {
        true => super::encode::task_of(parts, options)?,
        false if stored.is_empty() => Task::Regression,
        false => Task::Classification,
    };
    if options.task.is_some_and(|given| given != task) {
        return Err(Error::input("--task is not the task that the model was trained for"));
    }
    if task == Task::Regression {
        return check_regression(model).map(|()| Coding::Values);
    }
    if !stored.is_empty() {
        return Ok(Coding::Classes(stored.clone()));
    }
    let count = model.graph.outputs().max(2);
    let classes = classes_of(parts.iter())?;
    let numbers: Vec<_> = classes.iter().map(|text| Class::spelled(text).number()).collect();
    let are_signs = count == 2 && numbers.iter().all(|n| n.is_some_and(|n| n.abs() == 1.0));
    if are_signs {
        return Ok(Coding::Classes(vec!["-1".to_owned(), "1".to_owned()]));
    }
    // Words and chosen classes cannot be indices, and sorted order is the usual convention.
    if classes.len() == count && (numbers.contains(&None) || !options.classes.is_empty()) {
        warnings
            .push(format!("the model's classes were taken to be, in order: {}", listed(&classes)));
        return Ok(Coding::Classes(classes));
    }
    Ok(Coding::Indices(count))
}

/// Gives `encoded` the model's input shape, or says why it cannot have it.
pub(super) fn fit_shape(encoded: &mut Encoded, model: &Model) -> Result<()> {
    let wanted = model.example_shape();
    let same_width = encoded.width() == wanted.iter().product::<usize>();
    match (&encoded.shape[..], wanted) {
        (_, [_]) if same_width => {}
        ([_], _) if same_width => encoded.shape = wanted.to_vec(),
        (shape, _) if shape == wanted => {}
        (shape, _) => {
            let first = model.layers.first();
            let tensor = first.map(|it| format!(" ({}.weight has shape {:?})", it.name, it.shape));
            return Err(Error::input(format!(
                "each example has {} values, of shape {shape:?}, and the model takes {wanted:?}{}",
                encoded.width(),
                tensor.unwrap_or_default()
            )));
        }
    }
    Ok(())
}

/// The normalization for new inputs to `model`, with a warning where they look unlike training's.
pub(super) fn normalization(
    model: &Model,
    encoded: &Encoded,
    choice: Normalize,
    warnings: &mut Vec<String>,
) -> Result<Normalization> {
    let stored = &model.preprocessing.normalization;
    match (choice, stored, &encoded.inputs) {
        _ if is_imported(model) => return Ok(encoded.fit(choice, false)),
        (Normalize::None, ..) => return Ok(Normalization::None),
        (Normalize::Standard, Normalization::None | Normalization::Divide { .. }, _) => {
            return Err(Error::input("the model was not trained with --normalize standard"));
        }
        (_, Normalization::None, Inputs::Bytes { .. }) => warnings.push(
            "training did not scale its inputs, so these bytes are not divided either".to_owned(),
        ),
        (_, Normalization::Divide { by }, Inputs::Floats(values))
            if values.iter().all(|value| !(1.0..).contains(&(value.abs() - 1e-6)))
                && values.iter().any(|value| value.fract() != 0.0) =>
        {
            warnings.push(format!(
                "these inputs are divided by {by} as training's were, but they look scaled \
                 already; if they are, give --normalize none"
            ));
        }
        _ => {}
    }
    Ok(stored.clone())
}
