use gengap_core::model::{Architecture, Model, Normalization};
use gengap_core::options::from_spec;
use gengap_core::{Inputs, Loss, Silent, Targets};
use serde_json::json;

use super::*;

fn for_training(options: &DataOptions, seed: u64) -> Result<Data> {
    Loaded::read(options, None, &Silent)?.prepare(options, seed)
}

struct Files(tempfile::TempDir);

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        Self(folder)
    }

    /// The options in `spec`, whose paths are taken to be in this folder.
    fn options(&self, mut spec: Value) -> DataOptions {
        for key in ["data", "test"] {
            if let Some(name) = spec[key].as_str().filter(|name| name.contains('.')) {
                spec[key] = json!(self.0.path().join(name));
            }
        }
        from_spec(spec.as_object().unwrap()).unwrap()
    }

    fn training(&self, spec: Value) -> Result<Data> {
        for_training(&self.options(spec), 0)
    }
}

fn table(text: &str, mut spec: Value) -> Result<Data> {
    (spec["data"], spec["test_fraction"]) = (json!("t.csv"), json!(0));
    Files::new(&[("t.csv", text)]).training(spec)
}

fn digits(mut spec: Value, seed: u64) -> Data {
    spec["data"] = json!("digits");
    for_training(&from_spec(spec.as_object().unwrap()).unwrap(), seed).unwrap()
}

fn inputs(set: &Dataset) -> Vec<f32> {
    let mut values = vec![0.0; set.examples() * set.width()];
    set.gather(0..set.examples(), &mut values);
    values
}

fn labels(set: &Dataset) -> &[u32] {
    let Targets::Classes { labels, .. } = set.targets() else { panic!("no classes") };
    labels
}

fn model(input: &[usize], outputs: usize, preprocessing: Preprocessing) -> Model {
    let linear: Architecture = "linear".parse().unwrap();
    let (graph, layers) = linear.build(input, outputs, true, &|_| Ok(())).unwrap();
    Model { graph, layers, init: None, preprocessing, loss: Some(Loss::Squared) }
}

