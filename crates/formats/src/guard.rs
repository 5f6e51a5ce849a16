//! Calls into decoders that may panic on a damaged file.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use gengap_core::{Error, Result};

thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });

/// Gives what `decode` does, with its panic as bad input. Panics elsewhere are reported as before.
pub fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |about| {
            if !IS_GUARDED.get() {
                usual(about);
            }
        }));
    });
    let before = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(before);
    outcome.unwrap_or_else(|_| Err(damaged("its parts do not fit together")))
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("the file is damaged: {cause}"))
}
