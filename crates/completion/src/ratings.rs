//! Ratings in memory, in the order in which they were given.

use gengap_core::random::stream;
use gengap_core::{Error, Result};
use sha2::{Digest, Sha256};

use crate::ids::Ids;
use crate::search::held_out;

/// Biases are stored as `f32` in the ratings' own units, and must stay finite there.
const MAX_RATING: f64 = 1e30;
/// Cells are counted in 32 bits.
const MAX_RATINGS: usize = u32::MAX as usize;

/// What users said of items. Ids are opaque text, so `007` is not `7`.
#[derive(Clone, Debug, Default)]
pub struct Ratings {
    pub(crate) users: Ids,
    pub(crate) items: Ids,
    pub(crate) cells: Vec<Cell>,
}

/// One rating, with its user and item as numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub user: u32,
    pub item: u32,
    pub value: f64,
}

impl Ratings {
    /// No ratings yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one rating. A second rating of the same item by the same user is kept too.
    #[inline]
    pub fn push(&mut self, user: &str, item: &str, rating: f64) -> Result<()> {
        if rating.is_nan() || rating.abs() > MAX_RATING {
            let cause = format!("a rating must be a number within ±{MAX_RATING:e}, not {rating:e}");
            return Err(Error::input(cause));
        }
        if self.cells.len() == MAX_RATINGS {
            return Err(Error::input(format!("there may be at most {MAX_RATINGS} ratings")));
        }
        let user = self.users.number(user)?;
        // Adding zero turns −0 into 0, so that equal ratings have one fingerprint.
        self.cells.push(Cell { user, item: self.items.number(item)?, value: rating + 0.0 });
        Ok(())
    }

    /// How many ratings there are.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// Each user, item and rating, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str, f64)> {
        self.cells.iter().map(|c| (self.users.get(c.user), self.items.get(c.item), c.value))
    }

    /// How many distinct users and items there are.
    pub fn shape(&self) -> [usize; 2] {
        [self.users.count(), self.items.count()]
    }

    /// The ratings less a random `share` of them, and that share.
    #[doc(hidden)]
    pub fn split(&self, share: f64, seed: u64) -> Result<[Self; 2]> {
        let (count, mut parts) = (self.len(), [Self::new(), Self::new()]);
        let wanted = (share * count as f64).round() as usize;
        if !(1..count).contains(&wanted) {
            let cause =
                format!("--test-fraction {share} would hold out {wanted} of {count} ratings");
            return Err(Error::input(cause));
        }
        let held = held_out(count, wanted, stream(seed, "split", 0));
        for ((user, item, rating), held) in self.iter().zip(held) {
            parts[usize::from(held)].push(user, item, rating)?;
        }
        Ok(parts)
    }

    /// A hash of the content, in hexadecimal.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        for (text, ends) in [self.users.packed(), self.items.packed()] {
            hash.update((ends.len() as u64).to_le_bytes());
            hash.update(ends.iter().flat_map(|end| end.to_le_bytes()).collect::<Vec<_>>());
            hash.update(text);
        }
        let mut words = Vec::new();
        for cells in self.cells.chunks(1024) {
            words.clear();
            words.extend(cells.iter().map(|&Cell { user, item, value }| {
                let pair = u64::from(user) << 32 | u64::from(item);
                (u128::from(pair) << 64 | u128::from(value.to_bits())).to_le_bytes()
            }));
            hash.update(words.as_flattened());
        }
        format!("{:x}", hash.finalize())
    }

    /// The lowest and the highest rating.
    pub(crate) fn ends(&self) -> [f64; 2] {
        let start = [f64::INFINITY, f64::NEG_INFINITY];
        self.cells.iter().fold(start, |[low, high], c| [low.min(c.value), high.max(c.value)])
    }

    /// These ratings under the numbers that `train` gives its ids. Every id that it lacks gets the
    /// first number that it has not used.
    pub(crate) fn renumbered(&self, train: &Self) -> Renumbered {
        let numbers = |own: &Ids, known: &Ids| -> Vec<u32> {
            own.iter().map(|id| known.find(id).unwrap_or(known.count() as u32)).collect()
        };
        let users = numbers(&self.users, &train.users);
        let items = numbers(&self.items, &train.items);
        let new = |numbers: &[u32], known: &Ids| {
            numbers.iter().filter(|&&number| number as usize == known.count()).count()
        };
        let renumber = |cell: &Cell| Cell {
            user: users[cell.user as usize],
            item: items[cell.item as usize],
            value: cell.value,
        };
        Renumbered {
            cells: self.cells.iter().map(renumber).collect(),
            new_ids: [new(&users, &train.users), new(&items, &train.items)],
        }
    }
}

/// Test ratings as the solvers take them.
#[derive(Debug, Default)]
pub(crate) struct Renumbered {
    pub cells: Vec<Cell>,
    /// How many distinct users and items the training ratings lack.
    pub new_ids: [usize; 2],
}
