//! The rules by which a claim holds, fails or stays unclear. None has a knob for a claim to turn.

mod noise;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use gengap_core::study::reproduction::{Claim, Verdict};
use noise::Change;

use super::runs::{Along, Cell, Curve, Reading, Run, curves, sampled};

/// The share of pairs that a measure must order as the gap does. It is a Kendall's τ of ½.
const AGREEMENT: f64 = 0.75;
/// A share is judged only if a quarter of the pairs differ clearly, and at least this many.
const LEAST_PAIRS: usize = 3;

#[derive(Clone, Copy)]
pub enum Rule {
    Rises(Reading, Along),
    Falls(Reading, Along),
    /// With width, among the runs without dropout.
    RisesWhenPlain(Reading),
    LeastWhenPlain(Reading),
    GreatestWhenPlain(Reading),
    /// Some dropout rate gives less than none does.
    SomeRateLowers(Reading),
    /// The rate that gives the least rises with width.
    BestRateRises(Reading),
    /// A measure orders the rates as the gap does, at each width.
    OrdersRates {
        measure: Reading,
        gap: Reading,
    },
    /// A measure orders all widths and rates as the gap does.
    OrdersAll {
        measure: Reading,
        gap: Reading,
    },
}

type Finding = (Verdict, String);

impl Rule {
    /// A claim is about over-parameterized networks. So where a study has a loss to stop at, it is
    /// judged at the widths whose runs all reach that, and then again over the whole range.
    pub fn judge(self, claim: &str, runs: &[Run]) -> Claim {
        let falls_short = |run: &Run| {
            let goal = run.record.spec.get("stop_loss").and_then(|it| it.as_f64());
            goal.zip(run.record.history.last()).is_some_and(|(goal, last)| last.loss >= goal)
        };
        let short = Vec::from_iter(runs.iter().filter(|it| falls_short(it)));
        let fits =
            |run: &&Run| !short.iter().any(|it| it.width == run.width && it.data == run.data);
        let (verdict, evidence) = self.apply(&Vec::from_iter(runs.iter().filter(fits).cloned()));
        let (whole_range, whole_range_evidence) =
            (!short.is_empty()).then(|| self.apply(runs)).unzip();
        let (claim, rule) = (claim.to_owned(), self.wording().to_owned());
        Claim { claim, verdict, evidence, rule, whole_range, whole_range_evidence }
    }

    fn apply(self, runs: &[Run]) -> Finding {
        let by_rate = |read| curves(sampled(runs), Along::Dropout, read);
        let with_plain = |read| {
            let mut curves = by_rate(read);
            curves.retain(|curve| curve.cells[0].x == 0.0);
            curves
        };
        match self {
            Self::Rises(read, along) => trend(&curves(sampled(runs), along, read), true),
            Self::Falls(read, along) => trend(&curves(sampled(runs), along, read), false),
            Self::RisesWhenPlain(read) => {
                let plain = sampled(runs).filter(|run| run.dropout == 0.0);
                trend(&curves(plain, Along::Width, read), true)
            }
            Self::LeastWhenPlain(read) => extreme(&with_plain(read), true),
            Self::GreatestWhenPlain(read) => extreme(&with_plain(read), false),
            Self::SomeRateLowers(read) => on_each(&with_plain(read), some_rate_lowers),
            Self::BestRateRises(read) => trend(&merged(by_rate(read), best_rate), true),
            Self::OrdersRates { measure, gap } => agreement(&by_rate(measure), &by_rate(gap)),
            Self::OrdersAll { measure, gap } => {
                let [measure, gap] = [measure, gap].map(|read| merged(by_rate(read), named_cells));
                agreement(&measure, &gap)
            }
        }
    }

