//! The three-layer paper's class: a radius for each first-layer row, middle weight and output column.

use gengap_core::backend::Native;
use gengap_core::model::{Graph, Layer};
use gengap_core::random::{Rng, SliceRandom, Stream, permutation, stream};
use gengap_core::{Observer, Result};
use gengap_kernels::pointwise::add_scaled;

use super::Signs;
use crate::lanczos::dot;
use crate::probe::{Mean, Worker, Workers, affordable, labels};
use crate::{Computed, Context, Finding};

/// In multiply-adds.
const BUDGET: f64 = 3e12;
/// Further restarts, patterns and epochs are bought only within this smaller budget.
const SPARE_BUDGET: f64 = 3e10;
const FEWEST_PAIRS: usize = 4;
const FEWEST_EPOCHS: usize = 4;
const BATCH: usize = 512;
const MOMENTUM: f32 = 0.8;

pub(super) fn estimate(context: &Context) -> Computed<Finding> {
    let (model, data) = (context.model()?, context.train()?);
    let (labels, gamma) = (labels(data.targets())?, context.margin()?);
    let bare =
        |layers: &[Layer]| Vec::from_iter(layers.iter().map(|l| Layer { bias: None, ..l.clone() }));
    let class = Class::around(bare(&model.layers), bare(context.init()?));
    let graph = Graph::chain(&class.trained)?;

    // A step on tiny layers costs its overhead, whatever its arithmetic.
    let cost = 4.0 * context.backend()?.forward_cost() + 2e4;
    let least = (2 * FEWEST_PAIRS * FEWEST_EPOCHS) as f64;
    let count = affordable(BUDGET, cost * least, [1024, labels.len()]);
    let mut examples =
        permutation(labels.len(), &mut stream(context.options.seed, "rademacher sample", 0));
    examples.truncate(count);
    let epoch = cost * count as f64;
    let epochs = affordable(BUDGET, epoch * (2 * FEWEST_PAIRS) as f64, [FEWEST_EPOCHS, 60]);
    let run = epoch * epochs as f64;
    let signs = Signs::new(context, count, affordable(SPARE_BUDGET, 8.0 * run, [FEWEST_PAIRS, 32]));
    let starts = affordable(SPARE_BUDGET, 2.0 * run * signs.pairs as f64, [1, 4]);

    let search = Search {
        class: &class,
        examples: &examples,
        labels,
        gamma,
        epochs,
        observer: context.observer,
    };
    let work = |worker: &mut Worker, job: usize| {
        let mut stream = stream(signs.seed, "rademacher search", job as u64);
        let mut pattern = vec![0.0; labels.len()];
        for (&example, sign) in examples.iter().zip(signs.pattern(job / 2)) {
            pattern[example] = if job.is_multiple_of(2) { sign } else { -sign };
        }
        (0..starts).try_fold(f64::MIN, |best, start| {
            Ok(best.max(search.best(worker, &pattern, start, &mut stream)?))
        })
    };
    let mut found = Vec::new();
    let backend = Native::new(&graph, &class.trained, data);
    let mut workers = Workers::new("random signs", &backend, context.observer, context.budget)?;
    workers.run(2 * signs.pairs, work, |_, score| found.push(score))?;
    // What a pattern gains by the mere sum of its signs, its opposite loses.
    let mut scores = Mean::default();
    found.chunks(2).for_each(|pair| scores.add(0.5 * (pair[0] + pair[1])));

    // By Jensen's inequality, more examples can only raise the expected supremum of the sum.
    let mut finding = signs.finding(scores, count as f64 / labels.len() as f64, "three_layer");
    if count < labels.len() {
        finding = finding.note(format_args!(
            "signs were fitted on {count} of the {} examples, which lowers the estimate",
            labels.len()
        ));
    }
    if model.layers.iter().any(|layer| layer.bias.is_some()) {
        finding = finding.note("the class has no biases");
    }
    Ok(finding)
}

/// The smallest class of the paper's form that holds the trained network.
struct Class {
    trained: Vec<Layer>,
    init: Vec<Layer>,
    /// How far each row of the first layer may be from its start.
    rows: Vec<f32>,
    /// How long each column of the last layer may be.
    columns: Vec<f32>,
}

impl Class {
    fn around(trained: Vec<Layer>, init: Vec<Layer>) -> Self {
        let width = trained[0].columns();
        let rows = trained[0].weight.chunks(width).zip(init[0].weight.chunks(width));
        let rows =
            rows.map(|(row, start)| length(row.iter().zip(start).map(|(a, b)| a - b))).collect();
        let (last, units) = (&trained[2].weight, trained[2].columns());
        let columns =
            (0..units).map(|unit| length(last[unit..].iter().step_by(units).copied())).collect();
        Self { trained, init, rows, columns }
    }

