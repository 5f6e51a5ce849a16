//! Labels as they were written, and how they become classes or targets.

use std::collections::HashMap;

use gengap_core::{Dataset, Targets};
use gengap_formats::table::Cell;
use indexmap::{IndexMap, IndexSet};
use unicode_normalization::UnicodeNormalization;

use super::Examples;
use crate::{Error, Result};

pub(super) const MAX_CLASSES: usize = 100_000;

#[derive(Clone, Default)]
pub(super) struct Labels {
    /// `width` for each example. NaN is a missing label.
    pub values: Vec<f64>,
    pub width: usize,
    /// The examples whose label is a word, with its index in `words`.
    worded: HashMap<usize, usize>,
    words: IndexSet<String>,
    /// How each number was first written, by its bits.
    spellings: HashMap<u64, String>,
}

/// What makes two labels the same class: `3` and `3.0` are. Numbers sort before words.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class<'a> {
    Number(u64),
    Word(&'a str),
}

impl<'a> Class<'a> {
    pub fn spelled(text: &'a str) -> Self {
        match Cell::of(text) {
            Cell::Number(number) => Self::of(number),
            _ => Self::Word(text.trim()),
        }
    }

    fn of(number: f64) -> Self {
        // Adding zero turns −0 into 0.
        Self::Number((number + 0.0).to_bits())
    }

    pub fn number(&self) -> Option<f64> {
        if let Self::Number(bits) = self { Some(f64::from_bits(*bits)) } else { None }
    }

    pub fn order(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::Word(a), Self::Word(b)) => a.cmp(b),
            _ => {
                let place = |class: &Self| class.number().unwrap_or(f64::INFINITY);
                place(self).total_cmp(&place(other))
            }
        }
    }
}

impl Labels {
    pub fn of_numbers(mut values: Vec<f64>, width: usize) -> Self {
        values.iter_mut().filter(|value| !value.is_finite()).for_each(|value| *value = f64::NAN);
        Self { values, width, ..Self::default() }
    }

    pub fn of_texts(texts: impl IntoIterator<Item = String>) -> Self {
        let mut labels = Self::of_numbers(Vec::new(), 1);
        texts.into_iter().for_each(|text| labels.push(Cell::of(&text), text.trim()));
        labels
    }

    pub fn push(&mut self, cell: Cell, text: &str) {
        self.values.push(match cell {
            Cell::Missing => f64::NAN,
            Cell::Number(number) => {
                if self.spellings.len() <= MAX_CLASSES {
                    self.spellings.entry((number + 0.0).to_bits()).or_insert_with(|| text.into());
                }
                number
            }
            Cell::Text => {
                let known = self.words.get_index_of(text);
                let word = known.unwrap_or_else(|| self.words.insert_full(text.to_owned()).0);
                self.worded.insert(self.values.len(), word);
                0.0
            }
        });
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn is_missing(&self, row: usize) -> bool {
        self.row(row).iter().any(|value| value.is_nan())
    }

    /// Whether the labels are numbers with fractions, but for a few stray words.
    pub fn suggest_regression(&self) -> bool {
        2 * self.worded.len() < self.values.len()
            && self.values.iter().any(|value| value.fract().abs() > 0.0)
    }

    /// The first label that is a word, if most are numbers.
    pub fn stray_word(&self) -> Option<(usize, &str)> {
        let (&row, &word) = self.worded.iter().min()?;
        (2 * self.worded.len() < self.values.len()).then(|| (row, self.words[word].as_str()))
    }

    /// `None` for several numbers that are not one-hot.
    fn class(&self, row: usize) -> Option<Class<'_>> {
        match (self.worded.get(&row), self.row(row)) {
            (Some(&word), _) => Some(Class::Word(&self.words[word])),
            (None, &[number]) => Some(Class::of(number)),
            (None, numbers) => {
                let hot = numbers.iter().position(|&number| number == 1.0)?;
                let others = numbers.iter().filter(|&&number| number != 0.0).count() - 1;
                (others == 0).then(|| Class::of(hot as f64))
            }
        }
    }

    pub fn spelling(&self, class: &Class) -> String {
        match class {
            Class::Word(word) => word.to_string(),
            Class::Number(bits) => {
                let written = self.spellings.get(bits).cloned();
                written.unwrap_or_else(|| f64::from_bits(*bits).to_string())
            }
        }
    }
}

impl Examples {
    pub(super) fn class(&self, row: usize) -> Result<Class<'_>> {
        self.labels()?.class(row).ok_or_else(|| {
            self.error_at(row, "its labels are not one-hot; for targets, give --task regression")
        })
    }

    /// Each example's class as an index from `index_of`, whose error is given its place.
    pub(super) fn class_targets(
        &self,
        count: usize,
        index_of: impl Fn(&Class) -> Result<usize, String>,
    ) -> Result<Targets> {
        let label = |&row: &usize| {
            let class = self.class(row)?;
            index_of(&class).map(|index| index as u32).map_err(|cause| {
                let spelled = self.labels().map(|labels| labels.spelling(&class));
                self.error_at(row, format!("label {:?} {cause}", spelled.unwrap_or_default()))
            })
        };
        Ok(Targets::Classes { labels: self.rows.iter().map(label).collect::<Result<_>>()?, count })
    }

    pub(super) fn value_targets(&self) -> Result<Targets> {
        let labels = self.labels()?;
        let mut values = Vec::with_capacity(self.rows.len() * labels.width);
        for &row in &self.rows {
            if let Some(&word) = labels.worded.get(&row) {
                let word = &labels.words[word];
                return Err(self.error_at(row, format!("the target {word:?} is not a number")));
            }
            if let Some(huge) = labels.row(row).iter().find(|&&value| (value as f32).is_infinite())
            {
                return Err(self.error_at(row, format!("the target {huge:e} is too large")));
            }
            values.extend(labels.row(row).iter().map(|&value| value as f32));
        }
        Ok(Targets::Values { values, width: labels.width })
    }
}