    fn wording(self) -> &'static str {
        match self {
            Self::Rises(..)
            | Self::Falls(..)
            | Self::RisesWhenPlain(_)
            | Self::BestRateRises(_) => {
                "It fails if any two settings on a curve clearly go the other way. Otherwise it \
                 holds if every curve clearly goes this way from its first setting to its last."
            }
            Self::LeastWhenPlain(_) | Self::GreatestWhenPlain(_) => {
                "It holds if every rate clearly lies on the claimed side of p = 0, on every curve. \
                 It fails if one clearly lies on the other."
            }
            Self::SomeRateLowers(_) => {
                "It holds if on every curve some rate is clearly better than p = 0. It fails if on \
                 some curve every rate is clearly worse."
            }
            Self::OrdersRates { .. } | Self::OrdersAll { .. } => {
                "Of the pairs of settings whose gaps clearly differ, the measure must order three \
                 quarters alike, on every data set. It is unclear where under a quarter of the \
                 pairs, or under three, clearly differ."
            }
        }
    }
}

fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(move |from| (from + 1..count).map(move |to| (from, to)))
}

fn trend(curves: &[Curve], up: bool) -> Finding {
    let tries = curves.iter().map(|curve| pairs(curve.cells.len()).count()).sum();
    on_each(curves, |cells| directed(cells, up, &[(0, cells.len() - 1)], pairs(cells.len()), tries))
}

/// Whether every rate lies above the first, or below it if `up` is false.
fn extreme(curves: &[Curve], up: bool) -> Finding {
    let tries = curves.iter().map(|curve| curve.cells.len() - 1).sum();
    on_each(curves, |cells| {
        let others: Vec<_> = (1..cells.len()).map(|to| (0, to)).collect();
        directed(cells, up, &others, others.iter().copied(), tries)
    })
}

/// Each of `needed` must clearly go the claimed way, and none of `watched` clearly the other.
fn directed(
    cells: &[Cell],
    up: bool,
    needed: &[(usize, usize)],
    watched: impl Iterator<Item = (usize, usize)>,
    tries: usize,
) -> Finding {
    let change = |&(from, to): &(usize, usize)| Change::between(cells, from, to);
    let sign = if up { -1.0 } else { 1.0 };
    let against = |&(from, to): &(usize, usize)| sign * (cells[to].mean() - cells[from].mean());
    let mut watched: Vec<_> = watched.collect();
    watched.sort_by(|a, b| against(b).total_cmp(&against(a)));
    if let Some(&worst) = watched.iter().find(|pair| change(pair).is_clear(!up, tries)) {
        let ends = (0, cells.len() - 1);
        let whole = if worst == ends {
            String::new()
        } else {
            format!("; overall it {}", told(cells, ends))
        };
        return (Verdict::Fails, told(cells, worst) + &whole);
    }
    match needed.iter().find(|pair| !change(pair).is_clear(up, 1)) {
        Some(&pair) => (Verdict::Unclear, told(cells, pair)),
        None => {
            let turn = watched.first().filter(|pair| against(pair) > 0.0);
            let turn = turn.map(|&pair| format!("; within the noise, it {}", told(cells, pair)));
            (Verdict::Holds, told(cells, needed[0]) + &turn.unwrap_or_default())
        }
    }
}

fn some_rate_lowers(cells: &[Cell]) -> Finding {
    let mut changes = (1..cells.len()).map(|to| Change::between(cells, 0, to));
    let verdict = match changes.clone().any(|change| change.is_clear(false, cells.len() - 1)) {
        true => Verdict::Holds,
        false if changes.all(|change| change.is_clear(true, 1)) => Verdict::Fails,
        false => Verdict::Unclear,
    };
    let best = (1..cells.len()).min_by(|&a, &b| cells[a].mean().total_cmp(&cells[b].mean()));
    (verdict, told(cells, (0, best.unwrap_or(0))))
}

/// The worst of the curves' verdicts, with a count of each and the first such curve's numbers.
fn on_each(curves: &[Curve], judge: impl Fn(&[Cell]) -> Finding) -> Finding {
    let judged = curves.iter().filter(|curve| curve.cells.len() > 1);
    let findings: Vec<(&Curve, Finding)> = judged.map(|c| (c, judge(&c.cells))).collect();
    let Some((curve, (verdict, numbers))) = findings.iter().min_by_key(|(_, found)| found.0) else {
        return nothing_to_compare();
    };
    let within = if *verdict == Verdict::Unclear { ", within the noise" } else { "" };
    if findings.len() == 1 {
        return (*verdict, format!("It {numbers}{within}."));
    }
    let [holds, fails, unclear] = [Verdict::Holds, Verdict::Fails, Verdict::Unclear]
        .map(|verdict| findings.iter().filter(|(_, found)| found.0 == verdict).count());
    let place = if curve.name.is_empty() { String::new() } else { format!(" at {}", curve.name) };
    let evidence = format!(
        "Of {} curves, {holds} for, {fails} against, {unclear} unclear. On {}{place} it \
         {numbers}{within}.",
        findings.len(),
        curve.data,
    );
    (*verdict, evidence)
}

