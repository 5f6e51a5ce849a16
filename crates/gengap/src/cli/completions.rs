//! `gengap completions`.

use clap::Command;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use itertools::Itertools;

use super::terminal::print;
use crate::study::reproduce::RECIPES;
use crate::{Result, catalog};

/// Print a script that lets a shell complete gengap's commands and options
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gengap completions bash > ~/.local/share/bash-completion/completions/gengap
  gengap completions zsh > ~/.zfunc/_gengap
  gengap completions fish > ~/.config/fish/completions/gengap.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let all = super::command();
        let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
        let ids = catalog().iter().map(|entry| entry.about.id).sorted().dedup().collect();
        let offer = |argument, values: Vec<&'static str>| {
            move |command: Command| {
                command.mut_arg(argument, |it| it.value_parser(PossibleValuesParser::new(values)))
            }
        };
        let mut command = Command::new("gengap")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(shown)
            .mut_subcommand("explain", offer("id", ids))
            .mut_subcommand("reproduce", offer("name", RECIPES.map(|it| it.name).into()));
        // The generator would panic on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "gengap", &mut script);
        print(|out| out.write_all(&script))
    }
}
