//! What stands for weights in a run's id.

use gengap_core::model::LayerStore;
use sha2::{Digest, Sha256};

use crate::Result;

/// A hash of the weights and biases, whatever their names and their file's format.
pub fn fingerprint(layers: &dyn LayerStore) -> Result<String> {
    let (mut hash, mut bytes) = (Sha256::new(), Vec::new());
    for index in 0..layers.count() {
        let layer = layers.load(index)?;
        for values in layer.weight.chunks(1 << 12).chain(layer.bias.as_deref()) {
            bytes.clear();
            bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            hash.update(&bytes);
        }
    }
    Ok(format!("{:x}", hash.finalize()))
}
