//! Examples that their owner copies out on request: arrays, or a data frame's columns.

use crate::group_ids::Groups;
use crate::id_readings::IdColumn;
use std::fmt;
use std::sync::Arc;

use gengap_core::record::Warning;
use gengap_core::{Error, Result, refuse};
use gengap_formats::table::{Cell, Table, complaint};

use super::columns::Roles;
use super::feature::{Feature, Strided};
use super::from_table::{is_ambiguous, ways_on};
use super::request::Request;
use crate::labels::Labels;
use crate::source::{Borrowed, Cells, Layout};
use crate::{Examples, ReadOptions};

impl Borrowed {
    pub(crate) fn read(&self, request: &Request, warnings: &mut Vec<Warning>) -> Result<Examples> {
        let mut examples = self.read_unnamed(request, warnings)?;
        if let Some(labels) = examples.labels.as_mut().filter(|it| it.width == self.targets.len()) {
            Arc::make_mut(labels).names.clone_from(&self.targets);
        }
        // A loader may give fewer examples than its data set lists.
        let fits = |it: &&(_, Vec<f64>)| it.1.len() == examples.rows.len();
        let ids = self.ids.iter().filter(|_| request.looks_for_groups()).filter(fits);
        examples.ids = examples.ids.iter().chain(ids).cloned().collect();
        (examples.hashes, examples.tokens) = (self.hashes, Arc::clone(&self.tokens));
        Ok(examples)
    }

    fn read_unnamed(&self, request: &Request, warnings: &mut Vec<Warning>) -> Result<Examples> {
        let (names, rows, cells_of) = match &self.layout {
            Layout::Arrays(examples) => {
                return request.checked(&Examples { origin: (&self.name).into(), ..examples()? });
            }
            Layout::Frame { names, rows, column } => (names, *rows, column),
        };
        let table = Table::of_names(&self.name, names.clone())?;
        let mut choice = Roles::of(&table, request, warnings)?;
        let width = choice.features.len();
        if rows == 0 {
            refuse!(&self.name, "the table has no rows of data");
        }
        let mut values = vec![0.0; rows * width];
        let read = |column: usize, is_needed: bool| {
            request.observer.check()?;
            let (cells, strict) =
                (cells_of(column)?, is_needed && request.options.missing.is_none());
            let kinds = Cell::of_column(&cells.texts);
            let reading = &request.options.reading;
            Ok::<_, Error>(Series { name: &names[column], cells, kinds, reading, strict })
        };
        // An ignored column may hold anything, and what cannot be read names no groups.
        choice.ids.retain_mut(|(column, ids)| {
            read(*column, false).and_then(|it| it.add_to(ids, rows)).is_ok()
        });
        let (mut columns, in_frame) = (Vec::new(), |error: Error| error.in_file(&self.name));
        for (index, &column) in choice.features.iter().enumerate() {
            let mut cells = Strided { values: &mut values[index..], width };
            let mut feature = Feature::new(index, request);
            read(column, true)?.fill(&mut feature, &mut cells).map_err(in_frame)?;
            columns.push(feature.settle(&names[column], cells, warnings).map_err(in_frame)?);
        }
        let groups = choice
            .group
            .map(|column| read(column, true)?.groups(rows).map_err(in_frame))
            .transpose()?;
        // The owner takes the last column that is asked for to be the label.
        let labels = match choice.label {
            Some(column) => read(column, request.labelled)?.labels(rows).map_err(in_frame)?,
            None => Labels::default(),
        };
        choice.examples(&table, (columns, values), (labels, groups.unwrap_or_default()), Vec::new())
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
            Cell::Text if is_ambiguous(text) => Err(self.error(row, complaint(text))),
            cell => Ok((cell, text)),
        }
    }

    fn groups(&self, rows: usize) -> Result<Vec<u64>> {
        let mut known = Groups::default();
        let group = |row: usize| {
            let id = match self.cells.values[row] {
                value if !value.is_finite() => String::new(),
                value => self
                    .cells
                    .texts
                    .get(value as usize)
                    .cloned()
                    .unwrap_or_else(|| value.to_string()),
            };
            known.of(&id).map_err(|cause| self.error(row, cause))
        };
        (0..rows).map(group).collect()
    }

    fn add_to(&self, ids: &mut IdColumn, rows: usize) -> Result<()> {
        (0..rows).try_for_each(|row| self.cell(row).map(|(cell, text)| ids.push(cell, text)))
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
                    *value = feature.add_word(row, text, error)?;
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
