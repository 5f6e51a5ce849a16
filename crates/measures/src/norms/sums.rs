//! Sums over the layers, and the measures that mix sums with products.

use super::products::{ln_over_layers, over_layers};
use super::{
    distances, frobenius_norms, from_init, length, nonzero_spectral_norms, spectral_norms,
};
use crate::Invariance::{LayerRescaling, OutputScaling, Permutation};
use crate::layers::{Known, LayerNorms};
use crate::sources::{JIANG_2020, NEYSHABUR_2018};
use crate::{Computed, Context, Finding, Measure, Need, Part, Skip};

const SQUARED_IN_SOURCE: &str = "The source uses the square.";
const PAC_BAYES_SOURCE: &str = "Neyshabur, Bhojanapalli and Srebro 2018 (arXiv 1707.09564), in \
    the form of Jiang et al. 2020";

const FAMILY: Measure = Measure { source: JIANG_2020, ..Measure::in_family("Sums of norms") };
const PRODUCT: Measure = Measure { is_product: true, ..FAMILY };
const OPERATORS: Measure = Measure { of_operators: true, ..PRODUCT };

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "weight_norm",
        summary: "Length of all the weights together",
        formula: "√(Σ_l F_l²)",
        notes: SQUARED_IN_SOURCE,
        invariances: &[Permutation],
        in_parameters: true,
        compute: |context| Ok(Finding::of(length(frobenius_norms(context)?))),
        ..FAMILY
    },
    Measure {
        id: "distance",
        summary: "How far the weights moved from their start",
        formula: "√(Σ_l D_l²)",
        notes: SQUARED_IN_SOURCE,
        needs: &[Need::SomeInit],
        invariances: &[Permutation],
        in_parameters: true,
        compute: |context| moved(context, |layer| from_init(layer.distance)),
        ..FAMILY
    },
    Measure {
        id: "spectral_distance",
        summary: "How far the weights moved from their start, in spectral norm",
        formula: "√(Σ_l ‖W_l − W_l⁰‖₂²)",
        notes: "The source uses the square. A convolution counts as its operator in a graph whose \
                layers are the model's own parameters, and otherwise as its reshaped kernel.",
        needs: &[Need::SomeInit, Need::Norms(Part::SpectralDistance)],
        invariances: &[Permutation],
        in_parameters: true,
        compute: |context| moved(context, |layer| layer.spectral_distance.clone()),
        ..FAMILY
    },
    Measure {
        id: "stable_rank_sum",
        summary: "Sum of the layers' stable ranks",
        formula: "Σ_l F_l²/s_l²",
        notes: "For a convolution in a graph whose layers are the model's own parameters, s_l is \
                the true operator's norm. Otherwise, as in a module with batch norm, it is the \
                reshaped kernel's, as in the layer's own stable_rank.",
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        in_parameters: true,
        compute: |context| {
            Ok(Finding::of(relative_length(context, frobenius_norms(context)?)?.powi(2)))
        },
        ..FAMILY
    },
    Measure {
        id: "spectral_sum",
        summary: "Sum of squared spectral norms, once the layers are rescaled to be equal",
        formula: "L·(Π_l s_l²)^(1/L)",
        invariances: &[Permutation, LayerRescaling],
        compute: |context| Ok(balanced_sum(context, &spectral_norms(context)?, 1.0)),
        ..OPERATORS
    },
    Measure {
        id: "spectral_sum_over_margin",
        summary: "spectral_sum of the network scaled to margin 1",
        formula: "L·(Π_l s_l²/γ²)^(1/L)",
        needs: &[Need::Margin],
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| Ok(balanced_sum(context, &spectral_norms(context)?, context.margin()?)),
        ..OPERATORS
    },
    Measure {
        id: "frobenius_sum",
        summary: "Sum of squared Frobenius norms, once the layers are rescaled to be equal",
        formula: "L·(Π_l F_l²)^(1/L)",
        invariances: &[Permutation, LayerRescaling],
        compute: |context| Ok(balanced_sum(context, &frobenius_norms(context)?, 1.0)),
        ..PRODUCT
    },
    Measure {
        id: "frobenius_sum_over_margin",
        summary: "frobenius_sum of the network scaled to margin 1",
        formula: "L·(Π_l F_l²/γ²)^(1/L)",
        needs: &[Need::Margin],
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| Ok(balanced_sum(context, &frobenius_norms(context)?, context.margin()?)),
        ..PRODUCT
    },
    Measure {
        id: "spectral_complexity",
        summary: "The main term of the spectrally normalized margin bound",
        formula: "Π_l s_l·√(Σ_l F_l²/s_l²)/γ",
        source: PAC_BAYES_SOURCE,
        notes: "Jiang et al. use the square.",
        needs: &[Need::Margin],
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| spectral_complexity(context, frobenius_norms(context)?),
        ..OPERATORS
    },
    Measure {
        id: "spectral_complexity_init",
        summary: "spectral_complexity with distances from the start",
        formula: "Π_l s_l·√(Σ_l D_l²/s_l²)/γ",
        source: PAC_BAYES_SOURCE,
        notes: "Jiang et al. use the square.",
        needs: &[Need::Init, Need::Margin],
        invariances: &[Permutation, LayerRescaling, OutputScaling],
        compute: |context| spectral_complexity(context, distances(context)?),
        ..OPERATORS
    },
    Measure {
        id: "unit_wise_capacity",
        summary: "The capacity term that falls as one hidden layer grows wider",
        formula: "F₂·(D₁ + ‖W₁⁰‖₂)",
        source: NEYSHABUR_2018,
        needs: &[Need::HiddenLayers(1), Need::Init, Need::Norms(Part::InitSpectral)],
        invariances: &[Permutation, LayerRescaling],
        compute: |context| {
            let layers = context.layers()?;
            let start = layers[0].init_spectral.clone().map_err(Skip::Because)?;
            Ok(Finding::of(layers[1].frobenius * (distances(context)?[0] + start)))
        },
        ..FAMILY
    },
];

fn balanced_sum(context: &Context, norms: &[f64], margin: f64) -> Finding {
    let depth = norms.len() as f64;
    over_layers(context, depth.ln() + 2.0 * (ln_over_layers(context, norms) - margin.ln()) / depth)
}

/// √(Σ norm_l²/s_l²).
fn relative_length(context: &Context, norms: Vec<f64>) -> Computed<f64> {
    let spectral = nonzero_spectral_norms(context)?;
    Ok(length(norms.iter().zip(spectral).map(|(norm, spectral)| norm / spectral)))
}

fn spectral_complexity(context: &Context, norms: Vec<f64>) -> Computed<Finding> {
    let ln =
        ln_over_layers(context, &spectral_norms(context)?) + relative_length(context, norms)?.ln();
    Ok(over_layers(context, ln).over(context.margin()?))
}

/// The length of the distances of the layers that have initial weights.
fn moved(context: &Context, distance: impl Fn(&LayerNorms) -> Known<f64>) -> Computed<Finding> {
    let layers = context.layers()?;
    let old = layers.iter().filter(|layer| layer.distance.is_some());
    let all = old.map(distance).collect::<Known<Vec<_>>>().map_err(Skip::Because)?;
    let (found, count) = (Finding::of(length(all.iter().copied())), layers.len());
    Ok(match all.len() {
        shared if shared == count => found,
        shared => found
            .detail("layers", shared)
            .note(format_args!("over the {shared} of {count} layers that have initial weights")),
    })
}
