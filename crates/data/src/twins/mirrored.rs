//! Whether images are mirrored or turned copies of one another, which have the same pixels in another order,
//! and rows of the opposite sign.

use gengap_core::{Dataset, Inputs, Targets};
use itertools::Itertools;
use rayon::prelude::*;

/// Fewer pixels, or fewer levels among them, could agree by chance.
const FEWEST_PIXELS: usize = 36;
const FEWEST_LEVELS: usize = 12;
/// An image has eight symmetries. More examples with one set of values are rankings or the like.
const MOST_ALIKE: usize = 64;
/// So many examples give a mean.
const SAMPLE: usize = 1000;

/// Says of a probe whether a few of `others`, or of the other probes, have its values in another order.
pub(super) fn has_mirror_image<'a>(
    probes: &'a Dataset,
    others: Option<&'a Dataset>,
) -> impl Fn(&usize) -> bool + Sync + 'a {
    let among = others.unwrap_or(probes);
    let count = if among.width() < FEWEST_PIXELS { 0 } else { among.examples() };
    let sums = Vec::from_par_iter((0..count).into_par_iter().map(|at| sum_of(among, at)));
    move |&probe| {
        let (own, sum) = (bits(probes, probe), sum_of(probes, probe));
        let alike = Vec::from_iter(sums.iter().positions(|&it| it == sum).take(MOST_ALIKE + 1));
        alike.len() <= MOST_ALIKE
            && alike.into_iter().any(|at| bits(among, at) != own)
            && own.iter().unique().count() >= FEWEST_LEVELS
    }
}

/// Some of `probes`, turned through the point between their mean and that of `others`. Where a row was
/// copied with the opposite sign, it comes to lie beside that copy, however both were standardized.
pub(super) fn negated(probes: &Dataset, others: &Dataset) -> Option<Dataset> {
    let (Inputs::Floats(own), Inputs::Floats(all), width) =
        (probes.inputs(), others.inputs(), probes.width())
    else {
        return None;
    };
    fn some(values: &[f32], width: usize) -> Vec<&[f32]> {
        values.chunks(width).step_by((values.len() / width).div_ceil(SAMPLE)).collect()
    }
    let (own, all) = (some(own, width), (others.width() == width).then(|| some(all, width))?);
    let mut centre = vec![0.0; width];
    for rows in [&own, &all] {
        rows.iter().for_each(|row| {
            centre.iter_mut().zip(*row).for_each(|(sum, it)| *sum += it / rows.len() as f32)
        });
    }
    let values = own.iter().flat_map(|row| centre.iter().zip(*row).map(|(twice, it)| twice - it));
    let targets = Targets::Values { values: vec![0.0; own.len()], width: 1 };
    Dataset::new(vec![width], Inputs::Floats(values.collect()), targets).ok()
}

fn bits(data: &Dataset, example: usize) -> Vec<u32> {
    let row = example * data.width()..(example + 1) * data.width();
    match data.inputs() {
        Inputs::Bytes { values, .. } => values[row].iter().map(|&it| it.into()).collect(),
        Inputs::Floats(values) => values[row].iter().map(|it| it.to_bits()).collect(),
    }
}

/// A hash of an example's values that their order does not change.
fn sum_of(data: &Dataset, example: usize) -> u64 {
    let add = |sum: u64, bits: u32| {
        let spread = bits.wrapping_mul(0x9E37_79B1);
        sum.wrapping_add(u64::from(spread ^ spread >> 15) * u64::from(spread.rotate_left(13) | 1))
    };
    let row = example * data.width()..(example + 1) * data.width();
    match data.inputs() {
        Inputs::Bytes { values, .. } => values[row].iter().map(|&it| it.into()).fold(0, add),
        Inputs::Floats(values) => values[row].iter().map(|it| it.to_bits()).fold(0, add),
    }
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, permutation, stream};

    use super::*;
    use crate::twins::have_twins;

    fn images(values: Vec<u8>) -> Dataset {
        let targets = Targets::Values { values: vec![0.0; values.len() / 64], width: 1 };
        Dataset::new(vec![1, 8, 8], Inputs::Bytes { values, divisor: 255.0 }, targets).unwrap()
    }

    #[test]
    fn mirror_images_are_twins_and_rankings_are_not() {
        let mut stream = stream(0, "images", 0);
        let plain = Vec::from_iter((0..200 * 64).map(|_| stream.random::<u8>()));
        let mirrored = Vec::from_iter(plain.chunks(8).flat_map(|row| row.iter().rev().copied()));
        let both = images([&plain[..], &mirrored].concat());
        let [plain, mirrored] = [plain, mirrored].map(images);
        assert!(have_twins(&both, None) && have_twins(&plain, Some(&mirrored)));
        let ranks = (0..200).flat_map(|_| permutation(64, &mut stream)).map(|it| it as u8);
        assert!(!have_twins(&plain, None) && !have_twins(&images(ranks.collect()), None));
    }
}
