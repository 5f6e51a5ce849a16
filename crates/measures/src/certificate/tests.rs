use gengap_core::backend::Native;
use gengap_core::model::{Architecture, Graph, Layer, Posterior, Prior};
use gengap_core::random::{Rng, Stream, normal, stream};
use gengap_core::score::{Tally, outputs};
use gengap_core::{Dataset, Inputs, Loss, Silent, Targets, predicted_class};
use statrs::distribution::{ContinuousCDF, Normal};

use super::*;

fn near(found: f64, wanted: f64) {
    assert!((found - wanted).abs() < 1e-8, "{found} is not {wanted}");
}

fn randomized(examples: usize, passes: usize, block: usize, errors: usize, kl: f64) -> Evidence {
    let (penalty, delta, delta_draws) = (0.0, 0.025, 0.01);
    Evidence::Randomized { examples, passes, block, errors, kl, penalty, delta, delta_draws }
}

#[test]
fn the_bounds_match_known_values() {
    near(binomial_bound(100, 1000, 0.05), 0.116_991_53);
    near(binomial_bound(0, 1000, 0.05), 0.002_991_25);
    near(binomial_bound(3000, 30_000, 0.035), 0.103_188_84);
    near(binomial_bound(9, 10, 0.05), 0.95_f64.powf(0.1));
    assert_eq!(binomial_bound(7, 7, 0.05), 1.0);
    let each_example = randomized(30_000, 10, 1, 30_000, 10.0);
    near(each_example.steps()[1].1, 0.101_670_44);
    near(each_example.bound(), 0.112_922_02);
    near(randomized(30_000, 10, 30_000, 30_000, 10.0).steps()[1].1, 0.553_917_40);
    // With no error, kl⁻¹(0, b) = 1 − exp(−b). Ten examples in blocks of four are padded to 12.
    near(randomized(10, 5, 4, 0, 0.0).steps()[1].1, 1.2 * (1.0 - 0.01_f64.powf(1.0 / 15.0)));
    let drawn = |log_ratio| Evidence::Drawn {
        examples: 100,
        errors: 0,
        log_ratio,
        penalty: 1.0,
        delta: 0.2,
    };
    near(drawn(2.0).bound(), 1.0 - (-(3.0 + 100_f64.ln()) / 100.0).exp());
    assert!(drawn(-50.0).bound() < 1e-9 && drawn(f64::NAN).bound() == 1.0);
    let squared =
        Evidence::BoundedLoss { examples: 100, mean: 0.4, worst: 4.0, delta: (-5.0_f64).exp() };
    near(squared.bound() / 4.0, 0.220_078_60);
}

#[test]
fn the_binomial_bound_fails_just_under_delta_of_the_time() {
    let stream = &mut stream(0, "test", 0);
    let bounds: Vec<f64> = (0..=400).map(|errors| binomial_bound(errors, 400, 0.05)).collect();
    let fails = |_: &usize| bounds[(0..400).filter(|_| stream.random_bool(0.2)).count()] < 0.2;
    let failures = (0..4000).filter(fails).count();
    assert!((120..=200).contains(&failures), "{failures}");
}

fn one_layer(weight: &[f32]) -> Vec<Layer> {
    vec![Layer {
        name: "0".into(),
        shape: vec![1, weight.len()],
        weight: weight.to_vec(),
        bias: None,
    }]
}

/// x = y·(shift, 0, …) + N(0, I), so that weights w err with chance Φ(−shift·w₀/‖w‖).
fn two_clouds(examples: usize, width: usize, shift: f32, stream: &mut Stream) -> Dataset {
    let labels: Vec<u32> = (0..examples).map(|_| stream.random_range(0..2)).collect();
    let mut inputs: Vec<f32> = (0..examples * width).map(|_| normal(stream) as f32).collect();
    for (row, &label) in inputs.chunks_mut(width).zip(&labels) {
        row[0] += shift * (2.0 * label as f32 - 1.0);
    }
    Dataset::new(vec![width], Inputs::Floats(inputs), Targets::Classes { labels, count: 2 })
        .unwrap()
}

