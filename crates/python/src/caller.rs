//! Long work on threads of its own, while the calling thread waits without the GIL.
//!
//! That thread hears Ctrl-C, shows progress and runs the work's errands. So a user's DataLoader and
//! signal handlers run where they always do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use gengap::bindings::as_keywords;
use gengap::{Error, Observer, Result, with_threads};
use pyo3::prelude::*;

use crate::errors::raised;

const LOOK_EVERY: Duration = Duration::from_millis(50);

type Errand = Box<dyn FnOnce(Python<'_>) + Send>;

/// The work's view of the thread that called it.
pub struct Caller {
    /// `None` says that the work has ended.
    errands: Sender<Option<Errand>>,
    /// The Python object with the methods `progress`, `note`, `resumable` and `stopped`.
    watcher: Arc<Py<PyAny>>,
    progress: Mutex<Option<(String, u64, u64, String)>>,
    stop: AtomicBool,
    /// The first exception on the calling thread. It ends the work, and is then raised as it was.
    exception: OnceLock<PyErr>,
}

impl Caller {
    /// Runs `work` on `threads` threads, or on one for each core.
    pub fn run<T: Send>(
        watcher: &Bound<'_, PyAny>,
        threads: Option<usize>,
        work: impl FnOnce(&Arc<Self>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (errands, asked) = mpsc::channel();
        let caller = &Arc::new(Self {
            errands,
            watcher: Arc::new(watcher.clone().unbind()),
            progress: Mutex::new(None),
            stop: AtomicBool::new(false),
            exception: OnceLock::new(),
        });
        let threads = threads.unwrap_or(thread::available_parallelism().map_or(1, usize::from));
        let guarded = move || {
            let result = catch_unwind(AssertUnwindSafe(|| with_threads(threads, || work(caller))));
            let _ = caller.errands.send(None);
            result.ok()
        };
        let result = watcher.py().detach(move || {
            thread::scope(|scope| {
                let worker = thread::Builder::new().spawn_scoped(scope, guarded);
                let worker = worker
                    .map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
                loop {
                    match asked.recv_timeout(LOOK_EVERY) {
                        Ok(Some(errand)) => Python::attach(errand),
                        Err(RecvTimeoutError::Timeout) => {}
                        _ => break,
                    }
                    Python::attach(|py| caller.heed(caller.look(py)));
                }
                let crashed = || Err(Error::failed("gengap crashed, which is a bug"));
                worker.join().ok().flatten().unwrap_or_else(crashed)
            })
        });
        match caller.exception.get() {
            Some(exception) => Err(exception.clone_ref(watcher.py())),
            None => result.map_err(raised),
        }
    }

    /// Runs `errand` on the calling thread, and waits for its answer.
    pub fn ask<T: Send + 'static>(
        &self,
        errand: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = mpsc::channel();
        let _ = self.errands.send(Some(Box::new(move |py| drop(answer.send(errand(py))))));
        answered.recv().ok().and_then(|answer| self.heed(answer)).ok_or_else(Error::interrupted)
    }

    fn tell(&self, method: &'static str, message: &str) {
        let (watcher, message) = (Arc::clone(&self.watcher), as_keywords(message));
        let _ = self.ask(move |py| watcher.call_method1(py, method, (message,)).map(drop));
    }

    fn look(&self, py: Python<'_>) -> PyResult<()> {
        py.check_signals()?;
        if let Some(progress) = self.progress.lock().ok().and_then(|mut latest| latest.take()) {
            self.watcher.call_method1(py, "progress", progress)?;
        }
        if self.watcher.call_method0(py, "stopped")?.is_truthy(py)? {
            self.stop.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn heed<T>(&self, result: PyResult<T>) -> Option<T> {
        let stop = |exception| {
            let _ = self.exception.set(exception);
            self.stop.store(true, Ordering::Relaxed);
        };
        result.map_err(stop).ok()
    }
}

impl Observer for Caller {
    fn progress(&self, task: &str, done: u64, total: u64, detail: &str) {
        if let Ok(mut latest) = self.progress.lock() {
            *latest = Some((task.to_owned(), done, total, detail.to_owned()));
        }
    }

    fn note(&self, message: &str) {
        self.tell("note", message);
    }

    fn resumable(&self, message: &str) {
        self.tell("resumable", message);
    }

    fn interrupted(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
