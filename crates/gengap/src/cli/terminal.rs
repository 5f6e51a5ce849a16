//! Standard output and error: results, the progress bar, warnings and Ctrl-C.

use gengap_core::memory;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::run::REPORT;
use crate::{Error, Observer, Record, Result, with_threads};

/// Whether a signal has asked for a clean stop. A second Ctrl-C ends the process at once.
///
/// A hangup is left as it is: `nohup` must hold, and a lost terminal must cancel no jobs.
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let asked = Arc::default();
    let _ = flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&asked));
    let _ = flag::register(SIGTERM, Arc::clone(&TERMINATED));
    for signal in [SIGINT, SIGTERM] {
        let _ = flag::register(signal, Arc::clone(&asked));
    }
    asked
});

static TERMINATED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The options of every command that computes.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Output")]
pub struct Common {
    /// Print one JSON document and nothing else
    #[arg(long)]
    pub json: bool,
    /// Threads to use; results do not depend on it [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Show no progress, notes or warnings
    #[arg(long)]
    pub quiet: bool,
}

impl Common {
    /// Runs `work` on the chosen threads, with a progress bar and Ctrl-C handled.
    pub fn run<T: Send>(&self, work: impl FnOnce(&dyn Observer) -> Result<T> + Send) -> Result<T> {
        LazyLock::force(&INTERRUPTED);
        let terminal = Terminal {
            quiet: self.quiet,
            draws: !self.quiet && io::stderr().is_terminal(),
            bar: Mutex::new(None),
        };
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        with_threads(self.threads.unwrap_or_else(cores), || work(&terminal))
    }

    /// Prints the warnings, then `result` as JSON or the text that `table` makes.
    pub fn show(
        &self,
        result: &impl Serialize,
        warnings: &[String],
        table: impl FnOnce() -> String,
    ) -> Result<()> {
        self.stream(result, warnings, |out| out.write_all(table().as_bytes()))
    }

    /// Prints a record, after the place of its report if that was written into `out`.
    pub fn show_record(&self, record: &Record, out: Option<&Path>) -> Result<()> {
        self.show(record, &record.warnings, || {
            let report = out.map(|out| format!("Report: {}\n\n", out.join(REPORT).display()));
            report.unwrap_or_default() + &gengap_report::table(record)
        })
    }

    /// As [`Self::show`], for text that is too long to gather.
    pub fn stream(
        &self,
        result: &impl Serialize,
        warnings: &[String],
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        if !self.quiet {
            warnings.iter().for_each(|warning| say("warning", warning));
        }
        if !self.json {
            return print(write);
        }
        print(|out| {
            serde_json::to_writer_pretty(&mut *out, result)?;
            out.write_all(b"\n")
        })
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::writing(Path::new("standard output"), error))
        }
        _ => Ok(()),
    }
}

/// Writes `label: message` to standard error. Messages quote users' files, so the characters that
/// could steer a terminal are replaced.
pub fn say(label: &str, message: &str) {
    let message = message.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}");
    let _ = writeln!(io::stderr(), "{label}: {message}");
}

/// Ends the command with a message, where an allocation that no estimate foresaw fails.
pub fn end_when_memory_does() {
    static LIMIT: LazyLock<String> = LazyLock::new(|| memory::named(memory::limit()));
    LazyLock::force(&LIMIT);
    gengap_kernels::HugePages::on_failure(|bytes| {
        // The first thread to fail keeps the lock, so the others say nothing.
        let (mut out, limit) = (io::stderr().lock(), &*LIMIT);
        let _ = writeln!(
            out,
            "error: this needs {bytes} bytes more memory than is left, and {limit}; give fewer examples, a smaller model or fewer --threads"
        );
        std::process::exit(2)
    });
}

struct Terminal {
    quiet: bool,
    draws: bool,
    bar: Mutex<Option<ProgressBar>>,
}

impl Observer for Terminal {
    fn progress(&self, task: &str, done: u64, total: u64, detail: &str) {
        if !self.draws {
            return;
        }
        let Ok(mut shown) = self.bar.lock() else { return };
        if let Some(old) = shown.take_if(|bar| bar.prefix() != task || done < bar.position()) {
            old.finish_and_clear();
        }
        let bar = shown.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{prefix} {bar:28} {eta} left  {wide_msg}");
            let bar = ProgressBar::new(total).with_prefix(task.to_owned()).with_position(done);
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            // Steps done before a resumption took no time now, and must not count towards speed.
            bar.reset_eta();
            bar
        });
        bar.set_length(total);
        bar.set_message(detail.to_owned());
        bar.set_position(done);
    }

    fn note(&self, message: &str) {
        match self.bar.lock().as_deref() {
            _ if self.quiet => {}
            Ok(Some(bar)) => bar.suspend(|| say("note", message)),
            _ => say("note", message),
        }
    }

    fn interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }

    fn is_terminated(&self) -> bool {
        TERMINATED.load(Ordering::Relaxed)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(Some(bar)) = self.bar.get_mut() {
            bar.finish_and_clear();
        }
    }
}
