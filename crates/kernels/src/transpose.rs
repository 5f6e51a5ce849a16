//! Transposition, a square of vectors at a time.

use crate::Kernel;
use crate::dispatch::Job;
use crate::lanes::{Lanes, MOST_LANES};

/// `to[column · to_stride + row] = from[row · from_stride + column]`.
pub fn transpose(
    [rows, columns]: [usize; 2],
    (from, from_stride): (&[f32], usize),
    (to, to_stride): (&mut [f32], usize),
) {
    if rows > 0 && columns > 0 {
        let from = &from[..(rows - 1) * from_stride + columns];
        let to = &mut to[..(columns - 1) * to_stride + rows];
        Kernel::current().run(Transpose { rows, columns, from, from_stride, to, to_stride });
    }
}

struct Transpose<'a> {
    rows: usize,
    columns: usize,
    from: &'a [f32],
    from_stride: usize,
    to: &'a mut [f32],
    to_stride: usize,
}

impl Job for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        let Self { rows, columns, from, from_stride, to, to_stride } = self;
        for row in (0..rows).step_by(L::WIDTH) {
            for column in (0..columns).step_by(L::WIDTH) {
                let size = [L::WIDTH.min(rows - row), L::WIDTH.min(columns - column)];
                // SAFETY: the square lies inside the matrix, whose extent `transpose` checked.
                unsafe {
                    let from = from.as_ptr().add(row * from_stride + column);
                    let to = to.as_mut_ptr().add(column * to_stride + row);
                    square::<L>(
                        size,
                        |i| from.add(i * from_stride),
                        |j| to.add(j * to_stride),
                        size[0],
                    );
                }
            }
        }
    }
}

/// Transposes at most a vector's width of rows and columns. Rows past `rows` count as zeros.
///
/// # Safety
/// `columns` values must be readable at `row(i)` for each `i` below `rows`, and `stored` values
/// writable at `column(j)` for each `j` below `columns`.
#[inline(always)]
pub(crate) unsafe fn square<L: Lanes>(
    [rows, columns]: [usize; 2],
    row: impl Fn(usize) -> *const f32,
    column: impl Fn(usize) -> *mut f32,
    stored: usize,
) {
    let mut vectors = [L::zero(); MOST_LANES];
    for (i, vector) in vectors.iter_mut().enumerate().take(L::WIDTH) {
        if i < rows {
            // SAFETY: the caller's promise.
            *vector = unsafe { L::load_first(row(i), columns) };
        }
    }
    for (j, vector) in L::transpose(vectors).into_iter().enumerate().take(L::WIDTH) {
        if j < columns {
            // SAFETY: the caller's promise.
            unsafe { vector.store_first(column(j), stored) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_moves_each_value_and_touches_no_other() {
        for kernel in Kernel::available() {
            for (rows, columns) in [(1, 1), (3, 40), (16, 16), (37, 21)] {
                let (from_stride, to_stride) = (columns + 2, rows + 3);
                let from: Vec<f32> = (0..rows * from_stride).map(|i| i as f32).collect();
                let mut to = vec![-1.0; columns * to_stride];
                kernel.run(Transpose {
                    rows,
                    columns,
                    from: &from,
                    from_stride,
                    to: &mut to,
                    to_stride,
                });
                for (at, &value) in to.iter().enumerate() {
                    let (column, row) = (at / to_stride, at % to_stride);
                    assert_eq!(
                        value,
                        if row < rows { from[row * from_stride + column] } else { -1.0 }
                    );
                }
            }
        }
    }
}
