//! Matrix completion in training.
//!
//! The solvers see ratings less their offset and over their spread. A user's vector is
//! `[factors, bias, 1]` and an item's `[factors, 1, bias]`, so that one dot product predicts. Each
//! table ends with a row for strangers: the users or items that have no training rating.

mod baseline;
mod descent;
mod objective;
mod prior;
mod rows;
#[cfg(test)]
mod tests;

use baseline::Baseline;
use gengap_core::random::{Stream, normal, stream};
use gengap_core::record::Scores;
use gengap_core::{Error, Result};
use gengap_kernels::Buffer;
use gengap_kernels::sparse::{Effort, LINE, Shrinkage, Solve};
use prior::{Prior, Scratch};
use rayon::prelude::*;
pub(crate) use rows::Rows;
use rows::Table;

use crate::factors::Factors;
use crate::learner::{Assessment, INITIAL_SPREAD, Learner, Steps, unit_of};
use crate::ratings::Cell;
use crate::recommender::{ITEMS, USERS, Weights};
use crate::settings::{MAX_PENALTY, RatingSettings, Settings, Strength};

/// A bias is as sure as its prior after this many ratings, on ratings as noisy as people's.
const BIAS_RIDGE: f64 = 8.0;
/// The other side moves next, so a row's conjugate gradients stop after this many steps, or at
/// this share of their first squared residual.
const MOST_STEPS: usize = 3;
const ENOUGH: f32 = 0.05;

/// `pair[side]`, and the other.
fn split<T>(pair: &mut [T; 2], side: usize) -> (&mut T, &mut T) {
    let [users, items] = pair;
    if side == USERS { (users, items) } else { (items, users) }
}

/// How ratings map to the solvers' units.
#[derive(Clone, Copy, Debug)]
struct Scale {
    mean: f64,
    /// The mean where there are biases, and otherwise 0.
    offset: f64,
    unit: f64,
}

impl Scale {
    fn of(values: impl Iterator<Item = f64> + Clone, biases: bool) -> Self {
        // Sums taken about the first value are exact where all the values are equal.
        let first = values.clone().next().unwrap_or(0.0);
        let (count, sum, squares) = values.fold((0.0, 0.0, 0.0), |(count, sum, squares), value| {
            (count + 1.0, sum + (value - first), squares + (value - first) * (value - first))
        });
        let (shift, offset) = (sum / count, if biases { first + sum / count } else { 0.0 });
        let mean = first + shift;
        let mean_square = squares / count - shift * shift + (mean - offset).powi(2);
        Self { mean, offset, unit: unit_of(mean_square) }
    }

    fn reduce(self, rating: f64) -> f32 {
        ((rating - self.offset) / self.unit).clamp(-1e37, 1e37) as f32
    }
}

/// The weight of each lane of one side in the objective.
struct Lanes {
    dropout: Buffer,
    ridge: Buffer,
    free: Buffer,
}

pub struct Fit {
    rank: usize,
    settings: RatingSettings,
    scale: Scale,
    range: [f32; 2],
    /// By user and by item.
    ratings: [Rows; 2],
    /// By user, with a row for strangers.
    held_out: Rows,
    vectors: [Table; 2],
    priors: Option<([Prior; 2], Scratch)>,
    /// The baseline's scores on the training ratings and on the held-out ones.
    pub baseline: (Scores, Option<Scores>),
    /// The training ratings in SGD's last order.
    shuffled: Vec<(u32, u32, f32)>,
}

