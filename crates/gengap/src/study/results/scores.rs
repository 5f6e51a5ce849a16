//! Which columns of anybody's table are scores, and of what kind.

use std::collections::HashSet;

use gengap_core::stats::ends;
use gengap_core::study::{Column, Results};
use gengap_formats::names::{HELD_OUT, TRAINING, has_word, words};
use itertools::Itertools;

/// What else says that a score is not of the training examples.
const UNSEEN: &[&str] = &[
    "eval",
    "heldout",
    "held",
    "oos",
    "oob",
    "oof",
    "cv",
    "gen",
    "generalization",
    "generalisation",
    "te",
    "tst",
];
const SHARES: &[&str] = &[
    "error", "err", "acc", "accuracy", "f1", "auc", "top1", "top5", "acc1", "acc5", "dice", "iou",
    "miou",
];
const ERRORS: &[&str] = &["error", "err"];
const ACCURACIES: &[&str] = &["acc", "accuracy", "acc1"];
const LIKELIHOODS: &[&str] = &["elbo", "lik", "likelihood", "ll", "loglik", "loglikelihood"];
const NEGATED: &[&str] = &["neg", "negative", "negated", "minus", "1minus", "d2"];
/// Words that make a score another one, so that both of a pair must have them.
const VARIANTS: &[&str] = &[
    "2",
    "3",
    "5",
    "10",
    "acc5",
    "adv",
    "adversarial",
    "balanced",
    "class",
    "disc",
    "discriminator",
    "domain",
    "macro",
    "robust",
    "teacher",
    "top2",
    "top3",
    "top5",
    "top10",
    "worst",
];
/// Words that say only when or how a score was logged.
const PLAIN: &[&str] = &["epoch", "final", "last", "mean", "metrics", "top1"];
/// Words that make a score's name that of its spread, or of something else.
const NO_SCORES: &[&str] = &[
    "std",
    "stdev",
    "stddev",
    "sd",
    "se",
    "sem",
    "stderr",
    "standard",
    "var",
    "variance",
    "ci",
    "bar",
    "lower",
    "upper",
    "calibration",
    "grad",
    "gradient",
    "drop",
    "delta",
    "gain",
    "change",
    "reduction",
    "improvement",
    "free",
    "baseline",
    "chance",
    "majority",
    "weight",
    "coef",
    "threshold",
    "time",
    "count",
];
const CLOCKS: &[&str] = &["epoch", "step", "iteration", "iter"];
const DISTANCES: &[&str] = &["rmse", "mse", "mae", "r2"];
const LOSSES: &[&str] = &[
    "loss",
    "risk",
    "score",
    "nll",
    "ce",
    "entropy",
    "ppl",
    "perplexity",
    "wer",
    "brier",
    "mcc",
    "bleu",
    "psnr",
    "ssim",
    "cer",
    "mape",
];

/// Whether `column` comes from the test data, as its name says or its values show. It would pass
/// for an excellent measure, and predicts nothing.
pub fn is_from_test_data(column: &Column, target: &Column, results: &Results) -> bool {
    let (name, scores) = (&column.name, [SHARES, DISTANCES, LOSSES]);
    let whole = words(name).concat();
    // Boosters number their sets, as in `valid0_auc`.
    let is_score = |rest: &str| {
        let rest = rest.trim_start_matches(char::is_numeric);
        rest.is_empty() || rest == "gap" || has_word(rest, &scores)
    };
    let is_named = whole == "gap"
        || has_word(name, &[&["test"]])
        || HELD_OUT.iter().chain(UNSEEN).filter_map(|part| whole.strip_prefix(part)).any(is_score)
        || whole.strip_prefix('v').is_some_and(|rest| has_word(rest, &scores))
        || (has_word(name, &[HELD_OUT, UNSEEN, &["gap", "ood"]]) && has_word(name, &scores))
        || (has_word(name, &[&["diff", "difference"]]) && has_word(name, &[SHARES]))
        || (has_word(name, &[HELD_OUT, UNSEEN]) && has_word(name, &[&["gap"]]));
    let is_trained = |name: &str| has_word(name, &[TRAINING]);
    let mut trained = results.columns().filter(|it| is_trained(&it.name));
    // Beside a constant training score, a measure that follows the gap exactly would differ by it too.
    let is_test_of = |train| differ_by(column, train, target, spread(target).min(spread(train)));
    is_named || (!is_trained(name) && trained.any(is_test_of))
}

