//! Ratings as people save them.

use gengap_core::random::{Rng, stream};
use serde_json::{Value, json};

use crate::command::Scratch;

const QUICK: &str = "--rank 2 --ridge 1 --dropout 0 --out run --overwrite";
const OVERFIT: &str = "--rank 10 --ridge 0.1 --dropout 0 --out run --overwrite";
const HEAD: &str = "user,item,rating\n";
const BOUND: &str = "holdout_certificate";

type Rating = (usize, usize, u32);

/// Every pair of 40 users and 30 items, in random order, with a coin flip of 1 or 5. No predictor
/// has an RMSE under 2 on new pairs.
fn coins(seed: u64) -> Vec<Rating> {
    let random = &mut stream(seed, "coins", 0);
    let mut all: Vec<Rating> =
        (0..1200).map(|at| (at / 30, at % 30, 1 + 4 * random.random_range(0..2))).collect();
    all.sort_by_cached_key(|_| random.random::<u64>());
    all
}

fn lines(ratings: &[Rating], line: impl Fn(usize, Rating) -> String) -> String {
    ratings.iter().enumerate().map(|(at, &rating)| line(at, rating) + "\n").collect()
}

fn table(ratings: &[Rating]) -> String {
    HEAD.to_owned() + &lines(ratings, |_, (user, item, stars)| format!("u{user},{item},{stars}"))
}

