//! Reading all the sources that a command's options name.

use gengap_core::model::Model;

use super::encode::{encode, layout_of};
use super::preprocess::Encoded;
use super::read::Request;
use super::select::filter;
use super::{DataOptions, Examples};
use crate::{Observer, Result};

/// Examples as they were read. A clone shares their memory, so one reading serves many runs.
#[derive(Clone)]
pub(crate) struct Loaded {
    /// The training examples, then the test examples if there are any.
    pub(super) parts: Vec<Examples>,
    pub(super) warnings: Vec<String>,
}

impl Loaded {
    /// Only `data`, `test`, `label`, `ignore` and `missing` of the options matter here.
    pub fn read(
        options: &DataOptions,
        model: Option<&Model>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let request = Request {
            options,
            splits: [true, options.test.is_none()],
            labelled: true,
            known: model.map(|model| &model.preprocessing),
            input_shape: model.map(Model::example_shape),
            observer,
        };
        let (train, mut test) = request.read(options.check()?, &mut warnings)?;
        if let Some(source) = &options.test {
            let own = layout_of(&train);
            let known = request.known.filter(|known| !known.columns.is_empty()).or(Some(&own));
            let request = Request { splits: [false, true], known, ..request };
            test = Some(request.read(source, &mut warnings)?.0);
        }
        Ok(Self { parts: [train].into_iter().chain(test).collect(), warnings })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &gengap_core::Inputs> {
        self.parts.iter().map(|part| &*part.inputs)
    }

    /// A source's test split, or all that it has.
    pub fn read_test(
        options: &DataOptions,
        model: &Model,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let (known, input_shape) = (Some(&model.preprocessing), Some(model.example_shape()));
        let request = Request {
            options,
            splits: [false, true],
            labelled: true,
            known,
            input_shape,
            observer,
        };
        Ok(Self { parts: vec![request.read(options.check()?, &mut warnings)?.0], warnings })
    }
}

/// Inputs for `model`, without labels.
pub(crate) struct Unlabelled {
    pub encoded: Encoded,
    /// For each of the source's rows, whether it is among the inputs.
    pub kept: Vec<bool>,
    pub warnings: Vec<String>,
}

/// Reads the source's test split, or with `train_split` its training split, or all that it has.
pub(crate) fn for_prediction(
    options: &DataOptions,
    train_split: bool,
    model: &Model,
    observer: &dyn Observer,
) -> Result<Unlabelled> {
    let mut warnings = Vec::new();
    let request = Request {
        options,
        splits: [train_split, !train_split],
        labelled: false,
        known: Some(&model.preprocessing),
        input_shape: Some(model.example_shape()),
        observer,
    };
    let examples = Examples { labels: None, ..request.read(options.check()?, &mut warnings)?.0 };
    let (mut kept, mut parts) = (vec![false; examples.rows.len()], vec![examples]);
    filter(&mut parts, options, &mut warnings)?;
    parts[0].rows.iter().for_each(|&row| kept[row] = true);
    let encoded = encode(parts, options, Some(model), &mut warnings)?.1.remove(0);
    Ok(Unlabelled { encoded, kept, warnings: without_repeats(warnings) })
}

pub(super) fn without_repeats(warnings: Vec<String>) -> Vec<String> {
    warnings.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
}
