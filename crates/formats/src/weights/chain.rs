//! A file's matrices as a chain of dense layers, for `--arch mlp`.

use gengap_core::{Error, Result};
use indexmap::IndexMap;

use super::matrix::Matrix;
use super::names::{self, leaf};
use super::{Weights, some_of};

/// The search for an order that fits gives up after this many steps.
const MAX_STEPS: usize = 100_000;
/// Layers whose names differ in more than numbers are only reordered up to this many.
const MAX_LAYERS: usize = 256;
/// Words for what people save beside a network, and which its outputs do not depend on.
const NOTES: &str =
    "acc accuracy classes epoch epochs history iter labels loss losses lr score seed step";
/// Words in the names of layers that come first, and of those that come last.
const FIRST: &str = "embed embedding enc encoder first in inp input proj stem";
const LAST: &str = "classifier dec decoder final head last out output";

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
        if let Some(name) = &self.activation {
            let cause =
                format!("the saved module has {name}, and --arch mlp stands for ReLU; {advice}");
            return Err(Error::input(cause).in_file(&self.file));
        }
        let stray = self.left_out.tensors.iter().map(|(tensor, _)| tensor).find(|tensor| {
            let has = |some: &str| {
                names::words(leaf(&tensor.name)).any(|word| some.split(' ').any(|it| it == word))
            };
            let has_values = tensor.holds_instead().is_none() && tensor.count() > 0;
            has("weight bias running gamma beta") || has_values && !has(NOTES)
        });
        let Some(tensor) = stray else { return Ok(()) };
        let shape = tensor.shape();
        let cause =
            format!("a chain of dense layers has no place for it (shape {shape:?}); {advice}");
        Err(tensor.error(cause).in_file(&self.file))
    }

    fn put_in_order(&mut self) -> Result<()> {
        let matrices = &self.matrices;
        let mut families: IndexMap<String, Vec<usize>> = IndexMap::new();
        for (at, matrix) in matrices.iter().enumerate() {
            let family = if self.numbers_mislead {
                matrix.name.clone()
            } else {
                names::family(&matrix.name)
            };
            families.entry(family).or_default().push(at);
        }
        let families = Vec::from_iter(families.into_values());
        let search = |stages: Vec<u8>| {
            let mut search =
                Search { matrices, families: &families, stages, steps: 0, found: Vec::new() };
            if matrices.len() <= MAX_LAYERS {
                search.extend(&mut Vec::new(), &mut vec![0; families.len()]);
            }
            search
        };
        // A module may define its layers in another order than it runs them, so their names must agree.
        let is_borne_out = || {
            let Search { found, steps, .. } = search(matrices.iter().map(stage).collect());
            steps <= MAX_STEPS && matches!(&found[..], [only] if only.is_sorted())
        };
        let search = search(vec![0; matrices.len()]);
        let names = some_of(matrices.iter().map(|matrix| &*matrix.name), 12);
        let misfit = matrices.windows(2).find(|pair| !feeds(&pair[0], &pair[1]));
        match (misfit, &search.found[..]) {
            (None, _) if families.len() == 1 || self.is_ordered && is_borne_out() => {}
            (_, [only]) if search.steps <= MAX_STEPS => {
                self.matrices = only.iter().map(|&at| matrices[at].clone()).collect();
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
                return Err(Error::input(format!(
                    "{cause}; number them in their order, or export to ONNX"
                ))
                .in_file(&self.file));
            }
        }
        Ok(())
    }
}

/// 0 for a layer that is named as a first one, 2 for a last one, and else 1.
fn stage(matrix: &Matrix) -> u8 {
    let has =
        |some: &str| names::words(&matrix.name).any(|word| some.split(' ').any(|it| it == word));
    1 + u8::from(has(LAST)) - u8::from(has(FIRST))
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

/// Looks for up to two orders in which each matrix feeds the next. Those of a family, such as `fc1`
/// and `fc2`, keep their order, and others may lie between them.
struct Search<'a> {
    matrices: &'a [Matrix],
    families: &'a [Vec<usize>],
    /// Each matrix's; they may not fall along an order.
    stages: Vec<u8>,
    steps: usize,
    found: Vec<Vec<usize>>,
}

impl Search<'_> {
    /// `taken` counts each family's members in `path`.
    fn extend(&mut self, path: &mut Vec<usize>, taken: &mut [usize]) {
        self.steps += 1;
        if path.len() == self.matrices.len() {
            self.found.push(path.clone());
        }
        for (family, members) in self.families.iter().enumerate() {
            let Some(&next) = members.get(taken[family]) else { continue };
            let follows = |&last: &usize| {
                self.stages[last] <= self.stages[next]
                    && feeds(&self.matrices[last], &self.matrices[next])
            };
            if self.found.len() < 2 && self.steps <= MAX_STEPS && path.last().is_none_or(follows) {
                path.push(next);
                taken[family] += 1;
                self.extend(path, taken);
                taken[family] -= 1;
                path.pop();
            }
        }
    }
}
