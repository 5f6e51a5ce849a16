//! A bound through the weighted trace norm, with every constant explicit.
//!
//! Fix positive weights r and c. The trace and spectral norms are dual, so the matrices with
//! ‖diag(√r)·M·diag(√c)‖_* ≤ T have Rademacher complexity at most (T/n)·E‖Σ ε·√z·eᵢeⱼᵀ‖₂, where
//! z = 1/(rᵢcⱼ). Both variance matrices of that sum are diagonal, with the row and column sums of
//! z. If v is the largest of those, the expectation is at most √(2v·ln(rows + columns)) (Tropp
//! 2015, Theorem 4.1.1). The clipped squared loss is 4-Lipschitz and at most 4, and a union over a
//! grid of T lets T be read from the model.

use gengap_core::confidence::{GridPoint, deviation};
use gengap_core::record::Status;

use super::Sample;
use crate::catalog::TRACE_NORM_BOUND;
use crate::factors::{trace_norm, triangle};
use crate::measures::{Outcome, measured};
use crate::recommender::{ITEMS, Recommender, USERS};
use crate::settings::RatingSettings;

/// Covers the rounding in T, and in a sample error that was summed from `f32` predictions.
const ROUNDING: f64 = 1.0 + 1e-5;

const ASSUMPTIONS: [&str; 3] = [
    "the training ratings are independent draws from the distribution that new ratings come from",
    "the users and items in the training and test data are all there are, and were fixed before \
     the ratings were drawn",
    "--range was fixed before the ratings were seen, and holds every possible rating",
];

/// What the bound is made of, for ratings in [−1, 1].
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// T.
    pub norm: f64,
    /// v.
    pub variance: f64,
    /// Rows plus columns.
    pub dimensions: usize,
    pub examples: usize,
    pub delta: f64,
}

impl Terms {
    pub fn rademacher(self) -> f64 {
        let spectral = (2.0 * self.variance * (self.dimensions as f64).ln()).sqrt();
        self.radius().value() * spectral / self.examples as f64
    }

    /// What the true error may exceed the sample's by.
    pub fn allowance(self) -> f64 {
        let ln_inverse_delta = self.radius().penalty() - self.delta.ln();
        8.0 * self.rademacher() + 4.0 * deviation(ln_inverse_delta, self.examples)
    }

    fn radius(self) -> GridPoint {
        GridPoint::above_ln(self.norm.ln())
    }
}

/// Limits on weights that do not depend on the sample. T rises with the weights and v falls, so T
/// is taken at the upper limits and v at the lower.
pub(super) struct Weighting {
    name: &'static str,
    pub lower: [Vec<f64>; 2],
    pub upper: [Vec<f64>; 2],
    /// The chance of failure that is left for the bound itself.
    delta: f64,
}

impl Weighting {
    fn uniform(shape: [usize; 2], delta: f64) -> Self {
        let weights = shape.map(|size| vec![1.0 / size as f64; size]);
        Self { name: "uniform", lower: weights.clone(), upper: weights, delta }
    }

    /// The weights ½(p + 1/size), where p is a row's or column's true probability. Half of `delta`
    /// pays for two limits on each p, from Chernoff's bound and kl(q‖p) ≥ (p − q)²/(2·max(p, q)).
    pub fn marginal(counts: &[Vec<u32>; 2], shape: [usize; 2], examples: f64, delta: f64) -> Self {
        let budget = (4.0 * (shape[USERS] + shape[ITEMS]) as f64 / delta).ln() / examples;
        let limits = |limit: &dyn Fn(f64) -> f64| {
            [USERS, ITEMS].map(|side| {
                let counts = counts[side].iter().copied().chain(std::iter::repeat(0));
                let limits = counts.map(|count| limit(f64::from(count) / examples).clamp(0.0, 1.0));
                limits.map(|p| 0.5 * (p + 1.0 / shape[side] as f64)).take(shape[side]).collect()
            })
        };
        Self {
            name: "marginal",
            lower: limits(&|q| q - (2.0 * q * budget).sqrt()),
            upper: limits(&|q| q + budget + (budget * budget + 2.0 * q * budget).sqrt()),
            delta: 0.5 * delta,
        }
    }

