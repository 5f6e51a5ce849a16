//! What a name in an ONNX graph stands for while the graph is being translated.
//!
//! The graph is followed as it would run on a batch of one example, so every shape is a plain list
//! of numbers, and the arithmetic that exporters do on shapes is simply carried out.

use std::rc::Rc;

use gengap_core::model::MAX_NODE_VALUES;
use gengap_core::{Error, memory};

use super::formula::Formula;
use crate::weights::Tensor;
use crate::weights::tensor::{count, gather, row_major};

const MAX_RANK: usize = 8;

/// Why a translation ended.
#[derive(derive_more::From)]
pub enum Stop {
    /// The graph may be sound, but gengap cannot run it.
    Unsupported(String),
    #[from]
    BadFile(Error),
}

pub type Translated<T> = Result<T, Stop>;

pub fn unsupported<T>(cause: impl Into<String>) -> Translated<T> {
    Err(Stop::Unsupported(cause.into()))
}

#[derive(Clone)]
pub enum Value {
    /// A tensor that is still in its file.
    Stored(Tensor),
    Constant(Constant),
    Signal(Signal),
    /// A signal that the next convolution or pooling is to pad.
    Padded(Signal, Padding),
    /// Part of an activation that is spelt as several operators, and its shape.
    Formula(Rc<Formula>, Vec<usize>),
    /// The softmax of these logits, or its logarithm.
    Probabilities(Signal),
}

/// A value that depends on the input: a node's numbers, in their order, under an ONNX shape.
#[derive(Clone)]
pub struct Signal {
    pub node: usize,
    pub shape: Vec<usize>,
}

impl Signal {
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Channels, height and width. A sequence is an image of one row.
    pub fn image(&self) -> Translated<[usize; 3]> {
        match self.shape[..] {
            [1, channels, height, width] => Ok([channels, height, width]),
            [1, channels, length] => Ok([channels, 1, length]),
            _ => {
                unsupported(format!("its input of shape {:?} is no image or sequence", self.shape))
            }
        }
    }
}

/// Each pair is (down, across).
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Padding {
    pub before: [usize; 2],
    pub after: [usize; 2],
    pub value: f64,
}

#[derive(Clone)]
pub struct Constant {
    pub shape: Vec<usize>,
    pub values: Rc<[f64]>,
    pub is_integer: bool,
}

impl Constant {
    pub fn integers(values: impl IntoIterator<Item = i64>) -> Self {
        let values: Rc<[f64]> = values.into_iter().map(|value| value as f64).collect();
        Self { shape: vec![values.len()], values, is_integer: true }
    }

    pub fn floats(shape: &[usize], values: &[f32]) -> Self {
        let values = values.iter().copied().map(f64::from).collect();
        Self { shape: shape.to_vec(), values, is_integer: false }
    }

    /// The view of these values that starts at `first`.
    pub fn view(&self, first: usize, shape: Vec<usize>, strides: &[usize]) -> Self {
        let mut values = Vec::new();
        if !shape.contains(&0) {
            gather(&self.values[first..], &shape, strides, &mut values);
        }
        Self { shape, values: values.into(), is_integer: self.is_integer }
    }

    /// Repeated, by NumPy's rules, to fill `shape`.
    pub fn expanded(&self, shape: &[usize]) -> Translated<Self> {
        if broadcast(&self.shape, shape)? != shape {
            return unsupported(format!("a constant of shape {:?} exceeds {shape:?}", self.shape));
        }
        let mut strides = vec![0; shape.len() - self.shape.len()];
        let own = row_major(&self.shape).into_iter().zip(&self.shape);
        strides.extend(own.map(|(stride, &size)| if size == 1 { 0 } else { stride }));
        Ok(self.view(0, shape.to_vec(), &strides))
    }
}

/// The shape that two shapes broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Translated<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            return unsupported(format!("shapes {a:?} and {b:?} do not broadcast"));
        }
    }
    check_size(&shape).map(|()| shape)
}

pub fn check_size(shape: &[usize]) -> Translated<()> {
    match count(shape) {
        Some(..=MAX_NODE_VALUES) if shape.len() <= MAX_RANK => Ok(()),
        _ => unsupported(format!("a value of shape {shape:?} is too large")),
    }
}

impl Value {
    pub fn shape(&self) -> Translated<&[usize]> {
        match self {
            Self::Stored(tensor) => Ok(tensor.shape()),
            Self::Constant(Constant { shape, .. }) | Self::Formula(_, shape) => Ok(shape),
            _ => Ok(&self.signal()?.shape),
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Stored(_) | Self::Constant(_))
    }

    pub fn signal(&self) -> Translated<&Signal> {
        match self {
            Self::Signal(signal) => Ok(signal),
            Self::Stored(_) | Self::Constant(_) => unsupported("it is applied to a constant"),
            Self::Padded(..) => unsupported("it follows a Pad, as only Conv and pooling may"),
            Self::Formula(formula, _) => unsupported(formula.complaint()),
            Self::Probabilities(_) => unsupported("it follows a Softmax, which must come last"),
        }
    }

    pub fn constant(&self) -> Translated<Constant> {
        match self {
            Self::Constant(constant) => Ok(constant.clone()),
            Self::Stored(tensor) => {
                check_floats(tensor).and(check_size(tensor.shape()))?;
                let bytes = tensor.shape().iter().product::<usize>() * (4 + 8);
                memory::check_more(bytes, "fold the graph's constants before saving it")?;
                Ok(Constant::floats(tensor.shape(), &tensor.any_values()?))
            }
            _ => unsupported("it needs a constant where it has a value computed from the input"),
        }
    }

    /// The values of a constant that are weights, and so must be finite.
    pub fn weights(&self) -> Translated<Vec<f32>> {
        if let Self::Stored(tensor) = self {
            check_floats(tensor)?;
            return Ok(tensor.values()?);
        }
        Ok(self.constant()?.values.iter().map(|&value| value as f32).collect())
    }

    /// A constant with its axes in this order.
    pub fn with_axes(&self, axes: &[usize]) -> Translated<Self> {
        if let Self::Stored(tensor) = self {
            return Ok(Self::Stored(tensor.with_axes(axes)));
        }
        let constant = self.constant()?;
        let pick = |all: &[usize]| axes.iter().map(|&axis| all[axis]).collect::<Vec<_>>();
        let strides = pick(&row_major(&constant.shape));
        Ok(Self::Constant(constant.view(0, pick(&constant.shape), &strides)))
    }

    /// The same values under another shape.
    pub fn reshaped(&self, shape: Vec<usize>) -> Translated<Self> {
        if let Self::Probabilities(logits) = self {
            let logits = Self::Signal(logits.clone()).reshaped(shape)?;
            return Ok(Self::Probabilities(logits.signal()?.clone()));
        }
        if count(&shape) != count(self.shape()?) {
            return unsupported(format!("{:?} cannot be reshaped to {shape:?}", self.shape()?));
        }
        Ok(match self.is_constant() {
            true => Self::Constant(Constant { shape, ..self.constant()? }),
            false => Self::Signal(Signal { node: self.signal()?.node, shape }),
        })
    }
}

fn check_floats(tensor: &Tensor) -> Translated<()> {
    let refusal = |holds| unsupported(format!("its tensor {:?} holds {holds}", tensor.name));
    tensor.holds_instead().map_or(Ok(()), refusal)
}
