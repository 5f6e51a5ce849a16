//! `gengap train`: what it learns, what decides the result, and what it refuses.

use serde_json::Value;

use crate::command::{Outcome, Scratch};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn losses(record: &Value) -> Vec<f64> {
    record["history"].as_array().unwrap().iter().map(|epoch| number(&epoch["loss"])).collect()
}

/// A record without its timings.
pub fn untimed(mut record: Value) -> Value {
    for epoch in record["history"].as_array_mut().unwrap() {
        epoch["seconds"] = Value::Null;
    }
    record
}

#[test]
fn results_are_bit_identical_at_one_thread_and_at_two() {
    let scratch = Scratch::new();
    for settings in [
        "--arch mlp:512,300 --dropout 0.5",
        "--arch mlp:384,256 --batch-size 300 --optimizer adam --lr 0.001",
        "--arch conv:24,pool,conv:40,dense:64 --augment shift:1,flip --batch-size 100",
    ] {
        let [one, two] = [1, 2].map(|threads| {
            let record = scratch.json(&format!(
                "train --data digits --limit 330 --epochs 2 {settings} --threads {threads} \
                 --out run --overwrite"
            ));
            (untimed(record), scratch.read("run/model.safetensors"))
        });
        assert_eq!(one.0, two.0, "{settings}");
        assert!(one.1 == two.1, "{settings}");
    }
}

#[test]
fn every_kernel_of_this_cpu_trains_the_same_network() {
    let scratch = Scratch::new();
    let line = "train --data digits --limit 300 --epochs 2 --arch conv:5,pool,dense:70,dense:9 \
                --only weight_norm --out run --overwrite --json";
    let on = |kernel: &str| Outcome::of(scratch.command(line).env("GENGAP_KERNEL", kernel));
    let usual = losses(&serde_json::from_str(&on("").succeeded()).unwrap());
    for kernel in gengap_kernels::Kernel::available() {
        let found = losses(&serde_json::from_str(&on(kernel.name()).succeeded()).unwrap());
        for (found, usual) in found.iter().zip(&usual) {
            assert!((found - usual).abs() < 1e-5, "{kernel:?}: {found} ≠ {usual}");
        }
    }
    on("sse").failed(2, &["GENGAP_KERNEL", "portable"]);
}

#[test]
fn the_seed_decides_the_run() {
    let scratch = Scratch::new();
    let with = |seed| {
        let line = "train --data digits --limit 200 --epochs 1 --arch mlp:8 --only parameters";
        losses(&scratch.json(&format!("{line} --seed {seed} --out run --overwrite")))
    };
    assert_eq!(with(1), with(1));
    assert_ne!(with(1), with(2));
}

#[test]
fn training_stops_at_the_first_epoch_below_the_goal() {
    let record =
        Scratch::new().json("train --data digits --arch mlp:32 --lr 0.1 --stop-loss 0.1 --out run");
    let losses = losses(&record);
    let (last, earlier) = losses.split_last().unwrap();
    assert!(*last < 0.1 && earlier.iter().all(|&loss| loss >= 0.1), "{losses:?}");
    assert!(number(&record["test"]["error"]) < 0.1);
    let gap = number(&record["test"]["error"]) - number(&record["train"]["error"]);
    assert!((number(&record["gap"]["error"]) - gap).abs() < 1e-12);
}

#[test]
fn a_linear_regression_recovers_its_line() {
    let scratch = Scratch::new();
    let row = |i: usize| {
        let (a, b) = ((i * 7 % 11) as f64, (i * 5 % 13) as f64);
        format!("{a},{b},{}\n", 0.25 * a - 0.5 * b + 1.125)
    };
    scratch.write("line.csv", "a,b,y\n".to_owned() + &(0..200).map(row).collect::<String>());
    let record = scratch.json("train --data line.csv --arch linear --epochs 100 --out run");
    assert!(number(&record["test"]["rmse"]) < 1e-3, "{}", record["test"]);
    assert!(record["test"].get("error").is_none());
}

