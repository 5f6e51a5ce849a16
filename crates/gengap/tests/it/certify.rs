//! `gengap certify --data`, and what the other commands make of its folder.

use serde_json::Value;

use crate::command::Scratch;

const IDS: [&str; 3] =
    ["pac_bayes_certificate", "disintegrated_certificate", "holdout_certificate"];
pub const SMALL: &str = "certify --data digits --limit 400 --epochs 20 --posterior-epochs 30";

pub fn number(record: &Value, id: &str, name: &str) -> f64 {
    let entry = &record["measures"][id];
    entry.get(name).unwrap_or(&entry["details"][name]).as_f64().unwrap()
}

fn spent(record: &Value) -> f64 {
    let details = record["measures"].as_object().unwrap().values().map(|it| &it["details"]);
    details.flat_map(|it| [&it["delta"], &it["delta_draws"]]).filter_map(Value::as_f64).sum()
}

/// The error of what `predict` says for the test split of digits.
fn predicted_error(scratch: &Scratch, model: &str) -> f64 {
    let measured = scratch.json(&format!("measure {model} --data digits --only parameters"));
    let predicted = scratch.run(&format!("predict {model} digits")).succeeded();
    assert_eq!(predicted.lines().count(), 1798);
    measured["test"]["error"].as_f64().unwrap()
}

#[test]
fn digits_get_a_tight_certificate_that_verifies() {
    let scratch = Scratch::new();
    let record = scratch.json("certify --data digits --arch mlp:100 --out run");
    for id in IDS {
        assert!(number(&record, id, "value") < 0.1, "{id}");
        assert_eq!(number(&record, id, "examples"), 1147.0);
    }
    assert_eq!(record["measures"][IDS[0]]["status"], "certified");
    assert!((spent(&record) - 0.05).abs() < 1e-12);
    assert_eq!(record["train"]["examples"], 3823);
    assert_eq!(record["test"]["error"], number(&record, IDS[0], "test_error"));
    assert_eq!(predicted_error(&scratch, "run"), number(&record, IDS[1], "test_error"));
    let of_prior = predicted_error(&scratch, "run/prior.safetensors");
    assert_eq!(of_prior, number(&record, IDS[2], "test_error"));
    assert_eq!(scratch.json("verify run")["verified"], true);
    scratch.run("export run --to drawn.onnx").succeeded();

    let again = scratch.run("certify --data digits --arch mlp:100 --out run");
    assert!(again.stderr.contains("already finished"));
    let text = again.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    let page = String::from_utf8(scratch.read("run/report.html")).unwrap();
    for words in
        ["at least 1 − 0.05", "draws new weights", "0.02 + 0.005", "tighter", "independently"]
    {
        assert!(text.contains(words) && page.contains(words), "{words} is not in {text}");
    }
    assert!(page.contains("What each bound is made of"));
}

#[test]
fn random_labels_get_no_certificate() {
    for prior in ["0", "0.5"] {
        let line =
            format!("{SMALL} --arch mlp:50 --random-labels 1 --prior-fraction {prior} --out run");
        let record = Scratch::new().json(&line);
        for entry in record["measures"].as_object().unwrap().values() {
            assert!(entry["value"].as_f64().unwrap() >= 0.88, "{entry}");
        }
    }
}

#[test]
fn data_free_priors_suit_dense_and_convolutional_networks() {
    for (arch, block) in [("linear --loss squared", 1.0), ("mlp:16", 1.0), ("conv:4,pool", 16.0)] {
        let scratch = Scratch::new();
        let options = "--data digits --classes 0,1 --limit 300 --prior-fraction 0 --epochs 60";
        let record = scratch.json(&format!("certify {options} --arch {arch} --out run"));
        assert!(number(&record, IDS[0], "value") < 0.3, "{arch}: {record}");
        assert!(number(&record, IDS[0], "kl") > 1.0 && record["measures"].get(IDS[2]).is_none());
        assert_eq!(number(&record, IDS[0], "block"), block);
        assert!((spent(&record) - 0.05).abs() < 1e-12);
        assert_eq!(scratch.json("verify run")["verified"], true);
    }
}

#[test]
fn edge_features_follow_the_model_or_are_refused() {
    let scratch = Scratch::new();
    let record = scratch.json(&format!("{SMALL} --arch mlp:20 --features edges --out run"));
    assert_eq!(predicted_error(&scratch, "run"), number(&record, IDS[1], "test_error"));
    assert_eq!(scratch.json("measure run --only parameters")["warnings"], serde_json::json!([]));
    scratch.run("export run --to drawn.onnx").failed(2, &["--features"]);
    scratch
        .run(&format!("{SMALL} --arch cnn:8 --features edges --out b"))
        .failed(2, &["linear or mlp"]);
}

/// A table whose row `at` is replaced by `row`, if it is one of `changed`.
fn table(changed: &[usize]) -> String {
    let row = |at: usize| match changed.contains(&at) {
        true => format!("{},,violet,{}\n", 900 + at, at % 2),
        false => format!(
            "{},{},{},{}\n",
            at % 2 * 50 + at % 37,
            at % 11,
            ["red", "blue"][at % 3 % 2],
            at % 2
        ),
    };
    ["size,age,colour,label\n".to_owned()].into_iter().chain((0..200).map(row)).collect()
}

