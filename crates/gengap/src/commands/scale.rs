//! Whether an imported model's outputs and labels mean what they are taken to mean.

use gengap_core::backend::Network;
use gengap_core::model::{Activation, Model, Operation};
use gengap_core::stats::{ends, placeholder};
use gengap_core::{Dataset, Loss, Targets, bail};
use gengap_data::{Data, DataOptions, Normalize};
use itertools::Itertools;

use super::pixels::{check_byte_targets, check_pixels};
use super::probe::Probe;
use super::units::check_units;
use crate::{Observer, Result};

const NO_LOGIT: &str = "the one output seems to be a probability that was scaled or clipped, and no logit; end \
    the model in a plain sigmoid, or give --task regression";

/// The options that were given, each of which settles a doubt.
struct Told {
    normalize: bool,
    task: bool,
    classes: bool,
}

fn check_imported(probe: &Probe, told: &Told) -> Result<()> {
    if !told.normalize {
        check_pixels(probe)?;
    }
    if probe.examples.classes().is_none() {
        check_byte_targets(probe)?;
        return if told.task {
            Ok(())
        } else {
            check_targets(probe).and_then(|()| check_units(probe))
        };
    }
    if !told.classes {
        check_first_class(probe)?;
    }
    check_not_distances(probe)?;
    check_probabilities(probe)
}

/// Refuses outputs that would pass for logits and are none: several sigmoids, or one output that was
/// fitted to the labels 0 and 1.
pub fn check_loss(
    network: &dyn Network,
    data: &Data,
    loss: Option<Loss>,
    observer: &dyn Observer,
) -> Result<()> {
    let probe = Probe::new(network, &data.train, observer)?;
    if network.is_imported() {
        let has = |name| data.spec.contains_key(name);
        let (task, classes) = (loss.is_some() || has("task"), has("classes") || !data.has_indices);
        check_imported(&probe, &Told { normalize: has("normalize"), task, classes })?;
    }
    if data.train.classes().is_none() {
        return Ok(());
    }
    if loss == Some(Loss::Squared) {
        gengap_data::check_regression(network)?;
    }
    let last =
        network.model().filter(|it| it.loss.is_none()).and_then(|it| it.graph.nodes().last());
    if loss.is_none()
        && network.outputs() > 1
        && last.is_some_and(|it| matches!(it.operation, Operation::Activation(Activation::Sigmoid)))
    {
        bail!(
            "each output ends in a sigmoid, so the loss is unclear; name it with --loss, or for binary \
             cross-entropy measure the live module"
        );
    }
    if loss == Some(Loss::CrossEntropy) || !data.has_indices {
        return Ok(());
    }
    let Some((found, labels)) = single_outputs(&probe)? else {
        return Ok(());
    };
    if loss == Some(Loss::Squared) && class_mean(&found, labels, 0) > -0.5 {
        bail!(
            "--loss squared scores one output against −1 and 1, and this one is nearer to the \
             labels 0 and 1; give --task regression for those, or the labels as −1 and 1"
        );
    }
    check_logits(&found, labels)
        .map_err(|it| it.reworded(|cause| format!("{cause} or give --loss cross-entropy")))
}

/// Refuses a regression that nobody asked for, whose targets seem to be a classifier's soft labels or to
/// have a placeholder among them.
fn check_targets(probe: &Probe) -> Result<()> {
    if let Targets::Values { values, .. } = probe.examples.targets()
        && let Some(code) = placeholder(values.iter().map(|&it| it.into()))
    {
        bail!(
            "the target {code} lies far from the others, and may stand for none; leave those examples out, or give --task regression if it is real"
        );
    }
    let Targets::Values { values, width } = probe.sample.targets() else { return Ok(()) };
    if !values.iter().all(|it| (0.0..=1.0).contains(it)) || values.len() < 8 {
        return Ok(());
    }
    let way_on = "give --task regression, or for cross-entropy measure the live module with task=";
    if *width > 1 && values.chunks(*width).all(|row| (row.iter().sum::<f32>() - 1.0).abs() < 0.02) {
        bail!(
            "each example's labels sum to 1, so they could be soft labels or shares; {way_on}\"soft-labels\""
        );
    }
    let found = probe.outputs()?;
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    let miss = |through: &dyn Fn(f32) -> f32| -> f32 {
        found.iter().zip(values).map(|(&output, target)| (through(output) - target).powi(2)).sum()
    };
    let (squashed, plain) = (miss(&|it| 1.0 / (1.0 + (-it).exp())), miss(&|it| it));
    let follows = 1.3 * squashed < plain && squashed < 1.03 * miss(&|_| mean);
    if follows || 4.0 * squashed < plain && plain > values.len() as f32 {
        bail!(
            "the labels lie from 0 to 1, and the outputs follow them as their logits would; if they are not scaled as in \
             training, mend that, and else {way_on}\"multi-label\""
        );
    }
    Ok(())
}

