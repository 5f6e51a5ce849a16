//! From a source's columns and labels to a network's inputs and targets.

use gengap_core::backend::Network;
use gengap_core::model::{Features, Normalization, Preprocessing};
use gengap_core::record::Warning;
use gengap_core::{Result, bail};

use crate::classes::{Coding, classes_of};
use crate::encoded::Encoded;
use crate::fit_to_model::{self, fit_shape};
use crate::label_shift::check_classes;
use crate::preprocess::fit_columns;
use crate::{DataOptions, Examples, Missing, Normalize, Task, units};

/// The names and places of the columns of `examples`, by which another table is read.
pub(crate) fn layout_of(examples: &Examples) -> Preprocessing {
    let targets = examples.labels.iter().flat_map(|labels| labels.names.clone()).collect();
    let bare = Preprocessing { targets, ..Preprocessing::default() };
    let Some(table) = &examples.table else { return bare };
    Preprocessing {
        columns: table.columns.clone(),
        label: table.label.clone(),
        label_position: table.label_position,
        ignored: table.ignored,
        ..bare
    }
}

/// The classes come from all examples, so that no seed or limit changes a network's outputs.
pub(crate) fn new_coding(parts: &[Examples], options: &DataOptions) -> Result<Coding> {
    if parts[0].task(options)? == Task::Regression {
        return Ok(Coding::Values);
    }
    let (train, classes) = (&parts[0], classes_of(parts.iter())?);
    if let [only] = &classes[..] {
        return Err(train.error(format!("every label is {only:?}; see --label and --classes")));
    }
    if let Some((row, word)) = train.labels()?.stray_word() {
        let cause = format!(
            "label {word:?} is a word among numbers; if it is a class, give --task \
                             classification"
        );
        options.task.ok_or_else(|| train.error_at(row, cause))?;
    }
    parts.get(1).map_or(Ok(()), |test| check_classes(train, test))?;
    Ok(Coding::Classes(classes))
}

/// The inputs of each part. Whatever the model does not supply is fitted on the first part.
pub(crate) fn encode(
    parts: Vec<Examples>,
    options: &DataOptions,
    model: Option<&dyn Network>,
    warnings: &mut Vec<Warning>,
) -> Result<(Preprocessing, Vec<Encoded>)> {
    if let Some((backbone, _)) = parts[0].embedded.clone() {
        if options.normalize == Normalize::Standard || options.missing == Some(Missing::Mean) {
            bail!(
                "a backbone's features are scaled one example at a time; leave out --normalize and --missing mean"
            );
        }
        let features = |part: &Examples| {
            let all = &part.embedded.as_ref()?.1;
            let width = all.count() / (part.inputs.count() / part.width());
            Some(Encoded { shape: vec![width], inputs: all.select(width, &part.rows) })
        };
        let mut encoded = Vec::from_iter(parts.iter().filter_map(features));
        model
            .iter()
            .try_for_each(|model| encoded.iter_mut().try_for_each(|it| fit_shape(it, *model)))?;
        let own = Preprocessing {
            features: Some(Features::Backbone(backbone)),
            ..Preprocessing::default()
        };
        return Ok((model.map_or(own, |it| it.preprocessing().clone()), encoded));
    }
    let is_table = parts[0].table.is_some();
    let stored = model.filter(|model| !model.is_imported()).map(|model| model.preprocessing());
    let mut preprocessing = match stored {
        Some(stored) => stored.clone(),
        None => Preprocessing {
            columns: fit_columns(&parts[0]),
            layout: Some((parts[0].shape.clone(), parts[0].is_turned)),
            ..layout_of(&parts[0])
        },
    };
    if let Some((shape, is_turned)) = &preprocessing.layout {
        parts.iter().try_for_each(|part| check_layout(part, shape, *is_turned))?;
    }
    // The test rows go first: they may share the training rows' memory, which is then free to move.
    let mut encoded = Vec::new();
    for part in parts.into_iter().rev() {
        let text = part.columns().iter().find(|column| !column.categories.is_empty());
        if let Some(column) = text.filter(|_| preprocessing.columns.is_empty()) {
            return Err(part.error(format!("column {:?} is text; training had none", column.name)));
        }
        let centred = preprocessing.columns.iter().find(|it| it.offset.is_some());
        if let Some(column) = centred.filter(|_| part.table.is_none()) {
            return Err(part.error(format!(
                "training's column {:?} varies only in its last digits, which an array's 32 bits lose; give these as a table", column.name
            )));
        }
        let origin = part.origin.clone();
        encoded.insert(0, (Encoded::of(part, &preprocessing.columns, warnings)?, origin));
    }
    let first_shape = encoded[0].0.shape.clone();
    for (part, origin) in &mut encoded {
        match model {
            Some(model) => fit_shape(part, model),
            None => match_training(part, &first_shape),
        }
        .map_err(|error| error.in_file(origin))?;
    }
    let first = &mut encoded[0].0;
    if stored.is_none() && (is_table || options.missing.is_some()) {
        preprocessing.means = first.means();
        first.fill(&preprocessing.means);
    }
    preprocessing.normalization = match model {
        Some(model) => fit_to_model::normalization(model, first, options.normalize)?,
        None => first.fit(options.normalize, is_table),
    };
    let needs_magnitude = match preprocessing.normalization {
        Normalization::None => true,
        Normalization::Standard { .. } => !is_table,
        Normalization::Divide { .. } => false,
    };
    if model.is_none() && needs_magnitude {
        preprocessing.magnitude = units::magnitude(first);
    }
    if model.is_none() && is_table {
        preprocessing.sizes = units::sizes(first);
    }
    let later = encoded.iter().skip(usize::from(stored.is_none()));
    for (part, origin) in later.filter(|_| options.normalize == Normalize::Auto) {
        units::check_units(part, &preprocessing).map_err(|error| error.in_file(origin))?;
    }
    for (part, origin) in &mut encoded {
        part.apply(&preprocessing).map_err(|error| error.in_file(origin))?;
    }
    Ok((preprocessing, encoded.into_iter().map(|(part, _)| part).collect()))
}

/// Refuses as many values as a training example of this `shape` had, if they may lie in another order.
fn check_layout(part: &Examples, shape: &[usize], is_turned: bool) -> Result<()> {
    let [own, known] =
        [&part.shape[..], shape].map(|it| Vec::from_iter(it.iter().filter(|&&size| size > 1)));
    let is_unclear = match (own.len(), known.len()) {
        (2.., 2..) => own != known,
        (2.., _) => part.is_turned,
        (_, 2..) => is_turned,
        _ => false,
    };
    if is_unclear && part.width() == shape.iter().product::<usize>() {
        return Err(part.error(format!(
            "these examples have shape {:?} and training's had {shape:?}, with any channels first, so their values \
             may lie in another order; give both in one shape", part.shape
        )));
    }
    Ok(())
}

fn match_training(part: &mut Encoded, shape: &[usize]) -> Result<()> {
    let is_flat = part.shape.len() == 1 || shape.len() == 1;
    if part.shape != shape && !(is_flat && part.width() == shape.iter().product::<usize>()) {
        let own = &part.shape;
        bail!("test examples have shape {own:?}, not {shape:?}");
    }
    part.shape = shape.to_vec();
    Ok(())
}
