//! Where a table's data starts, what its columns are called, and which are not data.

use std::collections::HashSet;

use gengap_core::{Error, Result};
use itertools::Itertools;

use super::Dialect;
use super::cell::{Cell, Marks};
use super::sample::{Sample, SampleRow};
use super::split::{BadRow, Delimiter, count_line_breaks, line_at};

/// Words that name a column and hardly ever fill one, after [`squeezed`].
const COMMON_NAMES: &[&str] = &[
    "label",
    "target",
    "class",
    "user",
    "userid",
    "item",
    "itemid",
    "movieid",
    "rating",
    "timestamp",
];
/// The types in headers such as `user_id:token`.
const TYPES: &[&str] = &[
    "token",
    "token_seq",
    "float",
    "float_seq",
    "int",
    "integer",
    "long",
    "double",
    "number",
    "str",
    "string",
    "text",
    "bool",
    "category",
];

pub(super) struct Layout {
    pub delimiter: Delimiter,
    pub marks: Marks,
    /// Where the first row of data starts in the text.
    pub start: usize,
    /// How many leading cells of each row are an index, and no data.
    pub index_cells: usize,
    /// One for each column of data.
    pub names: Vec<String>,
    /// For each cell of a row, whether its column holds numbers.
    pub numeric: Vec<bool>,
    pub has_header: bool,
    pub notes: Vec<String>,
}

impl Layout {
    /// `expected` holds names that mark a row as the header.
    pub fn infer(text: &str, dialect: Dialect, expected: &[&str]) -> Result<Self> {
        let (first, second) = line_at(text, 0);
        let sample = match first.trim_matches(['"', ' ']).as_bytes() {
            [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', declared, padding @ ..]
                if declared.is_ascii() && padding.iter().all(|byte| byte == declared) =>
            {
                Sample::split(text, second, dialect.delimiter.unwrap_or(Delimiter::Byte(*declared)))
            }
            _ => match dialect.delimiter {
                Some(delimiter) => Sample::split(text, 0, delimiter),
                None => match Sample::best(text, 0) {
                    // Below one column's name, spaces part the words of a text.
                    best if best.delimiter == Delimiter::Spaces
                        && expected.contains(&first.trim()) =>
                    {
                        Sample::split(text, 0, Delimiter::Byte(b','))
                    }
                    best => best,
                },
            },
        };
        let line_of = |start: usize| 1 + count_line_breaks(&text.as_bytes()[..start]);
        let line = |row: &SampleRow| line_of(row.start);
        let refusal = |&(start, bad): &(usize, BadRow)| {
            Error::input(bad.cause()).at(format!("line {}", line_of(start)))
        };
        let body = Body::of(&sample, expected).ok_or_else(|| {
            sample.broken.first().map_or(Error::input("the table has no rows of data"), refusal)
        })?;

        let unclear = |row: &SampleRow| {
            let cause = "this row could be the header or an example; give --header yes or no";
            Error::input(cause).at(format!("line {}", line(row)))
        };
        let header_in = |above: &'_ [SampleRow]| {
            let rows = above.iter().enumerate();
            let headers = rows.filter_map(|(at, row)| Some((at, row, body.names_in(row)?)));
            let header = headers.max_by_key(|(_, row, names)| {
                let distinct = names.iter().collect::<HashSet<_>>().len() == names.len();
                (!row.hashed, body.has_known_name(row), distinct)
            });
            header.map(|(at, _, names)| (at, names))
        };
        let mut first = body.start();
        let mut header = header_in(&sample.rows[..first]);
        let rows = &sample.rows;
        match (dialect.header, &header) {
            (Some(true), None) if first < rows.len() => {
                let names = rows[first].cells.iter().map(|cell| untyped(cell).to_owned());
                let names = names.chain(std::iter::repeat(String::new())).take(body.width);
                (header, first) = (Some((first, names.collect())), first + 1);
            }
            (Some(false), &Some((at, _))) => {
                (header, first) = (None, if rows[at].hashed { first } else { at });
            }
            (None, &Some((at, _))) if body.could_be_data(&rows[at]) => {
                return Err(unclear(&rows[at]));
            }
            (None, None) if rows.get(first).is_some_and(|row| body.could_be_header(row)) => {
                return Err(unclear(&rows[first]));
            }
            _ => {}
        }
        let (above, data) = rows.split_at(first);
        let header = header.map(|(at, names)| (&rows[at], names));
        // Only above a header can a line that does not split be a title. Below the first row of
        // data, its quote may close past the end of `text`.
        let (top, end) = (header.as_ref().map_or(0, |(row, _)| row.start), text.len());
        let skipped = top..data.first().map_or(end, |row| row.start);
        if let Some(broken) = sample.broken.iter().find(|(start, _)| skipped.contains(start)) {
            return Err(refusal(broken));
        }
        let is_title = |row: &&SampleRow| {
            !row.hashed && header.as_ref().is_none_or(|(header, _)| header.start != row.start)
        };
        let titles: Vec<&SampleRow> = above.iter().filter(is_title).collect();
        if let Some(last) = titles.last()
            && header.is_none()
            && dialect.header.is_none()
            && body.lists_names(last)
        {
            return Err(Error::input(format!(
                "this header has {} names, and the rows below it have {} cells; if it is a \
                 title, give --header no",
                last.filled, body.width
            ))
            .at(format!("line {}", line(last))));
        }

        let mut notes = Vec::new();
        if let Some(first) = titles.first() {
            notes.push(match titles.len() {
                1 => format!("line {} was skipped as a title", line(first)),
                count => {
                    format!("{count} lines from line {} on were skipped as titles", line(first))
                }
            });
        }
        if let Some((row, _)) = header.as_ref().filter(|(row, _)| body.count(row).0 > 0) {
            notes.push(format!("line {} holds numbers, but was taken as the header", line(row)));
        }
        let has_header = header.is_some();
        let mut names = header.map_or_else(|| vec![String::new(); body.width], |(_, names)| names);
        let is_index = |name: &&String| name.is_empty() || name.starts_with("Unnamed: 0");
        let index_cells = if has_header { names.iter().take_while(is_index).count() } else { 0 };
        if index_cells > 0 {
            notes.push("the unnamed first column was dropped as a row index".to_owned());
        }
        names.drain(..index_cells);
        for (index, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = (index + 1).to_string();
        }
        // Rows of empty cells at the top, or right below the header, keep their place.
        let start = match data.first() {
            Some(row) if !has_header && !above.is_empty() => row.start,
            _ => above.last().map_or(sample.start, |last| last.end),
        };
        let cells = data.iter().flat_map(|row| row.cells.iter().map(String::as_str));
        let marks = Marks::infer(cells, sample.delimiter == Delimiter::Byte(b';'));
        let (delimiter, numeric) = (sample.delimiter, body.numeric);
        Ok(Self { delimiter, marks, start, index_cells, names, numeric, has_header, notes })
    }
}

