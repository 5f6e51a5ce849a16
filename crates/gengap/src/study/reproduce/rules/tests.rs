//! Each rule on made-up results that must hold, fail and be unclear.

use gengap_core::random::{Rng, stream};
use gengap_core::record::Scores;
use gengap_core::study::reproduction::Verdict::{self, Fails, Holds, Unclear};

use super::Rule;
use crate::Record;
use crate::study::reproduce::runs::{Along, Reading, Run};

const GAP: Reading = |record| Some(record.gap?.loss);
const MEASURE: Reading = |record| record.gap?.error;

/// A gap from the number of the width, 0 to 3, and that of the dropout rate, 0 to 3.
type Truth = fn(f64, f64) -> f64;

/// Runs on two data sets whose gap is `truth`, plus an offset for each seed, plus noise of ±0.1.
/// Their measure grows with width and falls with dropout.
fn made_up(truth: Truth, seeds: u64, luck: u64) -> Vec<Run> {
    let (mut runs, mut noise) = (Vec::new(), stream(luck, "made up", 0));
    for (data, seed) in ["one", "two"].into_iter().flat_map(|d| (0..seeds).map(move |s| (d, s))) {
        for (width, rate) in (0..16).map(|cell| (f64::from(cell / 4), f64::from(cell % 4))) {
            let gap = truth(width, rate) + 50.0 * seed as f64 + noise.random_range(-0.1..0.1);
            let mut record = Record::new("train");
            record.gap = Some(Scores::classification(gap, 5.0 * width - rate));
            let (data, width, dropout) = (data.to_owned(), 8.0 * width.exp2(), rate / 4.0);
            runs.push(Run { data, width, dropout, seed, is_explicit: false, record });
        }
    }
    runs
}

#[track_caller]
fn check(rule: Rule, cases: &[(Truth, Verdict)]) {
    for (case, &(truth, verdict)) in cases.iter().enumerate() {
        let found = rule.judge("", &made_up(truth, 3, 0));
        assert_eq!(found.verdict, verdict, "case {case}: {}", found.evidence);
        // One seed shows no noise, and no runs show nothing.
        assert_eq!(rule.judge("", &made_up(truth, 1, 0)).verdict, Unclear);
    }
    assert_eq!(rule.judge("", &[]).verdict, Unclear);
}

#[test]
fn a_trend_must_be_clear_on_every_curve_and_never_turn() {
    let cases: [(Truth, Verdict); 7] = [
        (|width, _| width, Holds),
        (|width, _| width.min(1.0), Holds),
        (|width, _| -width, Fails),
        (|width, _| if width == 3.0 { 1.0 } else { width }, Fails),
        (|width, rate| if rate == 3.0 { -width } else { width }, Fails),
        (|width, rate| if rate == 3.0 { 0.0 } else { width }, Unclear),
        (|width, _| 0.001 * width, Unclear),
    ];
    check(Rule::Rises(GAP, Along::Width), &cases);
    let falls = Rule::Falls(GAP, Along::Dropout);
    check(falls, &[(|_, rate| -rate, Holds), (|_, rate| rate, Fails), (|w, _| -w, Unclear)]);
}

#[test]
fn a_trend_without_dropout_ignores_the_other_rates() {
    let cases: [(Truth, Verdict); 3] = [
        (|width, rate| width * (1.0 - rate), Holds),
        (|width, rate| width * (rate - 1.0), Fails),
        (|width, rate| width * rate, Unclear),
    ];
    check(Rule::RisesWhenPlain(GAP), &cases);
}

#[test]
fn plain_training_must_lie_beyond_every_rate() {
    let cases: [(Truth, Verdict); 3] = [
        (|_, rate| if rate == 0.0 { 0.0 } else { 9.0 - rate }, Holds),
        (|_, rate| if rate == 2.0 { -1.0 } else { rate }, Fails),
        (|_, rate| if rate == 2.0 { 0.0 } else { rate }, Unclear),
    ];
    check(Rule::LeastWhenPlain(GAP), &cases);
    let cases: [(Truth, Verdict); 3] =
        [(|_, rate| -rate, Holds), (|_, rate| rate, Fails), (|_, _| 0.0, Unclear)];
    check(Rule::GreatestWhenPlain(GAP), &cases);
}

