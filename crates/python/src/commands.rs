//! The commands as calls: keywords are parsed, data in memory is put in, and JSON comes back.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;

use gengap::data::{DataOptions, Source};
use gengap::host::{self, Holdout, Inputs, Keyword, Keywords, Module, Outputs, json};
use gengap::{
    CertifyOptions, CompleteOptions, Error, ModelOptions, Observer, Predictions, Result,
    SenseOptions, TrainOptions, VerifyOptions,
};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict};
use serde_json::json;

use crate::caller::Caller;
use crate::lend::{self, copied, packed};

/// A JSON document, and whatever else the command gives, such as its table or arrays' bytes.
type Answer = (String, Vec<Py<PyAny>>);

/// Runs `command`. `lent` has the Python objects behind those keywords that name data in memory.
#[pyfunction]
pub fn call(
    command: &str,
    keywords: &Bound<'_, PyDict>,
    lent: HashMap<String, Py<PyAny>>,
    watcher: &Bound<'_, PyAny>,
    threads: Option<usize>,
) -> PyResult<Answer> {
    let keyword = |(name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let value = match value.is_instance_of::<PyBool>() {
            true => Keyword::Switch(value.is_truthy()?),
            false => value.extract::<Option<OsString>>()?.map_or(Keyword::None, Keyword::Typed),
        };
        Ok((name.extract()?, value))
    };
    let keywords = Keywords(keywords.iter().map(keyword).collect::<PyResult<_>>()?);
    Caller::run(watcher, threads, |caller| Call { lent, caller }.run(command, keywords))
}

struct Call<'a> {
    lent: HashMap<String, Py<PyAny>>,
    caller: &'a Arc<Caller>,
}

