//! The options of training, and the settings that they resolve to.

use std::path::PathBuf;

use gengap_core::bail;
use gengap_core::model::{Architecture, Stage};
use gengap_core::options::{parsed, to_spec};
use gengap_data::{DataOptions, Source};
use gengap_train::{Augment, DropoutForm, Optimizer, Schedule, Settings};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use smart_default::SmartDefault;

use crate::{Dropout, Loss, MeasureOptions, Result, host};

/// What to train, on what, and how.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(next_help_heading = "Training", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct TrainOptions {
    /// linear, mlp:1024,1024, cnn:256, alexnet:512, or a stack such as conv:32,pool,dense:256,drop:0.5
    #[arg(long)]
    #[serde(deserialize_with = "parsed")]
    pub arch: Architecture,
    /// What training minimizes [default: cross-entropy; squared for regression]
    #[arg(long)]
    pub loss: Option<Loss>,
    /// The probability of dropping a unit of the top hidden layer, or auto to choose it on a
    /// validation slice
    #[arg(long, value_name = "P", default_value = "0")]
    #[serde(deserialize_with = "parsed")]
    #[default(Dropout::Rate(0.0))]
    pub dropout: Dropout,
    /// The hidden dense layers that --dropout applies to
    #[arg(long, value_enum, value_name = "LAYERS", default_value_t)]
    pub dropout_layers: DropoutLayers,
    /// Masks, or on the top hidden layer their expectation: exact for the squared loss, and an
    /// approximation for cross-entropy
    #[arg(long, value_name = "FORM", default_value = "sampled")]
    #[serde(deserialize_with = "parsed")]
    #[default(DropoutForm::Sampled)]
    pub dropout_form: DropoutForm,
    /// Stop after this many epochs [default: 30; 1000 with --stop-loss]
    #[arg(long, value_name = "N")]
    pub epochs: Option<usize>,
    /// Stop when an epoch's mean loss is below this
    #[arg(long, value_name = "L")]
    pub stop_loss: Option<f64>,
    /// The rule for a step, as PyTorch has it
    #[arg(long, default_value = "sgd")]
    #[serde(deserialize_with = "parsed")]
    #[default(Optimizer::Sgd)]
    pub optimizer: Optimizer,
    /// The learning rate
    #[arg(long, default_value_t = Self::default().lr)]
    #[default(0.01)]
    pub lr: f64,
    /// The momentum of sgd
    #[arg(long, default_value_t = Self::default().momentum)]
    #[default(0.9)]
    pub momentum: f64,
    /// This times each weight and bias is added to its gradient
    #[arg(long, value_name = "W", default_value_t = 0.0)]
    pub weight_decay: f64,
    /// Examples in a step; a short last batch is kept
    #[arg(long, value_name = "N", default_value_t = Self::default().batch_size)]
    #[default(64)]
    pub batch_size: usize,
    /// Multiply the rate by this at intervals [default: 0.1 with --lr-decay-every]
    #[arg(long, value_name = "FACTOR")]
    pub lr_decay: Option<f64>,
    /// The epochs between two decays [default: 30 with --lr-decay]
    #[arg(long, value_name = "N")]
    pub lr_decay_every: Option<usize>,
    /// Lower the rate along half a cosine, epoch by epoch
    #[arg(long)]
    pub cosine: bool,
    /// Random shifts and mirror images, such as shift:2,flip
    #[arg(long, value_name = "HOW", default_value_t)]
    #[serde(deserialize_with = "parsed")]
    pub augment: Augment,
    /// Start from the weights in this file
    #[arg(long, value_name = "FILE")]
    pub init: Option<PathBuf>,
    /// Keep the examples in the file's order
    #[arg(long)]
    pub no_shuffle: bool,
    /// Leave out the biases
    #[arg(long)]
    pub no_bias: bool,
    /// Also train on random labels, and give each measure's value there and at the initial weights
    #[arg(long)]
    pub control: bool,
    /// Decides the split, the initial weights, the order and the masks
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The training back end. Either starts from the same weights and sees the same batches
    #[arg(long, value_enum, default_value_t)]
    pub(crate) engine: Engine,
    /// Where PyTorch trains: cuda, cuda:1, mps or cpu [default: the first of them that it finds]
    #[arg(long)]
    pub(crate) device: Option<String>,
    /// The examples.
    #[command(flatten)]
    #[serde(rename = "+data")]
    pub data: DataOptions,
    /// What to measure once the network is trained.
    #[command(flatten)]
    #[serde(rename = "+measures")]
    pub measures: MeasureOptions,
}

/// The hidden dense layers that the dropout rate applies to.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DropoutLayers {
    /// The one before the output layer
    #[default]
    Top,
    /// Each that has no drop:P of its own
    All,
}