fn spread(column: &Column) -> f64 {
    let [low, high] = ends(column.values.iter().copied().filter(|value| value.is_finite()));
    high - low
}

/// Whether `test` and `train` differ by `gap` in every run, but for rounding that is small beside `scale`.
fn differ_by(test: &Column, train: &Column, gap: &Column, scale: f64) -> bool {
    let slack = 0.02 * scale;
    let runs = test.values.iter().zip(&train.values).zip(&gap.values);
    let misses = runs.map(|((test, train), gap)| ((test - train).abs() - gap.abs()).abs());
    misses.filter(|miss| !miss.is_nan()).reduce(f64::max).is_some_and(|worst| worst < slack)
}

/// Whether some runs are scored by a share of mistakes alone, and others by a distance.
pub fn mixes_tasks(results: &Results) -> bool {
    let runs = results.runs.len();
    let of_kind = |kind: &[&str]| -> Vec<bool> {
        let named = Vec::from_iter(results.columns().filter(|it| has_word(&it.name, &[kind])));
        (0..runs).map(|run| named.iter().any(|it| !it.values[run].is_nan())).collect()
    };
    let (shares, distances) = (of_kind(SHARES), of_kind(DISTANCES));
    distances.contains(&true) && (0..runs).any(|run| shares[run] && !distances[run])
}

/// Whether the column `name`, with these `values`, names the task or the score of both kinds.
pub fn names_both_tasks<'a>(name: &str, values: impl Iterator<Item = &'a str> + Clone) -> bool {
    let has = |kinds: &[&[&str]]| values.clone().any(|value| has_word(value, kinds));
    let is_metric = has_word(name, &[&["metric", "score", "unit"]]);
    (has(&[&["classification"]]) && has(&[&["regression"]]))
        || (is_metric && has(&[SHARES]) && has(&[DISTANCES]))
}

