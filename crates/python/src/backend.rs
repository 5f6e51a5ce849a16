//! A module that PyTorch runs, behind the seam. `_backend.py` is the other end, and holds the inputs:
//! here an example is only the key by which it finds them.

use std::sync::{Arc, OnceLock};

use gengap::{Error, Result};
use gengap_core::backend::{Backend, Batch, Evaluator, Network, Weights};
use gengap_core::model::{Layer, tensors, tensors_mut};
use gengap_core::{Dataset, Targets};
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::caller::Caller;
use crate::lend::{copied, packed};

pub struct TorchModule {
    object: Arc<Py<PyAny>>,
    caller: Arc<Caller>,
    key_shape: [usize; 1],
    outputs: usize,
    batch_size: usize,
    epsilon: f64,
    head: Option<Layer>,
    parameters: OnceLock<Result<Vec<Layer>>>,
    cost: OnceLock<f64>,
}

/// A layer from its name, its shape, its weights and its biases.
fn layer(parts: Bound<'_, PyAny>) -> PyResult<Layer> {
    let (name, shape, weight, bias): (_, _, _, Option<_>) = parts.extract()?;
    Ok(Layer {
        name,
        shape,
        weight: copied(&weight)?,
        bias: bias.as_ref().map(copied).transpose()?,
    })
}

impl TorchModule {
    pub fn new(object: &Bound<'_, PyAny>, caller: Arc<Caller>) -> PyResult<Self> {
        Ok(Self {
            object: Arc::new(object.clone().unbind()),
            caller,
            key_shape: [object.getattr("key_width")?.extract()?],
            outputs: object.getattr("outputs")?.extract()?,
            batch_size: object.getattr("batch_size")?.extract()?,
            epsilon: object.getattr("epsilon")?.extract()?,
            head: object.getattr("head")?.extract::<Option<_>>()?.map(layer).transpose()?,
            parameters: OnceLock::new(),
            cost: OnceLock::new(),
        })
    }

    /// Calls a method with arrays of floats, on the thread that owns the module.
    fn call<T: Send + 'static>(
        &self,
        method: &'static str,
        arrays: Vec<Vec<f32>>,
        read: fn(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<T> {
        let object = Arc::clone(&self.object);
        self.caller.ask(move |py| {
            let arrays = arrays.into_iter().map(|values| packed(py, &values, f32::to_ne_bytes));
            let arrays = PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?;
            match object.bind(py).call_method1(method, arrays) {
                Err(error) if error.is_instance_of::<PyNotImplementedError>(py) => {
                    Ok(Err(Error::unsupported(error.value(py))))
                }
                answer => read(&answer?).map(Ok),
            }
        })?
    }
}

impl Network for TorchModule {
    fn example_shape(&self) -> &[usize] {
        &self.key_shape
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn on<'a>(&'a self, data: &'a Dataset) -> Box<dyn Backend + 'a> {
        Box::new(Torch { module: self, data, outputs: self.outputs, pool: None })
    }
}

#[derive(Clone, Copy)]
struct Torch<'a> {
    module: &'a TorchModule,
    data: &'a Dataset,
    outputs: usize,
    /// Set where only the first layer is run.
    pool: Option<usize>,
}

impl Backend for Torch<'_> {
    fn targets(&self) -> &Targets {
        self.data.targets()
    }

    fn outputs(&self) -> usize {
        self.outputs
    }

    fn parameters(&self) -> Result<&[Layer]> {
        let read = || {
            self.module
                .call("layers", Vec::new(), |all| all.try_iter()?.map(|it| layer(it?)).collect())
        };
        self.module.parameters.get_or_init(read).as_deref().map_err(Error::clone)
    }

    fn head(&self) -> Option<&Layer> {
        self.module.head.as_ref()
    }

    fn forward_cost(&self) -> f64 {
        // A call that fails has stopped the work already.
        let count =
            || self.module.call("cost", Vec::new(), |cost| cost.extract()).unwrap_or(f64::MAX);
        *self.module.cost.get_or_init(count)
    }

    fn epsilon(&self) -> f64 {
        self.module.epsilon
    }

    fn batch_size(&self) -> usize {
        self.module.batch_size
    }

    /// PyTorch has threads of its own.
    fn threads(&self) -> usize {
        1
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(TorchEvaluator { backend: *self, keys: Vec::new(), values: Vec::new() })
    }

    fn first_layer(&self, pool: usize) -> Result<Box<dyn Backend + '_>> {
        let first = Self { pool: Some(pool), ..*self };
        let outputs = first.evaluator().forward(None, Batch::Examples(&[0]))?.len();
        Ok(Box::new(Self { outputs, ..first }))
    }
}

struct TorchEvaluator<'a> {
    backend: Torch<'a>,
    /// Those of the last forward pass.
    keys: Vec<f32>,
    values: Vec<f32>,
}

/// All parameters as one vector, which is empty for the module's own.
fn flat(layers: Weights) -> Vec<f32> {
    Vec::from_iter(tensors(layers.unwrap_or_default()).map(Vec::as_slice)).concat()
}

impl TorchEvaluator<'_> {
    fn call(
        &mut self,
        method: &'static str,
        arrays: impl IntoIterator<Item = Vec<f32>>,
    ) -> Result<&[f32]> {
        let arrays = [self.keys.clone()].into_iter().chain(arrays).collect();
        self.values = self.backend.module.call(method, arrays, copied)?;
        Ok(&self.values)
    }

    fn add_to(&self, sum: &mut [Layer]) {
        let mut values = self.values.iter();
        for tensor in tensors_mut(sum) {
            tensor.iter_mut().zip(&mut values).for_each(|(sum, value)| *sum += value);
        }
    }
}

impl Evaluator for TorchEvaluator<'_> {
    fn forward(&mut self, weights: Weights, batch: Batch) -> Result<&[f32]> {
        let (method, examples) = match batch {
            Batch::Examples(examples) => ("forward", examples),
            Batch::Midpoints(pairs) => ("midpoints", pairs.as_flattened()),
        };
        self.keys.resize(examples.len() * self.backend.data.width(), 0.0);
        self.backend.data.gather(examples.iter().copied(), &mut self.keys);
        match self.backend.pool {
            Some(pool) => self.call("first_layer", [vec![pool as f32]]),
            None => self.call(method, [flat(weights)]),
        }
    }

    fn features(&mut self) -> Result<&[f32]> {
        self.call("features", [])
    }

    fn jvp(&mut self, weights: Weights, direction: &[Layer]) -> Result<&[f32]> {
        self.call("jvp", [flat(weights), flat(Some(direction))])
    }

    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()> {
        self.call("vjp", [flat(weights), d_outputs.to_vec()])?;
        self.add_to(sum);
        Ok(())
    }

    fn add_hvp(
        &mut self,
        weights: Weights,
        direction: &[Layer],
        d_outputs: &[f32],
        d_jvp: &[f32],
        sum: &mut [Layer],
    ) -> Result<()> {
        self.call(
            "hvp",
            [flat(weights), flat(Some(direction)), d_outputs.to_vec(), d_jvp.to_vec()],
        )?;
        self.add_to(sum);
        Ok(())
    }
}
