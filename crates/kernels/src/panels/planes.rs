//! Between a batch's rows, which hold images channel by channel, and planes: position, then
//! example, then channel.

use std::ops::Range;

use super::Activations;
use crate::buffer::Parted;
use crate::dispatch::Job;
use crate::lanes::{Lanes, MOST_LANES};
use crate::pointwise::rectify;
use crate::transpose::square;
use crate::{Kernel, Team};

/// So many examples are moved together, which makes runs of whole cache lines in every plane.
const BLOCK: usize = 16;

impl Activations {
    pub fn write_planes(&self, team: &Team, channels: usize, planes: &mut [f32]) {
        let shape = self.shape(channels, planes.len());
        let planes = Parted(planes.as_mut_ptr());
        let blocks = self.values().chunks(BLOCK * shape.stride).enumerate();
        team.for_each(self.values().len(), blocks, |(block, rows)| {
            let (rows, planes) = (rows.as_ptr().cast_mut(), { planes }.0);
            Kernel::current().run(Move::<true> {
                shape,
                examples: shape.block(block),
                rows,
                planes,
            });
        });
    }

    /// The batch must already have its size. With `relu`, negative values become zero.
    pub fn read_planes(&mut self, team: &Team, channels: usize, planes: &[f32], relu: bool) {
        let (shape, values) = (self.shape(channels, planes.len()), self.values().len());
        let blocks = self.values_mut().chunks_mut(BLOCK * shape.stride).enumerate();
        team.for_each(values, blocks, |(block, values)| {
            let (rows, planes) = (values.as_mut_ptr(), planes.as_ptr().cast_mut());
            Kernel::current().run(Move::<false> {
                shape,
                examples: shape.block(block),
                rows,
                planes,
            });
            if relu {
                rectify(values);
            }
        });
    }

    fn shape(&self, channels: usize, len: usize) -> Shape {
        assert!(self.width().is_multiple_of(channels) && len >= self.examples() * self.width());
        Shape {
            examples: self.examples(),
            channels,
            positions: self.width() / channels,
            stride: self.stride(),
        }
    }
}

#[derive(Clone, Copy)]
struct Shape {
    examples: usize,
    channels: usize,
    positions: usize,
    stride: usize,
}

impl Shape {
    fn block(&self, block: usize) -> Range<usize> {
        block * BLOCK..self.examples.min((block + 1) * BLOCK)
    }
}

/// Moves one block of examples. Only the side that it moves to is written.
struct Move<const TO_PLANES: bool> {
    shape: Shape,
    examples: Range<usize>,
    /// The block's first row.
    rows: *mut f32,
    planes: *mut f32,
}

impl<const TO_PLANES: bool> Job for Move<TO_PLANES> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Shape { examples, channels, positions, stride } = self.shape;
        let (plane, lines) = (examples * channels, self.examples.len() * channels);
        let planes = self.planes.wrapping_add(self.examples.start * channels);
        // Planes are often a power of two apart and share few sets of the cache, so each is taken in one run.
        for position in (0..positions).step_by(L::WIDTH) {
            // A line is one channel of one example: a run in the rows, and a column in the planes.
            let (mut example, mut channel) = (0, 0);
            for line in (0..lines).step_by(L::WIDTH) {
                let mut runs = [self.rows; MOST_LANES];
                for run in runs.iter_mut().take(L::WIDTH) {
                    *run = self.rows.wrapping_add(example * stride + channel * positions);
                    (example, channel) = if channel + 1 < channels {
                        (example, channel + 1)
                    } else {
                        (example + 1, 0)
                    };
                }
                let size = [L::WIDTH.min(lines - line), L::WIDTH.min(positions - position)];
                let run = |index: usize| runs[index].wrapping_add(position);
                let column = |index: usize| planes.wrapping_add((position + index) * plane + line);
                for index in 0..L::WIDTH {
                    L::prefetch(column(index + L::WIDTH));
                    L::prefetch(run(index).wrapping_add(16));
                }
                // SAFETY: `shape` checked both sides' sizes, and these examples are ours alone.
                unsafe {
                    if TO_PLANES {
                        square::<L>(size, |index| run(index).cast_const(), column, size[0]);
                    } else {
                        square::<L>(
                            [size[1], size[0]],
                            |index| column(index).cast_const(),
                            run,
                            size[1],
                        );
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

    #[test]
    fn each_value_goes_to_its_place_and_back() {
        for (examples, channels, positions) in [(1, 1, 1), (19, 3, 35), (33, 1, 17), (5, 21, 4)] {
            let (team, width) = (Team::new(2), channels * positions);
            let planes = scrambled(examples * width, 1);
            let mut rows = Activations::new(width, examples);
            rows.read_planes(&team, channels, &planes, true);
            for (example, row) in rows.rows().enumerate() {
                for (at, &value) in row.iter().enumerate() {
                    let from = (at % positions * examples + example) * channels + at / positions;
                    assert_eq!(value, planes[from].max(0.0));
                }
            }
            let mut back = vec![9.0; planes.len()];
            rows.read_planes(&team, channels, &planes, false);
            rows.write_planes(&team, channels, &mut back);
            assert_eq!(back, planes);
        }
    }
}
