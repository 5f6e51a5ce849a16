//! Training steps against finite differences of a naive f64 objective.

use gengap_core::model::{Architecture, Graph, Layer};
use gengap_core::random::{normal, stream};
use gengap_core::{Dataset, Engine, ErrorKind, Inputs, Loss, Targets};

use crate::{DropoutForm, Optimizer, Schedule, Settings, Trainer};

const SHAPE: [usize; 3] = [2, 4, 4];

fn settings() -> Settings {
    Settings {
        loss: Loss::Squared,
        dropout: 0.0,
        dropout_form: DropoutForm::Sampled,
        lower_dropout: Vec::new(),
        epochs: 1,
        stop_loss: None,
        optimizer: Optimizer::Sgd,
        lr: 1.0,
        momentum: 0.0,
        weight_decay: 0.0,
        batch_size: usize::MAX,
        schedule: Schedule::Constant,
        augment: Default::default(),
        shuffle: true,
        seed: 0,
    }
}

fn data(examples: usize) -> Dataset {
    let stream = &mut stream(1, "test", 0);
    let inputs = (0..examples * 32).map(|_| (2.0 * normal(stream) as f32).max(-0.5)).collect();
    let labels = (0..examples as u32).map(|example| example % 3).collect();
    Dataset::new(SHAPE.to_vec(), Inputs::Floats(inputs), Targets::Classes { labels, count: 3 })
        .unwrap()
}

fn network(arch: &str) -> (Graph, Vec<Layer>) {
    let (graph, mut layers) =
        arch.parse::<Architecture>().unwrap().build(&SHAPE, 3, true, &|_| Ok(())).unwrap();
    Architecture::initialize(&mut layers, 0);
    (graph, layers)
}

/// The layers and the epochs' losses after training.
fn train(arch: &str, data: &Dataset, settings: &Settings) -> (Vec<Layer>, Vec<f64>) {
    let (graph, layers) = network(arch);
    let mut trainer = Trainer::new(&graph, layers, data, settings, None).unwrap();
    while !trainer.is_finished() {
        trainer.step().unwrap();
    }
    let (layers, history) = trainer.finish().unwrap();
    (layers, history.iter().map(|epoch| epoch.loss).collect())
}

fn flat(layers: &[Layer]) -> Vec<f64> {
    layers.iter().flat_map(Layer::values).map(|&value| f64::from(value)).collect()
}

/// The gradient that one full-batch step of rate 1 followed, and its objective.
fn gradient(arch: &str, data: &Dataset, settings: &Settings) -> (Vec<f64>, f64) {
    let (after, losses) = train(arch, data, settings);
    (
        flat(&network(arch).1).iter().zip(flat(&after)).map(|(w, moved)| w - moved).collect(),
        losses[0],
    )
}

/// A dense network's objective with the explicit regularizer, with the values of [`flat`].
fn objective(layers: &[Layer], mut values: &[f64], data: &Dataset, settings: &Settings) -> f64 {
    let Inputs::Floats(inputs) = data.inputs() else { unreachable!() };
    let mut rows: Vec<Vec<f64>> =
        inputs.chunks(32).map(|row| row.iter().map(|&x| x.into()).collect()).collect();
    let mut total = 0.0;
    for (index, layer) in layers.iter().enumerate() {
        let (weights, biases) =
            values.split_off(..layer.parameters()).unwrap().split_at(layer.weight.len());
        let is_last = index + 1 == layers.len();
        for row in &mut rows {
            let terms =
                |unit: usize| row.iter().zip(&weights[unit * row.len()..]).map(|(a, w)| a * w);
            if is_last {
                let squares: f64 = (0..3).flat_map(terms).map(|term| term * term).sum();
                total += settings.dropout / (1.0 - settings.dropout) * squares;
            }
            let sums = (0..layer.rows()).map(|unit| terms(unit).sum::<f64>() + biases[unit]);
            *row = sums.map(|sum| if is_last { sum } else { sum.max(0.0) }).collect();
        }
    }
    for (example, outputs) in rows.iter().enumerate() {
        total += match settings.loss {
            Loss::Squared => {
                (0..3).map(|j| (outputs[j] - f64::from(j == example % 3)).powi(2)).sum()
            }
            _ => outputs.iter().map(|output| output.exp()).sum::<f64>().ln() - outputs[example % 3],
        };
    }
    total / rows.len() as f64
}

#[test]
fn dense_gradients_match_finite_differences() {
    let explicit = Settings { dropout: 0.4, dropout_form: DropoutForm::Explicit, ..settings() };
    let cross_entropy = Settings { loss: Loss::CrossEntropy, ..settings() };
    for (arch, examples) in [("linear", 5), ("mlp:9", 70), ("mlp:7,6,5", 9), ("mlp:5,4", 260)] {
        let (data, layers) = (data(examples), network(arch).1);
        for settings in [&settings(), &cross_entropy, &explicit] {
            let (found, loss) = gradient(arch, &data, settings);
            let mut values = flat(&layers);
            assert!((loss - objective(&layers, &values, &data, settings)).abs() < 1e-5);
            for (index, found) in found.into_iter().enumerate() {
                let [above, below, _] = [1e-8, -2e-8, 1e-8].map(|change| {
                    values[index] += change;
                    objective(&layers, &values, &data, settings)
                });
                let wanted = (above - below) / 2e-8;
                assert!((found - wanted).abs() < 1e-5, "{arch} {index}: {found} is not {wanted}");
            }
        }
    }
}

