//! The passes of a final fit, and their history.

use std::time::Instant;

use gengap_core::random::stream;
use gengap_core::record::{Completion, Epoch, Evaluation, Scores, WarningKind};
use gengap_core::{Error, ErrorKind, Observer, Record, Result, Snapshot};

use crate::learner::{Assessment, Learner, RELAXATION, Steps, rounded};
use crate::settings::{Settings, Solver, Strength};

const FITTING: &str = "fitting";
const ALS_EPOCHS: usize = 12;
/// SGD makes passes enough to meet this many observations, within these limits.
const SGD_OBSERVATIONS: usize = 100_000;
const SGD_EPOCHS: [usize; 2] = [60, 500];
/// A ridge below this share of the noise ridge is eased in, from this multiple of it.
const SMALL_RIDGE: f64 = 0.35;
const LARGE_RIDGE: f64 = 2.0;
/// Sweeps for each halving of an eased-in ridge, and the most halvings.
const SWEEPS_PER_HALVING: f64 = 4.0;
const MAX_HALVINGS: f64 = 16.0;

/// The passes of a fit whose ridge needs no easing.
pub fn usual_epochs(settings: &Settings, observations: usize) -> usize {
    settings.epochs.unwrap_or(match settings.solver {
        Solver::Als => ALS_EPOCHS,
        Solver::Sgd { .. } => {
            (SGD_OBSERVATIONS / observations.max(1)).clamp(SGD_EPOCHS[0], SGD_EPOCHS[1])
        }
    })
}

/// The ridge of each sweep.
///
/// From a random start, a small ridge lets spare columns memorize the observations, and it takes
/// thousands of sweeps to undo that. So a small ridge is eased in from a large one, under which
/// the spare columns die out. A falling ridge only lowers the objective.
#[derive(Clone, Copy, Debug)]
struct Easing {
    ridge: f64,
    halvings: f64,
    sweeps: usize,
}

impl Easing {
    /// The easing, and the number of sweeps in all.
    fn plan(strength: Strength, noise_ridge: f64, epochs: Option<usize>) -> (Self, usize) {
        let Strength { dropout, ridge } = strength;
        let is_small = ridge > 0.0 && ridge < SMALL_RIDGE * noise_ridge;
        let halvings = if is_small { (LARGE_RIDGE * noise_ridge / ridge).log2() } else { 0.0 };
        // Dropout holds the spare columns back too.
        let pace = if dropout >= 0.1 { 1.0 } else { SWEEPS_PER_HALVING };
        let unhurried = (pace * halvings.min(MAX_HALVINGS)).round() as usize;
        // Under a large ridge the factors grow slowly.
        let settling =
            if ridge > 0.95 * LARGE_RIDGE * noise_ridge { 2 * ALS_EPOCHS } else { ALS_EPOCHS };
        let epochs = epochs.unwrap_or(settling + unhurried);
        let sweeps = unhurried * epochs / (ALS_EPOCHS + unhurried);
        (Self { ridge, halvings, sweeps }, epochs)
    }

    fn ridge_at(self, sweep: usize) -> f64 {
        let left = self.sweeps.saturating_sub(sweep) as f64 / self.sweeps.max(1) as f64;
        self.ridge * (self.halvings * left).exp2()
    }
}

/// A finished fit, with the settings that were left open filled in.
#[derive(Debug)]
pub struct Trained {
    pub strength: Strength,
    steps: Option<Steps>,
    history: Vec<Epoch>,
    pub train: Assessment,
    test: Option<Scores>,
}

