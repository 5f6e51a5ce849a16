//! How far the weights can be disturbed, at random or on purpose, before training error rises.

use gengap_core::backend::Weighted;
use gengap_core::model::Layer;
use gengap_core::random::{Rng, Stream, normal, stream};
use gengap_core::{Loss, Result};
use gengap_kernels::pointwise::add_scaled;

use crate::context::TrainPass;
use crate::probe::{
    Mean, Worker, Workers, affordable, inner, labels, parameters, tensors, tensors_mut,
};
use crate::{Computed, Context, Shared, skip};

/// The rise in training error that defines a radius.
pub(super) const RISE: f64 = 0.1;
/// The ε that keeps a magnitude-aware disturbance from vanishing with its weight.
pub(super) const FLOOR: f64 = 1e-3;
/// Multiply-adds for trying one radius.
const BUDGET: f64 = 1e11;
/// About how many radii a search tries.
const TRIES: usize = 8;
const EXAMPLES_PER_DRAW: usize = 512;
const ASCENT_STEPS: usize = 16;
/// For each ascent, how many of its first steps climb cross-entropy. The count of errors heeds only
/// the examples near a boundary and the loss only those far past one, so each has local maxima that
/// the other escapes.
const LOSS_STEPS: [usize; 2] = [0, ASCENT_STEPS / 2];
/// Each step of the ascent adds up the gradients of this many jobs.
const ASCENT_JOBS: usize = 2;
const MAX_DOUBLINGS: usize = 14;
const BISECTIONS: usize = 3;

/// The size of disturbance at which training error has risen by [`RISE`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Radius {
    pub value: f64,
    /// The standard error of its natural logarithm; NaN where there is none.
    pub ln_error: f64,
    /// How many disturbed networks were scored at each size.
    pub draws: usize,
    /// On how many examples each was scored.
    pub examples: usize,
}

/// The standard deviation of Gaussian noise, or with `AWARE` its ratio to each weight.
pub(super) struct Noise<const AWARE: bool>(pub Radius);

/// The half-width of a box of worst cases, or with `AWARE` its ratio to each weight.
pub(super) struct Worst<const AWARE: bool>(pub Radius);

/// A trained classifier with its training examples.
struct Trial<'a> {
    layers: &'a [Layer],
    /// The multiply-adds of one example's forward pass.
    cost: f64,
    labels: &'a [u32],
    /// Whether each example is misclassified before any disturbance.
    wrong: Vec<bool>,
    seed: u64,
    /// The root mean square of the weights.
    size: f64,
}

impl<'a> Trial<'a> {
    fn of(context: &'a Context, task: &'static str) -> Computed<(Self, Workers<'a>)> {
        let (backend, pass) = (context.backend()?, context.shared::<TrainPass>()?);
        let (error, chance) = (pass.0.margin_error(0.0), 1.0 - 1.0 / context.classes()? as f64);
        if error + RISE >= chance {
            return skip(format_args!(
                "training error is {error:.2}, too near that of guessing to rise by {RISE}"
            ));
        }
        let layers = backend.parameters()?;
        let trial = Self {
            layers,
            cost: backend.forward_cost(),
            labels: labels(backend.targets())?,
            wrong: pass.0.margins.iter().map(|&margin| margin <= 0.0).collect(),
            seed: context.options.seed,
            size: (inner(layers, layers) / parameters(layers) as f64).sqrt(),
        };
        Ok((trial, context.workers(task)?))
    }

    /// `count` examples at random, or all of them if there are no more.
    fn examples(&self, count: usize, stream: &mut Stream) -> Vec<usize> {
        match self.labels.len() {
            all if all <= count => (0..all).collect(),
            all => (0..count).map(|_| stream.random_range(0..all)).collect(),
        }
    }

    /// For each example, 1 if `layers` newly gets it wrong, −1 if newly right, else 0.
    fn changes(
        &self,
        worker: &mut Worker,
        layers: &[Layer],
        examples: &[usize],
    ) -> Result<Vec<f64>> {
        let margins = worker.margins(Some(layers), examples, self.labels)?.into_iter();
        let change = |(margin, &at): (f64, &usize)| {
            1.0 - f64::from(margin > 0.0) - f64::from(self.wrong[at])
        };
        Ok(margins.zip(examples).map(change).collect())
    }
}

