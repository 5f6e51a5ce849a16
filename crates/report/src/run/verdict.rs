//! What is guaranteed of a model: the first thing on its page, and the last in its table.

use gengap_core::Record;
use gengap_core::record::{Entry, Measurement, Status};

use super::words::{bounds, guessing};
use crate::number::{measured, number, percent, rounded_up};

pub struct Verdict {
    /// Whether some guarantee is known to be better than guessing.
    pub informative: bool,
    pub headline: &'static str,
    pub explanation: String,
}

pub fn verdict(record: &Record) -> Verdict {
    let mut certified = bounds(record);
    certified.retain(|(_, bound)| bound.status == Status::Certified);
    let is_informative = |bound: &Measurement| bound.vacuous == Some(false);
    let size = |bound: &Measurement| bound.log10.unwrap_or(f64::NEG_INFINITY);
    let best = certified.iter().min_by(|(_, a), (_, b)| {
        is_informative(b).cmp(&is_informative(a)).then(size(a).total_cmp(&size(b)))
    });
    let (headline, explanation) = match best {
        None => ("Nothing here is a guarantee.", why_none(record)),
        Some(&(id, bound)) => {
            let promise = promise(record, id, bound, certified.len());
            match bound.vacuous {
                Some(false) => ("There is a non-vacuous guarantee.", promise),
                None => ("There is a guarantee; compare it with the test score.", promise),
                Some(true) => ("No guarantee is better than guessing.", vacuous(record, id, bound)),
            }
        }
    };
    let explanation = match record.measures.get("holdout_certificate") {
        Some(Entry::Skipped { skipped }) => {
            format!("{explanation} The test examples give none: {skipped}.")
        }
        _ => explanation,
    };
    let informative = best.is_some_and(|(_, bound)| is_informative(bound));
    Verdict { informative, headline, explanation }
}

fn why_none(record: &Record) -> String {
    let demoted = bounds(record).into_iter().find_map(|(id, bound)| {
        let reason = &bound.demotion.as_ref()?.reason;
        Some(format!("{id} is only an estimate, because {reason}."))
    });
    demoted.unwrap_or_else(|| match (record.train, record.classes) {
        (Some(_), Some(_)) => match record.measures.get("distance_bound") {
            Some(Entry::Skipped { skipped }) => {
                format!("No certified bound applies (distance_bound: {skipped}). {CERTIFY}")
            }
            _ => format!("No certified bound was computed. {CERTIFY}"),
        },
        (Some(_), None) if record.command == "sense" => "Sensing has no bounds.".to_owned(),
        (Some(_), None) => "No certified bound was computed. For a useful guarantee, give \
                            `gengap certify` this model, a --holdout and a --range."
            .to_owned(),
        (None, _) => {
            "These numbers describe the weights alone; errors and bounds need data.".into()
        }
    })
}

const CERTIFY: &str = "For a useful guarantee, see `gengap certify`.";

fn promise(record: &Record, id: &str, bound: &Measurement, among: usize) -> String {
    // Rounded up, so that what is printed is still a bound.
    let (quantity, limit) = match (record.classes, bound.value) {
        (Some(_), error) => ("error", percent((error.unwrap_or(1.0).min(1.0) * 1e4).ceil() / 1e4)),
        (None, Some(value)) => ("mean squared error", number(rounded_up(value))),
        (None, None) => ("mean squared error", measured(bound)),
    };
    let delta = record.spec.get("delta").and_then(|delta| delta.as_f64());
    let delta = delta.map_or("δ".to_owned(), |delta| delta.to_string());
    let choice = match among > 1 {
        true => format!(" Picked as the best of {among}, its chance is 1 − {among} × {delta}."),
        false => String::new(),
    };
    format!(
        "Under its listed assumptions and with probability at least 1 − {delta}, {id} puts the \
         {quantity} on new data at no more than {limit}.{choice}"
    )
}

fn vacuous(record: &Record, id: &str, bound: &Measurement) -> String {
    match guessing(record) {
        Some(chance) => {
            let chance = percent(chance);
            format!("Guessing has an error of {chance}, and no certified bound is lower. {CERTIFY}")
        }
        None => format!(
            "{id} allows a mean squared error of {}, which is no better than predicting the mean.",
            measured(bound)
        ),
    }
}
