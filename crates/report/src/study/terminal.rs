//! A study and its ranking as tables that fit a screen.

use std::collections::BTreeMap;

use gengap_core::study::{Column, Ranked, Ranking, Results, Setting};

use super::trends::Spread;
use super::words::{self, interval, score};
use crate::number::count;
use crate::text::{blocks, columns, paragraph, shortened};

const MAX_CONFIGURATIONS: usize = 20;
/// With more settings than this, runs go by their names.
const MAX_FACTORS: usize = 4;
const MAX_RANKED: usize = 24;
const LEADERS: usize = 5;

/// Each configuration's results, if they are few, and the head of the ranking.
pub fn study_table(title: &str, results: &Results, ranking: Option<&Ranking>) -> String {
    let failed = match results.failures.len() {
        0 => String::new(),
        failed => format!(", and {failed} without a result"),
    };
    let (headline, explanation) = words::leader(ranking);
    blocks([
        paragraph(&format!("{title}: {}{failed}.", count(results.runs.len(), "run"))),
        configurations(results),
        ranking.map(|ranking| rows(ranking, LEADERS)).unwrap_or_default(),
        paragraph(&format!("{headline} {explanation} {}", words::guarantees(results))),
        super::certificate::text(results),
    ])
}

/// What `rank` prints.
pub fn ranking_table(ranking: &Ranking) -> String {
    let settings = match &ranking.settings[..] {
        [] => String::new(),
        settings => format!(" that vary {}", settings.join(", ")),
    };
    let skipped = match ranking.skipped.len() {
        0 => String::new(),
        skipped => format!("{} could not be ranked; --json says why.", count(skipped, "measure")),
    };
    let (headline, explanation) = words::leader(Some(ranking));
    blocks([
        paragraph(&format!(
            "Predicting {} over {}{settings}.",
            ranking.target,
            count(ranking.runs, "run")
        )),
        rows(ranking, MAX_RANKED) + &paragraph(&skipped),
        paragraph(&format!("{headline} {explanation} {}", words::legend(ranking))),
    ])
}

fn configurations(results: &Results) -> String {
    let names = [Setting::new("run", &results.runs)];
    let is_by_name = results.factors.len() > MAX_FACTORS || !results.are_told_apart();
    let factors = if is_by_name { &names[..] } else { &results.factors };
    let mut repeats: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
    for run in 0..results.runs.len() {
        let levels = factors.iter().map(|factor| factor.levels[run]);
        repeats.entry(levels.collect()).or_default().push(run);
    }
    if !(1..=MAX_CONFIGURATIONS).contains(&repeats.len()) {
        return String::new();
    }
    let scores =
        ["train_error", "test_error", "gap"].into_iter().filter_map(|name| results.column(name));
    let measures = words::featured(results, None, (MAX_FACTORS - factors.len()).min(2));
    let shown: Vec<&Column> = scores.chain(measures).collect();
    let heads = factors.iter().map(|factor| factor.name.clone());
    let mut rows = vec![heads.chain(shown.iter().map(|c| words::name(results, &c.name))).collect()];
    for runs in repeats.values() {
        let settings = factors.iter().map(|factor| shortened(factor.of(runs[0]), 24));
        let medians = shown.iter().map(|column| {
            let spread = Spread::of(runs.iter().map(|&run| column.values[run]).collect());
            words::value(results, &column.name, spread.at(0.5))
        });
        rows.push(settings.chain(medians).collect());
    }
    let note = match (repeats.len() < results.runs.len(), results.only_seeds_differ(factors)) {
        (false, _) => "",
        (true, true) => "Each line is the median over seeds.\n",
        (true, false) => "Each line is the median over all other settings.\n",
    };
    columns(&">".repeat(factors.len() + shown.len()), &rows) + note
}

fn rows(ranking: &Ranking, limit: usize) -> String {
    type Cell = fn(&Ranked) -> Option<String>;
    let all: [(&str, Cell); 6] = [
        ("measure", |r| Some(words::with_status(&shortened(&r.measure, 40), r.status))),
        ("τ", |r| Some(score(Some(r.kendall_tau)))),
        ("95% interval", |r| r.kendall_tau_interval.map(|_| interval(r.kendall_tau_interval))),
        ("granulated", |r| r.granulated_tau.map(|_| score(r.granulated_tau))),
        ("CMI", |r| Some(score(Some(r.cmi)))),
        ("worst sign error", |r| r.worst_sign_error.map(|_| score(r.worst_sign_error))),
    ];
    let shown = &ranking.ranking[..limit.min(ranking.ranking.len())];
    let used: Vec<_> =
        all.iter().filter(|(_, cell)| shown.iter().any(|r| cell(r).is_some())).collect();
    if used.is_empty() {
        return String::new();
    }
    let mut rows = vec![used.iter().map(|(title, _)| title.to_string()).collect()];
    let row = |ranked: &Ranked| {
        let cells = used.iter().map(|(_, cell)| cell(ranked).unwrap_or("–".to_owned()));
        let mut cells: Vec<String> = cells.collect();
        if ranked.is_partial(ranking.runs) {
            cells[0] += &format!(", in {}", count(ranked.runs, "run"));
        }
        cells
    };
    rows.extend(shown.iter().map(row));
    let more = match ranking.ranking.len() - shown.len() {
        0 => String::new(),
        more => format!("… and {more} more, which `gengap rank --json` and the report list.\n"),
    };
    columns("<>>>>>", &rows) + &more
}
