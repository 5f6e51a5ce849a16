//! A network's wiring, checked as it is built.

use super::{Activation, Layer, Operation};
use crate::{Error, Result, bail};

/// The most values that one example may have at one node.
pub const MAX_NODE_VALUES: usize = 1 << 28;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub operation: Operation,
    /// Indices of earlier nodes.
    pub inputs: Vec<usize>,
    /// The shape of this node's value for one example: `[features]` or `[channels, height, width]`.
    pub shape: Vec<usize>,
}

impl Node {
    /// The number of values for one example.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }
}

/// Nodes in an order in which they can be run. The first is the input and the last the output.
///
/// The weights are kept apart, so that one graph serves the trained weights, the initial ones and
/// any perturbed copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    nodes: Vec<Node>,
}

impl Graph {
    /// A graph of the input alone.
    pub fn new(input: &[usize]) -> Result<Self> {
        let mut graph = Self { nodes: Vec::new() };
        graph.add(Operation::Input, Vec::new(), input.to_vec())?;
        Ok(graph)
    }

    /// Dense layers with ReLU between them.
    pub fn chain(layers: &[Layer]) -> Result<Self> {
        let first = layers.first().ok_or_else(|| Error::input("a network needs a layer"))?;
        let mut graph = Self::new(&[first.columns()])?;
        for layer in 0..layers.len() {
            if layer > 0 {
                graph.then(Operation::Activation(Activation::Relu), layers)?;
            }
            graph.then(Operation::Dense { layer }, layers)?;
        }
        Ok(graph)
    }

    /// Appends a node and gives its index, or says why the shapes do not fit.
    pub fn push(
        &mut self,
        operation: Operation,
        inputs: &[usize],
        layers: &[Layer],
    ) -> Result<usize> {
        let shapes: Vec<&[usize]> = inputs.iter().map(|&input| &*self.nodes[input].shape).collect();
        let shape =
            output_shape(&operation, &shapes, layers).map_err(|cause| match operation.layer() {
                Some(layer) => Error::input(cause).at(format!("layer {:?}", layers[layer].name)),
                None => Error::input(cause),
            })?;
        self.add(operation, inputs.to_vec(), shape)
    }

    /// Appends a node that reads the last one.
    pub fn then(&mut self, operation: Operation, layers: &[Layer]) -> Result<usize> {
        self.push(operation, &[self.output()], layers)
    }

    fn add(
        &mut self,
        operation: Operation,
        inputs: Vec<usize>,
        shape: Vec<usize>,
    ) -> Result<usize> {
        if !matches!(shape.len(), 1 | 3) {
            bail!("{shape:?} is neither a vector nor an image");
        }
        if !count(&shape).is_some_and(|values| (1..=MAX_NODE_VALUES).contains(&values)) {
            bail!(
                "an example's value of shape {shape:?} is empty or has over {MAX_NODE_VALUES} numbers"
            );
        }
        self.nodes.push(Node { operation, inputs, shape });
        Ok(self.output())
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The index of the last node.
    pub fn output(&self) -> usize {
        self.nodes.len() - 1
    }

    pub fn input_shape(&self) -> &[usize] {
        &self.nodes[0].shape
    }

    /// The number of outputs for one example.
    pub fn outputs(&self) -> usize {
        self.nodes[self.output()].width()
    }

    /// The graph up to and including `node`, which becomes the output.
    pub fn up_to(&self, node: usize) -> Self {
        Self { nodes: self.nodes[..=node].to_vec() }
    }

    /// Where the output is a dense layer: that layer, and the node that feeds it.
    pub fn head(&self) -> Option<(usize, usize)> {
        let last = &self.nodes[self.output()];
        match last.operation {
            Operation::Dense { layer } => Some((layer, last.inputs[0])),
            _ => None,
        }
    }

    /// Whether every node reads the one before it and nothing else.
    pub fn is_chain(&self) -> bool {
        self.nodes.iter().enumerate().skip(1).all(|(index, node)| node.inputs == [index - 1])
    }

    /// Whether the graph is dense layers 0, 1, … with one ReLU between each pair, reshapes aside.
    pub fn is_dense_relu_chain(&self) -> bool {
        let operations = self.nodes[1..].iter().map(|node| &node.operation);
        let mut steps =
            operations.filter(|step| !matches!(step, Operation::Reshape { .. })).enumerate();
        self.is_chain()
            && self.head().is_some()
            && steps.all(|(index, step)| match step {
                Operation::Dense { layer } => index == 2 * layer,
                Operation::Activation(Activation::Relu) => index % 2 == 1,
                _ => false,
            })
    }
}

/// The number of values in a tensor of this shape, unless that overflows.
pub fn count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1_usize, |count, &size| count.checked_mul(size))
}

