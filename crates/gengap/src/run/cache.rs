//! Data that is read once and shared by a study's trials.

use gengap_core::model::Backbone;
use std::any::Any;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use gengap_core::memory;
use gengap_data::{Data, DataOptions, Loaded, Sharing, Split};
use indexmap::IndexMap;
use serde_json::{Value, json};
use smart_default::SmartDefault;

use crate::{Error, Observer, Result};

type Slot = Mutex<Option<Arc<dyn Any + Send + Sync>>>;

/// Past its room, the cache forgets what was used longest ago, and makes it again if asked.
#[derive(SmartDefault)]
pub struct Cache {
    /// From the least to the most recently used, with their bytes.
    slots: Mutex<IndexMap<String, (Arc<Slot>, usize)>>,
    #[default((memory::limit() / 8).min(1 << 30))]
    room: usize,
    /// The bytes of what is never forgotten, which take none of the room.
    fixed: AtomicUsize,
}

impl Cache {
    /// One that keeps nothing, so that a single run owns its data and can prepare it in place.
    pub fn off() -> Self {
        Self { room: 0, ..Self::default() }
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
        read: impl FnOnce() -> Result<(usize, T)>,
    ) -> Result<Arc<T>> {
        self.get(key, || {
            let (bytes, read) = read()?;
            self.fixed.fetch_add(bytes, Relaxed);
            Ok((0, read))
        })
    }

    /// What `make` gives, after its size in bytes. Those who ask for one `key` together wait for
    /// one making. Something of no size is never forgotten.
    pub fn get<T: Any + Send + Sync>(
        &self,
        key: &Value,
        make: impl FnOnce() -> Result<(usize, T)>,
    ) -> Result<Arc<T>> {
        if self.room == 0 {
            return Ok(Arc::new(make()?.1));
        }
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
        let (bytes, made) = make()?;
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
        let loaded = self.loaded(options, None, observer)?;
        self.get(&json!([options, loaded.needs_seed(options).then_some(seed)]), || {
            let data = Arc::unwrap_or_clone(loaded).prepare(options, seed)?;
            Ok((data.bytes(), data))
        })
    }

    /// Examples for certifying.
    pub fn split(
        &self,
        options: &DataOptions,
        (sharing, backbone): (Sharing, Option<&Backbone>),
        observer: &dyn Observer,
    ) -> Result<Arc<Split>> {
        let loaded = self.loaded(options, backbone, observer)?;
        self.get(&json!([options, sharing, backbone]), || {
            let split = Split::new(Arc::unwrap_or_clone(loaded), options, sharing)?;
            Ok((split.prior.iter().chain([&split.all]).map(|data| data.bytes()).sum(), split))
        })
    }

    fn loaded(
        &self,
        options: &DataOptions,
        backbone: Option<&Backbone>,
        observer: &dyn Observer,
    ) -> Result<Arc<Loaded>> {
        let DataOptions { data, test, label, ignore, keep, reading, missing, normalize, .. } =
            options;
        let others = json!([options.group, options.text, options.image_size, backbone]);
        self.read(
            &json!([data, test, label, ignore, keep, reading, missing, normalize, others]),
            || {
                Loaded::read_through(options, backbone, observer)
                    .map(|loaded| (loaded.bytes(), loaded))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_is_made_again() {
        let cache = Cache { room: 25, ..Cache::default() };
        let mut made = String::new();
        for key in "zabacabz".chars() {
            let make = || {
                made.push(key);
                Ok((if key == 'z' { 0 } else { 10 }, key))
            };
            assert_eq!(*cache.get(&json!(key), make).unwrap(), key);
        }
        assert_eq!((made.as_str(), cache.bytes()), ("zabcb", 20));
    }
}
