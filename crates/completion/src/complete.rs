//! From ratings to a recommender and its record.

use gengap_core::record::{Completion, Warning, WarningKind};
use gengap_core::{Error, Observer, Record, Result, bail};

use crate::fit::Fit;
use crate::ratings::{Cell, Ratings};
use crate::recommender::{ITEMS, Rated, Recommender, USERS, Weights};
use crate::search::{self, Tuned};
use crate::settings::{RatingSettings, Settings};
use crate::{bounds, measures, training};

const CHOOSING: &str = "choosing";

/// About what [`complete`] takes.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    /// At the peak, beside the ratings.
    pub bytes: f64,
    pub multiply_adds: f64,
}

pub fn cost(train: &Ratings, settings: &Settings, own: &RatingSettings) -> Cost {
    let has_priors = own.implicit_ridge.is_some();
    let searched = if search::is_needed(settings) { search::USUAL_SWEEPS } else { 0 };
    let passes = searched + training::usual_epochs(settings, train.len());
    // Each rating meets a vector about this many times in a pass.
    let visits = if has_priors { 24.0 } else { 16.0 };
    Cost {
        bytes: Fit::bytes(train.shape(), train.len(), settings.rank, has_priors),
        multiply_adds: visits * (passes * train.len()) as f64 * settings.rank as f64,
    }
}

/// Chooses what `settings` leave open on a slice of `train`, then fits all of `train` from a fresh
/// start, which `on_start` is shown. `test` is scored, and decides nothing about the model.
pub fn complete(
    (train, test): (&Ratings, Option<&Ratings>),
    settings: &Settings,
    own: &RatingSettings,
    on_start: &mut dyn FnMut(&Weights) -> Result<()>,
    observer: &dyn Observer,
) -> Result<(Recommender, Record)> {
    settings.check()?;
    own.check()?;
    let range = scale_of(train, test, own)?;
    let shape = train.shape();

    let mut choice = Tuned::default();
    if let Some(kept) = observer.kept(CHOOSING) {
        choice = Tuned::from_snapshot(&kept);
    } else if let Some(held) = search::slice(train, train.len(), settings) {
        let part = |wanted| search::part(train.cells.iter().copied(), &held, wanted);
        let mut fit = Fit::new(shape, part(false), part(true), range, (settings, own));
        choice = search::search(&mut fit, settings, observer)?;
        observer.keep(CHOOSING, None, &mut || choice.to_snapshot())?;
    }

    let settings = &choice.settings(settings);
    let test = test.map(|test| test.renumbered(train)).unwrap_or_default();
    let (cells, test_cells) = (train.cells.iter().copied(), test.cells.iter().copied());
    let mut fit = Fit::new(shape, cells, test_cells, range, (settings, own));
    on_start(&fit.weights())?;
    let strength = choice.strength(&fit, settings);
    let trained = training::train(&mut fit, train.len(), settings, strength, observer)?;

    let mut summary = Completion::default();
    ([summary.users, summary.items], summary.rank) = (shape, settings.rank);
    (summary.baseline_train, summary.baseline_test) = fit.baseline;
    (summary.range, summary.repeated_pairs) = (Some(range), fit.repeated_pairs());
    let count = |is_unseen: &dyn Fn(&&Cell) -> bool| test.cells.iter().filter(is_unseen).count();
    summary.unseen_users = count(&|cell| cell.user as usize == shape[USERS]);
    summary.unseen_items = count(&|cell| cell.item as usize == shape[ITEMS]);
    let (warnings, on_training) = (warnings(&summary, own), trained.train);

    let mut record = trained.into_record("complete", [train.len(), test.cells.len()], summary);
    record.warn(warnings);
    choice.report(settings, &mut record);
    if own.biases {
        record.spec.insert("bias_ridge".to_owned(), fit.bias_ridge(strength.ridge).into());
    }

    let (weights, by_user) = (fit.weights(), fit.into_ratings_by_user());
    let rated = Rated { starts: by_user.starts, items: by_user.indices };
    let ids = [train.users.clone(), train.items.clone()];
    let model = Recommender::assemble(ids, weights, range, rated).map_err(Error::failed)?;
    observer.check()?;
    measures::add(&model.factors, on_training.penalty, &mut record);
    let sample = bounds::Sample {
        mse: on_training.scores.loss,
        variance: train.cells.iter().map(|c| (c.value - model.mean).powi(2)).sum::<f64>()
            / train.len() as f64,
        strangers: test.new_ids,
        may_be_copies: settings.repeats == crate::Repeats::Unclear,
    };
    bounds::add(&model, &sample, own, &mut record);
    Ok((model, record))
}

/// The ends that predictions are clipped to.
fn scale_of(train: &Ratings, test: Option<&Ratings>, own: &RatingSettings) -> Result<[f64; 2]> {
    if train.is_empty() || test.is_some_and(Ratings::is_empty) {
        bail!("there are no ratings");
    }
    let Some([low, high]) = own.range else { return Ok(train.ends()) };
    for ratings in std::iter::once(train).chain(test) {
        if let Some((user, item, rating)) = ratings.iter().find(|r| !(low..=high).contains(&r.2)) {
            bail!(
                "user {user:?} gave item {item:?} a rating of {rating}, outside --range {low},{high}"
            );
        }
    }
    Ok([low, high])
}

fn warnings(summary: &Completion, own: &RatingSettings) -> Vec<Warning> {
    let fallback = if own.biases { "predicted from the biases" } else { "predicted at the mean" };
    let counted = [
        (
            summary.repeated_pairs,
            WarningKind::Repeats,
            "training",
            "of a pair rated before",
            "kept",
        ),
        (
            summary.unseen_users,
            WarningKind::Unseen,
            "test",
            "by a user unseen in training",
            fallback,
        ),
        (
            summary.unseen_items,
            WarningKind::Unseen,
            "test",
            "of an item unseen in training",
            fallback,
        ),
    ];
    let warning = |(count, kind, part, what, fate): (usize, _, &str, &str, &str)| match count {
        0 => None,
        1 => Some((kind, format!("1 {part} rating {what} was {fate}"))),
        _ => Some((kind, format!("{count} {part} ratings {what} were {fate}"))),
    };
    counted.into_iter().filter_map(warning).collect()
}
