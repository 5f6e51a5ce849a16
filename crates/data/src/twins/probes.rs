//! The sample of examples whose twins are looked for, and how many of those are too many.

use gengap_core::random::{Rng, stream};
use gengap_core::{Dataset, Inputs};
use rayon::prelude::*;

/// How many examples are looked at, and among how many of the inputs.
const PROBES: usize = 128;
pub(super) const INPUTS: std::ops::RangeInclusive<usize> = 4..=32;
/// A group is small if this many of its size fit among the examples.
pub(super) const GROUPS: usize = 25;
/// Independent examples of a smooth distribution look like that far more rarely.
const SUSPECT: f64 = 0.15;

/// Whether too many of the drawn `probes` have a twin.
pub(super) fn are_suspect(probes: &Dataset, has_twin: impl Fn(&usize) -> bool + Sync) -> bool {
    let found = drawn(probes).par_iter().filter(|probe| has_twin(probe)).count();
    is_much(probes, found as f64 / PROBES as f64)
}

pub(super) fn drawn(probes: &Dataset) -> Vec<usize> {
    let mut stream = stream(0, "twins", 0);
    (0..PROBES).map(|_| stream.random_range(0..probes.examples())).collect()
}

/// Of a few probes, one that is drawn again and again proves nothing.
pub(super) fn is_much(probes: &Dataset, share: f64) -> bool {
    share > SUSPECT + 3.0 / probes.examples() as f64
}

pub(super) fn value_at(data: &Dataset, at: usize) -> f32 {
    match data.inputs() {
        Inputs::Bytes { values, divisor } => f32::from(values[at]) / divisor,
        Inputs::Floats(values) => values[at],
    }
}
