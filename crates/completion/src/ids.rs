//! Users' and items' ids, which are opaque text.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use gengap_core::{Error, Result};
use hashbrown::{DefaultHashBuilder, HashMap, HashTable};

/// Distinct ids, numbered in the order in which they first appeared.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    spellings: Spellings,
    numbers: HashTable<(Key, u32)>,
    hasher: DefaultHashBuilder,
    /// For [`Self::find_like`], with each id's number under its folded spelling.
    folded: Option<(Fold, OnceLock<HashMap<String, u32>>)>,
}

/// Gives one key for all spellings of an id.
pub type Fold = fn(&str) -> Cow<'_, str>;

/// A short id itself, after padding with a byte that no text has; or a long one's hash, which ends
/// in that byte. Among many ids each look at a spelling misses the cache, and this spares most.
type Key = [u8; 8];

const NOT_TEXT: u8 = 0xff;

/// All ids in one allocation.
#[derive(Clone, Debug, Default)]
struct Spellings {
    text: String,
    ends: Vec<u32>,
}

impl Spellings {
    #[inline]
    fn span(&self, number: u32) -> std::ops::Range<usize> {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        start as usize..self.ends[number as usize] as usize
    }
}

impl Ids {
    /// The ids one after another, and where each ends.
    pub(crate) fn packed(&self) -> (&[u8], &[u32]) {
        (self.spellings.text.as_bytes(), &self.spellings.ends)
    }

    pub fn count(&self) -> usize {
        self.spellings.ends.len()
    }

    pub fn get(&self, number: u32) -> &str {
        &self.spellings.text[self.spellings.span(number)]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.count() as u32).map(|number| self.get(number))
    }

    #[inline]
    fn key(&self, id: &str) -> Key {
        let word = match id.len() <= size_of::<Key>() {
            true => id.bytes().fold(u64::MAX, |word, byte| word << 8 | u64::from(byte)),
            false => self.hasher.hash_one(id) | u64::from(NOT_TEXT),
        };
        word.to_ne_bytes()
    }

    #[inline]
    pub fn find(&self, id: &str) -> Option<u32> {
        let (key, is_short) = (self.key(id), id.len() <= size_of::<Key>());
        let is_it =
            |&(own, number): &(Key, u32)| own == key && (is_short || self.get(number) == id);
        self.numbers
            .find(self.hasher.hash_one(u64::from_ne_bytes(key)), is_it)
            .map(|&(_, number)| number)
    }

    /// Makes [`Self::find_like`] take other spellings, once all ids are there.
    pub fn fold_by(&mut self, fold: Fold) {
        self.folded = Some((fold, OnceLock::new()));
    }

    /// As [`Self::find`], and else by another spelling, unless spelling alone tells some ids apart.
    #[inline]
    pub fn find_like(&self, id: &str) -> Option<u32> {
        self.find(id).or_else(|| {
            let (fold, numbers) = self.folded.as_ref()?;
            let numbers = numbers.get_or_init(|| {
                let all: HashMap<_, _> =
                    self.iter().map(|id| fold(id).into_owned()).zip(0..).collect();
                if all.len() == self.count() { all } else { HashMap::new() }
            });
            numbers.get(&*fold(id)).copied()
        })
    }

    /// The number of `id`, which is given one if it is new.
    #[inline]
    pub fn number(&mut self, id: &str) -> Result<u32> {
        self.find(id).map_or_else(|| self.add(id), Ok)
    }

    fn add(&mut self, id: &str) -> Result<u32> {
        let key = self.key(id);
        let Self { spellings, numbers, hasher, .. } = self;
        let end = u32::try_from(spellings.text.len() + id.len())
            .map_err(|_| Error::input("the distinct ids together pass the limit of 4 GiB"))?;
        let number = spellings.ends.len() as u32;
        spellings.text.push_str(id);
        spellings.ends.push(end);
        let hash = |&(key, _): &(Key, u32)| hasher.hash_one(u64::from_ne_bytes(key));
        numbers.insert_unique(hash(&(key, number)), (key, number), hash);
        Ok(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_text() {
        let mut ids = Ids::default();
        let numbers = ["7", "007", "7.0", "Zoë", "007"].map(|id| ids.number(id).unwrap());
        assert_eq!(numbers, [0, 1, 2, 3, 1]);
        assert_eq!(ids.iter().collect::<Vec<_>>(), ["7", "007", "7.0", "Zoë"]);
        assert_eq!((ids.find("Zoë"), ids.find("07")), (Some(3), None));
    }

    #[test]
    fn ids_of_every_length_stay_apart() {
        let runs = (0..12).flat_map(|length| ["\0", "7", "é"].map(|text| text.repeat(length)));
        let all: Vec<String> =
            runs.skip(2).chain(["87777777".into(), "877777777".into()]).collect();
        let mut ids = Ids::default();
        all.iter().for_each(|id| drop(ids.number(id)));
        assert_eq!(ids.iter().collect::<Vec<_>>(), all);
        assert!(all.iter().zip(0..).all(|(id, number)| ids.find(id) == Some(number)));
    }
}