fn scores(record: &Value) -> Value {
    json!([record["train"], record["test"], record["completion"]])
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn columns_are_read_rightly_or_refused() {
    let (scratch, all) = (Scratch::new(), &coins(0)[..400]);
    scratch.write("clean.csv", table(all));
    let clean = scores(&scratch.json(&format!("complete clean.csv {QUICK}")));
    type Line = fn(usize, Rating) -> String;
    let readable: [(&str, Line); 3] = [
        ("rating_id,user,item,rating\n", |at, (u, i, r)| format!("{},{u},{i},{r}", 1000 + at)),
        ("", |at, (u, i, r)| format!("{u}\t{i}\t{r}\t{}", 881_250_949 + at)),
        ("who,what,liking,remark\n", |_, (u, i, r)| format!("{u},{i},{r},fine")),
    ];
    for (head, line) in readable {
        scratch.write("t.csv", head.to_owned() + &lines(all, line));
        assert_eq!(scores(&scratch.json(&format!("complete t.csv {QUICK}"))), clean, "{head}");
    }
    let unclear: [(&str, Line); 9] = [
        ("", |_, (u, i, r)| format!("{u},{i},{i}.99,{r}")),
        ("", |at, (u, i, r)| format!("{at},{u},{i},{r}")),
        ("", |at, (u, i, r)| format!("{u},{i},{},{r}", 881_250_949 + at)),
        ("", |_, (u, i, r)| format!("{r},{u},{i}")),
        ("", |at, (_, i, r)| format!("{at},{i},{r}")),
        ("", |_, (u, i, r)| format!("{},{},{r}", 1 + u % 5, 1 + i % 5)),
        ("user,Up,Ran,It\n", |at, (u, _, r)| format!("u{at},{r},,{}", u % 5)),
        ("user,item,price,liking\n", |_, (u, i, r)| format!("{u},{i},{i}.99,{r}")),
        ("user,item,score,stars\n", |_, (u, i, r)| format!("{u},{i},{i},{r}")),
    ];
    for (head, line) in unclear {
        scratch.write("t.csv", head.to_owned() + &lines(all, line));
        scratch.run(&format!("complete t.csv {QUICK}")).failed(2, &["t.csv", "--columns"]);
    }
    scratch.write("t.csv", lines(all, unclear[0].1));
    assert_eq!(scores(&scratch.json(&format!("complete t.csv --columns 1,2,4 {QUICK}"))), clean);
    scratch.write("t.csv", lines(all, |_, (u, i, _)| format!("{u},{i},1")));
    scratch.run(&format!("complete t.csv {QUICK}")).failed(2, &["t.csv", "all the same"]);
}

#[test]
fn an_id_spelt_two_ways_is_one() {
    let (scratch, all) = (Scratch::new(), coins(0));
    let (train, test) = (&all[..800], &all[800..]);
    scratch.write("a.csv", table(train));
    scratch.write("b.csv", table(test));
    let line = format!("complete a.csv --test b.csv {QUICK}");
    let clean = scores(&scratch.json(&line));
    let predicted = |file: &str| {
        let found = scratch.json(&format!("predict run {file}"))["predictions"].take();
        Vec::from_iter(found.as_array().unwrap().iter().map(|it| it["prediction"].clone()))
    };
    let expected = predicted("b.csv");

    let slip = |at: usize, (user, item, stars): Rating| match at % 7 {
        0 => format!("U{user},{item}.0,{stars}"),
        _ => format!("u{user},{item},{stars}"),
    };
    scratch.write("a.csv", HEAD.to_owned() + &lines(train, slip));
    scratch.write("b.csv", HEAD.to_owned() + &lines(test, |_, rating| slip(0, rating)));
    assert_eq!(scores(&scratch.json(&line)), clean);
    assert_eq!(predicted("b.csv"), expected);
    assert!(number(&scratch.json(&format!("{line} --exact-ids"))["completion"]["users"]) > 70.0);

    scratch.write("a.csv", table(train));
    let later = |line: fn(usize, Rating) -> String| HEAD.to_owned() + &lines(test, line);
    scratch.write("b.csv", later(|_, (u, i, r)| format!("u{u},{i:03},{r}")));
    scratch.run(&line).failed(2, &["b.csv", "leading zeros"]);
    scratch.write("b.csv", later(|_, (u, i, r)| format!("{i},u{u},{r}")));
    scratch.run(&line).failed(2, &["b.csv", "order of columns"]);

    let padded = lines(train, |_, (u, i, r)| format!("u{u},{i:03},{r}"));
    scratch.write("a.csv", table(train) + &padded);
    scratch.run(&format!("complete a.csv {QUICK}")).failed(2, &["leading zeros", "--exact-ids"]);

    let cased = |_, (u, i, r): Rating| format!("{}{},{i},{r}", ["a", "A"][u % 2], u / 2);
    scratch.write("a.csv", HEAD.to_owned() + &lines(train, cased));
    assert_eq!(scratch.json(&format!("complete a.csv {QUICK}"))["completion"]["users"], 40);
    scratch.write("a.csv", format!("{HEAD}ann,1,1\nAnn,1,5\nbob,2,3\n"));
    scratch.run(&format!("complete a.csv {QUICK}")).failed(2, &["\"Ann\"", "--exact-ids"]);
}

#[test]
fn copies_count_once_and_no_pair_is_on_both_sides_of_a_split() {
    let (scratch, all) = (Scratch::new(), coins(0));
    let split = "complete a.csv --test-fraction 0.2 --out run --overwrite";
    scratch.write("a.csv", table(&all[..600]));
    let clean = scratch.json(split);
    scratch.write("a.csv", table(&all[..600].repeat(3)));
    assert_eq!(scores(&scratch.json(split)), scores(&clean));
    assert_eq!(scratch.json(&format!("{split} --allow-repeats"))["test"]["examples"], 360);

    let jittered = |at, (user, item, stars): Rating| format!("{user},{item},{stars}.{at:07}");
    scratch.write("a.csv", HEAD.to_owned() + &lines(&all[..600].repeat(3), jittered));
    let record = scratch.json(split);
    assert!(number(&record["test"]["rmse"]) > 1.8);
    assert!(!record["validation"].as_array().unwrap().is_empty());
    for tried in record["validation"].as_array().unwrap() {
        assert!(number(&tried["rmse"]) > 1.7, "{tried}");
    }

    scratch.write("a.csv", table(&[coins(0), coins(1)].concat().repeat(2)));
    let bound = scratch.json(&format!("complete a.csv --range 1,5 {QUICK}"))["measures"].take();
    assert!(bound["trace_norm_bound"]["skipped"].as_str().unwrap().contains("--allow-repeats"));

    scratch.write("a.csv", table(&all[..1000]));
    let tested = |ratings: &[Rating]| {
        scratch.write("b.csv", table(ratings));
        format!("complete a.csv --test b.csv {OVERFIT}")
    };
    let fresh = scores(&scratch.json(&tested(&all[1000..])));
    assert_eq!(scores(&scratch.json(&tested(&all[400..]))), fresh);
    scratch.run(&tested(&all[..50])).failed(2, &["b.csv", "repeats", "--allow-repeats"]);
}

#[test]
fn coin_flips_are_never_certified_far_below_their_error() {
    let scratch = Scratch::new();
    type Shape = fn(&mut Vec<Rating>);
    let shapes: [Shape; 5] = [
        |all| all.sort_by_key(|rating| rating.2),
        |all| *all = all.repeat(4),
        |all| *all = all[..6].repeat(200),
        |all| all.sort_unstable(),
        |all| *all = all.iter().flat_map(|&rating| [rating; 5]).collect(),
    ];
    let mut certified = 0;
    for (seed, shape) in (0..).zip(shapes) {
        for (unit, offset) in [(1.0, 0.0), (1e-25, 0.0), (1e25, 0.0), (1.0, 1e9)] {
            let value = |stars: u32| offset + unit * f64::from(stars);
            let write = |name: &str, mut ratings: Vec<Rating>| {
                shape(&mut ratings);
                let line = |_, (user, item, stars)| format!("{user},{item},{:e}", value(stars));
                scratch.write(name, HEAD.to_owned() + &lines(&ratings, line));
            };
            let all = coins(seed);
            write("a.csv", all[..700].to_vec());
            let range = format!("--range {:e},{:e}", value(1), value(5));
            let fit = format!("--rank 10 --ridge {unit:e} --dropout 0 --out run --overwrite");
            let mut records = vec![scratch.json(&format!("complete a.csv {range} {fit}"))];
            for held in [&all[700..], &all[..], &all[..700]] {
                write("b.csv", held.to_vec());
                let outcome = scratch.run("certify run --holdout b.csv --json");
                assert!(matches!(outcome.status, Some(0 | 2)), "{outcome:?}");
                records.extend(serde_json::from_str(&outcome.stdout).ok());
            }
            let found = records.iter().flat_map(|it| it["measures"].as_object().unwrap().values());
            for bound in found.filter(|it| it["status"] == "certified") {
                assert!(number(&bound["value"]) > 3.2 * unit * unit, "{seed} {unit}: {bound}");
                certified += 1;
            }
        }
    }
    assert!(certified >= 36, "{certified}");
}

#[test]
fn a_certificate_counts_copies_once_names_nobody_and_is_for_what_predict_gives() {
    let (scratch, all) = (Scratch::new(), coins(0));
    scratch.write("a.csv", table(&all[..900]));
    scratch.json(&format!("complete a.csv --range -50,50 {OVERFIT}"));
    let held = table(&all[900..]) + "jane.roe@example.org,1,5\n";
    scratch.write("b.csv", &held);
    scratch.write("copied.csv", held + &table(&all[900..].repeat(9))[HEAD.len()..]);
    scratch
        .run("certify run/model.safetensors --holdout b.csv --range 1,5")
        .failed(2, &["--range"]);
    let once = scratch.json("certify run --holdout b.csv --range 1,5 --out c");
    let copied = scratch.json("certify run --holdout copied.csv --range 1,5");
    assert_eq!(copied["measures"][BOUND]["value"], once["measures"][BOUND]["value"]);
    for file in ["c/record.json", "c/report.html"] {
        assert!(!String::from_utf8(scratch.read(file)).unwrap().contains("jane.roe"));
    }
    let found = scratch.json("predict run b.csv")["predictions"].take();
    let truth = all[900..].iter().map(|rating| f64::from(rating.2)).chain([5.0]);
    let errors = found.as_array().unwrap().iter().zip(truth);
    let squares: f64 =
        errors.map(|(row, stars)| (number(&row["prediction"]) - stars).powi(2)).sum();
    assert!((squares / 301.0 - number(&once["measures"][BOUND]["details"]["mean"])).abs() < 1e-9);
    assert_eq!(scratch.json("verify c")["verified"], true);
}

#[test]
fn a_studys_best_run_pays_for_the_choice_on_its_test_ratings_alone() {
    let (scratch, all) = (Scratch::new(), coins(0));
    for (name, part) in ["a.csv", "b.csv", "fresh.csv"].into_iter().zip(all.chunks(400)) {
        scratch.write(name, table(part));
    }
    let run = "ratings = 'a.csv', test = 'b.csv', range = [1, 5], rank = 2, ridge = 1, dropout = 0";
    scratch
        .write("s.toml", format!("command = 'complete'\nrun = {{ {run} }}\ngrid.seed = [0, 1, 2]"));
    scratch.json("sweep s.toml --out out");
    let run = &crate::sweep::results(&scratch, "out")[0]["run"];
    let paid = |file: &str| {
        scratch.json(&format!("certify out/runs/{run} --holdout {file}"))["spec"]["best_of"].take()
    };
    assert_eq!([paid("b.csv"), paid("fresh.csv")], [3, 1]);
}

#[test]
fn predictions_keep_their_rows_and_their_ids_as_text() {
    let scratch = Scratch::new();
    scratch.write("a.csv", format!("{HEAD}ann,=1+1,5\nann,Up,1\nbob,Up,2\nbob,+1-2,4\n"));
    scratch.json(&format!("complete a.csv {QUICK}"));
    let best = scratch.run("predict run --user bob").succeeded();
    assert!(best.contains("\nbob,'=1+1,"), "{best}");
    scratch.write("again.csv", &best);
    assert_eq!(scratch.run("predict run again.csv").succeeded(), best);
    assert_eq!(scratch.json("predict run --user bob")["predictions"][0]["item"], "=1+1");
    scratch.write("pairs.csv", "user,item\nann,Up\n,\nbob,Up\n");
    let rows = scratch.run("predict run pairs.csv").succeeded();
    assert_eq!(Vec::from_iter(rows.lines().map(|row| &row[..2])), ["us", "an", ",,", "bo"]);
}

#[test]
fn a_run_whose_weights_were_swapped_is_not_finished_and_a_failed_overwrite_loses_nothing() {
    let scratch = Scratch::new();
    scratch.write("a.csv", table(&coins(0)[..300]));
    let line = "complete a.csv --rank 2 --ridge 1 --dropout 0";
    scratch.json(&format!("{line} --out run"));
    scratch.json(&format!("{line} --seed 1 --out other"));
    let own = scratch.read("run/model.safetensors");
    scratch.write("run/model.safetensors", scratch.read("other/model.safetensors"));
    scratch.run("predict run a.csv").failed(2, &["model.safetensors", "swapped"]);
    scratch.json(&format!("{line} --out run"));
    assert_eq!(scratch.read("run/model.safetensors"), own);
    scratch
        .run("complete a.csv --solver sgd --lr 1e6 --out run --overwrite")
        .failed(1, &["diverged"]);
    assert_eq!(scratch.read("run/model.safetensors"), own);
    scratch.run("predict run a.csv").succeeded();
}

#[test]
fn ids_from_zero_do_not_meet_ids_from_one() {
    let (scratch, all) = (Scratch::new(), coins(0));
    let from = |part: &[Rating], first: usize| {
        let line = |_, (user, item, stars)| format!("{},{},{stars}", user + first, item + first);
        HEAD.to_owned() + &lines(part, line)
    };
    for first in [0, 1] {
        scratch.write("a.csv", from(&all[..800], first));
        scratch.write("b.csv", from(&all[800..], 1 - first));
        scratch
            .run(&format!("complete a.csv --test b.csv {QUICK}"))
            .failed(2, &["b.csv", "from 0"]);
    }
}

#[test]
fn an_items_average_is_no_rating() {
    let scratch = Scratch::new();
    let line = |_, (user, item, stars)| format!("{user},{item},3.{item},{stars}");
    scratch.write("a.csv", "user,item,rating,user_rating\n".to_owned() + &lines(&coins(0), line));
    scratch.run(&format!("complete a.csv {QUICK}")).failed(2, &["unclear", "--columns"]);
    scratch.json(&format!("complete a.csv --columns user,item,user_rating {QUICK}"));
}
