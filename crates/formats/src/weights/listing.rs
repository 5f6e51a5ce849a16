//! Which of a file's tensors are weight matrices, and which bias goes with each.

use std::collections::{HashMap, HashSet};

use super::Tensor;
use super::contents::LeftOut;
use super::matrix::{Matrix, Recipe};
use super::names::{leaf, unwrapped, words};

/// The stored tensor's ending, then those of its companions, in place of `weight`.
const REPARAMETRIZATIONS: [(&str, &[&str]); 5] = [
    ("weight_v", &["weight_g"]),
    ("parametrizations.weight.original1", &["parametrizations.weight.original0"]),
    ("weight_orig", &["weight_mask"]),
    ("weight_orig", &["weight_u", "weight_v"]),
    (
        "parametrizations.weight.original",
        &["parametrizations.weight.0._u", "parametrizations.weight.0._v"],
    ),
];

/// What modules and checkpoints keep that is neither trained nor a weight.
const BUFFERS: &[&str] = &[
    "bias",
    "mask",
    "cached",
    "running",
    "pe",
    "queue",
    "freqs",
    "mel",
    "fb",
    "anchors",
    "anchor",
    "coords",
    "cos",
    "sin",
    "adj",
    "adjacency",
    "laplacian",
    "confmat",
    "confusion",
    "fisher",
    "cost",
    "cov",
    "rho",
    "losses",
    "accs",
    "accuracies",
    "history",
    "metrics",
    "predictions",
    "preds",
];

/// The weight matrices, as they are stored.
pub fn list(tensors: &[Tensor], left_out: &mut LeftOut) -> Vec<Matrix> {
    let named: HashMap<&str, &Tensor> = tensors.iter().map(|each| (&*each.name, each)).collect();
    let mut used = HashSet::new();
    let mut matrices = Vec::new();
    for tensor in tensors.iter().filter(|tensor| why_not(tensor, &named).is_none()) {
        let (name, recipe, companions) = reparametrized(tensor, &named)
            .unwrap_or_else(|| (tensor.name.clone(), None, Vec::new()));
        let (weight, shape) = (tensor.clone(), tensor.shape());
        // The outputs may lie on any axis, on two for attention, or in groups.
        let fits = |bias: &&Tensor| {
            let (count, last) = (bias.count(), shape.len() - 1);
            let is_vector = bias.shape().iter().filter(|&&size| size != 1).count() < 2;
            let is_grouped = last > 1 && count.is_multiple_of(shape[1]) && count > 0;
            let is_spread = last > 1 && count == shape[last - 1] * shape[last];
            bias.holds_instead().is_none()
                && (is_spread || is_vector && (shape.contains(&count) || is_grouped))
        };
        let find = |ending: &str| {
            let found = |name: String| named.get(&*(name + ending)).copied().filter(fits);
            bias_names(&name).into_iter().find_map(found)
        };
        let (bias, bias_mask) = match (find("_orig"), find("_mask")) {
            (Some(bias), Some(mask)) => (Some(bias), Some(mask)),
            _ => (find(""), None),
        };
        let parts = [tensor].into_iter().chain(bias).chain(bias_mask).chain(companions);
        used.extend(parts.map(|part| &*part.name));
        let stem = [".weight", "/weight", ".kernel", "/kernel"]
            .iter()
            .find_map(|ending| name.strip_suffix(":0").unwrap_or(&name).strip_suffix(ending));
        let name = unwrapped(stem.unwrap_or(&name));
        let (bias, bias_mask) = (bias.cloned(), bias_mask.cloned());
        matrices.push(Matrix { recipe, bias_mask, ..Matrix::plain(name, weight, bias) });
    }
    for tensor in tensors.iter().filter(|tensor| !used.contains(&*tensor.name)) {
        // A sparse tensor and its like come without their shapes.
        let is_lost = match (tensor.holds_instead(), tensor.shape().len()) {
            (None, _) | (_, 1) | (Some(Tensor::INTEGERS | Tensor::COMPLEX), 0) => false,
            (Some(Tensor::COMPLEX), _) | (Some(Tensor::QUANTIZED), 0) => !is_named_a_buffer(tensor),
            _ => is_named_a_weight(tensor) && !is_named_a_buffer(tensor),
        };
        match why_not(tensor, &named) {
            Some(reason) if is_lost => left_out.add_layer(tensor.clone(), &reason),
            Some(reason) => left_out.add(tensor.clone(), &reason),
            None => {}
        }
    }
    matrices
}

fn is_named_a_weight(tensor: &Tensor) -> bool {
    let leaf = leaf(&tensor.name).to_lowercase();
    ["weight", "kernel", "coef", "original"].iter().any(|word| leaf.contains(word))
        || leaf.strip_prefix('w').is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
}

fn is_named_a_buffer(tensor: &Tensor) -> bool {
    leaf(&tensor.name)
        .split('_')
        .any(|word| BUFFERS.contains(&word.trim_end_matches(char::is_numeric)))
}

/// Whether it starts with values about 1, as a normalization's scale for each pixel does.
fn is_of_a_norm(tensor: &Tensor) -> bool {
    let Some(owner) = tensor.name.strip_suffix(".weight") else { return false };
    let is_named = words(leaf(owner)).last().is_some_and(|it| it == "ln" || it.ends_with("norm"));
    let count = tensor.count().min(64);
    (is_named || tensor.shape().len() == 3 && count >= 32)
        && tensor.run(0, count).is_ok_and(|values| {
            values.iter().all(|&it| it > 0.0)
                && (0.5..2.0).contains(&(values.iter().sum::<f32>() / count as f32))
        })
}

