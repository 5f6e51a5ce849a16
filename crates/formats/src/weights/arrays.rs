//! Weights saved with `numpy.savez`.

use std::path::Path;
use std::sync::Arc;

use gengap_core::{Result, bail};

use super::{Storage, Tensor};
use crate::npy::{Arrays, Kind};

pub fn tensors(path: &Path) -> Result<Vec<Tensor>> {
    let arrays = Arc::new(Arrays::open(path)?);
    let has_all = |names: &[&str]| names.iter().all(|name| arrays.find(name).is_some());
    if has_all(&["x", "y"]) || has_all(&["x_train", "y_train"]) {
        bail!("this file holds examples, not weights; give it as --data");
    }
    let tensors = arrays.entries().iter().enumerate().map(|(index, entry)| {
        let name = if entry.name.is_empty() { "weight" } else { &entry.name }.to_owned();
        let shape = entry.shape.clone();
        let holds = match (entry.kind, entry.size) {
            (Kind::Float, ..=8) => {
                return Tensor::packed(name, shape, Storage::Array(arrays.clone(), index));
            }
            (Kind::Signed, 1) => Tensor::QUANTIZED,
            (Kind::Boolean | Kind::Signed | Kind::Unsigned, _) => Tensor::INTEGERS,
            _ => "text, objects or an unusual type of number",
        };
        Ok(Tensor::unreadable(name, shape, holds))
    });
    tensors.collect()
}
