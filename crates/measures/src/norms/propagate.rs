//! Feeding all ones through a graph whose parameters are replaced by |w|^p, in f64 and with a
//! separate exponent, so that no depth overflows.

use gengap_core::model::{Graph, Layer, Node, Operation, Pooling, Window};
use gengap_core::{Observer, Result};
use gengap_linalg::Matrix;

#[derive(Clone, Copy, Debug)]
pub(super) enum Power {
    One,
    OneAndAHalf,
    Two,
}

impl Power {
    pub fn exponent(self) -> f64 {
        match self {
            Self::One => 1.0,
            Self::OneAndAHalf => 1.5,
            Self::Two => 2.0,
        }
    }

    #[inline(always)]
    fn of(self, parameter: f32) -> f64 {
        let size = f64::from(parameter).abs();
        match self {
            Self::One => size,
            Self::OneAndAHalf => size * size.sqrt(),
            Self::Two => size * size,
        }
    }
}

/// Non-negative numbers `values · exp(ln)`, where the largest of `values` is 1 unless all are 0.
#[derive(Clone, Default)]
struct Scaled {
    values: Vec<f64>,
    ln: f64,
}

impl Scaled {
    fn new(mut values: Vec<f64>, ln: f64) -> Self {
        let top = values.iter().copied().fold(0.0, f64::max);
        if top > 0.0 {
            values.iter_mut().for_each(|value| *value /= top);
        }
        Self { values, ln: ln + top.ln() }
    }

    /// The values in units of `exp(ln)`, which is at least this one's own.
    fn in_units(&self, ln: f64) -> impl Iterator<Item = f64> {
        let factor = if self.ln == ln { 1.0 } else { (self.ln - ln).exp() };
        self.values.iter().map(move |value| value * factor)
    }

    fn plus(&self, other: &Self) -> Self {
        let ln = self.ln.max(other.ln);
        Self::new(self.in_units(ln).zip(other.in_units(ln)).map(|(a, b)| a + b).collect(), ln)
    }

    fn followed_by(&self, other: &Self) -> Self {
        let ln = self.ln.max(other.ln);
        Self::new(self.in_units(ln).chain(other.in_units(ln)).collect(), ln)
    }

    /// Adds one constant to each channel.
    fn shifted(self, shifts: Option<&[f32]>, power: Power) -> Self {
        let Some(shifts) = shifts else { return self };
        let area = self.values.len() / shifts.len();
        let spread = shifts.iter().flat_map(|&shift| std::iter::repeat_n(power.of(shift), area));
        self.plus(&Self::new(spread.collect(), 0.0))
    }
}

/// The natural logarithm of the sum of the outputs. Activations pass their input on, as ReLU does
/// with numbers that are not negative.
pub(super) fn ln_path_sum(
    graph: &Graph,
    layers: &[Layer],
    power: Power,
    observer: &dyn Observer,
) -> Result<f64> {
    let nodes = graph.nodes();
    let mut last_reader = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.inputs.iter().for_each(|&input| last_reader[input] = index);
    }
    let mut sums = vec![Scaled::new(vec![1.0; nodes[0].width()], 0.0)];
    for (index, node) in nodes.iter().enumerate().skip(1) {
        observer.check()?;
        let (input, shape) = (&sums[node.inputs[0]], &*nodes[node.inputs[0]].shape);
        let others = node.inputs[1..].iter().map(|&other| &sums[other]);
        let mapped = |values| Scaled::new(values, input.ln);
        let biased = |values, layer: &Layer| mapped(values).shifted(layer.bias.as_deref(), power);
        sums.push(match &node.operation {
            Operation::Input | Operation::Activation(_) | Operation::Reshape { .. } => {
                input.clone()
            }
            &Operation::Transpose { rows } => {
                let columns = shape[0] / rows;
                mapped(
                    (0..shape[0]).map(|at| input.values[at % rows * columns + at / rows]).collect(),
                )
            }
            &Operation::Dense { layer } => {
                biased(dense(&layers[layer], &input.values, power), &layers[layer])
            }
            Operation::Convolution { layer, window, groups } => {
                let (layer, slide) = (&layers[*layer], Slide { window, input: shape, node });
                biased(slide.convolve(layer, *groups, &input.values, power), layer)
            }
            Operation::Pool { pooling, window } => {
                mapped(Slide { window, input: shape, node }.pool(*pooling, &input.values))
            }
            Operation::Affine { scale, shift } => {
                let channels = input.values.chunks_exact(node.width() / scale.len()).zip(scale);
                let scaled = channels.flat_map(|(channel, &scale)| {
                    channel.iter().map(move |value| value * power.of(scale))
                });
                mapped(scaled.collect()).shifted(Some(shift), power)
            }
            Operation::Add => others.fold(input.clone(), |sum, other| sum.plus(other)),
            Operation::Concatenate => {
                others.fold(input.clone(), |all, other| all.followed_by(other))
            }
        });
        for &input in node.inputs.iter().filter(|&&input| last_reader[input] == index) {
            sums[input] = Scaled::default();
        }
    }
    let output = &sums[graph.output()];
    Ok(output.ln + output.values.iter().sum::<f64>().ln())
}

