//! What a source's columns are for, where the options do not say: the label, its task, and ids.
//! One clear reading is taken, and two plausible ones are refused.

use itertools::Itertools;
use std::collections::{HashMap, HashSet};

use gengap_core::Result;
use gengap_core::stats::placeholder;
use gengap_formats::table::squeezed;

use crate::bookkeeping::{BOOKKEEPING, are_splits, is_clock, is_id, is_serial};
use crate::labels::Class;
use crate::{DataOptions, Examples, Task};

/// Names of columns that hold classes and are seldom features, after [`squeezed`].
const OUTCOMES: &str = "activity alive approved attrition churn churned classes dead death diagnosis died \
    disease exited fraud isfraud isspam labels outcome response result sentiment spam species survived \
    targets variety";
/// How the names of quantities end that people predict.
const QUANTITIES: &str = "amount charges cnt cost count income medv mpg price revenue rings salary \
    sales score value wage yield";
/// A column with no more values than this can pass for classes.
const FEW: usize = 10;
/// Whole-number labels with no more values than this are classes, unless their name says otherwise.
const FEW_CLASSES: usize = 20;

fn is_outcome(name: &str) -> bool {
    OUTCOMES.split(' ').any(|it| it == squeezed(name))
}

fn is_quantity(name: &str) -> bool {
    QUANTITIES.split(' ').any(|it| squeezed(name).ends_with(it))
}

/// Whether these distinct whole-number labels, in a column of this name, are likelier quantities
/// than classes, which are few or count from 0.
pub(crate) fn are_quantities(numbers: &[f64], name: &str) -> bool {
    let are_classes = numbers.len() <= FEW_CLASSES || are_indices(numbers);
    numbers.len() > 2 && is_quantity(name) || !are_classes && squeezed(name) != "class"
}

fn are_indices(distinct: &[f64]) -> bool {
    let count = distinct.len() as f64;
    distinct.iter().all(|it| (0.0..=1.5 * count).contains(it))
        && distinct.iter().any(|&it| it <= 1.0 + count / 10.0)
}

pub(crate) fn about_placeholder(code: f64) -> String {
    format!(
        "the label {code} lies far from the others, and may stand for none; give --na={code} and \
         --missing drop-rows or leave those examples out, or give --task if it is real"
    )
}

impl Examples {
    fn numbers(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.rows.iter().map(move |&row| self.number(row, column)).filter(|it| !it.is_nan())
    }

    /// Whether a feature is text, or a few whole numbers that recur.
    fn is_categorical(&self, column: usize) -> bool {
        let mut seen = HashSet::new();
        let is_level =
            |it: f64| it.fract() == 0.0 && (!seen.insert(it as i64) || seen.len() <= FEW);
        !self.columns()[column].categories.is_empty()
            || self.numbers(column).all(is_level) && (2..=self.rows.len() / 3).contains(&seen.len())
    }

