//! The three-layer paper's formula, which is not a bound, and its repair.

use std::f64::consts::SQRT_2;

use gengap_core::record::Status;

use super::{PAPERS, chance};
use crate::Invariance::{LayerRescaling, OutputScaling, Permutation};
use crate::inputs::{InitResponse, InputNorms};
use crate::norms::{distances, frobenius_norms, length};
use crate::sources::SINGH_2024;
use crate::{Computed, Context, Finding, Measure, Need};

const NEEDS: &[Need] = &[Need::HiddenLayers(2), Need::Classes, Need::Init, Need::Margin];

const FAMILY: Measure = Measure {
    needs: NEEDS,
    invariances: &[Permutation, LayerRescaling, OutputScaling],
    ..Measure::in_family(PAPERS)
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "three_layer_bound",
        summary: "The three-layer paper's formula for Rademacher complexity; not a bound",
        formula: "(6√2/(γn))·F₃·D₂·(D₁·‖X‖_F + ‖W₁⁰X‖_F)",
        source: SINGH_2024,
        status: Status::Refuted,
        notes: "Theorem 1, with the measured norms as radii and biases ignored. It is 0 when \
                the middle layer stays at its start, although a class of one-unit networks \
                then has complexity 3/16 on four examples: see docs/paper-errors.md. It is \
                kept to reproduce the paper's plots. rademacher_bound is the nearest valid \
                bound.",
        compute: |context| {
            let value = 6.0 * SQRT_2 * distances(context)?[1] * outer_layers(context)?;
            let finding = Finding::of(value).against(chance(context)?);
            Ok(finding.note("not a bound; `gengap explain three_layer_bound` says why"))
        },
        ..FAMILY
    },
    Measure {
        id: "three_layer_bound_repaired",
        summary: "The three-layer formula with the term that its proof loses",
        formula: "(4√c/(γn))·F₃·(‖W₂⁰‖_F + D₂)·(D₁·‖X‖_F + ‖W₁⁰X‖_F)",
        source: "docs/bounds.md, after Singh, Golatkar and Verma",
        status: Status::Estimate,
        notes: "It bounds the Rademacher complexity of the ramp loss for radii fixed before \
                training; here they are measured after it. Biases are ignored. The restored \
                term ‖W₂⁰‖_F grows as the root of the width.",
        compute: repaired,
        ..FAMILY
    },
];

/// F₃·(D₁‖X‖_F + ‖W₁⁰X‖_F)/(γn), which both formulas share.
fn outer_layers(context: &Context) -> Computed<f64> {
    let moved = distances(context)?[0] * context.shared::<InputNorms>()?.frobenius();
    let first = moved + context.shared::<InitResponse>()?.plain;
    Ok(frobenius_norms(context)?[2] * first / (context.margin()? * context.examples()?))
}

fn repaired(context: &Context) -> Computed<Finding> {
    let start = length(context.init()?[1].weight.iter().map(|&weight| f64::from(weight)));
    let outputs = context.model()?.graph.outputs() as f64;
    let value = 4.0 * outputs.sqrt() * (start + distances(context)?[1]) * outer_layers(context)?;
    Ok(Finding::of(value).against(chance(context)?))
}
