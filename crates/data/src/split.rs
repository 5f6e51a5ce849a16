//! Which examples are trained on and which are tested on, so that none is on both sides.

use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};

use gengap_core::random::{Stream, permutation, stream};
use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Result, Targets, warn};

use crate::copies::{has_copies, lopsided};
use crate::keys::{Key, inputs_of};
use crate::loss_groups::UnnamedIds;
use crate::options::IF_NATURAL;
use crate::repeats::Repeats;
use crate::seen::{Seen, distinct, overlap};
use crate::shared_ids::LabelledIds;
use crate::windows::Windows;
use crate::{DataOptions, Examples, Source, is_named};

const TEST_FRACTION: f64 = 0.2;
pub(crate) const GROUPED: &str = "the examples come in small groups of near copies, as one \
    patient's rows or jittered copies do, so they are not independent; name the groups with --group";

/// What examples are read for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Train,
    /// Training together with a certificate.
    Certify,
    /// Measuring a model, which has seen these examples.
    Measure(Option<&'a Seen>),
    /// Measuring a run on those of the examples that it was trained and tested on.
    Recall {
        seen: &'a Seen,
        has_new_test: bool,
    },
    /// A hold-out certificate. The last part is the held-out one.
    Holdout,
}

/// Examples, with the key and the target of each of their source's rows that was in use at first.
#[derive(Clone)]
pub(crate) struct Part {
    examples: Examples,
    /// Whether they are a named set's, which is known to be shuffled and is used as published.
    is_named: bool,
    /// The places in `keys` and `targets` of the examples still in use, in the order to use them.
    places: Vec<usize>,
    keys: Vec<Key>,
    targets: Targets,
}

impl Part {
    pub fn new(examples: Examples, targets: Targets, source: Option<&Source>) -> Self {
        let is_named = source.is_some_and(|source| is_named(&source.to_string()));
        let keys = examples.keys(&targets);
        Self { places: (0..keys.len()).collect(), examples, is_named, keys, targets }
    }

    pub fn keys(&self) -> Vec<Key> {
        self.places.iter().map(|&place| self.keys[place]).collect()
    }

    /// The source's row of each example in use.
    pub fn rows(&self) -> Vec<usize> {
        self.places.iter().map(|&place| self.examples.rows[place]).collect()
    }

    pub fn groups(&self) -> Vec<u64> {
        self.rows().into_iter().filter_map(|row| self.examples.groups.get(row).copied()).collect()
    }

    /// What came beside the examples in use, and may name their groups.
    pub fn ids(&self) -> UnnamedIds {
        UnnamedIds::of(&self.examples.ids, &self.rows())
    }

    /// Leaves out the examples of these groups, and says how many they were. If that would leave
    /// none, all stay.
    fn without(&mut self, groups: &HashSet<u64>) -> usize {
        let own = self.groups();
        let kept = Vec::from_iter((0..own.len()).filter(|&at| !groups.contains(&own[at])));
        let shared = own.len() - kept.len();
        if !kept.is_empty() && shared > 0 {
            self.keep(kept);
        }
        shared
    }

    /// The examples in use, in the source's order; their targets; and the order to use them in.
    pub fn finish(mut self) -> (Examples, Targets, Option<Vec<usize>>) {
        let wanted = (!self.places.is_sorted()).then(|| self.places.clone());
        self.places.sort_unstable();
        let order = wanted.map(|wanted| {
            wanted.iter().filter_map(|place| self.places.binary_search(place).ok()).collect()
        });
        self.examples.rows = self.places.iter().map(|&place| self.examples.rows[place]).collect();
        (self.examples, self.targets.select(&self.places), order)
    }

    fn has_copies(&self) -> bool {
        has_copies(&self.examples, &self.keys, &self.targets)
    }

    /// Keeps the examples at these indices of `places`.
    fn keep(&mut self, mut kept: Vec<usize>) {
        kept.sort_unstable();
        self.places = kept.into_iter().map(|index| self.places[index]).collect();
    }

    /// Keeps one example of each input. Which one is left to chance, since their labels may differ.
    fn count_once(&mut self, warnings: &mut Vec<Warning>) -> Result<()> {
        if let Some(sign) = lopsided(&self.keys, &self.targets, !self.examples.groups.is_empty()) {
            return Err(self.examples.error(format!(
                "{sign}, and may be a common case or copies; remove them if they are copies, and {IF_NATURAL}"
            )));
        }
        let (count, mut met) = (self.places.len(), HashSet::new());
        let mut order = permutation(count, &mut stream(0, "copy to keep", 0));
        order.retain(|&index| met.insert(self.keys[self.places[index]].input()));
        let (name, copies) = (self.examples.name().to_string(), count - order.len());
        warn!(
            warnings,
            Repeats,
            "{name}: {copies} of the {count} examples are copies of others, and each counts once; \
             {IF_NATURAL}"
        );
        self.keep(order);
        Ok(())
    }

