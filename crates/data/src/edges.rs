//! `--features edges`: a fixed description of one image, which depends on no other.
//!
//! Stored models and fingerprints depend on every constant here. The arithmetic is IEEE's basic
//! operations and `libm`, so that it gives the same bits on any machine.

use std::f32::consts::TAU;

use gengap_core::{Inputs, Result, bail, memory};
use gengap_kernels::pointwise::add_scaled;
use rayon::prelude::*;

use crate::encoded::Encoded;

/// The grid has this many cells each way, or one for every two pixels of a smaller image.
const CELLS: usize = 7;
/// The bins of each cell: directions in the upright image, directions as it is, and brightness.
const UPRIGHT_BINS: usize = 12;
const PLAIN_BINS: usize = 8;
const LEVELS: usize = 6;

pub fn image_shape(encoded: &Encoded) -> Result<[usize; 3]> {
    match encoded.shape[..] {
        [channels @ 1..=4, height, width] if height.min(width) >= 3 => {
            Ok([channels, height, width])
        }
        _ => bail!(
            "--features edges needs images of 3 × 3 pixels or more, with up to 4 channels, but each \
             example has shape {:?}",
            encoded.shape
        ),
    }
}

/// How many features an image of this shape has.
pub fn length([channels, height, width]: [usize; 3]) -> usize {
    let bins = channels.saturating_mul(LEVELS).saturating_add(UPRIGHT_BINS + PLAIN_BINS);
    bins.saturating_mul(cells_along(height) * cells_along(width))
}

fn cells_along(pixels: usize) -> usize {
    CELLS.min(pixels.div_ceil(2))
}

/// Replaces each image by its features, whose mean square is 1 unless the image is blank.
pub fn transform(encoded: &mut Encoded) -> Result<()> {
    let image @ [_, height, width] = image_shape(encoded)?;
    let (grid, size, length) = (Grid::new([height, width]), encoded.width(), length(image));
    let count = encoded.inputs.count() / size;
    memory::check(4 * count * length, memory::limit(), "use --limit, or leave out --features")?;
    let mut features = vec![0.0; count * length];
    features.par_chunks_mut(length).enumerate().for_each(|(index, out)| {
        let image = match &encoded.inputs {
            Inputs::Floats(values) => values[index * size..][..size].to_vec(),
            Inputs::Bytes { values, divisor } => {
                values[index * size..][..size].iter().map(|&it| f32::from(it) / divisor).collect()
            }
        };
        out.copy_from_slice(&grid.describe(image));
    });
    *encoded = Encoded { shape: vec![length], inputs: Inputs::Floats(features) };
    Ok(())
}

struct Grid {
    /// Height and width.
    size: [usize; 2],
    /// For each axis and cell, the Gaussian weight of each pixel.
    windows: [Vec<Vec<f32>>; 2],
}

/// Scales `values` to this length, unless they are all zero.
fn rescale(values: &mut [f32], length: f32) {
    let norm = values.iter().map(|value| value * value).sum::<f32>().sqrt();
    let factor = if norm > 1e-12 { length / norm } else { 0.0 };
    values.iter_mut().for_each(|value| *value *= factor);
}

impl Grid {
    fn new(size: [usize; 2]) -> Self {
        let windows = size.map(|pixels| {
            let cells = cells_along(pixels);
            let weight = |cell: usize, pixel: usize| {
                let apart = (pixel as f32 + 0.5) * cells as f32 / pixels as f32 - cell as f32 - 0.5;
                if apart.abs() > 2.0 { 0.0 } else { libm::expf(-1.7 * apart * apart) }
            };
            (0..cells).map(|cell| (0..pixels).map(|pixel| weight(cell, pixel)).collect()).collect()
        });
        Self { size, windows }
    }

    fn cells(&self) -> usize {
        self.windows[0].len() * self.windows[1].len()
    }

