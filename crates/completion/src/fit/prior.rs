//! Implicit priors: what a user's choice of items says of the user, and the same for items.
//!
//! N is the 0/1 matrix of rated cells, each row divided by the root of its count. The prior means
//! of the rows U are N·Y, where Y minimizes ‖U − NY‖² + c‖Y‖². Each lane is its own regression, so
//! the lanes can be taken in strips whose tables stay in the cache.

use std::ops::Range;

use gengap_kernels::sparse::LINE;
use gengap_kernels::vectorized;
use rayon::prelude::*;

use super::rows::{Rows, Table, add_lanes};

/// Conjugate-gradient steps in each refresh. Y is kept, so the steps of all refreshes add up.
const STEPS: usize = 2;
/// The lanes of a strip. With fewer, following a link would cost more than its sum does.
const STRIP: usize = 2 * LINE;
/// With fewer ratings than this for each user and item, reading the rows in order takes longer than
/// following the links, and strips would only slow it.
const LEAST_LINKS: usize = 32;

pub struct Prior {
    /// N·Y.
    pub means: Table,
    /// Y: what it says of a row that it links to each index.
    pub implicit_factors: Table,
    /// c.
    pub ridge: f32,
    /// One over the root of each row's count.
    weights: Vec<f32>,
    /// The inverse diagonal of NᵀN + cI.
    scales: Vec<f32>,
}

/// Tables that each strip overwrites, with a row for every user or item, whichever are more.
pub struct Scratch {
    image: Table,
    residual: Table,
    direction: Table,
    /// The lanes of a full strip.
    lanes: usize,
}

impl Scratch {
    pub fn new([users, items]: [usize; 2], ratings: usize, width: usize) -> Self {
        let is_sparse = ratings < LEAST_LINKS * (users + items);
        Self::with_strips(users.max(items), if is_sparse { width } else { width.min(STRIP) })
    }

    pub fn with_strips(rows: usize, lanes: usize) -> Self {
        let table = || Table::zeros(rows, lanes);
        Self { image: table(), residual: table(), direction: table(), lanes }
    }
}

/// The ratings from the side whose priors these are and from the other, and some of the lanes.
struct Strip<'a> {
    own: &'a Rows,
    others: &'a Rows,
    lanes: Range<usize>,
}

impl Strip<'_> {
    #[inline(always)]
    fn of<'t>(&self, table: &'t Table, row: usize) -> &'t [f32] {
        &table.row(row)[self.lanes.clone()]
    }
}

impl Prior {
    /// `others` is the transpose of `own`.
    pub fn new(own: &Rows, others: &Rows, width: usize, ridge: f32) -> Self {
        let weights: Vec<f32> = own.counts().map(|n| (n.max(1) as f32).sqrt().recip()).collect();
        let scale = |index| {
            let links = others.row(index).map(|(row, _)| weights[row as usize].powi(2));
            (links.sum::<f32>() + ridge).max(f32::EPSILON).recip()
        };
        let scales = (0..others.rows()).map(scale).collect();
        let (means, implicit_factors) =
            (Table::zeros(own.rows(), width), Table::zeros(others.rows(), width));
        Self { means, implicit_factors, ridge, weights, scales }
    }

    /// Moves Y towards the best fit of `vectors`. It never raises ‖U − NY‖² + c‖Y‖².
    pub fn refresh(&mut self, own: &Rows, others: &Rows, vectors: &Table, scratch: &mut Scratch) {
        for first in (0..vectors.width).step_by(scratch.lanes) {
            let lanes = first..vectors.width.min(first + scratch.lanes);
            for table in [&mut scratch.image, &mut scratch.residual, &mut scratch.direction] {
                table.width = lanes.len();
            }
            let (strip, mut before) = (&Strip { own, others, lanes }, None::<Vec<f64>>);
            for _ in 0..STEPS {
                let sizes = self.find_residual(strip, vectors, scratch);
                let direction_squares =
                    turn(others, before.map(|old| ratios(&sizes, &old)), scratch);
                let mut curvatures = self.find_image(own, scratch);
                for (curvature, squares) in curvatures.iter_mut().zip(direction_squares) {
                    *curvature += f64::from(self.ridge) * squares;
                }
                let lengths = ratios(&sizes, &curvatures);
                advance((&mut self.means, first), own, &lengths, &scratch.image);
                advance((&mut self.implicit_factors, first), others, &lengths, &scratch.direction);
                before = Some(sizes);
            }
        }
    }

