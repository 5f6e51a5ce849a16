//! A table as people save it gives the run of its clean twin, or a refusal that names the cause.

use gengap_core::random::{Rng, stream};
use serde_json::Value;

use crate::command::Scratch;

const TRAIN: &str = "train --arch linear --epochs 3 --only margin --overwrite --out run --data";

/// `head`, then 60 rows that `row` makes of its index and two numbers from −1 to 1.
fn table(head: &str, row: impl Fn(usize, f64, f64) -> String) -> String {
    let stream = &mut stream(0, "table", 0);
    let mut number = || f64::from(stream.random_range(-999..999)) / 1000.0;
    let rows = (0..60).map(|index| row(index, number(), number()) + "\n");
    format!("{head}\n{}", String::from_iter(rows)).trim_start().to_owned()
}

fn side(a: f64) -> &'static str {
    if a > 0.0 { "high" } else { "low" }
}

fn trained(text: &str, options: &str) -> Value {
    let scratch = Scratch::new();
    scratch.write("t.csv", text);
    scratch.json(&format!("{TRAIN} t.csv {options}"))
}

#[track_caller]
fn refused(text: &str, words: &[&str]) {
    let scratch = Scratch::new();
    scratch.write("t.csv", text);
    scratch.run(&format!("{TRAIN} t.csv")).failed(2, words);
}

#[test]
fn a_label_that_could_be_either_of_two_columns_is_asked_for() {
    let axes = table("x,y,z,activity", |_, a, b| format!("{a},{b},{},{}", a * b, side(a)));
    refused(&axes, &["\"activity\"", "\"y\"", "--label"]);
    assert_eq!(trained(&axes, "--label activity")["classes"], 2);
    for head in ["diagnosis,radius,texture", "kind,radius,texture", ""] {
        refused(&table(head, |_, a, b| format!("{},{a},{b}", side(a))), &["--label"]);
    }
    refused(&table("", |at, a, b| format!("{},{a},{b}", 1 + at % 3)), &["column 1 or the last"]);
    refused(
        &table("label,a,target", |at, a, _| format!("{},{a},{}", side(a), at % 2)),
        &["--label"],
    );
}

#[test]
fn a_plain_label_needs_no_option() {
    for head in ["a,b,tide", "x,y,label", "x1,x2,y", "a,b,class", ""] {
        assert_eq!(
            trained(&table(head, |_, a, b| format!("{a},{b},{}", side(a))), "")["classes"],
            2
        );
    }
    for head in ["class,a,b", "y,x1,x2", "y,a,b"] {
        assert_eq!(
            trained(&table(head, |_, a, b| format!("{},{a},{b}", side(a))), "")["classes"],
            2
        );
    }
    let priced = table("town,area,price", |_, a, b| format!("{},{a},{b}", side(a)));
    assert!(trained(&priced, "")["train"]["rmse"].is_number());
}

#[test]
fn whole_numbers_are_classes_or_quantities_only_where_that_is_clear() {
    let prices =
        table("a,b,target", |_, a, b| format!("{a},{b},{}", (a * 90.0 + 250.0).round() * 1e3));
    assert_eq!(trained(&prices, "")["id"], trained(&prices, "--task regression")["id"]);
    let letters = table("a,b,target", |at, a, b| format!("{a},{b},{}", at % 26));
    assert_eq!(trained(&letters, "")["classes"], 26);
    refused(&table("a,b,count", |at, a, b| format!("{a},{b},{}", at % 7)), &["--task"]);
}

#[test]
fn codes_are_neither_merged_nor_split_unasked() {
    let labelled =
        |codes: [&str; 3]| table("a,b,label", |at, a, b| format!("{a},{b},{}", codes[at % 3]));
    refused(&labelled(["038", "38", "410"]), &["038", "leading zeros"]);
    assert_eq!(trained(&labelled(["038", "38", "410"]), "--spelling loose")["classes"], 2);
    refused(&labelled(["1234567890123456781", "1234567890123456782", "7"]), &["digits"]);
    refused(&labelled(["AA", "Aa", "aa"]), &["--spelling"]);
    assert_eq!(trained(&labelled(["AA", "Aa", "aa"]), "--spelling exact")["classes"], 3);
    let codes = ["V10", "E80", "V11", "038", "38"];
    refused(
        &table("code,a,label", |at, a, _| format!("{},{a},{}", codes[at % 5], side(a))),
        &["zeros"],
    );
}

