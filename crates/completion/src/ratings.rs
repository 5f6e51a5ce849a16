//! Ratings in memory, in the order in which they were given.

use gengap_core::random::stream;
use gengap_core::{Error, Result, bail};
use sha2::{Digest, Sha256};

use crate::ids::Ids;
use crate::repeats::{Observations, Repeats};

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
            bail!("a rating must be a number within ±{MAX_RATING:e}, not {rating:e}");
        }
        if self.cells.len() == MAX_RATINGS {
            bail!("there may be at most {MAX_RATINGS} ratings");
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

    /// The ratings alone.
    #[doc(hidden)]
    pub fn values(&self) -> impl Iterator<Item = f64> + Clone {
        self.cells.iter().map(|cell| cell.value)
    }

    /// How many distinct users and items there are.
    pub fn shape(&self) -> [usize; 2] {
        [self.users.count(), self.items.count()]
    }

    /// The ratings less a random `share` of them, and that share.
    #[doc(hidden)]
    pub fn split(&self, share: f64, seed: u64, repeats: Repeats) -> Result<[Self; 2]> {
        let wanted = |count: usize| {
            Some((share * count as f64).round() as usize).filter(|it| (1..count).contains(it))
        };
        let held = repeats.held_out((self, self.len()), wanted, stream(seed, "split", 0));
        let held = held.ok_or_else(|| {
            let count = self.len();
            Error::input(format!(
                "--test-fraction {share} would hold out none or all of {count} ratings"
            ))
        })?;
        Ok([self.kept(|at| !held[at])?, self.kept(|at| held[at])?])
    }

    /// The users, and the items.
    #[doc(hidden)]
    pub fn ids(&self) -> [&Ids; 2] {
        [&self.users, &self.items]
    }

    /// These ratings with each of one side's ids replaced by its entry in `names`.
    #[doc(hidden)]
    pub fn renamed(&self, side: usize, names: &[&str]) -> Result<Self> {
        let mut renamed = Self::new();
        for cell in &self.cells {
            let mut pair = [self.users.get(cell.user), self.items.get(cell.item)];
            pair[side] = names[[cell.user, cell.item][side] as usize];
            renamed.push(pair[0], pair[1], cell.value)?;
        }
        Ok(renamed)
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
    #[doc(hidden)]
    pub fn ends(&self) -> [f64; 2] {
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

impl Observations for Ratings {
    const WORDS: [&str; 2] = ["ratings", "pair"];

    fn keys(&self, like: &Self) -> Vec<u64> {
        let key = |cell: &Cell| u64::from(cell.user) << 32 | u64::from(cell.item);
        match std::ptr::eq(self, like) {
            true => self.cells.iter().map(key).collect(),
            false => self.renumbered(like).cells.iter().map(key).collect(),
        }
    }

    fn value(&self, at: usize) -> f64 {
        self.cells[at].value
    }

    fn kept(&self, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let mut kept = Self::new();
        for (_, (user, item, rating)) in self.iter().enumerate().filter(|&(at, _)| keep(at)) {
            kept.push(user, item, rating)?;
        }
        Ok(kept)
    }
}

/// Test ratings as the solvers take them.
#[derive(Debug, Default)]
pub(crate) struct Renumbered {
    pub cells: Vec<Cell>,
    /// How many distinct users and items the training ratings lack.
    pub new_ids: [usize; 2],
}
