//! Completed and sensed matrices on disk, as safetensors files.
//!
//! | tensor | holds |
//! | --- | --- |
//! | `left`, `right` | U and V, with a row for each user and each item |
//! | `user_biases`, `item_biases` | unless the model has none |
//! | `users`, `items` | the ids, as the bytes of a JSON list |
//! | `rated_starts`, `rated_items` | what each user rated, as in a CSR matrix |
//! | `tested` | in a study, an 8-byte hash of each test pair, in rising order |
//!
//! A sensed matrix has only the first two, and initial weights only the first four.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gengap_completion::{Ids, Rated, Weights};
use gengap_core::refuse;
use gengap_formats::files::{parse_versioned, write_whole};
use gengap_formats::ratings::Columns;
use gengap_formats::safetensors::{self, Elements, Safetensors};
use gengap_formats::table::folded;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Factors, Ratings, Recommender};
use crate::run::{Folder, INIT, MODEL, RECORD, certified_range, check_weights, read_record};
use crate::{Error, Result};

/// The key of the [`Description`] in a file's metadata.
const KEY: &str = "gengap.matrix";
const FORMAT: u32 = 1;
const FACTORS: [&str; 2] = ["left", "right"];
const BIASES: [&str; 2] = ["user_biases", "item_biases"];
const IDS: [&str; 2] = ["users", "items"];
const TESTED: &str = "tested";
const RATED: [&str; 2] = ["rated_starts", "rated_items"];

#[derive(Serialize, Deserialize)]
struct Description {
    format: u32,
    /// Absent where the file holds bare factors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ratings: Option<Scale>,
}

#[derive(Serialize, Deserialize)]
struct Scale {
    mean: f64,
    range: [f64; 2],
    biases: bool,
    columns: Option<Columns>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    exact_ids: bool,
}

type Tensors<'a> = Vec<(&'static str, Vec<usize>, Elements<'a>)>;

fn numbers<'a>(
    rank: usize,
    factors: [&'a [f32]; 2],
    biases: Option<[&'a [f32]; 2]>,
) -> Tensors<'a> {
    let factors =
        FACTORS.into_iter().zip(factors).map(|(name, x)| (name, vec![x.len() / rank, rank], x));
    let biases = BIASES.into_iter().zip(biases.into_iter().flatten());
    let all = factors.chain(biases.map(|(name, x)| (name, vec![x.len()], x)));
    all.map(|(name, shape, values)| (name, shape, Elements::F32(values))).collect()
}

fn write(path: &Path, ratings: Option<Scale>, tensors: &Tensors<'_>) -> Result<()> {
    let description = serde_json::to_string(&Description { format: FORMAT, ratings });
    let metadata = BTreeMap::from([(KEY.to_owned(), description.map_err(Error::failed)?)]);
    write_whole(path, |out| safetensors::write_mixed(out, tensors, &metadata))
}

pub(super) fn save_start(folder: &Folder, start: &Weights) -> Result<()> {
    let biases = start.biases.as_ref().map(|biases| biases.each_ref().map(Vec::as_slice));
    let factors = start.factors.each_ref().map(Vec::as_slice);
    write(&folder.file(INIT), None, &numbers(start.rank, factors, biases))
}

pub(super) fn save_factors(folder: &Folder, name: &str, of: &Factors) -> Result<()> {
    write(&folder.file(name), None, &numbers(of.rank(), [of.left(), of.right()], None))
}

/// What identifies each rated pair, in rising order.
pub(super) fn hashes(ratings: &Ratings) -> Vec<[u8; 8]> {
    let hash = |(user, item, _)| {
        let hash = Sha256::new().chain_update(&*folded(user)).chain_update([0xff]);
        let hash = hash.chain_update(&*folded(item)).finalize();
        std::array::from_fn(|at| hash[at])
    };
    let mut hashes: Vec<_> = ratings.iter().map(hash).collect();
    hashes.sort_unstable();
    hashes
}

pub(super) fn save(folder: &Folder, stored: &Completed) -> Result<()> {
    let Completed { model, columns, exact_ids, tested } = stored;
    let (factors, Rated { starts, items }) = (model.factors(), model.rated());
    let list = |ids: Vec<&str>| serde_json::to_vec(&ids).map_err(Error::failed);
    let ids = [list(model.users().collect())?, list(model.items().collect())?];
    let mut tensors = numbers(factors.rank(), [factors.left(), factors.right()], model.biases());
    for (name, numbers) in RATED.into_iter().zip([starts, items]) {
        tensors.push((name, vec![numbers.len()], Elements::U32(numbers)));
    }
    for (name, text) in IDS.into_iter().zip(&ids) {
        tensors.push((name, vec![text.len()], Elements::U8(text)));
    }
    let tested = tested.as_ref().map(|pairs| pairs.as_flattened());
    tensors.extend(tested.map(|bytes| (TESTED, vec![bytes.len()], Elements::U8(bytes))));
    let (mean, range, biases) = (model.mean(), model.range(), model.biases().is_some());
    let scale = Scale { mean, range, biases, columns: columns.clone(), exact_ids: *exact_ids };
    write(&folder.file(MODEL), Some(scale), &tensors)
}

