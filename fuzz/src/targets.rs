//! What each target does with an input. Its length picks among the ways of reading it, so that an
//! input stays a plain file wherever it needs no container.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use gengap::data::{DataOptions, Missing, Normalize, Task};
use gengap::{ErrorKind, Result, fuzzing};
use gengap_core::Engine;
use gengap_core::model::{Model, Node, Operation};
use gengap_formats::ratings::{Request, read_pairs, read_ratings};
use serde_json::Value;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Networks that need more arithmetic than this for one example are only imported.
const MOST_WORK: usize = 200_000;

/// Says whether the input was accepted. It panics unless a refusal is called bad input.
pub fn run(target: &str, input: &[u8], folder: &Path) -> bool {
    let outcome = match target {
        "table" => table(input, folder),
        "idx" => idx(input, folder),
        "npy" => npy(input, folder),
        "pickle" => pickle(input, folder),
        "safetensors" => safetensors(input, folder),
        "onnx" => onnx(input, folder),
        "gguf" => model(&saved(folder, "model.gguf", input), 1),
        "adapter" => adapter(input, folder),
        "study" => fuzzing::study(&saved(folder, "study.toml", input)),
        "record" => record(input, folder),
        _ => panic!("there is no target {target:?}"),
    };
    outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Input, "{error}")).is_ok()
}

fn saved(folder: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let file = folder.join(name);
    fs::write(&file, bytes).unwrap();
    file
}

