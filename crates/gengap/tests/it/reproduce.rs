//! `gengap reproduce`, on made-up data under the real sets' names and on edited studies.

use std::fmt::Write;

use serde_json::Value;

use crate::command::{Outcome, Scratch};

const RECIPES: [&str; 4] = ["dropout-completion", "dropout-shallow", "dropout-deep", "three-layer"];

/// A scratch folder whose `data` holds tiny stand-ins for the named sets.
fn with_stand_ins() -> Scratch {
    let scratch = Scratch::new();
    let label = |example: usize| (example % 10) as u8;
    for set in ["mnist", "fashion-mnist"] {
        for part in ["train", "t10k"] {
            let header = [0, 0, 8, 3, 0, 0, 0, 40, 0, 0, 0, 4, 0, 0, 0, 4];
            let pixels = (0..640).map(|i| 200 * u8::from(i % 16 == i / 16 % 10) + (i % 7) as u8);
            let images: Vec<u8> = header.into_iter().chain(pixels).collect();
            let labels = [0, 0, 8, 1, 0, 0, 0, 40].into_iter().chain((0..40).map(label));
            scratch.write(&format!("data/{set}/{part}-images-idx3-ubyte"), images);
            scratch.write(&format!("data/{set}/{part}-labels-idx1-ubyte"), Vec::from_iter(labels));
        }
    }
    let image = |example| [label(example)].into_iter().chain([example as u8; 3072]);
    for batch in ["data_batch_1", "test_batch"] {
        scratch
            .write(&format!("data/cifar-10/{batch}.bin"), Vec::from_iter((0..10).flat_map(image)));
    }
    scratch.write("data/ml-100k/u.data", ratings());
    scratch
}

pub fn ratings() -> String {
    (0..300).fold(String::new(), |mut text, cell| {
        let (user, item) = (cell / 15, cell % 15);
        writeln!(text, "u{user}\ti{item}\t{}", 1 + (user * item + user / 3) % 5).unwrap();
        text
    })
}

fn run(scratch: &Scratch, line: &str) -> Outcome {
    Outcome::of(scratch.command(&format!("reproduce {line}")).env("GENGAP_DATA", "data"))
}

fn json(scratch: &Scratch, line: &str) -> Value {
    serde_json::from_str(&run(scratch, &format!("{line} --json")).succeeded()).unwrap()
}

/// The quick study of `recipe`, with each line that starts as an edit does replaced by it.
fn write_edited(scratch: &Scratch, recipe: &str, edits: &[&str]) {
    let study = run(scratch, &format!("{recipe} --print")).succeeded();
    let edited = study.lines().map(|line| {
        let edit = edits.iter().find(|edit| edit.get(..7) == line.get(..7));
        format!("{}\n", edit.copied().unwrap_or(line))
    });
    scratch.write("mine.toml", edited.collect::<String>());
}

#[test]
fn every_listed_study_is_valid_at_every_scale() {
    let scratch = with_stand_ins();
    let listed = json(&scratch, "");
    for (index, recipe) in RECIPES.into_iter().enumerate() {
        assert_eq!(listed["recipes"][index]["name"], recipe);
        for scale in ["quick", "laptop", "paper"] {
            let outcome = run(&scratch, &format!("{recipe} --scale {scale} --dry-run"));
            // The widest network needs more memory than some machines have.
            if !outcome.stderr.contains("GiB of memory") {
                assert!(outcome.succeeded().contains("trials would run"));
            }
        }
    }
}

