//! The quantities of the dropout paper, all on the top hidden layer with dropout off.

pub(crate) mod inputs;

use gengap_core::Loss;
use gengap_core::model::Layer;
use gengap_core::score::scan;
use gengap_kernels::{Operand, Start, Target, Team, product};

use crate::Invariance::{OutputScaling, Permutation, UnitRescaling};
use crate::context::TrainPass;
use crate::sources::ARORA_2021;
use crate::{Computed, Context, Finding, Measure, Need, Shared, skip};

const FAMILY: Measure = Measure { source: ARORA_2021, ..Measure::in_family("Dropout in networks") };

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "dropout_penalty",
        summary: "What dropout on the top hidden layer penalizes",
        formula: "P = Σ_j ψ_j², where ψ_j = ‖u_j‖·â_j for each unit j of the top hidden layer: \
                  u_j are its outgoing weights and â_j² is its mean squared activation",
        notes: "Proposition 4, without its factor λ. The output layer must be dense.",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| Ok(Finding::of(context.shared::<TopLayer>()?.penalty)),
        ..FAMILY
    },
    Measure {
        id: "dropout_regularizer",
        summary: "Expected squared loss under dropout, less the plain squared loss",
        formula: "λ·P, where λ = p/(1 − p) for the drop rate p, and P is dropout_penalty",
        notes: "Proposition 4. The identity is exact for squared loss, and only for it.",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: regularizer,
        ..FAMILY
    },
    Measure {
        id: "dropout_cross_entropy",
        summary: "Expected cross-entropy under dropout, less the plain one, to second order",
        formula: "(λ/2)·mean over examples of Σ_j a_j²·Var_q(u_j), where a_j is top hidden unit j's \
                  activation, and the variance of its outgoing weights is under the softmax q",
        source: "Wager, Wang and Liang 2013 (arXiv 1307.1493); Wei, Kakade and Ma 2020 (arXiv 2002.12915)",
        notes: "What `--dropout-form explicit` adds to cross-entropy. It falls short of what masks \
                add, the more so as the rate rises.",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: second_order,
        ..FAMILY
    },
    Measure {
        id: "dropout_alpha",
        summary: "The radius of the class in the dropout paper's Rademacher bound",
        formula: "α = Σ_j ψ_j, with ψ_j as in dropout_penalty",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| Ok(Finding::of(context.shared::<TopLayer>()?.alpha)),
        ..FAMILY
    },
    Measure {
        id: "dropout_alpha_scaled",
        summary: "The measure that the dropout paper plots for one hidden layer",
        formula: "α/√n, where α is dropout_alpha",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| {
            Ok(Finding::of(context.shared::<TopLayer>()?.alpha / context.examples()?.sqrt()))
        },
        ..FAMILY
    },
    Measure {
        id: "dropout_complexity",
        summary: "The measure that the dropout paper plots for deep networks",
        formula: "√(h·P/n), where h is the top hidden layer's width and P is dropout_penalty",
        notes: "A heuristic: the paper claims no theorem beyond one hidden layer. Its formula \
                has the factor λ, which is left out because it would make the value 0 for the \
                networks without dropout that the paper also plots.",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| {
            let top = context.shared::<TopLayer>()?;
            Ok(Finding::of((top.width as f64 * top.penalty / context.examples()?).sqrt()))
        },
        ..FAMILY
    },
    Measure {
        id: "co_adaptation",
        summary: "How evenly the top hidden units share the work: 1 is even",
        formula: "α/√(h·P), from 1/√h where one unit does everything to 1; α is dropout_alpha, \
                  P is dropout_penalty and h is the top hidden layer's width",
        notes: "A higher value means less co-adaptation. The paper's supplement plots the \
                measure without defining it; this formula was not checked against the main \
                text.",
        needs: &[Need::Data],
        invariances: &[Permutation, UnitRescaling, OutputScaling],
        compute: |context| match *context.shared::<TopLayer>()? {
            TopLayer { penalty: 0.0, .. } => skip("no unit of the top hidden layer has any effect"),
            TopLayer { width, penalty, alpha } => {
                Ok(Finding::of(alpha / (width as f64 * penalty).sqrt()))
            }
        },
        ..FAMILY
    },
    Measure {
        id: "dropout_isotropic_penalty",
        summary: "What dropout_penalty becomes on symmetric, isotropic inputs",
        formula: "½·Σ_j ‖u_j‖²·‖v_j‖², over the hidden units' outgoing weights u_j and incoming \
                  weights v_j",
        notes: "Proposition 5, without its factor λ. Biases are ignored.",
        needs: &[Need::HiddenLayers(1)],
        invariances: &[Permutation, UnitRescaling],
        compute: isotropic_penalty,
        ..FAMILY
    },
];

