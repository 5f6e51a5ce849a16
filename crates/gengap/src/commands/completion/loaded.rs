//! Ratings that were read once, for any number of runs.

use std::path::Path;
use std::sync::Arc;

use gengap_completion::{Ids, Repeats, settle};
use gengap_core::record::{Warning, WarningKind};
use gengap_core::stats::{ends, placeholder};
use gengap_core::{bail, refuse};
use gengap_data::ratings_file;
use gengap_formats::ratings::{Columns, Request, Summary, read_ratings};
use gengap_formats::table::folded;
use itertools::Itertools;
use serde_json::{Value, json};

use super::input::Place;
use super::spelling::{respell, unify};
use super::stored::{self, Completed, Matrix};
use super::{CompleteOptions, Input, Ratings, Recommender};
use crate::{Error, Observer, Result};

/// Factors and biases are stored in 32 bits, in the ratings' own units.
const LEAST_SPREAD: f64 = 1e-28;
/// Fewer ratings show nothing of their scale.
const FEWEST: usize = 50;

/// What the options that [`Self::key`] names come to.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub train: Arc<Ratings>,
    pub test: Option<Arc<Ratings>>,
    /// Where the training file had its user, item and rating.
    pub(super) columns: Option<Columns>,
    pub(super) repeats: Repeats,
    pub(super) warnings: Vec<Warning>,
    /// The content, and no path.
    pub(super) identity: Value,
}

impl Loaded {
    /// The options that decide what is read.
    pub fn key(options: &CompleteOptions) -> Value {
        let CompleteOptions { ratings, test, columns, missing, range, exact_ids, table, .. } =
            options;
        let (test, repeats) =
            (test.as_ref().map(ToString::to_string), options.factors.allow_repeats);
        json!([ratings.to_string(), test, columns, missing, range, exact_ids, table, repeats])
    }

    pub fn read(options: &CompleteOptions, observer: &dyn Observer) -> Result<Self> {
        let (mut warnings, drop_missing) = (Vec::new(), options.missing.is_some());
        let dialect = options.table.dialect()?;
        let mut load = |input: &Input<Ratings>, like: Option<&Columns>| match &input.0 {
            Place::Memory(ratings) if ratings.is_empty() => bail!("there are no ratings"),
            Place::Memory(ratings) => Ok((Arc::clone(ratings), None)),
            Place::Typed(typed) => {
                let request = Request { typed: &options.columns, like, drop_missing, dialect };
                let (ratings, summary) = read_file(typed, request, options.range, observer)?;
                warnings.extend(summary.notes.into_iter().map(|note| (WarningKind::Reading, note)));
                Ok((Arc::new(ratings), Some(summary.columns)))
            }
        };
        let (mut train, columns) = load(&options.ratings, None)?;
        let test = options.test.as_ref().map(|test| load(test, columns.as_ref())).transpose()?;
        let mut test = test.map(|(ratings, _)| ratings);
        let in_training = |error: Error| error.in_file(options.ratings.to_string());
        let in_test = |error: Error| {
            error.in_file(options.test.as_ref().unwrap_or(&options.ratings).to_string())
        };
        let [low, high] = train.ends();
        if high - low < LEAST_SPREAD {
            return Err(in_training(Error::input(format!(
                "the ratings are all the same, or within {LEAST_SPREAD:e}, so there is nothing to \
                 predict; --columns names another column, and clicks need rows with 0 for some \
                 pairs without one"
            ))));
        }
        if options.range.is_none()
            && let Some(code) = placeholder(train.values())
        {
            return Err(in_training(Error::input(format!(
                "the rating {code} lies far from the others, and may stand for none; leave those \
                 rows out, or give --range if it is real"
            ))));
        }
        let [least, most] = ends(train.values().filter(|&it| it != 0.0));
        let [zeros, lowest] =
            [0.0, least].map(|value| train.values().filter(|&it| it == value).count());
        let count = train.values().count();
        if options.range.is_none()
            && 0.0 < least
            && least < most
            && (2 * zeros > count || 5 * zeros > count && zeros > 3 * lowest)
        {
            return Err(in_training(Error::input(
                "very many ratings are 0, which may stand for none, as in a matrix that was filled up; \
                 leave those rows out, or give --range if they are real",
            )));
        }
        let mean = train.values().sum::<f64>() / count as f64;
        let is_mean =
            |it: &f64| (it - mean).abs() < 0.003 * (high - low) && (2.0 * it).fract() != 0.0;
        let filling = train.values().filter(is_mean).dedup_with_count().next();
        if options.range.is_none()
            && filling.is_some_and(|(times, _)| times >= FEWEST && 10 * times > count)
        {
            return Err(in_training(Error::input(
                "very many ratings are the mean of the others, as in a matrix that was filled up; \
                 leave those rows out, or give --range if they are real",
            )));
        }
        if let Some(test) = test.as_ref().filter(|_| options.range.is_none() && count >= FEWEST) {
            check_scale(test, [low, high]).map_err(in_test)?;
        }
        if !options.exact_ids {
            unify(&mut train, &mut warnings).map_err(in_training)?;
            if let Some(test) = &mut test {
                let mut known = train.ids().map(Ids::clone);
                known.iter_mut().for_each(|ids| ids.fold_by(folded));
                respell(test, known.each_ref()).map_err(in_test)?;
            }
        }
        let repeats = match options.factors.allow_repeats {
            true => Repeats::Independent,
            false => settle(&mut train, test.as_mut(), &mut warnings).map_err(in_test)?,
        };
        let identity = json!([train.fingerprint(), test.as_deref().map(Ratings::fingerprint)]);
        Ok(Self { train, test, columns, repeats, warnings, identity })
    }
}

