//! The Hessian's top eigenvalue, trace and spectral density.

use std::ops::Range;

use gengap_core::backend::Curvature;
use gengap_core::memory;
use gengap_core::model::Layer;
use serde_json::json;

use super::dense_trace;
use super::hessian::{Hessian, PROBE_EXAMPLES, Top};
use crate::Invariance::Permutation;
use crate::lanczos::Stop;
use crate::probe::{Mean, Sample, affordable, parameters};
use crate::{Computed, Context, Cost, Finding, Measure, Need, skip};

/// Multiply-adds for one product towards a top eigenvalue, for the trace, and for the density.
const PRODUCT_BUDGET: f64 = 1.5e11;
const TRACE_BUDGET: f64 = 1e12;
const DENSITY_BUDGET: f64 = 1e12;
/// About how many products a top eigenvalue takes.
const TOP_PRODUCTS: usize = 40;
const FEWEST_EXAMPLES: usize = 256;
/// The trace is done when its standard error is this share of it.
const TRACE_ERROR: f64 = 0.01;
const TRACE_ROUND: usize = 64;
/// With more outputs, a backward pass for each costs more than random probes do.
const DENSE_OUTPUTS: usize = 128;
/// The error allowed for f32 in a summed trace, which has no other: it can flip a ReLU at its kink.
const TRACE_ROUND_OFF: f64 = 1e-4;
const DENSITY_STEPS: usize = 48;
/// The error of products in f32, which no residual of the iteration can see.
const ROUND_OFF: f64 = 2e-6;

const EIGENVALUES: usize = 5;
const SCHRAUDOLPH: &str = "Schraudolph 2002, \"Fast Curvature Matrix-Vector Products for Second-Order \
    Gradient Descent\"";

pub(super) const FAMILY: Measure = Measure {
    source: "Yao, Gholami, Keutzer and Mahoney 2020, \"PyHessian: Neural Networks Through the Lens \
             of the Hessian\" (arXiv 1912.07145)",
    needs: &[Need::Data],
    invariances: &[Permutation],
    cost: Cost::Costly,
    in_parameters: true,
    ..Measure::in_family("Curvature")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "hessian_top",
        summary: "The training loss's curvature in its sharpest direction",
        formula: "the largest eigenvalue of H, the Hessian of the mean training loss in all weights and \
                  biases",
        notes: "By Lanczos on exact products with H, without dropout or weight decay. An eigenvalue \
                lies within `residual` of the value. A large network gets a weighted sample of the \
                examples and a standard error; a sample's top eigenvalue tends to be a little high.",
        compute: |context| top(context, Curvature::Hessian),
        ..FAMILY
    },
    Measure {
        id: "hessian_eigenvalues",
        summary: "The Hessian's largest few eigenvalues",
        formula: "the k-th largest eigenvalue of H, where k is --eigenvalues or 5",
        notes: "`eigenvalues` lists all k, or as many as are positive. Each is found as hessian_top is, \
                once the eigenvectors before it are taken out, so each residual includes theirs.",
        compute: eigenvalues,
        ..FAMILY
    },
    Measure {
        id: "hessian_top_layer",
        summary: "The sharpest curvature within any one layer",
        formula: "max_l of the largest eigenvalue of H_ll, layer l's diagonal block of the Hessian",
        notes: "`layers` gives each layer's own value, found as hessian_top is. The layers share one \
                budget, so they get a sample of the examples sooner.",
        compute: top_layer,
        ..FAMILY
    },
    Measure {
        id: "hessian_trace",
        summary: "The training loss's curvature, summed over all directions",
        formula: "tr H, for the Hessian H of the mean training loss",
        notes: "Exact for a chain of dense layers and ReLU with up to 128 outputs, where the standard error only allows for \
                round-off. Otherwise it is the mean of zᵀHz over vectors z of random signs, each with \
                its own 64 examples, drawn until the standard error is 1% or the budget is spent. \
                `layers` gives each layer's part.",
        compute: |context| trace(context, Curvature::Hessian),
        ..FAMILY
    },
    Measure {
        id: "hessian_density",
        summary: "The Hessian's least eigenvalue, with the spread of all of them",
        formula: "the least node of the stochastic Lanczos quadrature of the Hessian's spectrum",
        notes: "`density` lists (eigenvalue, weight) pairs whose weights sum to 1, and the report \
                draws them. The least node approaches the least eigenvalue from above. A sample of \
                the examples has a wider spectrum than all of them.",
        compute: density,
        ..FAMILY
    },
    Measure {
        id: "gauss_newton_top",
        summary: "The sharpest curvature that the loss gives to the network's outputs",
        formula: "the largest eigenvalue of G = the mean of JᵀAJ, where J is the outputs' Jacobian in the \
                  weights and A the loss's Hessian in the outputs",
        source: SCHRAUDOLPH,
        notes: "Found as hessian_top is. Under cross-entropy G is the Fisher information.",
        compute: |context| top(context, Curvature::GaussNewton),
        ..FAMILY
    },
    Measure {
        id: "gauss_newton_trace",
        summary: "That curvature, summed over all directions",
        formula: "tr G, for the Gauss–Newton matrix G of gauss_newton_top",
        source: SCHRAUDOLPH,
        notes: "Found as hessian_trace is, which it equals in a chain of dense layers and ReLU.",
        compute: |context| trace(context, Curvature::GaussNewton),
        ..FAMILY
    },
];

