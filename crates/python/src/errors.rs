//! Errors as they cross between Rust and Python.

use gengap::{Error, ErrorKind, Result, bindings};
use gengap_core::Fault;
use pyo3::exceptions::{
    PyImportError, PyKeyboardInterrupt, PyOSError, PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(gengap._errors, MissingFileError);
import_exception!(gengap._errors, DivergedError);

/// The exception for `error`, whose message names keywords.
pub fn raised(error: Error) -> PyErr {
    let message = error.clone().reworded(bindings::as_keywords).to_string();
    match error.kind() {
        ErrorKind::Input if error.is(Fault::UnknownOption) => PyTypeError::new_err(message),
        ErrorKind::Input if error.is(Fault::NotFound) => MissingFileError::new_err(message),
        ErrorKind::Input => PyValueError::new_err(message),
        ErrorKind::Io => PyOSError::new_err(message),
        ErrorKind::Diverged => DivergedError::new_err(message),
        ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(()),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Runs Python code for `library` on this thread, whichever it is. An exception becomes an error
/// that the command can print.
pub fn attached<T>(library: &str, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            match error.is_instance_of::<PyValueError>(py)
                || error.is_instance_of::<PyImportError>(py)
            {
                true => Error::input(error.value(py)),
                false => Error::failed(format!("{library} failed: {error}")),
            }
        })
    })
}
