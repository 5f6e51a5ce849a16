//! Which of a table's columns are the features, and which is the label.

use std::collections::HashMap;
use std::sync::Arc;

use gengap_core::model::{Column, Preprocessing};
use gengap_core::record::Warning;
use gengap_core::{Error, Inputs, Result, nearest, refuse, warn};
use gengap_formats::table::Table;

use super::request::Request;
use crate::examples::{Examples, TableFacts};
use crate::group_ids::MOST_IDS;
use crate::id_readings::IdColumn;
use crate::labels::Labels;
use crate::sheet::LABEL_NAMES;

pub(crate) struct Roles {
    /// The table's columns, in the order of the inputs.
    pub features: Vec<usize>,
    pub label: Option<usize>,
    pub group: Option<usize>,
    /// The columns that are no inputs and may name groups. The reader adds their cells.
    pub ids: Vec<(usize, IdColumn)>,
    /// The label's place among the columns that are not ignored.
    label_position: Option<usize>,
    /// How many columns are ignored, if any are.
    ignored: Option<usize>,
    /// Whether the label was taken for its place, or for a name that features have too.
    is_guess: bool,
    /// In a table to predict for: the known classes, if a column is the label by its place alone.
    spare: Option<Vec<String>>,
    kept: Vec<usize>,
}