/// What the rows of data look like, judged from the sample's rows of the usual length.
struct Body<'a> {
    sample: &'a Sample,
    expected: Vec<String>,
    /// The expected names that are numbers, unless those only count the columns.
    numerals: HashSet<String>,
    /// The rows of the usual length; the header may be one of the first.
    rows: Vec<&'a SampleRow>,
    /// The number of columns, less the empty ones at the end.
    width: usize,
    /// For each column, whether it holds numbers.
    numeric: Vec<bool>,
}

impl<'a> Body<'a> {
    fn of(sample: &'a Sample, expected: &[&str]) -> Option<Self> {
        let rows: Vec<_> =
            sample.uncommented().filter(|row| row.cells.len() == sample.cells).collect();
        let width = rows.iter().map(|row| row.filled).max()?;
        let later = &rows[rows.len() / 2..];
        let numeric = (0..width).map(|column| {
            let cells = || later.iter().map(|row| Cell::of(&row.cells[column]));
            let numbers = cells().filter(|cell| matches!(cell, Cell::Number(_))).count();
            numbers > 0 && numbers >= cells().filter(|cell| *cell == Cell::Text).count()
        });
        // Columns without a header are named by position, and those names prove nothing.
        let numerals = Vec::from_iter(expected.iter().filter(|it| Cell::of(it).number().is_some()));
        let is_place =
            |it: &&&str| it.parse().is_ok_and(|it: usize| it <= 2 * width.max(expected.len()));
        let are_names = !numerals.iter().all(is_place);
        let numerals = numerals.iter().filter(|_| are_names).map(ToString::to_string).collect();
        let expected = expected.iter().filter(|name| Cell::of(name) == Cell::Text);
        let expected = expected.map(|name| squeezed(name)).collect();
        Some(Self { sample, expected, numerals, numeric: numeric.collect(), rows, width })
    }

    /// How many numbers and how many words `row` has in the columns of numbers.
    fn count(&self, row: &SampleRow) -> (usize, usize) {
        let cells = row.cells.iter().zip(&self.numeric).filter(|(_, numeric)| **numeric);
        cells.fold((0, 0), |(numbers, words), (cell, _)| match Cell::of(cell) {
            Cell::Number(_) => (numbers + 1, words),
            Cell::Text => (numbers, words + 1),
            Cell::Missing => (numbers, words),
        })
    }

