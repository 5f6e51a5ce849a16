//! The engine against a naive f64 twin and its finite differences.

use gengap_kernels::Team;

use super::Engine;
use crate::model::{Activation, Graph, Layer, Operation, Pooling, Window};
use crate::random::{Rng, Stream, normal, stream};
use crate::{Loss, Targets};

/// One example's outputs, with each layer's weights and then biases given in f64.
fn twin(graph: &Graph, layers: &[Layer], parameters: &[Vec<f64>], input: &[f64]) -> Vec<f64> {
    let mut values = vec![input.to_vec()];
    for node in &graph.nodes()[1..] {
        let (x, from) = (&values[node.inputs[0]], &graph.nodes()[node.inputs[0]].shape);
        let positions = node.width() / node.shape[0];
        // The (tap, input index) pairs of one channel under output index `at`.
        let under = |window: &Window, channel: usize, at: usize| -> Vec<(usize, usize)> {
            let at = [at % positions / node.shape[2], at % node.shape[2]];
            let taps = 0..window.kernel[0] * window.kernel[1];
            taps.filter_map(|tap| {
                let steps = [tap / window.kernel[1], tap % window.kernel[1]];
                let [y, x] = [0, 1].map(|axis| {
                    (at[axis] * window.stride[axis] + steps[axis] * window.dilation[axis])
                        .wrapping_sub(window.before[axis])
                });
                (y < from[1] && x < from[2]).then(|| (tap, (channel * from[1] + y) * from[2] + x))
            })
            .collect()
        };
        let bias = |layer: usize, unit: usize| {
            parameters[layer].get(layers[layer].weight.len() + unit).unwrap_or(&0.0)
        };
        let joined: Vec<f64> =
            node.inputs.iter().flat_map(|&input| values[input].clone()).collect();
        let value = |at: usize| match &node.operation {
            Operation::Input | Operation::Reshape { .. } | Operation::Concatenate => joined[at],
            &Operation::Transpose { rows } => joined[at % rows * (joined.len() / rows) + at / rows],
            &Operation::Dense { layer } => {
                x.iter().zip(&parameters[layer][at * x.len()..]).map(|(x, w)| x * w).sum::<f64>()
                    + bias(layer, at)
            }
            &Operation::Convolution { layer, window, groups } => {
                let (filter, channels) = (at / positions, from[0] / groups);
                let first = filter / (node.shape[0] / groups) * channels;
                let mut sum = *bias(layer, filter);
                for channel in 0..channels {
                    let kernel =
                        (filter * channels + channel) * window.kernel[0] * window.kernel[1];
                    for (tap, source) in under(&window, first + channel, at) {
                        sum += parameters[layer][kernel + tap] * x[source];
                    }
                }
                sum
            }
            Operation::Activation(Activation::Relu) => x[at].max(0.0),
            Operation::Activation(_) => x[at].tanh(),
            Operation::Pool { pooling, window } => {
                let seen: Vec<f64> = under(window, at / positions, at)
                    .iter()
                    .map(|&(_, source)| x[source])
                    .collect();
                match pooling {
                    Pooling::Max => seen.iter().copied().fold(f64::MIN, f64::max),
                    Pooling::Mean => {
                        seen.iter().sum::<f64>() / (window.kernel[0] * window.kernel[1]) as f64
                    }
                    Pooling::MeanWithin { .. } => seen.iter().sum::<f64>() / seen.len() as f64,
                }
            }
            Operation::Affine { scale, shift } => {
                f64::from(scale[at / positions]) * x[at] + f64::from(shift[at / positions])
            }
            Operation::Add => node.inputs.iter().map(|&input| values[input][at]).sum(),
        };
        values.push((0..node.width()).map(value).collect());
    }
    values.pop().unwrap()
}

fn gaussians(count: usize, stream: &mut Stream) -> Vec<f32> {
    (0..count).map(|_| 0.4 * normal(stream) as f32).collect()
}

