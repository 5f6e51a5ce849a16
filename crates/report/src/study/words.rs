//! What a study means, in the plain words that its tables and its page share.

use gengap_core::record::Status;
use gengap_core::study::{Column, Ranking, Results};

use crate::number::{count, number, percent};

/// The measures that a study shows first, where its runs have them.
const FEATURED: &[&str] = &[
    "dropout_complexity",
    "co_adaptation",
    "distance",
    "path_norm_l2",
    "three_layer_bound",
    "weighted_trace_norm",
    "equalization",
];

/// The best-ranked measure, then the usual ones that vary, then any other that does.
pub fn featured<'a>(
    results: &'a Results,
    ranking: Option<&Ranking>,
    limit: usize,
) -> Vec<&'a Column> {
    let best =
        ranking.and_then(|ranking| ranking.ranking.first()).map(|best| best.measure.as_str());
    let all = results.measures.iter().map(|measure| measure.name.as_str());
    let names: indexmap::IndexSet<&str> =
        best.into_iter().chain(FEATURED.iter().copied()).chain(all).collect();
    let varies = |column: &&Column| {
        let mut known = column.values.iter().filter(|value| !value.is_nan());
        known.next().is_some_and(|first| known.any(|value| value != first))
    };
    names.into_iter().filter_map(|name| results.column(name)).filter(varies).take(limit).collect()
}

/// A column's name for a reader. That of a bound or a formula has its status.
pub fn name(results: &Results, column: &str) -> String {
    let score = match (results.is_mixed, results.is_classification) {
        (true, _) => "error or RMSE",
        (_, true) => "error",
        _ => "RMSE",
    };
    match column {
        "train_error" => format!("train {score}"),
        "test_error" => format!("test {score}"),
        other => with_status(other, results.column(other).and_then(Column::claim)),
    }
}

pub fn with_status(name: &str, status: Option<Status>) -> String {
    status.map_or_else(|| name.to_owned(), |status| format!("{name} ({status})"))
}

pub fn is_share(results: &Results, column: &str) -> bool {
    results.is_classification && matches!(column, "train_error" | "test_error" | "gap")
}

pub fn value(results: &Results, column: &str, value: f64) -> String {
    if is_share(results, column) && value.is_finite() { percent(value) } else { number(value) }
}

/// An axis's label, and the factor that turns the column's values into its units.
pub fn axis(results: &Results, column: &str) -> (String, f64) {
    match name(results, column) {
        name if is_share(results, column) => (name + " (%)", 100.0),
        name => (name, 1.0),
    }
}

/// A score to three decimals, or a dash.
pub fn score(value: Option<f64>) -> String {
    value.map_or("–".to_owned(), |value| format!("{value:.3}").replace("-0.000", "0.000"))
}

pub fn interval(interval: Option<[f64; 2]>) -> String {
    interval.map(|[low, high]| format!("{low:.2} to {high:.2}")).unwrap_or_default()
}

/// Which measure leads and by how sure a distance, as (headline, explanation).
pub fn leader(ranking: Option<&Ranking>) -> (String, String) {
    let Some((ranking, best)) =
        ranking.and_then(|ranking| Some((ranking, ranking.ranking.first()?)))
    else {
        let why = "A ranking needs three or more runs whose gaps are of one kind, and that differ both in the gap and in a measure.";
        return ("No measure can be ranked.".to_owned(), why.to_owned());
    };
    let (name, target) = (with_status(&best.measure, best.status), &ranking.target);
    let low = best.kendall_tau_interval.map(|[low, _]| low);
    let headline = match low.unwrap_or(best.kendall_tau) > 0.0 {
        true => format!("{name} follows the {target} most closely."),
        false => format!("No measure clearly rises with the {target}; {name} comes nearest."),
    };
    let mut explanation =
        format!("Kendall’s τ is {:.2} over {}", best.kendall_tau, count(best.runs, "run"));
    if low.is_some() {
        explanation += &format!(" (95% interval {})", interval(best.kendall_tau_interval));
    }
    let others =
        Vec::from_iter(ranking.ranking[1..].iter().filter(|other| !other.is_partial(ranking.runs)));
    let rivals =
        others.iter().filter(|other| other.difference_to_best.is_some_and(|[_, high]| high >= 0.0));
    explanation += &match (Vec::from_iter(rivals).as_slice(), others.first()) {
        ([], Some(next)) if low.is_some_and(|it| it > 0.0) => {
            format!(", and it is clearly better than the next, {}.", next.measure)
        }
        ([], _) => ".".to_owned(),
        ([only], _) => format!(", but these runs cannot tell it from {}.", only.measure),
        ([next, rest @ ..], _) => format!(
            ", but these runs cannot tell it from {} and {}.",
            next.measure,
            count(rest.len(), "other measure")
        ),
    };
    let is_reversed = |it: &&&gengap_core::study::Ranked| {
        it.kendall_tau_interval.is_some_and(|[_, high]| high < 0.0)
    };
    let reversed = Vec::from_iter(
        others
            .iter()
            .rev()
            .filter(is_reversed)
            .take(3)
            .map(|it| format!("{} (τ = {:.2})", it.measure, it.kendall_tau)),
    );
    if !reversed.is_empty() {
        explanation += &format!(
            " The {target} is predicted in reverse, falling as they rise, by {}.",
            reversed.join(", ")
        );
    }
    (headline, explanation + " That describes these runs, and guarantees nothing about others.")
}

pub fn guarantees(results: &Results) -> String {
    match results.guaranteed.iter().filter(|&&guaranteed| guaranteed).count() {
        0 => "No run has a certified bound that is known to beat guessing.".to_owned(),
        some => format!(
            "A certified bound beats guessing in {some} of {}.",
            count(results.runs.len(), "run")
        ),
    }
}

/// How to read each score that the ranking has.
pub fn legend(ranking: &Ranking) -> String {
    let target = &ranking.target;
    let mut legend = format!(
        "τ is 1 if a measure orders the runs as the {target} does, 0 if it is unrelated and −1 if \
         it orders them backwards."
    );
    if ranking.settings.is_empty() {
        return legend + " The other scores need to know which settings vary.";
    }
    legend += " Granulated τ asks the same while one setting changes at a time. CMI, from 0 to 1, is \
               what a measure still tells once up to two settings are known.";
    let has_errors = ranking.ranking.iter().any(|ranked| ranked.environments > 0);
    legend += match (has_errors, ranking.test_examples) {
        (true, _) => {
            " The sign error is the share of pairs in the wrong order after one change of a \
             setting; a coin scores 0.5."
        }
        (false, Some(_)) => {
            " There are no sign errors: too few differences stand out from the test set’s noise."
        }
        (false, None) => " There are no sign errors: too few pairs differ in just one setting.",
    };
    legend
}
