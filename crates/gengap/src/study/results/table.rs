//! Anybody's table of results.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use gengap_core::stats::quantile;
use gengap_core::study::{Column, Results, Setting, weakest};
use gengap_core::{bail, refuse};
use gengap_data::may_be_two;
use gengap_formats::names::has_word;
use gengap_formats::table::{Cell, Dialect, Table, folded, is_code, squeezed};
use indexmap::IndexSet;
use itertools::Itertools;

use super::rows::STATUS;
use super::scores::{
    crashed, differ_in_unit, gap_columns, has_opposite_sign, is_a_flag, is_clock, may_be_negated,
    mixes_tasks, mixes_units, names_both_tasks, restore_ties, seems_turned,
};
use crate::{Error, Result};

/// What people type for a result that they lack, beside what any table may have.
const LACKING: &[&str] = &["-", "--", "---", "–", "—", "none", "nil", "missing", "n.a.", "."];
const UNFINISHED: &[&str] = &["crashed", "fail", "failed", "killed", "pruned", "running"];
/// A column with more distinct words than this names neither tasks nor statuses.
const MOST_WORDS: usize = 20;

/// One column as it is read, before it is known to be a measure.
#[derive(Clone, Default)]
struct Cells {
    values: Vec<f64>,
    /// Whether its first number had a percent sign.
    is_percent: Option<bool>,
    words: usize,
    first_word: Option<Error>,
    /// The first distinct words.
    vocabulary: IndexSet<String>,
}

/// 0.10, 1e-1 and its 32 bits' 0.10000000149 are one value of a setting, and so are `SGD` and `sgd`.
fn level_of(cell: Cell, text: &str) -> String {
    match cell {
        Cell::Number(it) if it.fract() != 0.0 && (f64::from(it as f32) / it - 1.0).abs() < 1e-9 => {
            (it as f32).to_string()
        }
        Cell::Number(it) if it.abs() < 1e15 => (it + 0.0).to_string(),
        _ => folded(text).into_owned(),
    }
}

/// Versions and lists of widths, as `2.10` and `100,10`, look like decimals, but a rate below 1 is one.
fn may_be_two_levels(one: &str, other: &str) -> bool {
    match Cell::of(one) {
        Cell::Number(it) if it.fract() != 0.0 => {
            it > 1.0 && one.trim_end_matches('0') == other.trim_end_matches('0')
        }
        Cell::Number(_) => is_code(one) || is_code(other),
        _ => may_be_two(one, other),
    }
}

