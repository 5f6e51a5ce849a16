//! The ranking, and the leading measures against what they should predict.

use gengap_core::study::{Ranked, Ranking, Results};

use super::words::{self, interval, score};
use crate::chart::{Axis, PENS, Pen, Plot, Series};
use crate::document::{self, Column, badge, cells, figure, folded, grid};
use crate::html::{Html, ToHtml};
use crate::number::count;
use crate::text::shortened;

const CHARTED: usize = 20;
const SCATTERED: usize = 6;

/// A score and its interval.
type Estimate = (f64, Option<[f64; 2]>);

pub fn overview(results: &Results, ranking: &Ranking) -> Html {
    let charts = [
        chart(ranking, "Kendall’s τ", |r| Some((r.kendall_tau, r.kendall_tau_interval))),
        chart(ranking, "Granulated τ", |r| Some((r.granulated_tau?, r.granulated_tau_interval))),
    ];
    let rows: Vec<_> = ranking.skipped.iter().map(|(name, why)| cells([name, why])).collect();
    let skipped = document::table(&[Column::Name("Measure"), Column::Prose("Why")], &rows);
    html!(
        "<p>{}</p>{}{}{}",
        words::legend(ranking),
        grid(charts),
        table(results, ranking),
        folded(&format!("{} could not be ranked", count(rows.len(), "measure")), skipped)
    )
}

/// The leaders by one score, which `estimate` gives with its interval.
fn chart(ranking: &Ranking, title: &str, estimate: fn(&Ranked) -> Option<Estimate>) -> Html {
    // A score over a part of the runs cannot be set beside the others.
    let is_partial = |ranked: &Ranked| ranked.is_partial(ranking.runs);
    let alike = ranking.ranking.iter().filter(|r| is_partial(r) == is_partial(&ranking.ranking[0]));
    let name = |ranked: &Ranked| words::with_status(&shortened(&ranked.measure, 36), ranked.status);
    let mut rows: Vec<_> = alike.filter_map(|r| Some((name(r), estimate(r)?))).collect();
    rows.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let intervals = match rows.iter().any(|(_, (_, interval))| interval.is_some()) {
        true => format!(
            ", with 95% intervals from {} of the runs",
            count(ranking.resamples, "resample")
        ),
        false => String::new(),
    };
    let caption = format!("The best {} of {}{intervals}.", rows.len().min(CHARTED), rows.len());
    rows.truncate(CHARTED);
    let estimates = || rows.iter().zip(0..).map(|((_, estimate), row)| (*estimate, f64::from(row)));
    let bars = estimates().filter_map(|((_, interval), row)| Some(interval?.map(|end| (end, row))));
    let names = Axis::categories("", rows.iter().map(|(name, _)| name.clone()));
    let plot = Plot::new(
        Axis::linear(&format!("{title} with the {}", ranking.target)).including(1.0),
        names,
    )
    .with([
        Series::vertical(Pen::GREY, "none", 0.0),
        Series::segments(Pen::BLUE, bars),
        Series::dots(Pen::BLUE, estimates().map(|((value, _), row)| (value, row))),
    ]);
    figure(title, &caption, plot)
}

fn table(results: &Results, ranking: &Ranking) -> Html {
    let titles: Vec<String> = ranking.settings.iter().map(|name| format!("τ by {name}")).collect();
    let mut columns = vec![Column::Name("Measure"), Column::Name("Status")];
    let scores =
        ["Runs", "τ", "95% interval", "Granulated τ", "CMI", "Worst sign error", "Mean sign error"];
    columns.extend(scores.map(Column::Number));
    columns.extend(titles.iter().map(|title| Column::Number(title)));
    let row = |ranked: &Ranked| {
        let known = |value: Option<f64>| value.map(|_| score(value));
        let mut row = cells([
            &ranked.measure,
            &results.column(&ranked.measure).and_then(|column| column.status).map(badge),
            &ranked.runs,
            &shaded(ranked.kendall_tau),
            &interval(ranked.kendall_tau_interval),
            &ranked.granulated_tau.map(shaded),
            &score(Some(ranked.cmi)),
            &known(ranked.worst_sign_error),
            &known(ranked.mean_sign_error),
        ]);
        let by_setting = ranking.settings.iter().map(|name| ranked.tau_by_setting.get(name));
        row.extend(by_setting.map(|tau| tau.copied().map(shaded).to_html()));
        row
    };
    let table = document::table(&columns, &ranking.ranking.iter().map(row).collect::<Vec<_>>());
    html!(r#"<div id="scores">{}</div>"#, table)
}

/// A τ on blue if it is positive and on orange if it is negative, the stronger the deeper.
fn shaded(tau: f64) -> Html {
    let colour = if tau < 0.0 { "213 94 0" } else { "0 130 210" };
    html!(
        r#"<span class="shaded" style="background:rgb({}/{}%)">{}</span>"#,
        colour,
        45.0 * tau.abs(),
        score(Some(tau))
    )
}

pub fn scatters(results: &Results, ranking: &Ranking) -> Html {
    let colours = results.factors.iter().find(|factor| factor.values.len() <= PENS);
    let scatter = |ranked: &Ranked| {
        let (measure, target) =
            (results.column(&ranked.measure)?, results.column(&ranking.target)?);
        let (label, unit) = words::axis(results, &target.name);
        let series = (0..colours.map_or(1, |setting| setting.values.len())).map(|level| {
            let runs = (0..results.runs.len())
                .filter(|&run| colours.is_none_or(|c| c.levels[run] == level));
            let name =
                colours.map(|c| format!("{} {}", c.name, c.values[level])).unwrap_or_default();
            Series::dots(
                Pen(level),
                runs.map(|run| (measure.values[run], unit * target.values[run])),
            )
            .named(&name)
        });
        let x = Axis::suiting(&words::name(results, &measure.name), measure.values.iter().copied());
        let caption = format!("A point for each run. τ = {}.", score(Some(ranked.kendall_tau)));
        let title = format!("{} against {}", target.name, measure.name);
        Some(figure(&title, &caption, Plot::new(x, Axis::linear(&label)).with(series)))
    };
    // Measures that score exactly alike are rescalings of one another, and would look alike too.
    let distinct =
        ranking.ranking.chunk_by(|a, b| a.kendall_tau == b.kendall_tau && a.cmi == b.cmi);
    grid(distinct.take(SCATTERED).filter_map(|alike| scatter(&alike[0])))
}
