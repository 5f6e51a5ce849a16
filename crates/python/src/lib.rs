//! `gengap._native`: the bindings under the Python package. `python/gengap/_native.pyi` describes
//! them.

#![cfg(feature = "extension")]

mod backbone;
mod backend;
mod caller;
mod commands;
mod dask;
mod errors;
mod lend;
mod matrices;
mod torch;

use std::ffi::OsString;
use std::path::PathBuf;

use errors::raised;
use gengap::bindings::{self, Cluster, Host};
use gengap::{Error, Record, Result};
use gengap_core::Targets;
use gengap_core::backend::Device;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: gengap_kernels::HugePages = gengap_kernels::HugePages;

struct Interpreter;

impl Host for Interpreter {
    fn device(&self, network: &str) -> Result<Box<dyn Device>> {
        Ok(Box::new(torch::Learner::new(network)?))
    }

    fn cluster(&self, scheduler: Option<&str>, threads: usize) -> Result<Box<dyn Cluster>> {
        Ok(Box::new(dask::Session::new(scheduler, threads)?))
    }
}

#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<OsString>, worker: Vec<OsString>) -> u8 {
    py.detach(|| gengap::cli::run(arguments, worker))
}

/// The options on a command line of `measure`.
#[pyfunction]
fn given_to_measure(arguments: Vec<OsString>) -> Vec<(String, Vec<OsString>)> {
    gengap::cli::given_to_measure(arguments)
}

fn parsed(record: &str) -> PyResult<Record> {
    serde_json::from_str(record).map(Record::migrated).map_err(|error| raised(Error::input(error)))
}

#[pyfunction]
fn table(record: &str) -> PyResult<String> {
    Ok(bindings::as_keywords(&bindings::table(&parsed(record)?)))
}

#[pyfunction]
fn as_keywords(message: &str) -> String {
    bindings::as_keywords(message)
}

#[pyfunction]
fn page(record: &str) -> PyResult<String> {
    Ok(bindings::page(&parsed(record)?))
}

/// A comparison's table and its page.
#[pyfunction]
fn comparison(found: &str) -> PyResult<(String, String)> {
    let found = serde_json::from_str(found).map_err(|error| raised(Error::input(error)))?;
    Ok((bindings::comparison_table(&found), bindings::comparison_page(&found)))
}

#[pyfunction]
fn history_page(rows: &str, clock: &str) -> PyResult<String> {
    let rows: Vec<_> = serde_json::from_str(rows).map_err(|error| raised(Error::input(error)))?;
    Ok(bindings::history_page(&rows, clock))
}

#[pyfunction]
fn read_record(folder: PathBuf) -> PyResult<String> {
    bindings::read_record(&folder).and_then(|record| bindings::json(&record)).map_err(raised)
}

#[pyfunction]
fn claim_sweep(out: PathBuf, overwrite: bool) -> PyResult<()> {
    bindings::claim_sweep(&out, overwrite).map_err(raised)
}

#[pyfunction]
fn rating_columns(
    frame: &str,
    names: Vec<String>,
    typed: Vec<String>,
    rows: Vec<Vec<String>>,
) -> PyResult<Vec<usize>> {
    bindings::rating_columns(frame, names, &typed, &rows).map_err(raised)
}

#[pyfunction]
fn check_logits(outputs: Vec<f32>, labels: Vec<u32>) -> PyResult<()> {
    bindings::check_logits(&outputs, &labels).map_err(raised)
}

#[pyfunction]
fn names_owners(name: &str) -> bool {
    gengap_data::names_owners(name)
}

#[pyfunction]
fn shows_dependence(name: &str) -> bool {
    gengap_data::shows_dependence(name)
}

#[pyfunction]
fn may_be_left_out(name: &str) -> bool {
    bindings::may_be_left_out(name)
}

#[pyfunction]
fn check_no_totals(titles: Vec<String>, columns: Vec<Bound<'_, PyAny>>) -> PyResult<()> {
    let columns = columns.iter().map(lend::copied).collect::<PyResult<Vec<_>>>()?;
    bindings::check_no_totals(&titles, &columns).map_err(raised)
}

#[pyfunction]
fn mark_training(texts: Vec<String>) -> bool {
    gengap_data::mark_training(&texts)
}

#[pyfunction]
fn file_ids(files: Vec<PathBuf>, classes: usize) -> Vec<(String, Vec<f64>)> {
    gengap_data::file_ids(&files, classes)
}

/// With `classes`, the `targets` are their indices.
#[pyfunction]
fn check_scaling(
    outputs: Vec<Vec<f32>>,
    targets: Vec<f32>,
    width: usize,
    classes: bool,
) -> PyResult<()> {
    let targets = match classes {
        true => Targets::Classes {
            labels: targets.iter().map(|&it| it as u32).collect(),
            count: width.max(2),
        },
        false => Targets::Values { values: targets, width },
    };
    let [own, other, rest @ ..] = &outputs[..] else { return Ok(()) };
    bindings::check_scaling(own, other, rest, &targets).map_err(raised)
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    bindings::install(&Interpreter);
    gengap_data::backbone::install(&backbone::InPython);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(check_no_totals, module)?)?;
    module.add_function(wrap_pyfunction!(mark_training, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(commands::call, module)?)?;
    module.add_function(wrap_pyfunction!(given_to_measure, module)?)?;
    module.add_function(wrap_pyfunction!(table, module)?)?;
    module.add_function(wrap_pyfunction!(as_keywords, module)?)?;
    module.add_function(wrap_pyfunction!(page, module)?)?;
    module.add_function(wrap_pyfunction!(comparison, module)?)?;
    module.add_function(wrap_pyfunction!(history_page, module)?)?;
    module.add_function(wrap_pyfunction!(read_record, module)?)?;
    module.add_function(wrap_pyfunction!(claim_sweep, module)?)?;
    module.add_function(wrap_pyfunction!(rating_columns, module)?)?;
    module.add_function(wrap_pyfunction!(names_owners, module)?)?;
    module.add_function(wrap_pyfunction!(shows_dependence, module)?)?;
    module.add("ALL_APPLIED", bindings::ALL_APPLIED)?;
    module.add_function(wrap_pyfunction!(may_be_left_out, module)?)?;
    module.add_function(wrap_pyfunction!(file_ids, module)?)?;
    module.add_function(wrap_pyfunction!(check_logits, module)?)?;
    module.add_function(wrap_pyfunction!(check_scaling, module)?)?;
    module.add_class::<dask::Worker>()?;
    module.add_class::<matrices::Recommender>()?;
    module.add_function(wrap_pyfunction!(matrices::factors, module)?)
}