/// Reads the columns named by `settings` as the factors, `target` as the one score, and every
/// other numeric column as a measure. The score and the factors take the header's spelling.
pub fn read_table(
    path: &Path,
    dialect: Dialect,
    target: &str,
    settings: &[String],
) -> Result<Results> {
    let mut table = Table::open_as(path, dialect, &[target])?;
    let with_option = |option: &str, error: Error| {
        Error::input(format!("{} ({option} names it)", error.cause())).in_file(path)
    };
    let is_gap = target == "gap";
    let pair = gap_columns(table.names()).filter(|_| is_gap && table.find(target).is_none());
    if is_gap && pair.is_none() && table.has_header() && table.find(target).is_none() {
        refuse!(
            path,
            "there is no column \"gap\", and no pair such as train_acc and val_acc to make it from; add one, or name another with --target"
        );
    }
    let target = pair
        .map_or_else(|| table.column(target), |(_, test, _)| Ok(test))
        .map_err(|error| with_option("--target", error))?;
    let settings =
        settings.iter().map(|name| table.column(name).map_err(|e| with_option("--settings", e)));
    let settings: IndexSet<usize> = settings.collect::<Result<_>>()?;
    let names = table.names().to_vec();
    if settings.contains(&target) {
        bail!("{:?} cannot be both the target and a setting", names[target]);
    }
    let mut results = Results { warnings: table.notes().to_vec(), ..Results::default() };

    let mut columns = vec![Cells::default(); names.len()];
    let mut levels = vec![Vec::new(); settings.len()];
    let states = ["state", "status"].into_iter().filter_map(|name| table.find(name));
    let states = Vec::from_iter(states.filter(|at| !settings.contains(at)));
    let (mut met, mut copies) = (HashSet::new(), 0);
    let mut spellings = HashMap::new();
    while let Some(row) = table.next_row()? {
        // Runs that differ may agree in a few round numbers, but not in many digits.
        let whole = (0..names.len()).map(|at| row.text(at)).join("\0");
        let is_fine = |at| row.cell(at).number().is_some_and(|it| (it * 1e4).round() / 1e4 != it);
        if (0..names.len()).filter(|&at| !settings.contains(&at)).any(is_fine) && !met.insert(whole)
        {
            copies += 1;
            continue;
        }
        results.runs.push(format!("line {}", row.line()));
        for (index, column) in columns.iter_mut().enumerate() {
            let text = row.text(index);
            let percent = text.strip_suffix('%').and_then(|it| Cell::of(it).number());
            if let Some(is_percent) =
                percent.map(|_| true).or(row.cell(index).number().map(|_| false))
                && *column.is_percent.get_or_insert(is_percent) != is_percent
                && !settings.contains(&index)
            {
                return Err(
                    row.error(index, "only some of this column's numbers have a percent sign")
                );
            }
            if states.contains(&index)
                && has_word(text, &[UNFINISHED])
                && row.cell(target).number().is_some()
            {
                return Err(row.error(index, "this run did not finish, and yet has a score; delete it, or name this column in --settings"));
            }
            column.values.push(match percent.map_or(row.cell(index), Cell::Number) {
                Cell::Number(number) => number,
                // A measure that overflowed is the greatest, and a target that did has no value.
                Cell::Missing if index != target => text.parse().unwrap_or(f64::NAN),
                Cell::Text if !LACKING.iter().any(|word| text.eq_ignore_ascii_case(word)) => {
                    column.words += 1;
                    column.first_word.get_or_insert_with(|| row.error(index, row.complaint(index)));
                    if column.vocabulary.len() < MOST_WORDS {
                        column.vocabulary.insert(text.to_owned());
                    }
                    f64::NAN
                }
                _ => f64::NAN,
            });
        }
        for (&index, levels) in settings.iter().zip(&mut levels) {
            let (text, level) = (row.text(index), level_of(row.cell(index), row.text(index)));
            let first = spellings.entry((index, level.clone())).or_insert_with(|| text.to_owned());
            if first != text && may_be_two_levels(first, text) {
                let cause = format!(
                    "{first:?} and {text:?} may be one setting or two; write them alike, or else give each a name of its own"
                );
                return Err(row.error(index, cause));
            }
            levels.push(level);
        }
    }

    table.check_points((0..names.len()).filter(|at| !settings.contains(at)))?;
    results.warnings.extend(table.closing_notes());
    results.warnings.extend((copies > 0).then(|| format!("copies of a row ({copies}) count once")));
    results.guaranteed = vec![false; results.runs.len()];
    results.factors =
        settings.iter().zip(&levels).map(|(&i, cells)| Setting::new(&names[i], cells)).collect();
    let words = |index: usize| columns[index].vocabulary.iter().map(String::as_str);
    results.is_mixed = (0..names.len()).any(|at| names_both_tasks(&names[at], words(at)));
    let names_data = |at: &usize| {
        ["data", "dataset", "datasetname", "task", "benchmark"]
            .contains(&&*squeezed(names[*at].rsplit(['.', '/']).next().unwrap_or_default()))
            && words(*at).map(folded).unique().count() > 1
    };
    if let Some(at) = (0..names.len()).filter(|at| !settings.contains(at)).find(names_data)
        && !results.is_mixed
    {
        refuse!(
            path,
            "column {:?} shows runs of different tasks or data, whose gaps cannot be compared; rank those of each on their own, or name that column in --settings",
            names[at]
        );
    }
    let status_of = |name: &String| {
        let said = words(names.iter().position(|it| it.strip_suffix(STATUS) == Some(name))?);
        weakest(said.filter_map(|word| serde_json::from_value(word.into()).ok()))
    };
    let statuses: Vec<_> = names.iter().map(status_of).collect();
    let as_column = |&at: &usize| Column {
        name: names[at].clone(),
        values: columns[at].values.clone(),
        status: None,
    };
    let has_clock = settings.iter().any(|at| is_clock(&as_column(at)));
    let says_percent = |at: usize| {
        columns[at].is_percent == Some(true)
            || names[at].contains('%')
            || has_word(&names[at], &[&["pct", "percent"]])
    };
    // Beside a score that is marked as in percent, one that never exceeds 1 may be a fraction.
    let may_be_fraction = |at: usize| {
        let values = &columns[at].values;
        !says_percent(at) && values.iter().any(|&it| it > 0.0) && !values.iter().any(|&it| it > 1.0)
    };
    let is_marked_otherwise = pair.is_some_and(|(train, test, _)| {
        [[train, test], [test, train]].iter().any(|&[a, b]| says_percent(a) && may_be_fraction(b))
    });
    let mut ignored = Vec::new();
    for (index, cells) in columns.into_iter().enumerate().filter(|(i, _)| !settings.contains(i)) {
        let numbers = cells.values.iter().filter(|value| !value.is_nan()).count();
        let is_repeated = names.iter().filter(|name| **name == names[index]).count() > 1;
        let name = if is_repeated {
            format!("{} (column {})", names[index], index + 1)
        } else {
            names[index].clone()
        };
        let column = Column { name, values: cells.values, status: statuses[index] };
        if mixes_units(&column) {
            refuse!(
                path,
                "column {:?} is in percent in some rows, and a fraction in others",
                column.name
            );
        } else if is_clock(&column) && !has_clock {
            refuse!(
                path,
                "column {:?} counts on from row to row, so these are checkpoints and no independent \
                 runs; keep each run's last row, or name that column in --settings",
                column.name
            );
        }
        match cells.first_word {
            Some(slip) if index == target || numbers > cells.words => return Err(slip),
            Some(_) if column.name.ends_with(STATUS) => {}
            Some(_) => ignored.push(format!("{:?}", column.name)),
            None if index == target => results.scores.push(column),
            None => results.measures.push(column),
        }
    }
    if let Some((train, test, sign)) = pair
        && let Some(own) = results.measures.iter().position(|it| it.name == names[train])
    {
        let (train, gaps) = (results.measures.remove(own), &results.scores[0].values);
        if let Some((column, run)) =
            [&train, &results.scores[0]].into_iter().find_map(|it| Some((it, crashed(it)?)))
        {
            let cause = "this score seems to stand for a failed run, or to be negated; leave the cell empty if the run has no result, or add a column gap";
            return Err(Error::input(cause)
                .at(format!("{}, column {:?}", results.runs[run], column.name))
                .in_file(path));
        }
        if may_be_negated(&results.scores[0]) {
            refuse!(
                path,
                "{:?} is negative or is called so, and it is unclear whether more is better; add a column gap",
                names[test]
            );
        }
        if is_marked_otherwise || differ_in_unit(&train, &results.scores[0]) {
            let cause = format!(
                "only one of {:?} and {:?} is in percent, or seems so; write both alike, or add a column gap",
                train.name, names[test]
            );
            return Err(Error::input(cause).in_file(path));
        }
        let mut values = Vec::from_iter(
            gaps.iter().zip(&train.values).map(|(test, train)| sign * (test - train)),
        );
        if seems_turned(&names[test], &train.values, &values) {
            refuse!(
                path,
                "by its name {:?} would be better than {:?} in nearly every run, so it is unclear whether more is better; add a column gap",
                names[test],
                train.name
            );
        }
        // Loggers keep scores in 32 bits.
        let sizes = gaps.iter().zip(&train.values).map(|(a, b)| a.abs().max(b.abs()));
        let sizes = Vec::from_iter(sizes.filter(|it| it.is_finite()));
        let usual = if sizes.is_empty() { 0.0 } else { quantile(&sizes, 0.5) };
        restore_ties(&mut values, 4.0 * f64::from(f32::EPSILON) * usual);
        results
            .warnings
            .push(format!("the gap is how much worse {:?} is than {:?}", names[test], train.name));
        results.scores.insert(0, Column { name: "gap".to_owned(), values, status: None });
        results.scores.push(train);
    } else if is_gap && is_a_flag(&results.scores[0], &results.measures) {
        refuse!(
            path,
            "column {:?} has only 0 and 1, and is not the gap between the scores; rename it",
            names[target]
        );
    } else if is_gap && has_opposite_sign(&results.scores[0], &results.measures) {
        refuse!(
            path,
            "the gap is lowest where the test score falls furthest behind the training score, which would turn the ranking around; negate it, or delete that column"
        );
    }
    results.is_mixed |= mixes_tasks(&results);
    if !ignored.is_empty() {
        let ignored = ignored.join(", ");
        results
            .warnings
            .push(format!("columns of text are left out unless --settings names them: {ignored}"));
    }
    Ok(results)
}
