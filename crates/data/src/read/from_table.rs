//! Examples from the rows of a table.

use crate::group_ids::Groups;
use crate::id_readings::IdColumn;
use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Result, memory, refuse};
use gengap_formats::table::{Cell, Row, Table};

use super::columns::Roles;
use super::feature::{Feature, LONGEST_CODE, Strided};
use super::request::Request;
use crate::ReadOptions;
use crate::examples::{Examples, FEWER};
use crate::labels::Labels;

pub(crate) fn read(
    mut table: Table,
    request: &Request,
    warnings: &mut Vec<Warning>,
) -> Result<Examples> {
    warnings.extend(table.notes().iter().map(|note| (WarningKind::Reading, note.clone())));
    let mut choice = Roles::of(&table, request, warnings)?;
    table
        .check_columns(choice.features.iter().chain(&choice.label).chain(&choice.group).copied())?;
    let mut features: Vec<Feature> =
        (0..choice.features.len()).map(|index| Feature::new(index, request)).collect();
    let reading = &request.options.reading;
    let (strict, path) = (request.options.missing.is_none(), table.path().to_owned());
    let (mut values, mut lines, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    let mut labels = Labels::of_numbers(Vec::new(), 1);
    let mut indices =
        (table.has_index() && request.looks_for_groups()).then(|| IdColumn::new("index"));
    let (mut are_plain, mut plain_rows, mut known) = (false, 0, Groups::default());
    while let Some(row) = table.next_row_even_if_ragged()? {
        if lines.len() % 1024 == 0 {
            request.observer.check()?;
        }
        if lines.len().is_power_of_two() {
            are_plain = features.iter().all(Feature::is_plain);
        }
        // A ragged row costs the file a few bytes and the inputs a whole row, so this can outrun
        // the reader's own watch on memory.
        if values.capacity() - values.len() < features.len() {
            memory::check_more(size_of_val(&values[..]), FEWER)
                .map_err(|error| error.in_file(&path))?;
        }
        let index = lines.len();
        lines.push(row.line());
        for (column, ids) in &mut choice.ids {
            match row.is_ragged() {
                true => ids.push(Cell::Missing, ""),
                false => ids.push(row.cell(*column), row.text(*column)),
            }
        }
        if let Some(indices) = &mut indices {
            indices.push(Cell::of(row.index()), row.index());
        }
        if row.is_ragged() {
            if strict {
                return Err(row.ragged_error());
            }
            values.resize(values.len() + features.len(), f32::NAN);
            labels.push(Cell::Missing, "");
            groups.extend(choice.group.map(|_| 0));
            continue;
        }
        let numbers = if reading.na.is_none() { row.numbers() } else { &[] };
        let is_done =
            are_plain && !numbers.is_empty() && add_plain(numbers, &choice.features, &mut values);
        plain_rows += usize::from(is_done);
        for (feature, &column) in features.iter_mut().zip(&choice.features).take_while(|_| !is_done)
        {
            if let Some(&number) = numbers.get(column).filter(|it| !it.is_nan()) {
                values.push(feature.add_number(number, "", |cause| row.error(column, cause))?);
                continue;
            }
            let text = row.text(column);
            values.push(match checked_cell(row, column, reading, strict)? {
                Cell::Missing => f32::NAN,
                Cell::Number(it) => {
                    feature.add_number(it, text, |cause| row.error(column, cause))?
                }
                Cell::Text => {
                    feature.add_word(index, text, || row.error(column, row.complaint(column)))?
                }
            });
        }
        if let Some(column) = choice.group {
            groups.push(known.of(row.text(column)).map_err(|cause| row.error(column, cause))?);
        }
        if let Some(column) = choice.label {
            if let Some(&number) = numbers.get(column).filter(|it| !it.is_nan()) {
                labels.push_plain(number, || row.text(column));
                continue;
            }
            let cell = checked_cell(row, column, reading, strict && request.labelled)?;
            labels.push(cell, row.text(column));
        }
    }
    if lines.is_empty() {
        refuse!(table.path(), "the table has no rows of data");
    }
    table.check_points(choice.features.iter().chain(&choice.label).copied())?;
    warnings.extend(table.closing_notes().into_iter().map(|note| (WarningKind::Reading, note)));

    let (width, mut columns) = (features.len(), Vec::new());
    for (index, (mut feature, &column)) in features.into_iter().zip(&choice.features).enumerate() {
        feature.numbers += plain_rows;
        let cells = Strided { values: &mut values[index..], width };
        let name = &table.names()[column];
        let settled = feature.settle(name, cells, warnings);
        columns.push(settled.map_err(|error| error.in_file(table.path()))?);
    }
    choice.ids.extend(indices.map(|it| (0, it)));
    choice.examples(&table, (columns, values), (labels, groups), lines)
}

/// Adds a row's inputs at once, if all are numbers that need no note. It says whether they were.
#[inline]
fn add_plain(numbers: &[f64], columns: &[usize], values: &mut Vec<f32>) -> bool {
    let start = values.len();
    values.extend(columns.iter().map(|&at| numbers[at] as f32));
    let are_plain =
        values[start..].iter().fold(true, |all, it| all & (it.abs() < LONGEST_CODE as f32));
    values.truncate(if are_plain { values.len() } else { start });
    are_plain
}

/// The ways past a cell with this text, which stands for no value.
pub(crate) fn ways_on(text: &str) -> &'static str {
    match text.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        true => {
            "give --missing drop-rows or --missing mean to go on, or --na '' if it is a category"
        }
        false => "give --missing drop-rows or --missing mean to go on",
    }
}

#[inline]
fn checked_cell(row: Row, column: usize, reading: &ReadOptions, strict: bool) -> Result<Cell> {
    let text = row.text(column);
    match reading.meaning(row.cell(column), text) {
        Cell::Missing if strict => {
            let cause = match reading.na.is_some() && !text.is_empty() {
                true => format!("{text:?} is a missing value"),
                false => row.complaint(column),
            };
            Err(row.error(column, format!("{cause}; {}", ways_on(text))))
        }
        // A column of `1,234` must not pass for categories.
        Cell::Text if is_ambiguous(row.text(column)) => {
            Err(row.error(column, row.complaint(column)))
        }
        cell => Ok(cell),
    }
}

/// Whether text that its table does not read as a number would be one in another table.
pub(super) fn is_ambiguous(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && matches!(Cell::of(text), Cell::Number(_))
}
