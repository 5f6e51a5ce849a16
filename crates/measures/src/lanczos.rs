//! The Lanczos iteration: a symmetric operator's spectrum from its products with a few vectors.
//!
//! No basis is kept, so memory is three vectors. Orthogonality is lost as Ritz values converge,
//! which repeats those values but spoils neither the extreme ones nor Gauss quadrature
//! (Paige 1980; Greenbaum 1989).

use gengap_core::random::{Stream, normal, stream};
use gengap_linalg::{Eigen, Matrix};

/// A step this small beside the operator's size means that the Krylov space is exhausted.
const EXHAUSTED: f64 = 1e-13;
const NOT_FINITE: &str = "the iteration left the finite numbers";

/// The state of the three-term recurrence.
pub(crate) struct Lanczos {
    previous: Vec<f64>,
    current: Vec<f64>,
    product: Vec<f64>,
    diagonal: Vec<f64>,
    off_diagonal: Vec<f64>,
}

/// When the largest eigenvalue counts as found. Either test is enough; both are relative to the
/// largest magnitude in the spectrum.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stop {
    /// Some eigenvalue lies at most this far from the value.
    pub residual: f64,
    /// The last third of the steps raised the value by at most this. In a crowded spectrum the
    /// value settles long before the residual does.
    pub gain: f64,
    pub max_steps: usize,
}

/// The largest Ritz value, which approaches the largest eigenvalue from below.
#[derive(Clone, Debug)]
pub(crate) struct Ritz {
    pub value: f64,
    /// ‖Av − value·v‖ for the unit Ritz vector v.
    pub residual: f64,
    /// v in terms of the vectors that the operator was given, in their order.
    pub coefficients: Vec<f64>,
    pub converged: bool,
}

impl Ritz {
    /// The norm of the layer `name`, where the operator was its Gram matrix.
    pub fn norm_of(&self, name: &str) -> Result<f64, String> {
        let steps = self.coefficients.len();
        let norm = self.converged.then(|| self.value.max(0.0).sqrt());
        norm.ok_or_else(|| format!("the norm of layer {name:?} did not settle in {steps} steps"))
    }
}

impl Lanczos {
    /// Starts from the direction of `start`, which is not zero.
    pub fn new(mut start: Vec<f64>) -> Self {
        let length = dot(&start, &start).sqrt();
        start.iter_mut().for_each(|value| *value /= length);
        let zeros = vec![0.0; start.len()];
        let (diagonal, off_diagonal) = (Vec::new(), Vec::new());
        Self { previous: zeros.clone(), current: start, product: zeros, diagonal, off_diagonal }
    }

    /// Starts from a Gaussian vector that is the same on every call.
    pub fn anywhere(size: usize) -> Self {
        Self::new(Self::gaussian(size, &mut stream(0, "lanczos", 0)))
    }

    /// A start that favours no direction.
    pub fn gaussian(size: usize, stream: &mut Stream) -> Vec<f64> {
        (0..size).map(|_| normal(stream)).collect()
    }

    /// Takes one step, and says whether there can be another. `apply` overwrites its second
    /// argument with the operator times its first.
    fn step<E: From<String>>(
        &mut self,
        apply: &mut impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    ) -> Result<bool, E> {
        apply(&self.current, &mut self.product)?;
        let before = self.off_diagonal.last().copied().unwrap_or(0.0);
        add_scaled(&mut self.product, -before, &self.previous);
        let along = dot(&self.product, &self.current);
        add_scaled(&mut self.product, -along, &self.current);
        let length = dot(&self.product, &self.product).sqrt();
        if !length.is_finite() {
            return Err(NOT_FINITE.to_owned().into());
        }
        self.diagonal.push(along);
        self.off_diagonal.push(length);
        let size =
            self.diagonal.iter().chain(&self.off_diagonal).fold(0.0, |a: f64, b| a.max(b.abs()));
        if length <= EXHAUSTED * size {
            return Ok(false);
        }
        self.product.iter_mut().for_each(|value| *value /= length);
        std::mem::swap(&mut self.previous, &mut self.current);
        std::mem::swap(&mut self.current, &mut self.product);
        Ok(true)
    }

    /// Steps until `stop` is met.
    pub fn largest<E: From<String>>(
        mut self,
        stop: Stop,
        mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    ) -> Result<Ritz, E> {
        let mut seen: Vec<(usize, f64)> = Vec::new();
        let mut next_look = 1;
        loop {
            let exhausted = !self.step(&mut apply)?;
            let steps = self.diagonal.len();
            if !exhausted && steps < next_look.min(stop.max_steps) {
                continue;
            }
            // A look costs the cube of the steps, so looks thin out.
            next_look = steps + 1 + steps / 24;
            let Eigen { values, vectors } = self.ritz_pairs()?;
            // A top near zero is judged against the other end of the spectrum.
            let (value, size) = (values[0], values[0].abs().max(0.01 * values[steps - 1].abs()));
            let residual = self.off_diagonal[steps - 1] * vectors[(steps - 1, 0)].abs();
            let earlier = seen.iter().rfind(|(then, _)| *then >= 8 && 3 * then <= 2 * steps);
            let converged = exhausted
                || (steps > 2 && residual <= stop.residual * size)
                || earlier.is_some_and(|(_, then)| value - then < stop.gain * size);
            if converged || steps >= stop.max_steps {
                let coefficients = (0..steps).map(|step| vectors[(step, 0)]).collect();
                return Ok(Ritz { value, residual, coefficients, converged });
            }
            seen.push((steps, value));
        }
    }

