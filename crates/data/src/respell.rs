//! Giving a source's classes and categories the spelling that training had.

use std::collections::HashSet;
use std::sync::Arc;

use gengap_core::model::Preprocessing;
use gengap_core::record::Warning;
use gengap_core::{Error, Result, bail, warn};

use crate::spelling::unified;
use crate::{Examples, ReadOptions};

impl Examples {
    /// Gives classes, categories and targets the spelling and the order that `known` has.
    pub(crate) fn respell(
        &mut self,
        known: Option<&Preprocessing>,
        options: &ReadOptions,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let (nothing, origin) = (Preprocessing::default(), self.origin.clone());
        let (known, mut merged) = (known.unwrap_or(&nothing), 0);
        for index in 0..self.columns().len() {
            let column = &self.columns()[index];
            if column.categories.is_empty() {
                continue;
            }
            let in_column =
                |error: Error| error.in_file(&origin).at(format!("column {:?}", column.name));
            let mut texts: Vec<_> = column.categories.iter().map(|text| (&**text, 0)).collect();
            let codes = self.rows.iter().map(|&row| self.floats_of(row)[index]);
            codes.filter(|code| !code.is_nan()).for_each(|code| texts[code as usize].1 += 1);
            let earlier = known.columns.get(index).map_or(&[][..], |column| &column.categories);
            let spelt = unified(&texts, earlier, options.spelling).map_err(in_column)?;
            if !earlier.is_empty() && !options.allow_new_categories {
                check_familiar(&texts, &spelt, earlier).map_err(in_column)?;
            }
            merged += spelt.iter().zip(&texts).filter(|(new, old)| *new != old.0).count();
            if let Some(table) = &mut self.table {
                Arc::make_mut(table).columns[index].categories = spelt;
            }
        }
        if let Some(labels) = self.labels.as_mut().map(Arc::make_mut) {
            let in_file = |error: Error| error.in_file(&origin);
            merged += labels.respell(&known.classes, options.spelling).map_err(in_file)?;
            labels.arrange(&known.targets).map_err(in_file)?;
        }
        if merged > 0 {
            warn!(
                warnings,
                Reading,
                "{}: other spellings of a class or category ({merged}) were merged; --spelling \
                 exact keeps them apart",
                self.name()
            );
        }
        Ok(())
    }
}

/// A few new categories are natural. Where most rows have one, the column is coded in another way.
fn check_familiar(texts: &[(&str, usize)], spelt: &[String], known: &[String]) -> Result<()> {
    let familiar: HashSet<&String> = known.iter().collect();
    let strange = texts.iter().zip(spelt).filter(|(_, spelt)| !familiar.contains(spelt));
    let strange: Vec<_> = strange.map(|(text, _)| *text).collect();
    let rows = |texts: &[(&str, usize)]| texts.iter().map(|it| it.1).sum::<usize>();
    match strange.iter().max_by_key(|it| it.1) {
        Some((text, _)) if 3 * rows(&strange) > rows(texts) => bail!(
            "many rows have a text that training never had, such as {text:?} (it had {}); spell \
             them as it did, or give --allow-new-categories",
            crate::labels::listed(known)
        ),
        _ => Ok(()),
    }
}
