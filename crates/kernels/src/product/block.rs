//! One thread's block of a product: packing, and the tile that stays in registers.

use std::array::from_fn;
use std::ops::Range;

use super::{Axis, Operand, Start};
use crate::buffer::Parted;
use crate::dispatch::Job;
use crate::lanes::Lanes;
use crate::transpose::square;

/// Terms are summed in runs of this length, whatever the block, so results never depend on how a
/// product is split.
pub(super) const DEPTH: usize = 256;
/// A block's rows of `left`, `DEPTH` deep, stay in the second-level cache.
pub(super) const MOST_ROWS: usize = 512;
pub(super) const MOST_COLUMNS: usize = 64;

/// Built only by `Kernel::product`, which checks that every offset lies inside its slice and that
/// no other block writes these rows and columns. The `unsafe` below rests on that.
pub(super) struct Block<'a> {
    pub left: Operand<'a>,
    pub right: Operand<'a>,
    pub start: Start<'a>,
    pub target: Parted,
    pub target_rows: Axis<'a>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub packed: &'a mut [f32],
}

/// The part of a block that one packing of `right` serves.
struct Strip<'a> {
    left_rows: &'a [usize],
    target_rows: &'a [usize],
    left_depth: &'a [usize],
    right_depth: &'a [usize],
    first_term: usize,
    columns: Range<usize>,
}

impl Job for Block<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        let ([mut a, mut b], [mut c, mut d]) = ([[0; MOST_ROWS]; 2], [[0; DEPTH]; 2]);
        let left_rows = self.left.rows.list(self.rows.clone(), &mut a);
        let target_rows = self.target_rows.list(self.rows.clone(), &mut b);
        let depth = self.left.columns.len();
        let width = L::WIDTH * L::REGISTERS / 8;
        for first_term in (0..depth.max(1)).step_by(DEPTH) {
            let terms = first_term..depth.min(first_term + DEPTH);
            let left_depth = self.left.columns.list(terms.clone(), &mut c);
            let right_depth = self.right.rows.list(terms, &mut d);
            for column in self.columns.clone().step_by(width) {
                let columns = column..self.columns.end.min(column + width);
                let vectors = columns.len().div_ceil(L::WIDTH);
                let strip =
                    Strip { left_rows, target_rows, left_depth, right_depth, first_term, columns };
                match vectors {
                    1 => self.multiply::<L, 8, 1>(&strip),
                    2 if L::REGISTERS == 32 => self.multiply::<L, 8, 2>(&strip),
                    3 if L::REGISTERS == 32 => self.multiply::<L, 8, 3>(&strip),
                    4 if L::REGISTERS == 32 => self.multiply::<L, 6, 4>(&strip),
                    _ => self.multiply::<L, 6, 2>(&strip),
                }
            }
        }
    }
}

impl Block<'_> {
    /// Copies the strip of `right` into rows of `vectors` whole vectors.
    #[inline(always)]
    fn pack<L: Lanes>(&mut self, strip: &Strip<'_>, vectors: usize) {
        let (values, packed) = (self.right.values.as_ptr(), self.packed.as_mut_ptr());
        let width = vectors * L::WIDTH;
        let filled = |vector: usize| L::WIDTH.min(strip.columns.len() - vector * L::WIDTH);
        if self.right.columns.is_run() {
            for (term, offset) in strip.right_depth.iter().enumerate() {
                for vector in 0..vectors {
                    let at = vector * L::WIDTH;
                    // SAFETY: see `Block`; `packed` holds `DEPTH` rows of `MOST_COLUMNS`.
                    unsafe {
                        L::load_first(
                            values.add(offset + strip.columns.start + at),
                            filled(vector),
                        )
                        .store(packed.add(term * width + at));
                    }
                }
            }
            return;
        }
        let mut offsets = [0; MOST_COLUMNS];
        let columns = self.right.columns.list(strip.columns.clone(), &mut offsets);
        let run = self.right.rows.count;
        for (vector, columns) in columns.chunks(L::WIDTH).enumerate() {
            let mut term = 0;
            while term < strip.right_depth.len() {
                let left_in_run = run - (strip.first_term + term) % run;
                let terms = L::WIDTH.min(left_in_run).min(strip.right_depth.len() - term);
                // SAFETY: as above; `terms` stays inside one run, whose stride is 1.
                unsafe {
                    let from = values.add(strip.right_depth[term]);
                    let to = packed.add(term * width + vector * L::WIDTH);
                    square::<L>(
                        [columns.len(), terms],
                        |i| from.add(columns[i]),
                        |term| to.add(term * width),
                        L::WIDTH,
                    );
                }
                term += terms;
            }
        }
    }

    /// The strip, in tiles of `ROWS` rows and `VECTORS` vectors.
    #[inline(always)]
    fn multiply<L: Lanes, const ROWS: usize, const VECTORS: usize>(&mut self, strip: &Strip<'_>) {
        self.pack::<L>(strip, VECTORS);
        let start = if strip.first_term == 0 { self.start } else { Start::Target };
        let last_lanes = strip.columns.len() - (VECTORS - 1) * L::WIDTH;
        for (left, target) in strip.left_rows.chunks(ROWS).zip(strip.target_rows.chunks(ROWS)) {
            // A short last tile repeats its last row, and stores only the real ones.
            let left: [_; ROWS] =
                from_fn(|i| self.left.values.as_ptr().wrapping_add(left[i.min(left.len() - 1)]));
            // SAFETY: see `Block`.
            let sums =
                unsafe { tile::<L, ROWS, VECTORS>(left, strip.left_depth, self.packed.as_ptr()) };
            for (i, sums) in sums.into_iter().enumerate() {
                let Some(offset) = target.get(i) else { break };
                for (vector, sum) in sums.into_iter().enumerate() {
                    let lanes = if vector + 1 == VECTORS { last_lanes } else { L::WIDTH };
                    let column = strip.columns.start + vector * L::WIDTH;
                    // SAFETY: see `Block`; `lanes` stops at the strip's last column.
                    unsafe {
                        let to = self.target.0.add(offset + column);
                        let total = match start {
                            Start::Zero => sum,
                            Start::Target => sum.add(L::load_first(to, lanes)),
                            Start::Row(row) => {
                                sum.add(L::load_first(row.as_ptr().add(column), lanes))
                            }
                        };
                        total.store_first(to, lanes);
                    }
                }
            }
        }
    }
}

/// # Safety
/// Each of `left` must be readable at each of `depth`, and `packed` must hold a row for each.
#[inline(always)]
unsafe fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    left: [*const f32; ROWS],
    depth: &[usize],
    mut packed: *const f32,
) -> [[L; VECTORS]; ROWS] {
    let mut sums = [[L::zero(); VECTORS]; ROWS];
    for &offset in depth {
        // SAFETY: the caller's promise.
        unsafe {
            let right = L::load_row::<VECTORS>(packed);
            for i in 0..ROWS {
                let factor = L::splat(*left[i].add(offset));
                for vector in 0..VECTORS {
                    sums[i][vector] = factor.mul_add(right[vector], sums[i][vector]);
                }
            }
            packed = packed.add(VECTORS * L::WIDTH);
        }
    }
    sums
}