fn output_shape(
    operation: &Operation,
    inputs: &[&[usize]],
    layers: &[Layer],
) -> Result<Vec<usize>, String> {
    let joins = matches!(operation, Operation::Add | Operation::Concatenate);
    let input = match inputs {
        [input] => *input,
        [input, ..] if joins => *input,
        _ => return Err(format!("an operation cannot take {} inputs", inputs.len())),
    };
    if let Some(layer) = operation.layer().map(|layer| &layers[layer]) {
        let biases = layer.bias.as_ref().map(Vec::len);
        if count(&layer.shape) != Some(layer.weight.len())
            || biases.is_some_and(|biases| Some(&biases) != layer.shape.first())
        {
            return Err(format!("its weights or biases do not fit its shape {:?}", layer.shape));
        }
    }
    let misfit = |layer: usize| {
        format!(
            "weights of shape {:?} cannot take an input of shape {input:?}",
            layers[layer].shape
        )
    };
    let slide = |window: &super::Window, channels: usize| match *input {
        [_, height, width] => window.output([height, width]).map(|[h, w]| vec![channels, h, w]),
        _ => None,
    };
    match operation {
        Operation::Input => Err("a graph has one input".to_owned()),
        Operation::Dense { layer } => match (&*layers[*layer].shape, input) {
            ([rows, columns], [width]) if columns == width => Ok(vec![*rows]),
            _ => Err(misfit(*layer)),
        },
        Operation::Convolution { layer, window, groups } => match *layers[*layer].shape {
            [filters, channels, height, width]
                if channels.checked_mul(*groups) == Some(input[0])
                    && filters.is_multiple_of(*groups)
                    && window.kernel == [height, width] =>
            {
                slide(window, filters).ok_or_else(|| misfit(*layer))
            }
            _ => Err(misfit(*layer)),
        },
        Operation::Pool { window, .. } => {
            let reads_the_image = |shape: &Vec<usize>| {
                (0..2).all(|axis| {
                    // Between the windows that start in the padding and the last one, all do.
                    let (last, stride) = (shape[axis + 1] - 1, window.stride[axis]);
                    let inside = window.before[axis]..window.before[axis] + input[axis + 1];
                    let mut edges = (0..last.min(inside.start.div_ceil(stride))).chain([last]);
                    edges.all(|at| window.taps_within(axis, at, inside.clone()) > 0)
                })
            };
            slide(window, input[0]).filter(reads_the_image).ok_or_else(|| {
                format!(
                    "a {:?} pooling window does not fit an input of shape {input:?}",
                    window.kernel
                )
            })
        }
        Operation::Activation(_) => Ok(input.to_vec()),
        Operation::Affine { scale, shift } if [scale.len(), shift.len()] == [input[0]; 2] => {
            Ok(input.to_vec())
        }
        Operation::Affine { scale, .. } => {
            Err(format!("{} scales do not fit an input of shape {input:?}", scale.len()))
        }
        Operation::Add if inputs.iter().all(|other| *other == input) => Ok(input.to_vec()),
        Operation::Concatenate if inputs.iter().all(|other| other[1..] == input[1..]) => {
            Ok([&[inputs.iter().map(|other| other[0]).sum()], &input[1..]].concat())
        }
        Operation::Add | Operation::Concatenate => {
            Err(format!("values of shapes {inputs:?} cannot be joined"))
        }
        Operation::Transpose { rows } => match input {
            [length] if length.is_multiple_of(*rows) => Ok(input.to_vec()),
            _ => Err(format!("{input:?} is no matrix with {rows} rows")),
        },
        Operation::Reshape { shape } if count(shape) == count(input) => Ok(shape.clone()),
        Operation::Reshape { shape } => Err(format!("{input:?} cannot be reshaped to {shape:?}")),
    }
}
