//! Groups that nobody named: a column with many values, each of which has a label of its own.

use std::collections::HashSet;

use gengap_core::Result;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::split::IF_NATURAL;
use crate::{DataOptions, Examples};

/// A column needs this many values that repeat.
const FEWEST: usize = 15;
/// About this many rows are looked at, with all that share their values.
const SAMPLE: usize = 20_000;
/// Wider examples are pixels or the like, in which no single column names a group.
const WIDEST: usize = 500;

impl Examples {
    /// Refuses examples whose label a column gives away as a customer's id would: rows with one
    /// value share their label, and rows with neighbouring values do not.
    pub(crate) fn check_groups(&self, options: &DataOptions, has_copies: bool) -> Result<()> {
        let Some(labels) = self.labels.as_ref().filter(|it| it.width == 1) else { return Ok(()) };
        if !self.groups.is_empty()
            || self.shape.len() > 1
            || self.width() > WIDEST
            || options.keep.iter().any(|it| it == "*") && self.table.is_some()
        {
            return Ok(());
        }
        let mut values = Vec::from_iter(self.rows.iter().map(|&row| labels.values[row]));
        let middle = values.len() / 2;
        let median = labels
            .suggest_regression()
            .then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1);
        let label = |row: usize| match (median, labels.worded.get(&row)) {
            (_, Some(&word)) => !(word as u64),
            (Some(median), _) => u64::from(labels.values[row] > median),
            _ => labels.values[row].to_bits(),
        };
        // A copy says nothing of its group.
        let mut inputs = HashSet::new();
        let mut is_new = |row: usize| {
            let own = (0..self.width()).flat_map(|at| self.number(row, at).to_le_bytes());
            inputs.insert(xxh3_64(&Vec::from_iter(own)))
        };
        let rows =
            Vec::from_iter(self.rows.iter().copied().filter(|&row| !has_copies || is_new(row)));
        let share = self.rows.len().div_ceil(SAMPLE) as u64;
        // Ignored columns are numbered on from the inputs.
        let ids = self.table.as_ref().map_or(&[][..], |it| &it.ids);
        let ignored = |column: usize| ids.get(column.checked_sub(self.width())?);
        let names_groups = |&column: &usize| {
            let value =
                |row| ignored(column).map_or_else(|| self.number(row, column), |it| it.1[row]);
            let cells = rows.iter().map(|&row| (value(row), row));
            let cells = cells.filter(|it| {
                !it.0.is_nan() && (share == 1 || xxh3_64(&it.0.to_le_bytes()).is_multiple_of(share))
            });
            let mut cells = Vec::from_iter(
                cells.map(|(value, row)| (value, xxh3_64(&row.to_le_bytes()), label(row))),
            );
            cells.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let mut levels = Vec::from_iter(cells.chunk_by(|a, b| a.0 == b.0));
            if self.columns().get(column).is_some_and(|it| !it.categories.is_empty()) {
                levels.sort_by_key(|it| it[0].1.rotate_left(32));
            }
            let repeated = Vec::from_iter(levels.iter().filter(|it| it.len() > 1));
            // How often two rows differ in their labels, within a value and between neighbours.
            let unlike = |level: &[(f64, u64, u64)]| {
                level.windows(2).filter(|it| it[0].2 != it[1].2).count() as f64
                    / (level.len() - 1) as f64
            };
            let within = repeated.iter().map(|it| unlike(it)).sum::<f64>() / repeated.len() as f64;
            let changes = repeated.windows(2).filter(|it| it[0][0].2 != it[1][0].2).count();
            let between = changes as f64 / (repeated.len().max(2) - 1) as f64;
            repeated.len() >= FEWEST
                && 2 * repeated.iter().map(|it| it.len()).sum::<usize>() > cells.len()
                && changes >= 6
                && between > 0.15
                && within < 0.3 * between
                && (between - within) * (repeated.len() as f64).sqrt() > 1.2
        };
        let is_kept = |at: &usize| self.table.as_ref().is_some_and(|it| it.kept.contains(at));
        let Some(column) = (0..self.width() + ids.len())
            .into_par_iter()
            .filter(|at| !is_kept(at))
            .find_first(names_groups)
        else {
            return Ok(());
        };
        let name =
            ignored(column).map(|it| &it.0).or(self.columns().get(column).map(|it| &it.name));
        let name = name.cloned().unwrap_or((column + 1).to_string());
        Err(self.error(format!(
            "each of its many values has a label of its own, as a customer's or a store's rows have, so a \
             random split would test on groups that were trained on; name the groups with --group; {IF_NATURAL}"
        )).at(format!("column {name:?}")))
    }
}
