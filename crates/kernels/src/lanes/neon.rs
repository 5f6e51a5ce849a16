//! NEON vectors, which every 64-bit ARM CPU has.

use std::arch::aarch64::*;

use super::{Eight, Lanes};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float32x4_t);

impl Lanes for Neon {
    type Eight = float64x2x4_t;

    const WIDTH: usize = 4;
    const REGISTERS: usize = 32;

    intrinsics! {
        fn splat(value: f32) -> Self { Self(vdupq_n_f32(value)) }
        unsafe fn load(from: *const f32) -> Self { Self(vld1q_f32(from)) }
        unsafe fn store(self, to: *mut f32) { vst1q_f32(to, self.0) }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            let zero = vdup_n_f32(0.0);
            Self(match count {
                0 => vdupq_n_f32(0.0),
                1 => vcombine_f32(vld1_lane_f32::<0>(from, zero), zero),
                2 => vcombine_f32(vld1_f32(from), zero),
                3 => vcombine_f32(vld1_f32(from), vld1_lane_f32::<0>(from.add(2), zero)),
                _ => vld1q_f32(from),
            })
        }
        unsafe fn store_first(self, to: *mut f32, count: usize) {
            match count {
                0 => {}
                1 => vst1q_lane_f32::<0>(to, self.0),
                2 => vst1_f32(to, vget_low_f32(self.0)),
                3 => {
                    vst1_f32(to, vget_low_f32(self.0));
                    vst1q_lane_f32::<2>(to.add(2), self.0);
                }
                _ => self.store(to),
            }
        }
        fn add(self, other: Self) -> Self { Self(vaddq_f32(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(vmulq_f32(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(vdivq_f32(self.0, other.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(vfmaq_f32(addend.0, self.0, factor.0))
        }
        fn relu(self) -> Self { Self(vmaxq_f32(self.0, vdupq_n_f32(0.0))) }
        fn flush_below(self, least: Self) -> Self {
            Self(vbslq_f32(vcaltq_f32(self.0, least.0), vdupq_n_f32(0.0), self.0))
        }
        fn nonzero(self) -> u64 {
            vaddvq_u32(vbicq_u32(vld1q_u32([1, 2, 4, 8].as_ptr()), vceqzq_f32(self.0))).into()
        }
        fn unzip(self, other: Self) -> (Self, Self) {
            (Self(vuzp1q_f32(self.0, other.0)), Self(vuzp2q_f32(self.0, other.0)))
        }
        fn prefetch(at: *const f32) {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
        }
    }
}

impl Eight for float64x2x4_t {
    const ROWS: usize = 4;
    const ACROSS: usize = 1;

    intrinsics! {
        fn splat(value: f64) -> Self {
            let all = vdupq_n_f64(value);
            Self(all, all, all, all)
        }
        fn load(from: &[f64; 8]) -> Self { vld1q_f64_x4(from.as_ptr()) }
        fn values(self) -> [f64; 8] { std::mem::transmute::<Self, [f64; 8]>(self) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(
                vfmaq_f64(addend.0, self.0, factor.0),
                vfmaq_f64(addend.1, self.1, factor.1),
                vfmaq_f64(addend.2, self.2, factor.2),
                vfmaq_f64(addend.3, self.3, factor.3),
            )
        }
    }
}
