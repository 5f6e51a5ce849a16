//! What goes into a record's `spec` and a run's id.

use gengap_core::model::LayerStore;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::Result;

/// The members of the object `settings` that are not null.
pub fn given(settings: Value) -> Map<String, Value> {
    let Value::Object(mut settings) = settings else { return Map::new() };
    settings.retain(|_, value| !value.is_null());
    settings
}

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
