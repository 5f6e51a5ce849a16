//! The commands that a study can run.

use gengap_core::options::{Settings, fill, keys};
use gengap_core::unknown;
use serde::de::DeserializeOwned;

use crate::run::Job;
use crate::{CertifyOptions, CompleteOptions, Error, Result, TrainOptions};

/// The first is the default.
pub const COMMANDS: &[Command] = &[
    Command::of::<TrainOptions>("train", "arch"),
    Command::of::<CompleteOptions>("complete", "ratings"),
    Command::of::<CertifyOptions>("certify", "arch"),
];

pub struct Command {
    pub name: &'static str,
    /// The options' names, as a study file writes them.
    pub keys: fn() -> Vec<&'static str>,
    needed: &'static str,
    options: fn(&Settings, &str) -> Result<Box<dyn Job>>,
}

impl Command {
    const fn of<J: Job + DeserializeOwned + 'static>(
        name: &'static str,
        needed: &'static str,
    ) -> Self {
        Self {
            name,
            keys: keys::<J>,
            needed,
            options: |given, needed| Ok(Box::new(fill::<J>(given, &[needed])?)),
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = COMMANDS.iter().map(|command| command.name);
            Error::input(unknown("command for studies called", name, names))
        })
    }

    /// The checked options that `settings` give. A study may call its ratings `data`.
    pub fn job(&self, settings: &Settings) -> Result<Box<dyn Job>> {
        let mut settings = settings.clone();
        if self.needed == "ratings" && !settings.contains_key(self.needed) {
            let data = settings.shift_remove("data");
            settings.extend(data.map(|data| (self.needed.to_owned(), data)));
        }
        let job = (self.options)(&settings, self.needed)?;
        job.check().map(|()| job)
    }
}
