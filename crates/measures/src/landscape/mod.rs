//! The shape of the training loss and the training error around the final weights.

pub(crate) mod curvature;
mod dense_trace;
pub(crate) mod flatness;
pub(crate) mod gradients;
mod hessian;
pub(crate) mod learning_coefficient;
mod radius;
#[cfg(test)]
mod tests;
