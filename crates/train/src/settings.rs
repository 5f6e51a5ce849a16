//! All that decides how a network is trained.

use std::f64::consts::PI;
use std::str::FromStr;

use gengap_core::checks::{require, require_share};
use gengap_core::{Error, Loss, Result};
use gengap_kernels::Update;
use serde::Serialize;

use crate::Augment;

/// How weights follow their gradient, with PyTorch's conventions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Optimizer {
    /// Stochastic gradient descent, with momentum unless that is 0.
    Sgd,
    /// Adam, with β = (0.9, 0.999) and ε = 10⁻⁸. Weight decay is added to the gradient.
    Adam,
}

/// How dropout enters the objective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DropoutForm {
    /// A fresh random mask for each example.
    Sampled,
    /// The expectation over masks: exact for the squared loss, and to second order for cross-entropy.
    Explicit,
}

impl FromStr for Optimizer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_lowercase() {
            "sgd" => Ok(Self::Sgd),
            "adam" => Ok(Self::Adam),
            _ => Err(Error::input("write sgd or adam")),
        }
    }
}

impl FromStr for DropoutForm {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_lowercase() {
            "sampled" => Ok(Self::Sampled),
            "explicit" => Ok(Self::Explicit),
            _ => Err(Error::input("write sampled or explicit")),
        }
    }
}

/// How the learning rate changes from epoch to epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Constant,
    /// PyTorch's `StepLR`.
    Steps {
        factor: f64,
        every: usize,
    },
    /// PyTorch's `CosineAnnealingLR`, over all the epochs.
    Cosine,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub loss: Loss,
    /// The probability of dropping a unit of the top hidden layer.
    pub dropout: f64,
    pub dropout_form: DropoutForm,
    /// The rate after each stage below the top one, where masks are always sampled. `None` stands
    /// for `dropout`, and stages that are left out have none.
    pub lower_dropout: Vec<Option<f64>>,
    pub epochs: usize,
    pub stop_loss: Option<f64>,
    pub optimizer: Optimizer,
    pub lr: f64,
    pub momentum: f64,
    pub weight_decay: f64,
    pub batch_size: usize,
    pub schedule: Schedule,
    pub augment: Augment,
    pub shuffle: bool,
    pub seed: u64,
}

impl Settings {
    /// Refuses a value out of range, naming its option.
    pub fn check(&self) -> Result<()> {
        let positive = |value: f64| (value as f32).is_normal() && value > 0.0;
        require_share("dropout", Some(self.dropout))?;
        require_share("momentum", Some(self.momentum))?;
        require("lr", Some(self.lr), "a positive number", positive)?;
        require("stop-loss", self.stop_loss, "a positive number", positive)?;
        let is_decay = |decay| decay == 0.0 || positive(decay);
        require("weight-decay", Some(self.weight_decay), "0 or a positive number", is_decay)?;
        if let Schedule::Steps { factor, every } = self.schedule {
            require("lr-decay", Some(factor), "above 0 and at most 1", |it| it > 0.0 && it <= 1.0)?;
            require("lr-decay-every", Some(every), "at least 1", |every| every > 0)?;
        }
        require("batch-size", Some(self.batch_size), "at least 1", |size| size > 0)
    }

    /// How many numbers the optimizer remembers for each weight.
    pub fn moments(&self) -> usize {
        self.update(0, 1).moments()
    }

    /// The learning rate in an epoch, counted from 0.
    pub(crate) fn rate(&self, epoch: usize) -> f64 {
        self.lr
            * match self.schedule {
                Schedule::Constant => 1.0,
                Schedule::Steps { factor, every } => factor.powf((epoch / every) as f64),
                Schedule::Cosine => {
                    0.5 * (1.0 + (PI * epoch as f64 / self.epochs.max(1) as f64).cos())
                }
            }
    }

    /// The rule for an epoch, counted from 0, and a step, counted from 1.
    pub(crate) fn update(&self, epoch: usize, step: u64) -> Update {
        let rate = self.rate(epoch);
        let (decay, momentum) = (self.weight_decay as f32, self.momentum as f32);
        match self.optimizer {
            Optimizer::Adam => Update::adam(rate, self.weight_decay, step),
            Optimizer::Sgd if momentum == 0.0 => Update::Sgd { rate: rate as f32, decay },
            Optimizer::Sgd => Update::Momentum { rate: rate as f32, decay, momentum },
        }
    }
}
