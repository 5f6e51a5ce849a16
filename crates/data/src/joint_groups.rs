//! Groups that only several coarse columns show together, as age, sex and town show a patient.

use itertools::Itertools;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::copies::{pairs, same_pairs};

/// The search looks at this many rows from the start of the file, and at this many columns.
pub(crate) const SAMPLE: usize = 8000;
pub(crate) const MOST_COLUMNS: usize = 24;
const MOST_STEPS: usize = 12;
/// So many combinations must repeat, and this many are compared with their nearest neighbours.
const FEWEST_CELLS: usize = 40;
const PROBES: usize = 200;
/// The best of some thousand tries on independent labels stays below this many deviations.
const TELLING: f64 = 6.0;

/// A column whose values repeat, as their ranks.
pub(crate) struct Coarse {
    ranks: Vec<u32>,
    levels: usize,
    /// The chance that two rows agree in it.
    agreement: f64,
}

impl Coarse {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values = Vec::from_iter(values);
        let mut levels = values.clone();
        levels.sort_unstable_by(f64::total_cmp);
        let agreement = same_pairs(&levels, |it| it.to_bits()) / pairs(values.len());
        levels.dedup_by_key(|it| it.to_bits());
        let rank = |value: &f64| levels.partition_point(|it| it.total_cmp(value).is_lt()) as u32;
        (2..=values.len() / 2).contains(&levels.len()).then(|| Self {
            ranks: values.iter().map(rank).collect(),
            levels: levels.len(),
            agreement,
        })
    }
}

/// The places of the columns that name groups. Their combinations repeat more often than independent
/// columns' would, and each has a label that the nearest other combination does not predict. A smooth
/// function of the columns fails the second test, and a parity the first.
pub(crate) fn find(columns: &[Coarse], labels: &[u64]) -> Option<Vec<usize>> {
    if columns.len() < 2 || labels.len() < 2 * FEWEST_CELLS {
        return None;
    }
    let search = Search::new(columns, labels);
    [0, (1 << columns.len()) - 1].into_iter().find_map(|start| {
        let (chosen, score) = search.climb(start);
        (score > TELLING && search.are_groups(chosen)).then(|| places(chosen).collect())
    })
}

/// A set of columns has a bit for each.
fn places(chosen: u32) -> impl Iterator<Item = usize> + Clone {
    (0..MOST_COLUMNS).filter(move |at| chosen >> at & 1 == 1)
}

struct Search<'a> {
    columns: &'a [Coarse],
    /// For each column and row, a random number for its value, of which the low bits are 0.
    codes: Vec<Vec<u64>>,
    /// Each row's class, which fits in those bits.
    classes: Vec<u64>,
    /// The chance that two rows have one class.
    chance: f64,
}

const CLASS_BITS: u32 = SAMPLE.ilog2() + 1;

impl<'a> Search<'a> {
    fn new(columns: &'a [Coarse], labels: &[u64]) -> Self {
        let code = |(seed, column): (u64, &Coarse)| {
            let code = |rank: &u32| xxh3_64_with_seed(&rank.to_le_bytes(), seed) << CLASS_BITS;
            column.ranks.iter().map(code).collect()
        };
        let sorted = Vec::from_iter(labels.iter().copied().sorted_unstable());
        let classes = labels.iter().map(|label| sorted.partition_point(|it| it < label) as u64);
        Self {
            columns,
            codes: (0..).zip(columns).map(code).collect(),
            classes: classes.collect(),
            chance: same_pairs(&sorted, |&it| it) / pairs(labels.len()),
        }
    }

    /// Each row's combination of the `chosen` columns, above its class.
    fn keys(&self, chosen: u32) -> Vec<u64> {
        let mut keys = self.classes.clone();
        for at in places(chosen) {
            keys.iter_mut().zip(&self.codes[at]).for_each(|(key, code)| *key ^= code);
        }
        keys
    }

    /// The pairs of rows with one combination, and those of them with one class.
    fn agreeing(&self, chosen: u32) -> [f64; 2] {
        let mut keys = self.keys(chosen);
        keys.sort_unstable();
        [CLASS_BITS, 0].map(|shift| same_pairs(&keys, |it| it >> shift))
    }

    /// By how many deviations rows with one combination share their class more often than any two.
    fn score(&self, chosen: u32) -> f64 {
        let [all, alike] = self.agreeing(chosen);
        (alike - self.chance * all) / (1.0 + all * self.chance * (1.0 - self.chance)).sqrt()
    }

