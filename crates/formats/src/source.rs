//! A file's bytes as one stream, unpacked on the way if they are gzipped.

use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use gengap_core::memory::{self, Gauge};
use gengap_core::{Error, Result};

use crate::diagnosis;

/// Deflate cannot pack more than this many bytes into one.
pub(crate) const MAX_DEFLATE_RATIO: u64 = 1032;

pub(crate) struct Source {
    /// Starts at the first byte. It never seeks, so a pipe will do.
    pub reader: Box<dyn Read + Send>,
    /// A copy of the first bytes.
    pub head: Vec<u8>,
    /// The most bytes that the stream can hold: its exact length, for a plain file.
    pub most: u64,
    pub is_gzipped: bool,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let file = diagnosis::open_unchecked(path)?;
        let length = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        let plain = Self::new(path, file, length.unwrap_or(u64::MAX))?;
        if !plain.head.starts_with(&[0x1f, 0x8b]) {
            return Ok(plain);
        }
        let unpacked = MultiGzDecoder::new(BufReader::with_capacity(1 << 16, plain.reader));
        let most = plain.most.saturating_mul(MAX_DEFLATE_RATIO);
        Ok(Self { is_gzipped: true, ..Self::new(path, unpacked, most)? })
    }

    pub fn new(path: &Path, mut reader: impl Read + Send + 'static, most: u64) -> Result<Self> {
        let head = diagnosis::head(path, &mut reader)?;
        diagnosis::refuse_placeholder(path, &head)?;
        let reader = Box::new(Cursor::new(head.clone()).chain(reader));
        Ok(Self { reader, head, most, is_gzipped: false })
    }
}

/// An empty vector with room for `count` values, or an error in place of an abort.
pub(crate) fn room_for<T>(count: usize) -> Result<Vec<T>> {
    memory::check_more(count.saturating_mul(size_of::<T>()), "the array is too large")?;
    let mut values = Vec::new();
    values
        .try_reserve_exact(count)
        .map_err(|_| Error::input(format!("there is not enough memory for its {count} values")))?;
    Ok(values)
}

/// All that is left in `reader`, which has no length to check in advance.
pub(crate) fn read_all(path: &Path, mut reader: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, mut gauge) = (Vec::new(), Gauge::default());
    loop {
        let read = reader.by_ref().take(1 << 22).read_to_end(&mut bytes);
        if read.map_err(|error| diagnosis::unreadable(path, error))? < 1 << 22 {
            return Ok(bytes);
        }
        gauge.check("save it as a plain file").map_err(|error| error.in_file(path))?;
    }
}
