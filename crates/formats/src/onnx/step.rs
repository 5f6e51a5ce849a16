//! One ONNX node with the values of its inputs. It remembers which attributes were read, so that
//! one that nobody understood stops the translation.

use std::cell::Cell;

use super::proto::{self, attribute_type};
use super::value::{Signal, Translated, Value, unsupported};
use crate::weights::tensor::{MAX_AXES, count};

pub struct Step<'a> {
    pub node: &'a proto::Node,
    /// The version of the standard operators.
    pub opset: i64,
    /// `None` for an optional input that is left out.
    inputs: Vec<Option<&'a Value>>,
    was_read: Vec<Cell<bool>>,
}

impl<'a> Step<'a> {
    pub fn new(node: &'a proto::Node, opset: i64, inputs: Vec<Option<&'a Value>>) -> Self {
        Self { node, opset, inputs, was_read: vec![Cell::new(false); node.attribute.len()] }
    }

    /// Adds an input after the node's own.
    pub fn append(&mut self, input: &'a Value) {
        self.inputs.push(Some(input));
    }

    pub fn operator(&self) -> &'a str {
        &self.node.op_type
    }

    pub fn inputs(&self) -> impl Iterator<Item = &'a Value> {
        self.inputs.iter().flatten().copied()
    }

    pub fn optional(&self, index: usize) -> Option<&'a Value> {
        *self.inputs.get(index)?
    }

    pub fn input(&self, index: usize) -> Translated<&'a Value> {
        self.optional(index).map_or_else(|| unsupported("it lacks an input"), Ok)
    }

    /// The first input, which must depend on the model's input.
    pub fn signal(&self) -> Translated<&'a Signal> {
        self.input(0)?.signal()
    }

    /// An attribute of the wrong type stays unread.
    fn attribute(&self, name: &str, kind: i32) -> Option<&'a proto::Attribute> {
        let mut attributes = self.node.attribute.iter().zip(&self.was_read);
        let (attribute, was_read) =
            attributes.find(|(each, _)| each.name == name && each.r#type == kind)?;
        was_read.set(true);
        Some(attribute)
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        Some(self.attribute(name, attribute_type::INT)?.i.unwrap_or(0))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.integer(name).is_some_and(|value| value != 0)
    }

    pub fn float(&self, name: &str) -> Option<f32> {
        Some(self.attribute(name, attribute_type::FLOAT)?.f.unwrap_or(0.0))
    }

    pub fn integers(&self, name: &str) -> Option<&'a [i64]> {
        Some(&self.attribute(name, attribute_type::INTS)?.ints)
    }

    pub fn floats(&self, name: &str) -> Option<&'a [f32]> {
        Some(&self.attribute(name, attribute_type::FLOATS)?.floats)
    }

    pub fn tensor(&self, name: &str) -> Option<&'a proto::TensorProto> {
        self.attribute(name, attribute_type::TENSOR)?.t.as_deref()
    }

    /// A string that must be one of `known`, whose first is the default.
    pub fn choice(&self, name: &str, known: &[&'static str]) -> Translated<&'static str> {
        let Some(text) = self.attribute(name, attribute_type::STRING).map(|each| &each.s) else {
            return Ok(known[0]);
        };
        match known.iter().find(|known| known.as_bytes() == text) {
            Some(known) => Ok(known),
            None => unsupported(format!(
                "its attribute {name} is {:?}, which gengap does not implement",
                String::from_utf8_lossy(text)
            )),
        }
    }

    /// An integer of which gengap implements one value, its default.
    pub fn require(&self, name: &str, default: i64) -> Translated<()> {
        match self.integer(name).filter(|&value| value != default) {
            None => Ok(()),
            Some(value) => unsupported(format!(
                "its attribute {name} is {value}, which gengap does not implement"
            )),
        }
    }

    /// Marks attributes that cannot change the result at inference.
    pub fn ignore(&self, names: &[&str]) {
        let attributes = self.node.attribute.iter().zip(&self.was_read);
        attributes
            .filter(|(each, _)| names.contains(&&*each.name))
            .for_each(|(_, it)| it.set(true));
    }

    /// Integers that early operator sets give as an attribute and later ones as an input.
    pub fn list(&self, name: &str, index: usize) -> Translated<Option<Vec<i64>>> {
        let Some(input) = self.optional(index) else {
            return Ok(self.integers(name).map(<[i64]>::to_vec));
        };
        if count(input.shape()?).is_none_or(|count| count > MAX_AXES) {
            return unsupported(format!("its {name} has too many numbers"));
        }
        Ok(Some(input.constant()?.values.iter().map(|&value| value as i64).collect()))
    }

    /// One number that is given in either of those ways.
    pub fn number(&self, name: &str, index: usize) -> Translated<Option<f64>> {
        let Some(input) = self.optional(index) else { return Ok(self.float(name).map(f64::from)) };
        match *input.constant()?.values {
            [value] => Ok(Some(value)),
            _ => unsupported(format!("its {name} is not a single number")),
        }
    }

    pub fn check_all_was_read(&self) -> Translated<()> {
        match self.node.attribute.iter().zip(&self.was_read).find(|(_, was_read)| !was_read.get()) {
            None => Ok(()),
            Some((attribute, _)) => {
                unsupported(format!("gengap does not implement its attribute {}", attribute.name))
            }
        }
    }
}

/// An axis counted from the front, where a negative one counts from the back.
pub fn axis(axis: i64, rank: usize) -> Translated<usize> {
    match usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }) {
        Ok(axis) if axis < rank => Ok(axis),
        _ => unsupported(format!("a value of rank {rank} has no axis {axis}")),
    }
}

pub fn axes(axes: &[i64], rank: usize) -> Translated<Vec<usize>> {
    axes.iter().map(|&each| axis(each, rank)).collect()
}
