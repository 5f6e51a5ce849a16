//! How training went and where it ended: learning curves and margins.

use gengap_core::Record;
use gengap_core::record::{Epoch, Histogram};

use crate::chart::{Axis, Pen, Plot, Point, Series};
use crate::document::{self, Section, figure, grid};
use crate::html::Html;

pub fn section(record: &Record) -> Section {
    let charts = [rmse(record), gap(record), loss(record), error(record), margins(record)];
    document::section("Fit", [grid(charts)])
}

fn by_epoch(record: &Record, value: impl Fn(&Epoch) -> Option<f64>) -> Vec<Point> {
    record.history.iter().filter_map(|epoch| Some((epoch.epoch as f64, value(epoch)?))).collect()
}

fn heights(points: &[Point]) -> impl Iterator<Item = f64> {
    points.iter().map(|point| point.1)
}

fn loss(record: &Record) -> Html {
    let points = by_epoch(record, |epoch| Some(epoch.loss));
    let test = by_epoch(record, |epoch| epoch.test_loss);
    let last = record
        .test
        .filter(|_| test.is_empty())
        .map(|it| Series::horizontal(Pen::RED, it.scores.loss).named("final test loss"));
    let plot = Plot::new(
        Axis::whole("epoch"),
        Axis::suiting("loss", heights(&points).chain(heights(&test))),
    )
    .with([
        Series::curve(Pen::BLUE, points).named("training objective"),
        Series::curve(Pen::RED, test).named("test loss"),
    ])
    .with(last);
    figure(
        "Learning curve",
        "The objective that training lowers, with dropout on if there is any. The test loss is taken with it off, on a fixed sample if the test set is large. Where that rises, the model has begun to overfit.",
        plot,
    )
}

fn error(record: &Record) -> Html {
    let points = by_epoch(record, |epoch| Some(100.0 * epoch.error?));
    let test = record.test.and_then(|test| test.scores.error).map(|error| 100.0 * error);
    let curve = by_epoch(record, |epoch| Some(100.0 * epoch.test_error?));
    let has_epochs = !points.is_empty();
    let plot = Plot::new(
        Axis::whole("epoch"),
        Axis::suiting("error (%)", heights(&points).chain(heights(&curve))),
    )
    .with([
        Series::curve(Pen::BLUE, points).named("training error"),
        Series::curve(Pen::RED, curve).named("test error"),
    ])
    .with(
        test.filter(|_| has_epochs)
            .map(|error| Series::horizontal(Pen::GREY, error).named("final, on all test examples")),
    );
    figure(
        "Error by epoch",
        "The share of training examples that were misclassified as each epoch met them, and that of the same test sample after it.",
        plot,
    )
}

fn rmse(record: &Record) -> Html {
    let (train, test) = (by_epoch(record, |e| e.train_rmse), by_epoch(record, |e| e.test_rmse));
    let baseline = record.completion.as_ref().and_then(|matrix| matrix.baseline_test?.rmse);
    let plot = Plot::new(
        Axis::whole("iteration"),
        Axis::suiting("RMSE", heights(&train).chain(heights(&test))),
    )
    .with([
        Series::curve(Pen::BLUE, train).named("train"),
        Series::curve(Pen::RED, test).named("test"),
    ])
    .with(baseline.map(|rmse| Series::horizontal(Pen::GREY, rmse).named("baseline, test")));
    figure(
        "RMSE by iteration",
        "The root of the mean squared error after each pass, with dropout off.",
        plot,
    )
}

fn gap(record: &Record) -> Html {
    let points = by_epoch(record, |epoch| Some(epoch.test_rmse? - epoch.train_rmse?));
    let plot =
        Plot::new(Axis::whole("iteration"), Axis::linear("test − train RMSE").including(0.0))
            .with([Series::curve(Pen::PINK, points)]);
    figure(
        "Gap by iteration",
        "A gap that grows while the test RMSE stands still is overfitting.",
        plot,
    )
}

fn margins(record: &Record) -> Html {
    let series = |name: &str, pen, histogram: &Option<Histogram>| {
        let Histogram { low, high, counts, .. } = histogram.as_ref()?;
        let total: f64 = counts.iter().map(|&count| count as f64).sum();
        let shares: Vec<f64> = counts.iter().map(|&count| 100.0 * count as f64 / total).collect();
        Some(Series::histogram(pen, *low, *high, &shares).named(name))
    };
    let plot =
        Plot::new(Axis::linear("margin"), Axis::linear("share of examples (%)").including(0.0))
            .with(series("train", Pen::BLUE, &record.train_margins))
            .with(series("test", Pen::RED, &record.test_margins))
            .with([Series::vertical(Pen::GREY, "none", 0.0)])
            .with(
                record
                    .value("margin")
                    .map(|x| Series::vertical(Pen::GREEN, "5 3", x).named("margin γ")),
            );
    figure(
        "Margins",
        "By how much the right class wins. Examples at or left of zero are errors. Bounds divide by γ.",
        plot,
    )
}
