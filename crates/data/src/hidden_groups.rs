//! Groups that nobody named: a column, or a few together, with many values that each have a label
//! of their own.

use std::collections::HashSet;

use gengap_core::{Error, Inputs, Result};
use gengap_formats::table::squeezed;
use itertools::Itertools;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::bookkeeping::{names_examples, names_owners};
use crate::copies::{pairs, same_pairs};
use crate::id_readings::counted_below;
use crate::joint_groups::{self, Coarse};
use crate::labels::Labels;
use crate::one_hot::OneHot;
use crate::options::IF_NATURAL;
use crate::{DataOptions, Examples};

/// A column needs this many values that repeat.
pub(crate) const FEWEST: usize = 15;
/// About this many rows are looked at, with all that share their values.
const SAMPLE: usize = 20_000;
/// Wider examples are pixels or the like, in which no single column names a group.
const WIDEST: usize = 500;

impl Examples {
    /// Refuses examples whose label some columns give away as a customer's id would: rows with one
    /// value share their label, and rows with neighbouring values do not.
    pub(crate) fn check_groups(&self, options: &DataOptions, has_copies: bool) -> Result<()> {
        let Some(labels) = self.labels.as_ref().filter(|it| it.width == 1) else { return Ok(()) };
        let keeps_all = options.keep.iter().any(|it| it == "*") && self.table.is_some();
        if keeps_all {
            return Ok(());
        } else if !self.groups.is_empty() {
            return self.check_coarser_groups(labels);
        }
        let is_kept = |at: &usize| self.table.as_ref().is_some_and(|it| it.kept.contains(at));
        let first = if self.shape.len() > 1 || self.width() > WIDEST { self.width() } else { 0 };
        let (inputs, ids) =
            (first..self.width() - self.hashes, self.width()..self.width() + self.ids.len());
        let columns = Vec::from_iter(inputs.chain(ids).filter(|it| !is_kept(it)));
        let is_flat = self.shape.len() == 1 && matches!(*self.inputs, Inputs::Floats(_));
        let mut encoded =
            OneHot::find(self, if is_flat { self.width() - self.hashes } else { 0 }, FEWEST);
        encoded.retain(|it| !it.columns.clone().any(|at| is_kept(&at)));
        if columns.is_empty() && encoded.is_empty() {
            return Ok(());
        }
        let rows = self.labelled_rows(labels, has_copies);
        if let Some(found) = encoded.iter().find(|it| self.encodes_groups(it, &rows)) {
            let [first, last] =
                [found.columns.start, found.columns.end - 1].map(|it| self.name_of(it));
            let place = format!("the one-hot columns {first:?} to {last:?}");
            return Err(self.grouped(place, "their many values", self.table.is_some()));
        }
        let names_groups = |&&column: &&usize| {
            let is_text = self.columns().get(column).is_some_and(|it| !it.categories.is_empty());
            let cells = rows.iter().map(|&(row, label)| (self.value(row, column), label));
            let name = self.name_of(column);
            (column >= self.width() || names_owners(&name))
                && are_named_groups(&name, cells.clone())
                || are_groups(cells.clone(), rows.len(), is_text)
                // The ids come with their parts.
                || column < self.width() && !is_text && counted_below(&name, cells.clone().map(|it| it.0)).into_iter().any(|unit| {
                    are_groups(cells.clone().map(|(id, label)| ((id / unit).floor(), label)), rows.len(), false)
                })
        };
        let single = columns.par_iter().find_first(names_groups);
        let Some(found) = single.map(|&it| vec![it]).or_else(|| self.jointly(&columns, &rows))
        else {
            return Ok(());
        };
        Err(self.grouped_by(&found))
    }

    fn encodes_groups(&self, encoded: &OneHot, rows: &[(usize, u64)]) -> bool {
        let cells =
            Vec::from_iter(rows.iter().map(|&(row, label)| (encoded.value(self, row), label)));
        let name = self.name_of(encoded.columns.end - 1);
        let name = name.rsplit_once(['_', '=']).map_or(&*name, |it| it.0);
        names_owners(name) && are_named_groups(name, cells.iter().copied())
            || are_groups(cells.into_iter(), rows.len(), false)
    }

