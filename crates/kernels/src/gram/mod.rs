//! The Gram matrix of f32 vectors in f64, and its eigenvalues.
//!
//! The usual reduction to three diagonals reads the whole matrix for each row, and waits on memory.
//! This one first reduces it to a band, eight rows at a time, in products of tiles.

mod band;
mod tile;
mod to_band;
mod tridiagonal;

use band::{Band, Sweep};
use tile::{Row, Tile, ZEROS, add_long_products, look_ahead, tile_rows};

use crate::Kernel;
use crate::dispatch::Job;
use crate::lanes::{Eight, Lanes};

/// How many vectors are converted and added at a time.
const DEPTH: usize = 128;
/// This many tiles' worth of them stay in the second-level cache.
const CACHED_TILES: usize = 48;

/// Σ xxᵀ over vectors x of one length.
pub struct Gram {
    side: usize,
    /// The upper triangle, a row of tiles after another. Beyond `side` it is zero.
    tiles: Vec<Tile>,
    /// The vectors being added: the first eight entries of each, then the next eight, and so on.
    packed: Vec<Row>,
    kernel: Kernel,
}

impl Gram {
    /// The sum of no vectors of length `side`.
    pub fn new(side: usize) -> Self {
        let tiles = side.div_ceil(8) * (side.div_ceil(8) + 1) / 2;
        Self { side, tiles: vec![ZEROS; tiles], packed: Vec::new(), kernel: Kernel::current() }
    }

    /// About how much memory one takes.
    pub fn bytes(side: usize) -> usize {
        size_of::<f64>() * side * (side / 2 + DEPTH)
    }

    /// Adds `count` vectors. Entry i of vector k is `values[k·strides[0] + i·strides[1]]`.
    pub fn add(&mut self, values: &[f32], count: usize, strides: [usize; 2]) {
        for first in (0..count).step_by(DEPTH) {
            let (values, count) = (&values[first * strides[0]..], DEPTH.min(count - first));
            self.kernel.run(Addition { gram: self, values, count, strides });
        }
    }

    /// Adds another of the same side.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!(self.side, other.side);
        let rows = self.tiles.as_flattened_mut().iter_mut().zip(other.tiles.as_flattened());
        rows.for_each(|(sum, row)| sum.0 = std::array::from_fn(|i| sum[i] + row[i]));
    }

    /// The eigenvalues, largest first, each within a small multiple of `side`·ε·largest. `None` if
    /// an entry is not finite, or if `stop`, which is asked often, says so.
    pub fn eigenvalues(mut self, stop: impl Fn() -> bool) -> Option<Vec<f64>> {
        let across = self.side.div_ceil(8);
        let diagonal = tile_rows(&mut self.tiles, across).map(|row| row[0]);
        let trace: f64 = diagonal.flat_map(|tile| (0..8).map(move |i| tile[i][i])).sum();
        if trace == 0.0 || !trace.is_finite() {
            return (trace == 0.0).then(|| vec![0.0; self.side]);
        }
        // A power of two, which scales exactly.
        let scale = 2_f64.powi(-(trace.log2() as i32));
        self.tiles.as_flattened_mut().iter_mut().for_each(|row| row.0 = row.map(|x| x * scale));

        let (mut band, mut tiles) = (Band::zeros(self.side), &mut self.tiles[..]);
        for row in 0..across {
            let first = tiles.split_off_mut(..across - row).filter(|_| !stop())?;
            self.kernel.run(to_band::Step { first, rest: tiles, band: &mut band, place: 8 * row });
        }
        (0..self.side).for_each(|row| self.kernel.run(Sweep(&mut band, row)));
        let (diagonal, squares) = band.diagonals();
        let mut values = tridiagonal::eigenvalues(diagonal, squares)?;
        values.iter_mut().for_each(|value| *value /= scale);
        values.sort_by(|a, b| b.total_cmp(a));
        Some(values)
    }
}

/// At most [`DEPTH`] vectors to add.
struct Addition<'a> {
    gram: &'a mut Gram,
    values: &'a [f32],
    count: usize,
    strides: [usize; 2],
}

