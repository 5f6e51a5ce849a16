//! Completion fits and posteriors that are stopped again and again end as unbroken ones do.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gengap::{CertifyOptions, CompleteOptions, ErrorKind, Observer, Record, Result, Silent};
use serde_json::json;

use crate::command::Scratch;

/// Stops the work once it has told of `task` so many times.
struct Impatient {
    task: &'static str,
    left: AtomicUsize,
}

impl Observer for Impatient {
    fn progress(&self, task: &str, _: u64, _: u64, _: &str) {
        self.left.fetch_sub(usize::from(task == self.task && !self.interrupted()), Relaxed);
    }

    fn interrupted(&self) -> bool {
        self.left.load(Relaxed) == 0
    }
}

/// Each attempt gets only `patience`, so a run that began anew would never end.
fn ends_alike(
    task: &'static str,
    patience: usize,
    run: impl Fn(&Path, &dyn Observer) -> Result<Record>,
) {
    let (scratch, mut stops) = (Scratch::new(), 0);
    let broken = loop {
        match run(&scratch.path("broken"), &Impatient { task, left: patience.into() }) {
            Err(error) if error.kind() == ErrorKind::Interrupted && stops < 100 => stops += 1,
            ended => break ended.unwrap(),
        }
    };
    let whole = run(&scratch.path("whole"), &Silent).unwrap();
    let numbers = |it: &Record| {
        json!([
            it.files,
            it.measures,
            it.validation,
            it.test,
            Vec::from_iter(it.history.iter().map(|it| it.loss))
        ])
    };
    assert_eq!(numbers(&broken), numbers(&whole));
    assert!(stops >= 10 && !scratch.path("broken/progress.safetensors").exists(), "{stops}");
}

#[test]
fn a_completion_fit() {
    let scratch = Scratch::new();
    let rating =
        |at: usize| format!("u{},i{},{}\n", at / 30, at * 7 % 53, 1 + (at / 30 + at * at) % 5);
    scratch.write(
        "ratings.csv",
        format!("user,item,rating\n{}", String::from_iter((0..1500).map(rating))),
    );
    for solver in ["als", "sgd"] {
        let options = json!({"ratings": scratch.path("ratings.csv"), "rank": 4, "epochs": 24, "solver": solver});
        let options: CompleteOptions =
            gengap_core::options::from_spec(options.as_object().unwrap()).unwrap();
        ends_alike("fitting", 2, |out, observer| gengap::complete(&options, out, false, observer));
    }
}

#[test]
fn a_posterior() {
    for (share, epochs) in [(0.0, 200), (0.5, 120)] {
        let options = json!({"data": "digits", "limit": 400, "arch": "mlp:8", "prior_fraction": share, "posterior_epochs": epochs});
        let options: CertifyOptions =
            gengap_core::options::from_spec(options.as_object().unwrap()).unwrap();
        ends_alike("training the posterior", 1, |out, observer| {
            gengap::certify(&options, out, false, observer)
        });
    }
}