/// The units that feed the output layer.
pub(crate) struct TopLayer {
    pub width: usize,
    /// P = Σψ².
    pub penalty: f64,
    /// α = Σψ.
    pub alpha: f64,
}

impl Shared for TopLayer {
    fn compute(context: &Context) -> Computed<Self> {
        let head = match context.backend()?.head() {
            Some(head) if context.store().count() > 1 => head,
            Some(_) => return skip("needs a hidden layer"),
            None => return skip("needs a network whose last step is a dense layer"),
        };
        let pass = &context.shared::<TrainPass>()?.0;
        let units = outgoing_squares(head).into_iter().zip(&pass.feature_squares);
        let examples = context.examples()?;
        let shares: Vec<f64> = units.map(|(u, a)| u * a / examples).collect();
        Ok(Self {
            width: shares.len(),
            penalty: shares.iter().sum(),
            alpha: shares.iter().map(|share| share.sqrt()).sum(),
        })
    }
}

/// The squared length of each column.
pub(crate) fn outgoing_squares(layer: &Layer) -> Vec<f64> {
    let mut squares = vec![0.0; layer.columns()];
    for row in layer.weight.chunks_exact(squares.len()) {
        squares.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += f64::from(weight).powi(2));
    }
    squares
}

fn regularizer(context: &Context) -> Computed<Finding> {
    let penalty = context.shared::<TopLayer>()?.penalty;
    let Some(rate) = context.options.dropout else {
        return skip("needs the drop rate; give --dropout");
    };
    let finding = Finding::of(rate / (1.0 - rate) * penalty);
    Ok(match context.objective()? {
        Some(Loss::Squared) => finding,
        _ => finding.note("this is what dropout adds to squared loss, and dropout_cross_entropy is for cross-entropy"),
    })
}

fn second_order(context: &Context) -> Computed<Finding> {
    let Some(rate) = context.options.dropout.filter(|&rate| rate > 0.0) else {
        return skip("needs a drop rate above 0; give --dropout");
    };
    let (backend, units) = (context.backend()?, context.shared::<TopLayer>()?.width);
    let Some(head) = backend
        .head()
        .filter(|_| context.objective().is_ok_and(|it| it == Some(Loss::CrossEntropy)))
    else {
        return skip("needs the cross-entropy of classes");
    };
    // One logit stands beside another that is always 0.
    let weights = [&vec![0.0; units * usize::from(head.rows() == 1)], &head.weight[..]].concat();
    let squares = Vec::from_iter(weights.iter().map(|it| it * it));
    let sums = scan(backend, None, context.observer, |sum: &mut f64, evaluator, _, outputs| {
        let mut chances = Vec::new();
        for own in outputs.chunks_exact(head.rows()) {
            let logits = (own.len() == 1).then_some(0.0).into_iter().chain(own.iter().copied());
            let top = logits.clone().fold(f32::MIN, f32::max);
            let total: f32 = logits.clone().map(|it| (it - top).exp()).sum();
            chances.extend(logits.map(|it| (it - top).exp() / total));
        }
        let (count, classes) = (outputs.len() / head.rows(), weights.len() / units);
        let [means, moments] = [&weights, &squares].map(|values| {
            let mut out = vec![0.0; count * units];
            let (chances, values) = (
                Operand::matrix(&chances, count, classes),
                Operand::matrix(values, classes, units),
            );
            product(
                &Team::default(),
                chances,
                values,
                Start::Zero,
                Target::matrix(&mut out, count, units),
            );
            out
        });
        for ((a, mean), moment) in evaluator.features()?.iter().zip(means).zip(moments) {
            *sum += f64::from(*a).powi(2) * f64::from(moment - mean * mean);
        }
        Ok(())
    })?;
    Ok(Finding::of(
        0.5 * rate / (1.0 - rate) * sums.iter().sum::<f64>().max(0.0) / context.examples()?,
    ))
}

fn isotropic_penalty(context: &Context) -> Computed<Finding> {
    let layers = &context.model()?.layers;
    let incoming = layers[0].weight.chunks_exact(layers[0].columns());
    let incoming = incoming.map(|row| row.iter().map(|&v| f64::from(v).powi(2)).sum::<f64>());
    let products = incoming.zip(outgoing_squares(&layers[1])).map(|(v, u)| v * u);
    Ok(Finding::of(0.5 * products.sum::<f64>()))
}
