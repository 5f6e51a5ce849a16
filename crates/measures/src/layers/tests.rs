use gengap_core::Silent;
use gengap_core::model::{Activation, Graph, Layer, Operation, Pooling, Window};
use gengap_core::random::{Rng, normal, stream};
use gengap_linalg::Matrix;

use super::*;
use crate::probe::cases::{assert_close, dense};

const ALL: Wanted = Wanted {
    spectral: true,
    spectrum: true,
    power_law: true,
    spectral_distance: true,
    init_spectral: true,
    upper: true,
    diagnosis: true,
    large: false,
};

fn gaussian(shape: &[usize], seed: u64) -> Layer {
    let mut stream = stream(seed, "test layer", 0);
    let mut draw = |count| (0..count).map(|_| normal(&mut stream) as f32).collect::<Vec<_>>();
    let (weight, bias) = (draw(shape.iter().product()), Some(draw(shape[0])));
    Layer { name: seed.to_string(), shape: shape.to_vec(), weight, bias }
}

fn visit(layers: &[Layer], init: Option<&[Layer]>, graph: Option<&Graph>) -> Vec<LayerNorms> {
    let init = init.map(<[_]>::to_vec);
    let init = init.as_ref().map(|init| init as &dyn LayerStore);
    survey(&layers.to_vec(), init, graph, ALL, &Silent).unwrap()
}

fn svd_of(layer: &Layer) -> Vec<f64> {
    Matrix::from_f32(layer.rows(), layer.columns(), &layer.weight).singular_values().unwrap()
}

fn difference(layer: &Layer, start: &Layer) -> Layer {
    let weight = layer.weight.iter().zip(&start.weight).map(|(a, b)| a - b).collect();
    Layer { weight, ..layer.clone() }
}

#[test]
fn norms_match_a_hand_worked_case() {
    let layers = [dense(2, &[3.0, -4.0, 0.0, 0.0, 0.0, 2.0]), dense(1, &[-5.0, 12.0])];
    let init = [dense(2, &[3.0, 0.0, 3.0, 0.0, 0.0, 1.0]), dense(1, &[0.0, 0.0])];
    let norms = visit(&layers, Some(&init), Some(&Graph::chain(&layers).unwrap()));
    let first = &norms[0];
    assert_close(first.frobenius, 29_f64.sqrt(), 1e-15);
    assert_eq!((first.l1_inf, first.l2_1_distance), (7.0, Some(6.0)));
    assert_close(first.l3_1_5, (91_f64.sqrt() + 8_f64.sqrt()).powf(2.0 / 3.0), 1e-15);
    assert_close(first.spectrum.as_ref().unwrap().schatten(1.0), 7.0, 1e-14);
    assert_close(first.stable_rank().unwrap(), 29.0 / 25.0, 1e-14);
    assert_eq!(first.unit_capacity, Some(vec![5.0, 1.0]));
    assert_eq!(first.unit_impact, Some(vec![5.0, 12.0]));
    assert_eq!((&norms[1].unit_capacity, &norms[1].unit_impact), (&None, &None));
}

#[test]
fn spectra_match_the_svd_in_every_orientation() {
    for shape in [&[1, 1][..], &[1, 9], &[9, 1], &[30, 70], &[4200, 11], &[11, 4200], &[6, 5, 3, 2]]
    {
        let (layer, start) = (gaussian(shape, 1), gaussian(shape, 2));
        let (wanted, moved) = (svd_of(&layer), svd_of(&difference(&layer, &start)));
        let first = svd_of(&start)[0];
        let norms = visit(&[layer], Some(&[start]), None).remove(0);
        for (found, wanted) in norms.spectrum.unwrap().eigenvalues().iter().zip(&wanted) {
            assert_close(found.sqrt(), *wanted, 1e-11);
        }
        assert_close(norms.spectral_distance.unwrap(), moved[0], 1e-7);
        assert_close(norms.init_spectral.unwrap(), first, 1e-9);
    }
}

#[test]
fn round_off_stays_out_of_the_trace_norm_of_a_rank_one_matrix() {
    let weight: Vec<f32> =
        (0..400 * 400).map(|i| ((i / 400 % 7 + 1) * (i % 400 % 5 + 1)) as f32).collect();
    let norms = visit(&[dense(400, &weight)], None, None).remove(0);
    assert_close(norms.spectrum.as_ref().unwrap().schatten(1.0), norms.frobenius, 2e-7);
    assert!(norms.record().warnings[0].contains("rank is 1 of a possible 400"));
}

