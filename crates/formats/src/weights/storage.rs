//! Where a tensor's numbers lie, and how they become `f32`.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gengap_core::{Result, bail};
use half::{bf16, f16};

use super::Region;
use crate::source::{MAX_DEFLATE_RATIO, room_for};

/// A type of number in which weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F16,
    Bf16,
    F32,
    F64,
    /// A sign, this many bits of mantissa, and an exponent. The variety with an unsigned zero has
    /// a bias that is larger by one.
    Float8 {
        mantissa: u8,
        has_unsigned_zero: bool,
    },
    /// An exponent alone, as scales have.
    E8M0,
    /// A weight only together with its scale.
    I8,
}

impl Float {
    pub fn bytes(self) -> usize {
        match self {
            Self::Float8 { .. } | Self::E8M0 | Self::I8 => 1,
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
            _ => {
                let table: [f32; 256] = std::array::from_fn(|byte| self.of_byte(byte as u8));
                values.extend(bytes.iter().map(|&byte| table[usize::from(byte)]));
            }
        }
    }

    fn of_byte(self, byte: u8) -> f32 {
        match self {
            Self::Float8 { has_unsigned_zero: true, .. } if byte == 0x80 => f32::NAN,
            Self::Float8 { mantissa: 3, has_unsigned_zero: false } if byte & 0x7f == 0x7f => {
                f32::NAN
            }
            Self::Float8 { mantissa: 2, has_unsigned_zero: false } => {
                f16::from_le_bytes([0, byte]).to_f32()
            }
            Self::Float8 { mantissa, has_unsigned_zero } => {
                let (exponent, steps) = ((byte & 0x7f) >> mantissa, 1 << mantissa);
                let bias = (1 << (6 - mantissa)) - 1 + i32::from(has_unsigned_zero);
                let digits = byte % steps + if exponent > 0 { steps } else { 0 };
                let size = libm::scalbnf(
                    digits.into(),
                    i32::from(exponent.max(1)) - bias - i32::from(mantissa),
                );
                if byte < 0x80 { size } else { -size }
            }
            Self::E8M0 => libm::scalbnf(1.0, i32::from(byte) - 127),
            _ => f32::from(byte as i8),
        }
    }
}

/// Bytes of a file, which may be a member of an archive.
#[derive(Clone)]
pub struct Blob {
    region: Region,
    /// The true length of compressed bytes.
    inflated: Option<usize>,
    /// The CRC-32 of the true bytes, and whether they were found to have it.
    checksum: Option<(u32, Arc<OnceLock<()>>)>,
}

impl Blob {
    pub fn plain(region: Region) -> Self {
        Self { region, inflated: None, checksum: None }
    }

    /// PyTorch writes 0 where it was told to take no checksums.
    pub fn member(region: Region, inflated: Option<u64>, checksum: u32) -> Result<Self> {
        if let Some(length) = inflated.filter(|it| it / MAX_DEFLATE_RATIO > region.len() as u64) {
            bail!("the archive is damaged: {} compressed bytes cannot hold {length}", region.len());
        }
        let checksum = (checksum != 0).then(|| (checksum, Arc::default()));
        Ok(Self { region, inflated: inflated.map(|it| it as usize), checksum })
    }

    pub fn length(&self) -> usize {
        self.inflated.unwrap_or(self.region.len())
    }

    /// The bytes, inflated and checked.
    pub fn open(&self) -> Result<Region> {
        let mut region = self.region.clone();
        if let Some(length) = self.inflated {
            let (mut packed, mut bytes) = (room_for(region.len())?, room_for(length)?);
            region.stream([0, region.len()], 1, |part| packed.extend_from_slice(part))?;
            let mut inflater = flate2::bufread::DeflateDecoder::new(&*packed).take(length as u64);
            if inflater.read_to_end(&mut bytes).ok() != Some(length) {
                bail!("the archive is damaged: a member cannot be unpacked");
            }
            region = region.holding(bytes);
        }
        if let Some((expected, passed)) = self.checksum.as_ref().filter(|it| it.1.get().is_none()) {
            let mut sum = flate2::Crc::new();
            region.stream([0, region.len()], 1, |part| sum.update(part))?;
            if sum.sum() != *expected {
                bail!("the archive is damaged: a member fails its checksum");
            }
            passed.get_or_init(|| ());
        }
        Ok(region)
    }
}

type Reader = dyn Fn(usize, usize) -> Result<Vec<f32>> + Send + Sync;

/// A run of numbers that one or more tensors look into.
#[derive(Clone)]
pub enum Storage {
    Raw {
        blob: Blob,
        float: Float,
        big_endian: bool,
    },
    /// Numbers that are worked out when they are read, such as quantized ones times their scales.
    Derived {
        file: Arc<Path>,
        count: usize,
        read: Arc<Reader>,
    },
}

impl Storage {
    pub fn little_endian(region: Region, float: Float) -> Self {
        Self::Raw { blob: Blob::plain(region), float, big_endian: false }
    }

    /// `read` is as [`Self::read`].
    pub fn derived(
        file: &Path,
        count: usize,
        read: impl Fn(usize, usize) -> Result<Vec<f32>> + Send + Sync + 'static,
    ) -> Self {
        Self::Derived { file: file.into(), count, read: Arc::new(read) }
    }

    /// Numbers that can only be had all at once.
    pub fn whole(
        file: &Path,
        count: usize,
        read: impl Fn() -> Result<Vec<f32>> + Send + Sync + 'static,
    ) -> Self {
        Self::derived(file, count, move |first, count| {
            read().map(|all| if count == all.len() { all } else { all[first..][..count].to_vec() })
        })
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Raw { blob, float, .. } => blob.length() / float.bytes(),
            Self::Derived { count, .. } => *count,
        }
    }

    pub fn file(&self) -> &Path {
        match self {
            Self::Raw { blob, .. } => blob.region.file(),
            Self::Derived { file, .. } => file,
        }
    }

    /// The same for two storages just when they are one.
    pub fn address(&self) -> usize {
        match self {
            Self::Raw { blob, .. } => blob.region.as_ptr().addr(),
            Self::Derived { read, .. } => Arc::as_ptr(read).addr(),
        }
    }

    /// `count` values from `first` on, all of which must exist.
    pub fn read(&self, first: usize, count: usize) -> Result<Vec<f32>> {
        let (region, float, big_endian) = match self {
            Self::Raw { blob, float, big_endian } => (blob.open()?, *float, *big_endian),
            Self::Derived { read, .. } => return read(first, count),
        };
        let (mut values, width) = (room_for(count)?, float.bytes());
        region.stream([first * width, count * width], width, |chunk| {
            if big_endian {
                let mut swapped = chunk.to_vec();
                swapped.chunks_exact_mut(width).for_each(<[u8]>::reverse);
                float.decode(&swapped, &mut values);
            } else {
                float.decode(chunk, &mut values);
            }
        })?;
        Ok(values)
    }
}
