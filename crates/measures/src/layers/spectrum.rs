//! Full spectra, from the f64 Gram matrix of a layer's shorter side.

use gengap_core::Observer;
use gengap_core::model::Layer;
use gengap_kernels::Gram;
use gengap_linalg::Matrix;
use rayon::prelude::*;

use super::{Known, Wanted};

/// The longest shorter side that gets a full spectrum: the time grows with its cube.
const USUAL_SIDE: usize = 4096;
const LARGE_SIDE: usize = 16_384;
/// How many lines of the longer side are added between two looks for an interruption.
const BLOCK: usize = 256;
/// The longer side is split between threads only while the partial Gram matrices fit in this.
const PARTIAL_BYTES: usize = 32 << 20;

/// The eigenvalues of WᵀW, as many as W's shorter side, largest first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spectrum {
    eigenvalues: Vec<f64>,
    /// No eigenvalue is further than this from the exact one.
    round_off: f64,
}

impl Spectrum {
    pub(super) fn of(layer: &Layer, wanted: Wanted, observer: &dyn Observer) -> Known<Self> {
        oversize(layer, wanted).map_or(Ok(()), Err)?;
        let (rows, columns) = (layer.rows(), layer.columns());
        let eigenvalues =
            View::new(&layer.weight, [(rows, columns), (columns, 1)]).eigenvalues(observer)?;
        // Sums of k products err by at most k·ε·‖W‖_F² in norm, and the eigenvalue routine by a
        // small multiple of its size times ε·‖W‖₂².
        let trace: f64 = eigenvalues.iter().sum();
        let round_off = 8.0 * (rows + columns + 8) as f64 * f64::EPSILON * trace;
        Ok(Self { eigenvalues, round_off })
    }

    /// Of the product of two factors, from their triangles alone.
    pub(super) fn of_product([up, down]: &[Layer; 2]) -> Known<Self> {
        let [left, right] =
            [up, down].map(|it| Matrix::from_f32(it.rows(), it.columns(), &it.weight));
        let core = left.qr_triangle().times_transposed(&right.transposed().qr_triangle());
        let values = core.singular_values().map_err(|_| "the singular values did not settle")?;
        let mut eigenvalues: Vec<f64> = values.iter().map(|value| value * value).collect();
        eigenvalues.resize(up.rows().min(down.columns()), 0.0);
        Ok(Self { round_off: 1e-6 * eigenvalues[0], eigenvalues })
    }

    /// How many eigenvalues exceed `limit`.
    pub(super) fn above(&self, limit: f64) -> usize {
        self.eigenvalues.partition_point(|&value| value > limit)
    }

    /// The least rank that holds this share of the squared Frobenius norm.
    pub(super) fn rank_holding(&self, share: f64) -> usize {
        let mut left = share * self.eigenvalues.iter().sum::<f64>();
        let is_needed = |&&value: &&f64| {
            left -= value;
            left + value > 0.0
        };
        self.eigenvalues.iter().take_while(is_needed).count()
    }

    /// The squared singular values, largest first.
    pub fn eigenvalues(&self) -> &[f64] {
        &self.eigenvalues
    }

    /// The spectral norm.
    pub fn largest(&self) -> f64 {
        self.eigenvalues[0].sqrt()
    }

    /// The p-norm of the singular values; the trace norm at p = 1.
    pub fn schatten(&self, p: f64) -> f64 {
        self.eigenvalues.iter().map(|value| value.powf(p / 2.0)).sum::<f64>().powf(1.0 / p)
    }

    /// At least the exact largest eigenvalue.
    pub(super) fn ceiling(&self) -> f64 {
        self.eigenvalues[0] + self.round_off
    }
}

