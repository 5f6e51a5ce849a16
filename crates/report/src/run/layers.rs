//! Each layer's norms, spectrum and units.

use gengap_core::record::LayerRecord;
use indexmap::IndexMap;

use super::blocks::{self, Place};
use super::words;
use crate::chart::{Axis, PENS, Pen, Plot, Point, Series, sparkline};
use crate::document::{self, Column, Section, cells, figure, grid};
use crate::html::Html;
use crate::number::{count, number};

/// With fewer layers than this, the table says all that a chart by depth would.
const DEEP: usize = 6;

/// More layers than this are shown by role, and listed block by block.
const MANY: usize = 24;

pub fn section(layers: &[LayerRecord]) -> Section {
    let mut charts = vec![units(layers), spectra(layers)];
    if layers.len() >= DEEP {
        charts.extend([norms(layers), exponents(layers), stable_ranks(layers)]);
    }
    if layers.len() <= MANY {
        return document::section(
            "Layers",
            [grid(charts), table(&Vec::from_iter(layers.iter().zip(1..))), warnings(layers)],
        );
    }
    let caption = "Well-trained layers tend to lie between 2 and 6.";
    charts.extend(blocks::charts(
        layers,
        "Tail exponent by role",
        "power-law exponent",
        caption,
        |it| it.power_law_alpha,
    ));
    let mut groups: IndexMap<String, Vec<_>> = IndexMap::new();
    for (layer, depth) in layers.iter().zip(1..) {
        let Place { stack, block, .. } = Place::of(layer);
        let title =
            block.map_or("Outside the blocks".to_owned(), |block| format!("{stack}.{block}"));
        groups.entry(title).or_default().push((layer, depth));
    }
    let listed = groups.iter().map(|(title, all)| {
        document::folded(&format!("{title}: {}", count(all.len(), "layer")), table(all))
    });
    let lists = [
        document::folded("Every layer, block by block", listed.collect()),
        document::folded("Warnings", warnings(layers)),
    ];
    document::section("Layers", [grid(charts), blocks::roles(layers)].into_iter().chain(lists))
}

/// A series for each layer that has points or, where there are too many, for an even spread of
/// them; and a sentence that says so.
fn some_layers(
    layers: &[LayerRecord],
    points: impl Fn(&LayerRecord) -> Vec<Point>,
    draw: impl Fn(Pen, Vec<Point>) -> Series,
) -> (Vec<Series>, String) {
    let all: Vec<&LayerRecord> = layers.iter().filter(|layer| !points(layer).is_empty()).collect();
    let shown = all.len().min(PENS);
    let series = (0..shown).map(|i| {
        let layer = all[i * (all.len() - 1) / (shown - 1).max(1)];
        let is_numbered = layer.name.chars().all(|c| c.is_ascii_digit());
        let name = format!("{}{}", if is_numbered { "layer " } else { "" }, layer.name);
        draw(Pen(i), points(layer)).named(&name)
    });
    let note = format!(" {shown} of {} layers are shown, evenly spread.", all.len());
    (series.collect(), if shown < all.len() { note } else { String::new() })
}

fn units(layers: &[LayerRecord]) -> Html {
    let points =
        |layer: &LayerRecord| layer.units.iter().map(|&[x, y]| (x.into(), y.into())).collect();
    let (series, note) = some_layers(layers, points, Series::dots);
    let axis = |label| Axis::linear(label).including(0.0);
    let caption = "A point for each hidden unit, up to 256 a layer: how far its incoming weights moved from their start, and the length of its outgoing weights.";
    let plot = Plot::new(axis("unit capacity"), axis("unit impact")).with(series);
    figure("Unit capacity against impact", &format!("{caption}{note}"), plot)
}

/// Without the eigenvalues that are zero but for rounding, which would flatten the rest.
pub fn spectrum(layer: &LayerRecord) -> Vec<Point> {
    let floor = layer.spectrum.first().map_or(0.0, |(_, top)| top * 1e-10);
    let kept = layer.spectrum.iter().filter(|(_, value)| *value > floor);
    kept.map(|&(rank, value)| (rank as f64, value.into())).collect()
}

fn spectra(layers: &[LayerRecord]) -> Html {
    let (series, note) = some_layers(layers, spectrum, Series::curve);
    let caption = "Squared singular values, largest first. A straight stretch on the left is a power-law tail.";
    let plot = Plot::new(Axis::log("rank").including(10.0), Axis::log("eigenvalue")).with(series);
    figure("Spectra", &format!("{caption}{note}"), plot)
}

