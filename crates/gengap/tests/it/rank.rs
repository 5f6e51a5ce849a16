//! `rank` and `report`, on tables and on folders of records.

use serde_json::{Value, json};

use crate::command::Scratch;

const TABLE: &str = "\
name,width,lr,train_error,gap,backwards,good,restates_width,constant
a,8,0.1,0.2,0.01,-1,10,8,1
b,8,0.20,0.2,0.02,-2,20,8,1
c,16,1e-1,0.0,0.03,-3,30,16,1
d,16,0.2,0.0,0.04,-4,40,16,1
";

fn scores<'a>(ranking: &'a Value, measure: &str) -> &'a Value {
    let all = ranking["ranking"].as_array().unwrap();
    all.iter().find(|scores| scores["measure"] == measure).unwrap()
}

/// A sweep's folder in which the gap and `good` rise with width and `bad` falls.
fn sweep() -> Scratch {
    let scratch = Scratch::new();
    for (width, depth, seed) in (0..12).map(|run| (8 << (run / 4), 1 + run / 2 % 2, run % 2)) {
        let gap = f64::from(4 * width + 2 * depth + seed) / 200.0;
        let record = json!({
            "format": 1,
            "spec": {"arch": format!("mlp:{}", vec![width.to_string(); depth as usize].join(",")),
                     "data": "</script><b>", "seed": seed},
            "classes": 2,
            "train": {"examples": 100, "loss": 0.1, "error": 0.0},
            "test": {"examples": 1000, "loss": 0.2, "error": gap},
            "gap": {"loss": 0.1, "error": gap},
            "measures": {
                "bad": {"status": "measure", "value": 1.0 / gap},
                "good</script><b>": {"status": "measure", "value": gap * gap},
                "huge": {"status": "measure", "log10": 400.0 + f64::from(width)},
                "absent": {"skipped": "no"},
            },
        });
        scratch
            .write(&format!("sweep/runs/{width}-{depth}-{seed}/record.json"), record.to_string());
    }
    scratch
}

#[test]
fn a_table_is_ranked_best_first() {
    let scratch = Scratch::new();
    scratch.write("t.csv", TABLE);
    let ranking = scratch.json("rank t.csv --settings width,lr");
    let order: Vec<_> =
        ranking["ranking"].as_array().unwrap().iter().map(|r| &r["measure"]).collect();
    assert_eq!(order, ["good", "restates_width", "train_error", "backwards"]);
    for (measure, granulated, cmi) in
        [("good", 1.0, 1.0), ("restates_width", 0.5, 0.0), ("backwards", -1.0, 1.0)]
    {
        assert_eq!(scores(&ranking, measure)["granulated_tau"], granulated);
        assert_eq!(scores(&ranking, measure)["cmi"], cmi);
    }
    assert_eq!(ranking["format"], 1);
    assert!(ranking["skipped"]["constant"].is_string());
    assert!(scratch.run("rank t.csv").succeeded().contains("good follows the gap most closely"));

    assert_eq!(scratch.json("rank t.csv --max-train-error 0.01")["runs"], 2);
    assert_eq!(scores(&scratch.json("rank t.csv --target BACKWARDS"), "good")["kendall_tau"], -1.0);
}

#[test]
fn a_few_runs_get_no_interval_and_a_test_score_is_no_measure() {
    let scratch = Scratch::new();
    scratch.write("t.csv", TABLE.replace("good", "test_error"));
    let ranking = scratch.json("rank t.csv");
    assert_eq!(ranking["ranking"][0]["measure"], "width");
    assert!(!ranking["ranking"].to_string().contains("interval"));
    assert!(ranking["warnings"].to_string().contains("4 runs are too few"));
    for name in ["test_error", "gap_rmse", "Val Acc", "testError", "generalization gap"] {
        scratch.write("t.csv", TABLE.replace("good", name));
        assert!(scratch.json("rank t.csv")["skipped"][name].to_string().contains("test data"));
    }
    scratch
        .write("t.csv", "train_error,gap,final,spectral_gap\n.1,.1,.2,1\n.3,.2,.5,2\n.2,.4,.6,3\n");
    let ranking = scratch.json("rank t.csv");
    assert!(ranking["skipped"]["final"].is_string());
    assert_eq!(ranking["ranking"][0]["measure"], "spectral_gap");
    let enough = sweep().json("rank sweep");
    assert!(scores(&enough, "bad")["kendall_tau_interval"].is_array());
}