#[test]
fn upper_bounds_lie_just_above_the_svd() {
    for seed in 0..40 {
        let mut stream = stream(seed, "test shapes", 0);
        let [a, b, c] = [(); 3].map(|()| stream.random_range(1..30));
        let mut layers = [gaussian(&[b, a], seed), gaussian(&[c, b], seed + 100)];
        for layer in &mut layers {
            let [weights, biases] = [(); 2].map(|()| 10_f32.powi(stream.random_range(-3..2)));
            layer.weight.iter_mut().for_each(|weight| *weight *= weights);
            layer.bias.iter_mut().flatten().for_each(|bias| *bias *= biases);
            layer.bias.take_if(|_| seed % 5 == 0);
        }
        let norms = visit(&layers, None, Some(&Graph::chain(&layers).unwrap()));
        for (index, (layer, norms)) in layers.iter().zip(norms).enumerate() {
            let (rows, columns) = (layer.rows(), layer.columns());
            let enlarged = Matrix::from_fn(rows + 1 - index, columns + 1, |i, j| {
                match (i < rows, j < columns) {
                    (true, true) => f64::from(layer.weight[i * columns + j]),
                    (true, false) => f64::from(biases(layer).get(i).copied().unwrap_or(0.0)),
                    (false, inside) => f64::from(!inside),
                }
            });
            let upper = norms.upper.unwrap();
            let exact = [svd_of(layer)[0], enlarged.singular_values().unwrap()[0]];
            for (bound, exact) in [upper.plain, upper.augmented].into_iter().zip(exact) {
                assert!(exact <= bound && bound <= exact * (1.0 + 1e-6), "{bound} for {exact}");
            }
        }
    }
}

/// The matrix of a convolution, entry by entry.
fn explicit(layer: &Layer, window: Window, groups: usize, input: [usize; 3]) -> Matrix {
    let [_, height, width] = input;
    let [down, across] = window.output([height, width]).unwrap();
    let mut matrix = Matrix::zeros(layer.rows() * down * across, input.iter().product());
    let [kh, kw] = window.kernel;
    for row in 0..matrix.rows() {
        let (filter, y, x) = (row / (down * across), row / across % down, row % across);
        for column in 0..layer.columns() {
            let channel = filter / (layer.rows() / groups) * layer.shape[1] + column / (kh * kw);
            if let Some(i) = window.source(0, y, column / kw % kh, height)
                && let Some(j) = window.source(1, x, column % kw, width)
            {
                matrix[(row, (channel * height + i) * width + j)] +=
                    f64::from(layer.weight[filter * layer.columns() + column]);
            }
        }
    }
    matrix
}

fn convolution(layer: &Layer, window: Window, groups: usize, input: [usize; 3]) -> Graph {
    let mut graph = Graph::new(&input).unwrap();
    let layers = std::slice::from_ref(layer);
    graph.then(Operation::Convolution { layer: 0, window, groups }, layers).unwrap();
    graph
}

#[test]
fn operator_norms_match_the_svd_of_the_explicit_matrix() {
    for seed in 0..30 {
        let mut stream = stream(seed, "test windows", 0);
        let mut pair = |range: Range<usize>| [(); 2].map(|()| stream.random_range(range.clone()));
        let (kernel, stride, dilation) = (pair(1..4), pair(1..3), pair(1..3));
        let window = Window { kernel, stride, dilation, before: pair(0..3), after: pair(0..3) };
        let ([groups, channels], [height, width]) = (pair(1..3), pair(5..9));
        let (shape, input) =
            ([4, channels, kernel[0], kernel[1]], [groups * channels, height, width]);
        let (layer, start) = (gaussian(&shape, seed), gaussian(&shape, seed + 100));
        let exact =
            |layer: &Layer| explicit(layer, window, groups, input).singular_values().unwrap()[0];
        let wanted = [exact(&layer), exact(&difference(&layer, &start)), svd_of(&layer)[0]];
        let graph = convolution(&layer, window, groups, input);
        let norms = visit(&[layer], Some(&[start]), Some(&graph)).remove(0);
        assert_close(norms.spectral.unwrap(), wanted[0], 2e-5);
        assert_close(norms.spectral_distance.unwrap(), wanted[1], 2e-5);
        assert_close(norms.spectral_reshaped.unwrap(), wanted[2], 1e-12);
    }
}

#[test]
fn the_box_filter_on_a_large_image_has_its_known_norm() {
    // It is the Kronecker square of the tridiagonal matrix of ones.
    let layer = Layer { weight: vec![1e30; 9], ..gaussian(&[1, 1, 3, 3], 0) };
    let graph = convolution(&layer, Window::square(3, 1, 1), 1, [1, 120, 120]);
    let exact = 1e30 * (1.0 + 2.0 * (std::f64::consts::PI / 121.0).cos()).powi(2);
    assert_close(visit(&[layer], None, Some(&graph))[0].spectral.clone().unwrap(), exact, 2e-5);
}

