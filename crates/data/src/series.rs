//! Whether examples are successive readings of a recording, each of which is much like the last.

use std::collections::HashMap;

use itertools::Itertools;

use crate::Examples;
use crate::bookkeeping::is_clock;

/// So many rows from the start are looked at, in about this many columns.
const ROWS: usize = 8000;
const COLUMNS: usize = 24;
/// Steps from row to row are compared with steps over this many rows. Those of a random walk have
/// this many times the square, and those of independent rows the same, however they are sorted.
const LAG: usize = 8;
const TELLING: f64 = 2.5;
/// Columns with fewer values take no steps that could be compared.
const FEWEST_LEVELS: usize = 20;

/// A curve that was drawn for each class has this many inputs at most.
const CURVE: usize = 3;

impl Examples {
    /// Whether the labels come in runs, and several inputs wander slowly or change with those. A network
    /// can then tell a label by its neighbours', which says nothing of other times.
    pub(crate) fn wander(&self) -> bool {
        self.wander_by(None) || self.clocks().any(|(_, times)| self.wander_by(Some(times)))
    }

    /// Whether these are readings from among those of `train`, as a random split leaves them.
    pub(crate) fn lie_between(&self, train: &Self) -> bool {
        self.clocks().any(|(name, times)| {
            let Some((_, others)) = train.clocks().find(|it| it.0 == *name) else { return false };
            let own = self.rows.iter().map(|&row| (times[row], true));
            let all = own.chain(train.rows.iter().map(|&row| (others[row], false)));
            let all = Vec::from_iter(all.sorted_by(|a, b| a.0.total_cmp(&b.0)));
            // Two files that each count from 0 have the same times.
            let follow = all.windows(2).filter(|it| it[0].0 < it[1].0 && !it[0].1 && it[1].1);
            let shared = all.windows(2).filter(|it| it[0].0 == it[1].0 && it[0].1 != it[1].1);
            4 * follow.count() > self.rows.len().min(train.rows.len()) + 4 * shared.count()
                && train.wander_by(Some(others))
        })
    }

    fn clocks(&self) -> impl Iterator<Item = &(String, Vec<f64>)> {
        self.ids.iter().filter(|(name, _)| self.groups.is_empty() && is_clock(name))
    }

    /// As [`Self::wander`], in the order of these `times` or else of the source.
    fn wander_by(&self, times: Option<&[f64]>) -> bool {
        let Some(labels) = self.labels.as_ref().filter(|it| it.width == 1) else { return false };
        let columns = Vec::from_iter((0..self.width()).step_by(self.width().div_ceil(COLUMNS)));
        let is_copy = |a: usize, b: usize| {
            columns.iter().all(|&at| self.number(a, at).to_bits() == self.number(b, at).to_bits())
        };
        let mut rows = self.labelled_rows(labels, false);
        times.inspect(|times| rows.sort_by(|a, b| times[a.0].total_cmp(&times[b.0])));
        let rows = rows.into_iter().take(ROWS).dedup_by(|a, b| is_copy(a.0, b.0));
        let (rows, classes): (Vec<_>, Vec<_>) = rows.unzip();
        let Some(is_sorted) = come_in_runs(&classes).filter(|_| rows.len() >= 12 * LAG) else {
            return false;
        };
        let is_text =
            |at: usize| self.columns().get(at).is_some_and(|it| !it.categories.is_empty());
        let values = |at: usize| Vec::from_iter(rows.iter().map(|&row| self.number(row, at)));
        let columns = Vec::from_iter(columns.into_iter().filter(|&at| !is_text(at)).map(values));
        if jump_between_runs(&columns, &classes) {
            return true;
        }
        let verdicts = columns.into_iter().filter_map(|mut values| {
            values.retain(|it| !it.is_nan());
            wanders(&values)
        });
        let verdicts = Vec::from_iter(verdicts);
        let found = verdicts.iter().filter(|&&it| it).count();
        match is_sorted {
            true => found > CURVE && 2 * found > verdicts.len(),
            false => found >= 2 && 3 * found >= verdicts.len(),
        }
    }
}

/// If neighbours differ under half as often as any two: whether they do as seldom as in a sorted file.
fn come_in_runs(classes: &[u64]) -> Option<bool> {
    let (sizes, count) = (classes.iter().counts(), classes.len() as f64);
    let chance = 1.0 - sizes.values().map(|&size| (size as f64 / count).powi(2)).sum::<f64>();
    let changes = classes.windows(2).filter(|two| two[0] != two[1]).count();
    ((changes as f64) < 0.5 * chance * count).then_some(changes <= 2 * sizes.len())
}

