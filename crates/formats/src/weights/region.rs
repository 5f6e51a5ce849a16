//! Parts of a memory-mapped file, whose pages are given back once they have been read.

use std::fs::File;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use gengap_core::{Error, Result};
use memmap2::Mmap;
use prost::bytes::Bytes;

use crate::source::read_all;

/// Bytes that know which file they came from. A clone shares them.
#[derive(Clone)]
pub struct Region {
    bytes: Bytes,
    map: Option<Arc<Mmap>>,
    file: Arc<Path>,
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Region {
    /// A whole file. One that cannot be mapped, such as a pipe, is read into memory.
    pub fn open(path: &Path) -> Result<Self> {
        let reading = |error| Error::reading(path, error);
        let file = File::open(path).map_err(reading)?;
        let empty = Self { bytes: Bytes::new(), map: None, file: path.into() };
        #[allow(unsafe_code)]
        // SAFETY: the map is only read, and any bytes are valid. As with every reader that maps
        // its input, another process must not shorten or rewrite the file meanwhile.
        match unsafe { Mmap::map(&file) } {
            Ok(map) if !map.is_empty() => {
                let map = Arc::new(map);
                Ok(Self {
                    bytes: Bytes::from_owner(SharedMap(map.clone())),
                    map: Some(map),
                    ..empty
                })
            }
            _ => Ok(empty.holding(read_all(path, file)?)),
        }
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    /// Other bytes from the same file: a part of these, or something decoded from them.
    pub fn holding(&self, bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), map: self.map.clone(), file: self.file.clone() }
    }

    /// `length` bytes from `start`, if there are that many.
    pub fn part(&self, start: usize, length: usize) -> Option<Self> {
        let end = start.checked_add(length).filter(|&end| end <= self.len())?;
        Some(self.holding(self.bytes.slice(start..end)))
    }

    /// Takes the pages under `bytes` out of this process's resident memory, if they are mapped.
    #[cfg(unix)]
    pub fn release(&self, bytes: &[u8]) {
        let Some(map) = &self.map else { return };
        let Some(start) = bytes.as_ptr().addr().checked_sub(map.as_ptr().addr()) else { return };
        if start + bytes.len() <= map.len() {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            #[allow(unsafe_code)]
            // SAFETY: the map is shared and read-only, so a dropped page comes back from the file
            // with the same bytes. The range lies inside the map.
            let _ = unsafe { map.unchecked_advise_range(advice, start, bytes.len()) };
        }
    }

    #[cfg(not(unix))]
    pub fn release(&self, _bytes: &[u8]) {}
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
