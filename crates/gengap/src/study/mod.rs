//! Many runs: sweeps of them, their results, and what is learned from those.

pub mod rank;
pub mod report;
pub mod reproduce;
pub mod results;
pub mod sweep;