    /// As [`Self::check_groups`], for `ids` that gather the named groups, as a patient gathers visits.
    fn check_coarser_groups(&self, labels: &Labels) -> Result<()> {
        let rows = self.labelled_rows(labels, false).into_iter().unique_by(|it| self.groups[it.0]);
        let firsts = Vec::from_iter(rows);
        let gathers = |(name, ids): &(String, Vec<f64>)| {
            (names_examples(name) || firsts.len() == self.rows.len())
                && are_groups(
                    firsts.iter().map(|&(row, label)| (ids[row], label)),
                    firsts.len(),
                    false,
                )
        };
        self.ids
            .iter()
            .position(gathers)
            .map_or(Ok(()), |at| Err(self.grouped_by(&[self.width() + at])))
    }

    fn grouped_by(&self, found: &[usize]) -> Error {
        let names = found.iter().map(|&column| format!("{:?}", self.name_of(column))).join(", ");
        let (place, values) = match found.len() {
            1 if self.table.is_none() && self.shape.len() > 1 => ("the images'", "its many values"),
            1 => ("column", "its many values"),
            _ => ("columns", "their many combinations"),
        };
        let are_inputs = self.table.is_some() && found.iter().all(|&it| it < self.width());
        self.grouped(format!("{place} {names}"), values, are_inputs)
    }

    fn grouped(&self, place: String, values: &str, are_inputs: bool) -> Error {
        let keep =
            if are_inputs { ", or give --keep for a feature that new examples share" } else { "" };
        let cause = format!(
            "each of {values} has a label of its own, as a customer's or a store's rows have, so a \
             random split would test on groups that were trained on; name the groups with --group{keep}; \
             {IF_NATURAL}"
        );
        self.error(cause).at(place)
    }

    /// The rows with their classes, or with the side of the median on which their targets lie. A copy
    /// says nothing of its group.
    pub(crate) fn labelled_rows(&self, labels: &Labels, has_copies: bool) -> Vec<(usize, u64)> {
        let mut values = Vec::from_iter(self.rows.iter().map(|&row| labels.values[row]));
        let middle = values.len() / 2;
        let median = labels
            .suggest_regression()
            .then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1);
        let label = |row: usize| match (median, labels.worded.get(&row)) {
            (_, Some(&word)) => xxh3_64(labels.words[word].as_bytes()),
            (Some(median), _) => u64::from(labels.values[row] > median),
            _ => labels.values[row].to_bits(),
        };
        let mut inputs = HashSet::new();
        let mut is_new = |row: usize| {
            let own = (0..self.width()).flat_map(|at| self.number(row, at).to_le_bytes());
            inputs.insert(xxh3_64(&Vec::from_iter(own)))
        };
        let rows = self.rows.iter().filter(|&&row| !has_copies || is_new(row));
        rows.map(|&row| (row, label(row))).collect()
    }

    /// The `ids` are numbered on from the inputs.
    fn id(&self, column: usize) -> Option<&(String, Vec<f64>)> {
        self.ids.get(column.checked_sub(self.width())?)
    }

    fn value(&self, row: usize, column: usize) -> f64 {
        self.id(column).map_or_else(|| self.number(row, column), |it| it.1[row])
    }

    fn name_of(&self, column: usize) -> String {
        let name = self.id(column).map(|it| &it.0);
        let name = name.or(self.columns().get(column).map(|it| &it.name));
        name.cloned().unwrap_or((column + 1).to_string())
    }

    /// Those of `columns` that together name groups, if any do.
    fn jointly(&self, columns: &[usize], rows: &[(usize, u64)]) -> Option<Vec<usize>> {
        let rows = &rows[..rows.len().min(joint_groups::SAMPLE)];
        let coarse = |&column: &usize| {
            let values = rows.iter().map(|&(row, _)| self.value(row, column));
            Coarse::of(values).map(|coarse| (column, coarse))
        };
        let (columns, coarse): (Vec<_>, Vec<_>) =
            columns.iter().filter_map(coarse).take(joint_groups::MOST_COLUMNS).unzip();
        let found = joint_groups::find(&coarse, &Vec::from_iter(rows.iter().map(|it| it.1)))?;
        Some(found.into_iter().map(|at| columns[at]).collect())
    }
}

