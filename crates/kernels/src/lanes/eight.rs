//! Eight f64 values in as many vectors as that takes.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Named only through [`super::Lanes::Eight`], so only on a CPU that has its instructions.
pub(crate) trait Eight: Copy {
    /// The registers hold sums for this many rows of this many `Eight`s.
    const ROWS: usize;
    const ACROSS: usize;

    fn splat(value: f64) -> Self;
    fn load(from: &[f64; 8]) -> Self;
    fn values(self) -> [f64; 8];
    /// `self · factor + addend`, rounded once where the CPU can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
}

impl Eight for [f64; 8] {
    const ROWS: usize = 2;
    const ACROSS: usize = 1;

    inlined! {
        fn splat(value: f64) -> Self { [value; 8] }
        fn load(from: &[f64; 8]) -> Self { *from }
        fn values(self) -> [f64; 8] { self }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            std::array::from_fn(|lane| self[lane] * factor[lane] + addend[lane])
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Eight for __m512d {
    const ROWS: usize = 8;
    const ACROSS: usize = 3;

    intrinsics! {
        fn splat(value: f64) -> Self { _mm512_set1_pd(value) }
        fn load(from: &[f64; 8]) -> Self { _mm512_loadu_pd(from.as_ptr()) }
        fn values(self) -> [f64; 8] { std::mem::transmute::<Self, [f64; 8]>(self) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            _mm512_fmadd_pd(self, factor, addend)
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Eight for [__m256d; 2] {
    const ROWS: usize = 4;
    const ACROSS: usize = 1;

    intrinsics! {
        fn splat(value: f64) -> Self { [_mm256_set1_pd(value); 2] }
        fn load(from: &[f64; 8]) -> Self {
            [_mm256_loadu_pd(from.as_ptr()), _mm256_loadu_pd(from[4..].as_ptr())]
        }
        fn values(self) -> [f64; 8] { std::mem::transmute::<Self, [f64; 8]>(self) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            [
                _mm256_fmadd_pd(self[0], factor[0], addend[0]),
                _mm256_fmadd_pd(self[1], factor[1], addend[1]),
            ]
        }
    }
}
