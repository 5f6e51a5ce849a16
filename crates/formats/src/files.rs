//! Writes that a kill cannot tear, and JSON that carries the version of its layout.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use gengap_core::{Error, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How the name of a file starts until it is whole.
pub const PARTIAL_PREFIX: &str = ".gengap-partial-";

/// Removes a file, if it is there.
pub fn remove(file: &Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::writing(file, error)),
        _ => Ok(()),
    }
}

/// A file that is whole under a temporary name. Dropped, it is removed.
pub struct Partial {
    file: tempfile::NamedTempFile,
    path: PathBuf,
}

impl Partial {
    /// Writes what is to be at `path`.
    pub fn write(
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let attempt = || {
            // Created by hand, because a temporary file's own permissions would hide it from others.
            let partial = tempfile::Builder::new()
                .prefix(PARTIAL_PREFIX)
                .make_in(folder.unwrap_or(Path::new(".")), |path| File::create_new(path))?;
            let mut buffered = BufWriter::with_capacity(1 << 16, partial.as_file());
            write(&mut buffered)?;
            let file = buffered.into_inner()?;
            // A page can be drawn again after a power cut, so nobody waits for it to reach the disk.
            if path.extension() != Some("html".as_ref()) {
                file.sync_data()?;
            }
            Ok(Self { file: partial, path: path.to_owned() })
        };
        attempt().map_err(|error| Error::writing(path, error))
    }

    pub fn json(path: &Path, value: &impl Serialize) -> Result<Self> {
        Self::write(path, |file| {
            serde_json::to_writer_pretty(&mut *file, value)?;
            file.write_all(b"\n")
        })
    }

    /// Gives the file its name, which takes no room on the disk.
    pub fn keep(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).map_err(|it| Error::writing(&self.path, it.error))
    }
}

/// Writes a file under a temporary name and renames it, so that it is whole or absent.
pub fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    Partial::write(path, write)?.keep()
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    Partial::json(path, value)?.keep()
}

/// Reads a JSON file whose `format` is at most `newest`. Errors call it `what`.
pub fn read_versioned<T: DeserializeOwned>(file: &Path, what: &str, newest: u32) -> Result<T> {
    let text = fs::read(file).map_err(|error| Error::reading(file, error))?;
    let damaged = |cause: &dyn Display| Error::input(format!("not a whole gengap {what}: {cause}"));
    parse_versioned(&text, newest, damaged).map_err(|error| error.in_file(file))
}

/// Parses JSON whose `format` is at most `newest`. `damaged` words the error for any other text.
pub fn parse_versioned<T: DeserializeOwned>(
    text: &[u8],
    newest: u32,
    damaged: impl Fn(&dyn Display) -> Error,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let Version { format } = serde_json::from_slice(text).map_err(|error| damaged(&error))?;
    if format > newest {
        bail!("format {format} is newer than this gengap's {newest}; upgrade gengap");
    }
    serde_json::from_slice(text).map_err(|error| damaged(&error))
}
