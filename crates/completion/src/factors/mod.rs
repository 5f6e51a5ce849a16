//! A matrix as two factors, with the quantities that dropout's theory gives it.

#[cfg(test)]
mod tests;

use gengap_core::{Error, Result, bail};
use gengap_linalg::Matrix;
use rayon::prelude::*;

/// The rows that one QR decomposition takes, so that it works in the cache.
const BLOCK: usize = 512;
/// A gap follows a singular value that is this many times the next plus this share of the noise.
const LEAST_GAP: f64 = 1.35;
const SURE_GAP: f64 = 15.0;
const GAP_FLOOR: f64 = 0.05;

/// The matrix M = UVᵀ, with the weights p and q of its rows and columns.
///
/// In completion p and q are the frequencies of the users and items; in sensing they are all ones.
#[derive(Clone, Debug, PartialEq)]
pub struct Factors {
    rank: usize,
    sides: [Vec<f32>; 2],
    weights: [Vec<f64>; 2],
}

impl Factors {
    /// `left` is U and `right` is V, each row after row with `rank` values in a row. Every row and
    /// column has weight 1.
    pub fn new(rank: usize, left: Vec<f32>, right: Vec<f32>) -> Result<Self> {
        let sides = [left, right];
        if rank == 0 || sides.iter().any(|side| side.is_empty() || side.len() % rank != 0) {
            let [left, right] = sides.map(|side| side.len());
            bail!("{left} and {right} values do not make two factors of rank {rank}");
        }
        if !sides.iter().flatten().all(|value| value.is_finite()) {
            bail!("a factor has a value that is not finite");
        }
        let weights = sides.each_ref().map(|side| vec![1.0; side.len() / rank]);
        Ok(Self { rank, sides, weights })
    }

    /// The same matrix with the weights p of its rows and q of its columns.
    pub fn weighted(mut self, rows: Vec<f64>, columns: Vec<f64>) -> Result<Self> {
        let is_weight = |weight: &f64| *weight > 0.0 && weight.is_finite();
        if [rows.len(), columns.len()] != self.shape()
            || !rows.iter().chain(&columns).all(is_weight)
        {
            let [rows, columns] = self.shape();
            bail!("the {rows} rows and {columns} columns each need a weight above 0");
        }
        self.weights = [rows, columns];
        Ok(self)
    }

    /// The number of factor columns.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The rows and columns of M.
    pub fn shape(&self) -> [usize; 2] {
        self.weights.each_ref().map(Vec::len)
    }

    /// U, row after row.
    pub fn left(&self) -> &[f32] {
        &self.sides[0]
    }

    /// V, row after row.
    pub fn right(&self) -> &[f32] {
        &self.sides[1]
    }

    /// One entry of M.
    ///
    /// # Panics
    /// If the place lies outside [`Self::shape`].
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        let pairs = self.row(0, row).iter().zip(self.row(1, column));
        pairs.map(|(&u, &v)| f64::from(u) * f64::from(v)).sum()
    }

    /// Each column's ‖√p∘u‖²·‖√q∘v‖².
    pub fn column_penalties(&self) -> Vec<f64> {
        let [left, right] = [0, 1].map(|side| {
            let mut sums = vec![0.0; self.rank];
            for (row, weight) in self.sides[side].chunks(self.rank).zip(&self.weights[side]) {
                sums.iter_mut()
                    .zip(row)
                    .for_each(|(sum, &x)| *sum += weight * f64::from(x).powi(2));
            }
            sums
        });
        left.iter().zip(right).map(|(left, right)| left * right).collect()
    }

    /// The expected dropout penalty: the sum of [`Self::column_penalties`].
    pub fn expected_penalty(&self) -> f64 {
        self.column_penalties().iter().sum()
    }

    /// T = ‖diag(√p)·M·diag(√q)‖_*. M is never formed.
    pub fn weighted_trace_norm(&self) -> Result<f64> {
        trace_norm(&self.triangles())
    }

    /// T²/rank: the least expected penalty of any factors of M that have this rank.
    pub fn induced_regularizer(&self) -> Result<f64> {
        Ok(self.weighted_trace_norm()?.powi(2) / self.rank as f64)
    }

    /// Factors of the same matrix whose columns have equal penalties, and whose expected penalty
    /// is [`Self::induced_regularizer`].
    ///
    /// No rotation of arbitrary factors does this. These are the balanced factors of the weighted
    /// matrix's singular value decomposition, rotated.
    pub fn equalize(&self) -> Result<Self> {
        let (mut shares, maps) = self.principal_axes()?;
        shares.resize(self.rank, 0.0);
        let rotation = equalizing_rotation(shares);
        let sides = [0, 1].map(|side| {
            let map = maps[side].times(&rotation);
            let blocks = self.sides[side].par_chunks(BLOCK * self.rank).flat_map_iter(|block| {
                let block = Matrix::from_f32(block.len() / self.rank, self.rank, block);
                block.times(&map).into_values().into_iter().map(|value| value as f32)
            });
            blocks.collect()
        });
        Ok(Self { rank: self.rank, sides, weights: self.weights.clone() })
    }

    /// The number of singular values above a clear gap, and the matrices that take U and V
    /// to those components alone. `noise` is the Frobenius norm of the error in M.
    pub(crate) fn gap(&self, noise: f64) -> Result<Option<(usize, [Matrix; 2])>> {
        let (values, maps) = self.principal_axes()?;
        let next = |kept: usize| values.get(kept).copied().unwrap_or(0.0);
        let gaps = |ratio: f64| {
            let is_gap =
                move |&kept: &usize| next(kept - 1) > ratio * (next(kept) + GAP_FLOOR * noise);
            (1..self.rank).filter(is_gap)
        };
        // No component of the error is larger than the error, and its own gaps mean nothing.
        let sure = gaps(SURE_GAP).find(|&kept| next(kept) < noise);
        let kept = sure.or_else(|| gaps(LEAST_GAP).next_back());
        Ok(kept.map(|kept| {
            let cut = |map: Matrix| {
                Matrix::from_fn(
                    self.rank,
                    self.rank,
                    |i, j| if j < kept { map[(i, j)] } else { 0.0 },
                )
            };
            (kept, maps.map(cut))
        }))
    }

    /// The weighted matrix's singular values that are not zero, largest first, and the square
    /// matrices that take U and V to its balanced factors.
    fn principal_axes(&self) -> Result<(Vec<f64>, [Matrix; 2])> {
        // With diag(√p)·U = Q₁R₁, diag(√q)·V = Q₂R₂ and R₁R₂ᵀ = AΣBᵀ, the balanced factors are
        // U·R₂ᵀBΣ^−½ and V·R₁ᵀAΣ^−½.
        let [left, right] = self.triangles();
        let svd = left.times_transposed(&right).svd().map_err(Error::failed)?;
        let kept = svd.values.iter().take_while(|&&value| value > 1e-12 * svd.values[0]).count();
        let map = |triangle: &Matrix, vectors: &Matrix| {
            triangle.transposed_times(&Matrix::from_fn(vectors.rows(), self.rank, |i, j| {
                if j < kept { vectors[(i, j)] / svd.values[j].sqrt() } else { 0.0 }
            }))
        };
        Ok((svd.values[..kept].to_vec(), [map(&right, &svd.right), map(&left, &svd.left)]))
    }

    pub(crate) fn row(&self, side: usize, row: usize) -> &[f32] {
        &self.sides[side][row * self.rank..][..self.rank]
    }

    fn triangles(&self) -> [Matrix; 2] {
        [0, 1].map(|side| {
            triangle(&self.weights[side], self.rank, |row, out| {
                out.iter_mut().zip(self.row(side, row)).for_each(|(out, &x)| *out = f64::from(x));
            })
        })
    }
}

