//! A few of a model's examples with its outputs, on which several checks rest.

use std::cell::OnceCell;

use gengap_core::Dataset;
use gengap_core::backend::Network;
use gengap_core::score::outputs;

use crate::{Observer, Result};

const SAMPLE: usize = 256;

pub struct Probe<'a> {
    pub network: &'a dyn Network,
    pub examples: &'a Dataset,
    /// Some of the examples, evenly spaced.
    pub sample: Dataset,
    observer: &'a dyn Observer,
    outputs: OnceCell<Vec<f32>>,
}

impl<'a> Probe<'a> {
    pub fn new(
        network: &'a dyn Network,
        examples: &'a Dataset,
        observer: &'a dyn Observer,
    ) -> Result<Self> {
        let count = examples.examples();
        let sample =
            examples.select(&Vec::from_iter((0..count).step_by(count.div_ceil(SAMPLE))))?;
        Ok(Self { network, examples, sample, observer, outputs: OnceCell::new() })
    }

    /// Those of the sample.
    pub fn outputs(&self) -> Result<&[f32]> {
        if let Some(known) = self.outputs.get() {
            return Ok(known);
        }
        let found = self.outputs_on(&self.sample)?;
        Ok(self.outputs.get_or_init(|| found))
    }

    pub fn outputs_on(&self, examples: &Dataset) -> Result<Vec<f32>> {
        outputs(&*self.network.on(examples), self.observer)
    }
}