fn nothing_to_compare() -> Finding {
    (Verdict::Unclear, "The runs have no two settings to compare.".to_owned())
}

fn told(cells: &[Cell], (from, to): (usize, usize)) -> String {
    let [from, to] = [from, to].map(|index| {
        let rounded = format!("{:.3e}", cells[index].mean()).parse().unwrap_or(f64::NAN);
        format!("{rounded} at {}", cells[index].name)
    });
    format!("goes from {from} to {to}")
}

/// One curve for each data set, of the cells that `cells_of` makes of each of its curves.
fn merged(curves: Vec<Curve>, cells_of: fn(&Curve) -> Vec<Cell>) -> Vec<Curve> {
    let merge = |curves: &[Curve]| Curve {
        name: String::new(),
        cells: curves.iter().flat_map(cells_of).collect(),
        ..curves[0].clone()
    };
    curves.chunk_by(|a, b| a.data == b.data).map(merge).collect()
}

/// For each seed, the rate with the least value.
fn best_rate(curve: &Curve) -> Vec<Cell> {
    let mut best: BTreeMap<u64, (f64, f64)> = BTreeMap::new();
    for cell in &curve.cells {
        for (&seed, &value) in &cell.by_seed {
            if best.get(&seed).is_none_or(|&(least, _)| value < least) {
                best.insert(seed, (value, cell.x));
            }
        }
    }
    let by_seed = best.into_iter().map(|(seed, (_, rate))| (seed, rate)).collect();
    vec![Cell { name: curve.name.clone(), x: curve.held, by_seed }]
}

fn named_cells(curve: &Curve) -> Vec<Cell> {
    let named =
        |cell: &Cell| Cell { name: format!("{}, {}", curve.name, cell.name), ..cell.clone() };
    curve.cells.iter().map(named).collect()
}

/// On each data set, the share of clear differences in the gap that the measure has too.
fn agreement(measures: &[Curve], gaps: &[Curve]) -> Finding {
    let measure = |curve: &Curve, index: usize| {
        let twin = measures.iter().find(|m| m.data == curve.data && m.name == curve.name)?;
        twin.cells.iter().find(|cell| cell.name == curve.cells[index].name).map(Cell::mean)
    };
    let mut findings = Vec::new();
    for curves in gaps.chunk_by(|a, b| a.data == b.data) {
        let (mut all, mut clear, mut alike) = (0, 0, 0);
        for curve in curves {
            for (from, to) in pairs(curve.cells.len()) {
                let Some((a, b)) = measure(curve, from).zip(measure(curve, to)) else { continue };
                let change = Change::between(&curve.cells, from, to);
                let [rises, falls] = [true, false].map(|up| change.is_clear(up, 1));
                all += 1;
                clear += usize::from(rises || falls);
                alike += usize::from((rises && b > a) || (falls && b < a));
            }
        }
        let verdict = match alike as f64 >= AGREEMENT * clear as f64 {
            _ if clear < LEAST_PAIRS || 4 * clear < all => Verdict::Unclear,
            true => Verdict::Holds,
            false => Verdict::Fails,
        };
        let counts = format!("{alike} of {clear} on {} ({all} pairs in all)", curves[0].data);
        findings.push((verdict, counts));
    }
    let Some(verdict) = findings.iter().map(|found| found.0).min() else {
        return nothing_to_compare();
    };
    let counts: Vec<String> = findings.into_iter().map(|found| found.1).collect();
    (verdict, format!("Of the pairs whose gaps clearly differ it orders {}.", counts.join("; ")))
}
