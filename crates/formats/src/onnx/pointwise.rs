//! Operators that work value by value: arithmetic, activations and batch norm.

use std::rc::Rc;

use gengap_core::model::{Activation, Operation};

use super::draft::Draft;
use super::formula::{Formula, Function};
use super::step::{Step, axis};
use super::value::{Constant, Signal, Translated, Value, broadcast, unsupported};

/// An arithmetic operator's function, and how many operands it takes.
pub fn function(operator: &str) -> Option<(Function, usize)> {
    Some(match operator {
        "Add" | "Sum" => (|[a, b, _]| a + b, 2),
        "Sub" => (|[a, b, _]| a - b, 2),
        "Mul" => (|[a, b, _]| a * b, 2),
        "Div" => (|[a, b, _]| a / b, 2),
        "Mod" => (|[a, b, _]| a - b * (a / b).floor(), 2),
        "Pow" => (|[a, b, _]| a.powf(b), 2),
        "Max" => (|[a, b, _]| a.max(b), 2),
        "Min" => (|[a, b, _]| a.min(b), 2),
        "Equal" => (|[a, b, _]| (a == b).into(), 2),
        "Greater" => (|[a, b, _]| (a > b).into(), 2),
        "Less" => (|[a, b, _]| (a < b).into(), 2),
        "Where" => (|[test, a, b]| if test == 0.0 { b } else { a }, 3),
        "Neg" => (|[a, ..]| -a, 1),
        "Sqrt" => (|[a, ..]| a.sqrt(), 1),
        "Reciprocal" => (|[a, ..]| a.recip(), 1),
        "Floor" => (|[a, ..]| a.floor(), 1),
        "Ceil" => (|[a, ..]| a.ceil(), 1),
        "Exp" => (|[a, ..]| a.exp(), 1),
        "Log" => (|[a, ..]| a.ln(), 1),
        "Erf" => (|[a, ..]| libm::erf(a), 1),
        _ => return None,
    })
}

pub fn arithmetic(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let (operator, operands) = (step.operator(), step.inputs().collect::<Vec<_>>());
    step.require("fmod", 0)?;
    match (operator, &operands[..]) {
        ("Log", [logits @ Value::Probabilities(_)]) => Ok((*logits).clone()),
        ("Sum" | "Max" | "Min", [first, rest @ ..]) => rest
            .iter()
            .try_fold((*first).clone(), |so_far, next| apply(draft, operator, &[&so_far, next])),
        _ => apply(draft, operator, &operands),
    }
}

fn apply(draft: &mut Draft, operator: &str, operands: &[&Value]) -> Translated<Value> {
    let Some((function, _)) = function(operator).filter(|&(_, count)| count == operands.len())
    else {
        return unsupported(format!("it has {} inputs", operands.len()));
    };
    let shape =
        operands.iter().try_fold(Vec::new(), |shape, each| broadcast(&shape, each.shape()?))?;
    if operands.iter().all(|operand| operand.is_constant()) {
        draft.admit(&shape)?;
        return of_constants(operator, function, operands, shape);
    }
    for operand in operands.iter().filter(|operand| !operand.is_constant()) {
        if operand.shape()?.iter().product::<usize>() != shape.iter().product::<usize>() {
            return unsupported("it broadcasts a value that is computed from the input");
        }
    }
    let as_signal = |signal: &Signal| Signal { node: signal.node, shape: shape.clone() };
    let (zero, one, minus) = (number(0.0), number(1.0), number(-1.0));
    let mapped = |value: &Value, map: fn(f64) -> f64| -> Translated<Constant> {
        let values = value.weights()?.into_iter().map(|value| map(value.into())).collect();
        Ok(Constant { shape: value.shape()?.to_vec(), values, is_integer: false })
    };
    let (signal, scale, shift) = match (operator, operands) {
        ("Add" | "Sum" | "Sub", [Value::Signal(a), Value::Signal(b)]) => {
            let b = if operator == "Sub" { draft.affine(b, &minus, &zero)? } else { b.clone() };
            let common = draft.shape(a.node).to_vec();
            let inputs = [a.node, draft.shaped(b.node, &common)?];
            return Ok(Value::Signal(Signal { node: draft.push(Operation::Add, &inputs)?, shape }));
        }
        ("Neg", [Value::Signal(x)]) => (x, minus, zero),
        (_, [Value::Signal(x), c] | [c, Value::Signal(x)]) if c.is_constant() => {
            match (operator, operands[1].is_constant()) {
                ("Add" | "Sum", _) => (x, one, mapped(c, |c| c)?),
                ("Mul", _) => (x, mapped(c, |c| c)?, zero),
                ("Sub", true) => (x, one, mapped(c, |c| -c)?),
                ("Sub", false) => (x, minus, mapped(c, |c| c)?),
                ("Div", true) => (x, mapped(c, f64::recip)?, zero),
                _ => return of_formulas(draft, operator, function, operands, shape),
            }
        }
        _ => return of_formulas(draft, operator, function, operands, shape),
    };
    draft.affine(&as_signal(signal), &scale, &shift).map(Value::Signal)
}

