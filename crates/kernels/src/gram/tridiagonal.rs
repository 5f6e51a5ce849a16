//! The last stage: the eigenvalues of a symmetric tridiagonal matrix.

/// Under this, a squared pivot is zero.
const VANISHED: f64 = 1e-100;

/// QL steps with Wilkinson's shift, in the form without square roots (Pal, Walker and Kahan).
/// `squares` are those of the entries beside the diagonal, and all are of order 1 at most. `None`
/// if the steps do not converge.
pub(super) fn eigenvalues(mut diagonal: Vec<f64>, mut squares: Vec<f64>) -> Option<Vec<f64>> {
    let n = diagonal.len();
    let size = diagonal.iter().zip(&squares).map(|(d, e)| d.abs() + e.sqrt()).fold(0.0, f64::max);
    // Any less, and a shift could round to the diagonal itself, where a step gains nothing.
    let negligible = (f64::EPSILON * size).powi(2);
    let mut steps_left = 60 * n;
    for first in 0..n {
        while let Some(count @ 1..) = squares[first..].iter().position(|&e| e <= negligible) {
            steps_left = steps_left.checked_sub(1)?;
            step(&mut diagonal[first..=first + count], &mut squares[first..=first + count]);
        }
    }
    diagonal.iter().all(|value| value.is_finite()).then_some(diagonal)
}

/// One step on a block that does not split. The last of `squares` lies outside it.
fn step(diagonal: &mut [f64], squares: &mut [f64]) {
    let off_diagonal = squares[0].sqrt();
    let half = (diagonal[1] - diagonal[0]) / (2.0 * off_diagonal);
    let shift = diagonal[0] - off_diagonal / (half + (half * half + 1.0).sqrt().copysign(half));
    let mut gamma = diagonal[diagonal.len() - 1] - shift;
    // The squares of a rotation's pivot, cosine and sine.
    let (mut pivot, mut cosine, mut sine) = (gamma * gamma, 1.0, 0.0);
    for i in (0..diagonal.len() - 1).rev() {
        let (square, total) = (squares[i], pivot + squares[i]);
        let share = 1.0 / total;
        // Scaled by `total`, so that the next pivot waits for one division and not for two.
        let scaled = pivot * (diagonal[i] - shift) - square * gamma;
        diagonal[i + 1] = gamma + (diagonal[i] - scaled * share);
        squares[i + 1] = sine * total;
        let next =
            if pivot > VANISHED { scaled * scaled / (total * pivot) } else { cosine * square };
        (gamma, cosine, sine, pivot) = (scaled * share, pivot * share, square * share, next);
    }
    (diagonal[0], squares[0]) = (shift + gamma, sine * pivot);
}