impl Fit {
    /// `shape` counts the users and the items; `held_out` may use those numbers for strangers.
    pub fn new(
        shape: [usize; 2],
        train: impl Iterator<Item = Cell> + Clone,
        held_out: impl Iterator<Item = Cell> + Clone,
        range: [f64; 2],
        (settings, own): (&Settings, &RatingSettings),
    ) -> Self {
        let scale = Scale::of(train.clone().map(|cell| cell.value), own.biases);
        let entries = train.map(|cell| (cell.user, cell.item, scale.reduce(cell.value)));
        let by_user = Rows::group(shape[USERS], entries);
        let by_item = by_user.transposed(shape[ITEMS]);
        let ratings = [by_user, by_item];
        let known = |side: usize, number: u32| {
            let is_known =
                (number as usize) < shape[side] && ratings[side].count(number as usize) > 0;
            if is_known { number } else { shape[side] as u32 }
        };
        let entries = held_out.map(|cell| {
            (known(USERS, cell.user), known(ITEMS, cell.item), scale.reduce(cell.value))
        });
        let held_out = Rows::group(shape[USERS] + 1, entries);

        let (range, mean) = (range.map(|end| scale.reduce(end)), scale.reduce(scale.mean));
        let baseline = Baseline::fit(&ratings, mean, own.bias_ridge.unwrap_or(BIAS_RIDGE) as f32);
        let score = |rows| baseline.errors(rows, range).scores(scale.unit);
        let (rank, width) = (settings.rank, Self::width(settings.rank));
        let vectors = [USERS, ITEMS].map(|side| {
            let mut table = starting_vectors(&ratings[side], side, settings);
            if own.biases {
                let biases = baseline.biases[side].iter().enumerate();
                biases.for_each(|(row, &bias)| table.row_mut(row)[rank + side] = bias);
            } else {
                // Without biases, a pair with a stranger in it is predicted at the mean.
                let stranger = &mut table.row_mut(shape[side])[rank..rank + 2];
                stranger.copy_from_slice(&[[mean, 0.0], [1.0, mean]][side]);
            }
            table
        });
        let priors = own.implicit_ridge.map(|ridge| {
            let prior =
                |side: usize| Prior::new(&ratings[side], &ratings[1 - side], width, ridge as f32);
            ([USERS, ITEMS].map(prior), Scratch::new(shape, ratings[USERS].values.len(), width))
        });
        let baseline = (score(&ratings[USERS]).unwrap_or_default(), score(&held_out));
        let (settings, shuffled) = (*own, Vec::new());
        Self {
            rank,
            settings,
            scale,
            range,
            ratings,
            held_out,
            vectors,
            priors,
            baseline,
            shuffled,
        }
    }

    fn width(rank: usize) -> usize {
        (rank + 2).next_multiple_of(LINE)
    }

    /// About the most bytes that a fit holds, beside the ratings that it is made from.
    pub fn bytes(shape: [usize; 2], ratings: usize, rank: usize, has_priors: bool) -> f64 {
        let rows = (shape[USERS] + shape[ITEMS]) as f64;
        let tables = if has_priors {
            7.0 * rows + 3.0 * shape[USERS].max(shape[ITEMS]) as f64
        } else {
            3.0 * rows
        };
        4.0 * tables * Self::width(rank) as f64 + 28.0 * ratings as f64
    }

    /// The bias ridge that goes with `ridge`. Where none was given it falls with a small ridge,
    /// because both should be as small as the noise is.
    pub fn bias_ridge(&self, ridge: f64) -> f64 {
        self.settings.bias_ridge.unwrap_or(BIAS_RIDGE.min(0.5 * ridge / self.scale.unit))
    }

    /// The model as it stands, in the ratings' own units.
    pub fn weights(&self) -> Weights {
        let lanes = |side: usize, lanes: std::ops::Range<usize>, unit: f64| -> Vec<f32> {
            let rows = (0..self.ratings[side].rows()).map(|row| self.vectors[side].row(row));
            let mut values = Vec::with_capacity(rows.len() * lanes.len());
            for row in rows {
                values.extend(row[lanes.clone()].iter().map(|&x| (f64::from(x) * unit) as f32));
            }
            values
        };
        let (rank, unit) = (self.rank, self.scale.unit);
        let bias = |side| lanes(side, rank + side..rank + side + 1, unit);
        Weights {
            rank,
            mean: self.scale.mean,
            factors: [USERS, ITEMS].map(|side| lanes(side, 0..rank, unit.sqrt())),
            biases: self.settings.biases.then(|| [USERS, ITEMS].map(bias)),
        }
    }

    /// The training ratings whose user had rated the item before.
    pub fn repeated_pairs(&self) -> usize {
        let by_item = &self.ratings[ITEMS];
        let raters = (0..by_item.rows()).map(|item| &by_item.indices[by_item.span(item..item + 1)]);
        raters.map(|users| users.windows(2).filter(|pair| pair[0] == pair[1]).count()).sum()
    }

    pub fn into_ratings_by_user(self) -> Rows {
        let [by_user, _] = self.ratings;
        by_user
    }

    fn lanes(&self, side: usize, strength: Strength) -> Lanes {
        let lanes = |factors: f64, bias: f64| {
            let mut lanes = Buffer::zeros(Self::width(self.rank));
            lanes[..self.rank].fill(factors.min(MAX_PENALTY) as f32);
            lanes[self.rank + side] = if self.settings.biases { bias as f32 } else { 0.0 };
            lanes
        };
        Lanes {
            dropout: lanes(strength.penalty_weight(), 0.0),
            ridge: lanes(strength.ridge / self.scale.unit, self.bias_ridge(strength.ridge)),
            free: lanes(1.0, 1.0),
        }
    }

