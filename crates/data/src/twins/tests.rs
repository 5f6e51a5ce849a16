use gengap_core::random::{Rng, normal, stream};
use gengap_core::{Inputs, Targets};

use super::*;

/// `groups` × `size` examples, which lie `jitter` from their group's centre. Their `width`
/// inputs are sums of `rank` independent ones.
fn examples([groups, size, width, rank]: [usize; 4], jitter: f64, seed: u64) -> Dataset {
    let (mut centres, mut noise) = (stream(0, "centres", 0), stream(seed, "noise", 0));
    let mut values = Vec::new();
    for _ in 0..groups {
        let centre: Vec<f64> = (0..rank).map(|_| normal(&mut centres)).collect();
        for _ in 0..size {
            let own: Vec<f64> = centre.iter().map(|at| at + jitter * normal(&mut noise)).collect();
            values.extend((0..width).map(|j| (own[j % rank] * (1 + j) as f64) as f32));
        }
    }
    let targets = Targets::Values { values: vec![0.0; groups * size], width: 1 };
    Dataset::new(vec![width], Inputs::Floats(values), targets).unwrap()
}

#[test]
fn groups_are_found_within_a_set_and_across_two() {
    for jitter in [0.0, 0.01, 0.1] {
        let [one, other] = [1, 2].map(|seed| examples([100, 3, 20, 20], jitter, seed));
        assert!(have_twins(&one, None) && have_twins(&one, Some(&other)), "{jitter}");
    }
}

#[test]
fn a_few_large_groups_are_found_where_they_are_far_tighter_than_clusters() {
    assert!(have_twins(&examples([12, 50, 12, 12], 0.002, 0), None));
    assert!(!have_twins(&examples([12, 50, 12, 12], 0.1, 0), None));
}

#[test]
fn tight_copies_are_found_in_two_inputs() {
    assert!(have_twins(&examples([150, 6, 2, 2], 1e-4, 0), None));
    assert!((0..10).all(|seed| !have_twins(&examples([1, 900, 2, 2], 1.0, seed), None)));
}

#[test]
fn an_image_is_the_twin_of_its_lossy_copy() {
    let images = |which: u64, noise: f64| {
        let (mut scene, mut loss) = (stream(which, "scenes", 0), stream(0, "loss", 0));
        let pixel = |_| (128.0 + 30.0 * normal(&mut scene) + noise * normal(&mut loss)) as u8;
        let inputs = Inputs::Bytes { values: (0..150 * 192).map(pixel).collect(), divisor: 255.0 };
        Dataset::new(vec![3, 8, 8], inputs, Targets::Values { values: vec![0.0; 150], width: 1 })
            .unwrap()
    };
    assert!(lie_close(&images(0, 8.0), Some(&images(0, 0.0))));
    assert!(!have_twins(&images(1, 8.0), Some(&images(0, 0.0))));
}

#[test]
fn coarse_rows_that_differ_in_one_input_alone_are_twins() {
    let answers = |count: usize, copies: usize, levels: u8, seed: u64| {
        let (mut stream, mut values) = (stream(seed, "answers", 0), Vec::new());
        for _ in 0..count {
            let row = Vec::from_iter((0..20).map(|_| f32::from(stream.random_range(0..levels))));
            (0..copies).for_each(|wave| values.extend(row.iter().chain(&[wave as f32])));
        }
        let targets = Targets::Values { values: vec![0.0; count * copies], width: 1 };
        Dataset::new(vec![21], Inputs::Floats(values), targets).unwrap()
    };
    assert!(have_twins(&answers(300, 2, 5, 0), None));
    for (seed, levels) in (0..12).zip([2, 3, 5].into_iter().cycle()) {
        assert!(!have_twins(&answers(60 << (seed / 3), 1, levels, seed), None), "{seed}");
    }
}

#[test]
fn jittered_images_are_twins_as_bytes_and_beside_blank_pixels() {
    for copies in [1, 4] {
        let (mut stream, mut pixels) = (stream(0, "images", 0), Vec::new());
        for _ in 0..1200 / copies {
            let image = Vec::from_iter(
                (0..64).map(|at| stream.random_range(0..250_u8) * u8::from(at % 4 > 0)),
            );
            (0..copies)
                .for_each(|_| pixels.extend(image.iter().map(|it| it + stream.random_range(0..3))));
        }
        let floats = pixels.iter().map(|&it| f32::from(it) + stream.random::<f32>()).collect();
        for inputs in [Inputs::Bytes { values: pixels, divisor: 255.0 }, Inputs::Floats(floats)] {
            let targets = Targets::Values { values: vec![0.0; 1200], width: 1 };
            assert_eq!(
                have_twins(&Dataset::new(vec![64], inputs, targets).unwrap(), None),
                copies > 1
            );
        }
    }
}

