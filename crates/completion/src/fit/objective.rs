//! The parts of the objective: the errors, the dropout penalty and the ridge terms.

use gengap_kernels::Buffer;
use rayon::prelude::*;

use super::rows::{Rows, Table, add_lanes};
use super::{Fit, ITEMS, Prior, USERS};
use crate::learner::{Assessment, Errors};
use crate::settings::Strength;

impl Fit {
    /// `None` if there are no ratings.
    pub(super) fn assess(&self, by_user: &Rows) -> Option<Assessment> {
        let ([users, items], [low, high]) = (&self.vectors, self.range);
        let parts = by_user.chunks().map(|chunk| {
            let targets = &by_user.values[by_user.span(chunk.clone())];
            let (mut predictions, mut squares) =
                (vec![0.0; targets.len()], Buffer::zeros(users.width));
            let links = by_user.links(chunk.clone(), items);
            links.multiply(users.rows(chunk), &mut predictions, &mut squares);
            let (mut clipped, mut unclipped) = (Errors::default(), 0.0);
            for (&prediction, &y) in predictions.iter().zip(targets) {
                clipped.add(f64::from(prediction.clamp(low, high) - y));
                unclipped += f64::from(prediction - y).powi(2);
            }
            (clipped, unclipped, squares[..self.rank].iter().copied().map(f64::from).sum::<f64>())
        });
        let (mut errors, mut mse, mut penalty) = (Errors::default(), 0.0, 0.0);
        let share = self.scale.unit.powi(2) / by_user.values.len() as f64;
        for (clipped, unclipped, squares) in parts.collect::<Vec<_>>() {
            errors.merge(&clipped);
            (mse, penalty) = (mse + share * unclipped, penalty + share * squares);
        }
        Some(Assessment { scores: errors.scores(self.scale.unit)?, mse, penalty })
    }

    /// With priors, a side's term is ridge·(‖U − NY‖² + c‖Y‖²), which both of its updates lower.
    pub(super) fn pull_of_ridges(&self, strength: Strength) -> f64 {
        let of_side = |side: usize| {
            let ridge = self.lanes(side, strength).ridge;
            let weigh = |squares: Vec<f64>| -> f64 {
                squares.iter().zip(&*ridge).map(|(sum, &ridge)| sum * f64::from(ridge)).sum()
            };
            let prior = self.priors.as_ref().map(|(priors, _)| &priors[side]);
            let implicit_factors =
                prior.map_or(0.0, |Prior { implicit_factors, ridge, .. }| {
                    f64::from(*ridge)
                        * weigh(squares(&self.ratings[1 - side], implicit_factors, None))
                });
            implicit_factors
                + weigh(squares(&self.ratings[side], &self.vectors[side], prior.map(|p| &p.means)))
        };
        let count = self.ratings[USERS].values.len() as f64;
        (of_side(USERS) + of_side(ITEMS)) * self.scale.unit.powi(2) / count
    }
}

/// Each lane's sum of squares over the rows of `table`, less those of `less`.
fn squares(like: &Rows, table: &Table, less: Option<&Table>) -> Vec<f64> {
    let zeros = vec![0.0; table.width];
    let parts = like.chunks().map(|chunk| {
        let mut sums = zeros.clone();
        for row in chunk {
            let pairs = table.row(row).iter().zip(less.map_or(&zeros[..], |less| less.row(row)));
            sums.iter_mut().zip(pairs).for_each(|(sum, (x, less))| *sum += (x - less) * (x - less));
        }
        sums
    });
    add_lanes(table.width, parts)
}