/// Refuses positive outputs of which the least names the class.
fn check_not_distances(probe: &Probe) -> Result<()> {
    let Targets::Classes { labels, .. } = probe.sample.targets() else { return Ok(()) };
    let (found, width) = (probe.outputs()?, probe.network.outputs());
    let is_least = |(row, label): &(&[f32], &u32)| {
        row.iter().position_min_by(|a, b| a.total_cmp(b)) == Some(**label as usize)
    };
    let followed = Vec::from_iter(found.chunks(width).zip(labels).filter(is_least).map(|it| it.1));
    if width > 1
        && labels.len() >= 32
        && 4 * followed.len() > 3 * labels.len()
        && !followed.iter().all_equal()
        && found.iter().all(|&it| it >= 0.0)
        && found.iter().any(|&it| it > 1.0)
    {
        bail!(
            "the least output mostly names the class, so the outputs seem to be distances; negate them"
        );
    }
    Ok(())
}

/// Refuses labels that count from 1, where the classifier's outputs follow them from 0.
fn check_first_class(probe: &Probe) -> Result<()> {
    if !matches!(probe.examples.targets(), Targets::Classes { labels, .. } if !labels.contains(&0))
    {
        return Ok(());
    }
    let Targets::Classes { labels, .. } = probe.sample.targets() else { return Ok(()) };
    let found = probe.outputs()?;
    let chosen = found
        .chunks(probe.network.outputs())
        .map(|row| row.iter().position_max_by(|a, b| a.total_cmp(b)));
    let followed = |shift: usize| {
        Vec::from_iter(
            chosen
                .clone()
                .zip(labels)
                .filter(|(own, label)| *own == Some(**label as usize - shift))
                .map(|it| it.1),
        )
    };
    let (shifted, plain) = (followed(1), followed(0));
    // A model that always gives one class follows nothing.
    if labels.len() >= 16
        && 3 * shifted.len() > 2 * labels.len()
        && shifted.len() > 3 * plain.len()
        && !shifted.iter().all_equal()
    {
        bail!(
            "no label is 0, and the model mostly gives the class before each label, as where the labels count \
             from 1; count them from 0, or list a class for each output with --classes"
        );
    }
    Ok(())
}

/// As [`check_loss`], for somebody else's model on held-out `examples`.
pub fn check_held_out(
    network: &dyn Network,
    (examples, given): (&Dataset, &DataOptions),
    observer: &dyn Observer,
) -> Result<()> {
    let probe = Probe::new(network, examples, observer)?;
    let told = Told {
        normalize: given.normalize != Normalize::Auto,
        task: given.task.is_some(),
        classes: !given.classes.is_empty(),
    };
    check_imported(&probe, &told)?;
    let found = single_outputs(&probe)?;
    found.map_or(Ok(()), |(found, labels)| check_logits(&found, labels))
}

/// Refuses a classifier's outputs that are probabilities, though no softmax made them.
fn check_probabilities(probe: &Probe) -> Result<()> {
    let network = probe.network;
    let is_unknown = network.model().is_some_and(|it| it.loss.is_none());
    if !is_unknown || network.outputs() < 2 || probe.examples.examples() < 8 {
        return Ok(());
    }
    let found = probe.outputs()?;
    let sums_to_1 = |row: &[f32]| (row.iter().sum::<f32>() - 1.0).abs() < 1e-4;
    if found.iter().all(|&it| it >= 0.0)
        && found.iter().any(|it| it.fract() != 0.0)
        && found.chunks(network.outputs()).all(sums_to_1)
    {
        bail!(
            "the model gives probabilities, and its logits cannot be found; end it in its logits, a softmax or one sigmoid"
        );
    }
    Ok(())
}

