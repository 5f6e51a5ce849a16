//! Whether two settings differ by more than the noise between seeds.

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::study::reproduce::runs::Cell;

/// The chance that noise alone is taken for a clear difference in one direction.
const LEVEL: f64 = 0.025;
/// How many settings the noise is estimated from. It changes along a curve, so they are the nearest.
const NEIGHBOURS: usize = 4;

/// The change from one cell to another.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The chance of a rise at least this large, were there only noise; ½ if the noise is unknown.
    chance: f64,
}

impl Change {
    /// A t-test that pairs runs by seed, since a seed fixes the start and any split.
    pub fn between(cells: &[Cell], from: usize, to: usize) -> Self {
        let pairs = cells[from].by_seed.iter();
        let rises: Vec<f64> =
            pairs.filter_map(|(seed, value)| Some(cells[to].by_seed.get(seed)? - value)).collect();
        let chance = noise(cells, from, to).and_then(|(variance, freedom)| {
            let seeds = rises.len() as f64;
            let t = rises.iter().sum::<f64>() / (2.0 * variance * seeds).sqrt();
            let student = StudentsT::new(0.0, 1.0, freedom).ok()?;
            (!t.is_nan()).then(|| student.sf(t))
        });
        Self { chance: chance.unwrap_or(0.5) }
    }

    /// Whether it clearly goes up, or down if `up` is false. Where any one of several `tries` would
    /// settle a verdict, each gets its share of the level.
    pub fn is_clear(self, up: bool, tries: usize) -> bool {
        (if up { self.chance } else { 1.0 - self.chance }) < LEVEL / tries as f64
    }
}

/// The variance of one run that neither its setting nor its seed explains, and its degrees of
/// freedom. Cells with one seed borrow it from their neighbours.
fn noise(cells: &[Cell], from: usize, to: usize) -> Option<(f64, f64)> {
    let mut near: Vec<usize> = (0..cells.len()).filter(|&i| cells[i].by_seed.len() > 1).collect();
    near.sort_by_key(|&i| i.abs_diff(from).min(i.abs_diff(to)));
    near.truncate(NEIGHBOURS);
    let of_seed = |seed| near.iter().map(|&i| cells[i].by_seed.get(seed).copied()).collect();
    let table: Vec<Vec<f64>> = cells[*near.first()?].by_seed.keys().filter_map(of_seed).collect();
    let freedom = (near.len() - 1) * table.len().checked_sub(1)?;

    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let seed_means: Vec<f64> = table.iter().map(|row| mean(row)).collect();
    let squares = (0..near.len()).map(|column| {
        let rest: Vec<f64> =
            table.iter().zip(&seed_means).map(|(row, m)| row[column] - m).collect();
        let centre = mean(&rest);
        rest.iter().map(|value| (value - centre).powi(2)).sum::<f64>()
    });
    (freedom > 0).then(|| (squares.sum::<f64>() / freedom as f64, freedom as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(values: &[&[f64]]) -> Vec<Cell> {
        let cell = |values: &&[f64]| Cell {
            name: String::new(),
            x: 0.0,
            by_seed: (0..).zip(values.iter().copied()).collect(),
        };
        values.iter().map(cell).collect()
    }

    #[test]
    fn two_cells_get_the_paired_t_test() {
        // The rises 1, 2, 3 give t = 2√3, and two degrees of freedom have a closed form.
        let cells = cells(&[&[10.0, 50.0, 30.0], &[11.0, 52.0, 33.0]]);
        let expected = 0.5 - 0.5 * (12.0_f64 / 14.0).sqrt();
        assert!((Change::between(&cells, 0, 1).chance - expected).abs() < 1e-12);
        assert!((Change::between(&cells, 1, 0).chance - (1.0 - expected)).abs() < 1e-12);
    }

    #[test]
    fn a_cell_with_one_seed_borrows_the_noise_of_the_nearest() {
        let (wild, calm, level): (&[f64], &[f64], &[f64]) = (&[0.0, 90.0], &[1.0, 1.1], &[1.0; 2]);
        let cells = cells(&[wild, calm, level, calm, level, &[1.1], &[2.0]]);
        assert!(Change::between(&cells, 5, 6).is_clear(true, 1));
        assert!(!Change::between(&cells, 4, 5).is_clear(true, 1));
        assert!(!Change::between(&cells, 0, 6).is_clear(true, 1));
    }
}
