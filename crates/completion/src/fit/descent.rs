//! The paper's solver: stochastic gradient descent, with one mask over the columns for each step.

use gengap_core::random::{SliceRandom, Stream};
use gengap_kernels::sparse::LINE;
use gengap_kernels::vectorized;
use rayon::prelude::*;

use super::rows::Table;
use super::{Fit, ITEMS, USERS};
use crate::learner::{Steps, draw_mask};
use crate::settings::Strength;

/// The ratings of a batch that one thread takes at a time.
const CHUNK: usize = 256;

type Entry = (u32, u32, f32);

/// What one side needs to take its steps.
struct Update<'a> {
    side: usize,
    /// The step size in the lanes that are free, and 0 in the others.
    rates: Vec<f32>,
    /// `rates` times the ridge.
    pulls: Vec<f32>,
    /// Each rating bears this share of its row's ridge.
    shares: Vec<f32>,
    means: Option<&'a Table>,
}

impl Fit {
    pub(super) fn shuffle(&mut self, stream: &mut Stream) {
        if self.shuffled.is_empty() {
            self.shuffled = self.ratings[USERS].entries().collect();
        }
        self.shuffled.shuffle(stream);
    }

    /// One pass. Gives the mean squared error that the masked batches met.
    pub(super) fn take_steps(
        &mut self,
        strength: Strength,
        steps: Steps,
        stream: &mut Stream,
    ) -> f64 {
        self.shuffle(stream);
        let (size, rate) = steps.per_observation(self.shuffled.len(), self.scale.unit);
        let (width, rate) = (Self::width(self.rank), rate as f32);
        let lanes = [USERS, ITEMS].map(|side| self.lanes(side, strength));
        let updates = [USERS, ITEMS].map(|side| {
            let lanes = &lanes[side];
            Update {
                side,
                rates: lanes.free.iter().map(|free| rate * free).collect(),
                pulls: lanes.ridge.iter().map(|ridge| rate * ridge).collect(),
                shares: self.ratings[side].counts().map(|count| (count as f32).recip()).collect(),
                means: self.priors.as_ref().map(|(priors, _)| &priors[side].means),
            }
        });
        let (mut mask, mut gradients) = (vec![1.0; width], Table::zeros(2 * size, width));
        let mut squares = 0.0;
        for batch in self.shuffled.chunks(size) {
            draw_mask(strength.dropout, stream, &mut mask[..self.rank]);
            let parts = batch
                .par_chunks(CHUNK)
                .zip(gradients.values_mut().par_chunks_mut(2 * CHUNK * width));
            let parts =
                parts.map(|(entries, out)| differentiate(&self.vectors, &mask, entries, out));
            squares += parts.collect::<Vec<_>>().iter().sum::<f64>();
            // Each row meets its ratings in the batch's order, however the rows are shared out.
            let owners = rayon::current_num_threads().min(batch.len() / CHUNK).div_ceil(2).max(1);
            let sides = self.vectors.par_iter_mut().zip(&updates);
            sides.with_min_len(if batch.len() < CHUNK { 2 } else { 1 }).for_each(
                |(table, update)| {
                    let rows = (update.shares.len() + 1).div_ceil(owners);
                    table.values_mut().par_chunks_mut(rows * width).enumerate().for_each(
                        |(owner, part)| {
                            update.apply(batch, &gradients, owner * rows, part);
                        },
                    );
                },
            );
        }
        squares * self.scale.unit.powi(2) / self.shuffled.len() as f64
    }
}

/// Writes half the gradient of each entry's squared error for its user and then for its item, and
/// gives the sum of the squared errors.
fn differentiate(vectors: &[Table; 2], mask: &[f32], entries: &[Entry], out: &mut [f32]) -> f64 {
    vectorized!({
        let mut squares = 0.0;
        for (&(user, item, y), out) in entries.iter().zip(out.chunks_exact_mut(2 * mask.len())) {
            let (user, item) =
                (vectors[USERS].row(user as usize), vectors[ITEMS].row(item as usize));
            let mut sums = [0.0; LINE];
            let lines = user.as_chunks::<LINE>().0.iter().zip(item.as_chunks::<LINE>().0);
            for ((u, v), mask) in lines.zip(mask.as_chunks::<LINE>().0) {
                (0..LINE).for_each(|lane| sums[lane] += u[lane] * v[lane] * mask[lane]);
            }
            let error = sums.iter().sum::<f32>() - y;
            for (out, other) in out.chunks_exact_mut(mask.len()).zip([item, user]) {
                let lanes = other.iter().zip(mask);
                out.iter_mut().zip(lanes).for_each(|(out, (x, mask))| *out = error * mask * x);
            }
            squares += f64::from(error).powi(2);
        }
        squares
    })
}

impl Update<'_> {
    /// Moves the rows in `part`, which starts at row `first`. The ridge's step is implicit, so
    /// that no ridge is too large for the rate.
    fn apply(&self, batch: &[Entry], gradients: &Table, first: usize, part: &mut [f32]) {
        let width = gradients.width;
        let (zeros, owned) = (vec![0.0; width], first..first + part.len() / width);
        vectorized!({
            for (at, &(user, item, _)) in batch.iter().enumerate() {
                let row = [user, item][self.side] as usize;
                if !owned.contains(&row) {
                    continue;
                }
                let x = &mut part[(row - first) * width..][..width];
                let (share, gradient) = (self.shares[row], gradients.row(2 * at + self.side));
                let mean = self.means.map_or(&zeros[..], |means| means.row(row));
                let lanes = gradient.iter().zip(mean).zip(self.rates.iter().zip(&self.pulls));
                for (x, ((gradient, mean), (rate, ridge_weight))) in x.iter_mut().zip(lanes) {
                    let moved = (*x - rate * gradient + share * ridge_weight * mean)
                        / (1.0 + share * ridge_weight);
                    // Subnormal numbers are slow.
                    *x = if moved.abs() < 1e-9 { 0.0 } else { moved };
                }
            }
        });
    }
}
