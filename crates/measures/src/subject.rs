//! What is measured, and how.

use gengap_core::backend::Network;
use gengap_core::model::{LayerStore, Model};
use gengap_core::{Dataset, Error, Loss, Result, Sampling, Targets, bail};
use smart_default::SmartDefault;

/// What is measured.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A network that can be run. Its data is already preprocessed.
    Model { model: &'a Model, train: Option<&'a Dataset>, test: Option<&'a Dataset> },
    /// Weights alone. `init` has the same layers in the same order.
    Weights {
        layers: &'a dyn LayerStore,
        init: Option<&'a dyn LayerStore>,
        /// Why the graph is unknown: the reason given for each measure that needs it.
        no_graph: &'a str,
        supplied: Option<Supplied<'a>>,
    },
}

/// Another framework's way to run a network whose graph is unknown.
#[derive(Clone, Copy)]
pub struct Supplied<'a> {
    pub network: &'a dyn Network,
    pub train: &'a Dataset,
    pub test: Option<&'a Dataset>,
    /// The loss that it was trained with, where that is known.
    pub loss: Option<Loss>,
}

/// The settings of [`measure`](crate::measure()).
#[derive(Clone, Debug, PartialEq, SmartDefault)]
pub struct Options {
    /// γ; by default the 5th percentile of the training margins.
    pub margin: Option<f64>,
    /// The chance that a bound may fail.
    #[default(0.05)]
    pub delta: f64,
    /// Compute these ids alone, costly or not. Empty for no such limit.
    pub only: Vec<String>,
    /// Compute the costly measures too.
    pub all: bool,
    /// The probability of dropping a unit that the network was trained with, where it is known.
    pub dropout: Option<f64>,
    /// The ends of the targets' scale in regression, known before the data was seen.
    pub range: Option<[f64; 2]>,
    /// For the measures that draw random numbers.
    pub seed: u64,
    /// Whether the initial weights are known to have been fixed before the examples were seen.
    #[default(true)]
    pub trust_init: bool,
    pub sampling: Sampling,
    /// The relative error at which a sampled or iterative measure stops.
    pub tolerance: Option<f64>,
    /// The minutes within which measuring ends. A costly measure that would not is skipped.
    pub budget: Option<f64>,
    /// How many of the Hessian's top eigenvalues to find.
    pub eigenvalues: Option<usize>,
    /// Whether the back end has a loss of its own.
    pub has_own_loss: bool,
    /// Whether the back end's parameters are only some of the network's.
    pub has_some_parameters: bool,
}

impl<'a> Subject<'a> {
    fn supplied(self) -> Option<Supplied<'a>> {
        if let Self::Weights { supplied, .. } = self { supplied } else { None }
    }

    pub(crate) fn network(self) -> Option<&'a dyn Network> {
        if let Self::Model { model, .. } = self {
            Some(model)
        } else {
            Some(self.supplied()?.network)
        }
    }

    /// The training and the test examples.
    pub fn examples(self) -> [Option<&'a Dataset>; 2] {
        match self {
            Self::Model { train, test, .. } => [train, test],
            _ => self.supplied().map_or([None; 2], |given| [Some(given.train), given.test]),
        }
    }

    /// The weights, and the initial ones if they are known.
    pub fn weights(self) -> (&'a dyn LayerStore, Option<&'a dyn LayerStore>) {
        match self {
            Self::Model { model, .. } => (&model.layers, model.init.as_ref().map(|init| init as _)),
            Self::Weights { layers, init, .. } => (layers, init),
        }
    }

    /// Refuses data or initial weights that do not fit the network.
    pub(crate) fn check(&self) -> Result<()> {
        let (layers, init) = self.weights();
        init.map_or(Ok(()), |init| alike(layers, init))?;
        let Self::Model { model, train, test } = *self else { return Ok(()) };
        train.into_iter().chain(test).try_for_each(|data| fits(model, data))
    }
}

fn alike(layers: &dyn LayerStore, init: &dyn LayerStore) -> Result<()> {
    if layers.count() != init.count() {
        let (found, wanted) = (init.count(), layers.count());
        bail!("there are {found} initial layers for {wanted} layers");
    }
    match (0..layers.count()).find(|&index| layers.shape(index) != init.shape(index)) {
        None => Ok(()),
        Some(index) => Err(Error::input(format!(
            "the initial weights have shape {:?}, not {:?}",
            init.shape(index),
            layers.shape(index)
        ))
        .at(format!("layer {:?}", layers.name(index)))),
    }
}

fn fits(model: &Model, data: &Dataset) -> Result<()> {
    let (input, outputs) = (model.graph.input_shape(), model.graph.outputs());
    if data.width() != input.iter().product::<usize>() {
        bail!(
            "the network takes inputs of shape {input:?}, but the examples have shape {:?}",
            data.shape()
        );
    }
    match *data.targets() {
        Targets::Classes { count, .. } if count > outputs.max(2) => {
            bail!("the data has {count} classes, but the network has {outputs} outputs")
        }
        Targets::Values { width, .. } if width != outputs => {
            bail!("each example has {width} targets, but the network has {outputs} outputs")
        }
        _ => Ok(()),
    }
}
