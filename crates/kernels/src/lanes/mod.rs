//! One interface over each instruction set's vector of f32.

/// Defines methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($($($word:ident)+ ($($parameter:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        $($word)+ ($($parameter)*) $(-> $output)? {
            // SAFETY: the CPU has these instructions (see `Lanes`), and a method that takes a
            // pointer touches only what its caller vouches for.
            unsafe { $body }
        }
    )*};
}

/// Defines methods that are compiled with their caller's instruction set.
macro_rules! inlined {
    ($($method:item)*) => {$(#[inline(always)] $method)*};
}

mod eight;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use eight::Eight;
#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

/// The most lanes that any vector has.
pub(crate) const MOST_LANES: usize = 16;

/// Only [`crate::Kernel::run`] names a type that implements this, and only on a CPU that has its
/// instructions. That is why the arithmetic is safe to call.
pub(crate) trait Lanes: Copy {
    /// The same instruction set in f64.
    type Eight: Eight;

    const WIDTH: usize;
    /// How many vectors the CPU holds in registers.
    const REGISTERS: usize;

    fn splat(value: f32) -> Self;
    /// # Safety
    /// `WIDTH` values must be readable at `from`.
    unsafe fn load(from: *const f32) -> Self;
    /// # Safety
    /// `WIDTH` values must be writable at `to`.
    unsafe fn store(self, to: *mut f32);
    /// The first `count` lanes, at most `WIDTH`; the others are zero.
    /// # Safety
    /// That many values must be readable at `from`.
    unsafe fn load_first(from: *const f32, count: usize) -> Self;
    /// # Safety
    /// `count` values, at most `WIDTH`, must be writable at `to`.
    unsafe fn store_first(self, to: *mut f32, count: usize);

    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    /// `self · factor + addend`, rounded once where the CPU can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Zero in place of negative lanes. NaN stays NaN.
    fn relu(self) -> Self;
    /// Zero in place of lanes whose magnitude is below `least`.
    fn flush_below(self, least: Self) -> Self;
    /// One bit for each lane that is not zero.
    fn nonzero(self) -> u64;
    /// The even-numbered lanes of `self` and then `other`, and likewise the odd-numbered.
    fn unzip(self, other: Self) -> (Self, Self);

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    /// # Safety
    /// `COUNT` vectors must be readable at `from`.
    #[inline(always)]
    unsafe fn load_row<const COUNT: usize>(from: *const f32) -> [Self; COUNT] {
        let mut row = [Self::zero(); COUNT];
        for (index, vector) in row.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *vector = unsafe { Self::load(from.add(index * Self::WIDTH)) };
        }
        row
    }

    /// # Safety
    /// `COUNT` vectors must be writable at `to`.
    #[inline(always)]
    unsafe fn store_row<const COUNT: usize>(row: [Self; COUNT], to: *mut f32) {
        for (index, vector) in row.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { vector.store(to.add(index * Self::WIDTH)) };
        }
    }

    /// Hints that the cache line at `at` will soon be read. Any address will do.
    #[inline(always)]
    fn prefetch(_at: *const f32) {}

    /// Transposes the square of the first `WIDTH` vectors.
    #[inline(always)]
    fn transpose(mut rows: [Self; MOST_LANES]) -> [Self; MOST_LANES] {
        // Each round rotates the bits of (row, lane) by one, so log₂ WIDTH rounds swap the two.
        for _ in 0..Self::WIDTH.ilog2() {
            let before = rows;
            for pair in 0..Self::WIDTH / 2 {
                (rows[pair], rows[pair + Self::WIDTH / 2]) =
                    before[2 * pair].unzip(before[2 * pair + 1]);
            }
        }
        rows
    }

    /// The sums of neighbouring lanes of `self`, and then of `other`.
    #[inline(always)]
    fn fold(self, other: Self) -> Self {
        let (even, odd) = self.unzip(other);
        even.add(odd)
    }

    /// The first lanes after folding it onto itself until it holds `COUNT` sums.
    #[inline(always)]
    fn totals<const COUNT: usize>(mut self) -> [f32; COUNT] {
        for _ in 0..(Self::WIDTH / COUNT).ilog2() {
            self = self.fold(self);
        }
        let mut lanes = [0.0; MOST_LANES];
        // SAFETY: no vector has more lanes than this.
        unsafe { self.store(lanes.as_mut_ptr()) };
        std::array::from_fn(|lane| lanes[lane])
    }

    /// The sum of its lanes.
    #[inline(always)]
    fn total(self) -> f32 {
        self.totals::<1>()[0]
    }

    /// The sum of each vector's lanes.
    #[inline(always)]
    fn four_totals([a, b, c, d]: [Self; 4]) -> [f32; 4] {
        a.fold(b).fold(c.fold(d)).totals()
    }

    /// Lane `i` of the result is the sum of vector `i`'s lanes.
    /// # Safety
    /// `WIDTH` vectors must be readable at `from`.
    #[inline(always)]
    unsafe fn sums(from: *const f32) -> Self {
        let mut rows = [Self::zero(); 2 * MOST_LANES];
        for (index, row) in rows.iter_mut().enumerate().take(Self::WIDTH) {
            // SAFETY: the caller's promise.
            *row = unsafe { Self::load(from.add(index * Self::WIDTH)) };
        }
        // One flat loop, which the compiler unrolls: each sum of a pair joins the end of the queue.
        for pair in 0..Self::WIDTH - 1 {
            rows[Self::WIDTH + pair] = rows[2 * pair].fold(rows[2 * pair + 1]);
        }
        rows[2 * Self::WIDTH - 2]
    }
}