#[test]
fn runs_that_differ_in_many_settings_are_listed_by_name() {
    let scratch = Scratch::new();
    for (name, run) in [("first", 1), ("second", 2)] {
        let record = json!({
            "format": 1,
            "spec": {"lr": run, "epochs": run, "momentum": run, "limit": run, "batch_size": run},
            "gap": {"loss": 0.1, "rmse": 0.125 * f64::from(run)},
        });
        scratch.write(&format!("{name}/record.json"), record.to_string());
    }
    let table = scratch.run("report first second").succeeded();
    assert!(
        table.lines().any(|line| line.contains("second") && line.contains("0.2500")),
        "{table}"
    );
}

#[test]
fn bad_tables_are_refused_by_place() {
    let scratch = Scratch::new();
    scratch.write("t.csv", TABLE);
    scratch.run("rank t.csv --target gpa").failed(2, &["t.csv", "\"gap\"", "--target"]);
    scratch.run("rank t.csv --settings widht").failed(2, &["t.csv", "\"width\""]);
    scratch.run("rank t.csv --target constant").failed(2, &["t.csv", "differ"]);
    scratch.run("rank t.csv --max-train-loss 1").failed(2, &["t.csv", "train_loss"]);
    scratch.write("slip.csv", TABLE.replace("30", "3O"));
    scratch.run("rank slip.csv").failed(2, &["slip.csv", "line 4", "\"good\""]);
    scratch.run("rank nowhere").failed(2, &["nowhere"]);
}

#[test]
fn a_sweep_is_ranked_by_width_and_depth_with_seeds_as_repeats() {
    let scratch = sweep();
    scratch.write("sweep/runs/cut/record.json", "{\"format\": 1, \"spe");
    let ranking = scratch.json("rank sweep --threads 1");
    assert_eq!(ranking["settings"], json!(["width", "depth"]));
    assert_eq!((&ranking["runs"], &ranking["test_examples"]), (&json!(12), &json!(1000)));
    assert_eq!(ranking["ranking"][0]["kendall_tau"], 1.0);
    assert_eq!(scores(&ranking, "bad")["worst_sign_error"], 1.0);
    assert_eq!(scores(&ranking, "log10_huge")["tau_by_setting"]["depth"], 0.0);
    assert!(ranking["warnings"][0].as_str().unwrap().contains("cut"));
    assert_eq!(ranking, scratch.json("rank sweep --threads 2 --target Gap"));
    assert_eq!(scratch.json("rank sweep --settings arch")["settings"], json!(["arch"]));
}

#[test]
fn a_study_page_has_its_charts_without_scripts_and_keeps_names_as_text() {
    let scratch = sweep();
    assert_eq!(scratch.json("report sweep sweep/runs/8-1-0 --out all.html")["runs"], 12);
    let page = String::from_utf8(scratch.read("all.html")).unwrap();
    for chart in ["gap by width", "gap by depth", "Kendall’s τ", "gap against bad"] {
        assert!(page.contains(&format!("aria-label=\"{chart}\"")), "{chart}");
    }
    assert!(!page.contains("</script><b>") && page.contains("&lt;/script&gt;&lt;b&gt;"));
}

