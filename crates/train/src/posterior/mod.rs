//! Training a Gaussian posterior to lower its own PAC-Bayes-kl bound.
//!
//! Nothing here can make a certificate wrong: the bound holds for every posterior, and is
//! computed afresh from the result.

mod error;
mod layers;
mod tensor;
#[cfg(test)]
mod tests;

use std::f64::consts::PI;
use std::time::Instant;

use error::smooth_error;
use gengap_core::confidence::kl_inverse;
use gengap_core::model::{Graph, Layer, Posterior, Prior, tensors_mut};
use gengap_core::random::{Stream, permutation, stream};
use gengap_core::record::Epoch;
use gengap_core::{Dataset, Error, ErrorKind, Observer, Result, Snapshot, Targets};
use gengap_kernels::{Operand, Start, Target, Team, Update, product};
use layers::{Convolutions, Dense};
use tensor::GaussianTensor;

/// The divergence is taken anew after this many steps.
const STEER_EVERY: usize = 16;
/// Adam's first rate, in the prior's deviations. It falls to 0 along half a cosine.
const RATE: f64 = 0.12;
/// From scratch, the power of [`smooth_error`] rises from this to 1 over a third of the steps.
const FIRST_POWER: f64 = 0.3;

#[derive(Clone, Copy, Debug)]
pub struct PosteriorSettings {
    pub epochs: usize,
    /// Whether the prior is no better than guessing. Error is flat there, so training then starts
    /// on a loss that is not.
    pub from_scratch: bool,
    /// What the bound adds to the divergence.
    pub ln_inverse_delta: f64,
    pub seed: u64,
}

impl PosteriorSettings {
    pub const BATCH: usize = 256;
}

struct Network {
    convolutions: Option<Convolutions>,
    dense: Vec<Dense>,
    team: Team,
    d_input: Vec<f32>,
}

impl Network {
    fn new(graph: &Graph, prior: &Prior, batch: usize) -> Self {
        let mut layers =
            prior.mean.iter().zip(&prior.deviations).map(|(layer, &[weight, bias])| {
                let biases = layer.bias.clone().map(|values| GaussianTensor::new(values, bias));
                (GaussianTensor::new(layer.weight.clone(), weight), biases, layer.rows())
            });
        let count = graph.convolutions();
        let convolutions = (count > 0).then(|| {
            let lower = layers.by_ref().take(count);
            let tensors = lower.flat_map(|(weight, bias, _)| [Some(weight), bias]).flatten();
            let graph = graph.up_to(graph.input_of(count));
            Convolutions::new(&graph, &prior.mean[..count], tensors.collect(), batch)
        });
        let dense = layers.map(|(weight, bias, units)| Dense::new(weight, bias, units)).collect();
        let team = Team::new(if count > 0 { 1 } else { rayon::current_num_threads() });
        Self { convolutions, dense, team, d_input: Vec::new() }
    }

    fn tensors(&mut self) -> impl Iterator<Item = &mut GaussianTensor> {
        let lower = self.convolutions.iter_mut().flat_map(|lower| &mut lower.tensors);
        let dense = self.dense.iter_mut().flat_map(|it| [Some(&mut it.weight), it.bias.as_mut()]);
        lower.chain(dense.flatten())
    }

    /// The mean smooth error on `examples`. Its gradient is left in the tensors.
    fn pass(&mut self, data: &Dataset, examples: &[usize], power: f32, stream: &mut Stream) -> f64 {
        let Self { convolutions, dense, team, d_input } = self;
        let Targets::Classes { labels, .. } = data.targets() else { return 1.0 };
        let input = convolutions.as_mut().map_or(&mut dense[0].input, |lower| &mut lower.input);
        input.resize(examples.len() * data.width(), 0.0);
        data.gather(examples.iter().copied(), input);
        if let Some(lower) = convolutions {
            lower.forward(stream, &mut dense[0].input);
        }
        let top = dense.len() - 1;
        for index in 0..top {
            let (below, above) = dense.split_at_mut(index + 1);
            below[index].forward(team);
            below[index].draw(stream, &mut above[0].input);
        }
        let head = &mut dense[top];
        head.forward(team);
        let (classes, weight) = (head.mean.len() / examples.len(), 1.0 / examples.len() as f32);
        let (mut error, mut scratch) = (0.0, Vec::new());
        for (row, &example) in examples.iter().enumerate() {
            let row = row * classes..(row + 1) * classes;
            error += f64::from(smooth_error(
                [&head.mean[row.clone()], &head.deviation[row.clone()]],
                labels[example] as usize,
                [power, weight],
                [&mut head.d_mean[row.clone()], &mut head.d_deviation[row]],
                &mut scratch,
            ));
        }
        for index in (1..=top).rev() {
            let (below, above) = dense.split_at_mut(index);
            above[0].backward(team, Some(d_input));
            below[index - 1].vjp(&above[0].input, d_input);
        }
        dense[0].backward(team, convolutions.is_some().then_some(&mut *d_input));
        if let Some(lower) = convolutions {
            lower.backward(d_input);
        }
        error / examples.len() as f64
    }
}

/// How many nats of divergence the bound would give for a unit of error, where it stands now.
fn worth_of_error(error: f64, bound: f64, examples: f64) -> f64 {
    let (error, bound) = (error.clamp(0.5 / examples, 0.99), bound.min(0.999));
    examples * (bound * (1.0 - error) / (error * (1.0 - bound))).ln().max(0.01)
}

