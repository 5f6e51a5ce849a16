//! `complete`, `sense`, and `predict` on what they store.

use std::io::Write;

use serde_json::Value;

use crate::command::{Scratch, fixture};

const QUICK: &str = "--rank 4 --dropout 0.1 --ridge 1";

/// Users like the items of their own parity. Every fifth cell is in `test.csv`.
fn with_ratings() -> Scratch {
    let (scratch, header) = (Scratch::new(), "user,item,rating\n".to_owned());
    let mut files = [header.clone(), header];
    for (user, item) in (0..24).flat_map(|user| (0..18).map(move |item| (user, item))) {
        let stars = if user % 2 == item % 2 { 4.0 } else { 1.0 } + f64::from(user * item % 3) / 2.0;
        files[usize::from((user + 2 * item) % 5 == 0)] +=
            &format!("{user:03},film {item},{stars}\n");
    }
    scratch.write("train.csv", &files[0]);
    scratch.write("test.csv", &files[1]);
    scratch
}

fn rows(text: &str) -> Vec<(String, String, f64)> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_stored_model_predicts_what_the_record_scored() {
    let scratch = with_ratings();
    let record = scratch.json("complete train.csv --test test.csv --out run");
    assert!(
        number(&record["test"]["rmse"])
            < 0.3 * number(&record["completion"]["baseline_test"]["rmse"])
    );
    assert_eq!(record["spec"]["ridge"], record["completion"]["ridge"]);
    assert_eq!(record, serde_json::from_slice::<Value>(&scratch.read("run/record.json")).unwrap());
    assert_eq!(scratch.json("measure run"), record);
    scratch.run("measure run --delta 0.1").failed(2, &["gengap complete"]);
    for id in record["measures"].as_object().unwrap().keys() {
        assert!(gengap::explain(id).unwrap().iter().any(|entry| !entry.networks), "{id}");
    }
    let page = String::from_utf8(scratch.read("run/report.html")).unwrap();
    for words in ["Validation search", "Shares of the factor columns", "baseline"] {
        assert!(page.contains(words), "{words}");
    }

    let printed = scratch.run("predict run test.csv").succeeded();
    assert!(printed.starts_with("user,item,prediction\n000,film 0,"));
    let truth = rows(&String::from_utf8(scratch.read("test.csv")).unwrap());
    let squares = rows(&printed).into_iter().zip(&truth).map(|(found, wanted)| {
        assert_eq!((&found.0, &found.1), (&wanted.0, &wanted.1));
        (found.2 - wanted.2).powi(2)
    });
    let mse = squares.sum::<f64>() / truth.len() as f64;
    assert!((mse.sqrt() - number(&record["test"]["rmse"])).abs() < 1e-6);
}

#[test]
fn recommendations_are_the_best_of_what_the_user_has_not_rated() {
    let scratch = with_ratings();
    scratch.json(&format!("complete train.csv {QUICK} --out run"));
    let mut unrated = rows(&scratch.run("predict run test.csv").succeeded());
    unrated.retain(|row| row.0 == "005");
    unrated.sort_by(|a, b| b.2.total_cmp(&a.2));
    assert_eq!(rows(&scratch.run("predict run --user 005 --top 99").succeeded()), unrated);
    let best = scratch.json("predict run/model.safetensors --user 005 --top 1");
    assert_eq!(best["predictions"].as_array().unwrap().len(), 1);
    assert_eq!(best["predictions"][0]["item"], *unrated[0].1);

    let stranger = scratch.json("predict run --user 5");
    assert!(stranger["warnings"][0].as_str().unwrap().contains("unseen"));
    for line in ["predict run", "predict run test.csv --user 005", "predict run --top 3"] {
        scratch.run(line).failed(2, &["--user ID"]);
    }
}

