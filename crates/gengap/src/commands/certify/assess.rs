//! The certificates of a prior and a posterior that are frozen. `certify` and `verify` both end here.

use crate::commands::holdout::claims::{
    Confidence, about_backbone, about_examples, about_groups, about_picking, measurement,
};
use gengap_core::Dataset;
use gengap_core::backend::{Native, Network};
use gengap_core::model::Layer;
use gengap_core::record::Entry;
use gengap_core::score::Tally;
use gengap_data::Split;
use gengap_measures::certificate::{
    DISINTEGRATED, Evidence, HOLDOUT, PAC_BAYES, Pair, Randomized, Units, contradiction,
};

use super::options::Certificate;
use super::parts::{Selection, Stack};
use crate::commands::holdout::losses_of;
use crate::{Error, Observer, Record, Result};

/// The shares of δ. The PAC-Bayes bound has what the others leave.
const DRAWS_SHARE: f64 = 0.1;
const DRAWN_SHARE: f64 = 0.25;
const HOLDOUT_SHARE: f64 = 0.25;
/// The draws for each example, times KL + 10. They then widen the bound by about a fiftieth of
/// what the divergence does.
const DRAWS_TIMES_DIVERGENCE: f64 = 13_000.0;
/// The draws for each example where an error is only reported.
const DRAWS_FOR_SCORES: f64 = 20.0;

