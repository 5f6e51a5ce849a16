//! The parts of the study page that scripts bring to life, and the data that they read.

use gengap_core::study::{Column, Ranking, Results, Setting};
use serde_json::{Value, json};

use super::trends::Layout;
use super::words;
use crate::chart::STYLES;
use crate::document::{self, Section};
use crate::html::{Html, ToHtml};
use crate::number::count;

/// The rows that are there without scripts. More would slow the opening of a large study.
const PLAIN_ROWS: usize = 100;

pub fn section(results: &Results) -> Section {
    let explorer = html!(
        r#"<noscript><p>With JavaScript on, any measure can be drawn here against any setting.</p></noscript>
<div id="explorer" hidden><div class="controls" id="axes"></div><div class="controls" id="held"></div><figure><h3></h3><svg></svg><figcaption></figcaption></figure></div>"#
    );
    document::section("Explore", (!results.runs.is_empty()).then_some(explorer))
}

/// The settings that tell runs apart.
fn varying(results: &Results) -> impl Iterator<Item = &Setting> {
    results
        .factors
        .iter()
        .chain(results.other_settings.iter().filter(|setting| setting.values.len() > 1))
}

/// The first runs and the main columns. The script replaces them with pages of everything.
pub fn runs(results: &Results, ranking: Option<&Ranking>) -> Section {
    let numbers: Vec<&Column> =
        results.scores.iter().chain(words::featured(results, ranking, 4)).collect();
    let titles = Vec::from_iter(numbers.iter().map(|it| words::with_status(&it.name, it.claim())));
    let mut columns = vec![document::Column::Name("run")];
    columns.extend(varying(results).map(|setting| document::Column::Name(&setting.name)));
    columns.extend(titles.iter().map(|title| document::Column::Number(title)));
    let row = |run: usize| {
        let settings = varying(results).map(|setting| setting.of(run).to_html());
        let values =
            numbers.iter().map(|c| words::value(results, &c.name, c.values[run]).to_html());
        [results.runs[run].to_html()].into_iter().chain(settings).chain(values).collect()
    };
    let rows: Vec<Vec<Html>> = (0..results.runs.len().min(PLAIN_ROWS)).map(row).collect();
    let body = html!(
        r#"<div class="controls" id="pages">{} of {}</div><div id="rows">{}</div>"#,
        rows.len(),
        count(results.runs.len(), "run"),
        document::table(&columns, &rows)
    );
    document::section("Runs", (!rows.is_empty()).then_some(body))
}

pub fn scripts(results: &Results) -> Html {
    if results.runs.is_empty() {
        return Html::default();
    }
    let setting = |(index, setting): (usize, &Setting)| {
        let Layout { positions, is_log, ticks } = Layout::of(setting);
        json!({
            "name": setting.name, "values": setting.values, "levels": setting.levels,
            "isFactor": index < results.factors.len(),
            "positions": positions, "isLog": is_log, "ticks": ticks,
        })
    };
    let column = |column: &Column| {
        let (label, unit) = words::axis(results, &column.name);
        let values: Vec<Value> = column.values.iter().map(|&value| rounded(unit * value)).collect();
        json!({"name": label, "values": values})
    };
    let data = json!({
        "runs": results.runs,
        "settings": varying(results).enumerate().map(setting).collect::<Vec<_>>(),
        "columns": results.columns().map(column).collect::<Vec<_>>(),
        "repeatsAreSeeds": results.only_seeds_differ(&results.factors),
        "pens": STYLES,
    });
    // A script ends only at a `<`, and JSON has one only inside a string, where it can be escaped.
    html!(
        "<script type=\"application/json\" id=\"data\">{}</script>\n<script>{}{}{}</script>\n",
        Html::trusted(data.to_string().replace('<', "\\u003c")),
        Html::trusted(include_str!("../assets/tables.js")),
        Html::trusted(include_str!("../assets/chart.js")),
        Html::trusted(include_str!("../assets/explorer.js")),
    )
}

/// Five significant digits keep the page small; whole numbers are counts, and stay exact.
fn rounded(value: f64) -> Value {
    match value.fract() == 0.0 && value.abs() < 1e9 {
        true => json!(value as i64),
        false => json!(format!("{value:.4e}").parse::<f64>().ok()),
    }
}