impl Call<'_> {
    fn run(mut self, command: &str, mut keywords: Keywords) -> Result<Answer> {
        let observer: &dyn Observer = &**self.caller;
        let document = match command {
            "train" | "certify" | "complete" | "sense" => self.fit(command, keywords)?,
            "measure" => {
                let model = keywords.path("model")?;
                let mut options: ModelOptions = keywords.parse()?;
                self.lend_data(&mut options.data)?;
                json(&match self.read("module", module)? {
                    Some(module) => module.measure(&model, options, observer)?,
                    None => gengap::measure(&model, &options, observer)?,
                })?
            }
            "holdout" => {
                let model = keywords.path("model")?;
                let mut options = keywords.parse::<Holdout>()?.into_options();
                self.lend_data(&mut options.data)?;
                options.holdout = self.source("holdout")?.unwrap_or(options.holdout);
                json(&match self.read("module", module)? {
                    Some(module) => module.certify(&model, &options, observer)?,
                    None => gengap::certify_holdout(&model, &options, observer)?,
                })?
            }
            "verify" => {
                let folder = keywords.path("folder")?;
                let mut options: VerifyOptions = keywords.parse()?;
                options.data = self.source("data")?.or(options.data);
                options.test = self.source("test")?.or(options.test);
                options.holdout = self.source("holdout")?.or(options.holdout);
                json(&gengap::verify(&folder, &options, observer)?)?
            }
            "export" => {
                let (model, to) = (keywords.path("model")?, keywords.path("to")?);
                json(&gengap::export(&model, &to, &keywords.parse()?)?)?
            }
            "explain" => json(&match keywords.path("id") {
                Ok(id) => gengap::explain(&id.to_string_lossy())?,
                Err(_) => gengap::catalog(),
            })?,
            "rank" => {
                let source = keywords.path("source")?;
                let ranking = gengap::rank(&keywords.parse()?, &source, observer)?;
                return self.with_table(json(&ranking)?, host::ranking_table(&ranking));
            }
            "report" => {
                let folder = keywords.path("folder")?;
                let (document, table) = host::report(&keywords.parse()?, folder, observer)?;
                return self.with_table(document, table);
            }
            "sweep" => {
                let (study, out) = (keywords.path("study")?, keywords.path("out")?);
                let dry_run = keywords.switch("dry_run");
                let worker = self.read("worker", |words| words.extract())?.unwrap_or_default();
                let (document, table) =
                    host::sweep(keywords.parse()?, (&study, &out), dry_run, worker, observer)?;
                return self.with_table(document, table);
            }
            "predict" => return self.predict(keywords),
            "read" => return self.raw(keywords),
            _ => return Err(Error::failed(format!("there is no command {command:?}"))),
        };
        Ok((document, Vec::new()))
    }

    /// The commands that write a run folder.
    fn fit(&mut self, command: &str, mut keywords: Keywords) -> Result<String> {
        let (out, overwrite) = (&keywords.path("out")?, keywords.switch("overwrite"));
        let observer: &dyn Observer = &**self.caller;
        json(&match command {
            "train" => {
                let mut options: TrainOptions = keywords.parse()?;
                self.lend_data(&mut options.data)?;
                gengap::train(&options, out, overwrite, observer)?
            }
            "certify" => {
                let mut options: CertifyOptions = keywords.parse()?;
                self.lend_data(&mut options.train.data)?;
                gengap::certify(&options, out, overwrite, observer)?
            }
            "complete" => {
                let mut options: CompleteOptions = keywords.parse()?;
                let mut read =
                    |name| Ok::<_, Error>(self.read(name, lend::ratings)?.map(Into::into));
                options.ratings = read("ratings")?.unwrap_or(options.ratings);
                options.test = read("test")?.or(options.test);
                gengap::complete(&options, out, overwrite, observer)?
            }
            _ => {
                let mut options: SenseOptions = keywords.parse()?;
                let mut read =
                    |name| Ok::<_, Error>(self.read(name, lend::measurements)?.map(Into::into));
                options.measurements = read("measurements")?.unwrap_or(options.measurements);
                options.test = read("test")?.or(options.test);
                gengap::sense(&options, out, overwrite, observer)?
            }
        })
    }

    /// The classes and the warnings as JSON, then each kept row's place and its outputs as bytes.
    fn predict(&mut self, mut keywords: Keywords) -> Result<Answer> {
        let (model, input) = (keywords.path("model")?, keywords.path("input")?);
        let input = self.source("input")?.unwrap_or(input.into());
        let Predictions { predictions, warnings, .. } =
            gengap::predict(&model, input, &keywords.parse()?, &**self.caller)?;
        let kept = || predictions.iter().flatten();
        let classes: Vec<&String> = kept().filter_map(|found| found.class.as_ref()).collect();
        let outputs: Vec<f32> = kept().flat_map(|found| &found.outputs).copied().collect();
        let is_kept: Vec<u8> = predictions.iter().map(|found| found.is_some().into()).collect();
        let arrays = self.caller.ask(move |py| {
            let arrays =
                [packed(py, &is_kept, |byte| [byte])?, packed(py, &outputs, f32::to_ne_bytes)?];
            Ok(arrays.map(|array| array.into_any().unbind()).into())
        })?;
        Ok((json!({"classes": classes, "warnings": warnings}).to_string(), arrays))
    }

    /// Each split's layout as JSON, then its inputs and its targets as bytes.
    fn raw(&mut self, keywords: Keywords) -> Result<Answer> {
        let most = self.read("most", |most| most.extract())?.unwrap_or(usize::MAX);
        let mut options: DataOptions = keywords.parse()?;
        self.lend_data(&mut options)?;
        let parts = host::raw(&options, most, &**self.caller)?;
        self.caller.ask(move |py| {
            let (mut layouts, mut arrays) = (Vec::new(), Vec::new());
            for part in parts {
                let (inputs, divisor) = match part.inputs {
                    Inputs::Floats(values) => (packed(py, &values, f32::to_ne_bytes)?, None),
                    Inputs::Bytes { values, divisor } => {
                        (packed(py, &values, |b| [b])?, Some(divisor))
                    }
                };
                layouts.push(json!({"shape": part.shape, "divisor": divisor, "words": part.words}));
                let targets = packed(py, &part.targets, f64::to_ne_bytes)?;
                arrays.extend([inputs, targets].map(|array| array.into_any().unbind()));
            }
            Ok((json!({"splits": layouts}).to_string(), arrays))
        })
    }

    fn with_table(&self, document: String, table: String) -> Result<Answer> {
        self.caller.ask(|py| Ok((document, vec![table.into_pyobject(py)?.into_any().unbind()])))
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

    fn source(&mut self, name: &str) -> Result<Option<Source>> {
        self.lent.remove(name).map(|lender| lend::source(lender, self.caller)).transpose()
    }

    fn lend_data(&mut self, options: &mut DataOptions) -> Result<()> {
        options.data = self.source("data")?.or(options.data.take());
        options.test = self.source("test")?.or(options.test.take());
        Ok(())
    }
}

/// The fields of `_module.Facts`.
fn module(facts: &Bound<'_, PyAny>) -> PyResult<Module> {
    let (widths, head) = (facts.getattr("widths")?, facts.getattr("head")?);
    let head = (!head.is_none()).then(|| copied(&head)).transpose()?;
    let outputs = |(leading, count)| Outputs { leading, count, head };
    Ok(Module {
        name: facts.getattr("name")?.extract()?,
        init_name: facts.getattr("init_name")?.extract()?,
        no_graph: facts.getattr("no_graph")?.extract()?,
        warnings: facts.getattr("warnings")?.extract()?,
        outputs: widths.extract::<Option<(usize, usize)>>()?.map(outputs),
    })
}