pub(crate) fn names_classes(name: &str) -> bool {
    ["label", "class", "target", "categ"].iter().any(|it| squeezed(name).contains(it))
}

/// Whether a column is called an id or a group, and rows with one value in it share
/// their label clearly more often than any two. A few values, or noisy labels, are then enough.
pub(crate) fn are_named_groups(name: &str, cells: impl Iterator<Item = (f64, u64)>) -> bool {
    let has = |words: &[&str]| words.iter().any(|it| squeezed(name).contains(it));
    if !(names_examples(name) || names_owners(name) || has(&["group", "user", "customer"]))
        || names_classes(name)
    {
        return false;
    }
    let cells = cells.filter(|it| !it.0.is_nan()).map(|(value, label)| (value.to_bits(), label));
    let cells = Vec::from_iter(cells.sorted_unstable());
    let labels = Vec::from_iter(cells.iter().map(|it| it.1).sorted_unstable());
    let chance = same_pairs(&labels, |&it| it) / pairs(labels.len());
    let levels = Vec::from_iter(cells.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() > 1));
    // A level of k rows holds about k − 1 independent pairs.
    let weighed =
        levels.iter().map(|it| (it.len() - 1) as f64 * same_pairs(it, |it| it.1) / pairs(it.len()));
    let count = levels.iter().map(|it| it.len() - 1).sum::<usize>() as f64;
    let excess = weighed.sum::<f64>() / count - chance;
    levels.len() > 2 * labels.iter().dedup().count()
        && 10.0 * count > cells.len() as f64
        && excess > 0.1 * (1.0 - chance)
        && excess > 4.0 * (chance * (1.0 - chance) / count).sqrt()
}

/// Whether the values of these `count` cells name groups. Each cell has a value and a label.
pub(crate) fn are_groups(
    cells: impl Iterator<Item = (f64, u64)>,
    count: usize,
    is_text: bool,
) -> bool {
    let share = count.div_ceil(SAMPLE) as u64;
    let cells = cells.zip(0_u64..).filter(|((value, _), _)| {
        !value.is_nan() && (share == 1 || xxh3_64(&value.to_le_bytes()).is_multiple_of(share))
    });
    let mut cells = Vec::from_iter(
        cells.map(|((value, label), place)| (value, xxh3_64(&place.to_le_bytes()), label)),
    );
    cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let mut levels = Vec::from_iter(cells.chunk_by(|a, b| a.0 == b.0));
    if is_text {
        levels.sort_by_key(|it| it[0].1.rotate_left(32));
    }
    let repeated = Vec::from_iter(levels.iter().filter(|it| it.len() > 1));
    // How often two rows differ in their labels, within a value and between neighbours.
    let unlike = |level: &[(f64, u64, u64)]| {
        level.windows(2).filter(|it| it[0].2 != it[1].2).count() as f64 / (level.len() - 1) as f64
    };
    let within = repeated.iter().map(|it| unlike(it)).sum::<f64>() / repeated.len() as f64;
    let changes = repeated.windows(2).filter(|it| it[0][0].2 != it[1][0].2).count();
    let between = changes as f64 / (repeated.len().max(2) - 1) as f64;
    // As many values as classes only name those.
    repeated.len() >= FEWEST.max(1 + repeated.iter().map(|it| it[0].2).unique().count())
        && 2 * repeated.iter().map(|it| it.len()).sum::<usize>() > cells.len()
        && changes >= 6
        && between > 0.15
        && within < 0.3 * between
        && (between - within) * (repeated.len() as f64).sqrt() > 1.2
}
