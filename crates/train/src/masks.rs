//! Dropout's sampled masks. Each follows from the seed, the step and the stage, so none is stored.

use gengap_core::random::{Rng, Stream, stream};
use gengap_kernels::vectorized;

use crate::Settings;

/// How many draws are made at a time.
const PART: usize = 1024;

/// The masks after the stages below the top one, at one step.
#[derive(Clone, Copy)]
pub struct Masks<'a> {
    pub settings: &'a Settings,
    pub step: u64,
}

impl Masks<'_> {
    /// The rate after `stage`, unless that is 0.
    pub fn rate(self, stage: usize) -> Option<f64> {
        let own = self.settings.lower_dropout.get(stage)?;
        Some(own.unwrap_or(self.settings.dropout)).filter(|&rate| rate > 0.0)
    }

    /// Multiplies the output of `stage`, or the gradient in it, by its mask.
    pub fn apply<'v>(self, stage: usize, rows: impl IntoIterator<Item = &'v mut [f32]>) {
        let Some(rate) = self.rate(stage) else { return };
        let stream =
            &mut stream(self.settings.seed, "lower dropout", self.step << 10 | stage as u64);
        let mut draws = [0; PART];
        for part in rows.into_iter().flat_map(|row| row.chunks_mut(PART)) {
            drop_units(rate, stream, &mut draws[..part.len()], part);
        }
    }
}

pub fn survivor_scale(rate: f64) -> f32 {
    (1.0 / (1.0 - rate)) as f32
}

pub fn drop_units(rate: f64, stream: &mut Stream, draws: &mut [u32], features: &mut [f32]) {
    stream.fill(draws);
    let (dropped_below, scale) = ((rate * 2_f64.powi(32)) as u32, survivor_scale(rate));
    vectorized!({
        for (feature, &draw) in features.iter_mut().zip(&*draws) {
            *feature = if draw < dropped_below { 0.0 } else { scale * *feature };
        }
    });
}