/// The R of the thin QR decomposition of diag(√weights)·X, where `fill` writes a row of X over
/// zeros. X is taken a block at a time, and never held whole.
pub(crate) fn triangle(
    weights: &[f64],
    columns: usize,
    fill: impl Fn(usize, &mut [f64]) + Sync,
) -> Matrix {
    let stack = |parts: Vec<Matrix>| {
        let values: Vec<f64> = parts.into_iter().flat_map(Matrix::into_values).collect();
        Matrix::new(values.len() / columns, columns, values).qr_triangle()
    };
    let block = BLOCK.max(4 * columns);
    let of_block = |first: usize, weights: &[f64]| {
        let mut rows = Matrix::zeros(weights.len(), columns);
        for (at, weight) in weights.iter().enumerate() {
            let (row, root) = (rows.row_mut(at), weight.sqrt());
            fill(first + at, row);
            row.iter_mut().for_each(|value| *value *= root);
        }
        rows.qr_triangle()
    };
    let groups = weights.par_chunks(16 * block).enumerate().map(|(group, weights)| {
        let blocks = weights.chunks(block).zip(16 * group..);
        stack(blocks.map(|(weights, at)| of_block(at * block, weights)).collect())
    });
    stack(groups.collect())
}

/// The trace norm of the product of two factors, from their triangles.
pub(crate) fn trace_norm([left, right]: &[Matrix; 2]) -> Result<f64> {
    Ok(left.times_transposed(right).singular_values().map_err(Error::failed)?.iter().sum())
}

/// An orthogonal G for which Gᵀ·diag(shares)·G has a constant diagonal.
///
/// Each Givens step mixes the largest and the smallest open share so that one of them becomes the
/// mean, and closes it. The open columns stay uncorrelated, so k − 1 steps are enough.
fn equalizing_rotation(mut shares: Vec<f64>) -> Matrix {
    let count = shares.len();
    let mean = shares.iter().sum::<f64>() / count as f64;
    let mut rotation = Matrix::from_fn(count, count, |i, j| f64::from(i == j));
    let mut open: Vec<usize> = (0..count).collect();
    loop {
        open.sort_by(|&a, &b| shares[a].total_cmp(&shares[b]));
        let (Some(large), Some(&small)) = (open.pop(), open.first()) else { return rotation };
        let spread = shares[large] - shares[small];
        if spread <= 0.0 {
            return rotation;
        }
        let kept = ((mean - shares[small]) / spread).clamp(0.0, 1.0);
        let (cos, sin) = (kept.sqrt(), (1.0 - kept).sqrt());
        for i in 0..count {
            let (a, b) = (rotation[(i, large)], rotation[(i, small)]);
            (rotation[(i, large)], rotation[(i, small)]) = (cos * a + sin * b, cos * b - sin * a);
        }
        shares[small] += shares[large] - mean;
    }
}
