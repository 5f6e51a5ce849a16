//! A tensor in PyTorch's layout, with its gradient and the optimizer's moments.

use gengap_kernels::Update;

/// Trained values that a checkpoint can save and restore, in PyTorch's layout. Part 0 is the
/// values, and each later part is one of the optimizer's moments.
pub trait Stored {
    fn read(&self, part: usize) -> Vec<f32>;
    fn write(&mut self, part: usize, values: &[f32]);
}

pub struct Parameter {
    pub values: Vec<f32>,
    pub gradient: Vec<f32>,
    moments: Vec<f32>,
}

impl Parameter {
    pub fn new(values: Vec<f32>, moments: usize) -> Self {
        Self {
            gradient: vec![0.0; values.len()],
            moments: vec![0.0; moments * values.len()],
            values,
        }
    }

    /// Takes a step, and clears the gradient for the next.
    pub fn step(&mut self, update: Update) {
        update.apply(&self.gradient, &mut self.values, &mut self.moments);
        self.gradient.fill(0.0);
    }
}

impl Stored for Parameter {
    fn read(&self, part: usize) -> Vec<f32> {
        let mut parts =
            [&self.values[..]].into_iter().chain(self.moments.chunks(self.values.len()));
        parts.nth(part).unwrap_or_default().to_vec()
    }

    fn write(&mut self, part: usize, values: &[f32]) {
        let parts = [&mut self.values[..]].into_iter().chain(self.moments.chunks_mut(values.len()));
        parts.skip(part).take(1).for_each(|part| part.copy_from_slice(values));
    }
}