/// Whether it starts with the sines and cosines of position 0, and goes on with those of position 1.
fn is_sinusoidal(tensor: &Tensor) -> bool {
    let width = tensor.shape().last().copied().unwrap_or(0);
    let rows = (tensor.count() >= 2 * width).then(|| tensor.run(0, 2 * width).ok()).flatten();
    rows.is_some_and(|rows| {
        let is_of_1 =
            |it: &f32| [1_f32.sin(), 1_f32.cos()].iter().any(|own| (it - own).abs() < 4e-3);
        rows[..width].iter().all(|it| [0.0, 1.0].contains(it))
            && rows.iter().all(|it| it.abs() <= 1.0)
            && is_of_1(&rows[width])
    })
}

fn why_not(tensor: &Tensor, named: &HashMap<&str, &Tensor>) -> Option<String> {
    if let Some(holds) = tensor.holds_instead() {
        return Some(format!("they hold {holds}"));
    }
    let shape = tensor.shape();
    let long_axes = shape.iter().filter(|&&size| size > 1).count();
    let is_companion = || {
        let stem = |ending| tensor.name.strip_suffix(ending);
        [("_g", "_v"), ("original0", "original1")].iter().any(|(own, other)| {
            let direction = stem(own).map(|stem| format!("{stem}{other}"));
            direction.is_some_and(|name| parameter(&name).is_some() && named.contains_key(&*name))
        })
    };
    let has_bias_of_its_shape = || {
        let bias = tensor.name.strip_suffix("weight").map(|stem| format!("{stem}bias"));
        bias.and_then(|bias| named.get(&*bias)).is_some_and(|bias| bias.shape() == shape)
    };
    let reason = if shape.contains(&0) {
        "they are empty"
    } else if shape.len() < 2 || (long_axes < 2 && !is_named_a_weight(tensor)) || is_companion() {
        "they are vectors, such as normalization scales"
    } else if is_named_a_buffer(tensor) {
        "they are masks, biases or buffers"
    } else if !is_named_a_weight(tensor) && is_sinusoidal(tensor) {
        "they are tables of sines and cosines"
    } else if has_bias_of_its_shape() || is_of_a_norm(tensor) {
        "they scale each value, as layer norm does"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// The weight that a stored tensor may be the raw material of, such as `weight` or `weight_hh_l0`.
fn parameter(name: &str) -> Option<&str> {
    let own = match name.rsplit_once("parametrizations.") {
        Some((_, rest)) => rest.split('.').next(),
        None => ["_v", "_orig"].iter().find_map(|ending| leaf(name).strip_suffix(ending)),
    };
    own.filter(|own| own.contains("weight"))
}

/// The name of the weight that `tensor` stands for, its recipe, and the tensors that this uses.
fn reparametrized<'a>(
    tensor: &Tensor,
    named: &HashMap<&str, &'a Tensor>,
) -> Option<(String, Option<Recipe>, Vec<&'a Tensor>)> {
    let (shape, own) = (tensor.shape(), parameter(&tensor.name)?);
    let spelt = |ending: &str| ending.replace("weight", own);
    REPARAMETRIZATIONS.iter().find_map(|(ending, companions)| {
        let stem = tensor.name.strip_suffix(&spelt(ending))?;
        let find = |ending: &&str| named.get(&*format!("{stem}{}", spelt(ending))).copied();
        let found: Vec<&Tensor> = companions.iter().map(find).collect::<Option<_>>()?;
        let recipe = match found[..] {
            [mask] if *ending == "weight_orig" => {
                (mask.shape() == shape).then(|| Recipe::Pruned { mask: mask.clone() })
            }
            [length] => {
                let sizes = length.shape().iter().enumerate().filter(|&(_, &size)| size != 1);
                let fits = match sizes.collect::<Vec<_>>()[..] {
                    [] => true,
                    [(axis, size)] => shape.get(axis) == Some(size),
                    _ => false,
                };
                fits.then(|| Recipe::Normed { length: length.clone() })
            }
            [left, right] => {
                let fits = |&axis: &usize| {
                    let others = shape.iter().product::<usize>() / shape[axis];
                    left.shape() == [shape[axis]] && right.shape() == [others]
                };
                let axes: Vec<usize> = (0..2.min(shape.len())).filter(fits).collect();
                let (left, right) = (left.clone(), right.clone());
                (!axes.is_empty()).then_some(Recipe::Spectral { left, right, axes })
            }
            _ => None,
        }?;
        Some((format!("{stem}{own}"), Some(recipe), found))
    })
}

/// Whether the matrix is only the raw material of a weight, made in a way that is not known.
pub fn lacks_recipe(matrix: &Matrix) -> bool {
    let name = &matrix.weight.name;
    matrix.recipe.is_none() && (name.contains("parametrizations.") || name.ends_with("_orig"))
}

/// What the bias of the weight `name` may be called.
fn bias_names(name: &str) -> Vec<String> {
    let words =
        [("weights", "biases"), ("weights", "bias"), ("weight", "bias"), ("kernel", "bias")];
    let words = words.into_iter().chain([("coefs", "intercepts"), ("coef", "intercept")]);
    let words = [("pointwise_kernel", "bias")].into_iter().chain(words);
    let letters = [("W", "b"), ("w", "b"), ("W", "B")];
    let replaced = words.chain(letters).filter_map(|(weight, bias)| {
        name.rsplit_once(weight).map(|(before, after)| format!("{before}{bias}{after}"))
    });
    // A saved list numbers its tensors, as `numpy.savez(file, *arrays)` does, and a bias follows its weight.
    let next = |prefix: &str| {
        let position: u32 = name.strip_prefix(prefix)?.parse().ok()?;
        Some(format!("{prefix}{}", u64::from(position) + 1))
    };
    replaced
        .chain([format!("{name}.bias")])
        .chain(["arr_", ""].into_iter().filter_map(next))
        .collect()
}
