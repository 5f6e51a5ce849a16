//! Twins by the distance between examples.

use gengap_core::random::{Rng, stream};
use gengap_core::{Dataset, Inputs, Targets};
use itertools::Itertools;
use rayon::prelude::*;

use super::probes::{GROUPS, INPUTS, are_suspect, value_at};
use super::thumbnails::Thumbnails;

/// Past a group's edge the distance jumps by this factor, and then grows slowly.
const JUMP: f32 = 3.0;
/// Among how many of its nearest neighbours an example's parents are looked for.
const LINE_NEIGHBOURS: usize = 12;
/// A larger group must be this much tighter, or it is a cluster like any other.
const WIDE_JUMP: f32 = 30.0;
/// In this many inputs, distances vary so little that a smaller jump tells, if they then hardly grow.
const MANY: std::ops::RangeInclusive<usize> = 48..=128;
const NARROW_JUMP: f32 = 2.0;
/// In this many inputs, a still smaller jump tells if the distances then grow by `LEVEL` at most. In few
/// dimensions chance gives the jump and in many the level stretch, and in none both.
const SEVERAL: std::ops::RangeInclusive<usize> = 12..=64;
const SLIGHT_JUMP: f32 = 1.6;
const LEVEL: f32 = 1.15;
/// An input with fewer values is a code, and no count.
const FEWEST_COUNTS: usize = 8;

/// Some inputs of every example, each with its place and its scale.
struct Columns {
    scales: Vec<(usize, f32)>,
    values: Vec<Vec<f32>>,
}

impl Columns {
    fn of(data: &Dataset, scales: Vec<(usize, f32)>) -> Self {
        let column = |&(input, _): &(usize, f32)| {
            (0..data.examples()).map(|row| value_at(data, row * data.width() + input)).collect()
        };
        Self { values: scales.iter().map(column).collect(), scales }
    }

    /// The squared distance of each example from `probe` of `probes`.
    fn squares(&self, probes: &Dataset, probe: usize) -> Vec<f32> {
        let mut squares = vec![0.0_f32; self.values[0].len()];
        for (&(input, scale), column) in self.scales.iter().zip(&self.values) {
            let value = value_at(probes, probe * probes.width() + input);
            let pairs = squares.iter_mut().zip(column);
            pairs.for_each(|(square, other)| *square += ((value - other) / scale).powi(2));
        }
        squares
    }
}

/// By distance in the inputs that are continuous.
pub(super) fn lie_close(probes: &Dataset, others: Option<&Dataset>) -> bool {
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
    let columns = Columns::of(among, scales);
    let has_twin = |&probe: &usize| {
        let mut squares = columns.squares(probes, probe);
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
            columns.scales.iter().zip(&columns.values).map(apart).collect()
        };
        !are_few && nearest.windows(6).any(|near| jumps(near, JUMP))
            || wide.windows(6).any(|near| near[0] > 0.0 && jumps(near, WIDE_JUMP))
            || is_fine && has_line(&Vec::from_iter(close.map(towards)))
    };
    are_suspect(probes, has_twin)
}

/// As [`lie_close`], whatever gain, offset or drift each example was given.
pub(super) fn differ_by_gain(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    if among.examples() < 2 * GROUPS || among.width() != width {
        return false;
    }
    let spaced = (0..width).step_by(width.div_ceil(8 * INPUTS.end()));
    let inputs =
        Vec::from_iter(spaced.filter(|&it| scale(among, it).is_some()).take(*INPUTS.end()));
    let levelled = |data: &Dataset, baselines: &[Vec<f64>]| {
        let mut all = vec![0.0; data.examples() * inputs.len()];
        all.par_chunks_mut(inputs.len()).enumerate().for_each(|(row, into)| {
            let own = inputs.iter().map(|input| f64::from(value_at(data, row * width + input)));
            let own = direction_beside(own.collect(), baselines);
            into.iter_mut().zip(own).for_each(|(it, value)| *it = value as f32);
        });
        let none = Targets::Values { values: vec![0.0; data.examples()], width: 1 };
        Dataset::new(vec![inputs.len()], Inputs::Floats(all), none).ok()
    };
    // An offset, a slope and a bend, as orthonormal vectors.
    let mut baselines = Vec::new();
    for power in 0..3 {
        let curve = inputs.iter().map(|&it| (it as f64).powi(power)).collect();
        baselines.push(direction_beside(curve, &baselines));
    }
    let most = inputs.len().saturating_sub(2 * INPUTS.start() - 2).min(baselines.len());
    // A drift may be all that tells smooth signals apart, so it is also left on.
    inputs.len() >= 2 * INPUTS.start()
        && [&baselines[..1], &baselines[..most]].into_iter().any(|baselines| {
            let others = others.and_then(|it| levelled(it, baselines));
            levelled(probes, baselines).is_some_and(|own| lie_close(&own, others.as_ref()))
        })
}