#[test]
fn a_report_replaces_only_a_report() {
    let scratch = sweep();
    for folder in ["sweep", "sweep", "sweep/runs/8-1-0"] {
        scratch.run(&format!("report {folder}")).succeeded();
        assert!(scratch.path(folder).join("report.html").exists());
    }
    scratch.write("notes.txt", "mine");
    scratch.run("report sweep --out notes.txt").failed(2, &["notes.txt", "--out"]);
    assert_eq!(scratch.read("notes.txt"), b"mine");
    scratch.run("report notes.txt").failed(2, &["notes.txt", "--target"]);
}

#[test]
fn a_report_says_what_its_numbers_are_of() {
    let scratch = sweep();
    let both = |options: &str| {
        let table = scratch.run(&format!("report sweep {options}")).succeeded();
        let page = String::from_utf8(scratch.read("sweep/report.html")).unwrap();
        table + page.split("<script>").next().unwrap()
    };
    let plain = both("");
    assert!(plain.contains("over seeds") && plain.contains("Best test error"));
    let pooled = both("--settings width --target test_error");
    assert!(!pooled.contains("over seeds") && !pooled.contains("Against the gap"));

    let scores = json!({"examples": 9, "loss": 4.0, "rmse": 2.0, "mae": 1.0});
    let regression = json!({"format": 1, "spec": {}, "train": scores, "test": scores});
    scratch.write("sweep/runs/other/record.json", regression.to_string());
    let mixed = both("");
    assert!(mixed.contains("test error or RMSE") && !mixed.contains("Best test"));
    scratch.run("rank sweep").failed(2, &["RMSE", "each task"]);
}

/// Twelve runs, with a line for each.
fn runs(head: &str, line: impl Fn(u32) -> String) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("t.csv", (0..12).fold(head.to_owned(), |text, run| text + "\n" + &line(run)));
    scratch
}

#[test]
fn a_measure_of_a_few_runs_does_not_lead() {
    let scratch = runs("gap,norm,pair,half,huge", |run| {
        let cell =
            |count, lacking: &str| if run < count { run.to_string() } else { lacking.into() };
        format!("{run},{},{},{},{}", run ^ 1, cell(2, "-"), cell(7, "None"), cell(11, "-inf"))
    });
    let ranking = scratch.json("rank t.csv");
    let order =
        Vec::from_iter(ranking["ranking"].as_array().unwrap().iter().map(|it| &it["measure"]));
    assert_eq!(order, ["norm", "huge", "half"]);
    assert_eq!(scores(&ranking, "huge")["runs"], 12);
    assert!(ranking["skipped"]["pair"].as_str().unwrap().contains("only 2 runs"));
}

#[test]
fn errors_are_not_pooled_with_rmses() {
    let kinds = [["0.1,", ",2.5"], ["classification,1", "Regression,1"]];
    for (head, cells) in ["train_error,train_rmse", "task,epochs"].into_iter().zip(kinds) {
        let line = |run| format!("{run},{},{}", run % 5, cells[run as usize / 6]);
        runs(&format!("gap,norm,{head}"), line).run("rank t.csv").failed(2, &["t.csv", "RMSE"]);
    }
}

#[test]
fn a_setting_spelt_two_ways_is_one() {
    let ranked = |first: &str| {
        let optimizer = |run| if run == 0 { first } else { ["sgd", "adam"][run as usize % 2] };
        let line =
            |run| format!("{},{},{},{}", optimizer(run), run / 2, run * 5 % 12, run * run % 7);
        runs("optimizer,width,gap,norm", line).json("rank t.csv --settings optimizer,width")
    };
    assert_eq!(ranked("SGD "), ranked("sgd"));
}

#[test]
fn two_models_of_one_name_are_neither_seeds_nor_a_ranking() {
    let scratch = Scratch::new();
    for (name, gap) in [("small", 0.1), ("large", 0.2)] {
        let record = json!({
            "format": 1,
            "spec": {"model": "model.safetensors"},
            "gap": {"loss": 0.1, "rmse": gap},
            "measures": {"margin": {"status": "measure", "value": gap}},
        });
        scratch.write(&format!("{name}/record.json"), record.to_string());
    }
    let table = scratch.run("report small large").succeeded();
    assert!(table.contains("large") && table.contains("No measure can be ranked"), "{table}");
    assert!(!table.contains("over seeds"));
}