#[test]
fn posteriors_that_overfit_do_not_break_their_bounds() {
    let (examples, width, shift, delta) = (40, 20, 0.5, 0.1);
    let true_error = |layers: &[Layer]| {
        let length = layers[0].weight.iter().map(|w| w * w).sum::<f32>().sqrt();
        Normal::standard().cdf(f64::from(-shift * layers[0].weight[0] / length))
    };
    let prior = Prior { mean: one_layer(&vec![0.0; width]), deviations: vec![[1.0; 2]] };
    let graph = Graph::chain(&prior.mean).unwrap();
    let (mut failures, mut without_divergence) = ([0; 2], 0);
    for trial in 0..200 {
        let stream = &mut stream(trial, "test", 0);
        let data = two_clouds(examples, width, shift, stream);
        // A perceptron, which fits the sample far better than the distribution.
        let Targets::Classes { labels, .. } = data.targets() else { unreachable!() };
        let (mut weight, mut row) = (vec![0.0; width], vec![0.0; width]);
        for example in (0..examples).cycle().take(20 * examples) {
            data.gather([example], &mut row);
            let sign = 2.0 * labels[example] as f32 - 1.0;
            if sign * weight.iter().zip(&row).map(|(w, x)| w * x).sum::<f32>() < 8.0 {
                weight.iter_mut().zip(&row).for_each(|(w, x)| *w += 0.1 * sign * x);
            }
        }
        let posterior = Posterior { mean: one_layer(&weight), ..prior.to_posterior() };
        let pair = Pair::new(&prior, &posterior);
        let truth = (0..100).map(|_| true_error(&pair.draw(stream).0)).sum::<f64>() / 100.0;
        let predictor = Randomized::new(&graph, &posterior);
        let errors =
            predictor.tally(&data, Loss::Squared, 50, (trial, "draws"), &Silent).unwrap().errors;
        let (passes, block, penalty, delta_draws) = (50, 1, 0.0, delta / 2.0);
        let bound = |kl| {
            let delta = delta / 2.0;
            Evidence::Randomized {
                examples,
                passes,
                block,
                errors,
                kl,
                penalty,
                delta,
                delta_draws,
            }
            .bound()
        };
        failures[0] += usize::from(bound(pair.kl()) < truth);
        without_divergence += usize::from(bound(0.0) < truth);
        let (drawn, log_ratio) = pair.draw(stream);
        let errors =
            Tally::of(&Native::new(&graph, &drawn, &data), Loss::Squared, &Silent).unwrap().errors;
        let bound = Evidence::Drawn { examples, errors, log_ratio, penalty, delta }.bound();
        failures[1] += usize::from(bound < true_error(&drawn));
    }
    assert!(failures.iter().all(|&count| count <= 20), "{failures:?}");
    assert!(
        without_divergence > 20,
        "the simulation should catch a wrong bound: {without_divergence}"
    );
}

#[test]
fn the_divergence_is_exact_for_axes_that_are_not_orthogonal() {
    let prior = Prior { mean: one_layer(&[1.0, 0.0]), deviations: vec![[2.0; 2]] };
    let axes = Some(vec![1.0, 1.0, 0.0, 2.0]);
    let posterior =
        Posterior { mean: one_layer(&[2.0, 3.0]), deviation: one_layer(&[1.0, 0.5]), axes };
    // The covariance is [[1, 1], [1, 2]], with trace 3 and determinant 1.
    let (pair, wanted) = (Pair::new(&prior, &posterior), 0.5 * (0.75 + 2.5 - 2.0 + 16_f64.ln()));
    near(pair.kl(), wanted);
    let stream = &mut stream(0, "test", 0);
    for _ in 0..5 {
        let (drawn, log_ratio) = pair.draw(stream);
        let [a, b] = [0, 1].map(|at| f64::from(drawn[0].weight[at]));
        let own = 2.0 * (a - 2.0).powi(2) - 2.0 * (a - 2.0) * (b - 3.0) + (b - 3.0).powi(2);
        let wanted = 4_f64.ln() + ((a - 1.0).powi(2) + b * b) / 8.0 - own / 2.0;
        assert!((log_ratio - wanted).abs() < 1e-5);
    }
}

#[test]
fn drawing_sums_errs_as_often_as_drawing_every_weight() {
    for arch in ["mlp:6,5", "conv:2,pool,dense:5"] {
        let arch: Architecture = arch.parse().unwrap();
        let (graph, mut mean) = arch.build(&[1, 2, 2], 3, true, &|_| Ok(())).unwrap();
        Architecture::initialize(&mut mean, 3);
        let prior = Prior { deviations: vec![[0.2, 0.1]; mean.len()], mean };
        let (mut posterior, stream) = (prior.to_posterior(), &mut stream(0, "test", 0));
        let deviations = posterior.deviation.iter_mut().flat_map(Layer::values_mut);
        deviations.for_each(|value| *value *= 2.0 * stream.random::<f32>());
        posterior.axes = arch.is_dense().then(|| (0..16).map(|_| normal(stream) as f32).collect());
        let inputs = Inputs::Floats((0..4 * 20).map(|_| 3.0 * stream.random::<f32>()).collect());
        let labelled = |labels| {
            Dataset::new(vec![1, 2, 2], inputs.clone(), Targets::Classes { labels, count: 3 })
                .unwrap()
        };
        // The labels are the mean network's, so that every error comes from the noise.
        let means =
            outputs(&Native::new(&graph, &prior.mean, &labelled(vec![0; 20])), &Silent).unwrap();
        let data = labelled(means.chunks(3).map(|row| predicted_class(row) as u32).collect());
        let pair = Pair::new(&prior, &posterior);
        let plain = |_| {
            Tally::of(&Native::new(&graph, &pair.draw(stream).0, &data), Loss::Squared, &Silent)
                .unwrap()
        };
        let plain = (0..4000).map(plain).sum::<Tally>().error();
        let predictor = Randomized::new(&graph, &posterior);
        let fast =
            predictor.tally(&data, Loss::Squared, 4000, (0, "draws"), &Silent).unwrap().error();
        assert!(
            (0.05..0.95).contains(&plain) && (fast - plain).abs() < 0.025,
            "{fast} and {plain}"
        );
        assert_eq!(predictor.block() == 1, arch.is_dense());
    }
}

#[test]
fn a_certificate_counts_every_tie_and_a_score_only_those_that_are_lost() {
    let targets = Targets::Classes { labels: vec![0; 4], count: 2 };
    let outputs = [1.0, 0.0, 1.0, 1.0, 1.0, f32::NAN, f32::INFINITY, 0.0];
    let mut tally = Tally::default();
    tally.count(&outputs, &targets, 0..4, Some(Loss::CrossEntropy));
    assert_eq!((tally.errors, tally.error()), (3, 0.5));
}
