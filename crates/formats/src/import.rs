//! Opening a model file of any format. Its content decides, not its name.

use std::path::{Path, PathBuf};

use gengap_core::{Error, Result, refuse};

use crate::imported::Contents;
pub use crate::imported::Imported;
use crate::safetensors::Safetensors;
use crate::weights::{Region, Weights, arrays, shards, some_of};
use crate::{diagnosis, onnx, pytorch};

/// Opens a model file, or the one in a folder as a model hub lays it out.
pub fn open(path: &Path) -> Result<Imported> {
    let file = if path.is_dir() { model_in(path)? } else { path.to_owned() };
    let whole = Region::open(&file)?;
    shards::check_whole(&file).and_then(|()| read(&whole)).map_err(|error| error.in_file(file))
}

fn read(whole: &Region) -> Result<Imported> {
    let contents = match Format::of(whole)? {
        Format::Index => {
            let shard = |path: &Path| {
                let whole = Region::open(path)?;
                let contents = Format::of(&whole).and_then(|format| format.contents(&whole));
                Ok(contents.map_err(|error| error.in_file(path))?.tensors)
            };
            Contents { tensors: shards::tensors(whole, shard)?, ..Contents::default() }
        }
        Format::Onnx => return onnx::read(whole),
        format => format.contents(whole)?,
    };
    let Contents { tensors, ordered, notes, metadata } = contents;
    let weights = Weights::new(whole.file(), &tensors, ordered, notes)?;
    Ok(Imported::Weights { weights, no_graph: None, metadata })
}

enum Format {
    Safetensors,
    Zip,
    Pickle,
    Array,
    Onnx,
    Index,
}

impl Format {
    fn of(whole: &Region) -> Result<Self> {
        diagnosis::refuse_placeholder(whole.file(), whole)?;
        let bytes: &[u8] = whole;
        let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start();
        let known = "gengap reads safetensors, ONNX, PyTorch and npz files";
        let cause = match bytes {
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] | [_, _, _, _, 0, 0, 0, 0] => {
                return Ok(Self::Safetensors);
            }
            [b'P', b'K', ..] => return Ok(Self::Zip),
            [0x80, 2..=5, ..] => return Ok(Self::Pickle),
            [0x93, b'N', b'U', b'M', ..] => return Ok(Self::Array),
            // The first field of a model is the version of its format.
            [0x08, 1..=0x7f, ..] => return Ok(Self::Onnx),
            [0x89, b'H', b'D', b'F', ..] => format!("this is an HDF5 file; {known}"),
            [b'G', b'G', b'U', b'F', ..] => format!("this is a GGUF file; {known}"),
            [0x1f, 0x8b, ..] => "this file is compressed with gzip; unpack it first".to_owned(),
            _ if bytes.len() < 9 => "the file is truncated: it is too short for a model".to_owned(),
            _ if text.starts_with(b"{") => return Ok(Self::Index),
            _ => format!("this is not a model file, or its start is damaged; {known}"),
        };
        Err(Error::input(cause))
    }

    fn contents(self, whole: &Region) -> Result<Contents> {
        match self {
            Self::Safetensors => {
                let Safetensors { tensors, metadata, .. } = Safetensors::parse(whole)?;
                Ok(Contents { tensors, metadata, ..Contents::default() })
            }
            Self::Zip => {
                pytorch::read_archive(whole)?.map_or_else(|| Self::Array.contents(whole), Ok)
            }
            Self::Pickle => pytorch::read_pickles(whole),
            Self::Array => {
                let tensors = arrays::tensors(whole.file())?;
                Ok(Contents { tensors, ordered: true, ..Contents::default() })
            }
            Self::Index | Self::Onnx => Err(Error::input("a shard must be a file of tensors")),
        }
    }
}

fn model_in(folder: &Path) -> Result<PathBuf> {
    let entries = std::fs::read_dir(folder).map_err(|error| Error::reading(folder, error))?;
    let mut names: Vec<String> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let preferred: [&[&str]; 5] = [
        &[".safetensors.index.json"],
        &["model.safetensors"],
        &[".index.json"],
        &["pytorch_model.bin"],
        &[".safetensors", ".onnx", ".pt", ".pth", ".ckpt", ".npz"],
    ];
    for endings in preferred {
        let matches = |name: &&String| endings.iter().any(|ending| name.ends_with(ending));
        match names.iter().filter(matches).map(String::as_str).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(folder.join(only)),
            ref several => {
                let several = some_of(several.iter().copied(), 6);
                refuse!(folder, "this folder holds several models; name one of {several}");
            }
        }
    }
    Err(Error::input("this folder holds no finished run and no model file").in_file(folder))
}