    /// A category may be spelt as a column's name, but then a row above has more such names.
    fn has_known_name(&self, row: &SampleRow) -> bool {
        let known = |row: &SampleRow| {
            let is_known =
                |name: String| COMMON_NAMES.contains(&&*name) || self.expected.contains(&name);
            Vec::from_iter((0..row.cells.len()).filter(|&at| is_known(squeezed(&row.cells[at]))))
        };
        let (own, mut above) = (known(row), self.rows.iter().take_while(|it| it.start < row.start));
        own.iter().any(|&column| !self.recurs(row, column))
            && above.all(|it| known(it).len() <= own.len())
            || self.has_the_numerals(row)
    }

    /// Whether `row` is the first, and has every expected name that is a number, as wavelengths are.
    fn has_the_numerals(&self, row: &SampleRow) -> bool {
        self.numerals.len() > 1
            && self.rows[0].start == row.start
            && self.numerals.is_subset(&row.cells.iter().cloned().collect())
    }

    /// Whether a later row has the same cell in this column.
    fn recurs(&self, row: &SampleRow, column: usize) -> bool {
        let mut later = self.rows.iter().filter(|other| other.start > row.start);
        later.any(|other| other.cells.get(column) == row.cells.get(column))
    }

    /// The index of the sample's first row of data. Below a plain header, a row with a slip in it
    /// is data all the same, to be refused rather than skipped.
    fn start(&self) -> usize {
        let (mut below_header, has_row_names) = (false, self.has_row_names());
        let starts = |row: &SampleRow| {
            let (numbers, is_full) = (self.count(row).0, row.filled == self.width && !row.hashed);
            let has_values = || numbers > 0 || (0..self.width).any(|at| self.recurs(row, at));
            let has_names = self.has_known_name(row) || self.counts_columns(row);
            let is_row = is_full && has_values() || row.hashed && self.starts_with_tag(row);
            let has_slip = below_header && !has_names && is_row;
            // R's header has no name for the row names.
            let has_all_names =
                is_full || !row.hashed && row.filled + 1 == self.width && has_row_names;
            below_header |= has_all_names && numbers == 0;
            has_slip || self.is_data(row)
        };
        let rows = &self.sample.rows;
        let first = rows.iter().position(starts).unwrap_or(rows.len());
        let is_short = |row: &&SampleRow| {
            let lacks_values = row.filled < self.width && self.count(row).1 == 0;
            row.hashed || (lacks_values && !self.has_known_name(row))
        };
        // Rows that stop before their numbers are data under a header, or if their ids recur.
        let short = first - rows[..first].iter().rev().take_while(is_short).count();
        let has_header = rows[..short].iter().any(|row| self.names_in(row).is_some());
        let is_data = |row: &SampleRow| {
            !row.hashed && (has_header || (0..row.filled).any(|at| self.recurs(row, at)))
        };
        (short..first).find(|&at| is_data(&rows[at])).unwrap_or(first)
    }

    /// Whether `row` can be the first row of data. A ragged one can, so that it is refused later
    /// and not skipped as a title.
    fn is_data(&self, row: &SampleRow) -> bool {
        let (numbers, words) = self.count(row);
        if row.hashed {
            let recurs = || numbers + words == 0 && (0..self.width).any(|at| self.recurs(row, at));
            let others = words.saturating_sub(self.numeric[0].into());
            return self.starts_with_tag(row) && (numbers > others || recurs());
        }
        if self.has_known_name(row) || self.counts_columns(row) {
            return false;
        }
        if !self.numeric.contains(&true) {
            return row.filled == self.width && !self.names_categories(row);
        }
        if row.cells.len() < self.width || row.filled > self.width {
            let is_prose = self.sample.delimiter == Delimiter::Spaces && words > 0;
            return numbers > words && !is_prose;
        }
        // One word among numbers is a name in `class,400,410`, and an id or a slip in `03X,7,4`.
        let is_name = |(cell, numeric): (&String, &bool)| {
            *numeric && Cell::of(cell) == Cell::Text && cell.starts_with(char::is_alphabetic)
        };
        let is_blank = numbers + words == 0 && row.filled > 1;
        is_blank || (numbers > words && !row.cells.iter().zip(&self.numeric).any(is_name))
    }

