//! Several predictors side by side, as a table and as a page.

mod records;

use gengap_core::comparison::{Comparison, Difference};
use itertools::Itertools;

use crate::chart::{Axis, Pen, Plot, Series};
use crate::document::{self, Column, cells, document, figure, grid, items, section};
use crate::html::Html;
use crate::number::{count, number, percent};
use crate::text::{blocks, columns, list, paragraph, shortened};

/// A name, a mean and its interval.
type Row = (String, [f64; 3]);

fn show(found: &Comparison, value: f64) -> String {
    if found.quantity == "error" { percent(value) } else { number(value) }
}

fn models(found: &Comparison) -> Vec<Row> {
    found.models.iter().map(|it| (shortened(&it.name, 30), [it.mean, it.lower, it.upper])).collect()
}

fn pairs(found: &Comparison) -> Vec<Row> {
    let row = |it: &Difference| {
        (
            format!("{} − {}", shortened(&it.a, 18), shortened(&it.b, 18)),
            [it.difference, it.lower, it.upper],
        )
    };
    found.pairs.iter().map(row).collect()
}

fn better(pair: &Difference) -> Option<&str> {
    (pair.upper < 0.0).then_some(&*pair.a).or((pair.lower > 0.0).then_some(&*pair.b))
}

/// Whether one predictor is shown to be the best, the finding, and its terms.
fn verdict(found: &Comparison) -> (bool, String, String) {
    let best =
        found.models.iter().min_by(|a, b| a.mean.total_cmp(&b.mean)).map_or("", |it| &it.name);
    let own = found.pairs.iter().filter(|it| it.a == best || it.b == best);
    let (beaten, tied): (Vec<_>, Vec<_>) = own.partition(|it| better(it) == Some(best));
    let others = |all: &[&Difference]| {
        all.iter().map(|it| if it.a == best { &it.b } else { &it.a }).join(", ")
    };
    let headline = match (&beaten[..], &tied[..]) {
        ([only], []) => {
            let (low, high) =
                (only.lower.abs().min(only.upper.abs()), only.lower.abs().max(only.upper.abs()));
            format!(
                "{best} is better than {}: its {} is lower by {} to {}.",
                others(&beaten),
                found.quantity,
                show(found, low),
                show(found, high)
            )
        }
        (_, []) => format!("{best} is better than {}.", others(&beaten)),
        ([], _) => format!(
            "{best} has the least {}, but these examples cannot tell it from {}.",
            found.quantity,
            others(&tied)
        ),
        _ => format!(
            "{best} is better than {}, but these examples cannot tell it from {}.",
            others(&beaten),
            others(&tied)
        ),
    };
    let groups = found
        .groups
        .map(|groups| format!(" in {groups} groups, and every mean is over the groups"))
        .unwrap_or_default();
    let more =
        if tied.is_empty() { "" } else { " Four times as many would about halve the intervals." };
    let terms = format!(
        "All the intervals hold together with probability at least 1 − {}. They rest on {}{groups}.{more}",
        found.delta,
        count(found.examples, "example")
    );
    (tied.is_empty(), headline, terms)
}

/// What `gengap compare` prints.
pub fn comparison_table(found: &Comparison) -> String {
    let table = |title: &str, rows: Vec<Row>, notes: Vec<&str>| {
        let head = ["", title, "from", "to", if notes.is_empty() { "" } else { "better" }]
            .map(String::from)
            .to_vec();
        let row = |(at, (name, values)): (usize, Row)| {
            let note = shortened(notes.get(at).unwrap_or(&""), 18);
            [vec![name], values.map(|it| show(found, it)).to_vec(), vec![note]].concat()
        };
        columns(
            "<>>><",
            &Vec::from_iter([head].into_iter().chain(rows.into_iter().enumerate().map(row))),
        )
    };
    let (_, headline, terms) = verdict(found);
    blocks([
        paragraph(&format!("{headline} {terms}")),
        table(&found.quantity, models(found), Vec::new()),
        table(
            "difference",
            pairs(found),
            found.pairs.iter().map(|it| better(it).unwrap_or("unclear")).collect(),
        ),
        list("It is assumed that:", &found.assumptions),
    ])
}

fn drawn(
    found: &Comparison,
    title: &str,
    caption: &str,
    rows: &[Row],
    zero: Option<Series>,
) -> Html {
    let (unit, label) =
        if found.quantity == "error" { (100.0, "error, %") } else { (1.0, &*found.quantity) };
    let placed = || {
        rows.iter().zip(0..).map(|((_, values), at)| (values.map(|it| it * unit), f64::from(at)))
    };
    let plot = Plot::new(
        Axis::linear(label).including(0.0),
        Axis::categories("", rows.iter().map(|it| it.0.clone())),
    )
    .with([
        Series::segments(Pen::BLUE, placed().map(|([_, low, high], y)| [(low, y), (high, y)])),
        Series::dots(Pen::BLUE, placed().map(|([mean, ..], y)| (mean, y))),
    ])
    .with(zero);
    let row = |(name, values): &Row| {
        let [mean, low, high] = values.map(|it| show(found, it));
        cells([name, &mean, &low, &high])
    };
    let titles = [
        Column::Name(""),
        Column::Number("Measured"),
        Column::Number("From"),
        Column::Number("To"),
    ];
    grid([
        figure(title, caption, plot),
        document::table(&titles, &Vec::from_iter(rows.iter().map(row))),
    ])
}

/// The comparison as one HTML file that needs no other.
pub fn comparison_page(found: &Comparison, titles: crate::run::Titles) -> String {
    let (is_clear, headline, terms) = verdict(found);
    let opening = [
        document::finding(is_clear, &headline, &terms),
        records::findings(found),
        document::warnings(&found.warnings),
    ];
    let paired = "Mistakes that two predictors share cancel, so these can be far narrower than the separate intervals suggest. An interval left of the line favours the first of its pair.";
    let sections = [
        section(
            "Differences",
            [drawn(
                found,
                "Paired differences",
                paired,
                &pairs(found),
                Some(Series::vertical(Pen::GREY, "7 3", 0.0)),
            )],
        ),
        section(
            "Each predictor",
            [drawn(found, "Each predictor", "Further left is better.", &models(found), None)],
        ),
        records::measures(found, titles),
        records::charts(found),
        section(
            "Assumptions",
            [html!("<p>It is assumed that:</p><ul>{}</ul>", items(&found.assumptions))],
        ),
    ];
    let title = found.models.iter().take(4).map(|it| shortened(&it.name, 30)).join(" against ");
    document(&title, opening.into_iter().collect(), &sections, Html::default())
}
