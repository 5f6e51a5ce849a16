//! Telling a spreadsheet's rows of totals and averages from examples.

pub const SUMS_UP: &str =
    "this row seems to be a total or a statistic of the others; delete all such rows";
const TOTALS: [&str; 5] = ["total", "totals", "grand total", "subtotal", "total:"];
/// These count as statistics right below another one.
const QUANTILES: [&str; 4] = ["median", "25%", "50%", "75%"];
/// Sums are kept of this many cells. Past them, only its name and its place mark a total.
pub(super) const MAX_CELLS: usize = 1 << 18;
/// Statistics stand among this many last rows, as the eight of pandas' `describe` do.
const LAST_ROWS: usize = 10;

/// How coarsely a statistic may be rounded, in a row that has its name and in one that has none.
const NAMED: f64 = 0.5;
const UNNAMED: f64 = 0.02;

/// How far rounding may have moved the mean of a column with this standard `deviation`.
fn rounded(deviation: f64) -> f64 {
    0.005 * deviation.max((10.0 * deviation).min(1.0))
}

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

#[inline]
fn names_statistic(text: &str) -> bool {
    let mut lower = [0; 11];
    lower.get_mut(..text.len()).is_some_and(|lower| {
        lower.iter_mut().zip(text.bytes()).for_each(|(it, byte)| *it = byte.to_ascii_lowercase());
        lower.last().is_some_and(|it| !it.is_ascii_digit())
            && str::from_utf8(lower).is_ok_and(|it| !statistics(it, [0.0; 4], 2.0).is_empty())
    })
}

#[derive(Clone, Default)]
pub(super) struct Totals {
    /// Whether sums are kept past [`MAX_CELLS`].
    is_whole: bool,
    rows: usize,
    all: Sums,
    /// Of the rows since the last subtotal.
    block: Sums,
    /// Whether an example has started with one of [`TOTALS`].
    is_category: bool,
    /// The names of statistics that examples have started with.
    categories: Vec<String>,
    /// The line and the numbers of the first row, and whether it starts with one of [`TOTALS`].
    top: Option<(u64, Vec<f64>, bool)>,
    /// Whether an example has lain at the means of those above it, so that another may too.
    has_centre: bool,
    /// The line of a row without such a name that is the sum of all above it.
    subtotal: Option<u64>,
    /// The line of a row that is a statistic if the table has no more than so many rows.
    doubted: Option<(u64, usize)>,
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

    /// Whether `numbers` are the means of two columns or more that vary, and of all that do. `slack` gives
    /// how far they may be off, from a column's standard deviation.
    fn is_centre(&self, numbers: &[f64], slack: impl Fn(f64) -> f64) -> bool {
        let count = self.rows as f64;
        let varying = numbers.iter().zip(&self.columns).filter(|(_, it)| it[2] < it[3]);
        let is_mean = |(number, [sum, squares, ..]): (&f64, &[f64; 4])| {
            let deviation = ((squares - sum * sum / count) / count).sqrt();
            (number - sum / count).abs() <= slack(deviation)
        };
        varying.clone().all(is_mean) && varying.count() > 1
    }

    /// Whether one of `numbers` lies outside its column's range. A lone 1 among zeros is their sum too.
    fn exceeds(&self, numbers: &[f64]) -> bool {
        numbers.iter().zip(&self.columns).any(|(it, sums)| !(sums[2]..=sums[3]).contains(it))
    }

    /// Whether so many `times` the `numbers` are exactly the sums, and two have too many digits for chance.
    fn is_sum(&self, numbers: &[f64], times: f64) -> bool {
        let filled = numbers.iter().zip(&self.columns).filter(|it| it.0.is_normal());
        let is_extreme = |(it, sums): (&f64, &[f64; 4])| *it <= sums[2] || *it >= sums[3];
        filled.clone().all(|(it, sums)| (times * it - sums[0]).abs() <= 1e-5 * it.abs())
            && filled.clone().filter(|it| it.0.abs() >= 20.0 || it.0.fract() != 0.0).count() > 1
            && filled.clone().any(is_extreme)
            && (times > 1.0 || self.exceeds(numbers))
            // Or one row alone would fill these columns.
            && filled.clone().any(|(it, sums)| sums[1] != times * it * it)
    }

