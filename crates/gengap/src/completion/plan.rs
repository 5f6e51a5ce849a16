//! A completion run that has been checked against its ratings, before anything is written.

use gengap_completion::{RatingSettings, Settings, Weights};
use gengap_kernels::Kernel;
use serde_json::{Map, Value, json};

use super::options::{identity, spec_of};
use super::stored::Completed;
use super::{CompleteOptions, Loaded, Ratings, Recommender, run, stored};
use crate::folder::{Folder, run_id};
use crate::spec::given;
use crate::train::Keep;
use crate::{Error, Observer, Record, Result, places};

pub(crate) struct Plan<'a> {
    /// Decided by the settings and the content of the ratings. `delta` is no part of it.
    pub id: String,
    /// The record's `spec`, in which whatever is yet to be chosen is `"auto"`.
    pub spec: Map<String, Value>,
    /// The estimated peak memory in bytes, beyond the ratings themselves.
    pub memory: usize,
    /// About how many multiply-adds the run takes.
    pub multiply_adds: f64,
    /// How many numbers the factors hold.
    pub parameters: usize,
    options: &'a CompleteOptions,
    data: &'a Loaded,
    settings: Settings,
    own: RatingSettings,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a CompleteOptions, data: &'a Loaded) -> Result<Self> {
        Kernel::requested().map_err(Error::input)?;
        let own = options.settings()?;
        let settings = options.factors.settings(data.train.shape())?;
        let settings = Settings { repeats: data.repeats, ..settings };
        let cost = gengap_completion::cost(&data.train, &settings, &own);
        let memory = run::within_memory(cost.bytes)?;

        let mut deciding = spec_of(&settings);
        let bias_ridge = own.bias_ridge.map_or(json!("auto"), Value::from);
        deciding.extend(given(json!({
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

        let mut spec = given(json!({
            "ratings": options.ratings.to_string(),
            "test": options.test.as_ref().map(ToString::to_string),
            "columns": (!options.columns.is_empty()).then(|| options.columns.join(",")),
            "missing": options.missing,
            "allow_repeats": options.factors.allow_repeats.then_some(true),
        }));
        spec.extend(given(json!(options.table)));
        places::conceal(&mut spec);
        spec.extend(deciding);
        spec.insert("delta".to_owned(), own.delta.into());
        let multiply_adds = cost.multiply_adds;
        let parameters = data.train.shape().iter().sum::<usize>() * settings.rank;
        Ok(Self { id, spec, memory, multiply_adds, parameters, options, data, settings, own })
    }

    /// Brings the run in `folder` to its end, unless it is there already. A study's trial notes its
    /// test pairs.
    pub fn run(
        &self,
        folder: &Folder,
        (keep, is_trial): (Keep, bool),
        observer: &dyn Observer,
    ) -> Result<Record> {
        run::finish(folder, &self.spec, keep, observer, || {
            if !keep.weights {
                return Ok(self.fit(&mut |_| Ok(()), observer)?.1);
            }
            let (model, record) = self.fit(&mut |at| stored::save_start(folder, at), observer)?;
            let split = if is_trial { self.split()? } else { None };
            let test = split.as_ref().map(|[_, test]| test).or(self.data.test.as_deref());
            let tested = test.filter(|_| is_trial).map(stored::hashes);
            let (columns, exact_ids) = (self.data.columns.clone(), self.options.exact_ids);
            stored::save(folder, &Completed { model, columns, exact_ids, tested })?;
            Ok(record)
        })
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
        let warnings = data.warnings.iter().cloned().chain(options.warnings()).collect();
        run::label(&mut record, &self.id, &self.spec, warnings);
        Ok((model, record))
    }
}
