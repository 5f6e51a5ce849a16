//! The norms that one sweep over a layer's entries gives.

use gengap_core::model::Layer;
use gengap_core::{Result, bail};
use gengap_kernels::vectorized;

use crate::lanczos::dot;

/// Sums over each row of W, and over each column.
pub(super) struct Entries {
    absolutes: Vec<f64>,
    squares: Vec<f64>,
    cubes: Vec<f64>,
    /// Of W − W⁰.
    moved_squares: Option<Vec<f64>>,
    pub column_squares: Vec<f64>,
}

impl Entries {
    /// `start` has the shape of `layer`.
    pub fn of(layer: &Layer, start: Option<&Layer>) -> Result<Self> {
        if layer.weight.is_empty() {
            bail!("layer {:?} has no weights", layer.name);
        }
        let columns = layer.columns();
        let mut entries = Self {
            absolutes: Vec::new(),
            squares: Vec::new(),
            cubes: Vec::new(),
            moved_squares: start.map(|start| {
                let rows = layer.weight.chunks(columns).zip(start.weight.chunks(columns));
                rows.map(|(row, start)| distance(row, start).powi(2)).collect()
            }),
            column_squares: vec![0.0; columns],
        };
        let [ones, mut sizes, mut squares] = [1.0, 0.0, 0.0].map(|value| vec![value; columns]);
        vectorized!({
            for row in layer.weight.chunks(columns) {
                let outputs = sizes.iter_mut().zip(&mut squares).zip(&mut entries.column_squares);
                for (&weight, ((size, square), column)) in row.iter().zip(outputs) {
                    *size = f64::from(weight.abs());
                    *square = *size * *size;
                    *column += *square;
                }
                entries.absolutes.push(dot(&sizes, &ones));
                entries.squares.push(dot(&sizes, &sizes));
                entries.cubes.push(dot(&sizes, &squares));
            }
        });
        if !(entries.frobenius() + entries.distance().unwrap_or(0.0)).is_finite() {
            bail!("layer {:?} has weights that are not finite", layer.name);
        }
        Ok(entries)
    }

    pub fn frobenius(&self) -> f64 {
        self.squares.iter().sum::<f64>().sqrt()
    }

    pub fn l1_inf(&self) -> f64 {
        self.absolutes.iter().copied().fold(0.0, f64::max)
    }

    pub fn l3_1_5(&self) -> f64 {
        self.cubes.iter().map(|cubes| cubes.sqrt()).sum::<f64>().powf(1.0 / 1.5)
    }

    pub fn distance(&self) -> Option<f64> {
        Some(self.moved_squares.as_ref()?.iter().sum::<f64>().sqrt())
    }

    /// How far each row moved.
    pub fn moves(&self) -> Option<Vec<f64>> {
        Some(self.moved_squares.as_ref()?.iter().map(|squares| squares.sqrt()).collect())
    }

    pub fn empty_rows(&self) -> usize {
        self.absolutes.iter().filter(|&&sum| sum == 0.0).count()
    }
}

/// ‖a − b‖, where the shorter is continued with zeros.
pub(super) fn distance(a: &[f32], b: &[f32]) -> f64 {
    let common = a.len().min(b.len());
    let both: f64 = a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    (both + dot(&a[common..], &a[common..]) + dot(&b[common..], &b[common..])).sqrt()
}
