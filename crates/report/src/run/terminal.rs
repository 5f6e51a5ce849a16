//! A record as a table that fits a screen.

use gengap_core::Record;
use gengap_core::record::{Entry, LayerRecord, Scores, Status};

use super::verdict::verdict;
use super::words;
use crate::number::{count, measured, number, percent};
use crate::text::{blocks, columns, paragraph, shortened};

/// The measures worth a place when there are too many to show, the costly ones among them.
const MAIN: &[&str] = &[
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

/// The short table that a command prints, ending in plain words.
pub fn table(record: &Record) -> String {
    if record.command == "certify" {
        let title = paragraph(&words::title(record));
        return blocks([title, scores(record), chosen(record), super::certificate::text(record)]);
    }
    let asked = record.spec.contains_key("only");
    let show_all = asked || record.measures.len() <= FEW;
    let verdict = verdict(record);
    let meaning = [
        words::status_sentences(record),
        format!("{} {}", words::gap_sentence(record), words::baseline_sentence(record)),
        format!("{} {}", verdict.headline, verdict.explanation),
    ];
    blocks([
        paragraph(&words::title(record)),
        scores(record),
        chosen(record),
        if record.train.is_none() && !asked { layers(&record.layers) } else { String::new() },
        if record.command == "measure" {
            paragraph(&super::blocks::change_sentence(&record.layers))
        } else {
            String::new()
        },
        measures(record, show_all),
        bounds(record),
        if show_all { skipped(record) } else { left_out(record) },
        blocks(meaning.map(|text| paragraph(&text))),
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
        record.train.map(|part| ("train", part.examples.to_string(), part.scores)),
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
    let cells: Vec<[String; 3]> =
        shown.map(|(id, measure)| [id.to_owned(), measured(measure), String::new()]).collect();
    let (left, right) = cells.split_at(cells.len().div_ceil(2));
    let row =
        |i: usize| left[i].iter().chain(right.get(i).into_iter().flatten()).cloned().collect();
    columns("<><<>", &(0..left.len()).map(row).collect::<Vec<_>>())
}

fn bounds(record: &Record) -> String {
    let rows = words::bounds(record).into_iter().map(|(id, bound)| {
        vec![id.into(), measured(bound), bound.status.to_string(), words::vacuity(id, bound).into()]
    });
    columns("<><<", &rows.collect::<Vec<_>>())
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
