//! One class or category under several spellings, in one source or across two.

use std::collections::{HashMap, HashSet};

use gengap_core::{Result, bail};
use gengap_formats::table::folded;

use crate::Spelling;

/// The spelling that each of `texts` takes: a `known` one, or else the commonest of its kind.
pub(crate) fn unified(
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
        other if rule.is_none() && may_be_two_codes(text, other) => bail!(
            "{text:?} and {other:?} differ only in letter case, which can matter in a code; give \
             --spelling loose if they are one, or --spelling exact if they are two"
        ),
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
