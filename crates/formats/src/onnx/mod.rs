//! ONNX, in and out. A graph that cannot be run still gives its weights.

mod classical;
mod data;
mod draft;
mod export;
mod formula;
mod layers;
mod listing;
mod names;
mod outputs;
mod pointwise;
mod proto;
mod shapes;
mod step;
mod translate;
mod value;
mod windows;

use std::collections::{BTreeMap, HashMap};

use data::Files;
use export::Description;
pub use export::Export;
use gengap_core::{Error, Result};
use prost::Message;
use translate::{Source, translate};
use value::Stop;

use crate::diagnosis::truncated;
use crate::imported::Imported;
use crate::weights::{Contents, Region, Weights};

pub(crate) fn read(whole: &Region) -> Result<Imported> {
    let cut_short = || truncated(whole.file(), "its ONNX graph stops short");
    let model = proto::Model::decode(whole.bytes()).map_err(|error| match stops_short(whole) {
        true => cut_short(),
        false => Error::input(format!("this is a damaged ONNX file, or none: {error}")),
    })?;
    let (Some(graph), [_, ..]) = (&model.graph, &model.opset_import[..]) else {
        return Err(cut_short());
    };
    let standard = model.opset_import.iter().filter(|set| matches!(&*set.domain, "" | "ai.onnx"));
    let opset = standard.map(|set| set.version).max().unwrap_or(0);
    let mut files = Files::new(whole);
    let mut stored = HashMap::new();
    for tensor in &graph.initializer {
        stored.insert(&*tensor.name, files.value(&tensor.name, tensor)?);
    }
    let own = Description::of(&model)?.filter(|own| own.fits(graph, &stored));
    let start = own.as_ref().and_then(|own| own.start.as_deref());
    let source = Source { graph, opset, stored: &stored, start, bytes: whole.len() };
    match translate(&source, &mut files) {
        Ok((mut model, is_scaled)) => {
            own.into_iter().for_each(|own| own.restore(&mut model));
            let is_as_stored = model.layers.iter().all(|layer| {
                let tensor = stored.get(&*format!("{}.weight", layer.name));
                tensor.is_some_and(|it| it.weights().is_ok_and(|values| values == layer.weight))
            });
            // PyTorch's exporter folds batch norm itself, and then names the weights so.
            let is_folded = is_scaled || stored.keys().any(|name| name.starts_with("onnx::Conv_"));
            Ok(Imported::Network { model, is_as_stored, is_folded })
        }
        Err(Stop::BadFile(error)) => Err(error),
        Err(Stop::Unsupported(cause)) => {
            let no_graph = format!("the ONNX graph cannot be run: {cause}");
            let mut notes = vec![format!("{no_graph}; only its weights are measured")];
            if !graph.sparse_initializer.is_empty() {
                notes.push(format!(
                    "{} sparse tensors were left out",
                    graph.sparse_initializer.len()
                ));
            }
            let tensors = listing::tensors(graph, &mut files)?;
            let contents = Contents { tensors, ordered: true, notes, ..Contents::default() };
            let weights = Weights::new(whole.file(), contents, &[])?;
            Ok(Imported::Weights { weights, no_graph: Some(no_graph), metadata: BTreeMap::new() })
        }
    }
}

/// Whether one of a message's own fields runs past the end of `bytes`.
fn stops_short(mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        let mut varint = || prost::decode_length_delimiter(&mut bytes).ok();
        // A key's low bits say what follows: 0 for a number, and 2 for a count of bytes.
        match (varint().map(|key| key & 7), varint()) {
            (Some(0), Some(_)) => {}
            (Some(2), Some(length)) if length <= bytes.len() => bytes = &bytes[length..],
            (Some(2), Some(_)) => return true,
            _ => return bytes.is_empty(),
        }
    }
    false
}