fn number(value: f32) -> Constant {
    Constant::floats(&[], &[value])
}

fn of_constants(
    operator: &str,
    function: Function,
    operands: &[&Value],
    shape: Vec<usize>,
) -> Translated<Value> {
    let operands = operands.iter().map(|operand| operand.constant()?.expanded(&shape));
    let operands = operands.collect::<Translated<Vec<_>>>()?;
    // A power has its base's type, a choice that of its branches, and a comparison gives flags.
    let is_integer = matches!(operator, "Equal" | "Greater" | "Less")
        || operands[usize::from(operator == "Where")].is_integer;
    let at = |index: usize| {
        let value = function([0, 1, 2].map(|n| operands.get(n).map_or(0.0, |it| it.values[index])));
        if is_integer { value.trunc() } else { value }
    };
    let values = (0..shape.iter().product()).map(at).collect();
    Ok(Value::Constant(Constant { shape, values, is_integer }))
}

fn of_formulas(
    draft: &mut Draft,
    operator: &str,
    function: Function,
    operands: &[&Value],
    shape: Vec<usize>,
) -> Translated<Value> {
    let formula = |operand: &&Value| match operand {
        Value::Formula(formula, _) => Ok(formula.clone()),
        _ if operand.is_constant() => match *operand.constant()?.values {
            [number] => Ok(Rc::new(Formula::Number(number))),
            _ => match operands.iter().find(|each| matches!(each, Value::Formula(..))) {
                Some(Value::Formula(unfinished, _)) => unsupported(unfinished.complaint()),
                _ => unsupported("gengap implements it only with a single number"),
            },
        },
        _ => Ok(Rc::new(Formula::Node(operand.signal()?.node))),
    };
    let operands = operands.iter().map(formula).collect::<Translated<_>>()?;
    resolve(draft, Formula::Operator { name: operator.to_owned(), function, operands }, shape)
}

/// An activation's node if the formula is one by now, or else the formula.
fn resolve(draft: &mut Draft, formula: Formula, shape: Vec<usize>) -> Translated<Value> {
    let Some(argument) = formula.argument(&draft.graph) else {
        return unsupported(formula.complaint());
    };
    let Some(activation) = formula.activation(&draft.graph, argument) else {
        return Ok(Value::Formula(Rc::new(formula), shape));
    };
    let node = draft.push(Operation::Activation(activation), &[argument])?;
    Ok(Value::Signal(Signal { node, shape }))
}

