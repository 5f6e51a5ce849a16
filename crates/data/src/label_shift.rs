//! Test labels that cannot have come from the training labels' source.

use gengap_core::stats::{ends, quantile};
use gengap_core::{Result, Targets, bail};
use itertools::Itertools;

use crate::DataOptions;

/// Test labels that are all the same are refused where chance would make them so less often.
const CHANCE: f64 = 1e-9;
/// Fewer targets show nothing of their scale.
const FEWEST: usize = 20;
/// Standardized targets, or logarithms, are narrower than the raw ones by more than this.
const NARROWER: f64 = 20.0;

/// Refuses `test` labels that seem to be placeholders, or targets on another scale than `train`'s.
/// A few groups may have one label between them.
pub(crate) fn check_alike(
    [train, test]: [&Targets; 2],
    is_grouped: bool,
    options: &DataOptions,
) -> Result<()> {
    if options.test_is_unlabeled {
        return Ok(());
    }
    let are_values = matches!(test, Targets::Values { .. });
    let (train, test) = (columns(train), columns(test));
    let pairs = || train.iter().zip(&test);
    if !is_grouped && !options.allow_repeats && pairs().all(|(a, b)| are_placeholders(a, b)) {
        bail!(
            "the test labels are all the same, unlike the training labels, and may stand for none; \
             give labelled examples, or --allow-repeats if they are real"
        );
    }
    if are_values && options.task.is_none() && pairs().any(|(a, b)| have_another_scale(a, b)) {
        bail!(
            "the test targets lie far from the training targets, as where only one set was \
             standardized or has logarithms; save both alike, or give --task regression if they are real"
        );
    }
    Ok(())
}

fn columns(targets: &Targets) -> Vec<Vec<f64>> {
    match targets {
        Targets::Classes { labels, .. } => vec![labels.iter().map(|&it| it.into()).collect()],
        Targets::Values { values, width } => {
            let column = |at| values.iter().skip(at).step_by(*width).map(|&it| it.into()).collect();
            (0..*width).map(column).collect()
        }
    }
}

fn are_placeholders(train: &[f64], test: &[f64]) -> bool {
    let Ok(label) = test.iter().all_equal_value() else { return false };
    // The chance that each further label is this one too, whatever its true share is.
    let alike = train.iter().filter(|&it| it == label).count();
    let chances = (1..test.len()).map(|at| (alike + at) as f64 / (train.len() + at) as f64);
    chances.product::<f64>() < CHANCE
}

/// A later stretch of a trend lies outside the training targets too, but next to them.
fn have_another_scale(train: &[f64], test: &[f64]) -> bool {
    let [[low, high], [least, most]] = [train, test].map(|it| ends(it.iter().copied()));
    let middle = quantile(test, 0.5);
    let distance = (low - middle).max(middle - high);
    train.len().min(test.len()) >= FEWEST
        && low < high
        && least < most
        && (distance > high - low
            || distance > 2.0 * (most - least) && high - low > NARROWER * (most - least))
}

#[cfg(test)]
mod tests {
    use gengap_core::random::{Rng, normal, stream};

    use super::*;

    #[test]
    fn a_rare_class_may_be_missing_from_the_test_labels() {
        let mut stream = stream(0, "rare", 0);
        for (share, rows, tested) in [(0.001, 2000, 5000), (0.01, 300, 1000), (0.5, 100, 10)] {
            for _ in 0..200 {
                let mut draw = |count| {
                    Vec::from_iter((0..count).map(|_| f64::from(stream.random_bool(share))))
                };
                assert!(!are_placeholders(&draw(rows), &draw(tested)));
            }
        }
        let train = Vec::from_iter((0..1000).map(|at| f64::from(at % 10 == 0)));
        assert!(are_placeholders(&train, &[0.0; 300]) && !are_placeholders(&train, &[0.0; 100]));
    }

    #[test]
    fn a_trend_is_on_one_scale_and_transformed_targets_are_not() {
        let mut stream = stream(0, "scales", 0);
        let trend = Vec::from_iter((0..1000).map(f64::from));
        for cut in [500, 800, 980] {
            assert!(!have_another_scale(&trend[..cut], &trend[cut..]));
        }
        let standard = Vec::from_iter((0..500).map(|_| normal(&mut stream)));
        let prices = Vec::from_iter(standard.iter().map(|it| (12.0 + 0.4 * it).exp()));
        let logarithms = Vec::from_iter(prices.iter().map(|it| it.ln()));
        assert!(!have_another_scale(&prices[..400], &prices[400..]));
        for other in [standard, logarithms] {
            assert!(have_another_scale(&prices, &other) && have_another_scale(&other, &prices));
        }
    }
}
