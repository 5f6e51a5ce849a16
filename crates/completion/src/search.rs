//! Choosing the ridge, the dropout rate and perhaps a lower rank on a validation slice.
//!
//! One model walks through the settings, so that each starts from the last one's solution and
//! needs only a few sweeps. It steps the ridge and the rate in turn while that helps. Last, if the
//! model's spectrum has a clear gap, it cuts the rank there and lowers the ridge again.

use gengap_core::random::stream;
use gengap_core::record::{Candidate, Scores, WarningKind};
use gengap_core::{Observer, Record, Result, Snapshot};

use crate::learner::{Learner, RELAXATION, rounded};
use crate::repeats::Observations;
use crate::settings::{Settings, Strength};

/// A tenth of the observations is held out, but more than this many would decide nothing more.
const LARGEST_SLICE: usize = 200_000;
const SMALLEST_SLICE: usize = 3;
/// The first ridge tried, over the noise ridge. People's ratings want about this.
const FIRST_RIDGE: f64 = 1.45;
/// How far from the first ridge the others may lie.
const MOST_HALVINGS: i32 = 14;
const RATES: [f64; 4] = [0.2, 0.4, 0.6, 0.8];
/// The ridge gives up as much of the objective as a higher rate adds, and keeps a share between
/// these.
const RIDGE_LEFT: [f64; 2] = [0.3, 0.9];
/// The sweeps that take random factors near a solution.
const FIRST_SWEEPS: usize = 8;
/// A candidate gets sweeps in pairs, until the second changes the loss by less than this share.
const SETTLED: f64 = 0.005;
const MOST_PAIRS: usize = 4;
/// The share of the loss that a step must save to be worth following, and to show that the best
/// setting is still far off.
const LEAST_GAIN: f64 = 0.001;
const CLEAR_GAIN: f64 = 0.008;
/// About how many sweeps a search takes on noisy ratings.
pub const USUAL_SWEEPS: usize = 20;

pub fn is_needed(settings: &Settings) -> bool {
    settings.dropout.is_none() || settings.ridge.is_none()
}

/// Which of the `count` observations to hold out. `None` if there is nothing to choose, or too few.
pub fn slice(data: &impl Observations, count: usize, settings: &Settings) -> Option<Vec<bool>> {
    let wanted =
        |units: usize| Some((units / 10).min(LARGEST_SLICE)).filter(|&it| it >= SMALLEST_SLICE);
    let stream = is_needed(settings).then(|| stream(settings.seed, "validation", 0))?;
    settings.repeats.held_out((data, count), wanted, stream)
}

/// The observations that are `held`, or those that are not.
pub fn part<T>(
    observations: impl Iterator<Item = T> + Clone,
    held: &[bool],
    wanted: bool,
) -> impl Iterator<Item = T> + Clone {
    observations
        .zip(held)
        .filter_map(move |(observation, &held)| (held == wanted).then_some(observation))
}

/// What a search found.
#[derive(Debug, Default)]
pub struct Tuned {
    tried: Vec<Trial>,
    /// The first of those with the least loss.
    best: usize,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    rank: usize,
    strength: Strength,
    scores: Scores,
}

impl Trial {
    /// Whether its loss is below that of `other` by more than this `share`.
    fn gains(self, share: f64, other: Self) -> bool {
        self.scores.loss < (1.0 - share) * other.scores.loss
    }
}

impl Tuned {
    pub fn to_snapshot(&self) -> Snapshot {
        let numbers = self.tried.iter().flat_map(|&Trial { rank, strength, scores }| {
            let [rmse, mae] = [scores.rmse, scores.mae].map(Option::unwrap_or_default);
            [rank as f64, strength.dropout, strength.ridge, scores.loss, rmse, mae]
        });
        Snapshot { numbers: numbers.chain([self.best as f64]).collect(), ..Snapshot::default() }
    }

