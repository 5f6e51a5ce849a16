//! `gengap measure` on run folders and weight files.

use serde_json::Value;

use crate::command::Scratch;

const FINDINGS: [&str; 8] =
    ["classes", "train", "test", "gap", "history", "layers", "measures", "train_margins"];

#[track_caller]
fn assert_same_findings(found: &Value, expected: &Value) {
    FINDINGS.iter().for_each(|&part| assert_eq!(found[part], expected[part], "{part}"));
}

fn warns(record: &Value, words: &str) -> bool {
    record["warnings"].as_array().unwrap().iter().any(|it| it.as_str().unwrap().contains(words))
}

/// Rows of two numbers, a text and a label. `start` makes other rows.
pub fn table(start: usize) -> String {
    let row = |i: usize| {
        let (a, b) = (i * 37 % 101, i * 53 % 89);
        format!("{a},{b}.5,{},{}\n", ["x", "y", "z"][i % 3], if a > b { "more" } else { "less" })
    };
    (start..start + 120).map(row).fold("a,b,kind,label\n".to_owned(), |text, row| text + &row)
}

#[test]
fn a_run_folder_gives_its_own_record_again() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table(0));
    for options in [
        "--data digits --arch mlp:12 --limit 200 --classes 4,7 --symmetrize --random-labels 0.1 \
         --loss squared --dropout 0.25 --no-bias --seed 5",
        "--data digits --arch conv:2,pool,dense:8 --limit 100",
        "--data t.csv --arch mlp:8,8 --seed 3",
        "--data t.csv --arch mlp:8 --label a --task regression --range 0,100 --lr 0.0001",
    ] {
        let trained = scratch.json(&format!("train {options} --epochs 3 --out run --overwrite"));
        let measured = scratch.json("measure run");
        assert_same_findings(&measured, &trained);
        let mut spec = measured["spec"].as_object().unwrap().clone();
        assert_eq!(spec.remove("model").unwrap(), "run");
        assert_eq!(Value::from(spec), trained["spec"]);
    }
}

#[test]
fn a_runs_data_may_move_and_other_data_is_taken_whole() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table(0));
    scratch.write("other.csv", table(500));
    let trained = scratch.json("train --data t.csv --arch mlp:8 --limit 50 --seed 2 --out run");
    let split = "train --data t.csv --test other.csv --arch mlp:8 --limit 50 --out split";
    let split = scratch.json(split);
    let other = scratch.json("measure run --data other.csv");
    assert_eq!((&other["train"]["examples"], &other["test"]), (&120.into(), &Value::Null));
    assert!(warns(&other, "not the ones that this model was trained on"));
    assert!(other["warning_kinds"].as_array().unwrap().contains(&"other_data".into()));

    std::fs::rename(scratch.path("t.csv"), scratch.path("moved.csv")).unwrap();
    std::fs::remove_file(scratch.path("other.csv")).unwrap();
    let without = scratch.json("measure run");
    assert!(warns(&without, "give --data") && without["train"].is_null());
    assert_eq!(without["measures"]["distance"], trained["measures"]["distance"]);
    assert_same_findings(&scratch.json("measure run --data moved.csv --seed 9"), &trained);
    let untested = scratch.json("measure split --data moved.csv");
    assert!(warns(&untested, "test data cannot be read") && untested["train"] == split["train"]);
    scratch.run("measure run --data t.csv").failed(2, &["t.csv", "no such file"]);
}

#[test]
fn a_bare_file_gets_weight_only_measures() {
    let scratch = Scratch::with("cases");
    let line = "measure trained.safetensors --init init.safetensors --data digits.npz";
    let (bare, chain) = (scratch.json(line), scratch.json(&format!("{line} --arch mlp:24,16")));
    assert!(warns(&bare, "the data was not used"));
    assert!(bare["measures"]["path_norm_l2"]["skipped"].as_str().unwrap().contains("--arch"));
    for id in ["parameters", "distance", "weight_norm", "stable_rank_sum"] {
        assert!(bare["measures"][id]["value"].is_number(), "{id}");
        assert_eq!(bare["measures"][id]["value"], chain["measures"][id]["value"], "{id}");
    }
    let only = scratch.json(&format!("{line} --arch mlp --only ramp_loss,parameters --margin 1e9"));
    assert_eq!(only["measures"].as_object().unwrap().len(), 2);
    assert!(only["measures"]["ramp_loss"]["value"].as_f64().unwrap() > 0.999);
}

#[test]
fn bad_options_are_named() {
    let scratch = Scratch::with("cases");
    scratch.write("narrow.csv", "a,b,label\n1,2,0\n3,4,1\n");
    for (options, words) in [
        ("--only margn", &["did you mean margin"][..]),
        ("--dropout 1", &["--dropout"]),
        ("--arch cnn:4", &["ONNX"]),
        ("--arch mlp:3", &["[24, 16, 10]"]),
        ("--arch mlp --test digits.npz", &["--data"]),
        ("--arch mlp --data narrow.csv", &["narrow.csv", "[2]", "0.weight", "[24, 64]"]),
        ("--init nested.pt", &["nested.pt"]),
    ] {
        scratch.run(&format!("measure trained.safetensors {options}")).failed(2, words);
    }
    scratch.run("measure digits.npz").failed(2, &["--data"]);
}

#[test]
fn out_keeps_a_record_and_a_report_and_harms_no_weights() {
    let scratch = Scratch::with("cases");
    let record = scratch.json("measure trained.safetensors --out kept");
    assert_eq!(serde_json::from_slice::<Value>(&scratch.read("kept/record.json")).unwrap(), record);
    assert!(String::from_utf8(scratch.read("kept/report.html")).unwrap().contains("<svg"));
    scratch.json("measure trained.safetensors --out kept --only parameters");
    scratch.run("measure init.safetensors --out kept").failed(2, &["--overwrite"]);
    scratch.json("measure init.safetensors --out kept --overwrite");
    scratch.run("measure kept").failed(2, &["not the model"]);

    scratch.write("hub/model.safetensors", scratch.read("trained.safetensors"));
    scratch.run("measure hub --out hub --overwrite").failed(2, &["model.safetensors"]);
    assert_eq!(scratch.read("hub/model.safetensors"), scratch.read("trained.safetensors"));
}
