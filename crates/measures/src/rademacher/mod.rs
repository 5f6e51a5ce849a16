//! Lower estimates of Rademacher complexity, by fitting random signs within a paper's own class.
//!
//! Whatever member of the class the search ends on, its score is at most the supremum. So a poor
//! search makes the estimate low, and never high.

mod alpha_ball;
#[cfg(test)]
mod tests;
mod unit_radii;

use gengap_core::random::{sign, stream};

use crate::probe::Mean;
use crate::{Context, Cost, Finding, Measure, Need, skip};

/// Up to this many examples, every pattern of signs is tried.
const ENUMERATED: usize = 8;

pub(crate) const MEASURES: &[Measure] = &[Measure {
    id: "rademacher_lower",
    summary: "How well the papers' own classes of networks can be made to fit random signs",
    formula: "E_ε max_g (1/n)·Σ ε_i·g(z_i), with the maximum found by projected ascent. With \
              two hidden layers, g is the ramp loss of a network whose first-layer rows and \
              middle weights are no further from their start, and whose output columns are no \
              longer, than the trained one's. With one hidden layer, g is a one-output network \
              with Σ|u_j|·â_j at most dropout_alpha",
    source: "the classes of Singh, Golatkar and Verma, and of Arora, Bartlett, Mianjy and \
             Srebro (arXiv 2003.03397)",
    notes: "A valid upper bound on the class's complexity cannot lie below it by more than a \
            few standard errors. Compare it with three_layer_bound, whose class has no biases, \
            or with dropout_rademacher. Up to 8 examples, every pattern of signs is tried.",
    needs: &[Need::DenseRelu, Need::Data],
    invariances: &[],
    cost: Cost::Costly,
    compute: |context| match context.model()?.layers.len() - 1 {
        1 => alpha_ball::estimate(context),
        2 => unit_radii::estimate(context),
        hidden => skip(format_args!("the papers' classes have 1 or 2 hidden layers, not {hidden}")),
    },
    ..Measure::in_family("Rademacher complexity from below")
}];

/// Patterns of signs, each of which stands for its opposite too.
struct Signs {
    examples: usize,
    pairs: usize,
    seed: u64,
}

impl Signs {
    /// `pairs` random patterns, or all of them on few examples.
    fn new(context: &Context, examples: usize, pairs: usize) -> Self {
        let pairs = if examples <= ENUMERATED { 1 << (examples - 1) } else { pairs };
        Self { examples, pairs, seed: context.options.seed }
    }

    fn pattern(&self, pair: usize) -> Vec<f32> {
        if self.examples <= ENUMERATED {
            return (0..self.examples)
                .map(|bit| if (pair >> bit) & 1 == 0 { 1.0 } else { -1.0 })
                .collect();
        }
        let mut stream = stream(self.seed, "rademacher signs", pair as u64);
        (0..self.examples).map(|_| sign(&mut stream)).collect()
    }

    /// `scale` times the mean of one score for each pair.
    fn finding(&self, scores: Mean, scale: f64, class: &str) -> Finding {
        let error = if self.examples <= ENUMERATED { 0.0 } else { scores.standard_error() };
        Finding::of(scale * scores.value)
            .standard_error(scale * error)
            .detail("class", class)
            .detail("sign_patterns", 2 * self.pairs)
            .detail("examples", self.examples)
    }
}