    /// The vector of `ritz`, by running again the recurrence that found it from the same start.
    pub fn replay<E: From<String>>(
        mut self,
        ritz: &Ritz,
        mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    ) -> Result<Vec<f64>, E> {
        let mut vector = vec![0.0; self.current.len()];
        for (step, &coefficient) in ritz.coefficients.iter().enumerate() {
            if step > 0 {
                self.step(&mut apply)?;
            }
            add_scaled(&mut vector, coefficient, &self.current);
        }
        Ok(vector)
    }

    /// The [node, weight] pairs of Gauss quadrature for the spectrum as the start sees it. They
    /// match its first 2·steps moments.
    pub fn quadrature<E: From<String>>(
        mut self,
        steps: usize,
        mut apply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    ) -> Result<Vec<[f64; 2]>, E> {
        while self.step(&mut apply)? && self.diagonal.len() < steps {}
        let Eigen { values, vectors } = self.ritz_pairs()?;
        Ok(values.iter().zip(vectors.row(0)).map(|(&node, first)| [node, first * first]).collect())
    }

    /// The eigenvalues and eigenvectors of the tridiagonal matrix so far.
    fn ritz_pairs(&self) -> Result<Eigen, String> {
        let steps = self.diagonal.len();
        let tridiagonal = Matrix::from_fn(steps, steps, |i, j| match i.abs_diff(j) {
            0 => self.diagonal[i],
            1 => self.off_diagonal[i.min(j)],
            _ => 0.0,
        });
        tridiagonal.symmetric_eigen().map_err(|_| NOT_FINITE.to_owned())
    }
}

/// Σ aᵢbᵢ in f64, in an order that vectorizes.
#[inline(always)]
pub(crate) fn dot<A: Copy + Into<f64>, B: Copy + Into<f64>>(a: &[A], b: &[B]) -> f64 {
    const LANES: usize = 32;
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += a[lane].into() * b[lane].into();
        }
    }
    let rest: f64 = a_rest.iter().zip(b_rest).map(|(&a, &b)| a.into() * b.into()).sum();
    sums.iter().sum::<f64>() + rest
}

/// `sum += scale · values`.
#[inline(always)]
pub(crate) fn add_scaled<T: Copy + Into<f64>>(sum: &mut [f64], scale: f64, values: &[T]) {
    for (sum, &value) in sum.iter_mut().zip(values) {
        *sum += scale * value.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diagonal(values: &[f64]) -> impl FnMut(&[f64], &mut [f64]) -> Result<(), String> {
        move |x, y| {
            (0..x.len()).for_each(|i| y[i] = values[i] * x[i]);
            Ok(())
        }
    }

    #[test]
    fn the_largest_eigenvalue_is_not_the_largest_in_magnitude() {
        let values: Vec<f64> = (0..200).map(|i| 3.0 - 0.1 * f64::from(i)).collect();
        let stop = Stop { residual: 1e-9, gain: 0.0, max_steps: 300 };
        let ritz = Lanczos::anywhere(200).largest(stop, diagonal(&values)).unwrap();
        assert!(ritz.converged && (ritz.value - 3.0).abs() <= ritz.residual.max(1e-12));
    }

    #[test]
    fn a_crowded_top_is_found_by_its_gain() {
        let values: Vec<f64> = (1..20_000).map(|i| (f64::from(i) * 1e-4).cos().powi(2)).collect();
        let stop = Stop { residual: 0.0, gain: 2e-5, max_steps: 1000 };
        let ritz = Lanczos::anywhere(values.len()).largest(stop, diagonal(&values)).unwrap();
        assert!(ritz.converged && (1.0 - 1e-4..=1.0).contains(&ritz.value), "{}", ritz.value);
    }

    #[test]
    fn a_zero_operator_and_a_single_number_end_at_once() {
        let stop = Stop { residual: 1e-9, gain: 0.0, max_steps: 9 };
        for values in [&[0.0, 0.0][..], &[-2.0]] {
            let ritz = Lanczos::anywhere(values.len()).largest(stop, diagonal(values)).unwrap();
            assert_eq!((ritz.value, ritz.coefficients.len()), (values[0], 1));
        }
    }
}
