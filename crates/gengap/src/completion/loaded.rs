//! Ratings that were read once, for any number of runs.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use gengap_formats::ratings::{Columns, Request, Summary, read_ratings};
use serde_json::{Value, json};

use super::input::Place;
use super::stored::{self, Matrix};
use super::{CompleteOptions, Input, Ratings, Recommender};
use crate::data::ratings_file;
use crate::{Error, Observer, Result};

/// What `ratings`, `test`, `columns` and `missing` come to. No other option plays a part.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub train: Arc<Ratings>,
    pub test: Option<Arc<Ratings>>,
    /// Where the training file had its user, item and rating.
    pub(super) columns: Option<Columns>,
    pub(super) warnings: Vec<String>,
    /// The content, and no path.
    pub(super) identity: Value,
}

impl Loaded {
    pub fn read(options: &CompleteOptions, observer: &dyn Observer) -> Result<Self> {
        let (mut warnings, drop_missing) = (Vec::new(), options.missing.is_some());
        let mut load = |input: &Input<Ratings>, like: Option<&Columns>| match &input.0 {
            Place::Memory(ratings) if ratings.is_empty() => {
                Err(Error::input("there are no ratings"))
            }
            Place::Memory(ratings) => Ok((Arc::clone(ratings), None)),
            Place::Typed(typed) => {
                let request = Request { typed: &options.columns, like, drop_missing };
                let (ratings, summary) = read_file(typed, request, options.range, observer)?;
                warnings.extend(summary.notes);
                Ok((Arc::new(ratings), Some(summary.columns)))
            }
        };
        let (train, columns) = load(&options.ratings, None)?;
        let test = options.test.as_ref().map(|test| load(test, columns.as_ref())).transpose()?;
        let test = test.map(|(ratings, _)| ratings);
        if columns.is_some() && could_be_an_index(&train) {
            let advice = "if that column is a row index, give --columns";
            warnings.push(format!("no user has two ratings; {advice}"));
        }
        let identity = json!([train.fingerprint(), test.as_deref().map(Ratings::fingerprint)]);
        Ok(Self { train, test, columns, warnings, identity })
    }
}

/// Whether the users are many, and each on one row alone.
fn could_be_an_index(ratings: &Ratings) -> bool {
    let mut seen = HashSet::new();
    ratings.len() >= 20 && ratings.iter().all(|(user, ..)| seen.insert(user))
}

/// Reads a file or a named set, all of whose ratings must lie in `range`.
pub(super) fn read_file(
    typed: &Path,
    request: Request<'_>,
    range: Option<[f64; 2]>,
    observer: &dyn Observer,
) -> Result<(Ratings, Summary)> {
    let mut ratings = Ratings::new();
    let summary = read_ratings(&ratings_file(typed, observer)?, request, |user, item, rating| {
        if ratings.len().is_multiple_of(1 << 16) {
            observer.check()?;
        }
        match range {
            Some([low, high]) if !(low..=high).contains(&rating) => {
                Err(Error::input(format!("{rating} is outside --range {low},{high}")))
            }
            _ => ratings.push(user, item, rating),
        }
    })?;
    Ok((ratings, summary))
}

/// A stored model, and a file of ratings read as its training file was, with the reader's notes.
/// Columns that are `typed` come before those of the training file.
pub(crate) fn open_with_ratings(
    model: &Path,
    (file, typed, drop_missing): (&Path, &[String], bool),
    observer: &dyn Observer,
) -> Result<(Recommender, Ratings, Vec<String>)> {
    let Matrix::Completed(opened, like) = stored::read(model)? else {
        return Err(Error::input("it holds bare factors, with no users or items").in_file(model));
    };
    let request = Request { typed, like: like.as_ref().filter(|_| typed.is_empty()), drop_missing };
    let (ratings, summary) = read_file(file, request, None, observer)?;
    Ok((*opened, ratings, summary.notes))
}
