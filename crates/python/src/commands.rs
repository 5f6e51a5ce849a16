//! The commands as calls: keywords fill in the options, data in memory is put in, and JSON comes back.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use gengap::bindings::{self, Module, json};
use gengap::data::{DataOptions, Source};
use gengap::{
    CertifyOptions, CompareOptions, CompleteOptions, DisagreementOptions, Error, HoldoutOptions,
    ModelOptions, Observer, Predictions, PredictionsOptions, Result, SenseOptions, SweepOptions,
    TrainOptions, VerifyOptions,
};
use gengap_core::Inputs;
use gengap_core::options::{Given, Settings, fill};
use pyo3::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::backend::TorchModule;
use crate::caller::Caller;
use crate::lend::{self, packed};

/// A JSON document, and whatever else the command gives, such as its table or arrays' bytes.
type Answer = (String, Vec<Py<PyAny>>);

#[derive(FromPyObject)]
pub enum Keyword {
    Switch(bool),
    /// Any text, which as a path need not be Unicode.
    Text(PathBuf),
    List(Vec<String>),
}

/// Runs `command`. `lent` has the Python objects behind those keywords that name data in memory.
#[pyfunction]
pub fn call(
    command: &str,
    keywords: Vec<(String, Keyword)>,
    lent: HashMap<String, Py<PyAny>>,
    watcher: &Bound<'_, PyAny>,
    threads: Option<usize>,
) -> PyResult<Answer> {
    let (mut settings, mut paths) = (Settings::new(), HashMap::new());
    for (name, keyword) in keywords {
        let given = match keyword {
            Keyword::Switch(on) => Given::Switch(on),
            Keyword::List(items) => Given::List(items),
            Keyword::Text(text) => {
                Given::Text(paths.entry(name.clone()).or_insert(text).display().to_string())
            }
        };
        settings.insert(name, given);
    }
    Caller::run(watcher, threads, |caller| Call { settings, paths, lent, caller }.run(command))
}

struct Call<'a> {
    settings: Settings,
    /// Each text among the settings, as the system spells it.
    paths: HashMap<String, PathBuf>,
    lent: HashMap<String, Py<PyAny>>,
    caller: &'a Arc<Caller>,
}

