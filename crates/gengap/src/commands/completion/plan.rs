//! A completion run that has been checked against its ratings, before anything is written.

use std::sync::Arc;

use gengap_completion::{RatingSettings, Settings, Weights};
use gengap_core::options::to_spec;
use gengap_data::places;
use gengap_formats::files::Partial;
use gengap_kernels::Kernel;
use serde_json::{Value, json};

use super::options::{identity, spec_of};
use super::stored::Completed;
use super::{CompleteOptions, Loaded, Ratings, Recommender, fitting, stored};
use crate::run::{self, Attempt, Context, Cost, Folder, Job, Outline, Resuming, run_id};
use crate::{Error, Observer, Record, Result};

/// One multiply-add over scattered ratings takes as long as this many of dense training.
const SPARSE_SLOWNESS: f64 = 10.0;

impl Job for CompleteOptions {
    fn check(&self) -> Result<()> {
        self.settings().map(drop)
    }

    fn plan(&self, context: &Context) -> Result<Box<dyn run::Plan>> {
        let data = context.cache.read(&Loaded::key(self), || {
            let loaded = Loaded::read(self, context.observer)?;
            // Two indices and a value for each rating.
            Ok((loaded.test.iter().chain([&loaded.train]).map(|it| 12 * it.len()).sum(), loaded))
        })?;
        Ok(Box::new(Plan { is_trial: context.trials > 0, ..Plan::new(self, data)? }))
    }
}

pub(super) struct Plan {
    outline: Outline,
    /// A study's trial notes its test pairs.
    is_trial: bool,
    options: CompleteOptions,
    data: Arc<Loaded>,
    settings: Settings,
    own: RatingSettings,
}

impl Plan {
    pub fn new(options: &CompleteOptions, data: Arc<Loaded>) -> Result<Self> {
        Kernel::requested().map_err(Error::input)?;
        let own = options.settings()?;
        let settings = options.factors.settings(data.train.shape())?;
        let settings = Settings { repeats: data.repeats, ..settings };
        let cost = gengap_completion::cost(&data.train, &settings, &own);
        let memory = fitting::within_memory(cost.bytes)?;

        let mut deciding = spec_of(&settings);
        let bias_ridge = own.bias_ridge.map_or(json!("auto"), Value::from);
        deciding.extend(to_spec(json!({
            "exact_ids": options.exact_ids.then_some(true),
            "no_bias": options.no_bias,
            "bias_ridge": own.biases.then_some(bias_ridge),
            "no_implicit": options.no_implicit,
            "implicit_ridge": own.implicit_ridge,
            "range": own.range.map(|[low, high]| format!("{low},{high}")),
            "test_fraction": options.test_fraction.filter(|&share| share > 0.0),
        })));
        let of = json!({"command": "complete", "settings": deciding, "data": data.identity});
        let id = run_id(&identity(of, &settings, deciding.contains_key("test_fraction")))?;

        let mut spec = to_spec(json!({
            "ratings": options.ratings.to_string(),
            "test": options.test.as_ref().map(ToString::to_string),
            "columns": options.columns,
            "missing": options.missing,
            "allow_repeats": options.factors.allow_repeats.then_some(true),
        }));
        spec.extend(to_spec(&options.table));
        places::conceal(&mut spec);
        spec.extend(deciding);
        spec.insert("delta".to_owned(), own.delta.into());
        let weights = 8 * data.train.shape().iter().sum::<usize>() * settings.rank;
        let cost = Cost { work: SPARSE_SLOWNESS * cost.multiply_adds, memory, weights };
        let (outline, options) = (Outline { id, spec, cost }, options.clone());
        Ok(Self { outline, is_trial: false, options, data, settings, own })
    }

    fn fit_into(&self, folder: &Folder, observer: &dyn Observer) -> Result<Record> {
        let (model, record) = self.fit(&mut |at| stored::save_start(folder, at), observer)?;
        let split = if self.is_trial { self.split()? } else { None };
        let test = split.as_ref().map(|[_, test]| test).or(self.data.test.as_deref());
        let tested = test.filter(|_| self.is_trial).map(stored::hashes);
        let (columns, exact_ids) = (self.data.columns.clone(), self.options.exact_ids);
        stored::save(folder, &Completed { model, columns, exact_ids, tested }).map(|()| record)
    }

    fn split(&self) -> Result<Option<[Ratings; 2]>> {
        let Settings { seed, repeats, .. } = self.settings;
        let share = self.options.test_fraction.filter(|&share| share > 0.0);
        share.map(|share| self.data.train.split(share, seed, repeats)).transpose()
    }

    pub(super) fn fit(
        &self,
        on_start: &mut dyn FnMut(&Weights) -> Result<()>,
        observer: &dyn Observer,
    ) -> Result<(Recommender, Record)> {
        let Self { options, data, settings, own, .. } = self;
        let split = self.split()?;
        let parts = match &split {
            Some([train, test]) => (train, Some(test)),
            None => (&*data.train, data.test.as_deref()),
        };
        let (model, mut record) =
            gengap_completion::complete(parts, settings, own, on_start, observer)?;
        let warnings = Vec::from_iter(data.warnings.iter().cloned().chain(options.warnings()));
        fitting::label(&mut record, &self.outline, &warnings);
        record.source_fingerprint = Some(run_id(&data.identity)?);
        Ok((model, record))
    }
}

impl run::Plan for Plan {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn execute(&self, attempt: &Attempt) -> Result<(Record, Option<Partial>)> {
        let Attempt { folder, keep_weights, observer, .. } = *attempt;
        let observer = &Resuming::new(folder, &self.outline.id, observer);
        let bare = || Ok(self.fit(&mut |_| Ok(()), observer)?.1);
        let fitted = if keep_weights { self.fit_into(folder, observer) } else { bare() };
        fitting::executed(folder, fitted)
    }
}