/// In a logger's table: the places of one score on training data and on other data, and −1 if more of
/// it is better. An error or an accuracy comes before a loss, unless it is that of one class or the like.
pub fn gap_columns(names: &[String]) -> Option<(usize, usize, f64)> {
    let names = Vec::from_iter(names.iter().map(|it| without_section(it)));
    let only = |side: &[&str], kind: &[&str]| {
        let is_it = |at: &usize| has_word(names[*at], &[side]) && has_word(names[*at], &[kind]);
        // `acc_err` is an error bar, and `mae_loss` a loss.
        let others: &[&[&str]] = match kind {
            ["loss"] => &[NO_SCORES, ERRORS],
            ERRORS => &[NO_SCORES, ACCURACIES, &["loss", "f1", "auc", "rmse", "mse", "mae", "r2"]],
            _ => &[NO_SCORES, ERRORS, &["loss"]],
        };
        // `acc_epoch` is an epoch's accuracy, and `best_acc_epoch` the number of an epoch.
        let is_when = |name: &str| {
            has_word(name, &[&["best", "max", "min"]])
                && words(name).last().is_some_and(|it| CLOCKS.contains(&it.as_str()))
        };
        let is_other = |at: &usize| has_word(names[*at], others) || is_when(names[*at]);
        let mut found = Vec::from_iter((0..names.len()).filter(|at| is_it(at) && !is_other(at)));
        // scikit-learn has each split's score beside their mean, and Lightning each step's.
        if found.len() > 1 {
            found.retain(|&at| !has_word(names[at], &[&["best", "max", "min", "top5"]]));
        }
        let is_whole = |at: &usize| has_word(names[*at], &[&["mean", "epoch"]]);
        if found.iter().any(is_whole) {
            found.retain(is_whole);
        } else if found.len() > 1 {
            found.retain(|&at| words(names[at]).len() == 2);
        }
        found.into_iter().exactly_one().ok()
    };
    let kinds: [(&[&str], f64); 17] = [
        (ERRORS, 1.0),
        (ACCURACIES, -1.0),
        (&["rmse"], 1.0),
        (&["loss"], 1.0),
        (&["r2"], -1.0),
        (&["auc"], -1.0),
        (&["f1"], -1.0),
        (&["dice"], -1.0),
        (&["iou", "miou"], -1.0),
        (&["mse"], 1.0),
        (&["mae"], 1.0),
        (&["nll", "ce"], 1.0),
        (&["mcc", "bleu", "psnr", "ssim"], -1.0),
        (&["ppl", "perplexity"], 1.0),
        (&["wer", "cer", "mape"], 1.0),
        (&["brier"], 1.0),
        (&["score"], -1.0),
    ];
    let pairs = kinds.into_iter().filter_map(|(kind, sign)| {
        // Keras gives the training score no prefix.
        let bare = names.iter().position(|it| kind.contains(&&*it.to_lowercase()));
        // A score can be of any kind, but for scikit-learn's, of which more is better.
        if kind == ["score"] && !names.contains(&"mean_train_score") {
            return None;
        }
        let train = only(TRAINING, kind).or(bare)?;
        let apart = |at: usize| {
            let [own, other] = [at, train].map(|it| HashSet::<String>::from_iter(words(names[it])));
            let is_usual = |it: &&String| has_word(it, &[TRAINING, HELD_OUT, UNSEEN, PLAIN, kind]);
            Vec::from_iter(own.symmetric_difference(&other).filter(|it| !is_usual(it)).cloned())
        };
        let sides = [&["test"], &[HELD_OUT, UNSEEN].concat()[..]].map(|side| only(side, kind));
        let alike = sides.into_iter().flatten().filter(|&at| !is_variant(&apart(at).join(" ")));
        let test = alike.min_by_key(|&at| apart(at).len())?;
        let [one, other] = [train, test].map(|at| is_reversed(names[at]));
        (train != test && one == other).then_some((train, test, if one { -sign } else { sign }))
    });
    let is_extreme = |name: &str| has_word(name, &[&["max"]]) && has_word(name, &[ERRORS]);
    let pairs = Vec::from_iter(pairs);
    let has_accuracy =
        pairs.iter().any(|it| has_word(names[it.0], &[ACCURACIES]) && !is_variant(names[it.0]));
    // Beside an accuracy, `err` may be its error bar.
    let is_doubtful =
        |name| is_variant(name) || is_extreme(name) || has_accuracy && has_word(name, &[&["err"]]);
    pairs.into_iter().min_by_key(|&(train, ..)| is_doubtful(names[train]))
}

fn is_variant(name: &str) -> bool {
    let is_of_a_class = |word: &String| word.trim_end_matches(char::is_numeric) == "class";
    has_word(name, &[VARIANTS]) || words(name).iter().any(is_of_a_class)
}

/// The training accuracy of a logger's table, and its greatest possible value.
pub fn training_accuracy(results: &Results) -> Option<(&Column, f64)> {
    let columns = Vec::from_iter(results.columns());
    let (train, _, sign) = gap_columns(&Vec::from_iter(columns.iter().map(|it| it.name.clone())))?;
    let train = columns[train];
    let whole = if train.values.iter().any(|&it| it > 1.0) { 100.0 } else { 1.0 };
    (sign < 0.0 && has_word(&train.name, &[ACCURACIES]) && !is_variant(&train.name))
        .then_some((train, whole))
}