pub(super) const TORCH: (&str, &str) = ("--engine torch", "torch");

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Engine {
    /// gengap's own kernels, on the CPU
    #[default]
    Native,
    /// PyTorch, on --device; it comes with the Python package
    Torch,
}

impl TrainOptions {
    /// The device itself is looked for only as training starts, which may be on another machine.
    pub(super) fn check_engine(&self) -> Result<()> {
        match (self.engine, self.device.as_deref()) {
            (Engine::Torch, _) => host::needed_for(TORCH).map(drop),
            (Engine::Native, None | Some("cpu")) => Ok(()),
            (Engine::Native, Some(device)) => bail!("--device {device} needs --engine torch"),
        }
    }

    /// The default options for training the architecture `arch` on `data`, which is a set's name,
    /// a path or [`Examples`](crate::data::Examples).
    pub fn new(data: impl Into<Source>, arch: &str) -> Result<Self> {
        Ok(Self { data: DataOptions::of(data), arch: arch.parse()?, ..Self::default() })
    }

    /// The checked settings, with a dropout of 0 where it is yet to be chosen. `usual` is the loss
    /// to use if none was given.
    pub(super) fn settings(&self, usual: Loss) -> Result<Settings> {
        let schedule = match (self.lr_decay, self.lr_decay_every, self.cosine) {
            (None, None, false) => Schedule::Constant,
            (None, None, true) => Schedule::Cosine,
            (_, _, true) => bail!("give --cosine or --lr-decay, not both"),
            (factor, every, false) => {
                Schedule::Steps { factor: factor.unwrap_or(0.1), every: every.unwrap_or(30) }
            }
        };
        let mut rates = self.arch.drop_rates();
        let dropout = match (rates.pop().flatten(), self.dropout) {
            (None, Dropout::Rate(rate)) => rate,
            (None, _) => 0.0,
            (Some(own), given) if [0.0, own].map(Dropout::Rate).contains(&given) => own,
            _ => bail!("--arch ends in a drop:P, and --dropout is for that layer too; give one"),
        };
        let lower = |(rate, stage): (Option<f64>, &Stage)| {
            let follows =
                self.dropout_layers == DropoutLayers::All && matches!(stage, Stage::Dense(_));
            rate.or((!follows).then_some(0.0))
        };
        let settings = Settings {
            loss: self.loss.unwrap_or(usual),
            dropout,
            lower_dropout: rates.into_iter().zip(self.arch.stages()).map(lower).collect(),
            dropout_form: self.dropout_form,
            epochs: self.epochs.unwrap_or(if self.stop_loss.is_some() { 1000 } else { 30 }),
            stop_loss: self.stop_loss,
            optimizer: self.optimizer,
            lr: self.lr,
            momentum: self.momentum,
            weight_decay: self.weight_decay,
            batch_size: self.batch_size,
            schedule,
            augment: self.augment,
            shuffle: !self.no_shuffle,
            seed: self.seed,
        };
        settings.check().map(|()| settings)
    }

    /// Whether a momentum was given that the optimizer has no use for.
    pub(super) fn ignores_momentum(&self) -> bool {
        self.optimizer != Optimizer::Sgd && self.momentum != Self::default().momentum
    }

    /// The training settings for a record, with defaults filled in and no path.
    pub(super) fn spec(&self, settings: &Settings) -> Map<String, Value> {
        let (factor, every) = match settings.schedule {
            Schedule::Steps { factor, every } => (Some(factor), Some(every)),
            _ => (None, None),
        };
        let flag = |set: bool| set.then_some(true);
        to_spec(json!({
            "arch": self.arch,
            "loss": settings.loss,
            "dropout": if self.dropout == Dropout::Auto { json!("auto") } else { json!(settings.dropout) },
            "dropout_form": settings.dropout_form,
            "dropout_layers": (self.dropout_layers == DropoutLayers::All).then_some("all"),
            "epochs": settings.epochs,
            "stop_loss": settings.stop_loss,
            "optimizer": settings.optimizer,
            "lr": settings.lr,
            "momentum": (self.optimizer == Optimizer::Sgd).then_some(settings.momentum),
            "weight_decay": settings.weight_decay,
            "batch_size": settings.batch_size,
            "lr_decay": factor,
            "lr_decay_every": every,
            "cosine": flag(self.cosine),
            "augment": (self.augment != Augment::default()).then(|| self.augment.to_string()),
            "no_shuffle": flag(self.no_shuffle),
            "no_bias": flag(self.no_bias),
            "seed": settings.seed,
            "engine": (self.engine == Engine::Torch).then_some("torch"),
        }))
    }
}
