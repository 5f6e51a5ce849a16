//! What a stored matrix says of pairs, of one user, or of new measurement matrices.

use std::io::{self, Write};
use std::path::Path;

use gengap_core::bail;
use gengap_data::ratings_file;
use gengap_formats::npy::Arrays;
use gengap_formats::ratings::{Request, read_pairs};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::json;

use super::sensing::matrices_in;
use super::spelling::check_later;
use super::stored::{self, Completed, Matrix};
use super::{Factors, Ratings, Recommender};
use crate::spreadsheet::{inert, io_error};
use crate::{Error, Observer, PredictOptions, Result};

const DEFAULT_TOP: usize = 10;

/// What to ask of a completed matrix.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Completed matrices", about = None, long_about = None)]
pub(crate) struct PairOptions {
    /// In place of INPUT, recommend items that this user has not rated, best first
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    user: Option<String>,
    /// How many items to recommend [default: 10]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// The two columns of INPUT, by name or by position from 1 [default: as in training]
    #[arg(long, value_name = "USER,ITEM", value_delimiter = ',')]
    columns: Vec<String>,
}

/// A matrix's predictions, in the input's order.
pub(crate) struct Predicted {
    rows: Rows,
    pub warnings: Vec<String>,
}

#[allow(clippy::large_enum_variant, reason = "a command holds only one")]
enum Rows {
    /// With the number of pairs before each row that was empty, and stays so.
    Pairs(Ratings, Vec<usize>),
    Measurements(Vec<f64>),
}

/// Of `shared`, only `missing`, `train_split` and the table's layout mean anything for a matrix.
pub(crate) fn predict(
    model: &Path,
    input: Option<&Path>,
    (options, shared): (&PairOptions, &PredictOptions),
    observer: &dyn Observer,
) -> Result<Predicted> {
    if shared.range.is_some() {
        bail!("--range is for networks; a completed matrix clips to its own");
    }
    let Completed { model, columns, exact_ids, .. } =
        match (stored::read_as_certified(model)?, input) {
            (Matrix::Completed(stored), _) => *stored,
            (Matrix::Bare(factors), Some(input)) if *options == PairOptions::default() => {
                return measure_new(&factors, input, shared.train_split);
            }
            (Matrix::Bare(_), _) => {
                bail!("a sensed matrix has no users; give an npz or npy file of matrices alone")
            }
        };
    let (mut pairs, mut warnings, mut gaps) = (Ratings::new(), Vec::new(), Vec::new());
    match (input, &options.user, options.top) {
        (Some(input), None, None) => {
            let (typed, drop_missing) = (&options.columns[..], shared.missing.is_some());
            // Columns that are named now come before those of the training file.
            let like = columns.as_ref().filter(|_| typed.is_empty());
            let dialect = shared.reading.table.dialect()?;
            let request = Request { typed, like, drop_missing, dialect };
            let summary = read_pairs(&ratings_file(input, observer)?, request, |user, item| {
                observer.check()?;
                pairs.push(user, item, model.predict(user, item))
            })?;
            if !exact_ids {
                check_later(&pairs, model.ids()).map_err(|error| error.in_file(input))?;
            }
            (warnings, gaps) = (summary.notes, summary.gaps);
        }
        (None, Some(_), Some(0)) => bail!("--top must be at least 1"),
        (None, Some(user), top) => {
            let best = model.recommend(user, top.unwrap_or(DEFAULT_TOP));
            best.into_iter().try_for_each(|(item, rating)| pairs.push(user, item, rating))?;
            if pairs.is_empty() {
                warnings.push(format!("user {user:?} has rated every item"));
            }
        }
        _ => bail!("give either a file of pairs, or --user ID with --top N"),
    }
    warnings.extend(warnings_about(&pairs, &model, options.user.is_some()));
    Ok(Predicted { rows: Rows::Pairs(pairs, gaps), warnings })
}

