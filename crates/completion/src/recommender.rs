//! A completed matrix: predictions for pairs, and each user's best items.

use gengap_core::{Result, bail};

use crate::factors::Factors;
use crate::ids::{Fold, Ids};

pub(crate) const USERS: usize = 0;
pub(crate) const ITEMS: usize = 1;

/// A model's numbers, in the ratings' own units. Pairs hold the users' and then the items'.
#[derive(Clone, Debug)]
pub struct Weights {
    pub rank: usize,
    /// The mean training rating. Without biases it serves only to predict for strangers.
    pub mean: f64,
    pub factors: [Vec<f32>; 2],
    pub biases: Option<[Vec<f32>; 2]>,
}

/// The items that each user rated in training.
#[derive(Clone, Debug)]
pub struct Rated {
    /// Where each user's items start, and where the last user's end.
    pub starts: Vec<u32>,
    pub items: Vec<u32>,
}

/// A completed matrix of ratings.
///
/// It predicts mean + user's bias + item's bias + UVᵀ, clipped to the scale. For a user or item
/// that it has not met, the terms that it lacks are zero. A model without biases predicts UVᵀ
/// alone, and the mean where it has not met both.
#[derive(Clone, Debug)]
pub struct Recommender {
    pub(crate) ids: [Ids; 2],
    pub(crate) factors: Factors,
    pub(crate) mean: f64,
    pub(crate) biases: Option<[Vec<f32>; 2]>,
    pub(crate) range: [f64; 2],
    pub(crate) rated: Rated,
    /// How many training ratings each user and each item has.
    pub(crate) counts: [Vec<u32>; 2],
}

impl Recommender {
    /// Checks that the parts, which may come from a file, agree with one another.
    #[doc(hidden)]
    pub fn assemble(
        ids: [Ids; 2],
        weights: Weights,
        range: [f64; 2],
        rated: Rated,
    ) -> Result<Self> {
        let Weights { rank, mean, factors: [left, right], biases } = weights;
        let (factors, shape) = (Factors::new(rank, left, right)?, ids.each_ref().map(Ids::count));
        let Rated { starts, items } = &rated;
        let agree = factors.shape() == shape
            && biases.as_ref().is_none_or(|biases| biases.each_ref().map(Vec::len) == shape)
            && [mean, range[0], range[1]].iter().all(|number| number.is_finite())
            && range[0] <= range[1]
            && starts.len() == shape[USERS] + 1
            && starts.is_sorted()
            && [starts[0] as usize, starts[shape[USERS]] as usize] == [0, items.len()]
            && items.iter().all(|&item| (item as usize) < shape[ITEMS]);
        if !agree {
            bail!("the model's ids, factors and rated items disagree");
        }
        let mut counts =
            [starts.windows(2).map(|ends| ends[1] - ends[0]).collect(), vec![0; shape[ITEMS]]];
        items.iter().for_each(|&item| counts[ITEMS][item as usize] += 1);
        let [users, items] = counts.each_ref().map(|counts: &Vec<u32>| {
            counts.iter().map(|&count| f64::from(count) / items.len() as f64).collect()
        });
        Ok(Self {
            ids,
            factors: factors.weighted(users, items)?,
            mean,
            biases,
            range,
            rated,
            counts,
        })
    }

    /// The rating that `user` is expected to give `item`.
    pub fn predict(&self, user: &str, item: &str) -> f64 {
        self.clip(self.score([self.ids[USERS].find_like(user), self.ids[ITEMS].find_like(item)]))
    }

    /// The `count` items with the highest predictions among those that `user` has not rated, best
    /// first. Predictions that the clipping makes equal keep their unclipped order.
    pub fn recommend(&self, user: &str, count: usize) -> Vec<(&str, f64)> {
        let user = self.ids[USERS].find_like(user);
        let mut is_new = vec![true; self.ids[ITEMS].count()];
        if let Some(user) = user.map(|user| user as usize) {
            let Rated { starts, items } = &self.rated;
            let rated = &items[starts[user] as usize..starts[user + 1] as usize];
            rated.iter().for_each(|&item| is_new[item as usize] = false);
        }
        let new = (0..is_new.len() as u32).filter(|&item| is_new[item as usize]);
        let mut scored: Vec<_> = new.map(|item| (item, self.score([user, Some(item)]))).collect();
        let order = |a: &(u32, f64), b: &(u32, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if count < scored.len() {
            scored.select_nth_unstable_by(count, order);
            scored.truncate(count);
        }
        scored.sort_unstable_by(order);
        scored
            .into_iter()
            .map(|(item, score)| (self.ids[ITEMS].get(item), self.clip(score)))
            .collect()
    }

    /// Whether `user` rated anything in training.
    pub fn knows_user(&self, user: &str) -> bool {
        self.ids[USERS].find_like(user).is_some()
    }

    /// Whether `item` was rated in training.
    pub fn knows_item(&self, item: &str) -> bool {
        self.ids[ITEMS].find_like(item).is_some()
    }

    /// The users, in the order of the left factor's rows.
    pub fn users(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ids[USERS].iter()
    }

    /// The items, in the order of the right factor's rows.
    pub fn items(&self) -> impl ExactSizeIterator<Item = &str> {
        self.ids[ITEMS].iter()
    }

    /// U and V, weighted by the frequencies of the users and items.
    pub fn factors(&self) -> &Factors {
        &self.factors
    }

    /// The mean training rating.
    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The users' and the items' biases, if the model has them.
    pub fn biases(&self) -> Option<[&[f32]; 2]> {
        self.biases.as_ref().map(|[users, items]| [&users[..], &items[..]])
    }

    /// The lowest and the highest rating.
    pub fn range(&self) -> [f64; 2] {
        self.range
    }

    #[doc(hidden)]
    pub fn rated(&self) -> &Rated {
        &self.rated
    }

    #[doc(hidden)]
    pub fn ids(&self) -> [&Ids; 2] {
        self.ids.each_ref()
    }

    /// Makes it know its users and items under other spellings too.
    #[doc(hidden)]
    pub fn fold_ids_by(&mut self, fold: Fold) {
        self.ids.iter_mut().for_each(|ids| ids.fold_by(fold));
    }

    /// Clips its predictions to this range as well.
    #[doc(hidden)]
    pub fn narrow(&mut self, [low, high]: [f64; 2]) {
        self.range = self.range.map(|end| end.clamp(low, high));
    }

    fn score(&self, pair: [Option<u32>; 2]) -> f64 {
        let product = pair[USERS].zip(pair[ITEMS]);
        let product = product.map(|(user, item)| self.factors.entry(user as usize, item as usize));
        let Some(biases) = &self.biases else { return product.unwrap_or(self.mean) };
        let bias = |side: usize| pair[side].map_or(0.0, |at| f64::from(biases[side][at as usize]));
        self.mean + bias(USERS) + bias(ITEMS) + product.unwrap_or(0.0)
    }

    fn clip(&self, score: f64) -> f64 {
        score.clamp(self.range[0], self.range[1])
    }
}