    /// Adds or drops one column at a time, while that raises the score.
    fn climb(&self, start: u32) -> (u32, f64) {
        let mut best = (start, self.score(start));
        for _ in 0..MOST_STEPS {
            let moves = (0..self.columns.len()).into_par_iter().map(|at| best.0 ^ 1 << at);
            let scored = Vec::from_par_iter(moves.map(|it| (it, self.score(it))));
            match scored.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
                Some(next) if next.1 > best.1 => best = next,
                _ => break,
            }
        }
        best
    }

    fn are_groups(&self, chosen: u32) -> bool {
        let (keys, count) = (self.keys(chosen), self.classes.len());
        let cells = (0..count).into_group_map_by(|&row| keys[row] >> CLASS_BITS);
        let cells = Vec::from_iter(cells.into_iter().sorted_unstable().map(|it| it.1));
        let repeated = Vec::from_iter(cells.iter().filter(|rows| rows.len() > 1));
        let [all, alike] = self.agreeing(chosen);
        let independent: f64 = places(chosen).map(|at| self.columns[at].agreement).product();
        if repeated.len() < FEWEST_CELLS
            || 2 * repeated.iter().map(|rows| rows.len()).sum::<usize>() <= count
            || all < 2.0 * independent * pairs(count)
        {
            return false;
        }
        let steps = |some: u32, a: usize, b: usize| {
            let own = places(some).map(|at| &self.columns[at]);
            own.map(move |it| f64::from(it.ranks[a].abs_diff(it.ranks[b])) / it.levels as f64)
        };
        let probes = &repeated[..repeated.len().min(PROBES)];
        // How often the nearest row of another combination has another class.
        let unlike = |others: &[usize], apart: &(dyn Fn(usize, usize) -> f64 + Sync)| {
            let is_unlike = |rows: &&&Vec<usize>| {
                let others =
                    others.iter().filter(|&&it| (keys[it] ^ keys[rows[0]]) >> CLASS_BITS != 0);
                let nearest =
                    others.map(|&it| (apart(rows[0], it), it)).min_by(|a, b| a.0.total_cmp(&b.0));
                nearest.is_some_and(|(_, other)| self.classes[other] != self.classes[rows[0]])
            };
            probes.par_iter().filter(is_unlike).count() as f64 / probes.len() as f64
        };
        // Combinations are nearest that differ in the fewest columns, and then by the least.
        let between = unlike(&Vec::from_iter(cells.iter().map(|it| it[0])), &|a, b| {
            steps(chosen, a, b).filter(|&step| step > 0.0).map(|step| 1.0 + step).sum()
        });
        // The other columns may predict the class after all, as an image's other pixels do.
        let (every, least) = ((1 << self.columns.len()) - 1, (0.6 * (1.0 - self.chance)).max(0.15));
        between > least
            && 1.0 - alike / all < 0.3 * between
            && unlike(&Vec::from_iter(0..count), &|a, b| steps(every, a, b).map(|it| it * it).sum())
                > least
    }
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, Stream, stream};

    use super::*;

    type Label = fn(&[u32], &mut Stream) -> bool;

    /// 1,200 rows in groups of `size`. The first five columns and the label are the group's, and
    /// three more columns vary. With `follows`, the second column nearly repeats the first.
    fn found(size: usize, follows: bool, label: Label, seed: u64) -> Option<Vec<usize>> {
        let (mut stream, mut rows, mut labels) = (stream(seed, "visits", 0), vec![], vec![]);
        for _ in 0..1200 / size {
            let mut own = [30, 12, 2, 5, 4].map(|levels| stream.random_range(0..levels));
            own[1] = if follows { own[0] + own[1] % 2 } else { own[1] };
            labels.extend(vec![u64::from(label(&own, &mut stream)); size]);
            for visit in 0..size as u32 {
                let varying = [visit, stream.random_range(0..7), stream.random_range(0..3)];
                rows.push([&own[..], &varying].concat());
            }
        }
        let columns = (0..8).filter_map(|at| Coarse::of(rows.iter().map(|it| it[at].into())));
        find(&Vec::from_iter(columns), &labels)
    }

    #[test]
    fn a_patient_is_known_by_several_coarse_columns() {
        for (seed, size) in (0..12).zip([2, 4, 10].into_iter().cycle()) {
            let found = found(size, false, |_, stream| stream.random(), seed);
            assert!(found.is_some_and(|it| it.iter().all(|&at| at < 5)), "{seed}");
        }
    }

    #[test]
    fn rules_parities_and_noise_on_independent_rows_are_no_groups() {
        let labels: [Label; 4] = [
            |_, stream| stream.random(),
            |own, _| own[0] + 3 * own[3] + 4 * own[4] > 26,
            |own, _| (own[0] / 5 + own[2] + own[3]) % 2 == 0,
            |own, stream| own[1] * own[3] > stream.random_range(0..30),
        ];
        for ((kind, label), seed) in labels.into_iter().enumerate().cartesian_product(0..6) {
            assert_eq!(found(1, kind != 2 && seed % 2 == 1, label, seed), None, "{kind} {seed}");
        }
    }
}
