//! Whether an imported model takes and gives pixels on the scale on which it gets them.

use gengap_core::score::Tally;
use gengap_core::{Dataset, Inputs, Loss, Targets, bail};

use super::probe::Probe;
use crate::Result;

/// A trained classifier's logits are smaller than this on average.
const USUAL_LOGIT: f32 = 50.0;

fn are_bytes(values: &[f32]) -> bool {
    values.iter().all(|it| it.fract() == 0.0 && (0.0..=255.0).contains(it))
        && values.iter().any(|&it| it >= 128.0)
}

/// Refuses targets that are bytes, as an autoencoder's are, where the outputs are divided pixels.
pub(super) fn check_byte_targets(probe: &Probe) -> Result<()> {
    if let Targets::Values { values, width: 36.. } = probe.sample.targets()
        && are_bytes(values)
        && probe.outputs()?.iter().all(|it| it.abs() < 16.0)
    {
        bail!(
            "the targets look like pixels up to 255, and the outputs are far smaller; scale the targets as in training"
        );
    }
    Ok(())
}

/// Refuses pixels that were divided by 255 or left as they are, if the model wants them otherwise.
pub(super) fn check_pixels(probe: &Probe) -> Result<()> {
    if probe.network.model().is_none() {
        return Ok(());
    }
    let sample = &probe.sample;
    let (bytes, divisor) = match sample.inputs() {
        Inputs::Bytes { values, divisor } if *divisor > 1.0 => {
            (Vec::from_iter(values.iter().map(|&it| f32::from(it))), 1.0)
        }
        Inputs::Floats(values) if are_bytes(values) => (values.clone(), 255.0),
        _ => return Ok(()),
    };
    let run = |[centre, divisor]: [f32; 2]| {
        let inputs = Inputs::Floats(bytes.iter().map(|it| (it - centre) / divisor).collect());
        let other = Dataset::new(sample.shape().to_vec(), inputs, sample.targets().clone())?;
        probe.outputs_on(&other)
    };
    let count = bytes.len() as f64;
    let mean = (bytes.iter().map(|&it| f64::from(it)).sum::<f64>() / count) as f32;
    let deviation =
        (bytes.iter().map(|&it| f64::from(it - mean).powi(2)).sum::<f64>() / count).sqrt() as f32;
    let centred = [run([127.5; 2])?, run([mean, deviation.max(1.0)])?];
    check_scaling(probe.outputs()?, &run([0.0, divisor])?, &centred, sample.targets())
}

/// Refuses pixels whose `own` outputs are far worse than those of the `other` choice of dividing them, or
/// than those of `transformed` ones.
pub fn check_scaling(
    own: &[f32],
    other: &[f32],
    transformed: &[Vec<f32>],
    targets: &Targets,
) -> Result<()> {
    let (count, kind, trivial) = match targets {
        Targets::Classes { labels, count } => {
            (labels.len(), Loss::CrossEntropy, (*count as f64).ln())
        }
        Targets::Values { values, width } => {
            let rows = values.len() / width;
            let spread = |at: usize| {
                let column = || values[at..].iter().step_by(*width).map(|&it| f64::from(it));
                let mean = column().sum::<f64>() / rows as f64;
                column().map(|it| (it - mean).powi(2)).sum::<f64>()
            };
            (rows, Loss::Squared, (0..*width).map(spread).sum::<f64>() / rows as f64)
        }
    };
    if count < 16 {
        return Ok(());
    }
    let score = |outputs: &[f32]| {
        let mut tally = Tally::default();
        tally.count(outputs, targets, 0..count, Some(kind));
        tally.evaluation(targets).scores
    };
    let own = score(own);
    let loses_less = |outputs: &[f32]| 2.0 * score(outputs).loss < own.loss.min(trivial);
    // Pixels that are 255 times too large can give huge logits that are right, which shows nothing.
    let is_usual = kind == Loss::Squared
        || other.iter().map(|it| it.abs()).sum::<f32>() < USUAL_LOGIT * other.len() as f32;
    if is_usual && loses_less(other) {
        bail!(
            "the inputs look like pixels, and the model seems to want them on another scale; give \
             --normalize pixels to divide them by 255, or --normalize none"
        );
    }
    // Centred pixels are larger too, which makes an unsure classifier surer, so only its mistakes count.
    let is_better = |outputs: &Vec<f32>| match own.error.zip(score(outputs).error) {
        Some((own, other)) => own >= 2.0 * other + 6.0 / count as f64 && other < 0.35,
        None => loses_less(outputs),
    };
    if transformed.iter().any(is_better) {
        bail!(
            "the model does far better on pixels that are centred or have their channels first, as by a transform in its training; give it \
             its inputs as it had them, or give --normalize pixels if they were only divided by 255"
        );
    }
    Ok(())
}
