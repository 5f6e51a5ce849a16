//! What examples are read for.

use gengap_core::backend::Network;
use gengap_core::model::{Backbone, Preprocessing};
use gengap_core::{Observer, Result};

use crate::{DataOptions, Examples};

/// What the reader needs to know of the use that the examples are for.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub options: &'a DataOptions,
    /// Which of the training and the test split are wanted. A source that has only one gives it
    /// for either.
    pub splits: [bool; 2],
    pub labelled: bool,
    /// The columns that training had.
    pub known: Option<&'a Preprocessing>,
    pub input_shape: Option<&'a [usize]>,
    /// What turns each example into features.
    pub backbone: Option<&'a Backbone>,
    /// Whether images keep their channels where the source has them.
    pub as_stored: bool,
    pub observer: &'a dyn Observer,
}

impl<'a> Request<'a> {
    /// Whether to look for groups that nobody named.
    pub fn looks_for_groups(&self) -> bool {
        self.labelled && !self.options.allow_repeats
    }

    /// Labelled examples for `model`, or for a new one.
    pub fn new(
        options: &'a DataOptions,
        splits: [bool; 2],
        model: Option<&'a dyn Network>,
        observer: &'a dyn Observer,
    ) -> Self {
        let (known, input_shape) =
            (model.map(Network::preprocessing), model.map(Network::example_shape));
        let backbone = known.and_then(Preprocessing::backbone);
        Self {
            options,
            splits,
            labelled: true,
            known,
            input_shape: input_shape.filter(|_| backbone.is_none()),
            backbone,
            as_stored: false,
            observer,
        }
    }

    pub fn checked(&self, examples: &Examples) -> Result<Examples> {
        let lacks_values = |&&row: &&usize| {
            examples.floats_of(row).iter().any(|value| !value.is_finite())
                || examples.labels.as_ref().is_some_and(|labels| labels.is_missing(row))
        };
        match examples.rows.iter().find(lacks_values) {
            Some(&row) if self.options.missing.is_none() => {
                Err(examples.error_at(row, "a value is missing or not finite"))
            }
            _ => Ok(examples.clone()),
        }
    }
}
