//! A record of `certify`: which predictor each bound covers, and on what terms.

mod parts;

use gengap_core::Record;
use gengap_core::record::{Entry, Measurement, Status};
use indexmap::IndexSet;
use itertools::Itertools;

use super::verdict::Verdict;
use super::words;
use crate::document::{self, Column, Section, badge, cells, grid, items};
use crate::html::Html;
use crate::number::{count, number, percent, rounded_up};
use crate::text::{blocks, columns, list, paragraph};

struct Certificate<'a> {
    id: &'a str,
    found: &'a Measurement,
    is_error: bool,
}

fn certificates(record: &Record) -> Vec<Certificate<'_>> {
    let is_error = |id: &str| {
        record.classes.is_some()
            || (id == "holdout_certificate" && record.spec.contains_key("smoothing"))
    };
    let all = words::computed(record).filter(|(_, found)| found.details.contains_key("covers"));
    all.map(|(id, found)| Certificate { id, found, is_error: is_error(id) }).collect()
}

impl Certificate<'_> {
    fn detail(&self, name: &str) -> Option<f64> {
        self.found.details.get(name)?.as_f64()
    }

    fn value(&self) -> f64 {
        self.found.value.unwrap_or(f64::INFINITY)
    }

    fn show(&self, value: f64) -> String {
        if self.is_error { percent(value) } else { number(value) }
    }

    /// Rounded up, so that what is printed is still a bound.
    fn limit(&self) -> String {
        let value = self.value();
        self.show(if self.is_error { (value * 1e4).ceil() / 1e4 } else { rounded_up(value) })
    }

    /// What was measured, then the bound as each allowance is added.
    fn steps(&self) -> Vec<(&str, f64)> {
        let steps = self.found.details.get("steps").and_then(|steps| steps.as_array());
        let steps = steps.into_iter().flatten();
        steps.filter_map(|step| Some((step["name"].as_str()?, step["value"].as_f64()?))).collect()
    }

    fn claim(&self) -> String {
        let covers = self.found.details["covers"].as_str().unwrap_or_default();
        let own = self.found.details.get("quantity").and_then(|it| it.as_str());
        let quantity =
            own.unwrap_or(if self.is_error { "an error" } else { "a mean squared error" });
        let mean =
            if self.found.details.contains_key("unit") { ", averaged over groups," } else { "" };
        let caveat = match (&self.found.note, self.found.vacuous) {
            (Some(note), _) => format!(" ({note})"),
            (None, Some(true)) => ", which is no better than guessing".to_owned(),
            _ => String::new(),
        };
        format!("{quantity} of at most {}{mean} for {covers}{caveat}", self.limit())
    }

    /// The id, the bound, the measured and the test error, the examples, the divergence and δ.
    fn row(&self) -> [String; 7] {
        let text = |value: Option<f64>| value.map(|it| self.show(it)).unwrap_or_default();
        let divergence = self.detail("kl").or(self.detail("log_ratio"));
        let shares = match self.detail("total_delta") {
            None => ["delta", "delta_draws"].map(|name| self.detail(name)),
            total => [total, None],
        };
        [
            self.id.to_owned(),
            self.limit(),
            text(self.steps().first().map(|step| step.1)),
            text(self.detail("test_error")),
            self.detail("examples").map(number).unwrap_or_default(),
            divergence.map(|nats| format!("{nats:.1}")).unwrap_or_default(),
            shares.into_iter().flatten().map(short).join(" + "),
        ]
    }
}

/// Up to four significant digits.
fn short(share: f64) -> String {
    let rounded: f64 = format!("{share:.3e}").parse().unwrap_or(share);
    if rounded < 1e-6 { format!("{rounded:e}") } else { rounded.to_string() }
}

/// The whole δ, and what is drawn anew.
fn terms(record: &Record, all: &[Certificate]) -> (String, &'static str) {
    let stated = record.spec.get("delta").and_then(|delta| delta.as_f64());
    let delta = all.iter().find_map(|it| it.detail("total_delta")).or(stated).unwrap_or(f64::NAN);
    let is_grouped = all.iter().any(|it| it.found.details.contains_key("unit"));
    (
        short(delta),
        if is_grouped { "groups from the same source" } else { "examples from the same source" },
    )
}

