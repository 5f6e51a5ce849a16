//! Test labels that cannot have come from the training labels' source.

use std::collections::HashSet;

use gengap_core::stats::{ends, quantile};
use gengap_core::{Result, Targets, bail};
use itertools::Itertools;

use crate::labels::Class;
use crate::{DataOptions, Examples};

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
    let size = |all: &[f64]| {
        let sizes = Vec::from_iter(all.iter().filter(|&&it| it != 0.0).map(|it| it.abs().ln()));
        (sizes.len() >= FEWEST).then(|| (sizes.iter().sum::<f64>() / sizes.len() as f64).exp())
    };
    let is_resized =
        size(train).zip(size(test)).is_some_and(|(a, b)| a.max(b) > NARROWER * a.min(b));
    train.len().min(test.len()) >= FEWEST
        && low < high
        && least < most
        && (distance > high - low
            || is_resized
            || distance > 2.0 * (most - least) && high - low > NARROWER * (most - least))
}

/// Refuses `test` classes that are written otherwise than those of `train`.
pub(crate) fn check_classes(train: &Examples, test: &Examples) -> Result<()> {
    let known: HashSet<_> = train.rows.iter().filter_map(|&row| train.class(row).ok()).collect();
    let is_new = |row: &&usize| test.class(**row).is_ok_and(|class| !known.contains(&class));
    let new: Vec<_> = test.rows.iter().filter(is_new).collect();
    if !new.is_empty() && has_labels_at_the_other_end(test, &known) {
        return Err(test.error(
                "it has no header, and the column at its other end fits the training labels better than the one \
                 in their place; give it the training file's header, or its order of columns",
            ));
    }
    if !new.is_empty() && are_shifted(test, &known) {
        return Err(test.error(
                "its labels are the training labels moved by one, as where the ones count from 0 and the \
                 others from 1; write the labels of both alike",
            ));
    }
    if 3 * new.len() > test.rows.len() {
        let label = test.labels()?.spelling(&test.class(*new[0])?);
        return Err(test.error_at(
            *new[0],
            format!(
                "many test examples have a label that no training example has, such as {label:?}; \
                 write the labels of both alike, or choose some with --classes"
            ),
        ));
    }
    Ok(())
}

/// Whether the labels of `test` are the `known` numbers, each with 1 added or taken away.
fn are_shifted(test: &Examples, known: &HashSet<Class>) -> bool {
    let own = HashSet::from_iter(test.rows.iter().filter_map(|&row| test.class(row).ok()));
    let moved = |classes: &HashSet<Class>, by: f64| -> Option<HashSet<u64>> {
        classes.iter().map(|it| Some((it.number()? + by).to_bits())).collect()
    };
    moved(&own, 0.0)
        .is_some_and(|own| [1.0, -1.0].iter().any(|&by| moved(known, by).as_ref() == Some(&own)))
}

/// Whether a table has no header, and the column furthest from its label has just the `known` classes.
fn has_labels_at_the_other_end(test: &Examples, known: &HashSet<Class>) -> bool {
    let Some(table) = test.table.as_ref().filter(|it| it.label.is_none()) else { return false };
    let end = if table.label_position == Some(0) { test.width() - 1 } else { 0 };
    let values =
        HashSet::from_iter(test.rows.iter().map(|&row| Some(test.number(row, end).to_bits())));
    table.columns[end].categories.is_empty()
        && values == known.iter().map(|it| it.number().map(f64::to_bits)).collect::<HashSet<_>>()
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
        let changes = Vec::from_iter(standard.iter().map(|it| 1000.0 * it));
        assert!(have_another_scale(&changes, &standard) && have_another_scale(&standard, &changes));
        for other in [standard, logarithms] {
            assert!(have_another_scale(&prices, &other) && have_another_scale(&other, &prices));
        }
    }
}
