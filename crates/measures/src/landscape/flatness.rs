//! Flatness under random noise, sharpness in the worst case, and the PAC-Bayes terms built on them.

use std::collections::HashMap;

use super::radius::{FLOOR, Noise, Radius, Worst};
use crate::Invariance::Permutation;
use crate::sources::JIANG_2020;
use crate::{Computed, Context, Cost, Finding, Measure, Need, skip};

const NOISE: &str = "Gaussian noise of standard deviation σ on every weight and bias raises \
    training error by 0.1 on average. The code of Dziugaite et al. 2020 passes σ² as the standard \
    deviation, so its σ is the root of ours. It ranks networks and bounds nothing.";
const AWARE_NOISE: &str = "Gaussian noise of variance σ²·w² + ε² on every weight and bias w, with \
    ε = 0.001, raises training error by 0.1 on average. Sums run over the ω weights, without \
    biases. It ranks networks and bounds nothing.";
const WORST: &str = "The worst change found of at most α to every weight and bias raises training \
    error by 0.1. Projected ascent can miss the worst, so α errs upwards. ω counts the weights, \
    without biases. It ranks networks and bounds nothing.";
const AWARE_WORST: &str = "The worst change found of at most α·(|w| + ε) to every weight and bias \
    w, with ε = 0.001, raises training error by 0.1. Projected ascent can miss the worst, so α \
    errs upwards. Sums run over the ω weights, without biases. It ranks networks and bounds \
    nothing.";

/// So many of a layer's values are looked for among the parameters.
const COMPARED: usize = 64;

const WITH_INIT: &[Need] = &[Need::Classes, Need::Init];

const FAMILY: Measure = Measure {
    source: JIANG_2020,
    needs: &[Need::Classes],
    invariances: &[Permutation],
    cost: Cost::Costly,
    in_parameters: true,
    ..Measure::in_family("Flatness and sharpness")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "flatness",
        summary: "Sensitivity to random noise on the weights: lower is flatter",
        formula: "1/σ²",
        notes: NOISE,
        compute: |context| at_noise::<false>(context, inverse_square),
        ..FAMILY
    },
    Measure {
        id: "pac_bayes_init",
        summary: "Distance from the start, in units of tolerable noise",
        formula: "ΣD_l²/(4σ²) + ln(n/σ) + 10",
        notes: NOISE,
        needs: WITH_INIT,
        compute: |context| pac_bayes(context, Centre::Init),
        ..FAMILY
    },
    Measure {
        id: "pac_bayes_origin",
        summary: "Size of the weights, in units of tolerable noise",
        formula: "ΣF_l²/(4σ²) + ln(n/σ) + 10",
        notes: NOISE,
        compute: |context| pac_bayes(context, Centre::Origin),
        ..FAMILY
    },
    Measure {
        id: "flatness_magnitude",
        summary: "Sensitivity to noise in proportion to each weight",
        formula: "1/σ²",
        notes: AWARE_NOISE,
        compute: |context| at_noise::<true>(context, inverse_square),
        ..FAMILY
    },
    Measure {
        id: "pac_bayes_magnitude_init",
        summary: "pac_bayes_init for noise in proportion to each weight",
        formula: "¼·Σ_i ln((ε² + (σ² + 1)·ΣD_l²/ω)/(ε² + σ²·(w_i − w_i⁰)²)) + ln(n/σ) + 10",
        notes: AWARE_NOISE,
        needs: WITH_INIT,
        compute: |context| pac_bayes_magnitude(context, Centre::Init),
        ..FAMILY
    },
    Measure {
        id: "pac_bayes_magnitude_origin",
        summary: "pac_bayes_origin for noise in proportion to each weight",
        formula: "¼·Σ_i ln((ε² + (σ² + 1)·ΣF_l²/ω)/(ε² + σ²·(w_i − w_i⁰)²)) + ln(n/σ) + 10",
        notes: AWARE_NOISE,
        needs: WITH_INIT,
        compute: |context| pac_bayes_magnitude(context, Centre::Origin),
        ..FAMILY
    },
    Measure {
        id: "sharpness",
        summary: "Sensitivity to the worst small change of the weights",
        formula: "1/α²",
        notes: WORST,
        compute: |context| at_worst::<false>(context, inverse_square),
        ..FAMILY
    },
    Measure {
        id: "sharpness_init",
        summary: "Distance from the start, in units of the tolerable worst change",
        formula: "ΣD_l²·ln(2ω)/(4α²) + ln(n/δ) + 10",
        notes: WORST,
        needs: WITH_INIT,
        compute: |context| sharpness(context, Centre::Init),
        ..FAMILY
    },
    Measure {
        id: "sharpness_origin",
        summary: "Size of the weights, in units of the tolerable worst change",
        formula: "ΣF_l²·ln(2ω)/(4α²) + ln(n/δ) + 10",
        notes: WORST,
        compute: |context| sharpness(context, Centre::Origin),
        ..FAMILY
    },
    Measure {
        id: "sharpness_magnitude",
        summary: "Sensitivity to the worst change in proportion to each weight",
        formula: "1/α²",
        notes: AWARE_WORST,
        compute: |context| at_worst::<true>(context, inverse_square),
        ..FAMILY
    },
    Measure {
        id: "sharpness_magnitude_init",
        summary: "sharpness_init for changes in proportion to each weight",
        formula: "¼·Σ_i ln((ε² + (α² + 4·ln(2ω/δ))·ΣD_l²/ω)/(ε² + α²·(w_i − w_i⁰)²)) + ln(n/δ) + 10",
        notes: AWARE_WORST,
        needs: WITH_INIT,
        compute: |context| sharpness_magnitude(context, Centre::Init),
        ..FAMILY
    },
    Measure {
        id: "sharpness_magnitude_origin",
        summary: "sharpness_origin for changes in proportion to each weight",
        formula: "¼·Σ_i ln((ε² + (α² + 4·ln(2ω/δ))·ΣF_l²/ω)/(ε² + α²·(w_i − w_i⁰)²)) + ln(n/δ) + 10",
        notes: AWARE_WORST,
        needs: WITH_INIT,
        compute: |context| sharpness_magnitude(context, Centre::Origin),
        ..FAMILY
    },
];