    /// Whether `numbers` are the count of rows in two columns or more that vary, and in all that do.
    fn is_count(&self, numbers: &[f64]) -> bool {
        let count = self.rows as f64;
        let varying = numbers.iter().zip(&self.columns).filter(|(_, it)| it[2] < it[3]);
        varying.clone().all(|it| *it.0 == count)
            && varying.filter(|(_, sums)| (sums[3] - count).abs() > 1.0).count() > 1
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
    /// Whether a row that starts with `first` needs no closer look, and has been counted.
    #[inline]
    pub fn lets_pass(&mut self, first: &str, width: usize) -> bool {
        let passes = self.rows * width >= MAX_CELLS && !names_statistic(first);
        self.rows += usize::from(passes);
        passes
    }

    /// Whether the row at `line`, whose `first` text and numbers these are, sums up the rows above
    /// it. If not, it is counted among them.
    #[inline]
    pub fn sums_up(
        &mut self,
        line: u64,
        first: &str,
        numbers: Option<impl ExactSizeIterator<Item = Option<f64>>>,
        is_last: impl Fn() -> bool,
    ) -> bool {
        let is_total = TOTALS.iter().any(|word| first.eq_ignore_ascii_case(word));
        if is_total && !self.is_category && self.rows >= 20 && is_last() {
            return true;
        }
        let is_statistic = names_statistic(first);
        let name = if is_statistic { first.to_lowercase() } else { String::new() };
        if let Some(numbers) =
            numbers.filter(|it| self.is_whole || self.rows * it.len() < MAX_CELLS)
        {
            let numbers =
                Vec::from_iter(numbers.map(|it| it.filter(|it| it.abs() < 1e15).unwrap_or(0.0)));
            let is_summary = match is_statistic {
                true => self.is_statistic(&numbers, name),
                false => self.is_other_summary(&numbers, first, is_last),
            };
            if is_summary {
                self.block = Sums::default();
                return true;
            }
            if self.all.rows >= 10 {
                self.doubt(line, &numbers);
            }
            self.all.add(&numbers);
            self.block.add(&numbers);
            if self.rows == 0 {
                self.top = Some((line, numbers, is_total));
            }
        } else if is_statistic && !self.categories.contains(&name) {
            self.categories.push(name);
            self.doubted = Some((line, self.rows + LAST_ROWS));
        }
        self.rows += 1;
        if is_total && !self.is_category && self.rows > 20 {
            self.doubted = Some((line, self.rows));
        }
        self.is_category |= is_total;
        false
    }

    /// Notes a row that has no such name, and yet the numbers of a total or a statistic.
    fn doubt(&mut self, line: u64, numbers: &[f64]) {
        let is_near_centre = self.all.is_centre(numbers, rounded);
        let is_centre =
            is_near_centre && !self.has_centre && self.all.is_centre(numbers, |it| 1e-3 * it);
        if self.all.is_sum(numbers, 1.0) {
            self.subtotal.get_or_insert(line);
        } else if is_centre || self.all.is_count(numbers) {
            self.doubted = Some((line, self.rows + LAST_ROWS));
        }
        self.has_centre |= is_near_centre;
    }

    fn holds(&self, numbers: &[f64], name: &str) -> bool {
        [&self.all, &self.block].iter().any(|it| it.share_in(numbers, name, NAMED) > 0.5)
    }

    /// Whether `numbers` are the statistic `name`, which has named no category before.
    fn is_statistic(&mut self, numbers: &[f64], name: String) -> bool {
        let (is_new, holds) = (!self.categories.contains(&name), self.holds(numbers, &name));
        self.categories.extend((is_new && !holds).then_some(name));
        is_new && holds && !self.is_category
    }

    fn is_other_summary(&self, numbers: &[f64], first: &str, is_last: impl Fn() -> bool) -> bool {
        if QUANTILES.iter().any(|word| first.eq_ignore_ascii_case(word)) {
            return self.rows >= 3 && self.block.rows == 0;
        }
        let says_total = |word: &str| TOTALS.iter().any(|it| word.eq_ignore_ascii_case(it));
        if first.split(' ').any(says_total) && self.block.exceeds(numbers) {
            return self.holds(numbers, "sum");
        }
        let is_sum = || {
            numbers.iter().filter(|number| number.is_normal()).count() > 1
                && self.all.exceeds(numbers)
                && self.all.share_in(numbers, "sum", UNNAMED) == 1.0
        };
        let is_centre = || self.all.is_centre(numbers, rounded) && !self.has_centre;
        self.rows >= 10 && is_last() && (is_sum() || is_centre())
    }

    /// Once every row is read: the line of a row that was counted, and turned out to sum up others.
    pub fn left_in(&self) -> Option<u64> {
        let top = self.top.as_ref().filter(|(_, numbers, is_named)| match is_named {
            true => {
                let doubled = Vec::from_iter(numbers.iter().map(|number| 2.0 * number));
                self.all.share_in(&doubled, "sum", NAMED) > 0.5
            }
            false => self.all.rows > 10 && self.all.is_sum(numbers, 2.0),
        });
        let doubted = self.doubted.filter(|&(_, most)| self.rows <= most);
        top.map(|it| it.0).or(self.subtotal).or(doubted.map(|it| it.0))
    }
}

/// The first row of a frame that sums up others. `titles` has each row's name, or is empty.
pub fn summary_row(titles: &[String], columns: &[Vec<f64>]) -> Option<usize> {
    let (mut totals, rows) =
        (Totals { is_whole: true, ..Totals::default() }, columns.first()?.len());
    let found = (0..rows).find(|&row| {
        let (title, numbers) = (titles.get(row), columns.iter().map(|it| it.get(row).copied()));
        totals.sums_up(row as u64, title.map_or("", |it| it.trim()), Some(numbers), || {
            row + 1 == rows
        })
    });
    found.or_else(|| totals.left_in().map(|row| row as usize))
}