#[test]
fn a_loggers_gap_has_the_sign_and_the_unit_of_its_scores() {
    let scratch = Scratch::new();
    let rank = |header: &str, train: f64, test: f64| {
        let row = |at: i32| format!("{at},{train},{}\n", test - f64::from(at) / 100.0);
        scratch.write("r.csv", format!("depth,{header}\n{}", String::from_iter((1..9).map(row))));
        "rank r.csv"
    };
    for (header, score) in [
        ("train_neg_log_loss,test_neg_log_loss", -0.1),
        ("accuracy,val_accuracy", 0.9),
        ("train top1-acc,val top1-acc", 0.9),
        ("train_1-error,val_1-error", 0.9),
    ] {
        assert_eq!(scratch.json(rank(header, score, score))["ranking"][0]["kendall_tau"], 1.0);
    }
    for header in
        ["train_1-acc,val_1-acc", "train_ppl,val_ppl", "train_one_minus_acc,val_one_minus_acc"]
    {
        assert_eq!(scratch.json(rank(header, 0.1, 0.3))["ranking"][0]["kendall_tau"], -1.0);
    }
    scratch.run(rank("train_acc,val_acc", 90.0, 0.9)).failed(2, &["percent"]);
}

#[test]
fn a_log_of_epochs_and_accuracies_in_two_units_are_refused() {
    let log = runs("epoch,gap,norm", |row| format!("{},{},{}", row % 6, row * 5 % 12, row % 7));
    log.run("rank t.csv").failed(2, &["\"epoch\"", "checkpoints"]);
    log.run("rank t.csv --settings epoch").succeeded();
    let stopped = runs("epoch,gap", |row| format!("{},{row}", row * row % 11));
    stopped.run("rank t.csv").succeeded();
    let mixed = runs("train_acc,val_acc,norm", |row| {
        let unit = if row < 6 { 1.0 } else { 100.0 };
        format!("{},{},{row}", 0.95 * unit, (0.8 + f64::from(row) / 100.0) * unit)
    });
    mixed.run("rank t.csv").failed(2, &["percent in some rows"]);
    let crashed = runs("train_acc,val_acc,norm", |row| {
        format!("0.9,{},{row}", if row == 3 { -1.0 } else { 0.8 })
    });
    crashed.run("rank t.csv").failed(2, &["line 5", "failed run"]);
    let negated = runs("train_loss,test_loss,norm", |row| format!("-0.1,-0.{},{row}", 20 + row));
    negated.run("rank t.csv").failed(2, &["whether more is better"]);
    let signs = runs("train_acc,val_acc,val_balanced_acc,norm", |row| {
        format!("99%,{}.5%,0.5,{row}", 80 - row)
    });
    assert_eq!(signs.json("rank t.csv")["ranking"][0]["kendall_tau"], 1.0);
    let some = runs("gap,norm", |row| format!("{row}{},{row}", if row == 4 { "" } else { "%" }));
    some.run("rank t.csv").failed(2, &["line 6", "percent sign"]);
    let dice = runs("train_dice,val_dice,norm", |row| format!("0.9,0.{},{row}", 80 - row));
    assert_eq!(dice.json("rank t.csv")["ranking"][0]["kendall_tau"], 1.0);
}

#[test]
fn a_gap_of_the_opposite_sign_is_refused() {
    let line = |sign: &'static str| move |row| format!("90,{},{sign}{row},{row}", 90 - row);
    let header = "train_acc,val_acc,gap,norm";
    runs(header, line("-")).run("rank t.csv").failed(2, &["negate it"]);
    assert_eq!(runs(header, line("")).json("rank t.csv")["ranking"][0]["kendall_tau"], 1.0);
    runs("train_loss,val_loss,gap,norm", line("-")).run("rank t.csv").succeeded();
}

