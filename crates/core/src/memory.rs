//! How much memory this process may use, so that work which cannot fit is refused up front.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::{Result, bail};

/// Less than this is not worth asking the system about.
const NEGLIGIBLE: usize = 1 << 24;
/// A sweep asks for the limits at each trial, and yet a notebook's can change while it runs.
const FRESH: Duration = Duration::from_secs(1);

/// The least of the machine's memory, the control group's limit and the limit on address space, in
/// bytes. Where the system does not tell, a terabyte.
pub fn limit() -> usize {
    let [resident, address_space] = limits();
    resident.min(address_space)
}

/// The limits on resident memory and on address space.
fn limits() -> [usize; 2] {
    let [machine, group, address_space] = known();
    [machine.min(group), address_space]
}

/// The machine's memory, the control group's limit and the limit on address space.
fn known() -> [usize; 3] {
    static KNOWN: Mutex<Option<(Instant, [usize; 3])>> = Mutex::new(None);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.take_if(|(read, _)| read.elapsed() > FRESH);
    known.get_or_insert_with(|| (Instant::now(), read_limits())).1
}

fn read_limits() -> [usize; 3] {
    let text = |file: &str| read_to_string(file).unwrap_or_default();
    let machine = number_after(&text("/proc/meminfo"), "MemTotal:").map(|kib| kib << 10);
    let groups = text("/proc/self/cgroup");
    let group = groups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or("/");
    let files = Path::new(group)
        .ancestors()
        .map(|group| format!("/sys/fs/cgroup{}/memory.max", group.display()));
    let files = files.chain(["/sys/fs/cgroup/memory/memory.limit_in_bytes".to_owned()]);
    let group = files.filter_map(|file| number_after(&text(&file), "")).min();
    let address_space = number_after(&text("/proc/self/limits"), "Max address space");
    let terabyte = usize::try_from(1_u64 << 40).unwrap_or(usize::MAX);
    [machine.unwrap_or(terabyte), group.unwrap_or(usize::MAX), address_space.unwrap_or(usize::MAX)]
}

/// What is in use of each of the [`limits`]. Mapped files can be paged out, and are not resident.
fn used() -> [usize; 2] {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    ["RssAnon:", "VmSize:"].map(|label| number_after(&status, label).unwrap_or(0) << 10)
}

fn number_after(text: &str, label: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

/// Refuses work of `bytes` if that passes `limit`.
pub fn check(bytes: usize, limit: usize, advice: &str) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    bail!("this needs at least {} of memory, and {}; {advice}", size(bytes), named(limit))
}

/// A limit in words, with what sets it.
pub fn named(limit: usize) -> String {
    let names = ["this machine has", "the control group of this job allows", "ulimit -v allows"];
    let name = known().iter().position(|&it| it == limit).map_or("the limit is", |at| names[at]);
    format!("{name} {}", size(limit))
}

fn size(bytes: usize) -> String {
    match bytes >> 30 {
        0 => format!("{} MiB", bytes >> 20),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

/// Refuses to take `bytes` beyond what the process holds now, if they cannot fit.
pub fn check_more(bytes: usize, advice: &str) -> Result<()> {
    if bytes < NEGLIGIBLE {
        return Ok(());
    }
    let mut both = used().into_iter().zip(limits());
    both.try_for_each(|(used, limit)| check(used.saturating_add(bytes), limit, advice))
}

/// Watches work whose size is not known in advance, such as reading a stream.
#[derive(Default)]
pub struct Gauge {
    /// What was in use at the first look, and the limits.
    start: Option<[[usize; 2]; 2]>,
}

impl Gauge {
    /// Refuses to go on once there is no room for what the work has taken to double. A table that
    /// doubles holds its old and its new address range at once.
    pub fn check(&mut self, advice: &str) -> Result<()> {
        let now = used();
        let [first, limits] = *self.start.get_or_insert_with(|| [now, limits()]);
        (0..2).try_for_each(|kind| {
            let grown = now[kind].saturating_sub(first[kind]);
            check(now[kind] + (1 + kind) * grown, limits[kind], advice)
        })
    }
}
