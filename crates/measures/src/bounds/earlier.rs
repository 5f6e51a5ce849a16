//! The seven bounds that Neyshabur and colleagues compare.
//!
//! The constants are those of the authors' code for one hidden layer (bneyshabur/
//! over-parametrization); the growth with depth is that of each theorem.

use std::f64::consts::{LN_2, SQRT_2};

use gengap_core::confidence::deviation;
use gengap_core::record::Status;

use super::{chance, ln_inverse_delta, ln_plus};
use crate::Invariance::{LayerRescaling, OutputScaling, Permutation, UnitRescaling};
use crate::context::TrainPass;
use crate::inputs::{InitResponse, InputNorms};
use crate::norms::{
    distances, each, frobenius_norms, from_init, length, ln_product, nonzero_spectral_norms,
};
use crate::size::vc_dimension;
use crate::sources::{NEYSHABUR_2015, NEYSHABUR_2018};
use crate::{Computed, Context, Finding, Measure, Need};

const NOTES: &str = "The formula is the capacity term. The value adds the share of training \
    examples with margin ≤ γ, and 3√(ln(2/δ)/2n). The norms and γ are measured after training, the \
    logarithms that would pay for that are dropped, and biases are ignored.";
const NEEDS: &[Need] = &[Need::DenseRelu, Need::Classes, Need::Margin];
const NEEDS_INIT: &[Need] = &[Need::DenseRelu, Need::Classes, Need::Init, Need::Margin];

const FAMILY: Measure =
    Measure { status: Status::Estimate, notes: NOTES, ..Measure::in_family("Earlier bounds") };

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "vc_bound",
        summary: "Error bound from the count of parameters",
        formula: "training error + √(8·(c·V·ln(e·max(n/V, 1)) + ln(2/δ))/n), where V is \
                  vc_dimension",
        source: "Harvey, Liaw and Mehrabian 2017 (arXiv 1703.02930), as Neyshabur et al. 2018 \
                 evaluate it",
        notes: "The factor c stands in for an extension of the theorem to several classes.",
        needs: &[Need::DenseRelu, Need::Classes],
        invariances: &[Permutation, UnitRescaling, OutputScaling],
        compute: vc_bound,
        ..FAMILY
    },
    Measure {
        id: "l1_inf_bound",
        summary: "Margin bound from the 1-norms of the units' incoming weights",
        formula: "8c·2^(L−1)·l1_inf_product·max_i ‖x_i‖_∞·√ln(2d)/(γ√n)",
        source: "Bartlett and Mendelson 2002, \"Rademacher and Gaussian Complexities\"",
        needs: NEEDS,
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: l1_inf_bound,
        ..FAMILY
    },
    Measure {
        id: "frobenius_bound",
        summary: "Margin bound from the product of Frobenius norms",
        formula: "4√c·2^(L−1)·frobenius_product·‖X‖_F/(γn)",
        source: NEYSHABUR_2015,
        needs: NEEDS,
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: frobenius_bound,
        ..FAMILY
    },
    Measure {
        id: "l3_1_5_bound",
        summary: "Margin bound from the product of (3, 1.5) group norms",
        formula: "4√2·c·2^(L−1)·l3_1_5_product·max_i ‖x_i‖_1.5/(γ·n^(1/3))",
        source: NEYSHABUR_2015,
        needs: NEEDS,
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: l3_1_5_bound,
        ..FAMILY
    },
    Measure {
        id: "spectral_l21_bound",
        summary: "Margin bound from spectral norms and the units' summed distances",
        formula: "144·ln n·ln(2N)·(‖X‖_F + 1)·Π_l s_l·(Σ_l (M_l/s_l)^(2/3))^(3/2)/(γn), where N \
                  counts the parameters and M_l sums the lengths of the rows of W_l − W_l⁰",
        source: "Bartlett, Foster and Telgarsky 2017 (arXiv 1706.08498)",
        needs: NEEDS_INIT,
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: spectral_l21_bound,
        ..FAMILY
    },
    Measure {
        id: "spectral_frobenius_bound",
        summary: "PAC-Bayes margin bound from spectral norms and Frobenius distances",
        formula: "84√2·L·√ln(4L·max_l h_l)·max_i ‖x_i‖·Π_l s_l·√(Σ_l h_l·D_l²/s_l²)/(γ√n)",
        source: "Neyshabur, Bhojanapalli and Srebro 2018 (arXiv 1707.09564)",
        needs: NEEDS_INIT,
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: spectral_frobenius_bound,
        ..FAMILY
    },
    Measure {
        id: "two_layer_bound",
        summary: "The unit-wise bound for one hidden layer, which the three-layer paper extends",
        formula: "the share of margins ≤ γ + 3√2·(√(2c) + 1)·(F₂ + 1)·(D₁·‖X‖_F + ‖W₁⁰X‖_F + \
                  √n)/(γn) + 3√((5h₁ + ln(max(1, γ√n)/δ))/n)",
        source: NEYSHABUR_2018,
        notes: "γ is measured after training, and biases are ignored. The authors' code takes \
                ‖W₁⁰X‖_F after the ReLU, which makes it smaller.",
        needs: &[Need::HiddenLayers(1), Need::Classes, Need::Init, Need::Margin],
        invariances: &[Permutation],
        compute: two_layer_bound,
        ..FAMILY
    },
];

