//! Making examples suit a model that exists already.

use std::collections::BTreeSet;
use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::model::{Normalization, Operation};
use gengap_core::stats::quantile;
use gengap_core::{Error, Inputs, Loss, Result, bail};

use crate::classes::{Coding, classes_of};
use crate::encoded::Encoded;
use crate::labels::{Class, listed};
use crate::read::image_files;
use crate::{DataOptions, Examples, Normalize, Task};

/// Refuses regression with an imported model whose last step was left off. Only such a model comes
/// with a loss.
pub fn check_regression(model: &dyn Network) -> Result<()> {
    if model.is_imported() && model.model().is_some_and(|it| it.loss == Some(Loss::CrossEntropy)) {
        return Err(Error::input(match model.outputs() {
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

/// Refuses to take a class from outputs that have more axes than the classes'.
pub fn check_classifier(model: &dyn Network) -> Result<()> {
    if model.preprocessing().has_output_axes {
        bail!(
            "an example has one class, and the model's outputs have several axes; have it give one \
             score for each class, or give --task regression"
        );
    }
    Ok(())
}

/// How the labels of `parts` become targets for `model`.
pub(crate) fn coding(
    model: &dyn Network,
    parts: &[Examples],
    options: &DataOptions,
) -> Result<Coding> {
    let stored = &model.preprocessing().classes;
    let task = match model.is_imported() {
        true => parts[0].plain_task(options)?.unwrap_or(Task::Classification),
        false if stored.is_empty() => Task::Regression,
        false => Task::Classification,
    };
    if options.task.is_some_and(|given| given != task) {
        bail!("--task is not the task that the model was trained for");
    }
    if task == Task::Regression {
        return check_regression(model).map(|()| Coding::Values);
    }
    check_classifier(model)?;
    if !stored.is_empty() {
        return Ok(Coding::Classes(stored.clone()));
    }
    let count = model.outputs().max(2);
    let classes = classes_of(parts.iter())?;
    let number = |text: &String| Class::spelled(text).number();
    let is_index = |text| number(text).is_some_and(|number| (0.0..count as f64).contains(&number));
    let is_counted =
        options.classes.iter().all(is_index) && options.classes.iter().map(number).is_sorted();
    if options.classes.len() == count && !is_counted {
        return Ok(Coding::Classes(options.classes.clone()));
    }
    if count == 2 && classes.iter().all(|it| number(it).is_some_and(|number| number.abs() == 1.0)) {
        return Ok(Coding::Classes(vec!["-1".to_owned(), "1".to_owned()]));
    }
    if count == 2 && classes.iter().map(|it| it.to_lowercase()).eq(["false", "true"]) {
        return Ok(Coding::Classes(classes));
    }
    if classes.iter().any(|text| number(text).is_none()) {
        return Err(parts[0].error(format!(
            "the labels are words ({}), and the model does not say which output stands for each; \
             list its {count} classes in their order with --classes",
            listed(&classes)
        )));
    }
    if options.classes.len() != count && sort_otherwise(&parts[0].origin) {
        return Err(parts[0].error(format!(
            "the folders' names have one order as numbers and another as text, which torchvision \
             uses; list the model's {count} classes in their order with --classes"
        )));
    }
    Ok(Coding::Indices(count))
}

/// Whether `source` is a folder of images whose classes, sorted as text, are not in numerical order.
fn sort_otherwise(source: &Path) -> bool {
    let files = image_files(source, true);
    let names = files.iter().filter_map(|file| {
        Path::new(file)
            .parent()?
            .iter()
            .filter_map(|it| it.to_str())
            .find(|it| it.parse::<u64>().is_ok())
    });
    !BTreeSet::from_iter(names).into_iter().map(|name| name.parse::<u64>().ok()).is_sorted()
}

/// Gives `encoded` the model's input shape, or says why it cannot have it.
pub(crate) fn fit_shape(encoded: &mut Encoded, model: &dyn Network) -> Result<()> {
    let wanted = model.example_shape();
    let same_width = encoded.width() == wanted.iter().product::<usize>();
    match (&encoded.shape[..], wanted) {
        (_, [_]) if same_width => {}
        ([_], _) if same_width => encoded.shape = wanted.to_vec(),
        (shape, _)
            if shape.iter().filter(|&&it| it > 1).eq(wanted.iter().filter(|&&it| it > 1)) =>
        {
            encoded.shape = wanted.to_vec();
        }
        (shape, _) => {
            let first = model.model().and_then(|model| model.layers.first());
            let tensor = first.map(|it| format!(" ({}.weight has shape {:?})", it.name, it.shape));
            bail!(
                "each example has {} values, of shape {shape:?}, and the model takes {wanted:?}{}",
                encoded.width(),
                tensor.unwrap_or_default()
            );
        }
    }
    Ok(())
}

/// The normalization for new inputs to `model`, unless they are on another scale than training's.
pub(crate) fn normalization(
    model: &dyn Network,
    encoded: &Encoded,
    choice: Normalize,
) -> Result<Normalization> {
    let stored = &model.preprocessing().normalization;
    match (choice, stored, &encoded.inputs) {
        (Normalize::Auto, _, &Inputs::Bytes { divisor, .. })
            if model.is_imported() && scales_pixels(model, divisor) =>
        {
            Ok(Normalization::None)
        }
        _ if model.is_imported() => Ok(encoded.fit(choice, false)),
        (Normalize::None, ..) => Ok(Normalization::None),
        (Normalize::Standard, Normalization::None | Normalization::Divide { .. }, _) => {
            bail!("the model was not trained with --normalize standard")
        }
        (Normalize::Auto, Normalization::None, Inputs::Bytes { values, divisor })
            if encoded.shape.len() > 1
                && values.iter().any(|&value| f32::from(value) > divisor / 2.0) =>
        {
            bail!(
                "these bytes look like pixels, and training did not divide its inputs; give \
                 --normalize pixels to divide them by 255, or --normalize none"
            )
        }
        (Normalize::Auto, Normalization::Divide { by }, Inputs::Floats(values))
            if values.iter().all(|value| value * value < *by)
                && values.iter().any(|value| value.fract() != 0.0)
                || are_flags(values.iter().copied()) =>
        {
            bail!(
                "training's inputs were divided by {by}, and these look scaled already; give \
                 --normalize none if they are, or else --normalize pixels"
            )
        }
        (Normalize::Auto, Normalization::Divide { by }, Inputs::Bytes { values, .. })
            if are_flags(values.iter().map(|&it| it.into())) =>
        {
            bail!(
                "training's inputs were divided by {by}, and these are all 0 or 1; give --normalize none if 1 is the brightest, or else --normalize pixels"
            )
        }
        (Normalize::Auto, Normalization::Divide { by }, Inputs::Floats(values))
            if values.iter().any(|&value| value > 4.0 * by) =>
        {
            bail!(
                "training's inputs ran up to {by}, and these run far higher; scale them alike, or give --normalize pixels to divide them all the same"
            )
        }
        (Normalize::Pixels, Normalization::None, _) => Ok(encoded.fit(choice, false)),
        _ => Ok(stored.clone()),
    }
}

fn are_flags(mut values: impl Iterator<Item = f32> + Clone) -> bool {
    values.clone().all(|it| it == 0.0 || it == 1.0) && values.any(|it| it == 1.0)
}

/// Whether the graph starts by shrinking or centring values that run from 0 to `top`, and so takes
/// them undivided. The square root lies halfway between the two scales.
fn scales_pixels(model: &dyn Network, top: f32) -> bool {
    let (mut gain, mut offset) = (1.0, 0.0);
    for node in model.model().iter().flat_map(|model| &model.graph.nodes()[1..]) {
        match &node.operation {
            Operation::Affine { scale, shift } => {
                // A scaler leaves the pixels that never vary as they are.
                let size =
                    quantile(&Vec::from_iter(scale.iter().map(|it| it.abs().into())), 0.5) as f32;
                let mean = shift.iter().sum::<f32>() / shift.len() as f32;
                (gain, offset) = (gain * size, offset * size + mean);
            }
            Operation::Reshape { .. } | Operation::Transpose { .. } | Operation::Pool { .. } => {}
            _ => break,
        }
    }
    gain * top.sqrt() < 1.0 || offset.abs() > gain * top.sqrt()
}