/// A classifier's outputs and labels, if it has one output and that is not known to be a logit.
fn single_outputs<'a>(probe: &Probe<'a>) -> Result<Option<(Vec<f32>, &'a [u32])>> {
    let &Probe { network, examples, .. } = probe;
    let is_known = network.model().and_then(|it| it.loss) == Some(Loss::CrossEntropy);
    match examples.targets() {
        Targets::Classes { labels, .. } if network.outputs() == 1 && !is_known => {
            let operations =
                network.model().into_iter().flat_map(|it| it.graph.nodes()).map(|it| &it.operation);
            let mut last =
                operations.rev().take_while(|it| it.layer().is_none() && **it != Operation::Add);
            if last.any(is_sigmoid) {
                bail!("{NO_LOGIT}");
            }
            Ok(Some((probe.outputs_on(examples)?, labels)))
        }
        _ => Ok(None),
    }
}

fn is_sigmoid(operation: &Operation) -> bool {
    matches!(operation, Operation::Activation(Activation::Sigmoid | Activation::HardSigmoid { .. }))
}

/// Refuses an imported classifier's single `outputs` on examples without labels, if they seem to be
/// probabilities. As logits they would all give class 1.
pub(super) fn check_is_no_probability(model: &Model, outputs: &[f32]) -> Result<()> {
    let operations = model.graph.nodes().iter().rev().map(|it| &it.operation);
    let is_squashed = operations.take_while(|it| it.layer().is_none()).any(is_sigmoid);
    if model.loss.is_none()
        && model.graph.outputs() == 1
        && (is_squashed || outputs.len() >= 32)
        && outputs.iter().all(|it| (0.0..=1.0).contains(it))
    {
        bail!("{NO_LOGIT}");
    }
    Ok(())
}

fn class_mean(outputs: &[f32], labels: &[u32], class: u32) -> f64 {
    let own = || outputs.iter().zip(labels).filter(|it| *it.1 == class);
    own().map(|it| f64::from(*it.0)).sum::<f64>() / own().count() as f64
}

/// Refuses single outputs that follow the labels 0 and 1, and so tell the classes apart at a half, and
/// those that tell them apart at some other value above 0.
pub fn check_logits(outputs: &[f32], labels: &[u32]) -> Result<()> {
    let error = |cut: f32| {
        let missed = outputs.iter().zip(labels).filter(|it| u32::from(*it.0 > cut) != *it.1);
        missed.count() as f64 / labels.len() as f64
    };
    let [low, high] = [0, 1].map(|class| class_mean(outputs, labels, class));
    // Least squares gives the outputs the labels' mean, however weak the signal.
    let count = labels.len() as f64;
    let share = f64::from(labels.iter().sum::<u32>()) / count;
    let miss = (share * high + (1.0 - share) * low - share).abs();
    let has_their_mean =
        count >= 100.0 && miss < 0.01 + 2.5 * (share * (1.0 - share) / count).sqrt();
    let follows = high > low + 0.1 || has_their_mean && high > low;
    if low > -0.1 && high < 1.1 && follows && error(0.5) + 0.05 < error(0.0) {
        bail!(
            "an output follows the labels 0 and 1, as after training with a squared loss, and \
             is no logit; give --task regression, or subtract 0.5 from it to score its classes; if \
             it is a logit, end the model in a sigmoid"
        );
    }
    let [least, most] = ends(outputs.iter().map(|&it| it.into()));
    if (0.0..most / 10.0).contains(&least) && (high - low).abs() > most / 5.0 && labels.len() >= 32
    {
        bail!(
            "the one output is never negative, as a distance is, and is no logit; have the model give a value \
             that is above 0 for class 1 alone, or give --task regression"
        );
    }
    if most < 1e-3 && high > -0.7 && high > low + 1.0 && labels.len() >= 32 {
        bail!(
            "the one output is never positive, as a log-probability is; have the model give its logit"
        );
    }
    Ok(())
}
