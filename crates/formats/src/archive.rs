//! What a zip archive holds, and how far any packed table may unpack.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use gengap_core::{Error, Result, bail};
use zip::ZipArchive;

use crate::diagnosis::unreadable;
use crate::guard::damaged;
use crate::source::Source;

pub const SIGNATURE: &[u8] = b"PK\x03\x04";
/// A table may unpack to this many times its file's size, or to this many bytes if that is more.
const RATIO: u128 = 200;
const LEAST_LIMIT: u128 = 1 << 30;

pub fn check_unpacked(bytes: u128, path: &Path) -> Result<()> {
    let packed = path.metadata().map_or(0, |it| it.len());
    if bytes > LEAST_LIMIT.max(RATIO * u128::from(packed)) {
        bail!(
            "its {packed} bytes would unpack to {} GiB, and the limit is 1 GiB or {RATIO} times the file; save it as plain CSV",
            bytes >> 30
        );
    }
    Ok(())
}

pub struct Archive {
    zip: ZipArchive<File>,
    /// Its files, without those that an operating system adds.
    names: Vec<String>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|error| Error::reading(path, error))?;
        let zip = ZipArchive::new(file).map_err(|error| damaged(error).in_file(path))?;
        let is_own = |name: &String| {
            let last = name.rsplit('/').next().unwrap_or_default();
            !(last.is_empty() || last.starts_with('.') || name.starts_with("__MACOSX/"))
        };
        let names = zip.file_names().flatten().map(String::from).filter(is_own).collect();
        Ok(Self { zip, names })
    }

    pub fn has_arrays(&self) -> bool {
        self.names.iter().any(|name| name.ends_with(".npy"))
    }

    pub fn is_workbook(&self) -> bool {
        self.names.iter().any(|name| name == "xl/workbook.xml")
    }

    /// Refuses encrypted members, and sizes past the limit.
    pub fn check(&mut self, path: &Path) -> Result<()> {
        let mut bytes = 0;
        for index in 0..self.zip.len() {
            let member = self.zip.by_index_raw(index).map_err(damaged)?;
            if member.encrypted() {
                bail!("it is encrypted; unpack it with its password");
            }
            bytes += u128::from(member.size());
        }
        check_unpacked(bytes, path)
    }

    /// Unpacks every member to nowhere, so that none is longer than it says or fails its checksum.
    pub fn verify(&mut self, path: &Path) -> Result<()> {
        self.names.clone().iter().try_for_each(|name| self.unpack(name, path, &mut io::sink()))
    }

    fn unpack(&mut self, name: &str, path: &Path, into: &mut impl io::Write) -> Result<()> {
        let member = self
            .zip
            .by_name(name)
            .map_err(|error| Error::input(format!("{name} cannot be unpacked: {error}")))?;
        let size = member.size();
        match io::copy(&mut member.take(size + 1), into).map_err(|error| unreadable(path, error))? {
            found if found == size => Ok(()),
            _ => Err(damaged(format!("{name} has another length than it says"))),
        }
    }

    pub fn into_only_file(mut self, path: &Path) -> Result<Source> {
        let [name] = &self.names.clone()[..] else {
            let (count, first) = (self.names.len(), &self.names[..self.names.len().min(5)]);
            bail!(
                "this archive holds {count} files, such as {first:?}; unpack it, and give the table or the folder of images"
            );
        };
        let scratch = |error| Error::writing(&std::env::temp_dir(), error);
        let mut file = tempfile::tempfile().map_err(scratch)?;
        self.unpack(name, path, &mut file)?;
        file.rewind().map_err(scratch)?;
        Source::new(path, file, u64::MAX)
    }
}
