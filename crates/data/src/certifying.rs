//! Examples for a certificate: split at random between the prior and the bound, with all
//! preprocessing fitted on the prior's part alone.

use itertools::Itertools;
use std::borrow::Cow;
use std::sync::Arc;

use gengap_core::model::{Features, Normalization, Preprocessing};
use gengap_core::random::{Rng, stream};
use gengap_core::record::Warning;
use gengap_core::{Dataset, Result, bail, warn};
use serde::Serialize;

use crate::encode::encode;
use crate::encoded::Encoded;
use crate::split::{Purpose, shuffled_units};
use crate::{Data, DataOptions, Examples, Loaded, Missing, Normalize, edges};

/// The PAC-Bayes-kl bound's constant 2√n is proved from here on.
const FEWEST_FOR_BOUND: usize = 8;

/// How the examples are shared between a prior and its bound.
#[derive(Clone, Copy, Serialize)]
pub struct Sharing {
    pub prior_fraction: f64,
    /// Whether the network reads edge features.
    pub has_features: bool,
    /// Whether the bound takes whole groups. Others take one example of each, drawn at random.
    pub takes_groups: bool,
    pub seed: u64,
}

pub struct Split {
    /// Every training example, and the test examples.
    pub all: Arc<Data>,
    /// What a learned prior is trained on.
    pub prior: Option<Arc<Data>>,
    /// The places in `all.train` of the examples that the bound uses, ascending.
    pub bound_rows: Vec<usize>,
}

impl Split {
    pub fn new(loaded: Loaded, options: &DataOptions, sharing: Sharing) -> Result<Self> {
        let mut rows = [Vec::new(), Vec::new()];
        let all = loaded.prepare_with(
            Purpose::Certify,
            options,
            None,
            sharing.seed,
            |parts, groups, warnings| {
                rows = split(parts[0].rows.len(), groups, sharing)?;
                let (mut preprocessing, mut encoded) = match &*rows[0] {
                    _ if parts[0].embedded.is_some() => encode(parts, options, None, warnings)?,
                    [] => encode_unfitted(parts, options, warnings)?,
                    prior_rows => encode_as(prior_rows, parts, options, warnings)?,
                };
                if sharing.has_features {
                    preprocessing.features = Some(edges_of(&encoded[0], &preprocessing)?);
                    encoded.iter_mut().try_for_each(edges::transform)?;
                }
                Ok((preprocessing, encoded))
            },
        )?;
        if all.train.classes().is_none() {
            bail!(
                "certify --data is for classes. For regression, train a model, then give `gengap \
                 certify MODEL --holdout SRC --range LOW,HIGH`"
            );
        }
        let [prior_rows, bound_rows] = rows;
        let prior = (!prior_rows.is_empty()).then(|| all.train.select(&prior_rows)).transpose()?;
        let prior = prior.map(|train| Arc::new(all.alike(train)));
        Ok(Self { all: Arc::new(all), prior, bound_rows })
    }

    /// The groups of the examples that the bound uses, unless each of those is a unit.
    pub fn bound_groups(&self) -> Vec<u64> {
        let all = &self.all.seen.groups[0];
        let groups = Vec::from_iter(self.bound_rows.iter().filter_map(|&at| all.get(at).copied()));
        if groups.iter().all_unique() { Vec::new() } else { groups }
    }

    /// The examples that the bound uses.
    pub fn bound(&self) -> Result<Cow<'_, Dataset>> {
        match self.bound_rows.len() < self.all.train.examples() {
            true => self.all.train.select(&self.bound_rows).map(Cow::Owned),
            false => Ok(Cow::Borrowed(&self.all.train)),
        }
    }
}

/// The places of the prior's examples and of the bound's. They depend on the count and the groups alone.
fn split(count: usize, groups: &[u64], sharing: Sharing) -> Result<[Vec<usize>; 2]> {
    let for_prior = |units: usize| {
        let wanted = (units as f64 * sharing.prior_fraction).round() as usize;
        wanted.max(usize::from(sharing.prior_fraction > 0.0))
    };
    let mut draws = stream(sharing.seed, "prior-split", 0);
    let (mut prior, first) = shuffled_units(count, groups, &mut draws, for_prior);
    let mut bound = prior.split_off(first);
    let units =
        Vec::from_iter(bound.chunk_by(|&a, &b| !groups.is_empty() && groups[a] == groups[b]));
    let (fewest, unit) =
        if groups.is_empty() { (FEWEST_FOR_BOUND, "examples") } else { (10, "groups") };
    if units.len() < fewest {
        let (fraction, left) = (sharing.prior_fraction, units.len());
        bail!("the bound needs {fewest} {unit}, and --prior-fraction {fraction} leaves it {left}");
    }
    if !groups.is_empty() && !sharing.takes_groups {
        bound = units.iter().map(|unit| unit[draws.random_range(0..unit.len())]).collect();
    }
    Ok([prior, bound].map(|mut rows| {
        rows.sort_unstable();
        rows
    }))
}

/// Encodes `parts` with what is fitted on these of the first part's examples.
fn encode_as(
    places: &[usize],
    mut parts: Vec<Examples>,
    options: &DataOptions,
    warnings: &mut Vec<Warning>,
) -> Result<(Preprocessing, Vec<Encoded>)> {
    let rows = places.iter().map(|&place| parts[0].rows[place]).collect();
    parts.insert(0, Examples { rows, ..parts[0].clone() });
    let (preprocessing, mut encoded) = encode(parts, options, None, warnings)?;
    encoded.remove(0);
    Ok((preprocessing, encoded))
}

/// Encodes `parts` with nothing fitted on any example.
fn encode_unfitted(
    parts: Vec<Examples>,
    options: &DataOptions,
    warnings: &mut Vec<Warning>,
) -> Result<(Preprocessing, Vec<Encoded>)> {
    const ADVICE: &str = "a small --prior-fraction, such as 0.05, sets examples aside for that";
    let text = parts[0].columns().iter().find(|column| !column.categories.is_empty());
    let fitted = match text {
        Some(column) => Some(format!("the categories of the text column {:?}", column.name)),
        None if options.normalize == Normalize::Standard => Some("--normalize standard".to_owned()),
        None if options.missing == Some(Missing::Mean) => Some("--missing mean".to_owned()),
        None => (parts[0].columns().iter().find(|column| column.offset.is_some()))
            .map(|column| format!("the centre of the column {:?}", column.name)),
    };
    if let Some(what) = fitted {
        let cause = format!("{what} would be fitted on the bound's own examples; {ADVICE}");
        return Err(parts[0].error(cause));
    }
    let mut options = options.clone();
    if parts[0].table.is_some() && options.normalize == Normalize::Auto {
        options.normalize = Normalize::None;
        warn!(
            warnings,
            Skipped,
            "the columns were not standardized, because that would use the bound's own examples; \
             {ADVICE}"
        );
    }
    let (preprocessing, encoded) = encode(parts, &options, None, warnings)?;
    Ok((Preprocessing { means: Vec::new(), ..preprocessing }, encoded))
}

fn edges_of(encoded: &Encoded, preprocessing: &Preprocessing) -> Result<Features> {
    if matches!(preprocessing.normalization, Normalization::Standard { .. })
        && preprocessing.columns.is_empty()
    {
        bail!("--features scales each image itself; leave out --normalize");
    }
    Ok(Features::Edges { image: edges::image_shape(encoded)? })
}
