//! Folders and files that an earlier release wrote. Checkpoints, trained certificates, completed
//! matrices and Slurm's lists have their fixtures beside their commands' other tests.

use serde_json::Value;

use crate::command::Scratch;

fn stored(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_slice(&scratch.read(file)).unwrap()
}

/// The numbers under a header. Another CPU may round them otherwise.
fn column(csv: &str) -> Vec<f64> {
    csv.lines().skip(1).map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_close = found.iter().zip(wanted).all(|(a, b)| (a - b).abs() < tolerance);
    assert!(found.len() == wanted.len() && is_close, "{found:?} ≠ {wanted:?}");
}

/// The run is a regression on a table with a text column and a missing value.
#[test]
fn a_run_on_a_table_and_its_export_predict_as_they_did() {
    let scratch = Scratch::with("table-1");
    let wanted = column(&String::from_utf8(scratch.read("predictions.csv")).unwrap());
    for model in ["run", "model.onnx"] {
        let found = scratch.run(&format!("predict {model} fresh.csv")).succeeded();
        assert_close(&column(&found), &wanted, 1e-3);
    }
    let (then, now) = (stored(&scratch, "run/record.json"), scratch.json("measure run"));
    let [then, now] = [then, now].map(|record| [record["test"]["rmse"].as_f64().unwrap()]);
    assert_close(&now, &then, 1e-3);
    scratch.run("export run --to model.onnx").succeeded();
}

#[test]
fn a_measured_models_folder_is_drawn_and_known_again() {
    let scratch = Scratch::with("table-1");
    assert_eq!(scratch.json("report measured")["runs"], 1);
    let page = String::from_utf8(scratch.read("measured/report.html")).unwrap();
    assert!(page.contains("weight_norm"));
    let id = stored(&scratch, "measured/record.json")["id"].clone();
    assert_eq!(scratch.json("measure run --out measured")["id"], id);
}

#[test]
fn a_holdout_certificate_still_verifies() {
    assert_eq!(Scratch::with("table-1").json("verify holdout")["verified"], true);
}

/// The measurements are of this matrix, without noise.
#[test]
fn a_sensed_matrix_opens() {
    let scratch = Scratch::with("sensing-1");
    let factors = gengap::completion::open_factors(&scratch.path("run")).unwrap();
    let found: Vec<f64> = (0..6).map(|cell| factors.entry(cell / 2, cell % 2)).collect();
    assert_close(&found, &[2.0, 1.0, -2.0, -1.0, 1.0, 0.5], 0.02);
    let mut then = stored(&scratch, "run/record.json");
    then["findings"] = serde_json::json!([]);
    assert_eq!(scratch.json("measure run"), then);
}

#[test]
fn a_reproductions_trials_are_reused_and_judged() {
    let scratch = Scratch::with("reproduction-1");
    assert_eq!(scratch.json("rank out/results.csv --settings arch")["runs"], 2);
    let found = scratch.json("reproduce three-layer --study mine.toml --out out");
    assert_eq!([&found["trials"], &found["reused"]], [2, 2]);
    assert!(found["claims"].to_string().contains("from 2.271 at width 2 to 2.228 at width 3"));
}

/// The run is a regression, whose hold-out certificate has made it clip to 0,12.
#[test]
fn format_2_opens_with_its_examples_its_range_and_its_certificates() {
    let scratch = Scratch::with("run-2");
    let wanted = column(&String::from_utf8(scratch.read("predictions.csv")).unwrap());
    assert_close(&column(&scratch.run("predict run fresh.csv").succeeded()), &wanted, 1e-3);
    assert!(wanted.contains(&12.0));
    let again = scratch.run("train --data a.csv --arch mlp:3 --epochs 30 --only margin --out run");
    assert!(again.stderr.contains("already finished"), "{}", again.stderr);
    scratch.run("verify held").succeeded();
    scratch.run("verify certified").succeeded();
    std::fs::rename(scratch.path("a.csv"), scratch.path("b.csv")).unwrap();
    scratch.run("certify run --holdout b.csv").failed(2, &["repeat training examples"]);
}