/// Where the prior is centred.
#[derive(Clone, Copy)]
enum Centre {
    Init,
    Origin,
}

/// The weight matrices as the formulas see them: without biases, from a centre.
struct Weights {
    /// ω.
    count: f64,
    /// The squared distance from the centre.
    square: f64,
}

/// Σ term(w − c) over the weights w and their `centre` c, a matrix at a time.
fn sum_over(context: &Context, centre: Centre, term: impl Fn(f64) -> f64) -> Computed<f64> {
    let (store, init) = (context.store(), context.init_store());
    let init = init.filter(|_| matches!(centre, Centre::Init));
    disturbed(context)?.into_iter().try_fold(0.0, |sum, index| {
        let (layer, start) = (store.load(index)?, init.map(|init| init.load(index)).transpose()?);
        let centre = |at: usize| start.as_ref().map_or(0.0, |start| f64::from(start.weight[at]));
        let weights = layer.weight.iter().enumerate();
        Ok(weights.fold(sum, |sum, (at, &weight)| sum + term(f64::from(weight) - centre(at))))
    })
}

/// The layers among those that are disturbed.
fn disturbed(context: &Context) -> Computed<Vec<usize>> {
    let (store, mut all) = (context.store(), Vec::from_iter(0..context.store().count()));
    if context.options.has_some_parameters {
        let chosen = context.backend()?.parameters()?;
        all.retain(|&at| chosen.iter().any(|it| it.name == store.name(at) && it.shape.len() > 1));
    }
    if all.is_empty() { skip("needs a weight matrix among the --parameters") } else { Ok(all) }
}

