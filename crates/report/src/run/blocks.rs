//! A deep network's layers by block and by role, and where a fine-tune changed them.

use gengap_core::record::{LayerRecord, Summary};
use indexmap::IndexMap;

use crate::chart::{Axis, PENS, Pen, Plot, Series};
use crate::document::{self, Column, Section, cells, figure, grid};
use crate::html::Html;
use crate::number::{count, number, percent};

/// A name around its first number: `encoder.layer`, 3 and `attention.query`. An expert's
/// number is a star.
pub struct Place {
    pub stack: String,
    pub block: Option<u32>,
    pub role: String,
}

impl Place {
    pub fn of(layer: &LayerRecord) -> Self {
        let parts: Vec<&str> = layer.name.split(['.', '/']).collect();
        let Some(at) =
            parts.iter().position(|it| it.parse::<u32>().is_ok()).filter(|at| at + 1 < parts.len())
        else {
            return Self { stack: String::new(), block: None, role: layer.name.clone() };
        };
        let star = |(at, part): (usize, &&'_ str)| {
            if part.parse::<u32>().is_ok() && parts[at - 1].contains("expert") {
                "*".to_owned()
            } else {
                (*part).to_owned()
            }
        };
        let role: Vec<String> = parts.iter().enumerate().skip(at + 1).map(star).collect();
        Self { stack: parts[..at].join("."), block: parts[at].parse().ok(), role: role.join(".") }
    }
}

type Roles<'a> = IndexMap<String, Vec<(u32, &'a LayerRecord)>>;
type Value = fn(&LayerRecord) -> Option<f64>;

/// The roles of each stack of blocks. Layers in no block are in the stack that has no name.
fn stacks(layers: &[LayerRecord]) -> IndexMap<Option<String>, Roles<'_>> {
    let mut stacks: IndexMap<_, Roles> = IndexMap::new();
    for layer in layers {
        let Place { stack, block, role } = Place::of(layer);
        stacks
            .entry(block.map(|_| stack))
            .or_default()
            .entry(role)
            .or_default()
            .push((block.unwrap_or(0), layer));
    }
    stacks
}

fn median<'a>(layers: impl IntoIterator<Item = &'a LayerRecord>, value: Value) -> Option<f64> {
    Some(Summary::of(&Vec::from_iter(layers.into_iter().filter_map(value)))?.median)
}

/// A chart for each few roles of each stack of three blocks or more, with a line for each role.
pub fn charts(
    layers: &[LayerRecord],
    title: &str,
    label: &str,
    caption: &str,
    value: Value,
) -> Vec<Html> {
    let mut charts = Vec::new();
    for (stack, roles) in stacks(layers) {
        let line = |(role, members): (&String, &Vec<(u32, &LayerRecord)>)| {
            let mut members = members.clone();
            members.sort_by_key(|it| it.0);
            let point = |same: &[(u32, &LayerRecord)]| {
                Some((f64::from(same[0].0), median(same.iter().map(|it| it.1), value)?))
            };
            let points = Vec::from_iter(members.chunk_by(|a, b| a.0 == b.0).filter_map(point));
            (points.len() > 2).then(|| (role.clone(), points))
        };
        let lines = Vec::from_iter(roles.iter().filter_map(line));
        for some in lines.chunks(lines.len().div_ceil(lines.len().div_ceil(PENS).max(1)).max(1)) {
            let values = some.iter().flat_map(|it| &it.1).map(|point| point.1);
            let x = Axis::whole(&format!("block of {}", stack.as_deref().unwrap_or_default()));
            let series = some
                .iter()
                .enumerate()
                .map(|(pen, (role, points))| Series::curve(Pen(pen), points.clone()).named(role));
            charts.push(figure(
                title,
                caption,
                Plot::new(x, Axis::suiting(label, values)).with(series),
            ));
        }
    }
    charts
}

/// A row for each role, with the medians over its layers.
pub fn roles(layers: &[LayerRecord]) -> Html {
    let columns = [
        Column::Name("Role"),
        Column::Number("Layers"),
        Column::Number("Spectral"),
        Column::Number("Stable rank"),
        Column::Number("Tail exponent"),
        Column::Number("Outliers"),
        Column::Number("Traps"),
        Column::Number("With warnings"),
    ];
    let values: [Value; 5] = [
        |it| it.spectral,
        |it| it.stable_rank,
        |it| it.power_law_alpha,
        |it| Some(it.outliers? as f64),
        |it| Some(it.traps? as f64),
    ];
    let row = |(role, all): (String, Vec<&LayerRecord>)| {
        let [a, b, c, d, e] = values.map(|value| median(all.iter().copied(), value).map(number));
        cells([
            &role,
            &all.len(),
            &a,
            &b,
            &c,
            &d,
            &e,
            &all.iter().filter(|it| !it.warnings.is_empty()).count(),
        ])
    };
    let table = document::table(&columns, &Vec::from_iter(by_role(layers).into_iter().map(row)));
    html!("<p>Each figure is the median over the layers in that role.</p>{}", table)
}