#[test]
fn namibia_is_a_category_on_request_and_stays_one_in_predict() {
    let scratch = Scratch::new();
    let countries = ["DE", "NA", "ZA"];
    scratch.write(
        "t.csv",
        table("country,a,label", |at, a, _| format!("{},{a},{}", countries[at % 3], side(a))),
    );
    scratch.run(&format!("{TRAIN} t.csv")).failed(2, &["line 3", "--na"]);
    assert_eq!(scratch.json(&format!("{TRAIN} t.csv --na="))["layers"][0]["shape"][1], 4);
    assert_eq!(scratch.json("predict run t.csv")["predictions"].as_array().unwrap().len(), 60);
}

#[test]
fn a_later_file_is_read_in_trainings_spelling() {
    let scratch = Scratch::new();
    let rows = |cities: [&'static str; 2], end: &'static str, shift: f64| {
        table("city,a,label", move |at, a, _| {
            format!("{},{},{}{end}", cities[at % 2], a + shift, side(a))
        })
    };
    scratch.write("a.csv", rows(["Paris", "London"], "", 0.0));
    scratch.write("clean.csv", rows(["Paris", "London"], "", 1e-4));
    scratch.write("b.csv", rows(["PARIS", "london"], ".", 1e-4));
    scratch.write("other.csv", rows(["P", "L"], "", 1e-4));
    scratch.write("relabelled.csv", rows(["Paris", "London"], "er", 1e-4));
    let line = |test| format!("{TRAIN} a.csv --allow-repeats --test {test}");
    assert_eq!(scratch.json(&line("b.csv"))["id"], scratch.json(&line("clean.csv"))["id"]);
    let predicted = |file| scratch.run(&format!("predict run {file} --outputs"));
    assert_eq!(predicted("b.csv").succeeded(), predicted("clean.csv").succeeded());
    predicted("other.csv").failed(2, &["city", "never had"]);
    predicted("other.csv --allow-new-categories").succeeded();
    scratch.run(&line("relabelled.csv")).failed(2, &["line 2", "no training example"]);
}

#[test]
fn timestamps_keep_their_seconds() {
    let scratch = Scratch::new();
    let times = |start: i64| {
        table("time,b,label", |_, a, b| format!("{},{b},{}", start + (30.0 * a) as i64, side(a)))
    };
    scratch.write("t.csv", times(1_700_000_000));
    let loss = |record: &Value| record["test"]["loss"].as_f64().unwrap();
    let record = scratch.json(&format!("{TRAIN} t.csv"));
    assert!((loss(&record) / loss(&trained(&times(0), "")) - 1.0).abs() < 1e-4);
    assert_eq!(scratch.json("measure run --only margin")["test"], record["test"]);
    scratch.run("export run --to a.onnx").failed(2, &["time", "seventh digit"]);
}

#[test]
fn rows_that_are_no_examples_change_nothing_and_keep_their_place_in_predict() {
    let scratch = Scratch::new();
    let clean = table("region,a,target", |_, a, b| format!("{},{a},{b}", side(b)));
    scratch.write("t.csv", format!("{clean}Total,3.5,7.25\n"));
    assert_eq!(scratch.json(&format!("{TRAIN} t.csv"))["id"], trained(&clean, "")["id"]);
    scratch.write("clean.csv", "region,a\nlow,1\nhigh,2\n");
    scratch.write("gap.csv", "region,a\nlow,1\n,\nhigh,2\n,\n");
    let [clean, gap] = ["clean", "gap"].map(|it| scratch.json(&format!("predict run {it}.csv")));
    let clean = &clean["predictions"];
    assert_eq!(gap["predictions"], serde_json::json!([clean[0], null, clean[1]]));
}

#[test]
fn a_number_that_tells_the_rows_apart_is_no_feature_unless_it_is_kept() {
    let sorted = |head, id: fn(usize) -> usize| {
        table(head, move |at, a, _| format!("{},{a},{}", id(at), u8::from(at >= 30)))
    };
    for text in [
        sorted("n,a,label", |at| at + 1),
        sorted("n,a,label", |at| at * 7 % 60),
        sorted("n,a,label", |at| 1000 + at * at),
        sorted("patient_id,a,label", |at| at * 37 % 101),
    ] {
        refused(&text, &["row number or an id", "--ignore", "--keep"]);
        assert_eq!(trained(&text, "--keep 1")["layers"][0]["shape"][1], 2);
    }
}

#[test]
fn an_id_is_refused_though_its_rows_are_copied_or_its_numbers_have_gaps() {
    let scratch = Scratch::new();
    let row = |id: usize| format!("{id},{},{}\n", (id as f64).sin(), usize::from(id > 400));
    let ids = (0..600).filter(|id| id % 7 != 0).map(|id| id * 37 % 601);
    for (name, rows) in
        [("a", ids.clone().collect::<Vec<_>>()), ("b", ids.chain([37; 90]).collect())]
    {
        scratch.write(
            "t.csv",
            format!("index,x,label\n{}", String::from_iter(rows.into_iter().map(row))),
        );
        scratch
            .run(&format!("train --data t.csv --arch linear --out {name}"))
            .failed(2, &["row number"]);
    }
}

#[test]
fn a_category_that_is_spelt_as_a_column_starts_no_header() {
    let scratch = Scratch::new();
    let row = |at: usize| format!("{},{},{}\n", (at as f64).sin(), ["c", "d"][at % 2], at % 3);
    scratch.write("t.csv", format!("x,c,label\n{}", String::from_iter((0..30).map(row))));
    scratch.json("train --data t.csv --arch linear --epochs 1 --out run");
    scratch.write("one.csv", "x,c\n0.5,c\n");
    assert_eq!(scratch.run("predict run one.csv").succeeded().lines().count(), 2);
}

#[test]
fn rows_of_statistics_are_no_runs() {
    let scratch = Scratch::new();
    let runs = "run,gap,a\nr1,0.1,3\nr2,0.2,1\nr3,0.3,8\nr4,0.6,4\n";
    scratch.write("t.csv", runs);
    scratch.write(
        "u.csv",
        format!(
            "{runs}count,4,4\nmean,0.3,4\nstd,0.216,2.944\nmin,0.1,1\n50%,0.25,3.5\nMax,0.6,8\n"
        ),
    );
    assert_eq!(scratch.json("rank u.csv")["ranking"], scratch.json("rank t.csv")["ranking"]);
    scratch.write("v.csv", format!("{runs}max,0.4,2\n"));
    assert_eq!(scratch.json("rank v.csv")["runs"], 5);
}

#[test]
fn no_row_at_the_top_loses_its_place_in_predict() {
    let scratch = Scratch::new();
    let tag = |a: f64| if a > 0.0 { "#sale" } else { "new" };
    scratch.write(
        "t.csv",
        table("tag,a,b,label", |_, a, b| format!("{},{a},{b},{}", tag(b), side(a))),
    );
    scratch.json(&format!("{TRAIN} t.csv"));
    let predicted = |text: &str| {
        scratch.write("p.csv", text);
        scratch.json("predict run p.csv")["predictions"].as_array().unwrap().clone()
    };
    let clean = predicted("tag,a,b\n#sale,1,2\nnew,-1,2\nnew,1,3\n");
    assert_eq!(predicted("tag,a,b,label\n#sale,1,2,\nnew,-1,2,\nnew,1,3,\n"), clean);
    assert_eq!(predicted("tag,a,b,label\n#sale,1,2,\n#sale,1,2,\n").len(), 2);
    assert_eq!(predicted(",,\nnew,-1,2\nnew,1,3\n"), [&[Value::Null], &clean[1..]].concat());
}

#[test]
fn a_bare_row_of_means_and_copies_of_a_row_are_no_runs() {
    let scratch = Scratch::new();
    let runs = Vec::from_iter((1..=12).map(|it| [f64::from(it).sin(), f64::from(it).ln()]));
    let text = String::from_iter(runs.iter().map(|[gap, a]| format!("{gap},{a}\n")));
    let [gap, a] = [0, 1].map(|at| runs.iter().map(|run| run[at] / 12.0).sum::<f64>());
    let ranked = |text: String| {
        scratch.write("t.csv", format!("gap,a\n{text}"));
        scratch.json("rank t.csv")["ranking"].clone()
    };
    assert_eq!(ranked(format!("{text}{gap:.3},{a:.3}\n")), ranked(text.clone()));
    assert_eq!(ranked(text.repeat(2)), ranked(text.clone()));
    assert_eq!(ranked(format!("{text}0.1,1.5\n"))[0]["runs"], 13);
}

#[test]
fn one_column_of_a_one_hot_code_is_no_label() {
    let row = |at: usize, a, _| format!("{a},{}", ["1,0,0", "0,1,0", "0,0,1"][at % 3]);
    refused(&table("a,kind_0,kind_1,kind_2", row), &["kind_2", "one-hot"]);
    let row = |at: usize, a, _| format!("{},{a},{}", 1 + at % 3, side(a));
    refused(&table("class,age,alive", row), &["alive", "--label"]);
}

#[test]
fn a_row_index_shifts_no_column_in_predict() {
    let scratch = Scratch::new();
    let labels: [fn(f64) -> String; 2] = [|a| side(a).to_owned(), |a| a.to_string()];
    for label in labels {
        scratch.write("t.csv", table("a,b,label", |_, a, b| format!("{a},{b},{}", label(a))));
        scratch.json(&format!("{TRAIN} t.csv"));
        scratch.write("p.csv", table("", |_, a, b| format!("{a},{b},{}", label(a))));
        let clean = scratch.json("predict run p.csv")["predictions"].clone();
        for step in [1, 37] {
            scratch.write("p.csv", table("", |at, a, b| format!("{},{a},{b}", at * step % 101)));
            scratch.run("predict run p.csv").failed(2, &["row index", "--ignore"]);
            assert_eq!(scratch.json("predict run p.csv --ignore 1")["predictions"], clean);
        }
    }
}

#[test]
fn a_column_of_folds_is_no_label() {
    refused(
        &table("a,kind,fold", |at, a, _| format!("{a},{},{}", side(a), at % 5)),
        &["fold", "--ignore"],
    );
}

#[test]
fn a_time_that_rises_with_the_sorted_labels_is_an_id() {
    let row = |at: usize, a, _| format!("{},{a},{}", 1_700_000_000 + 40 * at, at / 30);
    refused(&table("created,a,label", row), &["created", "--ignore"]);
}

#[test]
fn targets_that_32_bits_would_round_and_placeholders_are_refused() {
    let scratch = Scratch::new();
    let run = |target: &dyn Fn(f64) -> f64, options: &str| {
        let row = |at: i32| format!("{},{}\n", f64::from(at).cos(), target(f64::from(at).sin()));
        scratch.write("a.csv", format!("x,target\n{}", String::from_iter((0..100).map(row))));
        scratch.run(&format!(
            "train --data a.csv --arch linear --epochs 1 --overwrite --out run {options}"
        ))
    };
    run(&|it| 2_460_000.5 + 0.02 * it, "").failed(2, &["last digits", "246000"]);
    run(&|it| 1.7e9 + (30.0 * it).round(), "--task regression").failed(2, &["last digits"]);
    run(&|it| 2000.0 + it, "").succeeded();
    run(&|it| 2000.0 + it, "--range 0,2000").failed(2, &["outside --range"]);
    let coded = |it: f64| if it > 0.9 { -999.0 } else { it };
    run(&coded, "").failed(2, &["-999", "--missing"]);
    run(&coded, "--na=-999 --missing drop-rows").succeeded();
    run(&coded, "--task regression").succeeded();
    run(&|it| if it > 0.9 { -1.0 } else { 5e5 + 3e5 * it }, "").failed(2, &["label -1 "]);
    run(&|it| it.round(), "").succeeded();
    let rating = |at: i32| {
        format!("u{},i{},{}\n", at % 11, at % 13, if at % 9 == 0 { 99 } else { 1 + at % 5 })
    };
    scratch
        .write("r.csv", format!("user,item,rating\n{}", String::from_iter((0..140).map(rating))));
    scratch.run("complete r.csv --out ratings").failed(2, &["rating 99", "--range"]);
}

#[test]
fn a_second_column_with_the_labels_name_is_no_input() {
    let (scratch, row) =
        (Scratch::new(), |at: i32| format!("{},{1},{1}\n", f64::from(at).cos(), at % 2));
    scratch.write("a.csv", format!("x,label,label\n{}", String::from_iter((0..40).map(row))));
    scratch.run("train --data a.csv --arch linear --out run").failed(2, &["label's name"]);
}