#[test]
fn ids_come_back_as_written_and_repeats_are_counted() {
    let scratch = Scratch::new();
    let ids = "user,item,rating\n007,\"a, \"\"b\"\"\",1\n7,1e3,0\n@zoë,99999999999999999999999,-2\n7,1e3,1\n";
    scratch.write("ids.csv", ids);
    let record = scratch.json("complete ids.csv --rank 50 --out run");
    assert_eq!([&record["completion"]["users"], &record["completion"]["repeated_pairs"]], [3, 1]);
    let outcome = scratch.run("predict run ids.csv");
    let pairs = |text: &str| rows(text).into_iter().map(|row| (row.0, row.1)).collect::<Vec<_>>();
    assert_eq!(pairs(&outcome.succeeded()), pairs(&ids.replace('@', "'@")));
}

#[test]
fn a_folder_is_reused_for_the_same_content_and_refused_for_another() {
    let scratch = with_ratings();
    let first = scratch.json(&format!("complete train.csv {QUICK} --out run"));
    scratch
        .write("copy.csv", String::from_utf8(scratch.read("train.csv")).unwrap().replace(',', ";"));
    assert_eq!(scratch.json(&format!("complete copy.csv {QUICK} --out run")), first);
    let bolder = scratch.json(&format!("complete train.csv {QUICK} --delta 0.5 --out run"));
    let bound = |record: &Value| number(&record["measures"]["trace_norm_bound"]["value"]);
    assert!(bound(&bolder) < bound(&first));
    for other in ["--seed 1", "--no-implicit", "--test-fraction 0.2", "--range 0,5"] {
        let line = format!("complete train.csv {QUICK} {other} --out run");
        scratch.run(&line).failed(2, &["other settings"]);
    }
    let split = scratch
        .json(&format!("complete train.csv {QUICK} --test-fraction 0.2 --out run --overwrite"));
    assert_eq!([&split["train"]["examples"], &split["test"]["examples"]], [276, 69]);

    scratch
        .run("complete train.csv --solver sgd --lr 1e4 --out sgd")
        .failed(1, &["diverged", "--lr"]);
    scratch.json("complete train.csv --solver sgd --epochs 2 --out sgd");
}

#[test]
fn bad_input_is_refused_before_anything_is_written() {
    let scratch = with_ratings();
    scratch.write("gap.csv", "user,item,rating\na,b,1\nc,d,\ne,f,2\n");
    for (line, words) in [
        ("gap.csv", &["gap.csv", "line 3", "rating", "--missing"][..]),
        ("train.csv --test gap.csv", &["gap.csv", "line 3"]),
        ("train.csv --range 1,4", &["train.csv", "line", "outside --range"]),
        ("train.csv --range 5,1", &["--range"]),
        ("train.csv --dropout 1", &["--dropout"]),
        ("train.csv --rank 0", &["--rank"]),
        ("train.csv --ridge -1", &["--ridge"]),
        ("train.csv --test test.csv --test-fraction 0.1", &["not both"]),
        ("absent.csv", &["absent.csv", "no such file"]),
        ("ml-1m", &["ratings.dat", "GENGAP_DATA"]),
    ] {
        scratch.run(&format!("complete {line} --out run")).failed(2, words);
        assert!(!scratch.path("run").exists(), "{line}");
    }
    let record = scratch.json("complete gap.csv --missing drop-rows --out run");
    assert!(record["warnings"][0].as_str().unwrap().contains("1 of 3 rows"));
}

#[test]
fn a_named_set_is_found_in_the_cache() {
    let scratch = Scratch::new();
    scratch.write(
        "cache/ml-1m/ratings.dat",
        "1::11::5::978300760\n1::12::3::978302109\n2::11::4::978301968\n",
    );
    let record = scratch.json("complete ml-1m --out run");
    assert_eq!(record["spec"]["ratings"], "ml-1m");
    assert_eq!(record["train"]["examples"], 3);
}

