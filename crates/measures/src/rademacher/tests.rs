use gengap_core::random::{Rng, Stream, normal, stream};

use crate::probe::cases::{Case, assert_close, assert_covers, dense, number};

const ID: &str = "rademacher_lower";

/// One unit in each hidden layer, and `examples` copies of x = 1 in the first class.
fn counterexample(examples: usize, head: [f32; 2]) -> Case {
    let layers = vec![dense(1, &[1.0]), dense(1, &[1.0]), dense(2, &head)];
    let mut case = Case::chain(layers.clone(), vec![1.0; examples], vec![0; examples]);
    (case.model.init, case.options.margin) = (Some(layers), Some(1.0));
    case
}

fn gaussians(count: usize, stream: &mut Stream) -> Vec<f32> {
    (0..count).map(|_| normal(stream) as f32).collect()
}

#[test]
fn it_finds_the_complexity_that_refutes_the_three_layer_formula() {
    // Every loss is one constant in [0, 1], so the complexity is E max(Σε, 0)/n.
    for head in [[1.0, 0.0], [0.0, 1.0], [-0.6, -0.8]] {
        assert_close(counterexample(2, head).value(ID), 1.0 / 4.0, 1e-6);
        assert_close(counterexample(4, head).value(ID), 3.0 / 16.0, 1e-6);
    }
    assert_eq!(counterexample(4, [1.0, 0.0]).value("three_layer_bound"), 0.0);
    // For n = 20 that is C(20, 10)/2²¹.
    assert_covers(&counterexample(20, [1.0, 0.0]).measure(ID), 184_756.0 / 2_097_152.0);
}

#[test]
fn the_search_stays_within_the_radii() {
    // The greatest margin is √2·0.1·(1 + 0.5)·(1 + 0.2), so losses span that much below 1.
    let mut case = counterexample(4, [0.0, 0.1]);
    (case.model.layers[0].weight, case.model.layers[1].weight) = (vec![0.8], vec![0.5]);
    assert_close(case.value(ID), 3.0 / 16.0 * 2_f64.sqrt() * 0.18, 1e-4);
}

#[test]
fn one_unit_fits_the_larger_half_of_independent_inputs() {
    // On n orthogonal inputs the best unit is active on the k of the commoner sign, which gives
    // α·√(k/n). For n = 4, k is 4, 3 or 2 with probabilities 1/8, 1/2 and 3/8.
    let inputs = (0..16).map(|i| if i % 5 == 0 { 1.0 + i as f32 } else { 0.0 }).collect();
    let case = Case::chain(
        vec![dense(1, &[1.0, -2.0, 0.5, 1.0]), dense(1, &[3.0])],
        inputs,
        vec![0, 1, 0, 1],
    );
    let exact = 1.0 / 8.0 + 0.75_f64.sqrt() / 2.0 + 0.375 * 0.5_f64.sqrt();
    assert_close(case.value(ID), exact * case.value("dropout_alpha"), 1e-5);
}

#[test]
fn no_valid_bound_on_the_three_layer_class_falls_below_it() {
    for seed in 0..12 {
        let mut stream = stream(seed, "tiny networks", 0);
        let [features, first, second, classes] = [(); 4].map(|()| stream.random_range(1..4));
        let (examples, scale) =
            (stream.random_range(2..6), 10_f32.powi(stream.random_range(-2..1)));
        let shapes = [(first, features), (second, first), (classes, second)];
        let init =
            shapes.map(|(rows, columns)| dense(rows, &gaussians(rows * columns, &mut stream)));
        let mut layers = init.to_vec();
        layers
            .iter_mut()
            .flat_map(|l| &mut l.weight)
            .for_each(|w| *w += scale * normal(&mut stream) as f32);
        let labels = (0..examples).map(|_| stream.random_range(0..classes.max(2) as u32)).collect();
        let mut case = Case::chain(layers, gaussians(examples * features, &mut stream), labels);
        // A wide margin keeps the bounds from being large merely because the loss saturates.
        (case.model.init, case.options.margin) = (Some(init.to_vec()), Some(100.0));
        let lower = case.value(ID);
        assert!(lower <= number(&case.measure("rademacher_bound").details["rademacher"]));
        assert!(lower <= case.value("three_layer_bound_repaired"));
    }
}

#[test]
fn the_dropout_class_lies_between_its_linear_part_and_its_valid_bounds() {
    for seed in 0..12 {
        let mut stream = stream(seed, "tiny networks", 1);
        let [features, units, half] = [1..4, 1..4, 3..5].map(|range| stream.random_range(range));
        // With each input beside its opposite, β is ½ on the sample, and â_j² = ½·v_jᵀCv_j.
        let mut inputs = gaussians(half * features, &mut stream);
        inputs.extend(inputs.clone().iter().map(|x| -x));
        let layers =
            [(units, features), (1, units)].map(|(r, c)| dense(r, &gaussians(r * c, &mut stream)));
        let mut case =
            Case::chain(layers.to_vec(), inputs, (0..2 * half as u32).map(|i| i % 2).collect());
        case.options.sampling.symmetrized = true;
        let (lower, alpha) = (case.value(ID), case.value("dropout_alpha"));
        let unit = alpha * case.value("data_norm") / (2 * half) as f64;
        assert!(lower <= case.value("dropout_rademacher"));
        // The certified path bound's term, √2·α_C·X_C/n with α_C = √2·α.
        assert!(lower <= 2.0 * unit);
        // The class holds the linear maps of root mean square α/√2; Khintchine costs another √2.
        assert!(lower >= 0.5 * unit, "{lower} is under half of {unit}");
    }
}
