//! Bounds on a completed matrix's mean squared error.
//!
//! The formulas are for ratings in [−1, 1]. Values go in and come out in the ratings' own units.

#[cfg(test)]
mod tests;
mod trace_norm;

use gengap_core::Record;

use crate::catalog;
use crate::measures::{Outcome, measured, put};
use crate::recommender::Recommender;
use crate::settings::RatingSettings;

const COPIES: &str = "some ratings repeat another's user, item and value, and may be copies; if they \
    are independent draws, give --allow-repeats";

/// What the bounds need to know of the data, beside the model.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Of the clipped predictions, on the training ratings.
    pub mse: f64,
    /// Of the training ratings. A bound that is no lower says less than predicting their mean does.
    pub variance: f64,
    /// How many more users and items the matrix is known to have than the model has met.
    pub strangers: [usize; 2],
    /// Whether some ratings could be copies of others, which would pass for more evidence.
    pub may_be_copies: bool,
}

/// What the dropout paper's theorems are made of, for ratings in [−1, 1].
#[derive(Clone, Copy, Debug)]
struct Published {
    /// The rank times the expected penalty.
    alpha: f64,
    /// d₂, the matrix's longer side.
    side: f64,
    examples: f64,
    delta: f64,
}

impl Published {
    fn capacity(self) -> f64 {
        self.alpha * self.side * self.side.ln()
    }

    /// Theorem 1's allowance over the sample's error.
    fn slow_rate(self) -> f64 {
        8.0 * ((2.0 * self.capacity() + 0.25 * (2.0 / self.delta).ln()) / self.examples).sqrt()
    }

    /// Theorem 10's whole right side, with K = 1.
    fn optimistic_rate(self) -> f64 {
        (2.0 * self.examples.ln().powi(3) * self.capacity() - 4.0 * self.delta.ln()) / self.examples
    }
}

pub fn add(model: &Recommender, sample: &Sample, settings: &RatingSettings, record: &mut Record) {
    let [low, high] = model.range;
    let unit = (0.5 * (high - low)).powi(2);
    let [users, items] = model.factors.shape();
    let published = Published {
        alpha: model.factors.rank() as f64 * model.factors.expected_penalty() / unit,
        side: users.max(items) as f64,
        examples: model.rated.items.len() as f64,
        delta: settings.delta,
    };
    let of_paper = |id, value: f64| -> Outcome {
        let mut bound = measured(id, value)?;
        bound.details.insert("alpha".to_owned(), published.alpha.into());
        bound.note =
            settings.biases.then(|| "it leaves out the biases, as the paper does".to_owned());
        Ok(bound)
    };
    let (slow, optimistic) = (&catalog::COMPLETION_BOUND, &catalog::COMPLETION_BOUND_OPTIMISTIC);
    for (id, bound) in [
        (
            slow,
            &(|| of_paper(slow, sample.mse + unit * published.slow_rate())) as &dyn Fn() -> Outcome,
        ),
        (optimistic, &|| of_paper(optimistic, unit * published.optimistic_rate())),
        (&catalog::TRACE_NORM_BOUND, &|| trace_norm::bound(model, sample, settings)),
    ] {
        let no_scale =
            || Err("all ratings are equal, so there is no scale; give --range".to_owned());
        let mut outcome = match unit > 0.0 {
            _ if sample.may_be_copies => Err(COPIES.to_owned()),
            true => bound(),
            false => no_scale(),
        };
        if let Ok(bound) = &mut outcome {
            bound.vacuous = bound.value.map(|value| value >= sample.variance);
        }
        put(record, id, outcome);
    }
}
