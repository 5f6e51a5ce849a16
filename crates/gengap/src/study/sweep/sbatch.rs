//! The `[slurm]` table of a study file.

use gengap_core::options::Given;
use gengap_core::unknown;
use smart_default::SmartDefault;

use super::setting::Setting;
use crate::Result;

const KEYS: &[&str] =
    &["partition", "account", "time", "memory", "cpus", "trials_per_task", "retries", "extra"];
/// The options of sbatch by which gengap finds and follows its jobs.
const RESERVED: &[&str] = &[
    "--array",
    "-a",
    "--job-name",
    "-J",
    "--output",
    "-o",
    "--wait",
    "-W",
    "--wrap",
    "--clusters",
    "-M",
    "--test-only",
];

#[derive(Clone, Debug, SmartDefault)]
pub struct Settings {
    /// Options for sbatch. Each is one argument, and no shell ever sees it.
    pub directives: Vec<String>,
    #[default(1)]
    pub trials_per_task: usize,
    /// How often in a row a trial may be lost without a new checkpoint, and be submitted again.
    #[default(3)]
    pub retries: usize,
}

impl Settings {
    pub fn new(table: &[Setting]) -> Result<Self> {
        let mut settings = Self::default();
        for setting @ Setting { key, value, .. } in table {
            let must_be = |what: &str| setting.error(format!("{key} must be {what}"));
            let text = match value {
                Given::Text(text) => text.trim(),
                _ => "",
            };
            let whole = |least: usize| {
                let number = text.parse().ok().filter(|&number: &usize| number >= least);
                number.ok_or_else(|| must_be(&format!("a whole number, {least} or more")))
            };
            let directives = &mut settings.directives;
            match (key.as_str(), value) {
                ("partition" | "account", _) if text.is_empty() => return Err(must_be("a name")),
                ("partition" | "account", _) => directives.push(format!("--{key}={text}")),
                ("time", _) if is_time(text) => directives.push(format!("--time={text}")),
                ("time", _) => return Err(must_be(r#"minutes, "2:30:00" or "1-12:00:00""#)),
                ("memory", _) => {
                    let size = memory(text).ok_or_else(|| must_be(r#"like "500M" or "4G""#))?;
                    directives.push(format!("--mem={size}"));
                }
                ("cpus", _) => directives.push(format!("--cpus-per-task={}", whole(1)?)),
                ("trials_per_task", _) => settings.trials_per_task = whole(1)?,
                ("retries", _) => settings.retries = whole(0)?,
                ("extra", Given::List(options)) => {
                    for option in options {
                        directives.push(extra(setting, option)?);
                    }
                }
                ("extra", _) => directives.push(extra(setting, text)?),
                _ => return Err(setting.error(unknown("Slurm key", key, KEYS.iter().copied()))),
            }
        }
        Ok(settings)
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_time(text: &str) -> bool {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let is_finite = is_number(days) && clock.splitn(3, ':').all(is_number);
    is_finite || ["unlimited", "infinite"].contains(&text.to_lowercase().as_str())
}

/// `4G` from `4 GB` or `4GiB`. A bare number is megabytes.
fn memory(text: &str) -> Option<String> {
    let text = text.to_uppercase().replace(' ', "");
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let prefix = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
    let is_known = unit.is_empty() || ["K", "M", "G", "T"].contains(&prefix);
    (is_number(number) && is_known).then(|| format!("{number}{prefix}"))
}

/// One argument from `--qos=high`, `--qos high`, `-q high` or `#SBATCH --qos=high`.
fn extra(setting: &Setting, written: &str) -> Result<String> {
    let option = written.trim().trim_start_matches("#SBATCH").trim();
    let is_long = option.starts_with("--");
    let end = if is_long { option.find(['=', ' ']).unwrap_or(option.len()) } else { 2 };
    let Some((name, rest)) = option.split_at_checked(end).filter(|_| option.starts_with('-'))
    else {
        return Err(setting.error(format!(
            "extra takes options of sbatch, such as [\"--qos=high\"], and not {written:?}"
        )));
    };
    // sbatch takes any start of a long option for the whole.
    if RESERVED.iter().any(|reserved| reserved.starts_with(name)) {
        return Err(
            setting.error(format!("extra cannot set {name}, which gengap needs for itself"))
        );
    }
    Ok(match rest.trim_start_matches(['=', ' ']) {
        "" => name.to_owned(),
        value if is_long => format!("{name}={value}"),
        value => format!("{name}{value}"),
    })
}

#[cfg(test)]
mod tests {
    use crate::study::sweep::file::Study;

    fn directives(table: &str) -> Result<String, String> {
        let study = Study::parse(format!("[slurm]\n{table}"), "s.toml".as_ref());
        study.map(|study| study.slurm.directives.join("|")).map_err(|error| error.to_string())
    }

    #[test]
    fn keys_become_arguments_of_sbatch() {
        let table = "partition = 'a b'\ntime = 90\nmemory = '4 GiB'\ncpus = 2\n\
                     extra = ['#SBATCH --qos high', '-C x86', '--comment=a; b=c', '--exclusive']";
        let expected = "--partition=a b|--time=90|--mem=4G|--cpus-per-task=2|--qos=high|-Cx86|\
                        --comment=a; b=c|--exclusive";
        assert_eq!(directives(table).unwrap(), expected);
    }

    #[test]
    fn bad_values_are_refused_by_line() {
        let tables = [
            "time = '1h'",
            "memory = '1.5G'",
            "cpus = 0",
            "extra = ['-Jx']",
            "extra = ['--cluster=other']",
            "extra = 'qos'",
            "mem = 1",
        ];
        for table in tables {
            assert!(directives(table).unwrap_err().starts_with("s.toml: line 2: "), "{table}");
        }
    }
}
