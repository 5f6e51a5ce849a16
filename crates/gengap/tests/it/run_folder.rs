//! A run's folder: going on after an interruption, and harming nothing that was there.

use std::sync::atomic::{AtomicUsize, Ordering};

use gengap::{Dropout, ErrorKind, Observer, Optimizer, TrainOptions};
use serde_json::Value;

use crate::command::{Scratch, fixture};
use crate::train::untimed;

const SMALL: &str = "train --data digits --limit 200 --arch mlp:8 --epochs 2 --out run";

/// Interrupts once it has been asked this many times.
struct Countdown(AtomicUsize);

impl Observer for Countdown {
    fn interrupted(&self) -> bool {
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1)).is_err()
    }
}

#[test]
fn a_run_interrupted_again_and_again_ends_as_an_undisturbed_one() {
    let mut options = TrainOptions::new("digits", "conv:3,pool,dense:20").unwrap();
    (options.data.limit, options.epochs, options.cosine) = (Some(200), Some(3), true);
    (options.dropout, options.optimizer) = (Dropout::Auto, Optimizer::Adam);
    options.augment = "shift:1".parse().unwrap();
    options.measures.only = vec!["distance".to_owned()];
    let scratch = Scratch::new();
    let whole = gengap::train(&options, &scratch.path("whole"), false, &gengap::Silent).unwrap();

    let (checkpoint, mut first_checkpoint) = ("cut/checkpoint.safetensors", None);
    let attempt = |polls: usize| {
        match polls {
            // A kill loses the steps since an older checkpoint, and leaves a partial file.
            9 => scratch.write(checkpoint, first_checkpoint.take().unwrap()),
            7 => first_checkpoint = Some(scratch.read(checkpoint)),
            _ => {}
        }
        if polls > 7 {
            scratch.write("cut/.gengap-partial-0", "half a file");
        }
        gengap::train(&options, &scratch.path("cut"), false, &Countdown(polls.into()))
            .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Interrupted))
            .ok()
            .map(|record| (polls, record))
    };
    let (polls, cut) = (5..16).chain((4..20).map(|power| 1 << power)).find_map(attempt).unwrap();
    assert!(polls > 10, "it was hardly interrupted");
    let [whole, cut] = [whole, cut].map(|record| untimed(serde_json::to_value(record).unwrap()));
    assert_eq!(whole, cut);
    assert!(scratch.read("whole/model.safetensors") == scratch.read("cut/model.safetensors"));
    assert!(!scratch.path(checkpoint).exists() && !scratch.path("cut/.gengap-partial-0").exists());
}

#[cfg(unix)]
#[test]
fn ctrl_c_saves_a_checkpoint_and_a_second_process_is_kept_out() {
    use std::process::{Command, Stdio};

    let scratch = Scratch::new();
    let line = "train --data digits --arch mlp:8 --epochs 10000000 --out run";
    let mut child = scratch.command(line).stderr(Stdio::null()).spawn().unwrap();
    while !std::fs::read(scratch.path("run/.gengap")).is_ok_and(|id| !id.is_empty()) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let second = scratch.run(line);
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    second.failed(1, &["another gengap process"]);
    assert!(scratch.path("run/checkpoint.safetensors").exists());
}

#[test]
fn the_same_run_is_reused_and_measured_again_only_when_asked_differently() {
    let scratch = Scratch::new();
    let first = scratch.json(SMALL);
    assert_eq!(scratch.json(SMALL), first);
    let narrower = scratch.json(&format!("{SMALL} --only distance"));
    assert_eq!(narrower["history"], first["history"]);
    assert_eq!(narrower["measures"].as_object().unwrap().len(), 1);
    assert_eq!(narrower["measures"]["distance"], first["measures"]["distance"]);
}

#[test]
fn a_damaged_record_or_checkpoint_is_redone() {
    let scratch = Scratch::new();
    let first = untimed(scratch.json(SMALL));
    scratch.write("run/record.json", &scratch.read("run/record.json")[..200]);
    scratch.write("run/checkpoint.safetensors", "not a checkpoint");
    assert_eq!(untimed(scratch.json(SMALL)), first);
}

