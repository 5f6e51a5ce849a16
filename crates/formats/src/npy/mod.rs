//! NumPy's `.npy` and `.npz` files. Opening one reads only the headers; each array is read when
//! it is asked for, straight into the type that is wanted and into C order.

mod header;
#[cfg(test)]
mod tests;

use std::io::{self, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use gengap_core::{Error, Result, memory};
pub use header::{Entry, Kind};
use zip::ZipArchive;
use zip::result::ZipError;

use crate::diagnosis::{self, truncated, unreadable};
use crate::source::{MAX_DEFLATE_RATIO, Source, read_all, room_for};

const BLOCK: usize = 1 << 16;

/// A file, or the unpacked bytes of a gzipped one.
trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// The arrays of an npz file, or the one array of an npy file.
pub struct Arrays {
    path: PathBuf,
    archive: Option<Mutex<ZipArchive<Box<dyn Seekable>>>>,
    entries: Vec<Entry>,
}

impl Arrays {
    /// Tells npy from npz by content, and checks every declared size against the file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut source = Source::open(path)?;
        if !source.head.starts_with(b"PK") {
            let entries = vec![checked_entry(path, "", &mut source.reader, source.most)?];
            return Ok(Self { path: path.to_owned(), archive: None, entries });
        }
        let file: Box<dyn Seekable> = match source.is_gzipped {
            true => Box::new(Cursor::new(read_all(path, source.reader)?)),
            false => Box::new(BufReader::with_capacity(BLOCK, diagnosis::open(path)?)),
        };
        let mut archive = ZipArchive::new(file).map_err(|error| match error {
            ZipError::InvalidArchive(_) => truncated(path, "its zip directory is missing"),
            error => bad_zip(path, error),
        })?;
        let mut entries = Vec::new();
        for member in 0..archive.len() {
            let mut stored = archive.by_index(member).map_err(|error| bad_zip(path, error))?;
            // macOS adds a member with each file's attributes, under that file's ending.
            let name = stored.name().map_err(|error| bad_zip(path, error))?;
            let name = name.strip_suffix(".npy").filter(|n| !n.starts_with("__MACOSX/"));
            let Some(name) = name.map(str::to_owned) else { continue };
            let packed = stored.compressed_size().min(source.most);
            let most = stored.size().min(packed.saturating_mul(MAX_DEFLATE_RATIO));
            entries.push(Entry { member, ..checked_entry(path, &name, &mut stored, most)? });
        }
        if entries.is_empty() {
            let cause = "this zip archive holds no NumPy arrays";
            return Err(Error::input(cause).in_file(path));
        }
        Ok(Self { path: path.to_owned(), archive: Some(Mutex::new(archive)), entries })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// In the order in which they were saved.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The array called `name`, exactly or else in any letter case.
    pub fn find(&self, name: &str) -> Option<&Entry> {
        let exact = self.entries.iter().find(|entry| entry.name == name);
        exact.or_else(|| self.entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(name)))
    }

    /// As [`Self::find`], with an error that lists the arrays there are.
    pub fn get(&self, name: &str) -> Result<&Entry> {
        self.find(name).ok_or_else(|| {
            let names: Vec<_> = self.entries.iter().take(12).map(|entry| &entry.name).collect();
            Error::input(format!("there is no array {name:?} among {names:?}")).in_file(&self.path)
        })
    }

    /// Any numbers as `f32`. NaN and infinities pass; see [`Self::finite_floats`].
    pub fn floats(&self, entry: &Entry) -> Result<Vec<f32>> {
        self.numbers(entry, |number| number as f32)
    }

    /// As [`Self::floats`], with an error that names the first element that is not finite.
    pub fn finite_floats(&self, entry: &Entry) -> Result<Vec<f32>> {
        let values = self.floats(entry)?;
        match values.iter().position(|value| !value.is_finite()) {
            None => Ok(values),
            Some(at) => Err(self.error_at(entry, at, format!("{} is not finite", values[at]))),
        }
    }

    /// Any numbers as `f64`, which holds integers exactly up to 2⁵³.
    pub fn doubles(&self, entry: &Entry) -> Result<Vec<f64>> {
        self.numbers(entry, |number| number)
    }

    /// The elements of an array for which [`Entry::is_bytes`] holds.
    pub fn bytes(&self, entry: &Entry) -> Result<Vec<u8>> {
        if !entry.is_bytes() {
            return Err(self.wrong_type(entry, "bytes"));
        }
        self.elements(entry, |block, values| values.extend_from_slice(block))
    }

    /// The elements of an array for which [`Entry::is_text`] holds.
    pub fn texts(&self, entry: &Entry) -> Result<Vec<String>> {
        if !entry.is_text() {
            return Err(self.wrong_type(entry, "text"));
        }
        // Each text is an allocation of its own.
        memory::check_more(entry.count().saturating_mul(entry.size + 56), "it has too many texts")
            .map_err(|error| self.about(entry, error))?;
        let character = |&unit: &[u8; 4]| {
            let order = if entry.is_big_endian() { u32::from_be_bytes } else { u32::from_le_bytes };
            char::from_u32(order(unit)).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        let text = |element: &[u8]| {
            let padded: String = match entry.kind {
                Kind::Unicode => element.as_chunks().0.iter().map(character).collect(),
                _ => String::from_utf8_lossy(element).into_owned(),
            };
            padded.trim_end_matches('\0').to_owned()
        };
        self.elements(entry, |block, values| values.extend(block.chunks(entry.size).map(text)))
    }

    /// Refuses a member that fails its archive's checksum.
    pub fn check_sum(&self, entry: &Entry) -> Result<()> {
        let Some(archive) = &self.archive else { return Ok(()) };
        let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
        let mut member =
            archive.by_index(entry.member).map_err(|error| bad_zip(&self.path, error))?;
        let read = io::copy(&mut member, &mut io::sink());
        read.map(drop).map_err(|error| self.about(entry, unreadable(&self.path, error)))
    }

    /// An error about the element at `flat` in C order, which it names by its indices.
    pub fn error_at(&self, entry: &Entry, mut flat: usize, cause: impl std::fmt::Display) -> Error {
        let mut indices = vec![0; entry.shape.len()];
        for (index, &size) in indices.iter_mut().zip(&entry.shape).rev() {
            (*index, flat) = (flat % size.max(1), flat / size.max(1));
        }
        Error::input(cause).in_file(&self.path).at(format!("element {}{indices:?}", entry.name))
    }

    fn numbers<T: Default>(&self, entry: &Entry, narrow: impl Fn(f64) -> T) -> Result<Vec<T>> {
        macro_rules! read {
            ($widen:expr) => {
                self.elements(entry, |block, values| {
                    values.extend(block.as_chunks().0.iter().map(|&element| {
                        narrow($widen(little_endian(element, entry.is_big_endian())))
                    }))
                })
            };
        }
        match (entry.kind, entry.size) {
            (Kind::Boolean | Kind::Unsigned, 1) => read!(|b| f64::from(u8::from_le_bytes(b))),
            (Kind::Unsigned, 2) => read!(|b| f64::from(u16::from_le_bytes(b))),
            (Kind::Unsigned, 4) => read!(|b| f64::from(u32::from_le_bytes(b))),
            (Kind::Unsigned, 8) => read!(|b| u64::from_le_bytes(b) as f64),
            (Kind::Signed, 1) => read!(|b| f64::from(i8::from_le_bytes(b))),
            (Kind::Signed, 2) => read!(|b| f64::from(i16::from_le_bytes(b))),
            (Kind::Signed, 4) => read!(|b| f64::from(i32::from_le_bytes(b))),
            (Kind::Signed, 8) => read!(|b| i64::from_le_bytes(b) as f64),
            (Kind::Float, 2) => read!(|b| half::f16::from_le_bytes(b).to_f64()),
            (Kind::Float, 4) => read!(|b| f64::from(f32::from_le_bytes(b))),
            (Kind::Float, 8) => read!(f64::from_le_bytes),
            // `longdouble` is x87's format or IEEE's, and the file does not say which.
            _ => Err(self.wrong_type(entry, "integers or floats of up to 64 bits")),
        }
    }

    /// Hands `decode` the array's bytes in blocks of whole elements.
    fn elements<T: Default>(
        &self,
        entry: &Entry,
        decode: impl Fn(&[u8], &mut Vec<T>),
    ) -> Result<Vec<T>> {
        let mut values = room_for(entry.count()).map_err(|error| self.about(entry, error))?;
        let mut read = |reader: &mut dyn Read| {
            io::copy(&mut reader.take(entry.offset), &mut io::sink())?;
            let mut block = vec![0; BLOCK.next_multiple_of(entry.size)];
            let mut left = entry.count() * entry.size;
            while left > 0 {
                block.truncate(left);
                reader.read_exact(&mut block)?;
                decode(&block, &mut values);
                left -= block.len();
            }
            // Only a read past the end makes zip and gzip compare their checksums.
            match reader.read(&mut [0])? {
                0 => Ok(()),
                _ => Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it has more bytes than its header describes",
                )),
            }
        };
        let outcome = match &self.archive {
            None => read(&mut Source::open(&self.path)?.reader),
            Some(archive) => {
                let mut archive = archive.lock().unwrap_or_else(PoisonError::into_inner);
                let stored = archive.by_index(entry.member);
                read(&mut stored.map_err(|error| bad_zip(&self.path, error))?)
            }
        };
        outcome.map_err(|error| self.about(entry, unreadable(&self.path, error)))?;
        if !entry.fortran_order {
            return Ok(values);
        }
        to_c_order(values, &entry.shape).map_err(|error| self.about(entry, error))
    }

    fn wrong_type(&self, entry: &Entry, wanted: &str) -> Error {
        let cause = match &*entry.descriptor {
            "|O" => "it holds pickled Python objects, which are never loaded; save it with \
                     .astype(float) or .astype(str)"
                .to_owned(),
            other => format!("it has NumPy's type {other:?}, and {wanted} are needed"),
        };
        self.about(entry, Error::input(cause))
    }

    /// Names the file and the array in `error`.
    pub fn about(&self, entry: &Entry, error: Error) -> Error {
        in_array(error, &self.path, &entry.name)
    }
}