/// The fixture's predictions were worked out from its tensors with NumPy.
#[test]
fn the_first_stored_format_still_opens() {
    let scratch = Scratch::with("matrix-1");
    let wanted = rows(&String::from_utf8(scratch.read("predictions.csv")).unwrap());
    let found = rows(&scratch.run("predict . predictions.csv").succeeded());
    assert!(found.len() == 4 && found.iter().zip(&wanted).all(|(a, b)| (a.2 - b.2).abs() < 1e-6));
    let model = gengap::completion::open(&fixture("matrix-1")).unwrap();
    assert_eq!(model.recommend("ann", 5).len(), 1);

    let whole = scratch.read("model.safetensors");
    let swapped = |old: &[u8], new: &[u8]| {
        let at = whole.windows(old.len()).position(|part| part == old).unwrap();
        [&whole[..at], new, &whole[at + old.len()..]].concat()
    };
    for (damaged, word) in [
        (whole[..whole.len() - 3].to_vec(), "truncated"),
        (swapped(b"\"bob\"", b"\"ann\""), "repeated"),
        (swapped(b"format\\\":1", b"format\\\":9"), "upgrade"),
    ] {
        scratch.write("model.safetensors", damaged);
        scratch.run("predict . predictions.csv").failed(2, &["model.safetensors", word]);
    }
}

fn npz(arrays: &[(&str, &[usize], &[f64])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, shape, values) in arrays {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        let shape: String = shape.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape})}}\n");
        let mut bytes =
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        archive.write_all(&bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_sensed_matrix_is_stored_and_predicts_new_measurements() {
    let scratch = Scratch::new();
    let matrix = [1.0, 2.0, 3.0, -2.0, -4.0, -6.0];
    let a: Vec<f64> = (0..360).map(|at| f64::from(at * at).sin()).collect();
    let y: Vec<f64> = a.chunks(6).map(|a| a.iter().zip(matrix).map(|(a, m)| a * m).sum()).collect();
    let all: [(&str, &[usize], &[f64]); 4] = [
        ("a", &[50, 2, 3], &a[..300]),
        ("y", &[50], &y[..50]),
        ("a_test", &[10, 2, 3], &a[300..]),
        ("y_test", &[10, 1], &y[50..]),
    ];
    scratch.write("m.npz", npz(&all));
    assert!(number(&scratch.json("sense m.npz --out run")["test"]["rmse"]) < 0.01);
    let factors = gengap::completion::open_factors(&scratch.path("run")).unwrap();
    assert!((0..6).all(|at| (factors.entry(at / 3, at % 3) - matrix[at]).abs() < 0.01));
    let found = scratch.json("predict run m.npz");
    assert!((number(&found["predictions"][9]["prediction"]) - y[59]).abs() < 0.01);

    let copied = [&a[..300], &a[..300]].concat();
    let twice = [&y[..50], &y[..50]].concat();
    let mixed: [(&str, &[usize], &[f64]); 4] = [
        ("a", &[100, 2, 3], &copied),
        ("y", &[100], &twice),
        ("a_test", &[20, 2, 3], &a[240..]),
        ("y_test", &[20], &y[40..]),
    ];
    scratch.write("copied.npz", npz(&mixed));
    assert_eq!(
        scratch.json("sense copied.npz --out copied")["test"],
        scratch.json("measure run")["test"]
    );

    let misshapen: [&[_]; 4] = [
        &[("a", &[50, 6][..], &a[..300]), all[1]],
        &[all[0], ("y", &[10], &y[..10])],
        &all[..3],
        &[all[0], all[1], ("a_test", &[10, 3, 2], &a[300..]), all[3]],
    ];
    for (arrays, word) in misshapen.into_iter().zip(["n × rows", "50 matrices", "y_test", "[3, 2]"])
    {
        scratch.write("bad.npz", npz(arrays));
        scratch.run("sense bad.npz --out bad").failed(2, &["bad.npz", word]);
    }
}