    pub fn from_snapshot(kept: &Snapshot) -> Self {
        let (trials, best) = kept.numbers.as_chunks();
        let trial = |&[rank, dropout, ridge, loss, rmse, mae]: &[f64; 6]| Trial {
            rank: rank as usize,
            strength: Strength { dropout, ridge },
            scores: Scores::regression(loss, rmse, mae),
        };
        Self {
            tried: trials.iter().map(trial).collect(),
            best: best.first().map_or(0, |&it| it as usize),
        }
    }

    /// `settings` with the rank that was chosen.
    pub fn settings(&self, settings: &Settings) -> Settings {
        Settings {
            rank: self.tried.get(self.best).map_or(settings.rank, |best| best.rank),
            ..*settings
        }
    }

    /// What to fit `learner` with. Without a search, what was not given is a cautious guess.
    pub fn strength(&self, learner: &dyn Learner, settings: &Settings) -> Strength {
        self.tried.get(self.best).map(|best| best.strength).unwrap_or_else(|| Strength {
            dropout: settings.dropout.unwrap_or(0.0),
            ridge: settings.ridge.unwrap_or_else(|| rounded(0.5 * learner.noise_ridge())),
        })
    }

    /// Adds the search to `record`, or a warning if one was due and could not be made.
    pub fn report(&self, settings: &Settings, record: &mut Record) {
        if self.tried.is_empty() && is_needed(settings) {
            record.warn([(WarningKind::Training, format!(
                "with fewer than {} distinct observations there is no validation slice, so --dropout and \
                 --ridge were not tuned",
                10 * SMALLEST_SLICE
            ))]);
        }
        let has_ranks = self.tried.iter().any(|trial| trial.rank != self.tried[0].rank);
        for (at, &Trial { rank, strength, scores }) in self.tried.iter().enumerate() {
            let named =
                [("rank", rank as f64), ("dropout", strength.dropout), ("ridge", strength.ridge)];
            let mut candidate = Candidate::new(&named[usize::from(!has_ranks)..], scores);
            candidate.chosen = at == self.best;
            record.validation.push(candidate);
        }
    }
}

/// Searches with a `learner` whose held-out data is the validation slice.
pub fn search(
    learner: &mut dyn Learner,
    settings: &Settings,
    observer: &dyn Observer,
) -> Result<Tuned> {
    let first_ridge = rounded(learner.noise_ridge() * FIRST_RIDGE);
    let mut walk =
        Walk { learner, observer, first_ridge, rank: settings.rank, choice: Tuned::default() };
    let dropout = settings.dropout.unwrap_or(0.0);
    let first = Strength { dropout, ridge: settings.ridge.unwrap_or(first_ridge) };
    walk.ease_in(first)?;
    let mut from = walk.visit(first)?;
    for step in [-1, 1] {
        if settings.ridge.is_none() && from.strength == first {
            from = walk.follow_ridge(from, step)?;
        }
    }
    if settings.dropout.is_some() {
        return Ok(walk.choice);
    }

    // The best settings lie along a valley, in which more dropout goes with less ridge.
    let undropped = from.strength;
    loop {
        walk.follow_dropout(from, settings.ridge.is_none())?;
        let dropped = walk.best();
        if settings.ridge.is_some() || !dropped.gains(CLEAR_GAIN, from) {
            break;
        }
        from = walk.follow_ridge(dropped, -2)?;
        if !from.gains(CLEAR_GAIN, dropped) {
            break;
        }
    }

    // The rate was chosen under a larger ridge, and may have gone too far.
    if let Some(dropout) = RATES.into_iter().rfind(|&rate| rate < from.strength.dropout) {
        walk.visit(Strength { dropout, ..from.strength })?;
    }

    if settings.may_lower_rank
        && settings.ridge.is_none()
        && let Some(last) = walk.choice.tried.last()
        && let Some(rank) = walk.learner.cut_at_gap(last.scores.loss.sqrt())?
    {
        walk.rank = rank;
        walk.sweep(undropped, FIRST_SWEEPS)?;
        let cut = walk.visit(undropped)?;
        if cut.gains(-1.0, walk.best()) {
            walk.follow_ridge(cut, -1)?;
        }
    }
    Ok(walk.choice)
}

