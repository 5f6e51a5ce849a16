//! The output layer, with the loss and the dropout on what feeds it.

use gengap_core::model::Layer;
use gengap_core::random::stream;
use gengap_core::{Loss, Targets, margin};
use gengap_kernels::pointwise::{add_rows, gate_in_place};
use gengap_kernels::{
    Activations, Buffer, Operand, Start, Target, Team, Update, product, vectorized,
};

use crate::masks::{drop_units, survivor_scale};
use crate::parameter::Parameter;
use crate::softmax_term::SoftmaxTerm;
use crate::{DropoutForm, Settings};

/// A well-fitted example's gradient is dropped below this, before its products turn denormal.
const LEAST_GRADIENT: f32 = 1e-15;

pub struct Head {
    /// outputs × units.
    pub weight: Parameter,
    pub bias: Option<Parameter>,
    classes: usize,
    loss: Loss,
    dropout: Dropout,
    /// examples × outputs.
    outputs: Vec<f32>,
    d_outputs: Vec<f32>,
    /// examples × units.
    d_features: Buffer,
}

enum Dropout {
    None,
    Sampled {
        rate: f64,
        seed: u64,
        draws: Vec<u32>,
    },
    /// For each unit, its mean squared activation and its squared outgoing norm.
    Explicit {
        lambda: f32,
        activity: Vec<f32>,
        impact: Vec<f32>,
    },
    /// The explicit form under cross-entropy.
    SecondOrder(SoftmaxTerm),
}

/// A batch's objective, as a mean over its examples, and how many of them were misclassified.
pub struct Outcome {
    pub objective: f64,
    pub errors: usize,
}

impl Head {
    pub fn new(layer: Layer, settings: &Settings, batch: usize) -> Self {
        let (classes, units, rate) = (layer.rows(), layer.columns(), settings.dropout);
        let dropout = match settings.dropout_form {
            _ if rate == 0.0 => Dropout::None,
            DropoutForm::Sampled => {
                Dropout::Sampled { rate, seed: settings.seed, draws: vec![0; units] }
            }
            DropoutForm::Explicit if settings.loss == Loss::CrossEntropy => {
                Dropout::SecondOrder(SoftmaxTerm::new(rate, [batch, units, classes]))
            }
            DropoutForm::Explicit => Dropout::Explicit {
                lambda: (rate / (1.0 - rate)) as f32,
                activity: vec![0.0; units],
                impact: vec![0.0; units],
            },
        };
        Self {
            weight: Parameter::new(layer.weight, settings.moments()),
            bias: layer.bias.map(|bias| Parameter::new(bias, settings.moments())),
            classes,
            loss: settings.loss,
            dropout,
            outputs: vec![0.0; batch * classes],
            d_outputs: vec![0.0; batch * classes],
            d_features: Buffer::zeros(batch * units),
        }
    }

    /// Finds the objective and this layer's gradient. Sampled dropout changes `features` in place.
    pub fn forward(
        &mut self,
        team: &Team,
        features: &mut Activations,
        targets: &Targets,
        examples: &[usize],
        step: u64,
    ) -> Outcome {
        let (n, units, classes) = (examples.len(), features.width(), self.classes);
        if let Dropout::Sampled { rate, seed, draws } = &mut self.dropout {
            let stream = &mut stream(*seed, "dropout", step);
            features.rows_mut().for_each(|row| drop_units(*rate, stream, draws, row));
        }
        let weights = Operand::matrix(&self.weight.values, classes, units).transposed();
        let start = Start::bias(self.bias.as_ref().map(|bias| &*bias.values));
        let outputs = Target::matrix(&mut self.outputs, n, classes);
        product(team, features.operand(), weights, start, outputs);

        let (mut total, mut errors) = (0.0, 0);
        let rows = self.outputs.chunks_exact(classes).zip(self.d_outputs.chunks_exact_mut(classes));
        for ((outputs, gradient), &example) in rows.zip(examples) {
            total += self.loss.at(outputs, targets, example, gradient);
            if let Targets::Classes { labels, .. } = targets {
                errors += usize::from(margin(outputs, labels[example] as usize) <= 0.0);
            }
        }
        let (d_outputs, share) = (&mut self.d_outputs[..n * classes], 1.0 / n as f32);
        if let Dropout::SecondOrder(term) = &mut self.dropout {
            total += term.add(features, &mut self.weight, &self.outputs, d_outputs);
        }
        let least = if self.loss == Loss::CrossEntropy { LEAST_GRADIENT } else { 0.0 };
        d_outputs.iter_mut().for_each(|d| *d = if d.abs() < least { 0.0 } else { *d * share });
        if let Some(bias) = &mut self.bias {
            add_rows(d_outputs, &mut bias.gradient);
        }
        let regularizer = self.add_regularizer(features);
        let d_outputs = Operand::matrix(&self.d_outputs, n, classes).transposed();
        let gradient = Target::matrix(&mut self.weight.gradient, classes, units);
        product(team, d_outputs, features.operand(), Start::Target, gradient);
        Outcome { objective: total / n as f64 + regularizer, errors }
    }

