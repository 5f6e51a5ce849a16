//! Running a graph: values, gradients and Hessian-vector products.
//!
//! Inside, an image is stored position by position, then by example, then by channel. A
//! convolution is then a sum of matrix products between whole planes, and pooling works on planes.
//! Everything that goes in or out is in PyTorch's order.

mod convolution;
mod layout;
mod patches;
mod pool;
mod step;
#[cfg(test)]
mod tests;
mod weighted;

pub use convolution::Convolution;
use gengap_kernels::pointwise::add_scaled;
use gengap_kernels::{Buffer, Team};
use layout::{from_planes, to_planes};
pub use pool::Pool;
use step::Step;
use weighted::{Bias, Workspace};

use crate::model::{Graph, Layer, Node};

/// The buffers in which one graph is run, on batches up to a fixed size.
pub struct Engine {
    nodes: Vec<Node>,
    steps: Vec<Step>,
    /// Whether each node's value depends on any weight.
    live: Vec<bool>,
    capacity: usize,
    workspace: Workspace,
    values: Values,
    /// Derivatives along a direction in weight space.
    tangents: Values,
    gradients: Values,
    /// The gradients' derivatives along the direction.
    gradient_tangents: Values,
    /// The output node's value or tangent, in PyTorch's order.
    output: Vec<f32>,
}

/// A buffer for each node, allocated when it is first written.
struct Values {
    buffers: Vec<Buffer>,
    /// In a backward pass, whether a node has received anything yet.
    reached: Vec<bool>,
    spare: Buffer,
}

impl Values {
    fn new(nodes: usize) -> Self {
        let buffers = (0..nodes).map(|_| Buffer::default()).collect();
        Self { buffers, reached: vec![false; nodes], spare: Buffer::default() }
    }

    /// The buffers before `node`'s, and its own.
    fn split(&mut self, node: usize, len: usize) -> (&[Buffer], &mut [f32]) {
        let (earlier, rest) = self.buffers.split_at_mut(node);
        (earlier, grown(&mut rest[0], len))
    }

    /// Starts a backward pass from the last node.
    fn seed(&mut self, output: &Node, gradient: &[f32]) {
        let last = self.buffers.len() - 1;
        self.reached.fill(false);
        self.reached[last] = true;
        to_planes(&output.shape, gradient, grown(&mut self.buffers[last], gradient.len()));
    }

    /// Adds to node `to` what `vjp` writes, given the buffer of the later node `from`.
    fn send(&mut self, from: usize, to: usize, len: usize, vjp: impl FnOnce(&[f32], &mut [f32])) {
        let (earlier, rest) = self.buffers.split_at_mut(from);
        let target = grown(&mut earlier[to], len);
        if std::mem::replace(&mut self.reached[to], true) {
            let spare = grown(&mut self.spare, len);
            vjp(&rest[0], spare);
            add_scaled(1.0, spare, target);
        } else {
            vjp(&rest[0], target);
        }
    }
}

fn grown(buffer: &mut Buffer, len: usize) -> &mut [f32] {
    if buffer.len() < len {
        *buffer = Buffer::zeros(len);
    }
    &mut buffer[..len]
}

impl Engine {
    /// An engine that runs on the calling thread alone.
    pub fn new(graph: &Graph, max_batch: usize) -> Self {
        Self::with_team(graph, max_batch, Team::default())
    }

    /// An engine whose products are shared among a team. The results are the same.
    pub fn with_team(graph: &Graph, max_batch: usize, team: Team) -> Self {
        let nodes = graph.nodes().to_vec();
        let mut live = Vec::new();
        for node in &nodes {
            live.push(
                node.operation.layer().is_some() || node.inputs.iter().any(|&input| live[input]),
            );
        }
        Self {
            steps: nodes.iter().map(|node| Step::new(node, &nodes)).collect(),
            live,
            capacity: max_batch,
            workspace: Workspace::new(team),
            values: Values::new(nodes.len()),
            tangents: Values::new(nodes.len()),
            gradients: Values::new(nodes.len()),
            gradient_tangents: Values::new(nodes.len()),
            output: Vec::new(),
            nodes,
        }
    }

    /// A batch size that is fast and keeps an engine's values within 64 MiB where it can.
    pub fn batch_for(graph: &Graph) -> usize {
        let values: usize = graph.nodes().iter().map(Node::width).sum();
        ((16 << 20) / values).clamp(1, 256)
    }

