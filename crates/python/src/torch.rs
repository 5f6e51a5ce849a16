//! `--engine torch`: the steps that `_engine.py` takes.

use gengap::Result;
use gengap_core::Targets;
use gengap_core::backend::{Device, Step};
use pyo3::prelude::*;

use crate::errors::attached;
use crate::lend::{copied, packed};

const LIBRARY: &str = "PyTorch";

pub struct Learner(Py<PyAny>);

impl Learner {
    pub fn new(network: &str) -> Result<Self> {
        attached(LIBRARY, |py| {
            Ok(Self(py.import("gengap._engine")?.call_method1("Learner", (network,))?.unbind()))
        })
    }
}

impl Device for Learner {
    fn step(&mut self, batch: &Step) -> Result<(f64, Vec<f32>)> {
        attached(LIBRARY, |py| {
            let floats = |values: &[f32]| packed(py, values, f32::to_ne_bytes);
            let targets = match &batch.targets {
                Targets::Classes { labels, .. } => {
                    packed(py, labels, |label| i64::from(label).to_ne_bytes())
                }
                Targets::Values { values, .. } => floats(values),
            };
            let masks = [&batch.mask].into_iter().chain(&batch.lower_masks);
            let masks = masks.map(|it| floats(it)).collect::<PyResult<Vec<_>>>()?;
            let given = (floats(&batch.inputs)?, targets?, masks, batch.rate, batch.number);
            let (objective, outputs): (f64, Bound<'_, PyAny>) =
                self.0.bind(py).call_method1("step", given)?.extract()?;
            Ok((objective, copied(&outputs)?))
        })
    }

    fn read(&mut self, tensor: usize, part: usize) -> Result<Vec<f32>> {
        attached(LIBRARY, |py| copied(&self.0.bind(py).call_method1("read", (tensor, part))?))
    }

    fn write(&mut self, tensor: usize, part: usize, values: &[f32]) -> Result<()> {
        attached(LIBRARY, |py| {
            let values = packed(py, values, f32::to_ne_bytes)?;
            self.0.call_method1(py, "write", (tensor, part, values)).map(drop)
        })
    }
}

impl Drop for Learner {
    fn drop(&mut self) {
        let _ = attached(LIBRARY, |py| self.0.call_method0(py, "close"));
    }
}
