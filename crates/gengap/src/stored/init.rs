//! Initial weights, from a file of any format.

use std::path::Path;

use gengap_core::model::{Layer, LayerStore};
use gengap_formats::import::{self, Imported};
use gengap_formats::weights::counterparts;

use crate::{Error, Result};

/// An exporter may have folded them already, so the file cannot show whether there were any.
const MIXED: &str = "only one of the model and its initial weights is ONNX, whose batch norm and \
    constant scales are folded into its layers; if it has any, distances are wrong, so give both in \
    one format";

/// The weights in `path` to start training from, named and shaped as `like`. Their biases are
/// dropped where `like` has none.
pub fn read_init(path: &Path, like: &[Layer]) -> Result<Vec<Layer>> {
    let mut init = matching(path, like, false, &mut Vec::new())?;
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

/// The weights in `path` that `layers` started from. An absent bias counts as zeros. `folded` says
/// that batch norm may have been folded into `layers`.
pub fn of_network(
    path: &Path,
    layers: &[Layer],
    folded: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let mut init = matching(path, layers, folded, notes)?;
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
    notes: &mut Vec<String>,
) -> Result<Box<dyn LayerStore + Send>> {
    let mut find = |init: &dyn LayerStore| {
        counterparts(layers, init, notes).map_err(|error| error.in_file(path))
    };
    Ok(match import::open(path)? {
        Imported::Network { model, .. } => {
            let indices = find(&model.layers)?;
            notes.push(MIXED.to_owned());
            Box::new(indices.iter().map(|&index| model.layers[index].clone()).collect::<Vec<_>>())
        }
        Imported::Weights { weights, .. } => {
            let weights = weights.without_ties();
            Box::new(weights.select(&find(&weights)?))
        }
    })
}

/// Names and shapes alone, which is all that matching looks at.
fn outline(layers: &[Layer]) -> Vec<Layer> {
    let bare = |Layer { name, shape, .. }: &Layer| Layer {
        name: name.clone(),
        shape: shape.clone(),
        weight: Vec::new(),
        bias: None,
    };
    layers.iter().map(bare).collect()
}

fn matching(
    path: &Path,
    like: &[Layer],
    folded: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Layer>> {
    let imported = import::open(path)?;
    let is_mixed = folded != matches!(imported, Imported::Network { .. });
    notes.extend(is_mixed.then(|| MIXED.to_owned()));
    let mut find = |init: &dyn LayerStore| {
        counterparts(&outline(like), init, notes).map_err(|error| error.in_file(path))
    };
    let mut init: Vec<Layer> = match imported {
        Imported::Network { model, .. } => {
            find(&model.layers)?.iter().map(|&index| model.layers[index].clone()).collect()
        }
        Imported::Weights { weights, .. } => {
            if folded {
                weights.check_batch_norm_is_fresh()?;
            }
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
