//! The header of one `.npy` array: a Python dictionary of its type, order and shape.

use std::io::Read;

use gengap_core::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 20;
const MAX_AXES: usize = 64;

/// What an array's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean,
    Unsigned,
    Signed,
    Float,
    /// NumPy's `U`: UTF-32, padded with zeros.
    Unicode,
    /// NumPy's `S`: bytes, padded with zeros.
    Ascii,
    /// Pickled objects, records, complex numbers and dates, none of which can be read.
    Other,
}

/// An array that has not been read yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its key in an npz file; empty for an npy file.
    pub name: String,
    pub shape: Vec<usize>,
    pub kind: Kind,
    /// The bytes in one element.
    pub size: usize,
    pub(super) descriptor: String,
    pub(super) fortran_order: bool,
    /// The bytes before the first element.
    pub(super) offset: u64,
    /// Its place in the zip archive.
    pub(super) member: usize,
}

impl Entry {
    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether the elements are `uint8`.
    pub fn is_bytes(&self) -> bool {
        (self.kind, self.size) == (Kind::Unsigned, 1)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Unicode | Kind::Ascii)
    }

    pub(super) fn is_big_endian(&self) -> bool {
        self.descriptor.starts_with('>')
    }

    /// Reads the header that `reader` starts with. The outer error is the reader's own.
    pub(super) fn read(reader: &mut dyn Read) -> std::io::Result<Result<Self>> {
        let mut start = [0; 8];
        reader.read_exact(&mut start)?;
        if !start.starts_with(MAGIC) {
            return Ok(Err(Error::input("this is not a NumPy array")));
        }
        if let version @ (0 | 4..) = start[6] {
            return Ok(Err(Error::input(format!(
                "version {version} of the npy format is unknown"
            ))));
        }
        let mut length = [0; 4];
        let length_bytes = if start[6] == 1 { 2 } else { 4 };
        reader.read_exact(&mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_HEADER {
            return Ok(Err(Error::input(format!("a header of {length} bytes is too long"))));
        }
        let mut dictionary = vec![0; length];
        reader.read_exact(&mut dictionary)?;
        let offset = (start.len() + length_bytes + length) as u64;
        let entry = parse(&String::from_utf8_lossy(&dictionary).replace('"', "'"), offset);
        Ok(entry.ok_or_else(|| Error::input("the array's header is damaged")))
    }
}

fn parse(dictionary: &str, offset: u64) -> Option<Entry> {
    let value = |key: &str| {
        let (_, after) = dictionary.rsplit_once(&format!("'{key}'"))?;
        Some(after.trim_start().strip_prefix(':')?.trim_start())
    };
    let (sizes, _) = value("shape")?.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote its integers as `3L`.
    let sizes = sizes.split(',').map(|size| size.trim().trim_end_matches('L'));
    let shape: Vec<usize> = sizes
        .filter(|size| !size.is_empty())
        .map(|size| size.parse().ok())
        .collect::<Option<_>>()?;
    let descriptor = match value("descr")?.strip_prefix('\'') {
        Some(quoted) => quoted.split_once('\'')?.0,
        None => "record",
    };
    let code = descriptor.trim_start_matches(['<', '>', '|', '=']);
    let (kind, size) = match (code.get(..1)?, code[1..].parse::<usize>()) {
        ("b", Ok(1)) => (Kind::Boolean, 1),
        ("u", Ok(size @ (1 | 2 | 4 | 8))) => (Kind::Unsigned, size),
        ("i", Ok(size @ (1 | 2 | 4 | 8))) => (Kind::Signed, size),
        ("f", Ok(size @ (2 | 4 | 8 | 16))) => (Kind::Float, size),
        ("U", Ok(length @ 1..=MAX_HEADER)) => (Kind::Unicode, 4 * length),
        ("S", Ok(length @ 1..=MAX_HEADER)) => (Kind::Ascii, length),
        _ => (Kind::Other, 0),
    };
    // Every partial product of the shape must fit too, so a zero counts as one.
    shape.iter().try_fold(size.max(1), |bytes, &axis| bytes.checked_mul(axis.max(1)))?;
    (shape.len() <= MAX_AXES).then_some(Entry {
        name: String::new(),
        shape,
        kind,
        size,
        descriptor: descriptor.to_owned(),
        fortran_order: value("fortran_order")?.starts_with("True"),
        offset,
        member: 0,
    })
}
