//! Data that is read once and shared by a study's trials.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use gengap_core::Inputs;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::certify::Terms;
use crate::data::{Data, DataOptions, Loaded, Split};
use crate::{Error, Observer, Result, memory};

type Slot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

/// Past its room, the shelf forgets what was used longest ago, and makes it again if asked.
pub struct Shelf {
    /// From the least to the most recently used, with their bytes.
    slots: Mutex<IndexMap<String, (Arc<Slot>, usize)>>,
    room: usize,
    /// The bytes of what is never forgotten, which take none of the room.
    fixed: AtomicUsize,
}

impl Shelf {
    pub fn new() -> Self {
        Self {
            slots: Mutex::default(),
            room: (memory::limit() / 8).min(1 << 30),
            fixed: AtomicUsize::new(0),
        }
    }

    /// The bytes that are kept.
    pub fn bytes(&self) -> usize {
        let slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        self.fixed.load(Relaxed) + slots.values().map(|(_, bytes)| bytes).sum::<usize>()
    }

    /// As [`Self::get`], for what is read from files, and so is never forgotten.
    pub fn read<T: Any + Send + Sync>(
        &self,
        key: &Value,
        read: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        self.get(key, || {
            let (read, bytes) = read()?;
            self.fixed.fetch_add(bytes, Relaxed);
            Ok((read, 0))
        })
    }

    /// What `make` gives, with its size in bytes. Those who ask for one `key` together wait for
    /// one making. Something of no size is never forgotten.
    pub fn get<T: Any + Send + Sync>(
        &self,
        key: &Value,
        make: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let key = format!("{} {key}", std::any::type_name::<T>());
        let slots = || self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = {
            let mut slots = slots();
            let entry = slots.shift_remove(&key).unwrap_or_default();
            Arc::clone(&slots.entry(key.clone()).or_insert(entry).0)
        };
        let mut held = slot.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = held.clone() {
            return held.downcast().map_err(|_| Error::failed("two kinds of data share a key"));
        }
        let (made, bytes) = make()?;
        let made = Arc::new(made);
        *held = Some(made.clone());

        let mut slots = slots();
        slots.shift_remove(&key);
        let mut total = bytes + slots.values().map(|(_, bytes)| bytes).sum::<usize>();
        slots.retain(|_, &mut (_, bytes)| {
            let stays = total <= self.room || bytes == 0;
            total -= if stays { 0 } else { bytes };
            stays
        });
        slots.insert(key, (Arc::clone(&slot), bytes));
        Ok(made)
    }

    /// Examples for training. Their files are read once, whatever the trials then do to them.
    pub fn examples(
        &self,
        options: &DataOptions,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Arc<Data>> {
        let loaded = self.loaded(options, observer)?;
        self.get(&json!([options, loaded.needs_seed(options).then_some(seed)]), || {
            let data = Loaded::clone(&loaded).prepare(options, None, seed)?;
            let bytes =
                data.test.iter().chain([&data.train]).map(|part| bytes_of(part.inputs())).sum();
            Ok((data, bytes))
        })
    }

    /// Examples for certifying.
    pub fn split(
        &self,
        options: &DataOptions,
        terms: &Terms,
        observer: &dyn Observer,
    ) -> Result<Arc<Split>> {
        let loaded = self.loaded(options, observer)?;
        self.get(&json!([options, terms.prior_fraction, terms.features, terms.seed]), || {
            let split = Split::new(Loaded::clone(&loaded), options, terms)?;
            let prior = split.prior.iter().map(|prior| &prior.train);
            let bytes = split
                .all
                .test
                .iter()
                .chain([&split.all.train])
                .chain(prior)
                .map(|part| bytes_of(part.inputs()))
                .sum();
            Ok((split, bytes))
        })
    }

    fn loaded(&self, options: &DataOptions, observer: &dyn Observer) -> Result<Arc<Loaded>> {
        let DataOptions { data, test, label, ignore, missing, .. } = options;
        self.read(
            &json!([
                data,
                test,
                label,
                ignore,
                missing,
                options.keep,
                options.reading,
                options.normalize
            ]),
            || {
                let loaded = Loaded::read(options, None, observer)?;
                let bytes = loaded.inputs().map(bytes_of).sum();
                Ok((loaded, bytes))
            },
        )
    }
}

fn bytes_of(inputs: &Inputs) -> usize {
    match inputs {
        Inputs::Bytes { values, .. } => values.len(),
        Inputs::Floats(values) => size_of_val(&values[..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_is_made_again() {
        let shelf = Shelf { room: 25, ..Shelf::new() };
        let mut made = String::new();
        for key in "zabacabz".chars() {
            let make = || {
                made.push(key);
                Ok((key, if key == 'z' { 0 } else { 10 }))
            };
            assert_eq!(*shelf.get(&json!(key), make).unwrap(), key);
        }
        assert_eq!((made.as_str(), shelf.bytes()), ("zabcb", 20));
    }
}
