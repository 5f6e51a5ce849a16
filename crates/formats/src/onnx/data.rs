//! The values of an ONNX tensor, which lie in the model's file or in another beside it.

use std::collections::HashMap;

use gengap_core::{Error, Result, bail};

use super::proto::{self, data_type, lookup};
use super::value::{Constant, Value};
use crate::diagnosis::{refuse_placeholder, truncated};
use crate::weights::tensor::count;
use crate::weights::{Float, Region, Storage, Tensor, shards};

/// Integers are only read as shapes and axes, so longer lists of them are left unread.
const MAX_INTEGERS: usize = 1 << 12;

/// The model's file, and the files of external data that have been opened.
pub struct Files {
    model: Region,
    external: HashMap<String, Region>,
}

pub fn float(data_type: i32) -> Option<Float> {
    match data_type {
        data_type::FLOAT => Some(Float::F32),
        data_type::FLOAT16 => Some(Float::F16),
        data_type::BFLOAT16 => Some(Float::Bf16),
        data_type::DOUBLE => Some(Float::F64),
        _ => None,
    }
}

impl Files {
    pub fn new(model: &Region) -> Self {
        Self { model: model.clone(), external: HashMap::new() }
    }

    /// The tensor, under `name`. Floats stay in their file.
    pub fn value(&mut self, name: &str, tensor: &proto::TensorProto) -> Result<Value> {
        self.read(name.to_owned(), tensor).map_err(|error| error.at(format!("tensor {name:?}")))
    }

    fn read(&mut self, name: String, tensor: &proto::TensorProto) -> Result<Value> {
        let shape = tensor.dims.iter().map(|&size| usize::try_from(size).ok());
        let shape =
            shape.collect::<Option<Vec<_>>>().and_then(|shape| Some((count(&shape)?, shape)));
        let (count, shape) = shape.ok_or_else(|| Error::input("its shape is impossible"))?;
        if let Some(float) = float(tensor.data_type) {
            let bytes = self.bytes(tensor, count.saturating_mul(float.bytes()))?;
            return Tensor::packed(name, shape, Storage::little_endian(bytes, float))
                .map(Value::Stored);
        }
        let unreadable = |holds| Ok(Value::Stored(Tensor::unreadable(name, shape.clone(), holds)));
        let width = match tensor.data_type {
            data_type::INT64 => 8,
            data_type::INT32 => 4,
            data_type::BOOL => 1,
            data_type::COMPLEX64 | data_type::COMPLEX128 => return unreadable(Tensor::COMPLEX),
            data_type::INT8 | data_type::UINT8 | 17.. => return unreadable(Tensor::QUANTIZED),
            _ => return unreadable(Tensor::INTEGERS),
        };
        if count > MAX_INTEGERS {
            return unreadable(Tensor::INTEGERS);
        }
        let bytes = self.bytes(tensor, count * width)?;
        if bytes.len() != count * width {
            bail!("its shape {shape:?} does not fit its data");
        }
        let integer = |bytes: &[u8]| match *bytes {
            [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
            _ => bytes.iter().rev().fold(0_i64, |n, &byte| n << 8 | i64::from(byte)) as f64,
        };
        let values = bytes.chunks(width).map(integer).collect();
        Ok(Value::Constant(Constant { shape, values, is_integer: true }))
    }

    /// The little-endian bytes of a tensor whose shape calls for `length` of them.
    fn bytes(&mut self, tensor: &proto::TensorProto, length: usize) -> Result<Region> {
        if tensor.data_location == proto::EXTERNAL {
            return self.external(&tensor.external_data, length);
        }
        // Types narrower than 32 bits keep their bits in the low end of an int32.
        let narrow = |width| {
            let bytes = tensor.int32_data.iter().map(|value| value.to_le_bytes());
            bytes.flat_map(|bytes| bytes.into_iter().take(width)).collect()
        };
        let listed: Vec<u8> = match tensor.data_type {
            _ if !tensor.raw_data.is_empty() => {
                return Ok(self.model.holding(tensor.raw_data.clone()));
            }
            data_type::FLOAT => tensor.float_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            data_type::DOUBLE => tensor.double_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            data_type::INT64 => tensor.int64_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            data_type::INT32 => narrow(4),
            data_type::BOOL => narrow(1),
            _ => narrow(2),
        };
        Ok(self.model.holding(listed))
    }

    fn external(&mut self, entries: &[proto::Entry], needed: usize) -> Result<Region> {
        let damaged = || Error::input("the place of its external data is damaged");
        let location = lookup(entries, "location").ok_or_else(damaged)?;
        let number = |key, default| match lookup(entries, key) {
            Some(digits) => digits.parse().map_err(|_| damaged()),
            None => Ok(default),
        };
        let (offset, length) = (number("offset", 0)?, number("length", needed)?);
        if !self.external.contains_key(location) {
            let file = Region::open(&shards::sibling(self.model.file(), location)?)?;
            refuse_placeholder(file.file(), &file)?;
            self.external.insert(location.to_owned(), file);
        }
        let file = &self.external[location];
        file.part(offset, length).ok_or_else(|| {
            let end = offset.saturating_add(length);
            truncated(file.file(), format!("it has {} of {end} bytes", file.len()))
        })
    }
}