#[test]
fn one_better_rate_at_each_width_is_enough() {
    let cases: [(Truth, Verdict); 3] = [
        (|_, rate| if rate == 1.0 { -1.0 } else { rate }, Holds),
        (|width, rate| if width == 0.0 { rate } else { -rate }, Fails),
        (|_, rate| (rate - 1.0).max(0.0), Unclear),
    ];
    check(Rule::SomeRateLowers(GAP), &cases);
}

#[test]
fn the_best_rate_must_move_with_width() {
    let cases: [(Truth, Verdict); 3] = [
        (|width, rate| (rate - width).abs(), Holds),
        (|width, rate| (rate + width - 3.0).abs(), Fails),
        (|_, rate| -rate, Unclear),
    ];
    check(Rule::BestRateRises(GAP), &cases);
}

#[test]
fn a_measure_must_order_the_gaps_that_clearly_differ() {
    let cases: [(Truth, Verdict); 3] =
        [(|width, rate| -width - rate, Holds), (|_, rate| rate, Fails), (|w, _| w, Unclear)];
    check(Rule::OrdersRates { measure: MEASURE, gap: GAP }, &cases);
    let cases: [(Truth, Verdict); 3] = [
        (|width, rate| 4.0 * width - rate, Holds),
        (|width, rate| -4.0 * width - rate, Fails),
        (|_, _| 0.0, Unclear),
    ];
    check(Rule::OrdersAll { measure: MEASURE, gap: GAP }, &cases);
}

#[test]
fn noise_alone_seldom_settles_a_claim() {
    let rules = [
        Rule::Rises(GAP, Along::Width),
        Rule::LeastWhenPlain(GAP),
        Rule::SomeRateLowers(GAP),
        Rule::BestRateRises(GAP),
        Rule::OrdersRates { measure: MEASURE, gap: GAP },
        Rule::OrdersAll { measure: MEASURE, gap: GAP },
    ];
    let studies: Vec<_> = (0..100).map(|luck| made_up(|_, _| 0.0, 3, luck)).collect();
    for (index, rule) in rules.into_iter().enumerate() {
        let settled = studies.iter().filter(|runs| rule.judge("", runs).verdict != Unclear).count();
        assert!(settled <= 7, "rule {index} settled {settled} of 100");
    }
}

#[test]
fn explicit_runs_are_no_evidence_for_a_paper() {
    let mut runs = made_up(|_, rate| -rate, 3, 0);
    let explicit = made_up(|_, rate| rate, 3, 0).into_iter();
    runs.extend(explicit.map(|run| Run { is_explicit: true, ..run }));
    assert_eq!(Rule::Falls(GAP, Along::Dropout).judge("", &runs).verdict, Holds);
}

#[test]
fn the_evidence_names_the_place_where_a_claim_fails() {
    let runs = made_up(|width, rate| 1e4 * if rate == 2.0 { 5.0 - width } else { width }, 3, 0);
    assert_eq!(
        Rule::Rises(GAP, Along::Width).judge("", &runs).evidence,
        "Of 8 curves, 6 for, 2 against, 0 unclear. \
         On one at p = 0.5 it goes from 50050 at width 8 to 20050 at width 64."
    );
}

#[test]
fn widths_that_do_not_fit_count_only_over_the_whole_range() {
    let mut runs = made_up(|width, _| if width == 0.0 { 9.0 } else { width }, 3, 0);
    for run in &mut runs {
        run.record.spec.insert("stop_loss".to_owned(), 0.01.into());
        let loss = if run.width == 8.0 && run.seed == 1 { 0.2 } else { 0.009 };
        run.record.history.push(gengap_core::record::Epoch::new(1, loss, 0.0));
    }
    let found = Rule::Rises(GAP, Along::Width).judge("", &runs);
    assert_eq!((found.verdict, found.whole_range), (Holds, Some(Fails)));
}