/// Why `layer` gets no full spectrum, if it is too large for one.
pub(super) fn oversize(layer: &Layer, wanted: Wanted) -> Option<String> {
    let (rows, columns) = (layer.rows(), layer.columns());
    let (side, limit) = (rows.min(columns), side_limit(wanted));
    let remedy = if side <= LARGE_SIDE { "; --all raises that limit" } else { "" };
    (side > limit).then(|| {
        format!(
            "layer {:?} is {rows} × {columns}, and a full spectrum needs a side of at most \
             {limit}{remedy}",
            layer.name
        )
    })
}

/// About how much memory the spectrum of a layer of this shape takes.
pub(super) fn working_bytes(shape: &[usize], wanted: Wanted) -> usize {
    let side = shape[0].min(shape[1..].iter().product());
    if side <= side_limit(wanted) { Gram::bytes(side) } else { 0 }
}

fn side_limit(wanted: Wanted) -> usize {
    if wanted.large { LARGE_SIDE } else { USUAL_SIDE }
}

/// The eigenvalues of a convolution's out × in slices, one for each kernel position, pooled and
/// halved as WeightWatcher does. Largest first.
pub(super) fn pooled_slices(
    layer: &Layer,
    wanted: Wanted,
    observer: &dyn Observer,
) -> Known<Vec<f64>> {
    let (rows, channels) = (layer.rows(), layer.shape.get(1).copied().unwrap_or(1));
    if rows.min(channels) > side_limit(wanted) {
        oversize(layer, wanted).map_or(Ok(()), Err)?;
    }
    let taps = layer.columns() / channels;
    let slices = (0..taps).into_par_iter().map(|tap| {
        View::new(&layer.weight[tap..], [(rows, layer.columns()), (channels, taps)])
            .eigenvalues(observer)
    });
    let mut pooled = slices.collect::<Known<Vec<_>>>()?.concat();
    pooled.iter_mut().for_each(|value| *value /= 2.0);
    pooled.sort_by(|a, b| b.total_cmp(a));
    Ok(pooled)
}

/// A strided matrix, turned so that it is tall.
struct View<'a> {
    values: &'a [f32],
    long: usize,
    long_stride: usize,
    short: usize,
    short_stride: usize,
}

impl<'a> View<'a> {
    /// Each axis is (length, stride).
    fn new(values: &'a [f32], mut axes: [(usize, usize); 2]) -> Self {
        axes.sort_unstable();
        let [(short, short_stride), (long, long_stride)] = axes;
        Self { values, long, long_stride, short, short_stride }
    }

    fn eigenvalues(&self, observer: &dyn Observer) -> Known<Vec<f64>> {
        let values = self.gram(observer)?.eigenvalues(|| observer.interrupted());
        let mut values = values.ok_or("the eigenvalues did not settle")?;
        // Round-off leaves ±ε·largest where a zero belongs. Its root, 1e-8, thousands of times
        // over would show in the trace norm.
        let noise = 8.0 * f64::EPSILON * values[0];
        values.iter_mut().filter(|value| **value <= noise).for_each(|value| *value = 0.0);
        Ok(values)
    }

    /// Summed in parts that the shape alone decides.
    fn gram(&self, observer: &dyn Observer) -> Known<Gram> {
        let affordable = PARTIAL_BYTES / Gram::bytes(self.short);
        let parts = 1 << (self.long / (8 * BLOCK)).min(affordable).clamp(1, 8).ilog2();
        let share = self.long.div_ceil(parts);
        let partial = (0..parts).into_par_iter().map(|part| {
            let (mut gram, strides) =
                (Gram::new(self.short), [self.long_stride, self.short_stride]);
            let end = self.long.min((part + 1) * share);
            for first in (part * share..end).step_by(BLOCK) {
                observer.check().map_err(|error| error.to_string())?;
                gram.add(&self.values[first * self.long_stride..], BLOCK.min(end - first), strides);
            }
            Ok(gram)
        });
        let mut partial = partial.collect::<Known<Vec<_>>>()?;
        let mut gram = partial.remove(0);
        partial.iter().for_each(|part| gram.merge(part));
        Ok(gram)
    }
}