    /// Whether `row`, which starts with `#`, is whole and could start with a text such as `#0f0`.
    fn starts_with_tag(&self, row: &SampleRow) -> bool {
        let is_remark = row.cells[0].starts_with("# ") && (self.width < 2 || self.count(row).1 > 0);
        let is_whole = row.cells.len() >= self.width && row.filled <= self.width;
        // Above numbers, `#4711` is a value if the rest fits or it comes again, and `#units` is not.
        let is_value = || {
            let (numbers, words) = self.count(row);
            let alike = self.sample.rows.iter().filter(|it| it.cells[0] == row.cells[0]);
            self.sample.delimiter != Delimiter::Spaces
                && !row.cells[0].starts_with("# ")
                && (words < 2 && (numbers > 0 || row.cells[0].contains(char::is_numeric))
                    || self.width > 1 && alike.count() > 2)
        };
        !is_remark && is_whole && 2 * row.filled > self.width && (!self.numeric[0] || is_value())
    }

    /// The numbers in a column of the rows below `row`.
    fn below(&self, row: &SampleRow, column: usize) -> Vec<f64> {
        let later = self.rows.iter().filter(|other| other.start > row.start);
        later.filter_map(|other| Cell::of(&other.cells[column]).number()).collect()
    }

    /// Whether the number in `row` is not of its column's kind: whole above fractions, or outside
    /// the range of many that are in no order.
    fn stands_out(&self, row: &SampleRow, column: usize) -> bool {
        let Some(number) = Cell::of(&row.cells[column]).number() else { return false };
        let mut later = self.rows.iter().filter(|other| other.start > row.start).peekable();
        let below = self.below(row, column);
        let is_outside = below.iter().all(|&it| it < number) || below.iter().all(|&it| it > number);
        (later.peek().is_some() && later.all(|other| other.cells[column].contains(['.', ','])))
            || (is_outside && below.len() >= 10 && !below.is_sorted())
    }

    /// Whether `row` is the `0,1,2,3` that pandas writes for columns without names.
    fn counts_columns(&self, row: &SampleRow) -> bool {
        let indexed = row.cells[0].is_empty();
        let cells = &row.cells[usize::from(indexed)..row.filled];
        let counted = cells.iter().zip(0..).take_while(|(cell, n)| **cell == n.to_string()).count();
        let is_first = self.rows[0].start == row.start && self.rows.len() > 1;
        // `0,1,2` is also user 0 giving item 1 two stars, unless the cells below look different.
        let odd = || (0..counted.min(self.width)).filter(|&at| self.stands_out(row, at)).count();
        let unlike_data = || indexed || counted >= 4 || odd() > usize::from(counted < cells.len());
        // A series has one column beside its index.
        let is_series = || {
            let index = self.rows[1..].iter().map(|it| it.cells[0].parse::<u64>().ok());
            indexed && counted == 1 && self.width == 2 && index.chain([None]).all_unique()
        };
        is_first && (counted >= 2 && counted + 1 >= cells.len() && unlike_data() || is_series())
    }

    /// Whether `row`, which passes for data, numbers its columns in any order, or is a run such as of years.
    fn could_be_header(&self, row: &SampleRow) -> bool {
        let cells = row.cells.iter().take(self.width).enumerate();
        let numbers = cells.filter_map(|(at, cell)| Some((at, cell.parse::<u32>().ok()?)));
        let (columns, numbers): (Vec<usize>, Vec<u32>) = numbers.unzip();
        let stand_out = || columns.iter().all(|&column| self.stands_out(row, column));
        if numbers.iter().copied().eq(0..self.width as u32) && self.rows.len() > 1 {
            return self.width > 1 || stand_out();
        }
        let differ = numbers.len() >= 3 && numbers.iter().all_unique();
        // Rankings are such rows, one and all.
        let is_reordered = |row: &SampleRow| {
            let own = row.cells.iter().filter_map(|cell| cell.parse::<usize>().ok());
            self.width >= 4 && own.sorted().eq(0..self.width)
        };
        self.rows.len() > 10
            && (differ && numbers.len() == self.count(row).0 && stand_out()
                || is_reordered(row) && self.rows.iter().filter(|it| is_reordered(it)).count() == 1
                || self.lists_settings(row))
    }

