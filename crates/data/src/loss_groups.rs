//! Groups beside a predictor's results that nobody gave as such, known by the values in a column.

use gengap_core::stats::ends;
use gengap_core::{Error, Result};
use itertools::Itertools;

use crate::bookkeeping::names_owners;
use crate::hidden_groups::{FEWEST, are_groups, are_named_groups, names_classes};
use crate::id_readings::IdColumn;
use crate::options::IF_NATURAL;
use crate::sheet::Entry;

/// So many rows from the start are looked at.
const ROWS: usize = 50_000;
/// The least share of a loss's variance that lies between groups.
const BETWEEN: f64 = 0.15;

/// The columns beside the results, each with its place among a row's other cells.
pub(crate) struct Candidates {
    columns: Vec<(usize, IdColumn)>,
    rows: usize,
}

impl Candidates {
    pub fn new<'a>(columns: impl Iterator<Item = (usize, &'a str)>) -> Self {
        Self { columns: columns.map(|(at, name)| (at, IdColumn::new(name))).collect(), rows: 0 }
    }

    pub fn push(&mut self, cells: &[Entry]) {
        self.rows += 1;
        for (at, column) in self.columns.iter_mut().filter(|_| self.rows <= ROWS) {
            column.push(cells[*at].cell, &cells[*at].text());
        }
    }

    /// The objection to a column whose many values each have a class, or a mean loss, of their own.
    pub fn objection(self, classes: &[usize], losses: &[Vec<f64>]) -> Option<String> {
        let count = classes.iter().take(ROWS).unique().count();
        let names_groups = |(name, ids): &(String, Vec<f64>)| {
            let cells = ids.iter().zip(classes).map(|(&id, &class)| (id, class as u64));
            is_of_owners(name) && are_named_groups(name, cells.clone())
                || are_groups(cells, ids.len(), false)
                || losses.iter().any(|losses| have_own_means(name, ids, losses, count))
        };
        let mut readings = self.columns.into_iter().flat_map(|it| it.1.readings());
        let (name, _) = readings.find(names_groups)?;
        Some(about_groups(&name))
    }
}

/// What came beside a network's examples and is no input, with a value for each of the first ones.
#[derive(Clone, Debug, Default)]
pub struct UnnamedIds(Vec<(String, Vec<f64>)>);

impl UnnamedIds {
    pub(crate) fn of(ids: &[(String, Vec<f64>)], rows: &[usize]) -> Self {
        let picked = |all: &[f64]| rows.iter().take(ROWS).map(|&row| all[row]).collect();
        Self(ids.iter().map(|(name, all)| (name.clone(), picked(all))).collect())
    }

    /// Refuses the examples' `losses` if they gather by an id with more values than the `classes`.
    pub fn check(&self, losses: &[f64], classes: Option<usize>) -> Result<()> {
        let found =
            self.0.iter().find(|it| have_own_means(&it.0, &it.1, losses, classes.unwrap_or(0)));
        found.map_or(Ok(()), |it| Err(Error::input(about_groups(&it.0))))
    }
}

fn about_groups(name: &str) -> String {
    format!(
        "each of the values of column {name:?} has a label or a mean loss of its own, as one patient's \
         rows have, so the rows are not independent; name the groups with --group; {IF_NATURAL}"
    )
}

/// Whether this is a whole column that is called an id or a group, and no part of one.
fn is_of_owners(name: &str) -> bool {
    let name = name.split_once(" (").map_or(name, |it| it.0);
    names_owners(name) && !names_classes(name) && !name.contains(", ")
}

