//! The backward pass and the update of some rows of some panels.

use std::ops::Range;

use super::activations::{Bits, WORD};
use super::packed::{IN_PLACE, PACKED, PACKING, Packed};
use super::{Activations, Layout};
use crate::Update;
use crate::buffer::Parted;
use crate::dispatch::Job;
use crate::lanes::{Lanes, MOST_LANES};

/// Room for one mask's dot products and those that still wait to be summed, as a power of two.
const RING: usize = 2 * WORD;
/// How many rows ahead weights and moments are fetched.
const AHEAD: usize = 4;
/// So many rows meet one word of examples before the next, while its gradients are in the
/// first-level cache.
const GROUP: usize = 32;

/// Built only by `PanelLayer::backward`, which checks the shapes and gives each job its own rows
/// or its own panels.
pub(super) struct Backward<'a> {
    pub layout: Layout,
    pub weights: Parted,
    pub moments: Parted,
    pub update: Update,
    /// Its shape and its masks. Its values are reached through `values` alone.
    pub input: &'a Activations,
    pub values: Parted,
    pub d_output: &'a Activations,
    pub needs_input_grad: bool,
    pub panels: Range<usize>,
    pub rows: Range<usize>,
    pub scratch: &'a mut [f32],
}

/// One panel of `d_output`, the ring, and a gradient and a value for each input that may be nonzero.
pub(super) fn scratch_len(layout: Layout, examples: usize, rows: usize) -> usize {
    examples * layout.width + RING * MOST_LANES + 2 * examples * rows + MOST_LANES
}

impl Job for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(mut self) {
        if self.needs_input_grad {
            self.panels::<L, true>();
            self.spread();
        } else {
            self.panels::<L, false>();
        }
    }
}

