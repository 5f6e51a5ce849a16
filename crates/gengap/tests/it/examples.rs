//! A run knows its own examples, wherever their file goes and however it is sorted.

use gengap_core::random::{Rng, stream};
use serde_json::Value;

use crate::command::Scratch;
use crate::soundness::{Row, coin_flips, least_certified, shuffled, table};

const TRAIN: &str = "train --arch mlp:32 --epochs 25 --lr 0.05 --only margin";

fn rows(count: usize, seed: u64) -> Vec<Row> {
    coin_flips(count, 60, &mut stream(seed, "examples", 0))
}

/// A run that has memorized four fifths of `a.csv`.
fn memorized(options: &str) -> (Scratch, Vec<Row>, Value) {
    let (scratch, rows) = (Scratch::new(), rows(200, 0));
    scratch.write("a.csv", table(&rows));
    let record = scratch.json(&format!("{TRAIN} --data a.csv {options} --out run"));
    (scratch, rows, record)
}

fn error(record: &Value, split: &str) -> f64 {
    record[split]["error"].as_f64().unwrap()
}

#[test]
fn training_examples_are_no_holdout_under_any_name_or_for_any_copy_of_the_model() {
    let (scratch, own, _) = memorized("");
    scratch.write("old.csv", table(&shuffled(&own, &mut stream(0, "order", 0))));
    scratch.write("a.csv", table(&rows(200, 1)));
    scratch.write("copy.safetensors", scratch.read("run/model.safetensors"));
    scratch.json("export run --to model.onnx");
    scratch.run("certify run --holdout old.csv").failed(2, &["160 of the 200", "repeat training"]);
    for model in ["run", "copy.safetensors", "model.onnx"] {
        scratch
            .run(&format!("certify {model} --holdout old.csv"))
            .failed(2, &["old.csv", "never saw"]);
        let given = if model == "run" { "--data old.csv" } else { "" };
        let fresh =
            least_certified(&scratch.json(&format!("certify {model} --holdout a.csv {given}")));
        assert!((0.4..0.7).contains(&fresh), "{model}: {fresh}");
    }
}

#[test]
fn rounded_training_examples_are_no_holdout() {
    let (scratch, mut own, _) = memorized("");
    own.iter_mut().flat_map(|row| &mut row.0).for_each(|it| *it = (*it * 100.0).round() / 100.0);
    scratch.write("rounded.csv", table(&own));
    scratch.run("certify run --holdout rounded.csv").failed(2, &["near copies of training"]);
    std::fs::rename(scratch.path("a.csv"), scratch.path("b.csv")).unwrap();
    scratch.run("certify run --holdout rounded.csv").failed(2, &["not even rounded", "--data"]);
}

#[test]
fn a_run_finds_its_split_in_a_file_that_was_sorted_or_has_grown() {
    for options in ["", "--random-labels 0.5 --limit 100"] {
        let (scratch, mut own, trained) = memorized(options);
        own.extend(rows(30, 1));
        own.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
        scratch.write("a.csv", table(&own));
        let measured = scratch.json("measure run --only margin");
        assert_eq!([&measured["train"], &measured["test"]], [&trained["train"], &trained["test"]]);
        assert_eq!(
            (&measured["gap"], &measured["spec"]["limit"]),
            (&trained["gap"], &trained["spec"]["limit"])
        );

        scratch.write("a.csv", table(&own[..150]));
        let measured = scratch.json("measure run --only margin");
        assert!(
            measured["train"].is_null() && measured["warnings"].to_string().contains("changed")
        );
        let other = scratch.json("measure run --only margin --data a.csv");
        assert!(other["train"]["examples"] == 150 && other["gap"].is_null());
    }
}

