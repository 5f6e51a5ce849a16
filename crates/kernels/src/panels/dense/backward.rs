//! The input's gradient in tiles of inputs by examples, and the update in tiles of inputs by outputs.

use std::ops::Range;

use super::{BLOCK, Dense, accumulate, spaced};
use crate::Update;
use crate::dispatch::Job;
use crate::lanes::{Lanes, MOST_LANES};
use crate::panels::Layout;
use crate::panels::activations::WORD;
use crate::panels::backward::Backward;
use crate::transpose::square;

/// Examples are padded to whole tiles of the input's gradient.
fn padded(examples: usize) -> usize {
    examples.next_multiple_of(WORD)
}

/// One panel of `d_output` and its transpose, a word of rows of the weights' gradient, and the
/// transposed gradient in the input.
pub(in crate::panels) fn scratch_len(layout: Layout, examples: usize, rows: usize) -> usize {
    (2 * padded(examples) + WORD) * layout.width + padded(examples) * rows
}

/// Where the parts of the scratch space start, and which of the work is under way.
struct Parts {
    /// `[strip][example][column]`.
    deltas: *mut f32,
    /// `[word of examples][column][example]`.
    transposed: *mut f32,
    /// `[input within its word][column]`.
    partial: *mut f32,
    /// `[word of examples][input][example]`.
    totals: *mut f32,
    panel: usize,
    examples: Range<usize>,
}

impl Job for Dense<Backward<'_>> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        if L::REGISTERS == 32 && self.0.layout.vectors > 2 {
            self.backward::<L, 4>();
        } else {
            self.backward::<L, 2>();
        }
    }
}

