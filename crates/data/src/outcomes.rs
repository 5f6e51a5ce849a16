//! A table with a row for each example and a column for each predictor, as each one's losses.

use gengap_core::options::to_spec;
use gengap_core::record::{Warning, WarningKind};
use gengap_core::stats::placeholder;
use gengap_core::{Observer, Result, bail, refuse, warn};
use gengap_formats::table::Cell;
use hashbrown::HashMap;

use crate::bookkeeping::Witnesses;
use crate::group_ids::group_of;
use crate::roles::about_placeholder;
use crate::sheet::{Complaint, Dropped, Entry, LABEL_NAMES, Sheet};
use crate::spelling::unified;
use crate::{DataOptions, Source, Spelling};

/// What the predictors' columns hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// Classes, whose losses are errors. There are this many among the labels.
    Class(usize),
    /// Values, whose losses are squared errors once they are clipped to this range.
    Value([f64; 2]),
    /// Losses in this range.
    Loss([f64; 2]),
}

pub struct Outcomes {
    pub names: Vec<String>,
    /// For each predictor, its loss on each example.
    pub losses: Vec<Vec<f64>>,
    pub groups: Vec<u64>,
    pub kind: Outcome,
    /// The loss of guessing, where there are labels.
    pub trivial: Option<f64>,
    pub warnings: Vec<Warning>,
}

/// Beyond this, a float no longer tells whole numbers apart.
const LARGEST_WHOLE: f64 = 9e15;
/// The options that mean something for such a table, besides those for reading it.
const APPLY: [&str; 8] =
    ["data", "test", "label", "ignore", "group", "task", "missing", "allow_repeats"];

/// Numbers the spellings of a table's classes as they are met.
#[derive(Default)]
struct Spellings {
    numbers: HashMap<u64, usize>,
    texts: HashMap<String, usize>,
    /// How often each was met.
    counts: Vec<usize>,
}

impl Spellings {
    fn of(&mut self, entry: &Entry) -> Result<usize, String> {
        let (next, is) = (self.counts.len(), |word| entry.text().eq_ignore_ascii_case(word));
        let number = match entry.cell {
            Cell::Number(it) if it.fract() != 0.0 => {
                return Err(format!(
                    "{} is no class; give classes and not their probabilities, or for a regression give --range",
                    entry.text()
                ));
            }
            Cell::Number(it) if it.abs() < LARGEST_WHOLE => Some(it + 0.0),
            Cell::Number(_) if !entry.has_text() => {
                return Err("this class is too large a number; give the classes as text".to_owned());
            }
            _ => (is("true") || is("false")).then(|| f64::from(is("true"))),
        };
        let place = match number {
            Some(number) => *self.numbers.entry(number.to_bits()).or_insert(next),
            None => *self.texts.entry_ref(&*entry.text()).or_insert(next),
        };
        self.counts.resize(next.max(place + 1), 0);
        self.counts[place] += 1;
        Ok(place)
    }

    /// For each spelling, the one that stands for its class, by the rule of training.
    fn classes(&self, rule: Option<Spelling>) -> Result<Vec<usize>> {
        let mut texts =
            Vec::from_iter(self.texts.iter().map(|(text, &at)| (&**text, self.counts[at])));
        texts.sort_unstable();
        let mut classes = Vec::from_iter(0..self.counts.len());
        for ((text, _), chosen) in texts.iter().zip(unified(&texts, &[], rule)?) {
            classes[self.texts[*text]] = self.texts[&chosen];
        }
        Ok(classes)
    }
}

