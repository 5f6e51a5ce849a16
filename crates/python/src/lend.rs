//! Data in Python's memory, copied a piece at a time when the work asks for it. `_examples.py` and
//! `_ratings.py` make the pieces contiguous and of one type.

use std::fmt::Write;
use std::sync::Arc;

use gengap::bindings;
use gengap::completion::{Measurements, Ratings};
use gengap::data::{Examples, Source};
use gengap_data::{Borrowed, Cells, Layout, id_readings, number_readings, words};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyList};

use crate::caller::Caller;
use crate::errors::raised;

/// The name of a column that may name groups, and its numbers or else its texts.
type IdColumn = (String, Vec<f64>, Vec<String>);

/// A copy of an array's values.
pub fn copied<T: Element>(array: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
    PyBuffer::get(array)?.to_vec(array.py())
}

/// Bytes from which NumPy and PyTorch can make a writable array.
pub fn packed<'py, T: Copy, const SIZE: usize>(
    py: Python<'py>,
    values: &[T],
    bytes_of: impl Fn(T) -> [u8; SIZE],
) -> PyResult<Bound<'py, PyByteArray>> {
    PyByteArray::new_with(py, values.len() * SIZE, |bytes| {
        let places = bytes.as_chunks_mut().0.iter_mut();
        places.zip(values).for_each(|(place, &value)| *place = bytes_of(value));
        Ok(())
    })
}

/// Appends an array's values, with room for `expected` in all.
fn append<T: Element + Default>(
    values: &mut Vec<T>,
    array: &Bound<'_, PyAny>,
    expected: usize,
) -> PyResult<()> {
    let (buffer, start) = (PyBuffer::<T>::get(array)?, values.len());
    let end = start + buffer.item_count();
    if end > values.capacity() {
        let wanted = end.max(expected);
        bindings::check_memory(wanted.saturating_mul(size_of::<T>())).map_err(raised)?;
        let reserved = values.try_reserve(wanted - start);
        reserved.map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    }
    values.resize(end, T::default());
    buffer.copy_to_slice(array.py(), &mut values[start..])
}

/// The inputs and labels of all the pieces of a `Pieces` object.
#[derive(Default)]
struct Gathered {
    shape: Vec<usize>,
    floats: Vec<f32>,
    bytes: Vec<u8>,
    targets: Vec<f64>,
    words: Vec<String>,
}

impl Gathered {
    fn of(pieces: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (mut all, mut count) = (Self::default(), 0);
        let expected: usize = pieces.getattr("count")?.extract()?;
        for piece in pieces.try_iter()? {
            let (inputs, labels): (Bound<'_, PyAny>, Bound<'_, PyAny>) = piece?.extract()?;
            all.shape = inputs.getattr("shape")?.extract()?;
            count += all.shape[0];
            let expected = expected.saturating_mul(all.shape[1..].iter().product());
            match inputs.getattr("itemsize")?.extract()? {
                1_usize => append(&mut all.bytes, &inputs, expected)?,
                _ => append(&mut all.floats, &inputs, expected)?,
            }
            if labels.is_instance_of::<PyList>() {
                all.words.extend(labels.extract::<Vec<String>>()?);
            } else if !labels.is_none() {
                all.targets.extend(copied::<f64>(&labels)?);
            }
        }
        all.shape.splice(..all.shape.len().min(1), [count]);
        Ok(all)
    }

    fn into_examples(self) -> gengap::Result<Examples> {
        let examples = match self.bytes.is_empty() {
            true => Examples::floats(&self.shape, self.floats)?,
            false => Examples::bytes(&self.shape, self.bytes)?,
        };
        match (self.targets.is_empty(), self.words.is_empty()) {
            (false, _) => examples.with_targets(self.targets),
            (_, false) => examples.with_labels(self.words),
            _ => Ok(examples),
        }
    }
}

