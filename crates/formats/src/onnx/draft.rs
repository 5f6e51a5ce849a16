//! The network as it grows, one operator at a time, and its tidying once it is whole.

use std::collections::HashSet;

use gengap_core::model::{Activation, Graph, Layer, Operation};
use gengap_core::{Error, Result};

use super::value::{Constant, Signal, Stop, Translated, unsupported};
use crate::weights::tensor::{MAX_REPEATED_VALUES, MAX_USES, count};

pub struct Draft {
    pub graph: Graph,
    layers: Vec<Layer>,
    /// The batch size, if the file fixes it.
    pub batch: Option<usize>,
    /// The most values in one constant that the graph computes.
    largest: usize,
    /// How many more values its weights and constants may have.
    allowance: usize,
}

impl Draft {
    /// `stored` counts the values that the file holds.
    pub fn new(input: &[usize], batch: Option<usize>, stored: usize) -> Translated<Self> {
        Ok(Self {
            graph: Graph::new(input).map_err(misfit)?,
            layers: Vec::new(),
            batch,
            largest: MAX_REPEATED_VALUES + stored,
            allowance: 4 * MAX_REPEATED_VALUES + MAX_USES * stored,
        })
    }

    /// Accounts for weights or a constant of this shape, before they are made. An operator takes a
    /// few bytes of the file, and could otherwise ask for any amount of memory and time.
    pub fn admit(&mut self, shape: &[usize]) -> Translated<()> {
        let Some(values) = count(shape).filter(|&it| it <= self.largest.min(self.allowance)) else {
            return unsupported("it computes too many constants, or repeats its weights too often");
        };
        self.allowance -= values;
        Ok(())
    }

    pub fn push(&mut self, operation: Operation, inputs: &[usize]) -> Translated<usize> {
        self.graph.push(operation, inputs, &self.layers).map_err(misfit)
    }

    pub fn add_layer(&mut self, layer: Layer) -> usize {
        self.layers.push(layer);
        self.layers.len() - 1
    }

    pub fn shape(&self, node: usize) -> &[usize] {
        &self.graph.nodes()[node].shape
    }

    /// Whether `node` comes of an activation that gives no negative value.
    pub fn is_never_negative(&self, mut node: usize) -> bool {
        let nodes = self.graph.nodes();
        while let Operation::Reshape { .. } | Operation::Transpose { .. } | Operation::Pool { .. } =
            nodes[node].operation
        {
            node = nodes[node].inputs[0];
        }
        match nodes[node].operation {
            Operation::Activation(Activation::Clip { low, .. }) => low >= 0.0,
            Operation::Activation(it) => matches!(it, Activation::Relu | Activation::Sigmoid),
            _ => false,
        }
    }

    /// A node with the values of `node` in this shape.
    pub fn shaped(&mut self, mut node: usize, shape: &[usize]) -> Translated<usize> {
        if let Operation::Reshape { .. } = self.graph.nodes()[node].operation {
            node = self.graph.nodes()[node].inputs[0];
        }
        if self.shape(node) == shape {
            return Ok(node);
        }
        self.push(Operation::Reshape { shape: shape.to_vec() }, &[node])
    }

    /// The signal with its axes from `split` on moved before the others, behind the batch's.
    pub fn rotated(&mut self, signal: &Signal, split: usize) -> Translated<Signal> {
        let (front, back) = signal.shape[1..].split_at(split - 1);
        let (rows, count) = (front.iter().product(), signal.count());
        let flat = self.shaped(signal.node, &[count])?;
        let before = &self.graph.nodes()[flat];
        let node = match before.operation {
            _ if rows == 1 || rows == count => signal.node,
            Operation::Transpose { rows: earlier } if earlier * rows == count => {
                let source = &self.graph.nodes()[before.inputs[0]];
                if let Operation::Reshape { .. } = source.operation {
                    source.inputs[0]
                } else {
                    before.inputs[0]
                }
            }
            _ => self.push(Operation::Transpose { rows }, &[flat])?,
        };
        Ok(Signal { node, shape: [&[1], back, front].concat() })
    }

