//! Whether rows are others with some cells rounded or slightly changed, as a rare value that stayed shows.

use gengap_core::{Dataset, Inputs};
use itertools::Itertools;

const WIDTHS: std::ops::RangeInclusive<usize> = 2..=256;
/// So many rows show each input's spread and its number of values.
const SAMPLE: usize = 2000;
/// So many of the inputs with the most values are tried.
const ANCHORS: usize = 3;
/// A value is rare if this many rows have it at most.
const RARE: usize = 3;
/// Cells are alike within this many deviations.
const ALIKE: f32 = 0.25;

/// The share of the `drawn` probes that have a rare value of one of `others`, and are like that row in
/// every other input. Twice the share that is like the rows with the next values is taken off, which
/// allows for chance and for inputs that follow one another.
pub(super) fn share_anchored(probes: &Dataset, drawn: &[usize], others: &Dataset) -> f64 {
    let width = probes.width();
    let (Inputs::Floats(own), Inputs::Floats(all)) = (probes.inputs(), others.inputs()) else {
        return 0.0;
    };
    if !WIDTHS.contains(&width) || others.width() != width {
        return 0.0;
    }
    let sample =
        |input: usize| all[input..].iter().step_by(width * others.examples().div_ceil(SAMPLE));
    let deviation = |input| {
        let count = sample(input).count() as f32;
        let mean = sample(input).sum::<f32>() / count;
        (sample(input).map(|it| (it - mean).powi(2)).sum::<f32>() / count).sqrt()
    };
    let deviations = Vec::from_iter((0..width).map(deviation));
    let levels = |&input: &usize| sample(input).map(|it| it.to_bits()).unique().count();
    let share = |anchor: usize| {
        let mut rows = Vec::from_iter(all.chunks(width));
        rows.sort_unstable_by(|a, b| a[anchor].total_cmp(&b[anchor]));
        let score = |&probe: &usize| {
            let probe = &own[probe * width..][..width];
            let [start, end] = [
                rows.partition_point(|it| it[anchor] < probe[anchor]),
                rows.partition_point(|it| it[anchor] <= probe[anchor]),
            ];
            let is_alike = |row: &&[f32]| {
                let is_near = |at: usize| {
                    at == anchor || (row[at] - probe[at]).abs() <= ALIKE * deviations[at]
                };
                (0..width).all(is_near)
            };
            let (same, next) = (&rows[start..end], rows[end..].iter().take(end - start));
            // Exact copies are judged elsewhere.
            if same.len() > RARE || same.contains(&probe) {
                return 0;
            }
            i32::from(same.iter().any(is_alike))
                - 2 * i32::from(next.copied().any(|it| is_alike(&it)))
        };
        f64::from(drawn.iter().map(score).sum::<i32>()) / drawn.len() as f64
    };
    let finest = (0..width).map(|input| (levels(&input), input)).k_largest(ANCHORS);
    finest.filter(|it| it.0 > 4 * RARE * RARE).map(|it| share(it.1)).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use gengap_core::Targets;
    use gengap_core::random::{normal, stream};

    use super::*;
    use crate::twins::have_twins;

    /// An age, an index that follows it by this share, an income in steps of `step`, and a flag.
    fn people(seed: u64, (follows, step): (f64, f64), change: impl Fn(f64) -> f64) -> Dataset {
        let mut stream = stream(seed, "people", 0);
        let row = |_| {
            let [age, index, income, flag] = [(); 4].map(|()| normal(&mut stream));
            let income = follows * age + (1.0 - follows) * income;
            let cells = [
                change(40.0 + 12.0 * age),
                change(25.0 + 4.0 * index),
                (income / step).round(),
                flag.signum(),
            ];
            cells.map(|it| it as f32)
        };
        let targets = Targets::Values { values: vec![0.0; 500], width: 1 };
        Dataset::new(vec![4], Inputs::Floats((0..500).flat_map(row).collect()), targets).unwrap()
    }

    #[test]
    fn a_narrow_row_is_known_by_the_one_value_that_was_not_rounded() {
        let kinds = [0.0, 0.9, 1.0].into_iter().cartesian_product([1e-4, 1e-2]);
        for (seed, kind) in (0..).zip(kinds) {
            let old = people(seed, kind, |it| it);
            assert!(!have_twins(&people(seed + 99, kind, f64::round), Some(&old)), "{kind:?}");
            assert!(have_twins(&people(seed, kind, f64::round), Some(&old)), "{kind:?}");
        }
    }
}