/// Refuses later ratings that are not on the scale from `low` to `high`.
fn check_scale(later: &Ratings, [low, high]: [f64; 2]) -> Result<()> {
    let outside = later.values().filter(|it| !(low..=high).contains(it)).count();
    let [least, most] = later.ends();
    if outside > 3 + later.len() / 5 || least == most && later.len() >= FEWEST {
        bail!(
            "these ratings are all the same, or many lie outside the training ratings' ends, so they may \
             be placeholders or on another scale; save both alike, or give --range if they are real"
        );
    }
    Ok(())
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
                bail!("{rating} is outside --range {low},{high}")
            }
            _ => ratings.push(user, item, rating),
        }
    })?;
    Ok((ratings, summary))
}

/// A stored model, and a file of ratings that is read as its training file was.
pub(crate) struct HeldOut {
    pub model: Recommender,
    /// With the model's spelling of each id.
    pub ratings: Arc<Ratings>,
    /// Of the ratings as they were written.
    pub fingerprint: String,
    pub notes: Vec<String>,
    /// Whether any of them may be among the run's test ratings.
    pub was_tested_on: bool,
}

impl HeldOut {
    /// Columns that are typed in `request` come before those of the training file.
    pub fn read(
        (model, file): (&Path, &Path),
        request: Request<'_>,
        range: Option<[f64; 2]>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let Matrix::Completed(stored) = stored::read(model)? else {
            refuse!(model, "it holds bare factors, with no users or items");
        };
        let Completed { model, columns, exact_ids, tested } = *stored;
        let like = columns.as_ref().filter(|_| request.typed.is_empty());
        let (ratings, summary) = read_file(file, Request { like, ..request }, range, observer)?;
        if range.is_none() {
            check_scale(&ratings, model.range()).map_err(|error| error.in_file(file))?;
        }
        let (fingerprint, mut ratings) = (ratings.fingerprint(), Arc::new(ratings));
        if !exact_ids {
            respell(&mut ratings, model.ids()).map_err(|error| error.in_file(file))?;
        }
        let was_tested_on = tested.is_none_or(|tested| {
            stored::hashes(&ratings).iter().any(|pair| tested.binary_search(pair).is_ok())
        });
        Ok(Self { model, ratings, fingerprint, notes: summary.notes, was_tested_on })
    }
}
