//! What each kind of node does to values, tangents and gradients.

use gengap_kernels::Buffer;
use gengap_kernels::pointwise::{add_scaled, gate, relu};

use super::Convolution;
use super::layout::{reshape, transpose_each};
use super::pool::Pool;
use super::weighted::{Weighted, Workspace};
use crate::model::{Activation, Layer, Node, Operation};

/// A node, prepared for running. Inputs may be longer than needed; an output's length is exact.
pub enum Step {
    Input,
    Weighted(Weighted),
    Activation(Activation),
    Pool(Pool),
    Affine {
        scale: Vec<f32>,
        shift: Vec<f32>,
    },
    Add,
    /// The channels of each input.
    Concatenate(Vec<usize>),
    /// The rows and columns of its input.
    Transpose([usize; 2]),
    Reshape {
        from: Vec<usize>,
        to: Vec<usize>,
    },
}

impl Step {
    pub fn new(node: &Node, nodes: &[Node]) -> Self {
        let Some(from) = node.inputs.first().map(|&input| &nodes[input].shape) else {
            return Self::Input;
        };
        let to = &node.shape;
        match &node.operation {
            Operation::Input => Self::Input,
            &Operation::Dense { layer } => Self::Weighted(Weighted { layer, convolution: None }),
            &Operation::Convolution { layer, window, groups } => {
                let convolution = Some(Convolution::new(window, groups, from, to));
                Self::Weighted(Weighted { layer, convolution })
            }
            &Operation::Activation(activation) => Self::Activation(activation),
            &Operation::Pool { pooling, window } => {
                Self::Pool(Pool::new(pooling, window, from, to))
            }
            Operation::Affine { scale, shift } => {
                Self::Affine { scale: scale.clone(), shift: shift.clone() }
            }
            Operation::Add => Self::Add,
            Operation::Concatenate => {
                Self::Concatenate(node.inputs.iter().map(|&input| nodes[input].shape[0]).collect())
            }
            &Operation::Transpose { rows } => Self::Transpose([rows, from[0] / rows]),
            Operation::Reshape { .. } => Self::Reshape { from: from.clone(), to: to.clone() },
        }
    }

    pub fn forward(
        &mut self,
        workspace: &mut Workspace,
        layers: &[Layer],
        node: &Node,
        values: &[Buffer],
        out: &mut [f32],
    ) {
        let input = &values[node.inputs[0]];
        match self {
            Self::Weighted(weighted) => weighted.multiply(workspace, layers, input, false, out),
            Self::Activation(Activation::Relu) => relu(input, out),
            Self::Activation(activation) => {
                out.iter_mut().zip(input.iter()).for_each(|(out, &x)| *out = activation.at(x)[0]);
            }
            Self::Pool(pool) => pool.forward(&workspace.team, workspace.examples, input, out),
            Self::Affine { scale, shift } => {
                scale_channels(scale, input, out);
                out.chunks_exact_mut(shift.len()).for_each(|out| add_scaled(1.0, shift, out));
            }
            _ => self.jvp(workspace.examples, node, values, values, out),
        }
    }

    /// The Jacobian at `values` times `tangents`, for a step without weights.
    pub fn jvp(
        &self,
        examples: usize,
        node: &Node,
        values: &[Buffer],
        tangents: &[Buffer],
        out: &mut [f32],
    ) {
        let (value, tangent) = (&values[node.inputs[0]], &tangents[node.inputs[0]]);
        match self {
            Self::Input | Self::Weighted(_) => unreachable!("the engine runs these itself"),
            Self::Activation(activation) => scale_by_slope(*activation, value, tangent, out),
            Self::Pool(pool) => pool.jvp(examples, tangent, out),
            Self::Affine { scale, .. } => scale_channels(scale, tangent, out),
            Self::Add => {
                out.copy_from_slice(&tangent[..out.len()]);
                node.inputs[1..].iter().for_each(|&input| add_scaled(1.0, &tangents[input], out));
            }
            Self::Concatenate(widths) => {
                let mut first = 0;
                for (&input, &width) in node.inputs.iter().zip(widths) {
                    let parts = tangents[input].chunks_exact(width);
                    for (out, part) in out.chunks_exact_mut(node.shape[0]).zip(parts) {
                        out[first..first + width].copy_from_slice(part);
                    }
                    first += width;
                }
            }
            &Self::Transpose(sides) => transpose_each(sides, tangent, out),
            Self::Reshape { from, to } => reshape(from, to, tangent, out),
        }
    }

    /// The transposed Jacobian in input number `slot`, whose value was `value`, times `gradient`.
    pub fn vjp(
        &self,
        workspace: &mut Workspace,
        layers: &[Layer],
        slot: usize,
        value: &[f32],
        gradient: &[f32],
        out: &mut [f32],
    ) {
        match self {
            Self::Input => {}
            Self::Weighted(weighted) => weighted.vjp(workspace, layers, gradient, out),
            Self::Activation(activation) => scale_by_slope(*activation, value, gradient, out),
            Self::Pool(pool) => pool.vjp(&workspace.team, workspace.examples, gradient, out),
            Self::Affine { scale, .. } => scale_channels(scale, gradient, out),
            Self::Add => out.copy_from_slice(&gradient[..out.len()]),
            Self::Concatenate(widths) => {
                let first: usize = widths[..slot].iter().sum();
                let wholes = gradient.chunks_exact(widths.iter().sum());
                for (out, whole) in out.chunks_exact_mut(widths[slot]).zip(wholes) {
                    out.copy_from_slice(&whole[first..first + widths[slot]]);
                }
            }
            &Self::Transpose([rows, columns]) => transpose_each([columns, rows], gradient, out),
            Self::Reshape { from, to } => reshape(to, from, gradient, out),
        }
    }

    /// Adds the second derivative's part of a Hessian product. Only smooth activations have one.
    pub fn add_curvature(&self, value: &[f32], tangent: &[f32], gradient: &[f32], out: &mut [f32]) {
        if let Self::Activation(activation) = self
            && *activation != Activation::Relu
        {
            for (i, out) in out.iter_mut().enumerate() {
                *out += activation.at(value[i])[2] * tangent[i] * gradient[i];
            }
        }
    }
}

fn scale_by_slope(activation: Activation, at: &[f32], values: &[f32], out: &mut [f32]) {
    if activation == Activation::Relu {
        return gate(at, values, out);
    }
    for ((out, &x), value) in out.iter_mut().zip(at).zip(values) {
        *out = activation.at(x)[1] * value;
    }
}

fn scale_channels(scale: &[f32], values: &[f32], out: &mut [f32]) {
    for ((out, value), scale) in out.iter_mut().zip(values).zip(scale.iter().cycle()) {
        *out = scale * value;
    }
}
