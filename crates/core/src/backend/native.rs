//! gengap's own engine as a back end.

use std::borrow::Cow;

use super::{Backend, Batch, Curvature, Evaluator, Network, Objective, Weighted, Weights};
use crate::model::{Features, Graph, Layer, Model, Operation, Pooling, Window};
use crate::{Dataset, Engine, Error, Loss, Result, Targets};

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
    outputs: Vec<f32>,
    d_outputs: Vec<f32>,
}

impl<'a> Native<'a> {
    pub fn new(graph: &'a Graph, layers: &'a [Layer], data: &'a Dataset) -> Self {
        Self { graph: Cow::Borrowed(graph), layers, data }
    }

    pub fn native_evaluator(&self) -> NativeEvaluator<'_> {
        let engine = Engine::new(&self.graph, self.batch_size());
        let [values, outputs, d_outputs] = Default::default();
        NativeEvaluator { engine, backend: self, values, outputs, d_outputs }
    }
}

impl Network for Model {
    fn example_shape(&self) -> &[usize] {
        match &self.preprocessing.features {
            Some(Features::Edges { image }) => image,
            _ => self.graph.input_shape(),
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

    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()> {
        self.engine.backward(weights.unwrap_or(self.backend.layers), d_outputs, Some(sum), None);
        Ok(())
    }

    fn add_gradient(
        &mut self,
        weights: Weights,
        (loss, members): (Objective, &[Weighted]),
        sum: &mut [Layer],
    ) -> Result<f64> {
        let mut total = 0.0;
        for batch in members.chunks(self.backend.batch_size()) {
            total += self.differentiate(weights, loss, batch)?;
            self.engine.backward(
                weights.unwrap_or(self.backend.layers),
                &self.d_outputs,
                Some(sum),
                None,
            );
        }
        Ok(total)
    }

    fn add_product(
        &mut self,
        matrix: Curvature,
        (objective, members): (Objective, &[Weighted]),
        direction: &[Layer],
        sum: &mut [Layer],
    ) -> Result<()> {
        let (layers, width, loss) =
            (self.backend.layers, self.backend.graph.outputs(), known(objective)?);
        for batch in members.chunks(self.backend.batch_size()) {
            self.differentiate(None, objective, batch)?;
            let mut d_jvp = self.engine.jvp(layers, direction).to_vec();
            let rows = d_jvp.chunks_mut(width).zip(self.outputs.chunks(width));
            for ((d_jvp, outputs), member) in rows.zip(batch) {
                loss.hvp(outputs, d_jvp);
                scale(d_jvp, member.weight as f32);
            }
            match matrix {
                Curvature::Hessian => {
                    self.engine.add_hvp(layers, direction, &self.d_outputs, &d_jvp, sum)
                }
                Curvature::GaussNewton => self.engine.backward(layers, &d_jvp, Some(sum), None),
            }
        }
        Ok(())
    }

    fn along(
        &mut self,
        (objective, examples): (Objective, &[usize]),
        direction: &[Layer],
    ) -> Result<Vec<[f64; 2]>> {
        let (width, loss, mut found) =
            (self.backend.graph.outputs(), known(objective)?, Vec::new());
        let dot = |a: &[f32], b: &[f32]| {
            a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
        };
        for batch in examples.chunks(self.backend.batch_size()) {
            self.differentiate(None, objective, &Weighted::once(batch))?;
            let rows = self.d_outputs.chunks(width).zip(self.outputs.chunks(width));
            let tangents = self.engine.jvp(self.backend.layers, direction).chunks(width);
            for (tangent, (d_outputs, outputs)) in tangents.zip(rows) {
                let mut curved = tangent.to_vec();
                loss.hvp(outputs, &mut curved);
                found.push([dot(tangent, d_outputs), dot(tangent, &curved)]);
            }
        }
        Ok(found)
    }
}

impl NativeEvaluator<'_> {
    /// Runs at most a batch, sets `d_outputs` to the weighted loss's gradient, and gives that loss.
    fn differentiate(
        &mut self,
        weights: Weights,
        loss: Objective,
        batch: &[Weighted],
    ) -> Result<f64> {
        let (loss, width, mut total) = (known(loss)?, self.backend.graph.outputs(), 0.0);
        self.outputs = self.forward(weights, Batch::Examples(&Weighted::examples(batch)))?.to_vec();
        self.d_outputs.resize(self.outputs.len(), 0.0);
        let rows = self.outputs.chunks_exact(width).zip(self.d_outputs.chunks_mut(width));
        for ((outputs, d_outputs), member) in rows.zip(batch) {
            total +=
                member.weight * loss.at(outputs, self.backend.targets(), member.example, d_outputs);
            scale(d_outputs, member.weight as f32);
        }
        Ok(total)
    }
}

fn known(loss: Objective) -> Result<Loss> {
    loss.ok_or_else(|| Error::unsupported("needs a loss that gengap knows"))
}

/// Smaller derivatives count as zero: they lead to denormal products, which are very slow.
pub fn scale(derivatives: &mut [f32], factor: f32) {
    for value in derivatives {
        *value = if value.abs() < 1e-24 { 0.0 } else { *value * factor };
    }
}
