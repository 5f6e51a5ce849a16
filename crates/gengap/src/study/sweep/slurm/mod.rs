//! The Slurm executor: submits the trials that no job holds, and follows them to their end.
//!
//! A trial has ended when its folder says so. The queue tells only whether a task may still bring
//! that about, so starting, retrying and reattaching are all the same step.

mod batch;
mod cluster;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use batch::Batch;
pub use batch::work;
pub use cluster::Cluster;
use cluster::{PATIENCE, Queue, Task};

use super::SweepOptions;
use super::sbatch::Settings;
use super::trial::{State, Trial};
use crate::run::{CHECKPOINT, PROGRESS};
use crate::{Error, Observer, Result};

/// The pause between two looks at the queue is a tenth of the time so far, within these ends.
const PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];

/// Runs `trials`, and gives the number that are left with the cluster on detaching.
pub fn run(
    cluster: &Cluster,
    trials: &[&Trial],
    sweep: &Path,
    settings: &Settings,
    options: &SweepOptions,
    observer: &dyn Observer,
) -> Result<usize> {
    let open = trials.iter().map(|&trial| Open { trial, task: None, checkpoint: None, losses: 0 });
    let mut open: Vec<Open> = open.collect();
    open.sort_by(|a, b| b.trial.cost.work.total_cmp(&a.trial.cost.work));
    let (batches, said) = (Batch::all(sweep), HashSet::new());
    let mut follower =
        Follower { cluster, sweep, settings, options, observer, open, batches, said };
    let followed = follower.follow();
    if followed.is_err() && observer.is_terminated() {
        observer.note("the jobs go on; the same command follows them again");
        return Err(Error::interrupted());
    }
    if followed.is_err() && observer.interrupted() {
        follower.batches.iter().try_for_each(|batch| cluster.cancel(&batch.name))?;
        observer.note("the jobs are cancelled; the same command goes on from their checkpoints");
        return Err(Error::interrupted());
    }
    followed.map(|()| follower.open.len())
}

/// A trial that has not ended.
struct Open<'a> {
    trial: &'a Trial,
    /// The batch's name and the task that last held it.
    task: Option<(String, usize)>,
    /// When the checkpoint that it was last submitted with was written.
    checkpoint: Option<SystemTime>,
    /// How often in a row it was lost with nothing gained.
    losses: usize,
}

struct Follower<'a> {
    cluster: &'a Cluster,
    sweep: &'a Path,
    settings: &'a Settings,
    options: &'a SweepOptions,
    observer: &'a dyn Observer,
    open: Vec<Open<'a>>,
    /// Those that may still have a task in the queue.
    batches: Vec<Batch>,
    said: HashSet<String>,
}

