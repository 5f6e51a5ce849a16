//! A table with a row for each example and a column for each predictor, as each one's losses.

use gengap_core::options::to_spec;
use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Observer, Result, bail, refuse, warn};
use gengap_formats::table::Cell;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bookkeeping::Witnesses;
use crate::class_numbers::Spellings;
use crate::copies::are_multiples;
use crate::group_ids::Groups;
use crate::leading_spaces::LeadingSpaces;
use crate::loss_groups::Candidates;
use crate::options::IF_NATURAL;
use crate::roles::{about_placeholder, are_quantities};
use crate::score_names::{check_are_losses, check_are_predictions};
use crate::sheet::{Complaint, Dropped, Entry, LABEL_NAMES, Sheet};
use crate::{DataOptions, Source, Task};

/// What the predictors' columns hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// Classes, whose losses are errors. There are this many among the labels.
    Class(usize),
    /// Values, whose losses are squared errors once they are clipped to this range.
    Value([f64; 2]),
    /// Losses in this range.
    Loss([f64; 2]),
}

impl Outcome {
    /// The task of the labels, if the table has some.
    pub fn task(self) -> Option<Task> {
        match self {
            Self::Class(_) => Some(Task::Classification),
            Self::Value(_) => Some(Task::Regression),
            Self::Loss(_) => None,
        }
    }
}

pub struct Outcomes {
    pub names: Vec<String>,
    /// For each predictor, its loss on each example.
    pub losses: Vec<Vec<f64>>,
    pub groups: Vec<u64>,
    pub kind: Outcome,
    /// The loss of guessing, where there are labels.
    pub trivial: Option<f64>,
    pub warnings: Vec<Warning>,
}

/// The options that mean something for such a table, besides those for reading it.
const APPLY: [&str; 8] =
    ["data", "test", "label", "ignore", "group", "task", "missing", "allow_repeats"];

