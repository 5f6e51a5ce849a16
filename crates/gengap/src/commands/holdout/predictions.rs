//! A certificate for any predictor, from a table of its predictions or its losses.

use std::path::Path;

use gengap_core::options::to_spec;
use gengap_core::record::{Entry, Evaluation, Scores};
use gengap_core::{Sampling, bail, refuse};
use gengap_data::{DataOptions, Outcome, Outcomes, Seen, Source, fresh_rows, outcomes};
use gengap_formats::files::write_json;
use gengap_measures::certificate::{CROSS_ENTROPY, HOLDOUT, Scale, Units};
use serde::Deserialize;
use serde_json::json;

use super::claims::{about_examples, about_groups, measurement};
use super::independence::check_not_swapped;
use super::losses::squares;
use super::{HoldoutOptions, conclude, independence, unseen};
use crate::run::{LOSSES, digest, run_id};
use crate::{Observer, Record, Result};

/// How to read a table of predictions or losses, and what is known of their predictor.
#[derive(Clone, Debug, Default, Deserialize)]
#[non_exhaustive]
#[serde(default)]
pub struct PredictionsOptions {
    /// The confidence, the output folder, and how to read the table. `columns` names the
    /// predictor's column, where there are others. With a `label` that holds classes, or with a
    /// `range` too values; with none it holds losses, from 0 to 1 unless `range` says otherwise.
    #[serde(rename = "+terms")]
    pub terms: HoldoutOptions,
    /// What the record calls the predictor.
    pub name: Option<String>,
    /// Each row's inputs and label, to compare with one another and with the options' `data`.
    #[serde(skip)]
    pub inputs: Option<Source>,
    /// The run that trained the predictor, if gengap did.
    #[doc(hidden)]
    pub run: Option<std::path::PathBuf>,
    /// The predictor's mean loss on the options' `data`, and the number of those examples.
    #[doc(hidden)]
    pub on_data: Option<(f64, usize)>,
    /// Of a language model: the vocabulary's size and the smoothing. The table then has each
    /// document's mean error and its mean smoothed cross-entropy.
    #[doc(hidden)]
    pub language: Option<[f64; 2]>,
    /// Of a language model: each document's own mean cross-entropy, which has no upper end.
    #[doc(hidden)]
    pub unsmoothed: Vec<f64>,
}

/// The scale of the losses that a table's outcomes have.
pub fn scale(kind: Outcome) -> Scale {
    match kind {
        Outcome::Class(_) => Scale::ZeroOrOne,
        Outcome::Value(range) => squares(range),
        Outcome::Loss(range) => Scale::Between(range),
    }
}

