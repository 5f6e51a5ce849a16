//! From a study's settings to a command's options, and from an error back to its line.

use std::path::Path;

use gengap_core::Fault;
use gengap_core::options::{Given, Settings};
use gengap_data::is_named;
use itertools::Itertools;

use super::file::Study;
use super::setting::{PATHS, Setting};
use crate::{Error, ErrorKind};

/// The options of `sweep` itself.
const OWN: &[&str] = &["out", "threads", "jobs", "executor", "json", "quiet", "overwrite"];

/// The values that the study's command gets for `settings`.
pub fn values(study: &Study, settings: &[&Setting]) -> Settings {
    let value = |Setting { key, value, .. }: &Setting| match value {
        Given::Text(text) if PATHS.contains(&&**key) => Given::Text(located(text, &study.path)),
        _ => value.clone(),
    };
    settings.iter().map(|setting| (setting.key.clone(), value(setting))).collect()
}

/// A relative path means the file beside the study if there is one, and else the working folder's.
fn located(typed: &str, study: &Path) -> String {
    let beside = study.with_file_name("").join(typed);
    match beside.to_str() {
        Some(path) if !typed.is_empty() && !is_named(typed) && beside.exists() => path.into(),
        _ => typed.to_owned(),
    }
}

/// `error`, placed on the line of the setting that it is about, by its option or else by its file.
pub fn blame(study: &Study, settings: &[&Setting], error: Error) -> Error {
    if error.kind() != ErrorKind::Input {
        return error;
    }
    let given = values(study, settings);
    let by_option = error.options().find_map(|key| given.get_index_of(&key));
    let by_file = || given.values().position(|it| error.file() == Some(it.to_string().as_ref()));
    let Some(setting @ Setting { key, .. }) = by_option.or_else(by_file).map(|at| settings[at])
    else {
        return match study.varied(settings) {
            [] => Error::input(error),
            varied => Error::input(error).at(format!("with {}", label(varied))),
        }
        .in_file(&study.path);
    };
    setting
        .error(match &**key {
            "keep_weights" | "command" | "title" => {
                format!("{key} belongs above the first heading")
            }
            key if OWN.contains(&key) => format!("{key} belongs on the command line: --{key}"),
            _ if matches!(setting.value, Given::List(_)) && error.is(Fault::BadValue) => {
                format!("{error}; to try several, list them under [grid]")
            }
            _ => error.to_string(),
        })
        .in_file(&study.path)
}

/// The settings in a few words, such as `arch=mlp:64 dropout=0.5`.
pub fn label(settings: &[&Setting]) -> String {
    settings.iter().map(|Setting { key, value, .. }| format!("{key}={value}")).join(" ")
}
