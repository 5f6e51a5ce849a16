//! `--executor dask`: the two ends that `_dask.py` joins.

use std::collections::HashMap;
use std::path::PathBuf;

use gengap::Result;
use gengap::bindings::{self, Cluster, Ended, Files};
use pyo3::prelude::*;

use crate::caller::Caller;
use crate::errors::attached;

const LIBRARY: &str = "Dask";

/// One sweep's hold on a cluster.
pub struct Session(Py<PyAny>);

impl Session {
    pub fn new(scheduler: Option<&str>, threads: usize) -> Result<Self> {
        attached(LIBRARY, |py| {
            let module = py.import("gengap._dask")?;
            Ok(Self(module.call_method1("Session", (scheduler, threads))?.unbind()))
        })
    }
}

impl Cluster for Session {
    fn submit(&mut self, index: usize, trial: &str, paths: &[&str]) -> Result<()> {
        attached(LIBRARY, |py| self.0.call_method1(py, "submit", (index, trial, paths)).map(drop))
    }

    fn wait(&mut self) -> Result<Option<Ended>> {
        attached(LIBRARY, |py| {
            let ended: Option<(usize, Files, Option<String>)> =
                self.0.bind(py).call_method0("wait")?.extract()?;
            Ok(ended.map(|(index, files, failure)| (index, failure.map_or(Ok(files), Err))))
        })
    }

    fn workers(&mut self) -> Result<usize> {
        attached(LIBRARY, |py| self.0.bind(py).call_method0("workers")?.extract())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = attached(LIBRARY, |py| self.0.call_method0(py, "close"));
    }
}

/// Runs one sweep's trials in a worker's process, and keeps their data between them.
#[pyclass(frozen, module = "gengap._native")]
pub struct Worker(bindings::Worker);

#[pymethods]
impl Worker {
    #[new]
    fn new() -> Self {
        Self(bindings::Worker::default())
    }

    fn run(
        &self,
        trial: &str,
        moved: HashMap<String, String>,
        scratch: PathBuf,
        watcher: &Bound<'_, PyAny>,
    ) -> PyResult<Files> {
        Caller::run(watcher, Some(1), |caller| self.0.run(trial, &moved, &scratch, &**caller))
    }
}