pub fn activation(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let leaky =
        |slope| if slope == 0.0 { Activation::Relu } else { Activation::LeakyRelu { slope } };
    let finite = |name, default| match step.float(name).unwrap_or(default) {
        value if value.is_finite() => Ok(value),
        _ => unsupported(format!("its attribute {name} is not finite")),
    };
    let activation = match step.operator() {
        "Relu" => Activation::Relu,
        "LeakyRelu" => leaky(finite("alpha", 0.01)?),
        "PRelu" => match step.input(1)?.weights()?[..] {
            [slope, ..] if !slope.is_finite() => return unsupported("its slope is not finite"),
            [slope, ref rest @ ..] if rest.iter().all(|&other| other == slope) => leaky(slope),
            _ => return unsupported("its slope differs between channels"),
        },
        "Clip" => {
            let low = step.number("min", 1)?.map_or(f32::MIN, |low| (low as f32).max(f32::MIN));
            let high = step.number("max", 2)?.map_or(f32::MAX, |high| (high as f32).min(f32::MAX));
            let is_relu = (low, high) == (0.0, f32::MAX);
            if is_relu { Activation::Relu } else { Activation::Clip { low, high } }
        }
        "Sigmoid" => Activation::Sigmoid,
        "Tanh" => Activation::Tanh,
        "Gelu" if step.choice("approximate", &["none", "tanh"])? == "tanh" => Activation::GeluTanh,
        "Gelu" => Activation::Gelu,
        "Swish" if finite("alpha", 1.0)? == 1.0 => Activation::Silu,
        "Elu" => Activation::Elu { alpha: finite("alpha", 1.0)? },
        "Softplus" => Activation::Softplus,
        "HardSigmoid" => {
            Activation::HardSigmoid { slope: finite("alpha", 0.2)?, offset: finite("beta", 0.5)? }
        }
        "HardSwish" => Activation::HardSwish,
        _ => return unsupported("gengap implements it only with alpha = 1"),
    };
    if let Value::Formula(formula, shape) = step.input(0)? {
        return resolve(draft, Formula::Activation(activation, formula.clone()), shape.clone());
    }
    let signal = step.signal()?;
    let node = draft.push(Operation::Activation(activation), &[signal.node])?;
    Ok(Value::Signal(Signal { node, shape: signal.shape.clone() }))
}

/// `γ · (x − mean) / √(variance + ε) + β` for each channel.
pub fn batch_norm(draft: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    step.ignore(&["momentum"]);
    step.require("training_mode", 0)?;
    step.require("spatial", 1)?;
    if step.node.output.iter().skip(1).any(|output| !output.is_empty()) {
        return unsupported("it is in training mode; call model.eval() before exporting");
    }
    let (signal, epsilon) = (step.signal()?, f64::from(step.float("epsilon").unwrap_or(1e-5)));
    let &[1, channels, ..] = &signal.shape[..] else { return unsupported("it has no channels") };
    let part = |index| match step.input(index)?.weights()? {
        values if values.len() == channels => Ok(values.into_iter().map(f64::from).collect()),
        _ => unsupported::<Vec<f64>>(format!("its statistics do not fit {channels} channels")),
    };
    let (gamma, beta, mean, variance) = (part(1)?, part(2)?, part(3)?, part(4)?);
    let scale = |channel: usize| gamma[channel] / (variance[channel] + epsilon).sqrt();
    let by_channel = |value: &dyn Fn(usize) -> f64| Constant {
        shape: [vec![channels], vec![1; signal.shape.len() - 2]].concat(),
        values: (0..channels).map(value).collect(),
        is_integer: false,
    };
    let shift = by_channel(&|channel| beta[channel] - scale(channel) * mean[channel]);
    draft.affine(signal, &by_channel(&scale), &shift).map(Value::Signal)
}

/// Softmax or its logarithm, which is left off if nothing else follows it.
pub fn softmax(_: &mut Draft, step: &Step<'_>) -> Translated<Value> {
    let signal = match step.input(0)? {
        Value::Probabilities(_) => return unsupported("it follows another Softmax"),
        input => input.signal()?,
    };
    // Before version 13 it spans every axis from the given one on.
    let is_old = step.opset < 13;
    let first =
        axis(step.integer("axis").unwrap_or(if is_old { 1 } else { -1 }), signal.shape.len())?;
    let spanned = &signal.shape[first..if is_old { signal.shape.len() } else { first + 1 }];
    if spanned.iter().product::<usize>() != signal.count() {
        return unsupported("it does not span all of an example's outputs");
    }
    if signal.count() == 1 {
        return unsupported("it has one value, and so is constant");
    }
    Ok(Value::Probabilities(signal.clone()))
}
