//! From a row for each run to a column for each setting, score and measure.

use std::io::{self, Write};

use gengap_core::study::{CHOSEN, Column, Results, Setting, weakest};
use indexmap::{IndexMap, IndexSet};

use super::row::{Reading, Row, only_measures};
use crate::spreadsheet::{inert, io_error};

/// After a measure's name, for the column of its status.
pub const STATUS: &str = "_status";

/// Settings whose default or whose presence another decides, and that other.
const FOLLOWERS: [(&str, &str); 7] = [
    ("momentum", "optimizer"),
    ("epochs", "stop_loss"),
    ("lr_decay_every", "lr_decay"),
    ("implicit_ridge", "no_implicit"),
    ("bias_ridge", "no_bias"),
    ("lr", "solver"),
    ("batch_size", "solver"),
];

pub fn tabulate(rows: Vec<Row>) -> Results {
    let failures =
        rows.iter().filter_map(|row| Some((row.name.clone(), row.failure.clone()?))).collect();
    let rows: Vec<Row> = rows.into_iter().filter(|row| row.failure.is_none()).collect();
    let mut settings = settings(&rows);
    let arch =
        settings.iter().position(|setting| setting.name == "arch" && setting.values.len() > 1);
    let sizes = arch.and_then(|arch| Some((arch, sizes(&settings[arch])?)));
    let mut told_apart = Vec::new();
    if let Some((arch, sizes)) = sizes {
        told_apart.extend(settings.splice(arch..=arch, sizes));
    }
    let mut followers = followers(&settings);
    // A run that was measured again names its folder, and other models differ in nothing else.
    followers.extend(rows.iter().any(|row| !row.settings.contains_key("model")).then_some("model"));
    let (factors, other_settings): (_, Vec<_>) =
        settings.into_iter().partition(|Setting { name, values, .. }| {
            values.len() > 1
                && name != "seed"
                && !only_measures(name)
                && !name.starts_with(CHOSEN)
                && !followers.contains(&name.as_str())
        });
    let classifiers = rows.iter().filter(|row| row.is_classification).count();
    let scored = rows.iter().filter(|row| !row.scores.is_empty()).count();
    let mixed = "these runs mix error rates with RMSEs, so their gaps cannot be compared";
    let is_mixed = 0 < classifiers && classifiers < scored;
    Results {
        runs: rows.iter().map(|row| row.name.clone()).collect(),
        factors,
        other_settings: [told_apart, other_settings].concat(),
        scores: scores(&rows),
        measures: measures(&rows),
        is_classification: classifiers == scored,
        is_mixed,
        guaranteed: rows.iter().map(|row| row.is_guaranteed).collect(),
        test_examples: rows.iter().filter_map(|row| row.test_examples).min(),
        failures,
        certificate: None,
        warnings: is_mixed.then(|| mixed.to_owned()).into_iter().collect(),
    }
}

fn settings(rows: &[Row]) -> Vec<Setting> {
    let names: IndexSet<&String> = rows.iter().flat_map(|row| row.settings.keys()).collect();
    let setting = |name: &String| {
        let cells = rows.iter().map(|row| row.settings.get(name).map_or("", String::as_str));
        Setting::new(name, &cells.collect::<Vec<_>>())
    };
    names.into_iter().map(setting).collect()
}

/// Those that vary only with the setting that they follow. As factors they would keep it from ever
/// varying alone.
fn followers(settings: &[Setting]) -> Vec<&'static str> {
    let named = |name: &str| settings.iter().find(|setting| setting.name == name);
    let follows = |(follower, leader): &(&str, &str)| {
        named(follower).zip(named(leader)).is_some_and(|(follower, leader)| {
            let pairs: IndexSet<_> = leader.levels.iter().zip(&follower.levels).collect();
            pairs.len() == leader.values.len()
        })
    };
    FOLLOWERS.into_iter().filter(follows).map(|(follower, _)| follower).collect()
}

