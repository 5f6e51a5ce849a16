//! What dropout before the head adds to cross-entropy, to second order.
//!
//! With a the features, U the head's weights and q the softmax, an example's term is
//! (λ/2)·Σ_j a_j²·Σ_k q_k·(U_kj − m_j)², where m = Uᵀq.

use gengap_kernels::{Activations, Buffer, vectorized};

use crate::parameter::Parameter;

/// A class that is less likely than this adds nothing that 32 bits could show.
const LEAST_CHANCE: f32 = 1e-12;
const LANES: usize = 16;

pub struct SoftmaxTerm {
    half_lambda: f32,
    /// examples × units: the gradient of the mean term in the features, with q held.
    pub d_features: Buffer,
    chances: Vec<f32>,
    /// For each class, Σ_j a_j²·(U_kj − m_j)².
    spreads: Vec<f32>,
    means: Vec<f32>,
    parts: Vec<f32>,
}

impl SoftmaxTerm {
    pub fn new(rate: f64, [batch, units, classes]: [usize; 3]) -> Self {
        Self {
            half_lambda: (0.5 * rate / (1.0 - rate)) as f32,
            d_features: Buffer::zeros(batch * units),
            chances: vec![0.0; classes],
            spreads: vec![0.0; classes],
            means: vec![0.0; units],
            parts: vec![0.0; units.next_multiple_of(LANES)],
        }
    }

    /// Gives the sum of the examples' terms. Each one's gradient in its logits is added to
    /// `d_outputs`, and the gradient of their mean, with q held, to the weight's.
    pub fn add(
        &mut self,
        features: &Activations,
        weight: &mut Parameter,
        outputs: &[f32],
        d_outputs: &mut [f32],
    ) -> f64 {
        let Self { half_lambda, d_features, chances, spreads, means, parts } = self;
        let (units, classes) = (means.len(), chances.len());
        let factor = 2.0 * *half_lambda / features.examples() as f32;
        let logits = outputs.chunks_exact(classes).zip(d_outputs.chunks_exact_mut(classes));
        let mut total = 0.0;
        for ((own, d_own), (logits, d_logits)) in
            features.rows().zip(d_features.chunks_exact_mut(units)).zip(logits)
        {
            let top = logits.iter().copied().fold(f32::MIN, f32::max);
            chances.iter_mut().zip(logits).for_each(|(chance, it)| *chance = (it - top).exp());
            let sum: f32 = chances.iter().sum();
            chances
                .iter_mut()
                .for_each(|it| *it = if *it < LEAST_CHANCE { 0.0 } else { *it / sum });
            means.fill(0.0);
            d_own.fill(0.0);
            vectorized!({
                for (row, &chance) in weight.values.chunks_exact(units).zip(&*chances) {
                    means.iter_mut().zip(row).for_each(|(mean, value)| *mean += chance * value);
                }
                for (class, &chance) in chances.iter().enumerate().filter(|it| *it.1 > 0.0) {
                    let row = &weight.values[class * units..][..units];
                    let d_row = &mut weight.gradient[class * units..][..units];
                    spreads[class] =
                        add_class(factor * chance, [own, row, means], d_own, d_row, parts);
                }
            });
            let mean: f32 = chances.iter().zip(&*spreads).map(|(q, spread)| q * spread).sum();
            for ((gradient, chance), spread) in d_logits.iter_mut().zip(&*chances).zip(&*spreads) {
                *gradient += *half_lambda * chance * (spread - mean);
            }
            total += f64::from(*half_lambda * mean);
        }
        total
    }
}

/// Adds one class's share of both gradients, and gives its spread.
#[inline(always)]
fn add_class(
    share: f32,
    [own, row, means]: [&[f32]; 3],
    d_own: &mut [f32],
    d_row: &mut [f32],
    parts: &mut [f32],
) -> f32 {
    let inputs = own.iter().zip(row).zip(means);
    for (((a, weight), mean), ((d_own, d_row), part)) in
        inputs.zip(d_own.iter_mut().zip(d_row).zip(&mut *parts))
    {
        let moved = a * (weight - mean);
        *d_own += share * moved * (weight - mean);
        *d_row += share * moved * a;
        *part = moved * moved;
    }
    let mut sums = [0.0; LANES];
    for lanes in parts.as_chunks::<LANES>().0 {
        (0..LANES).for_each(|lane| sums[lane] += lanes[lane]);
    }
    sums.iter().sum()
}
