//! Measures of the single examples' gradients.

use gengap_kernels::vectorized;

use crate::Invariance::{Permutation, UnitRescaling};
use crate::lanczos::{add_scaled, dot};
use crate::probe::{Sample, Weighted, Worker, affordable, inner, parameters, tensors};
use crate::sources::JIANG_2020;
use crate::{Computed, Context, Cost, Finding, Measure, Need};

/// In multiply-adds, for each measure.
const BUDGET: f64 = 5e11;
const EXAMPLES: [usize; 2] = [256, usize::MAX];

const FAMILY: Measure = Measure {
    needs: &[Need::Data],
    cost: Cost::Costly,
    in_parameters: true,
    ..Measure::in_family("Gradients")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "gradient_noise",
        summary: "How much the examples' gradients disagree at the final weights",
        formula: "the mean of ‖∇ℓ_i − ∇L‖², where ℓ_i is one training example's loss and L \
                  their mean",
        source: JIANG_2020,
        notes: "The source's \"grad noise final\", summed over all weights and biases. A batch \
                of b independent examples has 1/b of this variance.",
        invariances: &[Permutation],
        compute: gradient_noise,
        ..FAMILY
    },
    Measure {
        id: "fisher_rao",
        summary: "The weights' length in the geometry of the loss",
        formula: "√(the mean of ⟨θ, ∇ℓ_i⟩²), where θ holds all weights and biases and ℓ_i is \
                  one training example's loss",
        source: "Liang, Poggio, Rakhlin and Stokes 2019, \"Fisher-Rao Metric, Geometry, and \
                 Complexity of Neural Networks\" (arXiv 1711.01530)",
        notes: "The empirical form, with the true labels. For L ReLU layers without biases, \
                ⟨θ, ∇ℓ⟩ = L·⟨f, ∂ℓ/∂f⟩. Under cross-entropy, `model` is the form with labels \
                drawn from the network's own softmax.",
        invariances: &[Permutation, UnitRescaling],
        compute: fisher_rao,
        ..FAMILY
    },
];

fn gradient_noise(context: &Context) -> Computed<Finding> {
    let backend = context.backend()?;
    // One example at a time is bound by sweeps over the weights, not by arithmetic.
    let cost = 3.0 * backend.forward_cost() + 100.0 * parameters(backend.parameters()?) as f64;
    context.sampled(affordable(BUDGET, cost, EXAMPLES), |sample| noise_in(context, sample))
}

fn noise_in(context: &Context, sample: &Sample) -> Computed<Finding> {
    let (layers, loss) = (context.backend()?.parameters()?, context.objective()?);
    let mut workers = context.workers("gradients")?;
    let mut total: Vec<Vec<f64>> = tensors(layers).map(|tensor| vec![0.0; tensor.len()]).collect();
    let mut squares = Vec::new();
    let work = |worker: &mut Worker, job: usize| {
        worker.clear_sums();
        worker.add_gradient(None, loss, &Weighted::once(&[sample.members[job].example]))?;
        Ok((inner(&worker.sums, &worker.sums), sample.members[job].weight / sample.of as f64))
    };
    workers.run(sample.members.len(), work, |worker, (square, share)| {
        squares.push(square);
        for (total, gradient) in total.iter_mut().zip(tensors(&worker.sums)) {
            vectorized!(add_scaled(total, share, gradient));
        }
    })?;
    let (mean_square, standard_error) = sample.mean(&squares);
    // A sample's mean gradient is too long, by its own variance.
    let variances =
        sample.members.iter().zip(&squares).map(|(p, square)| p.weight * (p.weight - 1.0) * square);
    let excess = variances.sum::<f64>() / (sample.of as f64).powi(2);
    let squared_mean = (total.iter().map(|total| dot(total, total)).sum::<f64>() - excess).max(0.0);
    let noise = if mean_square < squared_mean { 0.0 } else { mean_square - squared_mean };
    Ok(sample
        .disclosed(Finding::of(noise).detail("gradient_norm", squared_mean.sqrt()), standard_error))
}

fn fisher_rao(context: &Context) -> Computed<Finding> {
    let count = affordable(BUDGET, 3.0 * context.backend()?.forward_cost(), EXAMPLES);
    let (layers, loss) = (context.backend()?.parameters()?, context.objective()?);
    context.sampled(count, |sample| {
        let (slopes, curvatures): (Vec<f64>, Vec<f64>) = context
            .workers("Fisher-Rao")?
            .along(loss, sample, layers)?
            .into_iter()
            .map(|[slope, curvature]| (slope * slope, curvature))
            .unzip();
        let (square, error) = sample.mean(&slopes);
        let mut finding = Finding::of(square.sqrt());
        if loss == Some(gengap_core::Loss::CrossEntropy) {
            finding = finding.detail("model", sample.mean(&curvatures).0.sqrt());
        }
        Ok(sample.disclosed(finding, error / (2.0 * square.sqrt())))
    })
}
