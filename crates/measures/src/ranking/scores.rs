//! Kendall's τ-b, and the granulated τ and conditional mutual information of Jiang et al. 2020.

use std::array;

use gengap_core::study::{Column, Ranked};
use gengap_core::{Observer, Result};

use super::bootstrap::interval;
use super::design::{Design, Partition, varies};
use super::pairs::{Group, LANES, Pairs, Weights};

/// With fewer runs, chance alone can order a measure perfectly, and then every resample agrees.
pub const FEWEST_FOR_INTERVALS: usize = 10;

/// The CMI is a least value over pairs of settings, so only this many of the least are resampled.
const RESAMPLED_PARTITIONS: usize = 10;

/// A score in each sample of a batch, where it is defined.
type Scores = [Option<f64>; LANES];

/// All scores but the sign errors, and τ-b in each sample. `None` if τ-b is undefined.
pub fn score(
    measure: &Column,
    target: &Column,
    design: &Design,
    batches: &[Vec<Weights>],
    observer: &dyn Observer,
) -> Result<Option<(Ranked, Vec<Option<f64>>)>> {
    let group = |runs: &Vec<usize>| Group::new(runs, &measure.values, &target.values);
    let groups = |partition: &Partition| -> Vec<Group> {
        partition.iter().filter(|runs| runs.len() > 1).map(group).collect()
    };
    let everything = group(&design.runs);
    let mut fixing: Vec<Vec<Group>> = Vec::new();
    let mut shares: Vec<f64> = Vec::new();
    for partition in &design.fixing {
        let own = groups(partition);
        let share = ratio(
            own.iter()
                .map(|it| it.count(&batches[0], &mut Vec::new()).map(|it| information_part(&it))),
        )[0];
        let place = shares.partition_point(|&it| it <= share.unwrap_or(f64::INFINITY));
        shares.insert(place, share.unwrap_or(f64::INFINITY));
        fixing.insert(place, own);
        fixing.truncate(RESAMPLED_PARTITIONS);
        shares.truncate(RESAMPLED_PARTITIONS);
    }
    let mut varying: Vec<Vec<Group>> = design.varying.iter().map(groups).collect();
    for (groups, setting) in varying.iter_mut().zip(&design.settings) {
        // Runs that lack the measure may have been all that made the setting vary.
        groups.retain(|group| varies(setting, group.runs()));
    }

    let mut ranked = Ranked::default();
    let (mut tau, mut granulated, mut cmi) = (Vec::new(), Vec::new(), Vec::new());
    let mut scratch = Vec::new();
    for (batch, weights) in batches.iter().enumerate() {
        observer.check()?;
        let overall = everything.count(weights, &mut scratch);
        let mut over = |groups: &[Group], part: fn(&Pairs) -> (f64, f64)| {
            ratio(groups.iter().map(|group| group.count(weights, &mut scratch).map(|p| part(&p))))
        };
        let by_setting: Vec<Scores> = varying.iter().map(|groups| over(groups, tau_part)).collect();
        let mut revealed: Vec<Scores> =
            fixing.iter().map(|groups| over(groups, information_part)).collect();
        revealed.push(ratio([overall.map(|pairs| information_part(&pairs))]));
        if batch == 0 {
            let named = design.settings.iter().zip(&by_setting);
            ranked.tau_by_setting =
                named.filter_map(|(s, tau)| Some((s.name.clone(), tau[0]?))).collect();
        }
        tau.extend(overall.map(|pairs| pairs.tau_b()));
        granulated.extend(ratio(
            by_setting.iter().map(|taus| taus.map(|tau| tau.map_or((0.0, 0.0), |tau| (tau, 1.0)))),
        ));
        cmi.extend(
            (0..LANES).map(|lane| revealed.iter().filter_map(|share| share[lane]).reduce(f64::min)),
        );
    }

    let (Some(kendall_tau), Some(information)) = (tau[0], cmi[0]) else { return Ok(None) };
    ranked.measure = measure.name.clone();
    ranked.runs = everything.runs().len();
    let has_intervals = ranked.runs >= FEWEST_FOR_INTERVALS;
    let interval = |samples: &[_], least| interval(samples, least).filter(|_| has_intervals);
    (ranked.kendall_tau, ranked.kendall_tau_interval) = (kendall_tau, interval(&tau, -1.0));
    (ranked.granulated_tau, ranked.granulated_tau_interval) =
        (granulated[0], interval(&granulated, -1.0));
    (ranked.cmi, ranked.cmi_interval) = (information, interval(&cmi, 0.0));
    Ok(Some((ranked, tau)))
}

/// A group's part in a mean τ, as (numerator, denominator). A group with one target has no order
/// to predict and does not count; a measure that stands still while the target moves scores 0.
fn tau_part(pairs: &Pairs) -> (f64, f64) {
    (pairs.tau_b().unwrap_or(0.0), f64::from(pairs.differing_in_target > 0.0))
}

/// A group's part in I(measure's sign; target's sign | group) ÷ H(target's sign | group).
fn information_part(pairs: &Pairs) -> (f64, f64) {
    (pairs.information(), pairs.differing_in_target)
}

/// The sum of the numerators over the sum of the denominators, in each sample.
fn ratio(parts: impl IntoIterator<Item = [(f64, f64); LANES]>) -> Scores {
    let sums = parts.into_iter().fold([(0.0, 0.0); LANES], |sums, part| {
        array::from_fn(|lane| (sums[lane].0 + part[lane].0, sums[lane].1 + part[lane].1))
    });
    sums.map(|(numerator, denominator)| (denominator > 0.0).then(|| numerator / denominator))
}
