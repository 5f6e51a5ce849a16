//! A network arranged for training: a trunk of convolutions, fused dense layers, and the head.

use gengap_core::Targets;
use gengap_core::model::{Graph, Layer, tensors_mut};
use gengap_kernels::{Activations, Team, Update};

use crate::Settings;
use crate::head::{Head, Outcome};
use crate::hidden::Hidden;
use crate::masks::{Masks, survivor_scale};
use crate::parameter::Stored;
use crate::trunk::Trunk;

pub struct Network {
    team: Team,
    trunk: Option<Trunk>,
    hidden: Vec<Hidden>,
    head: Head,
    /// What each of `hidden` reads, and then what the head reads. The backward pass replaces each
    /// by the gradient in it, before its ReLU.
    values: Vec<Activations>,
    pub outlines: Vec<Layer>,
}

impl Network {
    /// `graph` is one that an `Architecture` built. Each layer is freed as it is taken in.
    pub fn new(graph: &Graph, mut layers: Vec<Layer>, settings: &Settings, batch: usize) -> Self {
        let outlines = layers.iter().map(Layer::outline).collect();
        let convolutions = layers.iter().take_while(|layer| layer.shape.len() > 2).count();
        let mut upper = layers.split_off(convolutions);
        let values = upper.iter().map(|layer| Activations::new(layer.columns(), batch)).collect();
        let head = Head::new(upper.remove(upper.len() - 1), settings, batch);
        let hidden =
            upper.into_iter().map(|layer| Hidden::new(layer, settings.moments())).collect();
        let team = Team::new(rayon::current_num_threads());
        let trunk = Trunk::new(graph, layers, settings.moments(), batch);
        Self { team, trunk, hidden, head, values, outlines }
    }

    /// Where the next batch's inputs go.
    pub fn input(&mut self) -> &mut Activations {
        self.trunk.as_mut().map_or(&mut self.values[0], |trunk| &mut trunk.input)
    }

    /// One step on the batch in [`Self::input`], which holds these `examples`.
    pub fn step(
        &mut self,
        targets: &Targets,
        examples: &[usize],
        masks: Masks,
        update: Update,
    ) -> Outcome {
        let Self { team, trunk, hidden, head, values, .. } = self;
        let first = trunk.as_ref().map_or(0, Trunk::stages);
        if let Some(trunk) = trunk {
            trunk.forward(team, masks, &mut values[0]);
        }
        let trunk = trunk.as_mut().filter(|trunk| trunk.has_weights());
        let (trains_trunk, top) = (trunk.is_some(), hidden.len());
        for (index, layer) in hidden.iter().enumerate() {
            let (below, above) = values.split_at_mut(index + 1);
            layer.forward(team, &mut below[index], &mut above[0]);
            masks.apply(first + index, above[0].rows_mut());
        }
        let outcome = head.forward(team, &mut values[top], targets, examples, masks.step);
        if top > 0 || trains_trunk {
            head.backward(team, &mut values[top]);
        }
        head.step(update);
        for (index, layer) in hidden.iter_mut().enumerate().rev() {
            let (below, above) = values.split_at_mut(index + 1);
            // A dropped unit is zero, so the layer above has passed no gradient to it.
            if let Some(scale) = masks.rate(first + index).map(survivor_scale) {
                above[0].rows_mut().for_each(|row| row.iter_mut().for_each(|it| *it *= scale));
            }
            layer.step(team, &mut below[index], &above[0], update, index > 0 || trains_trunk);
        }
        if let Some(trunk) = trunk {
            trunk.step(team, masks, &values[0], update);
        }
        outcome
    }

    pub fn tensors(&mut self) -> Vec<&mut dyn Stored> {
        let mut tensors: Vec<&mut dyn Stored> = Vec::new();
        let convolutions = self.trunk.iter_mut().flat_map(Trunk::tensors);
        let hidden = self
            .hidden
            .iter_mut()
            .map(|layer| (&mut layer.weight as &mut dyn Stored, &mut layer.bias));
        let head = (&mut self.head.weight as &mut dyn Stored, &mut self.head.bias);
        for (weight, bias) in convolutions.chain(hidden).chain([head]) {
            tensors.push(weight);
            tensors.extend(bias.as_mut().map(|bias| bias as &mut dyn Stored));
        }
        tensors
    }

    pub fn into_layers(mut self) -> Vec<Layer> {
        self.hidden.iter_mut().for_each(|layer| layer.weight.forget_moments());
        let mut layers = std::mem::take(&mut self.outlines);
        for (values, tensor) in tensors_mut(&mut layers).zip(self.tensors()) {
            *values = tensor.read(0);
        }
        layers
    }
}

/// Each weight's and bias's name and shape, in the order of [`Network::tensors`].
pub fn named(layers: &[Layer]) -> impl Iterator<Item = (String, &[usize])> {
    layers.iter().flat_map(|layer| {
        let bias = layer.bias.as_ref().map(|_| (format!("{}.bias", layer.name), &layer.shape[..1]));
        [(format!("{}.weight", layer.name), &layer.shape[..])].into_iter().chain(bias)
    })
}
