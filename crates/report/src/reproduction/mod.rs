//! A reproduced experiment: its verdicts for a terminal, its page, and its figures as files.

mod panels;

use gengap_core::study::reproduction::{Claim, Figure, Panel, Reproduction, Verdict};
pub use panels::figure_file;

use crate::document::{self, Column, cells, document, folded, items, section, wrapped};
use crate::html::Html;
use crate::number::count;
use crate::text::{blocks, hanging};

const CLEAR: &str = "A difference is clear if a t-test at the 5% level tells it from the noise \
    between seeds. The test set is the same for all seeds of a network, so its own noise is not \
    counted.";
const FITTED: &str = "The verdicts are on over-parameterized networks: the widths at which every \
    run reaches the stopping loss. That rule was chosen after the first runs, so each verdict over \
    the whole range stands beside it.";
const BANDS: &str = "Lines are means over seeds, and bands reach from the least to the greatest.";

/// The page, which links to the sweep's own page at `runs_page`.
pub fn reproduction_page(found: &Reproduction, runs_page: &str) -> String {
    let all_hold = found.claims.iter().all(|claim| claim.verdict == Verdict::Holds);
    let opening = [
        document::finding(all_hold, &tally(&found.claims), &found.source),
        document::warnings(&found.warnings),
    ];
    let sections = [
        section("Claims", [html!("<p>{} {}</p>", CLEAR, reading(found)), claims(&found.claims)]),
        section("Departures", [wrapped(items(&found.departures), |all| html!("<ul>{}</ul>", all))]),
        section("Figures", found.figures.iter().map(figure)),
        section(
            "Runs",
            [
                html!(
                    r#"<p><a href="{0}">{0}</a> has every run, and ranks the measures.</p>"#,
                    runs_page
                ),
                folded("The study file", html!("<pre>{}</pre>", found.study)),
            ],
        ),
    ];
    document(&found.title, opening.into_iter().collect(), &sections, Html::default())
}

pub fn reproduction_table(found: &Reproduction) -> String {
    let claim = |claim: &Claim| {
        let evidence = claim.evidence.clone() + &whole_range(claim);
        hanging(&format!("{:9}", claim.verdict), &claim.claim) + &hanging(&" ".repeat(9), &evidence)
    };
    let departures: String = found.departures.iter().map(|text| hanging("- ", text)).collect();
    let heading = format!(
        "{}\n{}\n",
        found.title,
        hanging("", &[&tally(&found.claims), reading(found)].join(" ")).trim_end()
    );
    let closing = format!("Departures from the paper\n{departures}");
    blocks([heading].into_iter().chain(found.claims.iter().map(claim)).chain([closing]))
}

fn reading(found: &Reproduction) -> &'static str {
    if found.claims.iter().any(|it| it.whole_range.is_some()) { FITTED } else { "" }
}

fn whole_range(claim: &Claim) -> String {
    let both = claim.whole_range.zip(claim.whole_range_evidence.as_ref());
    both.map(|(verdict, evidence)| format!(" Over the whole range: {verdict}. {evidence}"))
        .unwrap_or_default()
}

fn tally(claims: &[Claim]) -> String {
    let [holds, fails, unclear] = [Verdict::Holds, Verdict::Fails, Verdict::Unclear]
        .map(|verdict| claims.iter().filter(|claim| claim.verdict == verdict).count());
    format!("{}: {holds} held, {fails} failed, {unclear} unclear.", count(claims.len(), "claim"))
}

fn claims(claims: &[Claim]) -> Html {
    let row = |all @ Claim { claim, verdict, evidence, rule, .. }: &Claim| {
        let badge = html!(r#"<span class="status {0}">{0}</span>"#, verdict.to_string());
        let evidence =
            html!("{}{}{}", evidence, whole_range(all), folded("The rule", html!("{}", rule)));
        cells([&badge, &html!("<b>{}</b>", claim), &evidence])
    };
    let columns = [Column::Name("Verdict"), Column::Prose("Claim"), Column::Prose("Evidence")];
    document::table(&columns, &claims.iter().map(row).collect::<Vec<_>>())
}

fn figure(figure: &Figure) -> Html {
    let panel = |panel: &Panel| document::figure(&panel.title, "", panels::plot(panel));
    wrapped(figure.panels.iter().map(panel).collect(), |panels| {
        html!(
            r#"<h3>{}</h3><p>{} {}</p><div class="grid narrow">{}</div>"#,
            figure.title,
            figure.caption,
            BANDS,
            panels
        )
    })
}
