//! Turning an ONNX graph into a network that gengap can run.

use std::collections::{HashMap, HashSet};

use gengap_core::Loss;
use gengap_core::model::{Activation, Model, Operation, Preprocessing};

use super::data::{Files, float};
use super::draft::Draft;
use super::outputs::{main_output, needed_for};
use super::step::Step;
use super::value::{Constant, Signal, Stop, Translated, Value, unsupported};
use super::{classical, layers, pointwise, proto, shapes, windows};
use crate::weights::some_of;
use crate::weights::tensor::count;

/// Earlier versions broadcast by other rules.
const FIRST_OPSET: i64 = 7;

type Operator = fn(&mut Draft, &Step<'_>) -> Translated<Value>;

fn operator(node: &proto::Node) -> Option<Operator> {
    Some(match &*node.op_type {
        "LinearClassifier" | "LinearRegressor" if node.domain == classical::DOMAIN => {
            classical::linear
        }
        "Scaler" if node.domain == classical::DOMAIN => classical::scaler,
        _ if !matches!(&*node.domain, "" | "ai.onnx") => return None,
        "Gemm" | "MatMul" => layers::dense,
        "Conv" => layers::convolution,
        "BatchNormalization" => pointwise::batch_norm,
        "Relu" | "LeakyRelu" | "PRelu" | "Clip" | "Sigmoid" | "Tanh" | "Gelu" | "Swish" | "Elu"
        | "Softplus" | "HardSigmoid" | "HardSwish" => pointwise::activation,
        "Softmax" | "LogSoftmax" => pointwise::softmax,
        "MaxPool" | "AveragePool" => windows::pool,
        "GlobalAveragePool" | "GlobalMaxPool" | "ReduceMean" | "ReduceMax" => windows::reduce,
        "Pad" => windows::pad,
        "Identity" | "Dropout" => shapes::identity,
        "Cast" | "CastLike" => shapes::cast,
        "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => shapes::reshape,
        "Transpose" => shapes::transpose,
        "Concat" => shapes::concatenate,
        "Shape" => shapes::shape,
        "Gather" => shapes::gather,
        "Slice" => shapes::slice,
        "Expand" => |draft, step| shapes::expand(draft, step, step.input(0)?, 1),
        "Constant" => |_, step| step.input(0).cloned(),
        "ConstantOfShape" => |draft, step| shapes::expand(draft, step, step.input(1)?, 0),
        name => pointwise::function(name).map(|_| pointwise::arithmetic)?,
    })
}

pub struct Source<'a> {
    pub graph: &'a proto::Graph,
    pub opset: i64,
    /// The initializers.
    pub stored: &'a HashMap<&'a str, Value>,
    /// The value that stands for the input, where that is not the graph's own input.
    pub start: Option<&'a str>,
    /// The length of the model's own file.
    pub bytes: usize,
}

/// The network, and whether scales were folded into its weights.
pub fn translate(source: &Source<'_>, files: &mut Files) -> Translated<(Model, bool)> {
    let Source { graph, opset, stored, start, bytes } = *source;
    let (output, classes) = match classical::scores(graph) {
        Some(found) => found,
        None => (&*main_output(graph)?.name, Vec::new()),
    };
    let (nodes, needed) = needed_for(graph, output, start);
    check_operators(&nodes, opset)?;

    let is_free = |input: &&proto::ValueInfo| {
        !stored.contains_key(&*input.name) && (start.is_some() || needed.contains(&*input.name))
    };
    let [input] = graph.input.iter().filter(is_free).collect::<Vec<_>>()[..] else {
        return unsupported("it does not have exactly one input");
    };
    let initialized = stored.values().filter_map(|value| match value {
        Value::Stored(tensor) if tensor.holds_instead().is_none() => count(tensor.shape()),
        _ => None,
    });
    // Weights may also be the attributes of `Constant` nodes.
    let (mut draft, signal) = start_from(input, initialized.sum::<usize>().max(bytes / 2))?;
    let mut values = stored.clone();
    values.insert(start.unwrap_or(&input.name), Value::Signal(signal));
    for node in nodes {
        let value = run(node, opset, &values, &mut draft, files).map_err(|stop| match stop {
            Stop::Unsupported(cause) => Stop::Unsupported(format!("{}: {cause}", describe(node))),
            bad_file => bad_file,
        })?;
        if let Value::Constant(constant) = &value {
            draft.admit(&constant.shape)?;
        }
        values.insert(&node.output[0], value);
    }

    let (mut last, has_output_axes, mut loss) = match values.get(output) {
        Some(Value::Probabilities(logits)) => (logits.node, false, Some(Loss::CrossEntropy)),
        Some(value) => {
            let signal = value.signal()?;
            (signal.node, signal.shape.iter().filter(|&&size| size > 1).count() > 1, None)
        }
        None => return unsupported(format!("nothing computes its output {output:?}")),
    };
    let node = &draft.graph.nodes()[last];
    if node.operation == Operation::Activation(Activation::Sigmoid) && node.width() == 1 {
        (last, loss) = (node.inputs[0], Some(Loss::CrossEntropy));
    }
    let outputs = draft.graph.nodes()[last].width();
    let last = draft.shaped(last, &[outputs])?;
    let (graph, layers, is_scaled) = draft.finish(last)?;
    if layers.is_empty() {
        return unsupported("it has no dense or convolutional layer");
    }
    if !classes.is_empty() && classes.len() != outputs.max(2) {
        return unsupported("its labels do not fit its outputs");
    }
    let mut operations = graph.nodes().iter().rev().map(|node| &node.operation);
    let end = operations.find(|it| !matches!(it, Operation::Reshape { .. }));
    if !classes.is_empty() && loss.is_none() && end.is_none_or(|it| it.layer().is_none()) {
        return unsupported(
            "its label comes from values that are neither logits nor their softmax",
        );
    }
    loss = loss.or((!classes.is_empty()).then_some(Loss::CrossEntropy));
    let preprocessing = Preprocessing { classes, has_output_axes, ..Preprocessing::default() };
    Ok((Model { graph, layers, init: None, preprocessing, loss }, is_scaled))
}

