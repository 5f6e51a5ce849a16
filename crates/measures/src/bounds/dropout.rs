//! The dropout paper's bounds for one hidden layer, with sample values for population ones.

use std::f64::consts::SQRT_2;

use gengap_core::record::Status;

use super::{PAPERS, chance, clipped_square, ln_inverse_delta, scalar_targets, variance};
use crate::Invariance::{Permutation, UnitRescaling};
use crate::context::TrainPass;
use crate::dropout::TopLayer;
use crate::dropout::inputs::{Retentiveness, data_norm};
use crate::sources::ARORA_2021;
use crate::{Computed, Context, Finding, Measure, Need, skip};

const NEEDS: &[Need] = &[Need::HiddenLayers(1), Need::Data, Need::OneOutput];

const FAMILY: Measure = Measure {
    status: Status::Estimate,
    source: ARORA_2021,
    needs: NEEDS,
    invariances: &[Permutation, UnitRescaling],
    ..Measure::in_family(PAPERS)
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "dropout_rademacher",
        summary: "Upper bound on the Rademacher complexity of networks with this α",
        formula: "2α·‖X‖_C†/(n√β), from dropout_alpha, data_norm and retentiveness",
        notes: "Theorem 2, which is true; but α, C and β are population quantities, and α must \
                be fixed before training. Skipped where β = 0, so it needs --no-bias and, on \
                images, --symmetrize.",
        compute: |context| {
            let beta = positive_retentiveness(context)?;
            Ok(Finding::of(2.0 * capacity(context)? / beta.sqrt()))
        },
        ..FAMILY
    },
    Measure {
        id: "dropout_rademacher_lower",
        summary: "Lower bound on the Rademacher complexity of networks with this penalty",
        formula: "√(h·P)·‖X‖_C†/(2n), from dropout_penalty and data_norm; an odd width h is \
                  lowered by one",
        notes: "Theorem 3 with Khintchine's constant 1/√2, and with sample values for P and C. \
                It says how rich a class is, and nothing of any one network's error.",
        compute: |context| {
            let top = context.shared::<TopLayer>()?;
            let size = ((top.width / 2 * 2) as f64 * top.penalty).sqrt();
            Ok(Finding::of(size * data_norm(context)? / (2.0 * context.examples()?)))
        },
        ..FAMILY
    },
    Measure {
        id: "dropout_bound",
        summary: "The dropout paper's bound on error, or on squared error in regression",
        formula: "With L̂ the sample's squared loss for outputs clipped to [−1, 1] and Q = \
                  α·‖X‖_C†/n. Two classes: L̂ + 8Q/√β + 4√(ln(1/δ)/2n), or with --symmetrize 2L̂ + \
                  23Q + 8√(ln(1/δ)/2n). Regression: L̂ + 16Q/√β + 12√(ln(2/δ)/2n), or with \
                  --symmetrize twice that at β = ½",
        notes: "Corollaries 3, 4, 1 and 2, in that order. They are true, but α, C and β are \
                population quantities, and α must be fixed before training; \
                whitened_path_bound is their certified form. Skipped where β = 0. Targets \
                beyond ±1 are scaled into it, and the bound is scaled back.",
        compute: dropout_bound,
        ..FAMILY
    },
];

fn positive_retentiveness(context: &Context) -> Computed<f64> {
    match *context.shared::<Retentiveness>()? {
        Retentiveness { beta: 0.0, because } => {
            skip(format_args!("the retentiveness β is 0 ({because}), so the bound is infinite"))
        }
        Retentiveness { beta, .. } => Ok(beta),
    }
}

/// α·‖X‖_C†/n.
fn capacity(context: &Context) -> Computed<f64> {
    Ok(context.shared::<TopLayer>()?.alpha * data_norm(context)? / context.examples()?)
}

fn dropout_bound(context: &Context) -> Computed<Finding> {
    let root_beta = positive_retentiveness(context)?.sqrt();
    let (n, targets) = (context.examples()?, scalar_targets(context.train()?.targets()));
    let classes = context.classes().is_ok();
    let stated = context.options.range.filter(|_| !classes).unwrap_or([1.0; 2]);
    let scale = targets.iter().chain(&stated).fold(0.0, |scale: f64, end| scale.max(end.abs()));

    let outputs = &context.shared::<TrainPass>()?.0.outputs;
    let squares =
        outputs.iter().zip(&targets).map(|(&f, &y)| clipped_square(f, y, [-scale, scale]));
    let (loss, capacity) = (squares.sum::<f64>() / n / (scale * scale), capacity(context)? / scale);
    let confidence =
        ((ln_inverse_delta(context) + if classes { 0.0 } else { 2.0_f64.ln() }) / (2.0 * n)).sqrt();
    let (corollary, [a, b, c]) = match (classes, context.options.sampling.symmetrized) {
        (false, false) => (1, [1.0, 16.0 / root_beta, 12.0]),
        (false, true) => (2, [2.0, 32.0 * SQRT_2, 24.0]),
        (true, false) => (3, [1.0, 8.0 / root_beta, 4.0]),
        (true, true) => (4, [2.0, 23.0, 8.0]),
    };
    let finding = Finding::of(scale * scale * (a * loss + b * capacity + c * confidence))
        .detail("corollary", corollary)
        .detail("sample_loss", scale * scale * loss);
    Ok(match classes {
        true => finding.against(chance(context)?),
        false => (finding.against(variance(&targets)))
            .detail("target_variance", variance(&targets))
            .note("a bound on mean squared error"),
    })
}
