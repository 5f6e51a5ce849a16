//! What the certified bounds say of trained networks.

use serde_json::Value;

use crate::command::Scratch;

fn certified(record: &Value) -> Vec<(&String, f64)> {
    let measures = record["measures"].as_object().unwrap().iter();
    let bounds = measures
        .filter(|(id, entry)| entry["status"] == "certified" && *id != "holdout_certificate");
    bounds.map(|(id, entry)| (id, entry["value"].as_f64().unwrap())).collect()
}

#[test]
fn memorized_random_labels_get_no_certified_bound_below_the_error() {
    for (options, chance) in [("", 0.9), ("--classes 3,8 --loss squared --no-bias", 0.5)] {
        let record = Scratch::with("cases").json(&format!(
            "train --data digits.npz --limit 100 --random-labels 1 --arch mlp:256 --optimizer adam \
             --lr 0.003 --epochs 400 --out run {options}"
        ));
        assert!(record["train"]["error"].as_f64().unwrap() <= 0.02);
        let (bounds, error) = (certified(&record), record["test"]["error"].as_f64().unwrap());
        assert_eq!(bounds.len(), 3);
        for (id, bound) in bounds {
            assert!(
                bound >= error.max(chance) && record["measures"][id]["vacuous"] == true,
                "{id}"
            );
        }
    }
}

#[test]
fn an_easy_problem_gets_a_guarantee_unless_its_table_is_standardized() {
    let scratch = Scratch::new();
    let rows = (0..20_000).map(|i| {
        let (class, a, b) = (i % 7 % 2, f64::from(i).sin(), f64::from(3 * i).cos());
        format!("{:.3},{b:.3},{class}\n", f64::from(2 * class - 1) + 0.3 * a)
    });
    scratch.write("easy.csv", format!("a,b,label\n{}", String::from_iter(rows)));
    let train = "train --data easy.csv --arch mlp:8 --loss squared --epochs 2";

    let record = scratch.json(&format!("{train} --normalize none --out plain"));
    let bound = &record["measures"]["whitened_path_bound"];
    assert!(bound["status"] == "certified" && bound["vacuous"] == false, "{bound}");
    let error = record["test"]["error"].as_f64().unwrap();
    assert!(certified(&record).iter().all(|&(_, bound)| bound > error));

    let record = scratch.json(&format!("{train} --out standardized"));
    let bound = &record["measures"]["whitened_path_bound"];
    assert!(certified(&record).is_empty());
    assert!(bound["skipped"].as_str().unwrap().contains("standardized"));
}

#[test]
fn a_bound_that_the_test_error_contradicts_is_not_certified() {
    let scratch = Scratch::new();
    for (name, reversed) in [("a.csv", 0), ("b.csv", 1)] {
        let row = |i: i32| format!("{},{}\n", 2 * (i % 2) - 1, (i + reversed) % 2);
        scratch.write(name, format!("a,label\n{}", String::from_iter((0..7500).map(row))));
    }
    let options =
        "--data a.csv --test b.csv --arch mlp:8 --loss squared --epochs 2 --normalize none";
    let record = scratch.json(&format!("train {options} --out run"));
    let reason = record["measures"]["whitened_path_bound"]["skipped"].as_str().unwrap();
    assert!(reason.contains("the test error is well above it"));
    let shown = scratch.run(&format!("certify {options} --posterior-epochs 1 --out c")).succeeded();
    assert!(shown.contains("Not certified") && !shown.contains("at most"), "{shown}");
    scratch.run("verify c").failed(1, &["none of its bounds stands"]);
}

#[test]
fn initial_weights_certify_only_if_gengap_drew_them_or_the_user_vouches() {
    let scratch = Scratch::with("cases");
    let line = "measure trained.safetensors --arch mlp --init init.safetensors --data digits.npz";
    let count = |line: &str| certified(&scratch.json(line)).len();
    assert_eq!([count(line), count(&format!("{line} --trust-init"))], [0, 2]);

    // The trained weights, a little changed, under the description of those that were drawn.
    scratch.json("train --data digits --classes 0,1 --arch linear --epochs 60 --out run");
    let (mut forged, trained) =
        (scratch.read("run/init.safetensors"), scratch.read("run/model.safetensors"));
    let (end, bytes) = (forged.len(), 4 * 130);
    forged[end - bytes..].copy_from_slice(&trained[trained.len() - bytes..]);
    forged[end - 12] ^= 64;
    scratch.write("forged.safetensors", forged);
    let bound = |more: &str| {
        let record = scratch.json(&format!("measure run --init forged.safetensors {more}"));
        record["measures"]["distance_bound"].clone()
    };
    assert!(bound("")["skipped"].as_str().unwrap().contains("--trust-init"));
    assert!(bound("--trust-init")["value"].as_f64().unwrap() < 0.2);
}

#[test]
fn a_start_that_was_trained_certifies_no_distance() {
    let scratch = Scratch::new();
    let ids = |init: &str, out: &str| {
        let record = scratch
            .json(&format!("train --data digits --arch mlp:32 --epochs 8 {init} --out {out}"));
        certified(&record).iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>().join(" ")
    };
    let all = "distance_bound rademacher_bound whitened_path_bound";
    assert_eq!(ids("", "first"), all);
    assert_eq!(ids("--init first/init.safetensors", "again"), all);
    assert_eq!(ids("--init first/model.safetensors", "second"), "whitened_path_bound");
    assert_eq!(ids("--init second/init.safetensors", "third"), "whitened_path_bound");
    scratch.json("export first --to first.onnx");
    assert_eq!(ids("--init first.onnx", "exported"), "whitened_path_bound");
    let distance = |line: &str| scratch.json(line)["measures"]["distance"]["value"].as_f64();
    assert_eq!(distance("measure first --init first.onnx"), Some(0.0));
    let count = |line: &str| certified(&scratch.json(line)).len();
    assert_eq!(
        ["measure first", "measure second", "measure again --init second"].map(count),
        [3, 1, 1]
    );
}

#[test]
fn a_bound_on_squared_error_that_the_test_data_contradicts_is_not_certified() {
    let scratch = Scratch::new();
    for (name, target) in [("a.csv", 0.05), ("b.csv", 0.95)] {
        let rows = (1..2300).map(|i| format!("{},{target}\n", i % 7));
        scratch.write(name, format!("a,y\n0,0.06\n{}", String::from_iter(rows)));
    }
    let train = "train --data a.csv --test b.csv --arch mlp:2 --epochs 20 --weight-decay 0.01 \
                 --task regression --normalize none --out run";
    for (range, why) in [("0,1", "well above it"), ("0,0.1", "outside --range")] {
        let record = scratch.json(&format!("{train} --range {range}"));
        let bound = &record["measures"]["whitened_path_bound"];
        assert!(bound["skipped"].as_str().unwrap().contains(why));
    }
}

#[test]
fn an_imported_model_is_not_certified_on_data_that_was_standardized_for_it() {
    let scratch = Scratch::with("cases");
    let line = "measure trained.safetensors --arch mlp --init init.safetensors --data digits.npz \
                --margin 1 --trust-init";
    assert_eq!(certified(&scratch.json(line)).len(), 2);
    assert_eq!(certified(&scratch.json(&format!("{line} --normalize standard"))), []);
}
