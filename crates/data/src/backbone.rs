//! A frozen pretrained network that turns each image or text into features. Python runs it.

use std::sync::{Arc, OnceLock};

use gengap_core::model::Backbone;
use gengap_core::{Error, Inputs, Observer, Result, bail, memory};
use gengap_formats::files::write_whole;
use sha2::{Digest, Sha256};

use crate::{DataOptions, Examples, places};

/// How many examples are embedded, and cached, together.
const BATCH: usize = 256;

static RUNNER: OnceLock<&'static dyn Backbones> = OnceLock::new();

/// Examples for a backbone.
pub enum Batch<'a> {
    Texts(Vec<&'a [String]>),
    /// Their shape, with their number first, and their values. Pixels run from 0 to 1.
    Arrays(Vec<usize>, Vec<f32>),
}

/// What runs backbones.
pub trait Backbones: Sync {
    /// The SHA-256 of a backbone's weights, whether it reads texts, and whether that hash settles
    /// its features, which it does not for an object in Python's memory.
    fn describe(&self, name: &str) -> Result<(String, bool, bool)>;
    /// The same number of features for each example.
    fn embed(&self, backbone: &Backbone, batch: &Batch) -> Result<Vec<f32>>;
}

/// Makes backbones work in this process.
pub fn install(runner: &'static dyn Backbones) {
    RUNNER.get_or_init(|| runner);
}

fn runner() -> Result<&'static dyn Backbones> {
    RUNNER.get().copied().ok_or_else(|| {
        Error::input(
            "a pretrained backbone comes with the Python package, and this is the plain Rust build; \
             install gengap[transformers] with pip, and use its `gengap` command",
        )
    })
}

/// The backbone `name`, as it is now, for the examples that `options` describe.
pub fn backbone(name: &str, options: &DataOptions) -> Result<Backbone> {
    let (sha256, reads_text, _) = runner()?.describe(name)?;
    let mut text = options.text.clone();
    if reads_text && text.is_empty() {
        text.push(ONLY_TEXT.to_owned());
    }
    Ok(Backbone { name: places::hide(name.as_ref()), sha256, text, image_size: options.image_size })
}

/// Stands for a table's only column besides the label.
pub(crate) const ONLY_TEXT: &str = "*";

impl Examples {
    /// Adds each example's features. They are kept in the cache, since a backbone is slow.
    pub(crate) fn embed(&mut self, stored: &Backbone, observer: &dyn Observer) -> Result<()> {
        let name = places::reveal(&stored.name).unwrap_or_else(|| stored.name.clone());
        let backbone = &Backbone { name, ..stored.clone() };
        let (sha256, _, is_settled) = runner()?.describe(&backbone.name)?;
        if sha256 != backbone.sha256 {
            bail!(
                "the backbone {} has changed: its weights do not have the stored hash",
                stored.name
            );
        }
        if self.table.is_some() {
            return Err(
                self.error("a backbone reads images or texts; name a table's text with --text")
            );
        }
        let (count, width) = (self.inputs.count() / self.width(), self.width());
        let mut order = Vec::from_iter(0..count);
        // Texts of one length go together, so that little is spent on padding.
        order.sort_by_key(|&at| {
            self.texts.get(at).map(|it| it.iter().map(String::len).sum::<usize>())
        });
        let (mut all, mut size) = (Vec::new(), 0);
        for (done, rows) in order.chunks(BATCH).enumerate() {
            observer.check()?;
            observer.progress(
                "running the backbone",
                (done * BATCH) as u64,
                count as u64,
                &self.name().to_string(),
            );
            let mut hash = Sha256::new_with_prefix(format!(
                "{} {:?} {:?}",
                backbone.sha256, backbone.image_size, self.shape
            ));
            let batch = if self.texts.is_empty() {
                let values = match self.inputs.select(width, rows) {
                    Inputs::Floats(values) => values,
                    Inputs::Bytes { values, divisor } => {
                        values.iter().map(|&it| f32::from(it) / divisor).collect()
                    }
                };
                hash.update(Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes())));
                Batch::Arrays([&[rows.len()], &self.shape[..]].concat(), values)
            } else {
                let texts = Vec::from_iter(rows.iter().map(|&at| &*self.texts[at]));
                hash.update(format!("{texts:?}"));
                Batch::Texts(texts)
            };
            let make = || runner()?.embed(backbone, &batch);
            let found =
                if is_settled { cached(&format!("{:x}", hash.finalize()), make) } else { make() }?;
            if done == 0 {
                size = found.len() / rows.len();
                memory::check_more(4 * size * count, "the backbone gives too many features")?;
                all = vec![0.0; size * count];
            }
            if size == 0 || found.len() != size * rows.len() {
                bail!("the backbone must give the same number of features for each example");
            }
            for (&row, features) in rows.iter().zip(found.chunks(size)) {
                let square =
                    features.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>() / size as f64;
                if !square.is_finite() {
                    return Err(self.error_at(row, "the backbone's features of it are not finite"));
                }
                let scale = if square > 0.0 { square.sqrt().recip() } else { 0.0 };
                all[row * size..]
                    .iter_mut()
                    .zip(features)
                    .for_each(|(out, &it)| *out = (f64::from(it) * scale) as f32);
            }
        }
        self.embedded = Some((stored.clone(), Arc::new(Inputs::Floats(all))));
        Ok(())
    }
}

fn cached(key: &str, make: impl FnOnce() -> Result<Vec<f32>>) -> Result<Vec<f32>> {
    let Some(folder) = places::cache().map(|it| it.join("features")) else { return make() };
    if let Ok(bytes) = std::fs::read(folder.join(key)) {
        return Ok(bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect());
    }
    let values = make()?;
    // A cache that cannot be written only costs time.
    let _ = std::fs::create_dir_all(&folder);
    let _ = write_whole(&folder.join(key), |out| {
        gengap_formats::safetensors::write_values(out, &values)
    });
    Ok(values)
}
