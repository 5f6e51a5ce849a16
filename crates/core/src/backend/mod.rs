//! The seam between the measures and whatever runs a network.
//!
//! A back end supplies outputs, losses and their derivatives. Sampling and solvers lie on this side of
//! the seam, so each is written once and a seed means the same for any back end.

mod device;
mod native;

use std::sync::LazyLock;

pub use device::{Device, Step};
pub use native::{Native, NativeEvaluator, scale};

use crate::model::{Layer, Model, Preprocessing};
use crate::record::Evaluation;
use crate::{Dataset, Loss, Result, Targets};

/// A network that can be run: a [`Model`], or a module that another framework runs.
pub trait Network: Sync {
    /// The shape of one example as a source has it.
    fn example_shape(&self) -> &[usize];

    /// How many outputs it gives for one example.
    fn outputs(&self) -> usize;

    /// What runs it on these examples.
    fn on<'a>(&'a self, data: &'a Dataset) -> Box<dyn Backend + 'a>;

    /// Its graph and all that goes with that, if gengap knows them.
    fn model(&self) -> Option<&Model> {
        None
    }

    fn preprocessing(&self) -> &Preprocessing {
        static UNKNOWN: LazyLock<Preprocessing> = LazyLock::new(Preprocessing::default);
        self.model().map_or(&UNKNOWN, |model| &model.preprocessing)
    }

    /// Whether nothing is known of how its training data was prepared.
    fn is_imported(&self) -> bool {
        self.preprocessing().is_imported()
    }
}

/// A network together with one set of examples.
///
/// What it cannot do, such as a second derivative, is an error with [`Fault::Unsupported`], which
/// skips the measure.
///
/// [`Fault::Unsupported`]: crate::Fault::Unsupported
pub trait Backend: Sync {
    /// One for each example.
    fn targets(&self) -> &Targets;

    /// How many outputs it gives for one example.
    fn outputs(&self) -> usize;

    /// Every parameter that the network has, layer by layer. Gradients, directions and other weights
    /// to run with are all shaped like these.
    fn parameters(&self) -> Result<&[Layer]>;

    /// The output layer, if that is dense.
    fn head(&self) -> Option<&Layer>;

    /// The multiply-adds of one example's forward pass. Budgets are counted in these and never in
    /// seconds, so that a result does not depend on the machine.
    fn forward_cost(&self) -> f64;

    /// The relative rounding error of its arithmetic, which no tolerance can go below.
    fn epsilon(&self) -> f64;

    /// The most examples that an evaluator takes at once.
    fn batch_size(&self) -> usize;

    /// How many evaluators are worth running side by side.
    fn threads(&self) -> usize;

    /// Whether vectors are costly to hand over, so that a sum over many examples is best asked for at once.
    fn is_remote(&self) -> bool {
        false
    }

    /// The scores on all its examples, if it has a loss of its own. Where that is of a task without
    /// classes, such as a label for each token, an example's one output is its loss.
    fn own_scores(&self) -> Result<Option<Evaluation>> {
        Ok(None)
    }

    /// Says which measure it is about to be used for, so that a failure can name it.
    fn announce(&self, _measure: &'static str) {}

    fn evaluator(&self) -> Box<dyn Evaluator + '_>;

    /// The same examples through the network's first layer and its activation alone. An image of
    /// activations is then max-pooled in squares of side `pool`.
    fn first_layer(&self, pool: usize) -> Result<Box<dyn Backend + '_>>;
}

/// The weights to run with; `None` for the network's own.
pub type Weights<'a> = Option<&'a [Layer]>;

/// Some of a back end's examples, by their indices.
#[derive(Clone, Copy)]
pub enum Batch<'a> {
    Examples(&'a [usize]),
    /// The mean of each pair's inputs.
    Midpoints(&'a [[usize; 2]]),
}

/// One example, and how many examples it stands for.
#[derive(Clone, Copy, Debug)]
pub struct Weighted {
    pub example: usize,
    pub weight: f64,
}

impl Weighted {
    pub fn once(examples: &[usize]) -> Vec<Self> {
        examples.iter().map(|&example| Self { example, weight: 1.0 }).collect()
    }

    pub fn examples(all: &[Self]) -> Vec<usize> {
        all.iter().map(|member| member.example).collect()
    }
}

/// The loss to differentiate; `None` for the back end's [own](Backend::own_scores).
pub type Objective = Option<Loss>;

/// A matrix of second derivatives of a loss in the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curvature {
    Hessian,
    /// JᵀAJ, for the outputs' Jacobian J and the loss's Hessian A in the outputs.
    GaussNewton,
}

/// What one thread runs a network with. Values lie example by example, and dropout is off. The calls
/// about losses take any number of examples, and the others at most a batch.
pub trait Evaluator: Send {
    /// The outputs.
    fn forward(&mut self, weights: Weights, batch: Batch) -> Result<&[f32]>;

    /// What the [head](Backend::head) read in the last forward pass.
    fn features(&mut self) -> Result<&[f32]>;

    /// After a forward pass, adds to `sum` the gradient of ⟨outputs, `d_outputs`⟩ in the weights.
    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()>;

    /// Adds to `sum` the gradient of the examples' weighted loss, and gives that loss.
    fn add_gradient(
        &mut self,
        weights: Weights,
        of: (Objective, &[Weighted]),
        sum: &mut [Layer],
    ) -> Result<f64>;

    /// Adds to `sum` the curvature of the examples' weighted loss times `direction`.
    fn add_product(
        &mut self,
        matrix: Curvature,
        of: (Objective, &[Weighted]),
        direction: &[Layer],
        sum: &mut [Layer],
    ) -> Result<()>;

    /// Each example's derivative of its loss along `direction`, and its Gauss–Newton curvature there.
    fn along(&mut self, of: (Objective, &[usize]), direction: &[Layer]) -> Result<Vec<[f64; 2]>>;
}
