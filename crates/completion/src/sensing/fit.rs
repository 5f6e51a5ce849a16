//! Matrix sensing in training.
//!
//! The solvers see targets and matrices of mean square and mean squared norm 1, as in completion,
//! where each A is one cell.

use gengap_core::random::{Stream, normal, permutation, stream};
use gengap_core::record::Scores;
use gengap_core::{Error, Result};
use gengap_linalg::Matrix;
use rayon::prelude::*;

use super::least_squares::{LeastSquares, column_sums};
use crate::factors::Factors;
use crate::learner::{Assessment, Errors, INITIAL_SPREAD, Learner, Steps, draw_mask, unit_of};
use crate::settings::{MAX_PENALTY, Settings, Strength};

/// The measurements that a thread takes at a time.
const CHUNK: usize = 32;

struct Measurement {
    matrix: Matrix,
    target: f64,
}

impl Measurement {
    /// The Z for which ⟨A, UVᵀ⟩ = ⟨Z, factor⟩, where the factor is U on side 0 and V on side 1.
    fn design(&self, [left, right]: &[Matrix; 2], side: usize) -> Matrix {
        if side == 0 { self.matrix.times(right) } else { self.matrix.transposed_times(left) }
    }
}

pub struct Fit {
    train: Vec<Measurement>,
    held_out: Vec<Measurement>,
    factors: [Matrix; 2],
    target_unit: f64,
    matrix_unit: f64,
}

impl Fit {
    pub fn new<'a>(
        [rows, columns]: [usize; 2],
        train: impl Iterator<Item = (&'a [f32], f64)> + Clone,
        held_out: impl Iterator<Item = (&'a [f32], f64)>,
        settings: &Settings,
    ) -> Self {
        let count = train.clone().count() as f64;
        let squares = train.clone().flat_map(|(matrix, _)| matrix).map(|&a| f64::from(a).powi(2));
        let matrix_unit = unit_of(squares.sum::<f64>() / count);
        let target_unit = unit_of(train.clone().map(|(_, y)| y * y).sum::<f64>() / count);
        let reduce = |(matrix, target): (&[f32], f64)| {
            let values = matrix.iter().map(|&a| f64::from(a) / matrix_unit).collect();
            Measurement { matrix: Matrix::new(rows, columns, values), target: target / target_unit }
        };
        let mut stream = stream(settings.seed, "factors", 0);
        let factors = [rows, columns].map(|size| {
            Matrix::from_fn(size, settings.rank, |_, _| INITIAL_SPREAD * normal(&mut stream))
        });
        let (train, held_out) = (train.map(reduce).collect(), held_out.map(reduce).collect());
        Self { train, held_out, factors, target_unit, matrix_unit }
    }

    /// The factors as they stand, in the measurements' own units.
    pub fn factors(&self) -> Result<Factors> {
        let unit = (self.target_unit / self.matrix_unit).sqrt();
        let [left, right] = (self.factors.each_ref())
            .map(|factor| factor.values().iter().map(|x| (x * unit) as f32).collect());
        Factors::new(self.factors[0].columns(), left, right).map_err(Error::failed)
    }

    /// What a ridge or a rate of 1 in the solvers' units is, or is the inverse of, in the data's.
    fn ridge_unit(&self) -> f64 {
        self.target_unit * self.matrix_unit
    }

    fn reduced_ridge(&self, strength: Strength) -> f64 {
        (strength.ridge / self.ridge_unit()).min(MAX_PENALTY)
    }

    fn assess(&self, measurements: &[Measurement]) -> Option<Assessment> {
        let each = measurements.par_iter().with_min_len(CHUNK).map(|measurement| {
            let mut parts = vec![0.0; self.factors[0].columns()];
            column_sums(
                measurement.design(&self.factors, 0).values(),
                self.factors[0].values(),
                &mut parts,
            );
            let error = parts.iter().sum::<f64>() - measurement.target;
            (error, parts.iter().map(|part| part * part).sum::<f64>())
        });
        let (errors, penalties): (Vec<f64>, Vec<f64>) = each.unzip();
        let scores = errors.into_iter().collect::<Errors>().scores(self.target_unit)?;
        let penalty =
            penalties.iter().sum::<f64>() / penalties.len() as f64 * self.target_unit.powi(2);
        Some(Assessment { scores, mse: scores.loss, penalty })
    }

    /// The sum over `batch` of error·A, and of the squared errors, where M is `estimate`.
    fn gradient(&self, batch: &[usize], estimate: &Matrix) -> (Matrix, f64) {
        let zeros = || (Matrix::zeros(estimate.rows(), estimate.columns()), 0.0);
        let add = |sum: &mut Matrix, weight: f64, other: &Matrix| {
            sum.values_mut().iter_mut().zip(other.values()).for_each(|(sum, x)| *sum += weight * x);
        };
        let parts = batch.par_chunks(CHUNK).map(|chunk| {
            let (mut sum, mut squares) = zeros();
            for Measurement { matrix, target } in chunk.iter().map(|&at| &self.train[at]) {
                let products = matrix.values().iter().zip(estimate.values()).map(|(a, m)| a * m);
                let error = products.sum::<f64>() - target;
                add(&mut sum, error, matrix);
                squares += error * error;
            }
            (sum, squares)
        });
        parts.collect::<Vec<_>>().iter().fold(zeros(), |(mut sum, squares), part| {
            add(&mut sum, 1.0, &part.0);
            (sum, squares + part.1)
        })
    }
}

impl Learner for Fit {
    fn sweep(&mut self, strength: Strength, relaxation: f64) {
        for side in [0, 1] {
            let designs = self.train.par_iter().with_min_len(CHUNK);
            let problem = LeastSquares {
                designs: designs.map(|m| (m.design(&self.factors, side), m.target)).collect(),
                dropout: strength.penalty_weight(),
                ridge: self.reduced_ridge(strength),
            };
            problem.improve(&mut self.factors[side], relaxation);
        }
    }

