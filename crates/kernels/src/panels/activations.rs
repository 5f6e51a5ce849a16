//! A batch of values, with bit masks of where they are not zero.

use super::MOST_PANEL;
use crate::dispatch::Job;
use crate::lanes::Lanes;
use crate::{Axis, Buffer, Kernel, Operand};

/// The bits in a mask.
pub(super) const WORD: usize = 64;

/// A row of `width` values for each example of a batch.
#[derive(Debug)]
pub struct Activations {
    width: usize,
    examples: usize,
    capacity: usize,
    /// Rows are padded with zeros to whole panels.
    values: Buffer,
    /// `[word of inputs][example]`: which of those inputs are not zero.
    by_example: Vec<u64>,
    /// `[input][word of examples]`: in which of those examples it is not zero.
    by_input: Vec<u64>,
    /// `None` while the masks are out of date.
    nonzeros: Option<usize>,
}

impl Activations {
    /// A row takes up to so many values more than its width.
    pub const MOST_PADDING: usize = MOST_PANEL + 16;

    pub fn new(width: usize, capacity: usize) -> Self {
        let masks = width.next_multiple_of(WORD) * capacity.div_ceil(WORD);
        let mut new = Self {
            width,
            examples: capacity,
            capacity,
            values: Buffer::default(),
            by_example: vec![0; masks],
            by_input: vec![0; masks],
            nonzeros: None,
        };
        new.values = Buffer::zeros(capacity * new.stride());
        new
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn examples(&self) -> usize {
        self.examples
    }

    /// Sets the number of examples, which may not pass the capacity.
    pub fn resize(&mut self, examples: usize) {
        assert!(examples <= self.capacity);
        (self.examples, self.nonzeros) = (examples, None);
    }

    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.values().chunks_exact(self.stride()).map(|row| &row[..self.width])
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        let (stride, width) = (self.stride(), self.width);
        self.values_mut().chunks_exact_mut(stride).map(move |row| &mut row[..width])
    }

    pub fn operand(&self) -> Operand<'_> {
        let rows = Axis::run(self.examples, self.stride());
        Operand { values: self.values(), rows, columns: Axis::run(self.width, 1) }
    }

    /// An odd number of cache lines, so that a column does not crowd into one set of the cache.
    pub(super) fn stride(&self) -> usize {
        self.width.next_multiple_of(MOST_PANEL) + 16
    }

    pub(super) fn values(&self) -> &[f32] {
        &self.values[..self.examples * self.stride()]
    }

    pub(super) fn values_mut(&mut self) -> &mut [f32] {
        self.nonzeros = None;
        let len = self.examples * self.stride();
        &mut self.values[..len]
    }

    /// Brings the masks up to date.
    pub(super) fn index(&mut self, kernel: Kernel) {
        self.nonzeros = Some(kernel.run(Index(self)));
    }

    pub(super) fn is_indexed(&self) -> bool {
        self.nonzeros.is_some()
    }

    pub(super) fn nonzeros(&self) -> usize {
        self.nonzeros.unwrap_or(0)
    }

    /// For each example, which of inputs `WORD · word…` are not zero.
    #[inline(always)]
    pub(super) fn masks_of_examples(&self, word: usize) -> &[u64] {
        &self.by_example[word * self.examples..][..self.examples]
    }

    /// For each word of examples, in which of them `input` is not zero.
    #[inline(always)]
    pub(super) fn masks_of_input(&self, input: usize) -> &[u64] {
        let words = self.examples.div_ceil(WORD);
        &self.by_input[input * words..][..words]
    }
}

struct Index<'a>(&'a mut Activations);

impl Job for Index<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self) -> usize {
        let (stride, examples, width) = (self.0.stride(), self.0.examples, self.0.width);
        let groups = examples.div_ceil(WORD);
        let mut nonzeros = 0;
        for (example, row) in self.0.values.chunks_exact(stride).take(examples).enumerate() {
            for (word, values) in row.chunks_exact(WORD).take(width.div_ceil(WORD)).enumerate() {
                let mut mask = 0;
                for lane in (0..WORD).step_by(L::WIDTH) {
                    // SAFETY: `values` is a whole number of vectors.
                    mask |= unsafe { L::load(values.as_ptr().add(lane)) }.nonzero() << lane;
                }
                // The passes index weights by these bits, so none may point past the last input.
                mask &= u64::MAX >> (WORD * (word + 1)).saturating_sub(width);
                self.0.by_example[word * examples + example] = mask;
                nonzeros += mask.count_ones() as usize;
            }
        }
        for word in 0..width.div_ceil(WORD) {
            for (group, masks) in
                self.0.by_example[word * examples..][..examples].chunks(WORD).enumerate()
            {
                let mut square = [0; WORD];
                square[..masks.len()].copy_from_slice(masks);
                transpose_bits(&mut square);
                for (bit, mask) in square.into_iter().enumerate() {
                    self.0.by_input[(word * WORD + bit) * groups + group] = mask;
                }
            }
        }
        nonzeros
    }
}

/// Swaps the off-diagonal quarters of ever smaller squares.
#[inline(always)]
fn transpose_bits(square: &mut [u64; WORD]) {
    for half in [32, 16, 8, 4, 2, 1] {
        let low = u64::MAX / ((1 << half) + 1);
        for rows in square.chunks_exact_mut(2 * half) {
            let (upper, lower) = rows.split_at_mut(half);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let differing = ((*upper >> half) ^ *lower) & low;
                *upper ^= differing << half;
                *lower ^= differing;
            }
        }
    }
}

/// The positions of a mask's set bits, lowest first.
pub(super) struct Bits(pub u64);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.0 == 0 {
            return None;
        }
        let bit = self.0.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(bit as usize)
    }
}