/// The certified bound to quote: the least, of a network that can be stored if there is one.
fn best<'a>(all: &'a [Certificate<'a>]) -> Option<&'a Certificate<'a>> {
    let certified = all.iter().filter(|it| it.found.status == Status::Certified);
    let rank = |it: &Certificate| {
        (it.id == "pac_bayes_certificate" || it.id == "cross_entropy_certificate", it.value())
    };
    certified.min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal))
}

/// Which of a run's networks to use, and what is guaranteed of it.
fn advice(record: &Record, all: &[Certificate]) -> String {
    let is_trained = record.command == "certify" && record.spec.contains_key("prior_fraction");
    let Some(best) = best(all).filter(|it| is_trained && it.found.vacuous == Some(false)) else {
        return String::new();
    };
    let file = match best.id {
        "holdout_certificate" if !record.spec.contains_key("certificate") => "prior.safetensors",
        "pac_bayes_certificate" => {
            "posterior.safetensors, with new weights drawn for each prediction"
        }
        _ => "model.safetensors",
    };
    let (delta, unit) = terms(record, all);
    format!(
        "Ship {file}: with probability at least 1 − {delta}, its error on new {unit} is at most {}.",
        best.limit()
    )
}

fn promise(record: &Record, all: &[Certificate]) -> String {
    let (delta, unit) = terms(record, all);
    match all {
        _ if all.iter().all(|it| it.found.status != Status::Certified) => {
            "An estimate, and no guarantee. On new examples, it would allow:".to_owned()
        }
        [_] => format!("With probability at least 1 − {delta}, on new {unit} there is:"),
        _ => format!("With probability at least 1 − {delta}, all of these hold on new {unit}:"),
    }
}

/// How δ was spent, and which bound is the tighter.
fn remarks(record: &Record, all: &[Certificate]) -> String {
    let mut remarks = Vec::new();
    if let Some(runs) = record.spec.get("best_of").and_then(|it| it.as_u64()).filter(|&it| it > 1) {
        let runs = count(runs as usize, "run");
        remarks.push(format!("δ is shared among {runs}, so the best of them may be quoted."));
    }
    if let Some(draws) = all.iter().find_map(|it| it.detail("delta_draws")) {
        remarks.push(format!(
            "The δ column shows how it was spent; {} is the chance that the random draws misled.",
            short(draws)
        ));
    }
    let find = |id: &str| all.iter().find(|it| it.id == id);
    if let Some((holdout, own)) = find("holdout_certificate").zip(find("pac_bayes_certificate")) {
        remarks.push(if holdout.value() < own.value() {
            "The hold-out bound is the tighter one, as is usual with a learned prior.".to_owned()
        } else {
            "The PAC-Bayes bound is tighter than the prior's hold-out bound.".to_owned()
        });
    }
    if all.iter().any(|it| it.detail("test_error").is_some_and(|test| test > it.value())) {
        remarks.push(
            "A test error lies above its bound. The test set is a sample too, and may be of \
             another kind: the bounds speak of examples like the training ones."
                .to_owned(),
        );
    }
    if let Some(repeats) = all.iter().find_map(|it| it.detail("repeats")) {
        remarks.push(format!("Held-out examples that repeat training examples: {repeats}."));
    }
    remarks.join(" ")
}

/// The bounds that were skipped, each with its reason.
fn withheld(record: &Record) -> Vec<String> {
    let reason = |(id, entry): (&String, &Entry)| match entry {
        Entry::Skipped { skipped } if record.command == "certify" => {
            Some(format!("{id}: {skipped}"))
        }
        _ => None,
    };
    record.measures.iter().filter_map(reason).collect()
}

fn assumptions(all: &[Certificate]) -> Vec<String> {
    let each = all.iter().flat_map(|it| it.found.assumptions.iter().cloned());
    each.collect::<IndexSet<_>>().into_iter().collect()
}

