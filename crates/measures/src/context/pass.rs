//! One forward pass over a set of examples, with dropout off.

use gengap_core::backend::Backend;
use gengap_core::record::{Histogram, WarningKind};
use gengap_core::score::{Tally, scan};
use gengap_core::stats::quantile;
use gengap_core::{Record, Result, Targets, margin};

use crate::{Computed, Context, Shared, Skip, skip};

const BINS: usize = 40;
/// The share of the training margins that lie below γ.
pub(crate) const MARGIN_SHARE: f64 = 0.05;

/// Sums over the examples, and the little that is kept of each.
#[derive(Default)]
pub(crate) struct Pass {
    pub tally: Tally,
    pub cross_entropy: f64,
    pub entropy: f64,
    /// For each input of a dense output layer, the sum of its squares.
    pub feature_squares: Vec<f64>,
    /// Each example's margin, in classification.
    pub margins: Vec<f64>,
    /// The probability that each example's predicted class is given.
    pub confidences: Vec<f64>,
    /// Each example's output, where there is only one.
    pub outputs: Vec<f64>,
}

/// The pass over the training examples.
pub(crate) struct TrainPass(pub Pass);

impl Shared for TrainPass {
    fn compute(context: &Context) -> Computed<Self> {
        Pass::over(context, context.backend()?, "training").map(Self)
    }
}

impl Pass {
    fn over(context: &Context, backend: &dyn Backend, name: &str) -> Computed<Self> {
        let (loss, task) = (context.loss()?, format!("{name} examples"));
        let parts = scan::<Self>(
            backend,
            Some(&task),
            context.observer,
            |pass, evaluator, batch, outputs| {
                pass.tally.count(outputs, backend.targets(), batch.clone(), Some(loss));
                for (outputs, example) in outputs.chunks_exact(backend.outputs()).zip(batch) {
                    pass.add(outputs, backend.targets(), example);
                }
                let Some(head) = backend.head() else { return Ok(()) };
                pass.feature_squares.resize(head.columns(), 0.0);
                for row in evaluator.features()?.chunks_exact(head.columns()) {
                    for (sum, &feature) in pass.feature_squares.iter_mut().zip(row) {
                        *sum += f64::from(feature) * f64::from(feature);
                    }
                }
                Ok(())
            },
        )?;
        match parts.into_iter().reduce(Self::joined).filter(|pass| pass.tally.is_finite()) {
            Some(pass) => Ok(pass),
            None => skip(format_args!("the network overflows 32-bit floats on the {task}")),
        }
    }

    fn add(&mut self, outputs: &[f32], targets: &Targets, example: usize) {
        if let [output] = outputs {
            self.outputs.push(f64::from(*output));
        }
        if let Targets::Classes { labels, .. } = targets {
            let label = labels[example] as usize;
            let (cross_entropy, entropy) = match *outputs {
                [output] => softmax_entropies(&[0.0, output], label),
                _ => softmax_entropies(outputs, label),
            };
            self.cross_entropy += cross_entropy;
            self.entropy += entropy;
            self.margins.push(margin(outputs, label));
            self.confidences.push(confidence(outputs));
        }
    }

    fn joined(mut self, next: Self) -> Self {
        self.tally = self.tally + next.tally;
        self.cross_entropy += next.cross_entropy;
        self.entropy += next.entropy;
        for (sum, part) in self.feature_squares.iter_mut().zip(next.feature_squares) {
            *sum += part;
        }
        self.margins.extend(next.margins);
        self.confidences.extend(next.confidences);
        self.outputs.extend(next.outputs);
        self
    }

    /// The share of examples whose margin is at most `gamma`.
    pub fn margin_error(&self, gamma: f64) -> f64 {
        self.margins.iter().filter(|&&margin| margin <= gamma).count() as f64
            / self.margins.len() as f64
    }
}

/// The largest probability of the softmax, or of a single logit's two.
pub(crate) fn confidence(logits: &[f32]) -> f64 {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    match *logits {
        [only] => 1.0 / (1.0 + f64::from(-only.abs()).exp()),
        _ => 1.0 / logits.iter().map(|&it| f64::from((it - top).exp())).sum::<f64>(),
    }
}

/// −ln p[label] and −Σ p·ln p, for the softmax p of `logits`.
fn softmax_entropies(logits: &[f32], label: usize) -> (f64, f64) {
    let top = f64::from(logits.iter().copied().fold(f32::MIN, f32::max));
    let (mut total, mut weighted) = (0.0, 0.0);
    for &logit in logits {
        let below = top - f64::from(logit);
        let weight = (-below).exp();
        total += weight;
        weighted += weight * below;
    }
    (total.ln() + (top - f64::from(logits[label])), total.ln() + weighted / total)
}

/// Fills the record's `train`, `test`, `gap` and margin histograms, and gives the pass over the test
/// examples.
pub(crate) fn fill_scores(context: &Context, record: &mut Record) -> Result<Option<Pass>> {
    let [train, test] = context.backends();

    let train_pass = or_warn(train.map(|_| context.shared::<TrainPass>()), record)?;
    let test_pass = or_warn(test.map(|data| Pass::over(context, data, "test")), record)?;
    let passes = [train_pass.as_ref().map(|pass| &pass.0), test_pass.as_ref()];

    let scores = |(pass, backend): (&Pass, &dyn Backend)| pass.tally.scores(backend);
    record.train = passes[0].zip(train).map(scores).transpose()?;
    record.test = passes[1].zip(test).map(scores).transpose()?;
    record.gap = record.test.zip(record.train).map(|(test, train)| test.scores.less(&train.scores));

    let margins = passes.map(|pass| pass.map(|pass| &*pass.margins).filter(|all| !all.is_empty()));
    // A few outliers would squeeze the rest into one bin. Zero, where errors end, is always shown.
    let end = |share| margins.into_iter().flatten().map(move |all| quantile(all, share));
    let (low, high) = (end(0.001).fold(0.0, f64::min), end(0.999).fold(0.0, f64::max));
    let high = if high > low { high } else { low + 1.0 };
    [record.train_margins, record.test_margins] =
        margins.map(|all| all.map(|all| Histogram::of(all, low, high, BINS)));
    Ok(test_pass)
}

fn or_warn<T>(pass: Option<Computed<T>>, record: &mut Record) -> Result<Option<T>> {
    match pass.transpose() {
        Ok(pass) => Ok(pass),
        Err(Skip::Stop(error)) => Err(error),
        Err(Skip::Because(reason)) => {
            record.warn([(WarningKind::Skipped, format!("{reason}, so they have no scores"))]);
            Ok(None)
        }
    }
}

/// γ as the training examples give it, positive or not.
pub(crate) struct SampleMargin(pub f64);

impl Shared for SampleMargin {
    fn compute(context: &Context) -> Computed<Self> {
        context.classes()?;
        Ok(Self(quantile(&context.shared::<TrainPass>()?.0.margins, MARGIN_SHARE)))
    }
}