fn in_array(error: Error, path: &Path, name: &str) -> Error {
    if name.is_empty() { error } else { error.at(format!("array {name:?}")) }.in_file(path)
}

/// The header that `reader` starts with, if its array fits in `most` bytes.
fn checked_entry(path: &Path, name: &str, reader: &mut dyn Read, most: u64) -> Result<Entry> {
    let entry = Entry::read(reader).unwrap_or_else(|error| Err(unreadable(path, error)));
    let entry = entry.map_err(|error| in_array(error, path, name))?;
    let needed = (entry.count() * entry.size) as u64;
    if needed > most.saturating_sub(entry.offset) {
        let evidence = format!("shape {:?} needs {needed} bytes, more than it has", entry.shape);
        return Err(in_array(truncated(path, evidence), path, name));
    }
    Ok(Entry { name: name.to_owned(), ..entry })
}

fn bad_zip(path: &Path, error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => unreadable(path, error),
        error => Error::input(format!("the archive cannot be read: {error}")).in_file(path),
    }
}

#[inline]
fn little_endian<const N: usize>(mut element: [u8; N], is_big_endian: bool) -> [u8; N] {
    if is_big_endian {
        element.reverse();
    }
    element
}

fn to_c_order<T: Default>(mut values: Vec<T>, shape: &[usize]) -> Result<Vec<T>> {
    let mut ordered = room_for(values.len())?;
    let strides: Vec<usize> = (0..shape.len()).map(|axis| shape[..axis].iter().product()).collect();
    let (mut indices, mut source) = (vec![0; shape.len()], 0);
    let next = |_| {
        let value = std::mem::take(&mut values[source]);
        for axis in (0..shape.len()).rev() {
            (indices[axis], source) = (indices[axis] + 1, source + strides[axis]);
            if indices[axis] < shape[axis] {
                break;
            }
            (indices[axis], source) = (0, source - shape[axis] * strides[axis]);
        }
        value
    };
    ordered.extend((0..shape.iter().product()).map(next));
    Ok(ordered)
}