/// A graph with every kind of node, a random first convolution and a layer that is used twice.
fn tangle(stream: &mut Stream) -> (Graph, Vec<Layer>) {
    let mut pair = |low: usize, high: usize| [0; 2].map(|_| stream.random_range(low..=high));
    let window = Window {
        kernel: pair(1, 3),
        stride: pair(1, 3),
        dilation: pair(1, 2),
        before: pair(0, 3),
        after: pair(1, 2),
    };
    let groups = pair(1, 2)[0];
    let mut layer = |shape: &[usize], biased: bool| Layer {
        name: String::new(),
        shape: shape.to_vec(),
        weight: gaussians(shape.iter().product(), stream),
        bias: biased.then(|| gaussians(shape[0], stream)),
    };
    let mut layers = vec![
        layer(&[6, 4 / groups, window.kernel[0], window.kernel[1]], true),
        layer(&[6, 2, 3, 3], false),
    ];
    let mut graph = Graph::new(&[4, 9, 8]).unwrap();
    let mut push = |operation, inputs: &[usize]| graph.push(operation, inputs, &layers).unwrap();
    let pool = |pooling, stride| Operation::Pool { pooling, window: Window::square(3, stride, 1) };
    let shared = Operation::Convolution { layer: 1, window: Window::square(3, 1, 1), groups: 3 };
    let scaled =
        push(Operation::Affine { scale: vec![1.0, -2.0, 0.5, 1.5], shift: vec![0.1; 4] }, &[0]);
    let first = push(Operation::Convolution { layer: 0, window, groups }, &[scaled]);
    let smooth = push(Operation::Activation(Activation::Tanh), &[first]);
    let second = push(shared.clone(), &[smooth]);
    let rectified = push(Operation::Activation(Activation::Relu), &[second]);
    let third = push(shared, &[rectified]);
    let sum = push(Operation::Add, &[third, first, third]);
    let pooled =
        [Pooling::Max, Pooling::Mean, Pooling::MeanWithin { before: [0; 2], after: [0; 2] }]
            .map(|pooling| push(pool(pooling, 2), &[sum]));
    let joined = push(Operation::Concatenate, &pooled);
    let width = graph.nodes()[joined].width();
    layers.push(layer(&[3, width], true));
    for shape in [vec![2, 3, width / 6], vec![width]] {
        graph.then(Operation::Reshape { shape }, &layers).unwrap();
    }
    graph.then(Operation::Dense { layer: 2 }, &layers).unwrap();
    (graph, layers)
}

fn dot(a: &[Layer], b: &[Layer]) -> f64 {
    let pairs = a.iter().flat_map(Layer::values).zip(b.iter().flat_map(Layer::values));
    pairs.map(|(a, b)| f64::from(a * b)).sum()
}

#[track_caller]
fn assert_close(found: f64, wanted: f64) {
    assert!((found - wanted).abs() < 1e-3 * (1.0 + wanted.abs()), "{found} is not {wanted}");
}