fn warnings_about(pairs: &Ratings, model: &Recommender, is_one_user: bool) -> Vec<String> {
    let fallback = if model.biases().is_some() { "from the biases" } else { "at the mean" };
    let mut warnings = Vec::new();
    let users = pairs.iter().map(|pair| pair.0).filter(|user| !model.knows_user(user));
    let items = pairs.iter().map(|pair| pair.1).filter(|item| !model.knows_item(item));
    for (role, unseen) in [("user", users.collect::<Vec<_>>()), ("item", items.collect())] {
        warnings.extend(unseen.first().map(|id| match (is_one_user, unseen.len()) {
            (true, _) | (_, 1) => {
                format!("{role} {id:?} was unseen in training, and is predicted {fallback}")
            }
            (false, count) => format!(
                "in {count} of {} pairs the {role} was unseen in training, as {id:?} was; they \
                 are predicted {fallback}",
                pairs.len()
            ),
        }));
    }
    warnings
}

/// ⟨A, M⟩ for each A in a file: its test matrices, if it has any and `train_split` is not set.
fn measure_new(factors: &Factors, input: &Path, train_split: bool) -> Result<Predicted> {
    let arrays = Arrays::open(input)?;
    let names = ["a_test", "a_train"].into_iter().skip(usize::from(train_split));
    let entry = match (names.filter_map(|name| arrays.find(name)).next(), arrays.entries()) {
        (Some(entry), _) | (None, [entry]) => entry,
        _ => arrays.get("a")?,
    };
    let ((_, shape), [rows, columns]) = (matrices_in(&arrays, entry)?, factors.shape());
    if shape != [rows, columns] {
        let cause =
            format!("its matrices have shape {shape:?}, and the model's is [{rows}, {columns}]");
        return Err(arrays.about(entry, Error::input(cause)));
    }
    let whole: Vec<f64> =
        (0..rows * columns).map(|at| factors.entry(at / columns, at % columns)).collect();
    let measure = |a: &[f32]| a.iter().zip(&whole).map(|(&a, m)| f64::from(a) * m).sum();
    let values = arrays.finite_floats(entry)?.chunks(whole.len()).map(measure).collect();
    Ok(Predicted { rows: Rows::Measurements(values), warnings: Vec::new() })
}

fn with_gaps<'a>(
    pairs: &'a Ratings,
    gaps: &'a [usize],
) -> impl Iterator<Item = Option<(&'a str, &'a str, f64)>> {
    pairs.iter().enumerate().flat_map(|(at, pair)| {
        let before = gaps.partition_point(|&gap| gap <= at) - gaps.partition_point(|&gap| gap < at);
        std::iter::repeat_n(None, before).chain([Some(pair)])
    })
}

impl Predicted {
    /// Writes a header, then a row for each prediction.
    pub fn write_csv(&self, out: impl Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        let written = match &self.rows {
            Rows::Pairs(pairs, gaps) => {
                writer.write_record(["user", "item", "prediction"]).and_then(|()| {
                    with_gaps(pairs, gaps).try_for_each(|pair| match pair {
                        Some((user, item, value)) => {
                            writer.serialize((inert(user), inert(item), value))
                        }
                        None => writer.write_record([""; 3]),
                    })
                })
            }
            Rows::Measurements(values) => writer
                .write_record(["prediction"])
                .and_then(|()| values.iter().try_for_each(|value| writer.serialize(value))),
        };
        written.map_err(io_error)?;
        writer.flush()
    }
}

impl Serialize for Predicted {
    fn serialize<S: Serializer>(&self, into: S) -> Result<S::Ok, S::Error> {
        let mut document = into.serialize_map(None)?;
        document.serialize_entry("format", &1)?;
        document.serialize_entry("predictions", &self.rows)?;
        document.serialize_entry("warnings", &self.warnings)?;
        document.end()
    }
}

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, into: S) -> Result<S::Ok, S::Error> {
        let row = |(user, item, value)| json!({"user": user, "item": item, "prediction": value});
        match self {
            Self::Pairs(pairs, gaps) => {
                into.collect_seq(with_gaps(pairs, gaps).map(|it| it.map(row)))
            }
            Self::Measurements(values) => {
                into.collect_seq(values.iter().map(|value| json!({"prediction": value})))
            }
        }
    }
}
