//! Observations that repeat: copies count once, and no pair lies on both sides of a split.

use std::sync::Arc;

use gengap_core::random::{Rng, Stream};
use gengap_core::record::Warning;
use gengap_core::{Result, bail, warn};
use hashbrown::{HashMap, HashSet};
use rayon::prelude::*;

/// What is made of a pair that the training data has more than once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repeats {
    /// There is none, or each observation is vouched to be an independent draw.
    #[default]
    Independent,
    /// A pair's observations stay on one side of each split.
    Grouped,
    /// Likewise, and those that agree could be copies or independent draws.
    Unclear,
}

/// Ratings or measurements.
pub trait Observations: Sized {
    /// What they are called, and what each is made at.
    const WORDS: [&str; 2];

    /// For each, what it was made at: a pair or a matrix, numbered as in `like`.
    fn keys(&self, like: &Self) -> Vec<u64>;

    fn value(&self, at: usize) -> f64;

    fn kept(&self, keep: impl Fn(usize) -> bool) -> Result<Self>;
}

/// How observations repeat one another.
#[derive(Debug, Default)]
pub struct Census {
    /// The places of those whose key and value came before.
    pub copies: HashSet<usize>,
    /// How many keys come more than once, and how many of those with different values.
    repeated: usize,
    pub disputed: usize,
}

impl Census {
    pub fn of<T: Observations>(data: &T) -> Self {
        let mut sorted = data.keys(data);
        sorted.par_sort_unstable();
        let twice = sorted.windows(2).filter(|two| two[0] == two[1]);
        let mut values: HashMap<u64, usize> = twice.map(|two| (two[0], 0)).collect();
        if values.is_empty() {
            return Self::default();
        }
        let (mut seen, mut copies) = (HashSet::new(), HashSet::new());
        for (at, key) in data.keys(data).into_iter().enumerate() {
            match values.get_mut(&key) {
                Some(count) if seen.insert((key, data.value(at).to_bits())) => *count += 1,
                Some(_) => drop(copies.insert(at)),
                None => {}
            }
        }
        let disputed = values.values().filter(|&&count| count > 1).count();
        Self { copies, repeated: values.len(), disputed }
    }

    /// Where many repeated keys differ in their values, those that agree may do so by chance.
    fn shows_copies(&self) -> bool {
        !self.copies.is_empty() && 4 * self.disputed < self.repeated
    }
}

/// Makes copies count once, and leaves out of `test` what `train` has.
pub fn settle<T: Observations>(
    train: &mut Arc<T>,
    test: Option<&mut Arc<T>>,
    warnings: &mut Vec<Warning>,
) -> Result<Repeats> {
    let [things, key] = T::WORDS;
    let mut once = |data: &mut Arc<T>, part: &str| {
        let census = Census::of(&**data);
        if census.shows_copies() {
            *data = Arc::new(data.kept(|at| !census.copies.contains(&at))?);
            let count = census.copies.len();
            warn!(
                warnings,
                Repeats,
                "copies among the {part} {things} ({count}) count once; --allow-repeats keeps them"
            );
        }
        Result::Ok(match census {
            Census { disputed: 0, .. } => Repeats::Independent,
            _ if census.copies.is_empty() || census.shows_copies() => Repeats::Grouped,
            _ => Repeats::Unclear,
        })
    };
    let repeats = once(train, "given")?;
    let Some(test) = test else { return Ok(repeats) };
    once(test, "test")?;
    let keys = test.keys(train);
    let asked: HashSet<u64> = keys.iter().copied().collect();
    let both: HashSet<u64> =
        train.keys(train).into_iter().filter(|it| asked.contains(it)).collect();
    match keys.iter().filter(|key| both.contains(*key)).count() {
        0 => {}
        seen if seen == keys.len() => {
            bail!(
                "each of the test {things} repeats a {key} of the training {things}, so they test \
                 nothing; if they are independent draws, give --allow-repeats"
            );
        }
        seen => {
            *test = Arc::new(test.kept(|at| !both.contains(&keys[at]))?);
            warn!(
                warnings,
                Repeats,
                "test {things} that repeat a training {key} ({seen} of {}) are left out; \
                 --allow-repeats scores them",
                keys.len()
            );
        }
    }
    Ok(repeats)
}

impl Repeats {
    /// Marks a random part of the `count` observations in `data`. `wanted` gives its size from the
    /// number of units, which are observations or groups of them.
    pub(crate) fn held_out<T: Observations>(
        self,
        (data, count): (&T, usize),
        wanted: impl FnOnce(usize) -> Option<usize>,
        stream: Stream,
    ) -> Option<Vec<bool>> {
        if self == Self::Independent {
            return Some(held_out(count, wanted(count)?, stream));
        }
        let mut groups = HashMap::new();
        let number = |key| {
            let next = groups.len();
            *groups.entry(key).or_insert(next)
        };
        let numbers: Vec<usize> = data.keys(data).into_iter().map(number).collect();
        let held = held_out(groups.len(), wanted(groups.len())?, stream);
        Some(numbers.into_iter().map(|group| held[group]).collect())
    }
}

/// Marks `wanted` of `count` places, each such set being as likely as any other (Floyd's method).
pub(crate) fn held_out(count: usize, wanted: usize, mut stream: Stream) -> Vec<bool> {
    let mut held = vec![false; count];
    for last in count - wanted..count {
        let drawn = stream.random_range(0..=last);
        let at = if held[drawn] { last } else { drawn };
        held[at] = true;
    }
    held
}