fn gzipped_if(wanted: bool, bytes: &[u8]) -> Vec<u8> {
    if !wanted {
        return bytes.to_vec();
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zipped<'a>(members: impl Iterator<Item = (String, &'a [u8])>, deflate: bool) -> Vec<u8> {
    let method = if deflate { CompressionMethod::DEFLATE } else { CompressionMethod::STORE };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn examples(data: &Path, test: Option<&Path>, way: usize) -> Result<()> {
    let mut options = DataOptions::default();
    (options.data, options.test) = (Some(data.into()), test.map(Into::into));
    options.missing = [None, Some(Missing::DropRows), Some(Missing::Mean)][way % 3];
    options.task = [None, None, None, Some(Task::Regression), Some(Task::Classification)][way % 5];
    if way.is_multiple_of(7) {
        options.normalize = Normalize::Standard;
    }
    fuzzing::examples(&options)
}

/// A form feed divides a training table from a test table, except in Parquet and workbooks.
fn table(input: &[u8], folder: &Path) -> Result<()> {
    let count = if input.starts_with(b"P") { 1 } else { 2 };
    let (way, mut parts) = (input.len() / 4, input.splitn(count, |&byte| byte == 0x0c));
    let train = saved(folder, "train", &gzipped_if(way % 31 == 0, parts.next().unwrap()));
    let test = parts.next().map(|test| saved(folder, "test", test));
    match input.len() % 4 {
        0 => {
            let request = Request { drop_missing: way % 2 == 0, ..Request::default() };
            let summary = read_ratings(&train, request, |user, item, rating| {
                assert!(!user.is_empty() && !item.is_empty() && rating.is_finite());
                Ok(())
            })?;
            let request = Request { like: Some(&summary.columns), ..request };
            read_pairs(test.as_ref().unwrap_or(&train), request, |_, _| Ok(())).map(drop)
        }
        1 if way % 4 == 0 => fuzzing::results(&train),
        _ => examples(&train, test.as_deref(), way),
    }
}

/// The input is a file of images, of labels, or the start of a CIFAR batch.
fn idx(input: &[u8], folder: &Path) -> Result<()> {
    let way = input.iter().map(|&byte| usize::from(byte)).sum::<usize>();
    let count = input.get(7).copied().unwrap_or(0);
    let column = |axes: &[u8]| [axes, &(0..count).map(|n| n % 3).collect::<Vec<_>>()].concat();
    let (images, labels) = match input {
        [0, 0, _, 1, ..] => (column(&[0, 0, 8, 2, 0, 0, 0, count, 0, 0, 0, 1]), input.to_vec()),
        [0, 0, ..] | [0x1f, ..] => (input.to_vec(), column(&[0, 0, 8, 1, 0, 0, 0, count])),
        _ => {
            let batch: Vec<u8> = input.iter().flat_map(|&label| [label; 3073]).collect();
            let batch = if input.len() < 8 { &batch } else { input };
            let file = saved(folder, "data_batch_1.bin", &gzipped_if(way % 11 == 0, batch));
            return examples(&file, None, way);
        }
    };
    saved(folder, "train-labels-idx1-ubyte", &labels);
    let images = saved(folder, "train-images-idx3-ubyte", &gzipped_if(way % 11 == 0, &images));
    examples(&images, None, way)
}

/// Arrays that follow one another go into an archive, as examples or as weights.
fn npy(input: &[u8], folder: &Path) -> Result<()> {
    let (way, are_weights) = (input.len() / 3, input.len().is_multiple_of(3));
    let mut starts: Vec<usize> =
        (0..input.len()).filter(|&at| input[at..].starts_with(b"\x93NUM")).take(4).collect();
    starts.push(input.len());
    let names = match are_weights {
        true => ["0.weight", "0.bias", "2.weight", "2.bias"],
        false => ["x_train", "y_train", "x_test", "y_test"],
    };
    let members = names.iter().zip(starts.windows(2));
    let members = members.map(|(name, ends)| (format!("{name}.npy"), &input[ends[0]..ends[1]]));
    let bytes = match starts[..] {
        [0, _, _, ..] => zipped(members, way % 13 == 0),
        _ => input.to_vec(),
    };
    let file = saved(folder, "arrays.npz", &gzipped_if(way % 17 == 0, &bytes));
    if are_weights { model(&file, way) } else { examples(&file, None, way) }
}

/// A pickle goes into an archive with storages, unless it is in the legacy format.
fn pickle(input: &[u8], folder: &Path) -> Result<()> {
    let (way, floats) = (input.len(), floats());
    if input.starts_with(b"PK") || input.get(2..5) == Some(b"\x8a\x0a\x6c") {
        return model(&saved(folder, "model.pt", input), way);
    }
    let order: &[u8] = if way % 7 == 0 { b"big" } else { b"little" };
    let storages = (0..8).map(|key| (format!("model/data/{key}"), &floats[..]));
    let own = [("model/data.pkl".to_owned(), input), ("model/byteorder".to_owned(), order)];
    model(&saved(folder, "model.pt", &zipped(own.into_iter().chain(storages), way % 61 == 0)), way)
}

/// A header gets its length, and offsets and data that fit its shapes.
fn safetensors(input: &[u8], folder: &Path) -> Result<()> {
    let Ok(Value::Object(mut header)) = serde_json::from_slice(input) else {
        return model(&saved(folder, "model.safetensors", input), input.len());
    };
    let mut end = 0_u64;
    for entry in header.values_mut().filter_map(Value::as_object_mut) {
        let Some(shape) = entry.get("shape").and_then(Value::as_array) else { continue };
        let is_byte = entry.get("dtype").and_then(Value::as_str).is_some_and(|it| it.contains('8'));
        let bytes = shape
            .iter()
            .filter_map(Value::as_u64)
            .fold(if is_byte { 1 } else { 4 }, u64::saturating_mul);
        let start = end;
        end = end.saturating_add(bytes);
        entry.entry("data_offsets").or_insert(Value::from([start, end]));
    }
    let header = serde_json::to_vec(&header).unwrap();
    let data: Vec<u8> = floats().into_iter().cycle().take(end.min(1 << 14) as usize).collect();
    let file = [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat();
    model(&saved(folder, "model.safetensors", &file), input.len())
}

fn onnx(input: &[u8], folder: &Path) -> Result<()> {
    if !folder.join("xx.weights").exists() {
        saved(folder, "xx.weights", &floats());
    }
    model(&saved(folder, "model.onnx", input), 1)
}

/// Bytes that are finite as floats of any width.
fn floats() -> Vec<u8> {
    (0..128).flat_map(|n| [0x3d, 0x3e, 0x3f - n % 3, 0x3f | (n % 2) << 7]).collect()
}

/// A form feed divides the config beside a file from that file's header.
fn adapter(input: &[u8], folder: &Path) -> Result<()> {
    let (folder, mut parts) = (folder.join("adapter"), input.splitn(2, |&byte| byte == 0x0c));
    fs::create_dir_all(&folder).unwrap();
    let config = parts.next().unwrap();
    for name in ["adapter_config.json", "config.json"] {
        saved(&folder, name, config);
    }
    safetensors(parts.next().unwrap_or_default(), &folder)
}

fn model(file: &Path, way: usize) -> Result<()> {
    let Some(model) = fuzzing::model(file, way.is_multiple_of(2).then_some("mlp"))? else {
        return Ok(());
    };
    let Model { graph, layers, .. } = &model;
    assert!(layers.iter().flat_map(|layer| layer.values()).all(|value| value.is_finite()));
    let work = |node: &Node| {
        node.width().saturating_mul(match node.operation {
            Operation::Pool { window, .. } => window.kernel[0] * window.kernel[1],
            ref other => other.layer().map_or(1, |layer| layers[layer].columns()),
        })
    };
    if graph.nodes().iter().map(work).fold(0, usize::saturating_add) > MOST_WORK {
        return Ok(());
    }
    let width = graph.nodes()[0].width();
    let mut inputs: Vec<f32> = (0..2 * width).map(|at| (at % 7) as f32 - 2.5).collect();
    let mut engine = Engine::new(graph, 2);
    let outputs = engine.forward(layers, &inputs).to_vec();
    assert_eq!(outputs.len(), 2 * graph.outputs());
    let mut gradient: Vec<_> = layers.iter().map(|layer| layer.zeroed()).collect();
    engine.backward(layers, &outputs, Some(&mut gradient), Some(&mut inputs));
    fuzzing::inputs_for(&model, &file.with_file_name("inputs.csv"))
}

/// A record makes a run's page, and a list of them a study's.
fn record(input: &[u8], folder: &Path) -> Result<()> {
    let records = match serde_json::from_slice(input) {
        Ok(Value::Array(all)) => all.iter().take(8).map(|it| it.to_string().into()).collect(),
        _ => vec![input.to_vec()],
    };
    let run = |(index, record): (usize, &Vec<u8>)| {
        let run = folder.join(index.to_string());
        fs::create_dir_all(&run).unwrap();
        saved(&run, "record.json", record);
        run
    };
    let runs: Vec<PathBuf> = records.iter().enumerate().map(run).collect();
    let mut options = gengap::ReportOptions::default();
    (options.out, options.ranking.resamples) = (Some(folder.join("report.html")), Some(2));
    gengap::report(&options, &runs, &gengap::Silent).map(drop)
}