impl Addition<'_> {
    /// Reads in the order in which the values lie.
    #[inline(always)]
    fn pack(&mut self) {
        let Self { values, count, strides: [between, within], .. } = *self;
        let Gram { side, ref mut packed, .. } = *self.gram;
        packed.resize(side.div_ceil(8) * count, ZEROS[0]);
        let whole = if within == 1 { side / 8 } else { 0 };
        for k in 0..count {
            for (tile, eight) in values[k * between..][..8 * whole].as_chunks().0.iter().enumerate()
            {
                packed[tile * count + k].0 = eight.map(f64::from);
            }
        }
        for (tile, rows) in packed.chunks_mut(count).enumerate().skip(whole) {
            let lanes = (side - 8 * tile).min(8);
            if lanes < 8 {
                rows.fill(ZEROS[0]);
            }
            for (k, row) in rows.iter_mut().enumerate() {
                for (lane, value) in row.iter_mut().enumerate().take(lanes) {
                    *value = f64::from(values[k * between + (8 * tile + lane) * within]);
                }
            }
        }
    }
}

impl Job for Addition<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        self.pack();
        let (Gram { side, tiles, packed, .. }, count) = (self.gram, self.count);
        let across = side.div_ceil(8);
        for start in (0..across).step_by(CACHED_TILES) {
            let end = across.min(start + CACHED_TILES);
            for (i, row) in tile_rows(tiles, across).enumerate().take(end) {
                let (left, mut j) = (&packed[i * count..][..count], start.max(i));
                while j < end {
                    let (sums, right) = (&mut row[j - i..], &packed[j * count..]);
                    sums.iter().take(L::Eight::ACROSS).for_each(look_ahead::<L>);
                    if L::Eight::ACROSS >= 3 && j + 3 <= end {
                        add_long_products::<L::Eight, 3>(sums, left, right);
                        j += 3;
                    } else {
                        add_long_products::<L::Eight, 1>(sums, left, right);
                        j += 1;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrambled;

    /// For each kernel, the eigenvalues of the Gram matrix of the rows of `values`.
    fn each_way(values: &[f32], side: usize) -> impl Iterator<Item = Vec<f64>> {
        Kernel::available().into_iter().map(move |kernel| {
            let mut gram = Gram { kernel, ..Gram::new(side) };
            gram.add(values, values.len() / side, [side, 1]);
            gram.eigenvalues(|| false).unwrap()
        })
    }

    #[track_caller]
    fn assert_spectrum(values: &[f32], wanted: &[f64]) {
        for found in each_way(values, wanted.len()) {
            assert_eq!(found.len(), wanted.len());
            for (found, exact) in found.iter().zip(wanted) {
                assert!((found - exact).abs() <= 1e-13 * wanted[0], "{found} is not {exact}");
            }
        }
    }

    #[test]
    fn running_sums_have_their_known_spectrum() {
        // The Gram matrix is min(i, j), which is full.
        for n in (1..=34).chain([129, 395]) {
            let ones: Vec<f32> = (0..n * n).map(|at| f32::from(at % n >= at / n)).collect();
            let angle = std::f64::consts::PI / (4 * n + 2) as f64;
            let exact = (0..n).map(|k| (2.0 * ((2 * k + 1) as f64 * angle).sin()).powi(-2));
            assert_spectrum(&ones, &exact.collect::<Vec<_>>());
        }
    }

    #[test]
    fn repeated_zero_and_widely_spread_eigenvalues_are_found_at_any_scale() {
        let planted: [fn(usize) -> f32; 5] = [
            |_| 1.0,
            |k| f32::from(k == 0),
            |k| (3 - k / 20) as f32,
            |k| 0.5_f32.powi(k as i32),
            |_| 0.0,
        ];
        for (length, scale) in planted.iter().flat_map(|f| [1e-18, 1.0, 1e35].map(|s| (f, s))) {
            // The rows of a Hadamard matrix are orthogonal, and 64 long when squared.
            let sign = |at: usize| 1.0 - 2.0 * (((at / 64) & (at % 64)).count_ones() % 2) as f32;
            let rows: Vec<f32> = (0..4096).map(|at| scale * length(at / 64) * sign(at)).collect();
            let exact = (0..64).map(|k| 64.0 * f64::from(scale * length(k)).powi(2));
            assert_spectrum(&rows, &exact.collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_matrix_in_parts_has_the_spectrum_of_its_transpose() {
        let values = scrambled(150 * 37, 1);
        let [mut gram, mut other] = [150; 2].map(Gram::new);
        gram.add(&values, 20, [1, 37]);
        other.add(&values[20..], 17, [1, 37]);
        gram.merge(&other);
        assert_spectrum(&values, &gram.eigenvalues(|| false).unwrap()[..37]);
    }

    #[test]
    fn a_stop_or_a_nan_gives_nothing() {
        for (value, stop) in [(1.0, true), (f32::NAN, false), (f32::INFINITY, false)] {
            let mut gram = Gram::new(2);
            gram.add(&[1.0, value], 1, [2, 1]);
            assert_eq!(gram.eigenvalues(|| stop), None);
        }
    }
}
