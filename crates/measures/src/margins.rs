//! Measures of the network's outputs on the training examples.

use crate::Invariance::{OutputScaling, Permutation, UnitRescaling};
use crate::context::{SampleMargin, TrainPass};
use crate::sources::{JIANG_2020, NEYSHABUR_2018};
use crate::{Computed, Context, Finding, Measure, Need};

const FAMILY: Measure = Measure { source: JIANG_2020, ..Measure::in_family("Outputs and margins") };

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "margin",
        summary: "The lead of the right class that 95% of training examples reach",
        formula: "γ = the 5th percentile, linearly interpolated, of f(x)[y] − max_{j≠y} \
                  f(x)[j], or of y·f(x) with one output",
        source: NEYSHABUR_2018,
        notes: "--margin replaces it everywhere. Where γ ≤ 0, whatever divides by it is \
                skipped. Jiang et al. 2020 take the 10th percentile.",
        needs: &[Need::Classes],
        invariances: &[Permutation, UnitRescaling],
        compute: margin,
        ..FAMILY
    },
    Measure {
        id: "inverse_margin",
        summary: "One over the squared margin",
        formula: "1/γ²",
        needs: &[Need::Margin],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| Ok(Finding::of_ln(-2.0 * context.margin()?.ln())),
        ..FAMILY
    },
    Measure {
        id: "ramp_loss",
        summary: "Training error that also counts small margins, in part",
        formula: "the mean of clip(1 − margin/γ, 0, 1)",
        source: NEYSHABUR_2018,
        needs: &[Need::Classes, Need::Margin],
        invariances: &[Permutation, UnitRescaling, OutputScaling],
        compute: |context| Ok(Finding::of(ramp_loss(context)?)),
        ..FAMILY
    },
    Measure {
        id: "cross_entropy",
        summary: "Cross-entropy on the training examples, whatever loss was trained",
        formula: "the mean of −ln softmax(f(x))[y]",
        notes: "One output f counts as the two logits (0, f).",
        needs: &[Need::Classes],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| {
            let pass = &context.shared::<TrainPass>()?.0;
            Ok(Finding::of(pass.cross_entropy / context.examples()?))
        },
        ..FAMILY
    },
    Measure {
        id: "output_entropy",
        summary: "How unsure the network is of its training examples",
        formula: "the mean of −Σ_j p_j·ln p_j, where p = softmax(f(x))",
        notes: "In nats; the source ranks by its negative. One output f counts as the two \
                logits (0, f).",
        needs: &[Need::Classes],
        invariances: &[Permutation, UnitRescaling],
        compute: |context| {
            let pass = &context.shared::<TrainPass>()?.0;
            Ok(Finding::of(pass.entropy / context.examples()?))
        },
        ..FAMILY
    },
];

fn margin(context: &Context) -> Computed<Finding> {
    let found = context.shared::<SampleMargin>()?.0;
    Ok(match context.options.margin {
        Some(given) => Finding::of(given).note("set by --margin").detail("percentile", found),
        None => Finding::of(found),
    })
}

/// The ramp loss of all the training examples at γ.
pub(crate) fn ramp_loss(context: &Context) -> Computed<f64> {
    let pass = context.shared::<TrainPass>()?;
    Ok(Ramp::new(pass.0.margins.iter().copied()).loss(context.margin()?))
}

/// Margins arranged so that the ramp loss at any γ takes one binary search.
pub(crate) struct Ramp {
    /// In rising order, with errors raised to zero.
    margins: Vec<f64>,
    /// `sums[i]` adds up the first `i` margins.
    sums: Vec<f64>,
}

impl Ramp {
    pub fn new(margins: impl Iterator<Item = f64>) -> Self {
        let mut margins: Vec<f64> = margins.map(|margin| margin.max(0.0)).collect();
        margins.sort_unstable_by(f64::total_cmp);
        let mut sums = vec![0.0];
        for (index, margin) in margins.iter().enumerate() {
            sums.push(sums[index] + margin);
        }
        Self { margins, sums }
    }

    pub fn loss(&self, gamma: f64) -> f64 {
        let below = self.margins.partition_point(|&margin| margin < gamma);
        (below as f64 - self.sums[below] / gamma) / self.margins.len() as f64
    }
}
