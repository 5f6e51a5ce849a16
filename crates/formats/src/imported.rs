//! What the readers of model files give.

use std::collections::BTreeMap;

use gengap_core::model::Model;

use crate::weights::Weights;

/// What a model file holds.
#[allow(clippy::large_enum_variant, reason = "a command holds only one")]
pub enum Imported {
    /// A network that can be run.
    Network {
        model: Model,
        /// Whether each layer is a stored tensor called `<layer>.weight`, neither turned nor scaled.
        /// Only then can the layers be compared with a state dict's.
        is_as_stored: bool,
        /// Whether batch norm or a constant scale was folded into a layer, by gengap or by the exporter.
        is_folded: bool,
    },
    Weights {
        weights: Weights,
        /// Why the file's graph could not be used, if it has one.
        no_graph: Option<String>,
        /// That of a safetensors file.
        metadata: BTreeMap<String, String>,
    },
}
