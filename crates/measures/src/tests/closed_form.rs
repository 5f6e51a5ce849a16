//! Every closed-form measure against NumPy and PyTorch. `tools/measure_fixtures.py` wrote the file.

use std::collections::BTreeMap;

use gengap_core::Sampling;
use gengap_core::model::{Activation, Operation, Pooling, Window};
use serde::Deserialize;

use super::*;
use crate::{Cost, Need, Part, registry};

#[derive(Deserialize)]
struct Case {
    layers: Vec<Stored>,
    init: Option<Vec<Stored>>,
    x: Vec<f32>,
    y: Vec<f32>,
    classes: Option<usize>,
    copies: usize,
    symmetrized: bool,
    range: Option<[f64; 2]>,
    measures: BTreeMap<String, f64>,
}

#[derive(Deserialize)]
struct Stored {
    shape: Vec<usize>,
    weight: Vec<f32>,
    bias: Option<Vec<f32>>,
}

fn cases() -> BTreeMap<String, Case> {
    serde_json::from_str(include_str!("../../tests/fixtures/closed_form.json")).unwrap()
}

fn layers(stored: &[Stored]) -> Vec<Layer> {
    let load = |one: &Stored| Layer { bias: one.bias.clone(), ..layer(&one.shape, &one.weight) };
    stored.iter().map(load).collect()
}

fn branched_graph(layers: &[Layer]) -> Graph {
    let mut graph = Graph::new(&[2, 7, 4]).unwrap();
    let mut push = |operation, inputs: &[usize]| graph.push(operation, inputs, layers).unwrap();
    let relu = Operation::Activation(Activation::Relu);
    let window =
        Window { kernel: [3, 2], stride: [2, 1], dilation: [1, 2], ..Window::square(1, 1, 1) };
    let shared = Operation::Convolution { layer: 1, window: Window::square(3, 1, 1), groups: 1 };
    let affine =
        Operation::Affine { scale: vec![0.5, -2.0, 1.5, 1.0], shift: vec![0.25, 0.0, -1.0, 2.0] };
    let pool = |pooling, kernel| Operation::Pool {
        pooling,
        window: Window::square(kernel, 2, kernel - 2),
    };

    let a = push(Operation::Convolution { layer: 0, window, groups: 2 }, &[0]);
    let a = push(relu.clone(), &[a]);
    let b = push(shared.clone(), &[a]);
    let b = push(Operation::Activation(Activation::LeakyRelu { slope: 0.125 }), &[b]);
    let b = push(shared, &[b]);
    let b = push(affine, &[b]);
    let a = push(Operation::Add, &[a, b]);
    let a = push(relu, &[a]);
    let means = [Pooling::Mean, Pooling::MeanWithin { before: [0; 2], after: [0; 2] }]
        .map(|pooling| push(pool(pooling, 3), &[a]));
    let pooled = [push(pool(Pooling::Max, 2), &[a]), push(Operation::Add, &means)];
    let top = push(Operation::Concatenate, &pooled);
    let top = push(Operation::Reshape { shape: vec![32] }, &[top]);
    push(Operation::Dense { layer: 2 }, &[top]);
    graph
}

#[test]
fn measures_match_the_references() {
    for (name, case) in cases() {
        println!("{name}");
        let network = match (&case.init, layers(&case.layers)) {
            (Some(init), trained) => chain(trained, Some(layers(init))),
            (None, trained) => model(branched_graph(&trained), trained, None),
        };
        let (x, y) = (case.x.repeat(case.copies), case.y.repeat(case.copies));
        let data = match case.classes {
            Some(count) => labelled(&x, &Vec::from_iter(y.iter().map(|&y| y as u32)), count),
            None => valued(&x, &y),
        };
        let sampling = Sampling { symmetrized: case.symmetrized, ..Sampling::default() };
        let options =
            Options { dropout: Some(0.25), range: case.range, sampling, ..Options::default() };
        let record = measured(&network, Some(&data), &options);
        for (id, &wanted) in &case.measures {
            assert_value(&record, id, wanted, 1e-4);
        }
    }
}

#[test]
fn every_closed_form_measure_has_a_reference() {
    let cases = cases();
    let cheap = registry().filter(|measure| measure.cost == Cost::Cheap);
    // Tail exponents need large layers, and are tested beside their fit.
    for measure in cheap.filter(|measure| !measure.needs.contains(&Need::Norms(Part::PowerLaw))) {
        // Autograd and every mask check this one, in tests/python/test_dropout.py.
        let id = measure.id;
        assert!(
            id == "dropout_cross_entropy"
                || cases.values().any(|case| case.measures.contains_key(id)),
            "{id} has none"
        );
    }
}

#[test]
fn scores_match_hand_worked_cases() {
    let identity = chain(vec![layer(&[1, 1], &[1.0])], None);
    let (train, test) = (valued(&[1.0, 2.0], &[1.0, 4.0]), valued(&[0.0], &[3.0]));
    let subject = Subject::Model { model: &identity, train: Some(&train), test: Some(&test) };
    let mut record = Record::new("measure");
    measure(subject, &Options::default(), &Silent, &mut record).unwrap();
    let (train, gap) = (record.train.unwrap().scores, record.gap.unwrap());
    assert_eq!((train.loss, train.rmse, train.mae), (2.0, Some(2.0_f64.sqrt()), Some(1.0)));
    assert_eq!((gap.loss, gap.mae, gap.error), (7.0, Some(2.0), None));
    assert_eq!((record.classes, record.train_margins), (None, None));

    // The margins are 2, 0, −1 and 3, and the tie goes to the wrong class.
    let data = labelled(&[2.0, 0.0, 1.0, -3.0], &[1, 1, 0, 0], 2);
    let record =
        measured(&identity, Some(&data), &Options { margin: Some(4.0), ..Options::default() });
    assert_eq!((record.classes, record.train.unwrap().scores.error), (Some(2), Some(0.5)));
    assert_value(&record, "margin", 4.0, 0.0);
    assert_value(&record, "ramp_loss", (0.5 + 1.0 + 1.0 + 0.25) / 4.0, 1e-12);
    assert_eq!(record.train_margins.unwrap().counts.iter().sum::<usize>(), 4);
}

#[test]
fn the_rank_survives_rare_features_and_odd_units() {
    // Forty features are each seen once; one more is tiny, one is huge, and one repeats that.
    let (examples, width) = (3000, 44);
    let noise = gaussian(2 * examples, 0, "features");
    let mut inputs = vec![0.0; examples * width];
    for (example, row) in inputs.chunks_mut(width).enumerate() {
        let (tiny, huge) = (1e-9 * noise[2 * example], 1e9 * noise[2 * example + 1]);
        row[40..43].copy_from_slice(&[tiny, huge, huge / 3.0]);
        row[example / 75] = f32::from(example % 75 == 0);
    }
    let network = random_network(&[width, 1], false, 0);
    for (kept, rank) in [(examples, 42.0), (100, 4.0), (2, 2.0)] {
        let data = valued(&inputs[..kept * width], &vec![0.0; kept]);
        let record = measured(&network, Some(&data), &Options::default());
        assert_value(&record, "data_norm", (kept as f64 * rank).sqrt(), 1e-12);
    }
}
