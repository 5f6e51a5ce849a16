//! The Hessian's top eigenvalue, trace and spectral density.

use std::ops::Range;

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

const FAMILY: Measure = Measure {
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
        compute: top,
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
        notes: "Exact for a chain of dense layers and ReLU, where the standard error only allows for \
                round-off. Otherwise it is the mean of zᵀHz over vectors z of random signs, each with \
                its own 64 examples, drawn until the standard error is 1% or the budget is spent. \
                `layers` gives each layer's part.",
        compute: trace,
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
];

/// The top eigenvalue of a block, whose residual is widened by round-off.
fn settled(hessian: &mut Hessian, sample: &Sample, block: Range<usize>) -> Computed<Top> {
    let is_cheap = hessian.cost * (sample.members.len() as f64) < 1e9;
    let round_off = ROUND_OFF * hessian.coarseness;
    let residual = f64::max(if is_cheap { 1e-5 } else { 1e-3 }, round_off / 16.0);
    let stop = Stop { residual, gain: 0.0, max_steps: 200 };
    let mut top = hessian.top(sample, block, stop)?;
    if !top.ritz.converged {
        return skip(format_args!("the top eigenvalue did not settle in {} steps", stop.max_steps));
    }
    top.ritz.residual += round_off * top.ritz.value.abs();
    Ok(top)
}

fn sample_within(hessian: &Hessian, budget: f64) -> Sample {
    hessian.importance.sample(affordable(budget, hessian.cost, [FEWEST_EXAMPLES, usize::MAX]))
}

fn top(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, "Hessian's top")?;
    hessian.expect(TOP_PRODUCTS);
    let (sample, all) = (sample_within(&hessian, PRODUCT_BUDGET), 0..hessian.layers.len());
    let Top { ritz, standard_error } = settled(&mut hessian, &sample, all)?;
    let finding = Finding::of(ritz.value).detail("residual", ritz.residual);
    Ok(sample.disclosed(finding.detail("products", ritz.coefficients.len()), standard_error))
}

fn top_layer(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, "Hessian by layer")?;
    let layers = hessian.layers;
    hessian.expect(TOP_PRODUCTS * layers.len());
    let sample = sample_within(&hessian, 0.5 * PRODUCT_BUDGET / layers.len() as f64);
    let (mut rows, mut largest) = (Vec::new(), (f64::MIN, 0.0));
    for (index, layer) in layers.iter().enumerate() {
        let Top { ritz, standard_error } = settled(&mut hessian, &sample, index..index + 1)?;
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

fn trace(context: &Context) -> Computed<Finding> {
    let graph = context.model().map(|model| &model.graph);
    let is_dense = graph.is_ok_and(|it| it.is_dense_relu_chain() && it.outputs() <= DENSE_OUTPUTS);
    if is_dense { summed_trace(context) } else { probed_trace(context) }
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
    let sample = context.importance()?.sample(count);
    let traces = dense_trace::by_example(context, &sample)?;
    let parts = traces.iter().map(|traces| sample.mean(traces));
    let parts = Vec::from_iter(parts.map(|(sum, error)| (sum, error.hypot(TRACE_ROUND_OFF * sum))));
    Ok(sample.disclosed(trace_of(&model.layers, &parts), parts[model.layers.len()].1))
}

pub(super) fn probed_trace(context: &Context) -> Computed<Finding> {
    let mut hessian = Hessian::of(context, "Hessian's trace")?;
    let layers = hessian.layers;
    let most = affordable(TRACE_BUDGET, hessian.cost * PROBE_EXAMPLES as f64, [TRACE_ROUND, 8192]);
    hessian.expect(most.div_ceil(TRACE_ROUND));
    let mut means = vec![Mean::default(); layers.len() + 1];
    let probes = loop {
        hessian.probe_trace(TRACE_ROUND, &mut means)?;
        let whole = means[layers.len()];
        // The draws are skewed, so a small spread among the first few is not to be believed.
        let is_sure = whole.count >= 4 * TRACE_ROUND
            && whole.standard_error() <= TRACE_ERROR * whole.value.abs();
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
    let mut hessian = Hessian::of(context, "Hessian's spectrum")?;
    // One probe's picture of the bulk sharpens as the number of weights grows.
    let size = parameters(hessian.layers);
    let probes = affordable(1e6, size as f64, [2, 8]);
    let sample = sample_within(&hessian, DENSITY_BUDGET / (probes * DENSITY_STEPS) as f64);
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
