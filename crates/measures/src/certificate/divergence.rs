//! How far a posterior, or one draw from it, lies from the prior. All sums are in f64.

use gengap_core::model::{Layer, Posterior, Prior};
use gengap_core::random::{Stream, normal};
use gengap_linalg::Matrix;

/// A prior and a posterior over the same layers.
pub struct Pair<'a> {
    prior: &'a Prior,
    posterior: &'a Posterior,
    /// The posterior's axes and ln |det| of them. They are rounded, so nothing here takes them to
    /// be orthogonal.
    axes: Option<(Matrix, f64)>,
}

/// One tensor of both distributions.
struct TensorPair<'a> {
    prior_mean: &'a [f32],
    prior_deviation: f64,
    mean: &'a [f32],
    deviation: &'a [f32],
    axes: Option<&'a (Matrix, f64)>,
}

impl TensorPair<'_> {
    /// ln of the prior's volume over the posterior's.
    fn ln_shrinkage(&self) -> f64 {
        let each = self.deviation.iter().map(|&own| (self.prior_deviation / f64::from(own)).ln());
        let turned =
            self.axes.map(|(axes, ln_det)| (self.mean.len() / axes.rows()) as f64 * ln_det);
        each.sum::<f64>() - turned.unwrap_or(0.0)
    }

    /// Half the squared distance of `values` from the prior's mean, in its deviations.
    fn energy(&self, values: impl Iterator<Item = f64>) -> f64 {
        let distances = values.zip(self.prior_mean).map(|(value, &mean)| value - f64::from(mean));
        distances.map(|distance| 0.5 * (distance / self.prior_deviation).powi(2)).sum()
    }
}

fn part(layer: &Layer, index: usize) -> Option<&[f32]> {
    if index == 0 { Some(&layer.weight) } else { layer.bias.as_deref() }
}

impl<'a> Pair<'a> {
    pub fn new(prior: &'a Prior, posterior: &'a Posterior) -> Self {
        let axes = posterior.axes.as_ref().map(|axes| {
            let width = posterior.mean[0].columns();
            let axes = Matrix::from_f32(width, width, axes);
            let triangle = axes.qr_triangle();
            (axes, (0..width).map(|i| triangle[(i, i)].abs().ln()).sum())
        });
        Self { prior, posterior, axes }
    }

    /// Each layer's weights, then its biases.
    fn tensors(&self) -> impl Iterator<Item = TensorPair<'_>> {
        (0..2 * self.prior.mean.len()).filter_map(|at| {
            let (layer, index) = (at / 2, at % 2);
            Some(TensorPair {
                prior_mean: part(&self.prior.mean[layer], index)?,
                prior_deviation: f64::from(self.prior.deviations[layer][index]),
                mean: part(&self.posterior.mean[layer], index)?,
                deviation: part(&self.posterior.deviation[layer], index)?,
                axes: self.axes.as_ref().filter(|_| at == 0),
            })
        })
    }

    /// KL(posterior ‖ prior).
    pub fn kl(&self) -> f64 {
        let of_tensor = |tensor: TensorPair| {
            let lengths: Vec<f64> = tensor.axes.map_or(vec![1.0], |(axes, _)| {
                (0..axes.rows()).map(|i| axes.row(i).iter().map(|x| x * x).sum()).collect()
            });
            let spread =
                tensor.deviation.iter().zip(lengths.iter().cycle()).map(|(&own, length)| {
                    0.5 * (length * (f64::from(own) / tensor.prior_deviation).powi(2) - 1.0)
                });
            let means = tensor.mean.iter().copied().map(f64::from);
            tensor.ln_shrinkage() + spread.sum::<f64>() + tensor.energy(means)
        };
        self.tensors().map(of_tensor).sum()
    }

    /// One network from the posterior, rounded, and ln(posterior/prior) at it before rounding.
    pub fn draw(&self, stream: &mut Stream) -> (Vec<Layer>, f64) {
        let (mut values, mut log_ratio) = (Vec::new(), 0.0);
        for tensor in self.tensors() {
            let mut drawn = Vec::with_capacity(tensor.mean.len());
            for &deviation in tensor.deviation {
                let noise = normal(stream);
                log_ratio -= 0.5 * noise * noise;
                drawn.push(f64::from(deviation) * noise);
            }
            if let Some((axes, _)) = tensor.axes {
                let noise = Matrix::new(drawn.len() / axes.rows(), axes.rows(), drawn);
                drawn = noise.times(axes).into_values();
            }
            drawn.iter_mut().zip(tensor.mean).for_each(|(value, &mean)| *value += f64::from(mean));
            log_ratio += tensor.ln_shrinkage() + tensor.energy(drawn.iter().copied());
            values.extend(drawn.into_iter().map(|value| value as f32));
        }
        let mut layers = self.posterior.mean.clone();
        let places = layers.iter_mut().flat_map(Layer::values_mut);
        places.zip(values).for_each(|(place, value)| *place = value);
        (layers, log_ratio)
    }
}
