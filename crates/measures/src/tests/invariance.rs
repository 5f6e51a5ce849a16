//! Every invariance that any measure declares.

use std::collections::BTreeSet;

use gengap_core::random::{Rng, permutation};

use super::*;
use crate::{Invariance, registry};

const ALL: [Invariance; 4] = [
    Invariance::Permutation,
    Invariance::LayerRescaling,
    Invariance::UnitRescaling,
    Invariance::OutputScaling,
];

/// Makes new unit `i` of layer `index` from old unit `order[i]`, times `scales[i]`, and undoes the
/// change in the next layer, if there is one.
fn remake_units(layers: &mut [Layer], index: usize, order: &[usize], scales: &[f32]) {
    let (old, columns) = (layers[index].clone(), layers[index].columns());
    for (at, weight) in layers[index].weight.iter_mut().enumerate() {
        *weight = scales[at / columns] * old.weight[order[at / columns] * columns + at % columns];
    }
    let moved = |bias: Vec<f32>| order.iter().zip(scales).map(|(&i, t)| t * bias[i]).collect();
    layers[index].bias = old.bias.map(moved);
    let Some(next) = layers.get_mut(index + 1) else { return };
    for row in next.weight.chunks_mut(order.len()) {
        let new: Vec<f32> = order.iter().zip(scales).map(|(&i, t)| row[i] / t).collect();
        row.copy_from_slice(&new);
    }
}

fn changed(model: &Model, invariance: Invariance, seed: u64) -> Model {
    let (mut model, mut stream) = (model.clone(), stream(seed, "change", invariance as u64));
    let last = model.layers.len() - 1;
    for index in if invariance == Invariance::OutputScaling { last..last + 1 } else { 0..last } {
        let units = model.layers[index].rows();
        // Powers of two scale f32 values exactly, and move a grid point to a grid point.
        let mut scale = || [0.125, 0.25, 0.5, 2.0, 4.0, 8.0][stream.random_range(0..6)];
        let (order, scales) = match invariance {
            Invariance::Permutation => (permutation(units, &mut stream), vec![1.0; units]),
            Invariance::UnitRescaling => {
                ((0..units).collect(), (0..units).map(|_| scale()).collect())
            }
            _ => ((0..units).collect(), vec![scale(); units]),
        };
        remake_units(&mut model.layers, index, &order, &scales);
        remake_units(model.init.as_mut().unwrap(), index, &order, &scales);
    }
    model
}

fn declares(invariances: &[Invariance], invariance: Invariance) -> bool {
    let implied = invariance == Invariance::LayerRescaling;
    invariances.contains(&invariance) || implied && invariances.contains(&Invariance::UnitRescaling)
}

#[test]
fn declared_invariances_hold_across_the_registry() {
    let shapes: [&[usize]; 4] = [&[4, 9, 1], &[5, 8, 3], &[4, 10, 12, 3], &[64, 60, 2]];
    let mut tested = BTreeSet::new();
    for seed in 0..7 {
        let network = random_network(shapes[seed as usize % shapes.len()], seed >= 4, seed);
        let data = fitted_data(&network, 60, seed);
        let options = Options { all: true, dropout: Some(0.5), ..Options::default() };
        let options = Options {
            sampling: gengap_core::Sampling { symmetrized: seed == 0, ..Default::default() },
            ..options
        };
        let before = measured(&network, Some(&data), &options);
        for invariance in ALL {
            let measures =
                || registry().filter(|measure| declares(measure.invariances, invariance));
            let only = measures().map(|measure| measure.id.to_owned()).collect();
            let other = changed(&network, invariance, seed);
            let after = measured(&other, Some(&data), &Options { only, ..options.clone() });
            for id in measures().map(|measure| measure.id) {
                let Some(old) = before.measures[id].measurement() else { continue };
                let new = found(&after, id);
                // An estimate from random draws may move by its own error.
                let errors = [old, new].map(|one| one.standard_error.unwrap_or(0.0));
                let (old, new) = (old.value.unwrap(), new.value.unwrap());
                let slack = 1e-3 * old.abs() + 4.0 * errors[0].hypot(errors[1]);
                assert!((new - old).abs() <= slack, "{invariance} moves {id} from {old} to {new}");
                tested.insert(id);
            }
        }
    }
    for measure in registry().filter(|measure| !measure.invariances.is_empty()) {
        assert!(tested.contains(measure.id), "{} was always skipped", measure.id);
    }
}

#[test]
fn each_change_is_felt_by_a_measure_that_does_not_declare_it() {
    let network = random_network(&[5, 8, 3], true, 0);
    let size = |model: &Model| measured(model, None, &Options::default()).value("weight_norm");
    assert_ne!(changed(&network, Invariance::Permutation, 0).layers, network.layers);
    for invariance in &ALL[1..] {
        assert_ne!(size(&changed(&network, *invariance, 0)), size(&network));
    }
}