/// n, c and L.
fn sizes(context: &Context) -> Computed<[f64; 3]> {
    let model = context.model()?;
    Ok([context.examples()?, model.graph.outputs() as f64, model.layers.len() as f64])
}

/// The bound whose capacity term, before it is divided by γ, has the logarithm `ln`.
fn margin_bound(context: &Context, ln: f64) -> Computed<Finding> {
    let confidence = deviation(LN_2 + ln_inverse_delta(context), context.train()?.examples());
    with_confidence(context, ln, confidence)
}

fn with_confidence(context: &Context, ln: f64, confidence: f64) -> Computed<Finding> {
    let margin = context.margin()?;
    let (ln, error) = (ln - margin.ln(), context.shared::<TrainPass>()?.0.margin_error(margin));
    let finding = Finding::of_ln(ln_plus(ln, error + confidence)).against(chance(context)?);
    Ok(finding.detail("margin_error", error).detail("capacity", ln.exp()))
}

/// A bound that removes the layers one at a time, at a factor of 2 for each ReLU.
fn peeled_bound(context: &Context, factor: f64, norms: &[f64]) -> Computed<Finding> {
    margin_bound(context, factor.ln() + (norms.len() - 1) as f64 * LN_2 + ln_product(norms))
}

fn vc_bound(context: &Context) -> Computed<Finding> {
    let ([n, c, _], dimension) = (sizes(context)?, vc_dimension(&context.model()?.layers));
    let growth = c * dimension * (1.0 + (n / dimension).max(1.0).ln());
    let capacity = (8.0 * (growth + LN_2 + ln_inverse_delta(context)) / n).sqrt();
    let error = context.shared::<TrainPass>()?.0.margin_error(0.0);
    Ok(Finding::of(error + capacity).against(chance(context)?).detail("capacity", capacity))
}

fn l1_inf_bound(context: &Context) -> Computed<Finding> {
    let ([n, c, _], features) = (sizes(context)?, context.train()?.width() as f64);
    let inputs = context.shared::<InputNorms>()?.max_inf * (2.0 * features).ln().sqrt();
    peeled_bound(context, 8.0 * c * inputs / n.sqrt(), &each(context, |layer| Ok(layer.l1_inf))?)
}

fn frobenius_bound(context: &Context) -> Computed<Finding> {
    let ([n, c, _], inputs) = (sizes(context)?, context.shared::<InputNorms>()?.frobenius());
    peeled_bound(context, 4.0 * c.sqrt() * inputs / n, &frobenius_norms(context)?)
}

fn l3_1_5_bound(context: &Context) -> Computed<Finding> {
    let ([n, c, _], inputs) = (sizes(context)?, context.shared::<InputNorms>()?.max_1_5);
    let norms = each(context, |layer| Ok(layer.l3_1_5))?;
    peeled_bound(context, 4.0 * SQRT_2 * c * inputs / n.cbrt(), &norms)
}

fn spectral_l21_bound(context: &Context) -> Computed<Finding> {
    let (n, spectral) = (context.examples()?, nonzero_spectral_norms(context)?);
    let parameters: f64 = each(context, |layer| Ok(layer.parameters as f64))?.iter().sum();
    let moves = each(context, |layer| from_init(layer.l2_1_distance))?;
    let ratios: f64 = moves.iter().zip(&spectral).map(|(m, s)| (m / s).powf(2.0 / 3.0)).sum();
    let inputs = context.shared::<InputNorms>()?.frobenius() + 1.0;
    let factor = 144.0 * n.ln() * (2.0 * parameters).ln() * inputs * ratios.powf(1.5) / n;
    margin_bound(context, factor.ln() + ln_product(&spectral))
}

fn spectral_frobenius_bound(context: &Context) -> Computed<Finding> {
    let ([n, _, depth], spectral) = (sizes(context)?, nonzero_spectral_norms(context)?);
    let (widths, moves) = (each(context, |layer| Ok(layer.shape[0] as f64))?, distances(context)?);
    let ratios = length((0..widths.len()).map(|l| widths[l].sqrt() * moves[l] / spectral[l]));
    let tail = (4.0 * depth * widths.iter().copied().fold(0.0, f64::max)).ln().sqrt();
    let radius = context.shared::<InputNorms>()?.radius();
    let factor = 84.0 * SQRT_2 * depth * tail * radius * ratios / n.sqrt();
    margin_bound(context, factor.ln() + ln_product(&spectral))
}

fn two_layer_bound(context: &Context) -> Computed<Finding> {
    let ([n, c, _], layers) = (sizes(context)?, context.layers()?);
    let moved = distances(context)?[0] * context.shared::<InputNorms>()?.frobenius();
    let first = moved + context.shared::<InitResponse>()?.plain + n.sqrt();
    let factor = 3.0 * SQRT_2 * ((2.0 * c).sqrt() + 1.0) * (layers[1].frobenius + 1.0) * first / n;
    let cover = 5.0 * layers[0].shape[0] as f64 + (context.margin()? * n.sqrt()).max(1.0).ln();
    with_confidence(context, factor.ln(), 3.0 * ((cover + ln_inverse_delta(context)) / n).sqrt())
}