#[test]
fn copies_count_once_unless_they_are_declared_natural() {
    let (scratch, distinct) = (Scratch::new(), rows(150, 0));
    let copies = shuffled(&[&distinct[..]; 4].concat(), &mut stream(0, "order", 0));
    scratch.write("a.csv", table(&copies));
    let record = scratch.json(&format!("{TRAIN} --data a.csv --out run"));
    assert_eq!([&record["train"]["examples"], &record["test"]["examples"]], [120, 30]);
    assert!(error(&record, "train") < 0.05 && error(&record, "test") > 0.3);
    assert_eq!(scratch.json("measure run --only margin")["test"], record["test"]);
    let allowed = scratch.json(&format!("{TRAIN} --data a.csv --allow-repeats --out allowed"));
    assert_eq!([&allowed["train"]["examples"], &allowed["test"]["examples"]], [480, 120]);

    // Oversampling is the user's affair, as long as no test example is among the copies.
    scratch.write("b.csv", table(&[&distinct[..50], &rows(70, 1)].concat()));
    let line = format!("{TRAIN} --data a.csv --test b.csv");
    let record = scratch.json(&format!("{line} --only distance_bound --normalize none --out b"));
    assert_eq!([&record["train"]["examples"], &record["test"]["examples"]], [600, 70]);
    assert!(record["measures"]["distance_bound"]["note"].as_str().unwrap().contains("copies"));
    scratch.run(&format!("{line} --dropout auto --out c")).failed(2, &["validate on copies"]);
    let same = scratch.json(&format!("{line} --test a.csv --out c"));
    assert!(same["gap"].is_null() && same["warnings"].to_string().contains("training scores"));
}

#[test]
fn a_coarse_tables_repeats_all_count() {
    let scratch = Scratch::new();
    for (seed, name) in [(0, "a.csv"), (1, "b.csv")] {
        let stream = &mut stream(seed, "coarse", 0);
        let row = |_| {
            let [colour, size, region] = [3, 2, 4].map(|levels| stream.random_range(0..levels));
            let label = (colour == 0) != stream.random_bool(0.1);
            format!(
                "colour{colour},size{size},region{region},{}\n",
                ["no", "yes"][usize::from(label)]
            )
        };
        scratch.write(
            name,
            format!("colour,size,region,label\n{}", String::from_iter((0..2000).map(row))),
        );
    }
    let record = scratch.json("train --data a.csv --arch linear --only margin --out run");
    assert_eq!([&record["train"]["examples"], &record["test"]["examples"]], [1600, 400]);
    let held = scratch.json("certify run --holdout b.csv");
    assert!(held["test"]["examples"] == 2000 && (0.09..0.15).contains(&least_certified(&held)));
}

#[test]
fn a_limit_draws_at_random_unless_the_file_is_declared_shuffled() {
    let (scratch, mut sorted) = (Scratch::new(), rows(400, 0));
    scratch.write("mixed.csv", table(&sorted));
    scratch.write("head.csv", table(&sorted[..100]));
    sorted.sort_by_key(|row| row.1);
    scratch.write("sorted.csv", table(&sorted));
    let train = |rest: &str| format!("{TRAIN} --epochs 1 --test-fraction 0 --data {rest}");
    let record = scratch.json(&train("sorted.csv --limit 100 --out a"));
    assert!(
        record["train"]["examples"] == 100
            && !record["warnings"].to_string().contains("no training")
    );
    scratch.run(&train("sorted.csv --limit 100 --shuffled --out b")).failed(2, &["sorted"]);
    let first = scratch.json(&train("mixed.csv --limit 100 --shuffled --out b"));
    assert_eq!(first["id"], scratch.json(&train("head.csv --out c"))["id"]);
    // Such a run is what --limit alone made in format 1.
    assert_eq!(scratch.json(&train("mixed.csv --limit 100 --out b")), first);
}

#[test]
fn what_the_initial_weights_were_trained_on_is_no_test_set_and_no_holdout() {
    let (scratch, ..) = memorized("");
    scratch.write("b.csv", table(&rows(200, 1)));
    scratch.json("export run --to model.onnx");
    for (init, out) in [("run", "one"), ("model.onnx", "other")] {
        let tune = format!("{TRAIN} --epochs 1 --init {init} --out {out}");
        scratch.run(&format!("{tune} --data a.csv --seed 1")).failed(2, &[init, "test examples"]);
        scratch.json(&format!("{tune} --data b.csv"));
        scratch.run(&format!("certify {out} --holdout a.csv")).failed(2, &["never saw"]);
    }
    scratch.json(&format!("{TRAIN} --epochs 1 --init run --data a.csv --out again"));
}

