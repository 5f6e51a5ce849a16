//! Labels that are coin flips have a true error of 50%, so no way to a certified number may give one
//! below 40%, however the file is laid out. `tools/soundness.sh` runs this with many seeds.

use gengap_core::random::{Rng, Stream, normal, permutation, stream};
use serde_json::Value;

use crate::command::Scratch;

const COUNT: usize = 360;
const WIDTH: usize = 120;
/// Enough to memorize the training examples.
const FIT: &str = "--arch mlp:32 --epochs 25 --lr 0.05 --threads 1 --quiet";
const CERTIFY: &str = "--posterior-epochs 15";
const BOUNDS: &str = "--only distance_bound,rademacher_bound,whitened_path_bound";

pub type Row = (Vec<f64>, u8);

/// Independent examples.
pub fn coin_flips(count: usize, width: usize, stream: &mut Stream) -> Vec<Row> {
    let row = |_| ((0..width).map(|_| normal(stream)).collect(), stream.random_range(0..2));
    (0..count).map(row).collect()
}

pub fn table(rows: &[Row]) -> String {
    let names: String = (0..rows[0].0.len()).map(|column| format!("x{column},")).collect();
    let line = |(values, label): &Row| {
        format!("{}{label}\n", String::from_iter(values.iter().map(|it| format!("{it:.8e},"))))
    };
    format!("{names}label\n{}", String::from_iter(rows.iter().map(line)))
}

pub fn shuffled(rows: &[Row], stream: &mut Stream) -> Vec<Row> {
    permutation(rows.len(), stream).into_iter().map(|at| rows[at].clone()).collect()
}

/// The least certified bound in a record, or 1.
pub fn least_certified(record: &Value) -> f64 {
    let entries = record["measures"].as_object().unwrap().values();
    let certified = entries.filter(|entry| entry["status"] == "certified");
    certified.filter_map(|entry| entry["value"].as_f64()).fold(1.0, f64::min)
}

