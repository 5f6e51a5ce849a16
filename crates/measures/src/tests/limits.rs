//! Skipping, overflow, statuses, bad options and threads.

use std::collections::BTreeSet;

use gengap_core::model::{Activation, Operation};
use gengap_core::record::Status;
use gengap_core::{ErrorKind, Observer, Sampling};

use super::*;
use crate::registry;

const CERTIFIED: [&str; 3] = ["distance_bound", "rademacher_bound", "whitened_path_bound"];

fn has_null(value: &serde_json::Value) -> bool {
    match value {
        serde_json::Value::Array(items) => items.iter().any(has_null),
        serde_json::Value::Object(fields) => fields.values().any(has_null),
        other => other.is_null(),
    }
}

#[test]
fn entries_are_complete_and_ids_are_distinct() {
    let mut ids = BTreeSet::new();
    for about in registry().map(|measure| measure.about()) {
        assert!(ids.insert(about.id), "{} is listed twice", about.id);
        assert!(
            ![about.id, about.family, about.summary, about.formula, about.source].contains(&"")
        );
    }
}

#[test]
fn a_measure_that_cannot_be_computed_says_why() {
    let (network, options) = (random_network(&[4, 8, 8, 3], true, 0), Options::default());
    let data = fitted_data(&network, 50, 0);
    let record = measured(&network, Some(&data), &options);
    assert_skipped(&record, "unit_wise_capacity", "one hidden layer, and this one has 2");
    assert_skipped(&record, "dropout_regularizer", "--dropout");
    assert_skipped(&measured(&network, None, &options), "margin", "--data");
    let unstarted = Model { init: None, ..network.clone() };
    assert_skipped(&measured(&unstarted, Some(&data), &options), "three_layer_bound", "--init");

    let record = measured(
        &random_network(&[4, 8, 1], true, 1),
        Some(&valued(&[1.0; 8], &[0.0, 1.0])),
        &options,
    );
    assert_skipped(&record, "path_norm_l2_over_margin", "regression");
    assert_skipped(&record, "dropout_bound", "β is 0");

    let record = measured(&random_network(&[4, 8, 3], true, 1), Some(&data), &options);
    assert!(record.value("margin").unwrap() < 0.0);
    assert_skipped(&record, "spectral_product_over_margin", "not positive");
    assert_skipped(&record, "dropout_rademacher", "one output");

    let mut smooth = random_network(&[4, 3], true, 0);
    smooth.graph.then(Operation::Activation(Activation::Tanh), &smooth.layers).unwrap();
    let record = measured(&smooth, Some(&data), &options);
    assert_skipped(&record, "path_norm_l1", "ReLU");
    assert_skipped(&record, "distance_bound", "plain chain");
    assert_skipped(&record, "dropout_penalty", "dense layer");

    let subject = Subject::Weights {
        layers: &network.layers,
        init: None,
        no_graph: "no graph",
        supplied: None,
    };
    let mut record = Record::new("measure");
    measure(subject, &options, &Silent, &mut record).unwrap();
    assert_skipped(&record, "path_norm_l2", "no graph");
    assert!(record.value("spectral_product").is_some() && record.layers.len() == 3);
}

#[test]
fn deep_products_neither_overflow_nor_vanish() {
    for (weight, log10) in [(1e4, 4.0), (1e-4, -4.0)] {
        let layers = vec![layer(&[2, 2], &[weight, 0.0, 0.0, weight]); 300];
        let network = chain(layers.clone(), Some(layers.iter().map(Layer::zeroed).collect()));
        let data = labelled(&[1.0, 0.0].repeat(8), &[0; 8], 2);
        let record =
            measured(&network, Some(&data), &Options { margin: Some(0.1), ..Options::default() });
        for (id, extra) in [("spectral_product", 1.0_f64), ("path_norm_l1_over_margin", 20.0)] {
            let product = found(&record, id);
            assert!(product.value.is_none());
            assert!((product.log10.unwrap() - 300.0 * log10 - extra.log10()).abs() < 1e-4, "{id}");
        }
        assert_eq!(record.warnings.iter().any(|text| text.contains("overflows")), weight > 1.0);
        assert!(!has_null(&serde_json::to_value(&record).unwrap()));
    }
}

#[test]
fn a_deep_bound_is_kept_in_logarithms() {
    // The second unit of each layer is huge, and never used.
    let layers = vec![layer(&[2, 2], &[1.0, 0.0, 0.0, 1e4]); 300];
    let network = chain(layers.clone(), Some(layers.iter().map(Layer::zeroed).collect()));
    let record =
        measured(&network, Some(&labelled(&[1.0, 0.0].repeat(8), &[0; 8], 2)), &Options::default());
    for id in ["rademacher_bound", "frobenius_bound", "spectral_l21_bound"] {
        let bound = found(&record, id);
        assert!(bound.log10.unwrap() > 1190.0 && bound.vacuous == Some(true), "{id}");
    }
    assert_value(&record, "distance_bound", 1.0 / 0.999, 1e-12);
}

