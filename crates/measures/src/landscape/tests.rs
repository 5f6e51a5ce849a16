use gengap_core::backend::Curvature;
use std::sync::Mutex;

use gengap_core::record::Status;
use gengap_core::{Loss, Observer, Record, Silent};
use statrs::distribution::{ContinuousCDF, Normal};

use super::curvature::probed_trace;
use super::hessian::Hessian;
use crate::lanczos::Stop;
use crate::probe::Mean;
use crate::probe::cases::{Case, assert_close, assert_covers, dense, number};
use crate::{Context, Cost, registry};

#[test]
fn the_top_eigenvalue_is_within_its_residual_of_the_exact_one() {
    // Enough examples bring in the rough first search.
    for case in Case::all_stored().into_iter().chain([Case::stored("relu").repeated(150)]) {
        let top = case.measure("hessian_top");
        let residual = number(&top.details["residual"]);
        assert!((top.value.unwrap() - case.wanted("hessian_top")).abs() <= residual);
        assert!(residual <= 1e-3 * case.wanted("hessian_top") && top.standard_error.is_none());
    }
}

#[test]
fn a_measures_progress_never_goes_back() {
    #[derive(Default)]
    struct Shares(Mutex<Vec<(String, f64)>>);
    impl Observer for Shares {
        fn progress(&self, task: &str, done: u64, total: u64, _: &str) {
            self.0.lock().unwrap().push((task.to_owned(), done as f64 / total as f64));
        }
    }
    let mut case = Case::stored("tanh");
    for id in ["hessian_top_layer", "hessian_density", "flatness", "sharpness", "mixup_error"] {
        case.options.only = vec![id.to_owned()];
        let (shares, mut record) = (Shares::default(), Record::new("measure"));
        crate::measure(case.subject(), &case.options, &shares, &mut record).unwrap();
        let shares = shares.0.into_inner().unwrap();
        let last = shares.chunk_by(|a, b| a.0 == b.0).max_by_key(|task| task.len()).unwrap();
        assert!(last.len() > 1 && last.is_sorted_by(|a, b| a.1 <= b.1), "{id}: {last:?}");
    }
}

#[test]
fn each_layer_has_the_top_eigenvalue_of_its_block() {
    for case in Case::all_stored() {
        let found = case.measure("hessian_top_layer");
        let wanted =
            Vec::from_iter(case.expected["layer_tops"].as_array().unwrap().iter().map(number));
        for (layer, &wanted) in wanted.iter().enumerate() {
            assert_close(number(&found.details["layers"][layer]["value"]), wanted, 1e-5);
        }
        assert_close(found.value.unwrap(), wanted.into_iter().fold(0.0, f64::max), 1e-5);
    }
}

#[test]
fn a_sampled_top_eigenvalue_scatters_as_its_standard_error_says() {
    let mut case = Case::stored("relu").repeated(100);
    let [mut values, mut errors] = [Mean::default(); 2];
    for seed in 0..40 {
        case.options.seed = seed;
        let context = Context::new(case.subject(), &case.options, Vec::new(), &Silent);
        let mut hessian = Hessian::of(&context, Curvature::Hessian, "").unwrap();
        let sample = hessian.importance.sample(400);
        let stop = Stop { residual: 1e-3, gain: 0.0, max_steps: 50 };
        let top = hessian.top(&sample, 0..3, stop, false).unwrap();
        values.add(top.ritz.value);
        errors.add(top.standard_error);
    }
    assert!((values.value - case.wanted("hessian_top")).abs() < errors.value);
    assert_close(values.standard_error() * 40_f64.sqrt(), errors.value, 0.35);
}