fn dense(layer: &Layer, input: &[f64], power: Power) -> Vec<f64> {
    let rows = layer.weight.chunks_exact(input.len());
    let unit = |row: &[f32]| row.iter().zip(input).map(|(&w, value)| power.of(w) * value).sum();
    rows.map(unit).collect()
}

/// A window on its way over an image of shape `input`, to make `node`'s value.
struct Slide<'a> {
    window: &'a Window,
    input: &'a [usize],
    node: &'a Node,
}

impl Slide<'_> {
    fn taps(&self) -> usize {
        self.window.kernel[0] * self.window.kernel[1]
    }

    /// The place in a channel that `tap` reads for each output position; `None` in the padding.
    fn sources(&self, tap: usize) -> Vec<Option<usize>> {
        let Self { window, input, node } = *self;
        let (down, across) = (tap / window.kernel[1], tap % window.kernel[1]);
        let sources = (0..node.shape[1] * node.shape[2]).map(|at| {
            let row = window.source(0, at / node.shape[2], down, input[1])?;
            Some(row * input[2] + window.source(1, at % node.shape[2], across, input[2])?)
        });
        sources.collect()
    }

    fn convolve(&self, layer: &Layer, groups: usize, values: &[f64], power: Power) -> Vec<f64> {
        let (filters, channels) = (layer.rows() / groups, layer.shape[1]);
        let (area, taps) = (self.input[1] * self.input[2], self.taps());
        let mut output = vec![0.0; self.node.width()];
        for tap in 0..taps {
            let sources = self.sources(tap);
            for (group, output) in output.chunks_exact_mut(filters * sources.len()).enumerate() {
                let weights = Matrix::from_fn(filters, channels, |filter, channel| {
                    let slice = (group * filters + filter) * channels + channel;
                    power.of(layer.weight[slice * taps + tap])
                });
                let read = Matrix::from_fn(channels, sources.len(), |channel, at| {
                    sources[at].map_or(0.0, |at| values[(group * channels + channel) * area + at])
                });
                let product = weights.times(&read);
                output.iter_mut().zip(product.values()).for_each(|(sum, part)| *sum += part);
            }
        }
        output
    }

    fn pool(&self, pooling: Pooling, values: &[f64]) -> Vec<f64> {
        let positions = self.node.shape[1] * self.node.shape[2];
        let mut output = vec![0.0; self.node.width()];
        for tap in 0..self.taps() {
            for (at, source) in self.sources(tap).into_iter().enumerate() {
                let Some(source) = source else { continue };
                let read = values[source..].iter().step_by(self.input[1] * self.input[2]);
                for (kept, &value) in output[at..].iter_mut().step_by(positions).zip(read) {
                    *kept = if pooling == Pooling::Max { value.max(*kept) } else { *kept + value };
                }
            }
        }
        let (size, width) = ([self.input[1], self.input[2]], self.node.shape[2]);
        for (value, at) in output.iter_mut().zip((0..positions).cycle()) {
            *value /= pooling.divisor(self.window, size, [at / width, at % width]) as f64;
        }
        output
    }
}
