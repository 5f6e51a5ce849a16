//! Whether repeated examples are copies, or the repeats that chance makes in coarse data.

use std::collections::HashMap;

use gengap_core::Targets;
use gengap_core::random::{Rng, stream};
use itertools::Itertools;
use statrs::distribution::{DiscreteCDF, Poisson};

use crate::Examples;
use crate::keys::Key;

/// Fewer repeats than this share of the examples move no number by more than that share.
const NEGLIGIBLE: f64 = 0.01;
/// A column in which two rows agree this often is coarse, and may depend on others, as the inputs
/// of a one-hot code do.
const COARSE: f64 = 1.0 / 16.0;
/// How many rows each estimate looks at.
const SAMPLE: usize = 2000;
/// How many pairs of rows show how common near ones are, for each of at most this many classes.
const PAIRS: usize = 50_000;
const MOST_CLASSES: usize = 20;
/// An input with at least this many rows is a crowd. A few may have arisen by chance.
const CROWD: usize = 10;
const MOST_CROWDS: usize = 5;

/// Whether more of these examples repeat another's input than independent draws would have.
pub(crate) fn has_copies(examples: &Examples, keys: &[Key], targets: &Targets) -> bool {
    // For each input, its first place and its count.
    let mut groups: HashMap<u64, (usize, usize)> = HashMap::with_capacity(keys.len());
    for (place, key) in keys.iter().enumerate() {
        groups.entry(key.input()).or_insert((place, 0)).1 += 1;
    }
    let are_few = |repeats: usize| (repeats as f64) < NEGLIGIBLE * keys.len() as f64;
    let repeats = keys.len() - groups.len();
    if are_few(repeats) || are_few(repeats - in_mixed_crowds(keys)) {
        return false;
    }
    let mut groups: Vec<(u64, (usize, usize))> = groups.into_iter().collect();
    groups.sort_unstable();
    let groups: Vec<(usize, usize)> =
        groups.into_iter().map(|(_, (place, size))| (examples.rows[place], size)).collect();
    let found: f64 = groups.iter().map(|&(_, size)| pairs(size)).sum();
    let is_usual = |chance: f64| {
        let by_chance = Poisson::new(chance * pairs(keys.len()));
        by_chance.is_ok_and(|by_chance| by_chance.sf((found - 1.0) as u64) > 1e-3)
    };
    let agreements = agreements(examples);
    let independent: f64 = agreements.iter().product();
    let dependent: f64 = agreements
        .iter()
        .map(|&chance| if chance > COARSE { chance.sqrt() } else { chance })
        .product();
    let is_natural = is_usual(2.0 * independent)
        || is_usual(16.0 * dependent) && near_misses_abound(examples, &groups);
    !is_natural || is_multiplied(keys, targets) || is_oversampled(examples, keys, targets)
}

/// The repeats of the few commonest inputs whose labels vary. Copies would share one label, so these
/// are common cases, such as customers whose inputs are all zero.
fn in_mixed_crowds(keys: &[Key]) -> usize {
    let sorted = Vec::from_iter(keys.iter().copied().sorted_unstable());
    let is_mixed = |same: &&[Key]| {
        same.len() >= CROWD && same.chunk_by(Key::eq).all(|it| 20 * it.len() <= 19 * same.len())
    };
    let crowds = sorted.chunk_by(|a, b| a.input() == b.input()).filter(is_mixed);
    crowds.map(|it| it.len() - 1).k_largest(MOST_CROWDS).sum()
}

/// Why these repeats may be common cases, if they may. To count each once would then change the
/// distribution.
pub(crate) fn lopsided(keys: &[Key], targets: &Targets, has_groups: bool) -> Option<String> {
    let (sorted, count) = (by_class(keys, targets), keys.len());
    let crowds = |class: &[(u32, Key)]| {
        let sizes = class.chunk_by(|a, b| a.1.input() == b.1.input()).map(<[_]>::len);
        let mut sizes = Vec::from_iter(sizes.sorted_unstable());
        let least = CROWD.max(8 * sizes[sizes.len() / 2]);
        sizes.split_off(sizes.partition_point(|&size| size < least))
    };
    let crowds = Vec::from_iter(sorted.chunk_by(|a, b| a.0 == b.0).flat_map(crowds));
    let (largest, rows) = (crowds.iter().copied().max().unwrap_or(0), crowds.iter().sum::<usize>());
    if largest as f64 >= NEGLIGIBLE * count as f64 {
        return Some(format!("{largest} of its {count} examples have the same inputs"));
    } else if 20 * rows >= count {
        return Some(format!("{rows} of its {count} examples have one of {} inputs", crowds.len()));
    }
    let sorted = Vec::from_iter(keys.iter().copied().sorted_unstable());
    let inputs = Vec::from_iter(sorted.chunk_by(|a, b| a.input() == b.input()));
    let repeated = Vec::from_iter(inputs.iter().filter(|same| same.len() > 1));
    let mixed = repeated.iter().filter(|same| same.first() != same.last()).count();
    // Twice the share of the rows that counting once would move from one input to another.
    let moved =
        inputs.iter().map(|it| (it.len() as f64 / count as f64 - 1.0 / inputs.len() as f64).abs());
    (!has_groups && mixed >= 5 && 10 * mixed >= repeated.len() && moved.sum::<f64>() > 0.1)
        .then(|| format!("{mixed} of its inputs repeat with several labels"))
}

