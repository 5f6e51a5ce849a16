//! Running the registry on one subject.

use crate::diagnosis::{ESTIMATED_ERROR, diagnose};
use gengap_core::checks::{require, require_share, require_terms};
use gengap_core::model::Model;
use gengap_core::record::{Entry, Status};
use gengap_core::{Observer, Record, Result};
use indexmap::IndexMap;

use crate::bounds::confronted;
use crate::context::fill_scores;
use crate::layers::LayerNorms;
use crate::{Context, Cost, Measure, Options, Skip, Subject, find, registry};

/// The costly measures that come first, since they give the most for a short budget.
const FIRST: [&str; 6] = [
    "davies_bouldin",
    "fisher_rao",
    "gradient_noise",
    "hessian_trace",
    "mixup_error",
    "hessian_top",
];

/// Fills `record`'s scores, classes, margin histograms, layers and measures. A measure that it has
/// already is not computed again.
///
/// A measure that cannot be computed is recorded as skipped, with its reason. The call fails only
/// on bad options, on data or weights that do not fit or cannot be read, and when interrupted.
pub fn measure(
    subject: Subject,
    options: &Options,
    observer: &dyn Observer,
    record: &mut Record,
) -> Result<()> {
    check(options)?;
    subject.check()?;
    if let Some(minutes) = options.budget.filter(|_| subject.examples()[0].is_some()) {
        observer.note(&format!(
            "measuring has a --budget of {minutes} min, and skips each costly measure that would not end in it"
        ));
    }
    let context =
        Context::new(subject, options, chosen(options).map(|it| it.needs).collect(), observer);
    record.classes = context.classes().ok();
    let test = fill_scores(&context, record)?;
    diagnose(&context, test.as_ref(), record);
    record.layers = match context.layers() {
        Ok(layers) => layers.iter().map(LayerNorms::record).collect(),
        Err(Skip::Stop(error)) => return Err(error),
        Err(Skip::Because(_)) => Vec::new(),
    };
    let mut known = std::mem::take(&mut record.measures);
    let mut queue = Vec::from_iter(chosen(options));
    queue.sort_by_key(|it| {
        (it.cost != Cost::Cheap, FIRST.iter().position(|&id| id == it.id).unwrap_or(FIRST.len()))
    });
    for measure in queue {
        observer.check()?;
        let known = known.swap_remove(measure.id);
        let entry = known.map_or_else(|| entry(measure, &context, record), Ok)?;
        record.measures.insert(measure.id.to_owned(), entry);
    }
    record.measures.sort_by_cached_key(|id, _| registry().position(|it| it.id == id));
    Ok(())
}

/// The values of those plain measures in `record` that another subject has too.
pub fn values(
    subject: Subject,
    options: &Options,
    record: &Record,
    observer: &dyn Observer,
) -> Result<IndexMap<String, f64>> {
    let is_known = |it: &&Measure| it.status == Status::Measure && record.value(it.id).is_some();
    let wanted = Vec::from_iter(registry().filter(is_known));
    let options = &Options {
        only: wanted.iter().map(|it| it.id.to_owned()).collect(),
        budget: None,
        ..options.clone()
    };
    let context =
        Context::new(subject, options, wanted.iter().map(|it| it.needs).collect(), observer);
    let mut found = IndexMap::new();
    for measure in wanted {
        observer.check()?;
        let value = entry(measure, &context, record)?.measurement().and_then(|it| it.value);
        found.extend(value.map(|value| (measure.id.to_owned(), value)));
    }
    Ok(found)
}

/// Gives the record's measures their values at the model's initial weights: those of the weights
/// alone, and with `train` the others too.
pub fn at_init(
    model: &Model,
    train: Option<&gengap_core::Dataset>,
    options: &Options,
    observer: &dyn Observer,
    record: &mut Record,
) -> Result<()> {
    let Some(init) = model.init.as_ref().filter(|all| all.iter().all(|it| !it.weight.is_empty()))
    else {
        return Ok(());
    };
    let (graph, preprocessing) = (model.graph.clone(), model.preprocessing.clone());
    let model = &Model {
        graph,
        layers: init.clone(),
        init: train.map(|_| init.clone()),
        preprocessing,
        loss: model.loss,
    };
    for (id, value) in
        values(Subject::Model { model, train, test: None }, options, record, observer)?
    {
        if let Entry::Measured(found) = &mut record.measures[&id] {
            found.at_init = Some(value);
        }
    }
    Ok(())
}

fn entry(measure: &Measure, context: &Context, record: &Record) -> Result<Entry> {
    context.backends().into_iter().flatten().for_each(|it| it.announce(measure.id));
    let met = measure.needs.iter().try_for_each(|&need| context.require(need));
    let met = met.and_then(|()| crate::size::check_untied(measure, context));
    let met = met.and_then(|()| crate::size::check_whole(measure, context));
    let found = met.and_then(|()| (measure.compute)(context));
    let is_guarantee = measure.status == Status::Certified;
    match found.and_then(|found| if is_guarantee { confronted(found, record) } else { Ok(found) }) {
        Ok(finding) => Ok(finding.into_entry(measure.status)),
        Err(Skip::Because(skipped)) => Ok(Entry::Skipped { skipped }),
        Err(Skip::Stop(error)) => Err(error),
    }
}

/// Refuses a bad value or an unknown id. Call it before any long work that ends in measuring.
pub fn check(options: &Options) -> Result<()> {
    require("margin", options.margin, "a positive number", |it| it.is_finite() && it > 0.0)?;
    require("tolerance", options.tolerance, "from 1e-6 to 0.5", |it| (1e-6..=0.5).contains(&it))?;
    require("eigenvalues", options.eigenvalues, "from 1 to 100", |it| (1..=100).contains(&it))?;
    require("budget", options.budget, "a positive number of minutes", |it| it > 0.0)?;
    require_terms(options.delta, options.range)?;
    require_share("dropout", options.dropout)?;
    options
        .only
        .iter()
        .filter(|id| ![crate::certificate::HOLDOUT, ESTIMATED_ERROR.id].contains(&id.as_str()))
        .try_for_each(|id| find(id).map(drop))
        .map_err(|error| error.about("only"))
}

/// The measures that these options ask for.
pub fn chosen(options: &Options) -> impl Iterator<Item = &'static Measure> {
    registry().filter(|measure| match options.only.as_slice() {
        [] => measure.cost == Cost::Cheap || options.all && measure.cost == Cost::Costly,
        only => only.iter().any(|id| id == measure.id),
    })
}
