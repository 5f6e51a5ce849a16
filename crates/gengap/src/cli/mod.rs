//! The command line. Nothing outside this module prints.

mod certify;
mod choices;
mod compare;
mod completions;
mod demo;
mod explain;
mod export;
mod fetch;
mod fit;
mod keywords;
mod measure;
mod predict;
mod rank;
mod report;
mod reproduce;
mod sweep;
mod terminal;
mod verify;

use std::ffi::OsString;

use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use fit::Fit;
pub use keywords::as_keywords;

use crate::{CompleteOptions, ErrorKind, Result, SenseOptions, TrainOptions};

/// Why a model generalizes, and how well it is guaranteed to.
#[derive(Parser)]
#[command(name = "gengap", version, max_term_width = 100, args_override_self = true)]
#[command(after_help = "Start with `gengap demo`. Each command's --help has examples.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    /// Train a network and measure it
    #[command(override_usage = fit::TRAIN_USAGE, after_help = fit::TRAIN)]
    Train(Box<Fit<TrainOptions>>),
    Measure(Box<measure::Measure>),
    Certify(Box<certify::Certify>),
    Verify(verify::Verify),
    Compare(Box<compare::Compare>),
    Predict(predict::Predict),
    /// Complete a matrix of ratings, and measure it
    #[command(after_help = fit::COMPLETE)]
    Complete(Box<Fit<CompleteOptions>>),
    /// Recover a low-rank matrix from linear measurements, and measure it
    #[command(after_help = fit::SENSE)]
    Sense(Box<Fit<SenseOptions>>),
    Export(export::Export),
    Fetch(fetch::Fetch),
    Sweep(sweep::Sweep),
    Reproduce(reproduce::Reproduce),
    Rank(rank::Rank),
    Report(report::Report),
    Explain(explain::Explain),
    Completions(completions::Completions),
    #[command(hide = true)]
    Work(sweep::Work),
}

impl Command {
    fn run(self, worker: Vec<OsString>) -> Result<()> {
        match self {
            Self::Demo(command) => command.run(),
            Self::Train(command) => command.run(crate::train),
            Self::Measure(command) => command.run(),
            Self::Certify(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Predict(command) => command.run(),
            Self::Complete(command) => command.run(crate::complete),
            Self::Sense(command) => command.run(crate::sense),
            Self::Export(command) => command.run(),
            Self::Fetch(command) => command.run(),
            Self::Sweep(command) => command.run(worker),
            Self::Reproduce(command) => command.run(worker),
            Self::Work(command) => command.run(),
            Self::Rank(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Explain(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

/// The parser of every command.
pub fn command() -> clap::Command {
    Cli::command().mut_subcommands(choices::with_choices)
}

fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Cli, clap::Error> {
    let mut parser = command();
    Cli::from_arg_matches(&parser.try_get_matches_from_mut(arguments)?)
        .map_err(|it| it.format(&mut parser))
}

/// Whether `arguments` spell a command, the program's name first. Nothing is run.
pub fn check(arguments: &[String]) -> Result<(), clap::Error> {
    parse(arguments.iter().map(OsString::from)).map(drop)
}

/// The options that `arguments` give to `measure`, each with its values; none if they spell another
/// command, or none.
pub fn given_to_measure(arguments: Vec<OsString>) -> Vec<(String, Vec<OsString>)> {
    let mut parser = command();
    let matches = parser.try_get_matches_from_mut(arguments).unwrap_or_default();
    let (Some(("measure", given)), Some(measure)) =
        (matches.subcommand(), parser.find_subcommand("measure"))
    else {
        return Vec::new();
    };
    let ids = measure
        .get_arguments()
        .filter(|it| given.try_contains_id(it.get_id().as_str()).unwrap_or(false));
    let typed =
        ids.filter(|it| given.value_source(it.get_id().as_str()) == Some(ValueSource::CommandLine));
    let entry = |option: &clap::Arg| {
        let (id, has_values) = (option.get_id().as_str(), option.get_action().takes_values());
        let values = given.get_raw(id).filter(|_| has_values).into_iter().flatten();
        (id.to_owned(), values.map(OsString::from).collect())
    };
    typed.map(entry).collect()
}

/// Runs the command that `arguments` spell, the program's name first, and gives its exit status.
/// `worker` is the program, with any first arguments, that starts this command on a cluster's node.
pub fn run(arguments: impl IntoIterator<Item = OsString>, worker: Vec<OsString>) -> u8 {
    let cli = match parse(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    terminal::end_when_memory_does();
    let Err(error) = cli.command.run(worker) else { return 0 };
    terminal::say("error", &error.to_string());
    match error.kind() {
        ErrorKind::Input => 2,
        ErrorKind::Interrupted => 130,
        _ => 1,
    }
}
