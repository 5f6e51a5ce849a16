//! Counting the pairs of runs that a measure puts in order, in n log n.
//!
//! A bootstrap resample only changes how often each run counts, so one sorted order serves all of
//! them, and [`LANES`] resamples go through it together.

use std::array;
use std::ops::AddAssign;

pub const LANES: usize = 8;

/// How often a run counts in each of several samples.
pub type Weights = [u8; LANES];
type Lanes = [f64; LANES];
/// Sums of weights, which are half the size of [`Lanes`] and so stay in the cache for longer.
type Counts = [u32; LANES];

/// The pairs of one group in one sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pairs {
    pub concordant: f64,
    pub discordant: f64,
    pub differing_in_measure: f64,
    pub differing_in_target: f64,
}

impl Pairs {
    /// `None` if the measure or the target is constant.
    pub fn tau_b(&self) -> Option<f64> {
        let scale = (self.differing_in_measure * self.differing_in_target).sqrt();
        (scale > 0.0).then(|| (self.concordant - self.discordant) / scale)
    }

    /// The mutual information of the signs of the two differences, in bits, times the number of
    /// pairs that differ in the target.
    ///
    /// A pair counts in both orders, so the target's sign has one bit. A tie in the measure
    /// reveals none of it, and otherwise the entropy of agreeing is what stays hidden.
    pub fn information(&self) -> f64 {
        let decided = self.concordant + self.discordant;
        let term =
            |count: f64| if count > 0.0 { count * (2.0 * count / decided).log2() } else { 0.0 };
        (term(self.concordant) + term(self.discordant)).max(0.0)
    }
}

/// The runs of a group that have the measure, sorted by it and then by the target.
pub struct Group(Vec<Member>);

struct Member {
    run: usize,
    /// How many of the group have a greater target.
    place: usize,
    ties_measure_before: bool,
    ties_both_before: bool,
}

impl Group {
    pub fn new(runs: &[usize], measure: &[f64], target: &[f64]) -> Self {
        // Adding zero turns −0 into +0, which `total_cmp` would tell apart.
        let points = runs.iter().map(|&run| (measure[run] + 0.0, target[run] + 0.0, run));
        let mut points: Vec<_> = points.filter(|point| !point.0.is_nan()).collect();
        points.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut targets: Vec<f64> = points.iter().map(|point| point.1).collect();
        targets.sort_unstable_by(|a, b| b.total_cmp(a));
        let member = |(index, &(x, y, run)): (usize, &(f64, f64, usize))| {
            let before = index.checked_sub(1).map(|before| points[before]);
            Member {
                run,
                place: targets.partition_point(|&other| other > y),
                ties_measure_before: before.is_some_and(|before| before.0 == x),
                ties_both_before: before.is_some_and(|before| (before.0, before.1) == (x, y)),
            }
        };
        Self(points.iter().enumerate().map(member).collect())
    }

    pub fn runs(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.iter().map(|member| member.run)
    }

    /// Each run pairs with those before it. The discordant ones have a greater target, and a
    /// Fenwick tree over the places adds up their weight.
    pub fn count(&self, weights: &[Weights], scratch: &mut Vec<Counts>) -> [Pairs; LANES] {
        let size = self.0.len();
        scratch.clear();
        scratch.resize(2 * size, [0; LANES]);
        let (tree, at_place) = scratch.split_at_mut(size);
        let [mut seen, mut same_measure, mut same_both] = [[0.0; LANES]; 3];
        let [mut all, mut discordant, mut measure_ties, mut target_ties, mut double_ties] =
            [[0.0; LANES]; 5];
        for member in &self.0 {
            let count = weights[member.run].map(u32::from);
            let weight = real(count);
            if !member.ties_measure_before {
                same_measure = [0.0; LANES];
            }
            if !member.ties_both_before {
                same_both = [0.0; LANES];
            }
            pair_up(&mut all, &mut seen, weight);
            pair_up(&mut measure_ties, &mut same_measure, weight);
            pair_up(&mut target_ties, &mut real(at_place[member.place]), weight);
            add(&mut at_place[member.place], count);
            pair_up(&mut double_ties, &mut same_both, weight);

            let (mut greater, mut end) = ([0; LANES], member.place);
            while end > 0 {
                add(&mut greater, tree[end - 1]);
                end &= end - 1;
            }
            pair_up(&mut discordant, &mut real(greater), weight);
            let mut node = member.place;
            while node < size {
                add(&mut tree[node], count);
                node |= node + 1;
            }
        }
        array::from_fn(|i| Pairs {
            concordant: all[i] - measure_ties[i] - target_ties[i] + double_ties[i] - discordant[i],
            discordant: discordant[i],
            differing_in_measure: all[i] - measure_ties[i],
            differing_in_target: all[i] - target_ties[i],
        })
    }
}

/// Counts a newcomer's pairs with `others`, whom it then joins.
#[inline(always)]
fn pair_up(pairs: &mut Lanes, others: &mut Lanes, newcomer: Lanes) {
    for lane in 0..LANES {
        pairs[lane] += others[lane] * newcomer[lane];
    }
    add(others, newcomer);
}

#[inline(always)]
fn real(counts: Counts) -> Lanes {
    counts.map(f64::from)
}

#[inline(always)]
fn add<T: Copy + AddAssign>(sum: &mut [T; LANES], more: [T; LANES]) {
    for lane in 0..LANES {
        sum[lane] += more[lane];
    }
}
