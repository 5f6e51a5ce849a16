//! Examples that stay in their owner's memory until they are read, so that they are copied once.

use std::fmt;
use std::sync::Arc;

use gengap_core::Inputs;
use gengap_formats::table::{Cell, Table};

use super::columns::Choice;
use super::feature::{Feature, Strided};
use super::from_table::ways_on;
use super::labels::{Class, Labels};
use super::options::Place;
use super::read::Request;
use super::{DataOptions, Examples, Loaded, Normalize, ReadOptions, Source};
use crate::{Error, Observer, Result};

/// Examples that their owner copies out on request.
pub struct Lent {
    /// What records and errors call them.
    pub name: String,
    /// The names of their several targets or one-hot columns, if those have any.
    pub targets: Vec<String>,
    /// How they are laid out.
    pub layout: Layout,
}

/// How lent examples are laid out.
pub enum Layout {
    /// Inputs and labels, which are treated as those of an npz file are.
    Arrays(Box<dyn Fn() -> Result<Examples> + Send + Sync>),
    /// Named columns, which are treated as those of a table are.
    Frame {
        /// The columns' names.
        names: Vec<String>,
        /// The length of each column.
        rows: usize,
        /// Gives the column with this index. A label may have several numbers for each row.
        column: Box<dyn Fn(usize) -> Result<Cells> + Send + Sync>,
    },
}

/// One column of a data frame.
pub struct Cells {
    /// Numbers, or indices into `texts` if there are any. NaN is a missing value.
    pub values: Vec<f64>,
    /// The column's distinct texts.
    pub texts: Vec<String>,
    /// Whether even those of its texts that are numbers name categories.
    pub is_categorical: bool,
}

/// A source's examples as it holds them, for a model that gengap does not run.
pub struct Raw {
    /// One example's.
    pub shape: Vec<usize>,
    /// Every example's values.
    pub inputs: Inputs,
    /// The same count of numbers for each example.
    pub targets: Vec<f64>,
    /// Each example's label, if any is a word; else empty.
    pub words: Vec<String>,
}

impl fmt::Debug for Lent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl From<Lent> for Source {
    fn from(lent: Lent) -> Self {
        Self(Place::Lent(Arc::new(lent)))
    }
}

impl Lent {
    pub(super) fn read(&self, request: &Request, warnings: &mut Vec<String>) -> Result<Examples> {
        let mut examples = self.read_unnamed(request, warnings)?;
        if let Some(labels) = examples.labels.as_mut().filter(|it| it.width == self.targets.len()) {
            Arc::make_mut(labels).names.clone_from(&self.targets);
        }
        Ok(examples)
    }

    fn read_unnamed(&self, request: &Request, warnings: &mut Vec<String>) -> Result<Examples> {
        let (names, rows, cells_of) = match &self.layout {
            Layout::Arrays(examples) => {
                return request.checked(&Examples { origin: (&self.name).into(), ..examples()? });
            }
            Layout::Frame { names, rows, column } => (names, *rows, column),
        };
        let table = Table::of_names(&self.name, names.clone())?;
        let choice = Choice::of(&table, request, warnings)?;
        let width = choice.features.len();
        if rows == 0 {
            return Err(Error::input("the table has no rows of data").in_file(&self.name));
        }
        let mut values = vec![0.0; rows * width];
        let read = |column: usize, is_needed: bool| {
            request.observer.check()?;
            let (cells, strict) =
                (cells_of(column)?, is_needed && request.options.missing.is_none());
            let kinds = cells.texts.iter().map(|text| Cell::of(text)).collect();
            let reading = &request.options.reading;
            Ok::<_, Error>(Series { name: &names[column], cells, kinds, reading, strict })
        };
        let (mut columns, in_frame) = (Vec::new(), |error: Error| error.in_file(&self.name));
        for (index, &column) in choice.features.iter().enumerate() {
            let mut cells = Strided { values: &mut values[index..], width };
            let mut feature = Feature::new(index, request);
            read(column, true)?.fill(&mut feature, &mut cells).map_err(in_frame)?;
            columns.push(feature.settle(&names[column], cells, warnings).map_err(in_frame)?);
        }
        let labels = match choice.label {
            Some(column) => read(column, request.labelled)?.labels(rows).map_err(in_frame)?,
            None => Labels::default(),
        };
        choice.examples(&table, (columns, values), labels, Vec::new())
    }
}

/// A column whose texts are each judged once, as a table's cells are.
struct Series<'a> {
    name: &'a str,
    cells: Cells,
    kinds: Vec<Cell>,
    reading: &'a ReadOptions,
    strict: bool,
}

impl Series<'_> {
    fn error(&self, row: usize, cause: impl fmt::Display) -> Error {
        Error::input(cause).at(format!("row {row} (counting from 0), column {:?}", self.name))
    }

    fn cell(&self, row: usize) -> Result<(Cell, &str)> {
        let (cell, text) = match self.cells.values[row] {
            value if !value.is_finite() => (Cell::Missing, ""),
            value if self.kinds.is_empty() => (Cell::Number(value), ""),
            index => (self.kinds[index as usize], self.cells.texts[index as usize].trim()),
        };
        match self.reading.meaning(cell, text) {
            Cell::Missing if self.strict => {
                Err(self.error(row, format!("a value is missing or not finite; {}", ways_on(text))))
            }
            cell => Ok((cell, text)),
        }
    }

    fn fill(&self, feature: &mut Feature, into: &mut Strided) -> Result<()> {
        feature.is_text = feature.is_text.or(self.cells.is_categorical.then_some(true));
        for (row, value) in into.values.iter_mut().step_by(into.width).enumerate() {
            *value = f32::NAN;
            match self.cell(row)? {
                (Cell::Missing, _) => {}
                (Cell::Number(number), text) => {
                    *value = feature.add_number(number, text, |cause| self.error(row, cause))?;
                }
                (Cell::Text, text) => {
                    let error = || self.error(row, format!("{text:?} is not a number"));
                    feature.add_word(row, text, error)?;
                }
            }
        }
        Ok(())
    }

    fn labels(&self, rows: usize) -> Result<Labels> {
        let mut labels = Labels::of_numbers(Vec::new(), self.cells.values.len() / rows);
        for row in 0..self.cells.values.len() {
            match self.cell(row)? {
                (Cell::Number(number), "") => labels.values.push(number),
                (cell, text) => labels.push(cell, text),
            }
        }
        Ok(labels)
    }
}

/// The first `most` of the training examples, and of the test examples if there are any.
pub fn raw(options: &DataOptions, most: usize, observer: &dyn Observer) -> Result<Vec<Raw>> {
    let raw = |mut part: Examples| {
        if let Some(column) = part.columns().iter().find(|column| !column.categories.is_empty()) {
            return Err(
                part.error(format!("column {:?} is text; a module needs numbers", column.name))
            );
        }
        part.rows.truncate(most);
        let labels = part.labels()?;
        let targets = labels.values[..part.rows.len() * labels.width].to_vec();
        let classes = || part.rows.iter().filter_map(|&row| part.class(row).ok());
        let words = match classes().any(|class| matches!(class, Class::Word(_))) {
            true => classes().map(|class| labels.spelling(&class)).collect(),
            false => Vec::new(),
        };
        Ok(Raw { shape: part.shape.clone(), inputs: part.into_inputs(), targets, words })
    };
    let keep = vec!["*".to_owned()];
    let options = DataOptions { normalize: Normalize::None, keep, ..options.clone() };
    Loaded::read_as(&options, None, true, observer)?.parts.into_iter().map(raw).collect()
}