pub fn train(
    learner: &mut dyn Learner,
    observations: usize,
    settings: &Settings,
    strength: Strength,
    observer: &dyn Observer,
) -> Result<Trained> {
    let (easing, sweeps) = Easing::plan(strength, learner.noise_ridge(), settings.epochs);
    let (steps, epochs) = match settings.solver {
        Solver::Als => (None, sweeps),
        Solver::Sgd { lr, batch_size } => {
            let suitable = learner.suitable_steps(batch_size);
            let lr = lr.unwrap_or(rounded(suitable.lr * (1.0 - strength.dropout)));
            (Some(Steps { lr, ..suitable }), usual_epochs(settings, observations))
        }
    };
    let (mut history, mut train, mut test) = (Vec::new(), Assessment::default(), None);
    let order = |pass: usize| stream(settings.seed, "descent", pass as u64);
    if let Some(kept) = observer.kept(FITTING) {
        kept.fill(learner.state())?;
        history = kept.history;
        (train, test) = (learner.on_training(), learner.on_held_out());
        steps.inspect(|_| {
            (0..history.len()).for_each(|pass| learner.skip_descent(&mut order(pass)))
        });
    }
    for pass in history.len()..=epochs {
        observer.keep(FITTING, Some(pass), &mut || Snapshot {
            history: history.clone(),
            numbers: Vec::new(),
            tensors: learner.state().into_iter().map(|it| it.to_vec()).collect(),
        })?;
        if pass == epochs {
            break;
        }
        let started = Instant::now();
        let mut now = strength;
        let sampled = steps.map(|steps| learner.descend(strength, steps, &mut order(pass)));
        if sampled.is_none() {
            now.ridge = easing.ridge_at(pass);
            learner.sweep(now, if pass + 1 < epochs { RELAXATION } else { 1.0 });
        }
        let seconds = started.elapsed().as_secs_f64();
        (train, test) = (learner.on_training(), learner.on_held_out());
        let expected = train.mse + now.penalty_weight() * train.penalty;
        let loss = sampled.unwrap_or(expected) + learner.ridge_terms(now);
        if !(loss + expected).is_finite() {
            return Err(diverged(pass + 1, steps));
        }
        let mut epoch = Epoch::new(pass + 1, loss, seconds);
        (epoch.train_rmse, epoch.test_rmse) = (train.scores.rmse, test.and_then(|test| test.rmse));
        let detail = format!("train RMSE {:.4}", train.scores.loss.sqrt());
        observer.progress(FITTING, pass as u64 + 1, epochs as u64, &detail);
        history.push(epoch);
    }
    Ok(Trained { strength, steps, history, train, test })
}

fn diverged(epoch: usize, steps: Option<Steps>) -> Error {
    let advice = match steps {
        Some(Steps { lr, .. }) => format!("give an --lr below {lr}"),
        None => "give a larger --ridge".to_owned(),
    };
    Error::new(ErrorKind::Diverged, format!("the fit diverged in epoch {epoch}; {advice}"))
}

impl Trained {
    /// The record of this fit, without its measures. `examples` counts training and test
    /// observations, and `completion` comes with the matrix's size and the baseline.
    pub fn into_record(
        self,
        command: &str,
        examples: [usize; 2],
        mut completion: Completion,
    ) -> Record {
        let mut record = Record::new(command);
        let Strength { dropout, ridge } = self.strength;
        let mut note = |name: &str, value| record.spec.insert(name.to_owned(), value);
        note("rank", completion.rank.into());
        note("dropout", dropout.into());
        note("ridge", ridge.into());
        note("epochs", self.history.len().into());
        if let Some(Steps { lr, batch_size }) = self.steps {
            note("lr", lr.into());
            note("batch_size", batch_size.into());
        }
        record.train = Some(Evaluation::new(examples[0], self.train.scores));
        record.test = self.test.map(|scores| Evaluation::new(examples[1], scores));
        record.gap = self.test.map(|scores| scores.less(&self.train.scores));
        record.history = self.history;
        (completion.dropout, completion.ridge) = (dropout, ridge);
        if let Some((test, baseline)) = self.test.zip(completion.baseline_test)
            && test.loss > 1.02 * baseline.loss
        {
            record.warn([(
                WarningKind::Training,
                format!(
                    "the factors do harm: the test RMSE is {}, and the baseline's is {}",
                    rounded(test.loss.sqrt()),
                    rounded(baseline.loss.sqrt())
                ),
            )]);
        }
        record.completion = Some(completion);
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_sweep_always_has_the_ridge_that_was_asked_for() {
        let plan = |ridge, epochs| Easing::plan(Strength { dropout: 0.0, ridge }, 20.0, epochs);
        for ridge in [0.0, 1e-30, 0.01, 3.0, 50.0] {
            for epochs in [None, Some(1), Some(2), Some(7), Some(500)] {
                let (easing, sweeps) = plan(ridge, epochs);
                assert_eq!(sweeps, epochs.unwrap_or(sweeps));
                assert_eq!(easing.ridge_at(sweeps - 1), ridge);
                assert!((1..sweeps).all(|at| easing.ridge_at(at) <= easing.ridge_at(at - 1)));
            }
        }
        assert_eq!(plan(15.0, None).0.ridge_at(0), 15.0);
        assert!((plan(0.01, None).0.ridge_at(0) - 40.0).abs() < 1e-9);
    }
}
