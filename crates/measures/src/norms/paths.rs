//! Path norms.

use gengap_core::model::{Activation, Node, Operation};
use rayon::prelude::*;

use super::propagate::{Power, ln_path_sum};
use crate::Invariance::{Permutation, UnitRescaling};
use crate::sources::NEYSHABUR_2015;
use crate::{Computed, Context, Finding, Invariance, Measure, Need, Shared, skip};

const FAMILY: Measure = Measure {
    source: NEYSHABUR_2015,
    notes: "Computed as the authors' code does: raise the magnitude of every weight and \
    bias to p, feed in all ones, sum the outputs and take the p-th root. So a bias starts a path, \
    max pooling keeps only its strongest input, and mean pooling averages. Residual sums and \
    concatenations add their branches' paths. Activations must be ReLU or leaky ReLU.",
    invariances: &[Permutation, UnitRescaling],
    ..Measure::in_family("Path norms")
};
const OVER_MARGIN: &[Invariance] = &[Permutation, UnitRescaling, Invariance::OutputScaling];

pub(crate) const MEASURES: &[Measure] = [
    with_over_margin! {
        id: "path_norm_l1",
        needs: [Need::Graph],
        summary: "Sum, over every path to an output, of the product of its weights' magnitudes",
        formula: "Σ_paths Π |w|",
        compute: |context| path_norm(context, Power::One),
    },
    with_over_margin! {
        id: "path_norm_l1_5",
        needs: [Need::Graph],
        summary: "The 1.5-norm of the products of weights along paths",
        formula: "(Σ_paths Π |w|^1.5)^(2/3)",
        compute: |context| path_norm(context, Power::OneAndAHalf),
    },
    with_over_margin! {
        id: "path_norm_l2",
        needs: [Need::Graph],
        summary: "The 2-norm of the products of weights along paths",
        formula: "√(Σ_paths Π w²)",
        compute: |context| path_norm(context, Power::Two),
    },
]
.as_flattened();

const POWERS: [Power; 3] = [Power::One, Power::OneAndAHalf, Power::Two];

/// The natural logarithm of the path norm for each of [`POWERS`].
struct PathNorms(Vec<f64>);

impl Shared for PathNorms {
    fn compute(context: &Context) -> Computed<Self> {
        let (model, observer) = (context.model()?, context.observer);
        for node in model.graph.nodes() {
            match node.operation {
                Operation::Activation(Activation::Relu) => {}
                Operation::Activation(Activation::LeakyRelu { slope }) if slope.abs() <= 1.0 => {}
                Operation::Add if is_a_maximum(model.graph.nodes(), node) => {
                    return skip("needs a ReLU before the padding of a max pooling");
                }
                Operation::Activation(_) => return skip("needs ReLU activations alone"),
                _ => {}
            }
        }
        let norms = POWERS.par_iter().map(|&power| {
            Ok(ln_path_sum(&model.graph, &model.layers, power, observer)? / power.exponent())
        });
        norms.collect::<Computed<_>>().map(Self)
    }
}

/// Whether a `sum` is m + ReLU(v − m) for a pooled m, which is how a constant pads a max pooling. It
/// adds no path.
fn is_a_maximum(nodes: &[Node], sum: &Node) -> bool {
    let [pooled, raise] = sum.inputs[..] else { return false };
    let before = |&at: &usize| {
        let is_step = matches!(
            nodes[at].operation,
            Operation::Activation(_) | Operation::Affine { .. } | Operation::Reshape { .. }
        );
        is_step.then(|| nodes[at].inputs[0])
    };
    matches!(nodes[pooled].operation, Operation::Pool { .. })
        && std::iter::successors(Some(raise), before).any(|at| at == pooled)
}

fn path_norm(context: &Context, power: Power) -> Computed<Finding> {
    Ok(Finding::of_ln(context.shared::<PathNorms>()?.0[power as usize]))
}