/// Each role under its whole name, with a star for the block.
fn by_role(layers: &[LayerRecord]) -> Vec<(String, Vec<&LayerRecord>)> {
    let mut all = Vec::new();
    for (stack, roles) in stacks(layers) {
        let stack = stack.map_or(String::new(), |it| format!("{it}.*."));
        all.extend(roles.into_iter().map(|(role, members)| {
            (format!("{stack}{role}"), members.iter().map(|it| it.1).collect())
        }));
    }
    all
}

/// The Frobenius norm of a layer's change. An adapter's layer is its change.
fn change(layer: &LayerRecord) -> Option<f64> {
    layer.distance.or(layer.update.as_ref().map(|_| layer.frobenius))
}

fn rank(layer: &LayerRecord) -> Option<f64> {
    Some(layer.update.as_ref()?.rank_90 as f64)
}

/// How much changed, where, and in how many directions.
pub fn change_sentence(layers: &[LayerRecord]) -> String {
    let square = |layer: &LayerRecord| change(layer).unwrap_or(0.0).powi(2);
    let (roles, total) = (by_role(layers), layers.iter().map(square).sum::<f64>());
    let shares = roles
        .iter()
        .map(|(role, all)| (role, all.iter().map(|it| square(it)).sum::<f64>() / total));
    let (Some(rank), Some((role, share))) =
        (median(layers, rank), shares.max_by(|a, b| a.1.total_cmp(&b.1)))
    else {
        return String::new();
    };
    let moved = layers.iter().filter(|layer| square(layer) > 0.0);
    let size = median(moved.clone(), |it| it.relative_distance)
        .map(|it| format!(", by a median {} of their norm", percent(it)));
    format!(
        "Training changed {} of {}{}. The largest part of the squared change, {}, lies in {role}. In the median layer, rank {} holds 90% of it.",
        moved.count(),
        count(layers.len(), "layer"),
        size.unwrap_or_default(),
        percent(share),
        rank.ceil()
    )
}

pub fn changes(layers: &[LayerRecord]) -> Section {
    let sentence = change_sentence(layers);
    if sentence.is_empty() {
        return document::section("What training changed", []);
    }
    let mut all = match layers.iter().any(|it| it.relative_distance.is_some()) {
        true => charts(
            layers,
            "How far each layer moved",
            "‖W − W⁰‖ / ‖W⁰‖",
            "The Frobenius norm of the change, over that of the initial weights.",
            |it| it.relative_distance.filter(|&it| it > 0.0),
        ),
        false => charts(
            layers,
            "The size of each update",
            "Frobenius norm",
            "The adapter’s scale is included.",
            change,
        ),
    };
    all.extend(charts(
        layers,
        "The rank that holds 90% of the change",
        "rank",
        "An adapter of this rank could make 90% of the squared change.",
        rank,
    ));
    let total: f64 = layers.iter().filter_map(change).map(|it| it * it).sum();
    let row = |(role, all): (String, Vec<&LayerRecord>)| {
        let share =
            all.iter().filter_map(|it| change(it)).map(|it| it * it / total).reduce(|a, b| a + b);
        let middle = |value| median(all.iter().copied(), value);
        let (size, stable) =
            (middle(|it| it.relative_distance), middle(|it| Some(it.update.as_ref()?.stable_rank)));
        let side = all[0].shape[0].min(all[0].shape[1..].iter().product());
        let rank = middle(rank).map(|rank| format!("{} of {side}", rank.ceil()));
        cells([
            &role,
            &all.len(),
            &share.map_or("no start".to_owned(), percent),
            &size.map(percent),
            &stable.map(number),
            &rank,
        ])
    };
    let columns = [
        Column::Name("Role"),
        Column::Number("Layers"),
        Column::Number("Share of the change"),
        Column::Number("Median relative distance"),
        Column::Number("Its stable rank"),
        Column::Number("Rank for 90%"),
    ];
    let table = document::table(&columns, &Vec::from_iter(by_role(layers).into_iter().map(row)));
    document::section("What training changed", [html!("<p>{}</p>", sentence), grid(all), table])
}
