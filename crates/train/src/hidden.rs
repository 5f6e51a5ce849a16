//! A hidden dense layer on the fused kernels.

use gengap_core::model::Layer;
use gengap_kernels::pointwise::add_rows;
use gengap_kernels::{Activations, PanelLayer, Team, Update};

use crate::parameter::{Parameter, Stored};

pub struct Hidden {
    pub weight: PanelLayer,
    pub bias: Option<Parameter>,
}

impl Hidden {
    pub fn new(layer: Layer, moments: usize) -> Self {
        let mut weight = PanelLayer::new(layer.columns(), layer.rows(), moments);
        weight.write(0, &layer.weight);
        Self { weight, bias: layer.bias.map(|bias| Parameter::new(bias, moments)) }
    }

    pub fn forward(&self, team: &Team, input: &mut Activations, output: &mut Activations) {
        self.weight.forward(team, input, self.bias.as_ref().map(|bias| &*bias.values), output);
    }

    /// The backward pass and the update together; see [`PanelLayer::backward`].
    pub fn step(
        &mut self,
        team: &Team,
        input: &mut Activations,
        d_output: &Activations,
        update: Update,
        needs_input_grad: bool,
    ) {
        self.weight.backward(team, input, d_output, update, needs_input_grad);
        if let Some(bias) = &mut self.bias {
            d_output.rows().for_each(|row| add_rows(row, &mut bias.gradient));
            bias.step(update);
        }
    }
}

impl Stored for PanelLayer {
    fn read(&self, part: usize) -> Vec<f32> {
        self.read(part)
    }

    fn write(&mut self, part: usize, values: &[f32]) {
        self.write(part, values);
    }
}