impl Roles {
    pub fn of(table: &Table, request: &Request, warnings: &mut Vec<Warning>) -> Result<Self> {
        let known = request.known.filter(|known| !known.columns.is_empty());
        let mut free = vec![true; table.names().len()];
        for typed in &request.options.ignore {
            match table.column(typed) {
                Ok(column) => free[column] = false,
                // A test file may lack a column that training left out.
                Err(_) if known.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        let group =
            request.options.group.as_deref().map(|typed| table.column(typed)).transpose()?;
        let ids = group.into_iter().chain((0..free.len()).filter(|&at| !free[at])).filter(|&at| {
            request.looks_for_groups() && table.check_columns([at].into_iter()).is_ok()
        });
        let ids = ids.take(MOST_IDS).map(|at| (at, IdColumn::new(&table.names()[at]))).collect();
        let group =
            group.or_else(|| table.find(known.filter(|_| request.labelled)?.group.as_ref()?));
        // A finished model may read the group's column as a feature too.
        let is_feature = |&at: &usize| {
            table.has_header()
                && known.iter().flat_map(|it| &it.columns).any(|it| it.name == table.names()[at])
        };
        group.into_iter().filter(|at| !is_feature(at)).for_each(|at| free[at] = false);
        let usable: Vec<usize> = (0..free.len()).filter(|&column| free[column]).collect();
        let is_named = table.has_header() && known.is_some_and(|known| known.label.is_some());
        let (features, label) = match known {
            Some(known) if is_named => by_name(table, known, request, free, warnings)?,
            _ => by_position(table, known, request, usable.clone())?,
        };
        let label_position = usable.iter().position(|&column| Some(column) == label);
        let ignored = Some(table.names().len() - usable.len()).filter(|&count| count > 0);
        let is_plain = label.is_some() && label == named_label(table, &LABEL_NAMES[..2], &usable);
        let is_guess = known.is_none() && request.options.label.is_none() && !is_plain;
        if known.is_none()
            && request.options.label.is_none()
            && LABEL_NAMES[..2].iter().all(|name| named_label(table, &[name], &usable).is_some())
        {
            let cause = "the label could be column \"label\" or \"target\"; choose with --label, \
                         and --ignore the other if it says the same";
            return Err(Error::input(cause).in_file(table.path()));
        }
        if let Some(name) =
            label.filter(|_| known.is_none() && table.has_header()).map(|at| &table.names()[at])
            && features.iter().any(|&at| table.names()[at] == *name)
        {
            let cause = format!(
                "an input has the label's name, {name:?}; --ignore it by its position, or rename it"
            );
            return Err(Error::input(cause).in_file(table.path()));
        }
        let mut kept = Vec::new();
        for typed in request.options.keep.iter().filter(|it| known.is_none() && *it != "*") {
            let column = table.column(typed)?;
            kept.extend(features.iter().position(|&feature| feature == column));
        }
        let is_spare =
            !(request.labelled || is_named) && request.options.label.is_none() && label.is_some();
        let spare = known.filter(|_| is_spare).map(|known| known.classes.clone());
        let label = label.filter(|_| request.labelled || is_guess || spare.is_some());
        Ok(Self { features, label, group, ids, label_position, ignored, is_guess, spare, kept })
    }

    /// The examples of `table`, once the chosen columns are read.
    pub fn examples(
        self,
        table: &Table,
        (columns, values): (Vec<Column>, Vec<f32>),
        (labels, groups): (Labels, Vec<u64>),
        lines: Vec<u64>,
    ) -> Result<Examples> {
        let shape = [values.len() / columns.len(), columns.len()];
        let mut examples = Examples::new(table.path(), &shape, Inputs::Floats(values))?;
        let Self { label, label_position, ignored, spare, kept, ids, .. } = self;
        examples.ids = ids.into_iter().flat_map(|(_, ids)| ids.readings()).collect();
        let classes = label.map_or(Vec::new(), |at| table.class_names(at).to_vec());
        let label = label.filter(|_| table.has_header()).map(|at| table.names()[at].clone());
        let gaps = table.empty_rows().to_vec();
        let facts =
            TableFacts { columns, label, classes, label_position, ignored, lines, gaps, kept };
        (examples.table, examples.groups) = (Some(Arc::new(facts)), groups.into());
        if self.label.is_some() {
            examples = examples.labelled(labels)?;
        }
        if self.is_guess {
            examples.check_label()?;
        }
        if let Some(classes) = spare {
            examples.check_spare(&classes)?;
            examples.labels = None;
        }
        Ok(examples)
    }
}

fn named_label(table: &Table, names: &[&str], usable: &[usize]) -> Option<usize> {
    names.iter().filter_map(|name| table.find(name)).find(|column| usable.contains(column))
}

fn by_name(
    table: &Table,
    known: &Preprocessing,
    request: &Request,
    mut free: Vec<bool>,
    warnings: &mut Vec<Warning>,
) -> Result<(Vec<usize>, Option<usize>)> {
    // Columns that share a name are matched in their order.
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (column, name) in table.names().iter().enumerate().rev() {
        places.entry(name).or_default().push(column);
    }
    let mut take = |name: &str| {
        let column = places.get_mut(name).and_then(Vec::pop).or_else(|| table.find(name))?;
        std::mem::take(&mut free[column]).then_some(column)
    };
    let mut features = Vec::new();
    for name in known.columns.iter().map(|column| &column.name) {
        features.push(take(name).ok_or_else(|| {
            let near = nearest(name, table.names().iter().map(String::as_str)).unwrap_or_default();
            let cause = format!("training's column {name:?} is missing; the nearest is {near:?}");
            Error::input(cause).in_file(table.path())
        })?);
    }
    let same_label = known.label.as_deref().and_then(take);
    let is_rival = |&at: &usize| {
        free[at]
            && features.iter().chain(&same_label).any(|&it| table.names()[it] == table.names()[at])
    };
    if let Some(at) = (0..free.len()).find(is_rival) {
        refuse!(
            table.path(),
            "column {:?} is there more often than in training; rename or delete the other",
            table.names()[at]
        );
    }
    let mut others: Vec<usize> = (0..free.len()).filter(|&column| free[column]).collect();
    let label = match (same_label, &request.options.label) {
        (None, Some(typed)) if request.labelled => Some(table.column(typed)?),
        _ => same_label.or_else(|| named_label(table, &LABEL_NAMES, &others)),
    };
    if request.labelled && label.is_none_or(|label| features.contains(&label)) {
        let name = known.label.as_deref().unwrap_or_default();
        let cause =
            format!("training's label column {name:?} is missing; name another with --label");
        return Err(Error::input(cause).in_file(table.path()));
    }
    others.retain(|&column| Some(column) != label);
    if let Some(&first) = others.first() {
        let (count, name) = (others.len(), &table.names()[first]);
        warn!(
            warnings,
            Reading, "columns that training did not use were left out ({count}: {name:?})"
        );
    }
    Ok((features, label))
}

fn by_position(
    table: &Table,
    known: Option<&Preprocessing>,
    request: &Request,
    mut usable: Vec<usize>,
) -> Result<(Vec<usize>, Option<usize>)> {
    let refuse = |cause: String| Err(Error::input(cause).in_file(table.path()));
    let wanted = known.map(|known| known.columns.len());
    let width = wanted.or(request.input_shape.map(|shape| shape.iter().product()));
    let is_bare = !request.labelled && width == Some(usable.len());
    let is_told = request.options.label.is_some() || usable.len() < table.names().len();
    let has_one_more = wanted == usable.len().checked_sub(1);
    if !request.labelled
        && !is_told
        && has_one_more
        && known.is_some_and(|it| it.ignored == Some(1))
    {
        return refuse(
            "this table has one column more than the model takes, which could be the label or the \
             column that training ignored; name it with --label or --ignore"
                .to_owned(),
        );
    }
    // A name says nothing in a table without a header, but training knows where that column was.
    let typed = request.options.label.as_deref().map(|typed| table.column(typed));
    let label = match typed.filter(|found| found.is_ok() || known.is_none()).transpose()? {
        Some(label) => Some(label),
        None if is_bare => named_label(table, &LABEL_NAMES[..3], &usable),
        None => (known.and_then(|known| usable.get(known.label_position?).copied()))
            .or_else(|| named_label(table, &LABEL_NAMES, &usable))
            .or_else(|| {
                let last = *usable.last()?;
                if table.has_header() && request.labelled {
                    let name = &table.names()[last];
                    let note = format!("the label is the last column, {name:?}; see --label");
                    request.observer.note(&note);
                }
                Some(last)
            }),
    };
    usable.retain(|&column| Some(column) != label);
    match wanted {
        _ if usable.is_empty() => refuse("the table has no column besides its label".to_owned()),
        Some(wanted) if wanted != usable.len() => refuse(format!(
            "training had {wanted} columns and a label, and this table has {} in all",
            usable.len() + usize::from(label.is_some())
        )),
        _ => Ok((usable, label)),
    }
}
