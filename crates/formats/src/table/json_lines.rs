//! JSON Lines: an object on each line, whose keys are the columns.

use chrono::NaiveDateTime;
use gengap_core::{Error, Result, bail};
use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::records::{Lines, Opened, Records, flag, is_midnight, sampled, time_text};
use super::split::Cells;
use super::text::Text;

const NESTED: &str = "lists or objects";

#[derive(Default)]
struct Column {
    is_nested: bool,
    has_hours: bool,
}

struct JsonLines {
    lines: Lines,
    columns: IndexMap<String, Column>,
}

pub(super) fn is_json(text: &Text) -> bool {
    let rest = text.lines.trim_start().trim_start_matches('[').trim_start();
    rest.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}

/// The columns are the keys that the first few megabytes have.
pub(super) fn open(mut text: Text) -> Result<Opened> {
    while !text.ended && text.lines.len() < 1 << 21 {
        text.extend()?;
    }
    let mut columns = IndexMap::<String, Column>::new();
    for (key, value) in sampled(&text, '#').map_while(|line| object(line).ok()).flatten() {
        let column = columns.entry(key).or_default();
        column.is_nested |= value.is_array() || value.is_object();
        column.has_hours |= value.as_str().and_then(time).is_some_and(|it| !is_midnight(it));
    }
    let is_whole = |line: &&str| line.starts_with('{') && line.trim_end().ends_with('}');
    if let Some(Err(cause)) = sampled(&text, '#').next().filter(is_whole).map(object) {
        return Err(Error::input(cause).at("the first line"));
    }
    if columns.values().all(|it| it.is_nested) {
        bail!(
            "this is JSON, and not JSON Lines; save one object on each line, as pandas' to_json(orient=\"records\", lines=True) does"
        );
    }
    let names = columns.keys().map(|it| it.trim().to_owned()).collect();
    Ok((names, Box::new(JsonLines { lines: Lines::new(text, '#'), columns })))
}

fn object(line: &str) -> Result<Map<String, Value>, String> {
    serde_json::from_str(line).map_err(|error| {
        format!(
            "this is no JSON object from character {} on; a missing value is null, and not NaN",
            error.column()
        )
    })
}

fn time(text: &str) -> Option<NaiveDateTime> {
    text.as_bytes().get(10).filter(|&&it| it == b'T').and_then(|_| text.parse().ok())
}

impl Records for JsonLines {
    fn next(&mut self, cells: &mut Cells) -> Result<bool> {
        cells.numbers.fill(f64::NAN);
        let read = self.lines.read(|line| {
            for (key, value) in object(line)? {
                let Some((at, _, column)) = self.columns.get_full(&key) else {
                    return Err(format!("the key {key:?} first appears here; give the first line every key, with null for no value"));
                };
                match value {
                    _ if column.is_nested => {}
                    Value::Null => {}
                    Value::Bool(value) => cells.set_text(at, flag(value)),
                    Value::Number(number) => match number.as_f64().filter(|it| it.abs() < 1e15) {
                        Some(number) => cells.numbers[at] = number,
                        None => cells.set_text(at, &number.to_string()),
                    },
                    Value::String(text) => cells.set_text(at, &time(&text).map_or(text, |it| time_text(it, !column.has_hours))),
                    _ => return Err(format!("{key:?} holds {NESTED} here, and single values above")),
                }
            }
            Ok(())
        });
        Ok(read?.is_some())
    }

    fn place(&self) -> u64 {
        self.lines.number
    }

    fn unfit(&self, column: usize) -> Option<&'static str> {
        self.columns[column].is_nested.then_some(NESTED)
    }
}