fn check_operators(nodes: &[&proto::Node], opset: i64) -> Translated<()> {
    let mut seen = HashSet::new();
    let unknown =
        nodes.iter().filter(|node| operator(node).is_none()).map(|node| match &*node.domain {
            "" => node.op_type.clone(),
            domain => format!("{domain}.{}", node.op_type),
        });
    let unknown: Vec<String> = unknown.filter(|name| seen.insert(name.clone())).collect();
    if !unknown.is_empty() {
        let names = some_of(unknown.iter().map(String::as_str), 12);
        return unsupported(format!("it uses {names}, which gengap does not implement"));
    }
    if opset < FIRST_OPSET && nodes.iter().any(|node| node.domain != classical::DOMAIN) {
        return unsupported(format!("its operator set {opset} is older than {FIRST_OPSET}"));
    }
    Ok(())
}

fn start_from(input: &proto::ValueInfo, stored: usize) -> Translated<(Draft, Signal)> {
    let name = &input.name;
    let kind = input.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref());
    let Some(kind) = kind.filter(|kind| float(kind.elem_type).is_some()) else {
        return unsupported(format!("its input {name:?} is not a tensor of floats"));
    };
    let fixed =
        |axis: &proto::Dimension| usize::try_from(axis.dim_value?).ok().filter(|&size| size > 0);
    let sizes: Vec<Option<usize>> =
        kind.shape.iter().flat_map(|shape| &shape.dim).map(fixed).collect();
    let (batch, shape) = match sizes[..] {
        [Some(features)] => (Some(1), Some(vec![features])),
        [batch, ref rest @ ..] if (1..=3).contains(&rest.len()) => {
            (batch, [Some(1)].iter().chain(rest).copied().collect())
        }
        _ => (None, None),
    };
    let Some(shape) = shape else {
        return unsupported(format!(
            "its input {name:?} is not a batch of vectors or images of a fixed size"
        ));
    };
    let example = if shape.len() == 4 || shape.len() == 2 { &shape[1..] } else { &shape[..] };
    Ok((Draft::new(example, batch, stored)?, Signal { node: 0, shape }))
}

fn run(
    node: &proto::Node,
    opset: i64,
    values: &HashMap<&str, Value>,
    draft: &mut Draft,
    files: &mut Files,
) -> Translated<Value> {
    let input = |name: &String| match values.get(&**name) {
        None if !name.is_empty() => {
            unsupported(format!("gengap cannot compute its input {name:?}"))
        }
        value => Ok(value),
    };
    let inputs = node.input.iter().map(input).collect::<Translated<_>>()?;
    let literal;
    let mut step = Step::new(node, opset, inputs);
    if node.op_type.starts_with("Constant") {
        literal = literal_of(&step, files)?;
        step.append(&literal);
    }
    let value =
        operator(node).map_or_else(|| unsupported("it is unknown"), |run| run(draft, &step))?;
    step.check_all_was_read()?;
    Ok(value)
}

/// The value that a `Constant` or `ConstantOfShape` holds as an attribute.
fn literal_of(step: &Step<'_>, files: &mut Files) -> Translated<Value> {
    let scalar = |constant| Constant { shape: Vec::new(), ..constant };
    if let Some(tensor) = step.tensor("value") {
        let value = files.value(&step.node.output[0], tensor)?;
        return if step.operator() == "Constant" { Ok(value) } else { value.reshaped(Vec::new()) };
    }
    let listed = (step.integer("value_int").map(|value| scalar(Constant::integers([value]))))
        .or_else(|| Some(Constant::integers(step.integers("value_ints")?.iter().copied())))
        .or_else(|| step.floats("value_floats").map(|all| Constant::floats(&[all.len()], all)));
    let single = || Constant::floats(&[], &[step.float("value_float").unwrap_or(0.0)]);
    Ok(Value::Constant(listed.unwrap_or_else(single)))
}

fn describe(node: &proto::Node) -> String {
    let name = if node.name.is_empty() { &node.output[0] } else { &node.name };
    format!("{} node {name:?}", node.op_type)
}
