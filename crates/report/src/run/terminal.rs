//! A record as a table that fits a screen.

use gengap_core::Record;
use gengap_core::record::{Entry, LayerRecord, Measurement, Scores, Status};

use super::verdict::verdict;
use super::words;
use crate::number::{count, measured, number, percent};
use crate::text::{blocks, columns, paragraph, shortened};

/// The measures worth a place when there are too many to show, the costly ones among them.
pub(super) const MAIN: &[&str] = &[
    "parameters",
    "margin",
    "weight_norm",
    "distance",
    "spectral_product",
    "path_norm_l2",
    "spectral_complexity",
    "stable_rank_sum",
    "power_law_alpha",
    "dropout_complexity",
    "co_adaptation",
    "flatness",
    "hessian_top",
    "hessian_trace",
];
/// Up to this many measures are all shown.
const FEW: usize = 16;
/// A reason that stops this many measures is worth a line.
const MANY_SKIPPED: usize = 10;
const LAYERS_SHOWN: usize = 8;

/// The short table that a command prints, starting with plain words.
pub fn table(record: &Record) -> String {
    if record.command == "certify" {
        let title = paragraph(&words::title(record));
        return blocks([title, scores(record), chosen(record), super::certificate::text(record)]);
    }
    let asked = record.spec.contains_key("only");
    let show_all = asked || record.measures.len() <= FEW;
    blocks([
        summary(record),
        chosen(record),
        if record.train.is_none() && !asked { layers(&record.layers) } else { String::new() },
        if record.command == "measure" {
            paragraph(&super::blocks::change_sentence(&record.layers))
        } else {
            String::new()
        },
        measures(record, show_all),
        bounds(record, show_all),
        if show_all { skipped(record) } else { left_out(record) },
        paragraph(&words::status_sentences(record)),
    ])
}

/// What a person needs first: the scores, what is guaranteed, and the findings.
pub fn summary(record: &Record) -> String {
    let verdict = super::certificate::verdict(record).unwrap_or_else(|| verdict(record));
    blocks([
        paragraph(&words::title(record)),
        scores(record),
        paragraph(&words::standing(record)),
        paragraph(&format!("{} {}", verdict.headline, verdict.explanation)),
        super::findings::text(record),
    ])
}

fn scores(record: &Record) -> String {
    let cells = |scores: &Scores| {
        let all = [
            ("loss", Some(number(scores.loss))),
            ("error", scores.error.map(percent)),
            ("perplexity", scores.perplexity.map(number)),
            ("RMSE", scores.rmse.map(number)),
            ("MAE", scores.mae.map(number)),
        ];
        all.into_iter().filter_map(|(name, cell)| Some((name.to_owned(), cell?))).unzip()
    };
    let parts = [
        record.train.map(|part| {
            (
                if words::has_other_data(record) { "data" } else { "train" },
                part.examples.to_string(),
                part.scores,
            )
        }),
        record.test.map(|part| ("test", part.examples.to_string(), part.scores)),
        record.gap.map(|gap| ("gap", String::new(), gap)),
    ];
    let mut rows = Vec::new();
    for (name, examples, scores) in parts.into_iter().flatten() {
        let (titles, values): (Vec<String>, Vec<String>) = cells(&scores);
        if rows.is_empty() {
            rows.push([vec![String::new(), "examples".to_owned()], titles].concat());
        }
        rows.push([vec![name.to_owned(), examples], values].concat());
    }
    columns("<>>>>>", &rows)
}

fn chosen(record: &Record) -> String {
    let Some(best) = record.validation.iter().find(|candidate| candidate.chosen) else {
        return String::new();
    };
    let tried = record.validation.len();
    paragraph(&format!("Best of {tried} on a validation slice: {}.", super::search::settings(best)))
}

