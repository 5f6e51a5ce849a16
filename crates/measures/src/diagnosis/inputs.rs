//! Findings from the inputs: one that gives the label away, and test inputs of another kind.

use gengap_core::model::Column;
use gengap_core::random::{permutation, stream};
use gengap_core::record::{Finding, FindingKind};
use gengap_core::{Dataset, Targets};

use super::{Side, class_counts, percent};

/// How many examples of a set, and how many of their inputs, are looked at.
const SAMPLE: usize = 1000;
const MOST_INPUTS: usize = 1000;
const MOST_PIXELS: usize = 64;

/// The places of a random sample, and its inputs.
pub fn sample(data: &Dataset, most: usize) -> (Vec<usize>, Vec<f32>) {
    let mut places = permutation(data.examples(), &mut stream(0, "findings", 0));
    places.truncate(most.min((1 << 23) / data.width()).max(1));
    let mut rows = vec![0.0; places.len() * data.width()];
    data.gather(places.iter().copied(), &mut rows);
    (places, rows)
}

/// What each column is called, and its value in each row. A text column's is its category's number.
fn by_column(
    rows: &[f32],
    width: usize,
    columns: &[Column],
    most: usize,
) -> Vec<(String, Vec<f32>)> {
    let mut spans = Vec::new();
    for column in columns {
        let start = spans.last().map_or(0, |(_, start, count)| start + count);
        spans.push((
            format!("the column {:?}", column.name),
            start,
            column.categories.len().max(1),
        ));
    }
    if columns.is_empty() {
        spans.extend((0..width).map(|at| (format!("input {}", at + 1), at, 1)));
    }
    let values = |(name, start, count): (String, usize, usize)| {
        let value = |row: &[f32]| match &row[start..start + count] {
            [only] => *only,
            code => code.iter().position(|&it| it > 0.0).map_or(-1.0, |at| at as f32),
        };
        (name, rows.chunks(width).map(value).collect())
    };
    let step = spans.len().div_ceil(most) | 1;
    spans.into_iter().step_by(step).map(values).collect()
}

pub fn repeats(leaked: usize, test: Option<&Side>) -> Option<Finding> {
    (100 * leaked > test?.scores.examples).then(|| Finding::new(
        FindingKind::Leakage,
        format!("{leaked} of the test examples that were given repeat training examples, or are of their groups. Counting them would flatter the model."),
        "Split the data again, with each example and each group on one side only.",
    ))
}

pub fn giveaway(train: &Side, columns: &[Column]) -> Option<Finding> {
    let data = train.data.filter(|it| {
        it.shape().len() == 1 && (2..=MOST_INPUTS).contains(&it.width()) && it.examples() >= 50
    })?;
    let (places, rows) = sample(data, SAMPLE);
    let distance = |a: usize, b: usize| match train.targets {
        Targets::Classes { labels, .. } => f64::from(labels[places[a]] != labels[places[b]]),
        Targets::Values { values, width } => {
            f64::from((values[places[a] * width] - values[places[b] * width]).abs())
        }
    };
    let unlike = |order: &[usize]| order.windows(2).map(|it| distance(it[0], it[1])).sum::<f64>();
    let (random, mut all) = (Vec::from_iter(0..places.len()), Vec::new());
    // In the order of one input, how unlike neighbours' labels are, beside those of any two rows.
    for (name, values) in by_column(&rows, data.width(), columns, MOST_INPUTS + 1) {
        let mut order = random.clone();
        order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
        all.push((unlike(&order) / unlike(&random), name));
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let [(least, name), (next, _), ..] = &all[..] else { return None };
    ((*least < 0.2 && *next > 0.5 || *least < 0.03 && *next > 0.15) && unlike(&random) >= 20.0 * f64::from(train.targets.classes().is_some())).then(|| Finding::new(
        FindingKind::Leakage,
        format!("By itself, {name} settles {} of the label, and no other input settles over {}.", percent(1.0 - least), percent((1.0 - next).max(0.0))),
        "Check whether it is known at the time of a prediction. If it was recorded after the label, or made from it, leave it out with --ignore: every score and guarantee here is for data that has it.",
    ))
}

/// The Kolmogorov–Smirnov distance.
fn distance(mut a: Vec<f32>, mut b: Vec<f32>) -> f64 {
    for all in [&mut a, &mut b] {
        all.sort_unstable_by(f32::total_cmp);
    }
    let (mut i, mut j, mut most) = (0, 0, 0.0_f64);
    while i < a.len() && j < b.len() {
        let value = a[i].min(b[j]);
        i += a[i..].iter().take_while(|&&it| it <= value).count();
        j += b[j..].iter().take_while(|&&it| it <= value).count();
        most = most.max((i as f64 / a.len() as f64 - j as f64 / b.len() as f64).abs());
    }
    most
}

pub fn shift(
    train: &Side,
    test: &Side,
    columns: &[Column],
    has_own_labels: bool,
) -> Option<Finding> {
    let noise =
        (1.0 / train.units().min(SAMPLE) as f64 + 1.0 / test.units().min(SAMPLE) as f64).sqrt();
    // The Dvoretzky–Kiefer–Wolfowitz limit for this many tests, at one chance in a thousand.
    let limit = |tests: f64| (noise * ((2000.0 * tests).ln() / 2.0).sqrt()).max(0.2);
    let features = |side: &Side| {
        let data = side.data?;
        let (rows, width) = (sample(data, SAMPLE).1, data.width());
        let mut all = by_column(
            &rows,
            width,
            columns,
            if data.shape().len() > 1 { MOST_PIXELS } else { MOST_INPUTS },
        );
        let mean = |of: fn(f32) -> f32| {
            rows.chunks(width).map(|row| row.iter().map(|&it| of(it)).sum()).collect()
        };
        all.extend([
            ("the inputs’ mean".to_owned(), mean(|it| it)),
            ("the inputs’ size".to_owned(), mean(|it| it * it)),
        ]);
        Some(all).filter(|_| rows.iter().all(|it| !it.is_nan()))
    };
    let inputs = features(train).zip(features(test)).and_then(|(own, other)| {
        let limit = limit(own.len() as f64);
        let distances = own.into_iter().zip(other).map(|(own, other)| (distance(own.1, other.1), own.0));
        let moved = Vec::from_iter(distances.filter(|it| it.0 > limit));
        let (most, name) = moved.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(format!("The test examples differ from the training examples, most in {name}: the two distributions lie {} apart, where chance allows {}.", percent(*most), percent(limit)))
    });
    let labels = || {
        let shares = |side: &Side| {
            Vec::from_iter(
                class_counts(side.targets).iter().map(|&it| it as f64 / side.targets.len() as f64),
            )
        };
        let gaps =
            Vec::from_iter(shares(train).iter().zip(shares(test)).map(|(a, b)| (a - b).abs()));
        let moved = gaps.iter().sum::<f64>() / 2.0;
        let limit = (noise * (2.0 + (gaps.len() as f64).sqrt() / 2.0)).max(0.15);
        (has_own_labels && moved > limit).then(|| format!("The classes have other shares in the test data: {} of its examples would have to change class to match the training data.", percent(moved)))
    };
    let advice = "The gap then measures this difference too, and bounds from the training examples do not cover the test data. Check that both were collected and prepared alike, or train on data like that which the model will meet.";
    inputs.or_else(labels).map(|message| Finding::new(FindingKind::Shift, message, advice))
}