    /// λ·Σ‖u_j‖²·â_j², whose gradient in the weights is added too.
    fn add_regularizer(&mut self, features: &Activations) -> f64 {
        let Dropout::Explicit { lambda, activity, impact } = &mut self.dropout else { return 0.0 };
        let Parameter { values, gradient, .. } = &mut self.weight;
        let (units, share) = (features.width(), 1.0 / features.examples() as f32);
        sum_squares(features.rows(), share, activity);
        sum_squares(values.chunks_exact(units), 1.0, impact);
        for (gradient, weights) in gradient.chunks_exact_mut(units).zip(values.chunks_exact(units))
        {
            for ((gradient, weight), activity) in gradient.iter_mut().zip(weights).zip(&*activity) {
                *gradient += 2.0 * *lambda * weight * activity;
            }
        }
        let shares = activity.iter().zip(&*impact).map(|(&a, &u)| f64::from(a) * f64::from(u));
        f64::from(*lambda) * shares.sum::<f64>()
    }

    /// Replaces `features` by the gradient in the sums before the ReLU that made them.
    pub fn backward(&mut self, team: &Team, features: &mut Activations) {
        let (n, units) = (features.examples(), features.width());
        let weights = Operand::matrix(&self.weight.values, self.classes, units);
        let d_outputs = Operand::matrix(&self.d_outputs, n, self.classes);
        let mut start = Start::Zero;
        if let Dropout::SecondOrder(term) = &mut self.dropout {
            std::mem::swap(&mut self.d_features, &mut term.d_features);
            start = Start::Target;
        }
        product(team, d_outputs, weights, start, Target::matrix(&mut self.d_features, n, units));
        let scale = match self.dropout {
            Dropout::Sampled { rate, .. } => survivor_scale(rate),
            _ => 1.0,
        };
        vectorized!({
            for (gradient, features) in
                self.d_features.chunks_exact_mut(units).zip(features.rows_mut())
            {
                if let Dropout::Explicit { lambda, impact, .. } = &self.dropout {
                    let factor = 2.0 * lambda / n as f32;
                    for ((gradient, feature), impact) in
                        gradient.iter_mut().zip(&*features).zip(impact)
                    {
                        *gradient += factor * impact * feature;
                    }
                }
                // A dropped unit is zero, like one that ReLU turned off.
                gate_in_place(scale, gradient, features);
            }
        });
    }

    pub fn step(&mut self, update: Update) {
        self.weight.step(update);
        self.bias.iter_mut().for_each(|bias| bias.step(update));
    }
}

/// `sums[j] = factor · Σ row[j]²`.
fn sum_squares<'a>(rows: impl Iterator<Item = &'a [f32]>, factor: f32, sums: &mut [f32]) {
    sums.fill(0.0);
    vectorized!({
        for row in rows {
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += factor * value * value;
            }
        }
    });
}