#[test]
fn a_channel_is_followed_through_pooling_and_flattening() {
    let layers = [gaussian(&[2, 1, 1, 1], 0), dense(1, &[3.0, 4.0, 0.0, 1.0])];
    let mut graph = convolution(&layers[0], Window::square(1, 1, 0), 1, [1, 2, 4]);
    for operation in [
        Operation::Activation(Activation::Relu),
        Operation::Pool { pooling: Pooling::Max, window: Window::square(2, 2, 0) },
        Operation::Reshape { shape: vec![4] },
        Operation::Dense { layer: 1 },
    ] {
        graph.then(operation, &layers).unwrap();
    }
    assert_eq!(visit(&layers, None, Some(&graph))[0].unit_impact, Some(vec![5.0, 1.0]));
}

/// The definition, word for word.
fn naive_power_law(rising: &[f64]) -> (f64, usize) {
    let fits = (0..rising.len() - 1).map(|first| {
        let (tail, m) = (&rising[first..], (rising.len() - first) as f64);
        let alpha = 1.0 + m / tail.iter().map(|x| (x / tail[0]).ln()).sum::<f64>();
        let gap =
            |(i, x): (usize, &f64)| (1.0 - (x / tail[0]).powf(1.0 - alpha) - i as f64 / m).abs();
        (tail.iter().enumerate().map(gap).fold(0.0, f64::max), alpha, tail.len())
    });
    let (_, alpha, tail) = fits.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    (alpha, tail)
}

#[test]
fn a_convolution_is_fitted_on_its_pooled_and_halved_slices() {
    for seed in 0..5 {
        let layer = gaussian(&[12, 20, 3, 2], seed);
        let slice = |tap: usize| {
            dense(12, &layer.weight[tap..].iter().step_by(6).copied().collect::<Vec<_>>())
        };
        let mut pooled: Vec<f64> =
            (0..6).flat_map(|tap| svd_of(&slice(tap))).map(|s| s * s / 2.0).collect();
        pooled.sort_by(f64::total_cmp);
        let (alpha, tail) = naive_power_law(&pooled);
        let fit = visit(&[layer], None, None).remove(0).power_law.unwrap();
        assert_close(fit.alpha, alpha, 1e-9);
        assert_close(fit.largest, pooled[71], 1e-12);
        assert_eq!((fit.tail, fit.eigenvalues), (tail, 72));
    }
}

#[test]
fn a_planted_exponent_is_recovered_at_any_scale() {
    for scale in [1e-12, 1.0, 1e12] {
        let quantile = |i: i32| scale * ((f64::from(i) + 0.5) / 2000.0).powf(-1.0 / 2.5);
        let fit = PowerLaw::fit(&(0..2000).map(quantile).collect::<Vec<_>>()).unwrap();
        assert_close(fit.alpha, 3.5, 1e-3);
    }
    assert!(PowerLaw::fit(&[1.0; 50]).is_err() && PowerLaw::fit(&[0.0; 50]).is_err());
}

#[test]
fn a_layer_over_the_limit_keeps_its_spectral_norm() {
    let side = 4097;
    let mut layer = dense(side, &vec![0.0; side * side]);
    (layer.weight[1], layer.weight[2 * side]) = (3.0, -2.0);
    let norms = visit(&[layer], None, None).remove(0);
    assert!(norms.spectrum.as_ref().unwrap_err().contains("--all"));
    assert_close(norms.spectral.unwrap(), 3.0, 1e-12);
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let layers = [gaussian(&[4300, 70], 1), gaussian(&[40, 4300], 2)];
    let init = [gaussian(&[4300, 70], 3), gaussian(&[40, 4300], 4)];
    let graph = Graph::chain(&layers).unwrap();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        format!("{:?}", pool.install(|| visit(&layers, Some(&init), Some(&graph))))
    });
    assert!(one == three);
}

#[test]
fn a_record_plots_both_ends_of_the_spectrum() {
    for side in [1, 2, 64, 65, 150] {
        let record = visit(&[gaussian(&[side, 160], 0)], None, None)[0].record();
        let ranks: Vec<usize> = record.spectrum.iter().map(|&(rank, _)| rank).collect();
        assert_eq!((ranks[0], ranks[ranks.len() - 1], ranks.len()), (1, side, side.min(64)));
        assert!(ranks.is_sorted_by(|a, b| a < b));
    }
}

#[test]
fn zeros_are_measured_and_bad_weights_are_named() {
    let zeros = [dense(2, &[0.0; 4])];
    let record = visit(&zeros, Some(&zeros), Some(&Graph::chain(&zeros).unwrap()))[0].record();
    assert_eq!((record.spectral, record.stable_rank), (Some(0.0), None));
    assert_eq!(record.warnings, ["every weight is zero"]);
    let fails = |layer: Layer, start: Layer| {
        survey(&vec![layer], Some(&vec![start]), None, ALL, &Silent).unwrap_err().to_string()
    };
    assert!(fails(dense(1, &[f32::NAN]), dense(1, &[0.0])).contains("not finite"));
    assert!(fails(dense(1, &[1.0, 2.0]), dense(2, &[1.0, 2.0])).contains("[2, 1]"));
}
