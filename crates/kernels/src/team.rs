//! Threads that stay awake between the products of a training step.
//!
//! A step of a small network lasts about as long as waking a sleeping thread, so workers spin for
//! a moment before they sleep. Tasks are claimed, not assigned: if a worker has lost its core, the
//! caller does the work itself and waits for nobody.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Work of fewer multiply-adds than this for each thread costs more to share than to do.
const LEAST_SHARE: usize = 1 << 20;
/// Moving a value through the caches takes as long as about this many multiply-adds.
const VALUE_COST: usize = 16;
const SPINS_BEFORE_YIELDING: usize = 200;
const WAKEFUL_FOR: Duration = Duration::from_micros(500);

type Work<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct Board {
    /// Points to a `Work` that lives until `unfinished` is zero.
    work: AtomicPtr<()>,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    panicked: AtomicBool,
    closing: AtomicBool,
}

/// The calling thread and its workers. The default has no workers.
#[derive(Default)]
pub struct Team {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
    /// The board holds one piece of work, so only one thread may post to it.
    not_sync: PhantomData<Cell<()>>,
}

impl Team {
    /// A team of `threads`, the caller included, or of as many as the system will start.
    pub fn new(threads: usize) -> Self {
        let board = Arc::<Board>::default();
        let start = |_| {
            let board = Arc::clone(&board);
            thread::Builder::new().spawn(move || board.serve()).ok()
        };
        let workers = (1..threads).map_while(start).collect();
        Self { board, workers, not_sync: PhantomData }
    }

    /// Into how many tasks to split work of this many multiply-adds.
    pub(crate) fn shares(&self, multiply_adds: usize) -> usize {
        (multiply_adds / LEAST_SHARE).clamp(1, self.workers.len() + 1)
    }

    /// Calls `work` on each of `parts`, in any order. Between them they touch so many `values`.
    pub fn for_each<Part>(
        &self,
        values: usize,
        parts: impl Iterator<Item = Part> + Send,
        work: impl Fn(Part) + Sync,
    ) {
        let parts = Mutex::new(parts);
        let next = || parts.lock().ok()?.next();
        self.run(self.shares(values * VALUE_COST), &|_| std::iter::from_fn(next).for_each(&work));
    }

    /// Calls `work` once with each of `0..tasks`, and returns when all have ended.
    pub(crate) fn run(&self, tasks: usize, work: Work<'_>) {
        if tasks < 2 || self.workers.is_empty() {
            return (0..tasks).for_each(work);
        }
        let board = &*self.board;
        board.work.store((&raw const work).cast_mut().cast(), Relaxed);
        board.unfinished.store(tasks, Relaxed);
        board.unclaimed.store(tasks, SeqCst);
        self.workers.iter().take(tasks - 1).for_each(|worker| worker.thread().unpark());
        while board.do_one() {}
        let mut spins = 0;
        while board.unfinished.load(Acquire) > 0 {
            pause(&mut spins);
        }
        assert!(!board.panicked.swap(false, Relaxed), "a kernel panicked");
    }
}

impl Board {
    fn do_one(&self) -> bool {
        let Ok(unclaimed) = self.unclaimed.fetch_update(Acquire, Relaxed, |n| n.checked_sub(1))
        else {
            return false;
        };
        // SAFETY: this task is unfinished, so `Team::run` has not returned and its `work` lives.
        let work = unsafe { *self.work.load(Relaxed).cast::<Work<'_>>() };
        if catch_unwind(AssertUnwindSafe(|| work(unclaimed - 1))).is_err() {
            self.panicked.store(true, Relaxed);
        }
        self.unfinished.fetch_sub(1, Release);
        true
    }

    fn serve(&self) {
        let (mut spins, mut last_work) = (0, Instant::now());
        while !self.closing.load(Relaxed) {
            if self.do_one() {
                (spins, last_work) = (0, Instant::now());
            } else if spins < SPINS_BEFORE_YIELDING || last_work.elapsed() < WAKEFUL_FOR {
                pause(&mut spins);
            } else {
                thread::park();
                last_work = Instant::now();
            }
        }
    }
}

fn pause(spins: &mut usize) {
    *spins += 1;
    if *spins < SPINS_BEFORE_YIELDING { std::hint::spin_loop() } else { thread::yield_now() }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.closing.store(true, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            let _ = worker.join();
        }
    }
}

/// Share `index` of `0..count` split evenly into `shares`.
pub(crate) fn share(count: usize, shares: usize, index: usize) -> std::ops::Range<usize> {
    count * index / shares..count * (index + 1) / shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_even_after_the_workers_slept() {
        let team = Team::new(3);
        for tasks in 0..300 {
            let counts: Vec<_> = (0..tasks % 9).map(|_| AtomicUsize::new(0)).collect();
            team.run(counts.len(), &|task| _ = counts[task].fetch_add(1, Relaxed));
            assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
            if tasks % 100 == 0 {
                thread::sleep(4 * WAKEFUL_FOR);
            }
        }
    }

    #[test]
    fn every_part_is_worked_on_once() {
        let mut values = vec![0; 1000];
        let parts = values.chunks_mut(7).enumerate();
        Team::new(3).for_each(LEAST_SHARE, parts, |(index, part)| {
            part.iter_mut().for_each(|value| *value += index);
        });
        assert_eq!(values, Vec::from_iter((0..1000).map(|at| at / 7)));
    }

    #[test]
    #[should_panic(expected = "a kernel panicked")]
    fn a_panic_reaches_the_caller() {
        Team::new(2).run(4, &|task| assert_ne!(task, 2));
    }
}
