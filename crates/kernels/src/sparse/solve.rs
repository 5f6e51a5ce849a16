//! Each row's least-squares problem, by a few warm conjugate-gradient steps.
//!
//! A row x with links to vectors v and targets y minimizes
//! Σ(y − v·x)² + Σ_lanes [dropout · (Σv²) · x² + ridge · (x − prior)²]. The Gram matrix Σvvᵀ is
//! never formed: a step costs one pass over the links, and none raises the objective.

use super::row::{GROUP, Gathered, Row, RowJob, vectors, vectors_mut};
use crate::lanes::Lanes;

/// Keeps the preconditioner finite in a lane that nothing constrains.
const LEAST_CURVATURE: f32 = 1e-12;
/// Below this share of its first value, or this size, the squared residual is rounding error.
const CONVERGED_SHARE: f32 = 1e-10;
const CONVERGED_SIZE: f32 = 1e-22;
/// Dying lanes are set to zero before their products turn subnormal, which is slow.
const NEGLIGIBLE: f32 = 1e-9;

/// What holds a row back. Each is one row of a table.
#[derive(Clone, Copy, Debug)]
pub struct Shrinkage<'a> {
    pub dropout: &'a [f32],
    pub ridge: &'a [f32],
    /// 1 in the lanes to solve for, and 0 in those to leave alone.
    pub free: &'a [f32],
}

/// The problems of some rows.
#[derive(Debug)]
pub struct Solve<'a> {
    /// The starting points, and the results.
    pub rows: &'a mut [f32],
    /// One for each of the links' `indices`.
    pub targets: &'a [f32],
    /// What the ridge pulls each row towards; zero if `None`.
    pub priors: Option<&'a [f32]>,
    pub shrinkage: Shrinkage<'a>,
    pub effort: Effort,
}

/// How far to go with each row.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub most_steps: usize,
    /// A row is done when its squared residual has fallen to this share of its first value.
    pub enough: f32,
    /// The row moves this many times as far as the steps took it. They end at the lowest point of
    /// that line, so anything below 2 lowers the objective too.
    pub relaxation: f32,
}

impl RowJob for Solve<'_> {
    #[inline(always)]
    fn run<L: Lanes, R: Row<L>>(self, links: Gathered<'_, L>) {
        let count = links.count;
        let dropout = &vectors::<L>(self.shrinkage.dropout)[..count];
        let ridge = &vectors::<L>(self.shrinkage.ridge)[..count];
        let free = &vectors::<L>(self.shrinkage.free)[..count];
        let priors = self.priors.map(vectors::<L>);
        let (minus, beyond) = (L::splat(-1.0), L::splat(self.effort.relaxation - 1.0));
        let rows = vectors_mut::<L>(self.rows).chunks_exact_mut(count);
        for (row, (span, stored)) in links.spans().zip(rows).enumerate() {
            let mut x = R::copy_of(stored);
            let (mut residual, mut diagonal) = (R::zeros(count), R::zeros(count));
            for at in span.clone().step_by(GROUP) {
                links.prefetch::<GROUP>(at);
                let group = links.group(at, span.end);
                let mut errors = group.dots(&x);
                for (member, error) in errors.iter_mut().enumerate() {
                    // A target past the row's end meets a vector of zeros.
                    *error = self.targets[(at + member).min(span.end - 1)] - *error;
                }
                group.add_weighted(errors, &mut residual);
                group.add_squares(&mut diagonal);
            }

            // The system is (Σvvᵀ + diag(shift))·x = …, and `scale` inverts its diagonal.
            let (mut shift, mut scale) = (R::zeros(count), R::zeros(count));
            let (mut direction, mut size) = (R::zeros(count), L::zero());
            for i in 0..count {
                shift[i] = dropout[i].mul_add(diagonal[i], ridge[i]);
                scale[i] = free[i].div(diagonal[i].add(shift[i]).add(L::splat(LEAST_CURVATURE)));
                residual[i] = shift[i].mul(minus).mul_add(x[i], residual[i]);
                if let Some(priors) = priors {
                    residual[i] = ridge[i].mul_add(priors[row * count + i], residual[i]);
                }
                direction[i] = scale[i].mul(residual[i]);
                size = direction[i].mul_add(residual[i], size);
            }
            let mut size = size.total();
            let converged = CONVERGED_SIZE.max(self.effort.enough.max(CONVERGED_SHARE) * size);

            for steps_left in (0..self.effort.most_steps).rev() {
                if size <= converged {
                    break;
                }
                let mut image = R::zeros(count);
                for at in span.clone().step_by(GROUP) {
                    if span.len() > 2048 {
                        links.prefetch::<GROUP>(at);
                    }
                    let group = links.group(at, span.end);
                    group.add_weighted(group.dots(&direction), &mut image);
                }
                let mut curvature = L::zero();
                for i in 0..count {
                    image[i] = shift[i].mul_add(direction[i], image[i]);
                    curvature = image[i].mul_add(direction[i], curvature);
                }
                let curvature = curvature.total();
                if curvature <= CONVERGED_SHARE * size {
                    break;
                }
                let length = size / curvature;
                for i in 0..count {
                    x[i] = direction[i].mul_add(L::splat(length), x[i]);
                }
                if steps_left == 0 {
                    break;
                }
                let mut next_size = L::zero();
                for i in 0..count {
                    residual[i] = image[i].mul_add(L::splat(-length), residual[i]);
                    next_size = scale[i].mul(residual[i]).mul_add(residual[i], next_size);
                }
                let next_size = next_size.total();
                let kept = L::splat(next_size / size);
                for i in 0..count {
                    direction[i] = direction[i].mul_add(kept, scale[i].mul(residual[i]));
                }
                size = next_size;
            }
            for i in 0..count {
                let moved = stored[i].mul_add(minus, x[i]);
                stored[i] = moved.mul_add(beyond, x[i]).flush_below(L::splat(NEGLIGIBLE));
            }
        }
    }
}
