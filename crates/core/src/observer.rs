//! How long work tells its caller where it is, and learns that it should stop.

use serde::{Deserialize, Serialize};

use crate::record::Epoch;
use crate::{Error, Result};

/// All that one stage of long work needs to go on from the end of an epoch.
#[doc(hidden)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub history: Vec<Epoch>,
    pub numbers: Vec<f64>,
    #[serde(skip)]
    pub tensors: Vec<Vec<f32>>,
}

impl Snapshot {
    /// Copies its tensors into `places`, in order.
    pub fn fill<'a>(&self, places: impl IntoIterator<Item = &'a mut [f32]>) -> Result<()> {
        for (place, tensor) in places.into_iter().zip(&self.tensors) {
            if place.len() != tensor.len() {
                return Err(Error::input("the checkpoint does not fit this run; give --overwrite"));
            }
            place.copy_from_slice(tensor);
        }
        Ok(())
    }
}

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

    /// Whether it is the system that stops the work, and no person. Jobs on a cluster then go on.
    #[doc(hidden)]
    fn is_terminated(&self) -> bool {
        false
    }

    /// What an earlier attempt kept of `stage`.
    #[doc(hidden)]
    fn kept(&self, _stage: &str) -> Option<Snapshot> {
        None
    }

    /// A safe point, at which `stage` offers its state after so many `epochs`, or with `None` its
    /// result. It then fails as [`Self::check`] does.
    #[doc(hidden)]
    fn keep(
        &self,
        _stage: &str,
        _epochs: Option<usize>,
        _state: &mut dyn FnMut() -> Snapshot,
    ) -> Result<()> {
        self.check()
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
