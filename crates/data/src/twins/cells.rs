//! Twins by the cells in which rows agree.

use std::iter::{repeat_n, zip};

use gengap_core::{Dataset, Inputs};
use itertools::Itertools;
use rayon::prelude::*;

use super::probes::{GROUPS, INPUTS, are_suspect, value_at};

/// In how many inputs rows are compared for differing in hardly any.
const CELLS: std::ops::RangeInclusive<usize> = 8..=64;
/// Values this many 255ths of their input's range apart are the same but for noise.
const JITTER: u8 = 5;
/// The one-hot codes of rows that differ in three categories differ in this many inputs.
const CODE_GAP: usize = 6;

/// By the number of inputs that differ, which finds a row that was exported twice under two dates,
/// and a jittered image.
pub(super) fn differ_in_few(probes: &Dataset, others: Option<&Dataset>) -> bool {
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
pub(super) fn share_codes(probes: &Dataset, others: Option<&Dataset>) -> bool {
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

/// The `most` smallest of counts of inputs, in order.
fn least(counts: &[u8], most: usize) -> Vec<usize> {
    let mut tally = [0; 256];
    counts.iter().for_each(|&it| tally[usize::from(it)] += 1);
    (0..tally.len()).flat_map(|count| repeat_n(count, tally[count])).take(most).collect()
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
