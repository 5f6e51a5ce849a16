//! Examples from the rows of a table.

use std::sync::Arc;

use gengap_core::Inputs;
use gengap_core::model::Column;
use gengap_formats::table::{Cell, Row, Table, squeezed};
use indexmap::IndexSet;

use super::columns::Choice;
use super::examples::{Examples, FEWER, TableFacts};
use super::labels::{Labels, lookalikes};
use super::read::Request;
use crate::{Error, Result, memory};

/// A text column with more values than this is refused as ids.
const MAX_CATEGORIES: usize = 1000;
/// With no more values than this, a column is never taken for ids merely because rows are few.
const FEW_CATEGORIES: usize = 20;
/// Up to here 32-bit floats hold every whole number.
const LONGEST_CODE: f64 = 16_777_216.0;
pub(super) const GO_ON: &str = "give --missing drop-rows or --missing mean to go on";

/// One feature column while it is read. Its numbers go straight into the inputs.
#[derive(Default)]
pub(super) struct Feature {
    /// Whether it is text, where training has decided that.
    is_text: Option<bool>,
    numbers: usize,
    words: IndexSet<String>,
    /// Each row that has a word, and the word's index.
    worded: Vec<(usize, u32)>,
    /// The error to give if this turns out to be a column of numbers.
    first_word: Option<Error>,
    /// The error to give if it turns out to be text, whose numbers are spelt from their 32 bits.
    first_rounded: Option<Error>,
}

pub(super) fn read(
    mut table: Table,
    request: &Request,
    warnings: &mut Vec<String>,
) -> Result<Examples> {
    warnings.extend_from_slice(table.notes());
    let choice = Choice::of(&table, request, warnings)?;
    let known = request.known.map_or(&[][..], |known| &known.columns);
    let is_text = |index: usize| known.get(index).map(|column| !column.categories.is_empty());
    let mut features: Vec<Feature> =
        (0..choice.features.len()).map(|index| Feature::new(is_text(index))).collect();
    let (strict, path) = (request.options.missing.is_none(), table.path().to_owned());
    let (mut values, mut lines) = (Vec::new(), Vec::new());
    let mut labels = Labels::of_numbers(Vec::new(), 1);
    while let Some(row) = table.next_row_even_if_ragged()? {
        if lines.len() % 1024 == 0 {
            request.observer.check()?;
        }
        // A ragged row costs the file a few bytes and the inputs a whole row, so this can outrun
        // the reader's own watch on memory.
        if values.capacity() - values.len() < features.len() {
            memory::check_more(size_of_val(&values[..]), FEWER)
                .map_err(|error| error.in_file(&path))?;
        }
        let index = lines.len();
        lines.push(row.line());
        if row.is_ragged() {
            if strict {
                return Err(row.ragged_error());
            }
            values.resize(values.len() + features.len(), f32::NAN);
            labels.push(Cell::Missing, "");
            continue;
        }
        for (feature, &column) in features.iter_mut().zip(&choice.features) {
            values.push(feature.read(row, column, index, strict)?);
        }
        if let Some(column) = choice.label {
            labels.push(checked_cell(row, column, strict)?, row.text(column));
        }
    }
    if lines.is_empty() {
        return Err(Error::input("the table has no rows of data").in_file(table.path()));
    }
    warnings.extend(table.closing_notes());

    let (width, mut columns) = (features.len(), Vec::new());
    for (index, (feature, &column)) in features.into_iter().zip(&choice.features).enumerate() {
        let cells = Strided { values: &mut values[index..], width };
        let name = &table.names()[column];
        let settled = feature.settle(name, cells, warnings);
        columns.push(settled.map_err(|error| error.in_file(table.path()))?);
    }
    let mut examples = Examples::new(table.path(), &[lines.len(), width], Inputs::Floats(values))?;
    let label = choice.label.filter(|_| table.has_header()).map(|at| table.names()[at].clone());
    let Choice { label_position, ignored, .. } = choice;
    examples.table = Some(Arc::new(TableFacts { columns, label, label_position, ignored, lines }));
    if choice.label.is_some() { examples.labelled(labels) } else { Ok(examples) }
}

#[inline]
fn checked_cell(row: Row, column: usize, strict: bool) -> Result<Cell> {
    match row.cell(column) {
        Cell::Missing if strict => {
            Err(row.error(column, format!("{}; {GO_ON}", row.complaint(column))))
        }
        // A column of `1,234` must not pass for categories.
        Cell::Text if is_ambiguous(row.text(column)) => {
            Err(row.error(column, row.complaint(column)))
        }
        cell => Ok(cell),
    }
}

/// Whether text that its table does not read as a number would be one in another table.
fn is_ambiguous(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && matches!(Cell::of(text), Cell::Number(_))
}

/// One column of a matrix in C order.
pub(super) struct Strided<'a> {
    pub values: &'a mut [f32],
    pub width: usize,
}

