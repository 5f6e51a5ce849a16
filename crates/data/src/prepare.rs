//! The steps from a source's examples to [`Data`], in their order.

use crate::keys::inputs_of;
use std::sync::OnceLock;

use gengap_core::backend::Network;
use gengap_core::model::{Normalization, Preprocessing};
use gengap_core::record::{Warning, WarningKind};
use gengap_core::{Dataset, Error, Result, Sampling, Targets, bail};

use crate::classes::{Coding, rare_classes};
use crate::encode::{encode, new_coding};
use crate::encoded::Encoded;
use crate::label_shift::check_alike;
use crate::options::IF_NATURAL;
use crate::seen::in_sketches;
use crate::select::{filter, perturb};
use crate::shared_ids::LabelledIds;
use crate::split::{Division, GROUPED, Part, Purpose, divide};
use crate::twins::have_twins;
use crate::{Data, DataOptions, Examples, Loaded, NoGap, Seen, fit_to_model};

impl Loaded {
    /// Whether [`Self::prepare`] draws anything from its seed.
    pub fn needs_seed(&self, options: &DataOptions) -> bool {
        let is_named = options.data.iter().any(|source| crate::is_named(&source.to_string()));
        let is_sampled = options.limit.is_some() && !options.shuffled && !is_named;
        self.parts.len() == 1 || is_sampled || options.random_labels > 0.0 || options.symmetrize
    }

    /// Prepares the examples for training, with preprocessing that is fitted on the training rows.
    pub fn prepare(self, options: &DataOptions, seed: u64) -> Result<Data> {
        self.prepare_for(Purpose::Train, options, None, seed)
    }

    pub(crate) fn prepare_for(
        self,
        purpose: Purpose,
        options: &DataOptions,
        model: Option<&dyn Network>,
        seed: u64,
    ) -> Result<Data> {
        self.prepare_with(purpose, options, model, seed, |parts, _, warnings| {
            encode(parts, options, model, warnings)
        })
    }