    /// Sets `residual` to the preconditioned Nᵀ(U − NY) − cY, and gives each lane's squared size.
    fn find_residual(&self, strip: &Strip<'_>, vectors: &Table, scratch: &mut Scratch) -> Vec<f64> {
        let (Strip { own, others, .. }, Scratch { image, residual, .. }) = (strip, scratch);
        let width = image.width;
        own.chunks().zip(image.chunks_mut(own)).for_each(|(rows, chunk)| {
            vectorized!({
                for (row, out) in rows.zip(chunk.chunks_exact_mut(width)) {
                    let pairs = strip.of(vectors, row).iter().zip(strip.of(&self.means, row));
                    let weight = self.weights[row];
                    out.iter_mut().zip(pairs).for_each(|(out, (u, m))| *out = weight * (u - m));
                }
            });
        });
        let parts = others.chunks().zip(residual.chunks_mut(others)).map(|(rows, chunk)| {
            others.links(rows.clone(), image).sum(chunk);
            let mut sizes = vec![0.0; width];
            vectorized!({
                for (row, out) in rows.zip(chunk.chunks_exact_mut(width)) {
                    let (scale, ridge, implicit_factors) =
                        (self.scales[row], self.ridge, strip.of(&self.implicit_factors, row));
                    for ((out, y), size) in out.iter_mut().zip(implicit_factors).zip(&mut sizes) {
                        let plain = *out - ridge * y;
                        *out = scale * plain;
                        *size += *out * plain;
                    }
                }
            });
            sizes
        });
        add_lanes(width, parts)
    }

    /// Sets `image` to N times the direction, and gives each lane's squares.
    fn find_image(&self, own: &Rows, Scratch { image, direction, .. }: &mut Scratch) -> Vec<f64> {
        let width = image.width;
        let parts = own.chunks().zip(image.chunks_mut(own)).map(|(rows, chunk)| {
            own.links(rows.clone(), direction).sum(chunk);
            let mut squares = vec![0.0; width];
            vectorized!({
                for (&weight, out) in self.weights[rows].iter().zip(chunk.chunks_exact_mut(width)) {
                    for (out, square) in out.iter_mut().zip(&mut squares) {
                        *out *= weight;
                        *square += *out * *out;
                    }
                }
            });
            squares
        });
        add_lanes(width, parts)
    }
}

/// Sets `direction` to the residual plus what is kept of it, and gives each lane's squares.
fn turn(others: &Rows, kept: Option<Vec<f32>>, scratch: &mut Scratch) -> Vec<f64> {
    let Scratch { residual, direction, .. } = scratch;
    let width = residual.width;
    let kept = &kept.unwrap_or_else(|| vec![0.0; width]);
    let parts = others.chunks().zip(direction.chunks_mut(others)).map(|(rows, chunk)| {
        let mut squares = vec![0.0; width];
        vectorized!({
            for (row, out) in rows.zip(chunk.chunks_exact_mut(width)) {
                let lanes = residual.row(row).iter().zip(kept).zip(&mut squares);
                for (out, ((residual, kept), square)) in out.iter_mut().zip(lanes) {
                    *out = residual + kept * *out;
                    *square += *out * *out;
                }
            }
        });
        squares
    });
    add_lanes(width, parts)
}

/// Lane by lane; 0 where a lane has converged, or is empty.
fn ratios(above: &[f64], below: &[f64]) -> Vec<f32> {
    let ratio = |(above, &below): (&f64, &f64)| if below > 1e-24 { above / below } else { 0.0 };
    above.iter().zip(below).map(|pair| ratio(pair) as f32).collect()
}

/// Adds `step · diag(lengths)` to the lanes of `table` from `first` on.
fn advance((table, first): (&mut Table, usize), like: &Rows, lengths: &[f32], step: &Table) {
    let width = table.width;
    like.chunks().zip(table.chunks_mut(like)).for_each(|(rows, chunk)| {
        vectorized!({
            for (row, out) in rows.zip(chunk.chunks_exact_mut(width)) {
                let lanes = out[first..].iter_mut().zip(step.row(row).iter().zip(lengths));
                lanes.for_each(|(out, (step, length))| *out += length * step);
            }
        });
    });
}
