//! Small versions of images, in which a lossy, rescaled or thresholded copy differs little.

use gengap_core::{Dataset, Inputs};
use itertools::Itertools;
use rayon::prelude::*;

const SIDE: usize = 7;
/// Smaller images are compared pixel by pixel.
const FEWEST_SIDE: usize = 2 * SIDE;

pub(super) struct Thumbnails {
    /// For each place, every image's sum there.
    planes: Vec<Vec<f32>>,
}

impl Thumbnails {
    /// `None` unless the examples are images, or bytes or shares that could be flat square ones.
    pub fn of(data: &Dataset) -> Option<Self> {
        let [height, width] = match (data.shape(), data.inputs()) {
            (&[_, height, width], _) => [height, width],
            (_, Inputs::Floats(values)) if !are_shades(values) => return None,
            (&[count], _) if count.isqrt().pow(2) == count => [count.isqrt(); 2],
            _ => return None,
        };
        if height.min(width) < FEWEST_SIDE {
            return None;
        }
        let small = Vec::from_par_iter((0..data.examples()).into_par_iter().map(|at| {
            let own = at * data.width()..(at + 1) * data.width();
            match data.inputs() {
                Inputs::Bytes { values, divisor } => {
                    shrunk(&values[own], [height, width]).map(|it| it / divisor)
                }
                Inputs::Floats(values) => shrunk(&values[own], [height, width]),
            }
        }));
        Some(Self {
            planes: (0..SIDE * SIDE).map(|at| small.iter().map(|it| it[at]).collect()).collect(),
        })
    }

    /// The squared distances from one of `probes` to each of these.
    pub fn squares(&self, probes: &Self, probe: usize) -> Vec<f32> {
        let mut squares = vec![0.0; self.planes[0].len()];
        for (plane, own) in self.planes.iter().zip(&probes.planes) {
            squares
                .iter_mut()
                .zip(plane)
                .for_each(|(square, it)| *square += (it - own[probe]).powi(2));
        }
        squares
    }
}

/// Whether the first values are many levels from 0 up, as brightnesses are and one-hot codes are not.
fn are_shades(values: &[f32]) -> bool {
    let first = &values[..values.len().min(10_000)];
    first.iter().all(|&it| it >= 0.0)
        && first.iter().map(|it| it.to_bits()).unique().nth(30).is_some()
}

/// The sums of an image's blocks, over all its channels.
fn shrunk<T: Copy + Into<f32>>(pixels: &[T], [height, width]: [usize; 2]) -> [f32; SIDE * SIDE] {
    let (mut sums, mut band) = ([0.0; SIDE * SIDE], vec![0.0; width]);
    let block = |at: usize, side: usize| at * side / SIDE..(at + 1) * side / SIDE;
    for (down, sums) in sums.chunks_mut(SIDE).enumerate() {
        band.fill(0.0);
        for channel in pixels.chunks(height * width) {
            for row in block(down, height).map(|row| &channel[row * width..][..width]) {
                band.iter_mut().zip(row).for_each(|(sum, &it)| *sum += it.into());
            }
        }
        (0..SIDE).for_each(|across| sums[across] = band[block(across, width)].iter().sum());
    }
    sums
}
