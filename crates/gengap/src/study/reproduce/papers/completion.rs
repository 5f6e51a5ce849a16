//! The dropout paper's experiment on MovieLens.

use gengap_core::record::Epoch;
use gengap_core::study::reproduction::{Figure, Panel};

use super::{DROPOUT_PAPER, Recipe, studies};
use crate::study::reproduce::panels::{
    Quantity, RATE, both_forms, linear, log, style_of_rate, together, trace,
};
use crate::study::reproduce::rules::Rule::{
    BestRateRises, Falls, GreatestWhenPlain, LeastWhenPlain, SomeRateLowers,
};
use crate::study::reproduce::runs::Along::{Dropout, Width};
use crate::study::reproduce::runs::{Cell, Reading, Run, curves, sampled};

const TRAIN: Quantity = (linear("train RMSE"), |r| r.train?.scores.rmse);
const TEST: Quantity = (linear("test RMSE"), |r| r.test?.scores.rmse);
const GAP: Quantity = (linear("gap in RMSE"), |r| r.gap?.rmse);

/// Histories are drawn at this many evenly spaced epochs, less the first, whose errors are so large
/// that they would flatten the rest.
const STOPS: usize = 10;

pub const RECIPE: Recipe = Recipe {
    name: "dropout-completion",
    summary: "Training error, test error and the gap on MovieLens, by rank and dropout rate",
    paper: DROPOUT_PAPER,
    part: "Figure 1 of the supplement",
    studies: studies!("dropout-completion"),
    assumptions: &[
        "Only the paper's supplement was at hand. MovieLens 10M, the tenth held out, the rate, the \
         batch and the epochs are recalled from its main text, and unchecked.",
        "The dropout rates are those of the supplement's text. Its caption says 0.25, 0.5 and 0.75.",
        "Predictions are clipped to the scale, and a user or an item that training never saw is \
         predicted at the mean.",
    ],
    usual_epochs: None,
    claims: &[
        ("Plain SGD has the least training error.", LeastWhenPlain(TRAIN.1)),
        ("Plain SGD has the largest gap.", GreatestWhenPlain(GAP.1)),
        ("The gap falls as p rises.", Falls(GAP.1, Dropout)),
        ("At every rank, some p has less test error than plain SGD.", SomeRateLowers(TEST.1)),
        ("The best p rises with the rank.", BestRateRises(TEST.1)),
    ],
    figures,
};

fn figures(runs: &[Run]) -> Vec<Figure> {
    let by_rate = |(y, read): Quantity| {
        let curves = curves(sampled(runs), Dropout, read);
        let traces = curves.iter().enumerate().map(|(style, c)| trace(&c.name, style, &c.cells));
        Panel { title: "After the last epoch".to_owned(), x: RATE, y, traces: traces.collect() }
    };
    let ranks: Vec<f64> = curves(sampled(runs), Dropout, TRAIN.1).iter().map(|c| c.held).collect();
    let histories = ranks.iter().flat_map(|&rank| {
        [
            history(runs, rank, TRAIN, |epoch| epoch.train_rmse),
            history(runs, rank, TEST, |epoch| epoch.test_rmse),
            history(runs, rank, GAP, |epoch| Some(epoch.test_rmse? - epoch.train_rmse?)),
        ]
    });
    let bounds: [(_, Reading); 4] = [
        ("completion_bound_optimistic", |r| r.value("completion_bound_optimistic")),
        ("completion_bound", |r| r.value("completion_bound")),
        ("trace_norm_bound", |r| r.value("trace_norm_bound")),
        ("test MSE", |r| Some(r.test?.scores.loss)),
    ];
    let bounded = ranks.first().map(|&rank| {
        let runs: Vec<&Run> = sampled(runs).filter(|run| run.width == rank).collect();
        let title = format!("Bounds at rank {rank}");
        together(&title, &runs, Dropout, log("MSE, or bound on it"), &bounds)
    });
    vec![
        Figure {
            name: "epochs",
            title: "Errors and the gap by epoch",
            caption: "The supplement's Figure 1, with a row for each rank, from a fifth of the way \
                      through training.",
            columns: 3,
            panels: histories.flatten().collect(),
        },
        Figure {
            name: "rates",
            title: "Test error, the gap and the bounds by dropout rate",
            caption: "Not in the paper: where its curves end, and its two bounds beside a valid one.",
            columns: 3,
            panels: [by_rate(TEST), by_rate(GAP)].into_iter().chain(bounded).collect(),
        },
        Figure {
            name: "explicit",
            title: "Explicit beside sampled dropout",
            caption: "Not in the paper. Alternating least squares nearly reaches the least of the \
                      masks' exact expectation, while SGD stops where its epochs end.",
            columns: 3,
            panels: both_forms(runs, ["sampled (sgd)", "explicit (als)"], &[TRAIN, TEST, GAP]),
        },
    ]
}

/// A quantity by epoch at one rank, with a trace for each dropout rate.
fn history(
    all: &[Run],
    rank: f64,
    (y, _): Quantity,
    read: fn(&Epoch) -> Option<f64>,
) -> Option<Panel> {
    let runs = sampled(all).filter(|run| run.width == rank);
    let first = runs.clone().next()?;
    let stops = (2..=STOPS).map(|stop| (stop * first.record.history.len()).div_ceil(STOPS));
    let at = |epoch: usize| {
        let cells = curves(runs.clone(), Dropout, |r| read(r.history.get(epoch.checked_sub(1)?)?));
        cells.into_iter().flat_map(|curve| curve.cells).map(move |cell| (epoch, cell))
    };
    let mut cells: Vec<(usize, Cell)> = stops.flat_map(at).collect();
    cells.sort_by(|(_, a), (_, b)| a.x.total_cmp(&b.x));
    let traces = cells.chunk_by(|(_, a), (_, b)| a.x == b.x).map(|of_rate| {
        let by_epoch =
            of_rate.iter().map(|(epoch, cell)| Cell { x: *epoch as f64, ..cell.clone() });
        let Cell { name, x: rate, .. } = &of_rate[0].1;
        trace(name, style_of_rate(all, *rate), &by_epoch.collect::<Vec<_>>())
    });
    let title = format!("{}, {}", first.data, first.at(Width).0);
    Some(Panel { title, x: linear("epoch"), y, traces: traces.collect() })
}
