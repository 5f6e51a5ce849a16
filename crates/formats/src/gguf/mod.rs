//! GGUF, llama.cpp's format: a header with settings and a list of tensors, then their bytes.

mod blocks;

use blocks::Kind;
use gengap_core::{Error, Result, bail};

use crate::diagnosis::truncated;
use crate::source::room_for;
use crate::weights::tensor::count;
use crate::weights::{Contents, Float, Region, Storage, Tensor};

const MAX_AXES: u32 = 4;
/// How deeply a setting's arrays may nest.
const MAX_DEPTH: usize = 8;

struct Header<'a> {
    whole: &'a Region,
    at: usize,
}

impl<'a> Header<'a> {
    fn bytes(&mut self, count: u64) -> Result<&'a [u8]> {
        let bytes =
            usize::try_from(count).ok().and_then(|count| self.whole[self.at..].get(..count));
        let bytes = bytes.ok_or_else(|| truncated(self.whole.file(), "it ends in its header"))?;
        self.at += bytes.len();
        Ok(bytes)
    }

    fn integer(&mut self, width: u64) -> Result<u64> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    fn text(&mut self) -> Result<&'a [u8]> {
        self.integer(8).and_then(|length| self.bytes(length))
    }

    /// Passes a value of the type `kind`, and gives it if it is a whole number.
    fn value(&mut self, kind: u64, depth: usize) -> Result<u64> {
        match kind {
            0 | 1 | 7 => self.integer(1),
            2 | 3 => self.integer(2),
            4..=6 => self.integer(4),
            10..=12 => self.integer(8),
            8 => self.text().map(|_| 0),
            9 if depth < MAX_DEPTH => {
                let (kind, count) = (self.integer(4)?, self.integer(8)?);
                (0..count).try_fold(0, |_, _| self.value(kind, depth + 1))
            }
            _ => bail!("its header is damaged: a setting has the type {kind}"),
        }
    }
}

pub(crate) fn read(whole: &Region) -> Result<Contents> {
    let mut header = Header { whole, at: 4 };
    match header.integer(4)? {
        2 | 3 => {}
        version => {
            bail!("gengap reads little-endian GGUF of versions 2 and 3, and this says {version}")
        }
    }
    let (tensors, settings, mut alignment) = (header.integer(8)?, header.integer(8)?, 32);
    for _ in 0..settings {
        let (key, kind) = (header.text()?, header.integer(4)?);
        match (key, header.value(kind, 0)?) {
            (b"general.alignment", value @ 1..=0xffff_ffff) => alignment = value as usize,
            (b"split.count", parts @ 2..) => {
                bail!("this is one of {parts} parts; join them with llama-gguf-split --merge")
            }
            _ => {}
        }
    }
    let mut entries = Vec::new();
    for _ in 0..tensors {
        let (name, axes) =
            (String::from_utf8_lossy(header.text()?).into_owned(), header.integer(4)?);
        if axes > MAX_AXES.into() {
            bail!("its header is damaged: tensor {name:?} has {axes} axes");
        }
        let mut shape =
            (0..axes).map(|_| Ok(header.integer(8)? as usize)).collect::<Result<Vec<_>>>()?;
        shape.reverse();
        entries.push((name, shape, header.integer(4)?, header.integer(8)? as usize));
    }
    let start = header.at.next_multiple_of(alignment);
    // Tensors that share bytes could make a small file stand for any number of weights.
    let mut used = 0_usize;
    let tensor = |(name, shape, kind, offset): (String, Vec<usize>, u64, usize)| {
        let place = format!("tensor {name:?}");
        let values =
            count(&shape).ok_or_else(|| Error::input("its shape is impossible").at(&place))?;
        let mut part = |length: usize| {
            used = used.saturating_add(length);
            let part =
                whole.part(start.saturating_add(offset), length).filter(|_| used <= whole.len());
            part.ok_or_else(|| truncated(whole.file(), "it ends among its tensors").at(&place))
        };
        let float = [(0, Float::F32), (1, Float::F16), (28, Float::F64), (30, Float::Bf16)]
            .into_iter()
            .find(|it| it.0 == kind);
        let storage = match (float, Kind::of(kind)) {
            (Some((_, float)), _) => {
                Storage::little_endian(part(values.saturating_mul(float.bytes()))?, float)
            }
            (_, Some(kind)) if values.is_multiple_of(kind.values) => {
                in_blocks(part((values / kind.values).saturating_mul(kind.bytes))?, kind)
            }
            (_, Some(_)) => {
                return Err(Error::input("its shape does not fit its blocks").at(&place));
            }
            _ if (24..=27).contains(&kind) => {
                return Ok(Tensor::unreadable(name, shape, Tensor::INTEGERS));
            }
            _ => return Ok(Tensor::unreadable(name, shape, Tensor::QUANTIZED)),
        };
        Tensor::packed(name, shape, storage)
    };
    Ok(Contents {
        tensors: entries.into_iter().map(tensor).collect::<Result<_>>()?,
        ..Contents::default()
    })
}

fn in_blocks(region: Region, kind: Kind) -> Storage {
    let (file, count) = (region.file().to_owned(), region.len() / kind.bytes * kind.values);
    Storage::derived(&file, count, move |first, count| {
        let blocks = first / kind.values..(first + count).div_ceil(kind.values);
        let mut values = room_for(blocks.len() * kind.values)?;
        region.stream(
            [blocks.start * kind.bytes, blocks.len() * kind.bytes],
            kind.bytes,
            |bytes| {
                bytes.chunks(kind.bytes).for_each(|block| (kind.decode)(block, &mut values));
            },
        )?;
        values.drain(..first % kind.values);
        values.truncate(count);
        Ok(values)
    })
}