/// Whether the mean losses of neighbouring ids differ far more than chance explains. Those of a
/// quantity, such as a confidence, change slowly with it. Under the `name` of an id, a few values and
/// any clear difference suffice, since many rows each make much of a small one.
fn have_own_means(name: &str, ids: &[f64], losses: &[f64], classes: usize) -> bool {
    let (fewest, least_share, spreads) =
        if is_of_owners(name) { (3, 0.0, 6.0) } else { (FEWEST, BETWEEN, 12.0) };
    let cells = ids.iter().zip(losses).filter(|it| !it.0.is_nan());
    let cells = Vec::from_iter(cells.sorted_unstable_by(|a, b| a.0.total_cmp(b.0)));
    let levels = cells.chunk_by(|a, b| a.0 == b.0).filter(|it| it.len() > 1);
    // Each level's size, mean, and sum of squares about that.
    let levels = Vec::from_iter(levels.map(|level| {
        let mean = level.iter().map(|it| it.1).sum::<f64>() / level.len() as f64;
        (level.len() as f64, mean, level.iter().map(|it| (it.1 - mean).powi(2)).sum::<f64>())
    }));
    let (count, rows) = (levels.len() as f64, levels.iter().map(|it| it.0).sum::<f64>());
    if levels.len() < fewest.max(1 + classes) || 2.0 * rows <= ids.len() as f64 {
        return false;
    }
    let within = levels.iter().map(|it| it.2).sum::<f64>() / (rows - count);
    // A step between two means has the variance `within` by chance, once it is weighed by their sizes.
    let weight = |a: f64, b: f64| a * b / (a + b);
    let steps = levels.iter().tuple_windows().map(|(a, b)| (weight(a.0, b.0), (a.1 - b.1).powi(2)));
    let (weights, squares) =
        steps.fold((0.0, 0.0), |sums, it| (sums.0 + it.0, sums.1 + it.0 * it.1));
    let excess = squares - (count - 1.0) * within;
    let between = excess / (2.0 * weights);
    // Where large losses are rare, a few may share an id by chance.
    let [least, most] = ends(cells.iter().map(|it| *it.1));
    let noise = spreads * (count.sqrt() * within + 5.0 / 12.0 * (most - least).powi(2));
    between > least_share * (between + within) && excess > noise
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, stream};

    use super::*;

    #[test]
    fn errors_that_gather_by_id_are_found_and_independent_ones_are_not() {
        let mut stream = stream(0, "errors", 0);
        for (groups, size) in [(20, 50), (40, 10), (400, 3)] {
            let ids = Vec::from_iter((0..groups * size).map(|at| (at / size) as f64));
            let mut errors = |chance: &dyn Fn(usize) -> f64| {
                let draw = |id: &f64| f64::from(stream.random_bool(chance(*id as usize)));
                Vec::from_iter(ids.iter().map(draw))
            };
            for _ in 0..100 {
                for chance in [0.002, 0.02, 0.3] {
                    assert!(!have_own_means("site", &ids, &errors(&|_| chance), 2));
                }
                let rising = errors(&|id| id as f64 / groups as f64);
                assert!(!have_own_means("site", &ids, &rising, 2));
            }
            assert!(have_own_means(
                "site",
                &ids,
                &errors(&|id| if id % 5 == 2 { 0.9 } else { 0.02 }),
                2
            ));
        }
    }

    #[test]
    fn under_the_name_of_an_id_a_few_values_and_small_differences_suffice() {
        let mut stream = stream(0, "patients", 0);
        for groups in [4, 14, 40] {
            let ids = Vec::from_iter((0..groups * 300).map(|at| f64::from(at / 300)));
            let mut errors = |spread: f64| {
                let draw = |id: &f64| f64::from(stream.random_bool(0.1 + spread * (id % 2.0)));
                Vec::from_iter(ids.iter().map(draw))
            };
            let (alike, unlike) = (errors(0.0), errors(0.2));
            for name in ["patient_id", "subject (no input)"] {
                assert!(
                    have_own_means(name, &ids, &unlike, 2)
                        && !have_own_means(name, &ids, &alike, 2)
                );
            }
            assert!(["age", "class_id"].iter().all(|it| !have_own_means(it, &ids, &unlike, 2)));
        }
    }
}
