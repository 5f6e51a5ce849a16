//! Reads the examples in a file on one thread, and prints the seconds and their bytes.

use std::time::Instant;

use gengap_core::{Result, Silent};
use gengap_data::{DataOptions, Loaded};

#[global_allocator]
static ALLOCATOR: gengap_kernels::HugePages = gengap_kernels::HugePages;

fn main() -> Result<()> {
    let _ = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
    let (options, started) =
        (DataOptions::of(std::env::args().nth(1).unwrap_or_default()), Instant::now());
    let loaded = Loaded::read(&options, None, &Silent)?;
    println!("{} {}", started.elapsed().as_secs_f64(), loaded.bytes());
    Ok(())
}
