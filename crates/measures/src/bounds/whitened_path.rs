//! The certified form of the dropout paper's corollaries: a path norm in a whitened geometry.

use std::f64::consts::SQRT_2;

use gengap_core::confidence::{GridPoint, deviation};
use gengap_core::record::{Assumption, Status};
use gengap_core::score::outputs;
use gengap_core::stats::ends;

use super::trust::{Reference, contradiction, guarantee};
use super::whitening::{Candidates, Geometry};
use super::{CERTIFIED, chance, clipped_square, scalar_targets, variance};
use crate::Invariance::{OutputScaling, Permutation, UnitRescaling};
use crate::context::TrainPass;
use crate::margins::Ramp;
use crate::{Computed, Context, Finding, Measure, Need, skip};

/// How many grid points are tried for α/γ: twenty doublings.
const MARGIN_STEPS: i32 = 160;

pub(crate) const MEASURES: &[Measure] = &[Measure {
    id: "whitened_path_bound",
    summary: "Error bound for one hidden layer, from a path norm on whitened inputs",
    formula: "ramp_γ + K·(α/γ)⁺·X_A/n + 3√((ln(J/δ) + pen((α/γ)⁺))/2n), where α = Σ_j \
              ‖u_j‖·√(v_jᵀAv_j), X_A = √(Σ_i x_iᵀA⁻¹x_i), and K = 2√2 with one output or 4√(2c) \
              with c. For targets in [−1, 1] the mean squared error of clipped outputs is at \
              most the sample's + 8√2·α⁺·X_A/n + 12√((ln(J/δ) + pen(α⁺))/2n)",
    source: "docs/bounds.md, after Theorem 2 of Arora, Bartlett, Mianjy and Srebro",
    status: Status::Certified,
    notes: "A random sixth of the inputs (at most 5000) is left out of n to estimate the second \
            moment Ĉ, and A is the best of the J = 7 matrices Ĉ + t·I, t = 10⁻³, …, 10³. With \
            over 1024 features A = I. Unless --margin is given, it picks the best γ \
            where one brings the bound below 1, and otherwise uses `margin`. Biases count. In \
            regression it is certified only with --range. It can fall below 1 with \
            one output.",
    needs: &[Need::HiddenLayers(1), Need::Data],
    invariances: &[Permutation, UnitRescaling, OutputScaling],
    compute: |context| match context.classes() {
        Ok(_) => classification(context),
        Err(_) => regression(context),
    },
    ..Measure::in_family(CERTIFIED)
}];

/// A bound for a loss in [0, 1], in its parts.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub sample: f64,
    /// At least the Rademacher complexity of the loss.
    pub complexity: f64,
    pub confidence: f64,
}

impl Terms {
    /// For a loss that is 1-Lipschitz in the margin of networks with α_A ≤ `radius`.
    pub fn new(
        sample: f64,
        radius: GridPoint,
        inputs: f64,
        outputs: usize,
        examples: usize,
        ln_inverse_delta: f64,
    ) -> Self {
        let contraction = if outputs == 1 { 1.0 } else { 2.0 * (outputs as f64).sqrt() };
        Self {
            sample,
            complexity: contraction * SQRT_2 * radius.value() * inputs / examples as f64,
            confidence: deviation(ln_inverse_delta + radius.penalty(), examples),
        }
    }

    fn total(&self) -> f64 {
        self.sample + 2.0 * self.complexity + self.confidence
    }
}

/// The candidate and margin that give the least bound.
struct Tightest {
    terms: Terms,
    geometry: Geometry,
    margin: f64,
}

fn best(choices: impl Iterator<Item = Tightest>) -> Computed<Tightest> {
    let finite = choices.filter(|choice| choice.terms.total().is_finite());
    let least = finite.min_by(|a, b| a.terms.total().total_cmp(&b.terms.total()));
    least.map_or_else(|| skip("the value is not a finite number"), Ok)
}

impl Tightest {
    /// The bound for a loss that ranges from 0 to `scale`.
    fn finding(&self, context: &Context, scale: f64, examples: usize) -> Computed<Finding> {
        Ok(guarantee(context, self.terms.total().ln(), scale, Reference::None)?
            .detail("examples", examples)
            .detail("ridge", self.geometry.ridge)
            .detail("alpha", self.geometry.alpha)
            .detail("sample_loss", scale * self.terms.sample)
            .detail("rademacher", scale * self.terms.complexity)
            .detail("confidence", scale * self.terms.confidence))
    }
}