    fn cut_at_gap(&mut self, rmse: f64) -> Result<Option<usize>> {
        let cells = (self.factors[0].rows() * self.factors[1].rows()) as f64;
        let gap = self.factors()?.gap(rmse * cells.sqrt() / self.matrix_unit)?;
        Ok(gap.map(|(rank, maps)| {
            self.factors = [0, 1].map(|side| self.factors[side].times(&maps[side]));
            rank
        }))
    }

    fn descend(&mut self, strength: Strength, steps: Steps, stream: &mut Stream) -> f64 {
        let (count, rank) = (self.train.len(), self.factors[0].columns());
        let (size, rate) = steps.per_observation(count, self.ridge_unit());
        let (mut mask, mut squares) = (vec![0.0; rank], 0.0);
        for batch in permutation(count, stream).chunks(size) {
            draw_mask(strength.dropout, stream, &mut mask);
            let [left, right] = self.factors.each_ref().map(|factor| {
                Matrix::from_fn(factor.rows(), rank, |i, j| factor[(i, j)] * f64::from(mask[j]))
            });
            let (gradient, batch_squares) =
                self.gradient(batch, &left.times_transposed(&self.factors[1]));
            squares += batch_squares;
            // The ridge's step is implicit, so that no ridge is too large for the rate.
            let shrink =
                1.0 + rate * self.reduced_ridge(strength) * batch.len() as f64 / count as f64;
            let gradients = [gradient.times(&right), gradient.transposed_times(&left)];
            for (factor, derivative) in self.factors.iter_mut().zip(gradients) {
                let pairs = factor.values_mut().iter_mut().zip(derivative.values());
                pairs.for_each(|(x, derivative)| *x = (*x - rate * derivative) / shrink);
            }
        }
        squares / count as f64 * self.target_unit.powi(2)
    }

    fn suitable_steps(&self, batch_size: Option<usize>) -> Steps {
        let count = self.train.len();
        let fewest_rows = self.factors[0].rows().min(self.factors[1].rows());
        Steps::suited(count, count as f64 / fewest_rows as f64, self.ridge_unit(), batch_size)
    }

    fn on_training(&self) -> Assessment {
        self.assess(&self.train).unwrap_or_default()
    }

    fn on_held_out(&self) -> Option<Scores> {
        Some(self.assess(&self.held_out)?.scores)
    }

    fn ridge_terms(&self, strength: Strength) -> f64 {
        let squares: f64 = self.factors.iter().flat_map(Matrix::values).map(|x| x * x).sum();
        self.reduced_ridge(strength) * squares * self.target_unit.powi(2) / self.train.len() as f64
    }

    fn noise_ridge(&self) -> f64 {
        let root_mean_count =
            |factor: &Matrix| (self.train.len() as f64 / factor.rows() as f64).sqrt();
        self.ridge_unit() * self.factors.iter().map(root_mean_count).sum::<f64>()
    }
}