/// Fills `record`'s scores and certificates, and gives the layers of the drawn network. `bound` is
/// the bound's examples, lifted.
pub fn assess(
    stack: &Stack,
    selection: &Selection,
    (split, bound): (&Split, &Dataset),
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<Vec<Layer>> {
    let (terms, examples) = (stack.terms, bound.examples());
    if terms.has_no_posterior() {
        return of_mean_alone(stack, (split, bound), record, observer)
            .map(|()| stack.model.layers.clone());
    }
    let (delta, prior) = (terms.confidence.each(), stack.prior(selection.scale));
    let pair = Pair::new(&prior, &selection.posterior);
    let (kl, predictor) = (pair.kl().abs(), Randomized::new(&stack.upper, &selection.posterior));
    let tally = |data: &Dataset, draws: f64, purpose: &str| {
        let passes = predictor.passes(data.examples(), draws);
        let tally =
            predictor.tally(data, stack.loss(), passes, (selection.seed, purpose), observer)?;
        Ok::<_, Error>((tally, passes))
    };
    observer.progress("counting errors", 0, 2, "");
    let (counted, passes) = tally(bound, DRAWS_TIMES_DIVERGENCE / (kl + 10.0), "certificate")?;
    observer.progress("counting errors", 1, 2, "");

    let mut train = counted.evaluation(bound.targets());
    if let Some(prior) = &split.prior {
        let lifted = stack.lift(&prior.train, observer)?;
        let other = tally(&lifted, DRAWS_FOR_SCORES, "train")?.0.evaluation(lifted.targets());
        train.examples += other.examples;
        let share = other.examples as f64 / train.examples as f64;
        let mix = |own: f64, other: f64| own + share * (other - own);
        train.scores.loss = mix(train.scores.loss, other.scores.loss);
        train.scores.error = train.scores.error.zip(other.scores.error).map(|(a, b)| mix(a, b));
    }
    let test = split.all.test.as_ref().map(|test| stack.lift(test, observer)).transpose()?;
    let scores = |test: &Dataset| tally(test, DRAWS_FOR_SCORES, "test").map(|(tally, _)| tally);
    let tested = test.as_deref().map(scores).transpose()?;
    record.test = test.as_ref().zip(tested).map(|(test, tally)| tally.evaluation(test.targets()));
    record.gap = record.test.map(|test| test.scores.less(&train.scores));
    (record.train, record.classes) = (Some(train), bound.classes());

    let assumptions = assumptions(split, &record.spec, terms.confidence);
    let guessing = 1.0 - 1.0 / bound.classes().unwrap_or(2) as f64;
    let mut add = |id: &str, evidence: Evidence, covers: &str, tested: Option<Tally>| {
        let mut found = measurement(evidence, covers, guessing, &assumptions)?;
        about_groups(&mut found, split.all.sampling.grouped);
        let mut refuted = None;
        if let Some((tally, test)) = tested.zip(record.test) {
            found.details.insert("test_error".to_owned(), tally.error().into());
            refuted = refutation(evidence, split, tally, test.examples);
        }
        let skipped = |why: &str| Entry::Skipped { skipped: why.to_owned() };
        record.measures.insert(id.to_owned(), refuted.map_or(Entry::Measured(found), skipped));
        Ok::<_, Error>(())
    };
    let on_test = |layers: &[Layer]| test.as_ref().map(|test| stack.tally(layers, test, observer));
    let (drawn_share, holdout_share) = match terms.certificate {
        None => (DRAWN_SHARE, if terms.is_learned() { HOLDOUT_SHARE } else { 0.0 }),
        Some(Certificate::Disintegrated) => (1.0, 0.0),
        Some(_) => (0.0, 0.0),
    };
    let randomized = Evidence::Randomized {
        examples,
        passes,
        block: predictor.block(),
        errors: counted.errors,
        kl,
        penalty: Stack::penalty(selection.scale),
        delta: tidy(delta * (1.0 - DRAWS_SHARE - drawn_share - holdout_share)),
        delta_draws: tidy(delta * DRAWS_SHARE),
    };
    let covers = "the randomized network, which draws new weights from posterior.safetensors for \
                  each prediction";
    if drawn_share < 1.0 {
        add(PAC_BAYES, randomized, covers, tested)?;
    }

    let (drawn, log_ratio) = Stack::draw(&pair, selection.seed, selection.draw);
    let exact = stack.tally(&drawn, bound, observer)?;
    let evidence = stack.drawn_evidence(exact, log_ratio, selection.scale, delta * drawn_share);
    let covers = "the one drawn network in model.safetensors, which predict and export use";
    if drawn_share > 0.0 {
        add(DISINTEGRATED, evidence, covers, on_test(&drawn).transpose()?)?;
    }
    if holdout_share > 0.0 {
        let errors = stack.tally(&prior.mean, bound, observer)?.errors;
        let evidence = Evidence::Binomial { examples, errors, delta: delta * HOLDOUT_SHARE };
        let covers = "the prior's mean network in prior.safetensors, which never saw the bound's \
                      examples";
        add(HOLDOUT, evidence, covers, on_test(&prior.mean).transpose()?)?;
    }
    Ok(stack.whole(&drawn))
}

/// With all of δ on the hold-out bound, the prior's mean is the run's model.
fn of_mean_alone(
    stack: &Stack,
    (split, bound): (&Split, &Dataset),
    record: &mut Record,
    observer: &dyn Observer,
) -> Result<()> {
    let score = |data: &Dataset| {
        Tally::of(&*stack.model.on(data), stack.loss(), observer)
            .map(|it| (it, it.evaluation(data.targets())))
    };
    let tested = split.all.test.as_ref().map(score).transpose()?;
    record.train = split.prior.as_ref().map(|it| score(&it.train)).transpose()?.map(|it| it.1);
    (record.test, record.classes) = (tested.map(|it| it.1), bound.classes());
    record.gap = record.test.zip(record.train).map(|(test, train)| test.scores.less(&train.scores));
    let upper = Native::new(&stack.upper, &stack.model.layers[stack.first..], bound);
    let (losses, scale) = losses_of(&upper, None, observer)?;
    let evidence =
        Units::new(losses, &split.bound_groups(), scale)?.evidence(stack.terms.confidence.each());
    let covers = "the network in model.safetensors, which never saw the bound's examples";
    let guessing = 1.0 - 1.0 / bound.classes().unwrap_or(2) as f64;
    let mut found = measurement(
        evidence,
        covers,
        guessing,
        &assumptions(split, &record.spec, stack.terms.confidence),
    )?;
    about_groups(&mut found, split.all.sampling.grouped);
    found.details.extend(tested.map(|it| ("test_error".to_owned(), it.0.error().into())));
    let refuted =
        tested.and_then(|(tally, test)| refutation(evidence, split, tally, test.examples));
    record.measures.insert(
        HOLDOUT.to_owned(),
        refuted.map_or(Entry::Measured(found), |why| Entry::Skipped { skipped: why.to_owned() }),
    );
    Ok(())
}

/// Why the test error refutes a bound, if it does. Of groups, the error over rows says too little.
fn refutation(
    evidence: Evidence,
    split: &Split,
    tested: Tally,
    examples: usize,
) -> Option<&'static str> {
    contradiction(evidence.bound(), (tested.error(), examples))
        .filter(|_| !split.all.sampling.grouped)
}

/// Without the rounding error of a product, so that 0.05 · 0.1 is recorded as 0.005.
fn tidy(share: f64) -> f64 {
    format!("{share:.14e}").parse().unwrap_or(share)
}

fn assumptions(
    split: &Split,
    spec: &serde_json::Map<String, serde_json::Value>,
    confidence: Confidence,
) -> Vec<String> {
    let own = [
        "the settings and the list of classes were fixed without seeing the bound's examples"
            .into(),
        about_picking(confidence),
        "32-bit arithmetic and a seeded generator stand for exact sums and true chance".into(),
    ];
    [
        about_examples(&split.all.sampling, spec),
        own.into(),
        Vec::from_iter(about_backbone(&split.all.preprocessing)),
    ]
    .concat()
}