fn classification(context: &Context) -> Computed<Finding> {
    let (pass, outputs) = (context.shared::<TrainPass>()?, context.model()?.graph.outputs());
    let largest = pass.0.margins.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 {
        return skip("no training example has a positive margin");
    }
    let candidates = Candidates::new(context, 0.0)?;
    let ramp = &Ramp::new(candidates.examples.iter().map(|&i| pass.0.margins[i]));
    let (examples, ln_inverse_delta) =
        (candidates.examples.len(), candidates.ln_inverse_delta(context));
    let at = |geometry: Geometry, radius, margin| {
        let sample = ramp.loss(margin);
        let terms =
            Terms::new(sample, radius, geometry.inputs, outputs, examples, ln_inverse_delta);
        Tightest { terms, geometry, margin }
    };
    let usual = context.margin().unwrap_or(largest);
    let radius =
        |geometry: Geometry, margin: f64| GridPoint::above_ln((geometry.alpha / margin).ln());
    let plain = candidates.all.iter().map(|&geometry| at(geometry, radius(geometry, usual), usual));
    // A huge γ always gives a value just over 1, which would hide how far off a vacuous bound is.
    let tuned = candidates.all.iter().flat_map(|&geometry| {
        let radii =
            (0..MARGIN_STEPS).map(move |step| GridPoint(radius(geometry, 16.0 * largest).0 + step));
        radii.map(move |radius| at(geometry, radius, geometry.alpha / radius.value()))
    });
    let is_free = context.options.margin.is_none();
    let choice = best(plain.chain(tuned.filter(|choice| is_free && choice.terms.total() < 1.0)))?;
    let finding = choice.finding(context, 1.0, examples)?;
    Ok(finding.against(chance(context)?).detail("margin", choice.margin))
}

/// On a scale of length 2H, the squared error over 4H² lies in [0, 1] and is (1/H)-Lipschitz in the
/// output. So H takes the place of the margin.
fn regression(context: &Context) -> Computed<Finding> {
    if context.model()?.graph.outputs() != 1 {
        return skip("needs classes, or a single target");
    }
    let (pass, targets) =
        (context.shared::<TrainPass>()?, scalar_targets(context.train()?.targets()));
    let seen = ends(targets.iter().copied());
    let range @ [low, high] = context.options.range.unwrap_or(seen);
    if !lie_within(&seen, range) {
        return skip(format_args!("targets from {} to {} lie outside --range", seen[0], seen[1]));
    }
    if low == high {
        return skip("every target is the same");
    }
    let (half, scale) = (0.5 * (high - low), (high - low).powi(2));
    let candidates = Candidates::new(context, low + half)?;
    let (examples, ln_inverse_delta) =
        (candidates.examples.len(), candidates.ln_inverse_delta(context));
    let squares =
        candidates.examples.iter().map(|&i| clipped_square(pass.0.outputs[i], targets[i], range));
    let sample = squares.sum::<f64>() / examples as f64 / scale;
    let choice = best(candidates.all.iter().map(|&geometry| {
        let radius = GridPoint::above_ln((geometry.alpha / half).ln());
        let terms = Terms::new(sample, radius, geometry.inputs, 1, examples, ln_inverse_delta);
        Tightest { terms, geometry, margin: half }
    }))?;
    let finding = choice
        .finding(context, scale, examples)?
        .against(variance(&targets))
        .detail("target_variance", variance(&targets))
        .note("a bound on mean squared error")
        .assuming(format_args!(
            "targets lie from {low} to {high}, and outputs are clipped to that"
        ));
    match context.options.range {
        Some(_) => refutation(context, finding.value(), range)?.map_or(Ok(finding), skip),
        None => Ok(finding.demoted(
            Assumption::FixedRange,
            "the scale's ends were read from the targets; give --range",
        )),
    }
}

/// Targets are f32, and one at an end of the scale may have been rounded past it.
fn lie_within(targets: &[f64], [low, high]: [f64; 2]) -> bool {
    targets.iter().all(|&target| (low as f32..=high as f32).contains(&(target as f32)))
}

/// How the test examples show that a bound on the clipped squared error is no guarantee.
fn refutation(
    context: &Context,
    bound: Option<f64>,
    range: [f64; 2],
) -> Computed<Option<&'static str>> {
    let [_, Some(test)] = context.backends() else { return Ok(None) };
    let (targets, scale) = (scalar_targets(test.targets()), (range[1] - range[0]).powi(2));
    if !lie_within(&targets, range) {
        return Ok(Some("some test targets lie outside --range"));
    }
    let Some(bound) = bound.filter(|&bound| bound < scale) else { return Ok(None) };
    let found = outputs(test, context.observer)?;
    let squares = found.iter().zip(&targets).map(|(&f, &y)| clipped_square(f.into(), y, range));
    let error = (squares.sum::<f64>() / targets.len() as f64 / scale).min(1.0);
    Ok(contradiction(bound / scale, (error, targets.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_a_worked_case() {
        let (radius, ln_inverse_delta) = (GridPoint::above_ln(3.0_f64.ln()), (7.0_f64 / 0.05).ln());
        let bound =
            |outputs| Terms::new(0.02, radius, 500.0, outputs, 10_000, ln_inverse_delta).total();
        assert!((bound(1) - 0.525_574_53).abs() < 1e-8);
        assert!((bound(10) - 2.848_162_03).abs() < 1e-8);
    }
}