#[test]
fn the_trace_and_its_parts_are_covered_by_their_error_bars() {
    for case in Case::all_stored() {
        let trace = case.measure("hessian_trace");
        assert_close(trace.value.unwrap(), case.wanted("hessian_trace"), 0.05);
        assert_covers(&trace, case.wanted("hessian_trace"));
        for (layer, wanted) in case.expected["layer_traces"].as_array().unwrap().iter().enumerate()
        {
            let part = &trace.details["layers"][layer];
            assert!(
                (number(&part["value"]) - number(wanted)).abs()
                    < 3.5 * number(&part["standard_error"])
            );
        }
    }
}

#[test]
fn a_dense_relu_chain_has_an_exact_trace_under_every_loss() {
    let mut case = Case::stored("relu").repeated(7);
    assert_close(case.value("hessian_trace"), case.wanted("hessian_trace"), 1e-6);
    case.model.loss = Some(Loss::Squared);
    let context = Context::new(case.subject(), &case.options, Vec::new(), &Silent);
    let hessian = Hessian::of(&context, gengap_core::backend::Curvature::Hessian, "").unwrap();
    let probed = probed_trace(&context, hessian).unwrap().into_entry(Status::Measure);
    assert_covers(probed.measurement().unwrap(), case.value("hessian_trace"));

    // One linear output has the trace ‖x‖² times the loss's second derivative.
    let (mut case, ts) = linear();
    let mean =
        |curve: fn(f64) -> f64| ts.iter().map(|&t| (t * t + 1.0) * curve(t - 0.5) / 1e3).sum();
    assert_close(case.value("hessian_trace"), mean(|f| (2.0 * (0.5 * f).cosh()).powi(-2)), 1e-6);
    case.model.loss = Some(Loss::Squared);
    assert_close(case.value("hessian_trace"), mean(|_| 2.0), 1e-6);
}

#[test]
fn the_density_has_the_ends_and_the_moments_of_the_exact_spectrum() {
    for case in Case::all_stored() {
        let found = case.measure("hessian_density");
        let nodes: Vec<[f64; 2]> =
            serde_json::from_value(found.details["density"].clone()).unwrap();
        let moment =
            |power| nodes.iter().map(|[value, weight]| weight * value.powi(power)).sum::<f64>();
        let count = crate::probe::parameters(&case.model.layers) as f64;
        assert_close(found.value.unwrap(), case.wanted("hessian_least"), 1e-3);
        assert_close(nodes[nodes.len() - 1][0], case.wanted("hessian_top"), 1e-4);
        assert_close(moment(0), 1.0, 1e-9);
        // Eight probes of a few sharp directions are this noisy.
        assert_close(moment(1), case.wanted("hessian_trace") / count, 0.5);
        assert_close(moment(2), case.wanted("mean_squared_eigenvalue"), 0.8);
    }
}

#[test]
fn measures_of_gradients_match_pytorch() {
    for case in Case::all_stored() {
        for id in ["gradient_noise", "fisher_rao"] {
            assert_close(case.value(id), case.wanted(id), 1e-5);
        }
    }
}

/// f(x) = x₁ + x₂/2 on x = ±(t, −1), labelled by the sign, for 1000 values of t from 1 to 3.
fn linear() -> (Case, Vec<f64>) {
    let ts: Vec<f64> = (0..1000).map(|i| 1.0 + 0.002 * (f64::from(i) + 0.5)).collect();
    let signed = |(i, &t): (usize, &f64)| [t as f32, -1.0].map(|x| if i % 2 == 0 { -x } else { x });
    let inputs = ts.iter().enumerate().flat_map(signed).collect();
    let mut case =
        Case::chain(vec![dense(1, &[1.0, 0.5])], inputs, (0..1000).map(|i| i % 2).collect());
    case.model.init = Some(vec![dense(1, &[0.7, 0.9])]);
    (case, ts)
}

