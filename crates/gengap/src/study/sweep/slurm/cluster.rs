//! Slurm's commands. Jobs are known by name, which is on disk before they exist.

use itertools::Itertools;
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind::NotFound;
use std::process::{Command, Stdio};

use std::time::{Duration, Instant};

use crate::{Error, Observer, Result};

/// How long the controller may stay silent, as it does while it restarts.
pub(super) const PATIENCE: Duration = Duration::from_secs(900);
/// The states and the reasons of a task that only a person can start.
const HOLDS: &[&str] = &[
    "SPECIAL_EXIT",
    "REQUEUE_HOLD",
    "RESV_DEL_HOLD",
    "JobHeldAdmin",
    "JobHeldUser",
    "JobHoldMaxRequeue",
    "DependencyNeverSatisfied",
];

/// The states after which a task never runs again.
const ENDINGS: &[&str] = &[
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

/// The first would make sbatch block. The others are those of a job in which the sweep itself runs:
/// sbatch passes them on, and Slurm replaces them only in a job that sets their options.
const UNSET: [&str; 3] = ["SBATCH_WAIT", "SLURM_ARRAY_TASK_ID", "SLURM_CPUS_PER_TASK"];

pub struct Cluster {
    /// The most tasks in one array; 0 if the cluster has no arrays.
    pub(super) array_size: usize,
}

/// One task of an array, as the queue shows it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Task {
    pub job: String,
    pub state: String,
    /// Why it is waiting.
    pub reason: String,
}

/// The tasks by their job's name and their index.
pub(super) type Queue = HashMap<(String, usize), Task>;

impl Task {
    /// Slurm words some reasons freely, as in "launch failed requeued held".
    pub fn is_held(&self) -> bool {
        let is_described =
            self.state == "PENDING" && self.reason.split([' ', '_']).any(|it| it == "held");
        is_described || [&self.state, &self.reason].iter().any(|it| HOLDS.contains(&it.as_str()))
    }

    pub fn has_ended(&self) -> bool {
        ENDINGS.contains(&self.state.as_str())
    }
}

impl Cluster {
    pub fn find() -> Result<Self> {
        call("sbatch", ["--version"])?;
        // Some sites keep scontrol from their users, and most keep Slurm's default limit.
        let configuration = call("scontrol", ["show", "config"]).unwrap_or_default();
        Ok(Self { array_size: array_size(&configuration) })
    }

    /// Submits the job `name`, and gives its id. sbatch can time out after the job was queued, so a
    /// failure is repeated, once, only if the queue lacks the job.
    pub(super) fn submit(
        &self,
        name: &str,
        arguments: &[OsString],
        observer: &dyn Observer,
    ) -> Result<String> {
        let attempt = || {
            let printed = call("sbatch", ["--parsable".into()].iter().chain(arguments));
            if let Some(id) = printed.as_deref().ok().and_then(job_id) {
                return Ok(Ok(id.to_owned()));
            }
            let found = self.look_for(name, observer)?;
            let unknown = |printed: String| {
                Error::failed(format!("sbatch queued no job, and printed: {}", printed.trim()))
            };
            Ok::<_, Error>(found.ok_or_else(|| printed.map_or_else(|error| error, unknown)))
        };
        attempt()?.or_else(|_| attempt()?)
    }

    fn look_for(&self, name: &str, observer: &dyn Observer) -> Result<Option<String>> {
        let started = Instant::now();
        loop {
            std::thread::sleep(Duration::from_secs(1));
            observer.check()?;
            match self.queue(&[name]) {
                Err(_) if started.elapsed() < PATIENCE => {}
                queue => return Ok(queue?.into_values().next().map(|task| task.job)),
            }
        }
    }

    /// The tasks of the jobs with these names, as far as Slurm remembers them.
    pub(super) fn queue(&self, names: &[&str]) -> Result<Queue> {
        let mut queue = Queue::new();
        for names in names.chunks(1000) {
            let names = format!("--name={}", names.join(","));
            let format = "--format=%j|%K|%F|%T|%r";
            let arguments = ["--noheader", "--array", "--all", "--states=all", format, &names];
            add_tasks(&mut queue, &call("squeue", arguments)?);
        }
        Ok(queue)
    }

