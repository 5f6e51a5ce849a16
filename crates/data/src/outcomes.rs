//! A table with a row for each example and a column for each predictor, as each one's losses.

use std::collections::HashMap;

use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Observer, Result, refuse, warn};
use gengap_formats::table::{Cell, folded};

use crate::keys::group_of;
use crate::read::LABEL_NAMES;
use crate::sheet::{Complaint, Entry, Sheet};
use crate::{DataOptions, Source};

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

/// Numbers the classes of a table, whatever their letter case.
#[derive(Default)]
struct Classes {
    numbers: HashMap<u64, usize>,
    texts: HashMap<String, usize>,
    /// How often each is the label.
    counts: Vec<usize>,
}

impl Classes {
    fn of(&mut self, entry: &Entry) -> usize {
        let next = self.counts.len();
        let class = match entry.cell {
            Cell::Number(number) => *self.numbers.entry((number + 0.0).to_bits()).or_insert(next),
            _ => self.texts.get(&*entry.text()).copied().unwrap_or_else(|| {
                let class = match &*folded(&entry.text()) {
                    flag @ ("false" | "true") => {
                        *self.numbers.entry(f64::from(flag == "true").to_bits()).or_insert(next)
                    }
                    word => *self.texts.entry(word.to_owned()).or_insert(next),
                };
                *self.texts.entry(entry.text().into()).or_insert(class)
            }),
        };
        self.counts.resize(next.max(class + 1), 0);
        class
    }
}

/// `chosen` names the predictors' columns, if they are not all the others. With a label and a
/// `range`, they hold values.
pub fn outcomes(
    source: &Source,
    chosen: &[String],
    range: Option<[f64; 2]>,
    options: &DataOptions,
    observer: &dyn Observer,
) -> Result<Outcomes> {
    let typed = chosen.iter().chain(&options.label).chain(&options.group).chain(&options.ignore);
    let mut sheet =
        Sheet::open(source, &options.reading.table, &Vec::from_iter(typed.map(String::as_str)))?;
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
    columns.extend(label.into_iter().chain(group));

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
    let (mut losses, mut groups, mut dropped) = (vec![Vec::new(); count], Vec::new(), 0);
    let (mut classes, mut predicted, mut moments) =
        (Classes::default(), vec![HashMap::new(); count], [0.0; 2]);
    sheet.each(&columns, observer, |_, cells| {
        let is_missing = |it: &Entry| options.reading.meaning(it.cell, &it.text()) == Cell::Missing;
        match cells.iter().position(|it| !matches!(it.cell, Cell::Number(_)) && is_missing(it)) {
            // To drop a predictor's failures would flatter it.
            Some(at) if at < count => return Err((at, "a predictor has nothing here; fill in its worst loss, or a wrong class".to_owned())),
            Some(_) if options.missing.is_some() => dropped += 1,
            Some(at) => return Err((at, "a value is missing; give --missing drop-rows to go on".to_owned())),
            None => {
                groups.extend(group.and_then(|_| group_of(&cells[cells.len() - 1].text())));
                let is_class = label.is_some() && range.is_none();
                let has_fraction = |it: &Entry| matches!(it.cell, Cell::Number(it) if it.fract() != 0.0);
                if let Some(at) = cells.iter().take(count + 1).position(has_fraction).filter(|_| is_class) {
                    return Err((at, format!("{} is no class; give classes and not their probabilities, or for a regression give --range", cells[at].text())));
                }
                let class = is_class.then(|| classes.of(&cells[count]));
                let target = (label.is_some() && !is_class).then(|| number(cells, count, true)).transpose()?;
                class.inspect(|&class| classes.counts[class] += 1);
                target.inspect(|it| moments = [moments[0] + (it - low), moments[1] + (it - low).powi(2)]);
                for (at, losses) in losses.iter_mut().enumerate() {
                    losses.push(match (class, target) {
                        (Some(class), _) => {
                            let own = classes.of(&cells[at]);
                            *predicted[at].entry(own).or_insert(0) += 1;
                            f64::from(own != class)
                        }
                        (_, Some(target)) => (number(cells, at, false)?.clamp(low, high) - target).powi(2),
                        _ => number(cells, at, true)?,
                    });
                }
            }
        }
        Ok(())
    })?;
    let Some(rows @ 1..) = losses.first().map(Vec::len) else {
        refuse!(path, "it has no rows, or no predictor's column")
    };
    for (name, predicted) in names.iter().zip(&predicted) {
        let strange: usize =
            predicted.iter().filter(|it| classes.counts[*it.0] == 0).map(|it| it.1).sum();
        if 10 * strange > rows {
            refuse!(
                path,
                "column {name:?} has other classes than the labels, in {strange} of {rows} rows; write both alike, or --ignore a column that is no predictor's"
            );
        }
    }
    let mut warnings =
        Vec::from_iter(sheet.notes().into_iter().map(|it| (WarningKind::Reading, it)));
    if dropped > 0 {
        warn!(warnings, Missing, "dropped {dropped} rows for missing values");
    }
    let [mean, square] = moments.map(|it| it / rows as f64);
    let (kind, trivial) = match (label, range) {
        (None, _) => (Outcome::Loss([low, high]), None),
        (_, Some(range)) => (Outcome::Value(range), Some(square - mean * mean)),
        _ => {
            let count = classes.counts.iter().filter(|&&it| it > 0).count().max(2);
            (Outcome::Class(count), Some(1.0 - 1.0 / count as f64))
        }
    };
    Ok(Outcomes { names, losses, groups, kind, trivial, warnings })
}
