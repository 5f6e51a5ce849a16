//! Reading all the sources that a command's options name.

use gengap_core::backend::Network;
use gengap_core::model::{Backbone, Preprocessing};
use gengap_core::record::Warning;
use gengap_core::{Observer, Result, Targets};

use crate::encode::{encode, layout_of};
use crate::encoded::Encoded;
use crate::keys::inputs_of;
use crate::read::Request;
use crate::select::filter;
use crate::{DataOptions, Examples, Normalize};

/// Examples as they were read. A clone shares their memory, so one reading serves many runs.
#[derive(Clone)]
pub struct Loaded {
    /// The training examples, then the test examples if there are any.
    pub(crate) parts: Vec<Examples>,
    pub(crate) warnings: Vec<Warning>,
}

impl Loaded {
    /// Of the options, those matter here that name sources and columns, and `reading`, `missing`
    /// and `normalize`.
    pub fn read(
        options: &DataOptions,
        model: Option<&dyn Network>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        Self::read_as(options, model, false, observer)
    }

    /// As [`Self::read`], for a new model that reads the features of `backbone`.
    pub fn read_through(
        options: &DataOptions,
        backbone: Option<&Backbone>,
        observer: &dyn Observer,
    ) -> Result<Self> {
        Self::read_with(
            options,
            Request {
                backbone,
                ..Request::new(options, [true, options.test.is_none()], None, observer)
            },
            None,
        )
    }

    /// With `as_stored`, images keep their channels where the source has them.
    pub(crate) fn read_as(
        options: &DataOptions,
        model: Option<&dyn Network>,
        as_stored: bool,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let splits = [true, options.test.is_none()];
        Self::read_with(
            options,
            Request { as_stored, ..Request::new(options, splits, model, observer) },
            model,
        )
    }

    fn read_with(
        options: &DataOptions,
        request: Request,
        model: Option<&dyn Network>,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let (mut train, mut test) = request.read(options.check()?, &mut warnings)?;
        train.respell(request.known, &options.reading, &mut warnings)?;
        if model.is_none() {
            train.check_ids(&options.keep)?;
        }
        let own = Preprocessing { classes: train.labels()?.words(), ..layout_of(&train) };
        let known =
            model.filter(|it| !it.is_imported()).map_or(&own, |model| model.preprocessing());
        if let Some(source) = &options.test {
            let known = Some(if known.columns.is_empty() { &own } else { known });
            let request = Request {
                splits: [false, true],
                known,
                labelled: !options.test_is_unlabeled,
                ..request
            };
            test = Some(stood_in(
                request.read(source, &mut warnings)?.0,
                &request,
                &train
                    .class(train.rows[0])
                    .and_then(|it| Ok(train.labels()?.spelling(&it)))
                    .unwrap_or_default(),
            )?);
        }
        if let Some(test) = &mut test {
            test.respell(Some(known), &options.reading, &mut warnings)?;
            if options.normalize == Normalize::Auto && test.table.is_none() && test.texts.is_empty()
            {
                check_scale(&train, test)?;
            }
        }
        Ok(Self { parts: [train].into_iter().chain(test).collect(), warnings })
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(|part| part.inputs.bytes()).sum()
    }

    /// A source's test split, or all that it has.
    pub fn read_test(
        options: &DataOptions,
        model: &dyn Network,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        let request = Request {
            labelled: !options.test_is_unlabeled,
            ..Request::new(options, [false, true], Some(model), observer)
        };
        let class = model
            .preprocessing()
            .classes
            .iter()
            .chain(&options.classes)
            .next()
            .map_or("0", String::as_str);
        let mut examples =
            stood_in(request.read(options.check()?, &mut warnings)?.0, &request, class)?;
        examples.respell(request.known, &options.reading, &mut warnings)?;
        Ok(Self { parts: vec![examples], warnings })
    }
}

/// Gives examples that were read without their labels one class for all, so that they can be
/// compared with training examples as any others are.
fn stood_in(examples: Examples, request: &Request, class: &str) -> Result<Examples> {
    let count = examples.rows.len();
    if request.labelled {
        Ok(examples)
    } else {
        examples.with_labels(std::iter::repeat_n(class, count))
    }
}

