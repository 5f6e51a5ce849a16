//! Matrix products over strided and gathered operands.
//!
//! An entry's address is the sum of an offset for its row and one for its column. That covers
//! plain and transposed matrices, and also a convolution's patches, which are therefore never
//! copied out.

mod block;
mod operand;

use block::{Block, DEPTH, MOST_COLUMNS, MOST_ROWS};
pub use operand::{Axis, Operand, Start, Target};

use crate::buffer::{Parted, with_scratch};
use crate::team::share;
use crate::{Kernel, Team};

/// `target = start + left · right`.
pub fn product(
    team: &Team,
    left: Operand<'_>,
    right: Operand<'_>,
    start: Start<'_>,
    target: Target<'_>,
) {
    Kernel::current().product(team, left, right, start, target);
}

impl Kernel {
    fn product(
        self,
        team: &Team,
        left: Operand<'_>,
        right: Operand<'_>,
        start: Start<'_>,
        target: Target<'_>,
    ) {
        let (rows, depth, columns) = (left.rows.len(), left.columns.len(), right.columns.len());
        assert_eq!((right.rows.len(), target.rows.len()), (depth, rows), "the shapes of a product");
        if rows == 0 || columns == 0 {
            return;
        }
        assert!(left.is_inside() && right.is_inside() && target.holds(columns));
        assert!(right.columns.is_run() || right.rows.stride == 1, "neither axis is contiguous");
        if let Start::Row(row) = start {
            assert_eq!(row.len(), columns);
        }
        // Splitting rows makes every share pack all of `right`, so columns are split first.
        let shares = team.shares(rows * depth * columns);
        let strips = columns.div_ceil(MOST_COLUMNS);
        let across = if strips.is_multiple_of(shares) || strips > 4 * shares { shares } else { 1 };
        let down = rows.div_ceil(MOST_ROWS).next_multiple_of(shares / across).min(rows);
        let (values, target_rows) = (Parted(target.values.as_mut_ptr()), target.rows);
        let task = |task: usize| {
            let strips = share(strips, across, task % across);
            let columns = strips.start * MOST_COLUMNS..columns.min(strips.end * MOST_COLUMNS);
            let rows = share(rows, down, task / across);
            with_scratch(DEPTH * MOST_COLUMNS, |packed| {
                self.run(Block {
                    left,
                    right,
                    start,
                    target: values,
                    target_rows,
                    rows,
                    columns,
                    packed,
                });
            });
        };
        if shares == 1 { (0..down).for_each(task) } else { team.run(down * across, &task) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrambled;

    fn entry(operand: &Operand<'_>, row: usize, column: usize) -> f64 {
        f64::from(operand.values[operand.rows.offset(row) + operand.columns.offset(column)])
    }

    fn check(left: Operand<'_>, right: Operand<'_>) {
        let (rows, depth, columns) = (left.rows.len(), left.columns.len(), right.columns.len());
        let (bias, before) = (scrambled(columns, 3), scrambled(rows * (columns + 1), 4));
        for kernel in Kernel::available() {
            for start in [Start::Zero, Start::Target, Start::Row(&bias)] {
                let [alone, together] = [1, 3].map(|threads| {
                    let mut values = before.clone();
                    let target = Target { values: &mut values, rows: Axis::run(rows, columns + 1) };
                    kernel.product(&Team::new(threads), left, right, start, target);
                    values
                });
                assert_eq!(alone, together);
                for (at, &found) in alone.iter().enumerate() {
                    let (i, j) = (at / (columns + 1), at % (columns + 1));
                    if j == columns {
                        assert_eq!(found, before[at]);
                        continue;
                    }
                    let first = match start {
                        Start::Zero => 0.0,
                        Start::Target => before[at],
                        Start::Row(bias) => bias[j],
                    };
                    let sum: f64 =
                        (0..depth).map(|k| entry(&left, i, k) * entry(&right, k, j)).sum();
                    let error = (f64::from(found - first) - sum).abs();
                    assert!(error < 1e-6 * (depth + 1) as f64, "{kernel:?} ({i}, {j}): {error}");
                }
            }
        }
    }

    #[test]
    fn plain_and_transposed_products_match_the_naive_sum() {
        for (m, k, n) in
            [(1, 1, 1), (5, 0, 3), (7, 33, 10), (13, 17, 47), (530, 20, 30), (65, 290, 127)]
        {
            let (a, b) = (scrambled(m * k, 1), scrambled(k * n, 2));
            check(Operand::matrix(&a, m, k), Operand::matrix(&b, k, n));
            check(Operand::matrix(&a, k, m).transposed(), Operand::matrix(&b, n, k).transposed());
        }
    }

    #[test]
    fn gathered_products_match_the_naive_sum() {
        let (a, b) = (scrambled(4000, 1), scrambled(4000, 2));
        let depth = |blocks| Axis::run(19, 1).in_blocks(blocks, 19);
        let left = Operand {
            values: &a,
            rows: Axis::run(5, 19).in_blocks(&[9, 0, 4], 95),
            columns: depth(&[0, 7, 2]),
        };
        check(left, Operand { values: &b, rows: depth(&[3, 1, 0]), columns: Axis::run(21, 80) });
        let rows = Axis::run(19, 100).in_blocks(&[2, 0, 1], 30);
        check(left, Operand { values: &b, rows, columns: Axis::run(21, 1) });
    }
}
