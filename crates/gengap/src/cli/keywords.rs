//! Messages for Python, which name keywords where the command's name options.

use std::sync::LazyLock;

use clap::Arg;
use gengap_core::options_in;

/// `message` with each option as a keyword: `--missing mean` becomes `missing="mean"`.
pub fn as_keywords(message: &str) -> String {
    static OPTIONS: LazyLock<Vec<Arg>> = LazyLock::new(|| {
        super::command().get_subcommands().flat_map(|it| it.get_arguments()).cloned().collect()
    });
    let (mut said, mut done) = (String::new(), 0);
    for at in options_in(message) {
        let name = &message[at.start + 2..at.end];
        let Some(option) = OPTIONS.iter().find(|it| it.get_long() == Some(name)) else { continue };
        let rest = message[at.end..].strip_prefix(' ').unwrap_or_default();
        let word = rest.split([' ', ';', '\n']).next().unwrap_or_default();
        let word = word.trim_end_matches([',', '.', ':', ')']);
        let is_text = option.get_possible_values().iter().any(|value| value.matches(word, false))
            || ["''", "auto", "mlp", "cuda", "mps"].contains(&word)
            || word.contains(':');
        let (value, taken) = match word {
            _ if !option.get_action().takes_values() && word != "cannot" => ("=True".to_owned(), 0),
            _ if is_text => (format!("={:?}", word.trim_matches('\'')), 1 + word.len()),
            _ if word.parse::<f64>().is_ok() => (format!("={word}"), 1 + word.len()),
            _ => (String::new(), 0),
        };
        said += &format!("{}`{}{value}`", &message[done..at.start], name.replace('-', "_"));
        done = at.end + taken;
    }
    said + &message[done..]
}
