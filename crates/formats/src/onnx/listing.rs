//! The weights of a graph that cannot be run, named and turned as PyTorch's layers have them.

use std::collections::{HashMap, HashSet};

use gengap_core::Result;

use super::data::Files;
use super::names::{layer_name, sharer_name};
use super::proto::{Graph, Node};
use super::value::Value;
use crate::weights::Tensor;

const RECURRENT: [&str; 3] = ["LSTM", "GRU", "RNN"];

/// Every stored tensor: first those of the layers, in the order of their use.
pub fn tensors(graph: &Graph, files: &mut Files) -> Result<Vec<Tensor>> {
    let mut listing = Listing::default();
    listing.gather(graph, files)?;
    let Listing { nodes, known, initializers, .. } = &listing;
    let sums = nodes.iter().filter(|node| node.op_type == "Add" && node.input.len() == 2);
    let pairs =
        sums.flat_map(|sum| [(&sum.input[0], &sum.input[1]), (&sum.input[1], &sum.input[0])]);
    let added: HashMap<&String, &Tensor> =
        pairs.filter_map(|(value, other)| Some((value, known.get(&**other)?))).collect();

    let (mut listed, mut used, mut names) = (Vec::new(), HashSet::new(), HashSet::new());
    for node in nodes {
        let input = |index: usize| known.get(&**node.input.get(index)?);
        for (part, weight) in weights_of(node, input) {
            // A tensor that modules share is named after one of them, and a table may be a head's.
            let is_table = node.op_type == "Gather" && weight.name.ends_with("head.weight");
            let is_shared = is_table || part.is_empty() && used.contains(&weight.name);
            let mut name = if is_shared { sharer_name } else { layer_name }(node, &weight.name);
            if !part.is_empty() {
                name = format!("{name}.{part}");
            }
            if !names.insert(name.clone()) {
                name = format!("{name}#{}", names.len());
                names.insert(name.clone());
            }
            let bias = match &*node.op_type {
                "MatMul" => node.output.first().and_then(|output| added.get(output).copied()),
                "Gemm" | "Conv" | "ConvTranspose" => input(2),
                _ => None,
            };
            let bias = bias.filter(|bias| bias.shape().len() == 1);
            for (tensor, leaf) in
                [(&weight, "weight")].into_iter().chain(bias.map(|bias| (bias, "bias")))
            {
                used.insert(tensor.name.clone());
                listed.push(tensor.renamed(format!("{name}.{leaf}")));
            }
        }
    }
    // Single numbers are the graph's settings, and nobody would look for them among the weights.
    let is_other = |tensor: &&Tensor| {
        !used.contains(&tensor.name) && tensor.shape().iter().any(|&size| size > 1)
    };
    let recurrent = nodes.iter().filter(|node| RECURRENT.contains(&&*node.op_type));
    let states: HashSet<&String> = recurrent.flat_map(|node| node.input.iter().skip(3)).collect();
    for tensor in initializers.iter().filter(is_other) {
        let left_out =
            |holds| Tensor::unreadable(tensor.name.clone(), tensor.shape().into(), holds);
        listed.push(match tensor {
            _ if states.contains(&tensor.name) => left_out("a recurrent layer's biases or state"),
            _ if is_mask(tensor)? => left_out("a mask or a constant"),
            _ => tensor.clone(),
        });
    }
    Ok(listed)
}

/// Whether a matrix has at most two values. Exporters store the masks that a model computes, under
/// names that do not tell them from parameters such as position embeddings.
fn is_mask(tensor: &Tensor) -> Result<bool> {
    if tensor.shape().len() < 2 || tensor.holds_instead().is_some() {
        return Ok(false);
    }
    let values = tensor.any_values()?;
    let mut others = values.iter().filter(|&&value| value != values[0]);
    Ok(others.next().is_none_or(|second| others.all(|value| value == second)))
}

#[derive(Default)]
struct Listing<'a> {
    nodes: Vec<&'a Node>,
    /// The stored tensor that each name stands for.
    known: HashMap<&'a str, Tensor>,
    initializers: Vec<Tensor>,
}

impl<'a> Listing<'a> {
    fn gather(&mut self, graph: &'a Graph, files: &mut Files) -> Result<()> {
        for initializer in &graph.initializer {
            if let Value::Stored(tensor) = files.value(&initializer.name, initializer)? {
                self.known.insert(&initializer.name, tensor.clone());
                self.initializers.push(tensor);
            }
        }
        for node in &graph.node {
            let Some(output) = node.output.first() else { continue };
            let input = node.input.first().and_then(|input| self.known.get(&**input));
            let attribute = node.attribute.first();
            let tensor = match (&*node.op_type, input, attribute.and_then(|first| first.t.as_ref()))
            {
                ("Constant", _, Some(tensor)) => match files.value(output, tensor)? {
                    Value::Stored(tensor) => Some(tensor),
                    _ => None,
                },
                ("Identity" | "Cast", Some(input), _) => Some(input.clone()),
                ("Transpose", Some(input), _) if input.shape().len() == 2 => {
                    let stays = attribute.is_some_and(|perm| perm.ints == [0, 1]);
                    Some(if stays { input.clone() } else { input.with_axes(&[1, 0]) })
                }
                _ => None,
            };
            self.known.extend(tensor.map(|tensor| (&**output, tensor)));
            self.nodes.push(node);
            // The decoder limits how deeply graphs nest.
            for inner in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
                self.gather(inner, files)?;
            }
        }
        Ok(())
    }
}

/// The weight matrices that `node` uses, each with the name of its part if there are several.
fn weights_of<'a>(
    node: &Node,
    input: impl Fn(usize) -> Option<&'a Tensor>,
) -> Vec<(String, Tensor)> {
    let input = |index, rank| input(index).filter(|tensor| tensor.shape().len() >= rank);
    let is_set = |name| node.attribute.iter().any(|each| each.name == name && each.i == Some(1));
    let matrix = |index, is_turned: bool| {
        let tensor = input(index, 2)?;
        let turns = is_turned && tensor.shape().len() == 2;
        Some(if turns { tensor.with_axes(&[1, 0]) } else { tensor.clone() })
    };
    let only = match &*node.op_type {
        "Conv" | "ConvTranspose" => matrix(1, false),
        "Gather" => matrix(0, false),
        "Gemm" | "MatMul" => matrix(1, !is_set("transB")).or_else(|| matrix(0, is_set("transA"))),
        // These stack one matrix for each direction.
        operator if RECURRENT.contains(&operator) => {
            let stacks = [("input", input(1, 3)), ("hidden", input(2, 3))];
            let stacks = stacks.into_iter().filter_map(|(part, stack)| Some((part, stack?)));
            let each = stacks.flat_map(|(part, stack)| {
                let directions = ["", "_reverse"].into_iter().enumerate().take(stack.shape()[0]);
                directions.map(move |(index, ending)| (format!("{part}{ending}"), stack.row(index)))
            });
            return each.collect();
        }
        _ => None,
    };
    only.into_iter().map(|tensor| (String::new(), tensor)).collect()
}
