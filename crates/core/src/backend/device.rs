//! Training through another framework, which keeps the weights and the optimizer on its device.

use crate::{Result, Targets};

/// A network and its optimizer in another framework. Tensors are each layer's weights and then
/// its biases. `part` 0 is the values, and 1 and 2 their moments.
pub trait Device {
    /// Takes one step, and gives the batch's mean objective and its outputs from before the step.
    fn step(&mut self, step: &Step) -> Result<(f64, Vec<f32>)>;
    fn read(&mut self, tensor: usize, part: usize) -> Result<Vec<f32>>;
    fn write(&mut self, tensor: usize, part: usize, values: &[f32]) -> Result<()>;
}

/// All that chance and the schedule decide about one step.
pub struct Step {
    pub inputs: Vec<f32>,
    pub targets: Targets,
    /// With sampled dropout, a factor for each example and top hidden unit; else empty.
    pub mask: Vec<f32>,
    /// The same after each lower stage. An image's lies by position, then by example, then by channel.
    pub lower_masks: Vec<Vec<f32>>,
    pub rate: f64,
    /// Counted from 1.
    pub number: u64,
}