#[test]
fn values_gradients_and_add_hvps_match_finite_differences_of_the_twin() {
    const EXAMPLES: usize = 3;
    let targets = Targets::Classes { labels: vec![2, 0, 1], count: 3 };
    for seed in 0..24 {
        let stream = &mut stream(seed, "engine", 0);
        let (graph, layers) = tangle(stream);
        let width = graph.nodes()[0].width();
        let [inputs, nudge] = [0; 2].map(|_| gaussians(EXAMPLES * width, stream));
        let [u, v] = [0; 2].map(|_| {
            let mut direction = layers.clone();
            direction
                .iter_mut()
                .flat_map(Layer::values_mut)
                .for_each(|value| *value = normal(stream) as f32);
            direction
        });
        // The cross-entropy at weights + a·u + b·v and inputs + c·nudge.
        let loss = |a: f64, b: f64, c: f64| -> f64 {
            let moved = |l: usize| {
                let values = layers[l].values().zip(u[l].values()).zip(v[l].values());
                values
                    .map(|((&w, &u), &v)| f64::from(w) + a * f64::from(u) + b * f64::from(v))
                    .collect()
            };
            let parameters: Vec<Vec<f64>> = (0..layers.len()).map(moved).collect();
            let inputs: Vec<f64> =
                inputs.iter().zip(&nudge).map(|(&x, &n)| f64::from(x) + c * f64::from(n)).collect();
            let losses = inputs.chunks(width).zip([2, 0, 1]).map(|(input, label)| {
                let outputs = twin(&graph, &layers, &parameters, input);
                outputs.iter().map(|output| (output - outputs[label]).exp()).sum::<f64>().ln()
            });
            losses.sum()
        };

        let mut engine = Engine::with_team(&graph, EXAMPLES + 2, Team::new(2));
        engine.forward(&u, &gaussians((EXAMPLES + 2) * width, stream));
        let outputs = engine.forward(&layers, &inputs).to_vec();
        let mut curved = engine.jvp(&layers, &v).to_vec();
        let (mut d_outputs, mut total) = (outputs.clone(), 0.0);
        for (example, outputs) in outputs.chunks(3).enumerate() {
            total += Loss::CrossEntropy.at(
                outputs,
                &targets,
                example,
                &mut d_outputs[3 * example..][..3],
            );
            Loss::CrossEntropy.hvp(outputs, &mut curved[3 * example..][..3]);
        }
        let [mut gradient, mut product] =
            [0; 2].map(|_| layers.iter().map(Layer::zeroed).collect::<Vec<_>>());
        let mut d_inputs = inputs.clone();
        engine.backward(&layers, &d_outputs, Some(&mut gradient), Some(&mut d_inputs));
        engine.add_hvp(&layers, &v, &d_outputs, &curved, &mut product);

        let h = 1e-7;
        assert_close(total, loss(0.0, 0.0, 0.0));
        assert_close(dot(&gradient, &u), (loss(h, 0.0, 0.0) - loss(-h, 0.0, 0.0)) / (2.0 * h));
        let along_nudge = d_inputs.iter().zip(&nudge).map(|(d, n)| f64::from(d * n)).sum();
        assert_close(along_nudge, (loss(0.0, 0.0, h) - loss(0.0, 0.0, -h)) / (2.0 * h));
        let h = 1e-6;
        let mixed = loss(h, h, 0.0) - loss(h, -h, 0.0) - loss(-h, h, 0.0) + loss(-h, -h, 0.0);
        assert_close(dot(&product, &u) / 10.0, mixed / (40.0 * h * h));
    }
}

#[test]
fn every_activation_has_the_derivatives_of_its_value() {
    use Activation::*;
    // The values at −0.7 are PyTorch's.
    let cases = [
        (Relu, 0.0),
        (LeakyRelu { slope: 0.1 }, -0.07),
        (Clip { low: -0.5, high: 6.0 }, -0.5),
        (Sigmoid, 0.331_812),
        (Tanh, -0.604_368),
        (Gelu, -0.169_375),
        (GeluTanh, -0.169_430),
        (Silu, -0.232_269),
        (Elu { alpha: 1.0 }, -0.503_415),
        (Softplus, 0.403_186),
        (HardSigmoid { slope: 1.0 / 6.0, offset: 0.5 }, 0.383_333),
        (HardSwish, -0.268_333),
    ];
    for (activation, value) in cases {
        assert!((activation.at(-0.7)[0] - value).abs() < 2e-6, "{activation:?}");
        for x in [-4.0, -0.7, 0.3, 2.2, 7.0] {
            let [below, at, above] = [x - 0.01, x, x + 0.01].map(|x| activation.at(x));
            for order in 0..2 {
                assert_close(
                    f64::from(at[order + 1]),
                    f64::from(above[order] - below[order]) / 0.02,
                );
            }
        }
    }
}
