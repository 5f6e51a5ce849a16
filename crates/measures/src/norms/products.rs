//! Products of one norm of every layer.

use gengap_core::model::{Node, Operation};

use super::{each, frobenius_norms, ln_product, spectral_norms};
use crate::Invariance::{LayerRescaling, Permutation};
use crate::sources::{JIANG_2020, NEYSHABUR_2015};
use crate::{Computed, Context, Finding, Invariance, Measure, Need, Part};

const SCHATTEN_SOURCE: &str = "Neyshabur's generalization-bounds code, after Golowich, Rakhlin and \
    Shamir 2018 (arXiv 1712.06541)";

const FAMILY: Measure = Measure {
    source: NEYSHABUR_2015,
    notes: "A convolution counts as its kernel, reshaped to out × the rest.",
    invariances: &[Permutation, LayerRescaling],
    is_product: true,
    ..Measure::in_family("Products of norms")
};
const OVER_MARGIN: &[Invariance] = &[Permutation, LayerRescaling, Invariance::OutputScaling];

pub(crate) const MEASURES: &[Measure] = [
    with_over_margin! {
        id: "frobenius_product",
        needs: [],
        summary: "Product of the layers' Frobenius norms",
        formula: "Π_l F_l",
        notes: "Jiang et al. 2020 use the square.",
        compute: |context| Ok(product(context, &frobenius_norms(context)?)),
    },
    with_over_margin! {
        id: "spectral_product",
        needs: [],
        summary: "Product of the layers' spectral norms: a Lipschitz constant of a ReLU chain",
        formula: "Π_l s_l",
        source: JIANG_2020,
        of_operators: true,
        notes: "The source uses the square. Batch norm counts in a module or a graph. Position embeddings do not, in a module without layer norm. Of weights alone, or beside layer norm, a skip connection or another step that stretches, it is the matrices' product and no Lipschitz constant.",
        compute: |context| Ok(product(context, &spectral_norms(context)?)),
    },
    with_over_margin! {
        id: "trace_product",
        needs: [Need::Norms(Part::Spectrum)],
        summary: "Product of the layers' trace norms",
        formula: "Π_l Σ_i σ_i(W_l), over the singular values σ_i",
        source: SCHATTEN_SOURCE,
        compute: |context| schatten_product(context, 1.0),
    },
    with_over_margin! {
        id: "schatten_1_5_product",
        needs: [Need::Norms(Part::Spectrum)],
        summary: "Product of the 1.5-norms of the layers' singular values",
        formula: "Π_l (Σ_i σ_i(W_l)^1.5)^(2/3), over the singular values σ_i",
        source: SCHATTEN_SOURCE,
        compute: |context| schatten_product(context, 1.5),
    },
    with_over_margin! {
        id: "l1_inf_product",
        needs: [],
        summary: "Product of each layer's largest 1-norm of a unit's incoming weights",
        formula: "Π_l max_i ‖row i of W_l‖₁",
        compute: |context| Ok(product(context, &each(context, |layer| Ok(layer.l1_inf))?)),
    },
    with_over_margin! {
        id: "l3_1_5_product",
        needs: [],
        summary: "Product of the layers' (3, 1.5) group norms",
        formula: "Π_l (Σ_i ‖row i of W_l‖₃^1.5)^(2/3)",
        compute: |context| Ok(product(context, &each(context, |layer| Ok(layer.l3_1_5))?)),
    },
]
.as_flattened();

fn schatten_product(context: &Context, p: f64) -> Computed<Finding> {
    Ok(product(context, &each(context, |layer| Ok(layer.spectrum.as_ref()?.schatten(p)))?))
}

fn product(context: &Context, norms: &[f64]) -> Finding {
    over_layers(context, ln_over_layers(context, norms))
}

/// The logarithm of the product of `norms`, and of the largest factor of each scale that could not be
/// folded into a layer, as one of the inputs or after a ReLU cannot.
pub(super) fn ln_over_layers(context: &Context, norms: &[f64]) -> f64 {
    let nodes = context.model().map_or(&[][..], |model| model.graph.nodes());
    let gains = (0..nodes.len()).filter_map(|at| gain(nodes, at));
    ln_product(norms) + gains.map(|gain| f64::from(gain).ln()).sum::<f64>()
}

/// The largest factor of this node, if it scales the signal on every way through the network, and does
/// not just make a mean of a sum of branches.
fn gain(nodes: &[Node], at: usize) -> Option<f32> {
    let Operation::Affine { scale, .. } = &nodes[at].operation else { return None };
    let is_bypassed = nodes[at + 1..].iter().flat_map(|it| &it.inputs).any(|&it| it < at);
    let terms = (1.0 / scale[0]).round();
    let is_mean = nodes[nodes[at].inputs[0]].operation == Operation::Add
        && scale.iter().all(|it| (it * terms - 1.0).abs() < 1e-6);
    scale.iter().map(|it| it.abs()).reduce(f32::max).filter(|_| !is_bypassed && !is_mean)
}

/// A value built on a product over the layers, with a caveat wherever the network is known to be
/// more than those layers, one after another.
pub(super) fn over_layers(context: &Context, ln: f64) -> Finding {
    let finding = Finding::of_ln(ln);
    let Ok(model) = context.model() else { return finding };
    let operations = || model.graph.nodes().iter().map(|node| &node.operation);
    let caveat = if !model.graph.is_chain() {
        "the graph has branches, which a product over its layers ignores"
    } else if operations().filter_map(Operation::layer).count() > model.layers.len() {
        "a layer that is applied more than once is counted once"
    } else {
        return finding;
    };
    finding.note(caveat)
}
