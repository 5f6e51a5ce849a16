//! The files from which a certificate can be recomputed.

use std::collections::BTreeMap;
use std::path::Path;

use gengap_core::model::{Architecture, Layer, Model, Posterior};
use gengap_data::Split;
use gengap_formats::files::{Partial, read_versioned, write_whole};
use gengap_formats::safetensors::{self, Safetensors, View};
use serde::{Deserialize, Serialize};

use super::Terms;
use super::parts::{Selection, Stack, seed_of};
use crate::run::{CERTIFICATE, Folder, INIT, MODEL, POSTERIOR, PRIOR, digest, run_id};
use crate::{Error, Record, Result, stored};

/// In format 1 the draws followed from the run's seed, so the posterior could be fitted to them.
const FORMAT: u32 = 2;
const AXES: &str = "axes";

/// What `certificate.json` holds.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// A hash of the record's `spec`.
    pub settings: String,
    /// The fingerprints of the examples after preprocessing.
    pub train: String,
    pub test: Option<String>,
    /// Each file's SHA-256.
    pub files: BTreeMap<String, String>,
    pub prior_scale: i32,
    /// For each random layer, that of its weights and that of its biases.
    pub prior_deviations: Vec<[f32; 2]>,
    pub draw: u64,
    /// The places among the training examples of those that the bound uses.
    pub bound_examples: Vec<usize>,
}

/// Writes the three networks and the posterior. `drawn` is every layer of the drawn network.
pub fn save_weights(
    folder: &Folder,
    (stack, selection): (&Stack, &Selection),
    drawn: Vec<Layer>,
    arch: &Architecture,
) -> Result<()> {
    let prior = Model { init: None, ..stack.model.clone() };
    stored::save(folder, PRIOR, &prior, arch)?;
    stored::save(
        folder,
        MODEL,
        &Model { layers: drawn, init: stack.model.init.clone(), ..prior },
        arch,
    )?;
    let Posterior { mean, deviation, axes } = &selection.posterior;
    let mut views =
        [View::of_layers("mean.", mean), View::of_layers("deviation.", deviation)].concat();
    views.extend(axes.iter().map(|axes| View::new(AXES, &[mean[0].columns(); 2], axes)));
    write_whole(&folder.file(POSTERIOR), |out| safetensors::write(out, &views, &BTreeMap::new()))
}

impl Manifest {
    /// Describes the weights that are in `folder`.
    pub fn write(
        folder: &Folder,
        (stack, selection): (&Stack, &Selection),
        split: &Split,
        record: &Record,
    ) -> Result<Partial> {
        let hashed = |name: &str| Ok((name.to_owned(), digest(&folder.file(name))?));
        let (train, test) = fingerprints(split);
        let manifest = Self {
            format: if selection.seed == seed_of(&selection.posterior) { FORMAT } else { 1 },
            settings: run_id(&record.spec)?,
            train,
            test,
            files: [MODEL, INIT, PRIOR, POSTERIOR]
                .map(hashed)
                .into_iter()
                .collect::<Result<_>>()?,
            prior_scale: selection.scale,
            prior_deviations: stack.prior(selection.scale).deviations,
            draw: selection.draw,
            bound_examples: split.bound_rows.clone(),
        };
        Partial::write(&folder.file(CERTIFICATE), |out| Ok(serde_json::to_writer(out, &manifest)?))
    }

    /// Reads the manifest in `folder`, and checks that each file is the one that it describes.
    pub fn read(folder: &Path) -> Result<Self> {
        let manifest: Self = read_versioned(&folder.join(CERTIFICATE), "certificate", FORMAT)?;
        for name in [MODEL, INIT, PRIOR, POSTERIOR] {
            if manifest.files.get(name) != Some(&digest(&folder.join(name))?) {
                let cause = format!("it has changed: its SHA-256 is not the one in {CERTIFICATE}");
                return Err(Error::input(cause).in_file(folder.join(name)));
            }
        }
        Ok(manifest)
    }

    /// The prior and the posterior in `folder`.
    pub fn load(&self, folder: &Path, terms: Terms) -> Result<(Stack, Selection)> {
        let (model, _) = stored::open(&folder.join(PRIOR), None)?.into_network()?;
        let stack = Stack::new(model, terms)?;
        let prior = stack.prior(self.prior_scale);
        let is_sized = prior.deviations.as_flattened().iter().all(|it| it.is_normal());
        if prior.deviations != self.prior_deviations || !is_sized || self.draw >= stack.draws() {
            let cause = "its prior or its draw is not one of those that were declared in advance";
            return Err(Error::input(cause).in_file(folder.join(CERTIFICATE)));
        }
        let file = Safetensors::open(&folder.join(POSTERIOR))?;
        let mut posterior = prior.to_posterior();
        file.fill("mean.", &mut posterior.mean)?;
        file.fill("deviation.", &mut posterior.deviation)?;
        if file.tensor(AXES).is_ok() && stack.upper.convolutions() == 0 {
            posterior.axes = Some(file.values(AXES, &[posterior.mean[0].columns(); 2])?);
        }
        let seed = if self.format == 1 { terms.seed } else { seed_of(&posterior) };
        Ok((stack, Selection { scale: self.prior_scale, posterior, draw: self.draw, seed }))
    }
}

/// Makes the folder's manifest, if it has one, describe `record`, whose paths were spelt anew.
pub fn restate(folder: &Folder, record: &Record) -> Result<()> {
    if !folder.file(CERTIFICATE).exists() {
        return Ok(());
    }
    let manifest = Manifest { settings: run_id(&record.spec)?, ..Manifest::read(folder.path())? };
    write_whole(&folder.file(CERTIFICATE), |out| Ok(serde_json::to_writer(out, &manifest)?))
}

/// Those of the training and the test examples.
pub fn fingerprints(split: &Split) -> (String, Option<String>) {
    let train = split.all.preprocessing.trained_on.clone().unwrap_or_default();
    (train, split.all.identity()["test"].as_str().map(str::to_owned))
}
