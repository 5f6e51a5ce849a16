//! A layer's spectrum against that of its own entries, shuffled (Martin and Mahoney 2021).

use gengap_core::Observer;
use gengap_core::model::Layer;
use gengap_core::random::{Rng, SliceRandom, stream};

use super::{Known, Spectrum, Wanted};

/// A shorter side than this is too far from the Marchenko–Pastur limit.
const SHORTEST: usize = 10;
/// In units of the Tracy–Widom scale: that law's mean and its 99.5th percentile, and the same
/// percentile of the difference of two draws. Each count is then above zero for under 1% of the
/// matrices of noise.
const MEAN: f64 = -1.21;
const TRAP_MARGIN: f64 = 2.42;
const OUTLIER_MARGIN: f64 = 4.9;
/// Entries with tails up to this excess kurtosis, twice Laplace's, still count as noise.
const MOST_KURTOSIS: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AgainstNoise {
    /// Eigenvalues above the largest that the shuffled entries give.
    pub outliers: usize,
    /// The shuffled matrix's eigenvalues above the Marchenko–Pastur edge.
    pub traps: usize,
}

impl AgainstNoise {
    pub(super) fn of(
        layer: &Layer,
        spectrum: &Spectrum,
        wanted: Wanted,
        observer: &dyn Observer,
    ) -> Known<Self> {
        let (rows, columns) = (layer.rows(), layer.columns());
        let Moments { mean, variance, kurtosis, largest } = Moments::of(&layer.weight);
        if rows.min(columns) < SHORTEST || variance <= 0.0 {
            return Err("the layer is too small, or constant".to_owned());
        }
        // Johnstone's centre and scale, and the shift of the edge by the fourth cumulant.
        let ([a, b], side) = (
            [rows, columns].map(|it| (it as f64 - 0.5).sqrt()),
            (layer.weight.len() as f64).sqrt(),
        );
        let scale = (1.0 / a + 1.0 / b).cbrt() / (a + b);
        let edge = variance * (a + b).powi(2) * (1.0 + kurtosis.clamp(0.0, MOST_KURTOSIS) / side);
        // One entry, or the mean, makes an eigenvalue of its own from this size on. Well under it,
        // and with light tails, the shuffled spectrum is known to end at the edge.
        let critical = (variance * side).sqrt();
        let is_plain = largest.max(mean.abs() * side) < 0.6 * critical
            && kurtosis < MOST_KURTOSIS.min(0.5 * scale * side);
        let (top, traps) = if is_plain {
            (edge * (1.0 + MEAN * scale), 0)
        } else {
            let shuffled = Layer { weight: shuffled(&layer.weight), ..layer.outline() };
            let shuffled = Spectrum::of(&shuffled, wanted, observer)?;
            (shuffled.eigenvalues()[0], shuffled.above(edge * (1.0 + TRAP_MARGIN * scale)))
        };
        Ok(Self { outliers: spectrum.above(top * (1.0 + OUTLIER_MARGIN * scale)), traps })
    }
}

struct Moments {
    mean: f64,
    variance: f64,
    /// Less a Gaussian's.
    kurtosis: f64,
    /// The greatest distance from the mean.
    largest: f64,
}

impl Moments {
    fn of(values: &[f32]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().map(|&it| f64::from(it)).sum::<f64>() / count;
        let (mut second, mut fourth, mut most) = (0.0, 0.0, 0.0);
        for square in values.iter().map(|&it| (f64::from(it) - mean).powi(2)) {
            (second, fourth, most) = (
                second + square,
                fourth + square * square,
                if square > most { square } else { most },
            );
        }
        Self {
            mean,
            variance: second / count,
            kurtosis: fourth * count / (second * second) - 3.0,
            largest: f64::sqrt(most),
        }
    }
}

/// A uniform shuffle that stays in the cache: values are dealt into piles, and each pile is shuffled.
fn shuffled(values: &[f32]) -> Vec<f32> {
    let draws = || stream(0, "shuffled entries", 0);
    let (mut ends, mut counting) = ([0; 256], draws());
    values.iter().for_each(|_| ends[usize::from(counting.random::<u8>())] += 1);
    let (mut all, mut dealing, mut start) = (vec![0.0; values.len()], draws(), 0);
    ends.iter_mut().for_each(|end| (*end, start) = (start, start + *end));
    for &value in values {
        let end = &mut ends[usize::from(dealing.random::<u8>())];
        (all[*end], *end) = (value, *end + 1);
    }
    ends.iter().fold(0, |start, &end| {
        all[start..end].shuffle(&mut dealing);
        end
    });
    all
}

#[cfg(test)]
mod tests {
    use gengap_core::Silent;
    use gengap_core::random::{normal, sign};

    use super::*;

    /// Gaussian, uniform or Laplace entries of variance 1, in one of five shapes.
    fn noise(seed: u64) -> Layer {
        let mut draws = stream(seed, "noise", 0);
        let shape = [[64, 64], [20, 300], [150, 40], [10, 10], [100, 200]][seed as usize % 5];
        let draw = |_| match seed % 3 {
            0 => normal(&mut draws) as f32,
            1 => draws.random_range(-1.732..1.732),
            _ => sign(&mut draws) * (1.0 - draws.random::<f32>()).ln() * 0.707,
        };
        Layer {
            name: String::new(),
            weight: (0..shape[0] * shape[1]).map(draw).collect(),
            shape: shape.into(),
            bias: None,
        }
    }

    fn counts(layer: &Layer) -> AgainstNoise {
        let spectrum = Spectrum::of(layer, Wanted::default(), &Silent).unwrap();
        AgainstNoise::of(layer, &spectrum, Wanted::default(), &Silent).unwrap()
    }

    #[test]
    fn noise_is_flagged_under_once_in_a_hundred() {
        let all: Vec<_> = (0..1000).map(|seed| counts(&noise(seed))).collect();
        let outliers = all.iter().filter(|it| it.outliers > 0).count();
        let traps = all.iter().filter(|it| it.traps > 0).count();
        println!("{outliers} with outliers and {traps} with traps");
        assert!(outliers <= 10 && traps <= 10, "{outliers} and {traps}");
    }

    #[test]
    fn planted_directions_are_outliers_and_planted_entries_are_traps() {
        for seed in (0..100).filter(|seed| seed % 5 != 3) {
            let (mut directed, mut trapped, mut draws) =
                (noise(seed), noise(seed), stream(seed, "planted", 0));
            let (rows, columns) = (directed.rows(), directed.columns());
            let critical = ((rows * columns) as f32).powf(0.25);
            for _ in 0..2 {
                let [left, right] = [rows, columns]
                    .map(|count| Vec::from_iter((0..count).map(|_| sign(&mut draws))));
                directed.weight.iter_mut().enumerate().for_each(|(at, it)| {
                    *it += 6.0 / critical * left[at / columns] * right[at % columns]
                });
            }
            assert_eq!(counts(&directed).outliers, 2, "seed {seed}");
            trapped.weight[7] = 3.5 * critical;
            assert_eq!(counts(&trapped).traps, 1, "seed {seed}");
        }
    }

    #[test]
    fn a_shuffle_keeps_every_value() {
        let values: Vec<f32> = (0..5000_u16).map(f32::from).collect();
        let mut mixed = shuffled(&values);
        assert!(mixed.iter().zip(&values).filter(|(a, b)| a == b).count() < 10);
        mixed.sort_by(f32::total_cmp);
        assert_eq!(mixed, values);
    }
}
