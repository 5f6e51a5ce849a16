//! `sweep --executor slurm`, on the real Slurm that `tools/slurm.sh` starts.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::command::{Outcome, Scratch};
use crate::sweep::{results, study};

const SWEEP: &str = "sweep s.toml --executor slurm --out out";

fn call(program: &str, arguments: &[&str]) -> String {
    Outcome::of(Command::new(program).args(arguments)).succeeded()
}

fn wait_for(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(300), "never {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn files(folder: PathBuf, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().path());
    all.filter(|file| file.extension() == Some(OsStr::new(extension))).collect()
}

/// The option of squeue and scancel that picks the one job of the sweep in `out`.
fn job(scratch: &Scratch) -> String {
    let scripts = || files(scratch.path("out/slurm"), "sh");
    wait_for("written", || !scripts().is_empty());
    let job = format!("--name={}", scripts()[0].file_stem().unwrap().to_str().unwrap());
    wait_for("submitted", || !call("squeue", &["-h", "--states=all", &job]).is_empty());
    job
}

fn start(scratch: &Scratch) -> Child {
    scratch.command(SWEEP).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn arrays_give_the_local_numbers_whatever_the_folder_is_called() {
    let scratch = study(
        "epochs = 3\nloss = 'squared'\n[[grid]]\narch = ['mlp:4', 'mlp:8']\nseed = [0, 1, 2, 3]\n\
         [[grid]]\narch = 'mlp:8'\nlr = 1e9\n[slurm]\ntrials_per_task = 2\ncpus = 2",
    );
    scratch.run("sweep s.toml --out local").failed(1, &["1 of 9 trials failed"]);
    let out = "it's 100%a $(touch hit) \"a\\b\"";
    let mut command = scratch.command("sweep s.toml --executor slurm --jobs 3 --out");
    let words = ["(trials: 8)", "(trials: 1)", "diverged", "1 of 9 trials failed"];
    Outcome::of(command.arg(out)).failed(1, &words);
    assert_eq!(results(&scratch, out), results(&scratch, "local"));
    assert_eq!(files(scratch.path(out).join("slurm"), "log").len(), 5);
    assert!(!scratch.path("hit").exists());
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn a_job_cancelled_from_outside_goes_on_from_its_checkpoint() {
    let scratch = study("arch = 'mlp:512,512'\nepochs = 800\ndropout = 0.5\nonly = 'distance'");
    let sweep = start(&scratch);
    let job = job(&scratch);
    let logs = || {
        let logs = files(scratch.path("out/slurm"), "log").into_iter();
        logs.map(|log| fs::read_to_string(log).unwrap()).collect::<String>()
    };
    wait_for("started", || logs().contains("starting"));
    call("scancel", &[&job]);
    scratch.json("sweep s.toml --out local --threads 1");
    Outcome::from(sweep.wait_with_output().unwrap())
        .failed(0, &["(CANCELLED); submitting it again"]);
    assert!(logs().contains("going on from step"), "{}", logs());
    assert_eq!(scratch.read("out/results.csv"), scratch.read("local/results.csv"));
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn a_detached_sweep_reattaches_and_submits_nothing_twice() {
    let scratch = study(
        "arch = 'mlp:4'\n[grid]\nseed = [0, 1]\n[slurm]\npartition = 'other'\ntime = '7:00'\n\
         memory = '300M'\nextra = ['--hold', '--comment a; b']",
    );
    for _ in 0..2 {
        assert_eq!(scratch.json(&format!("{SWEEP} --detach"))["pending"], 2);
    }
    let job = job(&scratch);
    scratch.run(SWEEP).failed(1, &["reattached", "JobHeldUser", "scontrol release"]);
    let shown = call("squeue", &["-h", "--format=%F|%P|%l|%m|%k", &job]);
    let (id, shown) = shown.trim().split_once('|').unwrap();
    assert_eq!(shown, "other|7:00|300M|a; b");
    call("scontrol", &["release", id]);
    assert_eq!(scratch.json(SWEEP)["runs"], 2);
    assert_eq!(files(scratch.path("out/slurm"), "sh").len(), 1);
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn ctrl_c_cancels_the_jobs_and_a_lost_trial_is_given_up_in_the_end() {
    let scratch = study("arch = 'mlp:4'\n[slurm]\nextra = '--begin=now+1hour'\nretries = 0");
    let sweep = start(&scratch);
    let first = job(&scratch);
    call("sh", &["-c", &format!("kill -TERM {}", sweep.id())]);
    Outcome::from(sweep.wait_with_output().unwrap()).failed(130, &["go on"]);
    let mut sweep = start(&scratch);
    let mut said = BufReader::new(sweep.stderr.as_mut().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().contains("reattached"));
    call("sh", &["-c", &format!("kill -INT {}", sweep.id())]);
    Outcome::from(sweep.wait_with_output().unwrap()).failed(130, &["cancelled"]);
    assert_eq!(call("squeue", &["-h", &first]), "");

    fs::remove_dir_all(scratch.path("out/slurm")).unwrap();
    let sweep = start(&scratch);
    call("scancel", &[&job(&scratch)]);
    Outcome::from(sweep.wait_with_output().unwrap()).failed(1, &["no retry left"]);
    assert!(results(&scratch, "out")[0]["failure"].contains("Slurm"));
}

#[test]
fn a_missing_sbatch_is_named() {
    let scratch = study("arch = 'mlp:4'");
    Outcome::of(scratch.command(SWEEP).env("PATH", "")).failed(2, &["sbatch", "PATH"]);
    assert!(!scratch.path("out").exists());
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn a_refusal_by_sbatch_is_passed_on() {
    let scratch = study("arch = 'mlp:4'\n[slurm]\npartition = 'absent'");
    scratch.run(SWEEP).failed(1, &["invalid partition", "absent"]);
}

/// The fixture is a sweep of format 1 with a diverged trial, and one that a job has yet to run.
#[test]
fn several_workers_on_a_stored_sweeps_trial_take_turns() {
    let scratch = Scratch::with("sweep");
    let list = files(scratch.path("out/slurm"), "json").remove(0);
    let start = |_| {
        let mut worker = scratch.command("work --quiet --threads 1");
        worker.arg(&list).arg("0").spawn().unwrap()
    };
    for mut worker in (0..3).map(start).collect::<Vec<_>>() {
        assert!(worker.wait().unwrap().success());
    }
    let summary = scratch.json("report out");
    assert_eq!([&summary["runs"], &summary["failed"]], [&Value::from(1); 2]);
    scratch.run("sweep s.toml --out out").failed(1, &["2 of 2 trials had already ended"]);
    scratch.run("sweep s.toml --out local").failed(1, &[]);
    assert_eq!(results(&scratch, "out")[1], results(&scratch, "local")[1]);
}

#[test]
fn a_list_of_format_2_gives_the_same_trial() {
    let [first, second] = [(); 2].map(|()| Scratch::with("sweep"));
    second.write("out/slurm/list.json", include_str!("../fixtures/trials-2.json"));
    let list = files(first.path("out/slurm"), "json").remove(0);
    assert!(first.command("work --quiet").arg(list).arg("0").status().unwrap().success());
    second.run("work out/slurm/list.json 0").succeeded();
    let record = |scratch: &Scratch| {
        scratch.json("measure out/runs/096d61b10be63e16 --only margin")["train"].clone()
    };
    assert_eq!(record(&first), record(&second));
}

#[test]
#[ignore = "runs under tools/slurm.sh"]
fn a_submission_that_timed_out_is_found_and_not_repeated() {
    let scratch = study("arch = 'mlp:4'");
    let path = std::env::var("PATH").unwrap();
    let wrapper =
        format!("#!/bin/sh\nPATH='{path}' sbatch \"$@\" >>\"$0.said\"\n[ $1 = --version ]\n");
    scratch.write("site/sbatch", wrapper);
    call("chmod", &["+x", scratch.path("site/sbatch").to_str().unwrap()]);
    let path = format!("{}:{path}", scratch.path("site").display());
    let ended = Outcome::of(scratch.command(SWEEP).env("PATH", path));
    assert_eq!(ended.stderr.matches("submitted job").count(), 1);
    ended.succeeded();
    let said = String::from_utf8(scratch.read("site/sbatch.said")).unwrap();
    assert_eq!(said.lines().filter(|line| line.parse::<u64>().is_ok()).count(), 1, "{said}");
}