    /// Whether `row` has round numbers in order, as rates are, above numbers with many digits.
    fn lists_settings(&self, row: &SampleRow) -> bool {
        let digits = |cell: &String| {
            let mantissa = cell.split(['e', 'E']).next().unwrap_or_default();
            mantissa.replace(['.', ',', '-'], "").trim_matches('0').len()
        };
        let own = row.cells.iter().take(self.width).enumerate();
        let round = own.filter_map(|(at, cell)| {
            Some((at, Cell::of(cell).number().filter(|_| digits(cell) <= 2)?))
        });
        let (columns, numbers): (Vec<_>, Vec<_>) = round.unzip();
        let later = || self.rows.iter().filter(|other| other.start > row.start);
        let is_fine = |&at: &usize| {
            10 * later().filter(|it| it.cells.get(at).is_some_and(|it| digits(it) > 3)).count()
                > 9 * later().count()
        };
        numbers.len() >= self.width.max(2)
            && (numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b))
            && columns.iter().all(is_fine)
    }

    /// Whether `row`, which passes for the header, may be an example with a slip in it.
    fn could_be_data(&self, row: &SampleRow) -> bool {
        let (numbers, words) = self.count(row);
        let values = row.cells.iter().filter_map(|cell| Cell::of(cell).number());
        let is_scale = numbers > 1 && values.is_sorted_by(|one, next| one < next);
        numbers > words && !(is_scale || self.has_known_name(row) || self.counts_columns(row))
    }

    /// In a table of words alone: whether `row` is the first, and has none of the values of
    /// columns that hold only a few.
    fn names_categories(&self, row: &SampleRow) -> bool {
        let has_few_values = |column: usize| {
            let values: HashSet<_> = self.rows.iter().map(|row| &row.cells[column]).collect();
            values.len() * 3 <= self.rows.len()
        };
        let mut columns = 0..self.width;
        self.rows[0].start == row.start
            && columns.clone().all(has_few_values)
            && !columns.any(|column| self.recurs(row, column))
    }

    /// The names in `row`, if it can be the header.
    fn names_in(&self, row: &SampleRow) -> Option<Vec<String>> {
        let mut names: Vec<String> = row.cells.iter().map(|cell| untyped(cell).into()).collect();
        if row.hashed {
            // NumPy writes its header as a comment. Prose can have as many words by chance.
            let is_lead = |it: &str| ["columns", "fields", "header"].contains(&&*squeezed(it));
            for _ in 0..2 {
                let Some(first) = names.first_mut() else { break };
                let own =
                    first.split_once(':').filter(|it| is_lead(it.0)).map_or(&**first, |it| it.1);
                *first = own.trim_start_matches(['#', ' ']).to_owned();
                if self.sample.delimiter == Delimiter::Spaces && first.is_empty() {
                    names.remove(0);
                }
            }
            let is_prose = match self.sample.delimiter {
                Delimiter::Spaces => !self.has_known_name(row) && !names.contains(&"y".to_owned()),
                _ => {
                    let is_unlike = row.spaced && !self.rows.last().is_some_and(|last| last.spaced);
                    let has_spaces = names.iter().any(|name| name.contains(' '));
                    has_spaces && (is_unlike || self.width < 2) && !self.has_known_name(row)
                }
            };
            if is_prose || self.count(row).0 > self.count(row).1 {
                return None;
            }
        } else if names.len() + 1 == self.width && self.has_row_names() {
            names.insert(0, String::new());
        }
        let named = names.iter().filter(|name| !name.is_empty()).count();
        let fits = names.len() >= self.width && names[self.width..].iter().all(String::is_empty);
        let only_index_unnamed = named > 0 && named + 1 == self.width && names[0].is_empty();
        names.truncate(self.width);
        (fits && (2 * named > self.width || only_index_unnamed)).then_some(names)
    }

    /// Whether the first column looks like R's row names, for which the header has no cell.
    fn has_row_names(&self) -> bool {
        let firsts: HashSet<_> = self.rows.iter().map(|row| &row.cells[0]).collect();
        firsts.len() == self.rows.len() && firsts.iter().all(|cell| cell.parse::<u64>().is_ok())
    }

    /// Whether `row`, which does not fit the table, looks more like a header than a title.
    fn lists_names(&self, row: &SampleRow) -> bool {
        let is_terse = row.cells.iter().all(|cell| !cell.contains(' '));
        let is_delimited = self.sample.delimiter != Delimiter::Spaces;
        row.filled > 1 && is_delimited && (is_terse || self.has_known_name(row))
    }
}

fn untyped(name: &str) -> &str {
    match name.rsplit_once(':') {
        Some((bare, kind)) if TYPES.iter().any(|known| kind.trim().eq_ignore_ascii_case(known)) => {
            bare.trim()
        }
        _ => name.trim(),
    }
}

/// A name without its type, letter case, spaces and punctuation: `userid` for `User_ID:token`.
pub fn squeezed(name: &str) -> String {
    untyped(name).chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