    /// Moves a random `fraction` of the examples, and at least one, to a new part.
    fn hold_out(&mut self, fraction: f64, seed: u64) -> Result<Self> {
        let count = self.places.len();
        if count < 2 {
            return Err(self.examples.error("one example cannot be split; give --test-fraction 0"));
        }
        let (groups, mut draws) = (self.groups(), stream(seed, "test-split", 0));
        let (mut order, held) = shuffled_units(count, &groups, &mut draws, |units| {
            ((units as f64 * fraction).round() as usize).clamp(1, units.max(2) - 1)
        });
        if held == count {
            return Err(self.examples.error("one group cannot be split; see --group"));
        }
        let mut test = self.clone();
        self.keep(order.split_off(held));
        test.keep(order);
        Ok(test)
    }

    /// Keeps the examples that have these keys, in their order. Says whether none was missing.
    fn recall(&mut self, wanted: &[Key], taken: &[usize]) -> bool {
        let taken: HashSet<&usize> = taken.iter().collect();
        let mut places: HashMap<Key, Vec<usize>> = HashMap::new();
        for place in (0..self.keys.len()).rev().filter(|place| !taken.contains(place)) {
            places.entry(self.keys[place]).or_default().push(place);
        }
        self.places = wanted.iter().filter_map(|key| places.get_mut(key)?.pop()).collect();
        self.places.len() == wanted.len()
    }

    /// Applies `--limit`.
    fn limit(
        &mut self,
        options: &DataOptions,
        seed: u64,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let count = self.places.len();
        let Some(limit) = options.limit.filter(|&limit| limit != count) else { return Ok(()) };
        if limit > count {
            warn!(warnings, NoEffect, "--limit is {limit}, but only {count} examples are left");
        } else if options.shuffled || self.is_named {
            if options.shuffled && is_sorted(&self.targets.select(&self.places), limit) {
                return Err(self.examples.error(format!(
                    "its first {limit} labels are unlike the rest, so it is sorted and they are no \
                     random sample; leave out --shuffled, and --limit draws one"
                )));
            }
            self.places.truncate(limit);
        } else {
            // A larger limit keeps the same examples, and some more.
            self.keep(permutation(count, &mut stream(seed, "limit", 0))[..limit].to_vec());
        }
        Ok(())
    }
}

/// `0..count` in a random order in which each group stays together, and how many of them make up
/// the first units, whose number `take` gives from that of all. Without groups an example is a unit.
pub(crate) fn shuffled_units(
    count: usize,
    groups: &[u64],
    draws: &mut Stream,
    take: impl Fn(usize) -> usize,
) -> (Vec<usize>, usize) {
    if groups.is_empty() {
        return (permutation(count, draws), take(count));
    }
    let mut members: IndexMap<u64, Vec<usize>> = IndexMap::new();
    groups.iter().enumerate().for_each(|(at, &group)| members.entry(group).or_default().push(at));
    let order = permutation(members.len(), draws);
    let first = order[..take(members.len())].iter().map(|&unit| members[unit].len()).sum();
    (order.iter().flat_map(|&unit| members[unit].iter().copied()).collect(), first)
}

/// Whether some class, or the upper half of the targets, is much commoner or rarer in the first
/// `head` examples than in a random sample.
fn is_sorted(targets: &Targets, head: usize) -> bool {
    let (labels, count) = match targets {
        Targets::Classes { labels, count } => (labels.clone(), *count),
        Targets::Values { values, width } => {
            let first = || values.iter().step_by(*width).map(|&value| f64::from(value));
            let mean = first().sum::<f64>() / first().count() as f64;
            (first().map(|value| u32::from(value > mean)).collect(), 2)
        }
    };
    let mut sizes = vec![[0.0_f64; 2]; count];
    labels
        .iter()
        .enumerate()
        .for_each(|(at, &it)| sizes[it as usize][usize::from(at >= head)] += 1.0);
    let share = head as f64 / labels.len() as f64;
    sizes.iter().any(|[first, rest]| {
        let expected = share * (first + rest);
        (first - expected).abs() > 5.0 * (expected * (1.0 - share)).sqrt() + 3.0
    })
}

pub(crate) const TESTS_TRAINING: &str = "every test example repeats one that the model is trained \
    on, so their scores are training scores and there is no gap; give others as --test";

