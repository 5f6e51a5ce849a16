//! The weights of a network that gengap trained, with what it takes to rebuild the network.

use std::collections::BTreeMap;
use std::path::Path;

use gengap_core::backend::Network;
use gengap_core::model;
use gengap_core::model::{
    Architecture, Features, Graph, Layer, Model, Normalization, Preprocessing,
};
use gengap_data::edge_features;
use gengap_formats::files::{parse_versioned, write_whole};
use gengap_formats::import::{self, Imported};
use gengap_formats::safetensors::{self, Safetensors, View};
use serde::{Deserialize, Serialize};

use crate::run::{Folder, INIT, MODEL, RECORD, check_weights, read_record};
use crate::stored::fingerprint;
use crate::{Error, Loss, Result};

/// The key of the [`Description`] in a file's metadata.
pub const KEY: &str = "gengap.network";
/// The key that marks a checkpoint.
pub const CHECKPOINT_KEY: &str = "gengap.checkpoint";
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
    /// For initial weights that gengap drew, their fingerprint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    drawn: Option<String>,
}

/// Writes the model's weights as `name`, and its initial weights if it has them. `architecture` is the one
/// that built it.
pub fn save(folder: &Folder, name: &str, model: &Model, architecture: &Architecture) -> Result<()> {
    let describe = |trained, drawn| Description {
        format: FORMAT,
        arch: architecture.clone(),
        input: model.graph.input_shape().to_vec(),
        outputs: model.graph.outputs(),
        biases: model.layers.iter().any(|layer| layer.bias.is_some()),
        loss: model.loss,
        preprocessing: model.preprocessing.clone(),
        trained,
        drawn,
    };
    let write = |name, layers: &Vec<Layer>, trained: bool| {
        let is_drawn = !trained && !model.preprocessing.init_is_foreign;
        let drawn = is_drawn.then(|| fingerprint(layers)).transpose()?;
        let description =
            serde_json::to_string(&describe(trained, drawn)).map_err(Error::failed)?;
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

/// How the examples were prepared on which gengap has trained the weights in `path`: a run, its
/// export, or its checkpoint, which does not say.
pub fn training_of(path: &Path) -> Option<Preprocessing> {
    match import::open(path).ok()? {
        Imported::Network { model, .. } => {
            Some(model.preprocessing).filter(|own| !own.is_imported())
        }
        Imported::Weights { metadata, .. } if metadata.contains_key(CHECKPOINT_KEY) => {
            Some(Preprocessing::default())
        }
        Imported::Weights { metadata, .. } => {
            let own: Description = serde_json::from_str(metadata.get(KEY)?).ok()?;
            own.trained.then_some(own.preprocessing)
        }
    }
}

/// Whether `file` has initial weights just as gengap drew them.
pub fn was_drawn(file: &Path) -> bool {
    let known = || {
        let opened = Safetensors::open(file).ok()?;
        let own: Description = serde_json::from_str(opened.metadata.get(KEY)?).ok()?;
        if let Some(drawn) = own.drawn {
            return Some(drawn == fingerprint(&rebuild(&opened).ok()?.layers).ok()?);
        }
        // A file of format 1 does not say, but its run's record does.
        let run = read_record(&file.with_file_name(RECORD)).ok()?;
        Some(file.ends_with(INIT) && run.format == 1 && !run.spec.contains_key("init"))
    };
    known() == Some(true)
}

/// The network in a file that [`save`] wrote, without its initial weights.
pub fn read(path: &Path) -> Result<Model> {
    if let Some(folder) = path.parent().filter(|_| path.ends_with(MODEL))
        && let Ok(record) = read_record(&folder.join(RECORD))
        // A run that is being made again has new weights beside its old record.
        && !folder.join(crate::run::CHECKPOINT).exists()
    {
        check_weights(folder, &record)?;
    }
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
    if Graph::new(&input).is_err() || outputs > stored {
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
    checked(Model { graph, layers, init: None, preprocessing, loss })
}

/// The model, unless the preprocessing that its file describes does not fit its graph.
pub fn checked(model: Model) -> Result<Model> {
    let Preprocessing { columns, means, normalization, features, classes, .. } =
        &model.preprocessing;
    let (width, outputs) = (model.graph.nodes()[0].width(), model.graph.outputs());
    let values = model::count(model.example_shape());
    let fits = |count: usize| Some(count) == values;
    let one_hot = columns.iter().map(|column| column.categories.len().max(1)).sum();
    let is_sound = values.is_some()
        && (columns.is_empty() || fits(one_hot))
        && (means.is_empty() || fits(means.len()))
        && (classes.is_empty() || classes.len() == outputs.max(2))
        && !matches!(features, Some(Features::Edges { image }) if edge_features(*image) != width)
        && match normalization {
            Normalization::None => true,
            Normalization::Divide { by } => by.is_normal(),
            Normalization::Standard { mean, deviation } => {
                fits(mean.len()) && fits(deviation.len())
            }
        };
    let cause = "its description of the network is damaged: its sizes disagree";
    if is_sound { Ok(model) } else { Err(Error::input(cause)) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_description_must_fit_its_network() {
        let fits = |key: &str, value: Value| {
            let arch: Architecture = "linear".parse().unwrap();
            let (graph, layers) = arch.build(&[2], 3, true, &|_| Ok(())).unwrap();
            let mut described = json!({"normalization": {"kind": "none"}});
            described[key] = value;
            let preprocessing = serde_json::from_value(described).unwrap();
            checked(Model { graph, layers, init: None, preprocessing, loss: None }).is_ok()
        };
        assert!(fits("classes", json!(["a", "b", "c"])));
        assert!(fits("columns", json!([{"name": "a", "categories": ["x", "y"]}])));
        assert!(!fits("classes", json!(["a", "b", "c", "d"])));
        assert!(!fits("columns", json!([{"name": "a"}])));
        assert!(!fits("means", json!([0.5])));
        assert!(!fits("features", json!({"kind": "edges", "image": [1, 8, 8]})));
        assert!(!fits("normalization", json!({"kind": "divide", "by": 0})));
        assert!(!fits("normalization", json!({"kind": "standard", "mean": [], "deviation": []})));
    }
}
