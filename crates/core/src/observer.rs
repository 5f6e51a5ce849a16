//! How long work tells its caller where it is, and learns that it should stop.

use crate::{Error, Result};

/// Hears the progress of long work and can stop it. Every method may be called from any thread.
pub trait Observer: Sync {
    /// `done` of `total` steps of `task` are finished. `detail` is a few words, such as a loss.
    fn progress(&self, _task: &str, _done: u64, _total: u64, _detail: &str) {}

    /// Something that a person should hear now, such as that a run is being resumed.
    fn note(&self, _message: &str) {}

    /// A note that stopped work can go on later, which is worth hearing only if its folder is kept.
    #[doc(hidden)]
    fn resumable(&self, message: &str) {
        self.note(message);
    }

    /// Whether to stop at the next safe point. It is asked often, so it should be cheap.
    fn interrupted(&self) -> bool {
        false
    }

    /// [`Self::interrupted`] as an error.
    #[doc(hidden)]
    fn check(&self) -> Result<()> {
        if self.interrupted() { Err(Error::interrupted()) } else { Ok(()) }
    }
}

/// An observer that shows nothing and never stops the work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Observer for Silent {}
