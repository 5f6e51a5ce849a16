//! The examples in `--help` and in the manual, and shell completions.

use std::fs;
use std::path::Path;

use crate::command::Scratch;

/// The arguments of each line that runs gengap, without variables, redirections and comments.
fn examples(text: &str) -> Vec<Vec<String>> {
    let text = text.replace("\\\n", " ");
    let lines = text.lines().map(|line| {
        let words = line.split_whitespace().skip_while(|word| word.starts_with("GENGAP_"));
        words.take_while(|word| ![">", "#", "|"].contains(word)).map(str::to_owned).collect()
    });
    lines.filter(|words: &Vec<String>| words.first().is_some_and(|it| it == "gengap")).collect()
}

#[track_caller]
fn assert_parses(words: &[String]) {
    if let Err(error) = gengap::cli::check(words) {
        panic!("{}: {error}", words.join(" "));
    }
}

#[test]
fn every_command_has_examples_that_parse() {
    let scratch = Scratch::new();
    for command in gengap::cli::command().get_subcommands().filter(|it| !it.is_hide_set()) {
        let name = command.get_name();
        let help = scratch.run(&format!("{name} --help")).succeeded();
        let (_, rest) = help.split_once("\nExamples:\n").unwrap_or_else(|| panic!("{name}"));
        // A line that is too long would be wrapped, and could not be pasted.
        let source = command.get_after_help().unwrap().to_string();
        assert_eq!(examples(rest), examples(&source));
        assert!(examples(rest).iter().any(|words| words[1] == name), "{name}");
        examples(rest).iter().for_each(|words| assert_parses(words));
    }
}

#[test]
fn the_manuals_commands_parse() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let mut found = Vec::new();
    for page in pages.filter(|page| page.is_file()).chain([root.join("README.md")]) {
        let text = fs::read_to_string(page).unwrap().replace("\r\n", "\n");
        let blocks = text.split("```").filter_map(|block| block.strip_prefix("sh\n"));
        found.extend(blocks.flat_map(examples));
    }
    assert!(found.len() > 30);
    found.iter().for_each(|words| assert_parses(words));
}

#[test]
fn each_shell_gets_the_commands_and_their_options() {
    let scratch = Scratch::new();
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = scratch.run(&format!("completions {shell}")).succeeded();
        assert!(script.contains("reproduce") && script.contains("prior-fraction"), "{shell}");
        assert!(!script.contains("job array's"), "{shell}");
    }
    scratch.run("completions csh").failed(2, &["bash", "zsh"]);
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_options_and_ids() {
    let scratch = Scratch::new();
    scratch.write("script", scratch.run("completions bash").succeeded());
    for (typed, wanted) in [
        ("v", "verify"),
        ("wor", ""),
        ("train --stop", "--stop-loss"),
        ("explain hessian_tr", "hessian_trace"),
    ] {
        let call = format!(
            "source ./script; COMP_WORDS=(gengap {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _gengap gengap ${{COMP_WORDS[COMP_CWORD]}} ${{COMP_WORDS[COMP_CWORD - 1]}}
             echo ${{COMPREPLY[@]}}"
        );
        let mut bash = std::process::Command::new("bash");
        let offered =
            crate::command::Outcome::of(bash.args(["-c", &call]).current_dir(scratch.path("")));
        assert_eq!(offered.succeeded().trim(), wanted);
    }
}
