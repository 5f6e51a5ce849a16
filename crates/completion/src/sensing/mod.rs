//! Matrix sensing: recovering M = UVᵀ from measurements y ≈ ⟨A, M⟩.

mod fit;
mod least_squares;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hasher};

use fit::Fit;
use gengap_core::record::Completion;
use gengap_core::{Error, Observer, Record, Result, bail};
use sha2::{Digest, Sha256};

use crate::factors::Factors;
use crate::learner::Errors;
use crate::repeats::Observations;
use crate::search::{self, Tuned};
use crate::settings::Settings;
use crate::{measures, training};

/// Factors are stored as `f32`, and must stay finite there.
const MAX_TARGET: f64 = 1e30;

/// Linear measurements y ≈ ⟨A, M⟩ of one matrix M.
#[derive(Clone, Debug)]
pub struct Measurements {
    shape: [usize; 2],
    matrices: Vec<f32>,
    targets: Vec<f64>,
}

impl Measurements {
    /// `matrices` holds one A of this `shape` for each target, each row after row.
    pub fn new(shape: [usize; 2], matrices: Vec<f32>, targets: Vec<f64>) -> Result<Self> {
        let ([rows, columns], count) = (shape, targets.len());
        let values = rows.checked_mul(columns).and_then(|size| size.checked_mul(count));
        if values == Some(0) {
            bail!("there are no measurements, or their matrices are empty");
        }
        if values != Some(matrices.len()) {
            let found = matrices.len();
            bail!("{found} values do not make {count} matrices of {rows} × {columns}");
        }
        if let Some(at) = matrices.iter().position(|value| !value.is_finite()) {
            let cause = format!("matrix {} has a value that is not finite", at / (rows * columns));
            return Err(Error::input(cause));
        }
        if let Some(at) = targets.iter().position(|y| y.is_nan() || y.abs() > MAX_TARGET) {
            let cause =
                format!("target {at} is {:e}, not a number within ±{MAX_TARGET:e}", targets[at]);
            return Err(Error::input(cause));
        }
        Ok(Self { shape, matrices, targets })
    }

    /// The rows and columns of M.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// A hash of the content, in hexadecimal.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> String {
        let mut hash = Sha256::new().chain_update(format!("{:?}", self.shape));
        for (matrix, target) in self.iter() {
            hash.update(matrix.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
            hash.update(target.to_le_bytes());
        }
        format!("{:x}", hash.finalize())
    }

    /// About the most bytes that [`sense`] needs for these measurements, beside themselves.
    #[doc(hidden)]
    pub fn bytes_needed(&self, rank: usize) -> f64 {
        let [rows, columns] = self.shape.map(|size| size as f64);
        8.0 * self.targets.len() as f64 * (rows * columns + 1.1 * rows.max(columns) * rank as f64)
    }

    fn iter(&self) -> impl Iterator<Item = (&[f32], f64)> + Clone {
        self.matrices.chunks(self.shape[0] * self.shape[1]).zip(self.targets.iter().copied())
    }
}

impl Observations for Measurements {
    const WORDS: [&str; 2] = ["measurements", "matrix"];

    fn keys(&self, _: &Self) -> Vec<u64> {
        let key = |(matrix, _): (&[f32], f64)| {
            let mut hasher = DefaultHasher::new();
            matrix.iter().for_each(|value| hasher.write_u32((value + 0.0).to_bits()));
            hasher.finish()
        };
        self.iter().map(key).collect()
    }

    fn value(&self, at: usize) -> f64 {
        self.targets[at]
    }

    fn kept(&self, keep: impl Fn(usize) -> bool) -> Result<Self> {
        let kept = || self.iter().enumerate().filter(|&(at, _)| keep(at)).map(|(_, it)| it);
        let matrices = kept().flat_map(|(matrix, _)| matrix).copied().collect();
        Self::new(self.shape, matrices, kept().map(|(_, target)| target).collect())
    }
}

/// Chooses what `settings` leave open on a slice of `train`, then fits all of `train` from a fresh
/// start, which `on_start` is shown. `test` is scored, and decides nothing about the model.
pub fn sense(
    (train, test): (&Measurements, Option<&Measurements>),
    settings: &Settings,
    on_start: &mut dyn FnMut(&Factors) -> Result<()>,
    observer: &dyn Observer,
) -> Result<(Factors, Record)> {
    settings.check()?;
    assert!(test.is_none_or(|test| test.shape == train.shape));
    let count = train.targets.len();

    let mut choice = Tuned::default();
    if let Some(held) = search::slice(train, count, settings) {
        let part = |wanted| search::part(train.iter(), &held, wanted);
        let mut fit = Fit::new(train.shape, part(false), part(true), settings);
        choice = search::search(&mut fit, settings, observer)?;
    }

    let settings = &choice.settings(settings);
    let tested = test.into_iter().flat_map(Measurements::iter);
    let mut fit = Fit::new(train.shape, train.iter(), tested, settings);
    on_start(&fit.factors()?)?;
    let strength = choice.strength(&fit, settings);
    let trained = training::train(&mut fit, count, settings, strength, observer)?;

    let mean = train.targets.iter().sum::<f64>() / count as f64;
    let baseline =
        |data: &Measurements| data.targets.iter().map(|y| mean - y).collect::<Errors>().scores(1.0);
    let mut summary = Completion::default();
    ([summary.users, summary.items], summary.rank) = (train.shape, settings.rank);
    summary.baseline_train = baseline(train).unwrap_or_default();
    summary.baseline_test = test.and_then(baseline);
    let (penalty, factors) = (trained.train.penalty, fit.factors()?);
    let examples = [count, test.map_or(0, |test| test.targets.len())];
    let mut record = trained.into_record("sense", examples, summary);
    choice.report(settings, &mut record);
    measures::add(&factors, penalty, &mut record);
    Ok((factors, record))
}
