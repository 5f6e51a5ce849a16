//! The loop over epochs and batches, which can stop and go on between any two steps.

use gengap_core::model::tensors_mut;
use std::time::Instant;

use gengap_core::backend::Device;
use gengap_core::model::{Graph, Layer};
use gengap_core::random::{SliceRandom, stream};
use gengap_core::record::Epoch;
use gengap_core::{Dataset, Error, ErrorKind, Result, Targets, bail};
use serde::{Deserialize, Serialize};

use crate::learner::Learner;
use crate::network::Network;
use crate::{Augment, Settings};

/// A batch whose objective is this many times what an untrained network could have has diverged.
const DIVERGED: f64 = 1000.0;
/// Shuffled examples miss every cache, so each is asked for this many examples early.
const FETCHED_AHEAD: usize = 6;

/// How far training has come. With the trainer's tensors, it is all that a checkpoint needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The finished epochs.
    pub history: Vec<Epoch>,
    /// The finished batches of the current epoch, and their totals.
    batches: usize,
    objective: f64,
    errors: usize,
    seconds: f64,
    first_objective: f64,
}

pub struct Trainer<'a> {
    network: Learner,
    data: &'a Dataset,
    targets: &'a Targets,
    settings: &'a Settings,
    batch_size: usize,
    /// The largest squared norm of a target: what predicting zeros could cost.
    target_scale: f64,
    position: Position,
    /// The order of the examples, and the epoch that it was drawn for.
    order: Vec<usize>,
    ordered_for: Option<usize>,
}

impl<'a> Trainer<'a> {
    /// `graph` and `layers` are those of an `Architecture`; `settings` have been checked.
    /// With a `device`, that takes the steps, on the same batches with the same masks.
    pub fn new(
        graph: &Graph,
        layers: Vec<Layer>,
        data: &'a Dataset,
        settings: &'a Settings,
        device: Option<Box<dyn Device>>,
    ) -> Result<Self> {
        let batch_size = settings.batch_size.min(data.examples());
        let network = match device {
            Some(device) => Learner::on(device, graph, layers, batch_size)?,
            None => Learner::Native(Box::new(Network::new(graph, layers, settings, batch_size))),
        };
        Ok(Self {
            network,
            data,
            targets: data.targets(),
            settings,
            batch_size,
            target_scale: largest_square(data.targets()),
            position: Position::default(),
            order: Vec::new(),
            ordered_for: None,
        })
    }

    /// Trains on `targets`, one for each example, in place of the data's own.
    pub fn towards(self, targets: &'a Targets) -> Self {
        Self { targets, target_scale: largest_square(targets), ..self }
    }

    pub fn position(&self) -> &Position {
        &self.position
    }

    fn batches(&self) -> usize {
        self.data.examples().div_ceil(self.batch_size)
    }

    /// The number of steps taken.
    pub fn steps(&self) -> u64 {
        (self.position.history.len() * self.batches() + self.position.batches) as u64
    }

    /// The number of steps at which training is expected to end. With a loss to stop at, the
    /// recent fall of the loss is extended as a power of the epoch.
    pub fn expected_steps(&self) -> u64 {
        let history = &self.position.history;
        let mut epochs = self.settings.epochs as f64;
        if let (Some(goal), [_, .., last]) = (self.settings.stop_loss, &history[..]) {
            let earlier = &history[history.len() / 2 - 1];
            let power =
                (earlier.loss / last.loss).ln() / (last.epoch as f64 / earlier.epoch as f64).ln();
            if power > 0.0 {
                epochs =
                    epochs.min((last.epoch as f64 * (last.loss / goal).powf(1.0 / power)).ceil());
            }
        }
        ((epochs * self.batches() as f64) as u64).max(self.steps())
    }

    pub fn is_finished(&self) -> bool {
        let history = &self.position.history;
        let low_enough = |(goal, last): (f64, &Epoch)| last.loss < goal;
        history.len() >= self.settings.epochs
            || self.settings.stop_loss.zip(history.last()).is_some_and(low_enough)
    }