/// What dividing the examples has found.
#[derive(Default)]
pub(crate) struct Division {
    /// The share that was held out, as the record is to have it.
    pub test_fraction: Option<f64>,
    /// Whether the source had copies, and whether some are still among the training examples.
    pub copied: bool,
    pub has_copies: bool,
    /// Whether the test examples are training examples, one and all.
    pub tests_training: bool,
    /// How many test examples were left out for what they share with training examples.
    pub leaked: usize,
    /// Whether the training and the test examples are each overlapping windows.
    pub are_windows: [bool; 2],
    /// Whether the examples are the user's own, which nobody has vouched for.
    pub is_checked: bool,
}

/// Refuses test examples that share unnamed groups with `train`. Copies of its examples share their
/// ids too, and are dealt with as copies.
fn check_ids(train: &Part, test: &Part) -> Result<()> {
    let trained = LabelledIds::of(&train.examples);
    LabelledIds::of(&test.examples).check_new_to(&trained).or_else(|_| {
        let mut fresh = test.clone();
        match keep_unseen(&mut fresh, &inputs_of(&train.keys()), false, &mut Vec::new()) {
            true => LabelledIds::of(&fresh.finish().0).check_new_to(&trained),
            false => Ok(()),
        }
    })
}

/// Leaves the training examples in the first part, and any test examples in the second.
pub(crate) fn divide(
    parts: &mut Vec<Part>,
    options: &DataOptions,
    (purpose, seed): (Purpose, u64),
    warnings: &mut Vec<Warning>,
) -> Result<Division> {
    let is_checked = !options.allow_repeats && !parts[0].is_named;
    if let [train, test] = &parts[..]
        && !train.examples.groups.is_empty()
        && test.examples.groups.is_empty()
    {
        return Err(test
            .examples
            .error("the training examples come in groups, so these need theirs too"));
    }
    if let [train, test] = &parts[..] {
        test.examples.check_numbered_as(&train.examples)?;
    }
    let mut found =
        Division { is_checked, test_fraction: options.test_fraction, ..Default::default() };
    let copied: Vec<bool> = parts
        .iter()
        .map(|part| !options.allow_repeats && !part.is_named && part.has_copies())
        .collect();
    found.copied = copied.contains(&true);
    let is_ungrouped = is_checked && parts[0].examples.groups.is_empty();
    let windows = Windows::among(parts.iter().map(|it| &it.examples).filter(|_| is_ungrouped));
    found.are_windows = windows.overlap;
    if let [train, test] = &parts[..]
        && is_checked
        && !found.copied
    {
        check_ids(train, test).map_err(|error| error.in_file(&test.examples.origin))?;
    }
    let seen = match purpose {
        Purpose::Measure(seen) => seen,
        Purpose::Recall { seen, .. } => Some(seen),
        Purpose::Train | Purpose::Certify => None,
        Purpose::Holdout => {
            let last = parts.len() - 1;
            if copied[last] {
                parts[last].count_once(warnings)?;
            }
            windows.check_apart(last, &parts[last].examples)?;
            if is_checked {
                parts[last].examples.check_groups(options, copied[last])?;
            }
            return parts[last].limit(options, seed, warnings).map(|()| found);
        }
    };
    if copied.get(1) == Some(&true) {
        parts[1].count_once(warnings)?;
    }
    let is_new = matches!(purpose, Purpose::Train | Purpose::Certify);
    let is_split = parts.len() > 1
        || options.test_fraction.map_or(is_new, |it| it > 0.0)
        || matches!(purpose, Purpose::Certify);
    if is_checked && is_split && !matches!(purpose, Purpose::Recall { .. }) {
        parts[parts.len() - 1].examples.check_groups(options, found.copied)?;
    }
    if matches!(purpose, Purpose::Certify) {
        windows.check_apart(0, &parts[0].examples)?;
    }
    if is_split && !matches!(purpose, Purpose::Recall { .. }) {
        windows.check_split(&parts[parts.len() - 1].examples)?;
    }
    if let Purpose::Recall { seen, .. } = purpose {
        recall(parts, seen, options)?;
        found.has_copies = seen.copied && repeats(&parts[0].keys());
    } else {
        // What a run held out stays out of its training examples when other test data is given.
        let keeps_split = !is_new && options.test.is_some() && seen.is_some();
        found.test_fraction = options.test_fraction.or(is_new.then_some(TEST_FRACTION));
        if parts.len() > 1 && !keeps_split {
            found.test_fraction = None;
            let unused = "--test-fraction is not used, because there is test data";
            warnings
                .extend(options.test_fraction.map(|_| (WarningKind::NoEffect, unused.to_owned())));
        }
        let fraction = found.test_fraction.filter(|&fraction| fraction > 0.0);
        // With nothing to split, copies are the user's way to weigh the training examples.
        found.has_copies = copied[0] && fraction.is_none() && !matches!(purpose, Purpose::Certify);
        if copied[0] && !found.has_copies {
            parts[0].count_once(warnings)?;
        }
        let test = fraction.map(|fraction| parts[0].hold_out(fraction, seed)).transpose()?;
        let is_needed = parts.len() == 1;
        parts.extend(test.filter(|_| is_needed));
    }
    parts[0].limit(options, seed, warnings)?;
    let is_published = parts[0].is_named
        && options.test.is_none()
        && !matches!(purpose, Purpose::Measure(Some(_)));
    if let [train, test] = &mut parts[..]
        && !is_published
    {
        let copied = found.copied || seen.is_some_and(|seen| seen.copied) && !options.allow_repeats;
        (found.leaked, found.tests_training) =
            leave_out_trained(test, (train, seen), copied, warnings)?;
        if found.tests_training && matches!(purpose, Purpose::Certify) {
            return Err(test.examples.error(TESTS_TRAINING));
        }
    }
    if let (Purpose::Recall { seen, has_new_test: false }, [_, test]) = (purpose, &mut parts[..])
        && options.test.is_some()
        && !recall_test(test, seen, options, warnings)
    {
        parts.truncate(1);
        (found.leaked, found.tests_training) = (0, false);
    }
    Ok(found)
}

