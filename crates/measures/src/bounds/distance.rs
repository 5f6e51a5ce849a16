//! The certified PAC-Bayes bound from every layer's distance to its start.

use std::f64::consts::SQRT_2;

use gengap_core::confidence::{GridPoint, kl_inverse};
use gengap_core::record::Status;
use gengap_core::stats::quantile;

use super::rademacher::distances_with_biases;
use super::trust::{Reference, guarantee};
use super::{CERTIFIED, chance, ln_inverse_delta, ln_plus};
use crate::Invariance::Permutation;
use crate::context::{MARGIN_SHARE, TrainPass};
use crate::inputs::InputNorms;
use crate::norms::each;
use crate::{Computed, Context, Finding, Measure, Need, Part, skip};

/// η, the chance that noise in the weights moves one example's margin too far.
const ESCAPE: f64 = 0.001;
/// The PAC-Bayes-kl theorem needs this many examples.
const MIN_EXAMPLES: usize = 8;
/// How many grid points below the largest margin are tried as γ: twenty doublings.
const MARGIN_STEPS: i32 = 160;

pub(crate) const MEASURES: &[Measure] = &[Measure {
    id: "distance_bound",
    summary: "Error bound from every layer's spectral norm and distance from its start",
    formula: "kl⁻¹(q + η, b)/(1 − η), where η = 0.001, q is the share of examples with margin \
              ≤ γ‖x‖, b = (Σ_l D_l²/2τ_l² + ln(2√n/δ) + pen(γ) + Σ_l pen(τ_l))/n, and the noise \
              scales τ_l satisfy 2√2·(Π_l (s_l + τ_l·(√h_l + √(2·ln(L/η)))) − Π_l s_l) ≤ γ",
    source: "docs/bounds.md, by the method of Neyshabur, Bhojanapalli and Srebro 2018 (arXiv \
             1707.09564)",
    status: Status::Certified,
    notes: "It picks its own γ, the best on the grid. Biases count, as weights from a constant \
            unit in every layer. On ordinary networks it saturates at 1/(1 − η); the detail \
            `excess`, √(b/2) at the 5th percentile of margin/‖x‖, then shows by how much.",
    needs: &[Need::DenseRelu, Need::Classes, Need::Init, Need::Norms(Part::UpperBounds)],
    invariances: &[Permutation],
    compute: distance_bound,
    ..Measure::in_family(CERTIFIED)
}];

#[derive(Clone, Copy)]
struct LayerSize {
    /// At least the spectral norm, and positive.
    spectral: f64,
    distance: f64,
    width: usize,
}

/// The largest noise that moves margins by at most γ‖x‖/2, and what it costs.
struct Posterior {
    margin: GridPoint,
    noise: Vec<GridPoint>,
    ln_divergence: f64,
}

impl Posterior {
    fn new(layers: &[LayerSize], margin: GridPoint) -> Self {
        let tail = (2.0 * (layers.len() as f64 / ESCAPE).ln()).sqrt();
        let reach = |layer: &LayerSize| ((layer.width as f64).sqrt() + tail) / layer.spectral;
        let weight = |layer: &LayerSize| (layer.distance.max(1e-12) * reach(layer)).powf(2.0 / 3.0);
        let total: f64 = layers.iter().map(weight).sum();
        // The layers share out ln(1 + x), for an x = γ/(2√2·Πs) that deep networks push past f64.
        let ln_product: f64 = layers.iter().map(|layer| layer.spectral.ln()).sum();
        let ln_x = margin.ln() - (2.0 * SQRT_2).ln() - ln_product;
        let ln_room = if ln_x < -40.0 { ln_x } else { ln_plus(ln_x, 1.0).ln() };
        let noise: Vec<GridPoint> = layers
            .iter()
            .map(|layer| GridPoint::below_ln((weight(layer) / total / reach(layer)).ln() + ln_room))
            .collect();
        let ratios =
            layers.iter().zip(&noise).map(|(layer, noise)| layer.distance.ln() - noise.ln());
        let top = ratios.clone().fold(f64::MIN, f64::max);
        let scaled: f64 = ratios.map(|ratio| (2.0 * (ratio - top)).exp()).sum();
        let ln_divergence =
            if scaled > 0.0 { 2.0 * top + (0.5 * scaled).ln() } else { -f64::INFINITY };
        Self { margin, noise, ln_divergence }
    }

    /// ln b.
    fn ln_budget(&self, examples: usize, ln_inverse_delta: f64) -> f64 {
        let n = examples as f64;
        let penalties: f64 = self.noise.iter().chain([&self.margin]).map(|k| k.penalty()).sum();
        ln_plus(self.ln_divergence, (2.0 * n.sqrt()).ln() + ln_inverse_delta + penalties) - n.ln()
    }
}

