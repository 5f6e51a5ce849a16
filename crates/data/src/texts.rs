//! A table's texts and labels, for a tokenizer.

use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Inputs, Observer, Result, refuse};
use gengap_formats::table::{Cell, folded};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::group_ids::MOST_IDS;
use crate::id_readings::IdColumn;
use crate::passages::words;
use crate::sheet::{Dropped, Entry, LABEL_NAMES, Sheet};
use crate::{DataOptions, Examples, Source};

#[derive(Default, Serialize)]
pub struct Texts {
    /// Each row's one or two texts.
    texts: Vec<Vec<String>>,
    /// Each row's line and label as it is written; none if the table has no label column.
    labels: Vec<(u64, String)>,
    /// What the labels' numbers stand for, where the file says so.
    classes: Vec<String>,
    groups: Vec<String>,
    /// The other columns, which may name groups.
    ids: Vec<(String, Vec<f64>)>,
    warnings: Vec<String>,
}

/// The `columns` of a table, or else its only column besides the label and the group. A model that
/// was trained elsewhere needs them `as_written`, since white space at their ends may be a token.
pub fn texts(
    source: &Source,
    (columns, as_written): (&[String], bool),
    options: &DataOptions,
    observer: &dyn Observer,
) -> Result<Texts> {
    let typed = columns.iter().chain(&options.label).chain(&options.group).map(String::as_str);
    let expected = Vec::from_iter(typed.chain(["text", "sentence"]));
    let mut sheet = Sheet::open(source, &options.reading.table, &expected)?;
    if as_written {
        sheet.keep_padding();
    }
    let table = &sheet.table;
    let mut columns = columns.iter().map(|it| table.column(it)).collect::<Result<Vec<_>>>()?;
    let group = options.group.as_deref().map(|it| table.column(it)).transpose()?;
    let ignored =
        Vec::from_iter(options.ignore.iter().filter_map(|it| table.column(it).ok()).chain(group));
    let others = Vec::from_iter(
        (0..table.names().len()).filter(|at| !columns.contains(at) && !ignored.contains(at)),
    );
    let named =
        Vec::from_iter(LABEL_NAMES.iter().chain(&["labels"]).filter_map(|name| table.find(name)));
    let label = match (&options.label, &named[..], &others[..]) {
        (Some(typed), ..) => Some(table.column(typed)?),
        (None, &[only], _) => Some(only),
        (None, [], &[only]) if !columns.is_empty() => Some(only),
        _ => None,
    };
    if columns.is_empty() {
        columns = others.into_iter().filter(|&at| Some(at) != label).collect();
        if columns.len() != 1 {
            refuse!(table.path(), "its columns are {:?}; name the text with --text", table.names());
        }
    }
    let (mut found, mut dropped, count) = (Texts::default(), Dropped::default(), columns.len());
    found.classes.extend(label.iter().flat_map(|&at| table.class_names(at)).cloned());
    columns.extend(label.into_iter().chain(group));
    let used = columns.len();
    let is_other =
        |at: &usize| !columns.contains(at) && table.check_columns([*at].into_iter()).is_ok();
    let others = (0..table.names().len()).filter(is_other).filter(|_| !options.allow_repeats);
    let others = Vec::from_iter(others.take(MOST_IDS));
    let mut ids = Vec::from_iter(others.iter().map(|&at| IdColumn::new(&table.names()[at])));
    let mut indices = Vec::new();
    columns.extend(others);
    sheet.each(&columns, observer, |line, cells, (index, _)| {
        let (cells, others) = cells.split_at(used);
        let is_lacking = |at: &usize| {
            cells[*at].text().is_empty()
                || (*at == count && label.is_some() && cells[*at].cell == Cell::Missing)
        };
        match (0..cells.len()).find(is_lacking) {
            Some(at) => dropped.add(at, options)?,
            None => {
                let text = |it: &Entry| it.padded.map_or_else(|| it.text().into(), str::to_owned);
                found.texts.push(cells[..count].iter().map(text).collect());
                found.labels.extend(label.map(|_| (line, cells[count].text().into())));
                found.groups.extend(group.map(|_| cells[cells.len() - 1].text().into()));
                ids.iter_mut().zip(others).for_each(|(ids, it)| ids.push(it.cell, &it.text()));
                indices.push(index);
            }
        }
        Ok(())
    })?;
    found.ids = ids.into_iter().flat_map(IdColumn::readings).collect();
    if !options.allow_repeats && indices.iter().any(|it| !it.is_nan()) {
        found.ids.push(("index".to_owned(), indices));
    }
    found.warnings = sheet.notes();
    found.warnings.extend(dropped.note());
    Ok(found)
}

impl Texts {
    /// Examples whose inputs stand for their texts, so that copies show before a backbone is run.
    pub(crate) fn into_examples(
        self,
        source: &Source,
        labelled: bool,
        warnings: &mut Vec<Warning>,
    ) -> Result<Examples> {
        warnings.extend(self.warnings.into_iter().map(|it| (WarningKind::Reading, it)));
        let pieces = |texts: &Vec<String>| {
            let words = texts.iter().flat_map(|it| it.split_whitespace()).map(folded);
            let hash = xxh3_64(Vec::from_iter(words).join(" ").as_bytes());
            [0, 16, 32, 48].map(|shift| f32::from((hash >> shift) as u16) + 0.5)
        };
        let inputs = Inputs::Floats(self.texts.iter().flat_map(pieces).collect());
        let mut examples =
            Examples::new(source.to_string().as_ref(), &[self.texts.len(), 4], inputs)?;
        let longest = |row: &Vec<String>| row.iter().map(|it| words(it)).max_by_key(Vec::len);
        examples.tokens = self.texts.iter().filter_map(longest).collect();
        (examples.texts, examples.ids) = (self.texts.into(), self.ids.into());
        if !self.groups.is_empty() {
            examples = examples.with_groups(self.groups)?;
        }
        match labelled {
            false => Ok(examples),
            true if self.labels.is_empty() => {
                Err(examples.error("it has no column of labels; name one with --label"))
            }
            true => examples.with_labels(self.labels.into_iter().map(|it| it.1)),
        }
    }
}