/// Leaves out of `test` the inputs and the groups of `train`, and those that the model has `seen`.
/// Gives their count, and whether every input was trained on.
fn leave_out_trained(
    test: &mut Part,
    (train, seen): (&Part, Option<&Seen>),
    copied: bool,
    warnings: &mut Vec<Warning>,
) -> Result<(usize, bool)> {
    let mut trained = Seen { train: train.keys(), ..Seen::default() };
    trained.earlier.extend(seen.iter().flat_map(|seen| seen.train.iter().chain(&seen.earlier)));
    let before = test.places.len();
    let tests_training = !keep_unseen(test, &trained.inputs(), copied, warnings);
    let groups = train.groups().into_iter().chain(seen.iter().flat_map(|it| it.groups[0].clone()));
    match (test.places.len(), test.without(&groups.collect())) {
        (_, 0) => {}
        (all, shared) if shared == all => {
            return Err(test.examples.error(
                "every test example is of a group that is trained on; give others as --test",
            ));
        }
        (all, shared) => warn!(
            warnings,
            Repeats,
            "{}: {shared} of the {all} test examples are of groups that are trained on, and were left out",
            test.examples.name()
        ),
    }
    Ok((if tests_training { before } else { before - test.places.len() }, tests_training))
}

/// Finds a run's own test examples in their file, and says whether they are still there.
fn recall_test(
    test: &mut Part,
    seen: &Seen,
    options: &DataOptions,
    warnings: &mut Vec<Warning>,
) -> bool {
    let are_there = test.keys() == seen.test
        || test.recall(&seen.test, &[])
        || !(options.classes.is_empty() || test.places.is_empty());
    if !are_there {
        let (name, kept, all) = (test.examples.name(), test.places.len(), seen.test.len());
        warn!(
            warnings,
            Skipped,
            "{name}: it has changed, and has {kept} of the run's {all} test examples, so there is no test error; --test takes a file as it is"
        );
    }
    are_there
}

fn repeats(keys: &[Key]) -> bool {
    100 * distinct(&inputs_of(keys)).len() < 99 * keys.len()
}

/// Finds a run's own training examples in the first part, and unless there are others its test
/// examples. Of fewer classes there are fewer.
fn recall(parts: &mut Vec<Part>, seen: &Seen, options: &DataOptions) -> Result<()> {
    let is_whole = parts[0].recall(&seen.train, &[]);
    let found = parts[0].places.len();
    if found == 0 || !is_whole && options.classes.is_empty() {
        return Err(parts[0].examples.error(format!(
            "it has changed: it has {found} of the {} examples that the run was trained on",
            seen.train.len()
        )));
    }
    if parts.len() == 1 {
        let mut test = parts[0].clone();
        test.recall(&seen.test, &parts[0].places);
        parts.extend(Some(test).filter(|test| !test.places.is_empty()));
    }
    Ok(())
}

/// Leaves out of `test` the inputs that were `trained` on, unless chance explains them. If that
/// would leave none, all stay and the answer is false.
fn keep_unseen(
    test: &mut Part,
    trained: &[u64],
    copied: bool,
    warnings: &mut Vec<Warning>,
) -> bool {
    let Repeats { count, beyond_chance } = overlap(trained, &inputs_of(&test.keys()), copied);
    if !(beyond_chance || copied && count > 0) {
        return true;
    }
    let (trained, before) = (HashSet::<&u64>::from_iter(trained), test.places.len());
    if count == before {
        return false;
    }
    test.places.retain(|&place| !trained.contains(&test.keys[place].input()));
    warn!(
        warnings,
        Repeats,
        "{}: {} of the {before} test examples repeat training examples, and were left out",
        test.examples.name(),
        before - test.places.len()
    );
    true
}
