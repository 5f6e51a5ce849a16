//! Many runs, as terminal tables and as a page.

mod certificate;
mod explorer;
mod ranking;
mod terminal;
mod trends;
mod words;

use gengap_core::study::{Ranking, Results};
pub use terminal::{ranking_table, study_table};

use crate::document::{self, Column, Section, cells, document, section};
use crate::html::Html;
use crate::number::count;

/// The study as one HTML file that needs no other. Only the explorer and sorting need scripts.
pub fn study_page(title: &str, results: &Results, ranking: Option<&Ranking>) -> String {
    let (headline, explanation) = words::leader(ranking);
    let explanation = format!("{explanation} {}", words::guarantees(results));
    let warnings = [&results.warnings[..], ranking.map_or(&[], |ranking| &ranking.warnings)];
    let opening = [
        document::finding(false, &headline, &explanation),
        tiles(results),
        document::warnings(&warnings.concat()),
    ];
    let is_gap = ranking.is_none_or(|ranking| ranking.target == "gap");
    let against = if is_gap { "Against the gap" } else { "Against the target" };
    let sections = [
        trends::section(results, ranking),
        section("Ranking", ranking.map(|ranking| ranking::overview(results, ranking))),
        section(against, ranking.map(|ranking| ranking::scatters(results, ranking))),
        certificate::section(results),
        explorer::section(results),
        explorer::runs(results, ranking),
        failures(results),
        settings(results),
    ];
    document(title, opening.into_iter().collect(), &sections, explorer::scripts(results))
}

fn tiles(results: &Results) -> Html {
    let mut tiles = vec![("Runs".to_owned(), results.runs.len().to_string())];
    if !results.failures.is_empty() {
        tiles.push(("Failed".to_owned(), results.failures.len().to_string()));
    }
    type Pick = fn(f64, f64) -> f64;
    let extremes: [(_, _, Pick); 3] = [
        ("Best", "test_error", f64::min),
        ("Least", "gap", f64::min),
        ("Greatest", "gap", f64::max),
    ];
    for (adjective, name, pick) in extremes.into_iter().filter(|_| !results.is_mixed) {
        let value =
            results.column(name).and_then(|score| score.values.iter().copied().reduce(pick));
        tiles.extend(value.filter(|value| !value.is_nan()).map(|value| {
            (
                format!("{adjective} {}", words::name(results, name)),
                words::value(results, name, value),
            )
        }));
    }
    tiles.push(("Measures".to_owned(), results.measures.len().to_string()));
    document::tiles(&tiles)
}

fn failures(results: &Results) -> Section {
    let rows: Vec<_> = results.failures.iter().map(|(run, why)| cells([run, why])).collect();
    section("Failed runs", [document::table(&[Column::Name("Run"), Column::Prose("Why")], &rows)])
}

fn settings(results: &Results) -> Section {
    let all = results.factors.iter().chain(&results.other_settings);
    let rows =
        all.filter(|setting| setting.values.iter().any(|value| !value.is_empty())).map(|setting| {
            let values = match &setting.values[..] {
                [first, .., last] if setting.values.len() > 20 => {
                    format!("{} from {first} to {last}", count(setting.values.len(), "value"))
                }
                values => values.join(" · "),
            };
            cells([&setting.name, &values])
        });
    let columns = [Column::Name("Setting"), Column::Prose("Values")];
    section("Settings", [document::table(&columns, &rows.collect::<Vec<_>>())])
}
