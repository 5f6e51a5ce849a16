//! Layers with Gaussian weights, forward and backward.

use gengap_core::Engine;
use gengap_core::model::{Graph, Layer, tensors_mut};
use gengap_core::random::{Stream, normal};
use gengap_kernels::pointwise::add_rows;
use gengap_kernels::{Operand, Start, Target, Team, product};

use super::tensor::GaussianTensor;

/// Keeps a deviation positive where a layer without biases reads only zeros.
const LEAST_VARIANCE: f32 = 1e-30;

/// Given its input, each sum of a dense layer is Gaussian, so no weight is ever drawn.
pub struct Dense {
    pub weight: GaussianTensor,
    pub bias: Option<GaussianTensor>,
    units: usize,
    /// examples × inputs.
    pub input: Vec<f32>,
    squares: Vec<f32>,
    /// examples × units: each sum's mean and deviation, and the error's gradient in them.
    pub mean: Vec<f32>,
    pub deviation: Vec<f32>,
    pub d_mean: Vec<f32>,
    pub d_deviation: Vec<f32>,
    noise: Vec<f32>,
}

impl Dense {
    pub fn new(weight: GaussianTensor, bias: Option<GaussianTensor>, units: usize) -> Self {
        let [input, squares, mean, deviation, d_mean, d_deviation, noise] = Default::default();
        Self { weight, bias, units, input, squares, mean, deviation, d_mean, d_deviation, noise }
    }

    /// Examples, inputs and units.
    fn sizes(&self) -> [usize; 3] {
        let inputs = self.weight.mean.len() / self.units;
        [self.input.len() / inputs, inputs, self.units]
    }

    /// Finds the sums' means and deviations from `input`.
    pub fn forward(&mut self, team: &Team) {
        let [n, inputs, units] = self.sizes();
        self.squares.clear();
        self.squares.extend(self.input.iter().map(|value| value * value));
        let bias = self.bias.as_ref();
        for (values, weights, bias, sums) in [
            (&self.input, &self.weight.mean, bias.map(|it| &*it.mean), &mut self.mean),
            (
                &self.squares,
                &self.weight.variance,
                bias.map(|it| &*it.variance),
                &mut self.deviation,
            ),
        ] {
            sums.resize(n * units, 0.0);
            let weights = Operand::matrix(weights, units, inputs).transposed();
            let sums = Target::matrix(sums, n, units);
            product(team, Operand::matrix(values, n, inputs), weights, Start::bias(bias), sums);
        }
        self.deviation.iter_mut().for_each(|value| *value = (*value + LEAST_VARIANCE).sqrt());
        self.d_mean.resize(n * units, 0.0);
        self.d_deviation.resize(n * units, 0.0);
    }

    /// Draws the sums, and applies ReLU.
    pub fn draw(&mut self, stream: &mut Stream, output: &mut Vec<f32>) {
        self.noise.clear();
        self.noise.extend(self.mean.iter().map(|_| normal(stream) as f32));
        let sums = self.mean.iter().zip(&self.deviation).zip(&self.noise);
        output.clear();
        output.extend(sums.map(|((mean, deviation), noise)| (mean + deviation * noise).max(0.0)));
    }

    /// Takes the gradient in what [`Self::draw`] gave back to the means and deviations.
    pub fn vjp(&mut self, output: &[f32], d_output: &[f32]) {
        for (i, (&output, &gradient)) in output.iter().zip(d_output).enumerate() {
            self.d_mean[i] = if output > 0.0 { gradient } else { 0.0 };
            self.d_deviation[i] = self.d_mean[i] * self.noise[i];
        }
    }

    /// Finds the gradient in the weights and, if it is wanted, in the input.
    pub fn backward(&mut self, team: &Team, d_input: Option<&mut Vec<f32>>) {
        let [n, inputs, units] = self.sizes();
        let pairs = self.d_deviation.iter_mut().zip(&self.deviation);
        pairs.for_each(|(gradient, deviation)| *gradient /= 2.0 * deviation);
        let (d_mean, d_variance) = (&self.d_mean, &self.d_deviation);
        for (d_sums, values, gradient) in [
            (d_mean, &self.input, &mut self.weight.d_mean),
            (d_variance, &self.squares, &mut self.weight.d_variance),
        ] {
            let d_sums = Operand::matrix(d_sums, n, units).transposed();
            let gradient = Target::matrix(gradient, units, inputs);
            product(team, d_sums, Operand::matrix(values, n, inputs), Start::Zero, gradient);
        }
        if let Some(bias) = &mut self.bias {
            add_rows(d_mean, &mut bias.d_mean);
            add_rows(d_variance, &mut bias.d_variance);
        }
        let Some(d_input) = d_input else { return };
        d_input.resize(n * inputs, 0.0);
        let back = |d_sums: &[f32], weights: &[f32], start: Start<'_>, out: &mut [f32]| {
            let (d_sums, weights) =
                (Operand::matrix(d_sums, n, units), Operand::matrix(weights, units, inputs));
            product(team, d_sums, weights, start, Target::matrix(out, n, inputs));
        };
        back(d_variance, &self.weight.variance, Start::Zero, d_input);
        d_input.iter_mut().zip(&self.input).for_each(|(gradient, value)| *gradient *= 2.0 * value);
        back(d_mean, &self.weight.mean, Start::Target, d_input);
    }
}

/// Convolutions share their weights between positions, so these are drawn, once for each batch.
pub struct Convolutions {
    /// Each layer's weight, then its bias if it has one.
    pub tensors: Vec<GaussianTensor>,
    pub input: Vec<f32>,
    engine: Engine,
    drawn: Vec<Layer>,
    gradients: Vec<Layer>,
}

impl Convolutions {
    pub fn new(
        graph: &Graph,
        layers: &[Layer],
        tensors: Vec<GaussianTensor>,
        batch: usize,
    ) -> Self {
        let drawn: Vec<Layer> = layers.iter().map(Layer::zeroed).collect();
        let engine = Engine::with_team(graph, batch, Team::new(rayon::current_num_threads()));
        Self { tensors, input: Vec::new(), engine, gradients: drawn.clone(), drawn }
    }

    pub fn forward(&mut self, stream: &mut Stream, output: &mut Vec<f32>) {
        for (tensor, drawn) in self.tensors.iter().zip(tensors_mut(&mut self.drawn)) {
            for ((drawn, mean), variance) in
                drawn.iter_mut().zip(&tensor.mean).zip(&tensor.variance)
            {
                *drawn = mean + variance.sqrt() * normal(stream) as f32;
            }
        }
        self.engine.forward(&self.drawn, &self.input).clone_into(output);
    }

    pub fn backward(&mut self, d_output: &[f32]) {
        self.engine.backward(&self.drawn, d_output, Some(&mut self.gradients), None);
        let each = tensors_mut(&mut self.drawn).zip(tensors_mut(&mut self.gradients));
        for (tensor, (drawn, gradient)) in self.tensors.iter_mut().zip(each) {
            for (i, gradient) in gradient.iter_mut().enumerate() {
                let derivative = (drawn[i] - tensor.mean[i]) / (2.0 * tensor.variance[i]);
                (tensor.d_mean[i], tensor.d_variance[i]) = (*gradient, *gradient * derivative);
                *gradient = 0.0;
            }
        }
    }
}