    /// Trains on the next batch.
    pub fn step(&mut self) -> Result<()> {
        let started = Instant::now();
        let (settings, data, epoch, step) =
            (self.settings, self.data, self.position.history.len(), self.steps());
        if self.ordered_for.replace(epoch) != Some(epoch) {
            self.order.clear();
            self.order.extend(0..data.examples());
            if settings.shuffle {
                self.order.shuffle(&mut stream(settings.seed, "shuffle", epoch as u64));
            }
        }
        let rest = &self.order[self.position.batches * self.batch_size..];
        let (examples, later) = rest.split_at(self.batch_size.min(rest.len()));
        let input = self.network.input();
        input.resize(examples.len());
        for (index, (row, &example)) in input.rows_mut().zip(examples).enumerate() {
            rest.get(index + FETCHED_AHEAD).inspect(|&&coming| data.prefetch(coming));
            data.gather([example], row);
        }
        if settings.augment != Augment::default() {
            let stream = &mut stream(settings.seed, "augment", step);
            input.rows_mut().for_each(|row| settings.augment.apply(data.shape(), stream, row));
        }
        let outcome = self.network.step(self.targets, examples, settings, (epoch, step))?;

        let position = &mut self.position;
        if step == 0 {
            position.first_objective = outcome.objective;
        }
        let limit = DIVERGED * position.first_objective.max(self.target_scale);
        if !outcome.objective.is_finite() || outcome.objective > limit {
            return Err(self.diverged(&format!("the loss reached {:.3e}", outcome.objective)));
        }
        position.batches += 1;
        position.objective += outcome.objective * examples.len() as f64;
        position.errors += outcome.errors;
        position.seconds += started.elapsed().as_secs_f64();
        if later.is_empty() {
            let n = data.examples() as f64;
            let mut finished = Epoch::new(epoch + 1, position.objective / n, position.seconds);
            finished.error = data.classes().map(|_| position.errors as f64 / n);
            position.history.push(finished);
            (position.batches, position.objective, position.errors, position.seconds) =
                (0, 0.0, 0, 0.0);
        }
        Ok(())
    }

    fn diverged(&self, symptom: &str) -> Error {
        let (steps, lr) = (self.steps() + 1, self.settings.lr);
        let advice = match self.target_scale.sqrt() {
            _ if !self.position.first_objective.is_finite() => {
                "the inputs or initial weights are too large; try --normalize standard".to_owned()
            }
            size if size > 10.0 => format!(
                "try a lower rate, such as --lr {:.0e}, or --normalize standard to rescale the \
                 targets, which are as large as {size:.0}",
                lr.min(0.1) / size
            ),
            _ => format!("try a lower rate, such as --lr {}", (lr.min(1.0) / 10.0) as f32),
        };
        Error::new(
            ErrorKind::Diverged,
            format!("training diverged at step {steps}: {symptom}; {advice}"),
        )
    }

    /// The name and shape of each tensor of the trainer's state: every weight and bias, each
    /// followed by the optimizer's moments of it.
    pub fn state(&self) -> Vec<(String, Vec<usize>)> {
        let parts = &["", ".moment1", ".moment2"][..=self.settings.moments()];
        let named = |(name, shape): (String, &[usize])| {
            let shape = shape.to_vec();
            parts.iter().map(move |part| (format!("{name}{part}"), shape.clone()))
        };
        self.network.names().flat_map(named).collect()
    }

    /// A copy of one tensor of [`Self::state`], in PyTorch's layout.
    pub fn read_state(&mut self, index: usize) -> Result<Vec<f32>> {
        let parts = self.settings.moments() + 1;
        self.network.read(index / parts, index % parts)
    }

    /// Writes the present weights into `layers`, which have the network's shapes.
    pub fn read_layers(&mut self, layers: &mut [Layer]) -> Result<()> {
        tensors_mut(layers)
            .enumerate()
            .try_for_each(|(at, tensor)| self.network.read(at, 0).map(|it| *tensor = it))
    }

    /// The epoch that has just ended, if this step was its last.
    pub fn ended_epoch(&mut self) -> Option<&mut Epoch> {
        self.position.history.last_mut().filter(|_| self.position.batches == 0)
    }

    /// Goes back to a stored position, with each tensor of the state as `load` gives it. After an
    /// error the trainer must be dropped.
    pub fn restore(
        &mut self,
        position: Position,
        load: impl Fn(&str, &[usize]) -> Result<Vec<f32>>,
    ) -> Result<()> {
        if position.batches >= self.batches() {
            bail!("its position lies past the end of an epoch");
        }
        let parts = self.settings.moments() + 1;
        for (index, (name, shape)) in self.state().into_iter().enumerate() {
            self.network.write(index / parts, index % parts, &load(&name, &shape)?)?;
        }
        self.position = position;
        Ok(())
    }

    /// The trained layers and the history.
    pub fn finish(self) -> Result<(Vec<Layer>, Vec<Epoch>)> {
        let diverged = self.diverged("the weights are no longer finite");
        let layers = self.network.into_layers()?;
        let finite = layers.iter().all(|layer| layer.values().all(|value| value.is_finite()));
        if finite { Ok((layers, self.position.history)) } else { Err(diverged) }
    }
}

fn largest_square(targets: &Targets) -> f64 {
    let Targets::Values { values, width } = targets else { return 1.0 };
    let square = |target: &[f32]| target.iter().map(|&y| f64::from(y).powi(2)).sum();
    values.chunks(*width).map(square).fold(1.0, f64::max)
}
