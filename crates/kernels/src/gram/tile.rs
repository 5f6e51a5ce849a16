//! 8 × 8 squares of f64, and their products.

use crate::lanes::{Eight, Lanes};

/// Eight values on a cache line of their own.
#[derive(Clone, Copy, Debug, derive_more::Deref, derive_more::DerefMut)]
#[repr(align(64))]
pub(super) struct Row(pub [f64; 8]);

pub(super) type Tile = [Row; 8];

pub(super) const ZEROS: Tile = [Row([0.0; 8]); 8];

/// The tile rows of an upper triangle with `side` tiles a side, each from its diagonal tile on.
pub(super) fn tile_rows(mut tiles: &mut [Tile], side: usize) -> impl Iterator<Item = &mut [Tile]> {
    (1..=side).rev().filter_map(move |length| tiles.split_off_mut(..length))
}

#[inline(always)]
pub(super) fn transposed(tile: &Tile) -> Tile {
    std::array::from_fn(|i| Row(std::array::from_fn(|j| tile[j][i])))
}

/// A large matrix streams from memory, faster than the CPU foresees by itself.
#[inline(always)]
pub(super) fn look_ahead<L: Lanes>(tile: &Tile) {
    for row in tile {
        L::prefetch(row.as_ptr().wrapping_byte_add(8 * size_of::<Tile>()).cast());
    }
}

/// `sum += Σ left · right`.
#[inline(always)]
pub(super) fn add_products<D: Eight, const TERMS: usize>(
    sum: &mut Tile,
    terms: [(&Tile, &Tile); TERMS],
) {
    for part in 0..8 / D::ROWS {
        let (first, mut sums) = (part * D::ROWS, [D::splat(0.0); 8]);
        for i in 0..D::ROWS {
            sums[i] = D::load(&sum[first + i]);
        }
        for (left, right) in terms {
            for (k, right) in right.iter().enumerate() {
                let right = D::load(right);
                for i in 0..D::ROWS {
                    sums[i] = D::splat(left[first + i][k]).mul_add(right, sums[i]);
                }
            }
        }
        for i in 0..D::ROWS {
            sum[first + i].0 = sums[i].values();
        }
    }
}

/// `sums[t] += leftᵀ · right[t]`, where `right` holds `ACROSS` runs of rows, each as long as `left`.
#[inline(always)]
pub(super) fn add_long_products<D: Eight, const ACROSS: usize>(
    sums: &mut [Tile],
    left: &[Row],
    right: &[Row],
) {
    let right: [&[Row]; ACROSS] = std::array::from_fn(|t| &right[t * left.len()..][..left.len()]);
    for part in 0..8 / D::ROWS {
        let (first, mut parts) = (part * D::ROWS, [[D::splat(0.0); ACROSS]; 8]);
        for (line, left) in left.iter().enumerate() {
            let mut vectors = [D::splat(0.0); ACROSS];
            for t in 0..ACROSS {
                vectors[t] = D::load(&right[t][line]);
            }
            for i in 0..D::ROWS {
                let factor = D::splat(left[first + i]);
                for t in 0..ACROSS {
                    parts[i][t] = factor.mul_add(vectors[t], parts[i][t]);
                }
            }
        }
        for (t, tile) in sums[..ACROSS].iter_mut().enumerate() {
            for i in 0..D::ROWS {
                let sum = &mut tile[first + i];
                sum.0 = parts[i][t].mul_add(D::splat(1.0), D::load(sum)).values();
            }
        }
    }
}
