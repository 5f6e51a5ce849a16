//! The weight matrices of a model file whose graph is unknown, read one at a time.
//!
//! `Weights::new` is the one place that decides what is a layer and which way it lies, for a file,
//! a state dict and a live module alike.

mod adapted;
pub(crate) mod arrays;
mod chain;
mod config;
mod contents;
mod experts;
mod heads;
mod init;
mod layout;
mod listing;
mod lora;
mod matrix;
pub(crate) mod names;
pub(crate) mod networks;
mod quantized;
mod region;
pub mod shards;
mod storage;
pub(crate) mod tensor;
mod ties;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub(crate) use contents::Contents;
use contents::LeftOut;
use gengap_core::model::{Layer, LayerStore};
use gengap_core::{Result, bail};
pub use init::counterparts;
use matrix::Matrix;
pub(crate) use names::{family, unwrapped};
pub use networks::{ALL_APPLIED, may_be_left_out};
pub(crate) use region::Region;
pub(crate) use storage::{Blob, Float, Storage};
pub use tensor::Tensor;

/// A live module's note of a convolution's layout is a number under this ending.
const GROUPS: &str = ".transposed_groups";

/// A file's weight matrices from input to output, as far as that can be told.
#[derive(Clone, Default)]
pub struct Weights {
    file: PathBuf,
    matrices: Vec<Matrix>,
    /// Whether the matrices are in the order in which their network defined them.
    is_ordered: bool,
    /// Whether the numbers in their names may not be their order.
    numbers_mislead: bool,
    left_out: LeftOut,
    notes: Vec<String>,
    /// An activation that the file shows between its layers, if that is not ReLU.
    activation: Option<String>,
    /// Of an adapter alone, whose matrices are updates: the layers that it holds whole.
    replacements: Option<Vec<Matrix>>,
    /// Where an adapter lies inside its base: the adapted layers as they were.
    start: Option<Box<Weights>>,
}

impl Weights {
    /// `select` has the prefixes of one network among several.
    pub(crate) fn new(file: &Path, mut contents: Contents, select: &[String]) -> Result<Self> {
        let mut left_out = LeftOut::default();
        let mut tensors = networks::choose(&mut contents, select, &mut left_out)?;
        // A diverged run shows in its normalization too. Masks may rightly be infinite.
        for tensor in tensor::distinct(&tensors)? {
            if matches!(names::leaf(&tensor.name), "weight" | "bias") && tensor.shape().len() == 1 {
                tensor.values()?;
            }
        }
        let mut groups = HashMap::new();
        for note in tensors.extract_if(.., |it| it.name.ends_with(GROUPS)) {
            let count = note.values()?.first().map_or(0, |&it| it as usize);
            groups.insert(unwrapped(note.name.trim_end_matches(GROUPS)), count);
        }
        let updates = lora::take_updates(file, &mut tensors)?;
        let tensors = experts::unstack(quantized::dequantize(file, tensors, &mut left_out)?);
        let mut matrices = listing::list(&tensors, &mut left_out);
        if let Some(raw) = matrices.iter().find(|matrix| listing::lacks_recipe(matrix)) {
            return Err(raw.weight.error(
                "the file does not say how its parametrization makes a weight of it; remove the \
                 parametrization before saving, or measure the module itself from Python",
            ));
        }
        let shown = layout::transposed_in_sequences(&matrices, &tensors);
        let groups = shown.into_iter().chain(groups).collect();
        layout::turn(&mut matrices, &groups, &mut left_out);
        let mut weights = Self {
            file: file.to_owned(),
            matrices,
            left_out,
            notes: contents.notes,
            activation: contents.activation,
            ..Self::default()
        };
        weights.adapt(updates)?;
        experts::fuse(&mut weights.matrices);

        let all = || weights.matrices.iter().map(|matrix| &*matrix.name);
        // Names in the alphabet's order may have passed through a format that sorts them.
        let (is_ordered, do_rise) =
            (contents.ordered && !all().is_sorted(), names::numbers_rise(all()));
        let is_kept = is_ordered || contents.ordered && do_rise;
        weights.numbers_mislead = if is_kept { !do_rise } else { names::lacks_a_number(all()) };
        weights.is_ordered = is_ordered;
        if !is_kept {
            names::by_name(&mut weights.matrices, |matrix| &matrix.name);
        }
        if weights.matrices.is_empty() {
            let reasons =
                weights.warnings().iter().map(|why| format!("; {why}")).collect::<String>();
            bail!("there is no weight matrix in it{reasons}");
        }
        Ok(weights)
    }

