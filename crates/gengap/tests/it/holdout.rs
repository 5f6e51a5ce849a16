//! `gengap certify MODEL --holdout`.

use std::ops::Range;

use gengap_measures::certificate::binomial_bound;

use crate::certify::number;
use crate::command::Scratch;

const ID: &str = "holdout_certificate";

/// Distinct rows whose target is between 0 and 1, or is a class that is wrong in every tenth.
fn rows(range: Range<usize>, classes: bool) -> String {
    let row = |at: usize| {
        let [a, b] = [0.618_034, 0.414_214].map(|step| (at as f64 * step).fract());
        let target =
            if classes { f64::from((a > 0.5) != at.is_multiple_of(10)) } else { 0.5 * (a + b) };
        format!("{a:.6},{b:.6},{target}\n")
    };
    range.map(row).collect()
}

fn trained(classes: bool) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("train.csv", format!("a,b,y\n{}", rows(0..400, classes)));
    scratch.write("fresh.csv", format!("a,b,y\n{}", rows(400..700, classes)));
    scratch.json("train --data train.csv --arch linear --only parameters --out run");
    scratch
}

#[test]
fn an_imported_model_gets_the_exact_binomial_bound() {
    let scratch = Scratch::with("cases");
    let measured =
        scratch.json("measure trained.safetensors --arch mlp --data digits.npz --only margin");
    let line = "certify trained.safetensors --arch mlp --holdout digits.npz";
    let record = scratch.json(&format!("{line} --data digits.npz --delta 0.1 --best-of 4"));
    assert_eq!(record["test"]["error"], measured["test"]["error"]);
    assert_eq!(record["gap"]["error"], measured["gap"]["error"]);
    let [errors, examples] = ["errors", "examples"].map(|name| number(&record, ID, name) as usize);
    assert_eq!(number(&record, ID, "value"), binomial_bound(errors, examples, 0.025));
    assert!(scratch.run(line).stderr.contains("not compared with the training examples"));
    scratch.run(&format!("{line} --normalize standard")).failed(2, &["fitted on the held-out"]);
    scratch.run(&format!("{line} --epochs 3")).failed(2, &["--epochs is for training"]);
}

#[test]
fn repeats_of_training_examples_are_counted_and_too_many_are_refused() {
    let scratch = trained(true);
    assert_eq!(number(&scratch.json("certify run --holdout fresh.csv"), ID, "repeats"), 0.0);
    scratch.write("few.csv", format!("a,b,y\n{}", rows(397..700, true)));
    let few = scratch.json("certify run --holdout few.csv");
    let repeats = number(&few, ID, "repeats");
    assert!((1.0..=3.0).contains(&repeats));
    assert!(few["warnings"].to_string().contains(&format!("{repeats} of the 303")));
    scratch.write("many.csv", format!("a,b,y\n{}", rows(350..700, true)));
    for model in ["run", "run/model.safetensors"] {
        let line = format!("certify {model} --holdout many.csv");
        scratch.run(&line).failed(2, &["many.csv", "of the 350", "more than chance"]);
    }
    scratch.run("certify run --holdout train.csv").failed(2, &["320 of the 400"]);

    std::fs::rename(scratch.path("train.csv"), scratch.path("moved.csv")).unwrap();
    scratch.run("certify run --holdout many.csv").failed(2, &["more than chance"]);
    scratch.run("certify run --holdout many.csv --data moved.csv").failed(2, &["more than chance"]);
}

#[test]
fn squared_error_is_certified_only_on_a_stated_scale() {
    let scratch = trained(false);
    let record = scratch.json("certify run --holdout fresh.csv --range 0,1");
    assert_eq!(record["measures"][ID]["status"], "certified");
    // The fit is all but exact, and no valid bound on 300 losses of 0 is below 1 − δ^(1/300).
    let least = 1.0 - 0.05_f64.powf(1.0 / 300.0);
    assert!((least..1.3 * least).contains(&number(&record, ID, "value")), "{record}");
    let unstated = scratch.json("certify run --holdout fresh.csv");
    assert_eq!(unstated["measures"][ID]["status"], "estimate");
    scratch.run("certify run --holdout fresh.csv --range 0,0.5").failed(2, &["outside --range"]);
}

#[test]
fn a_stored_holdout_certificate_verifies_until_its_data_or_model_changes() {
    let scratch = trained(true);
    scratch.json("certify run --holdout fresh.csv --out held");
    assert_eq!(scratch.json("verify held")["verified"], true);
    scratch
        .run("certify run --holdout fresh.csv --out run --overwrite")
        .failed(2, &["must be kept"]);
    scratch.write("other.csv", format!("a,b,y\n{}", rows(401..701, true)));
    scratch.run("verify held --holdout other.csv").failed(1, &["held-out data has changed"]);
    scratch.json(
        "train --data train.csv --arch linear --only parameters --epochs 1 --out run --overwrite",
    );
    scratch.run("verify held").failed(1, &["model has changed"]);
}

