//! Guarantees for any predictor: tables of results, groups, comparisons and disagreement.

use gengap_core::random::{Rng, normal, stream};
use serde_json::Value;

use crate::command::Scratch;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn rows(header: &str, count: usize, row: impl FnMut(usize) -> String) -> String {
    format!("{header}\n{}\n", Vec::from_iter((0..count).map(row)).join("\n"))
}

#[test]
fn a_table_of_predictions_gets_the_exact_bound_and_verifies() {
    let scratch = Scratch::new();
    scratch.write("p.csv", rows("y,model", 100, |at| ["cat,Cat", "dog,dog "][at % 2].into()));
    let record = scratch.json("certify p.csv --label y --out c");
    // With no error in n examples, the bound is 1 − δ^(1/n).
    let bound = &record["measures"]["holdout_certificate"];
    assert!((number(&bound["value"]) - (1.0 - 0.05_f64.powf(0.01))).abs() < 1e-9);
    assert_eq!(scratch.json("verify c")["certificates"][0]["status"], "certified");
    let losses = String::from_utf8(scratch.read("c/losses.json")).unwrap();
    scratch.write("c/losses.json", losses.replacen("0.0", "1.0", 1));
    assert_eq!(scratch.run("verify c").status, Some(1));
}

#[test]
fn bad_tables_of_results_are_refused_with_the_cause() {
    let scratch = Scratch::new();
    scratch.write("l.csv", rows("loss", 50, |at| format!("{}", at as f64 / 10.0)));
    scratch.run("certify l.csv").failed(2, &["l.csv", "1.1", "--range"]);
    let bound = &scratch.json("certify l.csv --range 0,5")["measures"]["holdout_certificate"];
    assert!((2.45..3.3).contains(&number(&bound["value"])), "{bound}");
    scratch.write("g.csv", rows("user,loss", 50, |at| format!("u{},0.25", at % 4)));
    scratch.run("certify g.csv --group user").failed(2, &["4 groups"]);
    scratch.write("c.csv", rows("y,a,b", 50, |at| ["0,0,no", "1,1,yes"][at % 2].into()));
    scratch.run("compare c.csv --label y").failed(2, &["\"b\"", "other classes"]);
    scratch.run("compare c.csv").failed(2, &["--label"]);
}

#[test]
fn nothing_in_a_table_of_results_is_dropped_merged_or_ignored_in_silence() {
    let scratch = Scratch::new();
    scratch.write("l.csv", rows("loss", 50, |at| ["0.25", "\"\""][at % 2].into()));
    scratch.run("certify l.csv").failed(2, &["line 3", "no loss"]);
    scratch.write("p.csv", rows("churn,a,b", 50, |at| ["0,0,1", "1,0,1"][at % 2].into()));
    for line in ["compare p.csv", "certify p.csv --columns a"] {
        scratch.run(line).failed(2, &["--label", "--range 0,1"]);
    }
    scratch.write("f.csv", rows("f1_old,f1_new", 50, |_| "0.2,0.8".into()));
    scratch.run("compare f.csv").failed(2, &["more is better"]);
    for option in ["--classes", "--limit"] {
        scratch.run(&format!("compare p.csv --label churn {option} 1")).failed(2, &[option]);
    }
    // Each class is taken for the other in half of its rows.
    for ([a, b], more) in
        [(["b", "B"], "--spelling exact"), (["1234567890123456001", "1234567890123456002"], "")]
    {
        let row = |at: usize| format!("{},{}", [a, b][at % 2], [a, b][at / 2 % 2]);
        scratch.write("c.csv", rows("y,model", 100, row));
        let line = "certify c.csv --label y --header yes";
        assert_eq!(scratch.json(&format!("{line} {more}"))["test"]["error"], 0.5);
        assert_eq!(scratch.run(line).status, Some(if more.is_empty() { 0 } else { 2 }));
    }
}

#[test]
fn a_paired_interval_tells_apart_what_the_separate_ones_cannot() {
    let (scratch, draws) = (Scratch::new(), &mut stream(0, "paired", 0));
    let table = rows("user,a,<b>", 3000, |at| {
        let point = draws.random::<f64>();
        format!("u{},{},{}", at / 30, u8::from(point < 0.2), u8::from(point < 0.225))
    });
    scratch.write("l.csv", table);
    let found = scratch.json("compare l.csv --range 0,1 --ignore user --out c");
    let (models, pair) = (&found["models"], &found["pairs"][0]);
    assert!(number(&models[0]["upper"]) > number(&models[1]["lower"]));
    assert!(number(&pair["lower"]) < -0.025 && (-0.025..0.0).contains(&number(&pair["upper"])));
    let difference = number(&models[0]["mean"]) - number(&models[1]["mean"]);
    assert!((number(&pair["difference"]) - difference).abs() < 1e-12);
    let page = String::from_utf8(scratch.read("c/report.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;"));
    let grouped = scratch.json("compare l.csv --range 0,1 --group user");
    assert_eq!(grouped["groups"], 100);
    assert!(number(&grouped["pairs"][0]["upper"]) > number(&pair["upper"]));
}

