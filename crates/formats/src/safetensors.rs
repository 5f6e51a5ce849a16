//! The safetensors format: a length, a JSON header, then the tensors' bytes.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use ::safetensors::tensor::{Dtype, Metadata};
use gengap_core::model::Layer;
use gengap_core::{Error, Result, bail};
use serde_json::json;

use crate::diagnosis;
use crate::weights::{Float, Region, Storage, Tensor};

/// The limit of the format's own reader.
const MAX_HEADER_BYTES: usize = 100_000_000;

/// A tensor to write.
#[derive(Clone, Debug)]
pub struct View<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: &'a [f32],
}

impl<'a> View<'a> {
    pub fn new(name: impl Into<String>, shape: &[usize], values: &'a [f32]) -> Self {
        Self { name: name.into(), shape: shape.to_vec(), values }
    }

    /// `<prefix><name>.weight` and `<prefix><name>.bias` of each layer.
    pub fn of_layers(prefix: &str, layers: &'a [Layer]) -> Vec<Self> {
        let of_layer = |layer: &'a Layer| {
            let name = |part| format!("{prefix}{}.{part}", layer.name);
            let bias = layer.bias.as_ref().map(|bias| Self::new(name("bias"), &[bias.len()], bias));
            [Self::new(name("weight"), &layer.shape, &layer.weight)].into_iter().chain(bias)
        };
        layers.iter().flat_map(of_layer).collect()
    }
}

/// Writes `tensors` in their order, with no copy of them. Equal arguments give equal bytes, which
/// the format's own writer does not promise.
pub fn write(
    out: &mut dyn Write,
    tensors: &[View<'_>],
    metadata: &BTreeMap<String, String>,
) -> io::Result<()> {
    if let Some(View { name, .. }) =
        tensors.iter().find(|view| view.shape.iter().product::<usize>() != view.values.len())
    {
        return Err(io::Error::other(format!("tensor {name:?} is misshapen")));
    }
    write_header(out, tensors.iter().map(|view| (&*view.name, &*view.shape)), metadata)?;
    tensors.iter().try_for_each(|view| write_values(out, view.values))
}

/// Starts a file of tensors with these names and shapes. [`write_values`] then adds each in turn.
pub fn write_header<'a>(
    out: &mut dyn Write,
    tensors: impl Iterator<Item = (&'a str, &'a [usize])>,
    metadata: &BTreeMap<String, String>,
) -> io::Result<()> {
    write_typed_header(out, tensors.map(|(name, shape)| (name, shape, Dtype::F32)), metadata)
}

/// The elements of a tensor that need not be weights.
#[derive(Clone, Copy, Debug)]
pub enum Elements<'a> {
    F32(&'a [f32]),
    U32(&'a [u32]),
    U8(&'a [u8]),
}

/// As [`write()`], for names with their shapes and elements. Bytes go last, to keep the rest aligned.
pub fn write_mixed(
    out: &mut dyn Write,
    tensors: &[(&str, Vec<usize>, Elements<'_>)],
    metadata: &BTreeMap<String, String>,
) -> io::Result<()> {
    let typed = tensors.iter().map(|(name, shape, elements)| match elements {
        Elements::F32(_) => (*name, &shape[..], Dtype::F32),
        Elements::U32(_) => (*name, &shape[..], Dtype::U32),
        Elements::U8(_) => (*name, &shape[..], Dtype::U8),
    });
    write_typed_header(out, typed, metadata)?;
    tensors.iter().try_for_each(|(_, _, elements)| match *elements {
        Elements::F32(values) => write_values(out, values),
        Elements::U32(values) => values.chunks(1 << 14).try_for_each(|chunk| {
            let words: Vec<[u8; 4]> = chunk.iter().map(|value| value.to_le_bytes()).collect();
            out.write_all(words.as_flattened())
        }),
        Elements::U8(bytes) => out.write_all(bytes),
    })
}

fn write_typed_header<'a>(
    out: &mut dyn Write,
    tensors: impl Iterator<Item = (&'a str, &'a [usize], Dtype)>,
    metadata: &BTreeMap<String, String>,
) -> io::Result<()> {
    let mut header = serde_json::Map::new();
    if !metadata.is_empty() {
        header.insert("__metadata__".to_owned(), json!(metadata));
    }
    let mut start = 0;
    for (name, shape, dtype) in tensors {
        let end = start + dtype.bitsize() / 8 * shape.iter().product::<usize>();
        let entry = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, end]});
        if header.insert(name.to_owned(), entry).is_some() {
            return Err(io::Error::other(format!("tensor {name:?} is repeated")));
        }
        start = end;
    }
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    if header.len() > MAX_HEADER_BYTES {
        return Err(io::Error::other("its header would pass the format's limit of 100 MB"));
    }
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)
}

/// Writes `values` in little-endian order.
pub fn write_values(out: &mut dyn Write, values: &[f32]) -> io::Result<()> {
    let mut buffer = vec![[0; 4]; values.len().min(1 << 14)];
    for chunk in values.chunks(1 << 14) {
        buffer.iter_mut().zip(chunk).for_each(|(bytes, value)| *bytes = value.to_le_bytes());
        out.write_all(buffer[..chunk.len()].as_flattened())?;
    }
    Ok(())
}