/// The examples of a `Pieces` or a `Frame` object.
pub fn source(lender: Py<PyAny>, caller: &Arc<Caller>) -> gengap::Result<Source> {
    let (lender, caller) = (Arc::new(lender), Arc::clone(caller));
    let asked = Arc::clone(&lender);
    let (name, rows, names): (String, usize, Option<Vec<String>>) = caller.ask(move |py| {
        let get = |name: &str| asked.bind(py).getattr(name);
        Ok((get("name")?.extract()?, get("count")?.extract()?, get("columns")?.extract()?))
    })?;
    let asked = Arc::clone(&lender);
    let (targets, groups, ids, hashes): (_, _, Vec<IdColumn>, _) = caller.ask(move |py| {
        Ok((
            asked.bind(py).getattr("targets")?.extract()?,
            asked.bind(py).getattr("groups")?.extract()?,
            asked.bind(py).getattr("ids")?.extract()?,
            asked.bind(py).getattr("hashes")?.extract()?,
        ))
    })?;
    let asked = Arc::clone(&lender);
    let tokens = caller.ask(move |py| {
        let texts = asked.bind(py).getattr("texts")?;
        let tokens = |text: Bound<'_, PyAny>| match text.extract::<String>() {
            Ok(text) => Ok(words(&text)),
            Err(_) => copied(&text),
        };
        texts.try_iter()?.map(|it| tokens(it?)).collect()
    })?;
    let readings = |(name, numbers, texts): IdColumn| match texts.is_empty() {
        true => number_readings(&name, numbers),
        false => id_readings(&name, &texts),
    };
    let ids = ids.into_iter().flat_map(readings).collect();
    let layout = match names {
        None => Layout::Arrays(Box::new(move || {
            let lender = Arc::clone(&lender);
            caller.ask(move |py| Gathered::of(lender.bind(py)))?.into_examples()
        })),
        Some(names) => {
            let column = move |index: usize| {
                let lender = Arc::clone(&lender);
                caller.ask(move |py| {
                    let (values, texts, is_categorical): (Bound<'_, PyAny>, _, _) =
                        lender.bind(py).call_method1("column", (index,))?.extract()?;
                    Ok(Cells { values: copied(&values)?, texts, is_categorical })
                })
            };
            Layout::Frame { names, rows, column: Box::new(column) }
        }
    };
    Ok(Borrowed { name, targets, groups, ids, hashes, tokens, layout }.into())
}

/// The measurements of a `Pieces` object whose inputs are matrices of floats.
pub fn measurements(pieces: &Bound<'_, PyAny>) -> PyResult<Measurements> {
    let Gathered { shape, floats, targets, .. } = Gathered::of(pieces)?;
    let shape = [1, 2].map(|axis| shape.get(axis).copied().unwrap_or(0));
    Measurements::new(shape, floats, targets).map_err(raised)
}

/// The ratings in pieces of users, items and values.
pub fn ratings(pieces: &Bound<'_, PyAny>) -> PyResult<Ratings> {
    let mut ratings = Ratings::new();
    for piece in pieces.try_iter()? {
        let [users, items, values]: [Bound<'_, PyAny>; 3] = piece?.extract()?;
        let (mut users, mut items) = (Ids::of(&users)?, Ids::of(&items)?);
        for (index, value) in copied(&values)?.into_iter().enumerate() {
            ratings.push(users.get(index), items.get(index), value).map_err(raised)?;
        }
    }
    Ok(ratings)
}

/// Users' or items' ids, which are text to gengap.
pub enum Ids {
    Texts(Vec<String>),
    /// With the text of the latest that was asked for.
    Numbers(Vec<i64>, String),
}

impl Ids {
    pub fn of(ids: &Bound<'_, PyAny>) -> PyResult<Self> {
        match ids.is_instance_of::<PyList>() {
            true => ids.extract().map(Self::Texts),
            false => Ok(Self::Numbers(copied(ids)?, String::new())),
        }
    }

    pub fn get(&mut self, index: usize) -> &str {
        match self {
            Self::Texts(texts) => &texts[index],
            Self::Numbers(numbers, text) => {
                text.clear();
                let _ = write!(text, "{}", numbers[index]);
                text
            }
        }
    }
}
