//! What a record means, in the plain words that the table and the page share.

use gengap_core::Record;
use gengap_core::record::{Entry, Measurement, Scores, Status, WarningKind};
use gengap_core::study::typed;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::number::{count, number, percent};
use crate::text::shortened;

/// What was fitted or measured, and on what.
pub fn title(record: &Record) -> String {
    let setting = |names: &[&str]| {
        let values = names.iter().filter_map(|&name| record.spec.get(name).map(typed));
        values.into_iter().find(|value| !value.is_empty())
    };
    let rank =
        record.completion.as_ref().map(|c| format!(" at rank {}", c.rank)).unwrap_or_default();
    let subject = match record.command.as_str() {
        "complete" => format!("Matrix completion{rank}"),
        "sense" => format!("Matrix sensing{rank}"),
        _ => setting(&["model", "arch"])
            .unwrap_or_else(|| format!("A model of {}", count(record.layers.len(), "layer"))),
    };
    let Some(data) = setting(&["holdout", "data", "ratings", "measurements"]) else {
        return subject;
    };
    let random = record.spec.get("random_labels").and_then(|share| share.as_f64());
    let parts = [
        Some(format!("{subject} on {data}")),
        setting(&["classes"]).map(|classes| format!("classes {}", shortened(&classes, 24))),
        setting(&["symmetrize"]).filter(|set| set != "false").map(|_| "symmetrized".to_owned()),
        random
            .filter(|&share| share > 0.0)
            .map(|share| format!("{} random labels", percent(share))),
    ];
    parts.into_iter().flatten().join(", ")
}

/// The computed entries that claim, or once claimed, to bound something: guarantees first.
pub fn bounds(record: &Record) -> Vec<(&str, &Measurement)> {
    let with = |status| {
        computed(record).filter(move |(id, bound)| bound.status == status && *id != ESTIMATED_ERROR)
    };
    [Status::Certified, Status::Estimate, Status::Refuted].into_iter().flat_map(with).collect()
}

pub fn computed(record: &Record) -> impl Iterator<Item = (&str, &Measurement)> {
    record.measures.iter().filter_map(|(id, entry)| Some((id.as_str(), entry.measurement()?)))
}

/// The name of the score that matters most, and that score as text.
pub fn main_score(scores: &Scores) -> (&'static str, String) {
    match (scores.error, scores.rmse) {
        (Some(error), _) => ("error", percent(error)),
        (_, Some(rmse)) => ("RMSE", number(rmse)),
        _ => ("loss", number(scores.loss)),
    }
}

/// Whether the record's `train` is of other examples than the model was trained on.
pub fn has_other_data(record: &Record) -> bool {
    record.warning_kinds.contains(&WarningKind::OtherData)
}

pub fn gap_sentence(record: &Record) -> String {
    let score = |scores| main_score(scores).1;
    match (&record.train, &record.test, &record.gap) {
        (Some(train), Some(test), Some(gap)) => format!(
            "The {} is {} on the training data and {} on the test data; the gap, {}, is their \
             difference.",
            main_score(gap).0,
            score(&train.scores),
            score(&test.scores),
            score(gap)
        ),
        (Some(_), None, _) => "There is no test data, so the gap is unknown.".to_owned(),
        _ => String::new(),
    }
}

const ESTIMATED_ERROR: &str = "estimated_error";

/// How good the model is beside a constant answer, and how wide its gap.
pub fn standing(record: &Record) -> String {
    let constant = record.baseline.and_then(|it| {
        let classes =
            it.error.map(|error| format!("the commonest class has an error of {}", percent(error)));
        classes.or(it.rmse.map(|rmse| format!("the mean has an RMSE of {}", number(rmse))))
    });
    let interval = record.gap.and_then(|gap| gap.interval);
    let control = record.control.map(|it| main_score(&it.scores));
    let sentences = [
        Some(gap_sentence(record)),
        interval.map(|[low, high]| {
            format!("At 95% it lies between {} and {}.", percent(low), percent(high))
        }),
        constant.map(|it| format!("Always answering with {it}.")),
        Some(baseline_sentence(record)),
        control.map(|(name, value)| {
            format!("The same training on random labels ends with a training {name} of {value}.")
        }),
        record.value(ESTIMATED_ERROR).map(|it| {
            format!(
                "On the unlabelled inputs the error is estimated at {}, with no guarantee.",
                percent(it)
            )
        }),
    ];
    sentences.into_iter().flatten().filter(|it| !it.is_empty()).join(" ")
}

/// A measure's title, with its id beside it.
pub fn titled(id: &str, titles: super::Titles) -> crate::html::Html {
    html!(r#"<span class="title">{}</span><code>{}</code>"#, titles(id), id)
}

/// How the factors compare with a model that has none.
pub fn baseline_sentence(record: &Record) -> String {
    let Some(matrix) = &record.completion else { return String::new() };
    let (data, scores) =
        matrix.baseline_test.map_or(("training", matrix.baseline_train), |s| ("test", s));
    let baseline = if record.command == "sense" { "the mean" } else { "the mean and biases" };
    format!(
        "The baseline, {baseline} alone, has an RMSE of {} on the {data} data.",
        main_score(&scores).1
    )
}

/// The error of guessing a class at random.
pub fn guessing(record: &Record) -> Option<f64> {
    record.classes.map(|classes| 1.0 - 1.0 / classes as f64)
}

/// What each status that the record uses is worth.
pub fn status_sentences(record: &Record) -> String {
    let meanings = [
        (Status::Certified, "Only a certified bound is a guarantee."),
        (Status::Estimate, "An estimate skips a step of its proof."),
        (Status::Refuted, "A refuted formula is published, but is not a bound."),
        (Status::Measure, "Measures are for comparing models and promise nothing."),
    ];
    let used =
        meanings.iter().filter(|(status, _)| computed(record).any(|(_, m)| m.status == *status));
    used.map(|(_, meaning)| *meaning).join(" ")
}

pub fn vacuity(id: &str, bound: &Measurement) -> &'static str {
    match bound.vacuous {
        Some(true) if excess(bound).is_some() => "vacuous, saturated",
        Some(true) => "vacuous",
        Some(false) => "non-vacuous",
        None if is_complexity(id, bound) => "not an error bound",
        None => "",
    }
}

/// Whether an entry is about a Rademacher complexity, and so cannot be compared with an error.
pub fn is_complexity(id: &str, bound: &Measurement) -> bool {
    bound.vacuous.is_none() && id.contains("rademacher")
}

/// How far off a bound is that stops rising at about 1, and has.
pub fn excess(bound: &Measurement) -> Option<f64> {
    bound.details.get("excess")?.as_f64().filter(|_| bound.value >= Some(1.0))
}

pub fn shape(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).join("×")
}

/// Each reason for skipping, with the measures that it stopped.
pub fn skipped(record: &Record) -> IndexMap<&str, Vec<&str>> {
    let mut reasons: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (id, entry) in &record.measures {
        if let Entry::Skipped { skipped } = entry {
            reasons.entry(skipped).or_default().push(id);
        }
    }
    reasons
}