/// Refuses test arrays that were scaled or centred otherwise than the training arrays.
fn check_scale(train: &Examples, test: &Examples) -> Result<()> {
    let summary = |part: &Examples| {
        let rows = part.rows.iter().step_by(1 + part.rows.len() * part.width() / 100_000);
        let values = rows.flat_map(|&row| (0..part.width()).map(move |at| part.number(row, at)));
        let values: Vec<f64> = values.filter(|it| it.is_normal()).collect();
        let mean =
            |of: fn(f64) -> f64| values.iter().map(|&it| of(it)).sum::<f64>() / values.len() as f64;
        (values.len() >= 100).then(|| [mean(|it| it.abs().ln()), mean(|it| f64::from(it < 0.0))])
    };
    let Some(([size, negative], [own_size, own_negative])) = summary(train).zip(summary(test))
    else {
        return Ok(());
    };
    let is_shifted = negative.min(own_negative) == 0.0 && negative.max(own_negative) > 0.2;
    if is_shifted || (size - own_size).abs() > 10_f64.ln() {
        return Err(test.error(
            "the test inputs are scaled otherwise than the training inputs, as where only one was \
             divided by 255; save both alike, or give --normalize to say how both are to be scaled",
        ));
    }
    Ok(())
}

/// Inputs for `model`, without labels.
pub struct Unlabelled {
    pub encoded: Encoded,
    /// For each of the source's rows, whether it is among the inputs.
    pub kept: Vec<bool>,
    /// The hash of each input, where the options say that they are held out.
    pub hashes: Vec<u64>,
    pub warnings: Vec<Warning>,
}

/// Reads the source's test split, or with `train_split` its training split, or all that it has.
pub fn for_prediction(
    options: &DataOptions,
    train_split: bool,
    model: &dyn Network,
    observer: &dyn Observer,
) -> Result<Unlabelled> {
    let mut warnings = Vec::new();
    let splits = [train_split, !train_split];
    let request =
        Request { labelled: false, ..Request::new(options, splits, Some(model), observer) };
    let mut examples = request.read(options.check()?, &mut warnings)?.0;
    examples.labels = None;
    examples.respell(request.known, &options.reading, &mut warnings)?;
    let (mut kept, mut parts) = (vec![false; examples.rows.len()], vec![examples]);
    filter(&mut parts, options, true, &mut warnings)?;
    parts[0].rows.iter().for_each(|&row| kept[row] = true);
    // An empty row keeps its place, so that the predictions can be pasted beside the rows.
    if let Some(table) = parts[0].table.as_ref().filter(|table| !table.gaps.is_empty()) {
        let gaps = table.gaps.iter().filter(|&gap| Some(gap) < table.lines.last());
        let mut rows: Vec<_> =
            table.lines.iter().zip(kept).chain(gaps.map(|it| (it, false))).collect();
        rows.sort_unstable();
        kept = rows.into_iter().map(|(_, kept)| kept).collect();
    }
    let none = Targets::Values { values: Vec::new(), width: 0 };
    let hashes =
        if options.test_is_unlabeled { inputs_of(&parts[0].keys(&none)) } else { Vec::new() };
    let encoded = encode(parts, options, Some(model), &mut warnings)?.1.remove(0);
    Ok(Unlabelled { encoded, kept, hashes, warnings })
}

/// The inputs of the options' `test`, which has no labels, for somebody else's model. Only its training
/// examples in `data` show the order of its columns.
pub fn beside_training(
    options: &DataOptions,
    model: &dyn Network,
    observer: &dyn Observer,
) -> Result<(Encoded, Vec<Warning>)> {
    let options = DataOptions { test_is_unlabeled: true, ..options.clone() };
    let Loaded { mut parts, mut warnings } = Loaded::read(&options, Some(model), observer)?;
    parts.iter_mut().for_each(|part| part.labels = None);
    filter(&mut parts, &options, true, &mut warnings)?;
    Ok((encode(parts, &options, Some(model), &mut warnings)?.1.remove(1), warnings))
}