impl Backward<'_> {
    #[inline(always)]
    fn panels<L: Lanes, const INPUT_GRAD: bool>(&mut self) {
        for panel in self.panels.clone() {
            match self.layout.vectors {
                2 => self.panel::<L, 2, INPUT_GRAD, IN_PLACE>(panel),
                4 => self.panel::<L, 4, INPUT_GRAD, IN_PLACE>(panel),
                _ if panel == self.panels.start => self.panel::<L, 8, INPUT_GRAD, PACKING>(panel),
                _ => self.panel::<L, 8, INPUT_GRAD, PACKED>(panel),
            }
        }
    }

    #[inline(always)]
    fn panel<L: Lanes, const VECTORS: usize, const INPUT_GRAD: bool, const SOURCE: u8>(
        &mut self,
        panel: usize,
    ) {
        let (width, update, apart) = (VECTORS * L::WIDTH, self.update, self.layout.len());
        let (values, stride) = (self.values.0, self.input.stride());
        let (deltas, rest) = self.scratch.split_at_mut(self.input.examples() * width);
        let d_output = self.d_output.values().chunks_exact(self.d_output.stride());
        for (delta, row) in deltas.chunks_exact_mut(width).zip(d_output) {
            delta.copy_from_slice(&row[panel * width..][..width]);
        }
        let (ring, totals) = rest.split_at_mut(RING * MOST_LANES);
        let (totals, packed) =
            totals.split_at_mut(self.input.examples() * self.rows.len() + MOST_LANES);
        let mut packed = Packed::<SOURCE>(packed.as_mut_ptr());
        let mut dots = Dots {
            ring: ring.as_mut_ptr(),
            totals: totals.as_mut_ptr(),
            pushed: 0,
            summed: 0,
            fresh: panel == 0,
        };
        let words = self.input.examples().div_ceil(WORD);
        // Each row's gradient over the words so far.
        let mut partial = [[L::zero(); VECTORS]; GROUP];
        for (word, inputs) in visits(self.rows.clone(), words) {
            let deltas = deltas[word * WORD * width..].as_ptr();
            // Between them, the rows of this visit ask for the input values of the next.
            let coming = if word + 1 < words { (word + 1) * WORD * stride } else { GROUP };
            let coming = values.wrapping_add(coming + inputs.start);
            for (input, partial) in inputs.zip(&mut partial) {
                for example in 0..if SOURCE == PACKED { 0 } else { WORD / GROUP } {
                    L::prefetch(
                        coming.wrapping_add((input % GROUP * WORD / GROUP + example) * stride),
                    );
                }
                let at = self.layout.offset(panel, input);
                let (weights, moments) =
                    (self.weights.0.wrapping_add(at), self.moments.0.wrapping_add(at));
                for line in (AHEAD * width..(AHEAD + 1) * width).step_by(16) {
                    L::prefetch(weights.wrapping_add(line));
                    if update.moments() > 0 && word + 1 == words {
                        L::prefetch(moments.wrapping_add(line));
                    }
                }
                // SAFETY: this row of this panel is ours alone; a mask's bits name real examples;
                // and `scratch_len` leaves `Dots` the room that it needs.
                unsafe {
                    let row = L::load_row::<VECTORS>(weights);
                    let mut gradient = if word == 0 { [L::zero(); VECTORS] } else { *partial };
                    let values = values.add(word * WORD * stride + input);
                    for bit in Bits(self.input.masks_of_input(input)[word]) {
                        let value = L::splat(packed.next(values.add(bit * stride)));
                        let delta = L::load_row::<VECTORS>(deltas.add(bit * width));
                        // Two chains, because one would be too slow a wait for the CPU to hide.
                        let mut dot = [row[0].mul(delta[0]), row[1].mul(delta[1])];
                        for vector in 0..VECTORS {
                            gradient[vector] = value.mul_add(delta[vector], gradient[vector]);
                            if vector > 1 {
                                dot[vector % 2] =
                                    row[vector].mul_add(delta[vector], dot[vector % 2]);
                            }
                        }
                        if INPUT_GRAD {
                            dots.push(dot[0].add(dot[1]));
                        }
                    }
                    while INPUT_GRAD && dots.summed + L::WIDTH <= dots.pushed {
                        dots.sum::<L>();
                    }
                    if word + 1 < words {
                        *partial = gradient;
                        continue;
                    }
                    update.step_row(gradient, weights, (moments, apart));
                }
            }
        }
        if INPUT_GRAD && dots.summed < dots.pushed {
            // SAFETY: as above. The lanes past the last dot product are never read.
            unsafe { dots.sum::<L>() };
        }
    }

    /// Moves the totals, which are in the order of the visits, to their places.
    #[inline(always)]
    fn spread(&self) {
        let (examples, stride) = (self.input.examples(), self.input.stride());
        let mut totals = self.scratch[examples * self.layout.width + RING * MOST_LANES..].iter();
        for (word, inputs) in visits(self.rows.clone(), examples.div_ceil(WORD)) {
            for input in inputs {
                for (bit, &total) in Bits(self.input.masks_of_input(input)[word]).zip(&mut totals) {
                    // SAFETY: a mask's bits name real examples, and these columns are ours alone.
                    unsafe { *self.values.0.add((word * WORD + bit) * stride + input) = total };
                }
            }
        }
    }
}

/// The order in which words of examples and groups of rows are visited.
#[inline(always)]
fn visits(rows: Range<usize>, words: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..rows.len().div_ceil(GROUP) * words).map(move |visit| {
        let first = rows.start + visit / words * GROUP;
        (visit % words, first..rows.end.min(first + GROUP))
    })
}

/// Dot products whose lanes are yet to be added up. Adding a whole vector's worth of them at once
/// takes a third of the shuffles that one at a time would.
struct Dots {
    ring: *mut f32,
    /// Each dot product's sum over the panels so far.
    totals: *mut f32,
    pushed: usize,
    summed: usize,
    /// Whether this is the first panel, so that the totals hold nothing yet.
    fresh: bool,
}

impl Dots {
    /// # Safety
    /// `ring` must hold `RING` vectors.
    #[inline(always)]
    unsafe fn push<L: Lanes>(&mut self, dot: L) {
        // SAFETY: the caller's promise.
        unsafe { dot.store(self.ring.add(self.pushed % RING * L::WIDTH)) };
        self.pushed += 1;
    }

    /// # Safety
    /// As for `push`, and `totals` must have room for all that was pushed and one vector more.
    #[inline(always)]
    unsafe fn sum<L: Lanes>(&mut self) {
        // SAFETY: the caller's promise.
        unsafe {
            let sums = L::sums(self.ring.add(self.summed % RING * L::WIDTH));
            let totals = self.totals.add(self.summed);
            if self.fresh { sums } else { sums.add(L::load(totals)) }.store(totals);
        }
        self.summed += L::WIDTH;
    }
}
