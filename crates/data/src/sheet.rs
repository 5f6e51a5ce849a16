//! A table or a data frame, read as the texts of some of its columns.

use std::borrow::Cow;

use gengap_core::{Error, Observer, Result, bail};
use gengap_formats::table::{Cell, Table};

use crate::group_ids::id_of;
use crate::source::{Cells, Layout, Place};
use crate::{DataOptions, Source, TableOptions};

/// In order of preference: in `x,y,label`, `y` is a feature.
pub(crate) const LABEL_NAMES: [&str; 4] = ["label", "target", "class", "y"];
const NO_TABLE: &str = "a table is needed here, and these are arrays";

pub(crate) struct Sheet<'a> {
    pub table: Table,
    source: &'a Source,
    keeps_padding: bool,
}

/// One of a row's cells.
pub(crate) struct Entry<'a> {
    pub cell: Cell,
    /// Empty for a frame's number.
    text: &'a str,
    /// As [`Row::padded`](gengap_formats::table::Row::padded).
    pub padded: Option<&'a str>,
}

impl<'a> Entry<'a> {
    fn new(cell: Cell, text: &'a str) -> Self {
        Self { cell, text, padded: None }
    }

    /// Empty for a frame's number.
    pub fn written(&self) -> &str {
        self.text
    }

    pub fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self.cell {
            Cell::Number(number) if self.text.is_empty() => number.to_string().into(),
            _ => self.text.into(),
        }
    }
}

/// What is wrong with the cell at this place among the columns that are read.
pub(crate) type Complaint = (usize, String);

/// Counts the rows that `--missing` leaves out.
#[derive(Default)]
pub(crate) struct Dropped(usize);

impl Dropped {
    /// Drops a row that lacks the cell at this place, if the options allow that.
    pub fn add(&mut self, at: usize, options: &DataOptions) -> Result<(), Complaint> {
        if options.missing.is_none() {
            return Err((at, "a value is missing; give --missing drop-rows to go on".to_owned()));
        }
        self.0 += 1;
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        (self.0 > 0).then(|| format!("dropped {} rows for missing values", self.0))
    }
}

impl<'a> Sheet<'a> {
    /// `expected` are names that its header may have.
    pub fn open(source: &'a Source, options: &TableOptions, expected: &[&str]) -> Result<Self> {
        let table = match &source.0 {
            Place::Typed(file) => Table::open_as(file, options.dialect()?, expected)?,
            Place::Borrowed(own) => match &own.layout {
                Layout::Frame { names, .. } => Table::of_names(&own.name, names.clone())?,
                Layout::Arrays(_) => bail!("{NO_TABLE}"),
            },
            Place::Memory(_) => bail!("{NO_TABLE}"),
        };
        Ok(Self { table, source, keeps_padding: false })
    }

    /// From now on, [`Entry::padded`] has the white space at a cell's ends.
    pub fn keep_padding(&mut self) {
        self.table.keep_padding();
        self.keeps_padding = true;
    }

    /// Hands `take` each row's line in its file, or its number in its frame; these columns' cells; and
    /// a number for its index, which is NaN if it has none, with that index's text if it is a file's.
    pub fn each(
        &mut self,
        columns: &[usize],
        observer: &dyn Observer,
        mut take: impl FnMut(u64, &[Entry], (f64, &str)) -> Result<(), Complaint>,
    ) -> Result<()> {
        if let Place::Borrowed(own) = &self.source.0
            && let Layout::Frame { names, rows, column, .. } = &own.layout
        {
            let all = columns.iter().map(|&at| column(at)).collect::<Result<Vec<Cells>>>()?;
            let kinds = Vec::from_iter(all.iter().map(|it| Cell::of_column(&it.texts)));
            for row in 0..*rows {
                let entries =
                    all.iter().zip(&kinds).map(|(cells, kinds)| match cells.values[row] {
                        value if !value.is_finite() => Entry::new(Cell::Missing, ""),
                        value if kinds.is_empty() => Entry::new(Cell::Number(value), ""),
                        at => {
                            let written = &*cells.texts[at as usize];
                            let text = written.trim();
                            let padded = (self.keeps_padding && text != written).then_some(written);
                            Entry { cell: kinds[at as usize], text, padded }
                        }
                    });
                let index = own.ids.first().map_or(f64::NAN, |it| it.1[row]);
                take(row as u64, &Vec::from_iter(entries), (index, "")).map_err(
                    |(at, cause)| {
                        let place =
                            format!("row {row} (counting from 0), column {:?}", names[columns[at]]);
                        Error::input(cause).at(place).in_file(&own.name)
                    },
                )?;
            }
            return Ok(());
        }
        self.table.check_columns(columns.iter().copied())?;
        while let Some(row) = self.table.next_row()? {
            if row.line().is_multiple_of(1024) {
                observer.check()?;
            }
            let entries = columns.iter().map(|&at| Entry {
                cell: row.cell(at),
                text: row.text(at),
                padded: row.padded(at),
            });
            let index = (id_of(Cell::of(row.index()), row.index()), row.index());
            take(row.line(), &Vec::from_iter(entries), index)
                .map_err(|(at, cause)| row.error(columns[at], cause))?;
        }
        Ok(())
    }

    /// What was assumed in reading it.
    pub fn notes(&self) -> Vec<String> {
        [self.table.notes(), &self.table.closing_notes()].concat()
    }
}
