//! `--features`: the backbones that `_backbone.py` runs.

use gengap::Result;
use gengap_core::model::Backbone;
use gengap_data::backbone::{Backbones, Batch};
use pyo3::prelude::*;

use crate::errors::attached;
use crate::lend::{copied, packed};

const LIBRARY: &str = "the backbone";

pub struct InPython;

impl Backbones for InPython {
    fn describe(&self, name: &str) -> Result<(String, bool, bool)> {
        attached(LIBRARY, |py| {
            py.import("gengap._backbone")?.call_method1("describe", (name,))?.extract()
        })
    }

    fn embed(
        &self,
        Backbone { name, image_size, .. }: &Backbone,
        batch: &Batch,
    ) -> Result<Vec<f32>> {
        attached(LIBRARY, |py| {
            let module = py.import("gengap._backbone")?;
            copied(&match batch {
                Batch::Texts(texts) => module.call_method1("of_texts", (name, texts.clone()))?,
                Batch::Arrays(shape, values) => module.call_method1(
                    "of_arrays",
                    (name, shape, packed(py, values, f32::to_ne_bytes)?, image_size),
                )?,
            })
        })
    }
}