    /// The matrices at these places, in this order. Where there is none, the layer of `like` is
    /// listed without values.
    pub fn select(&self, places: &[Option<usize>], like: &dyn LayerStore) -> Self {
        let matrix = |(at, place): (usize, &Option<usize>)| {
            let name = like.name(at).to_owned();
            let absent = || {
                Matrix::plain(
                    name.clone(),
                    Tensor::unreadable(name.clone(), like.shape(at).to_vec(), "nothing"),
                    None,
                )
            };
            place.map_or_else(absent, |place| self.matrices[place].clone())
        };
        let matrices = places.iter().enumerate().map(matrix).collect();
        Self { file: self.file.clone(), matrices, is_ordered: true, ..Self::default() }
    }

    /// These initial weights, one for each of the `model`'s layers, lying as those do.
    pub fn lying_like(mut self, model: &Self) -> Self {
        for (start, like) in self.matrices.iter_mut().zip(&model.matrices) {
            *start = layout::transposed_like(start, like);
        }
        self
    }

    /// Whether the file has batch norm's statistics, which ONNX folds into the layers.
    pub fn has_batch_norm(&self) -> bool {
        self.left_out.tensors.iter().any(|(tensor, _)| tensor.name.ends_with("running_var"))
    }

    /// Every layer at once.
    pub fn read(&self) -> Result<Vec<Layer>> {
        (0..self.count()).map(|at| self.load(at).map(Cow::into_owned)).collect()
    }

    /// What was assumed, and what was left out: one line for each reason.
    pub fn warnings(&self) -> Vec<String> {
        let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
        let mut places = HashMap::new();
        for (tensor, reason) in &self.left_out.tensors {
            let place = *places.entry(reason).or_insert_with(|| {
                reasons.push((reason, Vec::new()));
                reasons.len() - 1
            });
            reasons[place].1.push(&tensor.name);
        }
        let lines = reasons.into_iter().map(|(reason, names)| {
            format!("tensors left out of the layers' norms because {reason}: {}", some_of(names, 3))
        });
        self.notes.iter().cloned().chain(lines).collect()
    }
}

impl LayerStore for Weights {
    fn count(&self) -> usize {
        self.matrices.len()
    }

    fn name(&self, index: usize) -> &str {
        &self.matrices[index].name
    }

    fn shape(&self, index: usize) -> &[usize] {
        self.matrices[index].shape()
    }

    fn load(&self, index: usize) -> Result<Cow<'_, Layer>> {
        if !self.has(index) {
            let (name, shape) = (self.name(index).to_owned(), self.shape(index).to_vec());
            return Ok(Cow::Owned(Layer { name, shape, weight: Vec::new(), bias: None }));
        }
        self.matrices[index].read().map(Cow::Owned)
    }

    fn has(&self, index: usize) -> bool {
        self.matrices[index].weight.holds_instead().is_none()
    }

    fn update_factors(&self, index: usize) -> Result<Option<[Layer; 2]>> {
        self.matrices[index].update.as_ref().map(matrix::Update::factors).transpose()
    }

    fn are_updates(&self) -> bool {
        self.replacements.is_some()
    }

    fn unread(&self) -> &[String] {
        &self.left_out.layers
    }
}

/// The first few names, and a count of the rest.
pub(crate) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>, shown: usize) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(shown).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}