/// Whether the rows of one run of labels are more alike than their class and their order explain, as
/// one subject's trials are. A run's first row then lies nearer to its second than to the row before
/// it, and also than to the last earlier row of its own class.
fn jump_between_runs(columns: &[Vec<f64>], classes: &[u64]) -> bool {
    let spread = |values: &Vec<f64>| {
        let steps = values.windows(2).map(|two| (two[1] - two[0]).abs());
        steps.filter(|it| it.is_finite()).sum::<f64>()
    };
    let spreads = Vec::from_iter(columns.iter().map(spread));
    let distance = |a: usize, b: usize| {
        let steps = columns.iter().zip(&spreads).map(|(it, spread)| (it[a] - it[b]).abs() / spread);
        steps.filter(|it| it.is_finite()).sum::<f64>()
    };
    let (mut last_of, mut leads, mut runs) = (HashMap::new(), [0.0; 2], 0.0);
    for (at, class) in classes.iter().enumerate() {
        let earlier = last_of.insert(class, at).filter(|&it| it + 1 < at);
        if let Some(earlier) = earlier.filter(|_| classes.get(at + 1) == Some(class)) {
            runs += 1.0;
            for (lead, other) in leads.iter_mut().zip([at - 1, earlier]) {
                *lead += f64::from(distance(at, other).total_cmp(&distance(at, at + 1)) as i8);
            }
        }
    }
    // By chance each lead is a sum of coin flips.
    leads.iter().all(|&it| it > (4.0 * f64::sqrt(runs)).max(runs / 3.0))
}

/// `None` for a column that is coarse, or that keeps one direction, as a key or a grid does.
fn wanders(values: &[f64]) -> Option<bool> {
    let steps = |lag: usize| values.iter().zip(values.iter().skip(lag)).map(|(a, b)| b - a);
    let [up, down] = [1.0, -1.0].map(|sign| steps(1).filter(|it| sign * it > 0.0).count());
    let levels = values.iter().map(|it| it.to_bits()).unique().take(FEWEST_LEVELS).count();
    if levels < FEWEST_LEVELS || 10 * up.min(down) < up + down {
        return None;
    }
    // The largest steps are left out: a sorted column has them in its tails.
    let size = |lag: usize| {
        let squares =
            Vec::from_iter(steps(lag).map(|it| it * it).sorted_unstable_by(f64::total_cmp));
        let kept = &squares[..squares.len() * 4 / 5];
        kept.iter().sum::<f64>() / kept.len() as f64
    };
    Some(size(LAG) > TELLING * size(1))
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, normal, stream};

    use super::*;

    fn wander(rows: &[[f64; 4]], labels: impl Iterator<Item = bool>) -> bool {
        let values = rows.iter().flatten().map(|&it| it as f32).collect();
        Examples::floats(&[rows.len(), 4], values).unwrap().with_labels(labels).unwrap().wander()
    }

    #[test]
    fn slow_sensors_wander_where_the_labels_come_in_runs() {
        for (seed, memory) in (0..8).zip([0.9, 0.99].into_iter().cycle()) {
            let (mut stream, mut now) = (stream(seed, "sensors", 0), [0.0; 4]);
            let rows = Vec::from_iter((0..1000).map(|_| {
                now = now.map(|it| memory * it + normal(&mut stream));
                now
            }));
            let flips = Vec::from_iter((0..1000).map(|_| stream.random::<bool>()));
            assert!(wander(&rows, (0..1000).map(|at| flips[at / 30])), "{seed}");
            assert!(wander(&rows, (0..1000).map(|at| at < 500)), "{seed}");
            assert!(!wander(&rows, flips.into_iter()), "{seed}");
        }
    }

    #[test]
    fn a_subjects_trials_are_alike_where_the_labels_come_in_runs() {
        for seed in 0..8 {
            let mut stream = stream(seed, "subjects", 0);
            let flips = Vec::from_iter((0..300).map(|_| stream.random::<bool>()));
            let subjects = Vec::from_iter((0..300).map(|_| [(); 4].map(|()| normal(&mut stream))));
            let labels = || (0..1800).map(|at| flips[at / 6]);
            let mut rows = |centre: &dyn Fn(usize) -> [f64; 4]| {
                Vec::from_iter(
                    (0..1800).map(|at| centre(at / 6).map(|it| it + 0.7 * normal(&mut stream))),
                )
            };
            assert!(wander(&rows(&|at| subjects[at]), labels()), "{seed}");
            assert!(!wander(&rows(&|at| [f64::from(flips[at]); 4]), labels()), "{seed}");
        }
    }

    #[test]
    fn independent_rows_do_not_however_they_are_sorted_or_repeated() {
        for (seed, noise) in (0..12).zip([0.03, 0.3, 3.0].into_iter().cycle()) {
            let mut stream = stream(seed, "sizes", 0);
            let mut rows = Vec::from_iter((0..1000).map(|_| {
                let size = normal(&mut stream);
                [0.0, 1.0, 1.0, 1.0].map(|share| size + share * noise * normal(&mut stream))
            }));
            rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
            let repeated = Vec::from_iter(rows.iter().flat_map(|&row| [row; 4]));
            for rows in [rows, repeated] {
                assert!(!wander(&rows, rows.iter().map(|it| (4.0 * it[0]).sin() > 0.0)), "{seed}");
            }
        }
    }
}
