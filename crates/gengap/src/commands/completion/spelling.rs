//! One user or item under two spellings, in one file or across two.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gengap_completion::{Census, Ids, Ratings};
use gengap_core::record::Warning;
use gengap_core::{bail, warn};
use gengap_formats::table::folded;
use itertools::Itertools;

use crate::Result;

const ROLES: [&str; 2] = ["user", "item"];
/// If merging spellings would give this many pairs two ratings, and no pair has two, they are two ids.
const CLEAR_DISPUTES: usize = 3;

/// Gives each id its commonest spelling.
pub fn unify(ratings: &mut Arc<Ratings>, warnings: &mut Vec<Warning>) -> Result<()> {
    for (side, role) in ROLES.into_iter().enumerate() {
        let ids = ratings.ids()[side];
        check_padding(ratings, side)?;
        let keys: Vec<_> = ids.iter().map(folded).collect();
        let merged = ids.count() - keys.iter().collect::<HashSet<_>>().len();
        if merged == 0 || are_case_sensitive(ids) {
            continue;
        }
        let mut counts: HashMap<&str, usize> = HashMap::new();
        ratings
            .iter()
            .for_each(|(user, item, _)| *counts.entry([user, item][side]).or_default() += 1);
        let mut commonest = HashMap::new();
        for (id, key) in ids.iter().zip(&keys) {
            let best = commonest.entry(key).or_insert(id);
            *best = if counts[id] > counts[*best] { id } else { *best };
        }
        let names: Vec<&str> = keys.iter().map(|key| commonest[key]).collect();
        let unified = ratings.renamed(side, &names)?;
        let [before, after] = [&**ratings, &unified].map(|it| Census::of(it).disputed);
        if before == 0 && after >= CLEAR_DISPUTES {
            continue;
        }
        let changed = ids.iter().zip(&names).find(|(id, name)| id != *name);
        if let Some((id, name)) = changed.filter(|_| after > before) {
            bail!(
                "{role}s such as {id:?} and {name:?} differ only in spelling, yet as one they \
                 would give a pair two ratings; spell them alike, or give --exact-ids if they are two"
            );
        }
        warn!(
            warnings,
            Reading,
            "other spellings of a {role}'s id ({merged}) were merged; --exact-ids keeps them apart"
        );
        *ratings = Arc::new(unified);
    }
    Ok(())
}

fn is_padded(id: &str) -> bool {
    id.len() > 1 && id.starts_with('0')
}

/// The digits of a whole number, without leading zeros.
fn bare(id: &str) -> Option<&str> {
    id.bytes().all(|it| it.is_ascii_digit()).then(|| id.trim_start_matches('0'))
}

/// Refuses ids such as `007` and `7` that give the same ratings, as where two exports were joined.
fn check_padding(ratings: &Ratings, side: usize) -> Result<()> {
    let ids = ratings.ids()[side];
    if !ids.iter().any(is_padded) {
        return Ok(());
    }
    let names: Vec<&str> =
        ids.iter().map(|id| bare(id).filter(|it| !it.is_empty()).unwrap_or(id)).collect();
    let [before, after] = [ratings, &ratings.renamed(side, &names)?].map(Census::of);
    let agreed = after.copies.len() - before.copies.len();
    if agreed >= CLEAR_DISPUTES && agreed > 2 * after.disputed.saturating_sub(before.disputed) {
        let role = ROLES[side];
        bail!(
            "some {role}s stand both with leading zeros and without, and give the same ratings; \
             write them alike, or give --exact-ids if they are two"
        );
    }
    Ok(())
}

/// Whether the ids look like base-62 codes, in which letter case matters.
fn are_case_sensitive(ids: &Ids) -> bool {
    let has_hump = |id: &&str| {
        id.as_bytes()
            .windows(2)
            .any(|two| two[0].is_ascii_lowercase() && two[1].is_ascii_uppercase())
    };
    let is_code = |id: &str| id.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
    // Names such as `userAnn` have a hump too, but all start alike.
    let starts: HashSet<_> = ids.iter().filter(has_hump).map(|id| id.as_bytes()[0]).collect();
    starts.len() > 2
        && ids.iter().all(is_code)
        && 10 * ids.iter().filter(has_hump).count() > ids.count()
}

/// Gives the ids of a later file the spelling that they have among the `known` ones.
pub fn respell(later: &mut Arc<Ratings>, known: [&Ids; 2]) -> Result<()> {
    check_later(later, known)?;
    for (side, known) in known.into_iter().enumerate() {
        let ids = later.ids()[side];
        let spelt = |id| known.find_like(id).map_or(id, |number| known.get(number));
        let names: Vec<&str> = ids.iter().map(spelt).collect();
        if !ids.iter().eq(names.iter().copied()) {
            *later = Arc::new(later.renamed(side, &names)?);
        }
    }
    Ok(())
}

/// Refuses later ids that would pass for strangers because a spreadsheet took their leading zeros, or
/// for their neighbours.
pub fn check_numbering(later: &Ratings, known: [&Ids; 2]) -> Result<()> {
    if is_shifted(later.ids(), known) {
        bail!(
            "of its ids and the training data's, the ones count from 0 and the others from 1, as a \
             matrix and its MatrixMarket file do; number both alike"
        );
    }
    for ((own, known), role) in later.ids().into_iter().zip(known).zip(ROLES) {
        if own.iter().any(is_padded) == known.iter().any(is_padded) {
            continue;
        }
        let numbers: HashMap<_, _> = known.iter().filter_map(|id| Some((bare(id)?, id))).collect();
        let mut unseen = own.iter().filter(|id| known.find_like(id).is_none());
        if let Some((id, like)) = unseen.find_map(|id| Some((id, numbers.get(bare(id)?)?))) {
            bail!(
                "{role} {id:?} was unseen in training, which had {like:?}; give both files the same \
                 leading zeros, or complete with --exact-ids if these are two {role}s"
            );
        }
    }
    Ok(())
}

/// As [`check_numbering`], and refuses a file whose users and items have changed places.
pub fn check_later(later: &Ratings, known: [&Ids; 2]) -> Result<()> {
    check_numbering(later, known)?;
    let found = |own: usize, among: usize| {
        later.ids()[own].iter().filter(|id| known[among].find_like(id).is_some()).count()
    };
    // Some ids are new to training either way.
    let is_crossed = [0, 1].iter().all(|&it| 10 * found(it, 1 - it) >= 7 * later.shape()[it]);
    if is_crossed && 2 * (found(0, 0) + found(1, 1)) < later.shape().iter().sum() {
        bail!(
            "its users are the training data's items, and its items the users; give it the \
             training file's header, or its order of columns"
        );
    }
    Ok(())
}

/// Whether one file's users and items count from 0, and the other's from 1.
fn is_shifted(own: [&Ids; 2], known: [&Ids; 2]) -> bool {
    let ends = |ids: &Ids| {
        let numbers = ids.iter().map(str::parse::<u64>);
        numbers.process_results(|it| it.minmax().into_option()).ok().flatten()
    };
    let side = |at: usize| ends(own[at]).zip(ends(known[at]));
    let Some(sides) = side(0).zip(side(1)).map(<[_; 2]>::from) else { return false };
    // A few pairs need not reach either end. A number past the last, or a 0 with few others, may be a newcomer's.
    let is_lower = sides.iter().all(|(own, known)| known.0 == 1 && own.1 < known.1)
        && sides.iter().zip(own).any(|((ends, _), ids)| ends.0 == 0 && ids.count() > 2);
    is_lower || sides.iter().all(|(own, known)| (own.0, known.0) == (1, 0) && own.1 - 1 == known.1)
}
