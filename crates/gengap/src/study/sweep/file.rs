//! The study file: its TOML, and the combinations of settings that it spells.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use gengap_core::options::Given;
use gengap_core::{bail, memory, unknown};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::jobs::{COMMANDS, Command};
use super::sbatch;
use super::setting::{Setting, on_line};
use crate::Result;

const MAX_BYTES: usize = 16 << 20;
const MAX_TRIALS: usize = 100_000;
const MAX_KEY_BYTES: usize = 100;
/// What the TOML parser holds for each comma or line: tokens, events and a value.
const BYTES_PER_VALUE: usize = 400;
const KEYS: &[&str] = &["command", "title", "keep_weights", "run", "grid", "slurm"];

pub struct Study {
    pub path: PathBuf,
    pub text: String,
    pub title: String,
    pub command: &'static Command,
    pub keep_weights: bool,
    pub slurm: sbatch::Settings,
    fixed: Vec<Setting>,
    /// For each grid, the values of each of its keys.
    grids: Vec<Vec<Vec<Setting>>>,
}

impl Study {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(gengap_formats::table::read_text(path, MAX_BYTES)?, path)
    }

    /// `path` is named in errors, and relative paths in the text start from its folder.
    pub fn parse(text: String, path: &Path) -> Result<Self> {
        let mut study = Self {
            path: path.to_owned(),
            text: String::new(),
            title: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            command: &COMMANDS[0],
            keep_weights: true,
            slurm: sbatch::Settings::default(),
            fixed: Vec::new(),
            grids: Vec::new(),
        };
        study.fill(&text).and_then(|()| study.check()).map_err(|error| error.in_file(path))?;
        Ok(Self { text, ..study })
    }

    /// Every value of every key under `[run]` and `[grid]`.
    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.fixed.iter().chain(self.grids.iter().flatten().flatten())
    }

    /// The text as a published file has it, with no absolute path.
    pub fn shown(&self) -> String {
        let mut text = self.text.clone();
        for setting in self.settings() {
            let (typed, shown) = (setting.value.to_string(), setting.shown());
            if typed != shown {
                let escaped = typed.replace('\\', "\\\\").replace('"', "\\\"");
                text = text.replace(&escaped, &shown).replace(&typed, &shown);
            }
        }
        text
    }

    /// Each trial's settings. Within a grid the last key changes fastest.
    pub fn combinations(&self) -> impl Iterator<Item = Vec<&Setting>> {
        self.grids.iter().flat_map(move |grid| {
            (0..size(grid)).map(move |mut index| {
                let mut chosen: Vec<&Setting> = self.fixed.iter().collect();
                for values in grid.iter().rev() {
                    chosen.push(&values[index % values.len()]);
                    index /= values.len();
                }
                chosen[self.fixed.len()..].reverse();
                chosen
            })
        })
    }

    /// Those of a combination's settings that come from its grid.
    pub fn varied<'a>(&self, combination: &'a [&'a Setting]) -> &'a [&'a Setting] {
        &combination[self.fixed.len()..]
    }

    fn fill(&mut self, text: &str) -> Result<()> {
        let values = text.matches([',', '.', '[', '\n']).count();
        memory::check_more(values * BYTES_PER_VALUE, "split the study")?;
        let lines = Lines(text.match_indices('\n').map(|(at, _)| at).collect());
        let document = DeTable::parse(text).map_err(|error| {
            let line = lines.at(error.span().map_or(0, |span| span.start));
            let written = text.lines().nth(line - 1).unwrap_or_default().trim();
            let written: String = written.chars().take(80).collect();
            on_line(line, format!("this is not TOML ({}): {written}", error.message().trim()))
        })?;
        for (key, value) in document.get_ref() {
            let (line, key) = (lines.of(key), normal(key.get_ref()));
            let expected = |what: &str| Err(on_line(line, format!("{key} must be {what}")));
            match (key.as_str(), value.get_ref()) {
                ("command", DeValue::String(name)) => {
                    self.command = Command::named(name).map_err(|e| on_line(line, e))?;
                }
                ("title", DeValue::String(title)) => self.title = title.to_string(),
                ("command" | "title", _) => return expected("text in quotes"),
                ("keep_weights", DeValue::Boolean(keep)) => self.keep_weights = *keep,
                ("keep_weights", _) => return expected("true or false"),
                ("run", DeValue::Table(table)) => self.fixed = lines.settings(table)?,
                ("slurm", DeValue::Table(table)) => {
                    self.slurm = sbatch::Settings::new(&lines.settings(table)?)?;
                }
                ("run" | "slurm", _) => return expected(&format!("one table, headed [{key}]")),
                ("grid", DeValue::Table(table)) => self.grids.push(lines.grid(table)?),
                ("grid", DeValue::Array(grids)) if grids.iter().all(|g| g.get_ref().is_table()) => {
                    for table in grids.iter().filter_map(|grid| grid.get_ref().as_table()) {
                        self.grids.push(lines.grid(table)?);
                    }
                }
                ("grid", _) => {
                    return expected("a table headed [grid], or several headed [[grid]]");
                }
                _ if (self.command.keys)().contains(&&*key) => {
                    return expected("under the heading [run] or [grid]");
                }
                _ => return Err(on_line(line, unknown("key", &key, KEYS.iter().copied()))),
            }
        }
        if self.grids.is_empty() {
            self.grids.push(Vec::new());
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let mut lines = HashMap::new();
        let twice = |setting: &Setting, line: Option<usize>| match line {
            Some(line) => Err(setting.error(format!("{} is also set on line {line}", setting.key))),
            None => Ok(()),
        };
        self.fixed.iter().try_for_each(|it| twice(it, lines.insert(&it.key, it.line)))?;
        for grid in &self.grids {
            let firsts = || grid.iter().map(|values| &values[0]);
            firsts().try_for_each(|it| twice(it, lines.insert(&it.key, it.line)))?;
            for setting in firsts() {
                lines.remove(&setting.key);
            }
        }
        match self.grids.iter().map(|grid| size(grid)).fold(0, usize::saturating_add) {
            ..=MAX_TRIALS => Ok(()),
            _ => {
                bail!("this study has more than {MAX_TRIALS} trials, which is the limit; split it")
            }
        }
    }
}

fn size(grid: &[Vec<Setting>]) -> usize {
    grid.iter().map(Vec::len).fold(1, usize::saturating_mul)
}

/// Where each line of the text ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|&end| end < offset)
    }

    fn of<T>(&self, part: &Spanned<T>) -> usize {
        self.at(part.span().start)
    }

    fn settings(&self, table: &DeTable) -> Result<Vec<Setting>> {
        table.iter().map(|(key, value)| self.setting(key.get_ref(), value)).collect()
    }

    fn grid(&self, table: &DeTable) -> Result<Vec<Vec<Setting>>> {
        let values = |key: &str, value: &Spanned<DeValue>| match value.get_ref() {
            DeValue::Array(values) if values.is_empty() => {
                Err(on_line(self.of(value), format!("{key} has no values")))
            }
            DeValue::Array(values) => values.iter().map(|value| self.setting(key, value)).collect(),
            _ => Ok(vec![self.setting(key, value)?]),
        };
        table.iter().map(|(key, value)| values(key.get_ref(), value)).collect()
    }

    fn setting(&self, key: &str, value: &Spanned<DeValue>) -> Result<Setting> {
        let (key, line) = (normal(key), self.of(value));
        if key.len() > MAX_KEY_BYTES {
            return Err(on_line(line, "this key is too long to be an option"));
        }
        let typed = |value: &DeValue| match value {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Float(number) => Ok(number.as_str().to_owned()),
            DeValue::Integer(number) => Ok(i128::from_str_radix(number.as_str(), number.radix())
                .map_or_else(|_| number.to_string(), |number| number.to_string())),
            other => Err(on_line(
                line,
                format!("{key} takes numbers or text in quotes, and no {}", other.type_str()),
            )),
        };
        let value = match value.get_ref() {
            DeValue::Boolean(on) => Given::Switch(*on),
            DeValue::Array(items) => {
                Given::List(items.iter().map(|item| typed(item.get_ref())).collect::<Result<_>>()?)
            }
            other => Given::Text(typed(other)?),
        };
        Ok(Setting { key, value, line })
    }
}

/// `batch-size` and `batch_size` are one key.
fn normal(key: &str) -> String {
    key.trim_start_matches('-').replace('-', "_")
}