#[test]
fn initial_weights_of_unknown_origin_need_a_voucher() {
    let (scratch, ..) = memorized("");
    // Renaming the key of the description leaves a bare state dict.
    let mut bare = scratch.read("run/model.safetensors");
    let key = bare.windows(8).position(|it| it == b"\"gengap.").unwrap();
    bare[key + 1] = b'x';
    scratch.write("bare.safetensors", bare);
    let only = "--only holdout_certificate";
    let tune =
        format!("{TRAIN} --epochs 1 --init bare.safetensors --data a.csv --seed 1 --out tuned");
    for line in [&tune, "measure tuned"] {
        let found = &scratch.json(&format!("{line} {only}"))["measures"]["holdout_certificate"];
        assert!(found["skipped"].as_str().unwrap().contains("--trust-init"), "{found}");
    }
    let vouched = scratch.json(&format!("{tune} {only} --trust-init"));
    assert_eq!(vouched["measures"]["holdout_certificate"]["status"], "certified");
    scratch.json("verify tuned");
}

#[test]
fn nor_is_a_rounded_copy_of_it() {
    let (scratch, mut own, _) = memorized("");
    own.iter_mut().flat_map(|row| &mut row.0).for_each(|it| *it = (*it * 100.0).round() / 100.0);
    scratch.write("b.csv", table(&own));
    let tune = format!("{TRAIN} --epochs 1 --init run --data b.csv --seed 1 --out tuned");
    scratch.run(&tune).failed(2, &["near copies"]);
    std::fs::remove_file(scratch.path("a.csv")).unwrap();
    for line in [&tune, "measure tuned"] {
        let found = &scratch.json(&format!("{line} --only holdout_certificate"))["measures"];
        assert!(found["holdout_certificate"]["skipped"].as_str().unwrap().contains("--init"));
    }
}

#[test]
fn a_studys_best_run_pays_for_the_choice_on_the_test_file_that_chose_it() {
    let scratch = Scratch::new();
    (0..)
        .zip(["a.csv", "b.csv", "c.csv"])
        .for_each(|(seed, it)| scratch.write(it, table(&rows(60, seed))));
    let run = "data = 'a.csv', test = 'b.csv', arch = 'linear', epochs = 1, only = 'margin'";
    let study = format!("keep_weights = true\nrun = {{ {run} }}\ngrid = {{ seed = [0, 1, 2, 3] }}");
    scratch.write("s.toml", study);
    scratch.json("sweep s.toml --out study");
    let run = std::fs::read_dir(scratch.path("study/runs")).unwrap().next().unwrap().unwrap();
    let run = format!("study/runs/{}", run.file_name().display());
    let delta = |file: &str| {
        let record = scratch.json(&format!("certify {run} --holdout {file} --out on-{file}"));
        assert_eq!(scratch.json(&format!("verify on-{file}"))["verified"], true);
        record["measures"]["holdout_certificate"]["details"]["delta"].clone()
    };
    assert_eq!([delta("b.csv"), delta("c.csv")], [0.0125, 0.05]);
}

#[test]
fn a_run_of_format_1_needs_its_own_examples_for_a_holdout() {
    let scratch = Scratch::with("table-1");
    scratch.run("certify run --holdout seen.csv --missing mean").failed(2, &["repeat training"]);
    std::fs::rename(scratch.path("seen.csv"), scratch.path("moved.csv")).unwrap();
    scratch
        .run("certify run --holdout moved.csv")
        .failed(2, &["training examples are needed", "--data"]);
    scratch.run("certify run --holdout fresh.csv --data moved.csv").succeeded();
}