impl Call<'_> {
    fn run(mut self, command: &str) -> Result<Answer> {
        let observer: &dyn Observer = &**self.caller;
        let document = match command {
            "train" | "certify" | "complete" | "sense" => self.fit(command)?,
            "measure" => {
                let (model, mut options): (_, ModelOptions) =
                    (self.path("model")?, self.options()?);
                (options.init, options.out) = (self.paths.remove("init"), self.paths.remove("out"));
                self.lend_data(&mut options.data)?;
                options.unlabeled = self.source("unlabeled")?;
                json(&match self.module()? {
                    Some(module) => module.measure(&model, options, observer)?,
                    None => gengap::measure(&model, &options, observer)?,
                })?
            }
            "holdout" => {
                let (model, mut options): (_, HoldoutOptions) =
                    (self.path("model")?, self.options()?);
                self.lend_data(&mut options.data)?;
                options.holdout = self.source("holdout")?.unwrap_or(options.holdout);
                options.out = self.paths.remove("out");
                json(&match self.module()? {
                    Some(module) => module.certify(&model, &options, observer)?,
                    None => gengap::certify_holdout(&model, &options, observer)?,
                })?
            }
            "predictions" => {
                let (table, mut options): (_, PredictionsOptions) =
                    (self.table()?, self.options()?);
                self.lend_data(&mut options.terms.data)?;
                (options.inputs, options.terms.out) =
                    (self.source("inputs")?, self.paths.remove("out"));
                json(&gengap::certify_predictions(table, &options, observer)?)?
            }
            "disagreement" => {
                let (model, mut options): (_, DisagreementOptions) =
                    (self.path("model")?, self.options()?);
                self.lend_data(&mut options.terms.data)?;
                options.unlabeled = self.source("unlabeled")?.unwrap_or(options.unlabeled);
                options.predictions = self.read("predictions", |all| all.extract())?;
                json(&gengap::certify_disagreement(&model, &options, observer)?)?
            }
            "compare" => {
                match self.read("models", |all| all.extract::<Vec<(String, PathBuf)>>())? {
                    Some(models) => {
                        let mut options: CompareOptions = self.options()?;
                        self.lend_data(&mut options.data)?;
                        json(&gengap::compare_models(&models, &options, observer)?)?
                    }
                    None => {
                        let (table, mut options): (_, CompareOptions) =
                            (self.table()?, self.options()?);
                        options.inputs = self.source("inputs")?;
                        json(&gengap::compare(table, &options, observer)?)?
                    }
                }
            }
            "verify" => {
                let (folder, mut options): (_, VerifyOptions) =
                    (self.path("folder")?, self.options()?);
                (options.data, options.test) = (self.source("data")?, self.source("test")?);
                options.holdout = self.source("holdout")?;
                json(&gengap::verify(&folder, &options, observer)?)?
            }
            "export" => {
                json(&gengap::export(&self.path("model")?, &self.path("to")?, &self.options()?)?)?
            }
            "explain" => json(&match self.settings.get("id") {
                Some(id) => gengap::explain(&id.to_string())?,
                None => gengap::catalog(),
            })?,
            "rank" => {
                let source = self.path("source")?;
                let ranking = gengap::rank(&self.options()?, &source, observer)?;
                return self.with_table(json(&ranking)?, bindings::ranking_table(&ranking));
            }
            "report" => {
                let folder = self.path("folder")?;
                let summary = gengap::report(&self.options()?, &[folder], observer)?;
                return self.with_table(json(&summary)?, bindings::study_table(summary));
            }
            "sweep" => {
                let (study, out, dry_run) =
                    (self.path("study")?, self.path("out")?, self.switch("dry_run"));
                let mut options: SweepOptions = self.options()?;
                options.worker = self.read("worker", |words| words.extract())?.unwrap_or_default();
                let (document, table) =
                    bindings::sweep(&options, (&study, &out), dry_run, observer)?;
                return self.with_table(document, table);
            }
            "folded" => {
                let (model, size) =
                    (self.path("model")?, self.read("size", |size| size.extract())?);
                let ((count, squares), options) = (size.unwrap_or_default(), self.options()?);
                match count > 0 && bindings::has_parameters(&model, count, squares)? {
                    true => json(&([""; 0], false, ()))?,
                    false => json(&bindings::in_parameters(&options)?)?,
                }
            }
            "products" => json(&bindings::products(&self.options()?)?)?,
            "classes" => json(&bindings::classes(&self.path("model")?)?)?,
            "texts" => {
                let options: ModelOptions = self.options()?;
                json(&gengap_data::texts(
                    &self.path("data")?.into(),
                    (&options.data.text, true),
                    &options.data,
                    observer,
                )?)?
            }
            "predict" => return self.predict(),
            "read" => return self.raw(),
            _ => return Err(Error::failed(format!("there is no command {command:?}"))),
        };
        Ok((document, Vec::new()))
    }

    /// The commands that write a run folder.
    fn fit(&mut self, command: &str) -> Result<String> {
        let (out, overwrite) = (&self.path("out")?, self.switch("overwrite"));
        let observer: &dyn Observer = &**self.caller;
        json(&match command {
            "train" => {
                let mut options: TrainOptions = fill(&self.settings, &["arch"])?;
                options.init = self.paths.remove("init");
                self.lend_data(&mut options.data)?;
                gengap::train(&options, out, overwrite, observer)?
            }
            "certify" => {
                let mut options: CertifyOptions = fill(&self.settings, &["arch"])?;
                self.lend_data(&mut options.train.data)?;
                gengap::certify(&options, out, overwrite, observer)?
            }
            "complete" => {
                let mut options: CompleteOptions = self.options()?;
                options.ratings = self.input("ratings", lend::ratings)?.unwrap_or(options.ratings);
                options.test = self.input("test", lend::ratings)?;
                gengap::complete(&options, out, overwrite, observer)?
            }
            _ => {
                let mut options: SenseOptions = self.options()?;
                options.measurements =
                    self.input("measurements", lend::measurements)?.unwrap_or(options.measurements);
                options.test = self.input("test", lend::measurements)?;
                gengap::sense(&options, out, overwrite, observer)?
            }
        })
    }

    /// The classes and the warnings as JSON, then each kept row's place and its outputs as bytes.
    fn predict(&mut self) -> Result<Answer> {
        let (model, input) = (self.path("model")?, self.path("input")?);
        let input = self.source("input")?.unwrap_or(input.into());
        let Predictions { predictions, warnings, .. } =
            gengap::predict(&model, input, &self.options()?, &**self.caller)?;
        let kept = || predictions.iter().flatten();
        let classes: Vec<&String> = kept().filter_map(|found| found.class.as_ref()).collect();
        let outputs: Vec<f32> = kept().flat_map(|found| &found.outputs).copied().collect();
        let is_kept: Vec<u8> = predictions.iter().map(|found| u8::from(found.is_some())).collect();
        let arrays = self.caller.ask(move |py| {
            let arrays =
                [packed(py, &is_kept, |byte| [byte])?, packed(py, &outputs, f32::to_ne_bytes)?];
            Ok(arrays.map(|array| array.into_any().unbind()).into())
        })?;
        Ok((json!({"classes": classes, "warnings": warnings}).to_string(), arrays))
    }

    /// Each split's layout as JSON, then its inputs and its targets as bytes.
    fn raw(&mut self) -> Result<Answer> {
        let most = self.read("most", |most| most.extract())?.unwrap_or(usize::MAX);
        let mut options: DataOptions = self.options()?;
        options.test_is_unlabeled = self.read("labelled", |it| it.extract())? == Some(false);
        self.lend_data(&mut options)?;
        let (parts, warnings) = gengap_data::raw(&options, most, &**self.caller)?;
        self.caller.ask(move |py| {
            let notes = Vec::from_iter(warnings.into_iter().map(|it| it.1));
            let (mut layouts, mut arrays) = (Vec::new(), Vec::new());
            for part in parts {
                let (inputs, divisor) = match part.inputs {
                    Inputs::Floats(values) => (packed(py, &values, f32::to_ne_bytes)?, None),
                    Inputs::Bytes { values, divisor } => {
                        (packed(py, &values, |b| [b])?, Some(divisor))
                    }
                };
                layouts.push(json!({
                    "shape": part.shape, "divisor": divisor, "words": part.words,
                    "groups": part.groups, "ids": part.ids,
                }));
                let targets = packed(py, &part.targets, f64::to_ne_bytes)?;
                arrays.extend([inputs, targets].map(|array| array.into_any().unbind()));
            }
            Ok((json!({"splits": layouts, "notes": notes}).to_string(), arrays))
        })
    }

    fn with_table(&self, document: String, table: String) -> Result<Answer> {
        let table = bindings::as_keywords(&table);
        self.caller
            .ask(move |py| Ok((document, vec![table.into_pyobject(py)?.into_any().unbind()])))
    }

    /// What `read` makes of the object `name`, if there is one.
    fn read<T: Send + 'static>(
        &mut self,
        name: &str,
        read: fn(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<Option<T>> {
        let ask = |lent: Py<PyAny>| self.caller.ask(move |py| read(lent.bind(py)));
        self.lent.remove(name).map(ask).transpose()
    }

    /// The object `name` in memory, or else the file of that name.
    fn input<T: Send + 'static, I: From<T> + From<PathBuf>>(
        &mut self,
        name: &str,
        read: fn(&Bound<'_, PyAny>) -> PyResult<T>,
    ) -> Result<Option<I>> {
        Ok(self.read(name, read)?.map(I::from).or(self.paths.remove(name).map(I::from)))
    }

    fn source(&mut self, name: &str) -> Result<Option<Source>> {
        let lent = self.lent.remove(name).map(|lender| lend::source(lender, self.caller));
        Ok(lent.transpose()?.or(self.paths.remove(name).map(Source::from)))
    }

    /// Takes out the table of predictions or losses.
    fn table(&mut self) -> Result<Source> {
        self.settings.shift_remove("table");
        self.source("table")?.ok_or_else(|| Error::input("a table is needed"))
    }

    fn lend_data(&mut self, options: &mut DataOptions) -> Result<()> {
        (options.data, options.test) = (self.source("data")?, self.source("test")?);
        Ok(())
    }

    fn options<T: DeserializeOwned>(&self) -> Result<T> {
        fill(&self.settings, &[])
    }

    /// Takes out a keyword that is no option.
    fn path(&mut self, name: &str) -> Result<PathBuf> {
        self.settings.shift_remove(name);
        self.paths.remove(name).ok_or_else(|| Error::input(format!("{name} must be a path")))
    }

    /// Takes out a switch that is no option.
    fn switch(&mut self, name: &str) -> bool {
        self.settings.shift_remove(name) == Some(Given::Switch(true))
    }

    /// What a `_module.Facts` says, if there is one.
    fn module(&mut self) -> Result<Option<Module>> {
        let (Some(facts), caller) = (self.lent.remove("module"), Arc::clone(self.caller)) else {
            return Ok(None);
        };
        self.caller.ask(move |py| {
            let get = |name| facts.bind(py).getattr(name);
            let backend = Some(get("backend")?).filter(|backend| !backend.is_none());
            let network = backend.map(|backend| TorchModule::new(&backend, caller)).transpose()?;
            let own = serde_json::from_str(&get("own")?.extract::<String>()?);
            Ok(Some(Module {
                task: get("task")?.extract()?,
                own: own.map_err(|error| crate::errors::raised(Error::failed(error)))?,
                name: get("name")?.extract()?,
                init_name: get("init_name")?.extract()?,
                no_graph: get("no_graph")?.extract()?,
                warnings: get("warnings")?.extract()?,
                network: network.map(|network| Box::new(network) as _),
            }))
        })
    }
}
