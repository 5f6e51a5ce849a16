//! Which way each weight lies in its file, and how it comes to lie as PyTorch's layers have theirs:
//! outputs, inputs, then any window.

use std::collections::HashMap;

use itertools::Itertools;

use super::Tensor;
use super::contents::LeftOut;
use super::matrix::Matrix;
use super::names::{by_name, family, leaf, words};

/// The layers of GPT-2's family that multiply from the right.
const CONV1D: [&str; 4] = ["c_attn", "q_attn", "c_fc", "c_proj"];
/// No convolution's window is wider, for telling a window from channels.
const WINDOW: usize = 11;

enum Layout {
    AsStored,
    /// The window, then inputs, then outputs: Keras, Flax and scikit-learn.
    OutputsLast,
    /// The window, then outputs, then inputs: a transposed convolution in Keras.
    InputsLast,
    /// The window, the channels, and the filters for each channel.
    Depthwise,
    /// Inputs, then the outputs of one of this many groups, then the window.
    Transposed(usize),
    /// Heads and their width, together the outputs or else the inputs.
    Heads {
        are_outputs: bool,
    },
    /// A table of position embeddings, with an axis for the batch.
    Batched,
    Unknown,
}

/// What a whole file shows of the layers whose own names and shapes do not tell.
struct Habits {
    has_conv1d: bool,
    has_outputs_last: bool,
}

/// The transposed convolutions without biases that a `Sequential` shows: the batch norm after one has
/// as many channels as its second axis. Where none follows, or both axes fit, the last one decides.
pub fn transposed_in_sequences(matrices: &[Matrix], tensors: &[Tensor]) -> Vec<(String, usize)> {
    let norms =
        tensors.iter().filter_map(|it| Some((it.name.strip_suffix("running_var")?, it.count())));
    let norms: HashMap<&str, usize> = norms.collect();
    let numbered =
        matrices.iter().filter(|it| it.shape().len() > 2 && it.bias.is_none()).filter_map(|it| {
            let place = leaf(&it.name);
            Some((it.name.strip_suffix(place)?, place.parse::<usize>().ok()?, it))
        });
    // The sequence and the outputs of the last convolution, if that was transposed.
    let (mut last, mut found) = (None, Vec::new());
    for (sequence, place, matrix) in numbered.sorted_by_key(|it| (it.0, it.1)) {
        let (first, second) = (matrix.shape()[0], matrix.shape()[1]);
        let is_transposed = match norms.get(&*format!("{sequence}{}.", place.saturating_add(1))) {
            Some(&channels) if first != second => channels == second,
            _ => last == Some((sequence, first)),
        };
        last = is_transposed.then_some((sequence, second));
        found.extend(is_transposed.then(|| (matrix.name.clone(), 1)));
    }
    found
}

/// Turns every matrix. `groups` has what a live module says of its convolutions, by their names:
/// the groups of a transposed one, and 0 for any other.
pub fn turn(matrices: &mut Vec<Matrix>, groups: &HashMap<String, usize>, left_out: &mut LeftOut) {
    let signs =
        matrices.iter().filter(|it| !is_conv1d(it) && !is_kernel(it)).filter_map(outputs_are_last);
    let mut signs: Vec<bool> = signs.collect();
    signs.extend(signs.is_empty().then(|| chain_from_the_right(matrices)));
    let is_wide = |it: &Matrix| leaf(&it.name) == "c_attn" && it.shape()[1] > it.shape()[0];
    let habits = Habits {
        has_conv1d: matrices.iter().any(is_wide),
        has_outputs_last: !signs.is_empty() && signs.iter().all(|&last| last),
    };
    matrices.retain_mut(|matrix| {
        let layout = match groups.get(&matrix.name) {
            Some(0) => Layout::AsStored,
            Some(&groups) => Layout::Transposed(groups),
            None => layout(matrix, &habits),
        };
        match layout {
            Layout::AsStored => {}
            Layout::Unknown => {
                left_out.add_layer(
                    matrix.weight.clone(),
                    "nothing tells which of their axes are the outputs",
                );
                return false;
            }
            _ => {
                let weight = turned(&matrix.effective(), &layout);
                *matrix = Matrix { weight, recipe: None, is_turned: true, ..matrix.clone() };
            }
        }
        true
    });
}

/// Whether the hand-written matrices, in the order of their names, feed one another only as
/// inputs × outputs.
fn chain_from_the_right(matrices: &[Matrix]) -> bool {
    let is_own = |it: &&Matrix| !is_kernel(it) && !is_named_by_torch(&it.weight.name);
    let mut own = Vec::from_iter(matrices.iter().filter(|it| it.shape().len() == 2).filter(is_own));
    by_name(&mut own, |it| &it.name);
    // Only numbers show an order for certain.
    let pairs = own.iter().tuple_windows().filter(|(a, b)| family(&a.name) == family(&b.name));
    let feed = |out: usize| pairs.clone().all(|(a, b)| a.shape()[out] == b.shape()[1 - out]);
    feed(1) && !feed(0)
}

fn is_named_by_torch(name: &str) -> bool {
    let leaf = leaf(name).to_lowercase();
    leaf.starts_with("weight") && leaf != "weights"
}

/// `matrix`, which was stored as `like` was, turned as that has been. A square one does not show it.
pub(super) fn turned_like(matrix: &Matrix, like: &Matrix) -> Matrix {
    if like.is_turned && !matrix.is_turned && matrix.shape().len() == 2 {
        let weight = turned(&matrix.effective(), &Layout::OutputsLast);
        return Matrix { weight, recipe: None, is_turned: true, ..matrix.clone() };
    }
    matrix.clone()
}