    fn describe(&self, mut image: Vec<f32>) -> Vec<f32> {
        // Halved, so that the difference of any two finite values is finite.
        let [low, high] =
            [f32::min, f32::max].map(|end| 0.5 * image.iter().copied().fold(image[0], end));
        let span = (high - low).max(f32::MIN_POSITIVE);
        image.iter_mut().for_each(|value| *value = (0.5 * *value - low) / span);
        let pixels = self.size[0] * self.size[1];
        let mut grey = vec![0.0; pixels];
        let share = pixels as f32 / image.len() as f32;
        image.chunks(pixels).for_each(|channel| add_scaled(share, channel, &mut grey));

        let mut features =
            self.histograms(&self.directions(&self.upright(&grey), UPRIGHT_BINS), true);
        rescale(&mut features, 1.0);
        grey.iter_mut().for_each(|value| *value = value.sqrt());
        let plain = self.histograms(&self.directions(&grey, PLAIN_BINS), true);
        let levels =
            image.chunks(pixels).flat_map(|channel| self.histograms(&levels(channel), false));
        for mut part in [plain, levels.collect()] {
            rescale(&mut part, 0.5);
            features.extend(part);
        }
        let length = (features.len() as f32).sqrt();
        rescale(&mut features, length);
        features
    }

    /// The pixel at a place that may lie outside the image, where all is dark.
    fn at(&self, image: &[f32], y: isize, x: isize) -> f32 {
        let [height, width] = self.size.map(|size| size as isize);
        let is_inside = (0..height).contains(&y) && (0..width).contains(&x);
        if is_inside { image[(y * width + x) as usize] } else { 0.0 }
    }

    fn places(&self) -> impl Iterator<Item = (isize, isize)> {
        let [height, width] = self.size.map(|size| size as isize);
        (0..height).flat_map(move |y| (0..width).map(move |x| (y, x)))
    }

    /// The image with its brightness centred and its slant taken out, and its spread brought half
    /// way, by ratio, to a quarter of each side.
    fn upright(&self, image: &[f32]) -> Vec<f32> {
        let mass = image.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        let mean = |of: &dyn Fn(f32, f32) -> f32| {
            let terms = self.places().zip(image).filter(|(_, value)| **value > 0.0);
            terms.map(|((y, x), value)| value * of(y as f32, x as f32)).sum::<f32>() / mass
        };
        let (centre_y, centre_x) = (mean(&|y, _| y), mean(&|_, x| x));
        // A pixel's own variance is 1/12.
        let down = mean(&|y, _| (y - centre_y) * (y - centre_y)) + 1.0 / 12.0;
        let slant = (mean(&|y, x| (y - centre_y) * (x - centre_x)) / down).clamp(-1.0, 1.0);
        let sheared = |y: f32, x: f32| x - centre_x - slant * (y - centre_y);
        let across = mean(&|y, x| sheared(y, x) * sheared(y, x)) + 1.0 / 12.0;
        let [height, width] = self.size.map(|size| size as f32);
        let [step_y, step_x] = [(down, height), (across, width)]
            .map(|(spread, side)| (4.0 * spread.sqrt() / side).sqrt());
        let sample = |(y, x): (isize, isize)| {
            let rise = step_y * (y as f32 - 0.5 * (height - 1.0));
            let run = step_x * (x as f32 - 0.5 * (width - 1.0)) + slant * rise;
            let (y, x) = (centre_y + rise, centre_x + run);
            let (top, left) = (y.floor() as isize, x.floor() as isize);
            let mix = |a: f32, b: f32, share: f32| a + share * (b - a);
            let row =
                |y| mix(self.at(image, y, left), self.at(image, y, left + 1), x - left as f32);
            mix(row(top), row(top + 1), y - top as f32)
        };
        self.places().map(sample).collect()
    }

    /// Each pixel's Sobel gradient, shared between the two nearest of `bins` directions.
    fn directions(&self, image: &[f32], bins: usize) -> Vec<f32> {
        let mut votes = vec![0.0; image.len() * bins];
        for ((y, x), votes) in self.places().zip(votes.chunks_exact_mut(bins)) {
            let at = |down: isize, across: isize| self.at(image, y + down, x + across);
            let column = |across| at(-1, across) + 2.0 * at(0, across) + at(1, across);
            let row = |down| at(down, -1) + 2.0 * at(down, 0) + at(down, 1);
            let (across, down) = (column(1) - column(-1), row(1) - row(-1));
            let strength = (across * across + down * down).sqrt();
            if strength > 0.0 {
                let place = (libm::atan2f(down, across) / TAU + 1.0) * bins as f32;
                let (bin, share) = (place as usize, place - (place as usize) as f32);
                votes[bin % bins] = strength * (1.0 - share);
                votes[(bin + 1) % bins] = strength * share;
            }
        }
        votes
    }

