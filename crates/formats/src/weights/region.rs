//! Parts of a file. Its headers are parsed through a memory map, and its tensors are read from the
//! file itself, so that they take no resident memory and a file that changes meanwhile is an error.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use gengap_core::{Error, Result, refuse};
use memmap2::Mmap;
use prost::bytes::Bytes;

use crate::source::read_all;

/// Bytes that know which file they came from. A clone shares them.
#[derive(Clone)]
pub struct Region {
    bytes: Bytes,
    mapped: Option<Arc<Mapped>>,
    file: Arc<Path>,
}

struct Mapped {
    map: Mmap,
    file: Mutex<File>,
    stamp: Stamp,
}

/// A file's length, and when it was last written.
type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &File) -> io::Result<Stamp> {
    file.metadata().map(|about| (about.len(), about.modified().ok()))
}

struct SharedMap(Arc<Mapped>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl Region {
    /// A whole file. One that cannot be mapped, such as a pipe, is read into memory.
    pub fn open(path: &Path) -> Result<Self> {
        let reading = |error| Error::reading(path, error);
        let file = File::open(path).map_err(reading)?;
        let (stamp, empty) = (
            stamp(&file).map_err(reading)?,
            Self { bytes: Bytes::new(), mapped: None, file: path.into() },
        );
        #[allow(unsafe_code)]
        // SAFETY: the map is only read, and any bytes are valid. Another process must not shorten
        // the file in the moment in which its headers are parsed.
        match unsafe { Mmap::map(&file) } {
            Ok(map) if !map.is_empty() => {
                let mapped = Arc::new(Mapped { map, file: Mutex::new(file), stamp });
                let bytes = Bytes::from_owner(SharedMap(mapped.clone()));
                Ok(Self { bytes, mapped: Some(mapped), ..empty })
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
        Self { bytes: bytes.into(), mapped: self.mapped.clone(), file: self.file.clone() }
    }

    /// `length` bytes from `start`, if there are that many.
    pub fn part(&self, start: usize, length: usize) -> Option<Self> {
        let end = start.checked_add(length).filter(|&end| end <= self.len())?;
        Some(self.holding(self.bytes.slice(start..end)))
    }

    /// Hands `take` the `length` bytes from `start`, in whole `unit`s.
    pub fn stream(
        &self,
        [start, length]: [usize; 2],
        unit: usize,
        mut take: impl FnMut(&[u8]),
    ) -> Result<()> {
        let bytes = &self[start..][..length];
        let place = |it: &Mapped| {
            let offset = bytes.as_ptr().addr().checked_sub(it.map.as_ptr().addr());
            offset.filter(|offset| offset + length <= it.map.len())
        };
        let Some((mapped, offset)) = self.mapped.as_ref().and_then(|it| Some((it, place(it)?)))
        else {
            take(bytes);
            return Ok(());
        };
        let step = (1_usize << 18).next_multiple_of(unit);
        let mut buffer = vec![0; step.min(length)];
        for done in (0..length).step_by(step) {
            buffer.truncate(length - done);
            let mut file = mapped.file.lock().unwrap_or_else(PoisonError::into_inner);
            let read = file.seek(SeekFrom::Start((offset + done) as u64));
            let read = read.and_then(|_| file.read_exact(&mut buffer));
            if stamp(&file).ok() != Some(mapped.stamp) {
                refuse!(self.file(), "the file changed while it was being read; measure a copy");
            }
            drop(file);
            read.map_err(|error| Error::reading(self.file(), error))?;
            take(&buffer);
        }
        Ok(())
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_is_rewritten_is_an_error_that_names_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 1 << 20]).unwrap();
        let (region, mut sum) = (super::Region::open(file.path()).unwrap(), 0);
        region
            .stream([5, 300_000], 3, |it| sum += it.iter().map(|&b| usize::from(b)).sum::<usize>())
            .unwrap();
        assert_eq!(sum, 2_100_000);
        std::fs::write(&file, b"short").unwrap();
        let error = region.stream([1 << 19, 100], 1, |_| ()).unwrap_err();
        assert!(error.cause().contains("changed") && error.file() == Some(file.path()));
    }
}