    pub(super) fn cancel(&self, name: &str) -> Result<()> {
        call("scancel", [format!("--name={name}")]).map(drop)
    }
}

/// The id in the one line of the form `ID` or `ID;CLUSTER`. A site's wrapper may print others.
fn job_id(printed: &str) -> Option<&str> {
    let ids = printed.lines().filter_map(|line| line.trim().split(';').next());
    ids.filter(|id| id.parse::<u64>().is_ok()).exactly_one().ok()
}

fn array_size(configuration: &str) -> usize {
    let number_after = |key: &str| {
        let rest = configuration.split_once(key)?.1.trim_start_matches([' ', '=']);
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()
    };
    let most = number_after("MaxArraySize").unwrap_or(1001);
    most.min(number_after("max_array_tasks").unwrap_or(most))
}

/// An array's own record has no index once its waiting tasks are cancelled. It then reads as task
/// 0, and must not hide a task 0 that runs.
fn add_tasks(queue: &mut Queue, listing: &str) {
    for (key, task) in listing.lines().flat_map(task) {
        if queue.get(&key).is_none_or(Task::has_ended) {
            queue.insert(key, task);
        }
    }
}

/// A job that is no array has the one task 0.
fn task(line: &str) -> Option<((String, usize), Task)> {
    let [name, index, job, state, reason] = line.trim().splitn(5, '|').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let task = Task { job: job.into(), state: state.into(), reason: reason.into() };
    Some(((name.to_owned(), index.parse().unwrap_or(0)), task))
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // These variables are filters, which would hide the sweep's jobs.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let filters = names.filter(|name| name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_"));
    for name in filters.chain(UNSET.map(String::from)) {
        command.env_remove(name);
    }
    // Only sbatch reads the one, and the jobs must be looked for where they were sent.
    command.envs(std::env::var_os("SBATCH_CLUSTERS").map(|clusters| ("SLURM_CLUSTERS", clusters)));
    command
}

fn call(
    program: &str,
    arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>,
) -> Result<String> {
    let mut command = command(program);
    let output = command.args(arguments).stdin(Stdio::null()).output().map_err(|error| {
        Error::input(match error.kind() {
            NotFound => format!("--executor slurm needs {program}, which is not on the PATH"),
            _ => format!("cannot start {program}: {error}"),
        })
    })?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(Error::failed(format!("{program} failed: {}", complaint.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_array_does_not_hide_its_running_task() {
        let lines = ["a|0|7|RUNNING|None", "a|N/A|7|CANCELLED|None"];
        for listing in [lines, [lines[1], lines[0]]] {
            let mut queue = Queue::new();
            add_tasks(&mut queue, &listing.join("\n"));
            assert_eq!(queue[&("a".to_owned(), 0)].state, "RUNNING");
        }
    }

    #[test]
    fn a_task_does_not_inherit_the_threads_of_the_job_that_submits_it() {
        let sbatch = command("sbatch");
        assert!(sbatch.get_envs().any(|it| it == ("SLURM_CPUS_PER_TASK".as_ref(), None)));
    }

    #[test]
    fn the_id_is_the_one_line_that_is_parsable() {
        assert_eq!(job_id("Project 45 has 12 hours\n7001;north\nCost: 16\n"), Some("7001"));
        assert_eq!(job_id("12\n7001\n"), None);
    }

    #[test]
    fn the_lower_of_the_two_limits_on_arrays_holds() {
        assert_eq!(array_size(""), 1001);
        assert_eq!(array_size("MaxArraySize            = 0\nMaxJobCount = 9"), 0);
        let both =
            "MaxArraySize = 4000\nSchedulerParameters = defer,max_array_tasks=50,bf_continue";
        assert_eq!(array_size(both), 50);
    }
}