/// The top eigenvalue of a block, whose residual is widened by round-off.
fn settled(
    context: &Context,
    hessian: &mut Hessian,
    sample: &Sample,
    block: Range<usize>,
    removes: bool,
) -> Computed<Top> {
    let is_cheap = hessian.cost * (sample.members.len() as f64) < 1e9;
    let round_off = ROUND_OFF * hessian.coarseness;
    let wanted = context.options.tolerance.unwrap_or(if is_cheap { 1e-5 } else { 1e-3 });
    // A looser residual is met at the second eigenvalue, before the first has shown. And what is left
    // of a removed eigenvector passes into the smaller eigenvalues.
    let wanted = wanted.min(if removes { 1e-3 } else { 5e-3 });
    let stop = Stop { residual: wanted.max(round_off / 16.0), gain: 0.0, max_steps: 200 };
    let mut top = hessian.top(sample, block, stop, removes)?;
    if !top.ritz.converged {
        return skip(format_args!("the top eigenvalue did not settle in {} steps", stop.max_steps));
    }
    top.ritz.residual += round_off * top.ritz.value.abs();
    Ok(top)
}

fn within(hessian: &Hessian, budget: f64) -> usize {
    affordable(budget, hessian.cost, [FEWEST_EXAMPLES, usize::MAX])
}

pub(super) fn top(context: &Context, matrix: Curvature) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, matrix, "the top eigenvalue")?;
    hessian.expect(TOP_PRODUCTS);
    context.sampled(within(&hessian, PRODUCT_BUDGET), |sample| {
        let all = 0..hessian.layers.len();
        let Top { ritz, standard_error } = settled(context, &mut hessian, sample, all, false)?;
        let finding = Finding::of(ritz.value).detail("residual", ritz.residual);
        Ok(sample.disclosed(finding.detail("products", ritz.coefficients.len()), standard_error))
    })
}

fn eigenvalues(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, Curvature::Hessian, "the top eigenvalues")?;
    let count = context.options.eigenvalues.unwrap_or(EIGENVALUES).min(parameters(hessian.layers));
    memory::check_more(4 * count * parameters(hessian.layers), "ask for fewer --eigenvalues")
        .or_else(|error| skip(error.cause()))?;
    hessian.expect(2 * count * TOP_PRODUCTS);
    context.sampled(within(&hessian, PRODUCT_BUDGET / count as f64), |sample| {
hessian.forget();
let (mut found, mut residual) = (Vec::new(), 0.0);
for index in 1..=count {
let all = 0..hessian.layers.len();
let top = settled(context, &mut hessian, sample, all, index < count)?;
residual += top.ritz.residual;
// An eigenvalue that was removed has become 0.
if top.ritz.value <= residual {
break;
}
found.push([top.ritz.value, residual, top.standard_error]);
}
found.sort_by(|a, b| b[0].total_cmp(&a[0]));
let Some(&[last, _, error]) = found.last() else { return skip("no eigenvalue is positive") };
let rows = found.iter().map(|[value, residual, error]| json!({"value": value, "residual": residual, "standard_error": error}));
Ok(sample.disclosed(Finding::of(last).detail("eigenvalues", Vec::from_iter(rows)), error))
})
}

fn top_layer(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, Curvature::Hessian, "the Hessian by layer")?;
    let layers = hessian.layers;
    hessian.expect(TOP_PRODUCTS * layers.len());
    let sample =
        hessian.importance.sample(within(&hessian, 0.5 * PRODUCT_BUDGET / layers.len() as f64));
    let (mut rows, mut largest) = (Vec::new(), (f64::MIN, 0.0));
    for (index, layer) in layers.iter().enumerate() {
        let Top { ritz, standard_error } =
            settled(context, &mut hessian, &sample, index..index + 1, false)?;
        rows.push(json!({
            "name": layer.name,
            "value": ritz.value,
            "residual": ritz.residual,
            "standard_error": standard_error,
        }));
        if ritz.value > largest.0 {
            largest = (ritz.value, standard_error);
        }
    }
    Ok(sample.disclosed(Finding::of(largest.0).detail("layers", rows), largest.1))
}

