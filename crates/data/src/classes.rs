//! How labels become classes or targets.

use std::collections::HashMap;

use gengap_core::{Dataset, Result, Targets, bail};
use indexmap::{IndexMap, IndexSet};

use crate::Examples;
use crate::labels::{Class, MAX_CLASSES, listed};

/// As a share of the targets' deviation. It moves a squared error by 1% where R² is 0.9999.
const MOST_ROUNDING: f64 = 1e-3;

impl Examples {
    pub(crate) fn class(&self, row: usize) -> Result<Class<'_>> {
        self.labels()?.class(row).ok_or_else(|| {
            self.error_at(row, "its labels are not one-hot; for targets, give --task regression")
        })
    }

    /// Refuses a file that gives a class another number than `train`'s does.
    pub(crate) fn check_numbered_as(&self, train: &Self) -> Result<()> {
        let [own, known] =
            [self, train].map(|it| it.table.as_ref().map_or(&[][..], |it| &it.classes));
        let places: HashMap<&String, usize> = known.iter().zip(0..).collect();
        match own.iter().zip(0..).find(|(name, at)| places.get(name).is_some_and(|it| it != at)) {
            Some((name, at)) => Err(self.error(format!(
                "the class {name:?} has the index {at} here, and {} in training; give both the same classes",
                places[name]
            ))),
            None => Ok(()),
        }
    }

    /// Each example's class as an index from `index_of`, whose error is given its place.
    pub(crate) fn class_targets(
        &self,
        count: usize,
        index_of: impl Fn(&Class) -> Result<usize, String>,
    ) -> Result<Targets> {
        self.labels()?.check_codes().map_err(|error| error.in_file(&self.origin))?;
        if let width @ 2.. = self.labels()?.width
            && width < count
        {
            return Err(self.error(format!(
                "its one-hot labels have {width} columns, and there are {count} classes; give each class a column"
            )));
        }
        let label = |&row: &usize| {
            let class = self.class(row)?;
            index_of(&class).map(|index| index as u32).map_err(|cause| {
                let spelled = self.labels().map(|labels| labels.spelling(&class));
                self.error_at(row, format!("label {:?} {cause}", spelled.unwrap_or_default()))
            })
        };
        Ok(Targets::Classes { labels: self.rows.iter().map(label).collect::<Result<_>>()?, count })
    }

    pub(crate) fn value_targets(&self) -> Result<Targets> {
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
        for output in 0..labels.width {
            self.check_precision(self.rows.iter().map(|&row| labels.row(row)[output]))?;
        }
        Ok(Targets::Values { values, width: labels.width })
    }

    /// Refuses targets whose variation a network's 32 bits would lose, as they do that of Unix times.
    fn check_precision(&self, targets: impl ExactSizeIterator<Item = f64> + Clone) -> Result<()> {
        let count = targets.len() as f64;
        let mean = targets.clone().sum::<f64>() / count;
        let size = |of: &dyn Fn(f64) -> f64| {
            (targets.clone().map(|it| of(it).powi(2)).sum::<f64>() / count).sqrt()
        };
        let (spread, rounding) = (size(&|it| it - mean), size(&|it| it - f64::from(it as f32)));
        if count >= 10.0 && spread > 1e-12 * mean.abs() && rounding > MOST_ROUNDING * spread {
            return Err(self.error(format!(
                "the targets vary only in their last digits, which a network's 32 bits would lose; \
                 subtract a round number near {mean:.0} from them"
            )));
        }
        Ok(())
    }
}

/// The classes of all of `parts` in sorted order, each as it is first written.
pub(crate) fn classes_of<'a>(parts: impl Iterator<Item = &'a Examples>) -> Result<Vec<String>> {
    let mut classes = IndexMap::new();
    for part in parts {
        let labels = part.labels()?;
        labels.check_codes().map_err(|error| error.in_file(&part.origin))?;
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

/// Warnings of classes that training can hardly learn.
pub(crate) fn rare_classes(train: &Dataset) -> Vec<String> {
    let Targets::Classes { labels, count } = train.targets() else { return Vec::new() };
    let mut sizes = vec![0; *count];
    labels.iter().for_each(|&label| sizes[label as usize] += 1);
    let of_size = |size| Some(sizes.iter().filter(|&&own| own == size).count()).filter(|&n| n > 0);
    let lone = of_size(1).filter(|_| labels.len() >= 10 * count);
    let warnings = [
        of_size(0).map(|some| format!("no training example is of {some} of the {count} classes")),
        lone.map(|some| format!("{some} of the {count} classes have a single training example")),
    ];
    warnings.into_iter().flatten().collect()
}

/// How labels become targets.
pub(crate) enum Coding {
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
pub(crate) fn check_present(wanted: &[String], present: &[String]) -> Result<()> {
    let known: IndexSet<_> = present.iter().map(|text| Class::spelled(text)).collect();
    match wanted.iter().find(|text| !known.contains(&Class::spelled(text))) {
        None => Ok(()),
        Some(absent) => {
            bail!("--classes names {absent:?}, and the classes are {}", listed(present))
        }
    }
}
