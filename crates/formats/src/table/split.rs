//! Cutting one row into cells. The `csv` crate has no `::`, no runs of spaces and no count of
//! lines that end in CR, so this is done here.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use super::spelling::is_code;

pub(super) const MAX_CELLS: usize = 1 << 20;

/// What separates cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    /// An ASCII character.
    Byte(u8),
    DoubleColon,
    /// Any run of spaces and tabs.
    Spaces,
}

impl Delimiter {
    fn pads(self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self != Self::Byte(b'\t'))
    }

    fn skip_padding(self, bytes: &[u8], mut at: usize) -> usize {
        while at < bytes.len() && self.pads(bytes[at]) {
            at += 1;
        }
        at
    }

    /// Where the unquoted cell that includes `at` ends.
    #[inline]
    fn cell_end(self, bytes: &[u8], mut at: usize) -> usize {
        let (one, other) = match self {
            Self::Byte(byte) => (byte, byte),
            Self::DoubleColon => (b':', b':'),
            Self::Spaces => (b' ', b'\t'),
        };
        while let Some(&byte) = bytes.get(at) {
            let delimits = (byte == one || byte == other)
                && (self != Self::DoubleColon || bytes.get(at + 1) == Some(&b':'));
            if delimits || byte == b'\n' || byte == b'\r' {
                break;
            }
            at += 1;
        }
        at
    }
}

/// The cells of the last row that was split, without their padding and quotes.
#[derive(Default)]
pub(super) struct Cells {
    /// Places in the text, or in `unescaped` where the flag is set.
    spans: Vec<(Range<usize>, bool)>,
    unescaped: String,
    /// Each cell's number where that is plain, and else NaN.
    pub numbers: Vec<f64>,
    /// The texts of numbers that came without one, made on demand, and which of them are made.
    spelt: Vec<OnceCell<String>>,
    made: RefCell<Vec<usize>>,
    /// If they are to be kept: the cells that lost white space at an end, by their places, as they were.
    pub padded: Option<Vec<(usize, String)>>,
}

