//! What the dropout paper's bounds ask of the inputs: their whitened norm and their retentiveness.

use gengap_core::Dataset;
use gengap_linalg::Matrix;

use crate::Invariance::{OutputScaling, Permutation, UnitRescaling};
use crate::inputs::{InputNorms, Rank, equalize_columns, rows};
use crate::norms::length;
use crate::sources::ARORA_2021;
use crate::{Computed, Context, Finding, Measure, Need, Shared, skip};

/// The search for β holds at most this many input values, and takes no more features than this.
const SEARCH_VALUES: usize = 1 << 22;
const SEARCH_FEATURES: usize = 1024;
const SEARCH_STARTS: usize = 8;
const SEARCH_STEPS: usize = 50;

const FAMILY: Measure = Measure {
    source: ARORA_2021,
    needs: &[Need::Data, Need::Graph],
    invariances: &[Permutation, UnitRescaling, OutputScaling],
    ..Measure::in_family(super::FAMILY.family)
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "data_norm",
        summary: "The size of the training inputs once they are whitened",
        formula: "‖X‖_C† = √(Σ_i x_iᵀC†x_i) = √(n·rank C), where C is the second moment of \
                  the same inputs",
        notes: "The paper's C is the population's. With every feature scaled to equal length, \
                eigenvalues below 10⁻¹² of the largest count as zero. Where both the features \
                and the examples number over 1024 it needs --all; over 8192 it is skipped.",
        compute: |context| {
            Ok(Finding::of(data_norm(context)?).detail("rank", context.shared::<Rank>()?.0))
        },
        ..FAMILY
    },
    Measure {
        id: "retentiveness",
        summary: "The least share of a projection's energy that survives a ReLU",
        formula: "β = the least, over v, of E σ(vᵀx)²/E (vᵀx)²",
        notes: "It is 0 with a bias or on non-negative inputs, and otherwise ½ with \
                --symmetrize. Elsewhere it is searched for on the sample (up to 1024 \
                features), which can err either way.",
        compute: |context| {
            let found = context.shared::<Retentiveness>()?;
            Ok(Finding::of(found.beta).note(found.because))
        },
        ..FAMILY
    },
];

pub(crate) fn data_norm(context: &Context) -> Computed<f64> {
    Ok((context.examples()? * context.shared::<Rank>()?.0 as f64).sqrt())
}

pub(crate) struct Retentiveness {
    pub beta: f64,
    pub because: &'static str,
}

impl Shared for Retentiveness {
    fn compute(context: &Context) -> Computed<Self> {
        let (beta, because) = if context.has_biases()? {
            (0.0, "a bias acts as a constant input")
        } else if context.options.sampling.symmetrized {
            (0.5, "the inputs have random signs")
        } else if context.shared::<InputNorms>()?.least >= 0.0 {
            (0.0, "no input is negative")
        } else {
            (search(context)?, "it was found by a search on the sample, which can err either way")
        };
        Ok(Self { beta, because })
    }
}

/// With whitened inputs Z and ‖w‖ = 1, ‖σ(Zw)‖² + ‖σ(−Zw)‖² = 1. So β is 1 less the largest value
/// of the convex ‖σ(Zw)‖² on the sphere, which each step w ← Zᵀσ(Zw), normalized, can only raise.
fn search(context: &Context) -> Computed<f64> {
    let whitened = whitened(context.train()?)?;
    let mut directions = starts(&whitened);
    let mut most = 0.5_f64;
    for _ in 0..SEARCH_STEPS {
        context.observer.check()?;
        for start in 0..directions.rows() {
            let size = length(directions.row(start).iter().copied()).max(f64::MIN_POSITIVE);
            directions.row_mut(start).iter_mut().for_each(|value| *value /= size);
        }
        let mut kept = directions.times_transposed(&whitened);
        kept.values_mut().iter_mut().for_each(|value| *value = value.max(0.0));
        let energies =
            (0..kept.rows()).map(|start| length(kept.row(start).iter().copied()).powi(2));
        most = energies.fold(most, f64::max);
        directions = kept.times(&whitened);
    }
    // Less than this is rounding, and must not pass for a positive β.
    Ok(if 1.0 - most < 1e-6 { 0.0 } else { 1.0 - most })
}

/// Evenly spaced inputs as the rows of a matrix Z with ZᵀZ = I.
fn whitened(data: &Dataset) -> Computed<Matrix> {
    if data.width() > SEARCH_FEATURES {
        return skip(format_args!("the search for β takes at most {SEARCH_FEATURES} features"));
    }
    let step = (data.examples() * data.width()).div_ceil(SEARCH_VALUES);
    let mut inputs = rows(data, &Vec::from_iter((0..data.examples()).step_by(step)), false);
    equalize_columns(&mut inputs);
    let eigen = inputs.transposed_times(&inputs).symmetric_eigen()?;
    let floor = Rank::NEGLIGIBLE * eigen.values[0];
    let rank = eigen.values.iter().filter(|&&value| value > floor).count();
    let whitening = |i, j| eigen.vectors[(i, j)] / eigen.values[j].sqrt();
    Ok(inputs.times(&Matrix::from_fn(data.width(), rank, whitening)))
}

/// As rows: the inputs' sum, the longest input, and others evenly spaced in order of length.
fn starts(whitened: &Matrix) -> Matrix {
    let count = whitened.rows();
    let lengths: Vec<f64> = (0..count).map(|i| length(whitened.row(i).iter().copied())).collect();
    let mut longest = Vec::from_iter(0..count);
    longest.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
    Matrix::from_fn(SEARCH_STARTS, whitened.columns(), |start, column| match start {
        0 => (0..count).map(|i| whitened[(i, column)]).sum(),
        _ => whitened[(longest[(start - 1) * count / SEARCH_STARTS], column)],
    })
}