/// `chosen` names the predictors' columns, if they are not all the others. With a label and a
/// `range`, they hold values.
pub fn outcomes(
    source: &Source,
    chosen: &[String],
    range: Option<[f64; 2]>,
    options: &DataOptions,
    observer: &dyn Observer,
) -> Result<Outcomes> {
    let reading = to_spec(&options.reading);
    if let Some(name) = options.idle(|name| APPLY.contains(&name) || reading.contains_key(name)) {
        bail!("--{name} is for a network's examples, and these are a predictor's results");
    }
    let typed = chosen.iter().chain(&options.label).chain(&options.group).chain(&options.ignore);
    let mut sheet =
        Sheet::open(source, &options.reading.table, &Vec::from_iter(typed.map(String::as_str)))?;
    let (table, path) = (&sheet.table, sheet.table.path().to_owned());
    let find = |typed: &String| table.column(typed);
    let [label, group] =
        [&options.label, &options.group].map(|it| it.as_ref().map(find).transpose());
    let (label, group, ignored) =
        (label?, group?, options.ignore.iter().map(find).collect::<Result<Vec<_>>>()?);
    let mut columns = chosen.iter().map(find).collect::<Result<Vec<_>>>()?;
    if columns.is_empty() {
        columns.extend(
            (0..table.names().len())
                .filter(|&at| ![label, group].contains(&Some(at)) && !ignored.contains(&at)),
        );
    }
    let is_label = |at: &&usize| {
        ["truth", "actual", "y_true"]
            .iter()
            .chain(&LABEL_NAMES)
            .any(|it| table.find(it) == Some(**at))
    };
    if let Some(&at) =
        columns.iter().find(is_label).filter(|_| label.is_none() && chosen.is_empty())
    {
        refuse!(
            path,
            "column {:?} seems to hold the labels; name it with --label, or leave it out with --ignore",
            table.names()[at]
        );
    }
    let (names, count) =
        (Vec::from_iter(columns.iter().map(|&at| table.names()[at].clone())), columns.len());
    columns.extend(label.into_iter().chain(group));
    let unused =
        (0..table.names().len()).filter(|at| !columns.contains(at) && !ignored.contains(at));
    let mut witnesses = Witnesses::among(table, unused, group.is_none() && !options.allow_repeats);
    let used = columns.len();
    columns.extend(&witnesses.columns);

    let [low, high] = range.unwrap_or([0.0, 1.0]);
    let number = |cells: &[Entry], at: usize, is_bounded: bool| match cells[at].cell {
        Cell::Number(it) if !is_bounded || (low..=high).contains(&it) => Ok(it),
        Cell::Number(it) => Err((
            at,
            format!(
                "{it} lies outside the range {low} to {high}; give the true ends with --range, or --ignore a column that is no predictor's"
            ),
        )),
        _ => Err::<_, Complaint>((
            at,
            format!(
                "{:?} is no number; for classes, give --label and no --range",
                cells[at].text()
            ),
        )),
    };
    let (mut losses, mut groups, mut dropped) =
        (vec![Vec::new(); count], Vec::new(), Dropped::default());
    let (mut spellings, mut labels, mut moments) = (Spellings::default(), Vec::new(), [0.0; 2]);
    sheet.each(&columns, observer, |_, cells, index| {
        let (cells, others) = cells.split_at(used);
        witnesses.hear(cells, others, index).map_err(|(at, cause)| (used + at, cause))?;
        let is_missing = |it: &Entry| options.reading.meaning(it.cell, &it.text()) == Cell::Missing;
        match cells.iter().position(|it| !matches!(it.cell, Cell::Number(_)) && is_missing(it)) {
            // To drop a predictor's failures would flatter it.
            Some(at) if at < count => {
                return Err((
                    at,
                    "a predictor has nothing here; fill in its worst loss, or a wrong class"
                        .to_owned(),
                ));
            }
            Some(at) => dropped.add(at, options)?,
            None => {
                groups.extend(group.and_then(|_| group_of(&cells[cells.len() - 1].text())));
                let is_class = label.is_some() && range.is_none();
                let mut class = |at| spellings.of(&cells[at]).map_err(|cause| (at, cause));
                labels.extend(is_class.then(|| class(count)).transpose()?);
                let target = (label.is_some() && !is_class)
                    .then(|| number(cells, count, true))
                    .transpose()?;
                target.inspect(|it| {
                    moments = [moments[0] + (it - low), moments[1] + (it - low).powi(2)]
                });
                for (at, losses) in losses.iter_mut().enumerate() {
                    losses.push(match target {
                        // It becomes an error once all spellings are known.
                        _ if is_class => class(at)? as f64,
                        Some(target) => {
                            (number(cells, at, false)?.clamp(low, high) - target).powi(2)
                        }
                        _ => number(cells, at, true)?,
                    });
                }
            }
        }
        Ok(())
    })?;
    let Some(rows @ 1..) = losses.first().map(Vec::len) else {
        refuse!(path, "it has no rows, or no predictor's column")
    };
    if options.task.is_none()
        && let Some(code) = placeholder(spellings.numbers.keys().map(|&it| f64::from_bits(it)))
        && labels.contains(&spellings.numbers[&code.to_bits()])
    {
        refuse!(path, "{}", about_placeholder(code));
    }
    if let Some(cause) = witnesses.objection(&sheet.table) {
        refuse!(path, "{cause}");
    }
    if let (None, Some(&line)) = (label, sheet.table.empty_rows().first()) {
        let cause =
            "there is no loss here; fill in the worst loss, or delete the line if it is no example";
        return Err(sheet.table.error_at(line, columns[0], cause));
    }
    let says_loss =
        |name: &String| ["loss", "err", "wrong"].iter().any(|it| name.to_lowercase().contains(it));
    let says_score = |name: &&String| {
        let is_score = |word: &str| {
            ["acc", "accuracy", "f1", "auc", "correct", "reward", "precision", "recall"]
                .contains(&word)
        };
        !says_loss(name)
            && name.to_lowercase().split(|it: char| !it.is_alphanumeric()).any(is_score)
    };
    if let Some(name) = names.iter().find(says_score).filter(|_| label.is_none()) {
        refuse!(
            path,
            "column {name:?} seems to hold scores, of which more is better; give losses, such as 1 − score, under a name with \"loss\" in it"
        );
    }
    let are_flags = || losses.iter().flatten().all(|&it| it == 0.0 || it == 1.0);
    if label.is_none() && range.is_none() && !names.iter().all(says_loss) && are_flags() {
        refuse!(
            path,
            "it holds only 0 and 1; if those are predictions name the labels with --label, and if they are losses give --range 0,1"
        );
    }
    let classes =
        spellings.classes(options.reading.spelling).map_err(|error| error.in_file(&path))?;
    let mut is_known = vec![false; classes.len()];
    labels.iter().for_each(|&it| is_known[classes[it]] = true);
    for (name, losses) in names.iter().zip(&mut losses) {
        let mut strange = 0;
        for (loss, &label) in losses.iter_mut().zip(&labels) {
            let own = classes[*loss as usize];
            strange += usize::from(!is_known[own]);
            *loss = f64::from(own != classes[label]);
        }
        if 10 * strange > rows {
            refuse!(
                path,
                "column {name:?} has other classes than the labels, in {strange} of {rows} rows; write both alike, or --ignore a column that is no predictor's"
            );
        }
    }
    let mut warnings =
        Vec::from_iter(sheet.notes().into_iter().map(|it| (WarningKind::Reading, it)));
    if let merged @ 1.. = (0..classes.len()).filter(|&at| classes[at] != at).count() {
        warn!(
            warnings,
            Reading,
            "other spellings of a class ({merged}) count as that class; --spelling exact keeps them apart"
        );
    }
    warnings.extend(dropped.note().map(|it| (WarningKind::Missing, it)));
    let [mean, square] = moments.map(|it| it / rows as f64);
    let (kind, trivial) = match (label, range) {
        (None, _) => (Outcome::Loss([low, high]), None),
        (_, Some(range)) => (Outcome::Value(range), Some(square - mean * mean)),
        _ => {
            let count = is_known.iter().filter(|&&it| it).count().max(2);
            (Outcome::Class(count), Some(1.0 - 1.0 / count as f64))
        }
    };
    Ok(Outcomes { names, losses, groups, kind, trivial, warnings })
}