fn by_class(keys: &[Key], targets: &Targets) -> Vec<(u32, Key)> {
    let class = |place: usize| match targets {
        Targets::Classes { labels, .. } => labels[place],
        Targets::Values { .. } => 0,
    };
    (0..keys.len()).map(|at| (class(at), keys[at])).sorted_unstable().collect()
}

pub(crate) fn pairs(count: usize) -> f64 {
    (count * count.saturating_sub(1) / 2) as f64
}

/// The pairs of `sorted` items that have one `key`.
pub(crate) fn same_pairs<T>(sorted: &[T], key: impl Fn(&T) -> u64) -> f64 {
    sorted.chunk_by(|a, b| key(a) == key(b)).map(|same| pairs(same.len())).sum()
}

/// For each column, the chance that two rows have the same value in it.
fn agreements(examples: &Examples) -> Vec<f64> {
    let (mut rows, mut stream) = (examples.rows.clone(), stream(0, "copies", 0));
    for place in 0..rows.len().min(SAMPLE) {
        let other = stream.random_range(place..rows.len());
        rows.swap(place, other);
    }
    rows.truncate(SAMPLE);
    let agreement = |column| {
        let mut cells: Vec<u64> = rows.iter().map(|&row| cell(examples, row, column)).collect();
        cells.sort_unstable();
        same_pairs(&cells, |&it| it) / pairs(rows.len())
    };
    (0..examples.width()).map(agreement).collect()
}

fn cell(examples: &Examples, row: usize, column: usize) -> u64 {
    examples.number(row, column).to_bits()
}

/// Where chance repeats a row, it also makes rows that differ from it in one column, or in the two of
/// a one-hot code. A row at the floor of every scale has the fewest, so the root of its count is asked
/// for. `groups` has a row and a count for each input.
fn near_misses_abound(examples: &Examples, groups: &[(usize, usize)]) -> bool {
    let width = examples.width();
    let has_near_misses = |&(row, size): &(usize, usize)| {
        let is_near = |&&(other, _): &&(usize, usize)| {
            let differs = |&at: &usize| cell(examples, row, at) != cell(examples, other, at);
            other != row && (0..width).filter(differs).nth(2.min(width - 1)).is_none()
        };
        groups.iter().filter(is_near).map(|(_, size)| size).sum::<usize>().pow(2) + 1 >= size
    };
    let probes = (100_000_000 / (groups.len() * width)).clamp(16, 200);
    let repeated = groups.iter().filter(|(_, size)| *size > 1).take(probes);
    let found: Vec<bool> = repeated.map(has_near_misses).collect();
    4 * found.iter().filter(|&&has| has).count() >= 3 * found.len()
}

/// Whether some class was drawn again and again from a few of its examples. Then hardly any of its
/// rows is alone, and equal rows are much commoner beside near ones than in the other classes.
fn is_oversampled(examples: &Examples, keys: &[Key], targets: &Targets) -> bool {
    let Targets::Classes { labels, count: classes @ ..=MOST_CLASSES } = targets else {
        return false;
    };
    let width = examples.width();
    // The share of the distinct rows that are alone, and the equal pairs for each near pair.
    let describe = |has: &dyn Fn(u32) -> bool| {
        let places: Vec<usize> = (0..keys.len()).filter(|&at| has(labels[at])).collect();
        let mut inputs: Vec<u64> = places.iter().map(|&at| keys[at].input()).collect();
        inputs.sort_unstable();
        let sizes: Vec<usize> = inputs.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
        (sizes.len() >= 20).then(|| {
            let mut stream = stream(0, "near pairs", 0);
            let mut row = || examples.rows[places[stream.random_range(0..places.len())]];
            let is_near = |_: &usize| {
                let (a, b) = (row(), row());
                let differs = |&at: &usize| cell(examples, a, at) != cell(examples, b, at);
                (1..=2).contains(&(0..width).filter(differs).take(3).count())
            };
            let near = (1 + (0..PAIRS).filter(is_near).count()) as f64 / PAIRS as f64;
            let equal = 1.0 + same_pairs(&inputs, |&it| it);
            let alone = sizes.iter().filter(|&&size| size == 1).count() as f64;
            (alone / sizes.len() as f64, equal / pairs(places.len()) / near)
        })
    };
    (0..*classes as u32).any(|class| {
        let both = describe(&|it| it == class).zip(describe(&|it| it != class));
        both.is_some_and(|(own, others)| own.0 < 0.5 * others.0 && own.1 > 2.0 * others.1)
    })
}

/// Whether every example of some class is there a multiple of the same number of times, as in a file
/// that was appended to itself. Chance does that to 20 examples less than once in a million.
fn is_multiplied(keys: &[Key], targets: &Targets) -> bool {
    by_class(keys, targets)
        .chunk_by(|a, b| a.0 == b.0)
        .any(|class| are_multiples(&Vec::from_iter(class.chunk_by(|a, b| a == b).map(<[_]>::len))))
}

