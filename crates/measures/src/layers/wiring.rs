//! Which layer reads each layer's units, and how strongly.

use gengap_core::model::{Graph, Operation};

use super::LayerNorms;

/// Fills in `unit_impact` for each layer whose units go to one other layer and nowhere else.
pub(super) fn add_unit_impact(graph: &Graph, layers: &mut [LayerNorms]) {
    let mut readers = vec![Vec::new(); graph.nodes().len()];
    for (index, node) in graph.nodes().iter().enumerate() {
        node.inputs.iter().for_each(|&input| readers[input].push(index));
    }
    for (index, node) in graph.nodes().iter().enumerate() {
        if let Some(layer) = node.operation.layer()
            && let Some(reader) = sole_reader(graph, &readers, index)
        {
            // A channel owns a run of the reader's columns: its kernel positions, or its pixels.
            let columns = &layers[reader].column_squares;
            let units = node.shape[0];
            if columns.len().is_multiple_of(units) {
                let runs = columns.chunks(columns.len() / units);
                layers[layer].unit_impact =
                    Some(runs.map(|run| run.iter().sum::<f64>().sqrt()).collect());
            }
        }
    }
}

/// The layer that `node` reaches through steps that keep its channels apart and unscaled.
fn sole_reader(graph: &Graph, readers: &[Vec<usize>], mut node: usize) -> Option<usize> {
    loop {
        let [index] = readers[node][..] else { return None };
        match &graph.nodes()[index].operation {
            Operation::Dense { layer } | Operation::Convolution { layer, groups: 1, .. } => {
                return Some(*layer);
            }
            Operation::Activation(_) | Operation::Pool { .. } => node = index,
            Operation::Reshape { shape } if shape.len() == 1 => node = index,
            _ => return None,
        }
    }
}
