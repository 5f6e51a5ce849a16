//! The options of certifying.

use crate::commands::holdout::claims::Confidence;
use gengap_core::checks::{require, require_share};
use gengap_core::model::Backbone;
use gengap_data::{Sharing, Source};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::{Error, MeasureOptions, Result, TrainOptions};

/// What to train together with its certificate.
#[derive(clap::Args, Clone, Debug, Deserialize, SmartDefault)]
#[command(next_help_heading = "Certificate", about = None, long_about = None)]
#[non_exhaustive]
#[serde(default)]
pub struct CertifyOptions {
    /// The share of the training examples on which the prior is learned; the bound uses the rest.
    /// 0 gives a data-free prior
    #[arg(long, value_name = "F", default_value_t = Self::default().prior_fraction)]
    #[default(0.7)]
    pub prior_fraction: f64,
    /// A fixed transform before the network: `edges` of images, or a frozen backbone for images or
    /// texts, by its Hugging Face name or folder
    #[arg(long, value_name = "edges|NAME")]
    pub features: Option<Features>,
    /// Spend all of δ on this one bound [default: all three share it]
    #[arg(long, value_enum)]
    pub certificate: Option<Certificate>,
    /// How many layers, counted from the output, have random weights [default: 1 with a learned
    /// prior, else all]
    #[arg(long, value_name = "N")]
    pub posterior_layers: Option<usize>,
    /// Passes over the bound's examples in training the posterior [default: by their number; with
    /// a data-free prior, --epochs if that is given]
    #[arg(long, value_name = "N")]
    pub posterior_epochs: Option<usize>,
    /// How many runs the reported one is picked from; δ is shared among them. A sweep sets it
    #[arg(long, value_name = "J", default_value_t = 1)]
    #[default(1)]
    pub best_of: usize,
    /// The data, the network, and how a learned prior is trained. Of its `measures`, only `delta`
    /// may be set.
    #[command(flatten)]
    #[serde(rename = "+train")]
    pub train: TrainOptions,
}

/// A fixed transform of each example. It is learned from none of them, so it costs a bound nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum Features {
    /// Histograms of edge directions and of brightness, on a grid of cells.
    Edges,
    /// A pretrained network, by its Hugging Face name or folder. The Python package runs it.
    Backbone(String),
}

impl From<String> for Features {
    fn from(name: String) -> Self {
        if name.eq_ignore_ascii_case("edges") { Self::Edges } else { Self::Backbone(name) }
    }
}

impl From<Features> for String {
    fn from(features: Features) -> Self {
        if let Features::Backbone(name) = features { name } else { "edges".to_owned() }
    }
}

/// One of the bounds that training can give.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Certificate {
    /// Of the network that was trained on the prior's examples. It is usually the tightest
    Holdout,
    /// Of the network that draws new weights for each prediction
    PacBayes,
    /// Of one network drawn from the posterior
    Disintegrated,
}

/// The settings that a certificate's statement depends on, as a record's `spec` has them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub prior_fraction: f64,
    #[serde(default, rename = "features", skip_serializing, deserialize_with = "are_edges")]
    pub has_edges: bool,
    pub certificate: Option<Certificate>,
    pub posterior_layers: Option<usize>,
    pub seed: u64,
    #[serde(flatten)]
    pub confidence: Confidence,
}

fn are_edges<'de, D: serde::Deserializer<'de>>(from: D) -> Result<bool, D::Error> {
    Ok(Option::deserialize(from)? == Some(Features::Edges))
}

impl Terms {
    pub fn is_learned(&self) -> bool {
        self.prior_fraction > 0.0
    }

    pub fn sharing(&self) -> Sharing {
        let Self { prior_fraction, has_edges, seed, .. } = *self;
        Sharing {
            prior_fraction,
            has_features: has_edges,
            takes_groups: self.has_no_posterior(),
            seed,
        }
    }

    /// Whether the prior's mean is all that is certified, and so the run's model.
    pub fn has_no_posterior(&self) -> bool {
        self.certificate == Some(Certificate::Holdout)
    }

