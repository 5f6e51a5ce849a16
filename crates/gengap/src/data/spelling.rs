//! One class or category under several spellings, in one source or across two.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gengap_core::model::Preprocessing;
use gengap_formats::table::folded;

use super::{Examples, ReadOptions, Spelling};
use crate::{Error, Result};

/// The spelling that each of `texts` takes: a `known` one, or else the commonest of its kind.
pub(super) fn unified(
    texts: &[(&str, usize)],
    known: &[String],
    rule: Option<Spelling>,
) -> Result<Vec<String>> {
    let mut by_count = texts.to_vec();
    by_count.sort_by_key(|&(text, count)| (std::cmp::Reverse(count), text));
    let mut chosen = HashMap::new();
    for text in known.iter().map(String::as_str).chain(by_count.iter().map(|it| it.0)) {
        chosen.entry(folded(text)).or_insert(text);
    }
    let known: HashSet<&str> = known.iter().map(String::as_str).collect();
    let spelling = |&(text, _): &(&str, usize)| match chosen[&folded(text)] {
        _ if known.contains(text) || rule == Some(Spelling::Exact) => Ok(text.to_owned()),
        other if rule.is_none() && may_be_two_codes(text, other) => Err(Error::input(format!(
            "{text:?} and {other:?} differ only in letter case, which can matter in a code; give \
             --spelling loose if they are one, or --spelling exact if they are two"
        ))),
        other => Ok(other.to_owned()),
    };
    texts.iter().map(spelling).collect()
}

/// Letter case tells `a` from `A`, the genotype `AaBb` from `AABB` and the rating `Aaa` from `AAA`.
fn may_be_two_codes(one: &str, other: &str) -> bool {
    let letters = |text: &str| text.chars().filter(char::is_ascii_alphabetic).collect::<String>();
    let (own, lower) = (letters(one), letters(one).to_lowercase());
    let is_doubled = lower.as_bytes().chunks(2).all(|pair| pair[0] == pair[pair.len() - 1]);
    let is_symbol = one.is_ascii() && one.len() <= 2 && !["no", "ok"].contains(&&*lower);
    own != letters(other) && (is_symbol || is_doubled && one.len() == own.len())
}

impl Examples {
    /// Gives classes, categories and targets the spelling and the order that `known` has.
    pub(super) fn respell(
        &mut self,
        known: Option<&Preprocessing>,
        options: &ReadOptions,
        warnings: &mut Vec<String>,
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
            warnings.push(format!(
                "{}: other spellings of a class or category ({merged}) were merged; --spelling \
                 exact keeps them apart",
                self.name()
            ));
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
        Some((text, _)) if 3 * rows(&strange) > rows(texts) => Err(Error::input(format!(
            "many rows have a text that training never had, such as {text:?} (it had {}); spell \
             them as it did, or give --allow-new-categories",
            super::labels::listed(known)
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_of_the_pen_are_merged_and_codes_are_asked_about() {
        let spelt =
            |one, other| unified(&[(one, 1), (other, 2)], &[], None).map(|it| it[0].clone());
        for other in ["Café", "ca fé", "café.", "cafe\u{301}", "ｃａｆé"] {
            assert_eq!(spelt(other, "café").unwrap(), "café");
        }
        assert_eq!([spelt("cafe", "café").unwrap(), spelt("NO", "no").unwrap()], ["cafe", "no"]);
        for (one, other) in [("a", "A"), ("Aa", "AA"), ("AaBb", "AABB"), ("Aaa", "AAA")] {
            assert!(spelt(one, other).is_err(), "{one}");
        }
    }
}
