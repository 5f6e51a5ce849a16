//! Nothing finished is lost, and nothing private is stored.

use serde_json::Value;

use crate::command::{Outcome, Scratch};

const QUICK: &str = "--data digits --limit 200 --arch mlp:8 --epochs 2";

fn stored(scratch: &Scratch, file: &str) -> Value {
    serde_json::from_slice(&scratch.read(file)).unwrap()
}

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(scratch.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn stored_measures_survive_a_smaller_command_and_other_settings() {
    let scratch = Scratch::new();
    let train = format!("train {QUICK} --out run");
    for (line, folder) in [(&*train, "run"), ("measure run --out kept", "kept")] {
        let first = scratch.json(line);
        let costly = scratch.json(&format!("{line} --only hessian_top"));
        scratch.json(&format!("{line} --only margin"));
        let record = stored(&scratch, &format!("{folder}/record.json"));
        assert_eq!(record["measures"]["hessian_top"], costly["measures"]["hessian_top"]);
        assert_eq!(record["measures"]["path_norm_l2"], first["measures"]["path_norm_l2"]);
        assert_eq!(record["layers"], first["layers"]);

        scratch.json(&format!("{line} --delta 0.01"));
        let aside = names(&scratch, folder).into_iter().find(|name| name.starts_with("record-"));
        assert_eq!(stored(&scratch, &format!("{folder}/{}", aside.unwrap())), record);
    }
}

#[test]
fn an_export_replaces_only_its_own_network() {
    let scratch = Scratch::new();
    (0..2).for_each(|seed| {
        drop(scratch.json(&format!("train {QUICK} --seed {seed} --out run{seed}")))
    });
    (0..2).for_each(|_| drop(scratch.json("export run0 --to model.onnx")));
    let first = scratch.read("model.onnx");
    scratch.run("export run1 --to model.onnx").failed(2, &["model.onnx", "--overwrite"]);
    assert!(scratch.read("model.onnx") == first);
    scratch.json("export run1 --to model.onnx --overwrite");
    assert!(scratch.read("model.onnx") != first);
}

#[test]
fn overwrite_destroys_nothing_until_the_new_run_has_finished() {
    struct Stop;
    impl gengap::Observer for Stop {
        fn interrupted(&self) -> bool {
            true
        }
    }
    let scratch = Scratch::new();
    let train = format!("train {QUICK} --out run");
    let (first, before) = (scratch.json(&train), names(&scratch, "run"));
    scratch.run(&format!("{train} --lr 1e9 --overwrite")).failed(1, &["diverged"]);
    assert_eq!(names(&scratch, "run"), before);

    let mut options = gengap::TrainOptions::new("digits", "mlp:8").unwrap();
    (options.data.limit, options.epochs) = (Some(200), Some(3));
    assert!(gengap::train(&options, &scratch.path("run"), true, &Stop).is_err());
    assert_eq!(scratch.json(&train), first);
    // Leave to overwrite was given when this run started.
    let resumed = scratch.run(&format!("{train} --epochs 3"));
    assert!(resumed.stderr.contains("going on from step"), "{}", resumed.stderr);
    assert_eq!(stored(&scratch, "run/record.json")["spec"]["epochs"], 3);
    assert_eq!(names(&scratch, "run").len(), before.len());
    assert!(scratch.run(&format!("{train} --epochs 3")).stderr.contains("already finished"));
}

#[test]
fn weights_that_were_swapped_or_cut_short_are_not_a_finished_run() {
    let scratch = Scratch::new();
    let train = |seed| format!("train {QUICK} --seed {seed} --out run{seed}");
    let first = scratch.json(&train(0));
    scratch.json(&train(1));
    for name in ["model.safetensors", "init.safetensors"] {
        let (own, other) =
            (scratch.read(&format!("run0/{name}")), scratch.read(&format!("run1/{name}")));
        for damaged in [&other[..], &own[..own.len() - 4]] {
            scratch.write(&format!("run0/{name}"), damaged);
            scratch.run("measure run0").failed(2, &[name]);
            assert_eq!(scratch.json(&train(0))["measures"], first["measures"]);
            assert!(scratch.read(&format!("run0/{name}")) == own);
        }
    }
    let old = Scratch::with("run-1/finished");
    let mut weights = old.read("model.safetensors");
    let end = weights.len();
    weights[end - 80..].fill(0);
    old.write("model.safetensors", weights);
    old.run("measure .").failed(2, &["model.safetensors", "swapped"]);
}

#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_earlier_certificate_whole() {
    let scratch = Scratch::new();
    let line = format!("certify {QUICK} --posterior-epochs 2 --out c");
    let first = scratch.json(&line);
    for (blocks, more) in [(1, "--delta 0.01"), (12, "--delta 0.01"), (12, "--seed 1 --overwrite")]
    {
        let gengap = env!("CARGO_BIN_EXE_gengap");
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {line} {more}");
        let mut shell = std::process::Command::new("sh");
        Outcome::of(shell.args(["-c", &script, gengap]).current_dir(scratch.path("")))
            .failed(1, &["cannot be written"]);
        assert_eq!(stored(&scratch, "c/record.json"), first);
        assert_eq!(scratch.json("verify c")["verified"], true);
    }
}

/// Root may write anywhere, so a folder in the marker's place stands for one that cannot be written.
#[test]
fn a_finished_run_is_shown_where_nothing_can_be_written() {
    let scratch = Scratch::new();
    let train = format!("train {QUICK} --out run");
    let first = scratch.json(&train);
    std::fs::remove_file(scratch.path("run/.gengap")).unwrap();
    std::fs::create_dir(scratch.path("run/.gengap")).unwrap();
    assert_eq!(scratch.json(&train), first);
    assert_eq!(scratch.json(&format!("{train} --only margin"))["test"], first["test"]);
    assert_eq!(stored(&scratch, "run/record.json"), first);
}

#[test]
fn no_absolute_path_is_stored_and_the_files_are_still_found() {
    let scratch = Scratch::with("cases");
    let [data, init] =
        ["digits.npz", "run/init.safetensors"].map(|it| scratch.path(it).display().to_string());
    let (root, run) =
        (scratch.path("").display().to_string(), scratch.path("run").display().to_string());
    let small = "--arch mlp:8 --epochs 1";
    let trained = scratch.json(&format!("train --data {data} {small} --out {run}"));
    scratch.json(&format!("train --data {data} {small} --init {init} --out again"));
    scratch.json(&format!("certify --data {data} {small} --posterior-epochs 1 --out certified"));
    scratch.json(&format!("certify {run} --holdout {data} --out held"));
    assert_eq!(scratch.json(&format!("measure {run} --out measured"))["test"], trained["test"]);
    for folder in ["run", "again", "certified", "held", "measured"] {
        for name in names(&scratch, folder) {
            let content = scratch.read(&format!("{folder}/{name}"));
            assert!(
                !String::from_utf8_lossy(&content).contains(root.trim_end_matches('/')),
                "{folder}/{name}"
            );
        }
    }
    assert_eq!(scratch.json("verify held")["verified"], true);
    // Whoever is handed the folder has no such cache, and keeps the data beside it.
    std::fs::remove_dir_all(scratch.path("cache")).unwrap();
    assert_eq!(scratch.json("verify certified")["verified"], true);
}
