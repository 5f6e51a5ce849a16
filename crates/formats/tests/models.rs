//! Model files as PyTorch, NumPy and ONNX write them. `tools/model_fixtures.py` makes them.

use std::fs;
use std::path::{Path, PathBuf};

use gengap_core::model::{Layer, LayerStore, Model};
use gengap_core::{Engine, ErrorKind, Result};
use gengap_formats::import::{Imported, open};
use gengap_formats::onnx::Export;
use gengap_formats::safetensors::{View, write};
use gengap_formats::weights::Weights;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/models").join(name)
}

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(fixture(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn network(path: &Path) -> Model {
    match open(path).unwrap() {
        Imported::Network { model, .. } => model,
        Imported::Weights { no_graph, .. } => panic!("{path:?}: {no_graph:?}"),
    }
}

fn weights(path: &Path) -> Weights {
    let Imported::Weights { weights, .. } = open(path).unwrap() else { panic!("{path:?} runs") };
    weights.without_ties().unwrap()
}

/// Every layer, after running the network once if there is one.
fn layers(path: &Path) -> Result<Vec<Layer>> {
    match open(path)? {
        Imported::Weights { weights, .. } => weights.read(),
        Imported::Network { model, .. } => {
            let input = vec![1.0; model.graph.nodes()[0].width()];
            Engine::new(&model.graph, 1).forward(&model.layers, &input);
            Ok(model.layers)
        }
    }
}

fn refusal(path: &Path) -> String {
    let error = layers(path).expect_err(&path.to_string_lossy());
    assert_eq!(error.kind(), ErrorKind::Input);
    error.to_string()
}

/// The network of every file in `same`.
fn two_layers() -> Vec<Layer> {
    let quarters = |count: usize| (0..count).map(|i| (i as f32 - 2.0) / 4.0).collect();
    let layer = |name: &str, rows, columns| Layer {
        name: name.to_owned(),
        shape: vec![rows, columns],
        weight: quarters(rows * columns),
        bias: Some(quarters(rows)),
    };
    vec![layer("0", 3, 4), layer("2", 2, 3)]
}

#[test]
fn every_way_of_saving_a_network_gives_the_same_layers() {
    let files = files_in("same");
    assert_eq!(files.len(), 21);
    for file in files {
        assert_eq!(layers(&file).unwrap(), two_layers(), "{file:?}");
        if file.extension().is_some_and(|extension| extension == "onnx") {
            assert!(network(&file).graph.is_dense_relu_chain(), "{file:?}");
        }
    }
}

#[test]
fn both_exporters_give_pytorchs_logits_and_names() {
    let [x, logits]: [Vec<f32>; 2] =
        serde_json::from_slice(&fs::read(fixture("logits.json")).unwrap()).unwrap();
    for file in ["traced.onnx", "captured.onnx"] {
        let Model { graph, layers, .. } = network(&fixture(file));
        let found = Engine::new(&graph, 2).forward(&layers, &x).to_vec();
        assert_eq!(found.len(), logits.len());
        assert!(found.iter().zip(&logits).all(|(a, b)| (a - b).abs() < 1e-5), "{file}: {found:?}");
        let names: Vec<&str> = layers.iter().map(|layer| &*layer.name).collect();
        assert_eq!(names, ["stem.0", "block.1", "head.0", "head.2"], "{file}");
    }
}

#[test]
fn every_kind_of_matrix_is_listed_and_the_rest_explained() {
    let weights = weights(&fixture("kinds.pt"));
    let listed: Vec<_> =
        (0..weights.count()).map(|i| (weights.name(i), weights.shape(i))).collect();
    let expected: [(&str, &[usize]); 7] = [
        ("embedding", &[7, 4]),
        ("conv", &[4, 4, 3]),
        ("lstm.weight_ih_l0", &[8, 4]),
        ("lstm.weight_hh_l0", &[8, 2]),
        ("attention.in_proj_weight", &[12, 4]),
        ("attention.out_proj", &[4, 4]),
        ("score", &[1, 4]),
    ];
    assert_eq!(listed, expected);
    let warnings = weights.warnings().join("\n");
    for words in ["norm.weight", "integers: norm.num_batches_tracked", "counts once: head.weight"] {
        assert!(warnings.contains(words), "{warnings}");
    }
}

#[test]
fn an_unknown_operator_or_attribute_is_named_and_leaves_the_weights() {
    for (file, name) in [("operator.onnx", "Sin"), ("attribute.onnx", "leak")] {
        let weights = weights(&fixture(file));
        assert!(weights.warnings()[0].contains(name), "{:?}", weights.warnings());
        assert_eq!(weights.read().unwrap(), two_layers());
    }
}

#[test]
fn a_foreign_class_is_named_and_bad_weights_are_placed() {
    assert!(weights(&fixture("same/checkpoint.pt")).warnings()[0].contains("argparse.Namespace"));
    assert!(refusal(&fixture("no-weights.pt")).contains("state_dict"));
    assert!(
        refusal(&fixture("nan.pt")).contains("tensor \"fc.weight\": the value at [1, 0] is NaN")
    );
}

#[test]
fn ten_layers_and_more_come_in_their_true_order() {
    let layer = |i: usize| Layer {
        name: (2 * i).to_string(),
        shape: vec![2, 2],
        weight: vec![i as f32; 4],
        bias: None,
    };
    let ordered: Vec<Layer> = (0..12).map(layer).collect();
    let mut as_text = ordered.clone();
    as_text.sort_by(|a, b| a.name.cmp(&b.name));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write(&mut file, &View::of_layers("", &as_text), &Default::default()).unwrap();
    assert_eq!(layers(file.path()).unwrap(), ordered);
}

#[test]
fn an_index_may_have_a_byte_order_mark_and_needs_every_shard() {
    let scratch = tempfile::tempdir().unwrap();
    let [first, second, index] = &files_in("same/sharded")[..] else { panic!("two shards") };
    let copy = |file: &Path, start: &str| {
        let bytes = [start.as_bytes(), &fs::read(file).unwrap()].concat();
        fs::write(scratch.path().join(file.file_name().unwrap()), bytes).unwrap();
    };
    copy(index, "\u{feff}");
    copy(first, "");
    assert!(refusal(scratch.path()).contains("needs \"model-00002-of-00002.safetensors\""));
    copy(second, "");
    assert_eq!(layers(scratch.path()).unwrap(), two_layers());
    assert!(refusal(first).contains("one shard"));
}

#[test]
fn external_data_must_be_whole_and_in_the_models_folder() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, data) = (scratch.path().join("in"), fixture("same/external/xx.weights"));
    let (path, data) = (folder.join("model.onnx"), fs::read(data).unwrap());
    let mut model = fs::read(fixture("same/external/model.onnx")).unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(&path, &model).unwrap();
    assert!(refusal(&path).contains("needs \"xx.weights\" beside it"));
    fs::write(folder.join("xx.weights"), &data[..data.len() - 1]).unwrap();
    assert!(refusal(&path).contains("truncated"));
    while let Some(at) = memchr::memmem::find(&model, b"xx.weights") {
        model[at..at + 3].copy_from_slice(b"../");
    }
    fs::write(&path, &model).unwrap();
    fs::write(scratch.path().join("weights"), &data).unwrap();
    assert!(refusal(&path).contains("outside its own folder"));
}

