//! How many threads a piece of work may use.

use gengap_core::bail;

use crate::{Error, Result};

const MAX_THREADS: usize = 1024;

/// Runs `work` with `threads` threads for every gengap call inside it. Without this, calls use
/// one thread for each core. Results never depend on the number.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if !(1..=MAX_THREADS).contains(&threads) {
        bail!("--threads must be from 1 to {MAX_THREADS}, not {threads}");
    }
    gengap_kernels::Kernel::requested().map_err(Error::input)?;
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .stack_size(8 << 20)
        .build()
        .map_err(|error| {
            let limit = gengap_core::memory::named(gengap_core::memory::limit());
            Error::failed(format!(
                "cannot start {threads} threads, each with 8 MiB of memory, where {limit}: {error}"
            ))
        })?
        .install(work)
}
