//! ONNX, in and out. A graph that cannot be run still gives its weights.

mod data;
mod draft;
mod export;
mod formula;
mod layers;
mod listing;
mod names;
mod pointwise;
mod proto;
mod shapes;
mod step;
mod translate;
mod value;
mod windows;

use std::collections::{BTreeMap, HashMap};

use gengap_core::model::{Model, Operation};
use gengap_core::{Error, Result};
use prost::Message;

pub use export::Export;

use crate::diagnosis::truncated;
use crate::import::Imported;
use crate::weights::{Region, Weights};
use data::Files;
use export::Description;
use translate::{Source, translate};
use value::Stop;

/// The warning for a graph that ends in a single sigmoid, which is taken for a classifier's.
pub const SIGMOID_LEFT_OFF: &str = "the final sigmoid is left off: the output is a two-class logit";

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
        Ok((mut model, mut warnings)) => {
            match own {
                Some(own) => own.restore(&mut model),
                None if divides_by_255(&model) => warnings.push(
                    "the graph divides its input by 255 itself; give bytes with --normalize none"
                        .into(),
                ),
                None => {}
            }
            Ok(Imported::Network { model, warnings })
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
            let weights =
                Weights::new(whole.file(), &listing::tensors(graph, &mut files)?, true, notes)?;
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

/// Whether the network expects raw bytes, which would otherwise be divided twice.
fn divides_by_255(model: &Model) -> bool {
    let operations = model.graph.nodes()[1..].iter().map(|node| &node.operation);
    let mut operations = operations.skip_while(|each| matches!(each, Operation::Reshape { .. }));
    matches!(operations.next(), Some(Operation::Affine { scale, .. })
        if scale.iter().all(|scale| (255.0 * scale - 1.0).abs() < 1e-3))
}
