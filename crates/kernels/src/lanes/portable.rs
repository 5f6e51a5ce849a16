//! Four lanes in plain Rust, for a CPU that has none of the other vectors.

use std::array::from_fn;

use super::Lanes;

#[derive(Clone, Copy)]
pub(crate) struct Portable([f32; 4]);

impl Lanes for Portable {
    type Eight = [f64; 8];

    const WIDTH: usize = 4;
    const REGISTERS: usize = 16;

    inlined! {
        fn splat(value: f32) -> Self { Self([value; 4]) }
        unsafe fn load(from: *const f32) -> Self {
            // SAFETY: the caller's promise.
            Self(unsafe { from.cast::<[f32; 4]>().read() })
        }
        unsafe fn store(self, to: *mut f32) {
            // SAFETY: the caller's promise.
            unsafe { to.cast::<[f32; 4]>().write(self.0) }
        }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            // SAFETY: the caller's promise.
            Self(from_fn(|i| if i < count { unsafe { *from.add(i) } } else { 0.0 }))
        }
        unsafe fn store_first(self, to: *mut f32, count: usize) {
            for i in (0..4).filter(|&i| i < count) {
                // SAFETY: the caller's promise.
                unsafe { *to.add(i) = self.0[i] };
            }
        }
        fn add(self, other: Self) -> Self { Self(from_fn(|i| self.0[i] + other.0[i])) }
        fn mul(self, other: Self) -> Self { Self(from_fn(|i| self.0[i] * other.0[i])) }
        fn div(self, other: Self) -> Self { Self(from_fn(|i| self.0[i] / other.0[i])) }
        fn sqrt(self) -> Self { Self(self.0.map(f32::sqrt)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            // Without the instruction, a fused multiply-add is a slow library call.
            self.mul(factor).add(addend)
        }
        fn relu(self) -> Self { Self(self.0.map(|value| if value < 0.0 { 0.0 } else { value })) }
        fn flush_below(self, least: Self) -> Self {
            Self(from_fn(|i| if self.0[i].abs() < least.0[i] { 0.0 } else { self.0[i] }))
        }
        fn nonzero(self) -> u64 { (0..4).map(|i| u64::from(self.0[i] != 0.0) << i).sum() }
        fn unzip(self, other: Self) -> (Self, Self) {
            let (a, b) = (self.0, other.0);
            (Self([a[0], a[2], b[0], b[2]]), Self([a[1], a[3], b[1], b[3]]))
        }
    }
}
