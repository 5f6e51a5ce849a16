//! The certified Rademacher bound that is closest to the three-layer paper's.

use std::f64::consts::LN_2;

use gengap_core::confidence::{GridPoint, deviation};
use gengap_core::record::Status;

use super::trust::{Reference, guarantee};
use super::{CERTIFIED, chance, ln_inverse_delta, ln_plus};
use crate::Invariance::{OutputScaling, Permutation};
use crate::inputs::{InitResponse, InputNorms};
use crate::margins::ramp_loss;
use crate::norms::{each, from_init, ln_product};
use crate::{Computed, Context, Finding, Measure, Need, skip};

pub(crate) const MEASURES: &[Measure] = &[Measure {
    id: "rademacher_bound",
    summary: "Error bound from the first layer's distance and the later layers' norms",
    formula: "ramp_loss + 2·Rad + 3√((ln(1/δ) + pen(D₁⁺) + pen(P⁺))/2n), where P = Π_{l≥2} \
              F_l/γ, Rad = (2√c·κ/n)·P⁺·(D₁⁺·‖X‖_F + ‖W₁⁰X‖_F) and κ = 1 + √(2 + \
              2·ln(2^(L−1)·(2h₁ + 1)))",
    source: "docs/bounds.md, by the peeling of Golowich, Rakhlin and Shamir 2018 (arXiv \
             1712.06541)",
    status: Status::Certified,
    notes: "Biases count, as weights from a constant unit in every layer. Expect it to be \
            vacuous on ordinary networks, and to rise with width.",
    needs: &[Need::DenseRelu, Need::Classes, Need::Init, Need::Margin],
    invariances: &[Permutation, OutputScaling],
    compute: rademacher_bound,
    ..Measure::in_family(CERTIFIED)
}];

/// The class of networks that the bound covers, on one sample.
pub(crate) struct Class {
    pub depth: usize,
    pub first_width: usize,
    pub outputs: usize,
    /// At least D₁.
    pub distance: GridPoint,
    /// At least Π_{l≥2} F_l/γ.
    pub product: GridPoint,
    pub examples: usize,
    /// ‖X‖_F.
    pub inputs: f64,
    /// ‖W₁⁰X‖_F.
    pub response: f64,
}

impl Class {
    /// The natural logarithm of a bound on the Rademacher complexity of the ramp loss.
    pub fn ln_complexity(&self) -> f64 {
        let ln_count = (self.depth - 1) as f64 * LN_2 + (2.0 * self.first_width as f64 + 1.0).ln();
        let kappa = 1.0 + (2.0 + 2.0 * ln_count).sqrt();
        let first = self.distance.value() * self.inputs + self.response;
        let factor = 2.0 * (self.outputs as f64).sqrt() * kappa / self.examples as f64;
        (factor * first).ln() + self.product.ln()
    }

    fn of(context: &Context) -> Computed<Self> {
        let (model, examples) = (context.model()?, context.train()?.examples());
        let depth = model.layers.len();
        if depth < 2 {
            return skip("needs a hidden layer");
        }
        // With biases, the inputs and every hidden layer gain a unit that is always 1.
        let biased = context.has_biases()?;
        let (unit, ones) = (f64::from(biased), if biased { (examples as f64).sqrt() } else { 0.0 });
        let mut norms =
            each(context, |layer| Ok(layer.frobenius.hypot(layer.bias.unwrap_or(0.0))))?;
        norms[..depth - 1].iter_mut().for_each(|norm| *norm = norm.hypot(unit));
        Ok(Self {
            depth,
            first_width: model.layers[0].rows() + usize::from(biased),
            outputs: model.graph.outputs(),
            distance: GridPoint::above_ln(distances_with_biases(context)?[0].ln()),
            product: GridPoint::above_ln(ln_product(&norms[1..]) - context.margin()?.ln()),
            examples,
            inputs: context.shared::<InputNorms>()?.frobenius().hypot(ones),
            response: context.shared::<InitResponse>()?.biased.hypot(ones),
        })
    }
}

pub(super) fn distances_with_biases(context: &Context) -> Computed<Vec<f64>> {
    each(context, |layer| Ok(from_init(layer.distance)?.hypot(from_init(layer.bias_distance)?)))
}

fn rademacher_bound(context: &Context) -> Computed<Finding> {
    let class = Class::of(context)?;
    let ramp = ramp_loss(context)?;
    let penalties = class.distance.penalty() + class.product.penalty();
    let confidence = deviation(ln_inverse_delta(context) + penalties, class.examples);
    let ln = ln_plus(LN_2 + class.ln_complexity(), ramp + confidence);
    Ok(guarantee(context, ln, 1.0, Reference::InitialWeights)?
        .against(chance(context)?)
        .detail("ramp_loss", ramp)
        .detail("rademacher", class.ln_complexity().exp())
        .detail("confidence", confidence))
}
