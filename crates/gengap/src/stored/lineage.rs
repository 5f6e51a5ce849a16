//! The examples of the runs that trained a model, or the weights that it started from.

use std::path::{Path, PathBuf};

use gengap_core::backend::Network;
use gengap_core::{Dataset, Observer, Record, Silent};
use gengap_data::{DataOptions, Seen, are_near_copies, own_examples, recorded};

use super::{open, training_of};
use crate::Result;
use crate::run::INIT;

/// A run that was started from its own weights must not be followed for ever.
const MOST_RUNS: usize = 16;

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

/// A run's training examples, prepared for `model` if they suit it; and its initial weights, if an
/// earlier run trained those.
fn trained_on(weights: &Path, model: &dyn Network) -> Option<(Dataset, Option<PathBuf>)> {
    let folder = if weights.is_dir() { weights } else { weights.parent()? };
    let mut run = open(folder, None).ok()?;
    let (record, (own, _)) = (run.record.take()?, run.into_network().ok()?);
    let seen = Seen::by(&own, folder).ok()?;
    let read =
        |model| own_examples(&DataOptions::default(), model, (&record, seen.as_ref()), &Silent);
    let examples = read(model).or_else(|_| read(&own)).ok()?.train;
    Some((examples, init_of(&record).filter(|_| training_of(&folder.join(INIT)).is_some())))
}