impl<const AWARE: bool> Shared for Noise<AWARE> {
    fn compute(context: &Context) -> Computed<Self> {
        let (trial, mut workers) = Trial::of(context, "weight noise")?;
        workers.expect(TRIES);
        let layers = trial.layers;
        let examples = EXAMPLES_PER_DRAW.min(trial.labels.len());
        let cost = examples as f64 * trial.cost + 200.0 * parameters(layers) as f64;
        let draws = affordable(BUDGET, cost, [16, 256]);
        // Every σ meets the same noise and examples, so the curve that is searched is smooth.
        let rise = |sigma: f64| {
            let work = |worker: &mut Worker, draw: usize| {
                let mut stream = stream(trial.seed, "weight noise", draw as u64);
                let examples = trial.examples(examples, &mut stream);
                worker.with_spare(|worker, noisy| {
                    for (noisy, weights) in tensors_mut(noisy).zip(tensors(layers)) {
                        for (noisy, &weight) in noisy.iter_mut().zip(weights) {
                            let scaled = sigma * f64::from(weight);
                            let spread = if AWARE {
                                (scaled * scaled + FLOOR * FLOOR).sqrt()
                            } else {
                                sigma
                            };
                            *noisy = weight + (spread * normal(&mut stream)) as f32;
                        }
                    }
                    Ok(trial.changes(worker, noisy, &examples)?.iter().sum::<f64>()
                        / examples.len() as f64)
                })
            };
            let mut mean = Mean::default();
            workers.run(draws, work, |_, rise| mean.add(rise))?;
            Ok([mean.value, mean.standard_error()])
        };
        let [value, ln_error] = crossing(if AWARE { 1.0 } else { trial.size }, rise)?;
        Ok(Self(Radius { value, ln_error, draws, examples }))
    }
}

impl<const AWARE: bool> Shared for Worst<AWARE> {
    fn compute(context: &Context) -> Computed<Self> {
        let (trial, mut workers) = Trial::of(context, "worst-case weights")?;
        workers.expect(TRIES * LOSS_STEPS.len() * (ASCENT_STEPS + 1));
        let cost = trial.cost;
        let scored = affordable(0.5 * BUDGET, cost, [2048, 16_384]);
        let scored = trial.examples(scored, &mut stream(trial.seed, "worst case scoring", 0));
        let ascent = Ascent {
            trial: &trial,
            aware: AWARE,
            examples: affordable(
                BUDGET,
                3.0 * cost * (ASCENT_STEPS * ASCENT_JOBS) as f64,
                [64, 1024],
            ),
            temperature: 0.3 * margin_to_overcome(&context.shared::<TrainPass>()?.0.margins),
        };
        let mut rise_after = |alpha: f64, loss_steps: usize| -> Computed<[f64; 2]> {
            let worst = ascent.within(alpha as f32, loss_steps, &mut workers)?;
            let batches: Vec<_> = scored.chunks(workers.batch()).collect();
            let mut mean = Mean::default();
            workers.run(
                batches.len(),
                |worker, job| trial.changes(worker, &worst, batches[job]),
                |_, changes| changes.into_iter().for_each(|change| mean.add(change)),
            )?;
            let is_sample = scored.len() < trial.labels.len();
            Ok([mean.value, if is_sample { mean.standard_error() } else { f64::NAN }])
        };
        let rise = |alpha: f64| {
            LOSS_STEPS.into_iter().try_fold([f64::NEG_INFINITY; 2], |most, loss_steps| {
                rise_after(alpha, loss_steps)
                    .map(|rise| if rise[0] > most[0] { rise } else { most })
            })
        };
        let [value, ln_error] = crossing(if AWARE { 1.0 } else { trial.size } / 32.0, rise)?;
        Ok(Self(Radius { value, ln_error, draws: 1, examples: scored.len() }))
    }
}

/// The largest margin among the [`RISE`] of the examples that are most nearly wrong. More than that
/// share are right.
fn margin_to_overcome(margins: &[f64]) -> f64 {
    let mut right: Vec<f64> = margins.iter().copied().filter(|&margin| margin > 0.0).collect();
    let rank = ((RISE * margins.len() as f64) as usize).min(right.len() - 1);
    *right.select_nth_unstable_by(rank, f64::total_cmp).1
}