#[test]
fn degenerate_networks_and_data_give_no_null() {
    for (widths, biased) in [(&[3, 4, 1][..], false), (&[3, 4, 2], true), (&[3, 1, 1, 2], false)] {
        let network = random_network(widths, biased, 0);
        let zeros =
            Model { layers: network.layers.iter().map(Layer::zeroed).collect(), ..network.clone() };
        let sets = [(0.0, 12), (-1.0, 12), (1.0, 1)]
            .map(|(x, n)| labelled(&vec![x; 3 * n], &vec![1; n], 2));
        for (network, data) in
            [&network, &zeros].into_iter().flat_map(|one| sets.iter().map(move |data| (one, data)))
        {
            for margin in [None, Some(1.0)] {
                let record = measured(
                    network,
                    Some(data),
                    &Options { margin, all: true, ..Options::default() },
                );
                assert!(!has_null(&serde_json::to_value(&record).unwrap()));
            }
        }
    }
}

#[test]
fn a_bound_is_certified_only_if_nothing_was_fitted_to_its_examples() {
    let network = random_network(&[4, 8, 3], true, 0);
    let data = fitted_data(&network, 50, 0);
    let statuses = |network: &Model, sampling| {
        let record = measured(network, Some(&data), &Options { sampling, ..Options::default() });
        CERTIFIED.map(|id| {
            let Some(bound) = record.measures[id].measurement() else { return false };
            assert_eq!(bound.status == Status::Estimate, bound.note.is_some());
            assert!(bound.status == Status::Certified || bound.value.unwrap() >= 1.0);
            assert!(!bound.assumptions.is_empty());
            bound.status == Status::Certified
        })
    };
    assert_eq!(statuses(&network, Sampling::default()), [true; 3]);
    for sampling in [
        Sampling { dependent: true, ..Sampling::default() },
        Sampling { imputed: true, ..Sampling::default() },
        Sampling { standardized: true, ..Sampling::default() },
        Sampling { categorical: true, ..Sampling::default() },
    ] {
        assert_eq!(statuses(&network, sampling), [false; 3]);
    }

    let other = Model { init: Some(network.layers.clone()), ..network.clone() };
    assert_eq!(statuses(&other, Sampling::default()), [false, false, true]);
}

#[test]
fn squared_error_is_certified_only_within_a_stated_range() {
    let (network, data) = (random_network(&[1, 4, 1], true, 0), valued(&[1.0, 2.0], &[0.1, 0.3]));
    let record = |range| measured(&network, Some(&data), &Options { range, ..Options::default() });
    assert_eq!(found(&record(None), CERTIFIED[2]).status, Status::Estimate);
    assert_eq!(found(&record(Some([0.1, 0.3])), CERTIFIED[2]).status, Status::Certified);
    assert_skipped(&record(Some([0.0, 0.2])), CERTIFIED[2], "outside --range");
}

#[test]
fn only_gives_the_value_that_the_whole_catalog_gives() {
    let network = random_network(&[4, 8, 3], true, 0);
    let data = fitted_data(&network, 30, 0);
    for (id, entry) in measured(&network, Some(&data), &Options::default()).measures {
        let record = measured(
            &network,
            Some(&data),
            &Options { only: vec![id.clone()], ..Options::default() },
        );
        assert_eq!(record.measures.len(), 1);
        match entry.measurement() {
            Some(whole) => assert_value(&record, &id, whole.value.unwrap(), 1e-6),
            None => assert_eq!(record.measures[&id], entry),
        }
    }
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let network = random_network(&[20, 30, 3], false, 0);
    let data = fitted_data(&network, 3000, 0);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        // A clone has forgotten the statistics of the data.
        pool.install(|| measured(&network, Some(&data.clone()), &Options::default()))
    });
    assert_eq!(one, three);
}

#[test]
fn networks_that_share_data_get_what_each_gets_alone() {
    let data = fitted_data(&random_network(&[6, 9, 3], false, 0), 200, 0);
    for (biased, seed) in [(false, 0), (true, 0), (false, 1), (true, 1)] {
        let network = random_network(&[6, 9, 3], biased, seed);
        let record = |data: &Dataset| measured(&network, Some(data), &Options::default());
        assert_eq!(record(&data), record(&data.clone()));
    }
}

#[test]
fn bad_options_misfits_and_interruptions_are_errors() {
    struct Stopping;
    impl Observer for Stopping {
        fn interrupted(&self) -> bool {
            true
        }
    }
    let network = random_network(&[2, 3, 3], true, 0);
    let (good, plain) = (fitted_data(&network, 9, 0), Options::default());
    let error = |data: &Dataset, options: &Options, observer: &dyn Observer| {
        let subject = Subject::Model { model: &network, train: Some(data), test: None };
        measure(subject, options, observer, &mut Record::new("measure")).unwrap_err()
    };
    for (data, options, words) in [
        (
            &good,
            &Options { only: vec!["pathnorm_l2".to_owned()], ..plain.clone() },
            "path_norm_l2?",
        ),
        (&good, &Options { delta: 1.0, ..plain.clone() }, "--delta"),
        (&good, &Options { margin: Some(f64::NAN), ..plain.clone() }, "--margin"),
        (&good, &Options { dropout: Some(1.0), ..plain.clone() }, "--dropout"),
        (&labelled(&[0.0; 3], &[0], 3), &plain, "shape [3]"),
        (&labelled(&[0.0; 2], &[3], 4), &plain, "4 classes"),
    ] {
        let error = error(data, options, &Silent);
        assert!(error.kind() == ErrorKind::Input && error.cause().contains(words), "{error}");
    }
    assert_eq!(error(&good, &plain, &Stopping).kind(), ErrorKind::Interrupted);
}
