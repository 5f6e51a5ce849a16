//! Random shifts and mirror images of training examples.

use std::fmt;
use std::str::FromStr;

use gengap_core::random::{Rng, Stream};
use gengap_core::{Error, Result, bail};

/// What `--augment` asks for, such as `shift:2,flip`. The default changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Augment {
    shift: usize,
    flip: bool,
}

#[doc(hidden)]
impl Augment {
    /// Refuses examples of this shape unless they are images that the shift leaves in view.
    pub fn check(self, shape: &[usize]) -> Result<()> {
        match *shape {
            _ if self == Self::default() => Ok(()),
            [_, height, width] if self.shift < height.min(width) => Ok(()),
            [_, height, width] => {
                bail!("--augment {self} would move {height} × {width} images out of view")
            }
            _ => bail!("--augment needs images, but each example has shape {shape:?}"),
        }
    }

    /// Changes one image. What a shift uncovers is zero.
    pub(crate) fn apply(self, shape: &[usize], stream: &mut Stream, image: &mut [f32]) {
        let [_, height, width] = *shape else { return };
        let reach = self.shift as i32;
        let [down, across] = [0; 2].map(|_| stream.random_range(-reach..=reach) as isize);
        let flip = self.flip && stream.random();
        for channel in image.chunks_exact_mut(height * width) {
            slide(channel, down * width as isize);
            for row in channel.chunks_exact_mut(width) {
                slide(row, across);
                if flip {
                    row.reverse();
                }
            }
        }
    }
}

fn slide(values: &mut [f32], by: isize) {
    let (gap, kept) = (by.unsigned_abs(), values.len() - by.unsigned_abs());
    if by > 0 {
        values.copy_within(..kept, gap);
        values[..gap].fill(0.0);
    } else if by < 0 {
        values.copy_within(gap.., 0);
        values[kept..].fill(0.0);
    }
}

impl FromStr for Augment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut augment = Self::default();
        for part in text.to_lowercase().split(',').map(str::trim) {
            match (part, part.strip_prefix("shift:").map(|pixels| pixels.trim().parse())) {
                ("none", _) => {}
                ("flip", _) => augment.flip = true,
                (_, Some(Ok(pixels))) => augment.shift = pixels,
                _ => bail!("write shift:PIXELS, flip, or both, as in shift:2,flip"),
            }
        }
        Ok(augment)
    }
}

impl fmt::Display for Augment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.shift, self.flip) {
            (0, false) => f.write_str("none"),
            (0, true) => f.write_str("flip"),
            (shift, false) => write!(f, "shift:{shift}"),
            (shift, true) => write!(f, "shift:{shift},flip"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use gengap_core::random::stream;

    use super::*;

    fn outcomes(augment: &str, image: [f32; 8]) -> BTreeSet<[u8; 8]> {
        let (augment, stream) = (augment.parse::<Augment>().unwrap(), &mut stream(0, "test", 0));
        let draw = |_| {
            let mut image = image;
            augment.apply(&[2, 2, 2], stream, &mut image);
            image.map(|value| value as u8)
        };
        (0..200).map(draw).collect()
    }

    #[test]
    fn every_shift_and_mirror_image_occurs_alike_in_each_channel() {
        let image = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
        let flipped = BTreeSet::from([[1, 2, 3, 4, 5, 6, 7, 8], [2, 1, 4, 3, 6, 5, 8, 7]]);
        assert_eq!(outcomes("flip", image), flipped);
        let shifted = outcomes("shift:1", image);
        assert_eq!(shifted.len(), 9);
        assert!(
            shifted.contains(&[0, 0, 0, 1, 0, 0, 0, 5])
                && shifted.contains(&[2, 0, 4, 0, 6, 0, 8, 0])
        );
    }
}