    /// Moves each row, middle weight and column by `rate` times its radius along `trend`, and then
    /// back into the class.
    fn step(&self, layers: &mut [Layer], trend: &[Layer], rate: f32) {
        let width = layers[0].columns();
        let rows = layers[0].weight.chunks_mut(width).zip(trend[0].weight.chunks(width));
        for ((row, trend), (start, &radius)) in
            rows.zip(self.init[0].weight.chunks(width).zip(&self.rows))
        {
            add_scaled(-1.0, start, row);
            step_in_ball(row, trend, radius, rate);
            add_scaled(1.0, start, row);
        }
        let middle = layers[1].weight.iter_mut().zip(&trend[1].weight);
        for ((weight, &trend), (&start, &trained)) in
            middle.zip(self.init[1].weight.iter().zip(&self.trained[1].weight))
        {
            let (radius, sign) =
                ((trained - start).abs(), f32::from(trend > 0.0) - f32::from(trend < 0.0));
            *weight = (*weight + rate * radius * sign).max(start - radius).min(start + radius);
        }
        let units = self.columns.len();
        for (unit, &radius) in self.columns.iter().enumerate() {
            let column =
                |layer: &Layer| Vec::from_iter(layer.weight[unit..].iter().step_by(units).copied());
            let mut moved = column(&layers[2]);
            step_in_ball(&mut moved, &column(&trend[2]), radius, rate);
            layers[2].weight[unit..]
                .iter_mut()
                .step_by(units)
                .zip(moved)
                .for_each(|(w, moved)| *w = moved);
        }
    }
}

fn length(values: impl Iterator<Item = f32>) -> f32 {
    values.map(|value| f64::from(value).powi(2)).sum::<f64>().sqrt() as f32
}

fn step_in_ball(point: &mut [f32], trend: &[f32], radius: f32, rate: f32) {
    let factor = rate * radius / dot(trend, trend).sqrt() as f32;
    if factor.is_finite() {
        add_scaled(factor, trend, point);
    }
    let reach = dot(point, point).sqrt() as f32;
    if reach > radius {
        point.iter_mut().for_each(|value| *value *= radius / reach);
    }
}

struct Search<'a> {
    class: &'a Class,
    examples: &'a [usize],
    labels: &'a [u32],
    gamma: f64,
    epochs: usize,
    observer: &'a dyn Observer,
}

impl Search<'_> {
    /// The best mean of sign × ramp loss met on one ascent. The first starts from the trained
    /// network, and later ones a long random step from it.
    fn best(
        &self,
        worker: &mut Worker,
        signs: &[f32],
        start: usize,
        stream: &mut Stream,
    ) -> Result<f64> {
        let mut layers = self.class.trained.clone();
        let mut trend: Vec<Layer> = layers.iter().map(Layer::zeroed).collect();
        if start > 0 {
            let mut jump = trend.clone();
            jump.iter_mut()
                .flat_map(Layer::values_mut)
                .for_each(|value| *value = stream.random_range(-1.0..1.0));
            self.class.step(&mut layers, &jump, 2.0);
        }
        // Zero output weights are in the class, and make every loss 1.
        let all_wrong = self.examples.iter().map(|&example| f64::from(signs[example])).sum::<f64>();
        let mut best = all_wrong / self.examples.len() as f64;
        let mut order = self.examples.to_vec();
        let batches = order.len().div_ceil(BATCH);
        let steps = (self.epochs * batches) as f32;
        for epoch in 0..self.epochs {
            if batches == 1 {
                best = best.max(self.score(worker, &layers, signs)?);
            }
            order.shuffle(stream);
            for (index, batch) in order.chunks(order.len().div_ceil(batches)).enumerate() {
                self.observer.check()?;
                let left = 1.0 - (epoch * batches + index) as f32 / steps;
                // The ramp is flat almost everywhere, so the ascent follows a step with long tails.
                let width = self.gamma * f64::from(0.25 + 0.75 * left);
                worker.clear_sums();
                worker.add_margin_gradient(
                    Some(&layers),
                    batch,
                    self.labels,
                    |example, margin| {
                        -f64::from(signs[example])
                            / (1.0 + ((margin - 0.5 * self.gamma) / width).powi(2))
                    },
                )?;
                for (trend, sum) in trend.iter_mut().zip(&worker.sums) {
                    trend
                        .weight
                        .iter_mut()
                        .zip(&sum.weight)
                        .for_each(|(t, sum)| *t = MOMENTUM * *t + sum);
                }
                self.class.step(&mut layers, &trend, left * (2.0 / steps.sqrt()).min(0.5));
            }
        }
        Ok(best.max(self.score(worker, &layers, signs)?))
    }

    fn score(&self, worker: &mut Worker, layers: &[Layer], signs: &[f32]) -> Result<f64> {
        let margins = worker
            .margins(Some(layers), self.examples, self.labels)?
            .into_iter()
            .zip(self.examples);
        let terms = margins.map(|(margin, &at)| {
            f64::from(signs[at]) * (1.0 - margin / self.gamma).clamp(0.0, 1.0)
        });
        Ok(terms.sum::<f64>() / self.examples.len() as f64)
    }
}
