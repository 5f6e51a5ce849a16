//! Telling a spreadsheet's rows of totals and averages from examples.

use super::Row;

const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "total:"];
/// These count as statistics right below another one.
const QUANTILES: [&str; 4] = ["median", "25%", "50%", "75%"];
/// Sums are kept of this many cells. Past them, only its name and its place mark a total.
const MAX_CELLS: usize = 1 << 18;

/// How coarsely a statistic may be rounded, in a row that has its name and in one that has none.
const NAMED: f64 = 0.5;
const UNNAMED: f64 = 0.02;

/// For each column over some rows: the sum, the sum of squares, the least and the greatest.
#[derive(Clone, Default)]
struct Sums {
    rows: usize,
    columns: Vec<[f64; 4]>,
}

/// What a row of this name could hold for a column, from the column's [`Sums`] and its length. These
/// name categories about as often, so only their numbers can give them away.
fn statistics(name: &str, [sum, squares, least, most]: [f64; 4], count: f64) -> Vec<f64> {
    let variances = [count - 1.0, count].map(|by| (squares - sum * sum / count) / by);
    match name {
        "mean" | "average" | "avg" => vec![sum / count],
        "std" | "sd" | "stdev" | "stddev" | "std dev" => variances.map(f64::sqrt).into(),
        "var" | "variance" => variances.into(),
        "min" | "minimum" => vec![least],
        "max" | "maximum" => vec![most],
        "count" => vec![count],
        _ if name == "sum" || TOTALS.contains(&name) => vec![sum],
        _ => Vec::new(),
    }
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    all: Sums,
    /// Of the rows since the last subtotal.
    block: Sums,
    /// Whether an example has started with one of [`TOTALS`].
    is_category: bool,
    /// The names of statistics that examples have started with.
    categories: Vec<String>,
    /// The line and the numbers of the first row, if it starts so.
    top: Option<(u64, Vec<f64>)>,
}

impl Sums {
    /// The share of `numbers` that are the statistic `name` of their column. Rounding to two decimals
    /// may have moved each by this share of itself at most.
    fn share_in(&self, numbers: &[f64], name: &str, rounding: f64) -> f64 {
        let pairs = numbers.iter().zip(&self.columns).filter(|(n, _)| n.is_normal());
        let (near, all) = pairs.fold((0, 0), |(near, all), (number, &sums)| {
            let is_exact = number.fract() == 0.0;
            let slack = 2e-3 * number.abs()
                + if is_exact { 0.0 } else { (rounding * number.abs()).min(0.005) };
            let found = statistics(name, sums, self.rows as f64);
            (near + u32::from(found.iter().any(|it| (number - it).abs() <= slack)), all + 1)
        });
        if self.rows < 3 { 0.0 } else { f64::from(near) / f64::from(all.max(1)) }
    }

    /// Whether `numbers` are the means of two columns or more that vary, and of all that do.
    fn is_centre(&self, numbers: &[f64]) -> bool {
        let count = self.rows as f64;
        let varying = numbers.iter().zip(&self.columns).filter(|(_, it)| it[2] < it[3]);
        let is_mean = |(number, [sum, squares, ..]): (&f64, &[f64; 4])| {
            let deviation = ((squares - sum * sum / count) / count).sqrt();
            (number - sum / count).abs() <= 0.005 * deviation.max((10.0 * deviation).min(1.0))
        };
        varying.clone().count() > 1 && varying.clone().all(is_mean)
    }

    fn add(&mut self, numbers: &[f64]) {
        self.rows += 1;
        self.columns.resize(numbers.len(), [0.0, 0.0, f64::MAX, f64::MIN]);
        for ([sum, squares, least, most], &it) in self.columns.iter_mut().zip(numbers) {
            (*sum, *squares, *least, *most) =
                (*sum + it, *squares + it * it, least.min(it), most.max(it));
        }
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
            let number = |at| row.cell(at).number().filter(|it| it.abs() < 1e15).unwrap_or(0.0);
            let numbers: Vec<f64> = (0..width).map(number).collect();
            let name = first.to_lowercase();
            let is_summary = if is_named(&QUANTILES) {
                rows >= 3 && self.block.rows == 0
            } else if !statistics(&name, [0.0; 4], 2.0).is_empty() {
                let share = self
                    .all
                    .share_in(&numbers, &name, NAMED)
                    .max(self.block.share_in(&numbers, &name, NAMED));
                let is_new = !self.categories.contains(&name);
                self.categories.extend((is_new && share <= 0.5).then_some(name));
                is_new && !self.is_category && share > 0.5
            } else {
                let filled = || numbers.iter().filter(|number| number.is_normal()).count();
                // A lone 1 in a column of zeros is that column's sum too.
                let exceeds = || {
                    numbers
                        .iter()
                        .zip(&self.all.columns)
                        .any(|(it, sums)| !(sums[2]..=sums[3]).contains(it))
                };
                let is_sum = || {
                    filled() > 1 && exceeds() && self.all.share_in(&numbers, "sum", UNNAMED) == 1.0
                };
                rows >= 10 && is_last() && (is_sum() || self.all.is_centre(&numbers))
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
        (self.all.share_in(&doubled, "sum", NAMED) > 0.5).then_some(*line)
    }
}
