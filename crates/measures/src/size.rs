//! Measures of the architecture alone.

use std::collections::HashMap;
use std::f64::consts::E;

use gengap_core::model::Layer;

use crate::Invariance::{OutputScaling, Permutation, UnitRescaling};
use crate::sources::JIANG_2020;
use crate::{Computed, Context, Finding, Measure, Need, skip};

const FAMILY: Measure = Measure {
    invariances: &[Permutation, UnitRescaling, OutputScaling],
    ..Measure::in_family("Size")
};

pub(crate) const MEASURES: &[Measure] = &[
    Measure {
        id: "parameters",
        summary: "How many weights and biases there are",
        formula: "the count of weights and biases",
        source: JIANG_2020,
        notes: "Of the layers in the record, so without those of normalization layers and activations. Tied \
                weights count once.",
        compute: parameters,
        ..FAMILY
    },
    Measure {
        id: "vc_dimension",
        summary: "An upper bound on the VC dimension of the architecture",
        formula: "L + (Σ_l N_l)·log₂(8eR·log₂(4eR)), where N_l counts the parameters of \
                  layers 1 to l and R = Σ_l l·h_l",
        source: "Harvey, Liaw and Mehrabian 2017 (arXiv 1703.02930)",
        notes: "The theorem is for one output. Every output unit is counted here, as in the \
                code of Neyshabur et al. 2018.",
        needs: &[Need::DenseRelu],
        compute: |context| Ok(Finding::of(vc_dimension(&context.model()?.layers))),
        ..FAMILY
    },
];

fn parameters(context: &Context) -> Computed<Finding> {
    let all: usize = context.layers()?.iter().map(|layer| layer.parameters).sum();
    let again = ties(context).map(|(first, layer)| match first.bias == layer.bias {
        true => layer.parameters(),
        false => layer.weight.len(),
    });
    Ok(Finding::of((all - again.sum::<usize>()) as f64))
}

/// Each layer of a graph that applies an earlier one's matrix again, after that one. Exporters keep
/// no other sign of it than equal values, which zeros and identities have by design.
fn ties<'a>(context: &Context<'a>) -> impl Iterator<Item = (&'a Layer, &'a Layer)> {
    let layers = context.model().map_or(&[][..], |model| &model.layers);
    let mut alike: HashMap<Vec<u32>, Vec<&Layer>> = HashMap::new();
    layers.iter().filter_map(move |layer| {
        let some = layer.weight.iter().step_by(1 + layer.weight.len() / 16);
        let earlier = alike.entry(some.map(|it| (it + 0.0).to_bits()).collect()).or_default();
        let Some(&first) = earlier.iter().find(|first| first.weight == layer.weight) else {
            earlier.push(layer);
            return None;
        };
        let is_varied = layer.weight.iter().any(|&it| it != 0.0 && it != layer.weight[0]);
        is_varied.then_some((first, layer))
    })
}

/// Skips a measure that takes each layer's weights for parameters of their own, where they are not.
pub(crate) fn check_untied(measure: &Measure, context: &Context) -> Computed<()> {
    // A product takes the uses of a layer to follow one another, as they need not where there are branches.
    let has_branches = context.model().is_ok_and(|model| !model.graph.is_chain());
    let counts_twice = measure.in_parameters || measure.is_product && has_branches;
    match counts_twice.then(|| ties(context).next()).flatten() {
        Some((first, _)) => skip(format_args!(
            "the weights of {:?} are applied more than once, and would count twice; its state \
             dict alone counts them once",
            first.name
        )),
        None => Ok(()),
    }
}

/// Skips a measure of the weights together, where they are not all of a network's.
pub(crate) fn check_whole(measure: &Measure, context: &Context) -> Computed<()> {
    let (store, runs) =
        (context.store(), measure.needs.iter().any(|it| matches!(it, Need::Data | Need::Classes)));
    match store.unread().first() {
        Some(name) if !runs => {
            skip(format_args!("needs every layer, and {name:?} could not be read"))
        }
        _ if store.are_updates() && measure.id != "weight_norm" => {
            skip("an adapter's updates are no network; give its base as --init")
        }
        _ => Ok(()),
    }
}

pub(crate) fn vc_dimension(layers: &[Layer]) -> f64 {
    let (mut parameters, mut reach, mut units) = (0.0, 0.0, 0.0);
    for (depth, layer) in (1_u32..).zip(layers) {
        parameters += layer.parameters() as f64;
        reach += parameters;
        units += f64::from(depth) * layer.rows() as f64;
    }
    layers.len() as f64 + reach * (8.0 * E * units * (4.0 * E * units).log2()).log2()
}