#[test]
fn named_groups_stay_on_one_side_and_unnamed_ones_are_refused() {
    let (scratch, draws) = (Scratch::new(), &mut stream(0, "groups", 0));
    let own =
        Vec::from_iter((0..150).map(|_| (normal(draws), normal(draws), draws.random_range(0..2))));
    let table = rows("customer,age,income,amount,label", 1500, |at| {
        let (age, income, label) = own[at % 150];
        format!("c{},{age},{income},{},{label}", at % 150, normal(draws))
    });
    scratch.write("t.csv", table);
    let fit = "--data t.csv --arch mlp:64,64 --epochs 40 --lr 0.05 --delta 1e-3";
    scratch.run(&format!("train {fit} --ignore customer --out a")).failed(2, &["--group"]);
    for command in ["train", "certify"] {
        let record = scratch.json(&format!("{command} {fit} --group customer --out {command}"));
        let bound = &record["measures"]["holdout_certificate"];
        assert!(number(&bound["value"]) > 0.5 && bound["details"]["unit"] == "group", "{bound}");
        assert_eq!(number(&record["test"]["examples"]) % 10.0, 0.0);
        assert_eq!(scratch.json(&format!("verify {command}"))["verified"], true);
    }
    scratch.run("certify train --holdout t.csv").failed(2, &["t.csv"]);
}

#[test]
fn disagreement_certifies_a_network_that_saw_every_label() {
    let scratch = Scratch::new();
    let fit = "--data digits --arch mlp:32 --epochs 8 --lr 0.05";
    let one = scratch.json(&format!("certify {fit} --certificate holdout --delta 0.025 --out c"));
    let all = scratch.json(&format!("certify {fit} --delta 0.025 --out all"));
    let held = |record: &Value| number(&record["measures"]["holdout_certificate"]["value"]);
    assert!(held(&one) < held(&all) && one["measures"]["pac_bayes_certificate"]["value"].is_null());
    assert_eq!(scratch.json("verify c")["certificates"][0]["delta"], 0.025);

    scratch.json(&format!("train {fit} --seed 1 --out run"));
    let record = scratch.json("certify run --via c --unlabeled digits --delta 0.025 --out d");
    let bound = &record["measures"]["disagreement_certificate"];
    let [own, other] =
        ["run", "c"].map(|it| scratch.run(&format!("predict {it} digits")).succeeded());
    let differ = own.lines().zip(other.lines()).filter(|(a, b)| a != b).count() as f64 / 1797.0;
    assert!((differ + 0.003..differ + 0.02).contains(&(number(&bound["value"]) - held(&one))));
    assert_eq!(bound["details"]["total_delta"], 0.05);
    assert_eq!(scratch.json("verify d")["verified"], true);

    scratch.json(&format!("train {fit} --classes 0,1,2 --out three"));
    scratch.run("certify three --via c --unlabeled digits").failed(2, &["classes"]);
    scratch.run("compare run three --data digits").failed(2, &["class"]);
    let compared = scratch.json("compare run c --data digits --out both");
    let test = &scratch.json(&format!("train {fit} --seed 1 --out run"))["test"];
    assert_eq!(compared["models"][0]["mean"], test["error"]);
}

#[test]
fn models_of_different_columns_are_neither_compared_nor_certified_by_one_another() {
    let (scratch, draws) = (Scratch::new(), &mut stream(0, "two labels", 0));
    for file in ["old.csv", "new.csv"] {
        let row = |_| {
            let [a, b] = [(); 2].map(|()| normal(draws));
            format!("{a},{b},{},{}", u8::from(a > 0.0), u8::from(a + b > 0.0))
        };
        scratch.write(file, rows("a,b,fraud,churn", 200, row));
    }
    for [own, other] in [["fraud", "churn"], ["churn", "fraud"]] {
        scratch.json(&format!(
            "train --data old.csv --label {own} --ignore {other} --arch linear --out {own}"
        ));
    }
    for line in
        ["compare churn fraud --data new.csv", "certify churn --via fraud --unlabeled new.csv"]
    {
        scratch.run(line).failed(2, &["predicts the column"]);
    }
}

