//! The training back end: gengap's own kernels, or a framework with a device of its own.

use gengap_core::backend::{Device, Step};
use gengap_core::model::{Graph, Layer, Operation, tensors_mut};
use gengap_core::random::stream;
use gengap_core::score::Tally;
use gengap_core::{Result, Targets};
use gengap_kernels::Activations;

use crate::head::Outcome;
use crate::masks::{Masks, drop_units};
use crate::network::{Network, named};
use crate::{DropoutForm, Settings};

pub(crate) enum Learner {
    Native(Box<Network>),
    Device {
        device: Box<dyn Device>,
        input: Activations,
        outlines: Vec<Layer>,
        /// The shape of each stage's output.
        shapes: Vec<Vec<usize>>,
    },
}

impl Learner {
    /// Each layer is freed as it is sent to `device`.
    pub fn on(
        mut device: Box<dyn Device>,
        graph: &Graph,
        mut layers: Vec<Layer>,
        batch: usize,
    ) -> Result<Self> {
        let outlines = layers.iter().map(Layer::outline).collect();
        for (tensor, values) in tensors_mut(&mut layers).enumerate() {
            device.write(tensor, 0, &std::mem::take(values))?;
        }
        let stages = graph.nodes().iter().filter(|node| {
            node.operation.layer().is_some() || matches!(node.operation, Operation::Pool { .. })
        });
        Ok(Self::Device {
            device,
            shapes: stages.map(|node| node.shape.clone()).collect(),
            input: Activations::new(graph.nodes()[0].width(), batch),
            outlines,
        })
    }

    /// Where the next batch's inputs go.
    pub fn input(&mut self) -> &mut Activations {
        match self {
            Self::Native(network) => network.input(),
            Self::Device { input, .. } => input,
        }
    }

    /// One step on the batch in [`Self::input`]. `epoch` and `step` are counted from 0.
    pub fn step(
        &mut self,
        targets: &Targets,
        examples: &[usize],
        settings: &Settings,
        (epoch, step): (usize, u64),
    ) -> Result<Outcome> {
        let masks = Masks { settings, step };
        let (device, input, head, shapes) = match self {
            Self::Native(network) => {
                return Ok(network.step(
                    targets,
                    examples,
                    masks,
                    settings.update(epoch, step + 1),
                ));
            }
            Self::Device { device, input, outlines, shapes } => {
                (device, input, &outlines[outlines.len() - 1], shapes)
            }
        };
        let lower = |(stage, shape): (usize, &Vec<usize>)| {
            let count =
                masks.rate(stage).map_or(0, |_| examples.len() * shape.iter().product::<usize>());
            let mut mask = vec![1.0; count];
            masks.apply(
                stage,
                mask.chunks_mut(if shape.len() > 1 { count.max(1) } else { shape[0] }),
            );
            mask
        };
        let batch = Step {
            inputs: input.rows().collect::<Vec<_>>().concat(),
            targets: targets.select(examples),
            mask: mask(settings, step, examples.len(), head.columns()),
            lower_masks: shapes.iter().enumerate().map(lower).collect(),
            rate: settings.rate(epoch),
            number: step + 1,
        };
        let (objective, outputs) = device.step(&batch)?;
        let mut tally = Tally::default();
        tally.count(&outputs, &batch.targets, 0..examples.len(), None);
        Ok(Outcome { objective, errors: tally.misses() })
    }

    /// Each weight's and bias's name and shape.
    pub fn names(&self) -> impl Iterator<Item = (String, &[usize])> {
        named(match self {
            Self::Native(network) => &network.outlines,
            Self::Device { outlines, .. } => outlines,
        })
    }

    pub fn read(&mut self, tensor: usize, part: usize) -> Result<Vec<f32>> {
        match self {
            Self::Native(network) => Ok(network.tensors()[tensor].read(part)),
            Self::Device { device, .. } => device.read(tensor, part),
        }
    }

    pub fn write(&mut self, tensor: usize, part: usize, values: &[f32]) -> Result<()> {
        match self {
            Self::Native(network) => network.tensors()[tensor].write(part, values),
            Self::Device { device, .. } => device.write(tensor, part, values)?,
        }
        Ok(())
    }

    pub fn into_layers(self) -> Result<Vec<Layer>> {
        let (mut device, mut layers) = match self {
            Self::Native(network) => return Ok(network.into_layers()),
            Self::Device { device, outlines, .. } => (device, outlines),
        };
        for (tensor, values) in tensors_mut(&mut layers).enumerate() {
            *values = device.read(tensor, 0)?;
        }
        Ok(layers)
    }
}

/// The mask that gengap's own head would draw at this step.
fn mask(settings: &Settings, step: u64, examples: usize, units: usize) -> Vec<f32> {
    if settings.dropout == 0.0 || settings.dropout_form != DropoutForm::Sampled {
        return Vec::new();
    }
    let (mut mask, mut draws) = (vec![1.0; examples * units], vec![0; units]);
    let stream = &mut stream(settings.seed, "dropout", step);
    for row in mask.chunks_exact_mut(units) {
        drop_units(settings.dropout, stream, &mut draws, row);
    }
    mask
}