#[test]
fn nothing_of_the_bounds_examples_reaches_the_prior_or_its_preprocessing() {
    let scratch = Scratch::new();
    let run = |name: &str, changed: &[usize]| {
        scratch.write(&format!("{name}.csv"), table(changed));
        let options = "--test-fraction 0 --missing mean --dropout auto --stop-loss 0.3 --epochs 9";
        scratch.json(&format!("certify --data {name}.csv --arch mlp:8 {options} --out {name}"));
        // Only the fingerprint and the sketch of all the examples may differ.
        let prior = scratch.read(&format!("{name}/prior.safetensors"));
        let at = prior.windows(10).position(|bytes| bytes == b"trained_on").unwrap();
        let weights = 8 + u64::from_le_bytes(prior[..8].try_into().unwrap()) as usize;
        [&prior[8..at], &prior[weights..]].concat()
    };
    let first = run("first", &[]);
    let manifest: Value = serde_json::from_slice(&scratch.read("first/certificate.json")).unwrap();
    let bound: Vec<usize> = serde_json::from_value(manifest["bound_examples"].clone()).unwrap();
    assert!(bound.len() == 60 && run("second", &bound) == first);
    let of_prior = (0..200).find(|row| !bound.contains(row)).unwrap();
    assert!(run("third", &[of_prior]) != first);

    let free = "certify --data first.csv --arch linear --prior-fraction 0 --epochs 2 --out free";
    scratch.run(free).failed(2, &["\"colour\"", "--prior-fraction"]);
    for option in ["--normalize standard", "--missing mean"] {
        scratch.run(&format!("{free} --ignore colour {option}")).failed(2, &[option]);
    }
    let record = scratch.json(&format!("{free} --ignore colour"));
    assert!(record["warnings"][0].as_str().unwrap().contains("not standardized"));
}

#[test]
fn threads_change_nothing_and_another_delta_trains_nothing() {
    let scratch = Scratch::new();
    let line = format!("{SMALL} --arch conv:2,pool --posterior-layers 2 --limit 150");
    let first = scratch.json(&format!("{line} --threads 1 --out a"));
    assert_eq!(first["measures"], scratch.json(&format!("{line} --threads 3 --out b"))["measures"]);
    let shared = scratch.run(&format!("{line} --best-of 10 --out b --json"));
    assert!(shared.stderr.contains("already trained"));
    let shared: Value = serde_json::from_str(&shared.stdout).unwrap();
    assert!((spent(&shared) - 0.005).abs() < 1e-12);
    assert!(IDS.iter().all(|id| number(&shared, id, "value") > number(&first, id, "value")));
    assert_eq!(scratch.read("a/model.safetensors"), scratch.read("b/model.safetensors"));
    assert_eq!(scratch.json("verify b")["verified"], true);
}

#[test]
fn what_cannot_be_certified_is_refused_before_anything_is_written() {
    let scratch = Scratch::new();
    let refusals = [
        ("--prior-fraction 1", "below 1"),
        ("--prior-fraction -0.1", "at least 0"),
        ("--limit 20", "needs 8 examples"),
        ("--delta 0", "--delta"),
        ("--best-of 0", "--best-of"),
        ("--posterior-layers 0", "--posterior-layers"),
        ("--init trained.safetensors", "--holdout"),
        ("--symmetrize", "random signs"),
        ("--task regression", "--range"),
        ("--all", "gengap measure"),
        ("--arch mlp", "mlp:100"),
        ("--features edges --normalize standard", "--normalize"),
    ];
    for (options, words) in refusals {
        scratch.run(&format!("{SMALL} --arch linear {options} --out run")).failed(2, &[words]);
    }
    scratch.run("certify .").failed(2, &["--holdout"]);
    assert!(!scratch.path("run").exists());
}

#[test]
fn a_sweep_shares_delta_among_its_trials_even_as_it_grows() {
    let scratch = Scratch::new();
    for seeds in [vec![0], vec![0, 1, 2]] {
        let run = "data = 'digits', limit = 200, arch = 'linear', epochs = 5, posterior_epochs = 5";
        let grid = format!("prior_fraction = [0.0, 0.5], seed = {seeds:?}");
        scratch.write(
            "s.toml",
            format!("command = 'certify'\nrun = {{ {run} }}\ngrid = {{ {grid} }}"),
        );
        scratch.json("sweep s.toml --out study");
        let (table, mut total) =
            (String::from_utf8(scratch.read("study/results.csv")).unwrap(), 0.0);
        assert!(table.contains(IDS[0]) && table.lines().count() == 1 + 2 * seeds.len());
        for line in table.lines().skip(1) {
            let folder = format!("study/runs/{}", line.split(',').next().unwrap());
            total += spent(
                &serde_json::from_slice(&scratch.read(&format!("{folder}/record.json"))).unwrap(),
            );
            assert_eq!(scratch.json(&format!("verify {folder}"))["verified"], true);
        }
        assert!((total - 0.05).abs() < 1e-12);
    }
}

#[test]
fn a_rate_that_was_chosen_is_recorded_as_such() {
    let scratch = Scratch::new();
    let record = scratch.json(&format!("{SMALL} --arch mlp:8 --dropout auto --out auto"));
    assert_eq!(record["chosen"][0], "dropout");
    assert_eq!(scratch.json("measure auto --only parameters")["chosen"][0], "dropout");
}