#[test]
fn runs_on_two_versions_of_one_file_are_not_pooled() {
    let scratch = Scratch::new();
    for (run, modulus) in [3, 3, 3, 5].into_iter().enumerate() {
        let row = |at: usize| {
            format!("{},{}\n", (at as f64).sin(), usize::from(at.is_multiple_of(modulus)))
        };
        scratch.write("a.csv", format!("x,label\n{}", String::from_iter((0..80).map(row))));
        let options = format!("--seed {run} --limit {} --out runs/{run}", 40 + run);
        scratch.json(&format!("train --data a.csv --arch linear --epochs 1 {options}"));
        if run == 2 {
            scratch.run("report runs").succeeded();
        }
    }
    scratch.run("rank runs").failed(2, &["the data changed"]);
}

#[test]
fn measuring_a_run_again_leaves_the_ranking_alone() {
    let scratch = Scratch::new();
    let train = |width: u32, seed: u32, more: &str| {
        scratch.json(&format!(
            "train --data digits --limit 60 --epochs 3 --arch mlp:{width} --seed {seed} --out all/{width}-{seed} {more}"
        ))
    };
    for (width, seed) in [(4, 0), (4, 1), (8, 0), (8, 1), (16, 0), (16, 1)] {
        train(width, seed, "");
    }
    let ranked = || scores(&scratch.json("rank all"), "weight_norm").clone();
    let before = ranked();
    train(4, 0, "--delta 0.01");
    scratch.json("measure all/8-1 --out all/again");
    assert_eq!(ranked(), before);
}

#[test]
fn runs_that_predict_other_columns_are_not_pooled() {
    let scratch = Scratch::new();
    let rows = (0..80).map(|at| format!("{},{},{}\n", f64::from(at).sin(), at % 2, at / 3 % 2));
    scratch.write("t.csv", format!("x,a,b\n{}", String::from_iter(rows)));
    for (own, other) in [("a", "b"), ("b", "a")] {
        scratch.json(&format!(
            "train --data t.csv --label {own} --ignore {other} --arch linear --out all/{own}"
        ));
    }
    scratch.run("rank all").failed(2, &["predict", "--settings"]);
}

#[test]
fn equal_gaps_stay_tied_whatever_their_scores() {
    let line = |run: u32| {
        let (train, gap) = (90 + run * 7 % 10, 2 + run % 3);
        format!("{},{},{gap}", train as f32 * 0.01, (train - gap) as f32 * 0.01)
    };
    assert_eq!(
        runs("train_acc,val_acc,exact", line).json("rank t.csv")["ranking"][0]["kendall_tau"],
        1.0
    );
}

#[test]
fn a_run_that_crashed_is_not_ranked_by_its_last_score() {
    let line = |gap: &'static str| {
        move |run| match run {
            4 => format!("crashed,{run},{gap}"),
            _ => format!("finished,{run},0.{run:02}"),
        }
    };
    runs("State,norm,gap", line("0.9")).run("rank t.csv").failed(2, &["line 6", "did not finish"]);
    assert_eq!(
        runs("State,norm,gap", line("")).json("rank t.csv")["ranking"][0]["kendall_tau"],
        1.0
    );
}

#[test]
fn short_names_of_test_scores_and_their_differences_are_no_measures() {
    let line = |row| format!("90,{},{row},{row},{}", 90 - row, row % 5);
    let found = runs("train_bleu,val_bleu,acc_diff,te_loss,norm", line).json("rank t.csv");
    let ranked = found["ranking"].as_array().unwrap().iter().map(|it| &it["measure"]);
    assert_eq!(Vec::from_iter(ranked.filter(|it| *it != "train_bleu")), ["norm"]);
}
