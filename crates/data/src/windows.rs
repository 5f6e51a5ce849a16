//! Whether examples are overlapping windows of one recording, so that neighbours share their values.

use std::ptr;

use gengap_core::random::{Rng, stream};
use gengap_core::{Inputs, Result};
use itertools::Itertools;
use rayon::prelude::*;

use crate::Examples;
use crate::options::IF_NATURAL;

pub(crate) const OVERLAPPING: &str = "the examples are overlapping windows or successive readings of \
    one recording, text or subject, or share parts as pairs do, so they are not independent";

const PROBES: usize = 128;
/// A window's start is looked for in other examples, as a run of about this many values.
const RUN: std::ops::RangeInclusive<usize> = 3..=8;
/// Windows that start further apart than this are not found.
const LONGEST_STEP: usize = 512;
const SUSPECT: usize = PROBES / 5;
/// The slots of the table in which runs are found by their first two values.
const SLOTS: usize = 1 << 14;

/// What overlaps among training and test examples. One part that is yet to be split stands for both.
#[derive(Default)]
pub(crate) struct Windows {
    /// Whether each part's examples overlap one another, or follow one another closely.
    pub overlap: [bool; 2],
    /// Whether test examples overlap training examples.
    cross: bool,
}

impl Windows {
    pub fn among<'a>(parts: impl Iterator<Item = &'a Examples>) -> Self {
        let is_serial =
            |part: &Examples| part.overlap(part) || part.continues(part) || part.wander();
        match Vec::from_iter(parts)[..] {
            [all] => {
                let found = is_serial(all);
                Self { overlap: [found; 2], cross: found }
            }
            [train, test] => Self {
                overlap: [train, test].map(is_serial),
                cross: test.overlap(train) || test.continues(train) || test.lie_between(train),
            },
            _ => Self::default(),
        }
    }

    /// Refuses a `part` that is to give a guarantee, if its `examples` overlap.
    pub fn check_apart(&self, part: usize, examples: &Examples) -> Result<()> {
        let remedy = "keep only examples that lie far apart, or name the recordings or documents with --group";
        refuse_if(self.overlap[part], examples, remedy)
    }

    pub fn check_split(&self, test: &Examples) -> Result<()> {
        let remedy =
            "give a later stretch as --test, or name the recordings or documents with --group";
        refuse_if(self.cross, test, remedy)
    }
}

fn refuse_if(overlap: bool, examples: &Examples, remedy: &str) -> Result<()> {
    if overlap {
        return Err(examples.error(format!("{OVERLAPPING}; {remedy}; {IF_NATURAL}")));
    }
    Ok(())
}

impl Examples {
    /// Whether many of these examples start with a run of values that lies inside one of `others`.
    fn overlap(&self, others: &Self) -> bool {
        let (Inputs::Floats(own), Inputs::Floats(all), width) =
            (&*self.inputs, &*others.inputs, self.width())
        else {
            return false;
        };
        let length = (width / 2).clamp(*RUN.start(), *RUN.end());
        if width <= length
            || others.width() != width
            || self.rows.len() < SUSPECT
            || self.shape.len() > 2
        {
            return false;
        }
        let mut stream = stream(0, "windows", 0);
        let (sources, starts): (Vec<_>, Vec<_>) = (0..PROBES)
            .map(|_| self.rows[stream.random_range(0..self.rows.len())])
            .map(|row| (row, &own[row * width..][..length]))
            .filter(|(_, run)| run.iter().map(|it| it.to_bits()).unique().count() >= *RUN.start())
            .unzip();
        // Each run comes with its reverse, which shows how often chance would find one.
        let runs = Vec::from_iter(
            starts.into_iter().flat_map(|run| [run.to_vec(), run.iter().rev().copied().collect()]),
        );
        if runs.len() < 2 * SUSPECT {
            return false;
        }
        let slot = |run: &[f32]| {
            let pair = u64::from(run[0].to_bits()) << 32 | u64::from(run[1].to_bits());
            (pair.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOTS.ilog2())) as usize
        };
        let mut table = vec![Vec::new(); SLOTS];
        runs.iter().enumerate().for_each(|(at, run)| table[slot(run)].push(at));
        let search = |mut found: Vec<bool>, &row: &usize| {
            for inside in all[row * width..][1..width].windows(length).take(LONGEST_STEP) {
                // An example may repeat its own start, as a grey image's three channels do.
                let is_other = |&&at: &&usize| !ptr::eq(self, others) || sources[at / 2] != row;
                let hits = table[slot(inside)].iter().filter(is_other);
                hits.for_each(|&at| found[at] |= runs[at] == inside);
            }
            found
        };
        let none = || vec![false; runs.len()];
        let found =
            others.rows.par_iter().fold(none, search).reduce(none, |one, other| {
                one.into_iter().zip(other).map(|(a, b)| a | b).collect()
            });
        let [hits, by_chance] =
            [0, 1].map(|way| found[way..].iter().step_by(2).filter(|&&it| it).count());
        hits > SUSPECT + 2 * by_chance
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    /// 300 windows of 24 values, `step` apart, of a recording that has so many `levels`.
    fn windows(step: usize, levels: u32, seed: u64) -> Examples {
        let mut stream = stream(seed, "recording", 0);
        let recording =
            Vec::from_iter((0..300 * step + 24).map(|_| stream.random_range(0..levels) as f32));
        let values = recording.windows(24).step_by(step).take(300).flatten().copied().collect();
        Examples::new(Path::new("windows"), &[300, 24], Inputs::Floats(values)).unwrap()
    }

    #[test]
    fn windows_overlap_unless_they_are_a_whole_window_apart() {
        for (levels, seed) in [5, 30, 100_000].into_iter().cartesian_product(0..4) {
            for (step, overlaps) in [(1, true), (12, true), (24, false)] {
                let own = windows(step, levels, seed);
                assert_eq!(own.overlap(&own), overlaps, "{levels} {step}");
                assert!(!own.overlap(&windows(step, levels, seed + 9)));
            }
        }
    }
}
