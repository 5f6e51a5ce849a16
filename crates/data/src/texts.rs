//! A table's texts and labels, for a tokenizer.

use std::path::Path;

use gengap_core::{Result, refuse};
use gengap_formats::table::{Cell, Table};
use serde::Serialize;

use crate::DataOptions;

const LABELS: [&str; 5] = ["label", "labels", "target", "class", "y"];

#[derive(Serialize)]
pub struct Texts {
    /// Each row's one or two texts.
    texts: Vec<Vec<String>>,
    /// Each row's line and label as it is written; none if the table has no label column.
    labels: Vec<(u64, String)>,
    warnings: Vec<String>,
}

/// The `columns` of a table, or else its only column besides the label.
pub fn texts(file: &Path, columns: &[String], options: &DataOptions) -> Result<Texts> {
    let typed = columns.iter().chain(&options.label).map(String::as_str);
    let expected = Vec::from_iter(typed.chain(["text", "sentence"]));
    let mut table = Table::open_as(file, options.reading.table.dialect()?, &expected)?;
    let mut columns = columns.iter().map(|it| table.column(it)).collect::<Result<Vec<_>>>()?;
    let others = Vec::from_iter((0..table.names().len()).filter(|at| !columns.contains(at)));
    let named = Vec::from_iter(LABELS.iter().filter_map(|name| table.find(name)));
    let label = match (&options.label, &named[..], &others[..]) {
        (Some(typed), ..) => Some(table.column(typed)?),
        (None, &[only], _) => Some(only),
        (None, [], &[only]) if !columns.is_empty() => Some(only),
        _ => None,
    };
    if columns.is_empty() {
        columns = others.into_iter().filter(|&at| Some(at) != label).collect();
        if columns.len() != 1 {
            refuse!(file, "its columns are {:?}; name the text with --text", table.names());
        }
    }
    let (mut texts, mut labels, mut dropped) = (Vec::new(), Vec::new(), 0);
    while let Some(row) = table.next_row()? {
        let is_empty = |at: &&usize| row.text(**at).is_empty();
        let lacking = label.filter(|&at| row.cell(at) == Cell::Missing);
        match columns.iter().find(is_empty).copied().or(lacking) {
            Some(_) if options.missing.is_some() => dropped += 1,
            Some(at) => {
                return Err(row.error(at, "a value is missing; give --missing drop-rows to go on"));
            }
            None => {
                texts.push(columns.iter().map(|&at| row.text(at).to_owned()).collect());
                labels.extend(label.map(|at| (row.line(), row.text(at).to_owned())));
            }
        }
    }
    let mut warnings = [table.notes(), &table.closing_notes()].concat();
    warnings.extend((dropped > 0).then(|| format!("dropped {dropped} rows for missing values")));
    Ok(Texts { texts, labels, warnings })
}
