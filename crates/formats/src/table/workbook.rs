//! An xlsx workbook's sheet. It becomes CSV, since sheets have titles and totals as typed files do.

use std::collections::HashSet;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use chrono::NaiveDateTime;
use gengap_core::{Error, Result, bail};

use super::records::{flag, is_midnight, time_text};
use crate::archive::check_unpacked;
use crate::guard::damaged;

type Book = Xlsx<BufReader<File>>;

enum Value {
    Number(f64),
    Text(Box<str>),
    Time(NaiveDateTime),
}

/// The sheet called `wanted`, or else the only one that is shown and has cells.
pub(super) fn as_csv(path: &Path, wanted: Option<&str>) -> Result<String> {
    let file = File::open(path).map_err(|error| Error::reading(path, error))?;
    let mut book = Book::new(BufReader::new(file)).map_err(damaged)?;
    let mut names = Vec::new();
    for sheet in
        book.sheets_metadata().to_vec().into_iter().filter(|it| it.typ == SheetType::WorkSheet)
    {
        let is_shown = sheet.visible == SheetVisible::Visible;
        if wanted.is_some() || is_shown && !cells(&mut book, &sheet.name, 1)?.is_empty() {
            names.push(sheet.name);
        }
    }
    let name = match (wanted, &names[..]) {
        (None, [only]) => only,
        (None, []) => bail!("the workbook has no cells"),
        (None, _) => bail!("the workbook has the sheets {names:?}; choose one with --sheet"),
        (Some(wanted), _) => {
            match names.iter().find(|it| it.to_lowercase() == wanted.to_lowercase()) {
                Some(name) => name,
                None => bail!("--sheet {wanted} is none of {names:?}"),
            }
        }
    };
    let mut cells = cells(&mut book, name, usize::MAX)?;
    cells.sort_by_key(|it| it.0);
    cells.dedup_by_key(|it| it.0);
    let columns = || cells.iter().map(|it| it.0.1);
    let (Some(left), Some(right)) = (columns().min(), columns().max()) else {
        bail!("the sheet {name:?} has no cells")
    };
    let [top, bottom] = [0, cells.len() - 1].map(|at| cells[at].0.0);
    let texts =
        cells.iter().map(|it| if let Value::Text(text) = &it.1 { text.len() as u128 } else { 0 });
    check_unpacked(
        4 * (u128::from(bottom) + 1) * (u128::from(right - left) + 1) + texts.sum::<u128>(),
        path,
    )?;
    let has_hours =
        cells.iter().filter(|it| matches!(it.1, Value::Time(time) if !is_midnight(time)));
    let has_hours: HashSet<u32> = has_hours.map(|it| it.0.1).collect();

    let (mut csv, mut cells) =
        ("\u{feff}".to_owned() + &"\n".repeat(top as usize), cells.into_iter().peekable());
    for place @ (_, column) in
        (top..=bottom).flat_map(|row| (left..=right).map(move |it| (row, it)))
    {
        csv += &match cells.next_if(|it| it.0 == place).map(|it| it.1) {
            Some(Value::Number(number)) => number.to_string(),
            Some(Value::Text(text)) => format!("\"{}\"", text.replace('"', "\"\"")),
            Some(Value::Time(time)) => time_text(time, !has_hours.contains(&column)),
            None => String::new(),
        };
        csv.push(if column == right { '\n' } else { ',' });
    }
    Ok(csv)
}

/// The first `most` cells that hold something, with their rows and columns.
fn cells(book: &mut Book, sheet: &str, most: usize) -> Result<Vec<((u32, u32), Value)>> {
    let (mut reader, mut found) =
        (book.worksheet_cells_reader(sheet).map_err(damaged)?, Vec::new());
    while found.len() < most
        && let Some(cell) = reader.next_cell().map_err(damaged)?
    {
        let value = match cell.get_value() {
            DataRef::Empty | DataRef::SharedString("") => continue,
            &DataRef::Int(number) => Value::Number(number as f64),
            &DataRef::Float(number) => Value::Number(number),
            &DataRef::SharedString(text) => Value::Text(text.into()),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                Value::Text(text.as_str().into())
            }
            &DataRef::Bool(value) => Value::Text(flag(value).into()),
            DataRef::Error(error) => Value::Text(error.to_string().into()),
            DataRef::DateTime(own) => match own.as_datetime().filter(|_| own.is_datetime()) {
                Some(time) if own.as_f64() < 1.0 => Value::Text(time.time().to_string().into()),
                Some(time) => Value::Time(time),
                None => Value::Number(own.as_f64()),
            },
        };
        found.push((cell.get_position(), value));
    }
    Ok(found)
}
