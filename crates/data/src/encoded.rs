//! A network's inputs while they are prepared.

use gengap_core::Inputs;

/// Inputs with one shape.
pub struct Encoded {
    pub shape: Vec<usize>,
    pub inputs: Inputs,
}

impl Encoded {
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }
}
