//! Findings from the labels: rare classes, and labels that seem to be wrong.

use gengap_core::Targets;
use gengap_core::record::{Finding, FindingKind};

use super::inputs::sample;
use super::{Side, class_counts, constant_loss, percent};
use crate::certificate::times;

/// How many examples ask for their neighbours, among how many, and how many each gets.
const ASKING: usize = 600;
const AMONG: usize = 3000;
const NEIGHBOURS: usize = 21;

pub fn imbalance(train: &Side, test: Option<&Side>) -> Option<Finding> {
    let (counts, scored) = (class_counts(train.targets), test.unwrap_or(train));
    let Targets::Classes { labels, .. } = scored.targets else { return None };
    let rarest =
        (0..counts.len()).filter(|&class| counts[class] > 0).min_by_key(|&class| counts[class])?;
    let most = *counts.iter().max()?;
    let own = Vec::from_iter(
        labels.iter().zip(&scored.pass.margins).filter(|it| *it.0 as usize == rarest),
    );
    let wrong = own.iter().filter(|it| *it.1 <= 0.0).count();
    let part = if test.is_some() { "test" } else { "training" };
    (most >= 5 * counts[rarest] && most >= 30).then(|| Finding::new(
        FindingKind::Imbalance,
        format!("The commonest class has {most} training examples and the rarest {}. The model misses {wrong} of the rarest’s {} {part} examples.", counts[rarest], own.len()),
        "The error mostly describes the common classes. Report each class’s own, and give the rare ones more examples or more weight.",
    ))
}

/// From how sure a judge is of each example and whether it rejects the label: the share of rejected
/// labels among the surest, if that hardly falls below the share among all. Where classes merely
/// overlap, it does.
fn flat_noise(mut verdicts: Vec<(f64, bool)>, constant: f64) -> Option<f64> {
    verdicts.sort_by(|a, b| b.0.total_cmp(&a.0));
    let share =
        |some: &[(f64, bool)]| some.iter().filter(|it| it.1).count() as f64 / some.len() as f64;
    let surest = &verdicts[..verdicts.len() / 3];
    let (noise, all) = (share(surest), share(&verdicts));
    let least = noise - 1.5 * (noise / surest.len() as f64).sqrt();
    // Where errors are many, overlap reaches the surest too.
    let flatness = if all < 0.4 * constant { 0.45 } else { 0.65 };
    (least > 0.025 && least > 0.3 * all && noise > flatness * all && all < 0.7 * constant)
        .then_some(noise)
}

/// The verdicts of each sampled example's nearest neighbours among the inputs.
fn by_neighbours(side: &Side) -> Option<Vec<(f64, bool)>> {
    let (data, Targets::Classes { labels, .. }) = (side.data?, side.targets) else { return None };
    let ((places, rows), width) = (sample(data, AMONG), data.width());
    let (asking, mut products) = (places.len().min(ASKING), Vec::new());
    times(&rows[..asking * width], &rows, width, None, &mut products);
    let squares =
        Vec::from_iter(rows.chunks(width).map(|row| crate::lanczos::dot(row, row) as f32));
    let verdict = |(own, products): (usize, &[f32])| {
        let mut nearest = [(f32::INFINITY, 0); NEIGHBOURS];
        for (other, (product, square)) in products.iter().zip(&squares).enumerate() {
            let distance = square - 2.0 * product;
            if distance < nearest[NEIGHBOURS - 1].0 && other != own {
                nearest[NEIGHBOURS - 1] = (distance, labels[places[other]]);
                nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
            }
        }
        let votes = |class: u32| nearest.iter().filter(|it| it.1 == class).count();
        let class =
            nearest.iter().rev().map(|it| it.1).max_by_key(|&class| votes(class)).unwrap_or(0);
        (votes(class) as f64, class != labels[places[own]])
    };
    Some(products.chunks(places.len()).enumerate().map(verdict).collect())
}

pub fn noise(train: &Side, test: Option<&Side>) -> [Option<Finding>; 2] {
    let by_model = |side: &Side| {
        Some(
            side.pass
                .confidences
                .iter()
                .zip(&side.pass.margins)
                .map(|(&sure, &margin)| (sure, margin <= 0.0))
                .collect(),
        )
    };
    let constant = constant_loss(train.targets, train.targets);
    let judge =
        |verdicts: Option<Vec<_>>| flat_noise(verdicts.filter(|it| it.len() >= 150)?, constant);
    let of_training = judge(by_model(train))
        .map(|it| (it, "the model"))
        .or_else(|| judge(by_neighbours(train)).map(|it| (it, "their nearest neighbours")));
    let of_test = || Some((judge(by_model(test?))?, "the model"));
    let found = of_training.map(|it| (it, "training")).or_else(|| Some((of_test()?, "test")));
    let mislabelled = found.map(|((noise, judge), part)| Finding::new(
        FindingKind::Mislabelled,
        format!("Of the {part} examples whose class is clearest to {judge}, {} have another label.", percent(noise)),
        "Look at the examples that the model gets wrong with the most confidence, and correct or drop them. With wrong labels, stop training early.",
    ));
    let memorized = of_training.filter(|(noise, _)| train.loss() < 0.5 * noise).map(|(noise, _)| Finding::new(
        FindingKind::Memorization,
        format!("About {} of the training labels seem wrong, yet the training error is {}: the model has learned them by heart.", percent(noise), percent(train.loss())),
        "Stop earlier, or add weight decay or dropout. A low training error says nothing of this model.",
    ));
    [mislabelled, memorized]
}
