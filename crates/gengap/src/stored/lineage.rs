//! The examples of the runs that trained a model, or the weights that it started from.

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::{Dataset, Observer, Record, Silent, refuse};
use gengap_data::{Data, DataOptions, Seen, are_near_copies, own_training, recorded};

use gengap_measures::certificate::HOLDOUT;

use super::{open, training_of, was_drawn};
use crate::Result;
use crate::run::INIT;

/// A run that was started from its own weights must not be followed for ever.
const MOST_RUNS: usize = 16;
const UNCHECKED: &str =
    "needs all the examples that trained --init, to check that no test example is a near copy";

/// What the training examples of some runs show of other examples.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Fresh,
    NearCopies,
    /// The examples of one of the runs cannot be read.
    Unknown,
}

/// The weights that `run` started from, if an earlier run trained them.
pub fn base_of(run: &Record) -> Option<PathBuf> {
    init_of(run).filter(|init| training_of(init).is_some())
}

fn init_of(run: &Record) -> Option<PathBuf> {
    recorded(run).get("init")?.as_str().map(PathBuf::from)
}

/// Compares `examples`, which were prepared for `model`, with those of the run that trained the
/// `weights` and of the runs before it.
pub fn likeness(
    weights: &Path,
    (examples, model): (&Dataset, &dyn Network),
    observer: &dyn Observer,
) -> Result<Likeness> {
    let mut weights = weights.to_owned();
    for _ in 0..MOST_RUNS {
        let found = trained_on(&weights, model);
        observer.check()?;
        match found {
            None => break,
            Some((earlier, _)) if are_near_copies(examples, &earlier) => {
                return Ok(Likeness::NearCopies);
            }
            Some((_, Some(before))) => weights = before,
            Some((_, None)) => return Ok(Likeness::Fresh),
        }
    }
    Ok(Likeness::Unknown)
}

/// Why weights that an earlier run trained on the `seen` examples may know the test examples of `data`.
/// It is an error if they are found to.
pub fn doubt_of_base(
    base: &Path,
    seen: Option<&Seen>,
    (data, model): (&Data, &dyn Network),
) -> Result<Option<&'static str>> {
    let Some(test) = data.may_repeat(seen) else { return Ok(None) };
    match likeness(base, (test, model), &Silent)? {
        Likeness::Fresh => Ok(None),
        Likeness::Unknown => Ok(Some(UNCHECKED)),
        Likeness::NearCopies => refuse!(
            base,
            "these weights were trained on near copies of the test examples; give other examples \
             as --test, or --allow-repeats if they are independent"
        ),
    }
}

/// Why initial weights that no run trained may know the test examples.
pub fn doubt_of_stranger(init: &Path, is_vouched: bool) -> Option<&'static str> {
    let why =
        "--init may have been trained on the test examples; --trust-init vouches that it was not";
    (!is_vouched && !was_drawn(init)).then_some(why)
}

/// Why the weights that the finished `run` started from may know the test examples of `data`.
pub fn doubt_of_start(
    (folder, run): (&Path, &Record),
    is_vouched: bool,
    examples: (&Data, &dyn Network),
) -> Result<Option<&'static str>> {
    let (init, was_cleared) = (folder.join(INIT), run.value(HOLDOUT).is_some());
    if was_cleared || init_of(run).is_none() {
        return Ok(None);
    }
    match (training_of(&init), base_of(run)) {
        (None, _) => Ok(doubt_of_stranger(&init, is_vouched)),
        (Some(_), None) => Ok(Some(UNCHECKED)),
        (Some(earlier), Some(base)) => {
            doubt_of_base(&base, Seen::of(&base, earlier.trained_on.as_ref())?.as_ref(), examples)
        }
    }
}

/// A run's training examples, prepared for `model` if they suit it; and its initial weights, if an
/// earlier run trained those.
fn trained_on(weights: &Path, model: &dyn Network) -> Option<(Dataset, Option<PathBuf>)> {
    let folder = if weights.is_dir() { weights } else { weights.parent()? };
    let mut run = open(folder, None).ok()?;
    let (record, (own, _)) = (run.record.take()?, run.into_network().ok()?);
    let seen = Seen::by(&own, folder).ok()?;
    let read =
        |model| own_training(&DataOptions::default(), model, (&record, seen.as_ref()), &Silent);
    let examples = read(model).or_else(|_| read(&own)).ok()?.train;
    Some((examples, init_of(&record).filter(|_| training_of(&folder.join(INIT)).is_some())))
}