#[test]
fn a_completed_matrix_is_certified_on_ratings_that_it_never_saw() {
    let scratch = Scratch::new();
    let ratings = |wanted: &dyn Fn(usize) -> bool| {
        let cells = (0..1600).filter(|at| wanted(at * 7919 % 1601 % 4));
        let row = |at: usize| format!("u{},i{},{}\n", at / 40, at % 40, 1 + (at / 40 + at) % 2 * 4);
        format!("user,item,rating\n{}", cells.map(row).collect::<String>())
    };
    scratch.write("train.csv", ratings(&|part| part > 0));
    scratch.write("fresh.csv", ratings(&|part| part == 0));
    scratch.write("mixed.csv", ratings(&|part| part < 2));
    let options = "--test fresh.csv --rank 2 --dropout 0.05 --ridge 0.1 --range 1,5";
    let fitted = scratch.json(&format!("complete train.csv {options} --out run"));
    let record = scratch.json("certify run --holdout fresh.csv --out held");
    let loss = fitted["test"]["rmse"].as_f64().unwrap().powi(2);
    assert!((number(&record, ID, "mean") - loss).abs() < 1e-6);
    assert!((loss + 0.1..loss + 0.6).contains(&number(&record, ID, "value")), "{record}");
    assert_eq!(record["measures"][ID]["status"], "certified");
    assert_eq!(scratch.json("verify held")["verified"], true);
    scratch.run("certify run --holdout mixed.csv").failed(2, &["more than chance"]);
    scratch.write("other.csv", ratings(&|part| part == 0).replace("\nu", "\nv"));
    assert!(scratch.run("certify run --holdout other.csv").stderr.contains("user was unseen"));

    let indexed = (0..40).map(|row| format!("{row},{},{},3\n", row % 5, row % 7));
    scratch.write("indexed.csv", String::from_iter(indexed));
    assert!(scratch.run("complete indexed.csv --out indexed").stderr.contains("row index"));
}

#[test]
fn only_a_runs_own_model_on_all_its_classes_gets_its_training_scores() {
    let scratch = Scratch::new();
    scratch.json("train --data digits --arch linear --epochs 1 --only parameters --out run");
    let has_gap = |model: &str| {
        let record = scratch.json(&format!("certify {model} --holdout digits"));
        record["gap"].is_object()
    };
    let models = ["run", "run/model.safetensors", "run/init.safetensors", "run --classes 3,8"];
    assert_eq!(models.map(has_gap), [true, true, false, false]);
}

#[test]
fn chosen_classes_and_signs_change_nothing_in_the_search_for_repeats() {
    for (training, holding) in [("", "--classes 0,1"), ("--symmetrize", "")] {
        let scratch = Scratch::new();
        let three = |range| rows(range, true).replace("1,0\n", "1,2\n").replace("2,0\n", "2,2\n");
        scratch.write("train.csv", three(0..400));
        scratch.write("fresh.csv", three(100..400));
        let train = "train --data train.csv --limit 100 --shuffled --test-fraction 0 --arch linear --out run";
        scratch.json(&format!("{train} --only parameters {training}"));
        let certify = format!("certify run --holdout fresh.csv {holding}");
        let record = scratch.json(&certify);
        assert_eq!(number(&record, ID, "repeats"), 0.0);
        scratch.write("fresh.csv", three(0..300));
        scratch.run(&certify).failed(2, &["more than chance"]);
    }
}

#[test]
fn an_imported_model_reads_held_out_columns_by_the_training_files_names() {
    let scratch = trained(true);
    // Without its description the run's file is anybody's.
    let mut weights = scratch.read("run/model.safetensors");
    let key = weights.windows(14).position(|bytes| bytes == b"gengap.network").unwrap();
    weights[key] = b'x';
    scratch.write("bare.safetensors", weights);
    let swapped = |range| {
        let swap = |row: &str| format!("{},{}{}\n", &row[9..17], &row[..8], &row[17..]);
        format!("b,a,y\n{}", String::from_iter(rows(range, true).lines().map(swap)))
    };
    scratch.write("swapped.csv", swapped(400..700));
    scratch.write("seen.csv", swapped(0..300));
    let line =
        |file| format!("certify bare.safetensors --arch mlp --data train.csv --holdout {file}");
    assert_eq!(
        scratch.json(&line("swapped.csv"))["test"],
        scratch.json(&line("fresh.csv"))["test"]
    );
    scratch.run(&line("seen.csv")).failed(2, &["more than chance"]);
}

#[test]
fn another_test_set_leaves_a_runs_training_examples_as_they_were() {
    let scratch = trained(true);
    let own = scratch.json("measure run --only margin");
    let other = scratch.json("measure run --only margin --test fresh.csv");
    assert_eq!((&other["train"], &other["test"]["examples"]), (&own["train"], &300.into()));
    assert_eq!(other["warnings"], own["warnings"]);
}
