//! Choosing the prior's scale, the posterior and the network to keep.
//!
//! This may look at the bound's examples as much as it likes: the bound holds for every posterior,
//! and pays for the other two choices. None of the draws made here is counted in a certificate.

use gengap_core::Dataset;
use gengap_core::model::Posterior;
use gengap_core::record::Epoch;
use gengap_measures::certificate::{Evidence, Pair, Randomized, ln_inverse_delta, principal_axes};
use gengap_train::{PosteriorSettings, fit_posterior};

use super::parts::{Selection, Stack, root_mean_square, seed_of};
use crate::{Observer, Result};

/// Choices are made for this δ, so that another `--delta` changes no network.
const USUAL_DELTA: f64 = 0.02;
/// The search for a learned prior's scale goes no further from 0.
const FURTHEST_SCALE: i32 = 6;

/// Enough epochs for the posterior to settle on this many examples.
pub fn usual_epochs(examples: usize, is_learned: bool) -> usize {
    let (steps, epochs) = if is_learned { (600_usize, 4) } else { (1500, 20) };
    steps.div_ceil(examples.div_ceil(PosteriorSettings::BATCH)).max(epochs)
}

struct Candidate {
    scale: i32,
    posterior: Posterior,
    history: Vec<Epoch>,
}

/// `bound` is the bound's examples, lifted. Also gives the history of the posterior's training.
pub fn choose(
    stack: &Stack,
    bound: &Dataset,
    epochs: usize,
    observer: &dyn Observer,
) -> Result<(Selection, Vec<Epoch>)> {
    if stack.terms.has_no_posterior() {
        let posterior = stack.prior(0).to_posterior();
        return Ok((
            Selection { scale: 0, draw: 0, seed: seed_of(&posterior), posterior },
            Vec::new(),
        ));
    }
    let is_dense = stack.upper.convolutions() == 0;
    let turned = if is_dense { principal_axes(bound, observer)? } else { None };
    let examples = turned.as_ref().map_or((bound, None), |(axes, data)| (data, Some(&**axes)));
    let train = |scale: i32| {
        let settings = PosteriorSettings {
            epochs,
            from_scratch: !stack.terms.is_learned(),
            ln_inverse_delta: ln_inverse_delta(bound.examples(), USUAL_DELTA)
                + Stack::penalty(scale),
            seed: stack.terms.seed,
        };
        let stage = format!("posterior at scale {scale}");
        fit_posterior(&stack.upper, &stack.prior(scale), examples, settings, (&stage, observer))
            .map(|(posterior, history)| Candidate { scale, posterior, history })
    };
    let Candidate { scale, posterior, history } = match stack.terms.is_learned() {
        true => climb(stack, bound, train, observer)?,
        false => train(size_of_inputs(bound))?,
    };

    let (prior, mut best) = (stack.prior(scale), (f64::INFINITY, 0));
    let (pair, seed) = (Pair::new(&prior, &posterior), seed_of(&posterior));
    for draw in 0..stack.draws() {
        let (layers, log_ratio) = Stack::draw(&pair, seed, draw);
        let tally = stack.tally(&layers, bound, observer)?;
        let found = stack.drawn_evidence(tally, log_ratio, scale, USUAL_DELTA).bound();
        if found < best.0 {
            best = (found, draw);
        }
    }
    Ok((Selection { scale, posterior, draw: best.1, seed }, history))
}

/// The power of two nearest to the size of a typical input value.
pub fn size_of_inputs(data: &Dataset) -> i32 {
    let mut rows = vec![0.0; data.examples().min(1000) * data.width()];
    data.gather(0..data.examples(), &mut rows);
    let size = root_mean_square(&rows);
    if size > 0.0 { size.log2().round().clamp(-40.0, 40.0) as i32 } else { 0 }
}

/// Goes from scale 0 in each direction for as long as the bound falls. A posterior that is the
/// prior itself competes too.
fn climb(
    stack: &Stack,
    bound: &Dataset,
    train: impl Fn(i32) -> Result<Candidate>,
    observer: &dyn Observer,
) -> Result<Candidate> {
    let judge = |candidate: Candidate| {
        let Candidate { scale, posterior, .. } = &candidate;
        let (examples, predictor) = (bound.examples(), Randomized::new(&stack.upper, posterior));
        let passes = predictor.passes(examples, 1000.0).div_ceil(20);
        let streams = (stack.terms.seed, "choosing a prior");
        let tally = predictor.tally(bound, stack.loss(), passes, streams, observer)?;
        let found = Evidence::Randomized {
            examples,
            passes,
            block: predictor.block(),
            errors: tally.errors,
            kl: Pair::new(&stack.prior(*scale), posterior).kl(),
            penalty: Stack::penalty(*scale),
            delta: USUAL_DELTA,
            delta_draws: 1.0,
        };
        Ok::<_, crate::Error>((found.bound(), candidate))
    };
    let mut best = judge(train(0)?)?;
    for step in [1, -1] {
        while best.1.scale * step >= 0 && best.1.scale.abs() < FURTHEST_SCALE {
            match judge(train(best.1.scale + step)?)? {
                next if next.0 < best.0 => best = next,
                _ => break,
            }
        }
    }
    let scale = best.1.scale.min(0) - 1;
    let posterior = stack.prior(scale).to_posterior();
    let untrained = judge(Candidate { scale, posterior, history: Vec::new() })?;
    Ok(if untrained.0 < best.0 { untrained.1 } else { best.1 })
}