fn by_depth(layers: &[LayerRecord], value: impl Fn(&LayerRecord) -> Option<f64>) -> Vec<Point> {
    layers
        .iter()
        .zip(1..)
        .filter_map(|(layer, depth)| Some((f64::from(depth), value(layer)?)))
        .collect()
}

fn depth_plot<'a>(label: &str, points: impl IntoIterator<Item = &'a Point>) -> Plot {
    let y = Axis::suiting(label, points.into_iter().map(|point| point.1));
    Plot::new(Axis::whole("layer, from input to output"), y)
}

fn norms(layers: &[LayerRecord]) -> Html {
    let all = [
        ("Frobenius", by_depth(layers, |layer| Some(layer.frobenius))),
        ("spectral", by_depth(layers, |layer| layer.spectral)),
        ("distance from start", by_depth(layers, |layer| layer.distance)),
    ];
    let plot = depth_plot("norm", all.iter().flat_map(|(_, points)| points));
    let series = all
        .into_iter()
        .enumerate()
        .map(|(i, (name, points))| Series::dots(Pen(i), points).named(name));
    figure("Norms by depth", "Biases are left out.", plot.with(series))
}

fn exponents(layers: &[LayerRecord]) -> Html {
    let with = |warned: bool| {
        by_depth(layers, |layer| {
            layer.power_law_alpha.filter(|_| layer.warnings.is_empty() != warned)
        })
    };
    let (plain, warned) = (with(false), with(true));
    let plot = depth_plot("power-law exponent", plain.iter().chain(&warned)).with([
        Series::dots(Pen::BLUE, plain).named("layer"),
        Series::dots(Pen::RED, warned).named("layer with a warning"),
        Series::horizontal(Pen::GREY, 2.0).named("2 and 6"),
        Series::horizontal(Pen::GREY, 6.0),
    ]);
    figure(
        "Tail exponent by depth",
        "Well-trained layers tend to lie between 2 and 6. That is a rule of thumb, not a theorem.",
        plot,
    )
}

fn stable_ranks(layers: &[LayerRecord]) -> Html {
    let points = by_depth(layers, |layer| layer.stable_rank);
    let plot = depth_plot("stable rank", &points).with([Series::dots(Pen::BLUE, points.clone())]);
    figure("Stable rank by depth", "Roughly, how many directions carry a layer’s weight.", plot)
}

fn table(layers: &[(&LayerRecord, usize)]) -> Html {
    let columns = [
        Column::Number("#"),
        Column::Name("Layer"),
        Column::Name("Shape"),
        Column::Number("Frobenius"),
        Column::Number("Spectral"),
        Column::Number("Spectral, reshaped"),
        Column::Number("Distance"),
        Column::Number("Stable rank"),
        Column::Number("Tail exponent"),
        Column::Number("Its 95% interval"),
        Column::Number("Outliers"),
        Column::Number("Traps"),
        Column::Number("Median capacity"),
        Column::Number("Median impact"),
        Column::Name("Spectrum"),
    ];
    let row = |&(layer, depth): &(&LayerRecord, usize)| {
        cells([
            &depth,
            &layer.name,
            &words::shape(&layer.shape),
            &number(layer.frobenius),
            &layer.spectral.map(number),
            &layer.spectral_reshaped.map(number),
            &layer.distance.map(number),
            &layer.stable_rank.map(number),
            &layer.power_law_alpha.map(number),
            &layer.power_law_interval.map(|[low, high]| format!("{low:.1}–{high:.1}")),
            &layer.outliers,
            &layer.traps,
            &layer.unit_capacity.map(|units| number(units.median)),
            &layer.unit_impact.map(|units| number(units.median)),
            &sparkline(spectrum(layer)),
        ])
    };
    document::table(&columns, &layers.iter().map(row).collect::<Vec<_>>())
}

fn warnings(layers: &[LayerRecord]) -> Html {
    let mut alike: IndexMap<&String, Vec<&str>> = IndexMap::new();
    for layer in layers {
        layer.warnings.iter().for_each(|it| alike.entry(it).or_default().push(&layer.name));
    }
    let row = |(warning, names): (&String, Vec<&str>)| match names[..] {
        [only] => cells([&only, warning]),
        _ => cells([
            &document::folded(&count(names.len(), "layer"), html!("{}", names.join(", "))),
            warning,
        ]),
    };
    document::table(
        &[Column::Name("Layer"), Column::Prose("Warning")],
        &Vec::from_iter(alike.into_iter().map(row)),
    )
}