#[test]
fn the_other_columns_of_a_table_of_results_can_refute_it() {
    let scratch = Scratch::new();
    let line = "certify p.csv --label y --columns pred";
    let row = |id: usize, split: &str| format!("{id},{split},{},{}", id % 2, id % 3 % 2);
    let header = "user_id,split,y,pred";
    scratch.write("p.csv", rows(header, 200, |at| row(at, "test")));
    assert_eq!(scratch.json(line)["test"]["examples"], 200);
    scratch.write("p.csv", rows(header, 200, |at| row(at, if at < 50 { "val" } else { "Train" })));
    scratch.run(line).failed(2, &["line 52", "training example"]);
    scratch.write("p.csv", rows(header, 200, |at| row(at % 40, "test")));
    scratch.run(line).failed(2, &["user_id", "--group"]);
    scratch.run(&format!("{line} --group user_id")).succeeded();
    for (name, trained) in [("is_train", "True"), ("is_valid", "0")] {
        scratch.write("p.csv", rows(&header.replace("split", name), 200, |at| row(at, trained)));
        scratch.run(line).failed(2, &[name, "training example"]);
    }
    for header in [",note,y,pred", "sample,note,y,pred"] {
        scratch.write("p.csv", rows(header, 200, |at| row(at % 40, "-")));
        scratch.run(line).failed(2, &["repeat"]);
        // An index that starts again in each batch names no example.
        scratch.write("p.csv", rows(header, 200, |at| format!("{},-,{},1", at % 41, at % 2)));
        assert_eq!(scratch.json(line)["test"]["examples"], 200);
    }
    scratch.write("p.csv", "y,pred,count\n0,0,80\n0,1,9\n1,0,6\n1,1,5\n");
    scratch.run(line).failed(2, &["several examples"]);
    scratch.write("p.csv", rows("y,pred", 90, |at| format!("{},1", [0, 1, -100][at % 3])));
    scratch.run(line).failed(2, &["-100"]);
}

#[test]
fn what_was_appended_to_a_table_of_results_is_no_example() {
    let scratch = Scratch::new();
    let first = rows("y,a,b", 50, |at| ["cat,cat,dog", "dog,dog,dog"][at % 2].into());
    let line = "certify p.csv --label y --columns a --header yes";
    scratch.write("p.csv", format!("{first}Y,A,B\ncat,cat,cat\n"));
    let test = &scratch.json(line)["test"];
    assert_eq!((number(&test["examples"]), number(&test["error"])), (51.0, 0.0));
    scratch.write("p.csv", format!("{first}y,b,a\ncat,dog,cat\n"));
    scratch.run(line).failed(2, &["line 52", "another order"]);
    for end in ["accuracy,100%,50%", "truth,first,second"] {
        scratch.write("p.csv", format!("{first}{end}\n"));
        scratch.run(line).failed(2, &["example 51", "summary"]);
    }
}

#[test]
fn a_class_under_two_names_is_one_or_refused() {
    let scratch = Scratch::new();
    let line = "certify p.csv --label y --header yes";
    scratch.write("p.csv", rows("y,a", 100, |at| ["+ve,'+ve", "-ve,'-ve"][at % 2].into()));
    assert_eq!(scratch.json(line)["test"]["error"], 0.0);
    scratch.write("p.csv", rows("y,a", 100, |at| if at < 5 { "-1,0" } else { "1,1" }.into()));
    scratch.run(&format!("{line} --task classification")).failed(2, &["in its place"]);
    let exact = format!("{line} --task classification --spelling exact");
    assert_eq!(scratch.json(&exact)["test"]["error"], 0.05);
}

#[test]
fn padding_is_no_class_and_a_last_mistake_no_total() {
    let scratch = Scratch::new();
    scratch.write("p.csv", rows("y,a", 60, |at| ["B,B", "O,B", "[PAD],[PAD]"][at % 3].into()));
    scratch.run("certify p.csv --label y --header yes").failed(2, &["line 4", "padding"]);
    scratch
        .write("l.csv", rows("loss_a,loss_b", 50, |at| format!("{0},{0}", u8::from(at % 49 == 0))));
    assert_eq!(scratch.json("certify l.csv --columns loss_a")["test"]["examples"], 50);
}

#[test]
fn groups_beside_predictions_are_found_under_any_name() {
    let (scratch, mut stream) = (Scratch::new(), stream(0, "patients", 0));
    let labels = Vec::from_iter((0..2000).map(|_| u8::from(stream.random_bool(0.5))));
    // Either each patient has one label and there is no error, or every eighth patient is all errors.
    let results: [&dyn Fn(usize) -> [u8; 2]; 2] =
        [&|at| [labels[at / 50]; 2], &|at| [labels[at], labels[at] ^ u8::from(at / 50 % 8 == 3)]];
    let ids: [fn(usize) -> String; 3] = [
        |at| format!("scans/patient{}_slice{}.png", at / 50, at % 50),
        |at| format!("P{}_V{}", at / 50, at % 50),
        |at| (at / 50).to_string(),
    ];
    let line = "certify p.csv --label y --ignore source";
    for (result, id) in results.into_iter().flat_map(|result| ids.map(|id| (result, id))) {
        let row = |id: String, [label, own]: [u8; 2]| format!("{id},{label},{own}");
        scratch.write("p.csv", rows("source,y,model", 2000, |at| row(id(at), result(at))));
        scratch.run(line).failed(2, &["--group"]);
        scratch
            .write("p.csv", rows("source,y,model", 2000, |at| row(id(at), result(at * 51 % 2000))));
        assert_eq!(scratch.json(line)["test"]["examples"], 2000);
    }
}

#[test]
fn a_stacked_table_of_losses_is_refused_with_a_few_rows_more() {
    let scratch = Scratch::new();
    let loss = |at: usize| if at < 1000 { at % 100 } else { at } as f64 / 2000.0;
    scratch.write("l.csv", rows("loss", 1003, |at| loss(at).to_string()));
    scratch.run("certify l.csv").failed(2, &["appended to itself"]);
}