/// An accuracy is often logged in the section of the losses, as `Loss/val_accuracy`.
fn without_section(name: &str) -> &str {
    match name.split_once('/') {
        Some((section, rest)) if words(section) == ["loss"] && has_word(rest, &[ACCURACIES]) => {
            rest
        }
        _ => name,
    }
}

/// Whether the `name` of a score leaves open if more is better, as `score` and `dice` do, and the
/// `gaps` that were made of it have the test score ahead in nearly every run. Under any name it is
/// too far ahead if it is twice the `train` score.
pub fn seems_turned(name: &str, train: &[f64], gaps: &[f64]) -> bool {
    let gains = ["mcc", "bleu", "psnr", "ssim", "r2", "precision", "recall", "map", "reward"];
    let name = without_section(name);
    let is_open = has_word(name, &[&["score", "dice", "iou", "miou", "ssim"]])
        || has_word(name, &[&["loss"]]) && has_word(name, &[SHARES, &gains]);
    let ahead = gaps.iter().filter(|&&it| it < 0.0).count();
    let doubled = train.iter().zip(gaps).filter(|&(&train, &gap)| 0.0 < train && train < -gap);
    (is_open || 2 * doubled.count() > gaps.len())
        && ahead > 4 * gaps.iter().filter(|&&it| it > 0.0).count()
}

/// Whether `gap` says how much better the test score is than the training score, and not how much worse.
pub fn has_opposite_sign(gap: &Column, others: &[Column]) -> bool {
    let names = Vec::from_iter(others.iter().map(|it| it.name.clone()));
    gap_columns(&names).is_some_and(|(train, test, sign)| {
        let (train, test) = (&others[train], &others[test]);
        let runs = test.values.iter().zip(&train.values).zip(&gap.values);
        let products = runs.map(|((test, train), gap)| sign * (test - train) * gap);
        products.filter(|it| it.is_finite()).sum::<f64>() < 0.0
            && differ_by(test, train, gap, spread(gap))
    })
}

/// Whether `gap` is a switch, as for global average pooling, beside scores that have a gap of their own.
pub fn is_a_flag(gap: &Column, others: &[Column]) -> bool {
    gap.values.iter().all(|&it| it == 0.0 || it == 1.0 || it.is_nan())
        && gap_columns(&Vec::from_iter(others.iter().map(|it| it.name.clone()))).is_some()
}

/// Whether a column holds its score taken from 0, as scikit-learn's `neg_log_loss` does, or from 1, as D² does.
fn is_reversed(name: &str) -> bool {
    let joined = name.to_lowercase().replace(' ', "").replace('−', "-");
    // The 1 of `top1-acc` or `fold_1-acc` is no minuend.
    let is_subtracted = ["1-", "100-"].into_iter().any(|start| {
        joined.split_once(start).is_some_and(|(before, _)| {
            words(before).iter().all(|it| has_word(it, &[TRAINING, HELD_OUT, UNSEEN, &["mean"]]))
        })
    });
    // A negative likelihood is a loss as it stands.
    is_subtracted || has_word(name, &[NEGATED]) && !has_word(name, &[LIKELIHOODS])
}

/// Whether one of two shares is in percent, and the other is not.
pub fn differ_in_unit(train: &Column, test: &Column) -> bool {
    let [a, b] =
        [train, test].map(|it| ends(it.values.iter().copied().filter(|it| it.is_finite())));
    if a[0] > a[1] || b[0] > b[1] {
        return false;
    }
    // A training error below 1% looks like a fraction. It can be one if it would then stay below the
    // test error, and that matters if it would then move the gap.
    let runs = || train.values.iter().zip(&test.values);
    let may_be_fraction = !runs().any(|(train, test)| 100.0 * train > 1.5 * test)
        && 100.0 * a[1] > 0.05 * (b[1] - b[0]);
    let is_far_above =
        2 * runs().filter(|&(train, test)| *train > 2.0 * test).count() > runs().len();
    let is_accuracy = has_word(&train.name, &[ACCURACIES]);
    has_word(&train.name, &[SHARES])
        && (a[1] > 1.0 && b[1] <= 1.0 && (a[0] > 1.0 || a[1] > 5.0 || is_far_above)
            || b[1] > 1.0 && a[1] <= 1.0 && (is_accuracy && b[0] > 1.0 || may_be_fraction))
}

