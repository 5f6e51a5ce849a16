//! A module that PyTorch runs, behind the seam. `_backend.py` is the other end, and holds the inputs:
//! here an example is only the key by which it finds them.

use std::sync::{Arc, Mutex, OnceLock};

use gengap::{Error, Result};
use gengap_core::backend::{
    Backend, Batch, Curvature, Evaluator, Network, Objective, Weighted, Weights,
};
use gengap_core::model::{Layer, tensors, tensors_mut};
use gengap_core::record::{Evaluation, Scores};
use gengap_core::{Dataset, Loss, Targets, bail};
use gengap_kernels::pointwise::add_scaled;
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
    /// Whether it has a loss of its own, and whether that is a mean over tokens.
    own_loss: Option<bool>,
    /// The measure at work.
    measure: Mutex<&'static str>,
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
            own_loss: object.getattr("own_loss")?.extract()?,
            measure: Mutex::new("the scores"),
        })
    }

    /// Calls a method with arrays of floats, on the thread that owns the module.
    fn call<T: Send + 'static>(
        &self,
        method: &'static str,
        arrays: Vec<Vec<f32>>,
        read: fn(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<T> {
        let (object, measure) =
            (Arc::clone(&self.object), self.measure.lock().map_or("", |it| *it));
        self.caller.ask(move |py| {
            let arrays = arrays.into_iter().map(|values| packed(py, &values, f32::to_ne_bytes));
            let arrays = PyTuple::new(py, arrays.collect::<PyResult<Vec<_>>>()?)?;
            match object.bind(py).call_method1(method, arrays) {
                Err(error) if error.is_instance_of::<PyNotImplementedError>(py) => {
                    Ok(Err(Error::unsupported(error.value(py))))
                }
                Err(error) => {
                    error.add_note(py, format!("gengap was measuring {measure}."))?;
                    Err(error)
                }
                Ok(answer) => read(&answer).map(Ok),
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
        Box::new(Torch {
            module: self,
            data,
            outputs: self.outputs,
            pool: None,
            sums: Arc::default(),
        })
    }
}

#[derive(Clone)]
struct Torch<'a> {
    module: &'a TorchModule,
    data: &'a Dataset,
    outputs: usize,
    /// Set where only the first layer is run.
    pool: Option<usize>,
    /// Over all examples, under its own loss: the sums of the losses, the labels and the errors.
    sums: Arc<OnceLock<Result<[f64; 3]>>>,
}

impl Torch<'_> {
    fn keys(&self, examples: &[usize]) -> Vec<f32> {
        let mut keys = vec![0.0; examples.len() * self.data.width()];
        self.data.gather(examples.iter().copied(), &mut keys);
        keys
    }

    fn sums(&self) -> Result<[f64; 3]> {
        let add = || {
            let (all, mut sums) = (Vec::from_iter(0..self.data.examples()), [0.0; 3]);
            for examples in all.chunks(1 << 12) {
                let found: [f64; 3] =
                    self.module.call("sums", vec![self.keys(examples)], |it| it.extract())?;
                sums = [0, 1, 2].map(|at| sums[at] + found[at]);
            }
            Ok(sums)
        };
        self.sums.get_or_init(add).clone()
    }

    /// What `_derivatives.py` takes for a weighted loss: the keys, the loss's number, the targets that
    /// it needs, and the weights.
    fn request(&self, (loss, members): (Objective, &[Weighted])) -> Result<[Vec<f32>; 4]> {
        let examples = Weighted::examples(members);
        let (number, targets) = match (loss, self.data.targets().select(&examples)) {
            (None, _) => (0.0, Vec::new()),
            (Some(loss), Targets::Classes { labels, .. }) => (
                if loss == Loss::Squared { 2.0 } else { 1.0 },
                labels.iter().map(|&it| it as f32).collect(),
            ),
            (_, Targets::Values { values, .. }) => (3.0, values),
        };
        // An example's own loss is summed over its labels, and the mean is over all labels.
        let scale =
            if loss.is_none() { self.data.examples() as f64 / self.sums()?[1] } else { 1.0 };
        let weights = members.iter().map(|member| (scale * member.weight) as f32).collect();
        Ok([self.keys(&examples), vec![number], targets, weights])
    }
}

impl Backend for Torch<'_> {
    fn is_remote(&self) -> bool {
        true
    }

    fn own_scores(&self) -> Result<Option<Evaluation>> {
        let Some(has_tokens) = self.module.own_loss else { return Ok(None) };
        let [loss, labels, errors] = self.sums()?;
        if labels == 0.0 {
            bail!("no token has a label to score; all are −100, or padding");
        }
        let mut own = Evaluation::new(self.data.examples(), Scores::default());
        (own.scores.loss, own.scores.error) =
            (loss / labels, Some(errors / labels).filter(|it| !it.is_nan()));
        own.tokens = has_tokens.then_some(labels as usize);
        own.scores.perplexity =
            Some(own.scores.loss.exp()).filter(|it| has_tokens && it.is_finite());
        Ok(Some(own))
    }

    fn announce(&self, measure: &'static str) {
        self.module.measure.lock().into_iter().for_each(|mut it| *it = measure);
    }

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
        Box::new(TorchEvaluator { backend: self.clone(), keys: Vec::new(), values: Vec::new() })
    }

    fn first_layer(&self, pool: usize) -> Result<Box<dyn Backend + '_>> {
        let first = Self { pool: Some(pool), ..self.clone() };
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
}

