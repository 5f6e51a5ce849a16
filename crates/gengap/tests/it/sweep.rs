//! `sweep` on this machine, and `demo`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use gengap_core::random::{Rng, stream};
use serde_json::json;

use crate::command::{Outcome, Scratch};

/// A folder with a small table, and a study of it whose `[run]` table goes on with `rest`.
pub fn study(rest: &str) -> Scratch {
    let scratch = Scratch::new();
    let row = |i: u32| format!("{},{},{}\n", i * 7 % 23, i * 5 % 17, (i * 7 % 23 + i % 5) / 14);
    scratch.write("points.csv", "a,b,y\n".to_owned() + &(0..200).map(row).collect::<String>());
    rewrite(&scratch, rest);
    scratch
}

pub fn rewrite(scratch: &Scratch, rest: &str) {
    scratch.write("s.toml", format!("[run]\ndata = 'points.csv'\n{rest}\n"));
}

/// The finished runs' records. They hold timings, so a run that is done again changes its own.
pub fn records(scratch: &Scratch, out: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let runs = fs::read_dir(scratch.path(out).join("runs")).into_iter().flatten();
    let files = runs.map(|run| run.unwrap().path().join("record.json"));
    files.filter_map(|file| Some((file.clone(), fs::read(file).ok()?))).collect()
}

pub fn results(scratch: &Scratch, out: &str) -> Vec<BTreeMap<String, String>> {
    let mut table = csv::Reader::from_path(scratch.path(out).join("results.csv")).unwrap();
    table.deserialize().map(Result::unwrap).collect()
}

fn has_kept(now: &BTreeMap<PathBuf, Vec<u8>>, before: &BTreeMap<PathBuf, Vec<u8>>) -> bool {
    before.iter().all(|(file, record)| now.get(file) == Some(record))
}

const GRID: &str = "epochs = 3\n[grid]\narch = ['mlp:4', 'mlp:8']\nseed = [0, 1]";

#[test]
fn a_trial_is_the_run_that_train_makes() {
    let scratch = study(GRID);
    assert_eq!(scratch.json("sweep s.toml --out out --threads 2")["runs"], 4);
    let alone = scratch.json("train --data points.csv --epochs 3 --arch mlp:8 --seed 1 --out run");
    let (row, id) = (&results(&scratch, "out")[3], alone["id"].as_str().unwrap());
    assert_eq!([&row["run"], &row["arch"], &row["seed"]], [id, "mlp:8", "1"]);
    assert_eq!(row["gap"].parse().ok(), alone["gap"]["error"].as_f64());
    assert_eq!(
        row["path_norm_l2"].parse().ok(),
        alone["measures"]["path_norm_l2"]["value"].as_f64()
    );
    let weights = scratch.read(&format!("out/runs/{id}/model.safetensors"));
    assert_eq!(weights, scratch.read("run/model.safetensors"));

    scratch.json("sweep s.toml --out single --threads 1");
    assert_eq!(scratch.read("out/results.csv"), scratch.read("single/results.csv"));
}

#[test]
fn only_what_is_new_or_damaged_runs() {
    let scratch = study(GRID);
    scratch.json("sweep s.toml --out out");
    let (mut before, table) = (records(&scratch, "out"), results(&scratch, "out"));
    let (cut, record) = before.pop_first().unwrap();
    fs::write(&cut, &record[..record.len() / 2]).unwrap();
    let (unmarked, _) = before.pop_first().unwrap();
    fs::write(&unmarked, "").unwrap();
    fs::remove_file(unmarked.with_file_name(".gengap")).unwrap();
    assert_eq!(scratch.json("sweep s.toml --out out")["reused"], 2);
    assert_eq!(results(&scratch, "out"), table);

    rewrite(&scratch, &GRID.replace("[0, 1]", "[2, 1, 0]\nlr = 1e-2"));
    let forecast = scratch.json("sweep s.toml --out out --dry-run");
    assert_eq!(
        (&forecast["due"], &forecast["trials"][1]["state"]),
        (&json!(2), &json!("finished"))
    );
    let grown = scratch.json("sweep s.toml --out out");
    assert_eq!((&grown["runs"], &grown["reused"]), (&json!(6), &json!(4)));
    assert!(has_kept(&records(&scratch, "out"), &before));

    rewrite(&scratch, GRID);
    let shrunk = scratch.json("sweep s.toml --out out");
    assert!(shrunk["warnings"].to_string().contains("earlier studies (2)"));
    assert_eq!(results(&scratch, "out"), table);
    assert_eq!(scratch.json("rank out")["runs"], 4);
    assert_eq!(scratch.json("sweep s.toml --out out --overwrite")["reused"], 0);
    assert!(!has_kept(&records(&scratch, "out"), &before));
}