/// What a table's reader must be told, since no file shows who its rows are of.
fn about_rows(record: &Record, certificate: &Certificate) -> &'static str {
    let source = ["holdout", "unlabeled", "predictions", "data"]
        .iter()
        .find_map(|it| record.spec.get(*it)?.as_str());
    let is_named =
        source.is_some_and(|it| ["digits", "mnist", "fashion-mnist", "cifar-10"].contains(&it));
    match is_named || certificate.found.details.contains_key("unit") || record.completion.is_some()
    {
        true => "",
        false => {
            " Each example counts as independent: if several are of one patient, user or document, this says nothing of new ones, and --group does."
        }
    }
}

/// The page's finding, if the record has a certificate that is certified.
pub fn verdict(record: &Record) -> Option<Verdict> {
    let all = certificates(record);
    let first = best(&all)?;
    let informative = first.found.vacuous == Some(false);
    let headline = match informative {
        true => "There is a non-vacuous guarantee.",
        false => "This guarantee is no better than guessing.",
    };
    let (opening, rows) = (promise(record, std::slice::from_ref(first)), about_rows(record, first));
    Some(Verdict {
        informative,
        headline,
        explanation: match advice(record, &all) {
            advice if advice.is_empty() => {
                format!("{} {}.{rows}", opening.trim_end_matches(':'), first.claim())
            }
            advice => advice + rows,
        },
    })
}

/// The first certificate's claim as one sentence.
pub fn summary(record: &Record) -> String {
    verdict(record).map(|verdict| verdict.explanation).unwrap_or_default()
}

const TITLES: [&str; 7] = ["", "bound", "measured", "test", "n", "KL", "δ"];

/// For a terminal; empty if the record has no certificate.
pub fn text(record: &Record) -> String {
    let all = certificates(record);
    let withheld = list("Not certified:", &withheld(record));
    if all.is_empty() {
        return withheld;
    }
    let rows: Vec<[String; 7]> = all.iter().map(Certificate::row).collect();
    let used: Vec<usize> =
        (0..7).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let rows = [TITLES.map(String::from)].into_iter().chain(rows);
    let rows: Vec<Vec<String>> =
        rows.map(|row| used.iter().map(|&at| row[at].clone()).collect()).collect();
    blocks([
        columns("<>>>>>>", &rows),
        list(&promise(record, &all), &all.iter().map(Certificate::claim).collect::<Vec<_>>()),
        withheld,
        paragraph(&remarks(record, &all)),
        list("It is assumed that:", &assumptions(&all)),
        paragraph(&(advice(record, &all) + best(&all).map_or("", |it| about_rows(record, it)))),
    ])
}

/// The section of a page, which starts with `opening`.
pub fn section(record: &Record, opening: Html) -> Section {
    let all = certificates(record);
    let withheld = match &withheld(record)[..] {
        [] => Html::default(),
        withheld => html!("<h3>Not certified</h3><ul>{}</ul>", items(withheld)),
    };
    if all.is_empty() {
        return document::section("Certificate", [withheld]);
    }
    let claims: Vec<String> = all.iter().map(Certificate::claim).collect();
    let words = html!(
        "<p>{}</p><ul>{}</ul><p>{}</p>",
        promise(record, &all),
        items(&claims),
        remarks(record, &all)
    );
    let row = |it: &Certificate| {
        let [id, bound, measured, test, examples, divergence, delta] = it.row();
        cells([
            &id,
            &bound,
            &measured,
            &test,
            &examples,
            &divergence,
            &delta,
            &badge(it.found.status),
        ])
    };
    let mut titles = TITLES.map(Column::Number).to_vec();
    titles[0] = Column::Name("certificate");
    titles.push(Column::Name("status"));
    let table = document::table(&titles, &all.iter().map(row).collect::<Vec<_>>());
    let assumed = html!("<h3>It is assumed that</h3><ul>{}</ul>", items(&assumptions(&all)));
    document::section(
        "Certificate",
        [opening, words, withheld, table, grid([parts::chart(&all), parts::table(&all)]), assumed],
    )
}
