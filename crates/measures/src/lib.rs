//! The catalog of capacity measures and bounds for gengap.
//!
//! To add a measure, put a [`Measure`] in the `MEASURES` of its family's file; to add a file, list
//! it in `registry.rs`. Records, `explain`, the reference page and the test of invariances follow.

mod bounds;
pub mod certificate;
mod context;
pub mod diagnosis;
mod dropout;
mod finding;
mod inputs;
mod lanczos;
mod landscape;
mod layers;
mod margins;
mod measure;
mod needs;
mod norms;
mod power_laws;
mod probe;
mod rademacher;
pub mod ranking;
mod registry;
mod representation;
mod run;

mod size;
mod sources;
mod subject;
#[cfg(test)]
mod tests;

use context::{Context, Shared};
use finding::{Computed, Finding, Skip, skip};
pub use measure::{Cost, Invariance, Measure};
pub use needs::{Need, Part};
pub use registry::{find, registry};
pub use run::{at_init, check, chosen, measure, values};
pub use subject::{Options, Subject, Supplied};
