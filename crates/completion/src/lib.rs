//! Matrix completion and sensing with dropout for gengap.

mod bounds;
mod catalog;
mod complete;
mod factors;
mod fit;
mod ids;
mod learner;
mod measures;
mod ratings;
mod recommender;
mod repeats;
mod search;
mod sensing;
mod settings;
#[cfg(test)]
mod synthetic;
mod training;

pub use catalog::catalog;
pub use complete::{Cost, complete, cost};
pub use factors::Factors;
pub use ids::{Fold, Ids};
pub use ratings::Ratings;
pub use recommender::{Rated, Recommender, Weights};
pub use repeats::{Census, Observations, Repeats, settle};
pub use sensing::{Measurements, sense};
pub use settings::{DEFAULT_RANK, RatingSettings, Settings, Solver};
