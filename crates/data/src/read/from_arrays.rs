//! Examples from NumPy arrays, idx files and CIFAR batches.

use std::io::Read;
use std::path::{Path, PathBuf};

use gengap_core::record::Warning;
use gengap_core::{Error, Inputs, Result, warn};
use gengap_formats::npy::{Arrays, Entry, Kind};
use gengap_formats::{cifar, idx};

use super::request::Request;
use crate::bookkeeping::shows_dependence;
use crate::class_numbers::LARGEST_WHOLE;
use crate::id_readings::{id_readings, number_readings};
use crate::labels::Labels;
use crate::{Examples, Normalize};

/// The names of an npz file's inputs and labels, most usual first.
const TRAIN_KEYS: &[[&str; 2]] = &[
    ["x_train", "y_train"],
    ["train_x", "train_y"],
    ["train_images", "train_labels"],
    ["x", "y"],
    ["images", "labels"],
    ["data", "target"],
    ["arr_0", "arr_1"],
];
const TEST_KEYS: &[[&str; 2]] =
    &[["x_test", "y_test"], ["test_x", "test_y"], ["test_images", "test_labels"]];

/// The entries of the training inputs and of the test inputs, each with its labels' name.
pub(crate) fn find_in(arrays: &Arrays) -> Result<[Option<(&Entry, &'static str)>; 2]> {
    if arrays.find("arr_0").is_some() && arrays.find("arr_2").is_some() {
        let cause = "its arrays have no names; save them as x_train, y_train, x_test and y_test";
        return Err(Error::input(cause).in_file(arrays.path()));
    }
    let found = [TRAIN_KEYS, TEST_KEYS]
        .map(|keys| keys.iter().find_map(|&[inputs, labels]| Some((arrays.find(inputs)?, labels))));
    match (found, arrays.entries()) {
        ([None, None], [only]) => Ok([Some((only, "y")), None]),
        ([None, None], entries) => {
            let names: Vec<_> = entries.iter().take(12).map(|entry| &entry.name).collect();
            let cause = format!(
                "it has the arrays {names:?}, and needs x and y, or x_train, y_train, x_test and \
                 y_test"
            );
            Err(Error::input(cause).in_file(arrays.path()))
        }
        _ => Ok(found),
    }
}

pub(crate) fn numpy(
    arrays: &Arrays,
    (entry, labels): (&Entry, &str),
    request: &Request,
    warnings: &mut Vec<Warning>,
) -> Result<Examples> {
    let strict = request.options.missing.is_none();
    let inputs = match entry.is_bytes() {
        true => Inputs::Bytes { values: arrays.bytes(entry)?, divisor: 255.0 },
        false if strict => Inputs::Floats(arrays.finite_floats(entry)?),
        false => Inputs::Floats(arrays.floats(entry)?),
    };
    if let (Inputs::Floats(values), Kind::Signed | Kind::Unsigned) = (&inputs, entry.kind)
        && (128.0..=255.0).contains(&values.iter().copied().fold(0.0, f32::max))
        && request.options.normalize == Normalize::Auto
    {
        let is_imported = request.known.is_some_and(|known| known.is_imported());
        if is_imported && request.input_shape.is_some() && entry.shape.len() > 2 {
            let cause = "these whole numbers look like pixels, and are no uint8; give --normalize \
                         pixels to divide them by 255, or --normalize none";
            return Err(arrays.about(entry, Error::input(cause)));
        }
        warn!(
            warnings,
            Reading,
            "array {:?} looks like pixels, but only uint8 arrays are divided by 255",
            entry.name
        );
    }
    let mut examples = Examples::new(arrays.path(), &entry.shape, inputs)?;
    // Beside `x_train` and `x_test`, the groups are in `NAME_train` and `NAME_test`.
    let part =
        ["_train", "_test"].into_iter().find(|it| entry.name.to_lowercase().contains(&it[1..]));
    let beside = |name: &str| arrays.get(&format!("{name}{}", part.unwrap_or_default()));
    for other in arrays.entries().iter().filter(|_| request.looks_for_groups()) {
        let lower = other.name.to_lowercase();
        let name = lower.strip_suffix(part.unwrap_or_default()).filter(|it| shows_dependence(it));
        if let Some(name) = name.filter(|_| other.shape[..] == [examples.rows.len()]) {
            // What cannot be read names no groups.
            let ids = match other.is_text() {
                true => arrays.texts(other).map(|texts| id_readings(name, &texts)),
                false => arrays.doubles(other).map(|ids| number_readings(name, ids)),
            };
            examples.ids = examples.ids.iter().cloned().chain(ids.unwrap_or_default()).collect();
        }
    }
    if let Some(name) = &request.options.group {
        let groups = beside(name)?;
        examples = match groups.is_text() {
            true => examples.with_groups(arrays.texts(groups)?)?,
            false => match arrays.doubles(groups)? {
                ids if ids.iter().all(|it| it.abs() < LARGEST_WHOLE) => {
                    examples.with_groups(ids)?
                }
                _ => {
                    let cause = "an id is missing, or has too many digits for a number; save the groups as text";
                    return Err(arrays.about(groups, Error::input(cause)));
                }
            },
        };
    }
    if !request.labelled {
        return Ok(examples);
    }
    if entry.name.is_empty() {
        return Err(examples.error("an npy file has no labels; use np.savez(file, x=x, y=y)"));
    }
    let entry = arrays.get(labels)?;
    let labels = match entry.shape[..] {
        _ if entry.is_text() => Labels::of_texts(arrays.texts(entry)?),
        [count, width] if count == examples.rows.len() || (count > 1 && width > 0) => {
            Labels::of_numbers(arrays.doubles(entry)?, width.max(1))
        }
        _ => Labels::of_numbers(arrays.doubles(entry)?, 1),
    };
    match labels.values.iter().position(|value| value.is_nan()) {
        Some(at) if strict => Err(arrays.error_at(entry, at, "the label is missing or not finite")),
        _ => examples.labelled(labels),
    }
}

fn byte_labels(labels: Vec<u8>) -> Labels {
    Labels::of_numbers(labels.into_iter().map(f64::from).collect(), 1)
}

pub(crate) fn idx(pair: &idx::Pair, request: &Request) -> Result<Examples> {
    let idx::Array { shape, values } = idx::read(&pair.images)?;
    let examples = Examples::new(&pair.images, &shape, Inputs::Bytes { values, divisor: 255.0 })?;
    match &pair.labels {
        _ if !request.labelled => Ok(examples),
        Some(labels) => {
            let labels = idx::read(labels)?.values;
            examples.check_labels(labels.len(), 1)?;
            examples.labelled(byte_labels(labels))
        }
        None => Err(examples.error("its labels-idx1-ubyte file is not beside it")),
    }
}

pub(crate) fn cifar(origin: &Path, batches: &[PathBuf]) -> Result<Examples> {
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    batches.iter().try_for_each(|batch| cifar::read(batch, &mut values, &mut labels))?;
    let shape = [&[labels.len()][..], &cifar::SHAPE].concat();
    Examples::new(origin, &shape, Inputs::Bytes { values, divisor: 255.0 })?
        .labelled(byte_labels(labels))
}

/// "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
/// Repository, CC BY 4.0): the training file, then the test file.
pub(crate) const DIGITS: [&[u8]; 2] = [
    include_bytes!("../../assets/optdigits.tra.gz"),
    include_bytes!("../../assets/optdigits.tes.gz"),
];

/// Each line has 8 × 8 counts from 0 to 16, and the label.
pub(crate) fn digits(packed: &[u8]) -> Result<Examples> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut text).map_err(Error::failed)?;
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for line in text.lines() {
        for count in line.split(',') {
            values.push(count.parse().map_err(Error::failed)?);
        }
        labels.extend(values.pop());
    }
    let inputs = Inputs::Bytes { values, divisor: 16.0 };
    Examples::new("digits".as_ref(), &[labels.len(), 8, 8], inputs)?.labelled(byte_labels(labels))
}
