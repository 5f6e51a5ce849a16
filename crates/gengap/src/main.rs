//! The `gengap` command.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: gengap_kernels::HugePages = gengap_kernels::HugePages;

fn main() -> ExitCode {
    let worker = std::env::current_exe().into_iter().map(Into::into).collect();
    ExitCode::from(gengap::cli::run(std::env::args_os(), worker))
}
