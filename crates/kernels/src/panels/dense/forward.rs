//! The forward pass in tiles of examples by outputs.

use std::ops::Range;

use super::{BLOCK, Dense, accumulate, spaced};
use crate::dispatch::Job;
use crate::lanes::Lanes;
use crate::panels::activations::WORD;
use crate::panels::forward::Forward;
use crate::panels::{Layout, MOST_PANEL};

impl Job for Dense<Forward<'_>> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        if L::REGISTERS == 32 && self.0.layout.vectors > 2 {
            self.forward::<L, 4>();
        } else {
            self.forward::<L, 2>();
        }
    }
}

/// The weights that a forward tile meets.
struct Strip<'a> {
    panel: usize,
    /// The first column, within the panel.
    column: usize,
    inputs: Range<usize>,
    bias: &'a [f32; MOST_PANEL],
}

impl Dense<Forward<'_>> {
    #[inline(always)]
    fn forward<L: Lanes, const VECTORS: usize>(&mut self) {
        let (layout, examples) = (self.0.layout, self.0.input.examples());
        for panel in self.0.panels.clone() {
            let bias = &self.0.bias_of(panel);
            for block in (0..examples).step_by(BLOCK) {
                for first in (0..layout.inputs).step_by(WORD) {
                    for column in (0..layout.width).step_by(VECTORS * L::WIDTH) {
                        let inputs = first..layout.inputs.min(first + WORD);
                        let strip = &Strip { panel, column, inputs, bias };
                        tiles!(block..examples.min(block + BLOCK), self.tile::<VECTORS>(strip));
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        strip: &Strip<'_>,
        example: usize,
        count: usize,
    ) {
        let (job, &Strip { panel, column, ref inputs, bias }) = (&mut self.0, strip);
        let (Layout { width, .. }, stride) = (job.layout, job.input.stride());
        let weights = job.weights[job.layout.offset(panel, inputs.start) + column..].as_ptr();
        let values = job.input.values()[example * stride + inputs.start..].as_ptr();
        let kept = job.sums[column * BLOCK + example % BLOCK * VECTORS * L::WIDTH..].as_mut_ptr();
        // Between them, the first tiles ask for the next strip's lines.
        let coming =
            weights.wrapping_add(WORD * width + example % BLOCK / 6 * 16 % (VECTORS * L::WIDTH));
        let ahead = |term: usize| L::prefetch(coming.wrapping_add(term * width));
        // SAFETY: `count` examples and these inputs exist, `sums` has a row for each example of a
        // block, and the output's rows are padded to whole panels, of which this is ours alone.
        unsafe {
            let mut sums = [L::load_row::<VECTORS>(bias.as_ptr().add(column)); ROWS];
            if inputs.start > 0 {
                for (sums, kept) in
                    sums.iter_mut().zip(spaced::<ROWS>(kept, VECTORS * L::WIDTH, count))
                {
                    *sums = L::load_row(kept);
                }
            }
            let left = (spaced(values, stride, count), 1);
            let sums = accumulate(sums, left, (weights, width), inputs.len(), ahead);
            for (row, mut sums) in sums.into_iter().enumerate() {
                if row >= count {
                    break;
                }
                if inputs.end < job.layout.inputs {
                    L::store_row(sums, kept.add(row * VECTORS * L::WIDTH));
                    continue;
                }
                for sum in &mut sums {
                    *sum = sum.relu();
                }
                let at = (example + row) * job.output_stride + panel * width + column;
                L::store_row(sums, job.output.0.add(at));
            }
        }
    }
}
