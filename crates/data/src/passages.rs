//! Whether texts are overlapping passages of a longer one, as sliding windows of tokens are.

use std::collections::HashMap;
use std::ptr;

use gengap_core::random::{Rng, stream};
use itertools::Itertools;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::Examples;

const PROBES: usize = 128;
const SUSPECT: usize = PROBES / 5;
/// A text's start is looked for in others, as a run of this many tokens.
const RUN: usize = 10;
/// An overlap this long is no stock phrase, even where other texts go on in another way.
const LONG: usize = 24;
/// An overlap must have this many bits, or a small alphabet would give it by chance.
const BITS: f64 = 30.0;

/// A token for each word of a text.
pub fn words(text: &str) -> Vec<u32> {
    text.split_whitespace().map(|it| xxh3_64(it.as_bytes()) as u32).collect()
}

/// Without padding, and without a token at each end, which may be a marker or a word cut short.
fn trimmed(tokens: &[u32]) -> &[u32] {
    let first = tokens.iter().take_while(|&it| Some(it) == tokens.first()).count();
    let last = tokens.iter().rev().take_while(|&it| Some(it) == tokens.last()).count();
    tokens.get(first..tokens.len() - last).unwrap_or_default()
}

/// What became of the places where one text's start was met.
#[derive(Clone, Copy, Default)]
struct Meetings {
    /// The longest stretch that agreed until one of the texts ended.
    longest: usize,
    /// Whether some other text went on in another way.
    diverged: bool,
}

impl Examples {
    /// Whether many of these texts start inside one of `others`, and agree with it until one ends.
    pub(crate) fn continues(&self, others: &Self) -> bool {
        if self.tokens.is_empty() || others.tokens.is_empty() || self.rows.len() < SUSPECT {
            return false;
        }
        let mut stream = stream(0, "passages", 0);
        let rows = (0..PROBES).map(|_| self.rows[stream.random_range(0..self.rows.len())]);
        let probes = Vec::from_iter(rows.map(|row| (row, trimmed(&self.tokens[row]))));
        let starts: HashMap<&[u32], Vec<usize>> = (probes.iter().enumerate())
            .filter_map(|(at, (_, text))| Some((text.get(..RUN)?, at)))
            .into_group_map();
        let mut may_start = vec![false; 1 << 16];
        let slot = |run: &[u32]| (run[0] ^ run[RUN / 2].wrapping_mul(40_503)) as u16 as usize;
        starts.keys().for_each(|run| may_start[slot(run)] = true);

        let search = |mut found: Vec<Meetings>, &row: &usize| {
            let text = trimmed(&others.tokens[row]);
            for (place, run) in text.windows(RUN).enumerate().filter(|it| may_start[slot(it.1)]) {
                for &at in starts.get(run).into_iter().flatten() {
                    let (source, probe) = probes[at];
                    // Whole copies are found by their hashes.
                    if probe == text || ptr::eq(self, others) && source == row {
                        continue;
                    }
                    let length = probe.len().min(text.len() - place);
                    match probe[..length] == text[place..][..length] {
                        true => found[at].longest = found[at].longest.max(length),
                        false => found[at].diverged = true,
                    }
                }
            }
            found
        };
        let none = || vec![Meetings::default(); PROBES];
        let both = |(a, b): (Meetings, Meetings)| Meetings {
            longest: a.longest.max(b.longest),
            diverged: a.diverged || b.diverged,
        };
        let found = (others.rows.par_iter().fold(none, search))
            .reduce(none, |one, other| one.into_iter().zip(other).map(both).collect());
        let is_overlap = |(met, (_, text)): &(&Meetings, &(usize, &[u32]))| {
            let variety = text[..met.longest].iter().unique().count().max(1) as f64;
            met.longest as f64 * variety.log2() >= BITS && (met.longest >= LONG || !met.diverged)
        };
        found.iter().zip(&probes).filter(is_overlap).count() > SUSPECT
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use gengap_core::Inputs;

    use super::*;

    /// 300 windows of `length` tokens, `step` apart, each between `before` and a marker and padding.
    fn passages([length, step]: [usize; 2], letters: u32, before: &[u32], seed: u64) -> Examples {
        let mut stream = stream(seed, "text", 0);
        let text =
            Vec::from_iter((0..300 * step + length).map(|_| stream.random_range(0..letters)));
        let windows = text.windows(length).step_by(step).take(300);
        let tokens = windows.map(|it| [before, it, &[7777; 3]].concat()).collect();
        let inputs = Inputs::Floats(vec![0.0; 300]);
        Examples { tokens, ..Examples::new(Path::new("texts"), &[300, 1], inputs).unwrap() }
    }

    #[test]
    fn passages_overlap_unless_they_are_a_whole_window_apart() {
        for (letters, seed) in [4, 30, 50_000].into_iter().cartesian_product(0..4) {
            for (step, overlaps) in [(1, true), (20, true), (40, false)] {
                let own = passages([40, step], letters, &[8888], seed);
                assert_eq!(own.continues(&own), overlaps, "{letters} {step}");
                assert!(!own.continues(&passages([40, step], letters, &[8888], seed + 9)));
            }
        }
    }

    #[test]
    fn neither_a_shared_prompt_nor_a_small_alphabet_is_an_overlap() {
        let prompted = passages([20, 20], 500, &Vec::from_iter(1000..1060), 0);
        assert!(!prompted.continues(&prompted));
        let bits = passages([14, 14], 2, &[], 0);
        assert!(!bits.continues(&bits));
    }
}
