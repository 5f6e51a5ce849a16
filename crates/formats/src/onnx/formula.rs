//! Activations that exporters spell as several operators, such as GELU, SiLU and hard swish.
//!
//! The spellings differ between exporters and their versions, so none is matched as a pattern.
//! A formula in one value is evaluated at many points and compared with each known activation.

use std::collections::BTreeSet;
use std::rc::Rc;

use gengap_core::model::{Activation, Graph, Operation};

const SPELT_OUT: [Activation; 6] = [
    Activation::Relu,
    Activation::Gelu,
    Activation::GeluTanh,
    Activation::Silu,
    Activation::HardSwish,
    Activation::Softplus,
];
/// The longest spelling, GELU's tanh form, has 17 parts.
const MAX_PARTS: usize = 64;
/// The two forms of GELU differ by up to 5e-4, and constants rounded to `f32` by 1e-7.
const TOLERANCE: f64 = 5e-6;

/// A function of up to three numbers.
pub type Function = fn([f64; 3]) -> f64;

pub enum Formula {
    Node(usize),
    Number(f64),
    Activation(Activation, Rc<Formula>),
    Operator { name: String, function: Function, operands: Vec<Rc<Formula>> },
}

impl Formula {
    /// This and all that it is made of.
    fn parts(&self) -> Vec<&Self> {
        let operands = match self {
            Self::Node(_) | Self::Number(_) => &[],
            Self::Activation(_, operand) => std::slice::from_ref(operand),
            Self::Operator { operands, .. } => &operands[..],
        };
        operands.iter().flat_map(|operand| operand.parts()).chain([self]).collect()
    }

    /// Why this cannot be run.
    pub fn complaint(&self) -> String {
        let mut names = Vec::new();
        for part in self.parts() {
            if let Self::Operator { name, .. } = part
                && !names.contains(&&**name)
            {
                names.push(name);
            }
        }
        format!("it needs {} in a form that gengap does not implement", names.join(", "))
    }

    /// The one node of which this is a function, value by value, if there is one.
    pub fn argument(&self, graph: &Graph) -> Option<usize> {
        let parts = self.parts();
        let node = |part: &&Self| if let Self::Node(node) = part { Some(*node) } else { None };
        let mut nodes: BTreeSet<usize> = parts.iter().filter_map(node).collect();
        for _ in parts.len()..MAX_PARTS {
            let last = nodes.pop_last()?;
            if nodes.is_empty() {
                return Some(last);
            }
            let last = &graph.nodes()[last];
            apply(&last.operation, 0.0)?;
            nodes.insert(last.inputs[0]);
        }
        None
    }

    /// The activation that this formula in the node `argument` is, if it is one.
    pub fn activation(&self, graph: &Graph, argument: usize) -> Option<Activation> {
        // Round points would miss a rounding, and evenly spaced ones a threshold near zero.
        let even = (-320..=320).map(|step| f64::from(step) / 31.7);
        let scales = (-30..40).flat_map(|power| [1.0, -1.0].map(|sign| sign * 1.5_f64.powi(power)));
        let points = even.chain(scales).map(|x| (x, self.at(graph, argument, x)));
        let points: Vec<(f64, f64)> = points.collect();
        SPELT_OUT.into_iter().find(|activation| {
            points.iter().all(|&(x, y)| {
                let expected = f64::from(activation.at(x as f32)[0]);
                (y - expected).abs() <= TOLERANCE * (1.0 + expected.abs())
            })
        })
    }

    fn at(&self, graph: &Graph, argument: usize, x: f64) -> f64 {
        match self {
            Self::Node(node) if *node == argument => x,
            Self::Node(node) => {
                let node = &graph.nodes()[*node];
                let input = Self::Node(node.inputs[0]).at(graph, argument, x);
                apply(&node.operation, input).unwrap_or(f64::NAN)
            }
            Self::Number(number) => *number,
            Self::Activation(activation, operand) => {
                activation.at(operand.at(graph, argument, x) as f32)[0].into()
            }
            Self::Operator { function, operands, .. } => function(std::array::from_fn(|index| {
                operands.get(index).map_or(0.0, |operand| operand.at(graph, argument, x))
            })),
        }
    }
}

/// The operation's result for `x`, if it treats every value alike.
fn apply(operation: &Operation, x: f64) -> Option<f64> {
    let only = |all: &[f32]| all.iter().all(|&each| each == all[0]).then(|| f64::from(all[0]));
    match operation {
        Operation::Activation(activation) => Some(activation.at(x as f32)[0].into()),
        Operation::Affine { scale, shift } => Some(only(scale)? * x + only(shift)?),
        _ => None,
    }
}