#[test]
fn convolutional_gradients_match_the_engine() {
    let data = data(6);
    let Inputs::Floats(inputs) = data.inputs() else { unreachable!() };
    for arch in [
        "conv:3,conv:4,pool,dense:7,dense:5",
        "conv:3,pool",
        "pool,dense:4",
        "cnn:6",
        "pool,conv:3,pool,conv:2",
        "conv:2,pool,pool,conv:20",
    ] {
        let (graph, layers) = network(arch);
        let mut engine = Engine::new(&graph, 6);
        let outputs = engine.forward(&layers, inputs).iter().enumerate();
        let d_outputs: Vec<f32> =
            outputs.map(|(at, f)| (f - f32::from(at % 3 == at / 3 % 3)) / 3.0).collect();
        let mut wanted: Vec<Layer> = layers.iter().map(Layer::zeroed).collect();
        engine.backward(&layers, &d_outputs, Some(&mut wanted), None);
        for (found, wanted) in gradient(arch, &data, &settings()).0.into_iter().zip(flat(&wanted)) {
            assert!((found - wanted).abs() < 1e-5, "{arch}: {found} is not {wanted}");
        }
    }
}

#[test]
fn the_mean_sampled_dropout_loss_and_gradient_are_the_explicit_ones() {
    const DRAWS: u64 = 2000;
    let (data, sampled) = (data(20), Settings { dropout: 0.7, ..settings() });
    let joined = |settings: &Settings| {
        let (mut values, loss) = gradient("mlp:6,5", &data, settings);
        values.push(loss);
        values
    };
    let explicit = joined(&Settings { dropout_form: DropoutForm::Explicit, ..sampled.clone() });
    let draws: Vec<_> =
        (0..DRAWS).map(|seed| joined(&Settings { seed, ..sampled.clone() })).collect();
    let mut error = 0.0;
    for (index, explicit) in explicit.iter().enumerate() {
        let moment = |power| {
            draws.iter().map(|draw| (draw[index] - explicit).powi(power)).sum::<f64>()
                / DRAWS as f64
        };
        error = (moment(2) / DRAWS as f64).sqrt();
        assert!(moment(1).abs() <= 4.5 * error + 1e-6, "{index}: off by {}", moment(1));
    }
    // The regularizer is large enough beside the noise for its absence to be seen.
    let regularizer = explicit.last().unwrap() - joined(&settings()).last().unwrap();
    assert!(regularizer > 20.0 * error, "{regularizer} against {error}");
}

#[test]
fn a_trainer_restored_at_any_step_ends_with_the_same_weights() {
    let (data, arch) = (data(22), "conv:3,dense:8,dense:5");
    let augment = "shift:1,flip".parse().unwrap();
    let base = Settings {
        epochs: 3,
        batch_size: 8,
        lr: 0.01,
        dropout: 0.3,
        momentum: 0.9,
        augment,
        ..settings()
    };
    for settings in [
        &base,
        &Settings { optimizer: Optimizer::Adam, schedule: Schedule::Cosine, ..base.clone() },
    ] {
        let (graph, layers) = network(arch);
        let mut trainer = Trainer::new(&graph, layers.clone(), &data, settings, None).unwrap();
        while !trainer.is_finished() {
            trainer.step().unwrap();
            let names = trainer.state();
            let state: Vec<_> =
                (0..names.len()).map(|index| trainer.read_state(index).unwrap()).collect();
            let load = |name: &str, _: &[usize]| {
                Ok(state[names.iter().position(|(held, _)| held == name).unwrap()].clone())
            };
            let position = trainer.position().clone();
            trainer = Trainer::new(&graph, layers.clone(), &data, settings, None).unwrap();
            trainer.restore(position, load).unwrap();
        }
        let (layers, history) = trainer.finish().unwrap();
        assert_eq!(
            (layers, history.iter().map(|epoch| epoch.loss).collect()),
            train(arch, &data, settings)
        );
    }
}

#[test]
fn a_diverging_run_stops_within_a_few_steps() {
    let (data, settings) = (data(20), Settings { lr: 50.0, epochs: 100, ..settings() });
    let (graph, layers) = network("mlp:9");
    let mut trainer = Trainer::new(&graph, layers, &data, &settings, None).unwrap();
    let error = (0..4).find_map(|_| trainer.step().err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::Diverged);
    assert!(error.cause().ends_with("--lr 0.1"), "{error}");
}
