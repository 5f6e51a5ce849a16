//! The convolutions and pooling below the dense layers.
//!
//! Max pooling and dropout commute with ReLU, so each ReLU waits until the next convolution or the
//! end, where it has fewer values to look at.

use std::mem::swap;

use gengap_core::model::{Graph, Layer, Operation};
use gengap_core::{Convolution, Pool};
use gengap_kernels::pointwise::{rectify, relu_backward};
use gengap_kernels::{Activations, Buffer, Team, Update};

use crate::filters::Filters;
use crate::masks::Masks;
use crate::parameter::{Parameter, Stored};

/// The values that a thread takes at a time.
const PART: usize = 1 << 14;

pub struct Trunk {
    pub input: Activations,
    stages: Vec<Stage>,
    /// The channels and the width of what each stage reads, and then of the output.
    sizes: Vec<(usize, usize)>,
    /// By turns, a stage's input and its output, as planes; or the gradients in them.
    spare: [Buffer; 2],
    /// The first stage with weights, or the number of stages.
    first_trained: usize,
}

enum Stage {
    /// With its input, which the backward pass needs.
    Filters(Box<Filters>, Buffer),
    Pool(Pool),
}

impl Trunk {
    /// The part of an architecture's graph that works on images, if any does. `layers` are its own.
    pub fn new(graph: &Graph, layers: Vec<Layer>, moments: usize, batch: usize) -> Option<Self> {
        let (nodes, mut layers) = (graph.nodes(), layers.into_iter());
        let (mut stages, mut made) = (Vec::new(), vec![&nodes[0]]);
        for node in &nodes[1..] {
            let (from, to) = (&nodes[node.inputs[0]].shape, &node.shape);
            stages.push(match node.operation {
                Operation::Convolution { window, groups, .. } => {
                    let convolution = Convolution::new(window, groups, from, to);
                    let input = Buffer::zeros(batch * nodes[node.inputs[0]].width());
                    Stage::Filters(
                        Box::new(Filters::new(convolution, layers.next()?, moments)),
                        input,
                    )
                }
                Operation::Pool { pooling, window } => {
                    Stage::Pool(Pool::new(pooling, window, from, to))
                }
                _ => continue,
            });
            made.push(node);
        }
        let widest = made.iter().map(|node| node.width()).max().filter(|_| !stages.is_empty())?;
        Some(Self {
            input: Activations::new(nodes[0].width(), batch),
            sizes: made.iter().map(|node| (node.shape[0], node.width())).collect(),
            spare: [0; 2].map(|_| Buffer::zeros(batch * widest)),
            first_trained: stages
                .iter()
                .take_while(|stage| matches!(stage, Stage::Pool(_)))
                .count(),
            stages,
        })
    }

    pub fn stages(&self) -> usize {
        self.stages.len()
    }

    pub fn has_weights(&self) -> bool {
        self.first_trained < self.stages.len()
    }

    /// Each convolution's weight and bias.
    pub fn tensors(&mut self) -> impl Iterator<Item = (&mut dyn Stored, &mut Option<Parameter>)> {
        self.stages.iter_mut().filter_map(|stage| match stage {
            Stage::Filters(filters, _) => {
                Some((&mut filters.weight as &mut dyn Stored, &mut filters.bias))
            }
            Stage::Pool(_) => None,
        })
    }

    pub fn forward(&mut self, team: &Team, masks: Masks, output: &mut Activations) {
        let (examples, relu) = (self.input.examples(), self.has_weights());
        let [below, above] = &mut self.spare;
        self.input.write_planes(team, self.sizes[0].0, input_of(self.stages.first_mut(), below));
        for index in 0..self.stages.len() {
            let (stage, later) = self.stages[index..].split_at_mut(1);
            let len = examples * self.sizes[index].1;
            let out = &mut input_of(later.first_mut(), above)[..examples * self.sizes[index + 1].1];
            match &mut stage[0] {
                Stage::Pool(pool) => pool.forward(team, examples, below, out),
                Stage::Filters(filters, input) => {
                    if index > self.first_trained {
                        team.for_each(len, input[..len].chunks_mut(PART), rectify);
                    }
                    filters.forward(team, examples, input, out);
                }
            }
            masks.apply(index, [out]);
            swap(below, above);
        }
        output.resize(examples);
        output.read_planes(team, self.sizes[self.stages.len()].0, below, relu);
    }

    /// The backward pass and the update. `d_output` is the gradient before the last ReLU.
    pub fn step(&mut self, team: &Team, masks: Masks, d_output: &Activations, update: Update) {
        let (examples, [above, below]) = (d_output.examples(), &mut self.spare);
        d_output.write_planes(team, self.sizes[self.stages.len()].0, above);
        for (index, stage) in self.stages.iter_mut().enumerate().skip(self.first_trained).rev() {
            let gradient = &mut above[..examples * self.sizes[index + 1].1];
            masks.apply(index, [&mut *gradient]);
            let d_input = &mut below[..examples * self.sizes[index].1];
            match stage {
                Stage::Pool(pool) => pool.vjp(team, examples, gradient, d_input),
                Stage::Filters(filters, input) => {
                    if index > self.first_trained {
                        filters.vjp(team, examples, gradient, d_input);
                        let (len, parts) =
                            (d_input.len(), input.chunks(PART).zip(d_input.chunks_mut(PART)));
                        team.for_each(len, parts, |(gates, values)| relu_backward(gates, values));
                    }
                    filters.step(team, examples, input, gradient, update);
                }
            }
            swap(above, below);
        }
    }
}

/// Where `stage` finds its input.
fn input_of<'a>(stage: Option<&'a mut Stage>, spare: &'a mut Buffer) -> &'a mut [f32] {
    match stage {
        Some(Stage::Filters(_, input)) => input,
        _ => spare,
    }
}