#[test]
fn an_export_reads_back_with_its_weights_inside_or_beside_it() {
    let (scratch, model) = (tempfile::tempdir().unwrap(), network(&fixture("same/matmul.onnx")));
    let (export, path) = (Export::new(&model).unwrap(), scratch.path().join("model.onnx"));
    export.write_external_data(&mut fs::File::create(scratch.path().join("w")).unwrap()).unwrap();
    for external in [None, Some("w")] {
        export.write(&mut fs::File::create(&path).unwrap(), external).unwrap();
        assert_eq!(network(&path), model);
    }
}

#[test]
fn placeholders_and_endless_pickles_are_told_apart() {
    // Each tuple holds the one before it twice, so there are 2¹⁵⁰ ways down.
    let doubling = [&b"\x80\x02]"[..], &b"2\x86".repeat(150), b"."].concat();
    let deep = [&b"\x80\x02]"[..], &b"\x85".repeat(100_000), b"."].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    for (content, words) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"a,b,label\n1,2,3\n", "not a model"),
        (&doubling, "no weight matrix"),
        (&deep, "nests too deeply"),
    ] {
        fs::write(&file, content).unwrap();
        assert!(refusal(file.path()).contains(words), "{}", refusal(file.path()));
    }
}

fn single_files() -> Vec<PathBuf> {
    let files = files_in("same").into_iter().chain(files_in(""));
    files.filter(|file| file.is_file() && layers(file).is_ok()).collect()
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let cut = tempfile::NamedTempFile::new().unwrap();
    for file in single_files() {
        let bytes = fs::read(&file).unwrap();
        for length in (1..bytes.len()).step_by(bytes.len() / 100).chain([bytes.len() - 1]) {
            fs::write(&cut, &bytes[..length]).unwrap();
            let message = refusal(cut.path());
            assert!(message.contains("truncated"), "{file:?} at {length}: {message}");
        }
    }
}

#[test]
fn damage_causes_no_panic_and_no_great_allocation() {
    let originals: Vec<_> = single_files().iter().map(|file| fs::read(file).unwrap()).collect();
    let damaged = tempfile::NamedTempFile::new().unwrap();
    let byte = prop_oneof![any::<u8>(), Just(0), Just(1), Just(0x7f), Just(0xff)];
    let changes = prop::collection::vec((any::<Index>(), byte, 1..5_usize), 1..4);
    let cases = std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(file in any::<Index>(), changes in changes)| {
        let mut bytes = file.get(&originals).clone();
        for (at, byte, run) in changes {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().take(run).for_each(|old| *old = byte);
        }
        fs::write(&damaged, bytes).unwrap();
        match layers(damaged.path()) {
            Ok(layers) => prop_assert!(layers.iter().flat_map(Layer::values).all(|v| v.is_finite())),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Input),
        }
    });
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        let kib: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(kib < 200 << 10, "{kib} KiB");
    }
}