/// The classes of all of `parts` in sorted order, each as it is first written.
pub(super) fn classes_of<'a>(parts: impl Iterator<Item = &'a Examples>) -> Result<Vec<String>> {
    let mut classes = IndexMap::new();
    for part in parts {
        let labels = part.labels()?;
        for &row in &part.rows {
            classes.entry(part.class(row)?).or_insert_with_key(|class| labels.spelling(class));
            if classes.len() > MAX_CLASSES {
                return Err(part.error(format!(
                    "there are over {MAX_CLASSES} classes; give --task regression, or another --label"
                )));
            }
        }
    }
    classes.sort_by(|a, _, b, _| a.order(b));
    Ok(classes.into_values().collect())
}

/// Warnings of classes that may be slips of the pen.
pub(super) fn odd_classes(train: &Dataset, classes: &[String]) -> Vec<String> {
    let Targets::Classes { labels, .. } = train.targets() else { return Vec::new() };
    let mut sizes = vec![0; classes.len()];
    labels.iter().for_each(|&label| sizes[label as usize] += 1);
    let of_size = |size: usize| {
        let found = classes.iter().zip(&sizes).filter(|(_, own)| **own == size);
        Some(listed(&found.map(|(class, _)| class.clone()).collect::<Vec<_>>()))
            .filter(|list| !list.is_empty())
    };
    let lone = of_size(1).filter(|_| labels.len() >= 10 * classes.len());
    let warnings = [
        of_size(0).map(|list| format!("no training example is of these classes: {list}")),
        lone.map(|list| format!("these classes have a single training example: {list}")),
        lookalikes(classes).map(|[a, b]| format!("labels {a:?} and {b:?} are different classes")),
    ];
    warnings.into_iter().flatten().collect()
}

/// Two of `texts` that differ only in letter case, spacing, a final period or Unicode form.
pub(super) fn lookalikes<'a>(
    texts: impl IntoIterator<Item = &'a String>,
) -> Option<[&'a String; 2]> {
    let mut seen = HashMap::new();
    texts.into_iter().find_map(|text| {
        let plain = text.nfkc().collect::<String>().to_lowercase();
        let folded: String = plain.trim_end_matches('.').split_whitespace().collect();
        seen.insert(folded, text).map(|earlier| [earlier, text])
    })
}

/// The first few of `classes`, for a message.
pub(super) fn listed(classes: &[String]) -> String {
    let shown = classes[..classes.len().min(12)].join(", ");
    if classes.len() > 12 { format!("{shown}, …") } else { shown }
}

/// How labels become targets.
pub(super) enum Coding {
    Values,
    /// By their place among these.
    Classes(Vec<String>),
    /// Labels are the indices of this many outputs.
    Indices(usize),
}

impl Coding {
    pub fn targets(&self, examples: &Examples) -> Result<Targets> {
        match self {
            Self::Values => examples.value_targets(),
            Self::Classes(classes) => {
                let known: IndexSet<_> = classes.iter().map(|text| Class::spelled(text)).collect();
                examples.class_targets(classes.len(), |class| {
                    known.get_index_of(class).ok_or_else(|| {
                        let classes = listed(classes);
                        format!("is none of the model's classes ({classes}); see --classes")
                    })
                })
            }
            &Self::Indices(outputs) => examples.class_targets(outputs, |class| {
                let index = class.number().filter(|n| n.fract() == 0.0 && *n >= 0.0);
                index.map(|n| n as usize).filter(|&index| index < outputs).ok_or_else(|| {
                    format!(
                        "is not one of the model's classes, which count from 0 to {}; see \
                         --classes and --task",
                        outputs - 1
                    )
                })
            }),
        }
    }
}

/// Refuses a class in `wanted` that no example has.
pub(super) fn check_present(wanted: &[String], present: &[String]) -> Result<()> {
    let known: IndexSet<_> = present.iter().map(|text| Class::spelled(text)).collect();
    match wanted.iter().find(|text| !known.contains(&Class::spelled(text))) {
        None => Ok(()),
        Some(absent) => Err(Error::input(format!(
            "--classes names {absent:?}, and the classes are {}",
            listed(present)
        ))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn slips_of_the_pen_look_alike() {
        let looks_alike = |other: &str| super::lookalikes(&["café".into(), other.into()]).is_some();
        assert!(["Café", "ca fé", "café.", "cafe\u{301}", "ｃａｆé"].into_iter().all(looks_alike));
        assert!(!["cafe", "café+"].into_iter().any(looks_alike));
    }
}
