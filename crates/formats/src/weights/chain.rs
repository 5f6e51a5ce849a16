//! A file's matrices as a chain of dense layers, for `--arch mlp`.

use std::ops::Range;

use gengap_core::{Error, Result};

use super::matrix::Matrix;
use super::names::{self, leaf};
use super::{Weights, some_of};

/// The search for an order that fits gives up after this many steps.
const MAX_STEPS: usize = 100_000;
/// Layers whose names differ in more than numbers are only reordered up to this many.
const MAX_FAMILIES: usize = 64;

impl Weights {
    /// Puts the matrices in the order, and the orientation, in which each feeds the next. Refuses
    /// a file that holds parameters for which such a chain has no place.
    pub fn into_chain(mut self) -> Result<Self> {
        self.check_only_dense_layers()?;
        let turned = self
            .matrices
            .iter()
            .map(|matrix| Matrix { weight: matrix.weight.with_axes(&[1, 0]), ..matrix.clone() });
        let turned: Vec<Matrix> = turned.collect();
        let is_pytorch = |matrix: &Matrix| {
            matrix.is_turned
                || matrix.recipe.is_some()
                || matches!(leaf(&matrix.weight.name), "weight" | "kernel")
        };
        let is_square = |matrix: &Matrix| matrix.shape()[0] == matrix.shape()[1];
        if self.matrices.iter().all(|matrix| is_square(matrix) && !is_pytorch(matrix)) {
            let cause = "its matrices are all square, so they may be transposed; call them \
                         0.weight, 1.weight, … if they are outputs × inputs, or else 0.kernel, …";
            return Err(Error::input(cause).in_file(&self.file));
        }
        if !fits_as_listed(&self.matrices)
            && turned.iter().all(|matrix| matrix.recipe.is_none() && bias_fits(matrix))
            && (!self.matrices.iter().all(bias_fits)
                || (fits_as_listed(&turned) && !self.matrices.iter().any(is_pytorch)))
        {
            self.matrices = turned;
            self.notes.push("the matrices were read as inputs × outputs, as only that fits".into());
        }
        if let Some(Matrix { bias: Some(bias), weight, .. }) =
            self.matrices.iter().find(|matrix| !bias_fits(matrix))
        {
            let (own, other) = (bias.shape(), weight.shape());
            return Err(bias.error(format!("its shape {own:?} does not fit weights of {other:?}")));
        }
        self.put_in_order()?;
        Ok(self)
    }

    fn check_only_dense_layers(&self) -> Result<()> {
        let advice = "export the model to ONNX, or leave out --arch for weight-only measures";
        if let Some(matrix) = self.matrices.iter().find(|matrix| matrix.shape().len() != 2) {
            let shape = matrix.shape();
            let cause =
                format!("its shape {shape:?} is not a dense layer's, as --arch says; {advice}");
            return Err(matrix.weight.error(cause));
        }
        let stray = self.left_out.tensors.iter().map(|(tensor, _)| tensor).find(|tensor| {
            let mut words = leaf(&tensor.name).split('_');
            words.any(|word| matches!(word, "weight" | "bias" | "running" | "gamma" | "beta"))
        });
        let Some(tensor) = stray else { return Ok(()) };
        let shape = tensor.shape();
        let cause =
            format!("a chain of dense layers has no place for it (shape {shape:?}); {advice}");
        Err(tensor.error(cause).in_file(&self.file))
    }

    fn put_in_order(&mut self) -> Result<()> {
        let matrices = &self.matrices;
        let mut families: Vec<Range<usize>> = Vec::new();
        for run in matrices.chunk_by(|a, b| names::family(&a.name) == names::family(&b.name)) {
            let start = families.last().map_or(0, |last| last.end);
            families.push(start..start + run.len());
        }
        let mut search = Search { matrices, families: &families, steps: 0, found: Vec::new() };
        if families.len() <= MAX_FAMILIES
            && families.iter().all(|family| fits_as_listed(&matrices[family.clone()]))
        {
            search.extend(&mut Vec::new());
        }
        let names = some_of(matrices.iter().map(|matrix| &*matrix.name), 12);
        let misfit = matrices.windows(2).find(|pair| !feeds(&pair[0], &pair[1]));
        match (misfit, &search.found[..]) {
            (None, found) if self.is_ordered || found.len() < 2 => {}
            (Some(_), [only]) if search.steps <= MAX_STEPS => {
                let indices = only.iter().flat_map(|&family| families[family].clone());
                self.matrices = indices.map(|index| matrices[index].clone()).collect();
            }
            (Some(pair), []) => {
                let (own, name, other) = (pair[1].shape(), &pair[0].weight.name, pair[0].shape());
                return Err(pair[1].weight.error(format!(
                    "its shape {own:?} cannot follow {name:?} of shape {other:?}, so this is not \
                     the chain of dense layers that --arch says"
                )));
            }
            _ => {
                let cause = format!("the layers {names} fit together in more than one order");
                return Err(Error::input(format!("{cause}; number them, or export to ONNX"))
                    .in_file(&self.file));
            }
        }
        Ok(())
    }
}

fn feeds(earlier: &Matrix, later: &Matrix) -> bool {
    earlier.shape()[0] == later.shape()[1]
}

fn bias_fits(matrix: &Matrix) -> bool {
    matrix.bias.iter().all(|bias| bias.shape().iter().product::<usize>() == matrix.shape()[0])
}

fn fits_as_listed(matrices: &[Matrix]) -> bool {
    matrices.iter().all(bias_fits) && matrices.windows(2).all(|pair| feeds(&pair[0], &pair[1]))
}

/// Looks for up to two orders of the families in which each feeds the next.
struct Search<'a> {
    matrices: &'a [Matrix],
    families: &'a [Range<usize>],
    steps: usize,
    found: Vec<Vec<usize>>,
}

impl Search<'_> {
    fn extend(&mut self, path: &mut Vec<usize>) {
        self.steps += 1;
        if path.len() == self.families.len() {
            self.found.push(path.clone());
        }
        for (next, family) in self.families.iter().enumerate() {
            let follows = |&last: &usize| {
                feeds(&self.matrices[self.families[last].end - 1], &self.matrices[family.start])
            };
            let is_open = self.found.len() < 2 && self.steps <= MAX_STEPS;
            if is_open && !path.contains(&next) && path.last().is_none_or(follows) {
                path.push(next);
                self.extend(path);
                path.pop();
            }
        }
    }
}
