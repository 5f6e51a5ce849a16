//! What the certified bounds say of trained networks.

use serde_json::Value;

use crate::command::Scratch;

fn certified(record: &Value) -> Vec<(&String, f64)> {
    let measures = record["measures"].as_object().unwrap().iter();
    let bounds = measures.filter(|(_, entry)| entry["status"] == "certified");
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
    assert!(certified(&record).is_empty() && bound["status"] == "estimate");
    assert!(bound["note"].as_str().unwrap().contains("standardized"));
}

#[test]
fn a_bound_that_the_test_error_contradicts_is_not_certified() {
    // The rule is reversed in the file's last rows, which --limit leaves out of training.
    let scratch = Scratch::new();
    let rows = (0..20_000).map(|i| format!("{},{}\n", 2 * (i % 2) - 1, (i + i / 10_000) % 2));
    scratch.write("sorted.csv", format!("a,label\n{}", String::from_iter(rows)));
    let record = scratch.json(
        "train --data sorted.csv --limit 7500 --arch mlp:8 --loss squared --epochs 2 \
         --normalize none --out run",
    );
    let bound = &record["measures"]["whitened_path_bound"];
    assert!(bound["status"] == "estimate" && bound["vacuous"] == false, "{bound}");
    assert!(bound["note"].as_str().unwrap().contains("the test error is well above it"));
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
    let is_mixed = |line: &str| scratch.run(line).stderr.contains("only one of the model");
    let pairs = [("first.onnx", "first"), ("first", "first.onnx"), ("first.onnx", "first.onnx")];
    let mixed = pairs.map(|(model, init)| is_mixed(&format!("measure {model} --init {init}")));
    assert_eq!(mixed, [true, true, false]);
    let count = |line: &str| certified(&scratch.json(line)).len();
    assert_eq!(
        ["measure first", "measure second", "measure again --init second"].map(count),
        [3, 1, 1]
    );
}

#[test]
fn a_bound_on_squared_error_that_the_test_data_contradicts_is_not_certified() {
    let scratch = Scratch::new();
    let rows = (1..6000).map(|i| format!("{},{}\n", i % 7, if i < 3000 { 0.05 } else { 0.95 }));
    scratch.write("sorted.csv", format!("a,y\n0,0.06\n{}", String::from_iter(rows)));
    let train = "train --data sorted.csv --limit 2300 --arch mlp:2 --epochs 20 --weight-decay 0.01 \
                 --normalize none --out run";
    for (range, why) in [("0,1", "well above it"), ("0,0.1", "outside --range")] {
        let record = scratch.json(&format!("{train} --range {range}"));
        let bound = &record["measures"]["whitened_path_bound"];
        assert!(bound["status"] == "estimate" && bound["note"].as_str().unwrap().contains(why));
    }
}

#[test]
fn an_imported_model_is_not_certified_on_data_that_was_standardized_for_it() {
    let scratch = Scratch::with("cases");
    let line = "measure trained.safetensors --arch mlp --init init.safetensors --data digits.npz \
                --margin 1";
    assert_eq!(certified(&scratch.json(line)).len(), 2);
    assert_eq!(certified(&scratch.json(&format!("{line} --normalize standard"))), []);
}