#[test]
fn a_common_case_is_not_counted_once() {
    let (scratch, mut own) = (Scratch::new(), rows(400, 0));
    own[..200].iter_mut().for_each(|row| row.0.fill(0.0));
    scratch.write("mixed.csv", table(&own));
    let record = scratch.json(&format!("{TRAIN} --data mixed.csv --out mixed"));
    assert_eq!([&record["train"]["examples"], &record["test"]["examples"]], [320, 80]);
    let first = own[0].clone();
    own[..200].fill(first);
    scratch.write("same.csv", table(&own));
    scratch
        .run(&format!("{TRAIN} --data same.csv --out same"))
        .failed(2, &["200 of", "--allow-repeats"]);
}

#[test]
fn overlapping_windows_are_split_by_time_alone_and_give_no_guarantee() {
    let (scratch, moments) = (Scratch::new(), rows(430, 0));
    let window = |some: &[Row]| (some.iter().map(|it| it.0[0]).collect(), some[0].1);
    let all: Vec<Row> = moments.windows(30).map(window).collect();
    let mixed = shuffled(&all, &mut stream(0, "windows", 0));
    let parts = [&all[..], &all[..270], &all[300..], &mixed[..300], &mixed[300..]];
    for (name, part) in ["all", "early", "late", "most", "rest"].into_iter().zip(parts) {
        scratch.write(&format!("{name}.csv"), table(part));
    }
    for data in ["all.csv", "most.csv --test rest.csv"] {
        scratch
            .run(&format!("{TRAIN} --data {data} --out run"))
            .failed(2, &["overlapping windows"]);
    }
    let record = scratch.json(&format!("{TRAIN} --data early.csv --test late.csv --out run"));
    assert!(record["gap"].is_object() && least_certified(&record) == 1.0, "{record}");
    for line in
        ["certify run --holdout late.csv", "certify --data all.csv --arch mlp:8 --out other"]
    {
        scratch.run(line).failed(2, &["overlapping windows"]);
    }
}

#[test]
fn an_ignored_column_still_shows_its_groups() {
    let (scratch, mut own) = (Scratch::new(), rows(400, 0));
    for (name, size) in [("visits.csv", 8), ("people.csv", 1)] {
        let labels = Vec::from_iter(own.iter().map(|row| row.1));
        for (at, row) in own.iter_mut().enumerate() {
            (row.0[0], row.1) = ((at / size) as f64, labels[at / size * size]);
        }
        scratch.write(name, table(&own));
    }
    let line = |options: &str| format!("{TRAIN} --overwrite --out run --data {options}");
    scratch.run(&line("visits.csv --ignore x0")).failed(2, &["\"x0\"", "--group"]);
    for options in ["visits.csv --group x0", "people.csv --ignore x0"] {
        scratch.run(&line(options)).succeeded();
    }
}

#[test]
fn several_coarse_columns_show_their_groups() {
    let (scratch, mut own, draws) = (Scratch::new(), rows(600, 0), &mut stream(0, "patients", 0));
    for visits in own.chunks_mut(5) {
        let traits = [40, 2, 6, 5].map(|levels| f64::from(draws.random_range(0..levels)));
        let label = visits[0].1;
        visits.iter_mut().for_each(|row| *row = ([&traits[..], &row.0[..2]].concat(), label));
    }
    scratch.write("a.csv", table(&shuffled(&own, draws)));
    scratch.run(&format!("{TRAIN} --data a.csv --out run")).failed(2, &["\"x0\"", "--group"]);
}

#[test]
fn a_run_whose_data_is_gone_is_not_compared_on_a_rounded_copy_of_it() {
    let (scratch, mut own, _) = memorized("");
    scratch.json(&format!("{TRAIN} --data a.csv --epochs 1 --out other"));
    own.iter_mut().flat_map(|row| &mut row.0).for_each(|it| *it = (*it * 100.0).round() / 100.0);
    scratch.write("rounded.csv", table(&own));
    scratch.write("fresh.csv", table(&rows(200, 1)));
    std::fs::remove_file(scratch.path("a.csv")).unwrap();
    scratch.run("compare run other --data rounded.csv").failed(2, &["near copies"]);
    assert_eq!(scratch.json("compare run other --data fresh.csv")["examples"], 200);
}

