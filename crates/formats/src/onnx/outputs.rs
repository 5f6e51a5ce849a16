//! Which of a graph's outputs is its prediction, and which nodes compute it.

use std::collections::HashSet;

use super::proto;
use super::value::{Translated, unsupported};
use crate::weights::some_of;

/// Operators that give the same prediction in another form.
const FORMS: [&str; 6] = ["Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "Cast", "Identity"];
/// Each output is compared with every other.
const MAX_OUTPUTS: usize = 16;

/// The only output, or the one called `logits`. Else the one of which each other is either another
/// form, or wider features that it is computed from.
pub fn main_output(graph: &proto::Graph) -> Translated<&proto::ValueInfo> {
    let outputs = &graph.output;
    if let Some(named) = outputs.iter().find(|it| outputs.len() == 1 || it.name == "logits") {
        return Ok(named);
    }
    let traced = outputs.iter().filter(|_| outputs.len() <= MAX_OUTPUTS).map(|output| {
        let nodes = needed_for(graph, &output.name, None).0;
        let steps = nodes.iter().filter(|node| !FORMS.contains(&&*node.op_type));
        (output, nodes.len(), steps.map(|node| &node.output).collect::<HashSet<_>>())
    });
    let traced: Vec<_> = traced.collect();
    let candidates = traced.iter().filter(|(own, _, steps)| {
        traced.iter().all(|(other, _, earlier)| {
            let is_wider = width(other).zip(width(own)).is_some_and(|(other, own)| other > own);
            earlier == steps || (is_wider && earlier.is_subset(steps))
        })
    });
    let Some((output, ..)) = candidates.min_by_key(|(_, nodes, _)| nodes) else {
        let names = some_of(outputs.iter().map(|output| &*output.name), 6);
        return unsupported(format!(
            "it is unclear which output is the prediction ({names}); export that alone, or call it \
             \"logits\""
        ));
    };
    Ok(output)
}

/// The declared number of values for one example.
fn width(output: &proto::ValueInfo) -> Option<i64> {
    let axes = &output.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?.dim;
    axes.iter().skip(1).try_fold(1_i64, |all, axis| all.checked_mul(axis.dim_value?))
}

/// The nodes that `output` depends on, in the file's order, and the names that they read.
pub fn needed_for<'a>(
    graph: &'a proto::Graph,
    output: &'a str,
    start: Option<&str>,
) -> (Vec<&'a proto::Node>, HashSet<&'a str>) {
    let (mut nodes, mut needed) = (Vec::new(), HashSet::from([output]));
    for node in graph.node.iter().rev() {
        let is_needed = |name: &String| needed.contains(&**name) && Some(&**name) != start;
        if node.output.iter().any(is_needed) {
            needed.extend(node.input.iter().map(String::as_str).filter(|name| !name.is_empty()));
            nodes.push(node);
        }
    }
    nodes.reverse();
    (nodes, needed)
}
