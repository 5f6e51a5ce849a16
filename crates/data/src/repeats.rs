//! Whether held-out examples repeat training examples more often than chance would have them.

use std::collections::HashMap;
use std::hash::Hash;

use gengap_core::random::{Rng, stream};
use rayon::prelude::*;

/// Repeats are too many if none of this many random splits has as many.
const SPLITS: usize = 999;

/// How held-out examples overlap with the training examples.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repeats {
    /// The held-out examples that are also training examples.
    pub count: usize,
    /// Whether two samples of one distribution would have so many with a chance below 1 in 1000.
    pub beyond_chance: bool,
}

impl Repeats {
    /// A permutation test. If both sets come from one distribution, every split of their union
    /// into sets of these sizes is as likely as the one at hand.
    pub fn among<K: Hash + Eq>(train: &[K], held_out: &[K]) -> Self {
        let mut groups: HashMap<&K, [usize; 2]> = HashMap::new();
        for (side, keys) in [train, held_out].into_iter().enumerate() {
            keys.iter().for_each(|key| groups.entry(key).or_default()[side] += 1);
        }
        let count = groups.values().filter(|[train, _]| *train > 0).map(|[_, held]| held).sum();
        let mut sizes: Vec<usize> = groups.values().map(|[train, held]| train + held).collect();
        sizes.retain(|&size| size > 1);
        sizes.sort_unstable();
        let (total, held) = (train.len() + held_out.len(), held_out.len());
        let by_chance = |split: usize| {
            let stream = &mut stream(0, "repeats", split as u64);
            let (mut left, mut to_hold, mut repeats) = (total, held, 0);
            for &size in &sizes {
                let before = to_hold;
                for _ in 0..size {
                    to_hold -= usize::from(stream.random_range(0..left) < to_hold);
                    left -= 1;
                }
                repeats += if before - to_hold < size { before - to_hold } else { 0 };
            }
            repeats
        };
        let beyond_chance =
            count > 0 && (0..SPLITS).into_par_iter().all(|split| by_chance(split) < count);
        Self { count, beyond_chance }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_are_told_from_chance_repeats() {
        let stream = &mut stream(0, "test", 0);
        let mut sample = |count: usize, values: u32| -> Vec<u32> {
            (0..count).map(|_| stream.random_range(0..values)).collect()
        };
        for values in [3, 300, 3000, 100_000] {
            let found = Repeats::among(&sample(1000, values), &sample(500, values));
            assert!(found.count > 0 && !found.beyond_chance, "{values}: {found:?}");
        }
        let (train, mut held_out) = (sample(1000, u32::MAX), sample(500, u32::MAX));
        assert_eq!(Repeats::among(&train, &held_out), Repeats { count: 0, beyond_chance: false });
        held_out[..15].copy_from_slice(&train[..15]);
        assert_eq!(Repeats::among(&train, &held_out), Repeats { count: 15, beyond_chance: true });
        let crowded = sample(1000, 1000);
        assert!(Repeats::among(&crowded, &crowded[..500]).beyond_chance);
    }
}