/// `chosen` names the predictors' columns, if they are not all the others. With a label and a
/// `range`, they hold values.
pub fn outcomes(
    source: &Source,
    chosen: &[String],
    range: Option<[f64; 2]>,
    options: &DataOptions,
    observer: &dyn Observer,
) -> Result<Outcomes> {
    let reading = to_spec(&options.reading);
    if let Some(name) = options.idle(|name| APPLY.contains(&name) || reading.contains_key(name)) {
        bail!("--{name} is for a network's examples, and these are a predictor's results");
    }
    let typed = chosen.iter().chain(&options.label).chain(&options.group).chain(&options.ignore);
    let mut sheet =
        Sheet::open(source, &options.reading.table, &Vec::from_iter(typed.map(String::as_str)))?;
    let is_class = options.label.is_some() && range.is_none();
    if is_class {
        sheet.keep_padding();
    }
    let (table, path) = (&sheet.table, sheet.table.path().to_owned());
    let find = |typed: &String| table.column(typed);
    let [label, group] =
        [&options.label, &options.group].map(|it| it.as_ref().map(find).transpose());
    let (label, group, ignored) =
        (label?, group?, options.ignore.iter().map(find).collect::<Result<Vec<_>>>()?);
    let mut columns = chosen.iter().map(find).collect::<Result<Vec<_>>>()?;
    if columns.is_empty() {
        columns.extend(
            (0..table.names().len())
                .filter(|&at| ![label, group].contains(&Some(at)) && !ignored.contains(&at)),
        );
    }
    let is_label = |at: &&usize| {
        ["truth", "actual", "y_true"]
            .iter()
            .chain(&LABEL_NAMES)
            .any(|it| table.find(it) == Some(**at))
    };
    if let Some(&at) =
        columns.iter().find(is_label).filter(|_| label.is_none() && chosen.is_empty())
    {
        refuse!(
            path,
            "column {:?} seems to hold the labels; name it with --label, or leave it out with --ignore",
            table.names()[at]
        );
    }
    let (names, count) =
        (Vec::from_iter(columns.iter().map(|&at| table.names()[at].clone())), columns.len());
    if label.is_some() {
        check_are_predictions(&names).map_err(|error| error.in_file(&path))?;
    }
    columns.extend(label.into_iter().chain(group));
    let unused = (0..table.names().len()).filter(|at| !columns.contains(at) || Some(*at) == group);
    let mut witnesses = Witnesses::among(table, unused, !options.allow_repeats);
    let ids = witnesses.ids().filter(|_| group.is_none());
    let mut candidates =
        Candidates::new(ids.map(|at| (at, &*table.names()[witnesses.columns[at]])));
    let used = columns.len();
    columns.extend(&witnesses.columns);

    let [low, high] = range.unwrap_or([0.0, 1.0]);
    let number = |cells: &[Entry], at: usize, is_bounded: bool| match cells[at].cell {
        Cell::Number(it) if !is_bounded || (low..=high).contains(&it) => Ok(it),
        Cell::Number(it) => Err((
            at,
            format!(
                "{it} lies outside the range {low} to {high}; give the true ends with --range, or --ignore a column that is no predictor's"
            ),
        )),
        _ => Err::<_, Complaint>((
            at,
            format!(
                "{:?} is no number; for classes, give --label and no --range",
                cells[at].text()
            ),
        )),
    };
    let (mut losses, mut groups, mut dropped) =
        (vec![Vec::new(); count], Vec::new(), Dropped::default());
    let (mut spellings, mut labels, mut moments) =
        (Spellings::new(options.reading.spelling, options.task), Vec::new(), [0.0; 2]);
    let mut known = Groups::default();
    let mut spaces = is_class.then(|| LeadingSpaces::new(count));
    sheet.each(&columns, observer, |_, cells, index| {
        let (cells, others) = cells.split_at(used);
        let id = group.map(|_| cells[used - 1].text()).filter(|it| !it.is_empty());
        let own_group =
            id.map(|it| known.of(&it)).transpose().map_err(|cause| (used - 1, cause))?;
        witnesses
            .hear(cells, others, (index, own_group))
            .map_err(|(at, cause)| (used + at, cause))?;
        let is_missing = |it: &Entry| options.reading.meaning(it.cell, &it.text()) == Cell::Missing;
        match cells.iter().position(|it| !matches!(it.cell, Cell::Number(_)) && is_missing(it)) {
            // To drop a predictor's failures would flatter it.
            Some(at) if at < count => {
                return Err((
                    at,
                    "a predictor has nothing here; fill in its worst loss, or a wrong class"
                        .to_owned(),
                ));
            }
            Some(at) => dropped.add(at, options)?,
            None => {
                groups.extend(own_group);
                candidates.push(others);
                spaces.iter_mut().for_each(|it| it.push(cells));
                let mut class = |at| {
                    let found = if at == count {
                        spellings.of_label(&cells[at])
                    } else {
                        spellings.of(&cells[at])
                    };
                    found.map_err(|cause| (at, cause))
                };
                labels.extend(is_class.then(|| class(count)).transpose()?);
                let target = (label.is_some() && !is_class)
                    .then(|| number(cells, count, true))
                    .transpose()?;
                target.inspect(|it| {
                    moments = [moments[0] + (it - low), moments[1] + (it - low).powi(2)]
                });
                for (at, losses) in losses.iter_mut().enumerate() {
                    losses.push(match target {
                        // It becomes an error once all spellings are known.
                        _ if is_class => class(at)? as f64,
                        Some(target) => {
                            (number(cells, at, false)?.clamp(low, high) - target).powi(2)
                        }
                        _ => number(cells, at, true)?,
                    });
                }
            }
        }
        Ok(())
    })?;
    sheet.table.check_points(columns[..count].iter().copied().chain(label))?;
    let Some(rows @ 1..) = losses.first().map(Vec::len) else {
        refuse!(path, "it has no rows, or no predictor's column")
    };
    if options.task.is_none()
        && let Some(code) = spellings.placeholder(&labels)
    {
        let or_else = "; if it is the predictions' 0, write both alike";
        refuse!(path, "{}{}", about_placeholder(code), if code == -1.0 { or_else } else { "" });
    }
    if let (None, Some(at)) = (options.task, label)
        && let Some(numbers) = spellings.numbers(&labels)
        && are_quantities(&numbers, &sheet.table.names()[at])
    {
        refuse!(
            path,
            "the labels are {} different whole numbers, which could be classes or quantities; give --task classification, or --range for the squared error",
            numbers.len()
        );
    }
    if let Some(cause) = witnesses.objection(&sheet.table) {
        refuse!(path, "{cause}");
    }
    if let (None, Some(&line)) = (label, sheet.table.empty_rows().first()) {
        let cause =
            "there is no loss here; fill in the worst loss, or delete the line if it is no example";
        return Err(sheet.table.error_at(line, columns[0], cause));
    }
    if label.is_none() {
        check_are_losses(&names, &losses, range.is_some()).map_err(|error| error.in_file(&path))?;
    }
    if !options.allow_repeats
        && groups.is_empty()
        && labels.is_empty()
        && options.test.is_none()
        && are_stacked(&losses)
    {
        refuse!(
            path,
            "every row is there several times, as in a table that was appended to itself; keep one of each, and {IF_NATURAL}"
        );
    }
    let classes = spellings.classes().map_err(|error| error.in_file(&path))?;
    if let Some(row) = spellings.stray_row(&labels, &losses) {
        refuse!(
            path,
            "example {} shares no class with any other, so it seems to be a header or a summary; delete it, or give --task classification if it is an example",
            row + 1
        );
    }
    let mut is_known = vec![false; classes.len()];
    labels.iter().for_each(|&it| is_known[classes[it]] = true);
    for (at, (name, losses)) in names.iter().zip(&mut losses).enumerate() {
        let mut strange = 0;
        if options.reading.spelling.is_none() && tells_apart(losses, &labels, &classes) {
            refuse!(
                path,
                "column {name:?} and the labels each have one class in two spellings, which may be two classes; give --spelling exact if they are, or else --spelling loose"
            );
        }
        let pairs = || {
            losses.iter().zip(&labels).map(|(&own, &label)| (classes[own as usize], classes[label]))
        };
        let are_near = spellings.are_near_misses(&labels, losses);
        let is_renamed = pairs().any(|(own, _)| !is_known[own]) && are_renamed(pairs());
        let has_alias = options.reading.spelling.is_none() && has_alias(pairs(), &is_known);
        for (loss, &label) in losses.iter_mut().zip(&labels) {
            let own = classes[*loss as usize];
            strange += usize::from(!is_known[own]);
            *loss = f64::from(own != classes[label]);
        }
        spaces
            .iter()
            .try_for_each(|it| it.settle(at, losses, options.reading.spelling))
            .map_err(|error| error.at(format!("column {name:?}")).in_file(&path))?;
        if 10 * strange > rows {
            refuse!(
                path,
                "column {name:?} has other classes than the labels, in {strange} of {rows} rows; write both alike, or give a column that is no predictor's to --group or --ignore"
            );
        } else if is_renamed {
            refuse!(
                path,
                "column {name:?} follows the labels under other names, as where one counts from 0 and the other from 1; write both alike"
            );
        } else if are_near {
            refuse!(
                path,
                "column {name:?} mostly misses the labels by a little, as a regression does; give --range for the squared error, or --task classification"
            );
        } else if has_alias {
            refuse!(
                path,
                "column {name:?} never has one class of the labels, and in its place one that they lack; write both alike, or give --spelling exact if those are two"
            );
        }
    }
    labels.iter_mut().for_each(|label| *label = classes[*label]);
    if let Some(cause) = candidates.objection(&labels, &losses) {
        refuse!(path, "{cause}");
    }
    let mut warnings =
        Vec::from_iter(sheet.notes().into_iter().map(|it| (WarningKind::Reading, it)));
    if let merged @ 1.. = (0..classes.len()).filter(|&at| classes[at] != at).count() {
        warn!(
            warnings,
            Reading,
            "other spellings of a class ({merged}) count as that class; --spelling exact keeps them apart"
        );
    }
    warnings.extend(dropped.note().map(|it| (WarningKind::Missing, it)));
    let [mean, square] = moments.map(|it| it / rows as f64);
    let (kind, trivial) = match (label, range) {
        (None, _) => (Outcome::Loss([low, high]), None),
        (_, Some(range)) => (Outcome::Value(range), Some(square - mean * mean)),
        _ => {
            let count = is_known.iter().filter(|&&it| it).count().max(2);
            (Outcome::Class(count), Some(1.0 - 1.0 / count as f64))
        }
    };
    Ok(Outcomes { names, losses, groups, kind, trivial, warnings })
}

