//! Initial weights, from a file of any format.

use std::path::Path;

use gengap_core::model::{Layer, LayerStore};
use gengap_formats::import::{self, Imported};
use gengap_formats::weights::counterparts;

use crate::{Error, Result};

/// How a file's layers stand to those of the state dict that it was made from.
#[derive(Clone, Copy)]
pub struct Form {
    is_onnx: bool,
    /// Whether its layers are the same in ONNX and in a state dict, as far as it shows.
    is_plain: bool,
}

impl Form {
    pub fn of(file: &Imported) -> Self {
        match file {
            &Imported::Network { is_as_stored, .. } => {
                Self { is_onnx: true, is_plain: is_as_stored }
            }
            Imported::Weights { no_graph: Some(_), .. } => Self { is_onnx: true, is_plain: false },
            Imported::Weights { weights, .. } => {
                Self { is_onnx: false, is_plain: !weights.has_batch_norm() }
            }
        }
    }
}

/// Opens initial weights, unless their layers cannot be compared with those of a model of `form`.
fn open(path: &Path, form: Option<Form>) -> Result<Imported> {
    let imported = import::open(path)?;
    let own = Form::of(&imported);
    if form.is_some_and(|form| form.is_onnx != own.is_onnx && !(form.is_plain && own.is_plain)) {
        let cause = "only one of the model and --init is ONNX, where weights were transposed, \
                     scaled or folded with batch norm, so the two cannot be compared; give both as \
                     ONNX or neither, or in Python give init as a state dict";
        return Err(Error::input(cause).in_file(path));
    }
    Ok(imported)
}

/// The weights in `path` to start training from, named and shaped as `like`. Their biases are
/// dropped where `like` has none.
pub fn read_init(path: &Path, like: &[Layer]) -> Result<Vec<Layer>> {
    let mut init = matching(path, like, None, &mut Vec::new())?;
    for (start, layer) in init.iter_mut().zip(like) {
        if layer.bias.is_none() {
            start.bias = None;
        } else if start.bias.is_none() {
            let cause = "it has no bias; give --no-bias for a network without biases";
            return Err(Error::input(cause).at(format!("layer {:?}", layer.name)).in_file(path));
        }
    }
    Ok(init)
}

/// The weights in `path` that `layers` started from. An absent bias counts as zeros.
pub fn of_network(
    path: &Path,
    layers: &[Layer],
    form: Form,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let mut init = matching(path, layers, Some(form), notes)?;
    for (start, layer) in init.iter_mut().zip(layers) {
        let zeros = |bias: &Vec<f32>| start.bias.take().unwrap_or_else(|| vec![0.0; bias.len()]);
        start.bias = layer.bias.as_ref().map(zeros);
    }
    Ok(init)
}

/// The counterparts in `path` of the matrices of a file without a graph.
pub fn of_weights(
    path: &Path,
    layers: &dyn LayerStore,
    form: Form,
    notes: &mut Vec<String>,
) -> Result<Box<dyn LayerStore + Send>> {
    let mut find = |init: &dyn LayerStore| {
        counterparts(layers, init, notes).map_err(|error| error.in_file(path))
    };
    Ok(match open(path, Some(form))? {
        Imported::Network { model, .. } => {
            let indices = find(&model.layers)?;
            Box::new(indices.iter().map(|&index| model.layers[index].clone()).collect::<Vec<_>>())
        }
        Imported::Weights { weights, .. } => {
            let weights = weights.without_ties();
            Box::new(weights.select(&find(&weights)?))
        }
    })
}

fn matching(
    path: &Path,
    like: &[Layer],
    form: Option<Form>,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let mut find = |init: &dyn LayerStore| {
        counterparts(&Vec::from_iter(like.iter().map(Layer::outline)), init, notes)
            .map_err(|error| error.in_file(path))
    };
    let mut init: Vec<Layer> = match open(path, form)? {
        Imported::Network { model, .. } => {
            find(&model.layers)?.iter().map(|&index| model.layers[index].clone()).collect()
        }
        Imported::Weights { weights, .. } => {
            // Dense layers are ordered and turned by the same rules as the model's own were.
            let weights = weights.clone().into_chain().unwrap_or(weights);
            weights.select(&find(&weights)?).read()?
        }
    };
    for (start, layer) in init.iter_mut().zip(like) {
        if let Some(bias) = start.bias.as_ref().filter(|bias| bias.len() != layer.rows()) {
            let (found, rows) = (bias.len(), layer.rows());
            let cause = format!("its bias has shape [{found}], but the model's has [{rows}]");
            return Err(Error::input(cause).at(format!("layer {:?}", start.name)).in_file(path));
        }
        start.name.clone_from(&layer.name);
    }
    Ok(init)
}