/// What a run of `complete` or of `sense` left.
pub(super) enum Matrix {
    Completed(Box<Completed>),
    Bare(Factors),
}

pub(super) struct Completed {
    pub model: Recommender,
    /// Those of the file that it was trained on.
    pub columns: Option<Columns>,
    pub exact_ids: bool,
    /// The [`hashes`] of the test ratings, by which a study may have picked it.
    pub tested: Option<Vec<[u8; 8]>>,
}

/// Whether `path` is the folder or the model file of a run of `complete` or `sense`.
pub(crate) fn holds_matrix(path: &Path) -> bool {
    let is_described = |file: PathBuf| {
        file.is_file() && Safetensors::open(&file).is_ok_and(|file| file.metadata.contains_key(KEY))
    };
    match read_record(&path.join(RECORD)) {
        Ok(record) => matches!(&*record.command, "complete" | "sense"),
        Err(_) => {
            [path.to_owned(), path.join(MODEL), path.join(INIT)].into_iter().any(is_described)
        }
    }
}

/// Opens the model in the folder of a run of [`complete`](super::complete), or in its model file.
pub fn open(path: &Path) -> Result<Recommender> {
    match read_as_certified(path)? {
        Matrix::Completed(stored) => Ok(stored.model),
        Matrix::Bare(_) => {
            Err(Error::input("it holds bare factors, with no users or items").in_file(path))
        }
    }
}

/// Opens the factors in the folder or the model file of a run of [`sense`](super::sense) or of
/// [`complete`](super::complete).
pub fn open_factors(path: &Path) -> Result<Factors> {
    Ok(match read(path)? {
        Matrix::Completed(stored) => stored.model.factors().clone(),
        Matrix::Bare(factors) => factors,
    })
}

/// As [`read`], with predictions clipped as the run's certificates say.
pub(super) fn read_as_certified(path: &Path) -> Result<Matrix> {
    let mut matrix = read(path)?;
    if let (Matrix::Completed(stored), Some(range)) = (&mut matrix, certified_range(path)) {
        stored.model.narrow(range);
    }
    Ok(matrix)
}

pub(super) fn read(path: &Path) -> Result<Matrix> {
    let file = if path.is_dir() { path.join(MODEL) } else { path.to_owned() };
    if !file.exists() && path.join(INIT).exists() && !path.join(RECORD).exists() {
        refuse!(path, "this run has not finished; give its command again");
    }
    let matrix = rebuild(&Safetensors::open(&file)?).map_err(|error| error.in_file(&file))?;
    let folder = file.parent().filter(|_| file.ends_with(MODEL));
    if let Some((folder, Ok(record))) = folder.map(|it| (it, read_record(&it.join(RECORD)))) {
        check_weights(folder, &record)?;
    }
    Ok(matrix)
}

fn rebuild(file: &Safetensors) -> Result<Matrix> {
    let damaged = |cause: &dyn std::fmt::Display| Error::input(format!("it is damaged: {cause}"));
    let foreign = || Error::input("it was not written by gengap complete or gengap sense");
    let text = file.metadata.get(KEY).ok_or_else(foreign)?;
    let Description { ratings, .. } = parse_versioned(text.as_bytes(), FORMAT, damaged)?;

    let (left, right) = (file.tensor(FACTORS[0])?, file.tensor(FACTORS[1])?);
    let (shape, rank) = match (left.shape(), right.shape()) {
        (&[rows, rank], &[columns, same]) if rank == same => ([rows, columns], rank),
        _ => return Err(damaged(&"its factors are not two matrices of one rank")),
    };
    let (left, right) = (left.values()?, right.values()?);
    let Some(Scale { mean, range, biases, columns, exact_ids }) = ratings else {
        return Ok(Matrix::Bare(Factors::new(rank, left, right)?));
    };
    let bias = |side: usize| file.values(BIASES[side], &shape[side..=side]);
    let biases = if biases { Some([bias(0)?, bias(1)?]) } else { None };
    let ids = |side: usize| -> Result<Ids> {
        let list: Vec<String> =
            serde_json::from_slice(file.bytes(IDS[side])?).map_err(|error| damaged(&error))?;
        let mut ids = Ids::default();
        list.iter().try_for_each(|id| ids.number(id).map(drop))?;
        if ids.count() == list.len() { Ok(ids) } else { Err(damaged(&"an id is repeated")) }
    };
    let rated = Rated { starts: file.integers(RATED[0])?, items: file.integers(RATED[1])? };
    let weights = Weights { rank, mean, factors: [left, right], biases };
    let mut model = Recommender::assemble([ids(0)?, ids(1)?], weights, range, rated)?;
    if !exact_ids {
        model.fold_ids_by(folded);
    }
    let tested = file.bytes(TESTED).ok().map(|bytes| bytes.as_chunks().0.to_vec());
    Ok(Matrix::Completed(Box::new(Completed { model, columns, exact_ids, tested })))
}