/// Whether a loss is below 0 in every run, or is called negative and is not. It may have been negated,
/// as scikit-learn's scorers are, or be that of a density or of negative samples.
pub fn may_be_negated(column: &Column) -> bool {
    let (name, is_positive) = (&column.name, column.values.iter().any(|&it| it > 0.0));
    has_word(name, &[&["loss"]])
        && match is_reversed(name) {
            true => is_positive && has_word(name, &[&["neg", "negative"]]),
            false => !is_positive,
        }
}

/// Whether some runs have a share in percent, and others as a fraction.
pub fn mixes_units(column: &Column) -> bool {
    let count =
        |low: f64, high: f64| column.values.iter().filter(|&&it| low < it && it <= high).count();
    if has_word(&column.name, &[ERRORS]) && has_word(&column.name, &[HELD_OUT]) {
        // Errors in percent may lie below 1, but seldom a hundred times below all the others.
        let sorted = Vec::from_iter(
            column.values.iter().filter(|&&it| it > 0.0).sorted_by(|a, b| a.total_cmp(b)),
        );
        let (low, high) = sorted.split_at(sorted.partition_point(|&&it| it < 1.0));
        let is_apart =
            |[below, above]: [f64; 2]| above < 60.0 && (50.0..200.0).contains(&(above / below));
        return low.len().min(high.len()) >= 3
            && *high[0] > 3.0 * low[low.len() - 1]
            && is_apart([low, high].map(|it| *it[it.len() / 2]));
    }
    has_word(&column.name, &[ACCURACIES])
        && count(0.2, 1.0) > count(0.99, 1.0)
        && count(1.0, 20.0) == 0
        && count(20.0, 100.0) > 0
}

/// Whether `column` is the clock of a log, which goes on by equal steps from row to row.
pub fn is_clock(column: &Column) -> bool {
    if !words(&column.name).last().is_some_and(|it| CLOCKS.contains(&it.as_str())) {
        return false;
    }
    let steps = column.values.windows(2).map(|two| two[1] - two[0]).filter(|&it| it > 0.0);
    let commonest = steps.map(f64::to_bits).counts().into_values().max().unwrap_or(0);
    commonest >= 4 && 2 * commonest > column.values.len()
}

/// Makes those `gaps` equal that differ by no more than `rounding`, as 0.95 − 0.90 and 0.97 − 0.92 do.
pub fn restore_ties(gaps: &mut [f64], rounding: f64) {
    let mut order = Vec::from_iter(gaps.iter_mut().filter(|it| it.is_finite()));
    order.sort_by(|a, b| a.total_cmp(b));
    let mut first = f64::NEG_INFINITY;
    for gap in order {
        first = if *gap - first > rounding { *gap } else { first };
        *gap = first;
    }
}

/// The first run with a score that people write for one that crashed: a share or a distance below 0, or
/// an accuracy of 0 where the next is far above it.
pub fn crashed(column: &Column) -> Option<usize> {
    let is_positive = has_word(&column.name, &[SHARES, &["rmse", "mse", "mae"]])
        && !has_word(&column.name, &[NEGATED, &["log"]]);
    let [low, high] = ends(column.values.iter().copied().filter(|&it| it > 0.0));
    let lacks_zero =
        has_word(&column.name, &[ACCURACIES]) && !is_reversed(&column.name) && low > 0.05 * high;
    column.values.iter().position(|&it| is_positive && it < 0.0 || lacks_zero && it == 0.0)
}
