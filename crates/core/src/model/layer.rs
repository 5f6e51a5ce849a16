//! One layer's parameters.

use std::borrow::Cow;

use crate::Result;

/// A weight tensor in PyTorch's layout, with its bias.
#[derive(Clone, Debug, PartialEq)]
pub struct Layer {
    /// The tensor's name without `.weight`.
    pub name: String,
    /// `[out, in]`, or `[out, in / groups, kernel…]` for a convolution.
    pub shape: Vec<usize>,
    pub weight: Vec<f32>,
    pub bias: Option<Vec<f32>>,
}

impl Layer {
    /// The number of units or filters.
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The number of weights that come into one unit.
    pub fn columns(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// The count of weights and biases.
    pub fn parameters(&self) -> usize {
        self.weight.len() + self.bias.as_ref().map_or(0, Vec::len)
    }

    /// The weights, then the biases.
    pub fn values(&self) -> impl Iterator<Item = &f32> {
        self.weight.iter().chain(self.bias.iter().flatten())
    }

    /// The weights, then the biases.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.weight.iter_mut().chain(self.bias.iter_mut().flatten())
    }

    /// A layer of the same name and shape, all zero: a place for a gradient or a direction.
    pub fn zeroed(&self) -> Self {
        Self {
            name: self.name.clone(),
            shape: self.shape.clone(),
            weight: vec![0.0; self.weight.len()],
            bias: self.bias.as_ref().map(|bias| vec![0.0; bias.len()]),
        }
    }

    /// Its name and its shape, with no values.
    pub fn outline(&self) -> Self {
        let (name, shape) = (self.name.clone(), self.shape.clone());
        Self { name, shape, weight: Vec::new(), bias: self.bias.as_ref().map(|_| Vec::new()) }
    }
}

/// Each layer's weights, and then any biases.
pub fn tensors(layers: &[Layer]) -> impl Iterator<Item = &Vec<f32>> {
    layers.iter().flat_map(|layer| [&layer.weight].into_iter().chain(&layer.bias))
}

pub fn tensors_mut(layers: &mut [Layer]) -> impl Iterator<Item = &mut Vec<f32>> {
    layers.iter_mut().flat_map(|layer| [&mut layer.weight].into_iter().chain(&mut layer.bias))
}

/// Layers that are read one at a time, so that a large checkpoint is never all in memory.
pub trait LayerStore: Sync {
    fn count(&self) -> usize;
    fn name(&self, index: usize) -> &str;
    fn shape(&self, index: usize) -> &[usize];
    /// Fails on a tensor that cannot be read or is not finite.
    fn load(&self, index: usize) -> Result<Cow<'_, Layer>>;
    /// Whether this layer has values. Initial weights have none for a layer that a fine-tune added.
    fn has(&self, index: usize) -> bool;
    /// The two factors of what an adapter added to this layer.
    fn update_factors(&self, _index: usize) -> Result<Option<[Layer; 2]>> {
        Ok(None)
    }
    /// Whether the layers are an adapter's updates, and no network.
    fn are_updates(&self) -> bool {
        false
    }
    /// The tensors of the network's layers that could not be read.
    fn unread(&self) -> &[String] {
        &[]
    }
}

impl LayerStore for Vec<Layer> {
    fn count(&self) -> usize {
        self.len()
    }

    fn name(&self, index: usize) -> &str {
        &self[index].name
    }

    fn shape(&self, index: usize) -> &[usize] {
        &self[index].shape
    }

    fn load(&self, index: usize) -> Result<Cow<'_, Layer>> {
        Ok(Cow::Borrowed(&self[index]))
    }

    fn has(&self, index: usize) -> bool {
        !self[index].weight.is_empty()
    }
}