/// Bounds the loss of the predictor whose results on examples that it never saw are in `table`, as
/// the measure `holdout_certificate`.
pub fn certify_predictions(
    table: impl Into<Source>,
    options: &PredictionsOptions,
    observer: &dyn Observer,
) -> Result<Record> {
    let (table, terms) = (table.into(), &options.terms);
    terms.confidence().check().and(terms.measures().checked(None, 0))?;
    let smoothed = options
        .language
        .map(|[tokens, share]| [-(1.0 - share + share / tokens).ln(), (tokens / share).ln()]);
    let range = smoothed.map(|[_, most]| [0.0, most.max(1.0) * (1.0 + 1e-6)]).or(terms.range);
    let Outcomes { names, mut losses, mut groups, kind, trivial, warnings } =
        outcomes(&table, &terms.columns, range, &terms.data, observer)?;
    if names.len() > 1 && smoothed.is_none() {
        refuse!(
            table.to_string(),
            "it has the columns {names:?}; name the predictor's with --columns, and any labels with --label, or give all to `gengap compare`"
        );
    }
    let mut record = Record::new("certify");
    record.spec =
        to_spec(json!({"model": options.name.as_ref().unwrap_or(&names[0]), "predictions": table}));
    record.spec.extend(terms.data.spec().into_iter().chain(terms.measures().spec()));
    record.spec.extend(to_spec(
        json!({"best_of": terms.best_of, "smoothing": options.language.map(|it| it[1])}),
    ));
    record.warn(warnings);
    // This last column is the test loss, and no bound is on it.
    losses.extend(smoothed.map(|_| options.unsmoothed.clone()));
    let grouped = !groups.is_empty();
    let about = |copied, record: &Record| {
        about_examples(&Sampling { grouped, copied, ..Sampling::default() }, &record.spec)
    };
    let mut assumptions = about(false, &record);
    if let Some(inputs) = &options.inputs {
        let mut reading = DataOptions::default();
        (reading.data, reading.test) = (terms.data.data.clone(), Some(inputs.clone()));
        (reading.allow_repeats, reading.task) =
            (terms.data.allow_repeats, terms.data.task.or(kind.task()));
        let seen = options.run.as_deref().map(Seen::beside).transpose()?.flatten();
        let held = fresh_rows(&reading, seen, observer)?;
        record.warn(held.warnings);
        assumptions = about(held.sampling.copied, &record);
        let named = HoldoutOptions { holdout: inputs.clone(), ..terms.clone() };
        assumptions.extend(independence(held.repeats, held.rows.len(), &named, &mut record)?);
        losses.iter_mut().for_each(|all| *all = held.rows.iter().map(|&row| all[row]).collect());
        groups = held.rows.iter().filter_map(|&row| groups.get(row).copied()).collect();
    } else if terms.data.data.is_some() {
        bail!("--data cannot be compared with a table of predictions, which has no inputs");
    } else {
        assumptions.extend(unseen(terms.confidence()));
    }

    let (rows, mean) = (losses[0].len(), |all: &[f64]| all.iter().sum::<f64>() / all.len() as f64);
    let mut scores = Scores::default();
    scores.loss = mean(&losses[losses.len() - 1]);
    let plain = |quantity, covers: String| {
        vec![(HOLDOUT, quantity, covers, scale(kind), trivial.unwrap_or(scale(kind).ends()[1]))]
    };
    let bounds = match (kind, smoothed.zip(options.language)) {
        (_, Some((ends, [tokens, share]))) => {
            scores.error = Some(mean(&losses[0]));
            let covers =
                format!("this model, mixed with a share of {share} of the uniform distribution");
            vec![
                (
                    HOLDOUT,
                    "a next-token error",
                    "this model".to_owned(),
                    Scale::Between([0.0, 1.0]),
                    1.0 - 1.0 / tokens,
                ),
                (
                    CROSS_ENTROPY,
                    "a cross-entropy in nats",
                    covers,
                    Scale::Between(ends),
                    tokens.ln(),
                ),
            ]
        }
        (Outcome::Class(count), _) => {
            (scores.error, record.classes) = (Some(scores.loss), Some(count));
            plain("an error", "this predictor".to_owned())
        }
        (Outcome::Value([low, high]), _) => {
            scores.rmse = Some(scores.loss.sqrt());
            assumptions.push(format!("every target lies between {low} and {high}"));
            plain(
                "a mean squared error",
                format!("this predictor, clipped to the range {low} to {high}"),
            )
        }
        (Outcome::Loss([low, high]), _) => {
            assumptions.push(format!("every loss lies between {low} and {high}"));
            plain("a mean loss", "this predictor".to_owned())
        }
    };
    let held = *record.test.insert(Evaluation::new(rows, scores));
    if let Some((loss, count)) = options.on_data {
        (scores.loss, scores.error) = (loss, scores.error.and(Some(loss)));
        check_not_swapped(Evaluation::new(count, scores), held)?;
    }
    let (delta, mut all) = (terms.confidence().each() / bounds.len() as f64, Vec::new());
    let file = digest(Path::new(&table.to_string())).ok();
    for ((id, quantity, covers, scale, trivial), losses) in bounds.into_iter().zip(losses) {
        let units =
            Units::new(losses, &groups, scale).map_err(|error| error.in_file(table.to_string()))?;
        let mut found = measurement(units.evidence(delta), &covers, trivial, &assumptions)?;
        about_groups(&mut found, !groups.is_empty());
        found.details.extend(to_spec(
            json!({"quantity": quantity, "losses": run_id(&units)?, "table_sha256": file}),
        ));
        record.measures.insert(id.to_owned(), Entry::Measured(found));
        all.push(units);
    }
    let identity = json!({"command": "certify", "losses": run_id(&all)?});
    conclude(&mut record, &identity, (terms.out.as_deref(), terms.overwrite), |folder| {
        write_json(&folder.file(LOSSES), &all)
    })?;
    Ok(record)
}
