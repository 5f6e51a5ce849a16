//! What a reader finds in a file that has no graph.

use std::collections::BTreeMap;

use super::Tensor;

#[derive(Default)]
pub struct Contents {
    pub tensors: Vec<Tensor>,
    /// Whether the tensors are in the order in which they were saved.
    pub ordered: bool,
    pub notes: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    /// Of a checkpoint: all its tensors under their whole names, for `--select` to choose from.
    pub everything: Vec<Tensor>,
    /// The first parts of those names in `tensors` that belong to a state dict of their own.
    pub state_dicts: Vec<String>,
    /// Of a whole pickled module: an activation between its layers that is not ReLU.
    pub activation: Option<String>,
}

/// The tensors that are in no layer.
#[derive(Clone, Default)]
pub struct LeftOut {
    /// Each with the reason.
    pub tensors: Vec<(Tensor, String)>,
    /// Those of them that belong to a layer of the network.
    pub layers: Vec<String>,
}

impl LeftOut {
    pub fn add(&mut self, tensor: Tensor, reason: &str) {
        self.tensors.push((tensor, reason.to_owned()));
    }

    pub fn add_layer(&mut self, tensor: Tensor, reason: &str) {
        self.layers.push(tensor.name.clone());
        self.add(tensor, reason);
    }
}