/// Projected ascent, by the signs of averaged gradients, on a smooth count of the errors.
struct Ascent<'a> {
    trial: &'a Trial<'a>,
    aware: bool,
    /// For each job of each step.
    examples: usize,
    /// The scale of margins at which the count is first smoothed.
    temperature: f64,
}

impl Ascent<'_> {
    /// The worst weights found within `alpha`, or `alpha·(|w| + ε)`, of each weight w.
    fn within(&self, alpha: f32, loss_steps: usize, workers: &mut Workers) -> Computed<Vec<Layer>> {
        let Trial { layers, labels, seed, .. } = *self.trial;
        let mut worst = layers.to_vec();
        let mut trend: Vec<Layer> = worst.iter().map(Layer::zeroed).collect();
        for step in 0..ASCENT_STEPS {
            let left = 1.0 - step as f32 / ASCENT_STEPS as f32;
            let temperature = self.temperature * f64::from(0.25 + 0.75 * left);
            let work = |worker: &mut Worker, job: usize| {
                let mut stream = stream(seed, "worst case", (step * ASCENT_JOBS + job) as u64);
                let examples = self.trial.examples(self.examples * ASCENT_JOBS, &mut stream);
                let share = examples.chunks(examples.len().div_ceil(ASCENT_JOBS)).nth(job);
                let share = share.unwrap_or_default();
                worker.clear_sums();
                if step < loss_steps {
                    let members = Weighted::once(share);
                    worker.add_gradient(Some(&worst), Some(Loss::CrossEntropy), &members).map(drop)
                } else {
                    let derivative = |_, margin: f64| -(0.5 * margin / temperature).cosh().powi(-2);
                    worker.add_margin_gradient(Some(&worst), share, labels, derivative)
                }
            };
            tensors_mut(&mut trend).flatten().for_each(|value| *value *= 0.5);
            workers.run(ASCENT_JOBS, work, |worker, ()| {
                tensors(&worker.sums)
                    .zip(tensors_mut(&mut trend))
                    .for_each(|(sum, trend)| add_scaled(1.0, sum, trend));
            })?;
            for (worst, (weights, trend)) in
                tensors_mut(&mut worst).zip(tensors(layers).zip(tensors(&trend)))
            {
                for (worst, (&weight, &trend)) in worst.iter_mut().zip(weights.iter().zip(trend)) {
                    let reach =
                        if self.aware { alpha * (weight.abs() + FLOOR as f32) } else { alpha };
                    let sign = f32::from(trend > 0.0) - f32::from(trend < 0.0);
                    *worst = (*worst + left * reach * sign).max(weight - reach).min(weight + reach);
                }
            }
        }
        Ok(worst)
    }
}

/// Where `rise`, which gives a mean and its standard error, reaches [`RISE`]; and the standard
/// error of that place's logarithm.
fn crossing(start: f64, mut rise: impl FnMut(f64) -> Computed<[f64; 2]>) -> Computed<[f64; 2]> {
    let mut at = |ln: f64| rise(ln.exp()).map(|[rise, error]| Point { ln, rise, error });
    let mut near = at(start.ln())?;
    let is_over = near.rise > RISE;
    let stride = if is_over { -std::f64::consts::LN_2 } else { std::f64::consts::LN_2 };
    let mut far = at(near.ln + stride)?;
    for doublings in 1.. {
        if (far.rise > RISE) != is_over {
            break;
        } else if doublings == MAX_DOUBLINGS {
            let (size, verb) = (far.ln.exp(), if is_over { "already" } else { "never" });
            return skip(format_args!(
                "out to a size of {size:.1e}, training error {verb} rises by {RISE}"
            ));
        }
        (near, far) = (far, at(far.ln + stride)?);
    }
    let mut slope = 0.0;
    for round in 0..BISECTIONS {
        // A narrower bracket would give a noisier slope.
        if round == 2 {
            slope = (far.rise - near.rise) / (far.ln - near.ln);
        }
        let middle = at(0.5 * (near.ln + far.ln))?;
        *(if (middle.rise > RISE) == is_over { &mut near } else { &mut far }) = middle;
    }
    let share = (RISE - near.rise) / (far.rise - near.rise);
    let between = |near: f64, far: f64| near + share * (far - near);
    Ok([between(near.ln, far.ln).exp(), between(near.error, far.error) / slope])
}

#[derive(Clone, Copy)]
struct Point {
    ln: f64,
    rise: f64,
    error: f64,
}
