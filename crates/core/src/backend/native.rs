//! gengap's own engine as a back end.

use std::borrow::Cow;

use super::{Backend, Batch, Evaluator, Network, Weights};
use crate::model::{Features, Graph, Layer, Model, Operation, Pooling, Window};
use crate::{Dataset, Engine, Error, Result, Targets};

/// A graph with its weights and some examples.
pub struct Native<'a> {
    graph: Cow<'a, Graph>,
    layers: &'a [Layer],
    data: &'a Dataset,
}

pub struct NativeEvaluator<'a> {
    /// For the few measures that read the graph's inner nodes.
    pub engine: Engine,
    backend: &'a Native<'a>,
    values: Vec<f32>,
}

impl<'a> Native<'a> {
    pub fn new(graph: &'a Graph, layers: &'a [Layer], data: &'a Dataset) -> Self {
        Self { graph: Cow::Borrowed(graph), layers, data }
    }

    pub fn native_evaluator(&self) -> NativeEvaluator<'_> {
        let engine = Engine::new(&self.graph, self.batch_size());
        NativeEvaluator { engine, backend: self, values: Vec::new() }
    }
}

impl Network for Model {
    fn example_shape(&self) -> &[usize] {
        match &self.preprocessing.features {
            Some(Features::Edges { image }) => image,
            None => self.graph.input_shape(),
        }
    }

    fn outputs(&self) -> usize {
        self.graph.outputs()
    }

    fn on<'a>(&'a self, data: &'a Dataset) -> Box<dyn Backend + 'a> {
        Box::new(Native::new(&self.graph, &self.layers, data))
    }

    fn model(&self) -> Option<&Model> {
        Some(self)
    }
}

impl Backend for Native<'_> {
    fn targets(&self) -> &Targets {
        self.data.targets()
    }

    fn outputs(&self) -> usize {
        self.graph.outputs()
    }

    fn parameters(&self) -> Result<&[Layer]> {
        Ok(self.layers)
    }

    fn head(&self) -> Option<&Layer> {
        self.graph.head().map(|(layer, _)| &self.layers[layer])
    }

    fn forward_cost(&self) -> f64 {
        let nodes = self.graph.nodes().iter().map(|node| {
            let fan_in = node.operation.layer().map_or(1, |layer| self.layers[layer].columns());
            node.width() as f64 * fan_in as f64
        });
        nodes.sum()
    }

    fn epsilon(&self) -> f64 {
        f32::EPSILON.into()
    }

    fn batch_size(&self) -> usize {
        Engine::batch_for(&self.graph)
    }

    fn threads(&self) -> usize {
        rayon::current_num_threads()
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(self.native_evaluator())
    }

    fn first_layer(&self, pool: usize) -> Result<Box<dyn Backend + '_>> {
        let nodes = self.graph.nodes();
        let first = nodes.iter().position(|node| node.operation.layer().is_some());
        let mut last = first.ok_or_else(|| Error::unsupported("the network has no layer"))?;
        while nodes.get(last + 1).is_some_and(|next| {
            next.inputs == [last]
                && matches!(next.operation, Operation::Activation(_) | Operation::Affine { .. })
        }) {
            last += 1;
        }
        let mut graph = self.graph.up_to(last);
        if let [_, height, width] = nodes[last].shape[..] {
            let kernel = [height.min(pool), width.min(pool)];
            let window = Window { kernel, stride: kernel, ..Window::square(1, 1, 0) };
            graph.then(Operation::Pool { pooling: Pooling::Max, window }, self.layers)?;
        }
        Ok(Box::new(Native { graph: Cow::Owned(graph), ..*self }))
    }
}

impl Evaluator for NativeEvaluator<'_> {
    fn forward(&mut self, weights: Weights, batch: Batch) -> Result<&[f32]> {
        let (Native { layers, data, .. }, inputs) = (self.backend, &mut self.values);
        match batch {
            Batch::Examples(examples) => {
                inputs.resize(examples.len() * data.width(), 0.0);
                data.gather(examples.iter().copied(), inputs);
            }
            Batch::Midpoints(pairs) => {
                inputs.resize(pairs.len() * data.width(), 0.0);
                let mut others = inputs.clone();
                data.gather(pairs.iter().map(|pair| pair[0]), inputs);
                data.gather(pairs.iter().map(|pair| pair[1]), &mut others);
                inputs.iter_mut().zip(others).for_each(|(x, other)| *x = 0.5 * (*x + other));
            }
        }
        Ok(self.engine.forward(weights.unwrap_or(layers), inputs))
    }

    fn features(&mut self) -> Result<&[f32]> {
        let head = self.backend.graph.head().ok_or_else(|| Error::unsupported("it has no head"))?;
        self.engine.read(head.1, &mut self.values);
        Ok(&self.values)
    }

    fn jvp(&mut self, weights: Weights, direction: &[Layer]) -> Result<&[f32]> {
        Ok(self.engine.jvp(weights.unwrap_or(self.backend.layers), direction))
    }

    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()> {
        self.engine.backward(weights.unwrap_or(self.backend.layers), d_outputs, Some(sum), None);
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
        let layers = weights.unwrap_or(self.backend.layers);
        self.engine.add_hvp(layers, direction, d_outputs, d_jvp, sum);
        Ok(())
    }
}