#[test]
fn targets_in_any_units_give_the_same_fit() {
    let scratch = Scratch::new();
    let fit = |unit: f64, offset: f64, options: &str| {
        let row = |i: usize| {
            let (a, b) = ((i * 7 % 11) as f64, (i * 5 % 13) as f64);
            format!("{a},{b},{}\n", offset + unit * (0.25 * a - (b - 6.0).abs()))
        };
        scratch.write("t.csv", "a,b,y\n".to_owned() + &(0..400).map(row).collect::<String>());
        let record = scratch.json(&format!(
            "train --data t.csv --task regression --arch mlp:16 --out run --overwrite {options} \
             --stop-loss {}",
            0.01 * unit * unit
        ));
        let history = record["history"].as_array().unwrap();
        let last = number(&history[history.len() - 1]["loss"]).sqrt();
        let moved = number(&record["layers"][1]["distance"]);
        [history.len() as f64, number(&record["test"]["rmse"]) / unit, last / unit, moved / unit]
    };
    for (options, offset) in [("", 3e5), ("--no-bias --epochs 5", 0.0)] {
        let (large, tiny) = (fit(1e5, offset, options), fit(1e-4, 0.0, options));
        assert!(
            large.iter().zip(tiny).all(|(a, b)| (a / b - 1.0).abs() < 0.01),
            "{large:?} {tiny:?}"
        );
        assert!(!options.is_empty() || (large[0] < 1000.0 && large[1] < 0.15), "{large:?}");
    }
}

#[test]
fn the_chosen_dropout_rate_is_the_best_on_the_validation_slice_and_is_then_trained_with() {
    let scratch = Scratch::new();
    let line = "train --data digits --limit 300 --random-labels 0.3 --arch mlp:64 --lr 0.1 \
                --epochs 40 --only parameters";
    let record = scratch.json(&format!("{line} --dropout auto --out auto"));
    let tried = record["validation"].as_array().unwrap();
    let chosen = tried.iter().find(|candidate| candidate["chosen"] == true).unwrap();
    assert!(tried.len() > 2 && number(&record["spec"]["dropout"]) > 0.0, "{tried:?}");
    assert_eq!(chosen["settings"]["dropout"], record["spec"]["dropout"]);
    assert!(tried.iter().all(|other| number(&other["error"]) >= number(&chosen["error"])));
    scratch.json(&format!("{line} --dropout {} --out fixed", record["spec"]["dropout"]));
    assert!(scratch.read("auto/model.safetensors") == scratch.read("fixed/model.safetensors"));
}

#[test]
fn a_diverging_run_suggests_a_lower_rate_and_leaves_its_folder_free() {
    let scratch = Scratch::new();
    let line = "train --data digits --arch mlp:32 --loss squared --epochs 2 --out run";
    scratch.run(&format!("{line} --lr 5")).failed(1, &["diverged", "--lr 0.1"]);
    scratch.run(&format!("{line} --lr 0.01")).succeeded();
}

#[test]
fn bad_settings_are_refused_by_name_before_a_folder_is_made() {
    let scratch = Scratch::new();
    for (settings, named) in [
        ("--arch mlp:0", "width"),
        ("--arch mlp:8 --dropout 1", "--dropout"),
        ("--arch mlp:8 --lr -1", "--lr"),
        ("--arch mlp:8 --lr nan", "--lr"),
        ("--arch mlp:8 --batch-size 0", "--batch-size"),
        ("--arch mlp:8 --threads 0", "--threads"),
        ("--arch dense:8,drop:0.2 --dropout 0.5", "drop:P"),
        ("--arch drop:0.2,dense:8", "follows a hidden layer"),
        ("--arch mlp:8 --cosine --lr-decay 0.5", "not both"),
        ("--arch mlp:8 --only margn", "margin"),
        ("--arch mlp:8 --init missing.safetensors", "missing.safetensors"),
        ("--arch linear --dropout 0.5", "hidden layer"),
        ("--arch pool,pool,pool,pool", "to nothing"),
        ("--arch mlp:9000000,9000000", "GiB"),
    ] {
        scratch.run(&format!("train --data digits {settings} --out run")).failed(2, &[named]);
        assert!(!scratch.path("run").exists(), "{settings}");
    }
}

#[test]
fn an_ignored_column_is_never_predicted_from_in_place_of_a_feature() {
    let scratch = Scratch::new();
    let rows = |row: fn(u32) -> String| String::from_iter((0..40).map(row));
    scratch.write("train.csv", rows(|i| format!("{},{},{},{}\n", 900 + i, i % 3, i % 5, i % 2)));
    scratch.write("ids.csv", rows(|i| format!("{},{},{}\n", 900 + i, i % 3, i % 5)));
    scratch.write("bare.csv", rows(|i| format!("{},{}\n", i % 3, i % 5)));
    scratch.json("train --data train.csv --ignore 1 --arch linear --only parameters --out run");
    scratch.run("predict run ids.csv").failed(2, &["ids.csv", "--label or --ignore"]);
    let outputs = |input: &str| scratch.run(&format!("predict run {input} --outputs")).succeeded();
    assert_eq!(outputs("ids.csv --ignore 1"), outputs("bare.csv"));
}
