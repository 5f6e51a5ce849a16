//! The commands that a study can run. Each has an entry in [`COMMANDS`] and implements [`Job`].

use std::sync::Arc;

use clap::{ArgMatches, Args};
use serde_json::{Map, Value};

use super::arguments::usage_error;
use super::file::unknown;
use super::shelf::Shelf;
use crate::certify;
use crate::completion::{self, CompleteOptions};
use crate::folder::Folder;
use crate::train::{Keep, Plan};
use crate::{CertifyOptions, Error, Observer, Record, Result, TrainOptions};

/// The first is the default.
pub const COMMANDS: &[Command] = &[
    Command::of::<TrainOptions>("train"),
    Command::of::<CompleteOptions>("complete"),
    Command::of::<CertifyOptions>("certify"),
];

// Rough figures from timed runs, in multiply-adds of dense training. They only order trials and
// estimate their time.
/// What an example's pass through even the smallest network costs.
const PASS_OVERHEAD: f64 = 2e4;
/// The forward passes that `--all` is worth, and where its measures' own budgets end that.
const COSTLY_PASSES: f64 = 8e6;
const COSTLY_MOST: f64 = 8e12;
/// One multiply-add over scattered ratings.
const SPARSE_SLOWNESS: f64 = 10.0;

/// One command's options, which decide one run.
pub trait Job {
    /// Gives a long name to each argument that the command takes by position.
    fn with_keys(parser: clap::Command) -> clap::Command
    where
        Self: Sized,
    {
        parser
    }

    /// Refuses values that no data could suit.
    fn check(&self) -> Result<()>;

    /// Checks the options against the data, and writes nothing.
    fn outline(&self, context: &Context) -> Result<Outline>;

    /// Brings the run in `folder` to its end from wherever it stands.
    fn run(&self, context: &Context, folder: &Folder, keep: Keep) -> Result<Record>;
}

pub struct Context<'a> {
    pub shelf: &'a Shelf,
    /// How many trials the study has ever had, for a bound that must hold for the best of them.
    pub trials: usize,
    pub observer: &'a dyn Observer,
}

/// What is known of a run before it starts.
pub struct Outline {
    pub id: String,
    /// The record's `spec`, less what is yet to be chosen on a validation slice.
    pub spec: Map<String, Value>,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The time, as the multiply-adds that dense training would do in it.
    pub work: f64,
    /// The peak bytes, beyond the data that trials share.
    pub memory: usize,
    /// The bytes of the stored weights.
    pub weights: usize,
}

impl Job for TrainOptions {
    fn check(&self) -> Result<()> {
        TrainOptions::check(self)
    }

    fn outline(&self, context: &Context) -> Result<Outline> {
        let data = context.shelf.examples(&self.data, self.seed, context.observer)?;
        let Plan { id, spec, memory, multiply_adds, parameters, forward, .. } =
            Plan::new(self, &data)?;
        let examples = data.train.examples() + data.test.as_ref().map_or(0, |test| test.examples());
        let passes = multiply_adds / (3 * forward) as f64 + 2.0 * examples as f64;
        let costly = if self.measures.all { COSTLY_PASSES * forward as f64 } else { 0.0 };
        let work = passes * (3.0 * forward as f64 + PASS_OVERHEAD) + costly.min(COSTLY_MOST);
        Ok(Outline { id, spec, cost: Cost { work, memory, weights: 8 * parameters } })
    }

    fn run(&self, context: &Context, folder: &Folder, keep: Keep) -> Result<Record> {
        let data = context.shelf.examples(&self.data, self.seed, context.observer)?;
        Plan::new(self, &data)?.run(folder, keep, context.observer)
    }
}

impl Job for CompleteOptions {
    fn with_keys(parser: clap::Command) -> clap::Command {
        parser.mut_arg("ratings", |ratings| ratings.long("ratings").alias("data"))
    }

    fn check(&self) -> Result<()> {
        self.settings().map(drop)
    }

    fn outline(&self, context: &Context) -> Result<Outline> {
        let ratings = ratings(self, context)?;
        let completion::Plan { id, spec, memory, multiply_adds, parameters, .. } =
            completion::Plan::new(self, &ratings)?;
        let work = SPARSE_SLOWNESS * multiply_adds;
        Ok(Outline { id, spec, cost: Cost { work, memory, weights: 8 * parameters } })
    }

    fn run(&self, context: &Context, folder: &Folder, keep: Keep) -> Result<Record> {
        let ratings = ratings(self, context)?;
        completion::Plan::new(self, &ratings)?.run(folder, (keep, true), context.observer)
    }
}

impl Job for CertifyOptions {
    fn check(&self) -> Result<()> {
        CertifyOptions::check(self)
    }

    fn outline(&self, context: &Context) -> Result<Outline> {
        with_plan(
            self,
            context,
            |certify::Plan { id, spec, memory, multiply_adds, prior, .. }| {
                let cost = Cost { work: multiply_adds, memory, weights: 16 * prior.parameters };
                Ok(Outline { id, spec, cost })
            },
        )
    }

    fn run(&self, context: &Context, folder: &Folder, keep: Keep) -> Result<Record> {
        with_plan(self, context, |plan| plan.run(folder, keep, context.observer))
    }
}

/// A study is run to pick its best certificate, so each trial gets only its share of δ.
fn with_plan<T>(
    options: &CertifyOptions,
    context: &Context,
    work: impl FnOnce(certify::Plan) -> Result<T>,
) -> Result<T> {
    let options =
        CertifyOptions { best_of: options.best_of.max(context.trials), ..options.clone() };
    let split = context.shelf.split(&options.train.data, &options.terms(), context.observer)?;
    work(certify::Plan::new(&options, &options.prior_training(), &split)?)
}

fn ratings(options: &CompleteOptions, context: &Context) -> Result<Arc<completion::Loaded>> {
    context.shelf.read(&completion::Loaded::key(options), || {
        let loaded = completion::Loaded::read(options, context.observer)?;
        let count = loaded.train.len() + loaded.test.as_ref().map_or(0, |test| test.len());
        // Two indices and a value.
        Ok((loaded, 12 * count))
    })
}

pub struct Command {
    pub name: &'static str,
    options: fn(clap::Command) -> clap::Command,
    job: fn(&ArgMatches) -> clap::error::Result<Box<dyn Job>>,
}

impl Command {
    const fn of<J: Job + Args + 'static>(name: &'static str) -> Self {
        Self {
            name,
            options: |bare| J::with_keys(J::augment_args(bare)),
            job: |given| Ok(Box::new(J::from_arg_matches(given)?)),
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names = COMMANDS.iter().map(|command| command.name);
            Error::input(unknown("command for studies called", name, names))
        })
    }

    pub fn parser(&self) -> clap::Command {
        let bare = clap::Command::new(self.name).no_binary_name(true).disable_help_flag(true);
        let mut parser = (self.options)(bare);
        parser.build();
        parser
    }

    /// The options' names, as a study file writes them.
    pub fn keys(&self) -> Vec<String> {
        let parser = self.parser();
        parser.get_arguments().flat_map(keys_of).collect()
    }

    /// The checked options that `arguments` spell. `parser` is this command's.
    pub fn job(&self, parser: &mut clap::Command, arguments: &[String]) -> Result<Box<dyn Job>> {
        let job = parser.try_get_matches_from_mut(arguments).and_then(|given| (self.job)(&given));
        let job = job.map_err(|error| usage_error(&error))?;
        job.check().map(|()| job)
    }
}

pub fn keys_of(option: &clap::Arg) -> impl Iterator<Item = String> {
    let names = option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
    names.map(|name| name.replace('-', "_"))
}
