//! From a study's settings to a command's arguments, and from an error back to its line.

use std::error::Error as _;
use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind as Usage};
use gengap_core::nearest;

use super::file::{PATHS, Setting, Study, Value, unknown};
use super::jobs::keys_of;
use crate::{Error, ErrorKind, Result, data};

/// The options of `sweep` itself.
const OWN: &[&str] = &["out", "threads", "jobs", "executor", "json", "quiet", "overwrite"];

/// The words that the study's command would take for `settings`.
pub fn arguments(
    study: &Study,
    parser: &clap::Command,
    settings: &[&Setting],
) -> Result<Vec<String>> {
    let words = settings.iter().map(|setting| argument(study, parser, setting));
    words.filter_map(Result::transpose).collect::<Result<_>>().map_err(|e| e.in_file(&study.path))
}

fn argument(study: &Study, parser: &clap::Command, setting: &Setting) -> Result<Option<String>> {
    let (key, long) = (setting.key.as_str(), setting.key.replace('_', "-"));
    let option = parser.get_arguments().find(|option| keys_of(option).any(|own| own == key));
    let refuse = |cause: &str| Err(setting.error(format!("{key} {cause}")));
    let Some(option) = option else {
        return match key {
            "keep_weights" | "command" | "title" => refuse("belongs above the first heading"),
            _ if OWN.contains(&key) => refuse(&format!("belongs on the command line: --{long}")),
            _ => {
                let (kind, keys) = (format!("{} option", study.command.name), study.command.keys());
                Err(setting.error(unknown(&kind, key, keys.iter().map(String::as_str))))
            }
        };
    };
    let takes_list = key == "augment"
        || option.get_value_names().into_iter().flatten().any(|name| name.contains(','));
    let text = match (&setting.value, option.get_action().takes_values()) {
        (Value::Switch(on), false) => return Ok(on.then(|| format!("--{long}"))),
        (Value::Switch(false), true) if option.get_default_values().is_empty() => return Ok(None),
        (Value::Switch(_), true) => return refuse("takes a value, not true or false"),
        (_, false) => return refuse("must be true or false, without quotes"),
        (Value::List(items), true) if takes_list => items.join(","),
        (Value::List(_), true) => {
            return refuse("takes one value at a time; to try several, list them under [grid]");
        }
        (Value::Typed(text), true) if PATHS.contains(&key) => located(text, &study.path),
        (Value::Typed(text), true) => text.clone(),
    };
    Ok(Some(format!("--{long}={text}")))
}

/// A relative path means the file beside the study if there is one, and else the working folder's.
fn located(typed: &str, study: &Path) -> String {
    let beside = study.with_file_name("").join(typed);
    match beside.to_str() {
        Some(path) if !typed.is_empty() && !data::is_named(typed) && beside.exists() => path.into(),
        _ => typed.to_owned(),
    }
}

/// A refusal by the parser, in one line that names the option.
pub fn usage_error(error: &clap::Error) -> Error {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => vec![text.as_str()],
        Some(ContextValue::Strings(texts)) => texts.iter().map(String::as_str).collect(),
        _ => Vec::new(),
    };
    let option = context(ContextKind::InvalidArg).concat();
    let option = option.split(' ').next().unwrap_or_default();
    let (value, valid) =
        (context(ContextKind::InvalidValue).concat(), context(ContextKind::ValidValue));
    let refusal = format!("{option} cannot be {value:?}");
    Error::input(match (error.kind(), error.source(), nearest(&value, valid)) {
        (Usage::MissingRequiredArgument, ..) => {
            let key = option.trim_start_matches('-').replace('-', "_");
            format!("{key} is needed, under [run] or [grid]")
        }
        (Usage::InvalidValue, _, Some(near)) => format!("{refusal}; did you mean {near}?"),
        (_, Some(cause), _) if cause.is::<std::num::ParseIntError>() => {
            format!("{refusal}: write a whole number, 0 or more")
        }
        (_, Some(cause), _) if cause.is::<std::num::ParseFloatError>() => {
            format!("{refusal}: write a number")
        }
        (_, Some(cause), _) => format!("{refusal}: {cause}"),
        _ => error.to_string().lines().next().unwrap_or_default().replace("error: ", ""),
    })
}

/// `error`, placed on the line of the setting that it names first, by option or else by value.
pub fn blame(study: &Study, settings: &[&Setting], error: Error) -> Error {
    if error.kind() != ErrorKind::Input {
        return error;
    }
    let message = error.to_string();
    let position = |word: &str| {
        let is_inner = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let mut places = message.match_indices(word).map(|(at, _)| at);
        places.find(|&at| {
            !message[..at].ends_with(is_inner) && !message[at + word.len()..].starts_with(is_inner)
        })
    };
    let by_option = |setting: &Setting| position(&format!("--{}", setting.key.replace('_', "-")));
    let by_value = |setting: &Setting| {
        let text = setting.value.to_string();
        let words = text.split(',').filter(|word| word.contains(char::is_alphabetic));
        words.filter_map(position).min()
    };
    let first = |place: &dyn Fn(&Setting) -> Option<usize>| {
        let places = settings.iter().filter_map(|&setting| Some((place(setting)?, setting)));
        places.min_by_key(|(at, _)| *at).map(|(_, setting)| setting)
    };
    match (first(&by_option).or_else(|| first(&by_value)), study.varied(settings)) {
        (Some(setting), _) => setting.error(&message),
        (None, []) => Error::input(&message),
        (None, varied) => Error::input(&message).at(format!("with {}", label(varied))),
    }
    .in_file(&study.path)
}

/// The settings in a few words, such as `arch=mlp:64 dropout=0.5`.
pub fn label(settings: &[&Setting]) -> String {
    let words = settings.iter().map(|Setting { key, value, .. }| format!("{key}={value}"));
    words.collect::<Vec<_>>().join(" ")
}
