//! The interpreter that gengap may run in, which brings PyTorch and Dask.

use std::collections::HashMap;
use std::sync::OnceLock;

use gengap_core::backend::Device;

use crate::{Error, Result};

static HOST: OnceLock<&'static dyn Host> = OnceLock::new();

/// The interpreter that gengap runs in, and through which it reaches PyTorch and Dask.
pub trait Host: Sync {
    /// PyTorch's twin of the network that the JSON text `network` describes.
    fn device(&self, network: &str) -> Result<Box<dyn Device>>;

    /// The Dask cluster at `scheduler`, or else the default one.
    fn cluster(&self, scheduler: Option<&str>, threads: usize) -> Result<Box<dyn Cluster>>;
}

/// Makes `--engine torch` and `--executor dask` work in this process.
pub fn install(host: &'static dyn Host) {
    HOST.get_or_init(|| host);
}

/// The host, or an error that names the package's `extra` that `option` needs.
pub(crate) fn needed_for((option, extra): (&str, &str)) -> Result<&'static dyn Host> {
    HOST.get().copied().ok_or_else(|| {
        Error::input(format!(
            "{option} comes with the Python package, and this is the plain Rust build; install \
             gengap[{extra}] with pip, and use its `gengap` command or `python -m gengap`"
        ))
    })
}

/// The names and contents of a trial's files.
pub type Files = HashMap<String, Vec<u8>>;
/// A trial's index, and its files or the reason that the cluster gave it up.
pub type Ended = (usize, Result<Files, String>);

/// One sweep's hold on a cluster. Dropping it cancels the trials that have not ended.
pub trait Cluster {
    /// Has `Worker::run` called on `trial` somewhere. It reads the files or folders `paths`.
    fn submit(&mut self, index: usize, trial: &str, paths: &[&str]) -> Result<()>;

    /// A trial that has ended, if there is one within a moment.
    fn wait(&mut self) -> Result<Option<Ended>>;

    /// How many workers there are now.
    fn workers(&mut self) -> Result<usize>;
}
