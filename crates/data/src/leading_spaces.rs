//! Tokens in a table of predictions that differ only by the space before a word.

use gengap_core::{Result, bail};

use crate::Spelling;
use crate::sheet::Entry;

/// For each predictor and then the labels, which cells start with a space.
pub(crate) struct LeadingSpaces(Vec<Vec<bool>>);

impl LeadingSpaces {
    pub fn new(predictors: usize) -> Self {
        Self(vec![Vec::new(); predictors + 1])
    }

    pub fn push(&mut self, cells: &[Entry]) {
        for (flags, entry) in self.0.iter_mut().zip(cells) {
            flags.push(entry.padded.is_some_and(|it| it.strip_prefix(' ') == Some(&entry.text())));
        }
    }

    /// Counts as `errors` the predictions of column `at` that such a space tells from their labels.
    /// One that starts all of a column's cells, or none of the other's, is only the file's layout.
    pub fn settle(&self, at: usize, errors: &mut [f64], rule: Option<Spelling>) -> Result<()> {
        let (own, labels) = (&self.0[at], &self.0[self.0.len() - 1]);
        let is_mixed = |flags: &[bool]| flags.contains(&true) && flags.contains(&false);
        if !(is_mixed(own) && is_mixed(labels)) || rule == Some(Spelling::Loose) {
            return Ok(());
        }
        for (row, error) in errors.iter_mut().enumerate() {
            if own[row] != labels[row] && *error == 0.0 && rule.is_none() {
                bail!(
                    "in example {} it differs from the label only by a leading space, as two tokens may; \
                     give --spelling exact if those are two classes, or else --spelling loose",
                    row + 1
                );
            }
            *error = error.max(f64::from(own[row] != labels[row]));
        }
        Ok(())
    }
}