/// The unit vector along what is left of `values` without their parts along orthonormal `baselines`,
/// or zeros if only rounding is left.
fn direction_beside(mut values: Vec<f64>, baselines: &[Vec<f64>]) -> Vec<f64> {
    let length = |values: &[f64]| values.iter().map(|it| it * it).sum::<f64>().sqrt();
    let rounding = 1e-6 * length(&values);
    for baseline in baselines {
        let part: f64 = values.iter().zip(baseline).map(|(a, b)| a * b).sum();
        values.iter_mut().zip(baseline).for_each(|(it, along)| *it -= part * along);
    }
    let left = length(&values);
    values.iter_mut().for_each(|it| *it = if left > rounding { *it / left } else { 0.0 });
    values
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

/// By the distance between small versions of images, most of whose pixels may be blank.
pub(super) fn look_alike(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let among = others.unwrap_or(probes);
    let is_possible = among.examples() >= 2 * GROUPS && among.shape() == probes.shape();
    let Some(own) = is_possible.then(|| Thumbnails::of(probes)).flatten() else { return false };
    let all = others.map(Thumbnails::of);
    let Some(all) = all.as_ref().map_or(Some(&own), Option::as_ref) else { return false };
    are_suspect(probes, |&probe| has_edge(all.squares(&own, probe), |near| jumps(near, JUMP)))
}

/// By plain distance in many continuous inputs. Scaled alike, blank pixels would be all noise.
pub(super) fn lie_close_as_given(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    if among.examples() < 2 * GROUPS || among.width() != width || width < *MANY.start() {
        return false;
    }
    let spaced = (0..width).step_by(width.div_ceil(*MANY.end()));
    let inputs =
        Vec::from_iter(spaced.filter(|&it| scale(among, it).is_some()).map(|it| (it, 1.0)));
    if !MANY.contains(&inputs.len()) {
        return false;
    }
    let columns = Columns::of(among, inputs);
    let is_edge =
        |near: &[f32]| jumps(near, JUMP) || jumps(near, NARROW_JUMP) && near[5] < 1.4 * near[1];
    are_suspect(probes, |&probe| has_edge(columns.squares(probes, probe), is_edge))
}

/// By distance in several inputs, which may be counts with many ties, as noisy replicates have them.
pub(super) fn lie_loosely(probes: &Dataset, others: Option<&Dataset>) -> bool {
    let (among, width) = (others.unwrap_or(probes), probes.width());
    if among.examples() < 2 * GROUPS || among.width() != width || among.shape().len() > 1 {
        return false;
    }
    let spread = |input: usize| {
        let rows = (0..among.examples()).step_by(among.examples().div_ceil(512));
        let values = rows.map(|row| value_at(among, row * width + input));
        let values = Vec::from_iter(values.sorted_by(f32::total_cmp));
        let range = values[9 * values.len() / 10] - values[values.len() / 10];
        (range > 0.0 && values.iter().dedup().count() >= FEWEST_COUNTS).then_some((input, range))
    };
    let spaced = (0..width).step_by(width.div_ceil(*SEVERAL.end()));
    let scales = Vec::from_iter(spaced.filter_map(spread));
    if !SEVERAL.contains(&scales.len()) {
        return false;
    }
    let columns = Columns::of(among, scales);
    let is_edge = |near: &[f32]| jumps(near, SLIGHT_JUMP) && near[5] < LEVEL * LEVEL * near[1];
    are_suspect(probes, |&probe| has_edge(columns.squares(probes, probe), is_edge))
}

/// Whether the least of these squared distances, but for 0, have six in a row that show a small group's edge.
fn has_edge(mut squares: Vec<f32>, is_edge: impl Fn(&[f32]) -> bool) -> bool {
    let most = (squares.len() / GROUPS).min(30);
    let (nearest, ..) = squares.select_nth_unstable_by(most + 6, f32::total_cmp);
    nearest.sort_unstable_by(f32::total_cmp);
    nearest.windows(6).any(|near| near[0] > 0.0 && is_edge(near))
}

/// Whether six squared distances in order jump `by` this factor after the first, and then grow slowly.
fn jumps(near: &[f32], by: f32) -> bool {
    near[1] > by * by * near[0] && near[5] < 2.25 * near[1]
}
