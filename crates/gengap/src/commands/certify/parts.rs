//! What a certificate is about: a network whose upper layers have a prior and a posterior.
//!
//! The layers below are the same point mass in both. They add nothing to the divergence and are
//! run once, and only their outputs meet the random layers.

use std::borrow::Cow;

use gengap_core::backend::Native;
use gengap_core::confidence::GridPoint;
use gengap_core::model::{Architecture, Graph, Layer, Model, Posterior, Prior};
use gengap_core::random::stream;
use gengap_core::score::{Tally, outputs};
use gengap_core::{Dataset, Inputs, Loss};
use gengap_measures::certificate::{Evidence, Pair};
use sha2::{Digest, Sha256};

use super::Terms;
use crate::{Observer, Result};

/// With a data-free prior, the best of this many networks from the posterior is kept. A learned
/// prior's draws differ too little to be worth the ln 8.
const DRAWS: u64 = 8;
/// At scale 0, a learned prior's deviation is this share of the size of its weights.
const LEARNED_NOISE: f64 = 0.125;

/// The prior's mean network, split where its random layers start.
pub struct Stack {
    pub model: Model,
    pub terms: Terms,
    /// The first random layer, and the graph from its input on.
    pub first: usize,
    pub upper: Graph,
}

/// What was chosen with the bound's examples in sight.
pub struct Selection {
    /// Which of the priors that [`Stack::prior`] declares.
    pub scale: i32,
    pub posterior: Posterior,
    /// Which of the networks that [`Stack::draw`] gives.
    pub draw: u64,
    /// What the draws that count follow from: [`seed_of`] the posterior, or in format 1 the run's seed.
    pub seed: u64,
}

/// The mean of a data-free prior: random hidden layers that keep their input's size, and zeros.
pub fn data_free_mean(layers: &[Layer], seed: u64) -> Vec<Layer> {
    let mut layers: Vec<Layer> = layers.iter().map(Layer::zeroed).collect();
    let hidden = layers.len() - 1;
    Architecture::initialize(&mut layers[..hidden], seed);
    let gain = 6_f32.sqrt();
    for layer in &mut layers {
        layer.weight.iter_mut().for_each(|weight| *weight *= gain);
        layer.bias.iter_mut().for_each(|bias| bias.fill(0.0));
    }
    layers
}

/// A hash of the frozen posterior. Draws that follow from it cannot be known while the posterior is
/// chosen, so an author who wants lucky ones is left with trying again.
pub fn seed_of(posterior: &Posterior) -> u64 {
    let values = posterior.mean.iter().chain(&posterior.deviation).flat_map(Layer::values);
    let values = values.chain(posterior.axes.iter().flatten());
    let hash = Sha256::digest(values.flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>());
    hash[..8].iter().fold(0, |seed, &byte| seed << 8 | u64::from(byte))
}

pub fn root_mean_square(values: &[f32]) -> f64 {
    (values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

impl Stack {
    pub fn new(model: Model, terms: Terms) -> Result<Self> {
        let first = terms.first_random(model.layers.len());
        let upper = model.graph.starting_at(first, &model.layers)?;
        Ok(Self { model, terms, first, upper })
    }

    pub fn loss(&self) -> Loss {
        self.model.loss.unwrap_or(Loss::CrossEntropy)
    }

    /// `data` as the random layers get it.
    pub fn lift<'a>(&self, data: &'a Dataset, observer: &dyn Observer) -> Result<Cow<'a, Dataset>> {
        let Model { graph, layers, .. } = &self.model;
        let node = graph.input_of(self.first);
        if node == 0 {
            return Ok(Cow::Borrowed(data));
        }
        let values =
            Inputs::Floats(outputs(&Native::new(&graph.up_to(node), layers, data), observer)?);
        let shape = self.upper.input_shape().to_vec();
        Dataset::new(shape, values, data.targets().clone()).map(Cow::Owned)
    }

    /// The prior for each whole number `scale`, all fixed before the bound's examples are seen.
    ///
    /// A learned prior's noise is 2^scale times a share of its weights' size. A data-free one
    /// suits inputs of size 2^scale, on which only its biases depend.
    pub fn prior(&self, scale: i32) -> Prior {
        let (mean, factor) = (self.model.layers[self.first..].to_vec(), 2_f64.powi(scale));
        let deviations = mean.iter().map(|layer| {
            let usual = 1.0 / (layer.columns() as f64).sqrt();
            let pair = if self.terms.is_learned() {
                [factor * LEARNED_NOISE * root_mean_square(&layer.weight).max(1e-6 * usual); 2]
            } else {
                [usual, usual * factor]
            };
            pair.map(|deviation| deviation as f32)
        });
        Prior { deviations: deviations.collect(), mean }
    }

    /// What choosing `scale` adds to ln(1/δ). Over all whole numbers, exp(−penalty) sums to 1.
    pub fn penalty(scale: i32) -> f64 {
        GridPoint(scale).penalty()
    }

    /// How many networks [`Selection::draw`] is chosen from.
    pub fn draws(&self) -> u64 {
        if self.terms.is_learned() { 1 } else { DRAWS }
    }

    /// The random layers of one network from the posterior, and ln(posterior/prior) at it.
    pub fn draw(pair: &Pair, seed: u64, draw: u64) -> (Vec<Layer>, f64) {
        pair.draw(&mut stream(seed, "certified network", draw))
    }

    /// The evidence for a drawn network that has `tally` on the bound's examples.
    pub fn drawn_evidence(&self, tally: Tally, log_ratio: f64, scale: i32, delta: f64) -> Evidence {
        let penalty = Self::penalty(scale) + (self.draws() as f64).ln();
        let (examples, errors) = (tally.predictions, tally.errors);
        Evidence::Drawn { examples, errors, log_ratio, penalty, delta }
    }

    /// The tally, on lifted examples, of the network whose random layers are `upper`.
    pub fn tally(&self, upper: &[Layer], data: &Dataset, observer: &dyn Observer) -> Result<Tally> {
        Tally::of(&Native::new(&self.upper, upper, data), self.loss(), observer)
    }

    /// Every layer of that network.
    pub fn whole(&self, upper: &[Layer]) -> Vec<Layer> {
        [&self.model.layers[..self.first], upper].concat()
    }
}
