//! A network's inputs while they are prepared.

use gengap_core::{Dataset, Inputs, Result, Targets};

/// Inputs with one shape.
pub struct Encoded {
    pub shape: Vec<usize>,
    pub inputs: Inputs,
}

impl Encoded {
    /// Examples whose targets mean nothing.
    pub fn without_targets(self) -> Result<Dataset> {
        let targets =
            Targets::Values { values: vec![0.0; self.inputs.count() / self.width()], width: 1 };
        Dataset::new(self.shape, self.inputs, targets)
    }

    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }
}