/// `width` and `depth`, where the two say all that tells the architectures apart, as they do for
/// `mlp:64`, `mlp:64,64` and `mlp:256`.
fn sizes(arch: &Setting) -> Option<[Setting; 2]> {
    let (family, _) = arch.values.first()?.split_once(':')?;
    let size = |value: &String| {
        let widths: Vec<&str> = value.strip_prefix(family)?.strip_prefix(':')?.split(',').collect();
        let is_even = widths[0].parse::<usize>().is_ok() && widths.iter().all(|w| *w == widths[0]);
        is_even.then(|| [widths[0].to_owned(), widths.len().to_string()])
    };
    let sizes: Vec<[String; 2]> = arch.values.iter().map(size).collect::<Option<_>>()?;
    let cells =
        |part: usize| arch.levels.iter().map(|&level| &sizes[level][part]).collect::<Vec<_>>();
    Some([Setting::new("width", &cells(0)), Setting::new("depth", &cells(1))])
}

fn scores(rows: &[Row]) -> Vec<Column> {
    let mut columns: IndexMap<&str, Vec<f64>> =
        ["train_error", "test_error", "gap"].map(|name| (name, vec![f64::NAN; rows.len()])).into();
    for (run, row) in rows.iter().enumerate() {
        for &(name, value) in &row.scores {
            columns.entry(name).or_insert_with(|| vec![f64::NAN; rows.len()])[run] = value;
        }
    }
    columns
        .into_iter()
        .map(|(name, values)| Column { name: name.into(), values, status: None })
        .collect()
}

/// A measure that some run's `f64` cannot hold becomes `log10_ID`, which keeps its order.
fn measures(rows: &[Row]) -> Vec<Column> {
    let mut by_id: IndexMap<&str, Vec<(usize, &Reading)>> = IndexMap::new();
    for (run, row) in rows.iter().enumerate() {
        row.measures
            .iter()
            .for_each(|reading| by_id.entry(&reading.id).or_default().push((run, reading)));
    }
    let column = |(id, readings): (&str, Vec<(usize, &Reading)>)| {
        let overflows = readings.iter().any(|(_, r)| r.value.is_none() && r.log10.is_some());
        let mut values = vec![f64::NAN; rows.len()];
        for &(run, reading) in &readings {
            let value = if overflows {
                reading.log10.or(reading.value.map(f64::log10))
            } else {
                reading.value
            };
            values[run] = value.unwrap_or(f64::NAN);
        }
        let status = weakest(readings.iter().filter_map(|(_, reading)| reading.status));
        Column {
            name: if overflows { format!("log10_{id}") } else { id.to_owned() },
            values,
            status,
        }
    };
    by_id.into_iter().map(column).collect()
}

/// A line for each run, failed ones too. What a run lacks is left empty. A bound or a formula is
/// followed by its status.
pub fn write_csv(rows: &[Row], file: &mut dyn Write) -> io::Result<()> {
    let mut settings = settings(rows);
    let arch = settings.iter().find(|setting| setting.name == "arch");
    settings.extend(arch.and_then(sizes).into_iter().flatten());
    let columns = [scores(rows), measures(rows)].concat();
    // `--margin` and the measure `margin` share a name.
    let title = |setting: &Setting| match columns.iter().any(|column| column.name == setting.name) {
        true => format!("{}_setting", setting.name),
        false => setting.name.clone(),
    };
    let mut csv = csv::Writer::from_writer(file);
    let mut write = |first: &str, cells: &mut dyn Iterator<Item = String>, last: &str| {
        let line = [first.to_owned()].into_iter().chain(cells).chain([last.to_owned()]);
        csv.write_record(line.map(|cell| inert(&cell).into_owned())).map_err(io_error)
    };
    let names = columns.iter().flat_map(|column| {
        [column.name.clone()]
            .into_iter()
            .chain(column.claim().map(|_| column.name.clone() + STATUS))
    });
    write("run", &mut settings.iter().map(title).chain(names), "failure")?;
    for (run, row) in rows.iter().enumerate() {
        let cells = |column: &Column| {
            let value = column.values[run];
            let number = if value.is_nan() { String::new() } else { format!("{value:?}") };
            let is_it = |id: &str| {
                column.name.strip_suffix(id).is_some_and(|it| ["", "log10_"].contains(&it))
            };
            let status = column.claim().map(|_| {
                let own = row.measures.iter().find(|it| is_it(&it.id)).and_then(|it| it.status);
                own.map(|status| status.to_string()).unwrap_or_default()
            });
            [number].into_iter().chain(status)
        };
        let typed = settings.iter().map(|setting| setting.of(run).to_owned());
        let failure = row.failure.as_deref().unwrap_or_default();
        write(&row.name, &mut typed.chain(columns.iter().flat_map(cells)), failure)?;
    }
    csv.flush()
}
