//! Runs of inputs that were one column before somebody encoded it, as pandas' `get_dummies` does.

use std::ops::Range;

use itertools::Itertools;

use crate::Examples;

/// So many rows show where the runs lie.
const SAMPLE: usize = 4000;
/// So many rows show each column's usual value.
const FIRST_ROWS: usize = 15;
/// No more values than these are read.
const MOST_VALUES: usize = 1 << 24;

/// Neighbouring columns of two values each, of which no row has the rarer value twice.
pub(crate) struct OneHot {
    pub columns: Range<usize>,
    /// Each column's usual value, which is 0 unless it was standardized.
    cold: Vec<f64>,
}

impl OneHot {
    /// Those among the first `width` inputs that have at least `fewest` columns.
    pub fn find(examples: &Examples, width: usize, fewest: usize) -> Vec<Self> {
        let spread = |count: usize| {
            examples.rows.iter().copied().step_by(examples.rows.len().div_ceil(count).max(1))
        };
        let usual = |column: usize| {
            let values = spread(FIRST_ROWS).map(|row| examples.number(row, column));
            let values = Vec::from_iter(values.sorted_by(f64::total_cmp));
            values.get(values.len() / 2).copied().unwrap_or(0.0)
        };
        let cold = Vec::from_iter((0..width).map(usual));
        // For each column, its other value, and the first column that can be in one run with it.
        let (mut hot, mut earliest) = (vec![None; width], vec![0; width]);
        for row in spread(SAMPLE.min(1 + MOST_VALUES / width.max(1))) {
            let mut after_last = 0;
            for (at, value) in (0..width).map(|at| (at, examples.number(row, at))) {
                if value != cold[at] {
                    let is_flag = *hot[at].get_or_insert(value) == value;
                    earliest[at] = earliest[at].max(if is_flag { after_last } else { at + 1 });
                    after_last = at + 1;
                }
            }
        }
        let (mut runs, mut start) = (Vec::new(), 0);
        for (at, &earliest) in earliest.iter().enumerate() {
            if earliest > start {
                runs.push(start..at);
                start = at.max(earliest);
            }
        }
        runs.push(start..width);
        let long = runs.into_iter().filter(|it| it.len() >= fewest);
        long.map(|columns| Self { cold: cold[columns.clone()].to_vec(), columns }).collect()
    }

    /// The place of the column that is set in `row`, or NaN.
    pub fn value(&self, examples: &Examples, row: usize) -> f64 {
        let mut columns = self.columns.clone().zip(&self.cold);
        let place = columns.position(|(at, &cold)| examples.number(row, at) != cold);
        place.map_or(f64::NAN, |it| it as f64)
    }
}