/// `start` as `like` lies, where only one of the two showed that a square convolution is transposed.
pub(super) fn transposed_like(start: &Matrix, like: &Matrix) -> Matrix {
    let is_torch = |it: &Matrix| leaf(&it.weight.name).starts_with("weight");
    let is_square = matches!(start.shape(), [rows, columns, _, ..] if rows == columns);
    if is_square && is_torch(start) && is_torch(like) && start.is_turned != like.is_turned {
        let weight = turned(&start.effective(), &Layout::Transposed(1));
        return Matrix { weight, recipe: None, is_turned: like.is_turned, ..start.clone() };
    }
    start.clone()
}

fn is_kernel(matrix: &Matrix) -> bool {
    leaf(&matrix.weight.name).ends_with("kernel")
}

fn is_conv1d(matrix: &Matrix) -> bool {
    matrix.shape().len() == 2 && CONV1D.contains(&leaf(&matrix.name))
}

/// What the bias's length says, if it fits only one end of the shape.
fn outputs_are_last(matrix: &Matrix) -> Option<bool> {
    let (shape, outputs) = (matrix.shape(), matrix.bias.as_ref()?.count());
    let is_torch_window = shape.len() > 2 && leaf(&matrix.weight.name).starts_with("weight");
    let [first, last] = [shape[0], shape[shape.len() - 1]].map(|size| size == outputs);
    (first != last).then_some(last && !is_torch_window)
}

fn layout(matrix: &Matrix, habits: &Habits) -> Layout {
    let (shape, name) = (matrix.shape(), matrix.weight.name.to_lowercase());
    let outputs = matrix.bias.as_ref().map(Tensor::count);
    let has_word = |all: &[&str]| words(leaf(&matrix.name)).any(|word| all.contains(&&*word));
    let is_transposed = ["deconv", "transpose", "tconv"].iter().any(|it| name.contains(it));
    let last = shape.len() - 1;
    if is_kernel(matrix) {
        return match shape {
            [_, _] => Layout::OutputsLast,
            _ if name.contains("depthwise") && !name.contains("pointwise") => Layout::Depthwise,
            [_, _, _] if has_word(&["query", "key", "value", "q", "k", "v"]) => {
                Layout::Heads { are_outputs: true }
            }
            [_, _, _] if has_word(&["out", "output", "o"]) && name.contains("att") => {
                Layout::Heads { are_outputs: false }
            }
            _ if outputs == Some(shape[last]) && shape[last] != shape[last - 1] => {
                Layout::OutputsLast
            }
            _ if name.contains("d_transpose") => Layout::InputsLast,
            _ => Layout::OutputsLast,
        };
    }
    if last == 1 {
        let by_habit = habits.has_outputs_last && (outputs.is_some() || !is_named_by_torch(&name));
        let is_turned = match is_conv1d(matrix) {
            true => outputs_are_last(matrix).unwrap_or(habits.has_conv1d),
            false => outputs_are_last(matrix).unwrap_or(by_habit && !name.contains("embed")),
        };
        return if is_turned { Layout::OutputsLast } else { Layout::AsStored };
    }
    if leaf(&name).contains("weight") && leaf(&name) != "weights" || matrix.recipe.is_some() {
        let groups = outputs.map_or(1, |outputs| outputs / shape[1]).max(1);
        let fits =
            shape[0].is_multiple_of(groups) && outputs.is_none_or(|it| it == groups * shape[1]);
        let shows = outputs.is_some_and(|outputs| outputs != shape[0]);
        return if fits && (is_transposed || shows) {
            Layout::Transposed(groups)
        } else {
            Layout::AsStored
        };
    }
    let is_window = |sizes: &[usize]| sizes.iter().all(|&size| size == sizes[0] && size <= WINDOW);
    match outputs_are_last(matrix) {
        Some(true) => Layout::OutputsLast,
        Some(false) => Layout::AsStored,
        None if last == 2
            && shape[0] == 1
            && outputs.is_none()
            && !name.contains("conv")
            && !name.starts_with("arr_") =>
        {
            Layout::Batched
        }
        None if habits.has_outputs_last => Layout::OutputsLast,
        None => match (is_window(&shape[..last - 1]), is_window(&shape[2..])) {
            (true, false) if last > 2 => Layout::OutputsLast,
            (false, true) => Layout::AsStored,
            _ => Layout::Unknown,
        },
    }
}

fn turned(weight: &Tensor, layout: &Layout) -> Tensor {
    let shape = weight.shape();
    let (last, window) = (shape.len() - 1, Vec::from_iter(0..shape.len() - 2));
    let ends_first = |ends: [usize; 2]| weight.with_axes(&[&ends[..], &window].concat());
    match *layout {
        Layout::OutputsLast => ends_first([last, last - 1]),
        Layout::InputsLast => ends_first([last - 1, last]),
        Layout::Depthwise => ends_first([last - 1, last])
            .reshaped([&[shape[last - 1] * shape[last], 1], &shape[..last - 1]].concat()),
        Layout::Transposed(groups) => {
            let (inputs, taps) = (shape[0] / groups, shape[2..].iter().product());
            let grouped = weight.reshaped(vec![groups, inputs, shape[1], taps]);
            grouped
                .with_axes(&[0, 2, 1, 3])
                .reshaped([&[groups * shape[1], inputs], &shape[2..]].concat())
        }
        Layout::Heads { are_outputs: true } => {
            weight.with_axes(&[1, 2, 0]).reshaped(vec![shape[1] * shape[2], shape[0]])
        }
        Layout::Heads { are_outputs: false } => {
            weight.with_axes(&[2, 0, 1]).reshaped(vec![shape[2], shape[0] * shape[1]])
        }
        Layout::Batched => weight.with_axes(&[1, 2]),
        Layout::AsStored | Layout::Unknown => weight.clone(),
    }
}
