//! Whether a classifier's outputs are on the scale that its loss takes them to be on.

use gengap_core::backend::Network;
use gengap_core::model::{Activation, Operation};
use gengap_core::score::outputs;
use gengap_core::{Loss, Targets, bail};
use gengap_data::Data;

use crate::{Observer, Result};

/// Refuses outputs that would pass for logits and are none: several sigmoids, or one output that was
/// fitted to the labels 0 and 1.
pub fn check_loss(
    network: &dyn Network,
    data: &Data,
    loss: Option<Loss>,
    observer: &dyn Observer,
) -> Result<()> {
    let Targets::Classes { labels, .. } = data.train.targets() else { return Ok(()) };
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
    let is_told = loss.or(network.model().and_then(|it| it.loss)) == Some(Loss::CrossEntropy);
    if network.outputs() > 1 || !data.has_indices || is_told {
        return Ok(());
    }
    let found = outputs(&*network.on(&data.train), observer)?;
    let pairs = || found.iter().map(|&it| f64::from(it)).zip(labels);
    let mean = |class: u32| {
        let own = || pairs().filter(|it| *it.1 == class);
        own().map(|it| it.0).sum::<f64>() / own().count() as f64
    };
    if loss == Some(Loss::Squared) && mean(0) > -0.5 {
        bail!(
            "--loss squared scores one output against −1 and 1, and this one is nearer to the \
             labels 0 and 1; give --task regression for those, or the labels as −1 and 1"
        );
    }
    let share = |count: usize| count as f64 / labels.len() as f64;
    let error = |cut: f64| share(pairs().filter(|it| u32::from(it.0 > cut) != *it.1).count());
    let (low, high) = (mean(0), mean(1));
    if low > -0.1 && high < 1.1 && high > low + 0.1 && error(0.5) + 0.05 < error(0.0) {
        bail!(
            "the one output follows the labels 0 and 1, as after training with a squared loss, and \
             is no logit; give --task regression, or subtract 0.5 from it to score its classes; if \
             it is a logit, give --loss cross-entropy"
        );
    }
    Ok(())
}