#[test]
fn a_dozen_rows_that_share_half_their_continuous_inputs_are_twins() {
    let (shape, Inputs::Floats(mut values), targets) =
        examples([150, 12, 20, 20], 0.0, 0).into_parts()
    else {
        unreachable!()
    };
    let mut stream = stream(0, "visits", 0);
    values.chunks_mut(20).for_each(|row| row[..10].fill_with(|| 99.0 * stream.random::<f32>()));
    assert!(differ_in_few(&Dataset::new(shape, Inputs::Floats(values), targets).unwrap(), None));
}

#[test]
fn rows_that_share_all_their_categories_are_twins_unless_those_are_one() {
    // The size of a group, the levels of each of five categories, and whether they are one.
    for (size, levels, are_one) in [(8, 20, false), (1, 20, false), (1, 4, false), (1, 50, true)] {
        let (mut stream, mut values) = (stream(0, "customers", 0), Vec::new());
        for _ in 0..960 / size {
            let own = [(); 5].map(|()| stream.random_range(0..levels));
            let own = if are_one { [own[0]; 5] } else { own };
            for _ in 0..size {
                values.extend(
                    own.iter().flat_map(|&it| (0..levels).map(move |at| f32::from(at == it))),
                );
                values.push(stream.random());
            }
        }
        let targets = Targets::Values { values: vec![0.0; 960], width: 1 };
        let data = Dataset::new(vec![5 * levels + 1], Inputs::Floats(values), targets).unwrap();
        assert_eq!(share_codes(&data, None), size > 1, "{levels}");
    }
}

#[test]
fn examples_between_two_others_are_found() {
    let (shape, Inputs::Floats(mut values), _) = examples([1, 500, 10, 10], 1.0, 0).into_parts()
    else {
        unreachable!()
    };
    let mut stream = stream(0, "smote", 0);
    for _ in 0..350 {
        let first = stream.random_range(0..75);
        let apart = |at: &usize| {
            (0..10)
                .map(|j| ((values[at * 10 + j] - values[first * 10 + j]) / (1 + j) as f32).powi(2))
                .sum::<f32>()
        };
        let mut near = Vec::from_iter(0..75);
        near.sort_by(|a, b| apart(a).total_cmp(&apart(b)));
        let (second, share) = (near[stream.random_range(1..6)], stream.random::<f32>());
        for j in 0..10 {
            values.push(share * values[first * 10 + j] + (1.0 - share) * values[second * 10 + j]);
        }
    }
    let targets = Targets::Values { values: vec![0.0; 850], width: 1 };
    assert!(have_twins(&Dataset::new(shape, Inputs::Floats(values), targets).unwrap(), None));
}

#[test]
fn independent_examples_have_none_whatever_their_dimension() {
    for (seed, rank) in (0..40).zip([1, 2, 3, 8].into_iter().cycle()) {
        for shape in [[1, 60, 8, rank], [1, 600, 8, rank], [5, 120, 8, rank]] {
            let jitter = if shape[0] == 1 { 1.0 } else { 0.05 };
            let [one, other] = [seed, seed + 99].map(|seed| examples(shape, jitter, seed));
            assert!(!have_twins(&one, None) && !have_twins(&one, Some(&other)), "{shape:?}");
        }
    }
}

#[test]
fn a_signal_is_the_twin_of_its_louder_raised_or_drifting_copy() {
    let own = examples([1, 400, 40, 40], 1.0, 0);
    for (gain, offset, slope) in [(2.0, 0.0, 0.0), (1.0, 90.0, 0.0), (0.5, -40.0, 9.0)] {
        let (shape, Inputs::Floats(values), targets) = own.clone().into_parts() else {
            unreachable!()
        };
        let drift = (0..40).cycle().map(|at| offset + slope * at as f32);
        let values = values.iter().zip(drift).map(|(it, drift)| gain * it + drift).collect();
        let changed = Dataset::new(shape, Inputs::Floats(values), targets).unwrap();
        assert!(have_twins(&changed, Some(&own)));
        assert!(!have_twins(&changed, Some(&examples([1, 400, 40, 40], 1.0, 1))));
    }
}

#[test]
fn noisy_copies_are_found_where_most_inputs_are_nothing_but_noise() {
    for (copies, rank) in [(4, 60), (1, 60), (1, 1), (1, 2), (1, 3), (1, 4), (1, 6)] {
        let (mut stream, mut values) = (stream(0, "blank", 0), Vec::new());
        for _ in 0..800 / copies {
            let image = Vec::from_iter((0..rank).map(|_| normal(&mut stream)));
            let pixel = |at: usize| if at < 140 { 0.0 } else { image[at % rank] };
            let noise = if rank > 6 { 0.1 } else { 1e-4 };
            values.extend(
                (0..200 * copies).map(|at| (pixel(at % 200) + noise * normal(&mut stream)) as f32),
            );
        }
        let targets = Targets::Values { values: vec![0.0; 800], width: 1 };
        let data = Dataset::new(vec![200], Inputs::Floats(values), targets).unwrap();
        assert_eq!(lie_close_as_given(&data, None), copies > 1, "{rank}");
    }
}