    fn solve(&mut self, side: usize, strength: Strength, relaxation: f64) {
        let Lanes { dropout, ridge, free } = &self.lanes(side, strength);
        let (rows, (own, other)) = (&self.ratings[side], split(&mut self.vectors, side));
        let prior = self.priors.as_ref().map(|(priors, _)| &priors[side].means);
        let effort =
            Effort { most_steps: MOST_STEPS, enough: ENOUGH, relaxation: relaxation as f32 };
        rows.chunks().zip(own.chunks_mut(rows)).for_each(|(chunk, vectors)| {
            rows.links(chunk.clone(), other).solve(Solve {
                rows: vectors,
                targets: &rows.values,
                priors: prior.map(|means| means.rows(chunk)),
                shrinkage: Shrinkage { dropout, ridge, free },
                effort,
            });
        });
    }

    fn refresh_prior(&mut self, side: usize) {
        if let Some((priors, scratch)) = &mut self.priors {
            let (own, others) = (&self.ratings[side], &self.ratings[1 - side]);
            priors[side].refresh(own, others, &self.vectors[side], scratch);
        }
    }
}

/// Gaussian factors and the constant lane. A user or item without a rating has zero factors.
fn starting_vectors(rows: &Rows, side: usize, settings: &Settings) -> Table {
    let (rank, width) = (settings.rank, Fit::width(settings.rank));
    let mut table = Table::zeros(rows.rows() + 1, width);
    rows.chunks().zip(table.chunks_mut(rows)).for_each(|(chunk, vectors)| {
        let mut stream = stream(settings.seed, ["users", "items"][side], chunk.start as u64);
        for (_, vector) in
            chunk.zip(vectors.chunks_mut(width)).filter(|(row, _)| rows.count(*row) > 0)
        {
            vector[..rank].fill_with(|| (INITIAL_SPREAD * normal(&mut stream)) as f32);
        }
    });
    table.values_mut().chunks_mut(width).for_each(|vector| vector[rank + 1 - side] = 1.0);
    table
}

impl Learner for Fit {
    fn sweep(&mut self, strength: Strength, relaxation: f64) {
        for side in [USERS, ITEMS] {
            self.solve(side, strength, relaxation);
            self.refresh_prior(side);
        }
    }

    fn cut_at_gap(&mut self, rmse: f64) -> Result<Option<usize>> {
        let [left, right] = self.weights().factors;
        let factors = Factors::new(self.rank, left, right).map_err(Error::failed)?;
        let cells: f64 = factors.shape().map(|size| size as f64).iter().product();
        let Some((rank, maps)) = factors.gap(rmse * cells.sqrt())? else { return Ok(None) };
        for (side, map) in maps.iter().enumerate() {
            self.vectors[side].transform(map);
            // The priors are linear in the factors.
            if let Some((priors, _)) = &mut self.priors {
                priors[side].means.transform(map);
                priors[side].implicit_factors.transform(map);
            }
        }
        Ok(Some(rank))
    }

    fn descend(&mut self, strength: Strength, steps: Steps, stream: &mut Stream) -> f64 {
        let loss = self.take_steps(strength, steps, stream);
        [USERS, ITEMS].into_iter().for_each(|side| self.refresh_prior(side));
        loss
    }

    fn state(&mut self) -> Vec<&mut [f32]> {
        let priors = self.priors.iter_mut().flat_map(|(priors, _)| priors);
        let priors = priors.flat_map(|it| [&mut it.means, &mut it.implicit_factors]);
        self.vectors.iter_mut().chain(priors).map(Table::values_mut).collect()
    }

    fn skip_descent(&mut self, stream: &mut Stream) {
        self.shuffle(stream);
    }

    fn suitable_steps(&self, batch_size: Option<usize>) -> Steps {
        let busiest = self.ratings.iter().flat_map(Rows::counts).max().unwrap_or(1);
        Steps::suited(self.ratings[USERS].values.len(), busiest as f64, self.scale.unit, batch_size)
    }

    fn on_training(&self) -> Assessment {
        self.assess(&self.ratings[USERS]).unwrap_or_default()
    }

    fn on_held_out(&self) -> Option<Scores> {
        Some(self.assess(&self.held_out)?.scores)
    }

    fn ridge_terms(&self, strength: Strength) -> f64 {
        self.pull_of_ridges(strength)
    }

    fn noise_ridge(&self) -> f64 {
        let root_mean_count = |rows: &Rows| (rows.values.len() as f64 / rows.rows() as f64).sqrt();
        let noise = self.baseline.0.loss.sqrt().max(1e-3 * self.scale.unit);
        noise * self.ratings.iter().map(root_mean_count).sum::<f64>()
    }
}
