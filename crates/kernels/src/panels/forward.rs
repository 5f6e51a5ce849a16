//! The forward pass of some panels.

use std::ops::Range;

use super::activations::{Bits, WORD};
use super::packed::{IN_PLACE, PACKED, PACKING, Packed};
use super::{Activations, Layout, MOST_PANEL};
use crate::buffer::Parted;
use crate::dispatch::Job;
use crate::lanes::Lanes;

/// Built only by `PanelLayer::forward`, which checks the shapes and gives each job its own panels.
pub(super) struct Forward<'a> {
    pub layout: Layout,
    pub weights: &'a [f32],
    pub bias: Option<&'a [f32]>,
    pub input: &'a Activations,
    pub output: Parted,
    pub output_stride: usize,
    pub panels: Range<usize>,
    /// A panel's width for each example.
    pub sums: &'a mut [f32],
    /// Room for the input's values that are not zero, in the order of the visits.
    pub packed: &'a mut [f32],
}

impl Job for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        for panel in self.panels.clone() {
            match self.layout.vectors {
                2 => self.panel::<L, 2, IN_PLACE>(panel),
                4 => self.panel::<L, 4, IN_PLACE>(panel),
                _ if panel == self.panels.start => self.panel::<L, 8, PACKING>(panel),
                _ => self.panel::<L, 8, PACKED>(panel),
            }
        }
    }
}

impl Forward<'_> {
    #[inline(always)]
    pub fn bias_of(&self, panel: usize) -> [f32; MOST_PANEL] {
        let mut bias = [0.0; MOST_PANEL];
        if let Some(own) = self.bias.and_then(|bias| bias.chunks(self.layout.width).nth(panel)) {
            bias[..own.len()].copy_from_slice(own);
        }
        bias
    }

    #[inline(always)]
    fn panel<L: Lanes, const VECTORS: usize, const SOURCE: u8>(&mut self, panel: usize) {
        let width = VECTORS * L::WIDTH;
        let (values, stride) = (self.input.values().as_ptr(), self.input.stride());
        let bias = self.bias_of(panel);
        let words = self.layout.inputs.div_ceil(WORD);
        let mut packed = Packed::<SOURCE>(self.packed.as_mut_ptr());
        // One word's rows of the panel stay in the first-level cache while every example passes.
        for word in 0..words {
            let rows = self.weights[self.layout.offset(panel, word * WORD)..].as_ptr();
            let (start, step) =
                if word == 0 { (bias.as_ptr(), 0) } else { (self.sums.as_ptr(), width) };
            for (example, &mask) in self.input.masks_of_examples(word).iter().enumerate() {
                if example < WORD {
                    for line in (0..width).step_by(16) {
                        L::prefetch(rows.wrapping_add((WORD + example) * width + line));
                    }
                }
                for line in (0..if SOURCE == PACKED { 0 } else { WORD }).step_by(16) {
                    L::prefetch(values.wrapping_add(example * stride + (word + 1) * WORD + line));
                }
                // SAFETY: a mask's bits name real inputs, `sums` has a row for each example, and
                // the output's rows are padded to whole panels, of which this one is ours alone.
                unsafe {
                    let kept = self.sums.as_mut_ptr().add(example * width);
                    let mut sums = L::load_row::<VECTORS>(start.add(example * step));
                    let values = values.add(example * stride + word * WORD);
                    for bit in Bits(mask) {
                        let value = L::splat(packed.next(values.add(bit)));
                        let row = L::load_row::<VECTORS>(rows.add(bit * width));
                        for vector in 0..VECTORS {
                            sums[vector] = value.mul_add(row[vector], sums[vector]);
                        }
                    }
                    if word + 1 < words {
                        L::store_row(sums, kept);
                        continue;
                    }
                    for sum in &mut sums {
                        *sum = sum.relu();
                    }
                    L::store_row(
                        sums,
                        self.output.0.add(example * self.output_stride + panel * width),
                    );
                }
            }
        }
    }
}
