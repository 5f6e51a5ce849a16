//! The command line and its JSON, which must stay as `tests/surface` lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use clap::Arg;
use serde_json::Value;

use crate::command::Scratch;

fn assert_listed(name: &str, found: impl IntoIterator<Item = String>) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/surface").join(name);
    let found: BTreeSet<String> = found.into_iter().collect();
    if std::env::var_os("GENGAP_UPDATE").is_some() {
        std::fs::write(&file, found.iter().map(|line| format!("{line}\n")).collect::<String>())
            .unwrap();
    }
    let listed = std::fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect();
    assert!(
        found == listed,
        "tests/surface/{name} is out of date.\nGone, which breaks users: {:#?}\nNew: {:#?}\n\
         If that is meant, run this test with GENGAP_UPDATE=1.",
        listed.difference(&found).collect::<Vec<_>>(),
        found.difference(&listed).collect::<Vec<_>>(),
    );
}

fn described(argument: &Arg) -> String {
    let mut words = vec![match argument.get_long() {
        Some(long) => format!("--{long}"),
        None => format!("argument {}", argument.get_index().unwrap()),
    }];
    words.extend(argument.get_short().map(|short| format!("-{short}")));
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
        words.push(if values.is_empty() { "VALUE".to_owned() } else { values.join("|") });
        words.extend(argument.get_value_delimiter().map(|mark| format!("split at '{mark}'")));
        let defaults = argument.get_default_values().iter();
        words.extend(defaults.map(|value| format!("default {value:?}")));
        // A default that depends on the data or on other options is told in the help.
        let help = argument.get_help().map(ToString::to_string).unwrap_or_default();
        words.extend(help.find("[default: ").map(|at| help[at..].to_owned()));
    }
    words.extend(argument.is_required_set().then(|| "required".to_owned()));
    words.join(" ")
}

#[test]
fn the_commands_options_and_defaults_are_those_listed() {
    let mut all = gengap::cli::command();
    all.build();
    let lines = all.get_subcommands().filter(|it| it.get_name() != "help").flat_map(|command| {
        let arguments = command.get_arguments().filter(|it| it.get_id() != "help");
        arguments.map(|argument| format!("{} {}", command.get_name(), described(argument)))
    });
    assert_listed("command.txt", lines);
}

/// Each kind of document, and the lines that between them fill in all of its fields.
const DOCUMENTS: &[(&str, &str)] = &[
    ("record", "train DIGITS --arch mlp:24,24 --dropout auto --stop-loss 0.01 --all --out deep"),
    ("record", "train DIGITS --arch mlp:8 --loss squared --no-bias --dropout 0.1 --out shallow"),
    ("record", "train DIGITS --arch conv:2,pool --lr-decay 0.5 --augment flip --out image"),
    ("record", "measure run --range 0,100 --seed 1"),
    ("record", "certify DIGITS --arch linear --posterior-epochs 2 --out certified"),
    ("record", "certify run --holdout fresh.csv --range 0,100"),
    ("record", "complete ratings.csv --test-fraction 0.2 --range 1,5 --out matrix"),
    ("verify", "verify certified"),
    ("verify", "verify holdout --holdout seen.csv"),
    ("predict", "predict shallow digits --outputs"),
    ("predict", "predict run fresh.csv"),
    ("predict pairs", "predict matrix ratings.csv"),
    ("predict pairs", "predict matrix --user u1 --top 2"),
    ("export", "export run --to model.onnx"),
    ("export", "export shallow --to shallow.onnx"),
    ("fetch", "fetch digits"),
    ("fetch", "fetch ml-100k"),
    ("sweep --dry-run", "sweep study.toml --dry-run"),
    ("sweep", "sweep study.toml --out study"),
    ("rank", "rank study --test-examples 0"),
    ("rank", "rank study"),
    ("report", "report study"),
    ("reproduce", "reproduce three-layer --study study.toml --out study"),
    ("reproduce --print", "reproduce three-layer --print"),
    ("reproduce without a name", "reproduce"),
    ("explain", "explain"),
    ("explain ID", "explain dropout_penalty"),
];

const STUDY: &str = "
    run = { data = 'digits', limit = 100, epochs = 3, only = ['distance', 'data_norm'] }
    grid = { arch = ['mlp:4,4', 'mlp:8,8'], dropout = [0.0, 0.5], seed = [0, 1, 2] }";

/// Objects whose keys are ids or the user's own names.
const MAPS: &[&str] = &["measures", "skipped", "tau_by_setting", "settings"];

/// Adds the path of each field in `value`, with its type.
fn gather(path: &str, value: &Value, fields: &mut BTreeMap<String, BTreeSet<&str>>) {
    let kind = match value {
        Value::Object(members) => {
            let is_map = MAPS.iter().any(|map| path.ends_with(&format!(".{map}")));
            for (name, member) in members {
                let name = if is_map { "*" } else { name };
                gather(&format!("{path}.{name}"), member, fields);
            }
            return;
        }
        Value::Array(items) => {
            items.iter().for_each(|item| gather(&format!("{path}[]"), item, fields));
            "array"
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    // Whether there are warnings can turn on the last bits of a result.
    if !path.ends_with("warnings[]") {
        fields.entry(path.to_owned()).or_default().insert(kind);
    }
}

#[test]
fn the_json_fields_and_the_measures_ids_are_those_listed() {
    let scratch = Scratch::with("table-1");
    scratch.write("study.toml", STUDY);
    for file in ["ratings.csv", "cache/ml-100k/u.data"] {
        scratch.write(file, crate::reproduce::ratings());
    }
    let mut fields = BTreeMap::new();
    for (kind, line) in DOCUMENTS {
        let line = line.replace("DIGITS", "--data digits --classes 3,8 --limit 60 --epochs 20");
        let outcome = scratch.run(&format!("{line} --json"));
        let document = serde_json::from_str(&outcome.stdout);
        let document = document.unwrap_or_else(|_| panic!("{line}: {}", outcome.stderr));
        gather(&format!("{kind}: "), &document, &mut fields);
    }
    let fields = fields
        .into_iter()
        .map(|(path, kinds)| format!("{path} {}", kinds.into_iter().collect::<Vec<_>>().join("|")));
    let ids = gengap::catalog().into_iter().map(|entry| format!("id: {}", entry.about.id));
    assert_listed("json.txt", fields.chain(ids));
}
