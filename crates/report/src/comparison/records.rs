//! The compared models' own records: which measures moved, and their charts overlaid.

use gengap_core::Record;
use gengap_core::comparison::Comparison;
use gengap_core::record::{Histogram, Status};

use crate::chart::{Axis, PENS, Pen, Plot, Point, Series};
use crate::document::{self, Column, Section, figure, grid, section};
use crate::html::{Html, ToHtml};
use crate::number::{measured, number, percent};
use crate::run::{findings as listed, layers, words};

fn named(found: &Comparison) -> impl Iterator<Item = (&str, &Record)> {
    found.models.iter().map(|it| &*it.name).zip(&found.records).take(PENS)
}

pub fn findings(found: &Comparison) -> Html {
    named(found).map(|(name, record)| listed::cards(record, &format!("{name}: "))).collect()
}

pub fn measures(found: &Comparison, titles: crate::run::Titles) -> Section {
    let Some((first, last)) =
        found.records.first().zip(found.records.iter().take(PENS).next_back())
    else {
        return section("Measures", []);
    };
    let moved = words::computed(first).filter(|it| it.1.status == Status::Measure);
    let moved = moved.filter_map(|(id, own)| {
        Some((id, last.measures.get(id)?.measurement()?.log10? - own.log10?))
    });
    let mut moved = Vec::from_iter(moved);
    moved.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    let row = |title: Html, cell: &dyn Fn(&Record) -> Option<String>, ratio: Option<f64>| {
        let cells = named(found).map(|(_, record)| cell(record).to_html());
        Vec::from_iter(
            [title]
                .into_iter()
                .chain(cells)
                .chain([ratio.map(|it| format!("× {}", number(10_f64.powf(it)))).to_html()]),
        )
    };
    let mut rows = vec![
        row(html!("Training error"), &|it| it.train?.scores.error.map(percent), None),
        row(html!("Gap on its own test data"), &|it| it.gap?.error.map(percent), None),
    ];
    rows.extend(moved.iter().map(|&(id, ratio)| {
        row(
            words::titled(id, titles),
            &|it| it.measures.get(id)?.measurement().map(measured),
            Some(ratio),
        )
    }));
    let heads = [Column::Prose("Measure")]
        .into_iter()
        .chain(named(found).map(|it| Column::Number(it.0)))
        .chain([Column::Number("Last over first")]);
    let (titles, (most, rest)) = (Vec::from_iter(heads), rows.split_at(rows.len().min(12)));
    section(
        "Measures",
        [
            html!("<p>Those that moved the most come first.</p>"),
            document::table(&titles, most),
            document::folded("The other measures", document::table(&titles, rest)),
        ],
    )
}

fn density(bins: &Histogram) -> Vec<Point> {
    let (total, width) = (
        bins.counts.iter().sum::<usize>() as f64,
        (bins.high - bins.low) / bins.counts.len() as f64,
    );
    bins.counts
        .iter()
        .zip(0..)
        .map(|(&count, at)| {
            (bins.low + (f64::from(at) + 0.5) * width, count as f64 / total / width)
        })
        .collect()
}

pub fn charts(found: &Comparison) -> Section {
    let overlaid = |title, caption, [x, y]: [Axis; 2], points: &dyn Fn(&Record) -> Vec<Point>| {
        let series = named(found)
            .enumerate()
            .map(|(pen, (name, record))| Series::curve(Pen(pen), points(record)).named(name));
        figure(title, caption, Plot::new(x, y).with(series))
    };
    let by_epoch = |record: &Record, is_test: bool| {
        let values =
            record.history.iter().map(|it| if is_test { it.test_loss } else { Some(it.loss) });
        values.zip(1..).filter_map(|(value, epoch)| Some((f64::from(epoch), value?))).collect()
    };
    let spectra = || [Axis::log("rank"), Axis::log("eigenvalue")];
    section(
        "Charts",
        [grid([
            overlaid("Training loss", "", [Axis::whole("epoch"), Axis::log("loss")], &|it| {
                by_epoch(it, false)
            }),
            overlaid(
                "Test loss",
                "Each on its own run’s test data.",
                [Axis::whole("epoch"), Axis::log("loss")],
                &|it| by_epoch(it, true),
            ),
            overlaid(
                "Test margins",
                "A margin below zero is an error.",
                [Axis::linear("margin"), Axis::linear("density")],
                &|it| it.test_margins.iter().flat_map(density).collect(),
            ),
            overlaid(
                "The first layer’s spectrum",
                "Squared singular values, largest first.",
                spectra(),
                &|it| it.layers.first().map(layers::spectrum).unwrap_or_default(),
            ),
            overlaid("The last layer’s spectrum", "", spectra(), &|it| {
                it.layers.last().map(layers::spectrum).unwrap_or_default()
            }),
        ])],
    )
}