#[track_caller]
fn refused(outcome: Result<Data>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[track_caller]
fn warned(data: &Data, words: &str) {
    assert!(data.warnings.iter().any(|warning| warning.1.contains(words)), "{:?}", data.warnings);
}

#[test]
fn digits_are_images_divided_by_sixteen() {
    let Data { train, test, .. } = digits(json!({}), 0);
    assert_eq!((train.examples(), test.unwrap().examples()), (3823, 1797));
    assert_eq!((train.shape(), train.classes()), (&[1, 8, 8][..], Some(10)));
    assert!(matches!(train.inputs(), Inputs::Bytes { divisor: 16.0, .. }));
    assert_eq!(inputs(&train)[..4], [0.0, 1.0 / 16.0, 6.0 / 16.0, 15.0 / 16.0]);
    assert_eq!(labels(&train)[..5], [0, 0, 7, 4, 6]);
}

#[test]
fn preprocessing_is_fitted_on_training_rows_and_matched_by_name() {
    let train = "size,colour,same,Class\n1,red,7,10\n3,blue,7,9\n50,green,7,-1\n";
    let test = "CLASS;same;Colour;size\n10.0;8;green;5\n";
    let files = Files::new(&[("train.csv", train), ("test.csv", test)]);
    let mut spec = json!({"data": "train.csv", "test": "test.csv", "limit": 2, "shuffled": true});
    refused(files.training(spec.clone()), "the label -1");
    spec["task"] = "classification".into();
    let data = files.training(spec).unwrap();
    assert_eq!(inputs(&data.train), [-1.0, -1.0, 1.0, 0.0, 1.0, 1.0, -1.0, 0.0]);
    assert_eq!(inputs(data.test.as_ref().unwrap()), [3.0, -1.0, -1.0, 1.0]);
    assert_eq!(data.preprocessing.classes, ["-1", "9", "10"]);
    assert_eq!((labels(&data.train), labels(data.test.as_ref().unwrap())), (&[2, 1][..], &[2][..]));
    for words in ["one-hot", "training did not have", "no training example"] {
        warned(&data, words);
    }
}

#[test]
fn missing_values_stop_or_are_dropped_or_filled() {
    let text = "a,b,y\n1,2,0\nNA,4,1\n3,6,1\n9,9\n9,9,\n";
    refused(table(text, json!({})), "line 3, column \"a\": \"NA\" is a missing");
    let dropped = table(text, json!({"missing": "drop-rows", "normalize": "none"})).unwrap();
    assert_eq!(inputs(&dropped.train), [1.0, 2.0, 3.0, 6.0]);
    warned(&dropped, "dropped 3 of 5");
    let filled = table(text, json!({"missing": "mean", "normalize": "none"})).unwrap();
    assert_eq!(inputs(&filled.train), [1.0, 2.0, 2.0, 4.0, 3.0, 6.0]);
    assert!(filled.sampling.imputed && !dropped.sampling.imputed);
}

#[test]
fn slips_and_ids_are_refused_by_name() {
    let codes = format!("code,y\n{}40000001,0\n", "V10,0\nE80,1\n".repeat(5));
    refused(table(&codes, json!({})), "line 12, column \"code\": this code is too long");
    refused(
        table("a,y\n1.5,0\n2,1\n3o,1\n4,0\n", json!({})),
        "line 4, column \"a\": \"3o\" is not",
    );
    refused(table("a,y\n1,0.5\n2,1.5\n3,x\n4,2\n", json!({})), "line 4: the target \"x\"");
    refused(table("a,y\n1,0\n2,1\n3,l\n4,0\n", json!({})), "line 4: label \"l\" is a word");
    refused(table("a,y\n1e40,0\n2,1\n", json!({})), "too large");
    let rows: String = (0..30).map(|n| format!("p{n},{},{}\n", n % 7, n % 2)).collect();
    let text = format!("patient,a,y\n{rows}");
    refused(table(&text, json!({})), "column \"patient\": it looks like an id");
    assert_eq!(table(&text, json!({"ignore": "patient"})).unwrap().train.width(), 1);
    refused(table(&text.replace("\np", "\n"), json!({})), "row number");
    assert!(table(&text.replace("\np", "\n"), json!({"keep": "patient"})).is_ok());
}

#[test]
fn the_task_follows_the_labels() {
    let targets = |text, spec| table(text, spec).unwrap().train.targets().clone();
    let values = |values: &[f32]| Targets::Values { values: values.to_vec(), width: 1 };
    assert_eq!(targets("1,2.5\n2,3\n", json!({})), values(&[2.5, 3.0]));
    assert_eq!(targets("1,2\n2,3\n", json!({"task": "regression"})), values(&[2.0, 3.0]));
    assert_eq!(targets("1.5,2\n2,3\n", json!({"label": "1"})), values(&[1.5, 2.0]));
    let signs = table("x,y,label\n1,5,+1\n2,6,-1\n", json!({})).unwrap();
    assert_eq!(signs.preprocessing.classes, ["-1", "+1"]);
    assert_eq!((signs.train.width(), labels(&signs.train)), (2, &[1, 0][..]));
}

#[test]
fn chance_comes_from_the_seed_and_touches_only_training_examples() {
    let spec = json!({"classes": "7,4", "limit": 500});
    let plain = digits(spec.clone(), 0);
    assert_eq!((plain.train.examples(), &plain.preprocessing.classes[0]), (500, &"4".to_owned()));
    let spec = json!({"classes": "7,4", "limit": 500, "random_labels": 0.4, "symmetrize": true});
    let changed = digits(spec.clone(), 0);
    assert_eq!(changed.identity(), digits(spec.clone(), 0).identity());
    assert_ne!(changed.identity(), digits(spec, 1).identity());
    assert_eq!(changed.test, plain.test);

    // 200 labels are redrawn, and about half of those come out as they were.
    let pairs = labels(&plain.train).iter().zip(labels(&changed.train));
    assert!((75..=125).contains(&pairs.filter(|(a, b)| a != b).count()));
    let (before, after) = (inputs(&plain.train), inputs(&changed.train));
    let count = |sign: f32| {
        let rows = before.chunks(64).zip(after.chunks(64));
        rows.filter(|(a, b)| a.iter().zip(*b).all(|(a, b)| sign * a == *b)).count()
    };
    assert!((210..=290).contains(&count(1.0)) && count(1.0) + count(-1.0) == 500);
}

#[test]
fn a_record_rebuilds_its_own_split_and_paths_are_no_part_of_the_identity() {
    let text: String = (0..50).map(|n| format!("{n},{},{}\n", ["a", "b"][n % 2], n % 3)).collect();
    let files = Files::new(&[("a.csv", &text), ("b.csv", &text)]);
    let options = |name| files.options(json!({"data": name, "random_labels": 0.5, "keep": "1"}));
    let run = for_training(&options("a.csv"), 7).unwrap();
    assert_eq!(run.identity(), for_training(&options("b.csv"), 7).unwrap().identity());

    let Normalization::Standard { mean, deviation } = &run.preprocessing.normalization else {
        panic!("a table is standardized")
    };
    let both = [inputs(&run.train), inputs(run.test.as_ref().unwrap())].concat();
    let mut rows: Vec<_> =
        both.chunks(3).map(|x| (x[0] * deviation[0] + mean[0]).round()).collect();
    assert!((rows[..40].iter().sum::<f32>() / 40.0 - mean[0]).abs() < 1e-4);
    rows.sort_by(f32::total_cmp);
    assert_eq!(rows, (0..50_u8).map(f32::from).collect::<Vec<_>>());

    let trained = model(&[3], 3, run.preprocessing.clone());
    let again = for_model(&from_spec(&run.spec).unwrap(), (&trained, None), 7, &Silent).unwrap();
    assert_eq!((&again.train, &again.test), (&run.train, &run.test));
    let whole = for_model(&options("a.csv"), (&trained, None), 7, &Silent).unwrap();
    assert!(whole.test.is_none() && whole.no_gap.is_some() && again.no_gap.is_none());
}

#[test]
fn an_imported_model_takes_labels_as_indices_and_tables_as_they_are() {
    let files = Files::new(&[("t.csv", "5,6,3\n7,8,1\n"), ("signs.csv", "5,6,1\n7,8,-1\n")]);
    let read = |name, input, outputs| {
        let imported = model(&[input], outputs, Preprocessing::default());
        for_model(&files.options(json!({"data": name})), (&imported, None), 0, &Silent)
    };
    let data = read("t.csv", 2, 4).unwrap();
    assert_eq!((inputs(&data.train), labels(&data.train)), (vec![5.0, 6.0, 7.0, 8.0], &[3, 1][..]));
    assert_eq!(labels(&read("signs.csv", 2, 1).unwrap().train), [1, 0]);
    refused(read("t.csv", 2, 3), "line 1: label \"3\" is not one of the model's classes");
    refused(
        read("t.csv", 5, 4),
        "of shape [2], and the model takes [5] (0.weight has shape [4, 5])",
    );
}

#[test]
fn arrays_in_memory_may_have_channels_last_and_one_hot_labels() {
    let pixels: Vec<u8> = (0..24).collect();
    let images = Examples::bytes(&[2, 3, 3, 2], [pixels.clone(), vec![9; 12]].concat()).unwrap();
    let images = images.with_targets(vec![0.0, 1.0, 1.0, 0.0]).unwrap();
    let options = |normalize| DataOptions {
        data: Some(images.clone().into()),
        test_fraction: Some(0.0),
        normalize,
        ..DataOptions::default()
    };
    let data = for_training(&options(Normalize::None), 0).unwrap();
    assert_eq!((data.train.shape(), labels(&data.train)), (&[2, 3, 3][..], &[1, 0][..]));
    assert_eq!(inputs(&data.train)[7..11], [14.0, 16.0, 1.0, 3.0]);

    let standard = inputs(&for_training(&options(Normalize::Standard), 0).unwrap().train);
    let first_channel = || standard.chunks(9).step_by(2).flatten();
    assert!(first_channel().sum::<f32>().abs() < 1e-5);
    assert!((first_channel().map(|x| x * x).sum::<f32>() - 18.0).abs() < 1e-4);
    assert!(Examples::floats(&[2, 2], vec![0.0; 4]).unwrap().with_labels([1, 2, 3]).is_err());
}

#[test]
fn other_spellings_of_a_word_are_that_word() {
    let rows = "New York,yes\nRome,no\n".repeat(20);
    let read = |last: &str, spec| table(&format!("city,label\n{rows}{last}\n"), spec).unwrap();
    let (mixed, clean) = (read("new\u{a0}York,Yes.", json!({})), read("New York,yes", json!({})));
    assert_eq!(mixed.identity(), clean.identity());
    let apart = read("new York,Yes", json!({"spelling": "exact"}));
    assert_eq!((apart.train.width(), apart.train.classes()), (3, Some(3)));
    let amounts = table("price,label\n\"1,200\",a\n\"1,300\",b\n\"1,200\",a\n", json!({}));
    assert!(amounts.unwrap_err().to_string().contains("thousands"));
}
