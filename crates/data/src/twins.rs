//! Whether examples come in small, tight groups, as jittered copies and one patient's rows do.

use std::iter::{repeat_n, zip};

use gengap_core::random::{Rng, stream};
use gengap_core::{Dataset, Inputs};
use itertools::Itertools;
use rayon::prelude::*;

use crate::anchors::share_anchored;
use crate::mirrored::{has_mirror_image, negated};
use crate::thumbnails::Thumbnails;

/// How many examples are looked at, and among how many of the inputs.
const PROBES: usize = 128;
const INPUTS: std::ops::RangeInclusive<usize> = 4..=32;
/// A group is small if this many of its size fit among the examples.
const GROUPS: usize = 25;
/// Past a group's edge the distance jumps by this factor, and then grows slowly.
const JUMP: f32 = 3.0;
/// Among how many of its nearest neighbours an example's parents are looked for.
const LINE_NEIGHBOURS: usize = 12;
/// Independent examples of a smooth distribution look like that far more rarely.
const SUSPECT: f64 = 0.15;

/// A larger group must be this much tighter, or it is a cluster like any other.
const WIDE_JUMP: f32 = 30.0;
/// In how many inputs rows are compared for differing in hardly any.
const CELLS: std::ops::RangeInclusive<usize> = 8..=64;
/// Values this many 255ths of their input's range apart are the same but for noise.
const JITTER: u8 = 5;
/// The one-hot codes of rows that differ in three categories differ in this many inputs.
const CODE_GAP: usize = 6;

/// Whether many of `probes` lie much nearer to a few of `others` than to all the rest. Without
/// `others`, the probes are compared with one another.
pub fn have_twins(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let among = others.unwrap_or(probes);
    lie_close(probes, others)
        || negated(probes, among).is_some_and(|it| lie_close(&it, Some(among)))
        || differ_in_few(probes, others)
        || share_codes(probes, others)
        || look_alike(probes, others)
        || others.is_some_and(|it| is_much(probes, share_anchored(probes, &drawn(probes), it)))
        || are_suspect(probes, has_mirror_image(probes, others))
}

/// Whether too many of the drawn `probes` have a twin.
fn are_suspect(probes: &Dataset, has_twin: impl Fn(&usize) -> bool + Sync) -> bool {
    let found = drawn(probes).par_iter().filter(|probe| has_twin(probe)).count();
    is_much(probes, found as f64 / PROBES as f64)
}

fn drawn(probes: &Dataset) -> Vec<usize> {
    let mut stream = stream(0, "twins", 0);
    (0..PROBES).map(|_| stream.random_range(0..probes.examples())).collect()
}

/// Of a few probes, one that is drawn again and again proves nothing.
fn is_much(probes: &Dataset, share: f64) -> bool {
    share > SUSPECT + 3.0 / probes.examples() as f64
}

/// By the number of inputs that differ, which finds a row that was exported twice under two dates,
/// and a jittered image.
fn differ_in_few(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    if width < *CELLS.start() || among.examples() < 2 * GROUPS || among.width() != width {
        return false;
    }
    let inputs = Vec::from_iter((0..width).step_by(width.div_ceil(*CELLS.end())));
    let cells = Vec::from_par_iter(inputs.par_iter().map(|&input| Cells::of(among, input)));
    // A category makes large groups by its nature, but those differ in the continuous inputs.
    let is_continuous = cells.iter().filter(|it| it.is_continuous).count() >= *INPUTS.start();
    let largest = if is_continuous { (among.examples() / GROUPS).max(4) } else { 4 };
    are_suspect(probes, |&probe| {
        let mut apart = [(); 4].map(|()| vec![0_u8; among.examples()]);
        for (&input, cells) in inputs.iter().zip(&cells) {
            let value = value_at(probes, probe * width + input);
            let (hash, level) = (Cells::hash(value), cells.level(value));
            let [unequal, continuous, near, far] = &mut apart;
            if cells.is_continuous {
                zip(continuous, &cells.hashes).for_each(|(sum, &it)| *sum += u8::from(it != hash));
            }
            zip(unequal, &cells.hashes).for_each(|(sum, &it)| *sum += u8::from(it != hash));
            for ((near, far), it) in zip(zip(near, far), &cells.levels) {
                *near += u8::from(it.abs_diff(level) > JITTER);
                *far += u8::from(it.abs_diff(level) > 3 * JITTER);
            }
        }
        let skipped = usize::from(others.is_none());
        let [unequal, continuous, near, far] =
            apart.map(|it| least(&it, skipped + largest + 1).split_off(skipped));
        // Exact copies are judged elsewhere.
        let is_edge = |two: &[usize]| two[0] > 0 && two[1] >= 3 * two[0] && two[1] >= two[0] + 4;
        let gap = (inputs.len() / 5).max(5);
        unequal.windows(2).any(is_edge)
            || continuous.windows(2).any(|two| two[0] > 0 && two[1] >= two[0] + gap)
            || zip(near, &far[1..]).any(|(near, &far)| far >= near + gap)
    })
}

