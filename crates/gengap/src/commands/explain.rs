//! The catalog: what every measure and bound is, and what it is worth.

use gengap_core::{bail, nearest};
use gengap_measures::certificate::CERTIFICATES;
use gengap_measures::{Cost, Measure, registry};
use serde::Serialize;

use crate::{About, Result};

/// One entry of the catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// Its id, formula, source and status.
    #[serde(flatten)]
    pub about: About,
    /// Whether it is of networks; otherwise it is of matrix completion and sensing.
    pub networks: bool,
    /// What it is skipped without, in plain words.
    pub needs: Vec<String>,
    /// Changes to a ReLU network that leave it as it is, in plain words.
    pub invariances: Vec<String>,
    /// Whether it is computed only when `--all` or `--only` asks for it.
    pub costly: bool,
}

/// Every measure and bound, family by family.
pub fn catalog() -> Vec<Explanation> {
    let plain = |about, networks| Explanation {
        about,
        networks,
        needs: Vec::new(),
        invariances: Vec::new(),
        costly: false,
    };
    let full = |measure: &Measure| Explanation {
        needs: measure.needs.iter().map(ToString::to_string).collect(),
        invariances: measure.invariances.iter().map(ToString::to_string).collect(),
        costly: measure.cost != Cost::Cheap,
        ..plain(measure.about(), true)
    };
    let mut entries: Vec<_> = registry().map(full).collect();
    entries.extend(
        CERTIFICATES
            .iter()
            .chain([&gengap_measures::diagnosis::ESTIMATED_ERROR])
            .map(|&about| plain(about, true)),
    );
    entries.extend(gengap_completion::catalog().map(|about| plain(about, false)));
    let families: Vec<&str> = entries.iter().map(|entry| entry.about.family).collect();
    entries.sort_by_key(|entry| families.iter().position(|&family| family == entry.about.family));
    entries
}

/// The entries with this id: two where networks and matrices each have one, the networks' first.
///
/// An unknown id is an error that suggests the nearest.
///
/// ```
/// let entries = gengap::explain("three_layer_bound")?;
/// assert_eq!(entries[0].about.status, gengap::record::Status::Refuted);
/// # Ok::<(), gengap::Error>(())
/// ```
pub fn explain(id: &str) -> Result<Vec<Explanation>> {
    let (found, others): (Vec<_>, Vec<_>) =
        catalog().into_iter().partition(|entry| entry.about.id == id);
    if found.is_empty() {
        let near = nearest(id, others.iter().map(|entry| entry.about.id)).unwrap_or_default();
        bail!("{id:?} is not in the catalog; did you mean {near}? `gengap explain` lists every id");
    }
    Ok(found)
}
