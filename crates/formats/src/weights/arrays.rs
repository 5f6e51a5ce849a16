//! Weights saved with `numpy.savez`.

use std::path::Path;
use std::sync::Arc;

use gengap_core::{Result, bail};

use super::{Storage, Tensor};
use crate::npy::{Arrays, Entry, Kind};

pub fn tensors(path: &Path) -> Result<Vec<Tensor>> {
    let arrays = Arc::new(Arrays::open(path)?);
    let has_all = |names: &[&str]| names.iter().all(|name| arrays.find(name).is_some());
    if has_all(&["x", "y"]) || has_all(&["x_train", "y_train"]) {
        bail!("this file holds examples, not weights; give it as --data");
    }
    // A damaged header could otherwise make a matrix pass for something that is never read.
    let is_matrix = |entry: &&Entry| {
        entry.kind == Kind::Float && entry.shape.iter().filter(|&&it| it > 1).count() > 1
    };
    arrays
        .entries()
        .iter()
        .filter(|it| !is_matrix(it))
        .try_for_each(|entry| arrays.check_sum(entry))?;
    let tensors = arrays.entries().iter().enumerate().map(|(index, entry)| {
        let name = if entry.name.is_empty() { "weight" } else { &entry.name }.to_owned();
        let shape = entry.shape.clone();
        let holds = match (entry.kind, entry.size) {
            (Kind::Float, ..=8) => {
                let own = arrays.clone();
                let read = move || own.floats(&own.entries()[index]);
                return Tensor::packed(name, shape, Storage::whole(path, entry.count(), read));
            }
            (Kind::Signed, 1) => Tensor::QUANTIZED,
            (Kind::Boolean | Kind::Signed | Kind::Unsigned, _) => Tensor::INTEGERS,
            _ => "text, objects or an unusual type of number",
        };
        Ok(Tensor::unreadable(name, shape, holds))
    });
    tensors.collect()
}
