//! Whether rows are others with every cell rounded. That is so plain that a few such rows show it.

use gengap_core::{Dataset, Inputs};
use itertools::Itertools;
use rayon::prelude::*;

use super::probes::INPUTS;

/// So many rows are looked for, and so many show each input's spread.
const SAMPLE: usize = 2000;
const FEWEST_LEVELS: usize = 100;
/// Rounding moves no cell by more than this share of the middle half of its values.
const ROUNDING: f32 = 0.02;
/// A rounded copy lies this many times nearer to its original than to any other row.
const APART: f32 = 20.0;
/// For each such row, chance leaves more than `BY_CHANCE` that are only this many times nearer.
const SOMEWHAT_APART: f32 = 3.0;
const BY_CHANCE: i32 = 4;

/// Whether over a fiftieth of `probes` are rounded copies of `others`, or the reverse.
pub(super) fn are_rounded(probes: &Dataset, others: &Dataset) -> bool {
    let width = probes.width();
    let (Inputs::Floats(own), Inputs::Floats(all)) = (probes.inputs(), others.inputs()) else {
        return false;
    };
    if others.width() != width || all.is_empty() || own.is_empty() {
        return false;
    }
    let described = |input: usize| {
        let sample = all[input..].iter().step_by(width * others.examples().div_ceil(SAMPLE));
        let levels = Vec::from_iter(sample.copied().sorted_by(f32::total_cmp).dedup());
        (levels.len(), input, levels[3 * levels.len() / 4] - levels[levels.len() / 4])
    };
    let inputs = (0..width).step_by(width.div_ceil(*INPUTS.end())).map(described);
    // The rows are sorted by the input with the most values, which comes first.
    let inputs =
        Vec::from_iter(inputs.filter(|it| it.2 > 0.0).sorted_by_key(|it| usize::MAX - it.0));
    // In one fine input beside coarse ones, chance puts many rows so close.
    let [_, (FEWEST_LEVELS.., ..), ..] = inputs[..] else { return false };
    let (_, key, spread) = inputs[0];
    let mut rows = Vec::from_iter(all.chunks(width).map(|row| (row[key], row)));
    rows.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let within = |probe: &[f32], most: f32| {
        let start = rows.partition_point(|it| it.0 < probe[key] - most * spread);
        let near = rows[start..].iter().take_while(|it| it.0 <= probe[key] + most * spread);
        let distance = |(_, row): &(f32, &[f32])| {
            let mut steps =
                inputs.iter().map(|&(_, at, scale)| (row[at] - probe[at]).abs() / scale);
            steps.try_fold(0.0, |largest: f32, it| (it <= most).then_some(largest.max(it)))
        };
        // Coarse inputs have many rows alike, and none of those is anyone's original.
        Vec::from_iter(near.take(SAMPLE * 10).filter_map(distance).take(SAMPLE / 10))
    };
    let score = |probe: &[f32]| match within(probe, ROUNDING).into_iter().reduce(f32::min) {
        Some(least) if least > 0.0 => {
            let is_alone = |times: f32| within(probe, times * least).iter().all(|&it| it == least);
            if is_alone(APART) { BY_CHANCE } else { -i32::from(is_alone(SOMEWHAT_APART)) }
        }
        _ => 0,
    };
    let drawn = Vec::from_iter(own.chunks(width).step_by(probes.examples().div_ceil(SAMPLE)));
    drawn.par_iter().map(|it| score(it)).sum::<i32>() > BY_CHANCE * (4 + drawn.len() as i32 / 50)
}

#[cfg(test)]
mod tests {
    use gengap_core::Targets;
    use gengap_core::random::{normal, stream};

    use super::*;

    #[test]
    fn a_twentieth_of_rounded_rows_is_found_and_fresh_ones_are_not() {
        for (width, power) in [2, 4, 40].into_iter().cartesian_product([1, 3]) {
            let mut stream = stream(0, "rows", width as u64);
            let all = Vec::from_iter((0..1500 * width).map(|_| normal(&mut stream).powi(power)));
            let rows = |rows: std::ops::Range<usize>, unit: f64| {
                let values = all[rows.start * width..rows.end * width].iter();
                let values = values.map(|it| ((it / unit).round() * unit) as f32).collect();
                let none = Targets::Values { values: vec![0.0; rows.len()], width: 1 };
                Dataset::new(vec![width], Inputs::Floats(values), none).unwrap()
            };
            let trained = rows(0..1000, 1e-9);
            assert!(are_rounded(&rows(975..1500, 1e-4), &trained), "{width} {power}");
            assert!(!are_rounded(&rows(1000..1500, 1e-4), &trained), "{width} {power}");
        }
    }
}
