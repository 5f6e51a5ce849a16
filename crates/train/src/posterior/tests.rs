use gengap_core::model::Architecture;
use gengap_core::random::{Rng, normal};
use gengap_core::{Inputs, margin};

use super::*;

#[test]
fn the_smooth_error_is_near_the_share_of_draws_that_err() {
    let stream = &mut stream(0, "test", 0);
    let cases: [(&[f32], &[f32]); 3] =
        [(&[0.3], &[0.5]), (&[0.0, 1.0, 0.2], &[1.0, 0.7, 0.8]), (&[1.0, 0.0], &[1.0, 1.0])];
    for (mean, deviation) in cases {
        let errs = |_: &usize| {
            let draw = |(mean, deviation): (&f32, &f32)| mean + deviation * normal(stream) as f32;
            margin(&mean.iter().zip(deviation).map(draw).collect::<Vec<_>>(), 1) <= 0.0
        };
        let counted = (0..20_000).filter(errs).count() as f32 / 20_000.0;
        let [mut first, mut second] = [mean.to_vec(), mean.to_vec()];
        let gradients = [&mut *first, &mut *second];
        let smooth = smooth_error([mean, deviation], 1, [1.0; 2], gradients, &mut Vec::new());
        assert!((smooth - counted).abs() < 0.04, "{smooth} and {counted}");
    }
}

#[test]
fn gradients_match_differences_through_every_kind_of_layer() {
    for (arch, outputs) in [("linear", 1), ("mlp:5,4", 3), ("conv:2,pool,dense:4", 3)] {
        let arch: Architecture = arch.parse().unwrap();
        let (graph, mut mean) = arch.build(&[1, 4, 4], outputs, true, &|_| Ok(())).unwrap();
        Architecture::initialize(&mut mean, 1);
        let prior = Prior { deviations: vec![[0.2, 0.1]; mean.len()], mean };
        let random = &mut stream(0, "test", 0);
        let inputs = Inputs::Floats((0..6 * 16).map(|_| random.random()).collect());
        let targets = Targets::Classes { labels: vec![0, 1, 1, 0, 1, 0], count: outputs.max(2) };
        let data = Dataset::new(vec![1, 4, 4], inputs, targets).unwrap();
        // The same noise each time makes the estimate a smooth function of the posterior.
        let run = |change: &dyn Fn(&mut Network)| {
            let mut network = Network::new(&graph, &prior, 6);
            change(&mut network);
            let error = network.pass(&data, &[0, 1, 2, 3, 4, 5], 1.0, &mut stream(0, "noise", 0));
            (error, network)
        };
        let (_, mut network) = run(&|_| {});
        for (index, tensor) in network.tensors().enumerate() {
            for (of_mean, gradient) in [(true, &tensor.d_mean), (false, &tensor.d_variance)] {
                let at = (0..gradient.len())
                    .max_by(|&a, &b| gradient[a].abs().total_cmp(&gradient[b].abs()))
                    .unwrap();
                let moved = |by: f32| {
                    let change = |network: &mut Network| {
                        let tensor = network.tensors().nth(index).unwrap();
                        (if of_mean { &mut tensor.mean } else { &mut tensor.variance })[at] += by;
                    };
                    run(&change).0
                };
                let (found, derivative) =
                    (f64::from(gradient[at]), (moved(5e-4) - moved(-5e-4)) / 1e-3);
                assert!(
                    found != 0.0 && (found - derivative).abs() < 0.02 * derivative.abs() + 2e-4,
                    "{arch} {index}"
                );
            }
        }
    }
}