impl Strided<'_> {
    fn numbers(&self) -> impl Iterator<Item = f32> {
        self.values.iter().step_by(self.width).copied().filter(|value| !value.is_nan())
    }
}

impl Feature {
    pub fn new(is_text: Option<bool>) -> Self {
        Self { is_text, ..Self::default() }
    }

    /// The cell's number, or NaN.
    #[inline]
    fn read(&mut self, row: Row, column: usize, index: usize, strict: bool) -> Result<f32> {
        match checked_cell(row, column, strict)? {
            Cell::Missing => {}
            Cell::Number(number) => {
                return self.add_number(number, |cause| row.error(column, cause));
            }
            Cell::Text => {
                self.add_word(index, row.text(column), || row.error(column, row.complaint(column)))?
            }
        }
        Ok(f32::NAN)
    }

    /// Notes a number, and gives it as an input. `error` places a cause at its cell.
    #[inline]
    pub fn add_number(&mut self, number: f64, error: impl Fn(&str) -> Error) -> Result<f32> {
        let input = number as f32;
        if input.is_infinite() {
            return Err(error(&format!("{number:e} is too large for 32 bits")));
        }
        if number.abs() > LONGEST_CODE && f64::from(input) != number {
            let cause = "this code is too long to tell from others in a text column; put a letter \
                         before it, or leave the column out with --ignore";
            self.first_rounded.get_or_insert_with(|| error(cause));
        }
        self.numbers += 1;
        Ok(input)
    }

    /// Notes the word in the row `index`. `error` says why it cannot stand among numbers.
    pub fn add_word(&mut self, index: usize, text: &str, error: impl Fn() -> Error) -> Result<()> {
        if self.is_text == Some(false) {
            return Err(error());
        }
        self.first_word.get_or_insert_with(error);
        let known = self.words.get_index_of(text);
        let word = known.unwrap_or_else(|| self.words.insert_full(text.to_owned()).0);
        self.worded.push((index, word as u32));
        Ok(())
    }

    /// Decides whether the column is text, and if so puts its categories' indices in `cells`.
    pub fn settle(
        mut self,
        name: &str,
        cells: Strided,
        warnings: &mut Vec<String>,
    ) -> Result<Column> {
        let name = name.to_owned();
        if self.is_text != Some(true) && self.worded.is_empty() {
            if self.is_text.is_none() && is_numeric_id(&name, &cells) {
                warnings.push(format!(
                    "column {name:?} looks like a row number or an id, and is used as a feature; \
                     --ignore leaves it out"
                ));
            }
            return Ok(Column { name, categories: Vec::new(), offset: None });
        }
        let (words, all) = (self.worded.len(), self.worded.len() + self.numbers);
        let are_whole = cells.numbers().all(|number| number.fract() == 0.0);
        for cell in cells.values.iter_mut().step_by(cells.width).filter(|cell| !cell.is_nan()) {
            *cell = self.words.insert_full(cell.to_string()).0 as f32;
        }
        self.worded.iter().for_each(|&(row, word)| cells.values[row * cells.width] = word as f32);
        let distinct = self.words.len();
        // `2, 3, 4, 5more` are categories; one `n.a.` among numbers is a slip.
        let is_scale = are_whole && words >= 3 && 10 * words >= all && distinct <= FEW_CATEGORIES;
        let looks_like_ids = distinct > MAX_CATEGORIES
            || (distinct > FEW_CATEGORIES && 2 * distinct > all)
            || (distinct == all && all > 5);
        match self.first_word {
            _ if self.is_text == Some(true) => {}
            Some(error) if 2 * words <= all && !is_scale => return Err(error),
            _ if looks_like_ids => {
                let example = &self.words[0];
                let bare = example.trim_matches(|c: char| "$€£¥% ".contains(c));
                let is_amount = matches!(Cell::of(bare), Cell::Number(_));
                let other = if is_amount { ", or save its numbers without their unit" } else { "" };
                return Err(Error::input(format!(
                    "it looks like an id, with {distinct} different texts such as {example:?} in \
                     {all} rows; leave it out with --ignore{other}"
                ))
                .at(format!("column {name:?}")));
            }
            _ => warnings.push(format!("text column {name:?} is one-hot: an input for each value")),
        }
        self.first_rounded.map_or(Ok(()), Err)?;
        if let Some([one, other]) = lookalikes(&self.words) {
            warnings.push(format!("column {name:?} has both {one:?} and {other:?}, kept apart"));
        }
        // A column of missing values alone must still count as text.
        self.words.extend((distinct == 0).then(String::new));
        Ok(Column { name, categories: self.words.into_iter().collect(), offset: None })
    }
}

fn is_numeric_id(name: &str, cells: &Strided) -> bool {
    let mut steps = cells.numbers().zip(cells.numbers().skip(1));
    let counts_rows = steps.all(|(one, next)| next == one + 1.0) && cells.numbers().count() >= 10;
    counts_rows || squeezed(name) == "id"
}
