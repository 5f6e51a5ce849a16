//! The weights of a network that gengap trained, with what it takes to rebuild the network.

use std::collections::BTreeMap;
use std::path::Path;

use gengap_core::model::{Architecture, Features, Layer, Model, Normalization, Preprocessing};
use gengap_formats::safetensors::{self, Safetensors, View};
use serde::{Deserialize, Serialize};

use crate::data::edge_features;
use crate::folder::{Folder, INIT, MODEL, parse_versioned, write_whole};
use crate::{Error, Loss, Result};

/// The key of the [`Description`] in a file's metadata.
pub const KEY: &str = "gengap.network";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Description {
    format: u32,
    arch: Architecture,
    /// One example's shape.
    input: Vec<usize>,
    outputs: usize,
    biases: bool,
    loss: Option<Loss>,
    preprocessing: Preprocessing,
    /// False for initial weights, unless they came from an earlier training.
    #[serde(default)]
    trained: bool,
}

/// Writes the model's weights, and its initial weights if it has them. `architecture` is the one
/// that built it.
pub fn save(folder: &Folder, model: &Model, architecture: &Architecture) -> Result<()> {
    save_as(folder, MODEL, model, architecture)
}

/// As [`save`], with the weights in the file `name`.
pub fn save_as(
    folder: &Folder,
    name: &str,
    model: &Model,
    architecture: &Architecture,
) -> Result<()> {
    let describe = |trained| Description {
        format: FORMAT,
        arch: architecture.clone(),
        input: model.graph.input_shape().to_vec(),
        outputs: model.graph.outputs(),
        biases: model.layers.iter().any(|layer| layer.bias.is_some()),
        loss: model.loss,
        preprocessing: model.preprocessing.clone(),
        trained,
    };
    let write = |name, layers: &[Layer], trained| {
        let description = serde_json::to_string(&describe(trained)).map_err(Error::failed)?;
        // Hugging Face's loaders refuse a file that does not name its framework.
        let metadata = BTreeMap::from([("format".into(), "pt".into()), (KEY.into(), description)]);
        write_whole(&folder.file(name), |out| {
            safetensors::write(out, &View::of_layers("", layers), &metadata)
        })
    };
    let init_was_trained = model.preprocessing.init_was_trained;
    model.init.iter().try_for_each(|init| write(INIT, init, init_was_trained))?;
    write(name, &model.layers, true)
}

/// Whether `path` is a run folder or a file with weights that gengap has trained.
pub fn was_trained(path: &Path) -> bool {
    let file = if path.is_dir() { path.join(MODEL) } else { path.to_owned() };
    let description = Safetensors::open(&file)
        .ok()
        .and_then(|file| serde_json::from_str::<Description>(file.metadata.get(KEY)?).ok());
    description.is_some_and(|description| description.trained)
}

/// The network in a file that [`save`] wrote, without its initial weights.
pub fn read(path: &Path) -> Result<Model> {
    rebuild(&Safetensors::open(path)?).map_err(|error| error.in_file(path))
}

fn rebuild(file: &Safetensors) -> Result<Model> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::input(format!("its description of the network is damaged: {cause}"))
    };
    let text = file.metadata.get(KEY).ok_or_else(|| damaged(&"it is missing"))?;
    let Description { arch, input, outputs, biases, loss, preprocessing, .. } =
        parse_versioned(text.as_bytes(), FORMAT, damaged)?;

    let readable = file.tensors.iter().filter(|tensor| tensor.holds_instead().is_none());
    let stored: usize = readable.map(|tensor| tensor.shape().iter().product::<usize>()).sum();
    let width = input.iter().try_fold(1_usize, |width, &size| width.checked_mul(size));
    let statistics_fit = match &preprocessing.normalization {
        Normalization::Standard { mean, deviation } => {
            width == Some(mean.len()) && width == Some(deviation.len())
        }
        _ => width.is_some(),
    };
    let features_fit = preprocessing.features.as_ref().is_none_or(|Features::Edges { image }| {
        let pixels = image.iter().try_fold(1_usize, |all, &size| all.checked_mul(size));
        let is_scaled = matches!(preprocessing.normalization, Normalization::Standard { .. });
        pixels.is_some() && !is_scaled && width == Some(edge_features(*image))
    });
    if !statistics_fit || !features_fit || outputs > stored {
        return Err(damaged(&"its sizes disagree"));
    }
    // The count includes biases even where there are none, and so may be twice the truth.
    let within_file = |parameters: usize| match parameters / 2 <= stored {
        true => Ok(()),
        false => Err(damaged(&format!("{arch} needs more weights than the file has"))),
    };
    let (graph, mut layers) = arch.build(&input, outputs, biases, &within_file)?;
    file.fill("", &mut layers)?;
    if file.tensors.len() != View::of_layers("", &layers).len() {
        return Err(damaged(&format!("the file has tensors for which {arch} has no place")));
    }
    Ok(Model { graph, layers, init: None, preprocessing, loss })
}
