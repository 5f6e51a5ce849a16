//! Whether a recorded certificate is the one that was found again.

use gengap_core::record::Measurement;
use gengap_measures::certificate::Evidence;

use crate::{Error, Record, Result};

pub fn require(holds: bool, otherwise: impl FnOnce() -> Error) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

pub fn detail<'a>(record: &'a Record, name: &str) -> Option<&'a serde_json::Value> {
    record.measures.values().find_map(|entry| entry.measurement()?.details.get(name))
}

pub fn same_inputs(record: &Record, again: &Record) -> Result<()> {
    let parts = [
        ("model_sha256", "model"),
        ("via_sha256", "certified network"),
        ("data_fingerprint", "held-out data"),
    ];
    parts.into_iter().try_for_each(|(name, what)| {
        require(detail(record, name) == detail(again, name), || {
            Error::failed(format!("the {what} has changed: its {name} is not the stored one"))
        })
    })
}

/// `found` by the bound that `recorded` used. Stored certificates of squared error have a looser one.
pub fn as_recorded(recorded: &Measurement, found: &Measurement) -> Measurement {
    let mut own = found.clone();
    if let (
        Some(Evidence::BoundedLoss { .. }),
        Some(Evidence::Betting { examples, mean, high, delta, .. }),
    ) = (Evidence::of(recorded), Evidence::of(found))
    {
        let evidence = Evidence::BoundedLoss { examples, mean, worst: high, delta };
        own.details.retain(|name, _| !["low", "high", "limit"].contains(&&**name));
        own.details.extend(gengap_core::options::to_spec(evidence));
        (own.value, own.vacuous) = (Some(evidence.bound()), own.vacuous.max(recorded.vacuous));
    }
    own
}

/// Whether the recorded value follows from the recorded evidence, and that is what was found again.
///
/// Another CPU may round a near tie the other way, so a count may be off by one, and by one more
/// in 10,000.
pub fn agree(recorded: &Measurement, found: &Measurement) -> bool {
    let follows = Evidence::of(recorded).zip(recorded.value);
    let follows = follows.is_some_and(|(own, value)| (own.bound() - value).abs() <= 1e-12 * value);
    let examples =
        found.details.get("examples").and_then(|it| it.as_f64()).unwrap_or(f64::INFINITY);
    let same = |(name, value): (&String, &serde_json::Value)| {
        // A number that is not finite has become null.
        let Some(value) = value.as_f64() else { return !value.is_null() };
        let own = recorded.details.get(name).and_then(serde_json::Value::as_f64);
        let slack = match &**name {
            "errors" => 1.0 + 1e-4 * value,
            "kl" | "log_ratio" => 1e-6,
            "mean" | "limit" if found.details.contains_key("certified") => {
                1.5 / examples + 1e-5 * value
            }
            "mean" | "limit" => 1e-5 * value,
            "test_error" | "repeats" => return true,
            _ => 1e-12 * value.abs(),
        };
        own.is_some_and(|own| (own - value).abs() <= slack)
    };
    let label = |it: &Measurement| {
        let words = ["bound", "covers", "unit"].map(|name| it.details.get(name).cloned());
        (it.status, it.vacuous, words)
    };
    let steps = Evidence::of(recorded).map(|own| own.steps()).unwrap_or_default();
    let listed = recorded.details.get("steps").and_then(|steps| steps.as_array());
    let is_step = |(listed, (name, value)): (&serde_json::Value, &(&str, f64))| {
        listed["name"] == *name
            && listed["value"].as_f64().is_some_and(|it| (it - value).abs() <= 1e-9 * value)
    };
    let has_steps =
        listed.is_some_and(|it| it.len() == steps.len() && it.iter().zip(&steps).all(is_step));
    follows && has_steps && label(recorded) == label(found) && found.details.iter().all(same)
}
