//! The training back end that the options choose.

use gengap_core::Dataset;
use gengap_core::model::{Layer, Stage};
use gengap_train::{Settings, Trainer};
use serde_json::json;

use super::Plan;
use super::options::{Engine, TORCH};
use crate::{Result, host};

impl Plan {
    /// A trainer at the initial weights.
    pub(super) fn trainer<'a>(
        &self,
        data: &'a Dataset,
        settings: &'a Settings,
    ) -> Result<Trainer<'a>> {
        let (options, layers) = (&self.options, self.initial_layers()?);
        if options.engine == Engine::Native {
            return Trainer::new(&self.graph, layers, data, settings, None);
        }
        let stage = |stage: &Stage| match stage {
            Stage::Dense(_) => json!({"kind": "dense"}),
            Stage::Convolution { window, .. } => {
                json!({"kind": "convolution", "stride": window.stride, "padding": window.before})
            }
            Stage::Pool => json!({"kind": "pool"}),
        };
        let network = json!({
            "device": options.device,
            "threads": rayon::current_num_threads(),
            "input": self.graph.input_shape(),
            "stages": options.arch.stages().iter().map(stage).collect::<Vec<_>>(),
            "shapes": layers.iter().map(|Layer { shape, .. }| shape).collect::<Vec<_>>(),
            "biases": !options.no_bias,
            "classes": data.classes(),
            "loss": settings.loss,
            "dropout": settings.dropout,
            "dropout_form": settings.dropout_form,
            "optimizer": settings.optimizer,
            "momentum": settings.momentum,
            "weight_decay": settings.weight_decay,
        });
        let device = host::needed_for(TORCH)?.device(&network.to_string())?;
        Trainer::new(&self.graph, layers, data, settings, Some(device))
    }
}
