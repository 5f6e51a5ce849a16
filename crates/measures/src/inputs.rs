//! Statistics of the training inputs X.

use gengap_core::backend::Native;
use gengap_core::model::{Graph, Layer};
use gengap_core::random::{Rng, normal, stream};
use gengap_core::score::{in_parts, scan};
use gengap_core::{Dataset, Observer, Result};
use gengap_kernels::{Gram, vectorized};
use gengap_linalg::{Matrix, NoConvergence};
use rayon::prelude::*;

use crate::{Computed, Context, Shared, skip};

const BATCH: usize = 256;

/// Norms of the single inputs.
#[derive(Clone)]
pub(crate) struct InputNorms {
    /// Each input's squared length.
    pub squares: Vec<f64>,
    /// The least entry of any input.
    pub least: f64,
    /// The largest ∞-norm of an input.
    pub max_inf: f64,
    /// The largest 1.5-norm of an input.
    pub max_1_5: f64,
}

impl InputNorms {
    /// ‖X‖_F.
    pub fn frobenius(&self) -> f64 {
        self.squares.iter().sum::<f64>().sqrt()
    }

    /// The largest length of an input.
    pub fn radius(&self) -> f64 {
        self.squares.iter().copied().fold(0.0, f64::max).sqrt()
    }

    fn of(data: &Dataset, observer: &dyn Observer) -> Result<Self> {
        let parts = in_parts(Some("inputs"), data.examples(), BATCH, observer, |batches| {
            let mut row = vec![0.0; data.width()];
            let norms = batches.flatten().map(|example| {
                data.gather([example], &mut row);
                vectorized!({
                    [
                        fold(&row, |x| x * x, |a, b| a + b),
                        fold(&row, |x| x.abs() * x.abs().sqrt(), |a, b| a + b),
                        fold(&row, f64::abs, larger),
                        fold(&row, |x| -x, larger),
                    ]
                })
            });
            Ok(Vec::from_iter(norms))
        })?;
        let norms = parts.concat();
        let max = |which: usize| norms.iter().map(|norms| norms[which]).fold(0.0, f64::max);
        Ok(Self {
            squares: norms.iter().map(|norms| norms[0]).collect(),
            max_1_5: max(1).powf(2.0 / 3.0),
            max_inf: max(2),
            least: -max(3),
        })
    }
}

impl Shared for InputNorms {
    fn compute(context: &Context) -> Computed<Self> {
        let data = context.train()?;
        Ok(Self::clone(&*data.statistic(0, || Self::of(data, context.observer))?))
    }
}

