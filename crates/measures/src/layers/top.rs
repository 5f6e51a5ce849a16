//! The largest singular value of a matrix without the rest: by Lanczos, and bounded from above.

use gengap_core::Observer;
use gengap_core::model::Layer;
use gengap_kernels::vectorized;
use rayon::prelude::*;

use super::{Known, Spectrum, Upper, entries};
use crate::lanczos::{Lanczos, Stop, add_scaled, dot};

const STOP: Stop = Stop { residual: 1e-8, gain: 1e-10, max_steps: 600 };
/// A product is split into at most this many runs of rows, each of at least this many weights.
const PARTS: usize = 16;
const PART_WEIGHTS: usize = 1 << 17;

/// ‖W − W⁰‖₂, or ‖W‖₂ without `less`.
pub(super) fn spectral_norm(
    layer: &Layer,
    less: Option<&Layer>,
    observer: &dyn Observer,
) -> Known<f64> {
    let gram = Gram { layer, less, with_bias: false, observer };
    let ritz = Lanczos::anywhere(layer.columns()).largest(STOP, |x, y| gram.apply(x, y))?;
    ritz.norm_of(&layer.name)
}

/// Bounds from above on the norm of W, and of W enlarged to take in its bias.
pub(super) fn upper(
    layer: &Layer,
    last: bool,
    spectrum: &Spectrum,
    observer: &dyn Observer,
) -> Known<Upper> {
    const SLACK: f64 = 1.0 + 1e-10;
    let plain = spectrum.ceiling();
    let bias = entries::distance(super::biases(layer), &[]).powi(2);
    let corner = if last { 0.0 } else { 1.0 };
    // A block matrix's norm is at most that of the matrix of its blocks' norms.
    let half_trace = 0.5 * (plain + bias + corner);
    let half_spread =
        0.5 * ((plain - corner).powi(2) + bias * (bias + 2.0 * (plain + corner))).sqrt();
    let mut augmented = half_trace + half_spread;
    if bias > 0.0 {
        // One more column interlaces the singular values, so all eigenvalues but the largest lie
        // under `plain`. Temple's inequality then turns a Rayleigh quotient into an upper bound.
        let (quotient, residual) = rayleigh_quotient(layer, corner, observer)?;
        if quotient > plain * SLACK {
            let residual = residual + 1e-11 * quotient;
            augmented = augmented.min(quotient + residual.powi(2) / (quotient / SLACK - plain));
        }
    }
    Ok(Upper { plain: plain.sqrt() * SLACK, augmented: augmented.sqrt() * SLACK })
}

/// The quotient and the residual of the top Ritz vector of AᵀA, for A = [[W, b], [0, corner]].
fn rayleigh_quotient(layer: &Layer, corner: f64, observer: &dyn Observer) -> Known<(f64, f64)> {
    let size = layer.columns() + 1;
    let gram = Gram { layer, less: None, with_bias: true, observer };
    let apply =
        |x: &[f64], y: &mut [f64]| gram.apply(x, y).map(|()| y[size - 1] += corner * x[size - 1]);
    let mut basis = Vec::new();
    let ritz = Lanczos::anywhere(size).largest(STOP, |x, y| {
        basis.push(x.to_vec());
        apply(x, y)
    })?;
    let (mut vector, mut image) = (vec![0.0; size], vec![0.0; size]);
    for (&coefficient, base) in ritz.coefficients.iter().zip(&basis) {
        add_scaled(&mut vector, coefficient, base);
    }
    apply(&vector, &mut image)?;
    let square = dot(&vector, &vector);
    let quotient = dot(&vector, &image) / square;
    add_scaled(&mut image, -quotient, &vector);
    Ok((quotient, (dot(&image, &image) / square).sqrt()))
}

/// AᵀA, for A = W − W⁰ with or without the bias as a last column.
struct Gram<'a> {
    layer: &'a Layer,
    less: Option<&'a Layer>,
    with_bias: bool,
    observer: &'a dyn Observer,
}

impl Gram<'_> {
    /// y = Σ rows (row·x)·row, which reads the matrix from memory once.
    fn apply(&self, x: &[f64], y: &mut [f64]) -> Known<()> {
        self.observer.check().map_err(|error| error.to_string())?;
        let (rows, columns) = (self.layer.rows(), self.layer.columns());
        let share = rows.div_ceil(PARTS).max(PART_WEIGHTS.div_ceil(columns));
        let parts = (0..rows.div_ceil(share)).into_par_iter().map(|part| {
            let (mut sum, mut row) = (vec![0.0; x.len()], vec![0.0; x.len()]);
            vectorized!({
                for index in part * share..rows.min((part + 1) * share) {
                    self.read(index, &mut row);
                    add_scaled(&mut sum, dot(&row, x), &row);
                }
            });
            sum
        });
        y.fill(0.0);
        parts.collect::<Vec<_>>().iter().for_each(|part| add_scaled(y, 1.0, part));
        Ok(())
    }

    #[inline(always)]
    fn read(&self, index: usize, row: &mut [f64]) {
        let columns = row.len() - usize::from(self.with_bias);
        let span = index * columns..(index + 1) * columns;
        for (value, &weight) in row.iter_mut().zip(&self.layer.weight[span.clone()]) {
            *value = f64::from(weight);
        }
        if let Some(less) = self.less {
            add_scaled(row, -1.0, &less.weight[span]);
        }
        if self.with_bias {
            row[columns] = f64::from(super::biases(self.layer)[index]);
        }
    }
}
