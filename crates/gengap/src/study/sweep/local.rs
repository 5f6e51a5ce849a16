//! The local executor: small trials side by side, large ones on many threads, the longest first.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::trial::Trial;
use crate::commands::train::TRAINING;
use crate::run::{Cache, Cost};
use crate::{Error, Observer, Result, with_threads};

/// From about this much work, some seconds of it, a trial gains from threads that would be idle.
const LARGE: f64 = 2e11;
const PARTS: u64 = 10_000;

/// What the trials share.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub threads: usize,
    /// The most trials at once.
    pub jobs: usize,
    pub memory: usize,
}

impl Machine {
    /// The threads of the current pool, and four fifths of the memory that the data leaves.
    pub fn this(jobs: Option<usize>, cache: &Cache) -> Self {
        let threads = rayon::current_num_threads();
        let memory = gengap_core::memory::limit().saturating_sub(cache.bytes()) / 5 * 4;
        Self { threads, jobs: jobs.unwrap_or(threads).min(threads), memory }
    }
}

/// Decides which trial starts next, and on how many threads.
pub struct Schedule {
    machine: Machine,
    waiting: VecDeque<(usize, Cost)>,
    running: HashMap<usize, (Cost, usize)>,
    /// Of the waiting and the running trials.
    work: f64,
}

impl Schedule {
    pub fn new(costs: impl IntoIterator<Item = Cost>, machine: Machine) -> Self {
        let mut waiting: Vec<(usize, Cost)> = costs.into_iter().enumerate().collect();
        waiting.sort_by(|(_, a), (_, b)| b.work.total_cmp(&a.work));
        let work = waiting.iter().map(|(_, cost)| cost.work).sum();
        Self { machine, waiting: waiting.into(), running: HashMap::new(), work }
    }

    /// A trial that can start now, and its threads. It gets the same share of them as it has of the
    /// work that is left, or of the memory if that is more.
    pub fn start(&mut self) -> Option<(usize, usize)> {
        let Machine { threads, jobs, memory } = self.machine;
        let free = threads - self.running.values().map(|(_, threads)| threads).sum::<usize>();
        if free == 0 || self.running.len() == jobs {
            return None;
        }
        let room = memory.saturating_sub(self.memory());
        let fits = |(_, cost): &(usize, Cost)| self.running.is_empty() || cost.memory <= room;
        let (trial, cost) = self.waiting.remove(self.waiting.iter().position(fits)?)?;
        let by_work = (threads as f64 * cost.work / self.work).round() as usize;
        let by_memory = threads / (memory / cost.memory.max(1)).max(1);
        let by_jobs = if cost.work >= LARGE { threads / jobs } else { 1 };
        let share = by_work.max(by_memory).max(by_jobs).clamp(1, free);
        self.running.insert(trial, (cost, share));
        Some((trial, share))
    }

    pub fn end(&mut self, trial: usize) {
        self.work -= self.running.remove(&trial).map_or(0.0, |(cost, _)| cost.work);
    }

    /// The bytes that the running trials need.
    pub fn memory(&self) -> usize {
        self.running.values().map(|(cost, _)| cost.memory).sum()
    }
}

/// Runs each trial to its end. After an error no other starts, and the running ones checkpoint.
pub fn run(
    trials: &[&Trial],
    sweep: &Path,
    cache: &Cache,
    machine: Machine,
    observer: &dyn Observer,
) -> Result<()> {
    let mut schedule = Schedule::new(trials.iter().map(|trial| trial.cost), machine);
    let (total, stop) = (schedule.work, AtomicBool::new(false));
    let watch = |_| Watcher { observer, stop: &stop, parts: AtomicU64::new(0) };
    let watchers: Vec<Watcher> = trials.iter().map(watch).collect();
    let (sender, endings) = mpsc::channel();
    let (mut ended, mut first_error) = (0, None);
    thread::scope(|scope| {
        loop {
            while first_error.is_none()
                && let Some((index, threads)) = schedule.start()
            {
                let (trial, watcher, report) = (trials[index], &watchers[index], sender.clone());
                let work = move || {
                    let state = with_threads(threads, || trial.run(sweep, cache, watcher));
                    let _ = report.send((index, state));
                };
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
                    let error = Error::failed(format!("cannot start a thread: {error}"));
                    let _ = sender.send((index, Err(error)));
                }
            }
            if schedule.running.is_empty() {
                return first_error.map_or(Ok(()), Err);
            }
            let begun = schedule.running.iter().map(|(&index, (cost, _))| {
                cost.work * watchers[index].parts.load(Relaxed) as f64 / PARTS as f64
            });
            let done = (total - schedule.work + begun.sum::<f64>()) / total;
            let detail = format!("{ended} of {} trials", trials.len());
            observer.progress("sweeping", (done * PARTS as f64) as u64, PARTS, &detail);

            let Ok((index, state)) = endings.recv_timeout(Duration::from_millis(200)) else {
                continue;
            };
            schedule.end(index);
            ended += 1;
            let announced = state.map(|state| trials[index].announce(&state, observer));
            if let Err(error) = announced.and_then(|()| observer.check()) {
                stop.store(true, Relaxed);
                first_error.get_or_insert(error);
            }
        }
    })
}

/// Hears one trial's progress, and keeps its notes from the sweep's observer.
struct Watcher<'a> {
    observer: &'a dyn Observer,
    stop: &'a AtomicBool,
    /// How many of the trial's [`PARTS`] are done.
    parts: AtomicU64,
}

impl Observer for Watcher<'_> {
    fn progress(&self, task: &str, done: u64, total: u64, _detail: &str) {
        if task == TRAINING {
            self.parts.store(done.min(total).saturating_mul(PARTS) / total.max(1), Relaxed);
        }
    }

    fn interrupted(&self) -> bool {
        self.stop.load(Relaxed) || self.observer.interrupted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The trials that start together, as (index, threads), when each group ends together.
    fn rounds(costs: &[(f64, usize)], jobs: usize) -> Vec<Vec<(usize, usize)>> {
        let costs = costs.iter().map(|&(work, memory)| Cost { work, memory, weights: 0 });
        let mut schedule = Schedule::new(costs, Machine { threads: 2, jobs, memory: 100 });
        let round = || {
            let started: Vec<_> = std::iter::from_fn(|| schedule.start()).collect();
            started.iter().for_each(|&(trial, _)| schedule.end(trial));
            (!started.is_empty()).then_some(started)
        };
        std::iter::from_fn(round).collect()
    }

    #[test]
    fn the_longest_goes_first_and_takes_all_threads_if_it_would_end_last() {
        let rounds = rounds(&[(1.0, 1), (90.0, 1), (2.0, 1), (3.0, 1), (1.0, 1)], 2);
        assert_eq!(rounds, [vec![(1, 2)], vec![(3, 1), (2, 1)], vec![(0, 1), (4, 1)]]);
    }

    #[test]
    fn running_trials_fit_in_memory_together() {
        let rounds = rounds(&[(5.0, 70), (4.0, 50), (3.0, 60), (2.0, 10), (1.0, 500)], 2);
        assert_eq!(rounds, [vec![(0, 2)], vec![(1, 1), (3, 1)], vec![(2, 2)], vec![(4, 2)]]);
    }

    #[test]
    fn one_job_at_a_time_gives_large_trials_the_idle_threads() {
        let rounds = rounds(&[(LARGE, 1), (LARGE, 1), (1.0, 1), (1.0, 1)], 1);
        assert_eq!(rounds, [[(0, 2)], [(1, 2)], [(2, 1)], [(3, 2)]]);
    }
}