    /// v: the largest sum of 1/(rᵢcⱼ) over the ratings of one user or of one item.
    fn variance(&self, model: &Recommender) -> f64 {
        let [rows, columns] =
            self.lower.each_ref().map(|side| side.iter().map(|w| w.recip()).collect::<Vec<_>>());
        let (mut largest, mut by_item) = (0.0_f64, vec![0.0; columns.len()]);
        for (ends, row) in model.rated.starts.windows(2).zip(rows) {
            let mut by_user = 0.0;
            for &item in &model.rated.items[ends[0] as usize..ends[1] as usize] {
                by_user += row * columns[item as usize];
                by_item[item as usize] += row * columns[item as usize];
            }
            largest = largest.max(by_user);
        }
        by_item.into_iter().fold(largest, f64::max)
    }

    /// T² for a matrix of ones.
    fn mass(&self) -> f64 {
        self.upper.iter().map(|side| side.iter().sum::<f64>()).product()
    }
}

/// The weighted trace norm of all the model's unclipped predictions, mapped to [−1, 1]. Weights
/// past the model's own users and items are those of strangers.
pub(super) fn norm_of_predictions(
    model: &Recommender,
    weights: &[Vec<f64>; 2],
) -> Result<f64, String> {
    let ([low, high], rank) = (model.range, model.factors.rank());
    let (centre, half) = (0.5 * (low + high), 0.5 * (high - low));
    // As in training, a user is [factors, offset, 1] and an item is [factors, 1, offset].
    let triangles = [USERS, ITEMS].map(|side| {
        triangle(&weights[side], rank + 2, |row, out| {
            let is_known = row < model.factors.shape()[side];
            if is_known {
                let factors = model.factors.row(side, row).iter();
                out.iter_mut().zip(factors).for_each(|(out, &x)| *out = f64::from(x));
            }
            let bias =
                |biases: &[Vec<f32>; 2]| biases[side].get(row).map_or(0.0, |&b| f64::from(b));
            let last = match (model.biases.as_ref().map(bias), side, is_known) {
                (Some(bias), USERS, _) => [model.mean - centre + bias, 1.0],
                (Some(bias), _, _) => [1.0, bias],
                (None, USERS, true) => [-centre, 1.0],
                (None, USERS, false) => [model.mean - centre, 0.0],
                (None, _, true) => [1.0, 0.0],
                (None, _, false) => [1.0, model.mean],
            };
            out[rank..].copy_from_slice(&last);
        })
    });
    Ok(trace_norm(&triangles).map_err(|error| error.to_string())? / half)
}

pub(super) fn bound(model: &Recommender, sample: &Sample, settings: &RatingSettings) -> Outcome {
    let shape = [USERS, ITEMS].map(|side| model.factors.shape()[side] + sample.strangers[side]);
    let examples = model.rated.items.len();
    // Each weighting has half of δ, so both bounds hold at once and either may be picked.
    let delta = 0.5 * settings.delta;
    let [uniform, marginal] = [
        Weighting::uniform(shape, delta),
        Weighting::marginal(&model.counts, shape, examples as f64, delta),
    ]
    .map(|weighting| (weighting.variance(model), weighting));
    let cost = |(variance, weighting): &(f64, Weighting)| variance * weighting.mass();
    let (variance, weighting) = if cost(&uniform) <= cost(&marginal) { uniform } else { marginal };

    let norm = ROUNDING * norm_of_predictions(model, &weighting.upper)?;
    let dimensions = shape[USERS] + shape[ITEMS];
    let terms = Terms { norm, variance, dimensions, examples, delta: weighting.delta };
    let unit = (0.5 * (model.range[1] - model.range[0])).powi(2);
    let mut bound =
        measured(&TRACE_NORM_BOUND, ROUNDING * (sample.mse + unit * terms.allowance()))?;
    bound.details.insert("weights".to_owned(), weighting.name.into());
    for (name, value) in [
        ("trace_norm", norm),
        ("variance", variance),
        ("rademacher", terms.rademacher()),
        ("delta", terms.delta),
    ] {
        bound.details.insert(name.to_owned(), value.into());
    }
    if settings.range.is_some() {
        bound.assumptions = ASSUMPTIONS.map(String::from).to_vec();
    } else {
        bound.status = Status::Estimate;
        bound.note =
            Some("the scale was read from the ratings; give --range to certify it".to_owned());
    }
    Ok(bound)
}