/// An open file. No tensor is read until it is asked for.
pub struct Safetensors {
    pub metadata: BTreeMap<String, String>,
    /// In the order of their bytes.
    pub tensors: Vec<Tensor>,
    /// The tensors that hold no floats.
    raw: Vec<(String, Dtype, Region)>,
    whole: Region,
}

impl Safetensors {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(&Region::open(path)?).map_err(|error| error.in_file(path))
    }

    pub(crate) fn parse(whole: &Region) -> Result<Self> {
        diagnosis::refuse_placeholder(whole.file(), whole)?;
        let truncated = |needed: usize| {
            diagnosis::truncated(whole.file(), format!("it has {} of {needed} bytes", whole.len()))
        };
        let length = u64::from_le_bytes(*whole.first_chunk().ok_or_else(|| truncated(8))?);
        let length = usize::try_from(length).ok().filter(|&length| length <= MAX_HEADER_BYTES);
        let length = length.ok_or_else(|| {
            Error::input("the file is damaged: its safetensors header claims more than 100 MB")
        })?;
        let text = whole.part(8, length).ok_or_else(|| truncated(8 + length))?;
        let header: Metadata = serde_json::from_slice(&text)
            .map_err(|error| Error::input(format!("its safetensors header is damaged: {error}")))?;
        let declared = header.data_len().saturating_add(8 + length);
        if whole.len() > declared {
            let extra = whole.len() - declared;
            bail!("the file is damaged: {extra} bytes follow its end");
        }
        let mut entries: Vec<_> = header.tensors().into_iter().collect();
        entries.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let (mut tensors, mut raw) = (Vec::with_capacity(entries.len()), Vec::new());
        for (name, entry) in entries {
            let (start, end) = entry.data_offsets;
            let bytes = whole.part(start.saturating_add(8 + length), end - start);
            let (bytes, shape) = (bytes.ok_or_else(|| truncated(declared))?, entry.shape.clone());
            tensors.push(match float(entry.dtype) {
                Ok(float) => Tensor::packed(name, shape, Storage::little_endian(bytes, float))?,
                Err(holds) => {
                    raw.push((name.clone(), entry.dtype, bytes));
                    Tensor::unreadable(name, shape, holds)
                }
            });
        }
        let metadata = header.metadata().clone().unwrap_or_default().into_iter().collect();
        Ok(Self { metadata, tensors, raw, whole: whole.clone() })
    }

    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.name == name).ok_or_else(|| {
            Error::input(format!("there is no tensor {name:?}")).in_file(self.whole.file())
        })
    }

    /// The finite values of the tensor `name`, which must have this shape.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let tensor = self.tensor(name)?;
        if tensor.shape() != shape {
            let found = tensor.shape();
            return Err(tensor.error(format!("its shape is {found:?}, but should be {shape:?}")));
        }
        tensor.values()
    }

    /// The elements of the `U8` tensor `name`.
    pub fn bytes(&self, name: &str) -> Result<&[u8]> {
        self.raw(name, Dtype::U8)
    }

    /// The elements of the `U32` tensor `name`.
    pub fn integers(&self, name: &str) -> Result<Vec<u32>> {
        let (words, _) = self.raw(name, Dtype::U32)?.as_chunks();
        Ok(words.iter().copied().map(u32::from_le_bytes).collect())
    }

    fn raw(&self, name: &str, dtype: Dtype) -> Result<&[u8]> {
        match self.raw.iter().find(|raw| raw.0 == name && raw.1 == dtype) {
            Some((_, _, bytes)) => Ok(bytes),
            None => Err(self.tensor(name)?.error(format!("its type should be {dtype:?}"))),
        }
    }

    /// Replaces the values of `layers` by those that [`View::of_layers`] wrote under `prefix`.
    pub fn fill(&self, prefix: &str, layers: &mut [Layer]) -> Result<()> {
        for Layer { name, shape, weight, bias } in layers {
            // Freed first, so that a layer is never held twice.
            *weight = Vec::new();
            *weight = self.values(&format!("{prefix}{name}.weight"), shape)?;
            if let Some(bias) = bias {
                *bias = self.values(&format!("{prefix}{name}.bias"), &shape[..1])?;
            }
        }
        Ok(())
    }
}

fn float(dtype: Dtype) -> Result<Float, &'static str> {
    use Dtype::*;
    match dtype {
        F16 => Ok(Float::F16),
        BF16 => Ok(Float::Bf16),
        F32 => Ok(Float::F32),
        F64 => Ok(Float::F64),
        F8_E4M3 | F8_E4M3FNUZ | F8_E5M2 | F8_E5M2FNUZ => Ok(Float::Float8 {
            mantissa: if matches!(dtype, F8_E4M3 | F8_E4M3FNUZ) { 3 } else { 2 },
            has_unsigned_zero: matches!(dtype, F8_E4M3FNUZ | F8_E5M2FNUZ),
        }),
        F8_E8M0 => Ok(Float::E8M0),
        I8 => Ok(Float::I8),
        C64 => Err(Tensor::COMPLEX),
        BOOL | U8 | I16 | U16 | I32 | U32 | I64 | U64 => Err(Tensor::INTEGERS),
        _ => Err(Tensor::QUANTIZED),
    }
}
