//! The time that the costly measures may take together. It decides whether a measure is taken, and
//! never its value.

use std::time::{Duration, Instant};

use gengap_core::{Error, Result};

/// A piece of work cannot be stopped, so this share of the time is kept for the last.
const RESERVE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    minutes: f64,
    started: Instant,
}

impl Budget {
    pub fn starting_now(minutes: Option<f64>) -> Self {
        Self { minutes: minutes.unwrap_or(f64::INFINITY), started: Instant::now() }
    }

    /// Refuses to go on with work that still takes `rest`, and `whole` in all, unless that fits.
    pub fn allows(&self, rest: Duration, whole: Option<Duration>) -> Result<()> {
        let needed = (self.started.elapsed() + rest).as_secs_f64() / 60.0;
        if needed <= (1.0 - RESERVE) * self.minutes {
            return Ok(());
        }
        let length =
            whole.map(|it| format!(", as it takes about {} min", it.as_secs().div_ceil(60)));
        Err(Error::unsupported(format!(
            "it does not fit in what is left of {} min{}; raise --budget",
            self.minutes,
            length.unwrap_or_default()
        )))
    }
}
