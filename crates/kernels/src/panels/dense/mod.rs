//! The passes over a batch with too few zeros to be worth skipping: tiles that stay in registers.

/// Calls `$tile::<L, ROWS, $vectors>(…, first, count)` on tiles that cover `$range`.
macro_rules! tiles {
    ($range:expr, $this:ident.$tile:ident::<$vectors:tt>($($argument:expr),*)) => {{
        let Range { mut start, end } = $range;
        while start < end {
            // Eight rows are two tiles of four.
            let count = match end - start {
                8 => 4,
                left => left.min(6),
            };
            match count {
                ..=4 => $this.$tile::<L, 4, $vectors>($($argument,)* start, count),
                _ => $this.$tile::<L, 6, $vectors>($($argument,)* start, count),
            }
            start += count;
        }
    }};
}

mod backward;
mod forward;

use std::array::from_fn;

pub(super) use backward::scratch_len;

use crate::lanes::Lanes;

/// So many examples meet some weights before the next do, and are summed apart from the rest.
pub(super) const BLOCK: usize = 128;

/// The same work as the job inside, with no zero skipped.
pub(super) struct Dense<J>(pub J);

/// Adds `depth` outer products to `sums`. Each factor moves on by its step after each.
///
/// # Safety
/// One value must be readable at each step from each of `left`, and `VECTORS` vectors at each step
/// from `right`.
#[inline(always)]
unsafe fn accumulate<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    mut sums: [[L; VECTORS]; ROWS],
    (left, left_step): ([*const f32; ROWS], usize),
    (right, right_step): (*const f32, usize),
    depth: usize,
    ahead: impl Fn(usize),
) -> [[L; VECTORS]; ROWS] {
    for term in 0..depth {
        ahead(term);
        // SAFETY: the caller's promise.
        unsafe {
            let right = L::load_row::<VECTORS>(right.add(term * right_step));
            for row in 0..ROWS {
                let factor = L::splat(*left[row].add(term * left_step));
                for vector in 0..VECTORS {
                    sums[row][vector] = factor.mul_add(right[vector], sums[row][vector]);
                }
            }
        }
    }
    sums
}

/// `count` addresses `step` apart. A short tile repeats its last row, and stores only the real ones.
#[inline(always)]
fn spaced<const ROWS: usize>(first: *const f32, step: usize, count: usize) -> [*const f32; ROWS] {
    from_fn(|row| first.wrapping_add(row.min(count - 1) * step))
}