/// By the inputs that have two values, as one-hot codes do. One customer's rows agree in all of
/// them, and differ from everyone else's in several categories.
fn share_codes(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    let (Inputs::Floats(own), Inputs::Floats(all)) = (probes.inputs(), among.inputs()) else {
        return false;
    };
    let has_two = |&input: &usize| {
        let mut rest = all[input..].iter().step_by(width).filter(|&&it| it != all[input]);
        rest.next().is_some_and(|second| rest.all(|it| it == second))
    };
    if among.examples() < 2 * GROUPS || among.width() != width || among.shape().len() > 1 {
        return false;
    }
    let flags = Vec::from_iter((0..width).filter(has_two));
    // Rows that agree in every input are copies, which are judged elsewhere.
    if flags.len() < 2 * CODE_GAP || flags.len() == width {
        return false;
    }
    let code = |row: &[f32]| {
        let word = |some: &[usize]| {
            some.iter().fold(0_u64, |word, &at| word << 1 | u64::from(row[at] != all[at]))
        };
        Vec::from_iter(flags.chunks(64).map(word))
    };
    let counts = all.chunks(width).map(code).counts();
    // Several names for one category, as a state and its capital are, make few codes.
    2 * counts.len() > flags.len()
        && are_suspect(probes, |&probe| {
            let own = code(&own[probe * width..][..width]);
            let apart = |other: &Vec<u64>| {
                zip(&own, other).map(|(a, b)| (a ^ b).count_ones() as usize).sum::<usize>()
            };
            let sizes = 1 + usize::from(others.is_none())..=(among.examples() / GROUPS).max(5);
            counts.get(&own).is_some_and(|size| sizes.contains(size))
                && counts.keys().all(|other| !(1..CODE_GAP).contains(&apart(other)))
        })
}

/// By the distance between small versions of images, most of whose pixels may be blank.
fn look_alike(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let among = others.unwrap_or(probes);
    let is_possible = among.examples() >= 2 * GROUPS && among.shape() == probes.shape();
    let Some(own) = is_possible.then(|| Thumbnails::of(probes)).flatten() else { return false };
    let all = others.map(Thumbnails::of);
    let Some(all) = all.as_ref().map_or(Some(&own), Option::as_ref) else { return false };
    are_suspect(probes, |&probe| {
        let (mut squares, most) = (all.squares(&own, probe), (among.examples() / GROUPS).min(30));
        let (nearest, ..) = squares.select_nth_unstable_by(most + 6, f32::total_cmp);
        nearest.sort_unstable_by(f32::total_cmp);
        nearest.windows(6).any(|near| near[0] > 0.0 && jumps(near, JUMP))
    })
}

/// Whether six squared distances in order jump `by` this factor after the first, and then grow slowly.
fn jumps(near: &[f32], by: f32) -> bool {
    near[1] > by * by * near[0] && near[5] < 2.25 * near[1]
}

/// The `most` smallest of counts of inputs, in order.
fn least(counts: &[u8], most: usize) -> Vec<usize> {
    let mut tally = [0; 256];
    counts.iter().for_each(|&it| tally[usize::from(it)] += 1);
    (0..tally.len()).flat_map(|count| repeat_n(count, tally[count])).take(most).collect()
}

