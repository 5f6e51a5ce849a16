//! Network training for gengap.

mod augment;
mod filters;
mod head;
mod hidden;
mod learner;
mod masks;
mod network;
mod parameter;
mod posterior;
mod settings;
mod softmax_term;
#[cfg(test)]
mod tests;
mod trainer;
mod trunk;
mod validation;

pub use augment::Augment;
pub use posterior::{PosteriorSettings, fit_posterior};
pub use settings::{DropoutForm, Optimizer, Schedule, Settings};
pub use trainer::{Position, Trainer};
pub use validation::{DROPOUT_RATES, Validation, choose};
