//! The problem of one whole factor, by warm conjugate gradients.

use gengap_kernels::vectorized;
use gengap_linalg::Matrix;
use rayon::prelude::*;

const MOST_STEPS: usize = 30;
/// The other factor moves next, so solving further than this share of the squared residual is
/// wasted.
const ENOUGH: f64 = 1e-3;
/// Dying values are set to zero before they turn subnormal, which is slow.
const NEGLIGIBLE: f64 = 1e-30;

/// Minimizes Σ[(y − ⟨Z, X⟩)² + dropout·Σⱼ(zⱼ·xⱼ)²] + ridge·‖X‖² over X, where j counts columns.
pub struct LeastSquares {
    /// Each Z, with its y.
    pub designs: Vec<(Matrix, f64)>,
    pub dropout: f64,
    pub ridge: f64,
}

/// Sets `sums` to each column's zⱼ·xⱼ.
#[inline(always)]
pub fn column_sums(z: &[f64], x: &[f64], sums: &mut [f64]) {
    sums.fill(0.0);
    for (z, x) in z.chunks_exact(sums.len()).zip(x.chunks_exact(sums.len())) {
        sums.iter_mut().zip(z.iter().zip(x)).for_each(|(sum, (z, x))| *sum += z * x);
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl LeastSquares {
    /// Moves `factor` `relaxation` times as far as the steps lead. Below 2, that never raises the
    /// objective.
    pub fn improve(&self, factor: &mut Matrix, relaxation: f64) {
        let (rank, x) = (factor.columns(), factor.values_mut());
        let mut gradient = self.apply(x, rank, 1.0);
        let mut diagonal = vec![self.ridge + NEGLIGIBLE; x.len()];
        for (design, _) in &self.designs {
            let pairs = diagonal.iter_mut().zip(design.values());
            pairs.for_each(|(sum, z)| *sum += (1.0 + self.dropout) * z * z);
        }
        let (mut direction, mut last_size, mut enough) = (vec![0.0; x.len()], f64::INFINITY, None);
        for _ in 0..MOST_STEPS {
            let scaled: Vec<f64> = gradient.iter().zip(&diagonal).map(|(g, d)| g / d).collect();
            let size = dot(&scaled, &gradient);
            if size <= *enough.get_or_insert(NEGLIGIBLE.max(ENOUGH * size)) {
                break;
            }
            direction.iter_mut().zip(scaled).for_each(|(p, z)| *p = size / last_size * *p - z);
            let image = self.apply(&direction, rank, 0.0);
            let curvature = dot(&direction, &image);
            if curvature <= 1e-14 * size {
                break;
            }
            x.iter_mut().zip(&direction).for_each(|(x, p)| *x += relaxation * size / curvature * p);
            gradient.iter_mut().zip(image).for_each(|(g, q)| *g += size / curvature * q);
            last_size = size;
        }
        x.iter_mut().filter(|x| x.abs() < NEGLIGIBLE).for_each(|x| *x = 0.0);
    }

    /// Half the objective's gradient at `x`, with the targets times `targets`. At 0 that is the
    /// system's matrix times `x`.
    fn apply(&self, x: &[f64], rank: usize, targets: f64) -> Vec<f64> {
        let chunk = self.designs.len().div_ceil(64).max(64);
        let parts = self.designs.par_chunks(chunk).map(|designs| {
            let (mut sum, mut weights) = (vec![0.0; x.len()], vec![0.0; rank]);
            vectorized!({
                for (design, y) in designs {
                    column_sums(design.values(), x, &mut weights);
                    let error = weights.iter().sum::<f64>() - targets * y;
                    weights.iter_mut().for_each(|part| *part = error + self.dropout * *part);
                    for (sum, z) in
                        sum.chunks_exact_mut(rank).zip(design.values().chunks_exact(rank))
                    {
                        sum.iter_mut()
                            .zip(z.iter().zip(&weights))
                            .for_each(|(sum, (z, w))| *sum += z * w);
                    }
                }
            });
            sum
        });
        let mut total: Vec<f64> = x.iter().map(|x| self.ridge * x).collect();
        for part in parts.collect::<Vec<_>>() {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
        }
        total
    }
}
