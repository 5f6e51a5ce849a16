//! Zeroed memory that starts on a cache line.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use crate::allocator::advise;

const LINE: usize = 64;

/// f32 values aligned to a cache line, on huge pages where the system has them.
#[derive(Debug, Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    pub fn zeros(len: usize) -> Self {
        let mut storage = vec![0.0_f32; len + LINE / size_of::<f32>()];
        advise(storage.as_mut_ptr().cast(), size_of_val(&*storage));
        let start = storage.as_ptr().addr().wrapping_neg() % LINE / size_of::<f32>();
        Self { storage, start, len }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..][..self.len]
    }
}

/// Hints that `values` will soon be read.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..size_of_val(values) + LINE - 1).step_by(LINE) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: every x86-64 has this instruction, and it never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().cast::<i8>().wrapping_add(line)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}

/// Lends `work` this thread's scratch space, which is allocated only when it has to grow.
pub(crate) fn with_scratch(len: usize, work: impl FnOnce(&mut [f32])) {
    thread_local!(static SCRATCH: RefCell<Buffer> = RefCell::default());
    SCRATCH.with_borrow_mut(|scratch| {
        if scratch.len() < len {
            *scratch = Buffer::zeros(len);
        }
        work(&mut scratch[..len]);
    });
}

/// A pointer through which several threads write, each to its own part.
#[derive(Clone, Copy)]
pub(crate) struct Parted(pub *mut f32);

// SAFETY: it is only an address; each use says why its part is no other thread's.
unsafe impl Sync for Parted {}