#[test]
fn a_folder_with_anything_else_is_refused_and_overwrite_spares_the_users_files() {
    let scratch = Scratch::new();
    scratch.write("run/notes.txt", "mine");
    scratch.run(SMALL).failed(2, &["run", "not a gengap run", "--overwrite"]);
    scratch.run(&format!("{SMALL} --overwrite")).succeeded();
    let weights = scratch.read("run/model.safetensors");

    scratch.run(&format!("{SMALL} --lr 0.02")).failed(2, &["other settings", "--overwrite"]);
    scratch.run(&format!("{SMALL} --data missing.csv --overwrite")).failed(2, &["missing.csv"]);
    let own_start = format!("{SMALL} --init run/model.safetensors --overwrite");
    scratch.run(&own_start).failed(2, &["--init"]);
    assert!(scratch.read("run/model.safetensors") == weights);

    scratch.run(&format!("{SMALL} --lr 0.02 --overwrite")).succeeded();
    assert!(scratch.read("run/model.safetensors") != weights);
    assert_eq!(scratch.read("run/notes.txt"), b"mine");
}

#[test]
fn the_initial_weights_are_those_that_init_held_at_the_start() {
    struct Remover(std::path::PathBuf);
    impl Observer for Remover {
        fn progress(&self, _: &str, _: u64, _: u64, _: &str) {
            let _ = std::fs::remove_file(&self.0);
        }
    }
    let scratch = Scratch::new();
    let first = scratch.json(SMALL);
    scratch.write("start", scratch.read("run/init.safetensors"));
    let mut options = TrainOptions::new("digits", "mlp:8").unwrap();
    (options.data.limit, options.epochs) = (Some(200), Some(2));
    options.init = Some(scratch.path("start"));
    let remover = Remover(scratch.path("start"));
    let record = gengap::train(&options, &scratch.path("again"), false, &remover).unwrap();
    assert!(!scratch.path("start").exists());
    assert_eq!(record.value("distance"), first["measures"]["distance"]["value"].as_f64());
}

/// The command that made the folders in `fixtures/run-1`, with the first format of each file.
const STORED: &str = "train --data digits --limit 200 --arch conv:2,pool,dense:6 --epochs 3 \
                      --optimizer adam --dropout 0.25 --out .";

#[test]
fn a_finished_run_of_format_1_opens_whole() {
    let scratch = Scratch::with("run-1/finished");
    let stored: Value = serde_json::from_slice(&scratch.read("record.json")).unwrap();
    let reused = scratch.json(STORED);
    for (field, value) in stored.as_object().unwrap() {
        assert_eq!(&reused[field], value, "{field}");
    }
    let measured = scratch.json("measure .");
    for place in ["/test/loss", "/measures/distance/value"] {
        assert_close(measured.pointer(place).unwrap(), stored.pointer(place).unwrap());
    }
}

#[test]
fn a_checkpoint_of_format_1_is_gone_on_from() {
    let stored = std::fs::read(fixture("run-1/finished/record.json")).unwrap();
    let stored: Value = serde_json::from_slice(&stored).unwrap();
    let outcome = Scratch::with("run-1/unfinished").run(&format!("{STORED} --json"));
    for words in ["going on from step", "differ in rounding"] {
        assert!(outcome.stderr.contains(words), "{}", outcome.stderr);
    }
    let resumed: Value = serde_json::from_str(&outcome.succeeded()).unwrap();
    assert_close(&resumed["test"]["loss"], &stored["test"]["loss"]);
}

/// Another CPU may round otherwise.
fn assert_close(found: &Value, wanted: &Value) {
    let ratio = found.as_f64().unwrap() / wanted.as_f64().unwrap();
    assert!((ratio - 1.0).abs() < 1e-4, "{found} ≠ {wanted}");
}