/// A radius is in the parameters, so the distances that it divides must be too. They are not where a
/// module makes a layer of other tensors, as weight norm and adapters do. A mask changes no value.
fn check_are_parameters(context: &Context, layers: &[usize]) -> Computed<()> {
    if context.model().is_ok() {
        return Ok(());
    }
    let mut sought = HashMap::new();
    for &at in layers {
        let layer = context.store().load(at)?;
        let values = layer.weight.iter().filter(|&&it| it != 0.0).take(COMPARED);
        sought.extend(values.map(|it| (it.to_bits(), at)));
    }
    for parameter in context.backend()?.parameters()?.iter() {
        parameter.weight.iter().for_each(|it| _ = sought.remove(&it.to_bits()));
    }
    match sought.into_values().min().map(|at| context.store().name(at)) {
        Some(name) => skip(format!(
            "needs layers that are parameters, and the module makes {name:?} of other tensors"
        )),
        None => Ok(()),
    }
}

impl Weights {
    fn from(context: &Context, centre: Centre) -> Computed<Self> {
        let layers = disturbed(context)?;
        check_are_parameters(context, &layers)?;
        let (store, square) = (context.store(), sum_over(context, centre, |it| it * it)?);
        let sizes = layers.into_iter().map(|index| store.shape(index).iter().product::<usize>());
        Ok(Self { count: sizes.sum::<usize>() as f64, square })
    }

    /// ¼·Σ ln((ε² + (radius² + extra)·square/ω)/(ε² + radius²·(w − w⁰)²)).
    fn aware_divergence(&self, context: &Context, radius: f64, extra: f64) -> f64 {
        let (floor, radius) = (FLOOR * FLOOR, radius * radius);
        let prior = floor + (radius + extra) * self.square / self.count;
        let term = |moved: f64| (prior / (floor + radius * moved.powi(2))).ln();
        0.25 * sum_over(context, Centre::Init, term).unwrap_or(f64::NAN)
    }
}

fn inverse_square(radius: f64) -> f64 {
    radius.powi(-2)
}

fn pac_bayes(context: &Context, centre: Centre) -> Computed<Finding> {
    let (weights, n) = (Weights::from(context, centre)?, context.examples()?);
    at_noise::<false>(context, |sigma| {
        weights.square / (4.0 * sigma * sigma) + (n / sigma).ln() + 10.0
    })
}

fn pac_bayes_magnitude(context: &Context, centre: Centre) -> Computed<Finding> {
    let (weights, n) = (Weights::from(context, centre)?, context.examples()?);
    at_noise::<true>(context, |sigma| {
        weights.aware_divergence(context, sigma, 1.0) + (n / sigma).ln() + 10.0
    })
}

fn sharpness(context: &Context, centre: Centre) -> Computed<Finding> {
    let (Weights { count, square, .. }, rest) =
        (Weights::from(context, centre)?, confidence(context)?);
    at_worst::<false>(context, |alpha| square * (2.0 * count).ln() / (4.0 * alpha * alpha) + rest)
}

fn sharpness_magnitude(context: &Context, centre: Centre) -> Computed<Finding> {
    let (weights, rest) = (Weights::from(context, centre)?, confidence(context)?);
    let extra = 4.0 * (2.0 * weights.count / context.options.delta).ln();
    at_worst::<true>(context, |alpha| weights.aware_divergence(context, alpha, extra) + rest)
}

/// ln(n/δ) + 10.
fn confidence(context: &Context) -> Computed<f64> {
    Ok((context.examples()? / context.options.delta).ln() + 10.0)
}

fn at_noise<const AWARE: bool>(
    context: &Context,
    formula: impl Fn(f64) -> f64,
) -> Computed<Finding> {
    let radius = context.shared::<Noise<AWARE>>()?.0;
    Ok(at(radius, "sigma", formula)
        .detail("draws", radius.draws)
        .detail("examples_per_draw", radius.examples))
}

fn at_worst<const AWARE: bool>(
    context: &Context,
    formula: impl Fn(f64) -> f64,
) -> Computed<Finding> {
    let radius = context.shared::<Worst<AWARE>>()?.0;
    Ok(at(radius, "alpha", formula).detail("examples", radius.examples))
}

/// A formula's value at a radius, with the radius's error carried through it.
fn at(radius: Radius, name: &str, formula: impl Fn(f64) -> f64) -> Finding {
    const STEP: f64 = 1e-4;
    let value = formula(radius.value);
    let slope = (formula(radius.value * STEP.exp()) - value) / STEP;
    Finding::of(value).standard_error((slope * radius.ln_error).abs()).detail(name, radius.value)
}