#[test]
fn twenty_kills_change_nothing_and_repeat_no_finished_run() {
    let seeds: Vec<u32> = (0..24).collect();
    let scratch =
        study(&format!("epochs = 8\n[grid]\narch = ['mlp:4', 'mlp:32']\nseed = {seeds:?}"));
    scratch.json("sweep s.toml --out whole");
    let (mut random, mut finished) = (stream(0, "kills", 0), BTreeMap::new());
    for kill in 0..20 {
        let mut command = scratch.command("sweep s.toml --out killed --quiet --threads 2");
        let mut sweep = command.stdout(Stdio::null()).spawn().unwrap();
        // Most kills wait for one more run, so that they are spread over the whole sweep.
        while kill % 4 > 0
            && records(&scratch, "killed").len() == finished.len()
            && sweep.try_wait().unwrap().is_none()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_micros(random.random_range(0..5_000)));
        sweep.kill().unwrap();
        sweep.wait().unwrap();
        let before = std::mem::replace(&mut finished, records(&scratch, "killed"));
        assert!(has_kept(&finished, &before));
    }
    assert_eq!(scratch.json("sweep s.toml --out killed")["reused"], finished.len());
    assert!(has_kept(&records(&scratch, "killed"), &finished));
    assert_eq!(scratch.read("killed/results.csv"), scratch.read("whole/results.csv"));
}

#[test]
#[cfg(unix)]
fn a_refused_write_stops_the_sweep_and_loses_nothing() {
    let scratch = study(GRID);
    scratch.json("sweep s.toml --out out");
    let (before, table) = (records(&scratch, "out"), scratch.read("out/results.csv"));
    rewrite(&scratch, &GRID.replace("[0, 1]", "[0, 1, 2]"));
    // A limit on the size of files fails a write halfway, as a full disk does.
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 4; exec \"$0\" sweep s.toml --out out"]);
    limited.arg(env!("CARGO_BIN_EXE_gengap")).current_dir(scratch.path(""));
    Outcome::of(&mut limited).failed(1, &["out/runs/", "cannot be written"]);
    assert_eq!((records(&scratch, "out"), scratch.read("out/results.csv")), (before, table));
    let resumed = scratch.json("sweep s.toml --out out");
    assert_eq!((&resumed["runs"], &resumed["reused"]), (&json!(6), &json!(4)));
}

#[test]
fn a_diverged_trial_is_recorded_once_and_the_rest_go_on() {
    let scratch = study("arch = 'mlp:8'\nloss = 'squared'\n[grid]\nlr = [1e9, 0.01]");
    scratch.run("sweep s.toml --out out").failed(1, &["lr=1e9 failed", "1 of 2 trials failed"]);
    let [failed, good] = &results(&scratch, "out")[..] else { panic!() };
    assert_eq!([&failed["lr"], &failed["gap"], &good["failure"]], ["1000000000", "", ""]);
    assert!(failed["failure"].contains("diverged") && !good["gap"].is_empty());
    scratch.run("sweep s.toml --out out").failed(1, &["2 of 2 trials had already ended"]);
    assert_eq!(scratch.json("report out/runs")["failed"], 1);

    rewrite(&scratch, "arch = 'mlp:8'\nloss = 'squared'\nlr = 1e9");
    scratch.run("sweep s.toml --out all").failed(1, &["1 of 1 trials failed"]);
    assert!(String::from_utf8(scratch.read("all/report.html")).unwrap().contains("diverged"));
}

