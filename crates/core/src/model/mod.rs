//! Networks, trained or imported.

mod architecture;
mod gaussian;
mod graph;
mod layer;
mod operation;
mod preprocessing;
mod sketch;

pub use architecture::{Architecture, Stage};
pub use gaussian::{Posterior, Prior};
pub use graph::{Graph, MAX_NODE_VALUES, Node, count};
pub use layer::{Layer, LayerStore, tensors, tensors_mut};
pub use operation::{Activation, Operation, Pooling, Window};
pub use preprocessing::{Backbone, Column, Features, Normalization, Preprocessing};
pub use sketch::Sketch;

use crate::Loss;

/// A network that can be run, with all that is known of where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub graph: Graph,
    /// The weights that the graph's dense and convolution nodes refer to by index.
    pub layers: Vec<Layer>,
    /// The same layers before training, where they are known.
    pub init: Option<Vec<Layer>>,
    pub preprocessing: Preprocessing,
    /// The loss that it was trained with, where that is known.
    pub loss: Option<Loss>,
}
