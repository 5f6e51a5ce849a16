//! Where a tensor's floats lie, and how they become `f32`.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use gengap_core::{Result, bail};
use half::{bf16, f16};

use super::Region;
use crate::npy::Arrays;
use crate::source::{MAX_DEFLATE_RATIO, room_for};

/// Mapped pages are released each time this many bytes have been converted.
const CHUNK_BYTES: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F16,
    Bf16,
    F32,
    F64,
}

impl Float {
    pub fn bytes(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// Appends the little-endian numbers in `bytes`.
    fn decode(self, bytes: &[u8], values: &mut Vec<f32>) {
        let halves = bytes.as_chunks().0.iter();
        match self {
            Self::F16 => values.extend(halves.map(|&b| f16::from_le_bytes(b).to_f32())),
            Self::Bf16 => values.extend(halves.map(|&b| bf16::from_le_bytes(b).to_f32())),
            Self::F32 => values.extend(bytes.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b))),
            Self::F64 => {
                values.extend(bytes.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b) as f32));
            }
        }
    }
}

/// Bytes of a file, which may be a compressed member of an archive.
#[derive(Clone)]
pub struct Blob {
    region: Region,
    /// The true length and the CRC-32 of compressed bytes.
    deflated: Option<(usize, u32)>,
}

impl Blob {
    pub fn plain(region: Region) -> Self {
        Self { region, deflated: None }
    }

    pub fn deflated(region: Region, length: u64, checksum: u32) -> Result<Self> {
        if length / MAX_DEFLATE_RATIO > region.len() as u64 {
            let cause = format!("{} compressed bytes cannot hold {length}", region.len());
            bail!("the archive is damaged: {cause}");
        }
        Ok(Self { region, deflated: Some((length as usize, checksum)) })
    }

    pub fn length(&self) -> usize {
        self.deflated.map_or(self.region.len(), |(length, _)| length)
    }

    /// The bytes, inflated if need be.
    pub fn open(&self) -> Result<Region> {
        let Some((length, checksum)) = self.deflated else { return Ok(self.region.clone()) };
        let mut bytes = room_for(length)?;
        let inflater = flate2::bufread::DeflateDecoder::new(&*self.region);
        let mut reader = flate2::CrcReader::new(inflater.take(length as u64));
        let read = reader.read_to_end(&mut bytes);
        self.region.release(&self.region);
        if read.ok() != Some(length) || reader.crc().sum() != checksum {
            bail!("the archive is damaged: a member fails its checksum");
        }
        Ok(self.region.holding(bytes))
    }
}

/// A run of floats that one or more tensors look into.
#[derive(Clone)]
pub enum Storage {
    Raw {
        blob: Blob,
        float: Float,
        big_endian: bool,
    },
    /// An array of an npz file, by its place among the entries.
    Array(Arc<Arrays>, usize),
}

impl Storage {
    pub fn little_endian(region: Region, float: Float) -> Self {
        Self::Raw { blob: Blob::plain(region), float, big_endian: false }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Raw { blob, float, .. } => blob.length() / float.bytes(),
            Self::Array(arrays, index) => arrays.entries()[*index].count(),
        }
    }

    pub fn file(&self) -> &Path {
        match self {
            Self::Raw { blob, .. } => blob.region.file(),
            Self::Array(arrays, _) => arrays.path(),
        }
    }

    /// The same for two storages just when they are one.
    pub fn address(&self) -> usize {
        match self {
            Self::Raw { blob, .. } => blob.region.as_ptr().addr(),
            Self::Array(arrays, index) => arrays.entries()[*index..].as_ptr().addr(),
        }
    }

    /// `count` values from `first` on, all of which must exist.
    pub fn read(&self, first: usize, count: usize) -> Result<Vec<f32>> {
        let (region, float, big_endian) = match self {
            Self::Raw { blob, float, big_endian } => (blob.open()?, *float, *big_endian),
            // An array is only ever viewed whole.
            Self::Array(arrays, index) => return arrays.floats(&arrays.entries()[*index]),
        };
        let mut values = room_for(count)?;
        let width = float.bytes();
        for chunk in region[first * width..][..count * width].chunks(CHUNK_BYTES) {
            if big_endian {
                let mut swapped = chunk.to_vec();
                swapped.chunks_exact_mut(width).for_each(<[u8]>::reverse);
                float.decode(&swapped, &mut values);
            } else {
                float.decode(chunk, &mut values);
            }
            region.release(chunk);
        }
        Ok(values)
    }
}