/// In a chain of dense layers and ReLU the two matrices have one diagonal.
fn trace(context: &Context, matrix: Curvature) -> Computed<Finding> {
    let graph = context.model().map(|model| &model.graph);
    let is_dense = graph.is_ok_and(|it| it.is_dense_relu_chain() && it.outputs() <= DENSE_OUTPUTS);
    if is_dense {
        return summed_trace(context);
    }
    let mut hessian = Hessian::of(context, matrix, "the trace")?;
    // For a tiny network, the whole diagonal costs less than the probes.
    let (size, examples) = (parameters(hessian.layers), hessian.importance.examples());
    if size * examples.div_ceil(PROBE_EXAMPLES) > probes_bought(&hessian) / 4 {
        return probed_trace(context, hessian);
    }
    hessian.expect(size);
    let traces = hessian.exact_traces()?;
    let parts = traces.iter().copied().chain([traces.iter().sum()]);
    let parts =
        Vec::from_iter(parts.map(|it| (it, TRACE_ROUND_OFF * hessian.coarseness * it.abs())));
    Ok(trace_of(hessian.layers, &parts).detail("examples", examples))
}

fn probes_bought(hessian: &Hessian) -> usize {
    affordable(TRACE_BUDGET, hessian.cost * PROBE_EXAMPLES as f64, [TRACE_ROUND, 8192])
}

/// `parts` holds a value and its standard error for each layer, and then for the whole.
fn trace_of(layers: &[Layer], parts: &[(f64, f64)]) -> Finding {
    let rows = layers.iter().zip(parts).map(|(layer, (value, error))| {
        json!({"name": layer.name, "value": value, "standard_error": error})
    });
    let (value, error) = parts[layers.len()];
    Finding::of(value).standard_error(error).detail("layers", rows.collect::<Vec<_>>())
}

fn summed_trace(context: &Context) -> Computed<Finding> {
    let model = context.model()?;
    let later = parameters(&model.layers[1..]);
    let cost = (model.layers[0].parameters() + (1 + model.graph.outputs()) * later) as f64;
    let count = affordable(TRACE_BUDGET, cost, [FEWEST_EXAMPLES, usize::MAX]);
    context.sampled(count, |sample| {
        let traces = dense_trace::by_example(context, sample)?;
        let parts = traces.iter().map(|traces| sample.mean(traces));
        let parts =
            Vec::from_iter(parts.map(|(sum, error)| (sum, error.hypot(TRACE_ROUND_OFF * sum))));
        Ok(sample.disclosed(trace_of(&model.layers, &parts), parts[model.layers.len()].1))
    })
}

pub(super) fn probed_trace(context: &Context, mut hessian: Hessian) -> Computed<Finding> {
    let (layers, tolerance) = (hessian.layers, context.options.tolerance);
    let bought = probes_bought(&hessian);
    // A trace near zero reaches no relative tolerance.
    let (round, most) = (bought.min(TRACE_ROUND), tolerance.map_or(bought, |_| 16 * bought));
    // The draws are skewed, so a small spread among the first few is not to be believed.
    let least = if tolerance.is_some() { round } else { 4 * round };
    hessian.expect(bought.div_ceil(round));
    let mut means = vec![Mean::default(); layers.len() + 1];
    let probes = loop {
        hessian.probe_trace(round, &mut means)?;
        let whole = means[layers.len()];
        let is_sure = whole.count >= least
            && whole.standard_error() <= tolerance.unwrap_or(TRACE_ERROR) * whole.value.abs();
        if is_sure || whole.count >= most || !whole.value.is_finite() {
            break whole.count;
        }
    };
    let parts = Vec::from_iter(means.iter().map(|mean| (mean.value, mean.standard_error())));
    Ok(trace_of(layers, &parts)
        .detail("probes", probes)
        .detail("examples_per_probe", PROBE_EXAMPLES))
}

fn density(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, Curvature::Hessian, "the Hessian's spectrum")?;
    // One probe's picture of the bulk sharpens as the number of weights grows.
    let size = parameters(hessian.layers);
    let probes = affordable(1e6, size as f64, [2, 8]);
    let sample = hessian
        .importance
        .sample(within(&hessian, DENSITY_BUDGET / (probes * DENSITY_STEPS) as f64));
    hessian.expect(probes * DENSITY_STEPS);
    let mut nodes = Vec::new();
    for probe in 0..probes {
        let found = hessian.quadrature(&sample, probe as u64, DENSITY_STEPS)?;
        nodes.extend(found.into_iter().map(|[value, weight]| [value, weight / probes as f64]));
    }
    nodes.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let finding = Finding::of(nodes[0][0]).detail("size", size).detail("probes", probes);
    Ok(sample.disclosed(finding.detail("density", nodes), f64::NAN))
}