fn certificate(margin_error: f64, ln_budget: f64) -> f64 {
    kl_inverse(margin_error + ESCAPE, ln_budget.exp()) / (1.0 - ESCAPE)
}

fn layer_sizes(context: &Context) -> Computed<Vec<LayerSize>> {
    let (layers, biased) = (&context.model()?.layers, context.has_biases()?);
    let spectral = each(context, |layer| {
        let upper = layer.upper.clone()?;
        Ok(if biased { upper.augmented } else { upper.plain })
    })?;
    let distances = distances_with_biases(context)?;
    let sizes = (0..layers.len()).map(|index| LayerSize {
        spectral: spectral[index].max(f64::from(f32::MIN_POSITIVE)),
        distance: distances[index],
        width: layers[index].rows() + usize::from(biased && index + 1 < layers.len()),
    });
    Ok(sizes.collect())
}

/// Each example's margin over the length of its input, in rising order.
fn relative_margins(context: &Context) -> Computed<Vec<f64>> {
    let (pass, inputs) = (context.shared::<TrainPass>()?, context.shared::<InputNorms>()?);
    let constant = f64::from(context.has_biases()?);
    let mut margins: Vec<f64> = (pass.0.margins.iter().zip(&inputs.squares))
        .map(
            |(&margin, square)| {
                if margin == 0.0 { 0.0 } else { margin / (square + constant).sqrt() }
            },
        )
        .collect();
    margins.sort_unstable_by(f64::total_cmp);
    Ok(margins)
}

fn distance_bound(context: &Context) -> Computed<Finding> {
    let (layers, margins) = (layer_sizes(context)?, relative_margins(context)?);
    let examples = margins.len();
    if examples < MIN_EXAMPLES {
        return skip(format_args!("needs at least {MIN_EXAMPLES} examples"));
    }
    if margins[examples - 1] <= 0.0 {
        return skip("no training example has a positive margin");
    }
    let at = |margin: GridPoint| {
        let below = margins.partition_point(|&relative| relative <= margin.value());
        let margin_error = below as f64 / examples as f64;
        let ln_budget =
            Posterior::new(&layers, margin).ln_budget(examples, ln_inverse_delta(context));
        (certificate(margin_error, ln_budget), margin, margin_error, ln_budget)
    };
    let top = GridPoint::below_ln(margins[examples - 1].ln());
    let usual = Some(quantile(&margins, MARGIN_SHARE)).filter(|&margin| margin > 0.0);
    let mut best = at(usual.map_or(top, |margin| GridPoint::below_ln(margin.ln())));
    for step in 0..MARGIN_STEPS {
        let other = at(GridPoint(top.0 - step));
        if other.0 < best.0.min(1.0) {
            best = other;
        }
    }
    let (bound, margin, margin_error, ln_budget) = best;
    Ok(guarantee(context, bound.ln(), 1.0, Reference::InitialWeights)?
        .against(chance(context)?)
        .detail("relative_margin", margin.value())
        .detail("margin_error", margin_error)
        .detail("excess", (0.5 * ln_budget).exp() / SQRT_2))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn matches_a_worked_case() {
        let layers = [4, 4, 2].map(|width| LayerSize { spectral: 1.0, distance: 0.05, width });
        let posterior = Posterior::new(&layers, GridPoint(-8));
        let ln_budget = posterior.ln_budget(10_000, 20.0_f64.ln());
        assert_eq!(posterior.noise, [-55, -55, -54].map(GridPoint));
        assert!((posterior.ln_divergence.exp() - 48.924_664).abs() < 1e-6);
        assert!((ln_budget.exp() - 0.008_750_99).abs() < 1e-8);
        assert!((certificate(0.02, ln_budget) - 0.045_857_24).abs() < 1e-8);
    }

    proptest! {
        #[test]
        fn the_noise_meets_the_theorems_condition(
            sizes in prop::collection::vec((0.05..20.0, 0.0..5.0, 1..500_usize), 1..40),
            k in -80..80,
        ) {
            let size = |&(spectral, distance, width)| LayerSize { spectral, distance, width };
            let layers: Vec<LayerSize> = sizes.iter().map(size).collect();
            let noise = Posterior::new(&layers, GridPoint(k)).noise;
            let tail = (2.0 * (layers.len() as f64 / ESCAPE).ln()).sqrt();
            let growth = layers.iter().zip(noise).map(|(layer, noise)| {
                (noise.value() * ((layer.width as f64).sqrt() + tail) / layer.spectral).ln_1p()
            });
            let product: f64 = layers.iter().map(|layer| layer.spectral).product();
            let moved = 2.0 * SQRT_2 * product * growth.sum::<f64>().exp_m1();
            prop_assert!(moved > 0.0 && moved <= GridPoint(k).value());
        }
    }
}