fn layers(layers: &[LayerRecord]) -> String {
    if layers.is_empty() {
        return String::new();
    }
    let row = |layer: &LayerRecord| {
        let norms =
            [Some(layer.frobenius), layer.spectral, layer.stable_rank, layer.power_law_alpha];
        let norms = norms.map(|value| number(value.unwrap_or(f64::NAN)));
        [&[shortened(&layer.name, 24), words::shape(&layer.shape)], &norms[..]].concat()
    };
    let titles = ["layer", "shape", "Frobenius", "spectral", "stable rank", "alpha"];
    let mut rows = vec![titles.map(String::from).to_vec()];
    if layers.len() <= LAYERS_SHOWN + 1 {
        rows.extend(layers.iter().map(row));
    } else {
        rows.extend(layers[..LAYERS_SHOWN / 2].iter().map(row));
        rows.push(vec![format!("… {} more", layers.len() - LAYERS_SHOWN)]);
        rows.extend(layers[layers.len() - LAYERS_SHOWN / 2..].iter().map(row));
    }
    let warned = layers.iter().filter(|layer| !layer.warnings.is_empty()).count();
    let warnings = format!("Warnings on {}; --json lists them.\n", count(warned, "layer"));
    columns("<<>>>>", &rows) + if warned > 0 { &warnings } else { "" }
}

/// Two measures to a line.
fn measures(record: &Record, show_all: bool) -> String {
    let shown = words::computed(record).filter(|(id, measure)| {
        measure.status == Status::Measure && (show_all || MAIN.contains(id))
    });
    if record.control.is_some() {
        let row = |(id, it): (&str, &Measurement)| {
            let [start, random] =
                [it.at_init, it.at_random_labels].map(|it| number(it.unwrap_or(f64::NAN)));
            vec![id.to_owned(), measured(it), start, random]
        };
        let head = ["", "trained", "at the start", "on random labels"].map(String::from).to_vec();
        return columns("<>>>", &Vec::from_iter([head].into_iter().chain(shown.map(row))));
    }
    let cells: Vec<[String; 3]> =
        shown.map(|(id, measure)| [id.to_owned(), measured(measure), String::new()]).collect();
    let (left, right) = cells.split_at(cells.len().div_ceil(2));
    let row =
        |i: usize| left[i].iter().chain(right.get(i).into_iter().flatten()).cloned().collect();
    columns("<><<>", &(0..left.len()).map(row).collect::<Vec<_>>())
}

/// Unless all are to be shown, those that say nothing are only counted.
fn bounds(record: &Record, show_all: bool) -> String {
    let says = |(id, bound): &(&str, &Measurement)| {
        show_all
            || record.completion.is_some()
            || !(bound.vacuous == Some(true) || words::is_complexity(id, bound))
    };
    let (shown, idle): (Vec<_>, Vec<_>) = words::bounds(record).into_iter().partition(says);
    let rows = shown.into_iter().map(|(id, bound)| {
        vec![id.into(), measured(bound), bound.status.to_string(), words::vacuity(id, bound).into()]
    });
    let rest = format!(
        "{} no better than guessing; the report lists them.",
        if idle.len() == 1 {
            "1 other bound is".to_owned()
        } else {
            format!("{} other bounds are", idle.len())
        }
    );
    columns("<><<", &rows.collect::<Vec<_>>())
        + &paragraph(if idle.is_empty() { "" } else { &rest })
}

/// Each reason once, after the measures that it stopped.
fn skipped(record: &Record) -> String {
    let line = |(reason, ids): (&str, Vec<&str>)| {
        paragraph(&format!("Skipped {}: {reason}", ids.join(", ")))
    };
    words::skipped(record).into_iter().map(line).collect()
}

fn left_out(record: &Record) -> String {
    let is_skipped = |entry: &&Entry| entry.measurement().is_none();
    let skipped = record.measures.values().filter(is_skipped).count();
    let unshown = words::computed(record)
        .filter(|(id, measure)| measure.status == Status::Measure && !MAIN.contains(id));
    let commonest = words::skipped(record).into_iter().max_by_key(|(_, ids)| ids.len());
    let reason = commonest.filter(|(_, ids)| ids.len() >= MANY_SKIPPED).map(|(reason, ids)| {
        paragraph(&format!("{} are skipped for one reason: {reason}.", ids.len()))
    });
    let unshown = count(unshown.count(), "more measure");
    paragraph(&format!("Not shown: {unshown} and {skipped} skipped. --json lists them all."))
        + &reason.unwrap_or_default()
}