/// Whether the rows' losses, which have many values, each occur a multiple of the same number of times.
fn are_stacked(losses: &[Vec<f64>]) -> bool {
    let row = |at: usize| {
        losses.iter().fold(0, |seed, it| xxh3_64_with_seed(&it[at].to_le_bytes(), seed))
    };
    let mut rows = Vec::from_iter((0..losses[0].len()).map(row));
    rows.sort_unstable();
    are_multiples(&Vec::from_iter(rows.chunk_by(u64::eq).map(<[_]>::len)))
}

/// Whether both the `predictions` and the `labels` have the same two spellings of one of the `classes`.
fn tells_apart(predictions: &[f64], labels: &[usize], classes: &[usize]) -> bool {
    let mut sides = vec![[false; 2]; classes.len()];
    for (&own, &label) in predictions.iter().zip(labels) {
        (sides[own as usize][0], sides[label][1]) = (true, true);
    }
    !classes.iter().zip(sides).filter(|it| it.1 == [true; 2]).map(|it| it.0).all_unique()
}

/// Whether most of these predictions differ from their labels, and would not once each class was renamed.
fn are_renamed(pairs: impl Iterator<Item = (usize, usize)>) -> bool {
    let counts = pairs.counts();
    let (rows, right) = counts.iter().fold((0, 0), |(rows, right), (pair, &count)| {
        (rows + count, right + if pair.0 == pair.1 { count } else { 0 })
    });
    let best = counts.iter().map(|(pair, &count)| (pair.0, count)).into_grouping_map().max();
    let commonest = counts.iter().map(|(pair, &count)| (pair.1, count)).into_grouping_map().sum();
    let [renamed, constant] = [best.values().sum(), commonest.into_values().max().unwrap_or(0)];
    2 * right < rows && 2 * (renamed - best.len()) > rows && 2 * renamed > rows + constant
}

/// Whether a predicted class that is no label mostly meets a label that is never predicted.
fn has_alias(pairs: impl Iterator<Item = (usize, usize)>, is_label: &[bool]) -> bool {
    let counts = pairs.counts();
    let predicted = counts.iter().map(|(pair, &count)| (pair.0, count)).into_grouping_map().sum();
    counts.iter().any(|(&(own, label), &count)| {
        !is_label[own]
            && !predicted.contains_key(&label)
            && count >= 3
            && 2 * count > predicted[&own]
    })
}
