//! What an entry of the catalog declares: its text, its needs, its invariances and its function.

use gengap_core::About;
use gengap_core::record::Status;

use crate::{Computed, Context, Finding, Need, skip};

/// One measure or bound. [`About`] says what its texts are.
#[derive(Clone, Copy, Debug)]
pub struct Measure {
    pub id: &'static str,
    pub family: &'static str,
    pub summary: &'static str,
    pub formula: &'static str,
    pub source: &'static str,
    pub status: Status,
    pub notes: &'static str,
    /// Checked in order before `compute` runs; the first that fails is the reason for skipping.
    pub needs: &'static [Need],
    /// One property test checks these for the whole registry.
    pub invariances: &'static [Invariance],
    pub cost: Cost,
    /// Whether it depends on how the function is parametrized. A graph that applies one matrix twice
    /// skips it, and a live module gives it in its own parameters, not in those of its export.
    pub in_parameters: bool,
    /// Whether it multiplies the layers' norms, and so needs batch norm folded into them.
    pub is_product: bool,
    /// Whether that is a product of operator norms, which a convolution's kernel alone does not give.
    pub of_operators: bool,
    pub(crate) compute: fn(&Context) -> Computed<Finding>,
}

impl Measure {
    /// A cheap quantity that needs nothing, for the measures of a family to start from.
    pub(crate) const fn in_family(family: &'static str) -> Self {
        Self {
            id: "",
            family,
            summary: "",
            formula: "",
            source: "",
            status: Status::Measure,
            notes: "",
            needs: &[],
            invariances: &[],
            cost: Cost::Cheap,
            in_parameters: false,
            is_product: false,
            of_operators: false,
            compute: |_| skip("it has no function"),
        }
    }

    pub fn about(&self) -> About {
        let Self { id, family, summary, formula, source, status, notes, .. } = *self;
        About { id, family, summary, formula, source, status, notes }
    }
}

/// A change to a ReLU network that leaves a measure as it is. Each is made to the initial weights
/// as well, and none changes a predicted class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Invariance {
    /// Reordering the units of a hidden layer.
    #[display("permuting units")]
    Permutation,
    /// Multiplying a whole hidden layer by t > 0, and the next layer's weights by 1/t.
    #[display("rescaling a layer")]
    LayerRescaling,
    /// The same for one unit. It implies [`Self::LayerRescaling`].
    #[display("rescaling a unit")]
    UnitRescaling,
    /// Multiplying the output layer by t > 0.
    #[display("scaling the outputs")]
    OutputScaling,
}

/// Whether a measure is computed without being asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// Always: it takes about one pass over the data or the weights.
    Cheap,
    /// Only with `--all`, or when `--only` names it.
    Costly,
    /// Only when `--only` names it: it takes thousands of gradients.
    Named,
}