/// `rows · axes`, or with `back` unset `rows · axesᵀ`.
fn turned(rows: &[f32], axes: &[f32], back: bool) -> Vec<f32> {
    let width = axes.len().isqrt();
    let (count, axes) = (rows.len() / width, Operand::matrix(axes, width, width));
    let mut out = vec![0.0; rows.len()];
    let (rows, target) =
        (Operand::matrix(rows, count, width), Target::matrix(&mut out, count, width));
    let axes = if back { axes } else { axes.transposed() };
    product(&Team::default(), rows, axes, Start::Zero, target);
    out
}

/// Trains every layer of `graph` on `data`, which has classes, starting from `prior`. With `axes`,
/// an orthogonal matrix, each input of `data` is given by its coordinates along their rows.
///
/// In the history, `loss` is an estimate of the bound. The observer keeps its state as `stage`.
pub fn fit_posterior(
    graph: &Graph,
    prior: &Prior,
    (data, axes): (&Dataset, Option<&[f32]>),
    settings: PosteriorSettings,
    (stage, observer): (&str, &dyn Observer),
) -> Result<(Posterior, Vec<Epoch>)> {
    let (n, batches) = (data.examples(), data.examples().div_ceil(PosteriorSettings::BATCH));
    let mut start = prior.clone();
    if let Some(axes) = axes {
        start.mean[0].weight = turned(&prior.mean[0].weight, axes, false);
    }
    let mut network = Network::new(graph, &start, n.div_ceil(batches));
    let (steps, mut history) = (settings.epochs.saturating_mul(batches), Vec::new());
    let (mut recent, mut kl) = (None, 0.0);
    let bound =
        |error: f64, kl: f64| kl_inverse(error, (kl + settings.ln_inverse_delta) / n as f64);
    if let Some(kept) = observer.kept(stage) {
        kept.fill(network.tensors().flat_map(GaussianTensor::state))?;
        network.tensors().for_each(GaussianTensor::settle);
        if let [own_kl, own_recent] = kept.numbers[..] {
            (kl, recent) = (own_kl, Some(own_recent));
        }
        history = kept.history;
    }
    let snapshot =
        |network: &mut Network, history: &[Epoch], kl: f64, recent: Option<f64>| Snapshot {
            history: history.to_vec(),
            numbers: [kl].into_iter().chain(recent).collect(),
            tensors: network
                .tensors()
                .flat_map(GaussianTensor::state)
                .map(|it| it.to_vec())
                .collect(),
        };
    for epoch in history.len()..settings.epochs {
        let before = snapshot(&mut network, &history, kl, recent);
        let (started, mut total) = (Instant::now(), 0.0);
        let stream = &mut stream(settings.seed, "posterior", epoch as u64);
        let order = permutation(n, stream);
        for batch in 0..batches {
            observer.keep(stage, Some(epoch), &mut || before.clone())?;
            let step = epoch * batches + batch;
            let done = step as f64 / steps as f64;
            let early = if settings.from_scratch { (1.0 - 3.0 * done).max(0.0) } else { 0.0 };
            let examples = &order[n * batch / batches..n * (batch + 1) / batches];
            let error =
                network.pass(data, examples, (1.0 - (1.0 - FIRST_POWER) * early) as f32, stream);
            total += error * examples.len() as f64;
            let recent = recent.get_or_insert(error);
            *recent += 0.05 * (error - *recent);
            if step % STEER_EVERY == STEER_EVERY - 1 {
                kl = network.tensors().map(|tensor| tensor.kl()).sum();
                let detail = format!("bound about {:.2}%", 100.0 * bound(*recent, kl));
                observer.progress("training the posterior", step as u64, steps as u64, &detail);
            }
            let worth = worth_of_error(*recent, bound(*recent, kl), n as f64);
            let rate = RATE * 0.5 * (1.0 + (PI * done).cos());
            let update = Update::adam(rate, 0.0, step as u64 + 1);
            network.tensors().for_each(|tensor| tensor.step(worth as f32, update));
        }
        let (error, seconds) = (total / n as f64, started.elapsed().as_secs_f64());
        let mut finished = Epoch::new(epoch + 1, bound(error, kl), seconds);
        finished.error = Some(error);
        history.push(finished);
    }

    observer.keep(stage, None, &mut || snapshot(&mut network, &history, kl, recent))?;

    let mut posterior = Posterior { axes: axes.map(<[f32]>::to_vec), ..prior.to_posterior() };
    let places = tensors_mut(&mut posterior.mean).zip(tensors_mut(&mut posterior.deviation));
    for (index, (tensor, (mean, deviation))) in network.tensors().zip(places).enumerate() {
        let shift = match axes {
            Some(axes) if index == 0 => turned(&tensor.shift(), axes, true),
            _ => tensor.shift(),
        };
        mean.iter_mut().zip(shift).for_each(|(mean, shift)| *mean += shift);
        *deviation = tensor.deviation();
    }
    if !posterior.mean.iter().flat_map(Layer::values).all(|value| value.is_finite()) {
        let cause = "the posterior is no longer finite: the inputs are too large; rescale them";
        return Err(Error::new(ErrorKind::Diverged, cause));
    }
    Ok((posterior, history))
}
