//! The seam between the measures and whatever runs a network.
//!
//! A back end supplies outputs and their derivatives, a batch at a time. Losses, sampling and solvers
//! lie on this side of the seam, so each is written once and a seed means the same for any back end.

mod device;
mod native;

use std::sync::LazyLock;

pub use device::{Device, Step};
pub use native::{Native, NativeEvaluator};

use crate::model::{Layer, Model, Preprocessing};
use crate::{Dataset, Result, Targets};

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
        let init_was_trained = self.preprocessing().init_was_trained;
        *self.preprocessing() == Preprocessing { init_was_trained, ..Preprocessing::default() }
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

/// What one thread runs a network with. Every call but [`Self::forward`] is about the batch and the
/// weights of the last forward pass. Values lie example by example, and dropout is off.
pub trait Evaluator: Send {
    /// The outputs.
    fn forward(&mut self, weights: Weights, batch: Batch) -> Result<&[f32]>;

    /// What the [head](Backend::head) read.
    fn features(&mut self) -> Result<&[f32]>;

    /// The outputs' derivative as the weights move along `direction`.
    fn jvp(&mut self, weights: Weights, direction: &[Layer]) -> Result<&[f32]>;

    /// Adds to `sum` the gradient of ⟨outputs, `d_outputs`⟩ in the weights.
    fn add_vjp(&mut self, weights: Weights, d_outputs: &[f32], sum: &mut [Layer]) -> Result<()>;

    /// After [`Self::jvp`], adds to `sum` a loss's Hessian in the weights times that `direction`.
    /// `d_outputs` is the loss's gradient in the outputs, and `d_jvp` its Hessian in them times the
    /// jvp.
    fn add_hvp(
        &mut self,
        weights: Weights,
        direction: &[Layer],
        d_outputs: &[f32],
        d_jvp: &[f32],
        sum: &mut [Layer],
    ) -> Result<()>;
}
