//! Tests of the catalog as a whole, through [`measure`].

mod closed_form;
mod invariance;
mod limits;
mod papers;

use gengap_core::model::{Graph, Layer, Model, Preprocessing};
use gengap_core::random::{normal, stream};
use gengap_core::record::{Entry, Measurement};
use gengap_core::{Dataset, Engine, Inputs, Record, Silent, Targets, predicted_class};

use crate::{Options, Subject, measure};

pub(crate) fn layer(shape: &[usize], weight: &[f32]) -> Layer {
    Layer { name: "layer".to_owned(), shape: shape.to_vec(), weight: weight.to_vec(), bias: None }
}

fn gaussian(count: usize, seed: u64, purpose: &str) -> Vec<f32> {
    let mut stream = stream(seed, purpose, count as u64);
    (0..count).map(|_| normal(&mut stream) as f32).collect()
}

pub(crate) fn model(graph: Graph, layers: Vec<Layer>, init: Option<Vec<Layer>>) -> Model {
    Model { graph, layers, init, preprocessing: Preprocessing::default(), loss: None }
}

fn chain(layers: Vec<Layer>, init: Option<Vec<Layer>>) -> Model {
    model(Graph::chain(&layers).unwrap(), layers, init)
}

/// A dense ReLU network that has moved a little from a Gaussian start.
fn random_network(widths: &[usize], biased: bool, seed: u64) -> Model {
    let start = |(index, pair): (usize, &[usize])| {
        let weight = gaussian(pair[0] * pair[1], seed, &format!("weights {index}"));
        let weight: Vec<f32> = weight.iter().map(|w| w * (2.0 / pair[0] as f32).sqrt()).collect();
        let bias = gaussian(pair[1], seed, "biases").iter().map(|b| 0.1 * b).collect();
        Layer { bias: biased.then_some(bias), ..layer(&[pair[1], pair[0]], &weight) }
    };
    let init: Vec<Layer> = widths.windows(2).enumerate().map(start).collect();
    let mut layers = init.clone();
    for layer in &mut layers {
        let steps = gaussian(layer.parameters(), seed, "steps");
        layer.values_mut().zip(steps).for_each(|(value, step)| *value += 0.05 * step);
    }
    chain(layers, Some(init))
}

fn labelled(inputs: &[f32], labels: &[u32], count: usize) -> Dataset {
    let targets = Targets::Classes { labels: labels.to_vec(), count };
    Dataset::new(vec![inputs.len() / labels.len()], Inputs::Floats(inputs.to_vec()), targets)
        .unwrap()
}

fn valued(inputs: &[f32], values: &[f32]) -> Dataset {
    let targets = Targets::Values { values: values.to_vec(), width: 1 };
    Dataset::new(vec![inputs.len() / values.len()], Inputs::Floats(inputs.to_vec()), targets)
        .unwrap()
}

fn outputs(model: &Model, inputs: &[f32]) -> Vec<f32> {
    let examples = inputs.len() / model.graph.nodes()[0].width();
    Engine::new(&model.graph, examples).forward(&model.layers, inputs).to_vec()
}

/// Gaussian inputs, labelled by the network itself.
fn fitted_data(model: &Model, examples: usize, seed: u64) -> Dataset {
    let inputs = gaussian(examples * model.graph.nodes()[0].width(), seed, "inputs");
    let (outputs, count) = (outputs(model, &inputs), model.graph.outputs());
    let labels: Vec<u32> = outputs.chunks(count).map(|f| predicted_class(f) as u32).collect();
    labelled(&inputs, &labels, count.max(2))
}

pub(crate) fn measured(model: &Model, train: Option<&Dataset>, options: &Options) -> Record {
    let mut record = Record::new("measure");
    measure(Subject::Model { model, train, test: None }, options, &Silent, &mut record).unwrap();
    record
}

#[track_caller]
pub(crate) fn found<'a>(record: &'a Record, id: &str) -> &'a Measurement {
    match &record.measures[id] {
        Entry::Measured(measurement) => measurement,
        Entry::Skipped { skipped } => panic!("{id} was skipped: {skipped}"),
    }
}

#[track_caller]
fn assert_value(record: &Record, id: &str, wanted: f64, tolerance: f64) {
    let value = found(record, id).value.unwrap();
    assert!((value - wanted).abs() <= tolerance * wanted.abs(), "{id} is {value}, not {wanted}");
}

#[track_caller]
fn assert_skipped(record: &Record, id: &str, words: &str) {
    let entry = &record.measures[id];
    assert!(
        matches!(entry, Entry::Skipped { skipped } if skipped.contains(words)),
        "{id}: {entry:?}"
    );
}