impl Evaluator for TorchEvaluator<'_> {
    fn forward(&mut self, weights: Weights, batch: Batch) -> Result<&[f32]> {
        let (method, examples) = match batch {
            Batch::Examples(examples) => ("forward", examples),
            Batch::Midpoints(pairs) => ("midpoints", pairs.as_flattened()),
        };
        self.keys = self.backend.keys(examples);
        match self.backend.pool {
            Some(pool) => self.call("first_layer", [vec![pool as f32]]),
            None => self.call(method, [flat(weights)]),
        }
    }

    fn features(&mut self) -> Result<&[f32]> {
        self.call("features", [])
    }

    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()> {
        self.call("vjp", [flat(weights), d_outputs.to_vec()])?;
        add(&self.values, sum);
        Ok(())
    }

    fn add_gradient(
        &mut self,
        weights: Weights,
        of: (Objective, &[Weighted]),
        sum: &mut [Layer],
    ) -> Result<f64> {
        let arrays = self.backend.request(of)?.into_iter().chain([flat(weights)]).collect();
        let (loss, gradient) = self.backend.module.call("gradient", arrays, |it| {
            Ok((it.get_item(0)?.extract()?, copied(&it.get_item(1)?)?))
        })?;
        add(&gradient, sum);
        Ok(loss)
    }

    fn add_product(
        &mut self,
        matrix: Curvature,
        of: (Objective, &[Weighted]),
        direction: &[Layer],
        sum: &mut [Layer],
    ) -> Result<()> {
        let method = if matrix == Curvature::Hessian { "hessian" } else { "gauss_newton" };
        let arrays = self.backend.request(of)?.into_iter().chain([flat(Some(direction))]).collect();
        self.backend.module.call(method, arrays, copied).map(|product| add(&product, sum))
    }

    fn along(
        &mut self,
        (loss, examples): (Objective, &[usize]),
        direction: &[Layer],
    ) -> Result<Vec<[f64; 2]>> {
        let request = self.backend.request((loss, &Weighted::once(examples)))?;
        let arrays = request.into_iter().chain([flat(Some(direction))]).collect();
        let found: Vec<f32> = self.backend.module.call("along", arrays, copied)?;
        Ok(found.as_chunks().0.iter().map(|pair| pair.map(f64::from)).collect())
    }
}

fn add(mut values: &[f32], sum: &mut [Layer]) {
    for tensor in tensors_mut(sum) {
        add_scaled(1.0, values.split_off(..tensor.len()).unwrap_or_default(), tensor);
    }
}
