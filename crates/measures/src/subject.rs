//! What is measured, and how.

use gengap_core::model::{Layer, LayerStore, Model};
use gengap_core::{Dataset, Error, Result, Targets};

use crate::{Cost, Measure, find, registry};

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

/// What another framework found by running a network whose graph is unknown.
#[derive(Clone, Copy)]
pub struct Supplied<'a> {
    /// Each example of `train` and `test` is the network's top hidden units, then its outputs. This
    /// model is one dense layer that picks out the outputs.
    pub stand_in: &'a Model,
    /// The dense layer that those units feed, if the network ends in one.
    pub head: Option<&'a Layer>,
    pub train: &'a Dataset,
    pub test: Option<&'a Dataset>,
}

/// The settings of [`measure`](crate::measure()).
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// γ; by default the 5th percentile of the training margins.
    pub margin: Option<f64>,
    /// The chance that a bound may fail.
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
    pub trust_init: bool,
    pub sampling: Sampling,
}

/// What was done to the training examples, which decides what a guarantee is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sampling {
    /// Each input was multiplied by a random sign.
    pub symmetrized: bool,
    /// The fraction of the labels that were redrawn.
    pub random_labels: f64,
    /// Only some classes were kept.
    pub some_classes: bool,
    /// The inputs were standardized with statistics of a sample.
    pub standardized: bool,
    /// A text column's categories were read from a sample.
    pub categorical: bool,
    /// Missing values were filled with means of the examples themselves.
    pub imputed: bool,
    /// Some examples are copies or near copies of others.
    pub dependent: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            margin: None,
            delta: 0.05,
            only: Vec::new(),
            all: false,
            dropout: None,
            range: None,
            seed: 0,
            trust_init: true,
            sampling: Sampling::default(),
        }
    }
}

impl Options {
    /// Refuses a bad value or an unknown id. Call it before any long work that ends in measuring.
    pub fn check(&self) -> Result<()> {
        let refuse = |message: String| Err(Error::input(message));
        if let Some(margin) = self.margin.filter(|margin| !(margin.is_finite() && *margin > 0.0)) {
            return refuse(format!("--margin must be a positive number, not {margin}"));
        }
        if !(self.delta > 0.0 && self.delta < 1.0) {
            return refuse(format!("--delta must lie between 0 and 1, not {}", self.delta));
        }
        if let Some(dropout) = self.dropout.filter(|dropout| !(0.0..1.0).contains(dropout)) {
            return refuse(format!("--dropout must be at least 0 and below 1, not {dropout}"));
        }
        if let Some([low, high]) = self.range
            && !(low < high && (high - low).is_finite())
        {
            return refuse(format!("--range must be LOW,HIGH with LOW first, not {low},{high}"));
        }
        self.only.iter().try_for_each(|id| find(id).map(drop))
    }

    /// The measures that these options ask for.
    pub(crate) fn chosen(&self) -> impl Iterator<Item = &'static Measure> {
        registry().filter(|measure| match self.only.as_slice() {
            [] => self.all || measure.cost == Cost::Cheap,
            only => only.iter().any(|id| id == measure.about.id),
        })
    }
}

impl Subject<'_> {
    /// Refuses data or initial weights that do not fit the network.
    pub(crate) fn check(&self) -> Result<()> {
        match *self {
            Self::Weights { layers, init, .. } => init.map_or(Ok(()), |init| alike(layers, init)),
            Self::Model { model, train, test } => {
                model.init.iter().try_for_each(|init| alike(&model.layers, init))?;
                train.into_iter().chain(test).try_for_each(|data| fits(model, data))
            }
        }
    }
}

fn alike(layers: &dyn LayerStore, init: &dyn LayerStore) -> Result<()> {
    if layers.count() != init.count() {
        let (found, wanted) = (init.count(), layers.count());
        return Err(Error::input(format!("there are {found} initial layers for {wanted} layers")));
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
        return Err(Error::input(format!(
            "the network takes inputs of shape {input:?}, but the examples have shape {:?}",
            data.shape()
        )));
    }
    match *data.targets() {
        Targets::Classes { count, .. } if count > outputs.max(2) => Err(Error::input(format!(
            "the data has {count} classes, but the network has {outputs} outputs"
        ))),
        Targets::Values { width, .. } if width != outputs => Err(Error::input(format!(
            "each example has {width} targets, but the network has {outputs} outputs"
        ))),
        _ => Ok(()),
    }
}