    /// As [`Self::prepare_for`], with another way to make the parts' inputs, which is told the
    /// first part's groups.
    pub(crate) fn prepare_with(
        self,
        purpose: Purpose,
        options: &DataOptions,
        model: Option<&dyn Network>,
        seed: u64,
        encode: impl FnOnce(
            Vec<Examples>,
            &[u64],
            &mut Vec<Warning>,
        ) -> Result<(Preprocessing, Vec<Encoded>)>,
    ) -> Result<Data> {
        let Self { mut parts, mut warnings } = self;
        let imputed = filter(&mut parts, options, model.is_some(), &mut warnings)?;
        let coding = match model {
            Some(model) => fit_to_model::coding(model, &parts, options)?,
            None => new_coding(&parts, options)?,
        };
        let origin = parts[0].origin.clone();
        let sources = [options.data.as_ref(), options.test.as_ref().or(options.data.as_ref())];
        let keyed = |(part, source)| coding.targets(&part).map(|it| Part::new(part, it, source));
        let mut parts = parts.into_iter().zip(sources).map(keyed).collect::<Result<Vec<_>>>()?;
        let keys = parts.iter().flat_map(Part::keys);
        let source_fingerprint = format!("{:016x}", keys.fold(0, |sum, it| it.0.wrapping_add(sum)));
        let division = divide(&mut parts, options, (purpose, seed), &mut warnings)?;
        let mut seen = Seen {
            train: parts[0].keys(),
            test: parts.get(1).map(Part::keys).unwrap_or_default(),
            copied: division.copied,
            groups: [0, 1].map(|at| parts.get(at).map(Part::groups).unwrap_or_default()),
            ..Seen::default()
        };
        if let (Purpose::Measure(_), Some(model)) = (purpose, model)
            && !division.tests_training
            && in_sketches(&model.preprocessing().sketches, &inputs_of(&seen.test))
        {
            bail!(
                "the model's file shows that it was trained on some of the test examples; measure \
                 its run, which knows its own split, or give other examples as --test"
            );
        }
        if let Purpose::Recall { seen: stored, .. } = purpose
            && seen.groups[0].is_empty()
            && (&stored.train, &stored.test) == (&seen.train, &seen.test)
        {
            seen.groups.clone_from(&stored.groups);
        }
        let was_grouped = matches!(purpose, Purpose::Recall { seen: it, .. } | Purpose::Measure(Some(it)) if !it.groups[0].is_empty());
        let grouped = was_grouped || seen.groups.iter().any(|it| !it.is_empty());
        let rows = [0, 1].map(|at| parts.get(at).map(Part::rows).unwrap_or_default());
        let is_open = division.is_checked && !grouped;
        let last_ids = parts.last().filter(|_| is_open).map(Part::ids).unwrap_or_default();
        let finished = parts.into_iter().map(Part::finish);
        let (parts, rest): (Vec<_>, Vec<_>) = finished.map(|(part, a, b)| (part, (a, b))).unzip();
        let is_apart =
            matches!(purpose, Purpose::Recall { .. } | Purpose::Holdout) && !division.copied;
        let ids = if is_apart { LabelledIds::of(&parts[0]) } else { LabelledIds::default() };
        let (mut preprocessing, encoded) = encode(parts, &seen.groups[0], &mut warnings)?;
        let mut sets = encoded.into_iter().zip(rest).map(|(encoded, (targets, order))| {
            let set = Dataset::new(encoded.shape, encoded.inputs, targets)?;
            if let Some(order) = order { set.select(&order) } else { Ok(set) }
        });
        let train = sets.next().ok_or_else(|| Error::input("there are no examples"))??;
        let test = sets.next().transpose()?;
        if let Some(test) = test.as_ref().filter(|_| !matches!(purpose, Purpose::Recall { .. })) {
            let name = sources[1].map(ToString::to_string).unwrap_or_default();
            check_alike([&train, test].map(Dataset::targets), grouped, options)
                .map_err(|error| error.in_file(name))?;
        }
        let dependent = are_dependent((&train, test.as_ref()), purpose, (&division, grouped))
            .map_err(|error| error.in_file(origin))?;
        let known = |set: Dataset, keys| match preprocessing.backbone() {
            Some(_) => set.made_from(inputs_of(keys)),
            None => set,
        };
        let (train, test) = (
            known(perturb(train, options, seed)?, &seen.train),
            test.map(|it| known(it, &seen.test)),
        );

        let has_indices = matches!(coding, Coding::Indices(_));
        match (model, coding) {
            (None, Coding::Classes(classes)) => {
                warnings
                    .extend(rare_classes(&train).into_iter().map(|it| (WarningKind::Unseen, it)));
                preprocessing.classes = classes;
            }
            (Some(model), _) => check_targets(&train, model)?,
            _ => {}
        }
        if model.is_none() {
            preprocessing.trained_on = Some(train.fingerprint());
            preprocessing.group = options.group.clone().filter(|it| it.parse::<usize>().is_err());
        }
        seen.trained_on.clone_from(&preprocessing.trained_on);
        let is_known = match purpose {
            Purpose::Recall { .. } => options.random_labels == 0.0 && !options.symmetrize,
            Purpose::Measure(_) => false,
            _ => true,
        };
        let is_foreign = !is_known && seen.trained_on.iter().any(|own| *own != train.fingerprint());
        let tests_training = division.tests_training.then_some(NoGap::TestsTraining);
        let is_late = matches!(purpose, Purpose::Measure(_))
            && seen.trained_on.is_none()
            && division.test_fraction.is_some_and(|it| it > 0.0);
        let no_gap = is_foreign
            .then_some(NoGap::Foreign)
            .or(tests_training)
            .or(is_late.then_some(NoGap::SplitAfter))
            .or(options.augmented.then_some(NoGap::Augmented).filter(|_| test.is_some()));
        let sampling = Sampling {
            symmetrized: options.symmetrize,
            random_labels: options.random_labels,
            some_classes: !options.classes.is_empty(),
            standardized: matches!(preprocessing.normalization, Normalization::Standard { .. }),
            categorical: preprocessing.columns.iter().any(|column| !column.categories.is_empty()),
            imputed,
            grouped,
            groups: seen.groups.clone(),
            leaked: division.leaked,
            copied: division.copied,
            dependent: dependent || division.are_windows[0],
        };
        Ok(Data {
            train,
            test,
            preprocessing,
            sampling,
            seen,
            rows,
            is_checked: division.is_checked,
            ids,
            last_ids,
            tests_windows: division.are_windows[1],
            no_gap,
            has_indices,
            source_fingerprint,
            warnings,
            spec: DataOptions { test_fraction: division.test_fraction, ..options.clone() }.spec(),
            test_fingerprint: OnceLock::new(),
        })
    }
}

/// Whether some training examples are copies or near copies of others. Near copies cannot be kept on
/// one side of a split, so across one they are refused.
fn are_dependent(
    (train, test): (&Dataset, Option<&Dataset>),
    purpose: Purpose,
    (division, grouped): (&Division, bool),
) -> Result<bool> {
    if !division.is_checked || matches!(purpose, Purpose::Holdout) {
        return Ok(false);
    }
    // A random split divides the groups that its test side shows, even if they are too large to show across it.
    let is_drawn =
        !grouped && division.test_fraction.is_some() && matches!(purpose, Purpose::Train);
    let is_divided = |test| have_twins(test, Some(train)) || is_drawn && have_twins(test, None);
    if test.is_some_and(|test| !division.tests_training && is_divided(test)) {
        bail!(
            "many test examples are near copies of training examples, as one patient's rows, \
             jittered copies or SMOTE's examples are, so the test error would be too low; name the \
             groups with --group; {IF_NATURAL}"
        );
    }
    let dependent = !grouped && (division.has_copies || have_twins(train, None));
    match purpose {
        Purpose::Certify if dependent => Err(Error::input(format!("{GROUPED}; {IF_NATURAL}"))),
        _ => Ok(dependent),
    }
}

fn check_targets(train: &Dataset, model: &dyn Network) -> Result<()> {
    match (train.targets(), model.outputs()) {
        (&Targets::Values { width, .. }, outputs) if width != outputs => {
            bail!(
                "each example has {width} targets, and the model has {outputs} outputs; see --task"
            )
        }
        _ => Ok(()),
    }
}
