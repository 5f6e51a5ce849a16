//! The dropout paper's two experiments on networks.

use gengap_core::study::reproduction::Figure;

use super::{DROPOUT_PAPER, Recipe, studies};
use crate::study::reproduce::panels::{
    Quantity, both_forms, by_width, data_sets, linear, log, together, with_guide,
};
use crate::study::reproduce::rules::Rule::{Falls, OrdersAll, OrdersRates, Rises, RisesWhenPlain};
use crate::study::reproduce::runs::Along::{Dropout, Width};
use crate::study::reproduce::runs::{Reading, Run, sampled};

const GAP: Quantity = (linear("gap in squared loss"), |r| Some(r.gap?.loss));
const TEST_LOSS: Quantity = (linear("test squared loss"), |r| Some(r.test?.scores.loss));
const TEST_ERROR: Quantity = (linear("test error"), |r| r.test?.scores.error);
const SHARING: Quantity = (linear("co_adaptation"), |r| r.value("co_adaptation"));
const ALPHA: Quantity = (linear("α/√n"), |r| r.value("dropout_alpha_scaled"));
const COMPLEXITY: Quantity = (linear("dropout_complexity"), |r| r.value("dropout_complexity"));

const LOSS_GAP: &str = "The paper does not say which gap it plots. Here it is test less training \
    squared loss, the loss of its theory, with dropout off.";
const RATES: &str =
    "The supplement does not list its dropout rates; 0, 0.25, 0.5 and 0.75 are ours.";

pub const SHALLOW: Recipe = Recipe {
    name: "dropout-shallow",
    summary: "Co-adaptation, the gap and α/√n in one hidden layer, by width and dropout rate",
    paper: DROPOUT_PAPER,
    part: "Figure 2 of the supplement",
    studies: studies!("dropout-shallow"),
    assumptions: &[
        "Only the paper's supplement was at hand. Classes 4 and 7, the widths, the rate, the epochs \
         and the formula of co_adaptation are recalled from its main text, and unchecked.",
        "Batches of 64, no momentum and pixels from 0 to 1 are our choices.",
        RATES,
        LOSS_GAP,
    ],
    usual_epochs: None,
    claims: &[
        ("Units share the work more evenly as p rises.", Rises(SHARING.1, Dropout)),
        ("Without dropout, units share more evenly as width grows.", RisesWhenPlain(SHARING.1)),
        ("The gap falls as p rises, at every width.", Falls(GAP.1, Dropout)),
        ("The gap rises with width.", Rises(GAP.1, Width)),
        ("α/√n orders the rates as their gaps do.", OrdersRates { measure: ALPHA.1, gap: GAP.1 }),
    ],
    figures: shallow_figures,
};

pub const DEEP: Recipe = Recipe {
    name: "dropout-deep",
    summary: "The gap beside dropout_complexity in convolutional networks",
    paper: DROPOUT_PAPER,
    part: "Figure 3 of the supplement",
    studies: studies!("dropout-deep"),
    assumptions: &[
        "The paper's learning rates, 0.5 and 5, suit a loss averaged over ten outputs. Ours is \
         summed, so the same steps take 0.05 and 0.5.",
        "The paper does not list its AlexNet's layers, nor how it scales pixels. Here the layers \
         are those of --arch alexnet, CIFAR-10 is standardized, and other pixels lie from 0 to 1.",
        "dropout_complexity leaves out the paper's factor p/(1 − p), which would make it 0 without \
         dropout.",
        RATES,
        LOSS_GAP,
    ],
    usual_epochs: None,
    claims: &[(
        "dropout_complexity tracks the gap, over widths and rates.",
        OrdersAll { measure: COMPLEXITY.1, gap: GAP.1 },
    )],
    figures: deep_figures,
};

fn shallow_figures(runs: &[Run]) -> Vec<Figure> {
    let sets = data_sets(sampled(runs));
    let row = |data: &&str| {
        let [sharing, gap, alpha] = [SHARING, GAP, ALPHA].map(|y| by_width(runs, data, y));
        let sharing = with_guide(sharing, "limits", |width| width.sqrt().recip());
        [with_guide(sharing, "", |_| 1.0), gap, alpha]
    };
    let bounds: [(_, Reading); 3] = [
        ("whitened_path_bound", |r| r.value("whitened_path_bound")),
        ("dropout_bound", |r| r.value("dropout_bound")),
        ("test error", TEST_ERROR.1),
    ];
    let bounded = |data: &&str| {
        let mut runs: Vec<&Run> = sampled(runs).filter(|run| run.data == *data).collect();
        let first = *runs.iter().find(|run| bounds[0].1(&run.record).is_some())?;
        runs.retain(|run| run.width == first.width);
        let title = format!("{data}, {}", first.at(Width).0);
        let panel = together(&title, &runs, Dropout, log("error, or bound on it"), &bounds);
        Some(with_guide(panel, "guessing", |_| 0.5))
    };
    vec![
        Figure {
            name: "widths",
            title: "Co-adaptation, the gap and α/√n by width",
            caption: "The supplement's Figure 2. co_adaptation is 1 when all units share the work \
                      evenly, and 1/√width when one does it all.",
            columns: 3,
            panels: sets.iter().flat_map(row).collect(),
        },
        Figure {
            name: "bounds",
            title: "The paper's bound beside a certified one",
            caption: "Not in the paper. Its bound is infinite without symmetrization.",
            columns: 2,
            panels: sets.iter().filter_map(bounded).collect(),
        },
        forms(runs, SHARING),
    ]
}

fn deep_figures(runs: &[Run]) -> Vec<Figure> {
    let sets = data_sets(sampled(runs));
    let row = |y: Quantity| sets.iter().map(move |data| by_width(runs, data, y));
    let widths = Figure {
        name: "widths",
        title: "The gap and dropout_complexity by width",
        caption: "The supplement's Figure 3, with the test error below it.",
        columns: sets.len(),
        panels: [GAP, COMPLEXITY, TEST_ERROR].into_iter().flat_map(row).collect(),
    };
    vec![widths, forms(runs, COMPLEXITY)]
}

fn forms(runs: &[Run], measure: Quantity) -> Figure {
    Figure {
        name: "explicit",
        title: "Explicit beside sampled dropout",
        caption: "Not in the paper. The explicit form trains on the masks' exact expectation, with \
                  the same steps.",
        columns: 3,
        panels: both_forms(runs, ["sampled", "explicit"], &[TEST_LOSS, GAP, measure]),
    }
}
