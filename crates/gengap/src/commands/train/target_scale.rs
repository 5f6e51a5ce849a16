//! Training on standardized targets, for a network that then answers in the targets' own units.

use gengap_core::Targets;
use gengap_core::model::Layer;

/// Targets whose root mean square and deviation lie in this range suit the usual learning rates.
const MODERATE: [f64; 2] = [0.1, 5.0];
/// Targets share one scale unless their deviations differ by more than this factor.
const ALIKE: f64 = 10.0;

/// Training sees `(y − mean)/deviation`.
pub(super) struct TargetScale {
    means: Vec<f64>,
    deviations: Vec<f64>,
}

impl TargetScale {
    /// `None` for classes, and for targets that need no scaling. Only a bias can undo centring.
    pub fn of(targets: &Targets, centred: bool) -> Option<Self> {
        let Targets::Values { values, width } = targets else { return None };
        let examples = (values.len() / width) as f64;
        let column = |output| values.iter().skip(output).step_by(*width).map(|&y| f64::from(y));
        let mean = |output| if centred { column(output).sum::<f64>() / examples } else { 0.0 };
        let spread = |centres: &[f64]| {
            let offsets = values.iter().zip(centres.iter().cycle()).map(|(&y, c)| f64::from(y) - c);
            (offsets.map(|offset| offset * offset).sum::<f64>() / values.len() as f64).sqrt()
        };
        let means: Vec<f64> = (0..*width).map(mean).collect();
        let deviation = Some(spread(&means)).filter(|&spread| spread > 0.0).unwrap_or(1.0);
        let own = |(output, mean): (usize, &f64)| {
            let squares = column(output).map(|y| (y - mean).powi(2)).sum::<f64>();
            if squares > 0.0 { (squares / examples).sqrt() } else { deviation }
        };
        let deviations: Vec<f64> = means.iter().enumerate().map(own).collect();
        let least = deviations.iter().copied().fold(f64::INFINITY, f64::min);
        if deviations.iter().any(|&it| it > ALIKE * least) {
            return Some(Self { means, deviations });
        }
        (deviation < MODERATE[0] || spread(&[0.0]) > MODERATE[1])
            .then_some(Self { means, deviations: vec![deviation; *width] })
    }

    /// What turns training's loss into the targets' own units, if they share a scale.
    pub fn loss_unit(&self) -> Option<f64> {
        let first = self.deviations[0];
        self.deviations.iter().all(|&it| it == first).then_some(first * first)
    }

    pub fn standardized(&self, targets: &Targets) -> Targets {
        let mut targets = targets.clone();
        if let Targets::Values { values, .. } = &mut targets {
            let scales = self.means.iter().zip(&self.deviations).cycle();
            for (value, (mean, deviation)) in values.iter_mut().zip(scales) {
                *value = ((f64::from(*value) - mean) / deviation) as f32;
            }
        }
        targets
    }

    /// Makes the last layer undo the standardization.
    pub fn fold_into(&self, layers: &mut [Layer]) {
        let Some(last) = layers.last_mut() else { return };
        let inputs = last.columns();
        for (row, deviation) in last.weight.chunks_mut(inputs).zip(&self.deviations) {
            row.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * deviation) as f32);
        }
        let scales = self.means.iter().zip(&self.deviations);
        for (bias, (mean, deviation)) in last.bias.iter_mut().flatten().zip(scales) {
            *bias = (f64::from(*bias) * deviation + mean) as f32;
        }
    }
}
