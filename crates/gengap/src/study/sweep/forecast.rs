//! `--dry-run`: the trials, with their estimated time, memory and disk space.

use std::fmt;
use std::path::Path;

use gengap_core::record::DOCUMENT_FORMAT;
use serde::Serialize;

use super::file::Study;
use super::local::{Machine, Schedule};
use super::trial::{State, Trial};
use super::{SweepOptions, is_due};
use crate::run::{Cache, Cost};
use crate::{Observer, Result};

/// Training reaches about this share of the CPU's arithmetic peak, counting the zeros that it skips.
const SHARE_OF_PEAK: f64 = 0.9;
/// An allowance for the program itself and the measures' buffers.
const BASE_MEMORY: usize = 50_000_000;
/// About the bytes of a record, and of a run's page.
const SMALL_FILE: usize = 40_000;

#[derive(Serialize)]
pub struct Forecast {
    format: u32,
    trials: Vec<Estimate>,
    /// How many of the trials would run.
    pub due: usize,
    threads: usize,
    /// The wall time, peak memory and new disk space of running them here.
    pub seconds: f64,
    memory_bytes: usize,
    disk_bytes: usize,
}

#[derive(Serialize)]
struct Estimate {
    id: String,
    settings: String,
    state: &'static str,
    /// On one thread, if every epoch runs.
    seconds: f64,
    memory_bytes: usize,
}

/// Checks a study against its data and writes nothing. `out` is where its finished runs are.
pub fn forecast(
    options: &SweepOptions,
    study: &Study,
    out: Option<&Path>,
    observer: &dyn Observer,
) -> Result<Forecast> {
    options.check()?;
    let cache = Cache::default();
    let speed = SHARE_OF_PEAK * gengap_kernels::peak_flops() / 2.0;
    let (mut trials, mut due) = (Vec::new(), Vec::new());
    let earlier = out.map(crate::run::tried).unwrap_or_default();
    for trial in Trial::all(study, &earlier, &cache, observer)? {
        let kept = out.filter(|_| !options.overwrite);
        let state = kept.map_or(State::Unfinished, |out| trial.state(out));
        due.extend(is_due(&state).then_some(trial.cost));
        trials.push(Estimate {
            state: match state {
                _ if is_due(&state) => "due",
                State::Failed(_) => "diverged",
                _ => "finished",
            },
            seconds: trial.cost.work / speed,
            memory_bytes: BASE_MEMORY + cache.bytes() + trial.cost.memory,
            id: trial.name,
            settings: trial.label,
        });
    }
    let machine = Machine::this(options.jobs, &cache);
    let (work, memory) = rehearse(&due, machine);
    let disk =
        |cost: &Cost| SMALL_FILE + usize::from(study.keep_weights) * (SMALL_FILE + cost.weights);
    Ok(Forecast {
        format: DOCUMENT_FORMAT,
        trials,
        due: due.len(),
        threads: machine.threads,
        seconds: work / speed,
        memory_bytes: BASE_MEMORY + cache.bytes() + memory,
        disk_bytes: due.iter().map(disk).sum(),
    })
}

/// The work of one thread that passes until the last trial ends, and the peak memory.
fn rehearse(costs: &[Cost], machine: Machine) -> (f64, usize) {
    let mut schedule = Schedule::new(costs.iter().copied(), machine);
    let (mut now, mut peak, mut endings) = (0.0, 0, Vec::new());
    loop {
        while let Some((trial, threads)) = schedule.start() {
            endings.push((now + costs[trial].work / threads as f64, trial));
        }
        peak = schedule.memory().max(peak);
        endings.sort_by(|a, b| b.0.total_cmp(&a.0));
        let Some((end, trial)) = endings.pop() else { return (now, peak) };
        schedule.end(trial);
        now = end;
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.trials.iter().map(|trial| trial.id.len()).max().unwrap_or(0);
        let mut line = |[id, state, time, memory, settings]: [&str; 5]| {
            let settings = settings.replace(char::is_control, "\u{fffd}");
            writeln!(f, "{id:width$}  {state:8}  {time:>8}  {memory:>8}  {settings}")
        };
        line(["trial", "state", "time", "memory", "settings"])?;
        for Estimate { id, settings, state, seconds, memory_bytes } in &self.trials {
            line([id, state, &duration(*seconds), &size(*memory_bytes), settings])?;
        }
        writeln!(f, "\n{}A trial's time is for one thread and every epoch.", self.outlook())
    }
}

impl Forecast {
    /// The totals, as lines of text.
    pub fn outlook(&self) -> String {
        format!(
            "{} of {} trials would run: about {} with --threads {} on this machine,\n\
             {} of memory and {} of disk.\n",
            self.due,
            self.trials.len(),
            duration(self.seconds),
            self.threads,
            size(self.memory_bytes),
            size(self.disk_bytes),
        )
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1.0 => format!("{seconds:.2} s"),
        ..100.0 => format!("{seconds:.0} s"),
        ..6000.0 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

fn size(bytes: usize) -> String {
    match bytes as f64 / 1e6 {
        megabytes @ ..1000.0 => format!("{} MB", megabytes.ceil()),
        megabytes => format!("{:.1} GB", megabytes / 1e3),
    }
}
