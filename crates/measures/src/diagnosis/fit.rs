//! Findings from how well the model does.

use gengap_core::record::{Epoch, Finding, FindingKind};

use super::{Side, constant_loss, percent};

fn score(side: &Side, loss: f64) -> String {
    match side.scores.scores.error {
        Some(_) => format!("error is {}", percent(loss)),
        None => format!("RMSE is {:.4}", loss.sqrt()),
    }
}

pub fn no_better(scored: &Side, constant: f64) -> Option<Finding> {
    let answer =
        if scored.targets.classes().is_some() { "the commonest class" } else { "the mean" };
    (constant > 0.0 && scored.loss() >= 0.9 * constant).then(|| Finding::new(
        FindingKind::NoBetterThanBaseline,
        format!("The model’s {}, and that of always answering with {answer} {}.", score(scored, scored.loss()), score(scored, constant).split_once(' ').map_or("", |it| it.1)),
        "Check that the label is the right column and in step with the inputs, and try another learning rate. The inputs may say little about the label.",
    ))
}

pub fn overfitting(train: &Side, test: &Side, constant: f64, history: &[Epoch]) -> Option<Finding> {
    let least = test
        .interval()
        .map_or(test.loss() * (1.0 - 2.8 / (test.units() as f64).sqrt()), |it| it[0]);
    let is_wide = least - train.loss() > 0.06 * constant && test.loss() > 1.5 * train.loss();
    let losses = history.iter().filter_map(|it| Some((it.epoch, it.test_loss?)));
    let (best, last) =
        (losses.clone().min_by(|a, b| a.1.total_cmp(&b.1)), losses.clone().next_back());
    let turn = best.zip(last).filter(|(best, last)| last.1 > 1.1 * best.1);
    let turn = turn
        .map(|(best, last)| format!(" The test loss was least at epoch {} of {}.", best.0, last.0));
    is_wide.then(|| Finding::new(
        FindingKind::Overfitting,
        format!("The training {}, and the test {}.{}", score(train, train.loss()), score(test, test.loss()), turn.unwrap_or_default()),
        "More training examples help most. Else add dropout, weight decay or augmentation, or stop earlier, and choose among those on a validation set.",
    ))
}

pub fn underfitting(train: &Side, test: Option<&Side>, history: &[Epoch]) -> Option<Finding> {
    let share = train.loss() / constant_loss(train.targets, train.targets);
    let is_falling = match history {
        [.., before, last] => last.loss < 0.97 * before.loss,
        others => others.len() == 1,
    };
    let is_close = test.is_none_or(|test| test.loss() < 1.5 * train.loss());
    let falling = if is_falling { " Its loss was still falling when training ended." } else { "" };
    (is_close && (share >= 0.5 || (share >= 0.15 && is_falling))).then(|| Finding::new(
        FindingKind::Underfitting,
        format!("Even on the training examples the {}.{falling}", score(train, train.loss())),
        "Train for longer, with a higher learning rate or less regularization, or use a wider network. If none of that helps, the inputs lack what the label needs.",
    ))
}

pub fn miscalibration(test: &Side) -> Option<Finding> {
    let (error, units) = (test.scores.scores.error?, test.units() as f64);
    let sure = test.pass.confidences.iter().sum::<f64>() / test.pass.confidences.len() as f64;
    let (excess, noise) = (sure - (1.0 - error), (error.max(1.0 - sure) / units).sqrt());
    let advice = match excess > 0.0 {
        true => {
            "Do not read its outputs as probabilities. Divide the logits by a temperature above 1, fitted on a validation set."
        }
        false => {
            "Its probabilities are too modest. Train for longer, or divide the logits by a temperature below 1, fitted on a validation set."
        }
    };
    (excess.abs() > 0.07_f64.max(3.0 * noise)).then(|| {
        Finding::new(
            FindingKind::Miscalibration,
            format!(
                "On the test examples it is {} sure on average, and right {} of the time.",
                percent(sure),
                percent(1.0 - error)
            ),
            advice,
        )
    })
}

pub fn small_test_set(test: &Side) -> Option<Finding> {
    let (units, ends) = (test.units(), test.interval());
    let unit = if test.groups.is_empty() { "examples" } else { "groups" };
    let range = ends.map(|[low, high]| {
        format!(", so the true error may be anywhere from {} to {}", percent(low), percent(high))
    });
    (units < 100 || ends.is_some_and(|[low, high]| high - low > 0.1)).then(|| Finding::new(
        FindingKind::SmallTestSet,
        format!("There are only {units} test {unit}{}.", range.unwrap_or_default()),
        "Test on more, or repeat the run with other seeds, before you compare it with another model. Four times as many halve the uncertainty.",
    ))
}
