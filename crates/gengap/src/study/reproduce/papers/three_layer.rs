//! The three-layer paper: norms, units and its formula, as both hidden layers widen.

use gengap_core::study::reproduction::Figure;

use super::{Recipe, studies};
use crate::study::reproduce::panels::{linear, log, together, with_guide};
use crate::study::reproduce::rules::Rule::{Falls, Rises};
use crate::study::reproduce::runs::Along::Width;
use crate::study::reproduce::runs::{Reading, Run, layer, sampled};

const SPECTRAL: [Reading; 3] =
    [|r| layer(r, 1)?.spectral, |r| layer(r, 2)?.spectral, |r| layer(r, 3)?.spectral];
const FROBENIUS: [Reading; 3] = [
    |r| Some(layer(r, 1)?.frobenius),
    |r| Some(layer(r, 2)?.frobenius),
    |r| Some(layer(r, 3)?.frobenius),
];
const DISTANCE: [Reading; 3] =
    [|r| layer(r, 1)?.distance, |r| layer(r, 2)?.distance, |r| layer(r, 3)?.distance];
const CAPACITY: [Reading; 2] =
    [|r| Some(layer(r, 1)?.unit_capacity?.mean), |r| Some(layer(r, 2)?.unit_capacity?.mean)];
const IMPACT: [Reading; 2] =
    [|r| Some(layer(r, 1)?.unit_impact?.mean), |r| Some(layer(r, 2)?.unit_impact?.mean)];
const FORMULA: Reading = |r| r.value("three_layer_bound");
const TEST_ERROR: Reading = |r| r.test?.scores.error;

pub const RECIPE: Recipe = Recipe {
    name: "three-layer",
    summary: "Norms, unit capacity and impact, and bounds, as two hidden layers widen",
    paper: "Singh, Golatkar and Verma, \"Role of Over-parameterization in Generalization of \
            3-layer ReLU Networks\"",
    part: "Figures 1 and 2",
    studies: studies!("three-layer"),
    assumptions: &[
        "The paper does not say how it scales pixels or draws the initial weights. Here pixels lie \
         from 0 to 1, and weights start as PyTorch's do.",
        "The paper does not give its margin γ. Here it is the 5th percentile of the training \
         margins, and a network with 5% training error or more has no bound that divides by it.",
        "Unit capacity and unit impact are means over a layer's units.",
    ],
    usual_epochs: Some(10.0),
    claims: &[
        ("Layer 1's distance from its start falls with width.", Falls(DISTANCE[0], Width)),
        ("Layer 2's distance from its start falls with width.", Falls(DISTANCE[1], Width)),
        ("Layer 3's Frobenius norm falls with width.", Falls(FROBENIUS[2], Width)),
        ("Layer 1's Frobenius norm rises with width.", Rises(FROBENIUS[0], Width)),
        ("Layer 2's Frobenius norm rises with width.", Rises(FROBENIUS[1], Width)),
        ("Unit capacity in layer 1 falls with width.", Falls(CAPACITY[0], Width)),
        ("Unit capacity in layer 2 falls with width.", Falls(CAPACITY[1], Width)),
        ("Unit impact in layer 1 falls with width.", Falls(IMPACT[0], Width)),
        ("Unit impact in layer 2 falls with width.", Falls(IMPACT[1], Width)),
        ("The paper's formula, three_layer_bound, falls with width.", Falls(FORMULA, Width)),
        ("The test error falls with width.", Falls(TEST_ERROR, Width)),
    ],
    figures,
};

fn figures(runs: &[Run]) -> Vec<Figure> {
    let runs: Vec<&Run> = sampled(runs).collect();
    let panel = |title, label, readings: &[_]| together(title, &runs, Width, log(label), readings);
    let by_layer = |title, label, readings: &[Reading]| {
        let named = ["layer 1", "layer 2", "layer 3"].into_iter().zip(readings.iter().copied());
        panel(title, label, &named.collect::<Vec<_>>())
    };
    let complexities: [(_, Reading); 2] = [
        ("three_layer_bound", FORMULA),
        ("three_layer_bound_repaired", |r| r.value("three_layer_bound_repaired")),
    ];
    let bounds: [(_, Reading); 2] = [
        ("rademacher_bound", |r| r.value("rademacher_bound")),
        ("distance_bound", |r| r.value("distance_bound")),
    ];
    let errors: [(_, Reading); 2] = [("test", TEST_ERROR), ("train", |r| r.train?.scores.error)];
    vec![
        Figure {
            name: "norms",
            title: "Norms and units by width",
            caption: "The paper's Figure 1, with each hidden layer's unit capacity and unit impact.",
            columns: 3,
            panels: vec![
                by_layer("Spectral norm", "‖W‖₂", &SPECTRAL),
                by_layer("Frobenius norm", "‖W‖_F", &FROBENIUS),
                by_layer("Distance from the start", "‖W − W⁰‖_F", &DISTANCE),
                by_layer("Unit capacity", "mean over units", &CAPACITY),
                by_layer("Unit impact", "mean over units", &IMPACT),
                panel("Margin", "5th percentile", &[("γ", |r| r.value("margin"))]),
            ],
        },
        Figure {
            name: "bounds",
            title: "The paper's formula beside valid bounds",
            caption: "The paper's Figure 2 is three_layer_bound, which is not a bound. A bound on \
                      error above guessing says nothing, and distance_bound never passes 1.001.",
            columns: 3,
            panels: vec![
                panel("The formula and its repair", "Rademacher complexity", &complexities),
                with_guide(panel("Valid bounds", "bound on error", &bounds), "guessing", |_| 0.9),
                together("Measured error", &runs, Width, linear("share misclassified"), &errors),
            ],
        },
    ]
}
