//! Whether examples come in small, tight groups, as jittered copies and one patient's rows do.

use gengap_core::random::{Rng, stream};
use gengap_core::{Dataset, Inputs};
use rayon::prelude::*;

/// How many examples are looked at, and among how many of the inputs.
const PROBES: usize = 128;
const INPUTS: std::ops::RangeInclusive<usize> = 4..=32;
/// A group is small if this many of its size fit among the examples.
const GROUPS: usize = 25;
/// Past a group's edge the distance jumps by this factor, and then grows slowly.
const JUMP: f32 = 3.0;
/// Independent examples of a smooth distribution look like that far more rarely.
const SUSPECT: f64 = 0.15;

/// Whether many of `probes` lie much nearer to a few of `others` than to all the rest. Without
/// `others`, the probes are compared with one another.
///
/// Only inputs that are continuous count, since a category makes groups by its nature.
pub fn have_twins(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    let (Inputs::Floats(own), Inputs::Floats(all)) = (probes.inputs(), among.inputs()) else {
        return false;
    };
    let (count, neighbours) = (among.examples(), (among.examples() / GROUPS).min(500) + 6);
    let spaced = (0..width).step_by(width.div_ceil(8 * INPUTS.end()));
    let scales = spaced.filter_map(|input| Some((input, scale(&all[input..], width)?)));
    let scales: Vec<(usize, f32)> = scales.take(*INPUTS.end()).collect();
    if !INPUTS.contains(&scales.len()) || count < 2 * GROUPS || among.width() != width {
        return false;
    }
    let column = |&(input, _): &(usize, f32)| all[input..].iter().step_by(width).copied().collect();
    let columns: Vec<Vec<f32>> = scales.iter().map(column).collect();
    let has_twin = |&probe: &usize| {
        let mut squares = vec![0.0_f32; count];
        for (&(input, scale), column) in scales.iter().zip(&columns) {
            let value = own[probe * width + input];
            let pairs = squares.iter_mut().zip(column);
            pairs.for_each(|(square, other)| *square += ((value - other) / scale).powi(2));
        }
        if others.is_none() {
            squares.swap_remove(probe);
        }
        let (nearest, ..) = squares.select_nth_unstable_by(neighbours, f32::total_cmp);
        nearest.sort_unstable_by(f32::total_cmp);
        nearest.windows(6).any(|near| near[1] > JUMP * JUMP * near[0] && near[5] < 2.25 * near[1])
    };
    let mut stream = stream(0, "twins", 0);
    let drawn: Vec<usize> =
        (0..PROBES).map(|_| stream.random_range(0..probes.examples())).collect();
    let found = drawn.par_iter().filter(|probe| has_twin(probe)).count();
    // Of a few probes, one that is drawn again and again proves nothing.
    found as f64 / PROBES as f64 > SUSPECT + 3.0 / probes.examples() as f64
}

/// The range of the middle half of every `width`th value, unless some values are common.
fn scale(values: &[f32], width: usize) -> Option<f32> {
    let (count, mut stream) = (values.len().div_ceil(width), stream(0, "twins", 1));
    let at = |place| if count <= 512 { place } else { stream.random_range(0..count) };
    let mut some: Vec<f32> = (0..count.min(512)).map(at).map(|row| values[row * width]).collect();
    some.sort_unstable_by(f32::total_cmp);
    let commonest = some.chunk_by(|a, b| a == b).map(<[f32]>::len).max()?;
    let range = some[3 * some.len() / 4] - some[some.len() / 4];
    (10 * commonest <= some.len() && range > 0.0).then_some(range)
}

#[cfg(test)]
mod tests {
    use gengap_core::Targets;
    use gengap_core::random::normal;

    use super::*;

    /// `groups` × `size` examples, which lie `jitter` from their group's centre. Their `width`
    /// inputs are sums of `rank` independent ones.
    fn examples([groups, size, width, rank]: [usize; 4], jitter: f64, seed: u64) -> Dataset {
        let (mut centres, mut noise) = (stream(0, "centres", 0), stream(seed, "noise", 0));
        let mut values = Vec::new();
        for _ in 0..groups {
            let centre: Vec<f64> = (0..rank).map(|_| normal(&mut centres)).collect();
            for _ in 0..size {
                let own: Vec<f64> =
                    centre.iter().map(|at| at + jitter * normal(&mut noise)).collect();
                values.extend((0..width).map(|j| (own[j % rank] * (1 + j) as f64) as f32));
            }
        }
        let targets = Targets::Values { values: vec![0.0; groups * size], width: 1 };
        Dataset::new(vec![width], Inputs::Floats(values), targets).unwrap()
    }

    #[test]
    fn groups_are_found_within_a_set_and_across_two() {
        for jitter in [0.0, 0.01, 0.1] {
            let [one, other] = [1, 2].map(|seed| examples([100, 3, 20, 20], jitter, seed));
            assert!(have_twins(&one, None) && have_twins(&one, Some(&other)), "{jitter}");
        }
    }

    #[test]
    fn independent_examples_have_none_whatever_their_dimension() {
        for (seed, rank) in (0..40).zip([1, 2, 3, 8].into_iter().cycle()) {
            for shape in [[1, 60, 8, rank], [1, 600, 8, rank], [5, 120, 8, rank]] {
                let jitter = if shape[0] == 1 { 1.0 } else { 0.05 };
                let [one, other] = [seed, seed + 99].map(|seed| examples(shape, jitter, seed));
                assert!(!have_twins(&one, None) && !have_twins(&one, Some(&other)), "{shape:?}");
            }
        }
    }
}
