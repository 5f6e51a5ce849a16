//! A table's first rows, and the delimiter that suits them best.

use super::cell::{Cell, is_comment};
use super::split::{BadRow, Cells, Delimiter, line_at};

const MAX_ROWS: usize = 500;
/// The sample ends at the first count of cells if it has [`MIN_ROWS`], and at the second in any case.
const MAX_CELLS: [usize; 2] = [50_000, 1 << 22];
pub(super) const MIN_ROWS: usize = 30;

/// On a tie the earlier one wins.
const DELIMITERS: [Delimiter; 6] = [
    Delimiter::DoubleColon,
    Delimiter::Byte(b'\t'),
    Delimiter::Byte(b';'),
    Delimiter::Byte(b','),
    Delimiter::Byte(b'|'),
    Delimiter::Spaces,
];

/// A row that is not blank.
pub(super) struct SampleRow {
    /// Where it starts in the text.
    pub start: usize,
    /// Where the line after it starts.
    pub end: usize,
    /// Whether its delimiters are followed by a space, as those of prose are.
    pub spaced: bool,
    pub cells: Vec<String>,
    /// The number of cells up to the last that is not empty.
    pub filled: usize,
    /// Whether it starts with `#`.
    pub hashed: bool,
}

pub(super) struct Sample {
    pub delimiter: Delimiter,
    /// Where it starts in the text.
    pub start: usize,
    pub rows: Vec<SampleRow>,
    /// The commonest number of cells in a row.
    pub cells: usize,
    /// Where each line starts that could not be split, and why.
    pub broken: Vec<(usize, BadRow)>,
}

impl Sample {
    /// The rows from `start` on, split by the delimiter under which they look most like a table.
    pub fn best(text: &str, start: usize) -> Self {
        let mut best = (0.0, Self::split(text, start, Delimiter::Byte(b',')));
        for delimiter in DELIMITERS {
            let sample = Self::split(text, start, delimiter);
            let score = sample.score();
            if score > best.0 {
                best = (score, sample);
            }
        }
        best.1
    }

    pub fn split(text: &str, mut start: usize, delimiter: Delimiter) -> Self {
        let (mut rows, mut broken) = (Vec::<SampleRow>::new(), Vec::new());
        let (mut split, mut counted, mut total, top) = (Cells::default(), 0, 0, start);
        while start < text.len()
            && counted + broken.len() < MAX_ROWS
            && total < MAX_CELLS[usize::from(counted < MIN_ROWS)]
        {
            let (line, after_line) = line_at(text, start);
            let hashed = is_comment(line.trim_start());
            // Of a long run of comments only the first, which may be data, and the last matter.
            let is_inner = hashed && text[after_line..].starts_with('#');
            if is_inner && rows.len() >= 2 * MAX_ROWS {
                start = after_line;
                continue;
            }
            // A quote in a comment must not swallow the lines below it.
            let reach = if hashed { &text[..after_line] } else { text };
            let next = match split.split(reach, start, delimiter) {
                Ok(extent) if split.filled() > 0 => {
                    let cells = (0..split.len()).map(|at| split.get(text, at).to_owned()).collect();
                    let (end, spaced) = (extent.next, line.contains(", ") || line.contains("; "));
                    let filled = split.filled();
                    rows.push(SampleRow { start, end, spaced, cells, filled, hashed });
                    counted += usize::from(!hashed || rows.len() > 2 * MAX_ROWS);
                    total += split.len();
                    extent.next
                }
                Ok(extent) => extent.next,
                Err(bad) => {
                    broken.extend((!hashed).then_some((start, bad)));
                    after_line
                }
            };
            start = next;
        }
        let mut sample = Self { delimiter, start: top, rows, cells: 0, broken };
        let mut counts = std::collections::HashMap::new();
        for (index, row) in sample.uncommented().enumerate() {
            // Titles come first, so on a tie the later rows win.
            let (count, last) = counts.entry(row.cells.len()).or_insert((0, 0));
            (*count, *last) = (*count + usize::from(row.cells.len() > 1) + 1, index);
        }
        sample.cells = counts.into_iter().max_by_key(|&(_, rank)| rank).map_or(0, |(n, _)| n);
        sample
    }

    /// The rows without `#`, unless the last ones have it too, as where ids are hashtags.
    pub fn uncommented(&self) -> impl Iterator<Item = &SampleRow> {
        let is_row = |row: &SampleRow| {
            let is_id = row.cells[0].len() > 1 && !row.cells[0].starts_with("# ");
            let is_number = |cell: &String| matches!(Cell::of(cell), Cell::Number(_));
            is_id || self.delimiter != Delimiter::Spaces && row.cells.iter().any(is_number)
        };
        let all = self.rows.iter().filter(|row| !row.hashed).nth(1).is_none()
            && self.rows.last().is_some_and(|row| row.hashed && is_row(row));
        self.rows.iter().filter(move |row| all || !row.hashed)
    }

    /// The share of cells that lie in rows of the usual length and hold no other delimiter. Later
    /// rows weigh more, because they are not titles.
    fn score(&self) -> f64 {
        if self.cells < 2 {
            return 0.0;
        }
        let (mut score, mut weights) = (0.0, 0.0);
        for (index, row) in self.uncommented().enumerate() {
            let weight = (index + 1) as f64;
            weights += weight;
            if row.cells.len() == self.cells {
                let whole = row.cells.iter().filter(|cell| looks_whole(cell)).count();
                score += weight * (0.1 + whole as f64 / self.cells as f64);
            }
        }
        score / weights
    }
}

fn looks_whole(cell: &str) -> bool {
    let is_number = |text: &str| matches!(Cell::of(text), Cell::Number(_));
    let holds_numbers = cell.contains(' ') && cell.split_whitespace().all(is_number);
    is_number(cell) || !(cell.contains([',', ';', '|', '\t']) || holds_numbers)
}