/// Whether there are many `sizes`, and nearly all have a common divisor.
pub(crate) fn are_multiples(sizes: &[usize]) -> bool {
    // A few rows may have been added or taken away since.
    let spared = sizes.len() / 20;
    let least = sizes.iter().copied().k_smallest(spared + 1).last().unwrap_or(1);
    let divides = |by: usize| sizes.iter().filter(|&size| size % by != 0).nth(spared).is_none();
    sizes.len() >= 20 && (2..=least).any(divides)
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Stream, normal};

    use super::*;

    type Draw = fn(&mut Stream) -> Vec<f32>;

    /// Whether there are copies among `count` rows, of which `distinct` are drawn and the others
    /// repeat those: in turn, or at random.
    fn judged(draw: Draw, [distinct, count]: [usize; 2], in_turn: bool, seed: u64) -> bool {
        let mut stream = stream(seed, "rows", 0);
        let drawn: Vec<Vec<f32>> = (0..distinct).map(|_| draw(&mut stream)).collect();
        let source =
            |at| if in_turn || at < distinct { at } else { stream.random_range(0..distinct) };
        let sources: Vec<usize> = (0..count).map(source).map(|at| at % distinct).collect();
        let values = sources.iter().flat_map(|&at| drawn[at].clone()).collect();
        let examples = Examples::floats(&[count, drawn[0].len()], values).unwrap();
        let labels = sources.iter().map(|at| (at % 2) as u32).collect();
        let targets = Targets::Classes { labels, count: 2 };
        has_copies(&examples, &examples.keys(&targets), &targets)
    }

    fn levels<const COLUMNS: usize, const LEVELS: u8>(stream: &mut Stream) -> Vec<f32> {
        (0..COLUMNS).map(|_| stream.random_range(0..LEVELS).into()).collect()
    }

    fn one_hot(stream: &mut Stream) -> Vec<f32> {
        let code = |levels: u8| {
            let hot = stream.random_range(0..levels);
            (0..levels).map(move |level| f32::from(level == hot))
        };
        [3, 2, 4, 4, 5].into_iter().flat_map(code).collect()
    }

    /// Grades from 1 to 10, which follow one hidden cause and are mostly 1.
    fn grades(stream: &mut Stream) -> Vec<f32> {
        let cause = 3.0 * normal(stream);
        (0..9).map(|_| (cause + 1.5 * normal(stream)).round().clamp(1.0, 10.0) as f32).collect()
    }

    fn rounded<const COLUMNS: usize>(stream: &mut Stream) -> Vec<f32> {
        (0..COLUMNS).map(|_| (1000.0 * normal(stream)).round() as f32).collect()
    }

    #[test]
    fn the_repeats_of_independent_rows_are_no_copies() {
        let draws: [Draw; 6] =
            [levels::<3, 3>, levels::<10, 2>, levels::<2, 70>, one_hot, grades, rounded::<1>];
        for (kind, draw) in draws.into_iter().enumerate() {
            for (seed, count) in (0..6).zip([100, 700, 5000].into_iter().cycle()) {
                assert!(!judged(draw, [count; 2], true, seed), "{kind} {count}");
            }
        }
    }

    #[test]
    fn an_oversampled_class_is_found_in_coarse_rows_and_a_narrow_one_is_not() {
        let draws: [Draw; 3] = [levels::<12, 2>, levels::<5, 5>, grades];
        for (kind, draw) in draws.into_iter().enumerate() {
            let mut stream = stream(0, "rows", 0);
            let judge = |rows: &[Vec<f32>], labels: Vec<u32>| {
                let examples =
                    Examples::floats(&[rows.len(), rows[0].len()], rows.concat()).unwrap();
                let targets = Targets::Classes { labels, count: 2 };
                has_copies(&examples, &examples.keys(&targets), &targets)
            };
            let mut rows: Vec<_> = (0..1000).map(|_| draw(&mut stream)).collect();
            let narrow = rows
                .iter()
                .map(|row| u32::from(row[..3].iter().sum::<f32>() < 2.0 + 2.0 * kind as f32));
            assert!(!judge(&rows, narrow.collect()), "{kind}");
            (0..700).for_each(|_| rows.push(rows[stream.random_range(850..1000)].clone()));
            assert!(judge(&rows, (0..1700).map(|at| u32::from(at >= 850)).collect()), "{kind}");
        }
    }

    #[test]
    fn copies_are_found_in_fine_rows_and_whole_multiples_in_any() {
        let fine: [Draw; 4] = [rounded::<2>, rounded::<50>, levels::<20, 2>, levels::<12, 3>];
        for (kind, draw) in fine.into_iter().enumerate() {
            for sizes in [[600, 2400], [1000, 1100], [20, 2000]] {
                assert!(judged(draw, sizes, false, 0), "{kind} {sizes:?}");
            }
        }
        for draw in [levels::<8, 2>, rounded::<1>] {
            assert!(judged(draw, [300, 1200], true, 0));
        }
    }
}