fn value_at(data: &Dataset, at: usize) -> f32 {
    match data.inputs() {
        Inputs::Bytes { values, divisor } => f32::from(values[at]) / divisor,
        Inputs::Floats(values) => values[at],
    }
}

/// One input of every example, in bytes, which are quick to compare.
struct Cells {
    hashes: Vec<u8>,
    /// Places from 0 to 255 in the input's range.
    levels: Vec<u8>,
    range: [f32; 2],
    is_continuous: bool,
}

impl Cells {
    fn of(data: &Dataset, input: usize) -> Self {
        let values = Vec::from_iter(
            (0..data.examples()).map(|at| value_at(data, at * data.width() + input)),
        );
        let range = values
            .iter()
            .fold([f32::MAX, f32::MIN], |[low, high], &it| [low.min(it), high.max(it)]);
        let hashes = Vec::from_iter(values.iter().map(|&it| Self::hash(it)));
        let is_continuous =
            hashes.iter().step_by(1 + hashes.len() / 2000).unique().count() >= GROUPS;
        let cells = Self { hashes, levels: Vec::new(), range, is_continuous };
        Self { levels: values.iter().map(|&it| cells.level(it)).collect(), ..cells }
    }

    fn hash(value: f32) -> u8 {
        ((value + 0.0).to_bits().wrapping_mul(0x9E37_79B1) >> 16)
            .wrapping_mul(0x85EB_CA6B)
            .to_be_bytes()[0]
    }

    fn level(&self, value: f32) -> u8 {
        (255.0 * (value - self.range[0]) / (self.range[1] - self.range[0])) as u8
    }
}

/// By distance in the inputs that are continuous.
fn lie_close(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    let own = |at| value_at(probes, at);
    let (count, neighbours) = (among.examples(), (among.examples() / GROUPS).min(500) + 6);
    if count < 2 * GROUPS || among.width() != width {
        return false;
    }
    let spaced = (0..width).step_by(width.div_ceil(8 * INPUTS.end()));
    let scales =
        spaced.filter_map(|input| scale(among, input).map(|(it, is_fine)| ((input, it), is_fine)));
    let (scales, fine): (Vec<(usize, f32)>, Vec<bool>) = scales.take(*INPUTS.end()).unzip();
    // On a coarse grid, lines are common.
    let is_fine = fine.iter().filter(|&&is_fine| is_fine).count() >= *INPUTS.start();
    // In two or three inputs only a wide jump shows anything, and ties would mimic that.
    let are_few = !INPUTS.contains(&scales.len());
    if are_few && (scales.len() < 2 || fine.contains(&false)) {
        return false;
    }
    let column = |&(input, _): &(usize, f32)| {
        (0..count).map(|row| value_at(among, row * width + input)).collect()
    };
    let columns: Vec<Vec<f32>> = scales.iter().map(column).collect();
    let has_twin = |&probe: &usize| {
        let mut squares = vec![0.0_f32; count];
        for (&(input, scale), column) in scales.iter().zip(&columns) {
            let value = own(probe * width + input);
            let pairs = squares.iter_mut().zip(column);
            pairs.for_each(|(square, other)| *square += ((value - other) / scale).powi(2));
        }
        if others.is_none() {
            squares[probe] = f32::INFINITY;
        }
        let mut sorted = squares.clone();
        let (wide, ..) = sorted.select_nth_unstable_by((count / 4).min(5000) + 6, f32::total_cmp);
        wide.sort_unstable_by(f32::total_cmp);
        let nearest = &wide[..neighbours];

        // Copies of one neighbour count once.
        let close = nearest.chunk_by(|a, b| a == b).map(|same| same[0]).filter(|&it| it > 0.0);
        let close =
            close.take(LINE_NEIGHBOURS).filter_map(|it| squares.iter().position(|&own| own == it));
        let towards = |at: usize| {
            let apart = |(&(input, scale), column): (&(usize, f32), &Vec<f32>)| {
                f64::from((column[at] - own(probe * width + input)) / scale / squares[at].sqrt())
            };
            scales.iter().zip(&columns).map(apart).collect()
        };
        !are_few && nearest.windows(6).any(|near| jumps(near, JUMP))
            || wide.windows(6).any(|near| near[0] > 0.0 && jumps(near, WIDE_JUMP))
            || is_fine && has_line(&Vec::from_iter(close.map(towards)))
    };
    are_suspect(probes, has_twin)
}

