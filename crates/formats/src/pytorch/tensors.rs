//! Recognizing the calls by which PyTorch would rebuild a tensor.

use std::collections::HashMap;

use gengap_core::{Error, Result};

use super::pickle::{Id, Pickle, Value};
use crate::weights::tensor::MAX_AXES;
use crate::weights::{Blob, Float, Storage, Tensor};

/// A parameter of a subclass of tensor is wrapped twice.
const MAX_WRAPPERS: usize = 8;

#[derive(Default)]
pub struct Storages {
    pub blobs: HashMap<String, Blob>,
    pub big_endian: bool,
}

/// A pickle's reference to a storage.
pub struct Reference<'a> {
    pub key: &'a str,
    /// The bytes in one element.
    pub width: usize,
    element: Result<Float, &'static str>,
    /// Where a view of the storage starts, as PyTorch wrote them before 1.0.
    first: usize,
}

impl<'a> Reference<'a> {
    pub fn of(pickle: &Pickle<'a>, id: Id) -> Option<Self> {
        let &Value::Persistent(parts) = pickle.get(id) else { return None };
        let &[tag, class, key, _device, _count, ref view @ ..] = pickle.sequence(parts)? else {
            return None;
        };
        pickle.text(tag).filter(|&tag| tag == "storage")?;
        let (element, width) = element(pickle.global(class)?.1);
        let first = match view.first().and_then(|&view| pickle.sequence(view)) {
            Some(view) => pickle.size(*view.get(1)?)?,
            None => 0,
        };
        Some(Self { key: pickle.text(key)?, width, element, first })
    }
}

/// The element of a storage class or a dtype, and its bytes.
fn element(name: &str) -> (Result<Float, &'static str>, usize) {
    match name.trim_end_matches("Storage") {
        "Half" | "float16" => (Ok(Float::F16), 2),
        "BFloat16" | "bfloat16" => (Ok(Float::Bf16), 2),
        "Float" | "float32" => (Ok(Float::F32), 4),
        "Double" | "float64" => (Ok(Float::F64), 8),
        "Char" | "int8" => (Ok(Float::I8), 1),
        "float8_e8m0fnu" => (Ok(Float::E8M0), 1),
        name @ ("float8_e4m3fn" | "float8_e4m3fnuz" | "float8_e5m2" | "float8_e5m2fnuz") => {
            let mantissa = if name.contains("m3") { 3 } else { 2 };
            (Ok(Float::Float8 { mantissa, has_unsigned_zero: name.ends_with("uz") }), 1)
        }
        "Byte" | "Bool" => (Err(Tensor::INTEGERS), 1),
        "Short" | "uint16" => (Err(Tensor::INTEGERS), 2),
        "Int" | "uint32" => (Err(Tensor::INTEGERS), 4),
        "Long" | "uint64" => (Err(Tensor::INTEGERS), 8),
        "ComplexFloat" => (Err(Tensor::COMPLEX), 8),
        "ComplexDouble" => (Err(Tensor::COMPLEX), 16),
        "QInt32" => (Err(Tensor::QUANTIZED), 4),
        _ => (Err(Tensor::QUANTIZED), 1),
    }
}

/// The function that rebuilds the array `id` and its arguments, with any wrappers taken off.
fn rebuilder<'a>(pickle: &'a Pickle<'a>, id: Id) -> Option<(&'a str, &'a [Id])> {
    let call = |id| match pickle.get(id) {
        Value::Call(call) => Some((call.callee, call.arguments)),
        _ => None,
    };
    let mut next = call(id)?;
    for _ in 0..MAX_WRAPPERS {
        next = match (pickle.global(next.0)?, pickle.sequence(next.1)?) {
            (("torch._utils", name), &[data, ..]) if name.starts_with("_rebuild_parameter") => {
                call(data)?
            }
            (("torch._tensor", name), &[function, _, arguments, ..])
                if name.starts_with("_rebuild_from_type") =>
            {
                (function, arguments)
            }
            (("torch._utils", name), arguments) if name.starts_with("_rebuild") => {
                return Some((name, arguments));
            }
            ((module, "_reconstruct" | "_frombuffer"), _) if module.starts_with("numpy") => {
                return Some(("numpy", &[]));
            }
            _ => return None,
        };
    }
    None
}

/// The tensor `id`, unnamed, or `None` if that value is no tensor.
pub fn tensor(pickle: &Pickle<'_>, id: Id, storages: &Storages) -> Option<Result<Tensor>> {
    let (function, arguments) = rebuilder(pickle, id)?;
    let unreadable = |holds| Some(Ok(Tensor::unreadable(String::new(), Vec::new(), holds)));
    let (dtype, flags) = match function {
        "_rebuild_tensor" | "_rebuild_tensor_v2" => (None, arguments.get(6)),
        "_rebuild_tensor_v3" => (arguments.get(6), arguments.get(7)),
        "_rebuild_qtensor" => return unreadable(Tensor::QUANTIZED),
        "_rebuild_sparse_tensor" => return unreadable("sparse values"),
        "numpy" => return unreadable("pickled NumPy arrays"),
        _ => return unreadable("a special kind of tensor"),
    };
    // The flags ask for a sign or a conjugate that has not been applied yet.
    if flags.is_some_and(
        |&flags| matches!(pickle.get(flags), Value::Dictionary(set) if !set.is_empty()),
    ) {
        return unreadable("a lazily negated view");
    }
    let Some(reference) = arguments.first().and_then(|&storage| Reference::of(pickle, storage))
    else {
        return unreadable("storages that pickle.dump wrote, not torch.save");
    };
    let sizes = |index: usize| {
        let sizes =
            pickle.sequence(*arguments.get(index)?).filter(|sizes| sizes.len() <= MAX_AXES)?;
        sizes.iter().map(|&size| pickle.size(size)).collect::<Option<Vec<_>>>()
    };
    let read = || {
        let first = pickle.size(*arguments.get(1)?)?.checked_add(reference.first)?;
        let element = match dtype {
            Some(&dtype) => element(pickle.global(dtype)?.1).0,
            None => reference.element,
        };
        let (shape, strides) = (sizes(2)?, sizes(3)?);
        Some(match (element, storages.blobs.get(reference.key)) {
            (Err(holds), _) => Ok(Tensor::unreadable(String::new(), shape, holds)),
            (_, None) => Err(Error::input("the file is damaged: this tensor's storage is missing")),
            (Ok(float), Some(blob)) => {
                let (blob, big_endian) = (blob.clone(), storages.big_endian);
                let storage = Storage::Raw { blob, float, big_endian };
                Tensor::strided(String::new(), shape, storage, first, strides)
            }
        })
    };
    read().or_else(|| Some(Err(Error::input("the file is damaged: this tensor has no layout"))))
}
