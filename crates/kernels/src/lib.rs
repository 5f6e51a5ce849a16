//! Vectorized kernels and the thread team for gengap.
//!
//! Each kernel is written once over `lanes::Lanes` and compiled for AVX-512, AVX2, NEON and a
//! portable fallback. Every public function is safe: it checks its slices' sizes before it uses a pointer.
//! No result depends on the number of threads.

#![allow(unsafe_code)]

mod allocator;
mod buffer;
mod dispatch;
mod gram;
mod lanes;
mod panels;
mod peak;
pub mod pointwise;
mod product;
pub mod sparse;
mod team;
mod transpose;
mod update;

pub use allocator::HugePages;
pub use buffer::{Buffer, prefetch};
pub use dispatch::{Kernel, vectorized};
pub use gram::Gram;
pub use panels::{Activations, PanelLayer};
pub use peak::peak_flops;
pub use pointwise::divide_bytes;
pub use product::{Axis, Operand, Start, Target, product};
pub use team::Team;
pub use transpose::transpose;
pub use update::Update;

/// Repeatable values in ±1 for tests, a third of them zero.
#[cfg(test)]
fn scrambled(count: usize, salt: usize) -> Vec<f32> {
    let value = |i: usize| ((i * i * 7 + i * 13 + salt * 101) as f64).sin() as f32;
    (0..count).map(value).map(|value| if value.abs() < 0.5 { 0.0 } else { value }).collect()
}