    /// The outputs for `inputs`, which holds whole examples one after another.
    pub fn forward(&mut self, layers: &[Layer], inputs: &[f32]) -> &[f32] {
        let examples = inputs.len() / self.nodes[0].width();
        assert!(examples <= self.capacity && examples * self.nodes[0].width() == inputs.len());
        self.workspace.examples = examples;
        to_planes(&self.nodes[0].shape, inputs, self.values.split(0, inputs.len()).1);
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            let (values, out) = self.values.split(index, examples * node.width());
            self.steps[index].forward(&mut self.workspace, layers, node, values, out);
        }
        copy_out(&self.nodes, &self.values, self.nodes.len() - 1, examples, &mut self.output);
        &self.output
    }

    /// Replaces `values` by those of `node` in the last forward pass.
    pub fn read(&self, node: usize, values: &mut Vec<f32>) {
        copy_out(&self.nodes, &self.values, node, self.workspace.examples, values);
    }

    /// Replaces `values` by the gradient at `node` in the last backward pass, which reached it.
    pub fn read_gradient(&self, node: usize, values: &mut Vec<f32>) {
        copy_out(&self.nodes, &self.gradients, node, self.workspace.examples, values);
    }

    /// After [`Self::forward`], takes the gradient in the outputs back. The weights' gradient is
    /// added to `d_layers`, and the inputs' is written to `d_inputs`.
    pub fn backward(
        &mut self,
        layers: &[Layer],
        d_outputs: &[f32],
        mut d_layers: Option<&mut [Layer]>,
        d_inputs: Option<&mut [f32]>,
    ) {
        let Self { nodes, steps, live, workspace, values, gradients, .. } = self;
        let (values, examples) = (&values.buffers, workspace.examples);
        assert_eq!(d_outputs.len(), examples * nodes[nodes.len() - 1].width());
        gradients.seed(&nodes[nodes.len() - 1], d_outputs);
        for (index, (node, step)) in nodes.iter().zip(&*steps).enumerate().skip(1).rev() {
            if !gradients.reached[index] {
                continue;
            }
            if let (Step::Weighted(weighted), Some(d_layers)) = (step, &mut d_layers) {
                let (input, d_output) = (&values[node.inputs[0]], &gradients.buffers[index]);
                weighted.add_gradient(workspace, input, d_output, d_layers, Bias::With);
            }
            for (slot, &input) in node.inputs.iter().enumerate() {
                if live[input] || d_inputs.is_some() {
                    let len = examples * nodes[input].width();
                    gradients.send(index, input, len, |d_output, out| {
                        step.vjp(workspace, layers, slot, &values[input], d_output, out);
                    });
                }
            }
        }
        if let Some(d_inputs) = d_inputs {
            assert_eq!(d_inputs.len(), examples * nodes[0].width());
            from_planes(&nodes[0].shape, &gradients.buffers[0], d_inputs);
        }
    }

    /// After [`Self::forward`], the outputs' derivative as the weights move along `direction`.
    pub fn jvp(&mut self, layers: &[Layer], direction: &[Layer]) -> &[f32] {
        let Self { nodes, steps, live, workspace, values, tangents, output, .. } = self;
        let values = &values.buffers;
        for (index, (node, step)) in nodes.iter().zip(&*steps).enumerate() {
            // A node that depends on no weight keeps the zeros that its buffer began with.
            let (tangents, out) = tangents.split(index, workspace.examples * node.width());
            if let Step::Weighted(weighted) = step {
                let input = node.inputs[0];
                weighted.multiply(workspace, direction, &values[input], false, out);
                if live[input] {
                    weighted.multiply(workspace, layers, &tangents[input], true, out);
                }
            } else if live[index] {
                step.jvp(workspace.examples, node, values, tangents, out);
            }
        }
        copy_out(nodes, tangents, nodes.len() - 1, workspace.examples, output);
        output
    }

    /// After [`Self::jvp`], adds to `product` the Hessian of a loss times `direction`.
    /// `d_outputs` is the loss's gradient in the outputs, and `d_jvp` its Hessian in them
    /// times the tangent.
    pub fn add_hvp(
        &mut self,
        layers: &[Layer],
        direction: &[Layer],
        d_outputs: &[f32],
        d_jvp: &[f32],
        product: &mut [Layer],
    ) {
        self.backward(layers, d_outputs, None, None);
        let Self { nodes, steps, live, workspace, gradient_tangents: changes, .. } = self;
        let [values, tangents, gradients] =
            [&self.values, &self.tangents, &self.gradients].map(|values| &values.buffers);
        assert_eq!(d_jvp.len(), d_outputs.len());
        changes.seed(&nodes[nodes.len() - 1], d_jvp);
        for (index, (node, step)) in nodes.iter().zip(&*steps).enumerate().skip(1).rev() {
            if !changes.reached[index] {
                continue;
            }
            let (first, gradient) = (node.inputs[0], &gradients[index]);
            if let Step::Weighted(weighted) = step {
                let (input, tangent, change) =
                    (&values[first], &tangents[first], &changes.buffers[index]);
                weighted.add_gradient(workspace, input, change, product, Bias::With);
                if live[first] {
                    weighted.add_gradient(workspace, tangent, gradient, product, Bias::Without);
                }
            }
            for (slot, &input) in node.inputs.iter().enumerate().filter(|(_, input)| live[**input])
            {
                let len = workspace.examples * nodes[input].width();
                changes.send(index, input, len, |change, out| {
                    step.vjp(workspace, layers, slot, &values[input], change, out);
                    step.add_curvature(&values[input], &tangents[input], gradient, out);
                });
                if let Step::Weighted(weighted) = step {
                    changes.send(index, input, len, |_, out| {
                        weighted.vjp(workspace, direction, gradient, out)
                    });
                }
            }
        }
    }
}

fn copy_out(nodes: &[Node], values: &Values, node: usize, examples: usize, out: &mut Vec<f32>) {
    out.resize(examples * nodes[node].width(), 0.0);
    from_planes(&nodes[node].shape, &values.buffers[node], out);
}