#[test]
fn every_recipe_gives_verdicts_figures_and_departures_and_resumes() {
    let scratch = with_stand_ins();
    let edits = ["epochs = 3", "seed = [0, 1]", "data = \"mnist\"", "rank = [2, 4]"];
    let archs = ["", r#"["mlp:4", "mlp:8"]"#, r#"["cnn:4", "cnn:8"]"#, r#"["mlp:4,4", "mlp:8,8"]"#];
    for (recipe, archs) in RECIPES.into_iter().zip(archs) {
        let arch = format!("arch = {archs}");
        write_edited(&scratch, recipe, &[&edits[..], &[&arch]].concat());
        let line = format!("{recipe} --study mine.toml --out {recipe}");
        let first = json(&scratch, &line);
        for claim in first["claims"].as_array().unwrap() {
            assert!(["holds", "fails", "unclear"].contains(&claim["verdict"].as_str().unwrap()));
            // Networks this small have no margin for the formula to divide by.
            let is_formula = claim["claim"].as_str().unwrap().contains("formula");
            let evidence = claim.get("whole_range_evidence").unwrap_or(&claim["evidence"]);
            assert!(is_formula || evidence.to_string().contains(char::is_numeric), "{claim}");
        }
        let departure = "epochs is 3; the paper has";
        assert!(first["departures"].to_string().contains(departure), "{}", first["departures"]);
        scratch.json(&format!("report {recipe}"));
        let page = String::from_utf8(scratch.read(&format!("{recipe}/report.html"))).unwrap();
        assert!(page.contains(departure) && page.contains("<svg"));
        let figures = first["figures"].as_array().unwrap();
        assert!(figures.len() >= 2);
        for figure in figures {
            let svg = String::from_utf8(scratch.read(figure.as_str().unwrap())).unwrap();
            assert!(svg.contains("class=\"pen1\"") && !svg.contains("NaN"), "{figure}");
        }
        let stored = scratch.read(&format!("{recipe}/claims.json"));
        assert_eq!(serde_json::from_slice::<Value>(&stored).unwrap(), first);

        let runs = std::fs::read_dir(scratch.path(&format!("{recipe}/runs"))).unwrap();
        std::fs::remove_dir_all(runs.last().unwrap().unwrap().path()).unwrap();
        let second = json(&scratch, &line);
        assert_eq!(second["reused"], first["trials"].as_u64().unwrap() - 1);
        assert_eq!(second["claims"], first["claims"]);
    }
}

#[test]
fn completion_takes_the_largest_movielens_or_the_given_ratings() {
    let scratch = with_stand_ins();
    let study =
        |options| run(&scratch, &format!("dropout-completion --print {options}")).succeeded();
    assert!(study("").contains("ratings = \"ml-100k\"\nrange = "));
    scratch.write("data/ml-1m/ratings.dat", ratings());
    assert!(study("--scale paper").contains("ratings = \"ml-1m\""));
    let own = study("--data mine.csv --seed 7");
    assert!(own.contains("\"mine.csv\"") && own.contains("[7, 8, 9]") && !own.contains("range"));
}

#[test]
fn bad_input_is_refused_before_any_training() {
    let scratch = with_stand_ins();
    std::fs::remove_dir_all(scratch.path("data/cifar-10")).unwrap();
    run(&scratch, "dropout-deep --scale laptop --out out")
        .failed(2, &["cifar-10 is not on this machine", "cifar-10-binary.tar.gz"]);
    run(&scratch, "dropout-completion --data lost.csv --out out").failed(2, &["lost.csv"]);
    run(&scratch, "three-layers --out out").failed(2, &["did you mean three-layer?"]);
    run(&scratch, "three-layer --data digits --out out").failed(2, &["--study"]);
    run(&scratch, "three-layer").failed(2, &["--out"]);
    assert!(!scratch.path("out").exists());
}

#[test]
fn a_study_that_varies_more_than_the_claims_know_is_not_judged() {
    let scratch = Scratch::new();
    let study = "run = { data = 'digits', limit = 50, epochs = 1, arch = 'mlp:4,4' }\n\
                 grid = { lr = [0.01, 0.02] }";
    scratch.write("mine.toml", study);
    run(&scratch, "three-layer --study mine.toml --out out")
        .failed(2, &["several runs", "width 4"]);
}
