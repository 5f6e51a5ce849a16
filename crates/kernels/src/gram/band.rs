//! The second stage: from a band to three diagonals, by chasing bulges down it (Lang 1993).

use super::tile::Tile;
use crate::dispatch::Job;
use crate::lanes::{Eight, Lanes};

/// A row holds 8 entries before the diagonal, the band of 8 after it, and room for a bulge.
const STRIDE: usize = 24;
/// In a matrix of order 1, a smaller sum of squares is nothing. Reflecting it would breed denormals.
const NEGLIGIBLE: f64 = 1e-60;

/// A symmetric band matrix, continued with zeros so that its last blocks are like any other.
pub(super) struct Band {
    values: Vec<f64>,
    side: usize,
}

/// The reflection I − scale·vvᵀ that takes x to length·e₀, as [length, v₀, scale]. `head` is x₀ and
/// `tail` the sum of the other squares; v's other entries are x's.
#[inline(always)]
pub(super) fn reflection(head: f64, tail: f64) -> [f64; 3] {
    if tail < NEGLIGIBLE {
        return [head, 0.0, 0.0];
    }
    let length = -(head * head + tail).sqrt().copysign(head);
    [length, head - length, 1.0 / (length * (length - head))]
}

#[inline(always)]
fn dot(a: &[f64; 8], b: &[f64; 8]) -> f64 {
    let halves: [f64; 4] = std::array::from_fn(|i| a[i] * b[i] + a[i + 4] * b[i + 4]);
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}

#[inline(always)]
const fn at(row: usize, column: usize) -> usize {
    row * (STRIDE - 1) + column + 8
}

/// Eight entries of a row, from `column` on.
#[inline(always)]
fn run(values: &mut [f64], row: usize, column: usize) -> &mut [f64; 8] {
    &mut values[at(row, column)..][..8].as_chunks_mut().0[0]
}

/// `entries += factor · vector`.
#[inline(always)]
fn add<D: Eight>(entries: &mut [f64; 8], factor: f64, vector: &[f64; 8]) {
    *entries = D::splat(factor).mul_add(D::load(vector), D::load(entries)).values();
}

/// Clears all of `entries` but the first, and gives the reflection's v and −scale·v.
#[inline(always)]
fn clear(entries: &mut [f64; 8]) -> [[f64; 8]; 2] {
    let mut vector = std::mem::replace(entries, [0.0; 8]);
    let head = std::mem::take(&mut vector[0]);
    let scale;
    [entries[0], vector[0], scale] = reflection(head, dot(&vector, &vector));
    [vector, vector.map(|value| -scale * value)]
}

impl Band {
    pub fn zeros(side: usize) -> Self {
        Self { values: vec![0.0; (side + 16) * STRIDE], side }
    }

    /// Sets the eight rows from `first` on to their diagonal tile and the triangle beside it.
    pub fn set_rows(&mut self, first: usize, diagonal: &Tile, off_diagonal: &Tile) {
        for i in 0..8 {
            for (j, &value) in
                diagonal[i].iter().chain(&*off_diagonal[i]).enumerate().take(i + 9).skip(i)
            {
                self.values[at(first + i, first + j)] = value;
                self.values[at(first + j, first + i)] = value;
            }
        }
    }

    /// The diagonal, and the squares of the entries beside it.
    pub fn diagonals(&self) -> (Vec<f64>, Vec<f64>) {
        (0..self.side).map(|i| (self.values[at(i, i)], self.values[at(i, i + 1)].powi(2))).unzip()
    }
}

/// Clears one row beyond the third diagonal, once the rows before it are clear.
pub(super) struct Sweep<'a>(pub &'a mut Band, pub usize);

impl Job for Sweep<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self(band, row) = self;
        let [mut vector, mut scaled] = clear(run(&mut band.values, row, row + 1));
        for first in (row + 1..band.side).step_by(8) {
            // Eight rows, as a band of their own: a diagonal block, and the block beside it.
            let rows = &mut band.values[first * STRIDE..][..8 * STRIDE];
            // The sweep before left the last row's entries below the diagonal stale.
            *run(rows, 7, 0) = std::array::from_fn(|i| rows[at(i, 7)]);
            let [mut own, mut off_diagonal] = [[0.0; 8]; 2];
            for (i, &factor) in scaled.iter().enumerate() {
                add::<L::Eight>(&mut off_diagonal, factor, run(rows, i, 8));
                add::<L::Eight>(&mut own, factor, run(rows, i, 0));
            }
            add::<L::Eight>(run(rows, 0, 8), vector[0], &off_diagonal);
            let [next, next_scaled] = clear(run(rows, 0, 8));
            let along = 0.5 * dot(&own, &scaled);
            add::<L::Eight>(&mut own, along, &vector);
            for i in 0..8 {
                add::<L::Eight>(run(rows, i, 0), vector[i], &own);
                add::<L::Eight>(run(rows, i, 0), own[i], &vector);
            }
            for (i, &factor) in vector.iter().enumerate().skip(1) {
                let entries = run(rows, i, 8);
                add::<L::Eight>(entries, factor, &off_diagonal);
                add::<L::Eight>(entries, dot(entries, &next), &next_scaled);
            }
            [vector, scaled] = [next, next_scaled];
        }
    }
}
