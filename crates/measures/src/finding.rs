//! What a measure's function gives back: a number with its parts, or the reason for having none.

use std::f64::consts::LN_10;
use std::fmt;

use gengap_core::record::{Assumption, Entry, Measurement, Status};
use gengap_core::{Error, Fault};
use gengap_linalg::NoConvergence;
use serde::Serialize;

pub(crate) type Computed<T> = Result<T, Skip>;

/// Why there is no value.
#[derive(Clone, Debug, derive_more::From)]
pub(crate) enum Skip {
    /// The measure is left out for this reason, and the others go on.
    #[from]
    Because(String),
    /// Nothing can go on: the work was interrupted, or a tensor cannot be read.
    Stop(Error),
}

/// Skips the measure.
pub(crate) fn skip<T>(reason: impl fmt::Display) -> Computed<T> {
    Err(Skip::Because(reason.to_string()))
}

impl From<Error> for Skip {
    fn from(error: Error) -> Self {
        match error.is(Fault::Unsupported) {
            true => Self::Because(error.cause().to_owned()),
            false => Self::Stop(error),
        }
    }
}

impl From<NoConvergence> for Skip {
    fn from(failure: NoConvergence) -> Self {
        Self::Because(failure.to_string())
    }
}

/// A computed value. It takes its status from the catalog unless it is [demoted](Self::demoted).
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    /// `None` where the number is not finite.
    measurement: Option<Measurement>,
    /// Why it is not certified.
    demotion: Option<(Assumption, &'static str)>,
}

impl Finding {
    pub fn of(value: f64) -> Self {
        Self { measurement: Measurement::of(Status::Measure, value), demotion: None }
    }

    /// From a natural logarithm, so that a deep product cannot overflow.
    pub fn of_ln(ln: f64) -> Self {
        Self { measurement: Measurement::of_ln(Status::Measure, ln), demotion: None }
    }

    pub fn value(&self) -> Option<f64> {
        self.measurement.as_ref()?.value
    }

    pub fn relative_error(&self) -> Option<f64> {
        Some(self.measurement.as_ref()?.standard_error? / self.value()?.abs())
    }

    /// Divides a value that is not negative by a positive number.
    pub fn over(self, divisor: f64) -> Self {
        self.edit(|found| {
            let ln = found.log10.map_or(f64::NEG_INFINITY, |log10| log10 * LN_10) - divisor.ln();
            if let Some(quotient) = Measurement::of_ln(found.status, ln) {
                (found.value, found.log10) = (quotient.value, quotient.log10);
            }
        })
    }

    pub fn standard_error(self, error: f64) -> Self {
        self.edit(|found| found.standard_error = error.is_finite().then_some(error))
    }

    /// Adds a named part. A number that is not finite is left out: a record holds no null.
    pub fn detail(self, name: &str, part: impl Serialize) -> Self {
        match serde_json::to_value(part) {
            Ok(part) if !part.is_null() => self.edit(|found| {
                found.details.insert(name.to_owned(), part);
            }),
            _ => self,
        }
    }

    /// Adds a caveat, after any that are there.
    pub fn note(self, note: impl fmt::Display) -> Self {
        self.edit(|found| found.add_note(note))
    }

    /// Marks a bound as vacuous or not, by whether it is at least `trivial`.
    pub fn against(self, trivial: f64) -> Self {
        self.edit(|found| {
            let huge = found.log10.is_some_and(|log10| log10 > 0.0);
            found.vacuous = Some(found.value.map_or(huge, |value| value >= trivial));
        })
    }

    pub fn assuming(self, assumption: impl fmt::Display) -> Self {
        self.edit(|found| found.assumptions.push(assumption.to_string()))
    }

    /// Lowers a certified bound to an estimate, for the first reason that it is given.
    pub fn demoted(self, fails: Assumption, reason: &'static str) -> Self {
        Self { demotion: self.demotion.or(Some((fails, reason))), ..self }
    }

    pub fn into_entry(self, status: Status) -> Entry {
        let Some(mut measurement) = self.measurement else {
            return Entry::Skipped { skipped: "the value is not a finite number".to_owned() };
        };
        measurement.status = status;
        self.demotion.inspect(|&(fails, reason)| measurement.demote(fails, reason));
        Entry::Measured(measurement)
    }

    fn edit(mut self, change: impl FnOnce(&mut Measurement)) -> Self {
        if let Some(measurement) = &mut self.measurement {
            change(measurement);
        }
        self
    }
}
