//! Losses, margins and predicted classes, one example at a time.

use serde::{Deserialize, Serialize};

use crate::Targets;
use crate::options::Given;

/// What training minimizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Loss {
    /// Softmax cross-entropy; the logistic loss where there is one output.
    CrossEntropy,
    /// Summed over outputs, against one-hot targets, or against ∓1 where there is one output.
    Squared,
}

impl std::str::FromStr for Loss {
    type Err = crate::Error;

    fn from_str(text: &str) -> crate::Result<Self> {
        Self::deserialize(Given::Text(text.to_owned()))
            .map_err(|_| crate::Error::input("write cross-entropy or squared"))
    }
}

#[doc(hidden)]
impl Loss {
    /// How many outputs a new network for these targets has.
    pub fn outputs(self, targets: &Targets) -> usize {
        match (self, targets) {
            (Self::Squared, Targets::Classes { count: 2, .. }) => 1,
            (_, Targets::Classes { count, .. }) => *count,
            (_, Targets::Values { width, .. }) => *width,
        }
    }

    /// One example's loss. Its gradient in `outputs` is written to `gradient`.
    ///
    /// Real-valued targets always get the squared loss.
    pub fn at(
        self,
        outputs: &[f32],
        targets: &Targets,
        example: usize,
        gradient: &mut [f32],
    ) -> f64 {
        let label = match targets {
            Targets::Classes { labels, .. } => labels[example] as usize,
            Targets::Values { values, width } => {
                return squared(outputs, |j| values[example * width + j], gradient);
            }
        };
        let sign = if label == 0 { -1.0 } else { 1.0 };
        match (self, outputs) {
            (Self::Squared, [_]) => squared(outputs, |_| sign, gradient),
            (Self::Squared, _) => squared(outputs, |j| f32::from(j == label), gradient),
            (Self::CrossEntropy, [output]) => {
                let margin = f64::from(sign * output);
                gradient[0] = -sign / (1.0 + margin.exp()) as f32;
                (-margin).max(0.0) + (-margin.abs()).exp().ln_1p()
            }
            (Self::CrossEntropy, _) => cross_entropy(outputs, label, gradient),
        }
    }

    /// Replaces `direction` by the loss's Hessian in the outputs times it.
    pub fn hvp(self, outputs: &[f32], direction: &mut [f32]) {
        match (self, outputs) {
            (Self::Squared, _) => direction.iter_mut().for_each(|value| *value *= 2.0),
            (Self::CrossEntropy, [output]) => {
                let odds = (-output.abs()).exp();
                direction[0] *= odds / (1.0 + odds).powi(2);
            }
            (Self::CrossEntropy, _) => {
                let top = outputs.iter().copied().fold(f32::MIN, f32::max);
                let weight = |output: f32| f64::from((output - top).exp());
                let total: f64 = outputs.iter().map(|&output| weight(output)).sum();
                let pairs = outputs.iter().zip(&*direction);
                let mean = pairs.map(|(&o, &d)| weight(o) * f64::from(d)).sum::<f64>() / total;
                for (value, &output) in direction.iter_mut().zip(outputs) {
                    *value = (weight(output) / total * (f64::from(*value) - mean)) as f32;
                }
            }
        }
    }
}

fn squared(outputs: &[f32], target: impl Fn(usize) -> f32, gradient: &mut [f32]) -> f64 {
    let mut loss = 0.0;
    for (j, (output, gradient)) in outputs.iter().zip(gradient).enumerate() {
        let residual = output - target(j);
        *gradient = 2.0 * residual;
        loss += f64::from(residual).powi(2);
    }
    loss
}

fn cross_entropy(outputs: &[f32], label: usize, gradient: &mut [f32]) -> f64 {
    let top = outputs.iter().copied().fold(f32::MIN, f32::max);
    let mut total = 0.0;
    for (output, weight) in outputs.iter().zip(&mut *gradient) {
        *weight = (output - top).exp();
        total += f64::from(*weight);
    }
    let share = 1.0 / total;
    for (j, weight) in gradient.iter_mut().enumerate() {
        *weight = (f64::from(*weight) * share - f64::from(j == label)) as f32;
    }
    total.ln() + f64::from(top) - f64::from(outputs[label])
}

/// The label's output less the largest other, or `y·f(x)` with one output. An example is
/// misclassified unless this is positive.
pub fn margin(outputs: &[f32], label: usize) -> f64 {
    if let [output] = outputs {
        return f64::from(if label == 0 { -output } else { *output });
    }
    let others = outputs.iter().enumerate().filter(|&(j, _)| j != label);
    f64::from(outputs[label]) - f64::from(others.map(|(_, &o)| o).fold(f32::MIN, f32::max))
}

/// The class with the largest output, the first on a tie; with one output, class 1 if it is
/// positive.
pub fn predicted_class(outputs: &[f32]) -> usize {
    if let [output] = outputs {
        return usize::from(*output > 0.0);
    }
    (1..outputs.len()).fold(0, |best, j| if outputs[j] > outputs[best] { j } else { best })
}