    /// `scale · signal + shift`, with both constants broadcast to the signal's shape.
    pub fn affine(
        &mut self,
        signal: &Signal,
        scale: &Constant,
        shift: &Constant,
    ) -> Translated<Signal> {
        let channels = self.shape(signal.node)[0];
        // The last axes need no spreading out if they lie within a channel and no constant has them.
        let mut spread = signal.shape.clone();
        for back in 1..=spread.len() {
            let lacks = |it: &Constant| it.shape.iter().rev().nth(back - 1).is_none_or(|&n| n == 1);
            let axis = spread.len() - back;
            let front: usize = spread[..axis].iter().product();
            if !(lacks(scale) && lacks(shift) && front.is_multiple_of(channels)) {
                break;
            }
            spread[axis] = 1;
        }
        self.admit(&spread)?;
        let (mut scale, mut shift) = (scale.expanded(&spread)?, shift.expanded(&spread)?);
        let both = || [&scale.values, &shift.values].into_iter();
        if !both().all(|values| values.iter().all(|&value| (value as f32).is_finite())) {
            return unsupported("it scales or shifts by a number that is not finite");
        }
        let (mut node, mut run) = (signal.node, scale.values.len() / channels);
        let is_even = |run: &[f64]| run.iter().all(|&value| value == run[0]);
        // Constants that vary within a channel need each value to be a channel of its own.
        if !both().all(|values| values.chunks(run).all(is_even)) {
            self.admit(&signal.shape)?;
            (scale, shift) = (scale.expanded(&signal.shape)?, shift.expanded(&signal.shape)?);
            (node, run) = (self.shaped(node, &[signal.count()])?, 1);
        }
        let each = |all: &[f64]| all.iter().step_by(run).map(|&value| value as f32).collect();
        let (scale, shift) = (each(&scale.values), each(&shift.values));
        let node = self.push(Operation::Affine { scale, shift }, &[node])?;
        Ok(Signal { node, shape: signal.shape.clone() })
    }

    /// The graph that ends in `output`, without the nodes that it does not need, and with each
    /// scale and shift folded into the layer before it where nothing else reads that layer; and
    /// whether any weights were scaled so.
    pub fn finish(self, output: usize) -> Result<(Graph, Vec<Layer>, bool)> {
        let nodes = &self.graph.nodes()[..=output];
        let mut readers = vec![0_usize; nodes.len()];
        readers[output] = 1;
        for (index, node) in nodes.iter().enumerate().rev() {
            if readers[index] > 0 {
                node.inputs.iter().for_each(|&input| readers[input] += 1);
            }
        }
        let mut drafted: Vec<Option<Layer>> = self.layers.into_iter().map(Some).collect();
        let (mut graph, mut layers) = (Graph::new(&nodes[0].shape)?, Vec::new());
        // Where each drafted node went.
        let (mut moved, mut is_scaled) = (vec![0; nodes.len()], false);
        for (index, node) in nodes.iter().enumerate().skip(1).filter(|&(at, _)| readers[at] > 0) {
            let inputs: Vec<usize> = node.inputs.iter().map(|&input| moved[input]).collect();
            let mut operation = node.operation.clone();
            let before = graph.nodes()[inputs[0]].operation.layer();
            match (&mut operation, before.filter(|_| readers[node.inputs[0]] == 1)) {
                (Operation::Affine { scale, shift }, Some(before)) => {
                    fold(&mut layers[before], scale, shift);
                    is_scaled |= scale.iter().any(|&scale| scale != 1.0);
                    moved[index] = inputs[0];
                    continue;
                }
                (Operation::Dense { layer } | Operation::Convolution { layer, .. }, _) => {
                    layers.extend(drafted[*layer].take());
                    *layer = layers.len() - 1;
                }
                _ => {}
            }
            moved[index] = graph.push(operation, &inputs, &layers)?;
        }
        let mut names = HashSet::new();
        for (index, layer) in layers.iter_mut().enumerate() {
            if !layer.values().all(|value| value.is_finite()) {
                let cause = "its weights are not finite once the graph's constants are folded in";
                return Err(Error::input(cause).at(format!("layer {:?}", layer.name)));
            }
            if !names.insert(layer.name.clone()) {
                layer.name = format!("{}#{index}", layer.name);
            }
        }
        Ok((graph, layers, is_scaled))
    }
}

fn misfit(error: Error) -> Stop {
    Stop::Unsupported(error.to_string())
}

fn fold(layer: &mut Layer, scale: &[f32], shift: &[f32]) {
    let columns = layer.columns();
    for (row, scale) in layer.weight.chunks_mut(columns).zip(scale) {
        row.iter_mut().for_each(|weight| *weight *= scale);
    }
    // A sum with nothing but zeros is a bias too, as in a network that has not been trained yet.
    let is_sum = scale.iter().all(|&scale| scale == 1.0);
    if layer.bias.is_none() && (is_sum || shift.iter().any(|&shift| shift != 0.0)) {
        layer.bias = Some(vec![0.0; shift.len()]);
    }
    for (unit, bias) in layer.bias.iter_mut().flatten().enumerate() {
        *bias = *bias * scale[unit] + shift[unit];
    }
}
