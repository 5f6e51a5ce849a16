//! Telling a spreadsheet's rows of totals and averages from examples.

use super::Row;
use super::cell::Cell;

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "total:"];
/// These name categories about as often, so only their numbers can give them away.
const OTHERS: [&str; 4] = ["sum", "mean", "average", "avg"];
/// Sums are kept of this many cells. Past them, only its name and its place mark a total.
const MAX_CELLS: usize = 1 << 18;

/// The sum of each column over some rows.
#[derive(Clone, Default)]
struct Sums {
    rows: usize,
    columns: Vec<f64>,
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    all: Sums,
    /// Of the rows since the last subtotal.
    block: Sums,
    /// Whether an example has started with one of [`TOTALS`].
    is_category: bool,
    /// The line and the numbers of the first row, if it starts so.
    top: Option<(u64, Vec<f64>)>,
}

impl Sums {
    /// The share of `numbers` that are their column's sum, or with `as_mean` its mean.
    fn share_in(&self, numbers: &[f64], as_mean: bool) -> f64 {
        let count = if as_mean { self.rows as f64 } else { 1.0 };
        let pairs = numbers.iter().zip(&self.columns).filter(|(n, _)| n.is_normal());
        let (near, all) = pairs.fold((0, 0), |(near, all), (number, sum)| {
            let rounding = if number.fract() == 0.0 { 0.0 } else { 0.005 };
            let is_near = (number - sum / count).abs() <= 2e-3 * number.abs() + rounding;
            (near + u32::from(is_near), all + 1)
        });
        if self.rows < 3 { 0.0 } else { f64::from(near) / f64::from(all.max(1)) }
    }

    fn add(&mut self, numbers: &[f64]) {
        self.rows += 1;
        self.columns.resize(numbers.len(), 0.0);
        self.columns.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number);
    }
}

impl Totals {
    /// Whether `row` sums up the rows above it. If not, it is counted among them.
    #[inline]
    pub fn sums_up(&mut self, row: Row, first: &str, is_last: impl Fn() -> bool) -> bool {
        let is_named = |words: &[&str]| words.iter().any(|word| first.eq_ignore_ascii_case(word));
        let (is_total, rows) = (is_named(&TOTALS), self.all.rows);
        if is_total && !self.is_category && rows >= 20 && is_last() {
            return true;
        }
        let width = row.table.names().len();
        if rows * width < MAX_CELLS && !row.is_ragged() {
            let number = |at| if let Cell::Number(number) = row.cell(at) { number } else { 0.0 };
            let numbers: Vec<f64> = (0..width).map(number).collect();
            let is_summary = if is_total || is_named(&OTHERS) {
                let share = |sums: &Sums| {
                    sums.share_in(&numbers, false).max(sums.share_in(&numbers, !is_total))
                };
                !self.is_category && share(&self.all).max(share(&self.block)) > 0.5
            } else {
                let filled = || numbers.iter().filter(|number| number.is_normal()).count();
                rows >= 10 && is_last() && filled() > 1 && self.all.share_in(&numbers, false) == 1.0
            };
            if is_summary {
                self.block = Sums::default();
                return true;
            }
            self.all.add(&numbers);
            self.block.add(&numbers);
            if is_total && rows == 0 {
                self.top = Some((row.line(), numbers));
            }
        }
        self.is_category |= is_total;
        false
    }

    /// Once every row is read: the line of a first row that turned out to be the others' total.
    pub fn at_top(&self) -> Option<u64> {
        let (line, numbers) = self.top.as_ref()?;
        let doubled: Vec<f64> = numbers.iter().map(|number| 2.0 * number).collect();
        (self.all.share_in(&doubled, false) > 0.5).then_some(*line)
    }
}
