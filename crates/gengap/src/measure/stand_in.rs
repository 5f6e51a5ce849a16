//! What stands in for a network that another framework has run.

use gengap_core::model::{Graph, Layer, Model, Preprocessing};
use gengap_core::record::Entry;

use crate::data::{DataOptions, Missing, Normalize};
use crate::{Error, Loss, Result, memory};

pub(crate) struct StandIn {
    /// It takes the network's top hidden units and its outputs, and gives the outputs. Labels, rows
    /// and scores are then treated exactly as they are for a network that gengap runs.
    pub model: Model,
    /// The network's output layer, if that is dense.
    pub head: Option<Layer>,
    /// A hold-out certificate for the record, with its id.
    pub certificate: Option<(String, Entry)>,
}

impl StandIn {
    /// `units` values lead each example, and `head` takes the first of them. `data` says how the examples will be prepared.
    pub fn new(
        [units, outputs]: [usize; 2],
        head: Option<Vec<f32>>,
        loss: Option<Loss>,
        data: &DataOptions,
    ) -> Result<Self> {
        if data.normalize == Normalize::Standard
            || data.missing == Some(Missing::Mean)
            || data.symmetrize
        {
            return Err(Error::input(
                "--normalize standard, --missing mean and --symmetrize need a network that gengap \
                 runs itself; prepare this one's inputs beforehand",
            ));
        }
        let bytes = outputs.saturating_mul(units + outputs).saturating_mul(8);
        memory::check(bytes, memory::limit(), "the network has too many outputs for one example")?;
        let layer = |shape, weight| Layer { name: "outputs".to_owned(), shape, weight, bias: None };
        let mut picks = vec![0.0; outputs * (units + outputs)];
        picks.iter_mut().skip(units).step_by(units + outputs + 1).for_each(|pick| *pick = 1.0);
        let layers = vec![layer(vec![outputs, units + outputs], picks)];
        let (graph, preprocessing) = (Graph::chain(&layers)?, Preprocessing::default());
        Ok(Self {
            model: Model { graph, layers, init: None, preprocessing, loss },
            head: head.map(|head| layer(vec![outputs, head.len() / outputs], head)),
            certificate: None,
        })
    }
}