    /// Pools each pixel's votes into the cells, takes square roots, and takes out most of what a
    /// cell's bins have in common. With `evened`, faint cells are brought closer to strong ones.
    fn histograms(&self, votes: &[f32], evened: bool) -> Vec<f32> {
        let bins = votes.len() / (self.size[0] * self.size[1]);
        let pool = |window: &[f32], rows: &[f32]| {
            let mut sum = vec![0.0; rows.len() / window.len()];
            let rows =
                rows.chunks_exact(sum.len()).zip(window).filter(|(_, weight)| **weight > 0.0);
            rows.for_each(|(row, &weight)| add_scaled(weight, row, &mut sum));
            sum
        };
        let mut cells = Vec::with_capacity(self.cells() * bins);
        for band in self.windows[0].iter().map(|window| pool(window, votes)) {
            self.windows[1].iter().for_each(|window| cells.extend(pool(window, &band)));
        }
        let norms: Vec<f32> =
            cells.chunks(bins).map(|cell| cell.iter().sum::<f32>().sqrt()).collect();
        let floor = (0.5 * norms.iter().sum::<f32>() / norms.len() as f32).max(1e-12);
        for (cell, norm) in cells.chunks_mut(bins).zip(norms) {
            let factor = if evened { 1.0 / (norm + floor) } else { 1.0 };
            cell.iter_mut().for_each(|value| *value = factor * value.sqrt());
            let common = 0.75 * cell.iter().sum::<f32>() / bins as f32;
            cell.iter_mut().for_each(|value| *value -= common);
        }
        cells
    }
}

/// The square root of each pixel, shared between the two nearest levels.
fn levels(image: &[f32]) -> Vec<f32> {
    let mut votes = vec![0.0; image.len() * LEVELS];
    for (value, votes) in image.iter().zip(votes.chunks_exact_mut(LEVELS)) {
        let place = value.sqrt() * (LEVELS - 1) as f32;
        let level = (place as usize).min(LEVELS - 2);
        let share = (place - level as f32).min(1.0);
        (votes[level], votes[level + 1]) = (1.0 - share, share);
    }
    votes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn features(shape: [usize; 3], images: Vec<f32>) -> Vec<f32> {
        let mut encoded = Encoded { shape: shape.into(), inputs: Inputs::Floats(images) };
        transform(&mut encoded).unwrap();
        let Inputs::Floats(values) = encoded.inputs else { unreachable!() };
        values
    }

    fn stroke(slant: f32, left: f32) -> Vec<f32> {
        let pixel = |at: usize| {
            let (y, x) = ((at / 20) as f32 - 9.5, (at % 20) as f32 - left);
            (-(x - slant * y).powi(2) / 3.0 - (y / 6.0).powi(4)).exp()
        };
        (0..400).map(pixel).collect()
    }

    #[test]
    fn an_image_is_described_without_the_others_and_whatever_its_contrast() {
        let (one, other) = (stroke(0.3, 8.0), stroke(-0.2, 12.0));
        let alone = features([1, 20, 20], one.clone());
        assert_eq!(alone, features([1, 20, 20], [one.clone(), other].concat())[..alone.len()]);
        assert_eq!(alone, features([1, 20, 20], one.iter().map(|value| 64.0 * value).collect()));
        let mean_square = alone.iter().map(|value| value * value).sum::<f32>() / alone.len() as f32;
        assert!((mean_square - 1.0).abs() < 1e-4);
    }

    #[test]
    fn a_slanted_and_shifted_stroke_is_set_upright() {
        let grid = Grid::new([20, 20]);
        let [straight, slanted] = [stroke(0.0, 9.5), stroke(0.4, 8.0)].map(|it| grid.upright(&it));
        assert!(straight.iter().zip(slanted).all(|(a, b)| (a - b).abs() < 0.1));
        // Left of the stroke brightness grows with x, which is direction 0.
        let votes = grid.directions(&straight, 4);
        let left = &votes[(10 * 20 + 7) * 4..][..4];
        assert!(left[0] > 0.5 && left[2] == 0.0);
    }

    #[test]
    fn blank_tiny_and_extreme_images_give_finite_features() {
        let extreme = (0..36).map(|at| if at % 5 == 0 { f32::MAX } else { f32::MIN }).collect();
        for image in [vec![0.0; 36], vec![7.0; 36], extreme] {
            assert!(features([3, 3, 4], image).iter().all(|value| value.is_finite()));
        }
    }
}