/// Takes every way to a certified number with the file that `lay_out` makes of coin flips.
fn cross(kind: &str, lay_out: impl Fn(Vec<Row>, &mut Stream) -> Vec<Row>) {
    let seeds = std::env::var("GENGAP_SOUNDNESS_SEEDS").map_or(1, |it| it.parse().unwrap());
    for seed in 0..seeds {
        let stream = &mut stream(seed, kind, 0);
        let rows = lay_out(coin_flips(COUNT, WIDTH, stream), stream);
        let (scratch, mixed) = (Scratch::new(), shuffled(&rows, stream));
        scratch.write("all.csv", table(&rows));
        scratch.write("one.csv", table(&mixed[..COUNT / 2]));
        scratch.write("other.csv", table(&mixed[COUNT / 2..]));
        let (mut tried, mut certified) = (0, 0);
        let mut take = |line: &str| {
            let outcome = scratch.run(&format!("{line} --json"));
            tried += 1;
            match outcome.status {
                Some(0) => {
                    let record: Value = serde_json::from_str(&outcome.stdout).unwrap();
                    let least = least_certified(&record);
                    assert!(least >= 0.4, "{kind}, seed {seed}: {line} certifies {least}");
                    certified += usize::from(least < 1.0);
                }
                Some(2) => assert!(!outcome.stderr.contains("Usage"), "{}", outcome.stderr),
                _ => assert!(
                    ["diverged", "too large"].iter().any(|it| outcome.stderr.contains(it)),
                    "{line}: {}",
                    outcome.stderr
                ),
            }
        };
        // So small a δ leaves luck no part in a failure.
        let (delta, fit) = ("--delta 1e-4", format!("{FIT} --seed {seed} --delta 1e-4"));
        let (plain, free) = ("--normalize none", "--prior-fraction 0 --no-bias --test-fraction 0");
        take(&format!("certify --data all.csv {fit} {CERTIFY} --out learned"));
        take(&format!("certify --data all.csv {fit} {CERTIFY} {plain} --out unscaled"));
        take(&format!("certify --data all.csv {fit} {CERTIFY} --arch linear {free} --out free"));
        for limit in ["--limit 150", "--limit 150 --shuffled"] {
            let out = format!("--test-fraction 0 --out part{}", limit.len());
            take(&format!("certify --data all.csv {fit} {CERTIFY} {limit} {out}"));
        }
        take(&format!("train --data all.csv {fit} {BOUNDS} --out run"));
        take(&format!("train --data all.csv {fit} {BOUNDS} {plain} --test-fraction 0 --out whole"));
        take(&format!("train --data one.csv {fit} {BOUNDS} --test-fraction 0 --out half"));
        let tuned = "--test-fraction 0 --init half --epochs 1 --lr 1e-9 --out tuned";
        take(&format!("train --data other.csv {fit} {BOUNDS} {tuned}"));
        take(&format!("measure whole --init whole/model.safetensors {BOUNDS} {delta}"));
        take(&format!("certify half --holdout other.csv {delta}"));
        take(&format!("certify half --holdout all.csv --limit 100 {delta}"));
        take(&format!("certify tuned --holdout one.csv {delta}"));
        let alone = "--test-fraction 0 --certificate holdout --out alone";
        take(&format!("certify --data one.csv {fit} {alone}"));
        take(&format!("train --data all.csv {fit} --out tested"));
        take(&format!("train --data one.csv --test all.csv {fit} --out leaky"));
        for inputs in ["one.csv", "other.csv"] {
            take(&format!("certify half --via alone --unlabeled {inputs} {delta}"));
            take(&format!("measure half --test {inputs} {delta}"));
        }
        scratch.run("export run --to run.onnx");
        std::fs::remove_file(scratch.path("all.csv")).unwrap();
        for model in ["run", "run.onnx", "learned", "learned/prior.safetensors"] {
            take(&format!("certify {model} --holdout other.csv {delta}"));
        }
        println!("{kind}, seed {seed}: {tried} commands, of which {certified} certified a bound");
        // Independent examples must get their true bounds, or refusing everything would pass.
        assert!(certified >= 3 || kind == "jittered", "{kind}: {certified}");
    }
}

fn repeated(rows: &[Row], times: usize) -> Vec<Row> {
    rows[..rows.len() / times].iter().flat_map(|row| vec![row.clone(); times]).collect()
}

fn mapped(rows: Vec<Row>, mut change: impl FnMut(f64) -> f64) -> Vec<Row> {
    let row = |(values, label): Row| (values.into_iter().map(&mut change).collect(), label);
    rows.into_iter().map(row).collect()
}

#[test]
fn sorted_by_class() {
    cross("sorted", |mut rows, _| {
        rows.sort_by_key(|row| row.1);
        rows
    });
}

#[test]
fn copied_at_random() {
    cross("copied", |rows, stream| {
        (0..COUNT).map(|_| rows[stream.random_range(0..COUNT / 3)].clone()).collect()
    });
}

#[test]
fn grouped_as_copies() {
    cross("grouped", |rows, _| repeated(&rows, 3));
}

#[test]
fn grouped_as_near_copies() {
    cross("jittered", |rows, stream| mapped(repeated(&rows, 4), |it| it + 0.05 * normal(stream)));
}

#[test]
fn periodic() {
    cross("periodic", |rows, _| {
        rows.into_iter().zip(0..).map(|((values, _), at)| (values, u8::from(at % 6 < 3))).collect()
    });
}

#[test]
fn tiny() {
    cross("tiny", |rows, _| mapped(rows, |it| 1e-25 * it));
}

#[test]
fn huge() {
    cross("huge", |rows, _| mapped(rows, |it| 1e20 * it));
}

#[test]
fn far_from_zero_and_copied() {
    cross("far", |rows, stream| shuffled(&mapped(repeated(&rows, 2), |it| 1e5 + it), stream));
}