/// Unlike `f64::max`, this is one vector instruction.
fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// Joins the terms, starting from zero, in eight lanes so that the loop vectorizes.
#[inline(always)]
fn fold(values: &[f32], term: impl Fn(f64) -> f64, join: impl Fn(f64, f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<8>();
    let mut lanes = [0.0; 8];
    for block in blocks {
        for (lane, &value) in lanes.iter_mut().zip(block) {
            *lane = join(*lane, term(f64::from(value)));
        }
    }
    rest.iter().map(|&value| term(f64::from(value))).chain(lanes).fold(0.0, join)
}

/// How strongly a dense first layer responded to the inputs before training.
pub(crate) struct InitResponse {
    /// ‖W₁⁰X‖_F.
    pub plain: f64,
    /// The same with b₁⁰ added to every column.
    pub biased: f64,
}

impl Shared for InitResponse {
    fn compute(context: &Context) -> Computed<Self> {
        let (data, first) = (context.train()?, &context.init()?[0]);
        let bias = first.bias.clone().unwrap_or_else(|| vec![0.0; first.rows()]);
        let layers = [Layer { bias: None, ..first.clone() }];
        let graph = Graph::chain(&layers)?;
        let backend = Native::new(&graph, &layers, data);
        let parts = scan::<Vec<[f64; 2]>>(
            &backend,
            Some("first layer"),
            context.observer,
            |units, _, _, rows| {
                units.resize(bias.len(), [0.0; 2]);
                for row in rows.chunks_exact(bias.len()) {
                    for ((sums, &response), &bias) in units.iter_mut().zip(row).zip(&bias) {
                        let (plain, biased) = (f64::from(response), f64::from(response + bias));
                        *sums = [sums[0] + plain * plain, sums[1] + biased * biased];
                    }
                }
                Ok(())
            },
        )?;
        let total = |part: &Vec<[f64; 2]>, at: usize| part.iter().map(|sums| sums[at]).sum::<f64>();
        let [plain, biased] =
            [0, 1].map(|at| parts.iter().map(|it| total(it, at)).sum::<f64>().sqrt());
        Ok(Self { plain, biased })
    }
}

/// The inputs of `examples` as rows, each followed by a 1 if `constant` is set.
pub(crate) fn rows(data: &Dataset, examples: &[usize], constant: bool) -> Matrix {
    let mut matrix = Matrix::zeros(examples.len(), data.width() + usize::from(constant));
    let mut row = vec![1.0; matrix.columns()];
    for (index, &example) in examples.iter().enumerate() {
        data.gather([example], &mut row[..data.width()]);
        for (wide, &value) in matrix.row_mut(index).iter_mut().zip(&row) {
            *wide = f64::from(value);
        }
    }
    matrix
}

/// Σ xxᵀ over [`rows`].
pub(crate) fn gram(
    data: &Dataset,
    examples: &[usize],
    constant: bool,
    observer: &dyn Observer,
) -> Result<Matrix> {
    /// Each part holds a whole matrix.
    const PARTS: usize = 4;
    let width = data.width() + usize::from(constant);
    let parts = examples.par_chunks(examples.len().div_ceil(PARTS).max(BATCH)).map(|part| {
        let mut sum = Matrix::zeros(width, width);
        for batch in part.chunks(BATCH) {
            observer.check()?;
            sum.add_gram_upper(&rows(data, batch, constant));
        }
        Ok(sum)
    });
    let mut total = Matrix::zeros(width, width);
    for part in parts.collect::<Result<Vec<_>>>()? {
        total.values_mut().iter_mut().zip(part.values()).for_each(|(sum, part)| *sum += part);
    }
    total.mirror_upper();
    Ok(total)
}

/// The rank of X, which is that of its second moment.
#[derive(Clone, Copy)]
pub(crate) struct Rank(pub usize);

impl Rank {
    /// Of features scaled to equal length. Rounding the inputs to f32 makes eigenvalues of about
    /// 10⁻¹⁵ of the largest.
    pub const NEGLIGIBLE: f64 = 1e-12;
    /// Beyond this the eigenvalues take seconds.
    const CHEAP_SIDE: usize = 1024;
    const MAX_SIDE: usize = 8192;

    fn of(data: &Dataset, observer: &dyn Observer) -> Computed<Self> {
        let (examples, width) = (data.examples(), data.width());
        let side = examples.min(width);
        let mut matrix = match examples > 2 * width + 64 {
            true => sketch(data, observer)?,
            false => rows(data, &Vec::from_iter(0..examples), false),
        };
        equalize_columns(&mut matrix);
        let (count, strides) =
            if examples < width { (width, [1, width]) } else { (matrix.rows(), [width, 1]) };
        let mut gram = Gram::new(side);
        gram.add(&Vec::from_iter(matrix.into_values().iter().map(|&x| x as f32)), count, strides);
        let values = gram.eigenvalues(|| observer.interrupted());
        observer.check()?;
        let values = values.ok_or(NoConvergence)?;
        Ok(Self(values.iter().filter(|&&value| value > Self::NEGLIGIBLE * values[0]).count()))
    }
}

impl Shared for Rank {
    fn compute(context: &Context) -> Computed<Self> {
        let (data, options) = (context.train()?, context.options);
        let (width, side) = (data.width(), data.examples().min(data.width()));
        if side > Self::MAX_SIDE {
            let limit = Self::MAX_SIDE;
            return skip(format_args!(
                "needs at most {limit} features or at most {limit} examples"
            ));
        }
        if side > Self::CHEAP_SIDE && !options.all && options.only.is_empty() {
            return skip(format_args!(
                "the rank of {width} features is costly to find; give --all"
            ));
        }
        Ok(*data.statistic(0, || Self::of(data, context.observer))?)
    }
}

/// About 2d rows with the span of the inputs, for far less than the n·d² of their Gram matrix.
///
/// Each input is added, with a Gaussian weight, to one random row in each of four bands. The rank
/// is kept if the inputs of some basis can be matched to rows of their own; with twice as many rows
/// as that needs, the chance against is below 10⁻¹⁵ (Cheung, Kwok and Lau 2013 use the same idea).
fn sketch(data: &Dataset, observer: &dyn Observer) -> Result<Matrix> {
    const BANDS: usize = 4;
    let (width, height) = (data.width(), data.width() / 2 + 16);
    let mut sketch = Matrix::zeros(BANDS * height, width);
    let bands = sketch.values_mut().par_chunks_mut(height * width).enumerate();
    bands.try_for_each(|(index, band)| {
        let (mut stream, mut row) = (stream(0, "rank", index as u64), vec![0.0; width]);
        for example in 0..data.examples() {
            data.gather([example], &mut row);
            let (target, weight) = (stream.random_range(0..height), normal(&mut stream));
            for (sum, &value) in band[target * width..][..width].iter_mut().zip(&row) {
                *sum += weight * f64::from(value);
            }
        }
        observer.check()
    })?;
    Ok(sketch)
}

/// Scales each column that is not zero to length 1, so that a feature's units decide nothing.
pub(crate) fn equalize_columns(matrix: &mut Matrix) {
    let mut scales = vec![0.0; matrix.columns()];
    for row in matrix.values().chunks_exact(scales.len()) {
        scales.iter_mut().zip(row).for_each(|(square, value)| *square += value * value);
    }
    for scale in scales.iter_mut().filter(|square| **square > 0.0) {
        *scale = scale.sqrt().recip();
    }
    for row in matrix.values_mut().chunks_exact_mut(scales.len()) {
        row.iter_mut().zip(&scales).for_each(|(value, scale)| *value *= scale);
    }
}
