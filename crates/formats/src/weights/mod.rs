//! The weight matrices of a model file whose graph is unknown, read one at a time.

pub(crate) mod arrays;
mod chain;
mod init;
mod listing;
mod matrix;
mod order;
mod region;
pub(crate) mod shards;
mod storage;
pub(crate) mod tensor;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gengap_core::model::{Layer, LayerStore};
use gengap_core::{Result, bail};
pub use init::counterparts;
pub(crate) use listing::unwrapped;
use matrix::Matrix;
pub(crate) use region::Region;
pub(crate) use storage::{Blob, Float, Storage};
pub use tensor::Tensor;

/// A file's weight matrices from input to output, as far as that can be told.
#[derive(Clone)]
pub struct Weights {
    file: PathBuf,
    matrices: Vec<Matrix>,
    /// Whether the matrices are in the order in which their network defined them.
    is_ordered: bool,
    /// The tensors that are no matrix or bias, each with the reason.
    others: Vec<(Tensor, String)>,
    notes: Vec<String>,
}

impl Weights {
    /// `ordered` says that the format keeps tensors in the order in which they were saved.
    pub(crate) fn new(
        file: &Path,
        tensors: &[Tensor],
        ordered: bool,
        notes: Vec<String>,
    ) -> Result<Self> {
        let (mut matrices, others) = listing::list(tensors);
        let names = || matrices.iter().map(|matrix| &*matrix.name);
        let is_kept = ordered && order::numbers_rise(names());
        // Names in the alphabet's order may have passed through a format that sorts them.
        let is_ordered = is_kept && !names().is_sorted();
        if !is_kept {
            order::by_name(&mut matrices, |matrix| &matrix.name);
        }
        // A diverged run shows in its normalization too. Masks may rightly be infinite.
        for tensor in tensor::distinct(tensors)? {
            let is_parameter = matches!(listing::leaf(&tensor.name), "weight" | "bias");
            if is_parameter && tensor.shape().len() == 1 {
                tensor.values()?;
            }
        }
        if let Some(raw) = matrices.iter().find(|matrix| listing::lacks_recipe(matrix)) {
            return Err(raw.weight.error(
                "the file does not say how its parametrization makes a weight of it; remove the \
                 parametrization before saving, or measure the module itself from Python",
            ));
        }
        let weights = Self { file: file.to_owned(), matrices, is_ordered, others, notes };
        if weights.matrices.is_empty() {
            let reasons =
                weights.warnings().iter().map(|why| format!("; {why}")).collect::<String>();
            bail!("there is no weight matrix in it{reasons}");
        }
        Ok(weights)
    }

    /// Each matrix that is the same stored tensor as an earlier one, with that one.
    fn ties(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut seen = HashMap::new();
        self.matrices.iter().enumerate().filter_map(move |(index, matrix)| {
            let first = *seen.entry(matrix.weight.identity()?).or_insert(index);
            (first != index).then_some((index, first))
        })
    }

    /// Keeps only the first of each set of tied matrices.
    pub fn without_ties(mut self) -> Self {
        let ties: HashMap<usize, usize> = self.ties().collect();
        let all = std::mem::take(&mut self.matrices);
        for (index, matrix) in all.iter().enumerate() {
            match ties.get(&index).map(|&first| &all[first].name) {
                Some(first) => self.others.push((
                    matrix.weight.clone(),
                    format!("they are tied to {first:?}, which counts once"),
                )),
                None => self.matrices.push(matrix.clone()),
            }
        }
        self
    }

    /// The matrices at these indices, in this order.
    pub fn select(&self, indices: &[usize]) -> Self {
        let matrices = indices.iter().map(|&index| self.matrices[index].clone()).collect();
        let (file, others, notes) = (self.file.clone(), Vec::new(), Vec::new());
        Self { file, matrices, is_ordered: true, others, notes }
    }

    /// Whether the file has batch norm's statistics, which ONNX folds into the layers.
    pub fn has_batch_norm(&self) -> bool {
        self.others.iter().any(|(tensor, _)| tensor.name.ends_with("running_var"))
    }

    /// Every layer at once.
    pub fn read(&self) -> Result<Vec<Layer>> {
        self.matrices.iter().map(Matrix::read).collect()
    }

    /// What was assumed, and what was left out: one line for each reason.
    pub fn warnings(&self) -> Vec<String> {
        let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
        let mut places = HashMap::new();
        for (tensor, reason) in &self.others {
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
        self.matrices[index].read().map(Cow::Owned)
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
