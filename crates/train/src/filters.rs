//! A convolution in training, with its weights kept in the order that its products want.

use gengap_core::Convolution;
use gengap_core::model::Layer;
use gengap_kernels::pointwise::add_rows;
use gengap_kernels::{Start, Team, Update, transpose};

use crate::parameter::{Parameter, Stored};

pub struct Filters {
    convolution: Convolution,
    pub weight: Transposed,
    pub bias: Option<Parameter>,
    /// The gradient summed over positions.
    plane: Vec<f32>,
}

/// A filters × fan-in matrix, held as fan-in × filters.
pub struct Transposed {
    parameter: Parameter,
    filters: usize,
}

impl Filters {
    pub fn new(convolution: Convolution, layer: Layer, moments: usize) -> Self {
        let parameter = Parameter::new(transposed(&layer.weight, layer.rows()), moments);
        let weight = Transposed { parameter, filters: layer.rows() };
        let bias = layer.bias.map(|bias| Parameter::new(bias, moments));
        Self { convolution, weight, bias, plane: Vec::new() }
    }

    pub fn forward(&self, team: &Team, examples: usize, input: &[f32], out: &mut [f32]) {
        let start = Start::bias(self.bias.as_ref().map(|bias| &*bias.values));
        self.convolution.multiply(team, examples, &self.weight.parameter.values, input, start, out);
    }

    pub fn vjp(&self, team: &Team, examples: usize, gradient: &[f32], out: &mut [f32]) {
        self.convolution.vjp(team, examples, &self.weight.parameter.values, gradient, out);
    }

    /// Updates the weights and the bias. `gradient` has its exact length.
    pub fn step(
        &mut self,
        team: &Team,
        examples: usize,
        input: &[f32],
        gradient: &[f32],
        update: Update,
    ) {
        let Transposed { parameter, filters } = &mut self.weight;
        self.convolution.add_gradient(team, examples, input, gradient, &mut parameter.gradient);
        parameter.step(update);
        if let Some(bias) = &mut self.bias {
            self.plane.clear();
            self.plane.resize(examples * *filters, 0.0);
            add_rows(gradient, &mut self.plane);
            add_rows(&self.plane, &mut bias.gradient);
            bias.step(update);
        }
    }
}

impl Stored for Transposed {
    fn read(&self, part: usize) -> Vec<f32> {
        let held = self.parameter.read(part);
        transposed(&held, held.len() / self.filters)
    }

    fn write(&mut self, part: usize, values: &[f32]) {
        self.parameter.write(part, &transposed(values, self.filters));
    }
}

fn transposed(matrix: &[f32], rows: usize) -> Vec<f32> {
    let (mut out, columns) = (vec![0.0; matrix.len()], matrix.len() / rows);
    transpose([rows, columns], (matrix, columns), (&mut out, rows));
    out
}