impl<'a> Follower<'a> {
    fn follow(&mut self) -> Result<()> {
        let (started, total) = (Instant::now(), self.open.len());
        let mut answered: Option<Instant> = None;
        while !self.open.is_empty() {
            let names: Vec<&str> = self.batches.iter().map(|batch| batch.name.as_str()).collect();
            match self.cluster.queue(&names) {
                Ok(queue) => {
                    self.observer.check()?;
                    self.step(&queue, answered.is_none())?;
                    answered = Some(Instant::now());
                    let running = queue.values().filter(|task| task.state == "RUNNING").count();
                    let (done, detail) = (total - self.open.len(), format!("{running} running"));
                    self.observer.progress("on Slurm", done as u64, total as u64, &detail);
                }
                Err(error) if answered.is_some_and(|last| last.elapsed() < PATIENCE) => {
                    self.observer.check()?;
                    self.say_once(format!("{error}; still trying"));
                }
                Err(error) => return Err(error),
            }
            if self.options.detach || self.open.is_empty() {
                break;
            }
            let until = Instant::now() + (started.elapsed() / 10).clamp(PAUSES[0], PAUSES[1]);
            while Instant::now() < until {
                self.observer.check()?;
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(())
    }

    /// The folders are read after the queue, so that a task which ended between the two is not
    /// taken for lost.
    fn step(&mut self, queue: &Queue, is_first: bool) -> Result<()> {
        let mut held: HashMap<&str, (String, usize)> = HashMap::new();
        for batch in &self.batches {
            for (index, trials) in batch.tasks.iter().enumerate() {
                let task = (batch.name.clone(), index);
                if queue.get(&task).is_some_and(|task| !task.has_ended()) {
                    held.extend(trials.iter().map(|trial| (trial.name.as_str(), task.clone())));
                }
            }
        }
        let (mut waiting, mut unheld) = (Vec::new(), Vec::new());
        for mut open in std::mem::take(&mut self.open) {
            match held.remove(open.trial.name.as_str()) {
                Some(task) => waiting.push(Open { task: Some(task), ..open }),
                None => match self.settle(&mut open, queue)? {
                    State::Unfinished => unheld.push(open),
                    ended => open.trial.announce(&ended, self.observer),
                },
            }
        }
        if is_first && !waiting.is_empty() {
            let count = waiting.len();
            self.observer.note(&format!("reattached to the trials that are with Slurm ({count})"));
        }
        self.open = waiting;

        let live: Vec<_> = queue.iter().filter(|(_, task)| !task.has_ended()).collect();
        let names: HashSet<&String> = live.iter().map(|((name, _), _)| name).collect();
        self.batches.retain(|batch| names.contains(&batch.name));
        let is_blocked = |task: &Task| task.is_held() || task.reason.starts_with("Dependency");
        if let Some((_, Task { job, state, reason })) = live.iter().find(|(_, task)| task.is_held())
            && !self.options.detach
            && unheld.is_empty()
            && !self.open.is_empty()
            && live.iter().all(|(_, task)| is_blocked(task))
        {
            return Err(Error::failed(format!(
                "Slurm holds job {job} ({state}: {reason}), so nothing can run. The jobs stay in the queue; \
                 after `scontrol release {job}` or `scancel {job}`, the same command goes on"
            )));
        }
        for (_, Task { job, reason, .. }) in live.iter().filter(|(_, task)| is_stuck(&task.reason))
        {
            self.say_once(format!("job {job} may never start: {reason}"));
        }
        self.submit(unheld, live.iter().map(|(_, task)| task.job.clone()).collect())
    }

    /// The state of a trial that no task holds. One that was lost too often is given up.
    fn settle(&self, open: &mut Open, queue: &Queue) -> Result<State> {
        let state = open.trial.state(self.sweep);
        let (State::Unfinished, Some(task @ (batch, index))) = (&state, &open.task) else {
            return Ok(state);
        };
        let Some(batch) = self.batches.iter().find(|known| known.name == *batch) else {
            return Ok(state);
        };
        // A trial that waited behind an unfinished one in its task never had its turn.
        let trials = batch.tasks[*index].iter();
        let mut earlier = trials.take_while(|trial| trial.name != open.trial.name);
        if earlier.any(|trial| matches!(trial.state(self.sweep), State::Unfinished)) {
            return Ok(state);
        }
        let has_advanced = self.checkpoint(open.trial) != open.checkpoint;
        open.losses = if has_advanced { 0 } else { open.losses + 1 };
        let how = queue.get(task).map_or("lost", |task| &task.state);
        if open.losses <= self.settings.retries {
            let Trial { name, label, .. } = open.trial;
            self.observer.note(&format!("{name} {label} ended early ({how}); submitting it again"));
            return Ok(state);
        }
        let why = Error::failed(format!(
            "its Slurm task ended early ({how}) with no retry left{}",
            last_words(batch.log(self.sweep, *index))
        ));
        open.trial.give_up(self.sweep, &why, self.observer)
    }

    /// Under `--jobs`, each array waits for the jobs before it, because the limit is an array's own.
    fn submit(&mut self, mut trials: Vec<Open<'a>>, mut before: HashSet<String>) -> Result<()> {
        let (is_array, per_task) = (self.cluster.array_size > 0, self.settings.trials_per_task);
        for group in trials.chunks_mut(self.cluster.array_size.max(1).saturating_mul(per_task)) {
            self.observer.check()?;
            // Dealt like cards, so that the longest trials go to different tasks.
            let count = group.len().div_ceil(per_task);
            let hand =
                |task| group[task..].iter().step_by(count).map(|o| o.trial.clone()).collect();
            let batch = Batch::new((0..count).map(hand).collect());
            for (place, open) in group.iter_mut().enumerate() {
                open.task = Some((batch.name.clone(), place % count));
                open.checkpoint = self.checkpoint(open.trial);
            }
            let mut options = self.settings.directives.clone();
            let limit = self.options.jobs.map(|jobs| format!("%{jobs}")).unwrap_or_default();
            options.extend(is_array.then(|| format!("--array=0-{}{limit}", count - 1)));
            if self.options.jobs.is_some() && !before.is_empty() {
                let jobs: Vec<String> = before.drain().collect();
                options.push(format!("--dependency=afterany:{}", jobs.join(":")));
            }
            let own = batch.write(self.sweep, &self.options.worker)?;
            let name = batch.name.clone();
            self.batches.push(batch);
            let arguments: Vec<OsString> = options.into_iter().map(Into::into).chain(own).collect();
            let job = self.cluster.submit(&name, &arguments, self.observer)?;
            self.observer.note(&format!("submitted job {job} (trials: {})", group.len()));
            before.insert(job);
        }
        self.open.extend(trials);
        Ok(())
    }

    fn checkpoint(&self, trial: &Trial) -> Option<SystemTime> {
        let written =
            |name: &str| trial.folder(self.sweep).join(name).metadata().ok()?.modified().ok();
        written(CHECKPOINT).max(written(PROGRESS))
    }

    fn say_once(&mut self, message: String) {
        if !self.said.contains(&message) {
            self.observer.note(&message);
            self.said.insert(message);
        }
    }
}

/// Whether a task that waits for this reason needs a person's help.
fn is_stuck(reason: &str) -> bool {
    ["Partition", "Held", "held", "Never", "Invalid", "BadConstraints", "PerJob"]
        .iter()
        .any(|word| reason.contains(word))
}

fn last_words(log: PathBuf) -> String {
    let text = std::fs::read(&log).unwrap_or_default();
    let last = String::from_utf8_lossy(&text).trim().lines().last().map(str::to_owned);
    last.map(|last| format!("; {} ends with: {last}", log.display())).unwrap_or_default()
}