/// The σ at which a margin t − ½ under Gaussian noise of this spread is negative one time in ten.
fn exact_sigma(ts: &[f64], spread: impl Fn(f64, f64) -> f64) -> f64 {
    let error = |sigma| {
        ts.iter().map(|&t| Normal::standard().cdf((0.5 - t) / spread(sigma, t))).sum::<f64>()
    };
    (0..40).fold(0.0, |sigma, bit| {
        let higher = sigma + 0.5_f64.powi(bit);
        if error(higher) < 0.1 * ts.len() as f64 { higher } else { sigma }
    })
}

#[test]
fn flatness_of_a_linear_model_is_that_of_the_normal_distribution() {
    let (case, ts) = linear();
    let plain = exact_sigma(&ts, |sigma, t| sigma * t.hypot(1.0));
    let aware =
        exact_sigma(&ts, |sigma, t| (t * sigma.hypot(1e-3)).hypot((0.5 * sigma).hypot(1e-3)));
    for (id, sigma) in [("flatness", plain), ("flatness_magnitude", aware)] {
        let found = case.measure(id);
        assert_covers(&found, sigma.powi(-2));
        assert!(found.standard_error.unwrap() < 0.25 * sigma.powi(-2));
    }
}

#[test]
fn sharpness_of_a_linear_model_is_set_by_its_tenth_percentile() {
    // The worst change lowers the first weight and raises the second. It breaks t = 1.2 last.
    let (case, _) = linear();
    assert_close(case.value("sharpness"), (2.2_f64 / 0.7).powi(2), 5e-3);
    assert_close(
        case.value("sharpness_magnitude"),
        ((1.2 * 1.001 + 0.501) / 0.7_f64).powi(2),
        5e-3,
    );
}

#[test]
fn the_pac_bayes_terms_match_a_hand_worked_case() {
    // The weights moved by 0.3 and −0.4, so D² = 0.25; F² = 1.25; ω = 2; n = 1000.
    let (case, _) = linear();
    let aware = |radius: f64, extra: f64, square: f64| {
        let prior = 1e-6 + (radius * radius + extra) * square / 2.0;
        0.25 * (prior * prior / (1e-6 + 0.09 * radius * radius) / (1e-6 + 0.16 * radius * radius))
            .ln()
    };
    for (centre, square) in [("init", 0.25), ("origin", 1.25)] {
        let check = |family: &str, radius: &str, formula: &dyn Fn(f64) -> f64| {
            let found = case.measure(&format!("{family}_{centre}"));
            assert_close(
                found.value.unwrap(),
                formula(number(&found.details[radius])) + 10.0,
                1e-6,
            );
        };
        check("pac_bayes", "sigma", &|s| square / (4.0 * s * s) + (1000.0 / s).ln());
        check("pac_bayes_magnitude", "sigma", &|s| aware(s, 1.0, square) + (1000.0 / s).ln());
        check("sharpness", "alpha", &|a| square * 4_f64.ln() / (4.0 * a * a) + 20_000_f64.ln());
        check("sharpness_magnitude", "alpha", &|a| {
            aware(a, 4.0 * 80_f64.ln(), square) + 20_000_f64.ln()
        });
    }
}

#[test]
fn a_radius_that_does_not_exist_is_skipped() {
    let (mut case, _) = linear();
    case.model.layers = vec![dense(1, &[-1.0, 0.0])];
    assert!(case.reason("flatness").contains("guessing"));
    case.model.layers = vec![dense(1, &[1e-6, 0.0])];
    assert!(case.reason("flatness_magnitude").contains("already rises"));
}

#[test]
fn no_costly_measure_depends_on_the_number_of_threads() {
    let mut case = Case::stored("relu").repeated(7);
    case.model.init = Some(case.model.layers.iter().map(|layer| layer.zeroed()).collect());
    case.options.margin = Some(1.0);
    let costly = registry().filter(|measure| measure.cost == Cost::Costly);
    let ids: Vec<_> = costly.map(|measure| measure.id).collect();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| case.record(&ids))
    });
    assert!(one == three && one.measures.values().all(|entry| entry.measurement().is_some()));
}
