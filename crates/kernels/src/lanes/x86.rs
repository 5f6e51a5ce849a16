//! AVX-512 and AVX2 vectors.

use std::arch::x86_64::*;

use super::Lanes;

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

#[inline(always)]
fn first_bits(count: usize) -> __mmask16 {
    ((1_u32 << count) - 1) as u16
}

impl Lanes for Avx512 {
    type Eight = __m512d;

    const WIDTH: usize = 16;
    const REGISTERS: usize = 32;

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
        unsafe fn load(from: *const f32) -> Self { Self(_mm512_loadu_ps(from)) }
        unsafe fn store(self, to: *mut f32) { _mm512_storeu_ps(to, self.0) }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            Self(_mm512_maskz_loadu_ps(first_bits(count), from))
        }
        unsafe fn store_first(self, to: *mut f32, count: usize) {
            _mm512_mask_storeu_ps(to, first_bits(count), self.0)
        }
        fn add(self, other: Self) -> Self { Self(_mm512_add_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm512_mul_ps(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(_mm512_div_ps(self.0, other.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn relu(self) -> Self { Self(_mm512_max_ps(_mm512_setzero_ps(), self.0)) }
        fn flush_below(self, least: Self) -> Self {
            let kept = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(_mm512_abs_ps(self.0), least.0);
            Self(_mm512_maskz_mov_ps(kept, self.0))
        }
        fn nonzero(self) -> u64 {
            _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(self.0, _mm512_setzero_ps()).into()
        }
        fn unzip(self, other: Self) -> (Self, Self) {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            (
                Self(_mm512_permutex2var_ps(self.0, even, other.0)),
                Self(_mm512_permutex2var_ps(self.0, odd, other.0)),
            )
        }
        fn prefetch(at: *const f32) { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

impl Avx2 {
    intrinsics! {
        fn first_lanes(count: usize) -> __m256i {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), lanes)
        }
        // In each half, [a₀ + a₂, b₀ + b₂, a₁ + a₃, b₁ + b₃]. Sums of neighbours would be compiled to
        // `vhaddps`, which is slow.
        fn pair_sums(self, other: Self) -> Self {
            Self(_mm256_add_ps(_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0)))
        }
        // In each half, [a₀ + a₂, a₁ + a₃, b₀ + b₂, b₁ + b₃].
        fn quad_sums(self, other: Self) -> Self {
            let crossed = _mm256_shuffle_ps::<0b01_00_11_10>(self.0, other.0);
            Self(_mm256_add_ps(_mm256_blend_ps::<0xcc>(self.0, other.0), crossed))
        }
        fn halves_added(self) -> __m128 {
            _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0))
        }
        fn middle_pairs_swapped(lanes: __m256) -> Self {
            Self(_mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_castps_pd(lanes))))
        }
    }
}

impl Lanes for Avx2 {
    type Eight = [__m256d; 2];

    const WIDTH: usize = 8;
    const REGISTERS: usize = 16;

    intrinsics! {
        fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
        unsafe fn load(from: *const f32) -> Self { Self(_mm256_loadu_ps(from)) }
        unsafe fn store(self, to: *mut f32) { _mm256_storeu_ps(to, self.0) }
        unsafe fn load_first(from: *const f32, count: usize) -> Self {
            // Masked moves are slow on some AMD cores, so whole vectors go round them.
            if count == 8 {
                return Self::load(from);
            }
            Self(_mm256_maskload_ps(from, Self::first_lanes(count)))
        }
        unsafe fn store_first(self, to: *mut f32, count: usize) {
            if count == 8 {
                return self.store(to);
            }
            _mm256_maskstore_ps(to, Self::first_lanes(count), self.0)
        }
        fn add(self, other: Self) -> Self { Self(_mm256_add_ps(self.0, other.0)) }
        fn mul(self, other: Self) -> Self { Self(_mm256_mul_ps(self.0, other.0)) }
        fn div(self, other: Self) -> Self { Self(_mm256_div_ps(self.0, other.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn mul_add(self, factor: Self, addend: Self) -> Self {
            Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
        }
        fn relu(self) -> Self { Self(_mm256_max_ps(_mm256_setzero_ps(), self.0)) }
        fn flush_below(self, least: Self) -> Self {
            let magnitude = _mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0);
            Self(_mm256_and_ps(self.0, _mm256_cmp_ps::<_CMP_NLT_UQ>(magnitude, least.0)))
        }
        fn nonzero(self) -> u64 {
            _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NEQ_UQ>(self.0, _mm256_setzero_ps())) as u64
        }
        fn unzip(self, other: Self) -> (Self, Self) {
            (
                Self::middle_pairs_swapped(_mm256_shuffle_ps::<0b10_00_10_00>(self.0, other.0)),
                Self::middle_pairs_swapped(_mm256_shuffle_ps::<0b11_01_11_01>(self.0, other.0)),
            )
        }
        fn prefetch(at: *const f32) { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }
        // Shuffles across a vector's halves are slow, and each of these needs only one.
        fn total(self) -> f32 {
            let four = self.halves_added();
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn four_totals(rows: [Self; 4]) -> [f32; 4] {
            let sums = rows[0].pair_sums(rows[1]).quad_sums(rows[2].pair_sums(rows[3]));
            std::mem::transmute::<__m128, [f32; 4]>(sums.halves_added())
        }
        unsafe fn sums(from: *const f32) -> Self {
            let [a, b, c, d, e, f, g, h] = Self::load_row::<8>(from);
            let low = a.pair_sums(b).quad_sums(c.pair_sums(d)).0;
            let high = e.pair_sums(f).quad_sums(g.pair_sums(h)).0;
            let crossed = _mm256_permute2f128_ps::<0x21>(low, high);
            Self(_mm256_add_ps(_mm256_blend_ps::<0xf0>(low, high), crossed))
        }
    }
}
