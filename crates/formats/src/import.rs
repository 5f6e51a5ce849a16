//! Opening a model file of any format. Its content decides, not its name.

use std::path::{Path, PathBuf};

use gengap_core::{Error, Result, bail, refuse};

use crate::diagnosis::{FROM_JOBLIB, FROM_KERAS};
pub use crate::imported::Imported;
use crate::safetensors::Safetensors;
use crate::weights::{Contents, Region, Weights, arrays, networks, shards, some_of};
use crate::{diagnosis, gguf, onnx, pytorch};

/// The files that hold a model in a Hugging Face folder, in the order in which its libraries look.
pub const HUB_FILES: [&str; 8] = [
    "adapter_model.safetensors",
    "adapter_model.bin",
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
];

/// Which network of a checkpoint to read, by the prefixes of its tensors.
#[derive(Clone, Copy, Default)]
pub struct Select<'a> {
    pub prefixes: &'a [String],
    /// Whether a file that has none of them is read whole.
    pub is_optional: bool,
}

/// Opens a model file, or the one in a folder as a model hub lays it out.
pub fn open(path: &Path) -> Result<Imported> {
    open_part(path, Select::default())
}

/// As [`open`], for one network among several.
pub fn open_part(path: &Path, select: Select) -> Result<Imported> {
    let file = if path.is_dir() { model_in(path)? } else { path.to_owned() };
    let whole = Region::open(&file)?;
    shards::check_whole(&file)
        .and_then(|()| read(&whole, select))
        .map_err(|error| error.in_file(file))
}

fn read(whole: &Region, select: Select) -> Result<Imported> {
    let mut contents = match Format::of(whole)? {
        Format::Index => {
            let shard = |path: &Path| {
                let whole = Region::open(path)?;
                let contents = Format::of(&whole).and_then(|format| format.contents(&whole));
                Ok(contents.map_err(|error| error.in_file(path))?.tensors)
            };
            Contents { tensors: shards::tensors(whole, shard)?, ..Contents::default() }
        }
        Format::Onnx if select.prefixes.is_empty() || select.is_optional => {
            return onnx::read(whole);
        }
        Format::Onnx => bail!("--select is for a checkpoint, and this is one network's ONNX graph"),
        format => format.contents(whole)?,
    };
    let applies =
        !select.is_optional || select.prefixes.iter().all(|it| networks::has(&contents, it));
    let metadata = std::mem::take(&mut contents.metadata);
    let weights =
        Weights::new(whole.file(), contents, if applies { select.prefixes } else { &[] })?;
    Ok(Imported::Weights { weights, no_graph: None, metadata })
}

enum Format {
    Safetensors,
    Zip,
    Pickle,
    Array,
    Gguf,
    Onnx,
    Index,
}

impl Format {
    fn of(whole: &Region) -> Result<Self> {
        diagnosis::refuse_placeholder(whole.file(), whole)?;
        let bytes: &[u8] = whole;
        let text = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).trim_ascii_start();
        let known = "gengap reads safetensors, ONNX, PyTorch, GGUF and npz files";
        let cause = match bytes {
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] | [_, _, _, _, 0, 0, 0, 0] => {
                return Ok(Self::Safetensors);
            }
            [b'P', b'K', ..] => return Ok(Self::Zip),
            [0x80, 2..=5, ..] => return Ok(Self::Pickle),
            [0x93, b'N', b'U', b'M', ..] => return Ok(Self::Array),
            // The first field of a model is the version of its format.
            [0x08, 1..=0x7f, ..] => return Ok(Self::Onnx),
            [b'G', b'G', b'U', b'F', ..] => return Ok(Self::Gguf),
            [0x89, b'H', b'D', b'F', ..] => format!("this is an HDF5 file; {FROM_KERAS}"),
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] | [b'Z', b'F', b'0', b'x', ..] => format!("this seems to be a compressed joblib file; {FROM_JOBLIB}"),
            _ if bytes.get(257..262) == Some(b"ustar") => "this is a tar archive; unpack it, or if it is an early PyTorch checkpoint that you trust, convert it with torch.save(torch.load(FILE, weights_only=False), NEW)".to_owned(),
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
            Self::Gguf => gguf::read(whole),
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
    let mut known = HUB_FILES.into_iter().filter(|it| names.iter().any(|name| name == it));
    if let Some(first) = known.next() {
        if let Some(model) =
            known.find(|it| first.starts_with("adapter") && !it.starts_with("adapter"))
        {
            refuse!(
                folder,
                "this folder holds a model and an adapter; name {model}, or {first} with that as --init"
            );
        }
        return Ok(folder.join(first));
    }
    let preferred: [&[&str]; 3] = [
        &[".safetensors.index.json"],
        &[".index.json"],
        &[".safetensors", ".onnx", ".pt", ".pth", ".ckpt", ".npz", ".gguf", ".keras", ".pt2"],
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
