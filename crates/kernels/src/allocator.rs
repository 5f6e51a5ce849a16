//! The system's allocator, with large blocks on huge pages.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;

static LAST_WORDS: OnceLock<fn(usize) -> !> = OnceLock::new();

/// Asks for huge pages under every large allocation, as NumPy does. Filling one then takes a
/// fraction of the page faults, and shuffled examples miss the TLB far less often.
pub struct HugePages;

impl HugePages {
    /// Has `end` called with the size of an allocation that fails, where Rust would abort. It must
    /// not allocate.
    pub fn on_failure(end: fn(usize) -> !) {
        LAST_WORDS.get_or_init(|| end);
    }
}

// SAFETY: every call goes to `System` unchanged, and the advice never changes a block's content.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        checked(unsafe { System.realloc(block, layout, size) }, size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null()
        && let Some(end) = LAST_WORDS.get()
    {
        end(size);
    }
    advise(block, size)
}

/// Asks for huge pages under a block that is large enough to hold one, and gives the block back.
#[inline]
pub(crate) fn advise(block: *mut u8, size: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if size >= 2 << 20 && !block.is_null() {
        // Advice on a part of a mapping would split it, and `realloc` could then no longer move it
        // without a copy. So it covers every page that the block touches.
        let before = block.addr() % 4096;
        // SAFETY: this advice changes neither the content of any memory nor the access to it.
        unsafe {
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE)
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = size;
    block
}
