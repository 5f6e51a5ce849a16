//! One tensor of a posterior, moved in units of the prior's standard deviation.

use gengap_kernels::{Update, vectorized};

/// A deviation stays between these multiples of the prior's.
const SPREADS: [f32; 2] = [1e-4, 2.0];

pub struct GaussianTensor {
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
    /// The error's gradient in `mean` and in `variance`.
    pub d_mean: Vec<f32>,
    pub d_variance: Vec<f32>,
    prior_mean: Vec<f32>,
    prior_deviation: f32,
    /// The mean's distance from the prior's, and the deviation, both over the prior's deviation.
    offset: Vec<f32>,
    spread: Vec<f32>,
    /// A step in the logarithm of `spread`.
    change: Vec<f32>,
    moments: [Vec<f32>; 2],
}

impl GaussianTensor {
    /// Starts as the prior.
    pub fn new(prior_mean: Vec<f32>, prior_deviation: f32) -> Self {
        let filled = |value: f32| vec![value; prior_mean.len()];
        Self {
            mean: prior_mean.clone(),
            variance: filled(prior_deviation * prior_deviation),
            d_mean: filled(0.0),
            d_variance: filled(0.0),
            offset: filled(0.0),
            spread: filled(1.0),
            change: filled(0.0),
            moments: [0; 2].map(|_| vec![0.0; 2 * prior_mean.len()]),
            prior_mean,
            prior_deviation,
        }
    }

    /// One step of Adam on `worth` · error + KL. It clears the gradients.
    pub fn step(&mut self, worth: f32, update: Update) {
        let Self { mean, variance, d_mean, d_variance, offset, spread, change, .. } = self;
        let (scale, len) = (self.prior_deviation, mean.len());
        let (variance, d_mean, d_variance) =
            (&mut variance[..len], &mut d_mean[..len], &mut d_variance[..len]);
        let (offset, spread, change) = (&mut offset[..len], &mut spread[..len], &mut change[..len]);
        let (mean, prior_mean) = (&mut mean[..len], &self.prior_mean[..len]);
        vectorized!({
            for i in 0..len {
                d_mean[i] = worth * scale * d_mean[i] + offset[i];
                d_variance[i] =
                    worth * 2.0 * variance[i] * d_variance[i] + spread[i] * spread[i] - 1.0;
            }
        });
        update.apply(d_mean, offset, &mut self.moments[0]);
        update.apply(d_variance, change, &mut self.moments[1]);
        vectorized!({
            for i in 0..len {
                spread[i] = (spread[i] * (1.0 + change[i])).clamp(SPREADS[0], SPREADS[1]);
                mean[i] = prior_mean[i] + scale * offset[i];
                variance[i] = (scale * spread[i]) * (scale * spread[i]);
            }
        });
        [d_mean, d_variance, change].into_iter().for_each(|values| values.fill(0.0));
    }

    /// All that a checkpoint needs. Once it is written to, [`Self::settle`] must follow.
    pub fn state(&mut self) -> [&mut [f32]; 4] {
        let [first, second] = &mut self.moments;
        [&mut self.offset, &mut self.spread, first, second]
    }

    pub fn settle(&mut self) {
        self.mean = self.prior_mean.iter().zip(self.shift()).map(|(mean, it)| mean + it).collect();
        self.variance = self.deviation().into_iter().map(|it| it * it).collect();
    }

    /// The divergence from the prior, good enough to steer by.
    pub fn kl(&self) -> f64 {
        let each = |(u, s): (&f32, &f32)| f64::from(0.5 * (u * u + s * s - 1.0) - s.ln());
        self.offset.iter().zip(&self.spread).map(each).sum()
    }

    /// The mean less the prior's.
    pub fn shift(&self) -> Vec<f32> {
        self.offset.iter().map(|offset| self.prior_deviation * offset).collect()
    }

    pub fn deviation(&self) -> Vec<f32> {
        self.spread.iter().map(|spread| self.prior_deviation * spread).collect()
    }
}
