//! Where a pass finds the input's values that are not zero.
//!
//! Every panel visits them in one order. The first of several panels lines them up in that order,
//! so that the others stream them and leave the first-level cache to the weights.

pub(super) const IN_PLACE: u8 = 0;
pub(super) const PACKING: u8 = 1;
pub(super) const PACKED: u8 = 2;

/// The place of the next value in the line.
pub(super) struct Packed<const SOURCE: u8>(pub *mut f32);

impl<const SOURCE: u8> Packed<SOURCE> {
    /// The next value, whose place in the input is `at`.
    ///
    /// # Safety
    /// `at` must be readable, and the line must have room for every value that is visited.
    #[inline(always)]
    pub unsafe fn next(&mut self, at: *const f32) -> f32 {
        let place = self.0;
        self.0 = place.wrapping_add(1);
        // SAFETY: the caller's promise.
        unsafe {
            if SOURCE == PACKING {
                *place = *at;
            }
            if SOURCE == PACKED { *place } else { *at }
        }
    }
}