#[test]
fn a_bad_study_is_refused_by_line_before_anything_is_written() {
    let cases: &[(&str, &[&str])] = &[
        ("arch = 'mlp:4'\n[grid]\ndropuot = [0.5]", &["line 5", "did you mean dropout?"]),
        ("arch = 'mlp:4'\n[gird]", &["line 4", "did you mean grid?"]),
        ("arch = 'mlp:4'\n[grid]\ndropout = [\n0.5,\n1.5]", &["line 7", "below 1"]),
        ("arch = 'mlp:4'\nnormalize = 'standrd'", &["line 4", "did you mean standard?"]),
        ("arch = 'mlp:4'\noptimizer = 'adm'", &["line 4", "adam"]),
        ("arch = 'mlp:4'\nonly = ['margn']", &["line 4", "did you mean margin?"]),
        ("arch = 'mlp:4'\nepochs = 2.5", &["line 4", "whole number"]),
        ("arch = 'mlp:4'\nlr = [0.1, 0.2]", &["line 4", "[grid]"]),
        ("arch = 'mlp:4'\nno_bias = 'yes'", &["line 4", "true or false"]),
        ("arch = 'mlp:4'\nthreads = 2", &["line 4", "--threads"]),
        ("arch = 'mlp:4'\ntest = 'absent.csv'", &["line 4", "no such file"]),
        ("arch = 'mlp:4'\n[grid]\narch = ['linear']", &["line 5", "also set on line 3"]),
        ("arch = 'mlp:4'\n[grid]\nseed = []", &["line 5", "no values"]),
        ("arch = mlp", &["line 3", "not TOML"]),
        ("dropout = 0.5\n[grid]\narch = ['mlp:4', 'linear']", &["line 3", "hidden layer"]),
        ("", &["arch is needed"]),
    ];
    let scratch = study("");
    for (rest, words) in cases {
        rewrite(&scratch, rest);
        scratch.run("sweep s.toml --out out").failed(2, &[&["s.toml: "], *words].concat());
    }
    scratch.write("s.toml", "command = 'trian'");
    scratch.run("sweep s.toml --out out").failed(2, &["line 1", "did you mean train?"]);
    let values = format!("{:?}", (1..=50).collect::<Vec<_>>());
    rewrite(&scratch, &format!("[grid]\nseed = {values}\nepochs = {values}\nlimit = {values}"));
    scratch.run("sweep s.toml --dry-run").failed(2, &["100000 trials"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn grids_are_united_and_paths_start_beside_the_study() {
    let scratch = study("");
    let text = "keep_weights = false\r\n[run]\r\ndata = '../points.csv'\r\nepochs = 2\r\n\
        [[grid]]\r\narch = 'linear'\r\nno-bias = [true, false]\r\ndelta = [0.05, 0.01]\r\n\
        [[grid]]\r\narch = ['linear', 'mlp:4']\r\nstop_loss = false\r\n\
        [[grid]]\r\narch = 'mlp:4'\r\ndropout = 'auto'\r\nclasses = [[0, 1]]";
    let utf16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    scratch.write("studies/s.toml", utf16.collect::<Vec<u8>>());
    let summary = scratch.json("sweep studies/s.toml --out out");
    assert!(summary["warnings"].to_string().contains("(1) count once"));
    let cells = |row: &BTreeMap<String, String>| {
        ["arch", "no_bias", "delta", "dropout"].map(|key| row[key].as_str()).join(" ")
    };
    let expected = [
        "linear true 0.05 0",
        "linear true 0.01 0",
        "linear  0.05 0",
        "linear  0.01 0",
        "mlp:4  0.05 0",
        "mlp:4  0.05 auto",
    ];
    let table = results(&scratch, "out");
    assert_eq!(table.iter().map(cells).collect::<Vec<_>>(), expected);
    assert!(table[5]["chosen_dropout"].parse::<f64>().is_ok());
    assert_eq!(scratch.json("sweep studies/s.toml --out out")["reused"], 6);
    for record in records(&scratch, "out").keys() {
        assert_eq!(fs::read_dir(record.parent().unwrap()).unwrap().count(), 2);
    }
}

#[test]
fn a_completion_trial_is_the_run_that_complete_makes() {
    let scratch = Scratch::new();
    let rating =
        |i: u32| format!("u{},i{},{}\n", i / 20, i % 20, 1 + (i / 20 % 3) * (i % 2) + i % 7 / 5);
    scratch.write(
        "r.csv",
        "user,item,rating\n".to_owned() + &(0..600).map(rating).collect::<String>(),
    );
    let text = "command = 'complete'\n[run]\ndata = 'r.csv'\ntest_fraction = 0.2\nrange = [1, 5]\n\
                [grid]\nrank = [2, 4]\ndropout = [0, 0.3]";
    scratch.write("s.toml", text);
    scratch.json("sweep s.toml --out out");
    let alone = "complete r.csv --test-fraction 0.2 --range 1,5 --rank 4 --dropout 0.3 --out run";
    let (row, alone) = (&results(&scratch, "out")[3], scratch.json(alone));
    assert_eq!(
        (row["run"].as_str(), row["ridge"].as_str()),
        (alone["id"].as_str().unwrap(), "auto")
    );
    assert_eq!(row["gap"].parse().ok(), alone["gap"]["rmse"].as_f64());
    assert_eq!(row["chosen_ridge"].parse().ok(), alone["spec"]["ridge"].as_f64());
    assert_eq!(scratch.json("rank out")["settings"], json!(["rank", "dropout"]));
    scratch.write("s.toml", text.replace("data", "ratings"));
    assert_eq!(scratch.json("sweep s.toml --out out")["reused"], 4);
}

#[test]
fn other_folders_are_left_alone() {
    let scratch = study(GRID);
    scratch.write("mine/results.csv", "mine");
    scratch.write("mine/model.safetensors", "weights");
    scratch.run("sweep s.toml --out mine").failed(2, &["mine", "removes results.csv and no other"]);
    assert_eq!(scratch.read("mine/results.csv"), b"mine");
    scratch.json("sweep s.toml --out mine --overwrite");
    assert_eq!(scratch.read("mine/model.safetensors"), b"weights");
    assert!(scratch.run("sweep s.toml --out new --dry-run").succeeded().contains("4 of 4 trials"));
    assert!(!scratch.path("new").exists());
    scratch.json("sweep s.toml --out out");
    scratch.run("train --data points.csv --arch linear --out out").failed(2, &["holds a sweep"]);
    scratch.json("train --data points.csv --arch linear --out out --overwrite");
    assert_eq!(scratch.json("report out")["runs"], 1);
}

#[test]
fn another_path_to_the_same_data_is_no_setting() {
    let scratch = study(GRID);
    scratch.json("sweep s.toml --out out");
    scratch.write("moved.csv", scratch.read("points.csv"));
    let grown = GRID.replace("[0, 1]", "[0, 1, 2]");
    scratch.write("s.toml", format!("[run]\ndata = 'moved.csv'\n{grown}"));
    assert_eq!(scratch.json("sweep s.toml --out out")["reused"], 4);
    assert_eq!(scratch.json("rank out")["settings"], json!(["width"]));
}

#[test]
fn a_setting_that_only_follows_another_is_not_ranked_by() {
    let ranked = |grids: &str| {
        let scratch = study(&format!("epochs = 3\narch = 'mlp:4'\n{grids}"));
        scratch.json("sweep s.toml --out out");
        scratch.json("rank out --target gap_loss")
    };
    let crossed = ranked("[grid]\noptimizer = ['sgd', 'adam']\nlr = [0.01, 0.1]");
    assert_eq!(crossed["settings"], json!(["optimizer", "lr"]));
    assert!(!crossed["warnings"].to_string().contains("leaves out"));
    let apart = ranked("[[grid]]\nlr = [0.01, 0.1]\n[[grid]]\noptimizer = 'adam'\nlr = 0.001");
    assert!(apart["warnings"].to_string().contains("τ leaves out optimizer:"));
}

#[test]
fn the_demo_shows_how_gap_and_measures_move_with_width_and_dropout() {
    let scratch = Scratch::new();
    assert!(scratch.run("demo").succeeded().contains("gengap-demo/report.html"));
    let page = String::from_utf8(scratch.read("gengap-demo/report.html")).unwrap();
    for name in ["gap", "dropout_complexity"] {
        for setting in ["width", "dropout"] {
            assert!(page.contains(&format!("aria-label=\"{name} by {setting}\"")));
        }
    }
    assert!(page.contains("which is vacuous") && page.contains("What each bound is made of"));
    let certified = scratch.json("verify gengap-demo/certified");
    assert!(certified["certificates"][0]["recomputed"].as_f64().unwrap() < 0.1);
    let table = results(&scratch, "gengap-demo");
    let total_gap = |dropout: &str| {
        let rows = table.iter().filter(|row| row["dropout"] == dropout);
        rows.map(|row| row["gap"].parse::<f64>().unwrap()).sum::<f64>()
    };
    assert!(0.0 < total_gap("0.5") && total_gap("0.5") < total_gap("0"));
}

#[test]
fn a_grid_that_shrinks_still_pays_for_what_it_tried() {
    let scratch = study("");
    let paid = |seeds: &str| {
        let run = "data = 'points.csv', arch = 'linear', epochs = 2, posterior_epochs = 1";
        scratch.write(
            "s.toml",
            format!("command = 'certify'\nrun = {{ {run} }}\ngrid.seed = {seeds}"),
        );
        scratch.json("sweep s.toml --out out");
        results(&scratch, "out")[0]["best_of"].clone()
    };
    assert_eq!([paid("[0, 1, 2]"), paid("[1]"), paid("[3]")], ["3", "3", "4"]);
    fs::remove_dir_all(scratch.path("out/runs")).unwrap();
    assert_eq!(paid("[1]"), "4");
}

#[test]
fn a_bound_keeps_its_status_in_the_table_the_ranking_and_the_page() {
    let scratch = study("arch = 'mlp:8,8'\nmargin = 0.1\nepochs = 5\n[grid]\nseed = [0, 1, 2, 3]");
    scratch.json("sweep s.toml --out out");
    let row = &results(&scratch, "out")[0];
    assert_eq!(row["three_layer_bound_status"], "refuted");
    assert!(!row.contains_key("path_norm_l2_status"));
    for source in ["out", "out/results.csv"] {
        let ranking = scratch.json(&format!("rank {source} --target gap_loss"));
        let mut ranked = ranking["ranking"].as_array().unwrap().iter();
        assert_eq!(
            ranked.find(|it| it["measure"] == "three_layer_bound").unwrap()["status"],
            "refuted"
        );
    }
    let page = String::from_utf8(scratch.read("out/report.html")).unwrap();
    assert!(page.contains("three_layer_bound (refuted)"));
}

#[test]
fn what_the_user_put_in_a_study_is_kept() {
    let scratch = study(GRID);
    scratch.json("sweep s.toml --out out");
    let edited = [scratch.read("out/results.csv"), b"my note\n".to_vec()].concat();
    scratch.write("out/results.csv", &edited);
    scratch.write("out/report.html", "my page");
    scratch.write("out/sweep.json", "my list");
    for seeds in ["[0, 1, 2]", "[0, 1, 2, 3]"] {
        rewrite(&scratch, &GRID.replace("[0, 1]", seeds));
        scratch.json("sweep s.toml --out out");
    }
    assert_eq!(scratch.read("out/results.kept-1.csv"), edited);
    assert_eq!(scratch.read("out/report.kept-1.html"), b"my page");
    assert_eq!(scratch.read("out/sweep.kept-1.json"), b"my list");
    assert!(!scratch.path("out/results.kept-2.csv").exists());

    let (record, _) = records(&scratch, "out").pop_first().unwrap();
    let weights = fs::read(record.with_file_name("model.safetensors")).unwrap();
    fs::write(record.with_file_name("model.safetensors"), &weights[..99]).unwrap();
    assert_eq!(scratch.json("sweep s.toml --out out")["reused"], 7);
}

#[test]
fn no_file_of_a_study_has_an_absolute_path() {
    let scratch = study("");
    let (home, data) = (scratch.path(""), scratch.path("points.csv"));
    let rest = "arch = 'mlp:4'\nloss = 'squared'\nepochs = 3\n[grid]\nlr = [1e9, 0.01]";
    scratch.write("s.toml", format!("[run]\ndata = '{}'\n{rest}", data.display()));
    scratch.run("sweep s.toml --out out").failed(1, &["1 of 2"]);
    let (name, mut paths) =
        (home.file_name().unwrap().to_str().unwrap(), vec![scratch.path("out")]);
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => assert!(
                !String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(name),
                "{path:?}"
            ),
        }
    }
}