    /// How many examples have each label.
    fn label_counts(&self) -> HashMap<Class<'_>, usize> {
        let mut counts = HashMap::new();
        let is_there = |row: &&usize| self.labels.iter().all(|labels| !labels.is_missing(**row));
        let classes = self.rows.iter().filter(is_there).filter_map(|&row| self.class(row).ok());
        classes.for_each(|class| *counts.entry(class).or_default() += 1);
        counts
    }

    /// Refuses a table whose label was guessed, if another column is as likely.
    pub(crate) fn check_label(&self) -> Result<()> {
        let (Some(table), Some(labels)) = (&self.table, &self.labels) else { return Ok(()) };
        let (names, last) =
            (Vec::from_iter(table.columns.iter().map(|it| &it.name)), self.width() - 1);
        let (name, counts) = (table.label.as_deref().unwrap_or_default(), self.label_counts());
        if let Some((stem, _)) = name.rsplit_once(['_', '=']).filter(|_| labels.width == 1) {
            let is_sibling =
                |at: &usize| names[*at].rsplit_once(['_', '=']).is_some_and(|it| it.0 == stem);
            let siblings = Vec::from_iter((0..=last).filter(is_sibling));
            let is_one_hot = |&row: &usize| {
                // pandas writes its dummies as True and False.
                let flag = |word: Option<&String>, number| {
                    word.map_or(number, |it| f64::from(it.eq_ignore_ascii_case("true")))
                };
                let others = siblings.iter().map(|&at| {
                    let number = self.number(row, at);
                    flag(table.columns[at].categories.get(number as usize), number)
                });
                let own =
                    flag(labels.worded.get(&row).map(|&it| &labels.words[it]), labels.values[row]);
                let cells = others.chain([own]).filter(|&it| it != 0.0);
                cells.eq([1.0])
            };
            if !siblings.is_empty() && self.rows.iter().all(is_one_hot) {
                return Err(self.error(format!("the last column, {name:?}, is part of a one-hot code, so the others give it away; \
                     save the label as one column, and choose it with --label")));
            }
        }
        if BOOKKEEPING.contains(&&*squeezed(name)) {
            return Err(self.error(format!("the last column, {name:?}, seems to divide the rows and not to label them; leave it \
                 out with --ignore, or choose it with --label")));
        }
        let has_classes = !labels.suggest_regression()
            && (counts.len() <= FEW || counts.keys().any(|class| class.number().is_none()));
        let has_axes = names.iter().any(|name| ["x", "z"].contains(&&*squeezed(name)));
        let is_numbered = |name: &&String| squeezed(name).trim_end_matches(char::is_numeric) == "x";
        let rival = match (&*squeezed(name), table.label_position) {
            (_, None) => None,
            (_, Some(0)) if !has_axes && names.iter().all(is_numbered) => None,
            ("class", Some(0)) => is_outcome(names[last]).then_some(last),
            ("y", Some(place)) if place <= last && has_axes => Some(last),
            (_, Some(place)) if place <= last => {
                let is_likely = is_outcome(names[last]) || is_quantity(names[last]);
                (is_likely || self.is_categorical(last) && (place > 0 || !has_classes))
                    .then_some(last)
            }
            ("class", _) => None,
            (own, _) if is_outcome(own) || own == "y" && !has_axes => None,
            (own, _) => names.iter().position(|name| is_outcome(name)).or_else(|| {
                let stands_alone =
                    || self.is_categorical(0) && !(1..=last).any(|it| self.is_categorical(it));
                (!has_classes && !is_quantity(own) && last > 0 && stands_alone()).then_some(0)
            }),
        };
        let Some(rival) = rival else { return Ok(()) };
        let own = table.label.as_ref().map_or("the last".to_owned(), |name| format!("{name:?}"));
        let rival = if table.label.is_some() {
            format!("{:?}", names[rival])
        } else {
            names[rival].clone()
        };
        Err(self.error(format!("the label could be column {rival} or {own}; choose with --label")))
    }

    /// Refuses a table to predict for, whose one column too many may be another than the label.
    pub(crate) fn check_spare(&self, classes: &[String]) -> Result<()> {
        let known: HashSet<_> = classes.iter().map(|it| Class::spelled(it)).collect();
        let counts = self.label_counts();
        let balance = counts
            .iter()
            .map(|(class, &count)| count as i64 * if known.contains(class) { 1 } else { -1 });
        let firsts = Vec::from_iter(self.numbers(0));
        let are_ids = self.columns()[0].categories.is_empty()
            && self.table.iter().all(|table| table.label_position != Some(0))
            && firsts.iter().all(|it| it.fract() == 0.0)
            && firsts.iter().map(|it| it.to_bits()).all_unique();
        let counts_up =
            firsts.first().is_some_and(|&it| it == 0.0 || it == 1.0 && firsts.len() > 2)
                && firsts.windows(2).all(|two| two[1] == two[0] + 1.0);
        let is_index =
            are_ids && (firsts.len() > 1 && counts_up || classes.is_empty() && firsts.len() >= FEW);
        if is_index || !classes.is_empty() && balance.sum::<i64>() < 0 {
            return Err(self.error("this table has one column more than the model takes, which could be the label or a row \
                 index; name it with --label or --ignore"));
        }
        Ok(())
    }

    /// Refuses a feature that numbers the rows. It gives the label away wherever the rows were
    /// once sorted by class, and means nothing for new examples.
    pub(crate) fn check_ids(&self, keep: &[String]) -> Result<()> {
        let count = self.rows.len();
        let is_curve = self.width() == 1 && self.labels()?.suggest_regression();
        if count < 10 || self.shape.len() > 1 || is_curve || keep.iter().any(|it| it == "*") {
            return Ok(());
        }
        let classes = self.label_counts().len();
        let changes =
            self.rows.windows(2).filter(|it| self.class(it[0]).ok() != self.class(it[1]).ok());
        let is_sorted = classes > 1 && 5 * classes <= count && changes.count() < classes;
        for index in 0..self.width() {
            let (column, numbers) = (self.columns().get(index), self.numbers(index));
            let name = column.map_or((index + 1).to_string(), |column| column.name.clone());
            let is_kept = match &self.table {
                Some(table) => table.kept.contains(&index),
                None => !is_sorted || keep.contains(&name),
            };
            let is_text = column.is_some_and(|column| !column.categories.is_empty());
            if !is_kept && column.is_some_and(|it| are_splits(&it.categories)) {
                let cause = "it says which rows are for training and which for testing; save those as \
                             two tables, or leave it out with --ignore for a random split";
                return Err(self.error(cause).at(format!("column {name:?}")));
            }
            if is_kept || is_text {
                continue;
            }
            let is_whole = numbers.clone().all(|it| it.fract() == 0.0);
            if !(is_whole || is_sorted && is_clock(&name)) {
                continue;
            }
            let is_named = is_whole && is_id(&name);
            // A copy of a row has its id, and so may all of one patient's rows.
            let (mut firsts, mut is_unique) = (HashMap::new(), is_whole);
            for &row in self.rows.iter().filter(|&&row| !self.number(row, index).is_nan()) {
                let first = *firsts.entry(self.number(row, index) as i64).or_insert(row);
                let bits = |row| self.floats_of(row).iter().map(|it| it.to_bits());
                is_unique &= first == row
                    || self.width() > 1
                        && !self.floats_of(row).is_empty()
                        && bits(first).eq(bits(row));
                if !is_unique && !is_named {
                    break;
                }
            }
            let distinct = firsts.len();
            let is_named =
                is_named && (distinct > FEW_CLASSES.max(count / 50) || is_unique && distinct >= 10);
            let is_unique = is_unique && distinct >= 10.max(count / 20);
            let ends = firsts.keys().max().zip(firsts.keys().min());
            let span = ends.map_or(0, |(a, b)| a.abs_diff(*b)) as f64 + 1.0;
            // So many quantities in so narrow a range would have repeated eight times by chance.
            let is_count =
                is_unique && (span == distinct as f64 || (distinct as f64).powi(2) > 16.0 * span);
            // Times run so too, and may repeat.
            let runs = (numbers.clone().is_sorted() || numbers.clone().is_sorted_by(|a, b| a >= b))
                && numbers.dedup().count() >= 10.max(count / 20);
            if is_count || is_named || is_unique && is_serial(&name) || is_sorted && runs {
                let remedy =
                    if column.is_some() { "leave it out with --ignore" } else { "leave it out" };
                return Err(self.error(format!(
                    "it looks like a row number or an id, which can give the label away; {remedy}, \
                     or name it in --keep if it is a feature"
                )).at(format!("column {name:?}")));
            }
        }
        Ok(())
    }

    /// The task that the options give, or that labels with fractions show.
    pub(crate) fn plain_task(&self, options: &DataOptions) -> Result<Option<Task>> {
        let has_fractions = self.labels()?.suggest_regression();
        let listed = (!options.classes.is_empty()).then_some(Task::Classification);
        Ok(options.task.or(listed).or(has_fractions.then_some(Task::Regression)))
    }

    /// The task of a new network. Whole numbers can be classes or quantities.
    pub(crate) fn task(&self, options: &DataOptions) -> Result<Task> {
        let labels = self.labels()?;
        if options.task.is_none()
            && options.classes.is_empty()
            && labels.worded.is_empty()
            && let Some(code) = placeholder(self.rows.iter().map(|&row| labels.row(row)[0]))
        {
            return Err(self.error(about_placeholder(code)));
        }
        if let Some(task) = self.plain_task(options)? {
            return Ok(task);
        }
        let counts = self.label_counts();
        if counts.len() > FEW_CLASSES
            && 2 * counts.len() > self.rows.len()
            && 2 * labels.worded.len() > self.rows.len()
        {
            return Err(self.error(
                "most labels are texts that occur once, as numbers with a unit are; write those as \
                 plain numbers, choose another --label, or give --task classification",
            ));
        }
        let numbers: Option<Vec<f64>> = counts.keys().map(Class::number).collect();
        let Some(numbers) =
            numbers.filter(|it| it.len() > 2 && self.labels.iter().all(|it| it.width == 1))
        else {
            return Ok(Task::Classification);
        };
        let name = self.table.as_ref().and_then(|table| table.label.as_deref()).unwrap_or_default();
        let (distinct, rows) = (numbers.len(), self.rows.len());
        let are_indices = are_indices(&numbers);
        let is_balanced = counts.values().all(|count| 5 * count * distinct >= rows);
        let is_named = ["label", "class"].contains(&&*squeezed(name));
        match (distinct <= FEW_CLASSES, is_quantity(name)) {
            _ if !are_indices && distinct > FEW / 2 && 3 * distinct > rows => Ok(Task::Regression),
            (true, false) => Ok(Task::Classification),
            (false, true) => Ok(Task::Regression),
            (_, false) if are_indices && (is_named || is_balanced || self.shape.len() > 1) => {
                Ok(Task::Classification)
            }
            _ => Err(self.error(format!(
                "the labels are {distinct} different whole numbers, which could be classes or \
                 quantities; give --task classification or --task regression"
            ))),
        }
    }
}
