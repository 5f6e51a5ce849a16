//! What a tracker logged while a model trained.

use indexmap::{IndexMap, IndexSet};

use crate::chart::{Axis, Pen, Plot, Point, Series};
use crate::document::{document, figure, grid, section};
use crate::html::Html;

/// A chart for each quantity in the rows, against the one called `clock`. A training score shares
/// its chart with the test score.
pub fn history_page(rows: &[IndexMap<String, f64>], clock: &str) -> String {
    let points = |name: &str| {
        Vec::from_iter(
            rows.iter().filter_map(|row| Some::<Point>((*row.get(clock)?, *row.get(name)?))),
        )
    };
    let chart = |name: &str| {
        let mut lines = vec![("", points(name))];
        let title = name.strip_prefix("train_").inspect(|score| {
            lines = vec![("train", points(name)), ("test", points(&format!("test_{score}")))]
        });
        let title = title.unwrap_or(name);
        let y = Axis::suiting(title, lines.iter().flat_map(|it| &it.1).map(|point| point.1));
        let series = lines
            .into_iter()
            .enumerate()
            .map(|(pen, (name, points))| Series::curve(Pen(pen), points).named(name));
        figure(title, "", Plot::new(Axis::whole(clock), y).with(series))
    };
    let names: IndexSet<&String> = rows.iter().flat_map(IndexMap::keys).collect();
    let moves = |name: &&String| {
        points(name).windows(2).any(|it| it[0].1 != it[1].1) || name.starts_with("train_")
    };
    let names = names
        .into_iter()
        .filter(moves)
        .filter(|it| !["epoch", "step"].contains(&it.as_str()) && !it.starts_with("test_"));
    let (scores, measures): (Vec<_>, Vec<_>) =
        names.partition(|it| it.starts_with("train_") || it.starts_with("gap"));
    let charts = |names: Vec<&String>| [grid(names.into_iter().map(|it| chart(it)))];
    document(
        "Training history",
        Html::default(),
        &[section("Scores", charts(scores)), section("Measures", charts(measures))],
        Html::default(),
    )
}
