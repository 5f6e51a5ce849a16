//! What the name of a column of results says that it holds.

use gengap_core::{Result, bail};
use gengap_formats::names::{has_word, words};

use crate::bookkeeping::BOOKKEEPING;

const SCORES: &[&str] = &[
    "acc",
    "accuracy",
    "ap",
    "auc",
    "auroc",
    "bertscore",
    "bleu",
    "bleurt",
    "chrf",
    "comet",
    "correct",
    "dice",
    "dsc",
    "em",
    "f1",
    "hit",
    "iou",
    "jaccard",
    "map",
    "match",
    "meteor",
    "miou",
    "mrr",
    "ndcg",
    "precision",
    "psnr",
    "r2",
    "recall",
    "reward",
    "rouge",
    "rouge1",
    "rouge2",
    "score",
    "similarity",
    "ssim",
    "success",
    "win",
];
/// Losses that have no upper end.
const UNBOUNDED: &[&str] =
    &["ce", "entropy", "logloss", "mae", "mse", "nll", "perplexity", "ppl", "rmse", "xent"];
/// Words that may stand beside a score's name, in that of a column of such scores.
const FILLERS: &[&str] =
    &["abs", "absolute", "cross", "is", "log", "model", "sq", "squared", "test", "val", "was"];
const MISTAKES: &[&str] = &[
    "err",
    "error",
    "errors",
    "incorrect",
    "loss",
    "misclassified",
    "mistake",
    "residual",
    "right",
    "wrong",
];

/// Refuses columns without labels that seem to hold scores or predictions, or losses of unknown range.
pub(crate) fn check_are_losses(
    names: &[String],
    columns: &[Vec<f64>],
    has_range: bool,
) -> Result<()> {
    let says_loss = |name: &String| {
        ["loss", "err", "wrong", "brier"].iter().any(|it| name.to_lowercase().contains(it))
    };
    if let Some(name) = names.iter().find(|name| !says_loss(name) && has_word(name, &[SCORES])) {
        bail!(
            "column {name:?} seems to hold scores, of which more is better; give losses, such as \
             1 − score, under a name with \"loss\" in it"
        );
    }
    let chances = ["confidence", "p", "prob", "proba", "probability", "probs"];
    if let Some(name) = names.iter().find(|name| !says_loss(name) && has_word(name, &[&chances])) {
        bail!(
            "column {name:?} seems to hold probabilities; give classes with --label, or losses under a name with \"loss\" in it"
        );
    }
    if let Some(name) = names.iter().find(|name| !has_range && has_word(name, &[UNBOUNDED])) {
        bail!(
            "column {name:?} seems to hold a loss that can exceed 1; give its true ends with --range"
        );
    }
    let are_flags = || columns.iter().flatten().all(|&it| it == 0.0 || it == 1.0);
    if !has_range && !names.iter().all(says_loss) && are_flags() {
        bail!(
            "it holds only 0 and 1; if those are predictions name the labels with --label, and if \
             they are losses give --range 0,1"
        );
    }
    Ok(())
}

/// Refuses columns beside the labels that seem to say where a prediction is from, or how good it was. A model may be named
/// after its loss, as `focal_loss` is.
pub(crate) fn check_are_predictions(names: &[String]) -> Result<()> {
    let keeps_books = |name: &&String| {
        BOOKKEEPING.iter().chain(&["seed", "epoch"]).any(|it| name.eq_ignore_ascii_case(it))
    };
    if let Some(name) = names.iter().find(keeps_books) {
        bail!(
            "column {name:?} seems to be no predictor's; leave it out with --ignore, or rename it"
        );
    }
    let results = [SCORES, UNBOUNDED, MISTAKES];
    let is_result = |name: &&String| {
        has_word(name, &[&["correct", "error", "incorrect", "misclassified", "wrong"]])
            || has_word(name, &results)
                && words(name).iter().all(|it| has_word(it, &results) || FILLERS.contains(&&**it))
    };
    if let Some(name) = names.iter().find(is_result) {
        bail!(
            "column {name:?} seems to say how good each prediction was, and not to be one; give losses \
             without --label, leave it out with --ignore, or rename it"
        );
    }
    Ok(())
}