/// Whether two of the unit vectors from an example to its neighbours lie on one line, and the others
/// do not. SMOTE's and mixup's examples lie so between their parents.
fn has_line(directions: &[Vec<f64>]) -> bool {
    let sine = |a: &[f64], b: &[f64]| {
        let cosine: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
        a.iter().zip(b).map(|(a, b)| (a - cosine * b).powi(2)).sum::<f64>().sqrt()
    };
    let pairs = (0..directions.len()).flat_map(|i| (0..i).map(move |j| (i, j)));
    let mut sines: Vec<f64> = pairs.map(|(i, j)| sine(&directions[i], &directions[j])).collect();
    sines.sort_unstable_by(f64::total_cmp);
    // In a plane, chance aligns two directions far more closely than in many dimensions.
    sines.get(sines.len() / 2).is_some_and(|&usual| usual > 0.3 && sines[0] < 0.02 * usual.powi(10))
}

/// The range of the middle half of an input's values, unless some values are common; and whether
/// they take very many values.
fn scale(data: &Dataset, input: usize) -> Option<(f32, bool)> {
    let (count, mut stream) = (data.examples(), stream(0, "twins", 1));
    let at = |place| if count <= 512 { place } else { stream.random_range(0..count) };
    let mut some: Vec<f32> =
        (0..count.min(512)).map(at).map(|row| value_at(data, row * data.width() + input)).collect();
    some.sort_unstable_by(f32::total_cmp);
    let commonest = some.chunk_by(|a, b| a == b).map(<[f32]>::len).max()?;
    let range = some[3 * some.len() / 4] - some[some.len() / 4];
    (10 * commonest <= some.len() && range > 0.0)
        .then_some((range, some.chunk_by(|a, b| a == b).count() >= 150))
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
    fn a_few_large_groups_are_found_where_they_are_far_tighter_than_clusters() {
        assert!(have_twins(&examples([12, 50, 12, 12], 0.002, 0), None));
        assert!(!have_twins(&examples([12, 50, 12, 12], 0.1, 0), None));
    }

    #[test]
    fn tight_copies_are_found_in_two_inputs() {
        assert!(have_twins(&examples([150, 6, 2, 2], 1e-4, 0), None));
        assert!((0..10).all(|seed| !have_twins(&examples([1, 900, 2, 2], 1.0, seed), None)));
    }

    #[test]
    fn an_image_is_the_twin_of_its_lossy_copy() {
        let images = |which: u64, noise: f64| {
            let (mut scene, mut loss) = (stream(which, "scenes", 0), stream(0, "loss", 0));
            let pixel = |_| (128.0 + 30.0 * normal(&mut scene) + noise * normal(&mut loss)) as u8;
            let inputs =
                Inputs::Bytes { values: (0..150 * 192).map(pixel).collect(), divisor: 255.0 };
            Dataset::new(
                vec![3, 8, 8],
                inputs,
                Targets::Values { values: vec![0.0; 150], width: 1 },
            )
            .unwrap()
        };
        assert!(lie_close(&images(0, 8.0), Some(&images(0, 0.0))));
        assert!(!have_twins(&images(1, 8.0), Some(&images(0, 0.0))));
    }

    #[test]
    fn coarse_rows_that_differ_in_one_input_alone_are_twins() {
        let answers = |count: usize, copies: usize, levels: u8, seed: u64| {
            let (mut stream, mut values) = (stream(seed, "answers", 0), Vec::new());
            for _ in 0..count {
                let row =
                    Vec::from_iter((0..20).map(|_| f32::from(stream.random_range(0..levels))));
                (0..copies).for_each(|wave| values.extend(row.iter().chain(&[wave as f32])));
            }
            let targets = Targets::Values { values: vec![0.0; count * copies], width: 1 };
            Dataset::new(vec![21], Inputs::Floats(values), targets).unwrap()
        };
        assert!(have_twins(&answers(300, 2, 5, 0), None));
        for (seed, levels) in (0..12).zip([2, 3, 5].into_iter().cycle()) {
            assert!(!have_twins(&answers(60 << (seed / 3), 1, levels, seed), None), "{seed}");
        }
    }

    #[test]
    fn jittered_images_are_twins_as_bytes_and_beside_blank_pixels() {
        for copies in [1, 4] {
            let (mut stream, mut pixels) = (stream(0, "images", 0), Vec::new());
            for _ in 0..1200 / copies {
                let image = Vec::from_iter(
                    (0..64).map(|at| stream.random_range(0..250_u8) * u8::from(at % 4 > 0)),
                );
                (0..copies).for_each(|_| {
                    pixels.extend(image.iter().map(|it| it + stream.random_range(0..3)))
                });
            }
            let floats = pixels.iter().map(|&it| f32::from(it) + stream.random::<f32>()).collect();
            for inputs in [Inputs::Bytes { values: pixels, divisor: 255.0 }, Inputs::Floats(floats)]
            {
                let targets = Targets::Values { values: vec![0.0; 1200], width: 1 };
                assert_eq!(
                    have_twins(&Dataset::new(vec![64], inputs, targets).unwrap(), None),
                    copies > 1
                );
            }
        }
    }

    #[test]
    fn a_dozen_rows_that_share_half_their_continuous_inputs_are_twins() {
        let (shape, Inputs::Floats(mut values), targets) =
            examples([150, 12, 20, 20], 0.0, 0).into_parts()
        else {
            unreachable!()
        };
        let mut stream = stream(0, "visits", 0);
        values.chunks_mut(20).for_each(|row| row[..10].fill_with(|| 99.0 * stream.random::<f32>()));
        assert!(differ_in_few(
            &Dataset::new(shape, Inputs::Floats(values), targets).unwrap(),
            None
        ));
    }

    #[test]
    fn rows_that_share_all_their_categories_are_twins_unless_those_are_one() {
        // The size of a group, the levels of each of five categories, and whether they are one.
        for (size, levels, are_one) in
            [(8, 20, false), (1, 20, false), (1, 4, false), (1, 50, true)]
        {
            let (mut stream, mut values) = (stream(0, "customers", 0), Vec::new());
            for _ in 0..960 / size {
                let own = [(); 5].map(|()| stream.random_range(0..levels));
                let own = if are_one { [own[0]; 5] } else { own };
                for _ in 0..size {
                    values.extend(
                        own.iter().flat_map(|&it| (0..levels).map(move |at| f32::from(at == it))),
                    );
                    values.push(stream.random());
                }
            }
            let targets = Targets::Values { values: vec![0.0; 960], width: 1 };
            let data = Dataset::new(vec![5 * levels + 1], Inputs::Floats(values), targets).unwrap();
            assert_eq!(share_codes(&data, None), size > 1, "{levels}");
        }
    }

    #[test]
    fn examples_between_two_others_are_found() {
        let (shape, Inputs::Floats(mut values), _) =
            examples([1, 500, 10, 10], 1.0, 0).into_parts()
        else {
            unreachable!()
        };
        let mut stream = stream(0, "smote", 0);
        for _ in 0..350 {
            let first = stream.random_range(0..75);
            let apart = |at: &usize| {
                (0..10)
                    .map(|j| {
                        ((values[at * 10 + j] - values[first * 10 + j]) / (1 + j) as f32).powi(2)
                    })
                    .sum::<f32>()
            };
            let mut near = Vec::from_iter(0..75);
            near.sort_by(|a, b| apart(a).total_cmp(&apart(b)));
            let (second, share) = (near[stream.random_range(1..6)], stream.random::<f32>());
            for j in 0..10 {
                values
                    .push(share * values[first * 10 + j] + (1.0 - share) * values[second * 10 + j]);
            }
        }
        let targets = Targets::Values { values: vec![0.0; 850], width: 1 };
        assert!(have_twins(&Dataset::new(shape, Inputs::Floats(values), targets).unwrap(), None));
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