/// How far a row reaches.
pub(super) struct Extent {
    /// Where the next row starts.
    pub next: usize,
    /// Quoted cells can make this more than one.
    pub lines: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BadRow {
    /// The text ends inside the quotes; more text may close them.
    Open,
    /// The next quote is lines away and in the middle of a cell.
    Stray,
    /// The quotes enclose what look like other rows.
    Swallows,
    Wide,
}

impl BadRow {
    pub fn cause(self) -> String {
        match self {
            Self::Open | Self::Stray => "a quote opens here and is never closed".to_owned(),
            Self::Swallows => "a quote opens here and takes in the rows below; write a quote that \
                               is part of a cell as \"\" between quotes"
                .to_owned(),
            Self::Wide => format!("the row has more than {MAX_CELLS} cells, which is the limit"),
        }
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The number of cells up to the last that is not empty.
    pub fn filled(&self) -> usize {
        self.spans.iter().rposition(|(span, _)| !span.is_empty()).map_or(0, |last| last + 1)
    }

    #[inline]
    pub fn get<'a>(&'a self, text: &'a str, index: usize) -> &'a str {
        let (span, unescaped) = &self.spans[index];
        match self.spelt.get(index) {
            Some(spelt) if !self.numbers[index].is_nan() => spelt.get_or_init(|| {
                self.made.borrow_mut().push(index);
                self.numbers[index].to_string()
            }),
            _ if *unescaped => &self.unescaped[span.clone()],
            _ => &text[span.clone()],
        }
    }

    /// Makes `width` cells without texts, for a format whose cells have types. It sets every number.
    #[inline]
    pub fn blank(&mut self, width: usize) {
        if self.spelt.len() != width || !self.unescaped.is_empty() {
            self.spans.clear();
            self.spans.resize(width, (0..0, true));
            self.numbers.resize(width, f64::NAN);
            self.spelt.resize(width, OnceCell::new());
            self.unescaped.clear();
        }
        self.padded.iter_mut().for_each(Vec::clear);
        self.made.get_mut().drain(..).for_each(|index| drop(self.spelt[index].take()));
    }

    pub fn set_text(&mut self, index: usize, text: &str) {
        let start = self.unescaped.len();
        self.note_padding(index, text, str::to_owned);
        self.unescaped.push_str(text.trim_ascii());
        (self.spans[index].0, self.numbers[index]) = (start..self.unescaped.len(), f64::NAN);
    }

    #[inline]
    fn note_padding(&mut self, index: usize, written: &str, read: fn(&str) -> String) {
        if let Some(padded) = self.padded.as_mut().filter(|_| written.trim_ascii() != written) {
            padded.push((index, read(written)));
        }
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.spans.swap(a, b);
        self.numbers.swap(a, b);
    }

    /// Splits the row that starts at `at`.
    #[inline]
    pub fn split(
        &mut self,
        text: &str,
        mut at: usize,
        delimiter: Delimiter,
    ) -> Result<Extent, BadRow> {
        let bytes = text.as_bytes();
        self.spans.clear();
        self.unescaped.clear();
        self.numbers.clear();
        self.padded.iter_mut().for_each(Vec::clear);
        let mut lines = 1;
        loop {
            // Most cells are numbers, and parsing one finds its end too.
            if let Delimiter::Byte(own @ (b',' | b';' | b'\t' | b'|')) = delimiter {
                while let Ok((number, length)) = fast_float2::parse_partial::<f64, _>(&bytes[at..])
                    && let Some(&next) = bytes.get(at + length)
                    && (next == own || next == b'\n' || next == b'\r')
                    && number.is_finite()
                    && !is_code(&text[at..at + length])
                    && self.spans.len() + 1 < MAX_CELLS
                {
                    self.spans.push((at..at + length, false));
                    self.numbers.push(number);
                    if next != own {
                        return Ok(Extent { next: after_line_break(bytes, at + length), lines });
                    }
                    at += length + 1;
                }
            }
            self.numbers.push(f64::NAN);
            let start = delimiter.skip_padding(bytes, at);
            let quoted = match bytes.get(start) {
                Some(b'"') => self.push_quoted(text, start, delimiter, &mut lines)?,
                _ => None,
            };
            at = quoted.unwrap_or_else(|| {
                let end = delimiter.cell_end(bytes, start);
                let mut last = end;
                while last > start && delimiter.pads(bytes[last - 1]) {
                    last -= 1;
                }
                self.note_padding(self.spans.len(), &text[at..end], str::to_owned);
                self.spans.push((start..last, false));
                end
            });
            if delimiter == Delimiter::Spaces {
                at = delimiter.skip_padding(bytes, at);
            }
            match bytes.get(at) {
                None | Some(b'\n' | b'\r') => {
                    return Ok(Extent { next: after_line_break(bytes, at), lines });
                }
                Some(_) if self.spans.len() == MAX_CELLS => return Err(BadRow::Wide),
                Some(_) => match delimiter {
                    Delimiter::Byte(_) => at += 1,
                    Delimiter::DoubleColon => at += 2,
                    Delimiter::Spaces => {}
                },
            }
        }
    }

    /// Adds the cell whose quote opens at `open` and gives its end, or gives `None` where the
    /// quotes are only a part of the cell, as in `"Weird" Al`.
    fn push_quoted(
        &mut self,
        text: &str,
        open: usize,
        delimiter: Delimiter,
        lines: &mut u64,
    ) -> Result<Option<usize>, BadRow> {
        let bytes = text.as_bytes();
        let (mut close, mut escapes) = (open + 1, false);
        loop {
            let found = memchr::memchr(b'"', &bytes[close..]);
            // Many writers of tab-separated files quote nothing, and no cell holds rows of them.
            let passed = &bytes[close..found.map_or(bytes.len(), |found| close + found)];
            if delimiter == Delimiter::Byte(b'\t')
                && memchr::memchr2(b'\n', b'\r', passed).is_some()
                && passed.contains(&b'\t')
            {
                return Ok(None);
            }
            close += found.ok_or(BadRow::Open)?;
            if bytes.get(close + 1) != Some(&b'"') {
                break;
            }
            (close, escapes) = (close + 2, true);
        }
        let inside = &text[open + 1..close];
        let breaks = count_line_breaks(inside.as_bytes());
        let end = delimiter.cell_end(bytes, close + 1);
        if delimiter.skip_padding(bytes, close + 1) < end {
            return if breaks == 0 { Ok(None) } else { Err(BadRow::Stray) };
        }
        *lines += breaks;
        self.note_padding(self.spans.len(), inside, |it| it.replace("\"\"", "\""));
        let trimmed = inside.trim_ascii();
        if escapes {
            let start = self.unescaped.len();
            for (index, piece) in trimmed.split("\"\"").enumerate() {
                self.unescaped.push_str(if index == 0 { "" } else { "\"" });
                self.unescaped.push_str(piece);
            }
            self.spans.push((start..self.unescaped.len(), true));
        } else {
            let start = close - inside.trim_ascii_start().len();
            self.spans.push((start..start + trimmed.len(), false));
        }
        Ok(Some(end))
    }
}

fn after_line_break(bytes: &[u8], at: usize) -> usize {
    if bytes[at..].starts_with(b"\r\n") { at + 2 } else { bytes.len().min(at + 1) }
}

/// The line that starts at `at`, and where the next one starts.
pub(super) fn line_at(text: &str, at: usize) -> (&str, usize) {
    let bytes = text.as_bytes();
    let end = memchr::memchr2(b'\n', b'\r', &bytes[at..]).map_or(bytes.len(), |found| at + found);
    (&text[at..end], after_line_break(bytes, end))
}

pub(super) fn count_line_breaks(bytes: &[u8]) -> u64 {
    let breaks = memchr::memchr2_iter(b'\n', b'\r', bytes);
    breaks.filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}
