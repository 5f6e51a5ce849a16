//! The three products of a layer with weights.

use gengap_kernels::pointwise::{add_rows, add_scaled};
use gengap_kernels::{Buffer, Operand, Start, Target, Team, product, transpose};

use super::convolution::Convolution;
use super::grown;
use crate::model::Layer;

/// What every product of one engine shares.
pub struct Workspace {
    pub team: Team,
    /// The size of the current batch.
    pub examples: usize,
    /// A convolution's weights, or their gradient, with the filters innermost.
    pub filters: Buffer,
}

impl Workspace {
    pub fn new(team: Team) -> Self {
        Self { team, examples: 0, filters: Buffer::default() }
    }

    fn load_filters(&mut self, layer: &Layer) {
        let (filters, fan_in) = (layer.rows(), layer.columns());
        let loaded = grown(&mut self.filters, layer.weight.len());
        transpose([filters, fan_in], (&layer.weight, fan_in), (loaded, filters));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bias {
    With,
    Without,
}

/// A dense layer or a convolution.
pub struct Weighted {
    pub layer: usize,
    pub convolution: Option<Convolution>,
}

impl Weighted {
    /// Sets `out` to W·`input` + b, or with `adds`, adds W·`input` to it.
    pub fn multiply(
        &self,
        workspace: &mut Workspace,
        layers: &[Layer],
        input: &[f32],
        adds: bool,
        out: &mut [f32],
    ) {
        let layer = &layers[self.layer];
        let start = if adds { Start::Target } else { Start::bias(layer.bias.as_deref()) };
        if let Some(convolution) = &self.convolution {
            workspace.load_filters(layer);
            let Workspace { team, examples, filters } = workspace;
            return convolution.multiply(team, *examples, filters, input, start, out);
        }
        let (n, rows, columns) = (workspace.examples, layer.rows(), layer.columns());
        let weights = Operand::matrix(&layer.weight, rows, columns).transposed();
        let input = Operand::matrix(input, n, columns);
        product(&workspace.team, input, weights, start, Target::matrix(out, n, rows));
    }

    /// `out = Wᵀ·gradient`.
    pub fn vjp(
        &self,
        workspace: &mut Workspace,
        layers: &[Layer],
        gradient: &[f32],
        out: &mut [f32],
    ) {
        let layer = &layers[self.layer];
        if let Some(convolution) = &self.convolution {
            workspace.load_filters(layer);
            let Workspace { team, examples, filters } = workspace;
            return convolution.vjp(team, *examples, filters, gradient, out);
        }
        let (n, rows, columns) = (workspace.examples, layer.rows(), layer.columns());
        let (gradient, weights) =
            (Operand::matrix(gradient, n, rows), Operand::matrix(&layer.weight, rows, columns));
        product(&workspace.team, gradient, weights, Start::Zero, Target::matrix(out, n, columns));
    }

    /// Adds `gradient · inputᵀ`, summed over the batch, to this layer of `sums`.
    pub fn add_gradient(
        &self,
        workspace: &mut Workspace,
        input: &[f32],
        gradient: &[f32],
        sums: &mut [Layer],
        bias: Bias,
    ) {
        let sums = &mut sums[self.layer];
        let (n, rows, columns) = (workspace.examples, sums.rows(), sums.columns());
        if let (Some(sums), Bias::With) = (&mut sums.bias, bias) {
            let positions = self.convolution.as_ref().map_or(1, Convolution::positions);
            // Plane by plane, which keeps each sum short enough for f32.
            let part = grown(&mut workspace.filters, rows);
            for plane in gradient.chunks_exact(n * rows).take(positions) {
                part.fill(0.0);
                add_rows(plane, part);
                add_rows(part, sums);
            }
        }
        if let Some(convolution) = &self.convolution {
            let len = rows * columns;
            let (transposed, upright) = grown(&mut workspace.filters, 2 * len).split_at_mut(len);
            transposed.fill(0.0);
            convolution.add_gradient(&workspace.team, n, input, gradient, transposed);
            transpose([columns, rows], (transposed, rows), (upright, columns));
            return add_scaled(1.0, upright, &mut sums.weight);
        }
        let (gradient, input) =
            (Operand::matrix(gradient, n, rows).transposed(), Operand::matrix(input, n, columns));
        let target = Target::matrix(&mut sums.weight, rows, columns);
        product(&workspace.team, gradient, input, Start::Target, target);
    }
}
