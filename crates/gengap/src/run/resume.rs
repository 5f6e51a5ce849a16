//! The checkpoint of a completion's fit or of a posterior: each stage's latest snapshot, in one file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use gengap_core::Snapshot;
use gengap_formats::files::write_whole;
use gengap_formats::safetensors::{self, Safetensors, View};
use gengap_kernels::Kernel;

use super::{Folder, PROGRESS};
use crate::{Error, Observer, Result};

/// The file is written this often, or seldom enough to take a twentieth of the time.
const EVERY: Duration = Duration::from_secs(1);

/// An observer that also keeps what the work offers it.
pub struct Resuming<'a> {
    observer: &'a dyn Observer,
    file: Option<PathBuf>,
    /// The run's id, and the kernels, since others round otherwise.
    key: String,
    state: Mutex<State>,
}

struct State {
    stages: BTreeMap<String, Snapshot>,
    due: Instant,
}

impl<'a> Resuming<'a> {
    pub fn new(folder: &Folder, id: &str, observer: &'a dyn Observer) -> Self {
        let (file, key) = (folder.file(PROGRESS), format!("{id} {}", Kernel::current().rounding()));
        let stages = Safetensors::open(&file).ok().and_then(|file| read(&file, &key));
        match &stages {
            Some(_) => observer.note("going on from the checkpoint"),
            None if file.exists() => observer.note(
                "starting again, because the checkpoint is damaged or is of another kind of CPU or version of gengap",
            ),
            None => {}
        }
        let state = State { stages: stages.unwrap_or_default(), due: Instant::now() + EVERY };
        Self { observer, file: folder.is_writable().then_some(file), key, state: state.into() }
    }
}

fn read(file: &Safetensors, key: &str) -> Option<BTreeMap<String, Snapshot>> {
    let mut stages: BTreeMap<String, Snapshot> =
        serde_json::from_str(file.metadata.get(key)?).ok()?;
    for (stage, snapshot) in &mut stages {
        for name in (0..).map(|at| format!("{stage}.{at}")) {
            let Ok(tensor) = file.tensor(&name) else { break };
            snapshot.tensors.push(file.values(&name, tensor.shape()).ok()?);
        }
    }
    Some(stages)
}

impl Observer for Resuming<'_> {
    fn progress(&self, task: &str, done: u64, total: u64, detail: &str) {
        self.observer.progress(task, done, total, detail);
    }

    fn note(&self, message: &str) {
        self.observer.note(message);
    }

    fn interrupted(&self) -> bool {
        self.observer.interrupted()
    }

    fn kept(&self, stage: &str) -> Option<Snapshot> {
        self.state.lock().ok()?.stages.get(stage).cloned()
    }

    fn keep(
        &self,
        stage: &str,
        epochs: Option<usize>,
        snapshot: &mut dyn FnMut() -> Snapshot,
    ) -> Result<()> {
        let Some(file) = &self.file else { return self.check() };
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, stops) = (Instant::now(), self.interrupted());
        let is_new = epochs != Some(state.stages.get(stage).map_or(0, |it| it.history.len()));
        let is_due = stops || is_new && now >= state.due;
        if is_due || epochs.is_none() {
            state.stages.insert(stage.to_owned(), snapshot());
        }
        if is_due {
            let text = serde_json::to_string(&state.stages).map_err(Error::failed)?;
            let tensors = state.stages.iter().flat_map(|(stage, it)| {
                let all = it.tensors.iter().enumerate();
                all.map(move |(at, it)| View::new(format!("{stage}.{at}"), &[it.len()], it))
            });
            let (tensors, metadata) = (Vec::from_iter(tensors), [(self.key.clone(), text)].into());
            write_whole(file, |out| safetensors::write(out, &tensors, &metadata))?;
            state.due = Instant::now() + EVERY.max(20 * now.elapsed());
        }
        if stops {
            self.observer.resumable("a checkpoint is saved; the same command goes on from it");
            return Err(Error::interrupted());
        }
        Ok(())
    }
}
