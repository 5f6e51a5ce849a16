//! Who takes the steps: gengap's own kernels, or a framework with a device of its own.

use gengap_core::model::{Graph, Layer};
use gengap_core::random::stream;
use gengap_core::{Result, Targets, margin};
use gengap_kernels::Activations;

use crate::head::{Outcome, drop_units};
use crate::network::{Network, named, shells, tensors};
use crate::{DropoutForm, Settings};

/// A network and its optimizer in another framework. Tensors are counted as in
/// [`Trainer::state`](crate::Trainer::state): `part` 0 is the values, and 1 and 2 their moments.
pub trait Device {
    /// Takes one step, and gives the batch's mean objective and its outputs from before the step.
    fn step(&mut self, batch: &Batch) -> Result<(f64, Vec<f32>)>;
    fn read(&mut self, tensor: usize, part: usize) -> Result<Vec<f32>>;
    fn write(&mut self, tensor: usize, part: usize, values: &[f32]) -> Result<()>;
}

/// All that chance and the schedule decide about one step.
pub struct Batch {
    pub inputs: Vec<f32>,
    pub targets: Targets,
    /// With sampled dropout, a factor for each example and top hidden unit; else empty.
    pub mask: Vec<f32>,
    pub rate: f64,
    /// Counted from 1.
    pub step: u64,
}

pub(crate) enum Learner {
    Own(Box<Network>),
    Other { device: Box<dyn Device>, input: Activations, shells: Vec<Layer> },
}

impl Learner {
    /// Each layer is freed as it is sent to `device`.
    pub fn on(
        mut device: Box<dyn Device>,
        graph: &Graph,
        mut layers: Vec<Layer>,
        batch: usize,
    ) -> Result<Self> {
        let shells = shells(&layers);
        for (tensor, values) in tensors(&mut layers).enumerate() {
            device.write(tensor, 0, &std::mem::take(values))?;
        }
        Ok(Self::Other { device, input: Activations::new(graph.nodes()[0].width(), batch), shells })
    }

    /// Where the next batch's inputs go.
    pub fn input(&mut self) -> &mut Activations {
        match self {
            Self::Own(network) => network.input(),
            Self::Other { input, .. } => input,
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
        let (device, input, head) = match self {
            Self::Own(network) => {
                return Ok(network.step(targets, examples, step, settings.update(epoch, step + 1)));
            }
            Self::Other { device, input, shells } => (device, input, &shells[shells.len() - 1]),
        };
        let batch = Batch {
            inputs: input.rows().collect::<Vec<_>>().concat(),
            targets: selected(targets, examples),
            mask: mask(settings, step, examples.len(), head.columns()),
            rate: settings.rate(epoch),
            step: step + 1,
        };
        let (objective, outputs) = device.step(&batch)?;
        let Targets::Classes { labels, .. } = batch.targets else {
            return Ok(Outcome { objective, errors: 0 });
        };
        let pairs = outputs.chunks_exact(head.rows()).zip(labels);
        let errors = pairs.filter(|&(outputs, label)| margin(outputs, label as usize) <= 0.0);
        Ok(Outcome { objective, errors: errors.count() })
    }

    /// Each weight's and bias's name and shape.
    pub fn names(&self) -> impl Iterator<Item = (String, &[usize])> {
        named(match self {
            Self::Own(network) => &network.shells,
            Self::Other { shells, .. } => shells,
        })
    }

    pub fn read(&mut self, tensor: usize, part: usize) -> Result<Vec<f32>> {
        match self {
            Self::Own(network) => Ok(network.tensors()[tensor].read(part)),
            Self::Other { device, .. } => device.read(tensor, part),
        }
    }

    pub fn write(&mut self, tensor: usize, part: usize, values: &[f32]) -> Result<()> {
        match self {
            Self::Own(network) => network.tensors()[tensor].write(part, values),
            Self::Other { device, .. } => device.write(tensor, part, values)?,
        }
        Ok(())
    }

    pub fn into_layers(self) -> Result<Vec<Layer>> {
        let (mut device, mut layers) = match self {
            Self::Own(network) => return Ok(network.into_layers()),
            Self::Other { device, shells, .. } => (device, shells),
        };
        for (tensor, values) in tensors(&mut layers).enumerate() {
            *values = device.read(tensor, 0)?;
        }
        Ok(layers)
    }
}

fn selected(targets: &Targets, examples: &[usize]) -> Targets {
    match *targets {
        Targets::Classes { ref labels, count } => {
            Targets::Classes { labels: examples.iter().map(|&at| labels[at]).collect(), count }
        }
        Targets::Values { ref values, width } => {
            let rows = examples.iter().flat_map(|at| &values[at * width..][..width]);
            Targets::Values { values: rows.copied().collect(), width }
        }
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
