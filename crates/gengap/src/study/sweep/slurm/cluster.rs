//! Slurm's commands. Jobs are known by name, which is on disk before they exist.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::ErrorKind::NotFound;
use std::process::{Command, Stdio};

use crate::{Error, Result};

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
    "SPECIAL_EXIT",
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

    /// Gives the job's id.
    pub(super) fn submit(&self, arguments: &[OsString]) -> Result<String> {
        let printed = call("sbatch", ["--parsable".into()].iter().chain(arguments))?;
        let last = printed.trim().lines().last().unwrap_or_default();
        Ok(last.split(';').next().unwrap_or_default().to_owned())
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
    fn the_lower_of_the_two_limits_on_arrays_holds() {
        assert_eq!(array_size(""), 1001);
        assert_eq!(array_size("MaxArraySize            = 0\nMaxJobCount = 9"), 0);
        let both =
            "MaxArraySize = 4000\nSchedulerParameters = defer,max_array_tasks=50,bf_continue";
        assert_eq!(array_size(both), 50);
    }
}