struct Walk<'a> {
    learner: &'a mut dyn Learner,
    observer: &'a dyn Observer,
    first_ridge: f64,
    /// How many of the learner's columns are in use.
    rank: usize,
    choice: Tuned,
}

impl Walk<'_> {
    fn best(&self) -> Trial {
        self.choice.tried[self.choice.best]
    }

    fn sweep(&mut self, strength: Strength, sweeps: usize) -> Result<()> {
        (0..sweeps).try_for_each(|_| {
            self.learner.sweep(strength, RELAXATION);
            self.observer.check()
        })
    }

    /// Takes random factors near the solution. As in the final fit, a small ridge is eased in.
    fn ease_in(&mut self, goal: Strength) -> Result<()> {
        for halvings in 1..=MOST_HALVINGS {
            let ridge = self.first_ridge / f64::from(halvings).exp2();
            if goal.ridge > 0.0 && ridge > 2.0 * goal.ridge {
                self.sweep(Strength { ridge, ..goal }, 3)?;
            }
        }
        self.sweep(goal, FIRST_SWEEPS)
    }

    /// Multiplies the ridge by √2 to the power of `step` while that helps. Steps that help much
    /// are doubled. Gives the last trial that helped.
    fn follow_ridge(&mut self, mut from: Trial, mut step: i32) -> Result<Trial> {
        loop {
            let ridge = rounded(from.strength.ridge * (f64::from(step) / 2.0).exp2());
            if (ridge / self.first_ridge).log2().abs() > f64::from(MOST_HALVINGS) {
                return Ok(from);
            }
            let found = self.visit(Strength { ridge, ..from.strength })?;
            let is_far = found.gains(CLEAR_GAIN, from);
            if found.gains(LEAST_GAIN, from) {
                from = found;
            } else if step.abs() == 1 {
                return Ok(from);
            }
            step = step.signum() * if is_far { 2 } else { 1 };
        }
    }

    /// Raises the rate while that helps.
    fn follow_dropout(&mut self, mut from: Trial, may_ease_ridge: bool) -> Result<()> {
        let first_rate = from.strength.dropout;
        // The model comes from a ridge that failed, which the first rate has to make up for.
        let mut needed = -SETTLED;
        for dropout in RATES.into_iter().filter(|&rate| rate > first_rate) {
            let mut next = Strength { dropout, ..from.strength };
            if may_ease_ridge {
                let added = next.penalty_weight() - from.strength.penalty_weight();
                let added = added * self.learner.on_training().penalty;
                let left = 1.0 - added / self.learner.ridge_terms(next).max(f64::MIN_POSITIVE);
                next.ridge = rounded(next.ridge * left.clamp(RIDGE_LEFT[0], RIDGE_LEFT[1]));
            }
            let found = self.visit(next)?;
            if !found.gains(needed, from) {
                break;
            }
            (from, needed) = (found, 0.0);
        }
        Ok(())
    }

    fn visit(&mut self, strength: Strength) -> Result<Trial> {
        let mut scores = Scores::default();
        for _ in 0..MOST_PAIRS {
            self.sweep(strength, 1)?;
            let before = self.learner.on_held_out().unwrap_or_default().loss;
            self.learner.sweep(strength, 1.0);
            scores = self.learner.on_held_out().unwrap_or_default();
            if (scores.loss - before).abs() <= SETTLED * before {
                break;
            }
        }
        let (trial, done) = (Trial { rank: self.rank, strength, scores }, self.choice.tried.len());
        if done > 0 && trial.gains(0.0, self.best()) {
            self.choice.best = done;
        }
        self.choice.tried.push(trial);
        let Strength { dropout, ridge } = strength;
        let detail = format!("dropout {dropout}, ridge {ridge}: RMSE {:.4}", scores.loss.sqrt());
        self.observer.progress("choosing", done as u64 + 1, (done as u64 + 2).max(6), &detail);
        Ok(trial)
    }
}