impl Dense<Backward<'_>> {
    #[inline(always)]
    fn backward<L: Lanes, const VECTORS: usize>(&mut self) {
        let (width, examples, rows) =
            (self.0.layout.width, self.0.input.examples(), self.0.rows.clone());
        let (scratch, panel_len) = (self.0.scratch.as_mut_ptr(), padded(examples) * width);
        let [deltas, transposed, partial, totals] =
            [0, panel_len, 2 * panel_len, 2 * panel_len + WORD * width]
                .map(|at| scratch.wrapping_add(at));
        let parts = &mut Parts { deltas, transposed, partial, totals, panel: 0, examples: 0..0 };
        let strip = VECTORS * L::WIDTH;
        for panel in self.0.panels.clone() {
            parts.panel = panel;
            self.pack::<L, VECTORS>(parts);
            for first in rows.clone().step_by(WORD) {
                let inputs = first..rows.end.min(first + WORD);
                for example in
                    (0..if self.0.needs_input_grad { examples } else { 0 }).step_by(strip)
                {
                    tiles!(inputs.clone(), self.input_gradient::<VECTORS>(parts, example));
                }
                for block in (0..examples).step_by(BLOCK) {
                    parts.examples = block..examples.min(block + BLOCK);
                    for column in (0..width).step_by(strip) {
                        tiles!(inputs.clone(), self.step::<VECTORS>(parts, column));
                    }
                }
            }
        }
        if self.0.needs_input_grad {
            self.spread::<L>(parts);
        }
    }

    #[inline(always)]
    fn pack<L: Lanes, const VECTORS: usize>(&self, parts: &Parts) {
        let (width, d_output) = (self.0.layout.width, self.0.d_output);
        let (examples, stride, strip) =
            (d_output.examples(), d_output.stride(), VECTORS * L::WIDTH);
        let panel = d_output.values()[parts.panel * width..].as_ptr();
        // SAFETY: `d_output`'s rows are padded to whole panels, and `scratch_len` leaves the room.
        unsafe {
            for example in 0..examples {
                for column in (0..width).step_by(strip) {
                    let row = L::load_row::<VECTORS>(panel.add(example * stride + column));
                    L::store_row(row, parts.deltas.add(column * examples + example * strip));
                }
            }
            if !self.0.needs_input_grad {
                return;
            }
            for example in (0..examples.next_multiple_of(strip)).step_by(L::WIDTH) {
                for column in (0..width).step_by(L::WIDTH) {
                    let size = [L::WIDTH.min(examples.saturating_sub(example)), L::WIDTH];
                    let to = parts
                        .transposed
                        .add((example / WORD * width + column) * WORD + example % WORD);
                    square::<L>(
                        size,
                        |row| panel.add((example + row) * stride + column),
                        |column| to.add(column * WORD),
                        L::WIDTH,
                    );
                }
            }
        }
    }

    /// Adds this panel's part of the gradient in `count` inputs, for a strip of examples.
    #[inline(always)]
    fn input_gradient<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        parts: &Parts,
        example: usize,
        input: usize,
        count: usize,
    ) {
        let (job, (word, lane)) = (&self.0, (example / WORD, example % WORD));
        let (width, at) = (job.layout.width, job.layout.offset(parts.panel, input));
        let coming = job.weights.0.wrapping_add(at + WORD * width);
        let ahead = |term: usize| L::prefetch(coming.wrapping_add(term * ROWS));
        // SAFETY: these rows of the weights are ours alone, and `pack` filled the strip.
        unsafe {
            let left = (spaced::<ROWS>(job.weights.0.add(at), width, count), 1);
            let right = (parts.transposed.add(word * width * WORD + lane).cast_const(), WORD);
            let sums = accumulate([[L::zero(); VECTORS]; ROWS], left, right, width, ahead);
            let totals =
                parts.totals.add((word * job.rows.len() + input - job.rows.start) * WORD + lane);
            for (row, mut sums) in sums.into_iter().enumerate() {
                if row >= count {
                    break;
                }
                let totals = totals.add(row * WORD);
                if parts.panel > 0 {
                    for (sum, earlier) in sums.iter_mut().zip(L::load_row::<VECTORS>(totals)) {
                        *sum = sum.add(earlier);
                    }
                }
                L::store_row(sums, totals);
            }
        }
    }

    /// Finds one block of examples' part of a tile of the gradient. The last block updates it.
    #[inline(always)]
    fn step<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        parts: &Parts,
        column: usize,
        input: usize,
        count: usize,
    ) {
        let (job, block, strip) = (&self.0, &parts.examples, VECTORS * L::WIDTH);
        let (width, stride, examples) =
            (job.layout.width, job.input.stride(), job.input.examples());
        let at = job.layout.offset(parts.panel, input) + column;
        let (weights, moments) = (job.weights.0.wrapping_add(at), job.moments.0.wrapping_add(at));
        // The next tile's lines of the weights and of the first moment, by turns.
        let coming = [weights, if job.update.moments() > 0 { moments } else { weights }];
        let ahead = |term: usize| {
            let (line, lines) = (term / 2, strip.div_ceil(16));
            L::prefetch(
                coming[term % 2].wrapping_add((ROWS + line / lines) * width + line % lines * 16),
            );
        };
        // SAFETY: these rows of this panel are ours alone, and `pack` filled the strip.
        unsafe {
            let values = job.values.0.add(block.start * stride + input);
            let right =
                (parts.deltas.add(column * examples + block.start * strip).cast_const(), strip);
            let left = (spaced::<ROWS>(values, 1, count), stride);
            let sums = accumulate([[L::zero(); VECTORS]; ROWS], left, right, block.len(), ahead);
            // The usual case, in which the whole tile is updated straight from the registers.
            if let update @ Update::Momentum { .. } = job.update
                && count == ROWS
                && block.len() == examples
            {
                for (row, sums) in sums.iter().enumerate() {
                    for (vector, &sum) in sums.iter().enumerate() {
                        let at = row * width + vector * L::WIDTH;
                        let moments = (moments.add(at), 0);
                        update
                            .step(L::load(weights.add(at)), sum, moments, L::WIDTH)
                            .store(weights.add(at));
                    }
                }
                return;
            }
            let partial = parts.partial.add(input % WORD * width + column);
            for (row, sums) in sums.into_iter().enumerate() {
                if row >= count {
                    break;
                }
                for (vector, mut sum) in sums.into_iter().enumerate() {
                    let at = row * width + vector * L::WIDTH;
                    if block.start > 0 {
                        sum = sum.add(L::load(partial.add(at)));
                    }
                    if block.end < examples {
                        sum.store(partial.add(at));
                        continue;
                    }
                    let moments = (moments.wrapping_add(at), job.layout.len());
                    job.update
                        .step(L::load(weights.add(at)), sum, moments, L::WIDTH)
                        .store(weights.add(at));
                }
            }
        }
    }

    /// Puts the totals in place of the input's values that are not zero.
    #[inline(always)]
    fn spread<L: Lanes>(&self, parts: &Parts) {
        let (examples, stride, rows) =
            (self.0.input.examples(), self.0.input.stride(), &self.0.rows);
        let mut upright = [[0.0; MOST_LANES]; MOST_LANES];
        for example in (0..examples).step_by(L::WIDTH) {
            for row in (0..rows.len()).step_by(L::WIDTH) {
                let size = [L::WIDTH.min(rows.len() - row), L::WIDTH.min(examples - example)];
                let at = (example / WORD * rows.len() + row) * WORD + example % WORD;
                // SAFETY: `input_gradient` has written these totals. The input's rows are padded with zeros to
                // whole vectors, and these columns are ours alone.
                unsafe {
                    let totals = |row: usize| parts.totals.add(at + row * WORD).cast_const();
                    let to = upright.as_mut_ptr();
                    square::<L>(size, totals, |example| to.add(example).cast(), L::WIDTH);
                    for (example, totals) in (example..).zip(&upright[..size[1]]) {
                        let values = self.0.values.0.add(example * stride + rows.start + row);
                        for (value, &total) in
                            std::slice::from_raw_parts_mut(values, L::WIDTH).iter_mut().zip(totals)
                        {
                            *value = if *value == 0.0 { 0.0 } else { total };
                        }
                    }
                }
            }
        }
    }
}