    /// The first of a network's `layers` that has random weights.
    pub fn first_random(&self, layers: usize) -> usize {
        let usual = if self.is_learned() { 1 } else { layers };
        layers.saturating_sub(self.posterior_layers.unwrap_or(usual))
    }

    pub fn check(&self) -> Result<()> {
        self.confidence.check()?;
        if self.has_no_posterior() && !self.is_learned() {
            return Err(Error::input(
                "--certificate holdout needs a --prior-fraction above 0, to train on",
            ));
        }
        require("posterior-layers", self.posterior_layers, "at least 1", |layers| layers > 0)?;
        require_share("prior-fraction", Some(self.prior_fraction))
    }
}

impl CertifyOptions {
    /// The default options for certifying the architecture `arch` on `data`, which is a set's
    /// name, a path or [`Examples`](crate::data::Examples).
    pub fn new(data: impl Into<Source>, arch: &str) -> Result<Self> {
        Ok(Self { train: TrainOptions::new(data, arch)?, ..Self::default() })
    }

    pub(crate) fn terms(&self) -> Terms {
        let Self { prior_fraction, certificate, posterior_layers, best_of, .. } = *self;
        let has_edges = self.features == Some(Features::Edges);
        let confidence = Confidence { delta: self.train.measures.delta, best_of };
        Terms {
            prior_fraction,
            has_edges,
            certificate,
            posterior_layers,
            seed: self.train.seed,
            confidence,
        }
    }

    pub(super) fn backbone(&self) -> Result<Option<Backbone>> {
        let Some(Features::Backbone(name)) = &self.features else { return Ok(None) };
        gengap_data::backbone::backbone(name, &self.train.data).map(Some)
    }

    /// Refuses values that no data could suit.
    pub(super) fn check_own(&self) -> Result<()> {
        let train = &self.train;
        self.terms().check()?;
        let delta_alone = MeasureOptions { delta: train.measures.delta, ..Default::default() };
        let refusals = [
            (
                train.init.is_some(),
                "--init cannot be certified: nothing shows that those weights never saw the \
                 bound's examples; for a finished model, see `gengap certify MODEL --holdout SRC`",
            ),
            (train.control, "--control is for `gengap train`"),
            (
                train.data.symmetrize,
                "--symmetrize would make the certificate one about inputs with random signs",
            ),
            (
                train.measures != delta_alone,
                "--margin, --only, --all and --range are not for certifying a new network; \
                 `gengap measure DIR` measures it afterwards",
            ),
            (
                self.features.is_some() && !train.arch.is_dense(),
                "--features gives vectors, not images, so --arch must be linear or mlp",
            ),
            (
                self.features.is_some() && self.prior_training().augment != Default::default(),
                "--augment needs images, and --features gives vectors; leave out one of them",
            ),
        ];
        refusals.iter().find(|(holds, _)| *holds).map_or(Ok(()), |(_, why)| Err(Error::input(why)))
    }

    /// How the prior's mean is made. A data-free one is not trained, so it has few settings.
    pub(crate) fn prior_training(&self) -> TrainOptions {
        if self.terms().is_learned() {
            return self.train.clone();
        }
        let TrainOptions { arch, loss, no_bias, seed, data, .. } = self.train.clone();
        TrainOptions { arch, loss, no_bias, seed, data, epochs: Some(0), ..TrainOptions::default() }
    }

    /// Whether options were given for training a prior that is not trained.
    pub(super) fn has_idle_settings(&self) -> bool {
        let used = self.prior_training();
        let (epochs, measures) = (used.epochs, used.measures.clone());
        format!("{:?}", TrainOptions { epochs, measures, ..self.train.clone() })
            != format!("{used:?}")
    }

    pub(super) fn given_posterior_epochs(&self) -> Option<usize> {
        self.posterior_epochs.or(self.train.epochs.filter(|_| !self.terms().is_learned()))
    }
}
