//! The steps from a source's examples to [`Data`], in their order.

use std::sync::OnceLock;

use gengap_core::model::{Model, Normalization, Preprocessing};
use gengap_core::{Dataset, Targets};
use gengap_measures::Sampling;

use super::encode::{encode, new_coding};
use super::labels::{Coding, odd_classes};
use super::loaded::without_repeats;
use super::preprocess::Encoded;
use super::select::{filter, perturb};
use super::{Data, DataOptions, Examples, Loaded, fit_to_model};
use crate::{Error, Result};

const TEST_FRACTION: f64 = 0.2;

impl Loaded {
    /// Whether [`Self::prepare`] draws anything from its seed in training.
    pub fn needs_seed(&self, options: &DataOptions) -> bool {
        self.parts.len() == 1 || options.random_labels > 0.0 || options.symmetrize
    }

    pub fn prepare(self, options: &DataOptions, model: Option<&Model>, seed: u64) -> Result<Data> {
        self.prepare_with(options, model, seed, |parts, warnings| {
            encode(parts, options, model, warnings)
        })
    }

    /// As [`Self::prepare`], with another way to make the parts' inputs.
    pub(super) fn prepare_with(
        self,
        options: &DataOptions,
        model: Option<&Model>,
        seed: u64,
        encode: impl FnOnce(Vec<Examples>, &mut Vec<String>) -> Result<(Preprocessing, Vec<Encoded>)>,
    ) -> Result<Data> {
        let Self { mut parts, mut warnings } = self;
        let imputed = filter(&mut parts, options, &mut warnings)?;
        let coding = match model {
            Some(model) => fit_to_model::coding(model, &parts, options, &mut warnings)?,
            None => new_coding(&parts, options, &mut warnings)?,
        };
        let test_fraction = split(&mut parts, options, model, seed, &mut warnings)?;
        let targets: Vec<Targets> =
            parts.iter().map(|part| coding.targets(part)).collect::<Result<_>>()?;
        let (mut preprocessing, encoded) = encode(parts, &mut warnings)?;
        let mut sets = (encoded.into_iter().zip(targets))
            .map(|(Encoded { shape, inputs }, targets)| Dataset::new(shape, inputs, targets));
        let train = sets.next().ok_or_else(|| Error::input("there are no examples"))??;
        let (train, test) = (perturb(train, options, seed)?, sets.next().transpose()?);

        match (model, coding) {
            (None, Coding::Classes(classes)) => {
                warnings.extend(odd_classes(&train, &classes));
                preprocessing.classes = classes;
            }
            (Some(model), _) => check_against_training(&train, model, &mut warnings)?,
            _ => {}
        }
        if model.is_none() {
            preprocessing.trained_on = Some(train.fingerprint());
        }
        let sampling = Sampling {
            symmetrized: options.symmetrize,
            random_labels: options.random_labels,
            some_classes: !options.classes.is_empty(),
            standardized: matches!(preprocessing.normalization, Normalization::Standard { .. }),
            categorical: preprocessing.columns.iter().any(|column| !column.categories.is_empty()),
            imputed,
        };
        let spec = DataOptions { test_fraction, ..options.clone() }.spec();
        let warnings = without_repeats(warnings);
        let test_fingerprint = OnceLock::new();
        Ok(Data { train, test, preprocessing, sampling, warnings, spec, test_fingerprint })
    }
}

/// Holds out test examples where there are none, then applies `--limit`. Gives the share held out.
fn split(
    parts: &mut Vec<Examples>,
    options: &DataOptions,
    model: Option<&Model>,
    seed: u64,
    warnings: &mut Vec<String>,
) -> Result<Option<f64>> {
    let mut fraction = options.test_fraction.or(model.is_none().then_some(TEST_FRACTION));
    // What a run held out stays out of its training examples when another test set takes its place.
    let is_run = model.is_some_and(|model| model.preprocessing.trained_on.is_some());
    let keeps_split = is_run && options.test.is_some();
    if parts.len() > 1
        && !keeps_split
        && fraction.take().is_some()
        && options.test_fraction.is_some()
    {
        warnings.push("--test-fraction is not used, because there is test data".to_owned());
    }
    if let Some(fraction) = fraction.filter(|&fraction| fraction > 0.0) {
        let test = parts[0].hold_out(fraction, seed)?;
        if parts.len() == 1 {
            parts.push(test);
        }
    }
    let rows = &mut parts[0].rows;
    if let Some(limit) = options.limit.filter(|&limit| limit > rows.len()) {
        warnings.push(format!("--limit is {limit}, but only {} examples are left", rows.len()));
    }
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    Ok(fraction)
}

fn check_against_training(
    train: &Dataset,
    model: &Model,
    warnings: &mut Vec<String>,
) -> Result<()> {
    let outputs = model.graph.outputs();
    if let Targets::Values { width, .. } = train.targets()
        && *width != outputs
    {
        return Err(Error::input(format!(
            "each example has {width} targets, and the model has {outputs} outputs; see --task"
        )));
    }
    let trained_on = model.preprocessing.trained_on.as_ref();
    if trained_on.is_some_and(|fingerprint| *fingerprint != train.fingerprint()) {
        warnings.push(
            "the examples under \"train\" are not the ones that this model was trained on, so the \
             gap is not its generalization gap; new examples go under --test"
                .to_owned(),
        );
    }
    Ok(())
}