#[test]
fn no_copy_of_a_model_is_tested_on_what_it_was_trained_on() {
    let (scratch, mut own, _) = memorized("");
    scratch.json("export run --to model.onnx");
    scratch.write("fresh.csv", table(&rows(200, 1)));
    for model in ["model.onnx", "run/model.safetensors"] {
        let line = format!("measure {model} --only margin --data a.csv");
        scratch
            .run(&format!("{line} --test-fraction 0.4 --seed 2"))
            .failed(2, &["trained on some"]);
        assert!(error(&scratch.json(&format!("{line} --test fresh.csv")), "test") > 0.4);
    }
    own.iter_mut().flat_map(|row| &mut row.0).for_each(|it| *it = (*it * 100.0).round() / 100.0);
    scratch.write("rounded.csv", table(&own));
    scratch.run("measure run --data rounded.csv --test-fraction 0.5").failed(2, &["near copies"]);
}

#[test]
fn an_id_shows_groups_across_two_files_and_as_an_unnamed_index() {
    let (scratch, labels) = (Scratch::new(), Vec::from_iter(rows(100, 9).iter().map(|it| it.1)));
    let visits = |count: usize, seed: u64, first: f64| {
        let row = |(at, row): (usize, Row)| {
            ([&[first + (at % 100) as f64], &row.0[..8]].concat(), labels[at % 100])
        };
        table(&Vec::from_iter(rows(count, seed).into_iter().enumerate().map(row)))
    };
    scratch.write("train.csv", visits(100, 0, 0.0));
    scratch.write("same.csv", visits(100, 1, 0.0));
    scratch.write("other.csv", visits(100, 1, 500.0));
    let line = format!("{TRAIN} --overwrite --out run --data");
    scratch
        .run(&format!("{line} train.csv --ignore x0 --test same.csv"))
        .failed(2, &["x0", "--group"]);
    scratch.run(&format!("{line} train.csv --ignore x0 --test other.csv")).succeeded();
    scratch.write("indexed.csv", visits(400, 0, 0.0).replacen("x0", "", 1));
    scratch.run(&format!("{line} indexed.csv")).failed(2, &["index", "--group"]);
}

#[test]
fn initial_weights_meet_their_own_columns() {
    let (scratch, ..) = memorized("");
    scratch.write("b.csv", table(&rows(200, 1)).replacen("x0,x1,", "x1,x0,", 1));
    scratch
        .run(&format!("{TRAIN} --init run --data b.csv --out tuned"))
        .failed(2, &["another place"]);
}

#[test]
fn initial_weights_meet_inputs_that_are_prepared_as_theirs_were() {
    let (scratch, ..) = memorized("--normalize none");
    scratch.write("b.csv", table(&rows(200, 1)));
    let line = format!("{TRAIN} --init run --data b.csv --out tuned");
    scratch.run(&line).failed(2, &["trained with --normalize none"]);
    scratch.run(&format!("{line} --normalize none")).succeeded();
}

#[test]
fn a_time_series_is_tested_on_a_later_stretch_and_gives_no_guarantee() {
    let (scratch, mut own) = (Scratch::new(), coin_flips(900, 5, &mut stream(0, "sensors", 0)));
    for at in 1..own.len() {
        let (before, label) = (own[at - 1].0.clone(), own[at / 25 * 25].1);
        own[at].0.iter_mut().zip(before).for_each(|(now, before)| *now += 0.98 * before);
        own[at].1 = label;
    }
    scratch.write("all.csv", table(&own));
    scratch.write("early.csv", table(&own[..450]));
    scratch.write("late.csv", table(&own[450..]));
    let line = "train --arch linear --epochs 2 --out run --data";
    scratch.run(&format!("{line} all.csv")).failed(2, &["successive readings", "--test"]);
    let record = scratch.json(&format!("{line} early.csv --test late.csv"));
    assert_eq!((&record["test"]["examples"], least_certified(&record)), (&450.into(), 1.0));
}
