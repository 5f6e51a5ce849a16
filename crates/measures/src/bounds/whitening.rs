//! The matrices A in which `whitened_path_bound` measures a network and its inputs.

use gengap_core::model::Layer;
use gengap_core::{Dataset, Observer};
use gengap_linalg::{Eigen, Matrix};

use super::ln_inverse_delta;
use crate::dropout::outgoing_squares;
use crate::inputs::{InputNorms, gram};
use crate::norms::length;
use crate::{Computed, Context};

/// The candidates are A = Ĉ + t·I for these t.
const RIDGES: [f64; 7] = [1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3];
/// One input in this many is set aside for Ĉ, or fewer if that would be over `MAX_ASIDE`.
const ASIDE_EVERY: usize = 6;
const MAX_ASIDE: usize = 5000;
/// Whitening more features than this would take longer than training a narrow network.
const MAX_FEATURES: usize = 1024;

/// One candidate A, as the network and the inputs look in it.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub ridge: Option<f64>,
    /// α_A.
    pub alpha: f64,
    /// X_A.
    pub inputs: f64,
}

/// The candidates, and the examples that had no part in choosing them.
pub(super) struct Candidates {
    pub all: Vec<Geometry>,
    pub examples: Vec<usize>,
}

impl Candidates {
    /// `centre` is taken off the output bias, if there is a constant input to carry it.
    pub fn new(context: &Context, centre: f64) -> Computed<Self> {
        let (data, biased) = (context.train()?, context.has_biases()?);
        let units = Units::new(&context.model()?.layers, biased, centre);
        let count = data.examples();
        if data.width() > MAX_FEATURES || count < ASIDE_EVERY {
            let ones = if biased { (count as f64).sqrt() } else { 0.0 };
            let plain = Geometry {
                ridge: None,
                alpha: units.alpha(&units.incoming, |_| 1.0),
                inputs: context.shared::<InputNorms>()?.frobenius().hypot(ones),
            };
            return Ok(Self { all: vec![plain], examples: (0..count).collect() });
        }
        let moments =
            data.statistic(biased.into(), || Moments::of(data, biased, context.observer))?;
        let Moments { basis, aside, kept, examples } = &*moments;
        let turned = units.incoming.times(basis);
        let all = RIDGES.map(|ridge| {
            let inputs = kept.iter().zip(aside).map(|(kept, aside)| kept / (aside + ridge));
            let alpha = units.alpha(&turned, |k| aside[k] + ridge);
            Geometry { ridge: Some(ridge), alpha, inputs: inputs.sum::<f64>().sqrt() }
        });
        Ok(Self { all: all.to_vec(), examples: examples.clone() })
    }

    /// ln(J/δ).
    pub fn ln_inverse_delta(&self, context: &Context) -> f64 {
        ln_inverse_delta(context) + (self.all.len() as f64).ln()
    }
}

/// The inputs along the eigenvectors of Ĉ, in which every A is diagonal.
struct Moments {
    basis: Matrix,
    /// The mean squares of the inputs that were set aside: Ĉ's eigenvalues.
    aside: Vec<f64>,
    /// The summed squares of the others, which are `examples`.
    kept: Vec<f64>,
    examples: Vec<usize>,
}

impl Moments {
    fn of(data: &Dataset, biased: bool, observer: &dyn Observer) -> Computed<Self> {
        let every = ASIDE_EVERY.max(data.examples().div_ceil(MAX_ASIDE));
        // At random, because every so many rows of a periodic file are all of one kind.
        let mut aside = Vec::from_iter(0..data.examples());
        aside.sort_by_cached_key(|&example| scrambled(example as u64));
        let mut examples = aside.split_off(data.examples() / every);
        aside.sort_unstable();
        examples.sort_unstable();
        let (eigen, scatter) = rayon::join(
            || Computed::Ok(gram(data, &aside, biased, observer)?.symmetric_eigen()?),
            || gram(data, &examples, biased, observer),
        );
        let Eigen { values, vectors: basis } = eigen?;
        let (spread, sides) = (scatter?.times(&basis), 0..values.len());
        let energy = |k| sides.clone().map(|i| basis[(i, k)] * spread[(i, k)]).sum::<f64>();
        let kept = sides.clone().map(|k| energy(k).max(0.0)).collect();
        let aside = values.iter().map(|value| value.max(0.0) / aside.len() as f64).collect();
        Ok(Self { basis, aside, kept, examples })
    }
}

/// The output function of SplitMix64, which a reference in any language can follow.
fn scrambled(index: u64) -> u64 {
    let mix = |z: u64, shift: u32, factor: u64| (z ^ (z >> shift)).wrapping_mul(factor);
    let start = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mix(mix(mix(start, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb), 31, 1)
}

/// The hidden units. An output bias is one more, which reads the constant input alone.
struct Units {
    incoming: Matrix,
    outgoing: Vec<f64>,
}

impl Units {
    fn new(layers: &[Layer], biased: bool, centre: f64) -> Self {
        let (hidden, head) = (&layers[0], &layers[1]);
        let (width, features, extra) = (hidden.rows(), hidden.columns(), usize::from(biased));
        let bias = |layer: &Layer, unit: usize| layer.bias.as_ref().map_or(0.0, |bias| bias[unit]);
        let incoming = Matrix::from_fn(width + extra, features + extra, |unit, feature| {
            f64::from(match (unit < width, feature < features) {
                (true, true) => hidden.weight[unit * features + feature],
                (true, false) => bias(hidden, unit),
                (false, is_feature) => f32::from(!is_feature),
            })
        });
        let mut outgoing: Vec<f64> = outgoing_squares(head).into_iter().map(f64::sqrt).collect();
        if biased {
            outgoing.push(length((0..head.rows()).map(|k| f64::from(bias(head, k)) - centre)));
        }
        Self { incoming, outgoing }
    }

    /// α_A, given the incoming weights in a basis in which A is `diagonal`.
    fn alpha(&self, incoming: &Matrix, diagonal: impl Fn(usize) -> f64) -> f64 {
        let diagonal: Vec<f64> = (0..incoming.columns()).map(diagonal).collect();
        let terms = self.outgoing.iter().enumerate().map(|(unit, outgoing)| {
            let square: f64 =
                incoming.row(unit).iter().zip(&diagonal).map(|(v, a)| v * v * a).sum();
            outgoing * square.sqrt()
        });
        terms.sum()
    }
}
