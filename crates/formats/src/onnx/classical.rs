//! What skl2onnx writes: ONNX's operators for classical models, and a label for an output.

use gengap_core::model::{Layer, Operation};

use super::draft::Draft;
use super::proto::{Graph, Node};
use super::step::Step;
use super::value::{Constant, Signal, Translated, Value, unsupported};

pub const DOMAIN: &str = "ai.onnx.ml";

/// `LinearClassifier` and `LinearRegressor`, as far as their scores.
pub fn linear(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    step.ignore(&["classlabels_ints", "classlabels_strings", "multi_class", "targets"]);
    match step.operator() {
        "LinearClassifier" => step.choice("post_transform", &["NONE", "SOFTMAX", "LOGISTIC"]),
        _ => step.choice("post_transform", &["NONE"]),
    }?;
    let (signal, mut weight) = (step.signal()?, step.floats("coefficients").unwrap_or_default());
    let (columns, mut bias) = (signal.count(), step.floats("intercepts"));
    let mut rows = weight.len() / columns;
    if rows == 0 || rows * columns != weight.len() || bias.is_some_and(|it| it.len() != rows) {
        return unsupported("its coefficients do not fit its input");
    }
    // A model of two classes has one score, which is stored beside its own negative.
    let is_mirrored = |all: &[f32]| all.iter().zip(&all[all.len() / 2..]).all(|(a, b)| *a == -b);
    if rows == 2
        && step.operator() == "LinearClassifier"
        && is_mirrored(weight)
        && bias.is_none_or(is_mirrored)
    {
        (rows, weight, bias) = (1, &weight[columns..], bias.map(|it| &it[1..]));
    }
    let (name, shape) = (step.operator().to_owned(), vec![rows, columns]);
    let layer =
        draft.add_layer(Layer { name, shape, weight: weight.to_vec(), bias: bias.map(Vec::from) });
    let input = draft.shaped(signal.node, &[columns])?;
    Ok(Value::Signal(Signal {
        node: draft.push(Operation::Dense { layer }, &[input])?,
        shape: vec![1, rows],
    }))
}

/// `Scaler`, which is `(x − offset) · scale`.
pub fn scaler(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let (scale, offset) =
        (step.floats("scale").unwrap_or(&[1.0]), step.floats("offset").unwrap_or(&[0.0]));
    let [scale, offset] = [scale, offset].map(|all| Constant::floats(&[all.len()], all));
    let shift = Constant { values: offset.values.iter().map(|it| -it).collect(), ..offset };
    let centred = draft.affine(step.signal()?, &Constant::floats(&[], &[1.0]), &shift)?;
    draft.affine(&centred, &scale, &Constant::floats(&[], &[0.0])).map(Value::Signal)
}

/// Where an output is a label: the value whose largest entry decides it, and the classes.
pub fn scores(graph: &Graph) -> Option<(&str, Vec<String>)> {
    let maker = |value: &str| {
        graph.node.iter().find(|node| node.output.first().is_some_and(|it| it == value))
    };
    // The node that made a value, before any change of its type or shape.
    let origin = |value: &str| {
        let is_form = |node: &Node| ["Cast", "Identity", "Reshape"].contains(&&*node.op_type);
        let earlier = std::iter::successors(maker(value), |node| maker(node.input.first()?));
        earlier.take(8).find(|node| !is_form(node))
    };
    let node = origin(&graph.output.first()?.name).filter(|node| node.domain == DOMAIN)?;
    let spelt = |numbers: Vec<i64>, texts: &[Vec<u8>]| -> Vec<String> {
        let texts = texts.iter().map(|text| String::from_utf8_lossy(text).into_owned());
        numbers.iter().map(i64::to_string).chain(texts).collect()
    };
    if node.op_type == "LinearClassifier" {
        let classes = node.attribute.iter().find(|it| it.name.starts_with("classlabels_"))?;
        return Some((&node.output[0], spelt(classes.ints.clone(), &classes.strings)));
    }
    let ([classes, place], "ArrayFeatureExtractor") = (&node.input[..], &*node.op_type) else {
        return None;
    };
    let classes = graph.initializer.iter().find(|it| it.name == *classes)?;
    let numbers =
        classes.int32_data.iter().map(|&it| it.into()).chain(classes.int64_data.iter().copied());
    let mut scores = origin(place).filter(|it| it.op_type == "ArgMax")?.input.first()?;
    // Two classes have 1 − p beside a sigmoid's p.
    if let Some(both) = origin(scores).filter(|it| it.op_type == "Concat" && it.input.len() == 2)
        && origin(&both.input[0])
            .is_some_and(|it| it.op_type == "Sub" && it.input.get(1) == Some(&both.input[1]))
    {
        scores = &both.input[1];
    }
    Some((scores, spelt(numbers.collect(), &classes.string_data)))
}
