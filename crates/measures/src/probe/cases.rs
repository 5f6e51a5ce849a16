//! Networks and data for the tests of the costly measures.

use std::collections::HashMap;

use gengap_core::model::{Activation, Graph, Layer, Model, Operation, Window};
use gengap_core::record::{Entry, Measurement};
use gengap_core::{Dataset, Inputs, Loss, Record, Targets};
use serde::Deserialize;
use serde_json::Value;

use crate::tests::{found, layer, measured, model};
use crate::{Options, Subject};

pub(crate) struct Case {
    pub model: Model,
    pub data: Dataset,
    pub options: Options,
    /// From `tools/costly_reference.py`.
    pub expected: Value,
}

#[derive(Deserialize)]
struct Stored {
    shape: Vec<usize>,
    inputs: Vec<f32>,
    labels: Vec<u32>,
    layers: Vec<(Vec<usize>, Vec<f32>, Vec<f32>)>,
    expected: Value,
}

/// A dense layer without a bias.
pub(crate) fn dense(rows: usize, weight: &[f32]) -> Layer {
    layer(&[rows, weight.len() / rows], weight)
}

impl Case {
    /// Dense layers with ReLU between them, on two classes or more.
    pub fn chain(layers: Vec<Layer>, inputs: Vec<f32>, labels: Vec<u32>) -> Self {
        Self::new(Graph::chain(&layers).unwrap(), layers, inputs, labels)
    }

    fn new(graph: Graph, layers: Vec<Layer>, inputs: Vec<f32>, labels: Vec<u32>) -> Self {
        let targets = Targets::Classes { labels, count: graph.outputs().max(2) };
        let data =
            Dataset::new(graph.input_shape().to_vec(), Inputs::Floats(inputs), targets).unwrap();
        let model = model(graph, layers, None);
        Self { model, data, options: Options::default(), expected: Value::Null }
    }

    /// `relu`, `tanh` or `image`.
    pub fn stored(name: &str) -> Self {
        let mut all: HashMap<String, Stored> =
            serde_json::from_str(include_str!("../../tests/fixtures/costly.json")).unwrap();
        let Stored { shape, inputs, labels, layers, expected } = all.remove(name).unwrap();
        let biased = |(shape, weight, bias): (Vec<_>, Vec<_>, _)| Layer {
            bias: Some(bias),
            ..layer(&shape, &weight)
        };
        let layers: Vec<Layer> = layers.into_iter().map(biased).collect();
        let [relu, tanh] = [Activation::Relu, Activation::Tanh].map(Operation::Activation);
        let dense = |layer| Operation::Dense { layer };
        let operations = match name {
            "relu" => vec![dense(0), relu.clone(), dense(1), relu, dense(2)],
            "tanh" => vec![dense(0), tanh, dense(1)],
            _ => vec![
                Operation::Convolution { layer: 0, window: Window::square(3, 1, 1), groups: 1 },
                tanh,
                Operation::Reshape { shape: vec![64] },
                dense(1),
            ],
        };
        let mut graph = Graph::new(&shape).unwrap();
        for operation in operations {
            graph.then(operation, &layers).unwrap();
        }
        let mut case = Self { expected, ..Self::new(graph, layers, inputs, labels) };
        case.model.loss = (name == "tanh").then_some(Loss::Squared);
        case
    }

    pub fn all_stored() -> [Self; 3] {
        ["relu", "tanh", "image"].map(Self::stored)
    }

    /// Every example `times` over, which changes no mean.
    pub fn repeated(self, times: usize) -> Self {
        let examples: Vec<usize> = (0..times).flat_map(|_| 0..self.data.examples()).collect();
        Self { data: self.data.select(&examples).unwrap(), ..self }
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject::Model { model: &self.model, train: Some(&self.data), test: None }
    }

    pub fn record(&self, ids: &[&str]) -> Record {
        let options =
            Options { only: ids.iter().map(|&id| id.to_owned()).collect(), ..self.options.clone() };
        measured(&self.model, Some(&self.data), &options)
    }

    #[track_caller]
    pub fn measure(&self, id: &str) -> Measurement {
        found(&self.record(&[id]), id).clone()
    }

    #[track_caller]
    pub fn reason(&self, id: &str) -> String {
        match self.record(&[id]).measures[id].clone() {
            Entry::Measured(measurement) => panic!("{id} is {measurement:?}"),
            Entry::Skipped { skipped } => skipped,
        }
    }

    #[track_caller]
    pub fn value(&self, id: &str) -> f64 {
        self.measure(id).value.unwrap()
    }

    pub fn wanted(&self, key: &str) -> f64 {
        number(&self.expected[key])
    }
}

#[track_caller]
pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
pub(crate) fn assert_close(found: f64, wanted: f64, tolerance: f64) {
    assert!((found - wanted).abs() <= tolerance * wanted.abs(), "{found} is not {wanted}");
}

/// Within three and a half standard errors.
#[track_caller]
pub(crate) fn assert_covers(found: &Measurement, wanted: f64) {
    let (value, error) = (found.value.unwrap(), found.standard_error.unwrap());
    assert!((value - wanted).abs() <= 3.5 * error, "{value} ± {error} is not {wanted}");
}
