//! Initial weights, from a file of any format.

use gengap_core::refuse;
use std::path::Path;

use gengap_core::model::{Layer, LayerStore};
use gengap_formats::import::{self, Imported, Select};
use gengap_formats::weights::{Weights, counterparts};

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

/// A model's form, and the prefixes by which it was chosen from its file.
type Like<'a> = (Form, &'a [String]);

/// Opens initial weights, unless their layers cannot be compared with those of such a model.
fn open(path: &Path, model: Option<Like>) -> Result<Imported> {
    let (form, prefixes) = model.unzip();
    let imported = import::open_part(
        path,
        Select { prefixes: prefixes.unwrap_or_default(), is_optional: true },
    )?;
    if matches!(&imported, Imported::Weights { weights, .. } if weights.are_updates()) {
        refuse!(path, "this is an adapter, whose layers are updates; --init takes a whole model");
    }
    let own = Form::of(&imported);
    if form.is_some_and(|form| form.is_onnx != own.is_onnx && !(form.is_plain && own.is_plain)) {
        let cause = "only one of the model and --init is ONNX, where weights were transposed, \
                     scaled or folded with batch norm, so the two cannot be compared; give both as \
                     ONNX or neither, or give the live module with its state dict as init";
        return Err(Error::input(cause).in_file(path));
    }
    Ok(imported)
}

/// The weights in `path` to start training from, named and shaped as `like`. Their biases are
/// dropped where `like` has none.
pub fn read_init(path: &Path, like: &[Layer]) -> Result<Vec<Layer>> {
    let mut init = matching(path, like, None, &mut Vec::new())?;
    for (start, layer) in init.iter_mut().zip(like) {
        if start.weight.is_empty() {
            refuse!(
                path,
                "it has no weights of shape {:?} for layer {:?}",
                layer.shape,
                layer.name
            );
        } else if layer.bias.is_none() {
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
    model: Like,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let mut init = matching(path, layers, Some(model), notes)?;
    for (start, layer) in init.iter_mut().zip(layers) {
        let zeros = |bias: &Vec<f32>| start.bias.take().unwrap_or_else(|| vec![0.0; bias.len()]);
        start.bias = layer.bias.as_ref().map(zeros);
    }
    Ok(init)
}

/// The counterparts in `path` of the matrices of a file without a graph.
pub fn of_weights(
    path: &Path,
    layers: &Weights,
    model: Like,
    notes: &mut Vec<String>,
) -> Result<Box<dyn LayerStore + Send>> {
    let mut find = |init: &dyn LayerStore| {
        counterparts(layers, init, notes).map_err(|error| error.in_file(path))
    };
    Ok(match open(path, Some(model))? {
        Imported::Network { model, .. } => {
            Box::new(picked(&model.layers, &find(&model.layers)?, layers))
        }
        Imported::Weights { weights, .. } => {
            // A fine-tune may have parted two layers that started as one.
            let own = Vec::from_iter((0..layers.count()).map(|at| layers.name(at)));
            let weights = weights.without_ties_but(&own)?.with_tied_head(own.iter().copied())?;
            Box::new(weights.select(&find(&weights)?, layers).lying_like(layers))
        }
    })
}

/// The weights in `path`, to which an adapter's updates are to be added.
pub fn base(path: &Path, adapter: Like) -> Result<Weights> {
    match open(path, Some(adapter))? {
        Imported::Weights { weights, no_graph: None, .. } => weights.without_ties(),
        _ => refuse!(path, "an adapter's base must be a checkpoint, and this is ONNX"),
    }
}

/// The layers at these places. Where there is none, the layer of `like` is listed without values.
fn picked(all: &[Layer], places: &[Option<usize>], like: &dyn LayerStore) -> Vec<Layer> {
    let absent = |at| Layer {
        name: like.name(at).to_owned(),
        shape: like.shape(at).to_vec(),
        weight: Vec::new(),
        bias: None,
    };
    places
        .iter()
        .enumerate()
        .map(|(at, place)| place.map_or_else(|| absent(at), |it| all[it].clone()))
        .collect()
}

fn matching(
    path: &Path,
    like: &[Layer],
    model: Option<Like>,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let outlines = Vec::from_iter(like.iter().map(Layer::outline));
    let mut find = |init: &dyn LayerStore| {
        counterparts(&outlines, init, notes).map_err(|error| error.in_file(path))
    };
    let mut init: Vec<Layer> = match open(path, model)? {
        Imported::Network { model, .. } => picked(&model.layers, &find(&model.layers)?, &outlines),
        Imported::Weights { weights, .. } => {
            // Dense layers are ordered and turned by the same rules as the model's own were.
            let weights = weights.clone().into_chain().unwrap_or(weights);
            weights.select(&find(&weights)?, &outlines).read()?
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
